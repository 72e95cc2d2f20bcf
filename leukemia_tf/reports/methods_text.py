"""The methods paragraph of a report, in a form that can go into a paper."""

from typing import Any

import pandas as pd

from leukemia_tf.evaluation.resampling import DRAWS
from leukemia_tf.runs.folder import Run, shown_path

_MODELS = {
    "3snet": "3SNet (Yadav et al. 2023) on the {channels} images at {image_size} px",
    "transfer": "the backbone {backbone} at {image_size} px, from {start}",
    "multilevel": "a multilevel network (Claro et al. 2022): a dense classifier on the joined "
    "feature maps of {members}",
    "ensemble": "an ensemble (Claro et al. 2022) of {members}, with {voting} voting",
    "gru_bilstm": "a GRU and two BiLSTMs (Mohammed et al. 2023) on the frozen features of "
    "{backbone} at {image_size} px, from {start}, with the {head} head",
    "morphology_forest": "a random forest on shape and colour features of the segmented cell "
    "(Dasariraju et al. 2020)",
    "morphology_cascade": "a cascade of two random forests on shape and colour features of the "
    "segmented cell (Dasariraju et al. 2020)",
    "glcm": "a nearest neighbour by {distance} distance on GLCM texture features",
}
_SPLITS = {
    "cv": "{folds}-fold cross-validation, after which the final model was fitted on all folds",
    "holdout": "one 80/20 split",
    "official": "the data set's official test part",
    "source": "leaving out one source at a time, after which the final model was fitted on all",
}
_PAPER_SPLITS = {
    "80/10/10": "one 80/10/10 split",
    "80/20": "one 80/20 split",
    "70/30": "one 70/30 split",
    "oversample_90/10": "one 90/10 split made after oversampling",
    "per_class": "one draw of {train_per_class} training images a class, testing on the rest",
}
_BALANCE = {
    "none": "",
    "oversample": " Rare classes were oversampled in the training part.",
    "weights": " The loss was weighted by class.",
}


def methods_paragraph(run: Run, images: pd.DataFrame, trained_by_epoch: bool) -> str:
    """`images` holds a row for each image of the run, with its label, patient and source."""
    if run.served:
        return f"{_data(run, images)} The answers came from TF Serving at {run.info['run']}."
    flags: dict[str, Any] = {
        name: run.flag_text(name).replace(",", ", ") if isinstance(value, list | str) else value
        for name, value in run.flags.items()
    }
    starts = {"none": "random weights", "imagenet": "its pretrained weights"}
    flags["start"] = starts.get(flags["weights"], f"the weights in {flags['weights']}")
    sentences = [_data(run, images), f"The model was {_MODELS[flags['method']].format(**flags)}."]
    if flags["framing"] == "cell":
        sentences.append("Each image was framed on its cell, at a standard size and stain.")
    if flags["views"] > 1:
        sentences.append(f"Each answer averaged {flags['views']} turned and mirrored views.")
    if run.kind == "train":
        if flags["init_from"]:
            sentences.append(f"It was adapted from the model of {flags['init_from']}.")
        sentences += [_training(flags)] * trained_by_epoch + [_split(flags)]
    else:
        sentences.append(
            f"It was trained in {shown_path(run.info['run'])}, and was not changed here."
        )
    if run.scored:
        sentences.append(
            f"Intervals are 95%, from {DRAWS:,} Bayesian bootstrap draws over split groups, each "
            "with one added group, wholly right or wholly wrong, so that few groups or a perfect "
            "score do not give a narrow interval. An image without an answer counts as wrong."
        )
    packages = ", ".join(f"{name} {version}" for name, version in run.info["packages"].items())
    return " ".join([*sentences, f"Software: {packages}."])


def _data(run: Run, images: pd.DataFrame) -> str:
    kind = "synthetic images" if run.info["synthetic"] and run.kind == "train" else "images"
    if run.kind == "predict":
        return f"The model was applied to {images['image'].nunique():,} {kind} without labels."
    counts = images["label"].value_counts().sort_index()
    classes = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    patients = len(images[["source", "patient"]].drop_duplicates())
    whose = (
        f" from {patients:,} patients"
        if (images["patient"] != "").all()
        else ", not all of whose patients are known"
    )
    left_out = len(run.info["left_out"])
    dropped = f" {left_out:,} more files were left out." if left_out else ""
    return f"The data were {len(images):,} {kind} ({classes}){whose}.{dropped}"


def _training(flags: dict[str, Any]) -> str:
    head_epochs = min(flags["head_epochs"], flags["epochs"] - 1)
    pretrained = flags["method"] == "multilevel" or (
        flags["method"] == "transfer" and flags["weights"] != "none"
    )
    frozen = f", the first {head_epochs} on a frozen backbone" * (pretrained and head_epochs > 0)
    epochs = "1 epoch" if flags["epochs"] == 1 else f"{flags['epochs']} epochs"
    schedule = (
        "with warm-up and cosine decay"
        if flags["schedule"] == "cosine"
        else "keeping the epoch with the lowest validation loss"
    )
    smoothing = f", label smoothing {flags['label_smoothing']}" * bool(flags["label_smoothing"])
    return (
        f"It was trained with Adam for {epochs}{frozen} (rate "
        f"{flags['learning_rate']:g}, batches of {flags['batch_size']}{smoothing}, seed "
        f"{flags['seed']}), {schedule}. Augmentation: {flags['augment']}."
        + _BALANCE[flags["balance"]]
    )


def _split(flags: dict[str, Any]) -> str:
    tuned = "stopping, calibration and thresholds used only an inner validation part"
    if flags["target_sensitivity"]:
        tuned += (
            f", on which the threshold was set for {flags['target_sensitivity']:.1%} sensitivity"
        )
    if flags["split"] == "none":
        return f"No image was held out for testing; {tuned}."
    design = _SPLITS[flags["split"]]
    if flags["protocol"] == "paper":
        if flags["split"] in ("cv", "holdout"):
            design = _PAPER_SPLITS.get(flags["paper_split"], design)
        unit = "As published, images were split without regard to patients or copies"
    else:
        unit = "Images of one known patient, and copies of one picture, never crossed a split"
    return (
        f"It was scored by {design.format(**flags)} (split seed {flags['split_seed']}). {unit}. "
        f"Each fold trained a fresh model; {tuned}."
    )

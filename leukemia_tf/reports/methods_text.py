"""The methods paragraph of a report, in a form that can go into a paper."""

from typing import Any

import pandas as pd

from leukemia_tf.evaluation.resampling import DRAWS
from leukemia_tf.flags import shown_path
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.settings import Recipe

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


def methods_paragraph(run: Run, images: pd.DataFrame) -> str:
    """`images` holds a row for each image of the run, with its label, patient and source."""
    if run.served:
        return f"{_data(run, images)} The answers came from TF Serving at {run.info['run']}."
    recipe, flags = run.recipe, run.flags
    sentences = [_data(run, images), f"The model was {recipe.model()}."]
    if run.kind == "train":
        if flags.get("init_from"):
            sentences.append(f"It was adapted from the model of {run.flag_text('init_from')}.")
        sentences += filter(None, [recipe.fitting(), *choices(run), _split(flags, recipe)])
    else:
        sentences.append(
            f"It was trained in {shown_path(run.info['run'])}, and was not changed here."
        )
    if (run.path / "patients.csv").exists():
        sentences.append(
            "A patient's answer is the mean of their cells' logits, each weighted by how decided "
            "it is, and calibrated again."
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


def choices(run: Run) -> list[str]:
    """What the run's model chose for itself, and why."""
    fit = run.optional(f"folds/{run.folds[-1]}/fit.json") if run.folds else None
    return (fit or {}).get("details", {}).get("choices", [])


def _split(flags: dict[str, Any], recipe: Recipe) -> str:
    tuned = "stopping, calibration and thresholds used only an inner validation part"
    if recipe.calibrates_out_of_fold:
        tuned = (
            "choices, calibration and thresholds used only held-out answers in the training part"
        )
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

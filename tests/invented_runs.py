"""Predictions and run folders made of random numbers, to test what reads them."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from leukemia_tf.evaluation.metrics import score
from leukemia_tf.runs.request import Request
from leukemia_tf.runs.tables import write_csv, write_json


def _table(classes, truth, probabilities):
    names = np.array(list(classes))
    images = [f"{row}.png" for row in range(len(truth))]
    confidence = probabilities.max(axis=1)
    return pd.DataFrame(
        {
            "image": images,
            "label": names[truth],
            "patient": "",
            "source": "",
            "fold": "0",
            "predicted": names[probabilities.argmax(axis=1)],
            "confidence": confidence,
            "review": (confidence < 0.6).astype(int),
            "reason": np.where(confidence < 0.6, "uncertain", ""),
            "group": images,
            "level": "image-level",
            "protocol": "grouped",
            **{f"p_{name}": probabilities[:, k] for k, name in enumerate(classes)},
        }
    )


def from_confusion(confusion, classes):
    cells = np.repeat(np.arange(len(classes) ** 2), np.ravel(confusion))
    truth, answer = np.divmod(cells, len(classes))
    return _table(classes, truth, softmax(2 * np.eye(len(classes))[answer], axis=1))


def invented_predictions(classes, images=120, seed=0, skill=2.0, unanswered=0, patients=0, folds=1):
    """Labels, patients and folds depend on the counts alone, so seeds give comparable runs."""
    owner = np.arange(images) % (patients or images)
    truth = owner % len(classes)
    noise = np.random.default_rng(seed).normal(size=(images, len(classes)))
    rows = _table(classes, truth, softmax(skill * (skill * np.eye(len(classes))[truth] + noise), 1))
    rows["fold"] = (owner // len(classes) % folds).astype(str)
    if patients:
        rows["patient"] = rows["group"] = [f"{number:03}" for number in owner]
        rows["level"] = "patient-level"
    failed = rows.index < unanswered
    rows.loc[failed, ["predicted", "review", "reason"]] = ["", 1, "no cell found"]
    rows.loc[failed, ["confidence", *(f"p_{name}" for name in classes)]] = 1 / len(classes)
    return rows


def write_run(folder, rows, flags=(), **changes):
    """A finished run around `rows`. `changes` replace entries of run.json."""
    classes = [name[2:] for name in rows if name.startswith("p_")]
    flags = Request.of({"method": "transfer", "images": "cells"} | dict(flags)).flags | dict(flags)
    rows = rows.assign(protocol=flags["protocol"])
    info = {
        "format_version": 1,
        "kind": "train",
        "flags": flags,
        "packages": {"leukemia_tf": "0.1.0", "keras": "3.15.1"},
        "classes": classes,
        "positive_class": "",
        "protocol": flags["protocol"],
        "level": rows["level"].iloc[0] if len(rows) else "image-level",
        "folds": sorted(set(rows["fold"])),
        "data_fingerprint": "d",
        "split_fingerprint": "s",
        "synthetic": False,
        "notes": [],
        "warnings": [],
        "left_out": [],
    } | changes
    write_json(info, folder / "run.json")
    if info["kind"] == "train":
        write_csv(rows.assign(hash=rows["image"], outer=rows["fold"]), folder / "splits.csv")
    if flags["split"] != "none":
        write_csv(rows, folder / "predictions.csv")
        if info["kind"] != "predict":
            write_json(score(rows, classes, info["positive_class"]), folder / "metrics.json")
    for fold in info["folds"]:
        history = [
            {"epoch": n, "loss": 1 / n, "accuracy": 1 - 0.5 / n}
            | {"val_loss": 1.3 / n, "val_accuracy": 0.9 - 0.5 / n}
            for n in range(1, 6)
        ]
        details = {"importances": {"forest": {"nucleus_area": 0.7, "solidity": 0.3}}}
        fit = {"history": history, "details": details, "seconds": 12.5}
        write_json(fit, folder / "folds" / fold / "fit.json")
        write_json({"temperature": 1.2}, folder / "folds" / fold / "decision.json")
    (folder / "COMPLETE").touch()
    return folder

"""Differences between runs, with intervals from the same bootstrap as their scores."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from leukemia_tf.catalogue.spec import DataSpec, SplitSpec
from leukemia_tf.errors import UserError
from leukemia_tf.evaluation.formulas import Answers, Formulas
from leukemia_tf.evaluation.resampling import Estimate, Resamples, student_interval
from leukemia_tf.evaluation.units import Units
from leukemia_tf.runs.folder import Run

COMPARED = (
    "balanced_accuracy",
    "accuracy",
    "macro_f1",
    "kappa",
    "roc_auc",
    "sensitivity",
    "specificity",
)
_CLASS_AVERAGES = ("balanced_accuracy", "macro_f1", "roc_auc")
_FOLD_FLAGS = [field.name for spec in (DataSpec, SplitSpec) for field in dataclasses.fields(spec)]

Differences = dict[str, Estimate]


def fold_identity(run: Run) -> tuple[str, ...]:
    """Equal for runs that were split alike."""
    keys = ("kind", "protocol", "data_fingerprint", "split_fingerprint")
    return tuple(str(run.info.get(key)) for key in keys)


def paired_differences(run: Run, reference: Run) -> Differences:
    """`run` minus `reference` on the same units. Refuses runs whose folds differ."""
    ours, theirs = _tested(run), _tested(reference)
    columns = ["name", "label", "fold", "group"]
    if fold_identity(run) != fold_identity(reference) or not ours[columns].equals(theirs[columns]):
        differing = [
            f"--{name} ({reference.flags.get(name)} and {run.flags.get(name)})"
            for name in _FOLD_FLAGS
            if name in run.flags and run.flags[name] != reference.flags.get(name, run.flags[name])
        ]
        cause = ", ".join(differing) or "their images or labels"
        if run.kind != reference.kind:
            cause = f"the tool that wrote them ({reference.kind} and {run.kind})"
        raise UserError(
            f"{reference.path} and {run.path} cannot be compared, because their folds differ. "
            f"They differ in {cause}. Train both with the same data and split flags."
        )
    return _differences([(run, ours, 0), (reference, theirs, 0)])


def unpaired_differences(run: Run, reference: Run) -> Differences:
    """By image, where the test parts differ, so that each is resampled on its own."""
    return _differences([(run, run.predictions(), 0), (reference, reference.predictions(), 1)])


def comparison_row(run: Run, differences: Differences) -> dict[str, Any]:
    """The figures of a row of comparison.csv."""
    units = Units(run)
    metrics = units.metrics
    row = {"recipe": run.flags["name"], "unit": units.noun, "scored": metrics["images"]}
    row["images"] = units.by_image["images"]
    row |= {key: run.info[key] for key in ("level", "protocol", "synthetic")}
    scores = {name: e for name, e in metrics.items() if isinstance(e, dict) and "low" in e}
    undefined = dict.fromkeys(("value", "low", "high"))
    gaps = {f"{name}_difference": differences.get(name, undefined) for name in COMPARED}
    for name, estimate in (scores | gaps).items():
        row |= {
            (name if key == "value" else f"{name}_{key}"): number
            for key, number in estimate.items()
        }
    return row


def _tested(run: Run) -> pd.DataFrame:
    if run.kind == "predict":
        raise UserError(f"{run.path} is the output of `predict`, and has no labels to score.")
    units = Units(run)
    named = units.rows.assign(name=units.rows[units.noun])
    return named.sort_values(["name", "source"], kind="stable", ignore_index=True)


def _differences(sides: list[tuple[Run, pd.DataFrame, int]]) -> Differences:
    """Of two (run, predictions, seed). With one seed, both get the same weights in each draw."""
    positives = {run.info["positive_class"] for run, _, _ in sides}
    positive = positives.pop() if len(positives) == 1 else ""
    draws, evidence = [], []
    for run, rows, seed in sides:
        resamples = Resamples(rows["group"], seed=seed)
        formulas = Formulas(Answers.of(rows, run.classes), resamples, pseudo_groups=False)
        draws.append(formulas.overall(positive))
        evidence.append(_evidence(rows["label"], positive, resamples))
    differences = {}
    for name in COMPARED:
        groups, means, images = min(side[name] for side in evidence)
        limit = 2 if name == "kappa" else 1
        # Two runs that agree on n images may still differ on 3 in n: the rule of three.
        differences[name] = student_interval(
            draws[0][name] - draws[1][name], groups, (-limit, limit), 3 / max(images, 1), means
        )
    return differences


def _evidence(
    labels: pd.Series, positive: str, resamples: Resamples
) -> dict[str, tuple[float, int, int]]:
    """What each metric rests on: groups in each of its means, those means, and images."""
    evidence = dict.fromkeys(COMPARED, (resamples.effective_count(), 1, len(labels)))
    each = np.array([resamples.effective_count((labels == c).to_numpy()) for c in labels.unique()])
    harmonic = float(1 / np.mean(1 / each))
    evidence |= dict.fromkeys(_CLASS_AVERAGES, (harmonic, len(each), len(labels)))
    sick = (labels == positive).to_numpy()
    for name, among in (("sensitivity", sick), ("specificity", ~sick)):
        evidence[name] = (resamples.effective_count(among), 1, int(among.sum()))
    return evidence

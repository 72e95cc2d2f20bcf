"""metrics.json, from predictions.csv. docs/scoring.md defines each entry."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from leukemia_tf.errors import UserError
from leukemia_tf.evaluation.confidence import accuracy_by_coverage, reliability, review_outcome
from leukemia_tf.evaluation.formulas import Answers, Formulas
from leukemia_tf.evaluation.patients import pool_patients
from leukemia_tf.evaluation.resampling import (
    DRAWS,
    Resamples,
    percentile_interval,
    student_interval,
)

FEW_GROUPS = 10
FEW_GROUPS_IN_CLASS = 5
_KAPPA_BANDS = ((0.2, "bad"), (0.4, "fair"), (0.6, "good"), (0.8, "very good"), (1.0, "excellent"))


def score(
    predictions: pd.DataFrame,
    classes: Sequence[str],
    positive_class: str = "",
    patients: pd.DataFrame | None = None,
) -> dict[str, Any]:
    """Every metric as {value, low, high}: fractions, 95% intervals, None where undefined.

    They are by image. The key `patients` holds the same by patient, from `patients` if given.
    """
    if predictions.empty:
        raise UserError("There is no image to score.")
    if positive_class and positive_class not in classes:
        raise UserError(f"--positive_class={positive_class}: choose from {', '.join(classes)}.")
    unit = "image" if patients is None else "patient"
    patients = pool_patients(predictions, classes) if patients is None else patients
    pooled = None if patients is None else score_rows(patients, classes, positive_class, "patient")
    return score_rows(predictions, classes, positive_class) | {"unit": unit, "patients": pooled}


def score_rows(
    predictions: pd.DataFrame, classes: Sequence[str], positive_class: str, unit: str = "image"
) -> dict[str, Any]:
    answers, resamples = Answers.of(predictions, classes), Resamples(predictions["group"])
    sources = _parts(predictions, "source")
    metrics: dict[str, Any] = summarise(predictions, classes, positive_class) | {
        "level": predictions["level"].iloc[0],
        "protocol": predictions["protocol"].iloc[0],
        "classes": list(classes),
        "positive_class": positive_class,
        "baselines": _baselines(predictions),
        "by_source": {
            name: summarise(rows, classes, positive_class) for name, rows in sources.items()
        },
        "review": review_outcome(answers, predictions["review"].to_numpy(bool), resamples),
        "reliability": reliability(answers),
        "accuracy_by_coverage": accuracy_by_coverage(answers, resamples),
    }
    folds = _parts(predictions, "fold")
    metrics["by_fold"] = {
        name: summarise(folds[name], classes, positive_class, draws=0)
        for name in sorted(folds, key=lambda name: (len(name), name))
    }
    metrics["over_folds"] = spreads(list(metrics["by_fold"].values()))
    metrics["warnings"] = _warnings(metrics, resamples.effective_count(), unit)
    return metrics


def summarise(
    rows: pd.DataFrame, classes: Sequence[str], positive_class: str, draws: int = DRAWS
) -> dict[str, Any]:
    """The metrics of one set of rows: all images, a fold, a source, or pooled patients."""
    answers, resamples = Answers.of(rows, classes), Resamples(rows["group"], draws)
    formulas = Formulas(answers, resamples)
    bounded = formulas.overall(positive_class)
    summary: dict[str, Any] = {name: percentile_interval(v) for name, v in bounded.items()}
    for name, values in formulas.calibration().items():
        highest = 1 if name == "ece" else np.inf
        summary[name] = student_interval(values, resamples.effective_count(), (0, highest))
    confusion = formulas.confusion[..., 0].astype(int)
    by_class = {
        name: {
            "images": int(confusion[index].sum()),
            "groups": len(np.unique(resamples.group[answers.truth == index])),
            **{
                rate: percentile_interval(values[index])
                for rate, values in formulas.by_class.items()
            },
        }
        for index, name in enumerate(classes)
    }
    return summary | {
        "kappa_band": kappa_band(summary["kappa"]["value"]),
        "images": len(rows),
        "groups": resamples.count,
        "confusion": confusion[:, :-1].tolist(),
        "unanswered": confusion[:, -1].tolist(),
        "by_class": by_class,
    }


def kappa_band(kappa: float | None) -> str | None:
    """The bands of Claro et al."""
    if kappa is None:
        return None
    return next(band for most, band in _KAPPA_BANDS if round(kappa, 12) <= most)


def spreads(summaries: Sequence[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """Each metric's mean, sample sd and range, over the `count` summaries that define it."""
    values = pd.DataFrame(
        [
            {name: e["value"] for name, e in s.items() if isinstance(e, dict) and "low" in e}
            for s in summaries
        ],
        dtype=float,
    )
    return {
        name: {
            key: None if np.isnan(number) else float(number)
            for key, number in zip(
                ("mean", "sd", "min", "max"), (v.mean(), v.std(), v.min(), v.max()), strict=True
            )
        }
        | {"count": int(v.count())}
        for name, v in values.items()
    }


def _parts(predictions: pd.DataFrame, column: str) -> dict[str, pd.DataFrame]:
    """The rows of each value of `column`, or nothing if it has only one."""
    parts = {str(name): rows for name, rows in predictions.groupby(column)}
    return parts if len(parts) > 1 else {}


def _baselines(predictions: pd.DataFrame) -> dict[str, float]:
    """The best accuracy of an answer that ignores the image, or knows only its source."""
    counts = predictions.groupby(["source", "label"]).size().unstack(fill_value=0)
    return {
        "chance_balanced_accuracy": 1 / counts.shape[1],
        "commonest_class_accuracy": float(counts.sum().max() / len(predictions)),
        "source_only_accuracy": float(counts.max(axis=1).sum() / len(predictions)),
    }


def _warnings(metrics: dict[str, Any], effective_groups: float, unit: str) -> list[str]:
    found = []
    groups = {name: entry["groups"] for name, entry in metrics["by_class"].items()}
    absent = [name for name, count in groups.items() if count == 0]
    thin = [f"{name} ({n})" for name, n in groups.items() if 0 < n < FEW_GROUPS_IN_CLASS]
    baselines = metrics["baselines"]
    chance = baselines["chance_balanced_accuracy"]
    if chance < 1 and metrics["balanced_accuracy"]["low"] <= chance and not absent:
        found.append(
            f"These {unit}s do not show that the model beats guessing, which has a balanced "
            f"accuracy of {chance:.1%}."
        )
    if effective_groups < FEW_GROUPS:
        found.append(
            f"The score rests on few independent groups ({metrics['groups']}, equivalent to "
            f"{effective_groups:.1f} equally sized groups). Read the intervals, not the values."
        )
    if thin:
        found.append(
            f"Fewer than {FEW_GROUPS_IN_CLASS} independent groups were scored for "
            f"{', '.join(thin)}, so these classes' figures are rough."
        )
    if absent:
        found.append(
            f"No scored {unit} is of {', '.join(absent)}. Averages are over the other classes, and "
            "the model could still answer any."
        )
    if baselines["source_only_accuracy"] > baselines["commonest_class_accuracy"] + 0.1:
        found.append(
            f"Knowing only the {unit}'s source gives {baselines['source_only_accuracy']:.1%} "
            "accuracy, so a model can score by recognising the source."
        )
    if unanswered := sum(metrics["unanswered"]):
        found.append(
            f"The method gave no answer for {unanswered:,} of {metrics['images']:,} {unit}s. "
            "They count as wrong."
        )
    return found

"""The tables and figures of a scored run, by section of its report."""

from typing import Any

import pandas as pd

from leukemia_tf.evaluation.formulas import OF_POSITIVE_CLASS
from leukemia_tf.evaluation.patients import pool_patients
from leukemia_tf.reports import charts
from leukemia_tf.reports.exhibits import NAMES, Cell, Exhibits, Row, cells

_BY_CLASS = ("precision", "recall", "specificity", "f1", "roc_auc", "pr_auc")
_BY_PART = ("balanced_accuracy", "accuracy", "macro_f1", "kappa", "roc_auc")
_REVIEW = {
    "coverage": "Images not flagged (coverage)",
    "accuracy_unflagged": "Accuracy on images not flagged",
    "accuracy_flagged": "Accuracy on flagged images",
    "errors_flagged": "Wrong answers that are flagged",
    "right_flagged": "Right answers that are flagged",
}
INTERVALS = "Brackets hold 95% intervals over split groups."


def scores(exhibits: Exhibits, metrics: dict[str, Any], predictions: pd.DataFrame) -> list[Any]:
    positive = metrics["positive_class"]
    by_class: list[Row] = [
        {"Class": name, "Images": entry["images"], "Groups": entry["groups"]}
        | cells(entry, _BY_CLASS)
        for name, entry in metrics["by_class"].items()
    ]
    ranked = [
        n for n, entry in metrics["by_class"].items() if entry["roc_auc"]["value"] is not None
    ]
    caption = f"Every metric, pooled over the {metrics['images']:,} scored images. {INTERVALS}"
    if metrics["over_folds"]:
        caption += f" Beside it, mean ± sd over {len(metrics['by_fold'])} folds."
    if positive:
        caption += f" Sensitivity, specificity, precision and F1 take “{positive}” as positive."
    shown = [
        exhibits.table("metrics", caption, _metric_rows(metrics, positive, "Pooled")),
        exhibits.table("by_class", f"Each class against the rest. {INTERVALS}", by_class),
        exhibits.chart(
            "confusion",
            "Confusion matrix. The shade is the share of the row.",
            charts.confusion,
            metrics,
        ),
    ]
    _save_confusion(exhibits, metrics)
    if ranked:
        caption = "Each class against the rest, from the pooled probabilities."
        shown.append(exhibits.chart("curves", caption, charts.ranking, predictions, ranked))
    return [
        *shown,
        exhibits.table("by_fold", "The test part of each fold.", _parts(metrics, "fold")),
        exhibits.table("by_source", f"Each source. {INTERVALS}", _parts(metrics, "source")),
        exhibits.table(
            "baselines",
            "What can be scored on these images without looking at them.",
            _baselines(metrics),
        ),
    ]


def patients(exhibits: Exhibits, metrics: dict[str, Any], predictions: pd.DataFrame) -> list[Any]:
    pooled = pool_patients(predictions, metrics["classes"])
    if pooled is None:
        return []
    pooled = pooled.assign(agrees=pooled["label"] == pooled["predicted"])
    each: list[Row] = [
        {
            **({"Source": row.source} if metrics["by_source"] else {}),
            "Patient": row.patient,
            "Label": row.label,
            "Pooled answer": row.predicted or "no answer",
            "Mean probability": Cell({"value": row.confidence}, bold=not row.agrees),
            "Images": row.images,
            "Images right": row.right,
        }
        for row in pooled.sort_values(["agrees", "confidence"]).itertuples()
    ]
    return [
        exhibits.table(
            "patient_metrics",
            f"One answer for each of {len(pooled):,} patients: the class with the highest mean "
            f"probability over the patient's images. {INTERVALS}",
            _metric_rows(metrics["patients"], metrics["positive_class"], "Patients"),
        ),
        exhibits.table(
            "patients", "Each patient: wrong answers first, in bold.", each, most_rows=20
        ),
    ]


def confidence(exhibits: Exhibits, metrics: dict[str, Any]) -> list[Any]:
    review = metrics["review"]
    rows: list[Row] = [{"Measure": text, "Share": Cell(review[k])} for k, text in _REVIEW.items()]
    return [
        exhibits.chart(
            "calibration",
            "Left: a calibrated model lies on the diagonal; a dot's area follows its number of "
            f"images. Expected calibration error: {Cell(metrics['ece'], 'ece').text}. Right: "
            "accuracy when only the most confident images are answered, with its 95% interval. "
            "The diamond is the model's own review flag.",
            charts.calibration,
            metrics,
        ),
        exhibits.table(
            "review",
            f"The review flag, set on {review['flagged']:,} of {metrics['images']:,} images. "
            + INTERVALS,
            rows,
        ),
    ]


def worst_errors(exhibits: Exhibits, predictions: pd.DataFrame) -> list[Any]:
    wrong = predictions[predictions["label"] != predictions["predicted"]]
    rows: list[Row] = [
        {
            "Image": row.image,
            "Label": row.label,
            "Predicted": row.predicted or "no answer",
            "Confidence": Cell({"value": row.confidence if row.predicted else None}),
            "Flagged as": row.reason if row.review else "",
        }
        for row in wrong.nlargest(12, "confidence").itertuples()
    ]
    caption = f"The most confident of the {len(wrong):,} wrong answers."
    return [exhibits.table("worst_errors", caption, rows)]


def _metric_rows(summary: dict[str, Any], positive_class: str, heading: str) -> list[Row]:
    rows: list[Row] = []
    for name, title in NAMES.items():
        if name not in summary or (name in OF_POSITIVE_CLASS and not positive_class):
            continue
        if name == "kappa" and summary["kappa_band"]:
            title += f" ({summary['kappa_band']})"
        rows.append({"Metric": title, heading: Cell(summary[name], name)})
        if spread := summary.get("over_folds", {}).get(name):
            # A mean over only the folds that define a metric would not be the mean it says.
            whole = spread["count"] == len(summary["by_fold"])
            numbers = {key: spread[key] if whole else None for key in ("mean", "sd")}
            rows[-1]["Over folds"] = Cell(numbers, name)
    return rows


def _parts(metrics: dict[str, Any], part: str) -> list[Row]:
    return [
        {part.capitalize(): name or "unknown", "Images": each["images"], "Groups": each["groups"]}
        | cells(each, _BY_PART)
        for name, each in metrics[f"by_{part}"].items()
    ]


def _baselines(metrics: dict[str, Any]) -> list[Row]:
    guesses = [
        ("Any guess", "balanced_accuracy", "chance_balanced_accuracy"),
        ("Always the commonest class", "accuracy", "commonest_class_accuracy"),
        ("The commonest class of the image's source", "accuracy", "source_only_accuracy"),
    ]
    return [
        {
            "Baseline": text,
            "Metric": NAMES[metric],
            "Its score": Cell({"value": metrics["baselines"][key]}),
            "The model's": Cell(metrics[metric]),
        }
        for text, metric, key in guesses[: 3 if metrics["by_source"] else 2]
    ]


def _save_confusion(exhibits: Exhibits, metrics: dict[str, Any]) -> None:
    """The page shows the matrix as a figure, and its CSV form is only saved."""
    answers = [f"predicted {name}" for name in metrics["classes"]]
    rows: list[Row] = [
        {"label": name, **dict(zip(answers, counts, strict=True)), "no answer": unanswered}
        for name, counts, unanswered in zip(
            metrics["classes"], metrics["confusion"], metrics["unanswered"], strict=True
        )
    ]
    exhibits.table("confusion", "", rows)

"""The tables and figures of a scored run, by section of its report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from leukemia_tf.evaluation.formulas import OF_POSITIVE_CLASS
from leukemia_tf.evaluation.units import Units
from leukemia_tf.reports import charts
from leukemia_tf.reports.exhibits import NAMES, Cell, Exhibits, Row, Thumbnail, cells
from leukemia_tf.runs.predictions import cell_name

_BY_CLASS = ("precision", "recall", "specificity", "f1", "roc_auc", "pr_auc")
_BY_PART = ("balanced_accuracy", "accuracy", "macro_f1", "kappa", "roc_auc")
_REVIEW = {
    "coverage": "Not flagged (coverage)",
    "accuracy_unflagged": "Accuracy where not flagged",
    "accuracy_flagged": "Accuracy where flagged",
    "errors_flagged": "Wrong answers that are flagged",
    "right_flagged": "Right answers that are flagged",
}
INTERVALS = "Brackets hold 95% intervals over split groups."


def overview(exhibits: Exhibits, units: Units) -> list[Any]:
    metrics, noun = units.metrics, units.noun
    caption = f"Confusion matrix of {noun}s. The shade is the share of the row."
    shown = [exhibits.chart("confusion", caption, charts.confusion, metrics)]
    _save_confusion(exhibits, metrics)
    ranked = [
        n for n, entry in metrics["by_class"].items() if entry["roc_auc"]["value"] is not None
    ]
    caption = f"By {noun}: each class against the rest."
    if ranked and len(metrics["classes"]) == 2:
        ranked = [metrics["positive_class"] or ranked[-1]]
        caption = f"By {noun}, with “{ranked[0]}” as positive."
    if ranked:
        shown.append(exhibits.chart("curves", caption, charts.ranking, units.rows, ranked))
    return shown


def every_score(exhibits: Exhibits, units: Units) -> list[Any]:
    metrics, noun = units.metrics, units.noun
    counted = f"{noun.capitalize()}s"
    by_class: list[Row] = [
        {"Class": name, counted: entry["images"], "Groups": entry["groups"]}
        | cells(entry, _BY_CLASS)
        for name, entry in metrics["by_class"].items()
    ]
    return [
        _metric_table(exhibits, "patient_metrics", metrics, noun) if noun == "patient" else None,
        _metric_table(exhibits, "metrics", units.by_image, "image"),
        exhibits.table(
            "by_class", f"Each class against the rest, by {noun}. {INTERVALS}", by_class
        ),
        exhibits.table(
            "by_fold", f"The test part of each fold, by {noun}.", _parts(metrics, "fold", counted)
        ),
        exhibits.table(
            "by_source", f"Each source, by {noun}. {INTERVALS}", _parts(metrics, "source", counted)
        ),
        exhibits.table(
            "baselines",
            f"What can be scored on these {noun}s without looking at them.",
            _baselines(metrics),
        ),
    ]


def wrong_patients(exhibits: Exhibits, units: Units) -> list[Any]:
    if units.noun != "patient":
        return []
    rows = units.rows.sort_values("confidence", ascending=False, kind="stable")
    wrong = patient_rows(rows[rows["label"] != rows["predicted"]])
    caption = "Every wrong patient, the most confident first. patients.csv holds all patients."
    return [exhibits.table("wrong_patients", caption, wrong, most_rows=len(wrong))]


def patient_rows(patients: pd.DataFrame) -> list[Row]:
    rows: list[Row] = []
    for each in patients.to_dict("records"):
        chance = {"value": each["confidence"], "low": each.get("low"), "high": each.get("high")}
        rows.append(
            {"Patient": each["patient"]}
            | {title: each[title.lower()] for title in ("Source", "Label") if each[title.lower()]}
            | {
                "Answer": each["predicted"] or "no answer",
                "Probability": Cell(chance if each["predicted"] else {"value": None}),
                "Images": each["images"],
                "Review": each["reason"],
            }
        )
    return rows


def confidence(exhibits: Exhibits, units: Units) -> list[Any]:
    metrics, noun = units.metrics, units.noun
    review = metrics["review"]
    rows: list[Row] = [{"Measure": text, "Share": Cell(review[k])} for k, text in _REVIEW.items()]
    return [
        exhibits.chart(
            "calibration",
            "Left: a calibrated model lies on the diagonal; a dot's area follows its number of "
            f"{noun}s. Expected calibration error: {Cell(metrics['ece'], 'ece').text}. Right: "
            f"accuracy when only the most confident {noun}s are answered, with its 95% interval. "
            "The diamond is the model's own review flag.",
            charts.calibration,
            metrics,
        ),
        exhibits.table(
            "review",
            f"The review flag, set on {review['flagged']:,} of {metrics['images']:,} {noun}s. "
            + INTERVALS,
            rows,
        ),
    ]


def worst_errors(
    exhibits: Exhibits, predictions: pd.DataFrame, thumbnails: Mapping[str, str]
) -> list[Any]:
    wrong = predictions[predictions["label"] != predictions["predicted"]]
    rows = cell_rows(wrong.drop_duplicates("image").nlargest(12, "confidence"), thumbnails)
    caption = f"The most confident of the {len(wrong):,} wrong images."
    return [exhibits.table("worst_errors", caption, rows)]


def cell_rows(predictions: pd.DataFrame, thumbnails: Mapping[str, str]) -> list[Row]:
    return [
        ({"": Thumbnail(thumbnails.get(cell_name(row), ""))} if thumbnails else {})
        | {"Image": cell_name(row)}
        | ({"Label": row["label"]} if row["label"] else {})
        | {
            "Answer": row["predicted"] or "no answer",
            "Confidence": Cell({"value": row["confidence"] if row["predicted"] else None}),
            "Reason for review": row["reason"],
        }
        for row in predictions.to_dict("records")
    ]


def _metric_table(exhibits: Exhibits, name: str, metrics: dict[str, Any], noun: str) -> Any:
    positive = metrics["positive_class"]
    caption = (
        f"Every metric by {noun}, over the {metrics['images']:,} that were scored. {INTERVALS}"
    )
    if metrics["over_folds"]:
        caption += f" Beside it, mean ± sd over {len(metrics['by_fold'])} folds."
    if positive:
        caption += f" Sensitivity, specificity, precision and F1 take “{positive}” as positive."
    return exhibits.table(name, caption, _metric_rows(metrics, positive, "Pooled"))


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


def _parts(metrics: dict[str, Any], part: str, counted: str) -> list[Row]:
    return [
        {part.capitalize(): name or "unknown", counted: each["images"], "Groups": each["groups"]}
        | cells(each, _BY_PART)
        for name, each in metrics[f"by_{part}"].items()
    ]


def _baselines(metrics: dict[str, Any]) -> list[Row]:
    guesses = [
        ("Any guess", "balanced_accuracy", "chance_balanced_accuracy"),
        ("Always the commonest class", "accuracy", "commonest_class_accuracy"),
        ("The commonest class of its source", "accuracy", "source_only_accuracy"),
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

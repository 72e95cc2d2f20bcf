"""report.html of `train`, `evaluate` and `predict`, drawn from the folder's files alone."""

from pathlib import Path
from typing import Any

import pandas as pd

from leukemia_tf.evaluation.published import published_for
from leukemia_tf.flags import shown_path
from leukemia_tf.reports import caveats, charts, results
from leukemia_tf.reports.exhibits import NAMES, Cell, Exhibits, Row
from leukemia_tf.reports.methods_text import methods_paragraph
from leukemia_tf.reports.next_steps import next_steps
from leukemia_tf.reports.page import write_page
from leukemia_tf.reports.pictures import read_pictures
from leukemia_tf.reports.stages import stage_table
from leukemia_tf.runs import ownership
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import read_csv

_TITLES = {"train": "Training report", "evaluate": "Outside evaluation", "predict": "Predictions"}


def write_report(folder: Path) -> Path:
    """Writes report.html, with its tables in tables/ and its figures in figures/."""
    run = Run.open(folder)
    if not ownership.is_claimed(run.path):
        with ownership.claim(run.path, run.kind):
            return write_report(folder)
    exhibits = Exhibits(run.path)
    images = run.splits() if run.kind == "train" else run.predictions()
    fits = {name: run.optional(f"folds/{name}/fit.json") or {} for name in run.folds}
    histories = {name: pd.DataFrame(f["history"]) for name, f in fits.items() if f.get("history")}
    sections = {"training": _training(exhibits, fits, histories), "data": _data(exhibits, run)}
    if run.scored:
        metrics = run.metrics()
        predictions = run.predictions() if run.kind == "train" else images
        verdict = _verdict(run, metrics)
        sections |= {
            "results": [
                *results.scores(exhibits, metrics, predictions),
                stage_table(exhibits, run, predictions),
                _published(exhibits, run, metrics, len(images)),
            ],
            "patients": results.patients(exhibits, metrics, predictions),
            "confidence": results.confidence(exhibits, metrics),
            "errors": results.worst_errors(exhibits, predictions),
        }
    elif run.kind == "predict":
        verdict = _predict_verdict(images)
        sections |= {"results": _counts(exhibits, run, images), "review": _review(exhibits, images)}
    else:
        verdict = (
            f"A model was fitted on {len(images):,} images and not tested (--split=none), so this "
            "report holds no test score. Evaluate it on other images before relying on it."
        )
    return write_page(
        "run.html",
        run.path / "report.html",
        title=f"{_TITLES[run.kind]}: {run.info['run'] if run.served else run.flags['name']}",
        info=run.info,
        marks=caveats.marks([run]),
        verdict=verdict,
        alarms=caveats.alarms(run),
        audited=run.optional("audit.json") is not None,
        findings=caveats.findings(run, "note"),
        audit_alarms=len(caveats.findings(run, "alarm")),
        sections={name: list(filter(None, shown)) for name, shown in sections.items()},
        pictures=read_pictures(run),
        methods=methods_paragraph(run, images),
        steps=next_steps(run, run.path),
        images_name=shown_path(run.flags.get("images", "")),
    )


def _verdict(run: Run, metrics: dict[str, Any]) -> str:
    def stated(name: str, summary: dict[str, Any] = metrics) -> str:
        cell = Cell(summary[name], name)
        return f"{cell.text} {cell.spread}".strip()

    where = "outside images" if run.kind == "evaluate" else "held-out images"
    text = (
        f"Balanced accuracy is {stated('balanced_accuracy').replace('(', '(95% interval ')} on "
        f"{metrics['images']:,} {where}, and accuracy is {stated('accuracy')}."
    )
    if positive := metrics["positive_class"]:
        text += (
            f" With “{positive}” as positive, sensitivity is {stated('sensitivity')} and "
            f"specificity is {stated('specificity')}."
        )
    recalls = {n: c["recall"]["value"] for n, c in metrics["by_class"].items() if c["images"]}
    weakest = min(recalls, key=lambda name: recalls[name])
    if len(recalls) > 2 and recalls[weakest] < 1:
        recall = stated("recall", metrics["by_class"][weakest])
        text += f" The weakest class is {weakest}, with a recall of {recall}."
    if patients := metrics["patients"]:
        right = round(patients["accuracy"]["value"] * patients["images"])
        text += f" Pooled by patient, {right:,} of {patients['images']:,} are right."
    return text


def _published(exhibits: Exhibits, run: Run, metrics: dict[str, Any], images: int) -> Any:
    if not (published := published_for(run)):
        return None
    rows: list[Row] = [
        {
            "Metric": NAMES[name],
            "This run": Cell(metrics[name], name),
            "Published": Cell({"value": value}, name),
        }
        for name, value in published.scores.items()
    ]
    rows += [
        {
            "Metric": f"{NAMES[name]} of {label}",
            "This run": Cell(metrics["by_class"][label][name], name),
            "Published": Cell({"value": value}, name),
        }
        for label, scores in published.by_class.items()
        for name, value in scores.items()
    ]
    caption = (
        f"Published by {published.source} under this protocol, and not measured here. The paper "
        f"used {published.images:,} images; this run had {images:,}."
    )
    return exhibits.table("published", caption, rows)


def _training(
    exhibits: Exhibits, fits: dict[str, dict[str, Any]], histories: dict[str, pd.DataFrame]
) -> list[Any]:
    shown = []
    if histories:
        caption = "Learning curves: inner validation solid, training dotted. Neither is a test."
        shown.append(exhibits.chart("learning", caption, charts.learning, histories))
    last = list(fits.values())[-1] if fits else {}
    for number, (title, values) in enumerate(
        last.get("details", {}).get("importances", {}).items()
    ):
        caption = f"Feature importances of the run's model: {title}."
        shown.append(
            exhibits.chart(f"importances_{number}", caption, charts.bars, values, "Importance")
        )
    return shown


def _data(exhibits: Exhibits, run: Run) -> list[Any]:
    rows: list[Row] = [{"Image": e["image"], "Cause": e["cause"]} for e in run.info["left_out"]]
    return [exhibits.table("left_out", f"Images left out ({len(rows):,}).", rows)]


def _mostly_flagged(predictions: pd.DataFrame) -> bool:
    return 2 * predictions["review"].sum() > len(predictions)


def _predict_verdict(predictions: pd.DataFrame) -> str:
    answers = predictions["predicted"][predictions["predicted"] != ""].value_counts()
    noun = "Cells found" if "x0" in predictions else "Images read"
    text = (
        f"{noun}: {len(predictions):,}. Flagged for review: {int(predictions['review'].sum()):,}."
    )
    if _mostly_flagged(predictions):
        text += " That is most of them, so these answers should not be relied on or added up."
    elif len(answers):
        text += f" The commonest answer is “{answers.index[0]}” ({answers.iloc[0]:,})."
    return text + " No label was given, so nothing here measures accuracy."


def _counts(exhibits: Exhibits, run: Run, predictions: pd.DataFrame) -> list[Any]:
    rows: list[Row] = []
    for name in (*run.classes, ""):
        given = predictions[predictions["predicted"] == name]
        if name or len(given):
            flagged = int(given["review"].sum())
            rows.append({"Answer": name or "no answer", "Count": len(given), "Flagged": flagged})
    # For fields, these totals would be the very differential that is withheld.
    withheld = "x0" in predictions and _mostly_flagged(predictions)
    shown = (
        [] if withheld else [exhibits.table("answers", "How often each answer was given.", rows)]
    )
    if (run.path / "counts.csv").is_file():
        counts = read_csv(run.path / "counts.csv", ["cells", "flagged", "share", "low", "high"])
        for scope, part in counts.groupby("scope", sort=False):
            caption = (
                f"The differential count of each {scope}. Its 95% intervals cover the sampling of "
                "cells, and not the classifier's mistakes."
            )
            shown.append(exhibits.table(f"{scope}_counts", caption, _differential(part, scope)))
    return shown


def _differential(counts: pd.DataFrame, scope: str) -> list[Row]:
    """A row for each class that a field or patient has, or one that says why it has no count."""
    withheld = counts["withheld"] != ""
    listed = counts[(counts["share"] > 0) | (withheld & ~counts["name"].duplicated())]
    rows: list[Row] = []
    for each in listed.to_dict("records"):
        share = Cell({"value": each["share"], "low": each["low"], "high": each["high"]})
        rows.append(
            {
                scope.capitalize(): each["name"],
                "Cells": each["cells"],
                "Flagged": each["flagged"],
                "Class": f"Withheld: {each['withheld']}" if each["withheld"] else each["class"],
                "Share": "" if each["withheld"] else share,
            }
        )
    return rows


def _review(exhibits: Exhibits, predictions: pd.DataFrame) -> list[Any]:
    rows: list[Row] = [
        {
            "Image": row.image,
            **({"Box": f"{row.x0}, {row.y0}, {row.x1}, {row.y1}"} if "x0" in predictions else {}),
            "Answer": row.predicted or "no answer",
            "Confidence": Cell({"value": row.confidence if row.predicted else None}),
            "Reason": row.reason,
        }
        for row in predictions[predictions["review"] == 1].sort_values("confidence").itertuples()
    ]
    return [exhibits.table("to_review", "For a person to look at, least confident first.", rows)]

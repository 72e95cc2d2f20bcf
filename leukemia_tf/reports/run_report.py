"""report.html of `train`, `evaluate` and `predict`, drawn from the folder's files alone."""

from pathlib import Path
from typing import Any

import pandas as pd

from leukemia_tf.evaluation.published import published_for
from leukemia_tf.evaluation.units import Units
from leukemia_tf.flags import shown_path
from leukemia_tf.reports import answers, caveats, charts, headline, results
from leukemia_tf.reports.exhibits import NAMES, Cell, Exhibits, Row
from leukemia_tf.reports.methods_text import methods_paragraph
from leukemia_tf.reports.next_steps import next_steps
from leukemia_tf.reports.page import write_page
from leukemia_tf.reports.pictures import read_pictures
from leukemia_tf.reports.stages import stage_table
from leukemia_tf.runs import ownership
from leukemia_tf.runs.folder import Run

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
    pictures, figures, about_model = read_pictures(run), {}, []
    thumbnails = {picture["caption"]: picture["src"] for picture in pictures["thumbnails"]}
    if run.scored:
        units, predictions = Units(run), run.predictions()
        verdict, figures = headline.verdict(units), headline.key_figures(units)
        sections |= {
            "overview": results.overview(exhibits, units),
            "patients": results.wrong_patients(exhibits, units),
            "confidence": results.confidence(exhibits, units),
            "results": [
                *results.every_score(exhibits, units),
                stage_table(exhibits, run, predictions),
                _published(exhibits, run, units.by_image, len(images)),
            ],
            "errors": results.worst_errors(exhibits, predictions, thumbnails),
        }
    elif run.kind == "predict":
        verdict, about_model = answers.verdict(run, images), answers.about_model(run, images)
        sections |= {
            "patients": answers.patients(exhibits, run),
            "counts": answers.counts(exhibits, run, images),
            "review": answers.review(exhibits, images, thumbnails),
        }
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
        pictures=pictures,
        figures=figures,
        about_model=about_model,
        methods=methods_paragraph(run, images),
        steps=next_steps(run, run.path),
        images_name=shown_path(run.flags.get("images", "")),
    )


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
    shown: list[Any] = []
    if histories:
        caption = "Learning curves: inner validation solid, training dotted. Neither is a test."
        shown.append(exhibits.chart("learning", caption, charts.learning, histories))
    details = list(fits.values())[-1].get("details", {}) if fits else {}
    if curve := details.get("learning_curve"):
        caption = (
            "Balanced accuracy by patient against the number of patients learned from. The same "
            "patients are held out at every point, inside the training part; the shade is the "
            "range over draws. A curve that still rises asks for more patients."
        )
        points = {
            "Balanced accuracy (%)": {"mean": 100 * pd.DataFrame(curve).set_index("patients")}
        }
        shown.append(
            exhibits.chart("patients_learned", caption, charts.trends, points, "Training patients")
        )
    rows: list[Row] = [
        {
            name.capitalize(): str(each[name])
            for name in ("backbone", "framing", "features", "shrinkage")
        }
        | {NAMES[name]: Cell({"value": each[name]}, name) for name in ("loss", "balanced_accuracy")}
        for each in details.get("candidates", ())
    ]
    caption = "What the run's model chose among, by out-of-fold answers in its training part."
    shown.append(exhibits.table("candidates", caption, rows))
    for number, (title, values) in enumerate(details.get("importances", {}).items()):
        caption = f"Feature importances of the run's model: {title}."
        shown.append(
            exhibits.chart(f"importances_{number}", caption, charts.bars, values, "Importance")
        )
    return shown


def _data(exhibits: Exhibits, run: Run) -> list[Any]:
    rows: list[Row] = [{"Image": e["image"], "Cause": e["cause"]} for e in run.info["left_out"]]
    return [exhibits.table("left_out", f"Images left out ({len(rows):,}).", rows)]

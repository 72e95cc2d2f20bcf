"""What a tool prints when it is done: the result, the report's path, and what to do next."""

from __future__ import annotations

import dataclasses
import html
import json
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.storage import COMPLETE

if TYPE_CHECKING:
    import pandas as pd


def report(path: Path, *next_steps: str) -> None:
    if next_steps:
        print("Next:", *next_steps, sep="\n  ")
    print(f"Report: {path.resolve()}")


def after_training(out: Path) -> None:
    if not (out / COMPLETE).exists():
        return  # A worker that is not the chief.
    _scores(out)
    run = _quoted(out)
    report(
        out / "report.html",
        f"leukemia-tf evaluate --run={run} --images=OTHER_LAB --out=DIR",
        f"leukemia-tf compare {run} OTHER_RUN --out=DIR",
        _predict(out),
        *([_export(out)] if (out / "saved_model").exists() else []),
    )


def after_evaluation(run: Path, out: Path) -> None:
    _scores(out)
    steps = [_predict(run)]
    if (run / "saved_model").exists():
        steps.append(_export(run))
    report(out / "report.html", *steps)


def after_audit(data: DataSpec, page: Path) -> None:
    result = _json(page.with_name("audit.json"))
    print_verdict(page)
    for finding in result["findings"]:
        print(f"{finding['severity'].capitalize()}: {finding['text']}")
    data = dataclasses.replace(data, skip_bad=data.skip_bad or bool(result["unreadable"]))
    flags = [
        f"--{field.name}" if value is True else f"--{field.name}={_quoted(value)}"
        for field in dataclasses.fields(data)
        if (value := getattr(data, field.name)) != field.default
    ]
    report(page, f"leukemia-tf train {' '.join(flags)} --out=DIR")


def print_verdict(page: Path) -> None:
    [text] = re.findall(
        r'<p class="verdict">(.*?)</p>', page.read_text(encoding="utf-8"), re.DOTALL
    )
    print(*html.unescape(text).split())


def after_comparison(page: Path) -> None:
    print_verdict(page)
    print(f"Table: {page.with_name('comparison.csv')}")
    report(page, "leukemia-tf evaluate --run=RUN --images=OTHER_LAB --out=DIR")


def after_prediction(predictions: pd.DataFrame, out: Path) -> None:
    from leukemia_tf.evaluation.differential import class_titles

    print_verdict(out / "report.html")
    counts = predictions["predicted"].replace("", "no answer").value_counts()
    titles = class_titles(predictions, counts.index)
    # For fields, these totals would be the very differential that is withheld.
    if "x0" not in predictions or (out / "tables/answers.csv").exists():
        for name, count in counts.items():
            print(f"  {titles[str(name)]}: {count:,}")
    print(f"Table: {out / 'predictions.csv'}")
    if (out / "patients.csv").exists():
        from leukemia_tf.runs.tables import read_csv

        for row in read_csv(out / "patients.csv").head(20).itertuples():
            flag = f". Review: {row.reason}" if row.review else ""
            chance = f"{row.confidence:.0%} ({row.low:.0%} to {row.high:.0%})"
            print(f"Patient {row.patient}, {row.images:,} images: {row.predicted}, {chance}{flag}")
        print(f"Patients: {out / 'patients.csv'}")
    report(out / "report.html")


def after_export(version: Path) -> None:
    print(f"Exported {version}, and verified that it answers as the run does.")
    print(f"Model card, with curl examples: {version / 'model_card.html'}")
    print(
        "Next:",
        f"docker compose -f {_quoted(version.with_name('compose.yaml'))} up",
        "leukemia-tf predict --server=localhost:8501 --images=CELLS --out=DIR",
        sep="\n  ",
    )


def _scores(out: Path) -> None:
    info = _json(out / "run.json")
    if not (out / "metrics.json").exists():
        print("Fitted without a test part, so there is no score.")
        return
    metrics = _json(out / "metrics.json")
    unit = metrics.get("unit", "image")
    metrics = metrics["patients"] if unit == "patient" else metrics
    marks = [
        "split by patient" if info["level"] == "patient-level" else "split by image: image-level"
    ]
    if info["protocol"] == "paper":
        marks.append("the paper's protocol, which can leak")
    if info["synthetic"]:
        marks.append("synthetic training images")
    print(f"Scores of {metrics['images']:,} {unit}s, with 95% intervals ({', '.join(marks)}):")
    for name in ("balanced_accuracy", "accuracy", "sensitivity", "specificity", "roc_auc"):
        if (metric := metrics.get(name)) and metric["value"] is not None:
            form = ".3f" if name == "roc_auc" else ".1%"
            known = metric["low"] is not None
            interval = f" ({metric['low']:{form}} to {metric['high']:{form}})" if known else ""
            title = "ROC AUC" if name == "roc_auc" else name.replace("_", " ")
            print(f"  {title:<18} {metric['value']:{form}}{interval}")
    for warning in metrics.get("warnings", []):
        print(warning)


def _predict(run: Path) -> str:
    return f"leukemia-tf predict --run={_quoted(run)} --images=CELLS --out=DIR"


def _export(run: Path) -> str:
    return f"leukemia-tf export --run={_quoted(run)} --out=DIR"


def _quoted(value: object) -> str:
    return shlex.quote(str(value))


def _json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())

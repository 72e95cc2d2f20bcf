"""comparison.csv and report.html of `compare`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from leukemia_tf.errors import UserError
from leukemia_tf.evaluation.comparison import (
    COMPARED,
    Differences,
    comparison_row,
    paired_differences,
)
from leukemia_tf.evaluation.published import published_for
from leukemia_tf.evaluation.units import Units
from leukemia_tf.reports import caveats, charts
from leukemia_tf.reports.exhibits import NAMES, Cell, Exhibits, Row, cells
from leukemia_tf.reports.next_steps import next_steps
from leukemia_tf.reports.page import write_page
from leukemia_tf.reports.results import INTERVALS
from leukemia_tf.runs import output
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import write_csv

DIFFERENCES = (
    "Differences are in percentage points, except kappa and ROC AUC, with 95% intervals. Bold "
    "marks an interval that excludes zero."
)
WHAT_INTERVALS_OMIT = (
    "The intervals cover the choice of test groups. They do not cover the luck of training, "
    "which another --seed shows, and they are not corrected for making many comparisons. A winner "
    "chosen on these scores will do a little worse on new data."
)


def write_comparison(run_paths: Sequence[Path | str], out: Path) -> Path:
    """Compares each run with the first, on identical folds, and returns the report's path."""
    out = Path(out)
    runs = _named([Run.open(path) for path in run_paths])
    (_, reference), *others = runs.items()
    gaps = {name: paired_differences(run, reference) for name, run in others}
    with output.claim(out, "compare", "", *run_paths) as owner:
        owner.clear()
        return _write(runs, gaps, out)


def _write(runs: dict[str, Run], gaps: dict[str, Differences], out: Path) -> Path:
    base, reference = next(iter(runs.items()))
    units = {name: Units(run) for name, run in runs.items()}
    metrics, noun = {name: each.metrics for name, each in units.items()}, units[base].noun
    table = [
        {"run": name, "reference": base} | comparison_row(run, gaps.get(name, {}))
        for name, run in runs.items()
    ]
    write_csv(pd.DataFrame(table), out / "comparison.csv")

    exhibits = Exhibits(out)
    shown = [
        name for name in COMPARED if any(m[name]["value"] is not None for m in metrics.values())
    ]
    scores = [
        {"Run": name} | cells(metrics[name], shown) | published_cells(run)
        for name, run in runs.items()
    ]
    by_class: list[Row] = [
        {"Class": label}
        | {f"{name} recall": Cell(m["by_class"][label]["recall"]) for name, m in metrics.items()}
        for label in reference.classes
        if all(label in run.classes for run in runs.values())
    ]
    images = metrics[base]["images"]
    sections = {
        "Scores": [
            exhibits.table("scores", f"On the same {images:,} {noun}s. {INTERVALS}", scores),
            _roc(exhibits, units),
            exhibits.table("by_class", f"Recall of each class, by {noun}. {INTERVALS}", by_class),
        ],
        "Paired differences": [
            exhibits.table(
                "differences",
                f"Each run minus {base}, by {noun}. {DIFFERENCES}",
                [{"Run": name} | difference_cells(gap) for name, gap in gaps.items()],
            ),
            exhibits.chart(
                "differences",
                f"Balanced accuracy of each run minus that of {base}, with its 95% interval.",
                charts.intervals,
                {name: gap["balanced_accuracy"] for name, gap in gaps.items()},
                "Percentage points",
            ),
        ],
        "Settings": [
            exhibits.table(
                "settings",
                "The flags in which the runs differ; empty where a run does not use one.",
                _settings(runs),
            )
        ],
    }
    best = max(runs, key=lambda name: metrics[name]["balanced_accuracy"]["value"])
    return write_page(
        "comparison.html",
        out / "report.html",
        title=f"Comparison of {len(runs)} runs",
        marks=caveats.marks(list(runs.values())),
        verdict=" ".join(_verdict(name, base, gap, noun) for name, gap in gaps.items()),
        alarms=caveats.shared_alarms(runs),
        sections=sections,
        notes=[WHAT_INTERVALS_OMIT, *published_notes(list(runs.values()))],
        numbered=True,
        links={},
        steps=next_steps(runs[best], out, subject=best),
    )


def _roc(exhibits: Exhibits, units: dict[str, Units]) -> Any:
    first = next(iter(units.values()))
    classes = {each.run.classes for each in units.values()}
    if len(classes) > 1 or len(first.run.classes) != 2 or first.metrics["roc_auc"]["value"] is None:
        return None
    positive = first.metrics["positive_class"] or first.run.classes[-1]
    caption = f"ROC by {first.noun}, with “{positive}” as positive."
    rows = {name: each.rows for name, each in units.items()}
    return exhibits.chart("roc", caption, charts.overlaid_roc, rows, positive)


def difference_cells(differences: Differences) -> Row:
    return {
        NAMES[name]: Cell(gap, name, signed=True, bold=_excludes_zero(gap))
        for name, gap in differences.items()
        if gap["value"] is not None or name not in ("sensitivity", "specificity")
    }


def published_cells(run: Run) -> Row:
    published = published_for(run)
    return (
        {"Published accuracy": Cell({"value": published.scores["accuracy"]})} if published else {}
    )


def published_notes(runs: Sequence[Run]) -> list[str]:
    notes = [
        f"Published figures come from {published.source}, on {published.images:,} images, and "
        "were not measured here. They stand only beside a run of the same model, data set and "
        "protocol."
        for published in map(published_for, runs)
        if published
    ]
    return list(dict.fromkeys(notes))


def _named(runs: list[Run]) -> dict[str, Run]:
    """Each run under the shortest end of its path that tells it from the others."""
    paths = [run.path.resolve() for run in runs]
    if len(set(paths)) < max(2, len(paths)):
        given = ", ".join(str(run.path) for run in runs) or "none"
        raise UserError(f"Name two or more different runs to compare. Given: {given}.")
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        shared = os.path.commonpath([path.parent for path in paths])
        names = [path.relative_to(shared).as_posix() for path in paths]
    return dict(zip(names, runs, strict=True))


def _excludes_zero(gap: Mapping[str, Any]) -> bool:
    return gap["low"] is not None and (gap["low"] > 0 or gap["high"] < 0)


def _verdict(name: str, base: str, differences: Differences, noun: str) -> str:
    gap: Any = differences["balanced_accuracy"]
    cell = Cell(gap, signed=True)
    size = f"{cell.text} points of balanced accuracy by {noun} {cell.spread}".strip()
    if _excludes_zero(gap):
        return f"{name} is {'better' if gap['value'] > 0 else 'worse'} than {base}: {size}."
    return f"These {noun}s do not tell {name} from {base}: {size}."


def _settings(runs: dict[str, Run]) -> list[Row]:
    rows: list[Row] = []
    for flag in dict.fromkeys(flag for run in runs.values() for flag in run.flags):
        values = {f"in {name}": run.flag_text(flag) for name, run in runs.items()}
        if len(set(values.values())) > 1:
            rows.append({"Flag": flag, **values})
    return rows

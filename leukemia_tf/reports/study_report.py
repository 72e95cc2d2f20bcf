"""comparison.csv and report.html of `study`: many runs, in the form of a paper's tables."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from leukemia_tf.evaluation import comparison
from leukemia_tf.evaluation.formulas import OF_POSITIVE_CLASS
from leukemia_tf.evaluation.metrics import spreads
from leukemia_tf.evaluation.published import published_for
from leukemia_tf.evaluation.units import Units
from leukemia_tf.reports import caveats, charts, comparison_report
from leukemia_tf.reports.comparison_report import DIFFERENCES, difference_cells, published_cells
from leukemia_tf.reports.exhibits import DECIMALS, NAMES, Cell, Exhibits, Row, cells
from leukemia_tf.reports.next_steps import next_steps
from leukemia_tf.reports.page import write_page
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import write_csv

_WEIGHTED = ("weighted_precision", "weighted_recall", "weighted_f1")
# The columns of each value of --table.
FORMS = {
    "plain": ("balanced_accuracy", "accuracy", "macro_f1", "kappa", "roc_auc"),
    "claro": ("accuracy", *_WEIGHTED, "macro_f1", "loss", "kappa"),
    "dasariraju": (
        "accuracy",
        "precision",
        "sensitivity",
        "specificity",
        "macro_precision",
        "roc_auc",
    ),
    "mohammed": ("accuracy", "sensitivity", "specificity", "precision", "f1"),
    "3snet": ("macro_precision", "macro_recall", "macro_f1", "weighted_f1", "accuracy"),
    "glcm": ("mcc", "accuracy", "error_rate", "sensitivity", "specificity", "precision"),
}
# With two classes, Claro et al. give these for the disease class.
_OF_DISEASE = dict(zip(_WEIGHTED, ("precision", "sensitivity", "f1"), strict=True))
_OVER_FOLDS = ("claro", "3snet")
_LOWER_IS_BETTER = ("loss", "error_rate")


@dataclasses.dataclass(frozen=True)
class Entry:
    """A row of the table `title`. Its `runs` differ only in their seeds."""

    title: str
    settings: dict[str, str]
    runs: list[Run]

    @property
    def name(self) -> str:
        return " ".join(f"{flag}={value}" for flag, value in self.settings.items())


def write_study(entries: Sequence[Entry], out: Path, form: str, notes: Sequence[str] = ()) -> Path:
    exhibits, sections, rows = Exhibits(out), {}, []
    for number, title in enumerate(dict.fromkeys(entry.title for entry in entries), 1):
        table = _Table([e for e in entries if e.title == title], form, exhibits, f"table_{number}")
        sections[title] = table.exhibits()
        rows += table.csv_rows(out)
    write_csv(pd.DataFrame(rows), out / "comparison.csv")
    runs = {r.path.relative_to(out).as_posix(): r for entry in entries for r in entry.runs}
    pages = {f"{e.title}: {e.name}": e.runs[0].path / "report.html" for e in entries}
    verdict = f"The study has {len(runs):,} runs."
    if len({comparison.fold_identity(entry.runs[0]) for entry in entries}) == 1:
        leader = max(entries, key=_balanced_accuracy)
        verdict += (
            f" The highest balanced accuracy by {Units(leader.runs[0]).noun}, "
            f"{_balanced_accuracy(leader):.1%}, is that of "
            f"{leader.name}."
        )
    else:
        leader = entries[0]
        verdict += " Their data or splits differ, so they are not ranked across tables or splits."
    return write_page(
        "comparison.html",
        out / "report.html",
        title=f"Study: {out.resolve().name}",
        marks=caveats.marks(list(runs.values())),
        verdict=verdict,
        alarms=[*notes, *caveats.shared_alarms(runs)],
        sections=sections,
        # Headings carry the paper's own table numbers.
        numbered=False,
        notes=[
            comparison_report.WHAT_INTERVALS_OMIT,
            *comparison_report.published_notes([entry.runs[0] for entry in entries]),
        ],
        links={n: quote(p.relative_to(out).as_posix()) for n, p in pages.items() if p.exists()},
        steps=next_steps(leader.runs[0], out, subject=leader.name),
    )


def _balanced_accuracy(entry: Entry) -> float:
    return spreads([Units(run).metrics for run in entry.runs])["balanced_accuracy"]["mean"]


def _columns(form: str, runs: list[Run]) -> list[str]:
    if not all(run.info["positive_class"] for run in runs):
        return [
            name for name in FORMS[form] if form != "dasariraju" or name not in OF_POSITIVE_CLASS
        ]
    two_classes = form == "claro" and all(len(run.classes) == 2 for run in runs)
    return [_OF_DISEASE.get(name, name) if two_classes else name for name in FORMS[form]]


class _Table:
    """One table of a study, and the differences and curves that go with it."""

    def __init__(self, entries: list[Entry], form: str, exhibits: Exhibits, name: str) -> None:
        self._entries, self._form, self._exhibits, self._name = entries, form, exhibits, name
        flags = list(dict.fromkeys(flag for entry in entries for flag in entry.settings))
        varied = [f for f in flags if len({entry.settings.get(f) for entry in entries}) > 1]
        self._shared = [
            f"{f}={entries[0].settings[f]}" for f in flags if varied and f not in varied
        ]
        self._labels: list[Row] = [
            {flag: entry.settings.get(flag, "") for flag in varied or flags} for entry in entries
        ]
        self._metrics = [[Units(run).metrics for run in entry.runs] for entry in entries]
        self._columns = _columns(form, [run for entry in entries for run in entry.runs])
        self._repeated = any(len(entry.runs) > 1 for entry in entries)
        self._summaries = [self._summary(repeats) for repeats in self._metrics]
        # Each run is paired with the table's first run on the same folds.
        self._paired: dict[int, tuple[int, comparison.Differences]] = {}
        first: dict[tuple[str, ...], int] = {}
        for row, entry in enumerate([] if self._repeated else entries):
            base = first.setdefault(comparison.fold_identity(entry.runs[0]), row)
            if base != row:
                gaps = comparison.paired_differences(entry.runs[0], entries[base].runs[0])
                self._paired[row] = (base, gaps)

    def exhibits(self) -> list[Any]:
        paired = [
            self._labels[row] | {"Minus": self._label(base)} | difference_cells(gaps)
            for row, (base, gaps) in self._paired.items()
        ]
        return [
            self._scores(),
            *(self._by_fold_or_class() if self._form in ("3snet", "dasariraju") else []),
            *(self._curves() if self._repeated else []),
            self._table("differences", f"Paired on identical folds. {DIFFERENCES}", paired),
            self._table(
                "protocol_gap",
                "The paper's protocol minus the grouped one. By image; their test parts differ, "
                "so the "
                f"intervals are unpaired. {DIFFERENCES}",
                self._protocol_gaps(),
            ),
        ]

    def csv_rows(self, out: Path) -> list[dict[str, Any]]:
        rows = []
        for row, entry in enumerate(self._entries):
            base, gaps = self._paired.get(row, (None, {}))
            reference = "" if base is None else self._entries[base].runs[0].path.relative_to(out)
            for run in entry.runs:
                seeds = {flag: run.flags[flag] for flag in ("seed", "split_seed")}
                described = {"table": entry.title, "settings": entry.name, **seeds}
                described |= {"run": str(run.path.relative_to(out)), "reference": str(reference)}
                rows.append(described | comparison.comparison_row(run, gaps))
        return rows

    def _summary(self, repeats: list[dict[str, Any]]) -> dict[str, Any]:
        if len(repeats) > 1:
            return spreads(repeats)
        return (self._form in _OVER_FOLDS and repeats[0]["over_folds"]) or repeats[0]

    def _scores(self) -> Any:
        rows = [dict(label) for label in self._labels]
        for name in self._columns:
            column = [Cell(summary[name], name) for summary in self._summaries]
            values = [cell.value for cell in column if cell.value is not None]
            best = (min if name in _LOWER_IS_BETTER else max)(values, default=None)
            # Bold invites a comparison, which is only fair on the same folds.
            rivals = len(rows) > 1 and len(self._paired) == len(rows) - 1
            for row, cell in zip(rows, column, strict=True):
                is_best = rivals and best is not None and cell.value == best
                row[NAMES[name]] = dataclasses.replace(cell, bold=is_best)
        for row, entry in zip(rows, self._entries, strict=True):
            row |= published_cells(entry.runs[0])
        counts = " or ".join(map(str, sorted({len(e.runs) for e in self._entries} - {1})))
        over = f"{counts} repeats" if self._repeated else "folds"
        kinds = {"sd" in summary["accuracy"] for summary in self._summaries}
        sentences = {
            f"By {' or '.join(sorted({Units(e.runs[0]).noun for e in self._entries}))}.": True,
            f"Mean ± sd over {over}.": True in kinds,
            "Brackets hold 95% intervals over split groups.": False in kinds,
            "The best value is in bold.": rivals,
            f"All rows: {' '.join(self._shared)}.": self._shared,
        }
        caption = [sentence for sentence, applies in sentences.items() if applies]
        return self._exhibits.table(self._name, " ".join(caption), rows)

    def _by_fold_or_class(self) -> list[Any]:
        folds: list[Row] = []
        classes: list[Row] = []
        for label, entry, (metrics, *_) in zip(
            self._labels, self._entries, self._metrics, strict=True
        ):
            published = published_for(entry.runs[0])
            for fold, scores in metrics["by_fold"].items():
                folds.append(label | {"Fold": fold} | cells(scores, self._columns))
            for name, scores in {} if metrics["by_fold"] else metrics["by_class"].items():
                counted: Row = {"Class": name, "Scored": scores["images"]}
                counted |= cells(scores, ("precision", "recall"))
                for rate, value in published.by_class.get(name, {}).items() if published else ():
                    counted[f"Published {rate}"] = Cell({"value": value})
                classes.append(label | counted)
        return [
            self._table("by_fold", "Each fold, with a fresh model in each.", folds),
            self._table("by_class", "Each class of the test part.", classes),
        ]

    def _curves(self) -> list[Any]:
        """Against the first flag that takes whole numbers, with a line for each other setting."""
        counted = [
            flag
            for flag in self._labels[0]
            if all(str(label[flag]).isdecimal() for label in self._labels)
        ]
        if not counted or len(self._labels) < 2 or not all(len(m) > 1 for m in self._metrics):
            return []
        panels = {}
        for name in self._columns:
            lines: dict[str, dict[int, Any]] = defaultdict(dict)
            for label, summary in zip(self._labels, self._summaries, strict=True):
                line = " ".join(str(value) for flag, value in label.items() if flag != counted[0])
                lines[line or "mean"][int(str(label[counted[0]]))] = summary[name]
            scale, unit = (1, "") if name in DECIMALS else (100, " (%)")
            panels[NAMES[name] + unit] = {
                line: scale * pd.DataFrame(points, dtype=float).T.sort_index()
                for line, points in lines.items()
            }
        caption = "The mean over repeats, and shaded, the range from the lowest to the highest."
        return [self._exhibits.chart(self._name, caption, charts.trends, panels, counted[0])]

    def _protocol_gaps(self) -> list[Row]:
        rows: list[Row] = []
        for label, entry in zip(self._labels, self._entries, strict=True):
            for other in self._entries:
                twins = other.settings == entry.settings | {"protocol": "grouped"}
                if twins and entry.settings.get("protocol") == "paper" and not self._repeated:
                    gaps = comparison.unpaired_differences(entry.runs[0], other.runs[0])
                    named = {flag: value for flag, value in label.items() if flag != "protocol"}
                    rows.append(named | difference_cells(gaps))
        return rows

    def _label(self, row: int) -> str:
        return " ".join(str(value) for value in self._labels[row].values())

    def _table(self, suffix: str, caption: str, rows: list[Row]) -> Any:
        return self._exhibits.table(f"{self._name}_{suffix}", caption, rows)

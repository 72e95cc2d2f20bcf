"""Tables and figures: shown in the page, and saved beside it as CSV and SVG."""

import dataclasses
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from leukemia_tf.reports.page import embedded
from leukemia_tf.runs.ownership import writing
from leukemia_tf.runs.tables import write_csv

NAMES = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "error_rate": "Error rate",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "macro_specificity": "Macro specificity",
    "macro_f1": "Macro F1",
    "weighted_precision": "Weighted precision",
    "weighted_recall": "Weighted recall",
    "weighted_specificity": "Weighted specificity",
    "weighted_f1": "Weighted F1",
    "kappa": "Kappa",
    "mcc": "MCC",
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "loss": "Loss",
    "ece": "Calibration error",
}
DECIMALS = {"kappa", "mcc", "roc_auc", "pr_auc", "loss", "ece"}
_STYLE: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "svg.fonttype": "none",
    "svg.hashsalt": "leukemia_tf",
    # A label such as $5$ is text, not a formula.
    "text.parse_math": False,
}


@dataclasses.dataclass(frozen=True)
class Cell:
    """A metric's {value, low, high}, or its {mean, sd}. Its CSV form keeps the fractions."""

    numbers: Mapping[str, Any]
    metric: str = "accuracy"
    signed: bool = False
    bold: bool = False

    @property
    def value(self) -> float | None:
        return self.numbers.get("value", self.numbers.get("mean"))

    @property
    def text(self) -> str:
        if self.value is None:
            return "undefined"
        return self._digits(self.value) + ("" if self.metric in DECIMALS or self.signed else "%")

    @property
    def spread(self) -> str:
        if self.numbers.get("sd") is not None:
            return f"± {self._digits(self.numbers['sd'])}"
        if self.numbers.get("low") is None:
            return ""
        return f"({self._digits(self.numbers['low'])} to {self._digits(self.numbers['high'])})"

    def _digits(self, number: float) -> str:
        sign = "+" if self.signed else ""
        if self.metric in DECIMALS:
            return f"{number:{sign}z.3f}"
        # One error in thousands must not be rounded up to a perfect score.
        return f"{100 * number:{sign}z.{3 if 0.9995 <= number < 0.999995 else 1}f}"


@dataclasses.dataclass(frozen=True)
class Thumbnail:
    """A picture in a table's row. The CSV form leaves it out."""

    src: str


Row = dict[str, Cell | Thumbnail | str | int]


def cells(metrics: Mapping[str, Any], names: Sequence[str]) -> Row:
    return {NAMES[name]: Cell(metrics[name], name) for name in names}


class Exhibits:
    """Makes what the macros of templates/exhibits.html show."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def table(
        self, name: str, caption: str, rows: Sequence[Row], most_rows: int = 100
    ) -> dict[str, Any] | None:
        """Writes tables/NAME.csv. The page shows the first `most_rows`, and no empty table."""
        if not rows:
            return None
        file = f"tables/{name}.csv"
        write_csv(pd.DataFrame([_flat(row) for row in rows], dtype=object), self._folder / file)
        if len(rows) > most_rows:
            caption += f" The first {most_rows} of {len(rows):,} rows; the CSV file holds all."
        shown = rows[:most_rows]
        is_number = {
            column: any(not isinstance(row.get(column, ""), str) for row in shown)
            for column in dict.fromkeys(column for row in shown for column in row)
        }
        return {"file": file, "caption": caption, "columns": is_number, "rows": shown}

    def chart(
        self, name: str, caption: str, draw: Callable[..., Figure], *values: Any
    ) -> dict[str, str]:
        """Writes `draw(*values)` to figures/NAME.svg."""
        svg = io.BytesIO()
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            # The text stays text, so the browser finds a font for any script.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            draw(*values).savefig(svg, format="svg", metadata={"Date": None})
        file = f"figures/{name}.svg"
        with writing(self._folder / file) as draft:
            draft.write_bytes(svg.getvalue())
        return {"file": file, "caption": caption, "src": embedded(svg.getvalue(), "image/svg+xml")}


def _flat(row: Row) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for column, cell in row.items():
        if isinstance(cell, Thumbnail):
            continue
        for key, number in (cell.numbers if isinstance(cell, Cell) else {"value": cell}).items():
            flat[column if key == "value" else f"{column} {key}"] = number
    return flat

"""The CSV and JSON files of a run: written whole, and read back as they were written."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from leukemia_tf.errors import UserError
from leukemia_tf.runs.ownership import writing

# What a spreadsheet takes for a formula gets a leading apostrophe. So does such text behind
# apostrophes of its own, which is what makes the escape reversible.
_FORMULA = r"'*(?:\s*[=+\-@]|[\t\r])"
_NUMBERS = {"confidence", "review", "x0", "y0", "x1", "y1", "images", "low", "high"}


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Writes UTF-8 without the index. Text that a spreadsheet would run is escaped."""
    safe = frame.apply(_escaped) if len(frame) else frame
    header = _escaped(pd.Series([str(name) for name in frame.columns]))
    with writing(Path(path)) as draft:
        # With RFC 4180's line ending, a lone carriage return inside a cell is quoted too.
        safe.to_csv(draft, index=False, header=list(header), lineterminator="\r\n")


def read_csv(path: Path, numbers: Collection[str] = ()) -> pd.DataFrame:
    """Reads what `write_csv` wrote.

    Every column is text, so `007` and `NA` survive, except the numbers of predictions.csv and
    the columns named in `numbers`, where an empty cell is NaN.
    """
    try:
        header = pd.read_csv(path, nrows=0).columns
        numeric = [c for c in header if c in _NUMBERS or c in numbers or c.startswith("p_")]
        text = [c for c in header if c not in numeric]
        frame = pd.read_csv(
            path,
            dtype=dict.fromkeys(text, str),
            keep_default_na=False,
            na_values={name: [""] for name in numeric},
        )
        for name in numeric:
            frame[name] = pd.to_numeric(frame[name])
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: cannot be read as a table: {error}") from error
    for name in text:
        frame[name] = _unescaped(frame[name])
    return frame.set_axis(list(_unescaped(pd.Series(header))), axis="columns")


def write_json(value: Any, path: Path) -> None:
    """Writes strict JSON: NumPy values become plain ones, and NaN and infinity become null."""
    plain = json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None)
    with writing(Path(path)) as draft:
        draft.write_text(json.dumps(plain, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path}: cannot be read as JSON: {error}") from error


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value.tolist()


def _escaped(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    text = column.astype(str)
    runs = text.str.match(_FORMULA)
    if column.dtype == object:
        runs &= ~column.map(pd.api.types.is_number)
    return text.mask(runs, "'" + text)


def _unescaped(column: pd.Series) -> pd.Series:
    return column.mask(column.str.match("'" + _FORMULA), column.str[1:])

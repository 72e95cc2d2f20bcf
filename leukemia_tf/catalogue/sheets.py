"""Reads the named columns of a CSV, TSV or XLSX sheet, every cell as text."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from leukemia_tf.catalogue.spec import some
from leukemia_tf.errors import UserError

MAX_SHEET_BYTES = 200 * 2**20
_HEADER_WITHIN = 50

Rows = Iterator[tuple[int, list[str]]]


def read_sheet(
    path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]
) -> list[tuple[int, dict[str, str]]]:
    """The filled rows below the header, each with its row number.

    `columns` maps each key of a row to the headers that mean it, the preferred one first, in
    lower case with underscores. The header is the first row that has all `required` keys.
    """
    if not path.is_file():
        raise UserError(f"{path}: no such file.")
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise UserError(f"{path}: larger than the limit of {MAX_SHEET_BYTES >> 20} MB for a sheet.")
    closest: list[str] = []
    for rows in _worksheets(path) if _is_workbook(path) else _dialects(path):
        with contextlib.suppress(csv.Error):  # Quotes make no sense under the wrong separator.
            for number, cells in rows:
                header = [_header_name(cell) for cell in cells]
                places = _places(header, columns)
                if all(key in places for key in required):
                    return _body(path, rows, header, places)
                closest = max(closest, [cell for cell in cells if cell], key=len)
                if number > _HEADER_WITHIN:
                    break
    wanted = " and ".join(columns[key][0] for key in required)
    raise UserError(
        f"{path}: no header row with the columns {wanted}. "
        + (f"Found: {some((cell[:40] for cell in closest), 8)}." if closest else "It is empty.")
    )


def _header_name(cell: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub("(?<=[a-z])(?=[A-Z])", "_", cell)).strip("_").lower()


def _places(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    joined = [name.replace("_", "") for name in header]
    return {
        key: joined.index(name.replace("_", ""))
        for key, names in columns.items()
        for name in reversed(names)
        if name.replace("_", "") in joined
    }


def _body(
    path: Path, rows: Rows, header: list[str], places: dict[str, int]
) -> list[tuple[int, dict[str, str]]]:
    for place in places.values():
        if header.count(header[place]) > 1:
            raise UserError(f"{path}: two columns are called {header[place]}; rename one.")
    body, number = [], 1
    try:
        for number, cells in rows:
            if any(cells[len(header) :]) and not _is_workbook(path):
                raise UserError(
                    f"{path}, row {number}: more cells than the header has. Put quotes around a "
                    "value that holds the separator."
                )
            row = {key: cells[at] if at < len(cells) else "" for key, at in places.items()}
            is_header = all(_header_name(row[key]) == header[at] for key, at in places.items())
            if any(row.values()) and not is_header:
                body.append((number, row))
    except csv.Error as error:
        raise UserError(f"{path}: a quote after row {number} is misplaced ({error}).") from None
    return body


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower().startswith(".xls")


def _dialects(path: Path) -> Iterator[Rows]:
    """The text under each separator in turn. The right one is that which gives the header."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path}: not UTF-8 text. Save it as 'CSV UTF-8' or as XLSX.") from None
    except OSError as error:
        raise UserError(f"{path}: cannot be opened ({error.strerror}).") from None
    for separator in ",;\t|":
        reader = csv.reader(
            io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True
        )
        yield enumerate(([cell.strip() for cell in cells] for cells in reader), start=1)


def _worksheets(path: Path) -> Iterator[Rows]:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except Exception as error:  # Zip, XML and openpyxl errors all mean the same to the user.
        raise UserError(f"{path}: not an XLSX workbook ({error}). Save it as one.") from None
    for sheet in book.worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
            yield (
                (number, [_as_shown(cell) for cell in cells])
                for number, cells in enumerate(sheet.iter_rows(), start=1)
            )


def _as_shown(cell: Any) -> str:
    """A cell as the spreadsheet shows it: the number 7 in the format 000 is `007`."""
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool) and value == int(value):
        padded = re.fullmatch("0+", cell.number_format or "")
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return "" if value is None else str(value).strip()

"""Reads a CSV, TSV, XLSX, XLS or ODS sheet, every cell as text."""

import contextlib
import csv
import dataclasses
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import python_calamine

from leukemia_tf.errors import UserError, first_few

MAX_SHEET_BYTES = 200 * 2**20
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HEADER_WITHIN = 50

Rows = Iterator[tuple[int, list[str]]]


@dataclasses.dataclass(frozen=True)
class Sheet:
    """`rows` are the filled ones below the header, each with its number, as wide as `header`."""

    path: Path
    header: list[str]
    rows: list[tuple[int, list[str]]]

    def column(self, place: int) -> list[str]:
        return [cells[place] for _, cells in self.rows]

    def keyed(self, places: Mapping[str, int]) -> list[tuple[int, dict[str, str]]]:
        """The rows that hold anything in these columns."""
        names = list(map(plain_name, self.header))
        for place in places.values():
            if names.count(names[place]) > 1:
                raise UserError(
                    f"{self.path}: two columns are called {self.header[place]}; rename one."
                )
        rows = [(n, {key: cells[at] for key, at in places.items()}) for n, cells in self.rows]
        return [(number, row) for number, row in rows if any(row.values())]


def open_sheet(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> Sheet:
    """The table below the first row that `is_header` accepts. `wanted` describes such a row."""
    if not path.is_file():
        raise UserError(f"{path}: no such file.")
    if path.stat().st_size > MAX_SHEET_BYTES:
        raise UserError(f"{path}: larger than the limit of {MAX_SHEET_BYTES >> 20} MB for a sheet.")
    closest: list[str] = []
    for rows in _worksheets(path) if path.suffix.lower() in WORKBOOK_SUFFIXES else _dialects(path):
        with contextlib.suppress(csv.Error):  # Quotes make no sense under the wrong separator.
            for number, cells in rows:
                if is_header(cells):
                    return Sheet(path, cells, _body(path, rows, cells))
                closest = max(closest, [cell for cell in cells if cell], key=len)
                if number > _HEADER_WITHIN:
                    break
    found = first_few((cell[:40] for cell in closest), 8)
    raise UserError(
        f"{path}: no header row with {wanted}. {f'Found: {found}.' if found else 'It is empty.'}"
    )


def read_sheet(
    path: Path, columns: Mapping[str, Sequence[str]]
) -> list[tuple[int, dict[str, str]]]:
    """The rows of a sheet that must have all `columns`: each key with the headers that mean it."""
    wanted = "the columns " + " and ".join(names[0] for names in columns.values())
    sheet = open_sheet(path, lambda cells: len(places_of(cells, columns)) == len(columns), wanted)
    return sheet.keyed(places_of(sheet.header, columns))


def plain_name(header: str) -> str:
    """`Patient ID`, `patient_id` and `PatientId` are one name."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", header)).casefold()


def places_of(header: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Where each key stands, under the first of its names that the header has."""
    plain = list(map(plain_name, header))
    return {
        key: plain.index(plain_name(name))
        for key, names in columns.items()
        for name in reversed(names)
        if plain_name(name) in plain
    }


def _body(path: Path, rows: Rows, header: list[str]) -> list[tuple[int, list[str]]]:
    body, number = [], 1
    first = next(place for place, name in enumerate(header) if name)
    try:
        for number, cells in rows:
            if any(cells[len(header) :]):
                raise UserError(
                    f"{path}, row {number}: more cells than the header has. Put quotes around a "
                    "value that holds the separator."
                )
            cells = (cells + [""] * len(header))[: len(header)]
            repeats_header = cells[first].casefold() == header[first].casefold() and all(
                plain_name(cell) == plain_name(name)
                for cell, name in zip(cells, header, strict=True)
            )
            if any(cells) and not repeats_header:
                body.append((number, cells))
    except csv.Error as error:
        raise UserError(f"{path}: a quote after row {number} is misplaced ({error}).") from None
    return body


def _dialects(path: Path) -> Iterator[Rows]:
    """The text under each separator in turn. The right one is that which gives the header."""
    try:
        # What Excel writes. Among all code pages, a sheet has too few words to tell which it is.
        text = charset_normalizer.from_path(
            path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
        ).best()
    except OSError as error:
        raise UserError(f"{path}: cannot be opened ({error.strerror}).") from None
    if text is None:
        raise UserError(f"{path}: not a text file. Save it as 'CSV UTF-8' or as XLSX.")
    for separator in ",;\t|":
        lines = io.StringIO(str(text), newline=None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        yield enumerate(([cell.strip() for cell in cells] for cells in reader), start=1)


def _worksheets(path: Path) -> Iterator[Rows]:
    """A merged cell's value stands in each row that it spans."""
    merges = path.suffix.lower() != ".ods"
    try:
        book = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        for about in book.sheets_metadata:
            if about.visible != python_calamine.SheetVisibleEnum.Visible:
                continue
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=merges)
            values = sheet.to_python(skip_empty_area=False)
            rows = [list(map(_as_text, row)) for row in values]
            if path.suffix.lower() == ".xlsx" and any(float in map(type, row) for row in values):
                _pad_as_shown(rows, path, about.name)
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
            yield enumerate(rows, start=1)
    except (OSError, python_calamine.CalamineError) as error:
        raise UserError(f"{path}: not a workbook that can be read ({error}).") from None


def _as_text(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _pad_as_shown(rows: list[list[str]], path: Path, name: str) -> None:
    """The number 7 in the format 000 is `007`, and only openpyxl reads formats."""
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)[
        name
    ]
    sheet.reset_dimensions()  # Some writers state a wrong size, which would cut rows off.
    for texts, cells in zip(rows, sheet.iter_rows(), strict=False):
        for place, cell in enumerate(cells[: len(texts)]):
            if cell.data_type == "n" and texts[place] and re.fullmatch("0+", cell.number_format):
                texts[place] = texts[place].zfill(len(cell.number_format))

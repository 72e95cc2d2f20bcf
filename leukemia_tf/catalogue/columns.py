"""Which columns of a lab's sheet hold the image, the label, the patient and the source."""

import re
from pathlib import Path

import pandas as pd

from leukemia_tf.catalogue.identity import is_no_patient
from leukemia_tf.catalogue.sheets import Sheet, open_sheet, places_of, plain_name
from leukemia_tf.errors import UserError, first_few

NO_COLUMN = "none"
_COLUMNS = {
    "image": ("image", "image_path", "image_name", "image_file", "file", "file_name", "file_path",
              "path", "image_id", "images"),
    "label": ("label", "class", "class_label", "diagnosis", "labels", "dx"),
    "source": ("source", "lab", "site"),
    "split": ("split",),
    "x0": ("x0", "xmin"), "y0": ("y0", "ymin"), "x1": ("x1", "xmax"), "y1": ("y1", "ymax"),
}  # fmt: skip
# The first is preferred: one patient can be several cases.
_PERSONS = (
    "patient|paciente|paziente|patienten|pacient",
    "mrn|pid|uhid|pat|pt|medicalrecord|(?:hospital|nhs|record|chart)(?=n|id)",
    "subject|u?subj|participant|donor|proband|person|individual",
    "case",
)
_AROUND = (
    "(?:id|no|nr|n|num|number|nummer|numero|code|key|ref|name|identifier|uid|index|idx|mrn|"
    "anon|anonymi[sz]ed|study|unique|of|de|du|del|s)*"
)
_OF_A_PATIENT = re.compile("slide|smear|sample|specimen|accession|barcode|patient|subject|mrn")
_NO_IDENTITY = re.compile(
    "width|height|size|magnif|objective|zoom|fold|score|confid|quality|annotat|review|stain|"
    "comment|note|type|class|label|diagnos|count|cell|field|frame|year|^age|age$|sex|gender|^[xy]"
)


def open_labels(path: Path, patient_column: str) -> tuple[Sheet, dict[str, int]]:
    """The sheet, and the place of each column that it has. A row is an image, or else a patient."""

    def is_header(cells: list[str]) -> bool:
        places = _places(cells, patient_column)
        return "label" in places and ("image" in places or "patient" in places)

    sheet = open_sheet(path, is_header, "the columns image and label, or patient and label")
    places = _places(sheet.header, patient_column)
    if "patient" not in places and patient_column not in ("", NO_COLUMN):
        raise UserError(
            f"--patient_column={patient_column}: {path} has {first_few(sheet.header, 20)}."
        )
    return sheet, places


def describe(sheet: Sheet, places: dict[str, int]) -> str:
    used = [f"{sheet.header[place]} ({key})" for key, place in places.items()]
    unused = [name for at, name in enumerate(sheet.header) if name and at not in places.values()]
    return f"Columns used: {', '.join(used)}. Not used: {first_few(unused, 30) or 'none'}."


def refuse_unused_ids(sheet: Sheet, places: dict[str, int]) -> None:
    """For a sheet without patients: stops at any column that may name them under another word."""
    labels = pd.Series(sheet.column(places["label"]))
    for place, header in enumerate(sheet.header):
        if place not in places.values() and _may_be_ids(header, sheet.column(place), labels):
            raise UserError(
                f"{sheet.path}: the column '{header}' may name patients, whose images must stay "
                f"on one side of a split. Give --patient_column='{header}' if it does, or "
                f"--patient_column={NO_COLUMN} if no column does."
            )


def _may_be_ids(header: str, cells: list[str], labels: pd.Series) -> bool:
    name = plain_name(header)
    values = pd.Series(cells, dtype=str)
    values = values[[not is_no_patient(cell) for cell in cells]]
    if not name or _NO_IDENTITY.search(name) or not 1 < values.nunique() < len(values):
        return False
    if _OF_A_PATIENT.search(name):
        return True
    if not 4 <= values.nunique() <= len(values) / 2:
        return False
    one_label_each = (labels.groupby(values).nunique() == 1).all()
    if one_label_each:
        return values.nunique() > labels.nunique()
    return bool(values.str.fullmatch(r"[\w #/-]*\d[\w #/-]*(?:\.0)?").all())


def _places(header: list[str], patient_column: str) -> dict[str, int]:
    places = places_of(header, _COLUMNS)
    if patient_column:
        return places | places_of(header, {"patient": [patient_column]})
    names = list(map(plain_name, header))
    # Alone with a diagnosis, an id can only be the patient's.
    persons = _PERSONS if "image" in places else (*_PERSONS, "id")
    for person in persons:
        fitting = [
            n for n in names if len(n) < 40 and re.fullmatch(f"{_AROUND}(?:{person}){_AROUND}", n)
        ]
        if fitting:
            best = min(fitting, key=lambda name: ("name" in name, len(name)))
            return places | {"patient": names.index(best)}
    return places

"""The one rule for who may be the same patient. Splits, `evaluate` and the audit all ask it.

Joining two strangers costs a little freedom in a split. Parting one patient inflates the score.
"""

import functools
import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd

from leukemia_tf.catalogue.groups import connected

_NO_VALUE = re.compile(
    r"|n[/.]a\.?|#[a-z/0]+[!?]?|nan|null|<na>|unknown|missing|[-\u2013\u2014?.]+"
)
_WHOLE_NUMBER = re.compile(r"\d+(?:[.,]0{1,2}|[.,]\d+e\+?\d\d?)")
_TITLES = frozenset(
    {"patient", "pat", "pt", "p", "subject", "subj", "sub", "case", "donor", "pid", "mrn"}
    | {"id", "no", "nr", "patientid"}
)
_SPECIMEN = re.compile(
    r"blood|marrow|aspirat|biops|trephine|peripheral|smear|spleen|node|fluid|venous|capillary|"
    r"(?<![a-z])(?:pbs?|pbmc|bm[ab]?|csf)(?![a-z])"
)


def is_missing(text: str) -> bool:
    """Whether a cell of a sheet holds one of the ways to write nothing, such as #N/A."""
    return bool(_NO_VALUE.fullmatch(text.strip().casefold()))


def is_no_patient(text: str) -> bool:
    return is_missing(text) or text.strip().casefold() in ("na", "none")


@functools.lru_cache(2**16)
def id_keys(patient: str) -> tuple[str, ...]:
    """Two ids that share a key may be one person: `7`, `7.0`, `007` and `Patient_7` all do."""
    text = unicodedata.normalize("NFKD", patient).casefold().strip()
    if _WHOLE_NUMBER.fullmatch(text):  # As a spreadsheet or pandas rewrites it.
        text = str(int(Decimal(text.replace(",", "."))))
    parts = re.findall(r"\d+|[^\W\d_]+", "".join(c for c in text if not unicodedata.combining(c)))
    while len(parts) > 1 and parts[0] in _TITLES:
        del parts[0]
    unpadded = " ".join(part.lstrip("0") or "0" for part in parts)
    return (unpadded, "".join(parts).lstrip("0") or "0") if parts else (text,) * bool(text)


def lab_of(source: str) -> str:
    """The lab that a source names; "" if it is blank, or says blood or marrow."""
    text = source.casefold().strip()
    return "" if _SPECIMEN.search(text) else text


def may_be_one(first_lab: str, second_lab: str) -> bool:
    """For equal ids from places that number their patients apart."""
    return not first_lab or not second_lab or first_lab == second_lab


def patient_keys(table: pd.DataFrame) -> np.ndarray:
    """For each row, a number for the patient who gets one answer.

    Unlike a split, an answer must not join strangers: spellings are one patient only within a
    lab, and only if they have one known label.
    """
    typed = pd.MultiIndex.from_frame(table[["source", "patient"]]).factorize()[0]
    person = people(table, ids_per_source=True)
    labels = table["label"].where(table["label"] != "").groupby(person).transform("nunique")
    return pd.factorize(np.where(labels == 1, person, -2 - typed))[0]


def label_is_the_patients(table: pd.DataFrame) -> bool:
    """As a diagnosis is, and a cell's type is not."""
    one_each = table.groupby(["source", "patient"])["label"].nunique() == 1
    return bool(len(table) and (table["patient"] != "").all() and one_each.all())


def people(table: pd.DataFrame, ids_per_source: bool) -> np.ndarray:
    """For each row, a number that all rows of its possible person share; -1 without a patient.

    A sheet's sources may be wards, scanners or visits, so they part equal ids only with
    `ids_per_source`. Even then, an id without a lab joins all its namesakes.
    """
    codes, typed = pd.MultiIndex.from_frame(table[["source", "patient"]]).factorize()
    labs = [lab_of(source) if ids_per_source else "" for source, _ in typed]
    holders: dict[str, list[int]] = {}
    pairs = []
    for index, (_, patient) in enumerate(typed):
        for key in id_keys(patient):
            namesakes = holders.setdefault(key, [])
            pairs += [(index, other) for other in namesakes if may_be_one(labs[index], labs[other])]
            namesakes.append(index)
    person = connected(len(typed), np.array(pairs, int).reshape(-1, 2))
    return np.where(table["patient"] == "", -1, person[codes])

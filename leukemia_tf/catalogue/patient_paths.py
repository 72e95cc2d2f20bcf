"""The patient that a path names: by --patient_pattern, or in plain sight."""

import re
from collections.abc import Sequence
from pathlib import Path

from leukemia_tf.errors import UserError

NO_PATTERN = "none"
_NUMBER = r"[ _.#-]*(?:(?:id|no|nr)[ _.#-]*)?[a-z]{0,3}\d+"
_TITLE = r"patient|paciente|paziente|subject|subj|donor|pid|mrn"
_FOLDER = re.compile(
    rf"(?:.*[ _-])?(?:{_TITLE}){_NUMBER}(?:-\d+)*|(?:case|pat|pt|sub){_NUMBER}(?:-\d+)*"
    r"|p[ _-]?\d+\b"
    rf"|(?:{_TITLE})[ _-]+(?!data|images|cells|samples)[a-z]+$|p\d+",
    re.IGNORECASE,
)
_IN_FILE_NAME = re.compile(rf"(?<![a-z])(?:{_TITLE}|pat|pt){_NUMBER}", re.IGNORECASE)


def patient_of(pattern: str, relative_path: str) -> str:
    """The pattern's group `patient`, else its first group, else its match; "" if none."""
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UserError(
            f"--patient_pattern={pattern}: not a regular expression ({error})."
        ) from None
    match = expression.search(relative_path)
    if not match:
        return ""
    return match[expression.groupindex.get("patient", min(expression.groups, 1))] or ""


def patient_of_folder(name: str) -> str:
    """`Patient_03` from `Patient_03_day2`, so that a patient's visits stay together."""
    if not (match := _FOLDER.match(name)):
        return ""
    titled = _IN_FILE_NAME.search(match[0])
    return match[0][titled.start() if titled else 0 :]


def patient_in_sight(relative_path: str) -> str:
    """From a folder like `Patient_03` or `p03`, or a file like `patient03_cell7.png`."""
    *folders, file = relative_path.split("/")
    in_name = _IN_FILE_NAME.search(file)
    return next(filter(None, map(patient_of_folder, folders)), in_name[0] if in_name else "")


def patients_in(paths: Sequence[str], pattern: str) -> list[str]:
    """Each path's patient, or "". Without a pattern, those in plain sight."""
    if pattern == NO_PATTERN:
        return [""] * len(paths)
    return [patient_of(pattern, path) if pattern else patient_in_sight(path) for path in paths]


def refuse_unmatched(pattern: str, paths: Sequence[str], patients: Sequence[str]) -> None:
    if paths and pattern not in ("", NO_PATTERN) and not any(patients):
        raise UserError(f"--patient_pattern={pattern} matches no image path, such as {paths[0]}.")


def patients_by_folder(root: Path, paths: Sequence[str], in_sight: list[str]) -> list[str]:
    """For a model that must answer for somebody: each top folder, or else `root`, is a patient."""
    if any(in_sight):
        return in_sight
    name = (root if root.is_dir() else root.parent).resolve().name
    if patient_of_folder(name):
        return [name] * len(paths)
    return [path.partition("/")[0] if "/" in path else name for path in paths]

"""What a reviewer would find wrong with a data set: copies, shared patients and shortcuts."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from leukemia_tf.catalogue import groups
from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.errors import first_few
from leukemia_tf.evaluation.shortcuts import CUES, shortcuts

_FEW_GROUPS = 5
_REMEDIES = {
    "source": "Collect every class from each source, and score with --split=source.",
    "size_and_format": "Resizing hides the size, but not the different cameras behind it.",
    "border": "Stain, light or background differ by class. Confirm on another lab's images.",
    "marks": "Use the images as the camera gave them, or crop the marks off in every class.",
}


def audit(catalogue: Catalogue) -> dict[str, Any]:
    """audit.json. Only shortcuts raise alarms: the splits already guard against the rest."""
    table = catalogue.table
    everything = pd.concat([table, catalogue.conflicts]).sort_values("image", ignore_index=True)
    everything["person"] = everything.person.astype(str).where(everything.person >= 0, "")
    copies = groups.members(everything.picture)
    largest = table[table.group == table.group.value_counts().idxmax()]

    def copies_differing_in(column: str) -> list[list[str]]:
        values = everything[column].to_numpy(object)
        return [names[rows].tolist() for rows in copies if len(set(values[rows]) - {""}) > 1]

    names = everything.image.to_numpy(object)
    result = {
        "dataset": catalogue.spec.dataset,
        "fingerprint": catalogue.fingerprint,
        "level": catalogue.level,
        **_counts(table),
        "classes": {label: _counts(rows) for label, rows in table.groupby("label")},
        "by_source": _classes_by(table, "source"),
        "by_official_split": _classes_by(table, "official"),
        "largest_group": _describe(largest),
        "duplicates": [names[rows].tolist() for rows in copies],
        "conflicting_labels": copies_differing_in("label"),
        "duplicates_across_patients": copies_differing_in("person"),
        "duplicates_across_official_splits": copies_differing_in("official"),
        "groups_across_official_splits": _crossing(table),
        "retakes": [list(pair) for pair in catalogue.retakes],
        "unreadable": catalogue.unreadable,
        "left_out": catalogue.left_out,
        "shortcuts": shortcuts(catalogue),
        "notes": catalogue.notes,
    }
    alarms, remarks = _shortcut_findings(result)
    notes = [*remarks, *_copy_findings(result, catalogue), *_group_findings(result)]
    findings = [{"severity": "alarm", "text": text} for text in alarms]
    return result | {"findings": findings + [{"severity": "note", "text": text} for text in notes]}


def _counts(rows: pd.DataFrame) -> dict[str, int]:
    return {
        "images": len(rows),
        "patients": rows.person[rows.person >= 0].nunique(),
        "groups": rows.group.nunique(),
    }


def _classes_by(table: pd.DataFrame, column: str) -> dict[str, dict[str, int]]:
    if (table[column] == "").all():
        return {}
    return pd.crosstab(table[column].replace("", "unknown"), table.label).to_dict("index")


def _describe(group: pd.DataFrame) -> dict[str, Any]:
    return {
        "group": group.group.iloc[0],
        "images": len(group),
        "example": group.image.iloc[0],
        "patients": sorted(set(group.patient) - {""}),
        "official_splits": sorted(set(group.official) - {""}),
    }


def _crossing(table: pd.DataFrame) -> list[dict[str, Any]]:
    placed = table[table.official != ""]
    crossing = placed[placed.groupby("group").official.transform("nunique") > 1]
    return [_describe(group) for _, group in crossing.groupby("group")]


def _shortcut_findings(result: dict[str, Any]) -> tuple[list[str], list[str]]:
    alarms, notes = [], []
    for cue, found in result["shortcuts"].items():
        score = (
            f"{found['balanced_accuracy']:.0%} balanced accuracy, where chance is "
            f"{found['chance']:.0%}"
        )
        subject = CUES[cue].capitalize()
        if found["alarm"] and found["gives_away"]:
            alarms.append(
                f"{subject} alone tells {first_few(found['gives_away'])} from the other classes. "
                f"A model can do so without looking at the cell. {_REMEDIES[cue]}"
            )
        elif found["alarm"]:
            alarms.append(
                f"{subject} alone predicts the label: {score}. A model can score that well "
                f"without looking at the cell. {_REMEDIES[cue]}"
            )
        elif found["balanced_accuracy"] > found["chance_up_to"]:
            notes.append(f"{subject} says a little about the label: {score}.")
        elif found["balanced_accuracy"] > (1 + found["chance"]) / 2:
            notes.append(f"{subject} gives {score}, but so few split groups can do so by luck.")
    if not result["shortcuts"]:
        notes.append("No shortcut was tested: that takes two classes of two or more split groups.")
    return alarms, notes


def _copy_findings(result: dict[str, Any], catalogue: Catalogue) -> Iterator[str]:
    remarks = {
        "duplicates": "Sets of copies of one picture: {}. Each set stays in one split group.",
        "duplicates_across_patients": "Sets of copies filed under different patients: {}. Those "
        "patients share a split group.",
        "duplicates_across_official_splits": "Sets of copies that cross the official splits: {}.",
        "conflicting_labels": "Sets of copies with different labels: {}. "
        f"The {len(catalogue.conflicts):,} that are identical to the pixel are left out.",
        "retakes": "Cells that were photographed twice within one patient: {}.",
    }
    for key, remark in remarks.items():
        if sets := result[key]:
            example = first_few(("/".join(image.split("/")[-2:]) for image in sets[0]), 3)
            yield remark.format(f"{len(sets):,} (such as {example})")
    if unreadable := result["unreadable"]:
        names = first_few((entry["image"] for entry in unreadable), 3)
        yield f"Images or rows that cannot be used: {len(unreadable):,} ({names})."


def _group_findings(result: dict[str, Any]) -> Iterator[str]:
    if crossing := result["groups_across_official_splits"]:
        yield (
            f"Split groups that cross the official splits: {len(crossing):,}. Scores on those "
            "splits are inflated, unless the shared groups are kept out of training, as "
            "--split=official does."
        )
    if not result["patients"]:
        yield (
            "No patient ids: cells of one person can fall on both sides of a split, so scores "
            "are image-level. Give ids with --labels or --patient_pattern."
        )
    counts = result["classes"].items()
    if few := [f"{name} ({of['groups']})" for name, of in counts if of["groups"] < _FEW_GROUPS]:
        yield f"Scores say little for classes of under {_FEW_GROUPS} groups: {first_few(few)}."
    largest = result["largest_group"]
    if len(largest["patients"]) > 1 and largest["images"] > result["images"] / 5:
        yield (
            f"Copies join the patients {first_few(largest['patients'])} into one split group with "
            f"{largest['images'] / result['images']:.0%} of the images, which unbalances folds."
        )

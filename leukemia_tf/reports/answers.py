"""The verdict and the tables of a page of predictions, which has no labels to score."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from leukemia_tf.evaluation.differential import class_titles, is_unfamiliar
from leukemia_tf.reports.exhibits import Cell, Exhibits, Row
from leukemia_tf.reports.results import cell_rows, patient_rows
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.predictions import POSSIBLE, UNLIKE, UNLIKE_PATIENTS
from leukemia_tf.runs.tables import read_csv


def about_model(run: Run, predictions: pd.DataFrame) -> list[str]:
    unlike = int(predictions["reason"].str.startswith(UNLIKE).sum())
    count = f"{unlike:,} of {len(predictions):,} are flagged as unlike"
    resemblance = (
        f"These images do not resemble its training images: {count} them, so its score does not "
        "hold here."
        if 4 * unlike > len(predictions)
        else f"Most of these images resemble its training images: {count} them."
    )
    pooled = run.patients()
    if pooled is not None and (strangers := (pooled["reason"] == UNLIKE_PATIENTS).sum()):
        resemblance += (
            f" Taken as whole smears, {strangers:,} of {len(pooled):,} patients are unlike its "
            "training patients, and may have none of its diagnoses."
        )
    classes = f"The model knows these classes and no other: {', '.join(run.classes)}."
    return list(filter(None, [classes, run.info.get("measured"), resemblance]))


def patients(exhibits: Exhibits, run: Run) -> list[Any]:
    pooled = run.patients()
    caption = (
        "Each patient. The 95% interval covers the sampling of cells, not the model's mistakes."
    )
    return (
        [] if pooled is None else [exhibits.table("patients", caption, patient_rows(pooled), 1000)]
    )


def _mostly_flagged(predictions: pd.DataFrame) -> bool:
    doubted = (predictions["review"] == 1) & (predictions["reason"] != POSSIBLE)
    return 2 * doubted.sum() > len(predictions) or is_unfamiliar(predictions["reason"])


def verdict(run: Run, predictions: pd.DataFrame) -> str:
    if (pooled := run.patients()) is not None:
        called = pooled["predicted"].replace("", "no answer").value_counts()
        given = ", ".join(f"{count:,} {name}" for name, count in called.items())
        return (
            f"Patients: {len(pooled):,} ({given}), from {len(predictions):,} images. Patients "
            f"flagged for review: {pooled['review'].sum():,}."
        )
    answers = predictions["predicted"][predictions["predicted"] != ""].value_counts()
    noun = "Cells found" if "x0" in predictions else "Images read"
    text = (
        f"{noun}: {len(predictions):,}. Flagged for review: {int(predictions['review'].sum()):,}."
    )
    if (run.path / "set_aside.csv").exists():
        causes = read_csv(run.path / "set_aside.csv")["cause"]
        smudged, cut = ((causes == cause).sum() for cause in ("smudged", "cut"))
        text += f" Not counted: {smudged:,} smudged, and {cut:,} cut by an edge."
    if _mostly_flagged(predictions):
        text += " Too many are doubtful: these answers should not be relied on or added up."
        text += " Label a few cells with `review`, and adapt the model with `train --init_from`."
    elif len(answers):
        text += f" The commonest answer is “{answers.index[0]}” ({answers.iloc[0]:,})."
    return text + " No label was given, so nothing here measures accuracy."


def counts(exhibits: Exhibits, run: Run, predictions: pd.DataFrame) -> list[Any]:
    rows: list[Row] = []
    for name, title in (class_titles(predictions, run.classes) | {"": "no answer"}).items():
        given = predictions[predictions["predicted"] == name]
        if name or len(given):
            flagged = int(given["review"].sum())
            rows.append({"Answer": title, "Count": len(given), "Flagged": flagged})
    # For fields, these totals would be the very differential that is withheld.
    withheld = "x0" in predictions and _mostly_flagged(predictions)
    shown = (
        [] if withheld else [exhibits.table("answers", "How often each answer was given.", rows)]
    )
    if (run.path / "counts.csv").is_file():
        table = read_csv(run.path / "counts.csv", ["cells", "flagged", "share", "low", "high"])
        for scope, part in table.groupby("scope", sort=False):
            caption = (
                f"The differential count of each {scope}. Its 95% intervals cover the sampling of "
                "cells, and not the classifier's mistakes."
            )
            shown.append(exhibits.table(f"{scope}_counts", caption, _differential(part, scope)))
    return shown


def _differential(counts: pd.DataFrame, scope: str) -> list[Row]:
    """A row for each class that a field or patient has, or one that says why it has no count."""
    withheld = counts["withheld"] != ""
    listed = counts[(counts["share"] > 0) | (withheld & ~counts["name"].duplicated())]
    rows: list[Row] = []
    for each in listed.to_dict("records"):
        share = Cell({"value": each["share"], "low": each["low"], "high": each["high"]})
        rows.append(
            {
                scope.capitalize(): each["name"],
                "Cells": each["cells"],
                "Flagged": each["flagged"],
                "Class": f"Withheld: {each['withheld']}" if each["withheld"] else each["class"],
                "Share": "" if each["withheld"] else share,
            }
        )
    return rows


def review(
    exhibits: Exhibits, predictions: pd.DataFrame, thumbnails: Mapping[str, str]
) -> list[Any]:
    doubtful = predictions[predictions["review"] == 1].sort_values("confidence", kind="stable")
    caption = "Images for a person to look at, least confident first."
    return [exhibits.table("to_review", caption, cell_rows(doubtful, thumbnails))]

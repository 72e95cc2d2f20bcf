"""Resumes a run of format 1, which found fewer patients and copies, and cells by thresholds."""

import dataclasses
from pathlib import Path

from leukemia_tf.catalogue.catalogue import Catalogue
from leukemia_tf.runs import output
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.request import Request


def as_first_split(catalogue: Catalogue, out: Path) -> Catalogue:
    """The catalogue with the patients and groups that the run in `out` was split by."""
    if not output.holds_results(out) or Run.open(out).info["format_version"] > 1:
        return catalogue
    table, stored = catalogue.table, Run.open(out).splits()
    same = ["image", "hash", "label"]
    if table[same].to_numpy().tolist() != stored[same].to_numpy().tolist():
        return catalogue
    if (stored["group"].groupby(table["group"]).nunique() > 1).any():
        print(
            f"{out} keeps the split that it began with, which parts a patient or the copies of a "
            "picture. Its scores may be too high: train into a new --out for sound ones."
        )
    kept = {column: stored[column] for column in ("patient", "source", "group")}
    return dataclasses.replace(catalogue, table=table.assign(**kept))


def with_first_finder(request: Request, out: Path) -> Request:
    if not output.holds_results(out) or Run.open(out).info["format_version"] > 1:
        return request
    return dataclasses.replace(
        request, recipe=dataclasses.replace(request.recipe, finder="thresholds")
    )

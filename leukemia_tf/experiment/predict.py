"""Classifies a folder of cells or of whole fields, with a run or with a TF Serving server."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from leukemia_tf.catalogue.crops import crop_cell
from leukemia_tf.catalogue.patient_paths import patients_by_folder, patients_in, refuse_unmatched
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.errors import UserError
from leukemia_tf.evaluation.differential import differential
from leukemia_tf.experiment import api, cards
from leukemia_tf.experiment.cards import Pictures
from leukemia_tf.experiment.description import left_out_lines
from leukemia_tf.experiment.inputs import Folder, Picture, read_each
from leukemia_tf.features.drawing import annotate
from leukemia_tf.reports.headline import own_score
from leukemia_tf.reports.pictures import write_pictures
from leukemia_tf.reports.run_report import write_report
from leukemia_tf.runs import output
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.predictions import answers_table, predictions_table, verdict
from leukemia_tf.runs.tables import write_csv
from leukemia_tf.serving.client import predict_remote
from leukemia_tf.storage import BUILTIN

if TYPE_CHECKING:
    from leukemia_tf.experiment.model import Model

# A report must stay small enough to open.
PICTURES_SHOWN, _ROWS_SHOWN = 48, 100
_BOX = ["x0", "y0", "x1", "y1"]
_T = TypeVar("_T")


@dataclasses.dataclass
class _Cells:
    """Streams the cells to classify, and notes where each came from."""

    data: DataSpec
    patients: dict[str, str]
    rows: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    read: dict[str, Picture] = dataclasses.field(default_factory=dict)
    skipped: list[dict[str, str]] = dataclasses.field(default_factory=list)
    set_aside: dict[str, list[tuple]] = dataclasses.field(default_factory=dict)

    def stream(self, pictures: list[Picture], form: Callable[[Picture, int], _T]) -> Iterator[_T]:
        """`form` is `Picture.pixels` or `Picture.encoded`."""

        def read(picture: Picture) -> list[tuple[dict[str, int], _T]]:
            cells = self._cut(picture) if self.data.fields else [({}, picture)]
            return [(box, form(cell, self.data.bit_depth)) for box, cell in cells]

        skipped = self.skipped if self.data.skip_bad else None
        for picture, cells in read_each(pictures, read, skipped):
            self.read[picture.name] = picture
            for box, data in cells:
                self.rows.append(self.about(picture.name) | box)
                yield data

    def about(self, image: str) -> dict[str, Any]:
        return {"image": image, "patient": self.patients[image]}

    def _cut(self, picture: Picture) -> list[tuple[dict[str, int], Picture]]:
        from leukemia_tf.features.fields import search_field  # Imports TensorFlow.

        pixels = picture.pixels(self.data.bit_depth)
        found = search_field(pixels)
        self.set_aside[picture.name] = [
            (picture.name, *box, why)
            for box, why in zip(found.boxes.tolist(), found.set_aside, strict=True)
            if why
        ]
        return [
            (dict(zip(_BOX, box.tolist(), strict=True)), Picture("", crop_cell(pixels, box)))
            for box in found.boxes[found.set_aside == ""]
        ]

    def pixels(self, image: str) -> np.ndarray:
        return self.read[image].pixels(self.data.bit_depth)

    def pixels_of(self, rows: pd.DataFrame) -> list[np.ndarray]:
        cells = {}
        for image, own in rows.groupby("image"):
            pixels = self.pixels(image)
            for index, row in own.iterrows():
                cells[index] = (
                    crop_cell(pixels, row[_BOX].to_numpy(int)) if self.data.fields else pixels
                )
        return [cells[index] for index in rows.index]


def predict(
    data: DataSpec,
    out: Path,
    run: str = "",
    server: str = "",
    explain: bool = False,
) -> pd.DataFrame:
    """Writes predictions.csv and report.html, and for fields counts.csv."""
    fields, run = data.fields, run or ("" if server else BUILTIN)
    if fields:
        api.start_tensorflow()
    if explain and not run:
        raise UserError("--explain needs the model itself: give --run.")
    opened = Run.open(run) if run else None
    folder = Folder.of(data.images).checked(data.skip_bad, "run.json")
    pictures, names = folder.pictures, [picture.name for picture in folder.pictures]
    patients = patients_in(names, data.patient_pattern)
    refuse_unmatched(data.patient_pattern, names, patients)
    if opened and opened.info.get("unit") == "patient" and not data.patient_pattern:
        patients = patients_by_folder(Path(data.images), names, patients)
    with output.claim(out, "predict", data.images, run) as owner:
        flags = dataclasses.asdict(data) | {"explain": explain, "server": server}
        output.check_derived(owner, opened, flags)
        model = api.load(run) if run and (explain or not server) else None
        cells = _Cells(data, dict(zip(names, patients, strict=True)))
        if model and not server:
            answers, embedding = model.answer_pixels(cells.stream(pictures, Picture.pixels))
        else:
            answers = _remote(server, opened, cells.stream(pictures, Picture.encoded))
        classes = [name[2:] for name in answers if name.startswith("p_")]

        about = pd.DataFrame(cells.rows, columns=["image", "patient", *(_BOX if fields else ())])
        marks = {key: opened.info[key] for key in ("level", "protocol")} if opened else {}
        predictions = predictions_table(about, answers, **marks)
        for line in left_out_lines(cells.skipped, "run.json"):
            print(line)
        measured = {"measured": own_score(opened)} if opened else {}
        left_out = folder.faults + cells.skipped + folder.no_cells
        output.start_derived(owner, opened, flags, classes=classes, left_out=left_out, **measured)
        write_csv(predictions, out / "predictions.csv")
        doubtful = predictions[predictions["review"] == 1].sort_values("confidence", kind="stable")
        shown = cards.thumbnails(doubtful.head(_ROWS_SHOWN), cells.pixels_of)
        named = (predictions["patient"] != "").to_numpy()
        if model and model.pooling and named.any() and not server:
            pooled = model.patients(predictions[named], embedding[named])
            write_csv(pooled, out / "patients.csv")
            shown += cards.cards(pooled, predictions, cells.pixels_of)
        if fields:
            every_field = pd.DataFrame(map(cells.about, cells.read))
            rows = [row for name in cells.read for row in cells.set_aside[name]]
            apart = pd.DataFrame(rows, columns=["image", *_BOX, "cause"])
            write_csv(apart, out / "set_aside.csv")
            write_csv(differential(predictions, classes, every_field, apart), out / "counts.csv")
            shown += _annotated(cells, predictions)
        if model and explain:
            shown += _explained(model, cells, predictions)
        write_pictures(out, shown, model.method.explanation if model else "")
        write_report(out)
        output.finish(out)
    return predictions


def _remote(server: str, run: Run | None, images: Iterable[bytes]) -> pd.DataFrame:
    reply = predict_remote(server, images)
    classes = tuple(reply.classes) or (run.classes if run else ())
    if run and classes != run.classes:
        raise UserError(
            f"{server} serves the classes {', '.join(classes)}, and {run.path} has "
            f"{', '.join(run.classes)}."
        )
    probabilities = np.reshape(reply.probabilities, (len(reply.labels), len(classes)))
    return answers_table(classes, probabilities, reply.labels, reply.reasons)


def _annotated(cells: _Cells, predictions: pd.DataFrame) -> Pictures:
    pictures = []
    for image in list(cells.read)[:PICTURES_SHOWN]:
        rows = predictions[predictions["image"] == image]
        boxes, flagged = rows[_BOX].to_numpy(int), rows["review"].to_numpy(bool)
        drawn = annotate(cells.pixels(image), boxes, list(rows["predicted"]), flagged)
        pictures.append(
            (
                "fields",
                drawn,
                f"{image}. White cells: {len(rows)}, and {len(cells.set_aside[image])} set aside",
            )
        )
    return pictures


def _explained(model: Model, cells: _Cells, predictions: pd.DataFrame) -> Pictures:
    """The cells that need review come first."""
    rows = predictions.sort_values("review", ascending=False, kind="stable").head(PICTURES_SHOWN)
    chosen = [row for _, row in rows.iterrows()]
    drawn = model.explain(cells.pixels_of(rows))
    return [
        ("explanations", picture, f"{row['image']}: {verdict(row)}")
        for row, picture in zip(chosen, drawn, strict=True)
    ]

"""From files to cells on the board: finding them, importing their labels, and embedding them."""

import functools
from pathlib import Path

import numpy as np

from leukemia_tf import cache, storage, work
from leukemia_tf.catalogue.crops import Box, decode_part
from leukemia_tf.catalogue.images import UnreadableImage, read_bytes, read_image
from leukemia_tf.catalogue.spec import DataSpec
from leukemia_tf.catalogue.survey import pixel_hash
from leukemia_tf.experiment.model import Model
from leukemia_tf.features.field_listing import cached_boxes
from leukemia_tf.methods.adapted import Inputs
from leukemia_tf.records.loose import LooseImages
from leukemia_tf.review.known import Known
from leukemia_tf.review.store import Cell, Store, box_text
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.predictions import UNLIKE


class Intake:
    """`paths` has the names of each file content that has been taken in."""

    def __init__(self, data: DataSpec, run: Run, store: Store, known: Known) -> None:
        self._data, self._run, self._store, self._known = data, run, store, known
        self.root = Path(data.images)
        self.paths: dict[str, list[str]] = {}
        self.left_out: dict[str, str] = {}

    @functools.cached_property
    def model(self) -> Model:
        return Model.load(self._run)

    def take(self, names: list[str]) -> list[Cell]:
        """The cells of those files whose content is new."""
        fresh: list[str] = []
        found: dict[str, list[str]] = {}
        for name, (content, boxes) in zip(
            names, work.in_threads(self._look_at, names), strict=True
        ):
            if content and content not in self.paths:
                fresh.append(content)
                found |= {} if boxes is None else {content: boxes}
            if content:
                self.paths.setdefault(content, []).append(name)
        self._store.add_files(found, self._data.fields)
        self._import(fresh)
        return [
            cell
            for cell in self._store.cells("content", fresh)
            if bool(cell.box) == self._data.fields
        ]

    def pixels(self, content: str, box: Box | None) -> np.ndarray:
        name = self.paths[content][0]
        return decode_part(read_bytes(self.root / name), name, self._data.bit_depth, box)

    def embed(self, cells: list[Cell]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What a correction takes, and whether each cell is unlike the training images."""
        files = [self._cache / f"{cell.content}-{box_text(cell.box)}" for cell in cells]
        missing = {file: cell for file, cell in zip(files, cells, strict=True) if not file.exists()}
        if missing:
            images = LooseImages(
                list(work.in_threads(lambda c: self.pixels(c.content, c.box), missing.values()))
            )
            scores = self.model.method.predict(images)
            unlike = self.model.decision.answers(scores, images)["reason"].str.startswith(UNLIKE)
            rows = np.column_stack([unlike, *Inputs.of(self.model.decision).arrays(scores)])
            for file, row in zip(missing, rows.astype(np.float32), strict=True):
                with storage.atomic(file) as draft:
                    row.tofile(draft)
        rows, classes = (
            np.stack([np.fromfile(file, np.float32) for file in files]),
            len(self._run.classes),
        )
        return rows[:, 1 : 1 + classes], rows[:, 1 + classes :], rows[:, 0] > 0

    @functools.cached_property
    def _cache(self) -> Path:
        model = sorted(path for path in self._run.model_dir.glob("model/**/*") if path.is_file())
        key = cache.digest(self._run.flags, files=[*model, self._run.model_dir / "novelty.npz"])
        return cache.place("features", key, self._data.bit_depth, cache.VERSIONS["frames"])

    def _look_at(self, name: str) -> tuple[str, list[str] | None]:
        """Its content, "" if it cannot be used, and its boxes unless the store has them."""
        path = self.root / name
        try:
            if not path.resolve().is_relative_to(self.root.resolve()):
                raise UnreadableImage(name, "it is a link to a file outside --images")
            content = cache.content_hash(read_bytes(path))
            if self._store.knows(content, self._data.fields):
                return content, None
            if self._data.fields:
                return content, list(
                    map(box_text, cached_boxes(path, self._data.bit_depth).tolist())
                )
            read_image(path, self._data.bit_depth)
        except UnreadableImage as error:
            self.left_out[name] = error.cause
            return "", None
        return content, [""]

    def _import(self, contents: list[str]) -> None:
        """Each label is taken once, so that it does not come back after it has been removed."""
        classes = {
            each.first_name.casefold(): each.id
            for each in self._store.classes()
            if not each.deleted
        }
        classes |= {
            each.name.casefold(): each.id for each in self._store.classes() if not each.deleted
        }
        labels, sources = {}, []
        for content in contents:
            name = self.paths[content][0]
            marks = [
                (mark.label, mark.box, mark.relative) for mark in self._known.marks.get(name, ())
            ]
            label, hash_then = self._known.trained.get(name, ("", ""))
            if not (marks or label) or self._store.is_imported(
                source := cache.digest(content, marks, label)
            ):
                continue
            pixels = self.pixels(content, None)
            if label and not marks and pixel_hash(pixels) == hash_then:
                marks = [(label, None, False)]
            size = np.array(pixels.shape[1::-1] * 2)
            for label, box, relative in marks:
                corners = (
                    None
                    if box is None
                    else np.round(np.multiply(box, size if relative else 1)).clip(0, size)
                )
                if (id := self._cell_at(content, corners)) and label.casefold() in classes:
                    labels[id] = classes[label.casefold()]
            sources.append(source)
        self._store.take_labels(labels, sources)

    def _cell_at(self, content: str, corners: np.ndarray | None) -> int | None:
        """The cell that a mark means. In a field, a new one unless a box lies there."""
        cells = self._store.cells("content", [content])
        if not self._data.fields:
            return next(cell.id for cell in cells if not cell.box)
        if corners is None or (corners[2:] - corners[:2]).min() < 2:
            return None
        for cell in cells:
            if (
                cell.box
                and not cell.deleted
                and _holds_centre(cell.box, corners)
                and _holds_centre(corners, cell.box)
            ):
                return cell.id
        return self._store.add_cell(content, box_text(corners.astype(int).tolist()))


def _holds_centre(box: Box | np.ndarray, other: Box | np.ndarray) -> bool:
    return all(box[axis] <= (other[axis] + other[axis + 2]) / 2 <= box[axis + 2] for axis in (0, 1))

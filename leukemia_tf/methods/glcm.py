"""The GLCM distance classifier: a cell takes the class of its nearest training cell by texture."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from leukemia_tf import work
from leukemia_tf.catalogue.images import decode_image, jpeg_bytes
from leukemia_tf.features import stain, texture
from leukemia_tf.features.drawing import GREEN, write_tag
from leukemia_tf.methods.contract import Context, Fit, Scores
from leukemia_tf.methods.measured import MeasuredMethod, stored_arrays
from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.recipes import GlcmRecipe

# SciPy's name for each value of --distance.
METRICS = {
    "euclidean": "euclidean",
    "manhattan": "cityblock",
    "canberra": "canberra",
    "chebyshev": "chebyshev",
}
NEIGHBOURS_SHOWN = 3
_THUMBNAIL_SIDE, _SHOWN_SIDE = 96, 160
# Distances held at once by one thread.
_BLOCK = 4_000_000
_CELLS, _THUMBNAILS = "cells.npz", "thumbnails.npz"


class GlcmNeighbour(MeasuredMethod):
    """Its model is the training cells' features, with a thumbnail of each to explain by."""

    explanation = (
        "The outline inside which texture was measured, then the nearest training cells, each "
        "with its class and distance."
    )
    recipe: GlcmRecipe
    feature_names = texture.NAMES
    # Put off until a picture is wanted, so that fitting and predicting do not pay for them.
    _thumbnails: Callable[[], list[np.ndarray]]

    def fit(self, train: ImageSet, validation: ImageSet, context: Context) -> Fit:
        usable, values = self.learnable(train)
        self.low = values.min(axis=0)
        self.span = np.where(np.ptp(values, axis=0) > 0, np.ptp(values, axis=0), 1)
        self.cells, self.targets = (values - self.low) / self.span, usable.targets
        self._thumbnails = lambda: usable.measured(("thumbnails", _THUMBNAIL_SIDE), _thumbnail)
        return Fit(details={"unsegmented": len(train) - len(usable)})

    def predict(self, images: Images) -> Scores:
        scaled, problems = self._scaled(images)
        members = [self.cells[self.targets == target] for target in range(len(self.classes))]

        def nearest(block: np.ndarray) -> np.ndarray:
            return np.column_stack(
                [self._distances(block, cells).min(axis=1, initial=np.inf) for cells in members]
            )

        blocks = np.array_split(scaled, 1 + len(scaled) * len(self.cells) // _BLOCK)
        distances = np.concatenate(list(work.in_threads(nearest, blocks)))
        return Scores(graded(distances), scaled.astype(np.float32), problems)

    def _scaled(self, images: Images) -> tuple[np.ndarray, np.ndarray]:
        values, problems = self.measure(images)
        return np.nan_to_num((values - self.low) / self.span), problems

    def _distances(self, queries: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return cdist(queries, cells, METRICS[self.recipe.distance])

    def explain(self, images: Images) -> list[np.ndarray]:
        thumbnails = self._thumbnails()
        pictures = []
        for pixels, scaled, problem in zip(images.pixels(), *self._scaled(images), strict=True):
            tiles = [_square(self.outlined(pixels, _SHOWN_SIDE))]
            distances = self._distances(scaled[None], self.cells)[0]
            for row in [] if problem else np.argsort(distances)[:NEIGHBOURS_SHOWN]:
                tile = _square(decode_image(thumbnails[row].tobytes(), _THUMBNAILS))
                text = f"{self.classes[self.targets[row]]} {distances[row]:.2f}"
                write_tag(tile, text, (0, 0), GREEN, 0.6)
                tiles.append(tile)
            pictures.append(np.hstack(tiles))
        return pictures

    def save(self, folder: Path) -> None:
        np.savez(
            folder / _CELLS, cells=self.cells, targets=self.targets, low=self.low, span=self.span
        )
        jpegs = self._thumbnails()
        ends = np.cumsum([len(jpeg) for jpeg in jpegs])
        np.savez(folder / _THUMBNAILS, data=np.concatenate(jpegs), ends=ends)

    def load(self, folder: Path) -> None:
        features = len(self.feature_names)
        with stored_arrays(folder / _CELLS) as arrays:
            self.targets = arrays["targets"]
            self.cells = arrays["cells"].reshape(len(self.targets), features)
            self.low, self.span = (arrays[name].reshape(features) for name in ("low", "span"))
            if not np.isin(self.targets, range(len(self.classes))).all():
                raise ValueError("it has other classes")

        def thumbnails() -> list[np.ndarray]:
            with stored_arrays(folder / _THUMBNAILS) as arrays:
                return np.split(arrays["data"], arrays["ends"].reshape(len(self.targets))[:-1])

        self._thumbnails = thumbnails


def graded(distances: np.ndarray) -> np.ndarray:
    """Logits from the distance to each class's nearest cell, which is infinite if it has none.

    The nearest class wins, and the margin is a ratio of distances, so it means the same under
    each of the four distances.
    """
    return -4 * np.log(distances.clip(1e-4, 1e4)).astype(np.float32)


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    return np.frombuffer(jpeg_bytes(pixels, _THUMBNAIL_SIDE), np.uint8)


def _square(pixels: np.ndarray) -> np.ndarray:
    tile = np.full((_SHOWN_SIDE, _SHOWN_SIDE, 3), 255, np.uint8)
    resized = stain.resize_to(pixels, _SHOWN_SIDE)
    tile[: resized.shape[0], : resized.shape[1]] = resized
    return tile

"""What the interpretable methods share: cached features of cells, and models stored as arrays."""

import functools
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from leukemia_tf.errors import UserError
from leukemia_tf.features import measurement
from leukemia_tf.features.drawing import overlay
from leukemia_tf.features.masks import SegmentationError
from leukemia_tf.features.segmentation import segment
from leukemia_tf.methods.contract import Method
from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.settings import Segmented


class MeasuredMethod(Method):
    """A classifier of the features in `feature_names`."""

    recipe: Segmented
    feature_names: tuple[str, ...]

    @property
    def _segmenter(self) -> str:
        is_old = self.recipe.finder == "thresholds" and self.recipe.segmenter == "default"
        return "stain" if is_old else self.recipe.segmenter

    def measure(self, images: Images) -> tuple[np.ndarray, np.ndarray]:
        """The features, and for each image the reason why it has none, or ""."""
        segmenter = self._segmenter
        rows = images.measured(
            ("measurements", segmenter),
            functools.partial(measurement.packed_row, segmenter=segmenter),
        )
        return measurement.unpack(rows, self.feature_names)

    def segmented(self, images: ImageSet) -> tuple[ImageSet, np.ndarray]:
        """The images that have features, and those features."""
        values, problems = self.measure(images)
        rows = np.flatnonzero(problems == "")
        return images.take(rows), values[rows]

    def learnable(self, train: ImageSet) -> tuple[ImageSet, np.ndarray]:
        """`segmented`, for a training part."""
        usable, values = self.segmented(train)
        if len(np.unique(usable.targets)) < 2:
            raise UserError(
                f"--segmenter={self.recipe.segmenter} found a cell in {len(usable):,} of "
                f"{len(train):,} training images, which leaves fewer than two classes. This method "
                "needs colour crops of one stained white cell; `measure` shows what is found."
            )
        return usable, values

    def outlined(self, pixels: np.ndarray, side: int) -> np.ndarray:
        try:
            return overlay(pixels, segment(pixels, self._segmenter), side)
        except SegmentationError:
            return overlay(pixels, None, side)


@contextmanager
def stored_arrays(path: Path) -> Iterator[dict[str, np.ndarray]]:
    """The arrays of an .npz. A KeyError or ValueError in the block marks the file as damaged."""
    try:
        with np.load(path, allow_pickle=False) as file:
            yield dict(file)
    except (OSError, EOFError, KeyError, ValueError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(f"{path}: not a model of this run, or damaged ({error}).") from error

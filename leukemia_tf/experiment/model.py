"""A fitted method with its decision stage: what a fold stores, and what `load` returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from leukemia_tf.experiment.inputs import Inputs, decode, pictures_of
from leukemia_tf.methods.contract import Method
from leukemia_tf.methods.decision import Decision
from leukemia_tf.methods.registry import new_method
from leukemia_tf.records.image_set import Images
from leukemia_tf.records.loose import in_chunks
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.ownership import writing
from leukemia_tf.runs.predictions import answers_table

_HEIGHT = 240


@dataclasses.dataclass(frozen=True)
class Model:
    method: Method
    decision: Decision

    @classmethod
    def load(cls, run: Run, fold: str | None = None) -> Model:
        folder = run.model_dir if fold is None else run.fold_dir(fold)
        method = new_method(run.recipe, run.classes)
        method.load(folder / "model")
        return cls(method, Decision.load(folder, run.classes))

    def save(self, folder: Path) -> None:
        self.decision.save(folder)
        with writing(folder / "model") as draft:
            draft.mkdir()
            self.method.save(draft)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.method.classes

    def predict(self, images: Inputs, bit_depth: int = 0) -> pd.DataFrame:
        """A row an image: image, predicted, confidence, review, reason and p_<class>.

        `images` is a folder, a file, a uint8 RGB array, a PIL image, or any number of such images.
        """
        pictures = pictures_of(images)
        answers = self.answer_pixels(pixels for _, pixels in decode(pictures, bit_depth))
        answers.insert(0, "image", [picture.name for picture in pictures])
        return answers

    def explain(self, images: Inputs, bit_depth: int = 0) -> list[np.ndarray]:
        """For each image, a uint8 RGB picture of it beside what the answer rests on."""
        decoded = (pixels for _, pixels in decode(pictures_of(images), bit_depth))
        return [picture for chunk in in_chunks(decoded) for picture in self.pictures(chunk)]

    def pictures(self, images: Images) -> list[np.ndarray]:
        columns = [images.pixels(), *filter(None, [self.method.explain(images)])]
        return [np.hstack(list(map(_to_height, parts))) for parts in zip(*columns, strict=True)]

    def answer(self, images: Images) -> pd.DataFrame:
        return self.decision.answers(self.method.predict(images), images)

    def answer_pixels(self, images: Iterable[np.ndarray]) -> pd.DataFrame:
        parts = [self.answer(chunk) for chunk in in_chunks(images)]
        if not parts:
            return answers_table(self.classes, np.zeros((0, len(self.classes))), [], [])
        return pd.concat(parts, ignore_index=True)


def _to_height(pixels: np.ndarray) -> np.ndarray:
    width = min(max(round(pixels.shape[1] * _HEIGHT / pixels.shape[0]), 1), 8 * _HEIGHT)
    return cv2.resize(pixels, (width, _HEIGHT), interpolation=cv2.INTER_AREA)

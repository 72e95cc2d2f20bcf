"""A fitted method with its later stages: what a fold stores, and what `load` returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from leukemia_tf.catalogue.identity import patient_keys
from leukemia_tf.errors import UserError
from leukemia_tf.experiment.inputs import Inputs, decode, pictures_of
from leukemia_tf.methods.contract import Method
from leukemia_tf.methods.decision import Decision
from leukemia_tf.methods.pooling import Pooling
from leukemia_tf.methods.registry import new_method
from leukemia_tf.records.image_set import Images
from leukemia_tf.records.loose import in_chunks
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.ownership import writing
from leukemia_tf.runs.predictions import answers_table, patients_table

_HEIGHT = 240


@dataclasses.dataclass(frozen=True)
class Model:
    method: Method
    decision: Decision
    pooling: Pooling | None = None

    @classmethod
    def load(cls, run: Run, fold: str | None = None) -> Model:
        folder = run.model_dir if fold is None else run.fold_dir(fold)
        method = new_method(run.recipe, run.classes)
        method.load(folder / "model")
        return cls(method, Decision.load(folder, run.classes), Pooling.load(folder, run.classes))

    def save(self, folder: Path) -> None:
        self.decision.save(folder)
        if self.pooling:
            self.pooling.save(folder)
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
        answers = self.answer_pixels(pixels for _, pixels in decode(pictures, bit_depth))[0]
        answers.insert(0, "image", [picture.name for picture in pictures])
        return answers

    def predict_patient(self, images: Inputs, bit_depth: int = 0) -> pd.Series:
        """One answer from all the cells of one patient, with the ends of its interval."""
        if not self.pooling:
            raise UserError(
                "This model was trained on labels of cells, and answers for no patient."
            )
        answers, embedding = self.answer_pixels(
            p for _, p in decode(pictures_of(images), bit_depth)
        )
        if answers.empty:
            raise UserError("No image of the patient was given.")
        return self.pooling.answers(answers, embedding, np.zeros(len(answers), int)).iloc[0]

    def patients(self, predictions: pd.DataFrame, embedding: np.ndarray) -> pd.DataFrame:
        """patients.csv, from the rows of predictions.csv that all have a patient."""
        keys, pooling = patient_keys(predictions), self.pooling or Pooling(self.classes)
        return patients_table(predictions, keys, pooling.answers(predictions, embedding, keys))

    def explain(self, images: Inputs, bit_depth: int = 0) -> list[np.ndarray]:
        """For each image, a uint8 RGB picture of it beside what the answer rests on."""
        decoded = (pixels for _, pixels in decode(pictures_of(images), bit_depth))
        return [picture for chunk in in_chunks(decoded) for picture in self.pictures(chunk)]

    def pictures(self, images: Images) -> list[np.ndarray]:
        columns = [images.pixels(), *filter(None, [self.method.explain(images)])]
        return [np.hstack(list(map(_to_height, parts))) for parts in zip(*columns, strict=True)]

    def answer(self, images: Images) -> tuple[pd.DataFrame, np.ndarray]:
        """With the embeddings, which pooling needs."""
        scores = self.method.predict(images)
        return self.decision.answers(scores, images), scores.embedding

    def answer_pixels(self, images: Iterable[np.ndarray]) -> tuple[pd.DataFrame, np.ndarray]:
        parts = [self.answer(chunk) for chunk in in_chunks(images)]
        if not parts:
            nothing = np.zeros((0, len(self.classes)))
            return answers_table(self.classes, nothing, [], []), nothing
        answers, embeddings = zip(*parts, strict=True)
        return pd.concat(answers, ignore_index=True), np.concatenate(embeddings)


def _to_height(pixels: np.ndarray) -> np.ndarray:
    width = min(max(round(pixels.shape[1] * _HEIGHT / pixels.shape[0]), 1), 8 * _HEIGHT)
    return cv2.resize(pixels, (width, _HEIGHT), interpolation=cv2.INTER_AREA)

"""Turns any method's scores into calibrated probabilities, a label and `review`.

`Decision.decide` is written once, in TensorFlow: Python calls it, and the SavedModel holds it.
"""

from __future__ import annotations

import dataclasses
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import special

from leukemia_tf.errors import UserError
from leukemia_tf.framing.cell import EXTENT, FIELD_FROM_RED_CELLS, OFFSET, SHOWS_CELL, SMUDGED
from leukemia_tf.methods.calibration import fit_temperature, fit_threshold
from leukemia_tf.methods.contract import Method, Scores
from leukemia_tf.methods.novelty import Novelty
from leukemia_tf.records.feed import even_sample
from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.ownership import writing
from leukemia_tf.runs.predictions import (
    FIELD,
    NO_CELL,
    POSSIBLE,
    SMUDGE,
    UNCERTAIN,
    UNLIKE,
    answers_table,
)
from leukemia_tf.runs.tables import read_json, write_json

_REFERENCES = 320


@dataclasses.dataclass(frozen=True)
class Decision:
    """Fitted on the training part and the inner validation part, never on the test part.

    Attributes:
        threshold: if not None, the probability from which the label is `positive_class`.
        expects_cell: whether the training images show a white cell, so that others must too.
        widest, farthest: if not None, the most that `signs` may give as extent and as offset.
        flags_smudges: whether the training images were free of smudge cells.
        only_possible: classes that it is not trusted on, whose answers all go to review.
        catch_alls: classes that unfamiliar cells fall into, whose answers are all uncertain.
    """

    classes: tuple[str, ...]
    temperature: float
    threshold: float | None
    positive_class: str
    review_below: float
    expects_cell: bool
    novelty: Novelty
    finder: str = "thresholds"
    widest: float | None = None
    farthest: float | None = None
    flags_smudges: bool = False
    only_possible: Sequence[str] = ()
    catch_alls: Sequence[str] = ()

    @classmethod
    def fit(
        cls, method: Method, train: ImageSet, held_out: ImageSet, scores: Scores, positive: str
    ) -> Decision:
        """`scores` are those of `held_out`, from models that did not learn from the image."""
        handled = scores.problems == ""
        logits, targets = scores.logits[handled].astype(float), held_out.targets[handled]
        temperature = fit_temperature(logits, targets)
        threshold = None
        # Where the label is the patient's, so is the threshold.
        if (sensitivity := method.recipe.target_sensitivity) and train.patients is None:
            column = method.classes.index(positive)
            if column not in targets:
                raise UserError(
                    f"--target_sensitivity: inner validation holds no {positive} image to set the "
                    "threshold on. More patients of that class are needed."
                )
            diseased = special.softmax(logits[targets == column] / temperature, axis=1)
            threshold = fit_threshold(diseased[:, column], sensitivity)

        sample = train.take(even_sample(train.targets, _REFERENCES, method.recipe.seed))
        known = method.predict(sample)
        signs = sample.signs(method.recipe.finder)
        extent, offset = np.quantile(signs[:, [EXTENT, OFFSET]], 0.98, axis=0).tolist()
        is_crops = 0 < np.median(signs[:, EXTENT]) < FIELD_FROM_RED_CELLS
        strangers = handled & ~np.isin(held_out.names, train.names)
        return cls(
            classes=method.classes,
            temperature=temperature,
            threshold=threshold,
            positive_class=positive,
            review_below=method.recipe.review_below,
            expects_cell=bool(signs[:, SHOWS_CELL].mean() >= 0.98),
            finder=method.recipe.finder,
            widest=max(1.2 * extent, FIELD_FROM_RED_CELLS) if is_crops else None,
            farthest=max(1.3 * offset, 0.25) if is_crops and not method.centres_cells else None,
            flags_smudges=bool(is_crops and signs[:, SMUDGED].mean() < 0.02),
            novelty=Novelty.fit(known.embedding[known.problems == ""], scores.embedding[strangers]),
        )

    def inheriting(self, old: Decision, targets: np.ndarray) -> Decision:
        """A class that was not trusted stays so, unless the new lab gave examples of it."""
        taught = {self.classes[index].casefold() for index in set(targets.tolist())}
        only_possible, catch_alls = (
            [name for name in names if name.casefold() not in taught]
            for names in (old.only_possible, old.catch_alls)
        )
        return dataclasses.replace(self, only_possible=only_possible, catch_alls=catch_alls)

    def decide(
        self, logits: tf.Tensor, embedding: tf.Tensor, signs: tf.Tensor, problems: tf.Tensor
    ) -> dict[str, tf.Tensor]:
        """An image with a problem gets equal probabilities, no label, and that as its reason."""
        failed = tf.not_equal(problems, "")
        probabilities = tf.nn.softmax(tf.where(failed[:, None], 0.0, logits / self.temperature))
        chosen = tf.argmax(probabilities, -1, tf.int32)
        if self.threshold is not None:
            column = self.classes.index(self.positive_class)
            chosen = tf.where(probabilities[:, column] >= self.threshold, column, 1 - column)
        confidence = tf.gather(probabilities, chosen, batch_dims=1)
        signs = tf.convert_to_tensor(signs, tf.float32)
        distrusted, caught = (
            tf.gather([name in names for name in self.classes], chosen)
            for names in (self.only_possible, self.catch_alls)
        )
        too_wide = signs[:, EXTENT] > (self.widest or np.inf)
        # The first that holds is the reason.
        causes = [
            (failed, problems),
            (too_wide | (signs[:, OFFSET] > (self.farthest or np.inf)), FIELD),
            (tf.equal(signs[:, SHOWS_CELL], 0) & self.expects_cell, NO_CELL),
            ((signs[:, SMUDGED] > 0) & self.flags_smudges, SMUDGE),
            (~(self.novelty.distance(embedding) <= self.novelty.limit), UNLIKE),
            (distrusted, POSSIBLE),
            (caught | ~(confidence >= self.review_below), UNCERTAIN),
        ]
        reason = tf.constant("")
        for holds, text in reversed(causes):
            reason = tf.where(holds, text, reason)
        return {
            "probabilities": probabilities,
            "label": tf.where(failed, "", tf.gather(self.classes, chosen)),
            "review": tf.cast(tf.not_equal(reason, ""), tf.int32),
            "reason": reason,
        }

    def answers(self, scores: Scores, images: Images) -> pd.DataFrame:
        outputs = self.decide(
            tf.constant(scores.logits, tf.float32),
            scores.embedding,
            images.signs(self.finder),
            tf.constant(list(scores.problems), tf.string),
        )
        label, reason = (
            [text.decode() for text in outputs[key].numpy()] for key in ("label", "reason")
        )
        return answers_table(self.classes, outputs["probabilities"].numpy(), label, reason)

    def save(self, folder: Path) -> None:
        write_json(
            {k: v for k, v in vars(self).items() if k not in ("classes", "novelty")},
            folder / "decision.json",
        )
        with writing(folder / "novelty.npz") as draft:
            np.savez(draft, **dataclasses.asdict(self.novelty))

    @classmethod
    def load(cls, folder: Path, classes: tuple[str, ...]) -> Decision:
        numbers = read_json(folder / "decision.json")
        try:
            with np.load(folder / "novelty.npz", allow_pickle=False) as arrays:
                return cls(classes=classes, novelty=Novelty(**arrays), **numbers)
        except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{folder}: decision.json or novelty.npz is damaged: {error}"
            ) from error

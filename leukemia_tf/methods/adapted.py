"""Another run's model, adapted to a new lab: its head is corrected, and nothing else changes."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from leukemia_tf.errors import UserError
from leukemia_tf.methods import hardware
from leukemia_tf.methods.contract import Context, Fit, Method, Scores
from leukemia_tf.methods.correction import Correction, carrying, fit_correction
from leukemia_tf.methods.heads import Examples
from leukemia_tf.methods.measured import stored_arrays
from leukemia_tf.methods.registry import new_method
from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.recipes import recipe_of
from leukemia_tf.runs.tables import read_json, write_json
from leukemia_tf.serving.graph import ServingModel

_PARENT, _ABOUT, _ARRAYS = "parent", "parent.json", "correction.npz"
# However sure the old model is, a few cells can overrule it.
_LEAST_LOG = -8.0


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Turns a model's logits and embedding, arrays or tensors, into what a correction takes."""

    temperature: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, decision: Any) -> "Inputs":
        return cls(
            np.array(decision.temperature, np.float32),
            decision.novelty.mean,
            decision.novelty.scale,
        )

    def __call__(self, logits: Any, embedding: Any) -> tuple[Any, Any]:
        # A feature that never varied at home would otherwise swamp the rest abroad.
        features = (embedding - self.mean) / (self.scale + 0.3 * self.scale.mean())
        old = ops.maximum(ops.log_softmax(logits / self.temperature), _LEAST_LOG)
        return old, ops.normalize(features)

    def arrays(self, scores: Scores) -> list[np.ndarray]:
        return [
            np.asarray(part)
            for part in self(np.float32(scores.logits), np.float32(scores.embedding))
        ]


class Adapted(Method):
    parent: Method
    inputs: Inputs
    correction: Correction

    @property
    def centres_cells(self) -> bool:
        return self.parent.centres_cells

    def fit(self, train: ImageSet, validation: ImageSet, context: Context) -> Fit:
        if not context.start:
            raise UserError("--method=adapted needs --init_from.")
        self._adopt(context.start)
        self.inputs, images = Inputs.of(context.start_decision), train.joined(validation)
        scores, carry = self.parent.predict(images), carrying(self.parent.classes, self.classes)
        old, features = self.inputs.arrays(scores)

        def fitted_on(rows: np.ndarray) -> Correction:
            rows = rows[scores.problems[rows] == ""]
            anchors = context.start_decision.novelty.references
            return fit_correction(old[rows], features[rows], images.targets[rows], carry, anchors)

        self.correction = fitted_on(np.arange(len(images)))
        logits = np.zeros((len(images), len(self.classes)), np.float32)
        examples = Examples(features, images.targets, images.groups, None, len(self.classes))
        for fitted, held in examples.folds(context.seed):
            logits[held] = fitted_on(fitted)(old[held], features[held])
        kept = [name for index, name in enumerate(self.classes) if index not in images.targets]
        choices = [f"Kept without new examples: {', '.join(kept)}."] if kept else []
        return Fit([], {"choices": choices}, Scores(logits, scores.embedding, scores.problems))

    def _adopt(self, parent: Method) -> None:
        self.parent, self.explanation = (
            parent,
            parent.explanation and f"{parent.explanation} It is that of the model before adapting.",
        )

    def predict(self, images: Images) -> Scores:
        scores = self.parent.predict(images)
        return dataclasses.replace(scores, logits=self.correction(*self.inputs.arrays(scores)))

    def explain(self, images: Images) -> list[np.ndarray] | None:
        return self.parent.explain(images)

    def serving_model(self) -> ServingModel | None:
        return self._serving

    @functools.cached_property
    def _serving(self) -> ServingModel | None:
        if not (served := self.parent.serving_model()):
            return None
        with hardware.precision("float32"):
            outputs = served.network.output
            logits = self.correction(*self.inputs(outputs["logits"], outputs["embedding"]))
            outputs = {"logits": logits, "embedding": outputs["embedding"]}
            return ServingModel(served.framing, keras.Model(served.network.input, outputs))

    def save(self, folder: Path) -> None:
        (folder / _PARENT).mkdir()
        self.parent.save(folder / _PARENT)
        flags = dataclasses.asdict(self.parent.recipe) | {"init_from": "", "weights": "none"}
        write_json({"flags": flags, "classes": self.parent.classes}, folder / _ABOUT)
        np.savez(folder / _ARRAYS, **vars(self.inputs), **vars(self.correction))

    def load(self, folder: Path) -> None:
        match read_json(folder / _ABOUT):
            case {"flags": dict(flags), "classes": list(classes)}:
                self._adopt(new_method(recipe_of(flags), tuple(classes)))
            case _:
                raise UserError(f"{folder / _ABOUT}: it describes no model.")
        self.parent.load(folder / _PARENT)
        with stored_arrays(folder / _ARRAYS) as arrays:
            self.correction = Correction(
                *(arrays.pop(name) for name in ("carry", "bias", "kernel"))
            )
            self.inputs = Inputs(**arrays)

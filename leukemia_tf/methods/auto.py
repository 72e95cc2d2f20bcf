"""The default: a linear head on cached embeddings, and a fine-tuned partner where that gains."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import keras
import numpy as np

from leukemia_tf.errors import UserError
from leukemia_tf.flags import shown_path
from leukemia_tf.framing.frames import Framing
from leukemia_tf.methods import choosing, hardware
from leukemia_tf.methods.calibration import fit_temperature
from leukemia_tf.methods.contract import Context, Fit, Method, Scores
from leukemia_tf.methods.embedder import Embedder
from leukemia_tf.methods.grad_cam import tinted
from leukemia_tf.methods.heads import Examples, Head
from leukemia_tf.methods.measured import stored_arrays
from leukemia_tf.methods.partner import Partner
from leukemia_tf.methods.views import with_views
from leukemia_tf.records.image_set import Images, ImageSet
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.recipes import AutoRecipe
from leukemia_tf.runs.tables import read_json, write_json
from leukemia_tf.serving.graph import ServingModel
from leukemia_tf.storage import BUILTIN

_HEAD, _CHOICE, _PARTNER = "head.npz", "choice.json", "partner"
# Past this balanced accuracy, neither another framing nor fine-tuning has much to gain.
_GOOD_ENOUGH = 0.975
_FINE_TUNED_FROM = 4000


class Auto(Method):
    explanation = "The warm regions argued most for the predicted class."

    recipe: AutoRecipe
    embedder: Embedder
    head: Head
    partner: Partner | None = None

    def fit(self, train: ImageSet, validation: ImageSet, context: Context) -> Fit:
        images = train.joined(validation)
        chosen, found, reasons = self._choose(images, context.seed)
        self.embedder = chosen.embedder
        examples = self._examples(self.embedder, images)
        narrowed = dataclasses.replace(examples, features=examples.features[:, chosen.columns])

        def fitted_on(rows: np.ndarray) -> Head:
            [head] = narrowed.take(rows).fit((chosen.shrinkage,))
            kernel = np.zeros((examples.features.shape[1], len(self.classes)), np.float32)
            mean = np.zeros(len(kernel), np.float32)
            kernel[chosen.columns], mean[chosen.columns] = head.kernel, head.mean
            return Head(mean, kernel, head.bias)

        details: dict[str, Any] = {"candidates": [each.summary() for each in found]}
        if context.reported and images.patients is not None:
            details["learning_curve"] = choosing.learning_curve(
                narrowed, chosen.shrinkage, context.seed
            )
        why_not = self._why_not_fine_tune(images, chosen)
        if not why_not:
            self.head = fitted_on(np.arange(len(train)))
            history, kept, how = self._join_partner(train, validation, context)
            if kept:
                return Fit(history, details | {"choices": [*reasons, how]})
            why_not = how
        self.head = fitted_on(np.arange(len(images)))
        [logits] = narrowed.out_of_fold((chosen.shrinkage,), context.seed)
        held_out = self._scores(logits, examples.features)
        return Fit([], details | {"choices": [*reasons, why_not]}, held_out)

    @property
    def centres_cells(self) -> bool:
        return self.embedder.framing.kind == "cell"

    def _framing(self, backbone: str, kind: str) -> Framing:
        if backbone == BUILTIN:  # It knows only the frames that it was trained on.
            return Framing(Run.open(BUILTIN).flags["image_size"], "cell")
        return Framing(self.recipe.image_size, kind, self.recipe.finder)

    def _examples(self, embedder: Embedder, images: ImageSet) -> Examples:
        features = embedder.store().means(images)
        return Examples(features, images.targets, images.groups, images.patients, len(self.classes))

    def _choose(
        self, images: ImageSet, seed: int
    ) -> tuple[choosing.Candidate, list[choosing.Candidate], list[str]]:
        kinds, why_framed = [self.recipe.framing], "that was asked for"
        if self.recipe.framing == "auto":
            kinds, why_framed = choosing.framings_for(images)
        found: list[choosing.Candidate] = []
        for kind in kinds:
            for name, _, _ in self.recipe.backbones():
                framing = self._framing(name, kind)
                embedder = Embedder.fetch(dataclasses.replace(self.recipe, backbone=name), framing)
                embedder.views = self.recipe.views
                found += choosing.candidates(embedder, self._examples(embedder, images), seed)
            chosen, why = choosing.choose(found)
            if chosen.balanced_accuracy >= _GOOD_ENOUGH:
                break
        unit = "image" if images.patients is None else "patient"
        tried = " and ".join(dict.fromkeys(each.embedder.framing.kind for each in found))
        reasons = [
            f"Framing: tried {tried}, since {why_framed}.",
            f"Head: on {chosen.part} of {shown_path(chosen.embedder.name)}, framed as "
            f"{chosen.embedder.framing.kind}, with shrinkage {chosen.shrinkage}; {why}. Inside the "
            f"training part, its balanced accuracy by {unit} was {chosen.balanced_accuracy:.1%}.",
        ]
        return chosen, found, reasons

    def _why_not_fine_tune(self, images: ImageSet, chosen: choosing.Candidate) -> str:
        causes = {
            "--fine_tune=never forbids it": self.recipe.fine_tune == "never",
            "a network would learn the patients, and not their diagnosis": images.patients
            is not None,
            "there is little left to gain": chosen.balanced_accuracy >= _GOOD_ENOUGH,
            f"it seldom gains with under {_FINE_TUNED_FROM:,} images": len(images)
            < _FINE_TUNED_FROM,
        }
        holding = [cause for cause, holds in causes.items() if holds]
        if self.recipe.fine_tune == "always" or not holding:
            return ""
        return f"Not fine-tuned: {holding[0]}."

    def _join_partner(
        self, train: ImageSet, validation: ImageSet, context: Context
    ) -> tuple[list[dict[str, float]], bool, str]:
        """Averages the two models' calibrated logits, if that lowers the validation loss."""
        partner = Partner.beside(self.recipe, self.embedder.framing, self.classes)
        history = partner.fit(train, validation, context).history
        examples = self._examples(self.embedder, validation)
        own, its = self.head(examples.features), partner.predict(validation).logits
        own_share, its_share = (
            0.5 / fit_temperature(each, validation.targets) for each in (own, its)
        )
        alone, both = (
            examples.judged(x)[0].mean() for x in (own, own * own_share + its * its_share)
        )
        losses = f"the loss on inner validation went from {alone:.3f} to {both:.3f}"
        if both >= alone and self.recipe.fine_tune != "always":
            return history, False, f"A fine-tuned ResNet-18 was dropped: with it, {losses}."
        self.head = Head(self.head.mean, self.head.kernel * own_share, self.head.bias * own_share)
        self.partner = partner.scaled(its_share)
        return history, True, f"A fine-tuned ResNet-18 was added: {losses}."

    def _embedding(self, features: Any) -> Any:
        """The last layer around the centre, which changes least with the stain."""
        width = features.shape[1] // (self.embedder.depths + 1)
        return features[:, -2 * width : -width]

    def _scores(self, logits: np.ndarray, features: np.ndarray) -> Scores:
        return Scores(logits, self._embedding(features), np.full(len(logits), "", dtype=object))

    def predict(self, images: Images) -> Scores:
        if not isinstance(images, ImageSet):
            return Scores(*self._serving.score(images), np.full(len(images), "", dtype=object))
        features = self.embedder.store().means(images)
        added = self.partner.predict(images).logits if self.partner else 0
        return self._scores(self.head(features) + added, features)

    def serving_model(self) -> ServingModel:
        return self._serving

    @functools.cached_property
    def _serving(self) -> ServingModel:
        with hardware.precision("float32"):
            frames, features = self.embedder.features.input, self.embedder.features.output
            logits = keras.ops.matmul(features - self.head.mean, self.head.kernel) + self.head.bias
            if self.partner:
                logits += with_views(self.partner.network, self.partner.recipe.views)(frames)[
                    "logits"
                ]
            outputs = {"logits": logits, "embedding": self._embedding(features)}
            return ServingModel(self.embedder.framing, keras.Model(frames, outputs))

    def explain(self, images: Images) -> list[np.ndarray]:
        """The head is linear in the backbone's maps, so each place's share of it is exact."""
        frames = np.stack([tiles[0] for tiles in images.framed(self.embedder.framing)])
        kernel = self.head.kernel - self.head.kernel.mean(axis=1, keepdims=True)
        directions = kernel.T[self.predict(images).logits.argmax(axis=1)]
        heat = self.embedder.evidence(frames, directions, self.head.mean).clip(0)
        return [
            tinted(frame, each / (each.max() + 1e-12))
            for frame, each in zip(frames, heat, strict=True)
        ]

    def save(self, folder: Path) -> None:
        self.embedder.save(folder)
        np.savez(folder / _HEAD, **vars(self.head))
        choice = {"backbone": self.embedder.name, "framing": self.embedder.framing.kind}
        write_json(choice, folder / _CHOICE)
        if self.partner:
            (folder / _PARTNER).mkdir()
            self.partner.save(folder / _PARTNER)

    def load(self, folder: Path) -> None:
        match read_json(folder / _CHOICE):
            case {"backbone": str(name), "framing": str(kind)}:
                framing = self._framing(name, kind)
            case _:
                raise UserError(f"{folder / _CHOICE}: it names no backbone and framing.")
        self.embedder = Embedder(name, framing, folder, self.recipe.views)
        with stored_arrays(folder / _HEAD) as arrays:
            self.head = Head(**arrays)
        if (folder / _PARTNER).exists():
            self.partner = Partner.beside(self.recipe, framing, self.classes)
            self.partner.load(folder / _PARTNER)

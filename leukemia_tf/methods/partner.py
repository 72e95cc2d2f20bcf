"""The network that `auto` fine-tunes: the recipe `fast`, on the frozen backbone's own frames."""

from typing import Self

import keras

from leukemia_tf.framing.frames import Framing
from leukemia_tf.methods.transfer import Transfer
from leukemia_tf.models.backbones import backbone_config, build_backbone
from leukemia_tf.models.classifier import frames_input, pooled_classifier
from leukemia_tf.runs.flagfiles import resolve
from leukemia_tf.runs.recipes import AutoRecipe


class Partner(Transfer):
    @classmethod
    def beside(cls, whole: AutoRecipe, framing: Framing, classes: tuple[str, ...]) -> Self:
        settings = {"image_size": framing.size, "framing": framing.kind, "balance": "weights"}
        return cls(
            resolve("fast", weights=whole.weights, seed=whole.seed, **settings).recipe, classes
        )

    def build(self, weights: str = "none") -> keras.Model:
        size = self.recipe.image_size
        halved = build_backbone(self.recipe.backbone, size // 2, weights, self.structure)
        self.structure, frames = backbone_config(halved), frames_input(size)
        maps = halved(keras.layers.AveragePooling2D(2, dtype="float32")(frames))
        return pooled_classifier(keras.Model(frames, maps, name="backbone"), len(self.classes))

    def scaled(self, factor: float) -> Self:
        """Itself, with its logits multiplied."""
        head = self.network.get_layer("logits")
        head.set_weights([weights * factor for weights in head.get_weights()])
        vars(self).pop("_serving", None)  # It holds the old weights as constants.
        return self

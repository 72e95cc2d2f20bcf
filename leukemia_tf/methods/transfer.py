"""A fine-tuned backbone with a linear head: Claro et al.'s single networks, and our own recipes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from leukemia_tf.methods.contract import Context
from leukemia_tf.methods.network import Network
from leukemia_tf.models.backbones import backbone_config, build_backbone
from leukemia_tf.models.classifier import pooled_classifier
from leukemia_tf.runs.recipes import TransferRecipe
from leukemia_tf.runs.tables import read_json, write_json

_STRUCTURE = "backbone.json"


class Transfer(Network):
    recipe: TransferRecipe
    # What rebuilds a Hugging Face preset without the network.
    structure: dict[str, Any] | None = None

    def build(self, weights: str = "none") -> keras.Model:
        recipe = self.recipe
        backbone = build_backbone(recipe.backbone, recipe.image_size, weights, self.structure)
        self.structure = backbone_config(backbone)
        return pooled_classifier(backbone, len(self.classes))

    def start(self, context: Context) -> tuple[keras.Model, Sequence[keras.Layer]]:
        if isinstance(context.start, Transfer):
            self.structure = context.start.structure
        weights = "none" if context.start else self.recipe.weights
        network = self.build(weights)
        # Random weights have nothing worth freezing.
        pretrained = weights != "none" or context.start is not None
        return network, [network.get_layer("backbone")] if pretrained else []

    def save(self, folder: Path) -> None:
        write_json(self.structure, folder / _STRUCTURE)
        super().save(folder)

    def load(self, folder: Path) -> None:
        # Never None, which would let a stranger's run start a download.
        self.structure = read_json(folder / _STRUCTURE) or {}
        super().load(folder)

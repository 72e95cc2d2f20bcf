"""A backbone that is never trained: a pair of files, built only when an image is new to it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import keras
import tensorflow as tf

from leukemia_tf import cache, storage
from leukemia_tf.cache import digest
from leukemia_tf.framing.frames import Framing
from leukemia_tf.methods import hardware
from leukemia_tf.methods.feature_store import FeatureStore, extractor
from leukemia_tf.methods.weights import load_weights, save_weights
from leukemia_tf.models.backbones import backbone_config, build_backbone
from leukemia_tf.models.weight_files import weights_for
from leukemia_tf.runs.settings import Pretrained
from leukemia_tf.runs.tables import read_json, write_json

_WEIGHTS, _STRUCTURE = "backbone.weights.h5", "backbone.json"


@dataclasses.dataclass
class FrozenBackbone:
    """`folder` holds its weights and structure: the cache's copy, or a stored model's own."""

    name: str
    framing: Framing
    folder: Path

    @classmethod
    def fetch(cls, recipe: Pretrained, framing: Framing) -> Self:
        """The recipe's backbone, built and put into the cache if no earlier fit did that."""
        source = weights_for(recipe.backbone, recipe.weights)
        files = [] if source in ("imagenet", "none") else [Path(source), *Path(source).glob("*")]
        if recipe.backbone == storage.BUILTIN:
            files = list(storage.SHIPPED.rglob("*.h5"))
        start = (cls.__name__, source, recipe.seed if source == "none" else None)
        key = digest(
            recipe.backbone, framing.size, start, files=sorted(filter(Path.is_file, files))
        )
        frozen = cls(recipe.backbone, framing, cache.place("backbones", key))

        def build(draft: Path) -> None:
            keras.utils.set_random_seed(recipe.seed)
            with hardware.precision("float32"):
                frozen.backbone = frozen.build(source)
            write_json(backbone_config(frozen.backbone), draft / _STRUCTURE)
            save_weights(frozen.backbone, draft / _WEIGHTS)

        cache.made(frozen.folder, build)
        return frozen

    def build(self, weights: str, structure: dict[str, Any] | None = None) -> keras.Model:
        return build_backbone(self.name, self.framing.size, weights, structure)

    def save(self, folder: Path) -> None:
        for name in (_WEIGHTS, _STRUCTURE):
            storage.link_or_copy(self.folder / name, folder / name)

    @functools.cached_property
    def key(self) -> str:
        """Equal keys mean equal features."""
        files = self.folder / _WEIGHTS, self.folder / _STRUCTURE
        settings = [getattr(self, field.name) for field in dataclasses.fields(self)]
        settings.remove(self.folder)
        return digest(settings, cache.VERSIONS["frames"], files=files)

    @functools.cached_property
    def structure(self) -> dict[str, Any]:
        # Never None, with which a preset would look its structure up on the network.
        return read_json(self.folder / _STRUCTURE) or {}

    @functools.cached_property
    def backbone(self) -> keras.Model:
        with hardware.precision("float32"):
            backbone = self.build("none", self.structure)
        load_weights(backbone, self.folder / _WEIGHTS)
        return backbone

    @functools.cached_property
    def features(self) -> keras.Model:
        """Frames to (batch, rows, channels): the last feature map, averaged along each row."""
        return keras.Model(self.backbone.input, keras.ops.mean(self.backbone.output, axis=2))

    def store(self) -> FeatureStore:
        """The cached values of `features`."""
        folder = cache.place("features", self.key)
        return FeatureStore(folder, self.framing, lambda frames: self._extract(frames))

    @functools.cached_property
    def _extract(self) -> Callable[[tf.Tensor], tf.Tensor]:
        return extractor(self.features)

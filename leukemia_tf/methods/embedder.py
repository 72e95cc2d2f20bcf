"""A frozen backbone's embedding of an image: its maps, pooled around the centre and over all."""

import dataclasses
import functools
import weakref
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from safetensors import SafetensorError, safe_open

from leukemia_tf.errors import UserError
from leukemia_tf.methods.frozen_backbone import FrozenBackbone
from leukemia_tf.methods.registry import new_method
from leukemia_tf.methods.views import with_views
from leukemia_tf.models import frozen_dinov2, presets
from leukemia_tf.models.classifier import frames_input
from leukemia_tf.models.weight_files import PRESET
from leukemia_tf.runs.folder import Run
from leukemia_tf.storage import BUILTIN

_DINOV2 = "frozen_dinov2"
# Of the Gaussian that pools around the centre, as a share of the side.
_CENTRE_SD = 0.19
# The folds of a run share one network for as long as any of them is alive.
_built: weakref.WeakValueDictionary[str, keras.Model] = weakref.WeakValueDictionary()


@dataclasses.dataclass
class Embedder(FrozenBackbone):
    """An embedding has a block for each depth around the centre, then the last depth over all."""

    views: int = 1

    def build(self, weights: str, structure: dict[str, Any] | None = None) -> keras.Model:
        if self.name == BUILTIN:
            return _builtin(weights != "none")
        tensors = _dinov2(self.name, weights)
        if tensors:
            structure = {"family": _DINOV2, "sizes": frozen_dinov2.sizes_of(tensors)}
        if not structure or structure.get("family") != _DINOV2:
            return super().build(weights, structure)
        # The frames of other framings show their cell in the middle.
        disc = self.framing.kind != "whole"
        layer = frozen_dinov2.FrozenDinov2(self.framing.size, disc=disc, **structure["sizes"])
        if tensors:
            layer.adopt(tensors)
        frames = frames_input(self.framing.size)
        backbone = keras.Model(frames, layer(frames), name="backbone")
        backbone.preset = presets.Stored(structure)
        return backbone

    @functools.cached_property
    def backbone(self) -> keras.Model:
        if (backbone := _built.get(self.key)) is None:
            _built[self.key] = backbone = FrozenBackbone.backbone.func(self)  # type: ignore[attr-defined]
        return backbone

    @property
    def depths(self) -> int:
        return 3 if self.structure.get("family") == _DINOV2 else 1

    def pools(self) -> np.ndarray:
        """(2, rows, columns): each place's weight around the centre, and over all."""
        _, side, _, _ = self.backbone.output_shape
        kept = np.reshape(getattr(self.backbone.layers[-1], "kept", np.ones(side**2)), (side, side))
        bell = np.exp(-(((np.arange(side) + 0.5) / side - 0.5) ** 2) / (2 * _CENTRE_SD**2))
        pools = np.stack([np.outer(bell, bell) * kept, kept])
        return (pools / pools.sum(axis=(1, 2), keepdims=True)).astype(np.float32)

    @functools.cached_property
    def features(self) -> keras.Model:
        maps = self.backbone.output
        _, side, _, channels = maps.shape
        pooled = ops.matmul(
            self.pools().reshape(1, 2, -1), ops.reshape(maps, (-1, side**2, channels))
        )
        blocks = ops.concatenate([pooled[:, 0], pooled[:, 1, -channels // self.depths :]], axis=1)
        viewed = with_views(keras.Model(self.backbone.input, {"blocks": blocks}), self.views)
        return keras.Model(viewed.input, viewed.output["blocks"])

    def evidence(self, frames: np.ndarray, directions: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """What each place of each frame adds to its embedding, less `mean`, along its direction."""
        maps = ops.convert_to_numpy(self.backbone(frames.astype(np.float32)))
        split, width = maps.shape[-1], maps.shape[-1] // self.depths
        centre, overall = self.pools()
        around = np.einsum("nyxc,nc->nyx", maps - mean[:split], directions[:, :split])
        everywhere = np.einsum(
            "nyxc,nc->nyx", maps[..., -width:] - mean[split:], directions[:, split:]
        )
        return around * centre + everywhere * overall


def _builtin(trained: bool) -> keras.Model:
    run = Run.open(BUILTIN)
    method: Any = new_method(run.recipe, run.classes)
    if trained:
        method.load(run.model_dir / "model")
    return (method.network if trained else method.build()).get_layer("backbone")


def _dinov2(name: str, weights: str) -> dict[str, np.ndarray] | None:
    """The preset's tensors, if it is a DINOv2."""
    if weights == "none" or not name.startswith(PRESET):
        return None
    path = presets.preset_file(name if weights == "imagenet" else weights, "model.safetensors")
    try:
        with safe_open(Path(weights) if Path(weights).is_file() else path, "numpy") as file:
            names = file.keys()
            if not any(name.endswith("cls_token") for name in names):
                return None
            return frozen_dinov2.timm_names({name: file.get_tensor(name) for name in names})
    except (SafetensorError, OSError, TypeError) as error:
        raise UserError(f"{path}: not a safetensors file of {name} ({error}).") from error

"""A DINOv2 for inference alone, read from a Transformers or a timm checkpoint such as DinoBloom's.

keras-hub's reads only the former, takes seconds to build, and cannot leave tokens out.
"""

from collections.abc import Mapping
from typing import Any

import cv2
import keras
import numpy as np
from keras import ops

from leukemia_tf.models.scaling import TORCH

HEAD_WIDTH = 64
# A cell in the middle of its frame lies within this share of the side from the centre.
_DISC_RADIUS = 0.44
_TIMM_NAMES = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "embeddings.position_embeddings": "pos_embed",
    "embeddings.": "",
    "encoder.layer.": "blocks.",
    "attention.attention": "attn",
    "attention.output.dense": "attn.proj",
    "layer_scale": "ls",
    "lambda1": "gamma",
}


class FrozenDinov2(keras.Layer):
    """Frames in 0..255 to a grid of patch tokens, after a third, two thirds and all of its blocks.

    Args:
        disc: whether the corners' tokens are left out, which saves two fifths of the work. They
            are 0 in the grid.
    """

    def __init__(self, size: int, patch: int, width: int, depth: int, disc: bool, **kwargs: Any):
        super().__init__(**kwargs)
        self.size, self.patch, self.width, self.depth = size, patch, width, depth
        self.side = size // patch
        offsets = (np.arange(self.side) + 0.5) / self.side - 0.5
        self.kept = (np.hypot(offsets[:, None], offsets) <= (_DISC_RADIUS if disc else 1)).ravel()

        def weight(*shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False)

        self.start = [weight(3 * patch**2, width), weight(self.side**2, width), weight(1, 1, width)]
        shapes = (width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)
        self.kernels = [weight(*shape) for _ in range(depth) for shape in shapes]
        self.biases = [weight(shape[1]) for _ in range(depth) for shape in shapes]
        self.built = True

    def call(self, frames: Any) -> Any:
        side, patch, places = self.side, self.patch, np.flatnonzero(self.kept)
        projection, positions, class_token = self.start
        frames = frames[:, : side * patch, : side * patch] - 128
        patches = ops.transpose(
            ops.reshape(frames, (-1, side, patch, side, patch * 3)), (0, 1, 3, 2, 4)
        )
        patches = ops.take(ops.reshape(patches, (-1, side**2, 3 * patch**2)), places, axis=1)
        tokens = ops.matmul(patches, projection) + ops.take(positions, places, axis=0)
        tokens = ops.concatenate([0 * tokens[:, :1] + class_token, tokens], axis=1)
        count, taps = len(places) + 1, []
        tokens = ops.reshape(tokens, (-1, self.width))
        for block in range(self.depth):
            tokens += self._dense(
                self._attend(self._dense(_normal(tokens), 4 * block), count), 4 * block + 1
            )
            hidden = ops.gelu(self._dense(_normal(tokens), 4 * block + 2), approximate=False)
            tokens += self._dense(hidden, 4 * block + 3)
            taps.append(tokens)
        taps = [_normal(taps[max(self.depth * third // 3 - 1, 0)]) for third in (1, 2, 3)]
        joined = ops.reshape(ops.concatenate(taps, axis=1), (-1, count, 3 * self.width))
        grid = ops.take(joined, np.cumsum(self.kept), axis=1) * ops.cast(
            self.kept[:, None], joined.dtype
        )
        return ops.reshape(grid, (-1, side, side, 3 * self.width))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], self.side, self.side, 3 * self.width

    def _dense(self, values: Any, index: int) -> Any:
        return ops.add(ops.matmul(values, self.kernels[index]), self.biases[index])

    def _attend(self, mixed: Any, count: int) -> Any:
        split = ops.reshape(mixed, (-1, count, 3, self.width // HEAD_WIDTH, HEAD_WIDTH))
        queries, keys, values = ops.unstack(ops.transpose(split, (2, 0, 3, 1, 4)), 3)
        attention = ops.softmax(ops.einsum("bhqc,bhkc->bhqk", queries, keys))
        return ops.reshape(
            ops.transpose(ops.matmul(attention, values), (0, 2, 1, 3)), (-1, self.width)
        )

    def adopt(self, tensors: Mapping[str, np.ndarray]) -> None:
        """Takes `timm_names` of a checkpoint. Every fixed scale is folded into a kernel."""
        kernel = tensors["patch_embed.proj.weight"].transpose(2, 3, 1, 0)
        mean, std = np.array(TORCH.mean), np.array(TORCH.std)
        bias = tensors["patch_embed.proj.bias"] + np.einsum(
            "yxco,c->o", kernel, (128 / 255 - mean) / std
        )
        table, class_token = tensors["pos_embed"][0], tensors["cls_token"]
        if np.sqrt(len(table)) % 1:
            table, class_token = table[1:], class_token + table[0]
        kernel = (kernel / (255 * std[:, None])).reshape(-1, self.width)
        starts = kernel, resized_positions(table, self.side) + bias, class_token
        kernels, biases = [], []
        queries = np.repeat([HEAD_WIDTH**-0.5, 1, 1], self.width)
        for block in range(self.depth):
            own = {name.removeprefix(f"blocks.{block}."): value for name, value in tensors.items()}
            for name, norm, scale in (
                ("attn.qkv", "norm1", queries),
                ("attn.proj", "", own["ls1.gamma"]),
                ("mlp.fc1", "norm2", 1),
                ("mlp.fc2", "", own["ls2.gamma"]),
            ):
                kernel, bias = own[f"{name}.weight"].T, own[f"{name}.bias"]
                if norm:
                    bias = bias + own[f"{norm}.bias"] @ kernel
                    kernel = own[f"{norm}.weight"][:, None] * kernel
                kernels.append(kernel * scale)
                biases.append(bias * scale)
        variables = [*self.start, *self.kernels, *self.biases]
        for variable, value in zip(variables, [*starts, *kernels, *biases], strict=True):
            variable.assign(value.astype(np.float32))


def timm_names(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray] | None:
    """The checkpoint as timm names it. None unless it is a DINOv2 without registers or SwiGLU."""
    renamed = {}
    for name, value in tensors.items():
        for old, new in _TIMM_NAMES.items():
            name = name.replace(old, new)
        renamed[name] = value
    for name in [name for name in renamed if ".query." in name]:
        parts = [renamed.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        renamed[name.replace("query", "qkv")] = np.concatenate(parts)
    plain = {"blocks.0.ls1.gamma", "blocks.0.mlp.fc1.weight"} <= renamed.keys()
    plain = plain and len(renamed["blocks.0.mlp.fc1.bias"]) == 4 * renamed["cls_token"].size
    return renamed if plain and not any(name.startswith("reg") for name in renamed) else None


def sizes_of(tensors: Mapping[str, np.ndarray]) -> dict[str, int]:
    width, _, patch, _ = tensors["patch_embed.proj.weight"].shape
    return {"patch": patch, "width": width, "depth": sum("ls1." in name for name in tensors)}


def resized_positions(table: np.ndarray, side: int) -> np.ndarray:
    """A square grid's rows, interpolated as PyTorch does. OpenCV shares its cubic kernel."""
    old = round(len(table) ** 0.5)
    resize = cv2.resize(np.eye(old), (old, side), interpolation=cv2.INTER_CUBIC)
    grid = np.einsum("ia,jb,abc->ijc", resize, resize, table.reshape(old, old, -1), optimize=True)
    return grid.reshape(side * side, -1)


def _normal(tokens: Any) -> Any:
    centred = tokens - ops.mean(tokens, axis=-1, keepdims=True)
    return centred * ops.rsqrt(ops.mean(ops.square(centred), axis=-1, keepdims=True) + 1e-6)

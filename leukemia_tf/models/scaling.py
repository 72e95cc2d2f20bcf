"""The input scaling that a set of pretrained weights expects."""

import dataclasses

import keras
from keras import KerasTensor


@dataclasses.dataclass(frozen=True)
class Scaling:
    """(pixel / 255 - mean) / std for each channel, after a turn to BGR if asked."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False

    def __call__(self, frames: KerasTensor) -> KerasTensor:
        if self.bgr:
            frames = keras.ops.flip(frames, axis=-1)
        scale = [1 / (255 * std) for std in self.std]
        offset = [-mean / std for mean, std in zip(self.mean, self.std, strict=True)]
        return keras.layers.Rescaling(scale, offset, dtype="float32", name="scaling")(frames)


TORCH = Scaling((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CAFFE = Scaling((103.939 / 255, 116.779 / 255, 123.68 / 255), (1 / 255,) * 3, bgr=True)
SYMMETRIC = Scaling((0.5,) * 3, (0.5,) * 3)

"""Training-time augmentation as KerasCV layers. The only module that imports KerasCV.

The layers belong in tf.data, never in a model. Each takes a stateless seed, so that a resumed run
sees the same pictures as an unbroken one.
"""

import itertools
import math
from collections.abc import Callable, Collection
from typing import Any

import keras_cv
import tensorflow as tf

from leukemia_tf.framing.optics import STANDARD_NUCLEUS, WHITE, to_density, to_pixels
from leukemia_tf.runs.settings import WARPS

Draws = dict[str, tf.Tensor]
# These images are spared the changes of lab, so that the own lab's fine detail is still learned.
_UNSHIFTED_SHARE = 0.25


class _StatelessRng:
    """Independent stateless draws, one row an image."""

    def __init__(self, seed: tf.Tensor, count: tf.Tensor) -> None:
        self._seed, self._count, self._thrown = seed, count, 0

    def next_seed(self) -> tf.Tensor:
        self._thrown += 1
        return self._seed + tf.constant([0, self._thrown << 40], tf.int64)

    def uniform(self, low: float, high: float, *shape: int) -> tf.Tensor:
        return tf.random.stateless_uniform([self._count, *shape], self.next_seed(), low, high)

    def normal(self, sd: float, *shape: int) -> tf.Tensor:
        return tf.random.stateless_normal([self._count, *shape], self.next_seed(), stddev=sd)

    def chance(self, probability: float, *shape: int) -> tf.Tensor:
        return tf.cast(self.uniform(0, 1, *shape) < probability, tf.float32)


class SeededAugmentation(keras_cv.layers.VectorizedBaseImageAugmentationLayer):
    """A KerasCV layer on float32 batches in 0..255 that can also be driven by a stateless seed."""

    def __init__(self) -> None:
        # Colour arithmetic overflows in float16, so the global precision must not reach here.
        super().__init__(dtype="float32")

    def draw(self, rng: _StatelessRng, size: int) -> Draws:
        return {}

    def seeded(self, images: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        draws = self.draw(_StatelessRng(seed, tf.shape(images)[0]), images.shape[1])
        return tf.ensure_shape(self.augment_images(images, draws), images.shape)

    def get_random_transformation_batch(
        self, batch_size: tf.Tensor, images: tf.Tensor, **_: Any
    ) -> Draws:
        seed = tf.random.uniform([2], maxval=2**31, dtype=tf.int64)
        return self.draw(_StatelessRng(seed, batch_size), images.shape[1])

    def augment_labels(self, labels: tf.Tensor, transformations: Draws, **_: Any) -> tf.Tensor:
        return labels


class ComposedWarp(SeededAugmentation):
    """Any of the geometric transforms as one matrix, so that the image is resampled once.

    The amounts are those of Claro et al.: rotation 40 degrees, translation 20%, zoom 20%, shear
    20 degrees. `pose` is ours, for cells that are already centred: any angle, a mirror, and the
    error that centring and sizing leave.
    """

    def __init__(self, transforms: Collection[str]) -> None:
        super().__init__()
        self.transforms = frozenset(transforms)

    def draw(self, rng: _StatelessRng, size: int) -> Draws:
        def amount(name: str, paper: float, pose: float) -> float:
            return max(paper * (name in self.transforms), pose * ("pose" in self.transforms))

        def spread(limit: float, *shape: int) -> tf.Tensor:
            return rng.uniform(-1, 1, *shape) * limit

        angle = spread(amount("rotation", math.radians(40), math.pi))
        shear = tf.tan(spread(amount("shear", math.radians(20), math.radians(6))))
        zoom = 1 + spread(amount("zoom", 0.2, 0.2), 1, 1)
        mirror = 1 - 2 * rng.chance(amount("flip", 0.5, 0.5), 1, 2)
        shift = spread(amount("translation", 0.2, 0.08) * size, 2)

        cos, sin = tf.cos(angle), tf.sin(angle)
        linear = tf.reshape(
            tf.stack([cos, cos * shear - sin, sin, sin * shear + cos], 1), (-1, 2, 2)
        )
        linear *= zoom * mirror
        centre = (size - 1) / 2
        offset = centre + shift - centre * tf.reduce_sum(linear, 2)
        return {"affine": tf.concat([linear, offset[..., None]], 2)}

    def augment_images(self, images: tf.Tensor, transformations: Draws, **_: Any) -> tf.Tensor:
        return warp(images, transformations["affine"])


@tf.function(jit_compile=True, autograph=False)
def warp(images: tf.Tensor, affine: tf.Tensor) -> tf.Tensor:
    """Resamples square images bilinearly at (batch, 2, 3) `affine` @ (x, y, 1), mirrored outside.

    ImageProjectiveTransformV3 does the same, but works out each place again for each channel.
    """
    size = images.shape[1]
    axis = tf.range(size, dtype=tf.float32)

    def neighbours(row: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        across, down, offset = (part[:, None, None] for part in tf.unstack(row, axis=1))
        place = across * axis + down * axis[:, None] + offset
        turns = tf.floor((place + 0.5) / (2 * size))
        place = size - 0.5 - tf.abs(place - 2 * size * turns - (size - 0.5))
        place = tf.clip_by_value(place, 0, size - 1)
        before = tf.cast(place, tf.int32)
        return before, tf.minimum(before + 1, size - 1), (place - tf.floor(place))[..., None]

    (left, right, x_share), (top, bottom, y_share) = map(neighbours, tf.unstack(affine, axis=1))
    pixels = tf.reshape(images, (-1, 3))
    first = tf.range(tf.shape(images)[0])[:, None, None] * size**2

    def along(row: tf.Tensor) -> tf.Tensor:
        start, end = (tf.gather(pixels, first + row * size + column) for column in (left, right))
        return start + x_share * (end - start)

    upper = along(top)
    return upper + y_share * (along(bottom) - upper)


class StainJitter(SeededAugmentation):
    """Another lab's dyes and camera: mixes the optical densities and bends their tone curve."""

    def draw(self, rng: _StatelessRng, size: int) -> Draws:
        strength = rng.uniform(0, 1, 1, 1)
        # How far other hues lie from the nucleus's own, which framing has already fixed.
        saturation = tf.exp(rng.uniform(-1.0, 1.2, 1, 1) * strength)
        nuclear = tf.constant([[0.0], [1.0], [0.0]]) * STANDARD_NUCLEUS / STANDARD_NUCLEUS[1]
        mixing = saturation * tf.eye(3) + (1 - saturation) * nuclear
        mixing += rng.normal(0.16, 3, 3) * strength
        return {
            "mixing": mixing * tf.exp(rng.normal(0.2, 1, 1) * strength),
            # How dark cytoplasm is beside the nucleus differs most of all, and so does its hue.
            "contrast": tf.exp(rng.uniform(-0.7, 1.0, 1, 1) * tf.sqrt(strength)),
            "hue": rng.normal(0.4, 1, 3) * strength,
            "tint": rng.normal(0.05, 1, 3) * strength,
        }

    def augment_images(self, images: tf.Tensor, transformations: Draws, **_: Any) -> tf.Tensor:
        density = to_density(tf.reshape(images, (tf.shape(images)[0], -1, 3)))
        # 0 in the background and 1 in a nucleus, which both stay as they are.
        depth = tf.clip_by_value(density[..., 1:2] / STANDARD_NUCLEUS[1], 0.0, 1.0)
        contrast = transformations["contrast"]
        density *= contrast / (1 + (contrast - 1) * depth)
        density += transformations["hue"] * (depth * (1 - depth))
        density = density @ transformations["mixing"] + transformations["tint"]
        return tf.reshape(to_pixels(density), tf.shape(images))


class SmearJitter(SeededAugmentation):
    """Another slide: blanks a cell's surroundings, or swaps them for another image's.

    Their red cells tell the magnification, which a network would learn to rely on, and other labs
    crop closer or dissolve them.
    """

    def draw(self, rng: _StatelessRng, size: int) -> Draws:
        return {
            "reach": rng.uniform(0.33, 0.5, 1, 1, 1),
            "fade": rng.chance(0.6, 1, 1, 1),
            "swap": rng.chance(0.5, 1, 1, 1),
        }

    def augment_images(self, images: tf.Tensor, transformations: Draws, **_: Any) -> tf.Tensor:
        size = images.shape[1]
        axis = (tf.range(size, dtype=tf.float32) - (size - 1) / 2) / size
        radius = tf.sqrt(axis[:, None] ** 2 + axis**2)[..., None]
        outside = tf.sigmoid((radius - transformations["reach"]) * 60) * transformations["fade"]
        surroundings = WHITE + transformations["swap"] * (tf.roll(images, 1, 0) - WHITE)
        return images + outside * (surroundings - images)


class OpticsJitter(SeededAugmentation):
    """Another microscope: less resolution, a camera that sharpens edges into halos, and noise."""

    def draw(self, rng: _StatelessRng, size: int) -> Draws:
        blur = 0.05 + rng.chance(0.6, 1, 1) * rng.uniform(0, 0.024 * size, 1, 1)
        # Noise goes in before the filter, so a coarse camera gets mottling that is no granule.
        level = rng.uniform(0, 4.5, 1, 1, 1) ** 2 * (1 + 3 * blur[..., None])
        return {
            "blur": blur,
            "sharpen": rng.chance(0.4, 1, 1) * rng.uniform(0, 2, 1, 1),
            "noise": rng.uniform(-1, 1, size, size, 3) * level,
        }

    def augment_images(self, images: tf.Tensor, transformations: Draws, **_: Any) -> tf.Tensor:
        axis = tf.range(images.shape[1], dtype=tf.float32)

        def gaussian(sd: tf.Tensor) -> tf.Tensor:
            return tf.nn.softmax(-0.5 * ((axis[:, None] - axis) / sd) ** 2)

        # A separable filter for each image, as two matrix products.
        blur, wider = (
            gaussian(sd) for sd in (transformations["blur"], 0.6 + 1.5 * transformations["blur"])
        )
        kernel = (blur + transformations["sharpen"] * (blur - wider))[:, None]
        planes = tf.transpose(images + transformations["noise"], (0, 3, 1, 2))
        planes = tf.matmul(kernel @ planes, kernel, transpose_b=True)
        return tf.clip_by_value(tf.transpose(planes, (0, 2, 3, 1)), 0.0, 255.0)


def augmenter(names: Collection[str]) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    """The function (frames, int64 seed pair) -> float32 frames that `--augment` names."""
    warps = set(WARPS) if "all" in names else set(names) & set(WARPS)
    warps |= set(names) & {"pose"}
    composed = ComposedWarp(warps) if warps else None
    shifts = {"smear": SmearJitter, "optics": OpticsJitter, "stain": StainJitter}
    layers = [layer() for name, layer in shifts.items() if name in names]

    def augment(frames: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        seeds = (
            seed + tf.constant([position << 40, 0], tf.int64) for position in itertools.count()
        )
        frames = tf.cast(frames, tf.float32)
        if composed:
            frames = composed.seeded(frames, next(seeds))
        if not layers:
            return frames
        shifted = frames
        for layer in layers:
            shifted = layer.seeded(shifted, next(seeds))
        spared = _StatelessRng(next(seeds), tf.shape(frames)[0]).chance(_UNSHIFTED_SHARE, 1, 1, 1)
        return shifted + spared * (frames - shifted)

    return augment

"""Trains the cell finder from a random start.

    python -m leukemia_tf.pretraining.finder DATA leukemia_tf/shipped/finder.npz

DATA holds pbc_large, lmu_large, bccd, dark_fields and eyepiece: see leukemia_tf/shipped/finder.md.
"""

import argparse
from pathlib import Path

import joblib
import keras
import numpy as np
import tensorflow as tf

from leukemia_tf.framing.optics import background_of, to_density
from leukemia_tf.methods import hardware
from leukemia_tf.methods.adam import FusedAdam
from leukemia_tf.methods.kernels import quick_layers
from leukemia_tf.models import finder
from leukemia_tf.models.folding import folded
from leukemia_tf.pretraining.composing import MARGIN, SIDE, Composer
from leukemia_tf.pretraining.materials import Materials, gather

_GRID, _BATCH = SIDE // finder.STRIDE, 32
# In octaves from the right magnification: where cells are to be found, and where it is to be told.
_NEAR, _FARTHEST = 0.5, (-3.0, 1.8)
_ANGLES = 2 * np.pi * np.arange(finder.RAYS) / finder.RAYS
_STEPS = np.arange(0, 44, 0.5)
_RAYS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])[..., None] * _STEPS
_PLACES = (np.mgrid[:_GRID, :_GRID][::-1].transpose(1, 2, 0) + 0.5) * finder.STRIDE


def proposals(cells: np.ndarray, smudged: set[int]) -> np.ndarray:
    """What the network should give for numbered cells. The centre's channel is a bell on each."""
    wanted = np.zeros((_GRID, _GRID, 4 + finder.RAYS), np.float16)
    shown = cells[MARGIN:-MARGIN, MARGIN:-MARGIN]
    for number in np.unique(shown[shown > 0]):
        places = np.argwhere(shown == number)[:, ::-1]
        if len(places) < max(40, 0.25 * (cells == number).sum()):
            continue
        centre = places.mean(axis=0) + 0.5
        x, y = (_RAYS + centre[:, None, None] + MARGIN).astype(int).clip(0, len(cells) - 1)
        rays = np.maximum(((cells[y, x] == number) * _STEPS).max(axis=1) + 0.25, 2)
        offsets = centre - _PLACES
        bell = np.exp(-(offsets**2).sum(axis=2) / (2 * max(0.28 * rays.mean(), 2.4) ** 2))
        bell /= bell.max()
        own = bell > np.maximum(wanted[..., finder.CENTRE], 0.01)
        wanted[own, finder.CENTRE], wanted[own, finder.SMUDGE] = bell[own], number in smudged
        wanted[own, finder.OFFSET] = offsets[own] / finder.STRIDE
        wanted[own, finder.LOG_RAYS] = np.log(rays / finder.RED_CELL)
    return wanted


def examples(materials: Materials, count: int, seed: int) -> list[np.ndarray]:
    """Pixels, proposals, the octaves by which red cells are too large, and the outlines' weight."""
    random = np.random.default_rng(seed)
    composer, rows = Composer(materials, random), []
    for _ in range(count):
        octaves = random.uniform(*_FARTHEST) if random.random() < 0.2 else random.normal(0, 0.2)
        pixels, cells, smudged, outlined = composer.field(finder.RED_CELL * 2**octaves)
        wanted = proposals(cells * (abs(octaves) <= _NEAR), smudged)
        rows.append((pixels, wanted, np.float32(octaves), np.float32(1 if outlined else 0.25)))
    return [np.stack(part) for part in zip(*rows, strict=True)]


def turned(pixels: np.ndarray, wanted: np.ndarray, turn: int) -> tuple[np.ndarray, np.ndarray]:
    """One of the square's eight symmetries, of a batch."""
    rays, order, signs = np.arange(finder.RAYS), np.arange(2), np.ones(2)
    if turn & 1:
        pixels, wanted, signs[0] = pixels[:, :, ::-1], wanted[:, :, ::-1], -1
        rays = rays[(finder.RAYS // 2 - np.arange(finder.RAYS)) % finder.RAYS]
    if turn & 2:
        pixels, wanted, signs[1] = pixels[:, ::-1], wanted[:, ::-1], -1
        rays = rays[-np.arange(finder.RAYS)]
    if turn & 4:
        pixels, wanted, order = pixels.swapaxes(1, 2), wanted.swapaxes(1, 2), order[::-1]
        rays = rays[(finder.RAYS // 4 - np.arange(finder.RAYS)) % finder.RAYS]
    wanted = wanted[..., [0, 1, *(2 + order), *(4 + rays)]].astype(np.float32)
    wanted[..., finder.OFFSET] *= signs[order]
    return pixels, wanted


def losses(
    found: tf.Tensor, wanted: tf.Tensor, octaves: tf.Tensor, outlined: tf.Tensor
) -> tf.Tensor:
    """Of centres (the focal loss of Zhou et al. 2019), outlines, smudges and the magnification."""
    near = tf.cast(tf.abs(octaves) <= _NEAR, tf.float32)[:, None, None]
    bell, logits = wanted[..., finder.CENTRE], found[..., finder.CENTRE]
    peak, chance = tf.cast(bell > 0.999, tf.float32), tf.sigmoid(logits)
    focal = peak * (1 - chance) ** 2 * tf.nn.softplus(-logits)
    focal += (1 - bell) ** 4 * chance**2 * tf.nn.softplus(logits)
    inside = bell**2 * tf.cast(bell > 0.3, tf.float32)
    inside /= tf.reduce_sum(inside) + 1
    errors = tf.abs(found[..., 2 : 4 + finder.RAYS] - wanted[..., 2:])
    shape = 0.5 * tf.reduce_mean(errors[..., :2], -1) + 4 * tf.reduce_mean(errors[..., 2:], -1)
    smudge = tf.nn.sigmoid_cross_entropy_with_logits(
        wanted[..., finder.SMUDGE], found[..., finder.SMUDGE]
    )
    votes = tf.nn.softmax(tf.reshape(found[..., finder.ZOOM_WEIGHT], (-1, _GRID**2)))
    zoom = tf.reduce_sum(votes * tf.reshape(found[..., finder.LOG2_ZOOM], (-1, _GRID**2)), 1)
    return tf.stack(
        [
            tf.reduce_sum(focal * near) / (tf.reduce_sum(peak) + 1),
            tf.reduce_sum(inside * shape * outlined[:, None, None]),
            0.5 * tf.reduce_sum(inside * smudge),
            1.5 * tf.reduce_mean(tf.abs(zoom - octaves)),
        ]
    )


def train(materials: Materials, fields: int, steps: int, seed: int = 0) -> list[np.ndarray]:
    jobs = (joblib.delayed(examples)(materials, fields // 2, 2 * seed + half) for half in range(2))
    pixels, wanted, octaves, outlined = map(
        np.concatenate, zip(*joblib.Parallel(-1)(jobs), strict=True)
    )
    keras.utils.set_random_seed(seed)
    with hardware.precision(
        hardware.training_precision("auto", True).replace("mixed_float16", "float32")
    ):
        network = finder.finder_network(batch_norm=True)
    network.layers[-1].bias.assign(-4.0 * (np.arange(6 + finder.RAYS) < 2))
    network = keras.Model(fixed := keras.Input((SIDE, SIDE, 3)), (body := network)(fixed))
    rate = keras.optimizers.schedules.CosineDecay(1e-4, steps, warmup_target=5e-3, warmup_steps=100)
    optimizer = FusedAdam(rate)
    optimizer.build(network.trainable_variables)

    @tf.function(autograph=False)
    def step(pixels: tf.Tensor, *truth: tf.Tensor) -> tf.Tensor:
        pixels = tf.cast(pixels, tf.float32)
        density = to_density(pixels, background_of(pixels[:, ::3, ::3])[:, None, None])
        # A new stain at every showing.
        density *= tf.exp(
            tf.random.normal((_BATCH, 1, 1, 3), 0, 0.08)
            + tf.random.normal((_BATCH, 1, 1, 1), 0, 0.12)
        )
        with tf.GradientTape() as tape:
            parts = losses(network(density, training=True), *truth)
            total = tf.reduce_sum(parts)
        optimizer.apply(
            tape.gradient(total, network.trainable_variables), network.trainable_variables
        )
        return parts

    random, recent = np.random.default_rng(seed), []
    with quick_layers(network):
        for number in range(1, steps + 1):
            rows = random.integers(len(pixels), size=_BATCH)
            batch = turned(pixels[rows], wanted[rows], number % 8)
            recent.append(step(*batch, octaves[rows], outlined[rows]).numpy())
            if number % 500 == 0:
                print(f"Step {number}: {np.mean(recent[-500:], axis=0).round(3)}", flush=True)
    return folded(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--fields", type=int, default=40_000)
    parser.add_argument("--steps", type=int, default=10_000)
    options = parser.parse_args()
    weights = train(gather(options.data, np.random.default_rng(0)), options.fields, options.steps)
    np.savez_compressed(options.out, *weights)


if __name__ == "__main__":
    main()

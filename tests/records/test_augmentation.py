import keras_cv
import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf

from leukemia_tf.methods.hardware import precision
from leukemia_tf.records.augmentation import ComposedWarp, augmenter, warp
from leukemia_tf.runs.settings import LAB_SHIFTS, WARPS

FRAMES = np.random.default_rng(0).integers(0, 256, (16, 32, 32, 3), dtype=np.uint8)


def seed(number):
    return tf.constant([number, 0], tf.int64)


def moved_spot(transform):
    """Where a spot 12 px right of the centre lands in 300 draws, as x + iy from the centre."""
    frames = np.zeros((300, 65, 65, 3), np.float32)
    frames[:, 31:34, 43:46] = 255
    plane = augmenter([transform])(frames, seed(1)).numpy()[..., 0]
    y, x = np.mgrid[-32:33, -32:33]
    return (plane * (x + 1j * y)).sum((1, 2)) / plane.sum((1, 2))


def test_rotation_is_up_to_40_degrees_about_the_centre():
    spots = moved_spot("rotation")
    np.testing.assert_allclose(np.abs(spots), 12, atol=0.1)
    assert 38 < np.abs(np.angle(spots, deg=True)).max() < 40.5


def test_translation_and_zoom_are_up_to_a_fifth():
    assert 12 < np.abs((moved_spot("translation") - 12).imag).max() <= 13.01
    factors = 12 / moved_spot("zoom").real
    assert 0.79 < factors.min() < 0.82 and 1.18 < factors.max() < 1.21


def test_the_warp_equals_scipys():
    affine = np.random.default_rng(0).normal(0, [1, 1, 30], (16, 2, 3)).astype("float32")
    y, x = np.mgrid[:32, :32]
    for frame, matrix, found in zip(FRAMES, affine, warp(np.float32(FRAMES), affine), strict=True):
        places = np.tensordot(matrix[::-1], [x, y, np.ones_like(x)], 1)
        red = scipy.ndimage.map_coordinates(frame[..., 0], places, float, 1, "reflect")
        np.testing.assert_allclose(found[..., 0], red, atol=0.02)


def test_flips_lose_no_pixel():
    flipped = augmenter(["flip"])(FRAMES, seed(0)).numpy()
    kinds = {
        next(axes for axes in [(), (0,), (1,), (0, 1)] if (np.flip(before, axes) == after).all())
        for before, after in zip(FRAMES, flipped, strict=True)
    }
    assert len(kinds) == 4


@pytest.mark.parametrize("name", ["all", *WARPS, *LAB_SHIFTS])
def test_a_seed_gives_one_result_eagerly_and_in_tf_data_under_any_precision(name):
    with precision("mixed_float16"):
        augment = augmenter([name])
    eager = augment(FRAMES, seed(3)).numpy()
    [piped] = tf.data.Dataset.from_tensors(FRAMES).map(lambda frames: augment(frames, seed(3)))
    np.testing.assert_allclose(piped, eager, atol=0.05)
    assert eager.dtype == np.float32 and eager.min() >= 0 and eager.max() <= 255.01
    assert np.abs(eager - augment(FRAMES, seed(4))).mean() > 1


def test_a_quarter_of_the_images_keep_their_own_lab():
    frames = np.tile(FRAMES, (25, 1, 1, 1))
    shifted = augmenter(["smear", "optics", "stain"])(frames, seed(0)).numpy()
    assert 0.18 < np.mean(np.abs(shifted - frames).max((1, 2, 3)) < 1e-3) < 0.32


def test_the_warp_works_in_a_kerascv_pipeline():
    pipeline = keras_cv.layers.Augmenter([ComposedWarp(WARPS)])
    result = pipeline({"images": tf.constant(FRAMES), "labels": tf.eye(16)})
    assert result["images"].shape == FRAMES.shape
    assert np.abs(result["images"] - FRAMES).mean() > 1
    np.testing.assert_array_equal(result["labels"], np.eye(16))

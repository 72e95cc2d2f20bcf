import itertools

import keras
import numpy as np
import pytest
from PIL import Image
from skimage.feature import hog, local_binary_pattern

from leukemia_tf.models.texture import GreyImage, HogImage, LbpImage


def apply(layer, images):
    return keras.ops.convert_to_numpy(layer(np.asarray(images, "float32")))


def noise(*shape, levels=256):
    return np.random.default_rng(0).integers(0, levels, shape, dtype="uint8")


def reference_hog(grey):
    return hog(grey, 9, (8, 8), (1, 1), visualize=True)[1]


def lbp_by_loops(grey):
    ring = "0,1 -1,1 -1,0 -1,-1 0,-1 1,-1 1,0 1,1".split()  # noqa: SIM905
    codes = np.zeros(grey.shape)
    for y, x in np.ndindex(grey.shape):
        for bit, step in enumerate(ring):
            v, u = np.add((y, x), [int(n) for n in step.split(",")])
            if 0 <= v < grey.shape[0] and 0 <= u < grey.shape[1] and grey[v, u] > grey[y, x]:
                codes[y, x] += 2**bit
    return codes


def test_grey_equals_pillows():
    pixels = noise(512, 512, 3)
    pixels[0, :2] = [[0], [255]]
    expected = Image.fromarray(pixels).convert("L")
    np.testing.assert_array_equal(apply(GreyImage(), [pixels])[0], expected)


def test_lbp_worked_example():
    # East, north-west and south are brighter; north ties, which does not count.
    grey = [[9, 5, 1], [2, 5, 7], [0, 8, 3]]
    assert apply(LbpImage(), [grey])[0, 1, 1] == 1 + 8 + 64


@pytest.mark.parametrize(("shape", "levels"), [((16, 16), 256), ((9, 13), 256), ((7, 6), 3)])
def test_lbp_equals_a_loop(shape, levels):
    images = noise(2, *shape, levels=levels)
    np.testing.assert_array_equal(apply(LbpImage(), images), [lbp_by_loops(i) for i in images])


def test_lbp_equals_scikit_image_on_four_neighbours_without_ties():
    grey = np.random.default_rng(0).permutation(np.arange(1, 256, dtype="uint8")).reshape(15, 17)
    codes = apply(LbpImage(), [grey])[0].astype(int)
    straight = sum((codes >> 2 * bit & 1) << bit for bit in range(4))
    np.testing.assert_array_equal(straight, local_binary_pattern(grey, 4, 1))


@pytest.mark.parametrize(("shape", "levels"), [((64, 64), 256), ((35, 50), 256), ((32, 32), 2)])
def test_hog_equals_scikit_image(shape, levels):
    images = noise(3, *shape, levels=levels)
    expected = [reference_hog(image) for image in images]
    np.testing.assert_allclose(apply(HogImage(), images), expected, atol=1e-4)


def test_hog_bins_the_gradients_nearest_to_a_boundary_as_scikit_image_does():
    rise, run = np.mgrid[-255:256, -255:256].reshape(2, -1)
    distance = np.abs((np.degrees(np.arctan2(rise, run)) + 10) % 20 - 10)
    hardest = np.argsort(np.where(rise == 0, 1, distance))[:100]
    images = np.zeros((len(hardest) + 4, 8, 8), "uint8")
    axes = [(0, 255), (0, -255), (255, 0), (-255, 0)]
    gradients = itertools.chain(zip(rise[hardest], run[hardest], strict=True), axes)
    for image, (down, across) in zip(images, gradients, strict=True):
        image[4 + np.sign(down), 4] = abs(down)
        image[4, 4 + np.sign(across)] = abs(across)
    expected = [reference_hog(image) for image in images]
    np.testing.assert_allclose(apply(HogImage(), images), expected, atol=1e-4)


def test_hog_of_a_real_cell(real_images):
    path = min(real_images("lmu").rglob("*.tiff"))
    grey = np.asarray(Image.open(path).convert("L").resize((256, 256)))
    np.testing.assert_allclose(apply(HogImage(), [grey])[0], reference_hog(grey), atol=1e-4)

import numpy as np
import pytest
from skimage.feature import graycomatrix, graycoprops

from leukemia_tf.features.texture import NAMES, cooccurrence, properties, texture

# Haralick's own example.
IMAGE = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [0, 2, 2, 2], [2, 2, 3, 3]], np.uint8)
HORIZONTAL = np.array([[4, 2, 1, 0], [2, 4, 0, 0], [1, 0, 6, 1], [0, 0, 1, 2]])


def test_a_matrix_worked_by_hand():
    shares = cooccurrence(IMAGE, np.ones((4, 4), bool), 4, ((0, 1),))
    assert shares == pytest.approx(HORIZONTAL / 24)
    mean = 31 / 24
    variance = 65 / 24 - mean**2
    assert properties(shares) == pytest.approx(
        {
            "contrast": 14 / 24,
            "correlation": (58 / 24 - mean**2) / variance,
            "energy": 84 / 576,
            "homogeneity": (16 + 6 / 2 + 2 / 3) / 24,
            "mean": mean,
            "variance": variance,
        }
    )


def test_only_pairs_inside_the_mask_count():
    mask = np.zeros((4, 4), bool)
    mask[:2, 1:3] = True
    # Of the six pairs in [[0, 1], [0, 1]], the two vertical ones are alike.
    assert cooccurrence(IMAGE, mask, 4)[:2, :2] == pytest.approx(np.array([[2, 4], [4, 2]]) / 12)


@pytest.mark.parametrize("seed", range(3))
def test_against_scikit_image_where_definitions_agree(seed):
    pixels = np.random.default_rng(seed).integers(0, 256, (20, 31, 3), np.uint8)
    cell = np.zeros((20, 31), bool)
    cell[3:18, 2:25] = True
    values = texture(pixels, cell)
    assert tuple(values) == NAMES
    for index, channel in enumerate(("red", "green", "blue")):
        plane = pixels[3:18, 2:25, index] // 8
        matrix = graycomatrix(plane, [1], np.arange(4) * np.pi / 4, 32, symmetric=True)
        pooled = matrix.sum(axis=3, keepdims=True)
        for name in ("contrast", "correlation", "energy", "mean", "variance"):
            expected = graycoprops(pooled, "ASM" if name == "energy" else name).item()
            assert values[f"glcm_{channel}_{name}"] == pytest.approx(expected)


def test_a_flat_cell_has_finite_features():
    values = texture(np.full((5, 5, 3), 80, np.uint8), np.ones((5, 5), bool))
    assert list(values.values()) == [0, 1, 1, 1, 10, 0] * 3

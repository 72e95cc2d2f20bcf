import numpy as np
import pytest
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.measure import regionprops

from leukemia_tf.features import measurement
from leukemia_tf.features.masks import Masks
from leukemia_tf.features.morphology import NAMES, morphology
from tests.drawn_cells import add_cell, photographed, slide


def test_a_rectangle_worked_by_hand():
    cell, nucleus = np.zeros((2, 30, 30), bool)
    cell[5:25, 5:25], nucleus[10:14, 8:18] = True, True
    values = morphology(np.full((30, 30, 3), 128, np.uint8), Masks(cell, nucleus))
    # The outline through the centres of the edge pixels is 9 by 3. n pixels in a row have
    # variance (n^2 - 1) / 12, and an axis is four standard deviations.
    minor, major = 4 * np.sqrt(15 / 12), 4 * np.sqrt(99 / 12)
    assert tuple(values) == NAMES
    assert values == pytest.approx(
        {
            "nucleus_area": 40,
            "nucleus_perimeter": 24,
            "area_to_perimeter": 40 / 24,
            "equivalent_diameter": np.sqrt(160 / np.pi),
            "nucleus_to_cytoplasm": 40 / 360,
            "circularity": 160 * np.pi / 576,
            "solidity": 1,
            "compactness": 576 / 40,
            "eccentricity": np.sqrt(84 / 99),
            "minor_axis": minor,
            "major_axis": major,
            "elongation": 1 - minor / major,
        }
        | dict.fromkeys(NAMES[12:], 0)
    )


def test_two_lobes_are_one_nucleus():
    nucleus = np.zeros((20, 20), bool)
    nucleus[5:9, 2:6] = nucleus[5:9, 10:14] = True
    values = morphology(slide(20, 20), Masks(np.ones_like(nucleus), nucleus))
    assert (values["nucleus_area"], values["nucleus_perimeter"]) == (32, 24)
    assert values["solidity"] == pytest.approx(32 / 48)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_against_scikit_image(seed):
    random = np.random.default_rng(seed)
    height = ndimage.gaussian_filter(random.normal(size=(60, 70)), 4)
    found = Masks(height > np.quantile(height, 0.4), height > np.quantile(height, 0.8))
    pixels = random.integers(0, 256, (60, 70, 3), np.uint8)
    values = morphology(pixels, found)
    region = regionprops(found.nucleus.astype(int))[0]
    for ours, theirs in {
        "nucleus_area": "area",
        "nucleus_perimeter": "perimeter",
        "equivalent_diameter": "equivalent_diameter_area",
        "solidity": "solidity",
        "eccentricity": "eccentricity",
        "minor_axis": "axis_minor_length",
        "major_axis": "axis_major_length",
    }.items():
        assert values[ours] == pytest.approx(region[theirs]), ours
    for part in ("nucleus", "cytoplasm"):
        b = rgb2lab(pixels)[..., 2][getattr(found, part)]
        assert values[f"{part}_b_mean"] == pytest.approx(b.mean(), abs=0.2)
        assert values[f"{part}_b_sd"] == pytest.approx(b.std(), abs=0.2)


def test_a_bare_nucleus_has_no_cytoplasm_features():
    pixels = slide()
    nucleus = add_cell(pixels).nucleus
    values = morphology(pixels, Masks(nucleus, nucleus))
    assert [name for name in NAMES if np.isnan(values[name])] == [
        "nucleus_to_cytoplasm",
        "cytoplasm_b_mean",
        "cytoplasm_b_sd",
    ]


def test_classifiers_see_sizes_as_at_400_pixels():
    rows = []
    for side in (200, 600):
        pixels = slide(side, side)
        add_cell(pixels, (side / 2, side / 2), side / 4)
        rows.append(measurement.packed_row(photographed(pixels), "default"))
    rows.append(measurement.packed_row(slide(), "default"))
    values, problems = measurement.unpack(rows, ("major_axis", "nucleus_area"))
    assert values[:2] == pytest.approx(np.array([[140, np.pi * 70**2]] * 2), rel=0.05)
    assert np.isnan(values[2]).all()
    assert list(problems) == ["", "", "not segmented: no stained nucleus near the centre"]

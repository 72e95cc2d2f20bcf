import cv2
import numpy as np
import pytest

from benchmarks.fields import f1, matches
from leukemia_tf.catalogue.crops import crop_cell
from leukemia_tf.catalogue.images import read_image
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.catalogue.synthetic import draw_smear
from leukemia_tf.features.drawing import annotate
from leukemia_tf.features.fields import CUT, _credible, find_white_cells, search_field
from leukemia_tf.pretraining.materials import boxed_fields
from tests.drawn_cells import GLASS, LOBED, NUCLEUS, ROUND, add_cell, photographed, slide
from tests.lab_files import load, save


@pytest.fixture
def empty():
    """Red cells and platelets."""
    random = np.random.default_rng(0)
    pixels = slide(900, 600, random.integers(0, (900, 600), (70, 2)), 20)
    for centre in random.integers(0, (900, 600), (12, 2)).tolist():
        cv2.circle(pixels, centre, 6, NUCLEUS, -1)
    return pixels


def test_matching_pairs_each_box_once():
    box = np.array([[0, 0, 10, 10]])
    assert matches(np.vstack([box, box]), box) == 1
    assert matches(box + np.array([5, 0, 5, 0]), box) == 1
    assert matches(box + np.array([6, 0, 6, 0]), box) == 0


@pytest.mark.parametrize("zoom", [0.5, 1, 2.5])
def test_touching_and_lobed_cells_at_any_magnification(empty, zoom):
    cells = [
        (100, 100, 36, ROUND),
        (168, 100, 36, ROUND),
        (134, 160, 36, ROUND),
        (400, 300, 40, LOBED),
        (462, 300, 26, ROUND),
        (700, 450, 40, LOBED),
    ]
    for x, y, radius, shape in cells:
        add_cell(empty, (x, y), radius, shape)
    truth = np.array([[x - r, y - r, x + r, y + r] for x, y, r, _ in cells]) * zoom
    found = find_white_cells(cv2.resize(photographed(empty), None, fx=zoom, fy=zoom))
    assert len(found) == matches(found, truth, least_iou=0.6) == len(cells)
    assert list(found[:, 1]) == sorted(found[:, 1])


def test_a_doubtful_proposal_counts_if_it_is_like_the_fields_sure_cells():
    pixels = slide(400, 100, [(250, 50), (250, 10), (310, 80), (300, 20)], 20)
    for x, radius in ((50, 20), (150, 20), (350, 6)):
        cv2.circle(pixels, (x, 50), radius, NUCLEUS, -1)
    centres = np.array([[50, 50], [150, 50], [250, 50], [350, 50]])
    rays, scores = np.array([[20], [20], [20], [6]]), np.array([0.9, 0.35, 0.45, 0.45])
    assert _credible(pixels, centres, rays, scores).tolist() == [True, True, False, False]


def test_none_in_an_empty_field(empty):
    for pixels in (photographed(empty), slide(), slide() * 0, slide(1, 1), slide(3000, 2)):
        assert find_white_cells(pixels).shape == (0, 4)


@pytest.mark.filterwarnings("error")
def test_any_image_gives_boxes_inside_it():
    random = np.random.default_rng(0)
    boxes = 0
    for _ in range(80):
        blotches = random.integers(0, 256, (*random.integers(1, 20, 2), 3), np.uint8)
        size = random.integers(1, 200, 2).tolist()
        pixels = cv2.resize(blotches, size, interpolation=int(random.integers(3)))
        for box in find_white_cells(pixels):
            boxes += 1
            assert (box[:2] >= 0).all() and (box[:2] < box[2:]).all() and (box[2:] <= size).all()
            assert crop_cell(pixels, box).size
    assert boxes


def test_a_crop_is_centred_and_padded_with_bare_slide():
    pixels = slide()
    add_cell(pixels, (40, 150), 40)
    crop = crop_cell(pixels, np.array([0, 110, 80, 190]))
    assert crop.shape == (200, 200, 3)
    assert np.array_equal(crop[:, 60:], pixels[50:250, :140])
    assert (crop[:, :60] == GLASS).all()


def test_a_crop_of_a_cut_out_is_padded_with_black():
    pixels = slide()
    pixels *= add_cell(pixels, radius=100).cell[..., None]
    assert not crop_cell(pixels, np.array([50, 50, 250, 250]))[:100].any()


def test_flagged_boxes_are_drawn_differently_on_an_enlarged_copy():
    pixels, boxes = slide(320, 320), np.array([[20, 40, 80, 100], [150, 0, 290, 100]])
    picture = annotate(pixels, boxes, ["blast", "α<b>"], [False, True])  # noqa: RUF001
    assert len({GLASS, tuple(picture[399, 200]), tuple(picture[399, 800])}) == 3
    assert np.array_equal(pixels, slide(320, 320))


def test_a_cell_cut_by_the_edge_is_set_aside(real_images):
    pixels = read_image(find_images(real_images("lmu_jpeg"))[0])
    [[x0, _, x1, _]] = find_white_cells(pixels)
    assert search_field(pixels[:, : x0 + (x1 - x0) * 2 // 5]).set_aside.tolist() == [CUT]


def test_real_fields_that_were_not_trained_on(real_images):
    assert f1(boxed_fields(real_images("bccd").parent, "bccd", held_out=True)) >= 0.95


@pytest.mark.parametrize("side", [40, 120, 1000])
def test_real_cells_at_any_magnification(real_images, side):
    crops = [read_image(path) for path in find_images(real_images("lmu_jpeg"))[::25]]
    resized = [cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA) for crop in crops]
    assert np.mean([len(find_white_cells(crop)) == 1 for crop in resized]) >= 0.9


def test_a_field_searched_in_parts_loses_and_repeats_no_cell():
    random = np.random.default_rng(0)
    tiles = [[draw_smear("lymphocyte", random, 80) for _ in range(15)] for _ in range(13)]
    boxes = find_white_cells(np.vstack([np.hstack(row) for row in tiles]))
    squares = (boxes[:, :2] + boxes[:, 2:]) // 160
    assert len(boxes) == len(np.unique(squares, axis=0)) == 15 * 13


def test_a_sheet_with_boxes_and_found_cells_keep_a_fields_cells_together(tmp_path):
    random = np.random.default_rng(0)
    for name in ("ill/1.png", "well/2.png"):
        save(
            tmp_path / "fields" / name,
            np.hstack([draw_smear("blast", random, 160) for _ in range(3)]),
        )
    assert load(tmp_path / "fields", fields=True).table.group.tolist() == ["g0"] * 3 + ["g1"] * 3
    rows = ["image,label,x0,y0,x1,y1", "1.png,a,40,40,120,120", "1.png,b,200,40,280,120"]
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    catalogue = load(tmp_path / "fields", labels=str(tmp_path / "boxes.csv"))
    assert catalogue.table.group.nunique() == 1
    field = read_image(tmp_path / "fields/ill/1.png")
    np.testing.assert_array_equal(catalogue.pixels(0)[20:180], field[:, 140:340])

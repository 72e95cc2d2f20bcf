import cv2
import numpy as np
import pytest

from benchmarks.fields import bccd_fields, matches, mosaic, red_cells, shrunk
from leukemia_tf.catalogue.images import read_image
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.features.fields import annotate, crop_cell, find_white_cells
from tests.drawn_cells import GLASS, LOBED, NUCLEUS, ROUND, add_cell, photographed, slide


@pytest.fixture
def empty():
    """Red cells and platelets."""
    random = np.random.default_rng(0)
    pixels = slide(900, 600, random.integers(0, (900, 600), (70, 2)), 20)
    for centre in random.integers(0, (900, 600), (12, 2)).tolist():
        cv2.circle(pixels, centre, 6, NUCLEUS, -1)
    return pixels


def assert_found(fields):
    found = [find_white_cells(pixels) for pixels, _ in fields]
    hits = sum(matches(boxes, truth) for boxes, (_, truth) in zip(found, fields, strict=True))
    assert hits >= 0.95 * sum(len(truth) for _, truth in fields)
    assert hits >= 0.95 * sum(map(len, found))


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
    assert boxes > 20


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


def test_flagged_boxes_are_drawn_differently_on_a_copy():
    pixels, boxes = slide(), np.array([[20, 40, 80, 100], [150, 0, 290, 100]])
    picture = annotate(pixels, boxes, ["blast", "α<b>"], [False, True])  # noqa: RUF001
    assert len({GLASS, tuple(picture[99, 50]), tuple(picture[99, 200])}) == 3
    assert np.array_equal(pixels, slide())


def test_real_fields(real_images):
    assert_found(bccd_fields(real_images("bccd")))


@pytest.mark.parametrize("lab", ["lmu_jpeg", "bccd/cells"])
def test_real_cells_alone_and_in_mosaics(real_images, lab):
    archive, _, folder = lab.partition("/")
    paths = find_images(real_images(archive) / folder)
    crops = [read_image(path) for path in paths[:: len(paths) // 40]]
    assert np.mean([len(find_white_cells(crop)) == 1 for crop in crops]) >= 0.9

    random = np.random.default_rng(2)
    sources = crops if lab == "lmu_jpeg" else [p for p, _ in bccd_fields(real_images("bccd"))]
    empty = red_cells(sources, random)
    assert not len(find_white_cells(empty))
    fields = [mosaic(empty, crops, random) for _ in range(3)]
    assert_found(fields)
    assert_found([shrunk(field, 0.4) for field in fields])

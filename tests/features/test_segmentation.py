import cv2
import numpy as np
import pytest
from scipy import stats

from benchmarks.segmentation import SETS, dice_scores
from leukemia_tf.catalogue.images import read_image
from leukemia_tf.catalogue.listing import find_images
from leukemia_tf.features.masks import Failure, SegmentationError
from leukemia_tf.features.measurement import features
from leukemia_tf.features.published import entropy, local_entropy_threshold
from leukemia_tf.features.segmentation import SEGMENTERS, segment
from leukemia_tf.pretraining.materials import boxed_fields
from tests.drawn_cells import LOBED, NUCLEUS, ROUND, add_cell, dice, photographed, slide

TOUCHING = [(65, 150), (215, 95), (190, 225), (30, 30), (270, 270), (280, 20)]


def assert_close(found, truth, least=0.94):
    assert dice(found.cell, truth.cell) > least
    assert dice(found.nucleus, truth.nucleus) > least


def is_segmented(pixels):
    try:
        return segment(pixels).cell.any()
    except SegmentationError:
        return False


@pytest.mark.parametrize("shape", [ROUND, LOBED], ids=["round", "lobed"])
@pytest.mark.parametrize("light", [(1, 1, 1), (1.05, 1.08, 0.6), (0.5, 0.55, 0.6)])
@pytest.mark.parametrize("side", [120, 450])
def test_a_cell_among_touching_red_cells_in_any_light_and_size(shape, light, side):
    pixels = slide(side, side, np.multiply(TOUCHING, side / 300), side // 9)
    truth = add_cell(pixels, (side / 2, side / 2), side / 5, shape)
    assert_close(segment(photographed(np.uint8(pixels * light))), truth, 0.92)


def test_a_touching_white_cell_and_a_platelet_are_left_out():
    pixels = slide(red_cells=TOUCHING[3:])
    add_cell(pixels, (262, 150))
    cv2.circle(pixels, (72, 150), 9, NUCLEUS, -1)
    truth = add_cell(pixels)
    assert_close(segment(photographed(pixels)), truth)


def test_a_cell_cut_out_on_black():
    pixels = slide()
    truth = add_cell(pixels)
    assert_close(segment(pixels * truth.cell[..., None] // 2), truth)


def test_an_oblong_image_keeps_its_shape():
    pixels = slide(400, 220)
    truth = add_cell(pixels, (200, 110))
    assert_close(segment(photographed(pixels)), truth)


@pytest.mark.parametrize("hues", [(20, 170), (170, 20)])
def test_entropy_parts_two_hues_and_drops_specks(hues):
    cell = add_cell(slide(), radius=120).cell
    hue = np.where(cell, *hues) + np.random.default_rng(0).integers(0, 60, cell.shape)
    hue[10:20, 10:20] = hues[0] + 30
    full = np.full(cell.shape, 255)
    pixels = cv2.cvtColor(np.dstack([hue, full, full]).astype(np.uint8), cv2.COLOR_HSV2RGB_FULL)
    found = entropy(pixels).cell
    assert dice(found, cell) > 0.97
    assert not found[10:20, 10:20].any()


def test_multiotsu_finds_an_easy_cell():
    pixels = slide(red_cells=TOUCHING[3:])
    truth = add_cell(pixels, radius=80)
    assert_close(segment(photographed(pixels), "multiotsu"), truth)


@pytest.mark.parametrize("segmenter", SEGMENTERS)
@pytest.mark.parametrize(
    "pixels",
    [
        slide(),
        photographed(slide()),
        slide() * 0,
        np.full((200, 200, 3), NUCLEUS, np.uint8),
        photographed(slide(red_cells=[*TOUCHING, (150, 150)])),
        slide(1, 1),
        slide(4000, 20),
    ],
    ids=["blank", "noisy", "black", "purple", "red cells", "one pixel", "strip"],
)
def test_no_cell_is_made_up(pixels, segmenter):
    with pytest.raises(SegmentationError):
        segment(pixels, segmenter)


def test_a_platelet_is_named():
    pixels = cv2.circle(slide(red_cells=TOUCHING), (150, 150), 10, NUCLEUS, -1)
    with pytest.raises(SegmentationError) as caught:
        segment(photographed(pixels))
    assert caught.value.failure is Failure.TOO_SMALL


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("segmenter", SEGMENTERS)
def test_any_image_gives_sound_features_or_a_failure(segmenter):
    random = np.random.default_rng(0)
    measured = 0
    for _ in range(80):
        blotches = random.integers(0, 256, (*random.integers(1, 12, 2), 3), np.uint8)
        size = random.integers(16, 150, 2).tolist()
        pixels = cv2.resize(blotches, size, interpolation=int(random.integers(3)))
        try:
            found = segment(pixels, segmenter)
        except SegmentationError:
            continue
        measured += 1
        assert not (found.nucleus & ~found.cell).any()
        undefined = [name for name, v in features(pixels, found).items() if not np.isfinite(v)]
        assert len(undefined) == (0 if found.cytoplasm.any() else 3)
    assert measured > 5


def test_local_entropy_threshold_against_the_definition():
    channel = np.random.default_rng(1).integers(0, 12, (9, 9), np.uint8)
    counts = np.zeros((12, 12))
    np.add.at(counts, (channel[:, :-1], channel[:, 1:]), 1)
    np.add.at(counts, (channel[:-1], channel[1:]), 1)
    entropies = [
        sum(stats.entropy(part.ravel()) for part in (counts[:t, :t], counts[t:, t:]) if part.any())
        for t in range(1, 13)
    ]
    assert local_entropy_threshold(channel) == np.argmax(entropies)


@pytest.mark.parametrize("folder", SETS.values())
def test_dice_against_experts_masks_that_were_not_tuned_on(real_images, folder):
    paths = [p for p in (real_images("wbc_masks") / folder).glob("*.bmp") if int(p.stem) % 4 != 1]
    assert len(paths) >= 25
    assert np.mean([dice_scores(path, "default") for path in paths], axis=0).min() >= 0.92


def test_real_cells_are_segmented(real_images):
    paths = find_images(real_images("lmu_jpeg"))[::4]
    assert np.mean([is_segmented(read_image(path)) for path in paths]) >= 0.98


def test_real_red_cells_are_not(real_images):
    crops = [
        read_image(path)[120:360, :240].copy()
        for path, boxes in boxed_fields(real_images("bccd").parent, "bccd", held_out=False)
        if len(boxes) and boxes[:, 0].min() > 240
    ]
    assert len(crops) > 30
    assert np.mean([is_segmented(crop) for crop in crops]) <= 0.03

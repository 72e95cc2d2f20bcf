import cv2
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from leukemia_tf import read_image
from leukemia_tf.catalogue.synthetic import draw_smear
from leukemia_tf.framing.frames import Framing, signs_of
from tests.drawn_cells import photographed, slide

SPEC = [tf.TensorSpec((None, None, 3), tf.uint8)]
frame_cell = tf.function(Framing(48, "cell"), input_signature=SPEC)
shows_cell = tf.function(lambda pixels: signs_of("learned", pixels)[0] > 0, input_signature=SPEC)
SMEAR = draw_smear("blast", np.random.default_rng(0), size=256)


def gap(first, second):
    return np.abs(np.float32(first) - np.float32(second)).mean()


def test_whole_framing_resizes_as_pillow_does():
    expected = Image.fromarray(SMEAR).resize((48, 48), Image.Resampling.BILINEAR)
    assert gap(Framing(48)(SMEAR)[0], np.asarray(expected)) < 0.5


def test_whole_framing_keeps_a_circle_round_and_pads_with_the_edge_colour():
    wide = cv2.circle(np.full((100, 300, 3), 200, np.uint8), (150, 50), 40, (0, 0, 0), -1)
    frame = Framing(60)(wide)[0].numpy()
    dark = frame[..., 0] < 100
    assert dark.any(0).sum() == dark.any(1).sum() == 16
    assert (frame[:20] == 200).all()


@pytest.mark.parametrize(
    "other_lab",
    [
        lambda image: cv2.resize(image, (400, 400), interpolation=cv2.INTER_CUBIC),
        lambda image: np.roll(image, (20, -25), (0, 1)),
        lambda image: (image * [1.0, 0.9, 0.65]).astype(np.uint8),
        lambda image: (255 * (image / 255) ** 0.6).astype(np.uint8),
    ],
    ids=["magnified", "off centre", "yellow light", "pale stain"],
)
def test_cell_framing_undoes_a_change_of_lab(other_lab):
    changed = other_lab(SMEAR)
    assert gap(frame_cell(changed), frame_cell(SMEAR)) < 10
    assert (
        gap(frame_cell(draw_smear("neutrophil", np.random.default_rng(0))), frame_cell(SMEAR)) > 15
    )


def test_a_field_gives_a_frame_for_each_cell_and_size_against_red_cells_is_kept():
    random = np.random.default_rng(0)
    row = np.hstack([draw_smear(label, random, 160) for label in ("blast", "lymphocyte", "blast")])
    filled = (frame_cell(row).numpy()[..., 1] < 200).mean(axis=(1, 2))
    assert len(filled) == 3 and np.sort(filled)[1] > 1.8 * filled.min()


def test_the_middle_of_an_analysers_crop_and_all_of_a_tight_one():
    crop = np.random.default_rng(0).integers(0, 256, (360, 360, 3), np.uint8)
    np.testing.assert_array_equal(Framing(224, "centre")(crop)[0], crop[68:292, 68:292])
    np.testing.assert_array_equal(Framing(120, "centre")(crop[:120, :120])[0], crop[:120, :120])


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (700, 700), (40, 40)])
@pytest.mark.parametrize("level", [0, 255])
def test_blank_images_of_any_shape_give_a_blank_frame(shape, level):
    blank = np.full((*shape, 3), level, np.uint8)
    assert np.ptp(frame_cell(blank)) == 0
    assert not shows_cell(blank)


def test_red_cells_alone_show_no_cell():
    centres = np.random.default_rng(0).integers(0, 300, (20, 2))
    assert not shows_cell(photographed(slide(300, 300, centres, 20)))


@pytest.mark.parametrize(("archive", "pattern"), [("bccd", "cells/*/*"), ("wbc_masks", "*/*.bmp")])
def test_real_cells_of_other_labs_show_a_cell(real_images, archive, pattern):
    files = sorted(real_images(archive).glob(pattern))
    assert np.mean([shows_cell(read_image(file)) for file in files]) >= 0.97

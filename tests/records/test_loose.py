import numpy as np
import pytest

from leukemia_tf.catalogue.synthetic import draw_smear
from leukemia_tf.framing.frames import Framing
from leukemia_tf.records import loose
from tests.records.stored_images import stored_images

RANDOM = np.random.default_rng(0)
IMAGES = [draw_smear("blast", RANDOM, size=90), np.full((30, 50, 3), 200, np.uint8)]


@pytest.mark.parametrize("kind", ["whole", "cell"])
def test_loose_images_read_as_stored_ones_do(kind, tmp_path):
    in_memory, stored = loose.LooseImages(IMAGES), stored_images(IMAGES, tmp_path)
    signs = stored.signs("learned")
    np.testing.assert_allclose(in_memory.signs("learned"), signs, atol=1e-4)
    assert signs[:, 0].tolist() == [1, 0]
    frames = (list(images.framed(Framing(24, kind))) for images in (in_memory, stored))
    np.testing.assert_array_equal(*frames)
    np.testing.assert_allclose(in_memory.signs("learned"), signs, atol=1e-4)


def test_chunks_are_bounded_by_count_and_by_bytes(monkeypatch):
    monkeypatch.setattr(loose, "_CHUNK_IMAGES", 3)
    monkeypatch.setattr(loose, "_CHUNK_BYTES", IMAGES[0].nbytes)
    stream = [IMAGES[at] for at in (1, 1, 1, 1, 0, 1)]
    assert [len(chunk) for chunk in loose.in_chunks(stream)] == [3, 2, 1]

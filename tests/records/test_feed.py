import dataclasses

import numpy as np
import pytest

from leukemia_tf import UserError
from leukemia_tf.framing.frames import Framing
from leukemia_tf.records.feed import class_weights, epoch_rows, image_feed, labelled
from tests.records.stored_images import stored_images

LEVELS = [10, 50, 10, 90, 130]


@pytest.fixture
def images(tmp_path):
    return stored_images([np.full((20, 20, 3), v, np.uint8) for v in LEVELS], tmp_path)


def test_batches_follow_the_rows_and_validation_is_not_augmented(images):
    feed = image_feed(images, Framing(16), ["stain"])
    rows = np.array([4, 0, 3, 3, 2])
    plain = np.concatenate(list(feed.batches(rows, 2, None)))
    assert plain.mean((1, 2, 3)).tolist() == [130, 10, 90, 90, 10]
    assert not np.allclose(np.concatenate(list(feed.batches(rows, 2, 7))), plain)


def test_the_pipeline_holds_no_python(images):
    batches = image_feed(images, Framing(16), ["all", "stain"]).batches(np.arange(5), 2, 1)
    graph = batches._as_serialized_graph().numpy()
    assert b"StatelessRandom" in graph and b"PyFunc" not in graph


def test_mixup_blends_targets_as_much_as_frames_and_an_image_stays_mostly_itself(images):
    feed = dataclasses.replace(image_feed(images, Framing(16)), targets=np.arange(5))
    rows = np.random.default_rng(0).integers(5, size=60)

    def epoch(seed, mixup):
        batches = labelled(feed, rows, 6, seed, np.eye(5), mixup).as_numpy_iterator()
        return [np.concatenate(part) for part in zip(*batches, strict=True)]

    frames, targets = epoch(1, True)
    np.testing.assert_allclose(frames.mean((1, 2, 3)), targets @ LEVELS, atol=1e-3)
    assert (targets.argmax(1) == rows).all() and (targets.max(1) < 0.9).sum() > 10
    np.testing.assert_array_equal(epoch(1, True)[1], targets)
    assert not np.array_equal(epoch(2, True)[1], targets)
    np.testing.assert_array_equal(epoch(1, False)[1], np.eye(5)[rows])


def test_each_image_is_measured_once(images):
    calls = []

    def level(pixels):
        calls.append(1)
        return pixels[0, 0, :1]

    assert np.ravel(images.take([1, 0]).measured(("measurements", "level"), level)).tolist() == [
        50,
        10,
    ]
    assert np.ravel(images.measured(("measurements", "level"), level)).tolist() == LEVELS
    assert len(calls) == 4


def test_a_truncated_shard_is_named(images):
    [shard] = images.shards
    shard.write_bytes(shard.read_bytes()[:-30])
    with pytest.raises(UserError, match=f"{shard.parent} are damaged"):
        images.pixels()


@pytest.mark.parametrize("seed", range(10))
def test_an_epoch_shows_every_image_and_oversampling_evens_the_classes(seed):
    random = np.random.default_rng(seed)
    targets = random.choice([0, 1, 3], random.integers(20, 90), p=[0.7, 0.2, 0.1])
    rows = epoch_rows(targets, 8, False, seed)
    assert set(rows) == set(range(len(targets)))
    assert len(rows) % 8 == 0 and len(rows) < len(targets) + 8
    counts = np.unique(targets[epoch_rows(targets, 1, True, seed)], return_counts=True)[1]
    assert set(counts) == {np.bincount(targets).max()}


def test_class_weights_worked_example():
    np.testing.assert_allclose(class_weights(np.array([0, 0, 0, 2]), 3)[[0, 2]], [2 / 3, 2])

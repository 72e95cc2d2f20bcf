import collections
import dataclasses

import numpy as np
import pytest

from leukemia_tf.errors import UserError
from leukemia_tf.framing.frames import Framing
from leukemia_tf.methods import frozen_backbone, gru_bilstm
from leukemia_tf.methods.frozen_backbone import FrozenBackbone
from leukemia_tf.methods.registry import new_method
from leukemia_tf.models import recurrent
from leukemia_tf.models.backbones import build_backbone
from tests.methods.small_networks import (
    CLASSES,
    assert_stored_and_served_alike,
    fitted,
    reloaded,
    small_recipe,
    tinted_images,
)


@pytest.fixture(autouse=True)
def few_units(monkeypatch):
    monkeypatch.setattr(recurrent, "UNITS", 24)


@pytest.fixture
def work(monkeypatch, tmp_path):
    """Counts the backbones built, the frames that they see, and the recurrent trainings."""
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    counts = collections.Counter()

    def counted(function, name, amount=lambda *_: 1):
        def call(*arguments):
            counts[name] += amount(*arguments)
            return function(*arguments)

        return call

    extractor = frozen_backbone.extractor
    monkeypatch.setattr(
        frozen_backbone, "extractor", lambda n: counted(extractor(n), "frames", len)
    )
    monkeypatch.setattr(frozen_backbone, "build_backbone", counted(build_backbone, "built"))
    monkeypatch.setattr(gru_bilstm, "fit_network", counted(gru_bilstm.fit_network, "trained"))
    return counts


def recipe_of(**flags):
    return small_recipe(**{"method": "gru_bilstm", "image_size": 48} | flags)


@pytest.mark.slow
@pytest.mark.parametrize(("head", "sequence"), [("softmax", "rows"), ("svm", "pooled")])
def test_learns_and_is_stored_and_served_as_one_model(head, sequence, tmp_path):
    images, unseen = tinted_images(tmp_path), tinted_images(tmp_path, seed=1)
    recipe = recipe_of(head=head, sequence=sequence, epochs=15, learning_rate=3e-3)
    method, _ = fitted(tmp_path, images, images, recipe)
    assert (method.predict(unseen).logits.argmax(axis=1) == unseen.targets).all()
    assert_stored_and_served_alike(method, unseen, tmp_path)


@pytest.mark.slow
def test_other_folds_heads_and_recipes_do_not_run_the_backbone_again(work, tmp_path):
    images = tinted_images(tmp_path)
    first, second = images.take([*range(6), 0, 0]), images.take(range(6, 12))
    softmax, _ = fitted(tmp_path, first, second, recipe_of())
    assert work == {"built": 1, "frames": 12, "trained": 1}

    svm, _ = fitted(tmp_path, first, second, recipe_of(head="svm", name="another"))
    np.testing.assert_array_equal(svm.predict(images).embedding, softmax.predict(images).embedding)
    assert work["trained"] == 1

    fitted(tmp_path, second, first, recipe_of())
    fitted(tmp_path, first, second, recipe_of(), seed=1)
    relabelled = dataclasses.replace(first, targets=first.targets[::-1])
    fitted(tmp_path, relabelled, second, recipe_of())
    fitted(tmp_path, first, second, recipe_of(sequence="rows"))
    reloaded(svm, tmp_path / "stored").predict(images)
    assert work == {"built": 1, "frames": 12, "trained": 5}


def test_changed_weights_or_frames_never_meet_stale_features(tmp_path):
    path, images = tmp_path / "start.weights.h5", tinted_images(tmp_path, 2)
    body = build_backbone("mobilenetv2", 32, "none").layers[-1]
    recipe = recipe_of(backbone="mobilenetv2", weights=str(path), image_size=32)
    for level in (1.0, 2.0):
        body.get_layer("Conv_1_bn").beta.assign(np.full(1280, level))
        body.save_weights(path)
        frozen = FrozenBackbone.fetch(recipe, Framing(32))
        features = np.stack(list(frozen.store().tiles(images)))
        np.testing.assert_allclose(features, level, atol=1e-3)
    assert FrozenBackbone.fetch(recipe, Framing(32, "cell")).key != frozen.key


@pytest.mark.parametrize("sizes", ["[]", '{"features": [2, 512], "support_vectors": 1000000000}'])
def test_impossible_stored_sizes_are_refused(sizes, tmp_path):
    (tmp_path / "head.json").write_text(sizes)
    with pytest.raises(UserError, match=r"head\.json"):
        new_method(recipe_of(head="svm"), CLASSES).load(tmp_path)

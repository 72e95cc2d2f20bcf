import keras
import numpy as np
import pytest

from leukemia_tf.models.backbones import BACKBONES
from leukemia_tf.models.scaling import TORCH
from tests.methods.small_networks import (
    assert_stored_and_served_alike,
    fitted,
    small_recipe,
    tinted_images,
)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["alexnet", "squeezenet", "vgg16", "mobilenetv2"])
def test_trains_a_step_saves_reloads_and_exports(name, tmp_path):
    """The larger ones are of the same layers, and tests/models builds and runs each."""
    images = tinted_images(tmp_path, 6)
    recipe = small_recipe(backbone=name, image_size=max(BACKBONES[name][2], 32))
    method, fit = fitted(tmp_path, images, images, recipe)
    assert np.isfinite(fit.history[0]["loss"])
    assert method.network.get_layer("logits").bias.numpy().any()  # It starts at zero.
    assert_stored_and_served_alike(method, images, tmp_path)


@pytest.mark.slow
def test_three_snet_trains_saves_reloads_and_exports(tmp_path):
    images = tinted_images(tmp_path)
    method, fit = fitted(tmp_path, images, images, small_recipe(method="3snet", epochs=6))
    assert fit.history[-1]["loss"] < fit.history[0]["loss"] / 2
    assert_stored_and_served_alike(method, images, tmp_path)


@pytest.mark.parametrize("batch_norm", ["frozen", "trained"])
def test_fine_tuning_moves_batch_norm_only_if_asked(batch_norm, tmp_path, monkeypatch):
    convolution, normalisation = keras.layers.Conv2D(4, 3), keras.layers.BatchNormalization()
    body = keras.Sequential([keras.Input((32, 32, 3)), convolution, normalisation])
    monkeypatch.setitem(BACKBONES, "tiny", (lambda *_: body, TORCH, 32))
    kernel, statistics = convolution.kernel.numpy(), normalisation.get_weights()
    flags = {"epochs": 2, "head_epochs": 1, "schedule": "cosine", "batch_norm": batch_norm}
    images = tinted_images(tmp_path, 6)
    fitted(tmp_path, images, images, small_recipe(backbone="tiny", weights="imagenet", **flags))
    assert not np.array_equal(convolution.kernel, kernel)
    for before, after in zip(statistics, normalisation.get_weights(), strict=True):
        assert np.array_equal(before, after) == (batch_norm == "frozen")

import keras
import numpy as np
import pytest

from leukemia_tf.models.backbones import BACKBONES, build_backbone
from tests.methods.small_networks import (
    assert_stored_and_served_alike,
    fitted,
    small_recipe,
    tinted_images,
)


@pytest.mark.slow
@pytest.mark.parametrize("name", BACKBONES)
def test_trains_a_step_saves_reloads_and_exports(name, tmp_path):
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


@pytest.mark.slow
@pytest.mark.parametrize("batch_norm", ["frozen", "trained"])
def test_fine_tuning_moves_batch_norm_only_if_asked(batch_norm, tmp_path):
    path = tmp_path / "start.weights.h5"
    start = build_backbone("mobilenetv2", 32, "none").layers[-1]
    for variable in start.weights:
        if variable.name == "beta":  # Keeps the signal alive through random layers.
            variable.assign(np.ones(variable.shape))
    start.save_weights(path)
    recipe = small_recipe(
        backbone="mobilenetv2",
        weights=str(path),
        epochs=2,
        head_epochs=1,
        schedule="cosine",
        batch_norm=batch_norm,
    )
    images = tinted_images(tmp_path, 6)
    method, _ = fitted(tmp_path, images, images, recipe)
    end = method.network.get_layer("backbone").layers[-1]
    moved = {
        type(before)
        for before, after in zip(start.layers, end.layers, strict=True)
        if not all(map(np.array_equal, before.get_weights(), after.get_weights()))
    }
    assert keras.layers.Conv2D in moved
    assert (keras.layers.BatchNormalization in moved) == (batch_norm == "trained")

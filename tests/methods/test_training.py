import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

from leukemia_tf import UserError
from leukemia_tf.methods import training
from leukemia_tf.methods.contract import Context
from leukemia_tf.methods.hardware import precision
from leukemia_tf.methods.step import training_step
from leukemia_tf.models.classifier import classifier
from leukemia_tf.records.feed import Feed
from leukemia_tf.runs.recipes import TransferRecipe


def array_feed(inputs, targets):
    def batches(rows, batch_size, seed):
        return tf.data.Dataset.from_tensor_slices(inputs[rows]).batch(batch_size)

    return Feed(targets, batches)


INPUTS = np.random.default_rng(0).normal(size=(90, 4)).astype("float32")
TARGETS = (INPUTS[:, 0] > 0).astype(int)
TRAIN, VALIDATION = array_feed(INPUTS[:70], TARGETS[:70]), array_feed(INPUTS[70:], TARGETS[70:])
RECIPE = TransferRecipe(
    epochs=5, head_epochs=2, batch_size=16, learning_rate=0.05, batch_norm="trained"
)


def fit(folder, recipe=RECIPE, train=TRAIN, validation=VALIDATION):
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Dense(8), keras.layers.BatchNormalization(), keras.layers.Dropout(0.2)]
    backbone, inputs = keras.Sequential(layers), keras.Input((4,))
    network = classifier(inputs, backbone(inputs), 2, "tiny")
    history = training.fit_network(
        network, train, validation, recipe, Context("0", 1, folder), [backbone]
    )
    return network, history


@pytest.mark.parametrize(
    ("schedule", "epochs_done"), [("constant", 1), ("cosine", 2), ("cosine", 3)]
)
def test_an_interrupted_fit_resumes_to_the_same_weights(
    tmp_path, monkeypatch, schedule, epochs_done
):
    monkeypatch.setattr(training, "_CHECKPOINT_SECONDS", 0)
    recipe = dataclasses.replace(RECIPE, schedule=schedule)
    unbroken, history = fit(tmp_path / "unbroken", recipe)
    epochs = []

    def batches(*arguments):
        epochs.append(1)
        if len(epochs) == epochs_done + 1:
            raise KeyboardInterrupt
        return TRAIN.batches(*arguments)

    feed = dataclasses.replace(TRAIN, batches=batches)
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path, recipe, feed)
    resumed, resumed_history = fit(tmp_path, recipe, feed)
    assert len(epochs) == recipe.epochs + 1
    assert resumed_history == history
    for first, second in zip(unbroken.get_weights(), resumed.get_weights(), strict=True):
        np.testing.assert_array_equal(first, second)


def test_the_best_epoch_on_validation_is_kept(tmp_path):
    contrary = array_feed(INPUTS[70:], 1 - TARGETS[70:])
    network, history = fit(tmp_path, validation=contrary)
    losses = keras.losses.sparse_categorical_crossentropy(
        contrary.targets, network(INPUTS[70:])["logits"], from_logits=True
    )
    assert np.mean(losses) == pytest.approx(min(row["val_loss"] for row in history), rel=1e-4)
    assert np.mean(losses) < history[-1]["val_loss"]


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_learns_with_a_float32_head(tmp_path, policy):
    with precision(policy):
        network, history = fit(tmp_path)
    assert network(INPUTS)["logits"].dtype == "float32"
    assert history[-1]["val_accuracy"] >= 0.85
    assert list((tmp_path / "logs").glob("events.out.tfevents.*"))


def test_a_nan_loss_is_a_clear_error(tmp_path):
    with pytest.raises(UserError, match=r"NaN in epoch 1.*--learning_rate"):
        fit(tmp_path, train=array_feed(INPUTS * np.nan, TARGETS))


@pytest.mark.parametrize(("policy", "tolerance"), [("float32", 0.02), ("mixed_bfloat16", 0.25)])
def test_the_fused_optimiser_equals_keras_adam(tmp_path, monkeypatch, policy, tolerance):
    with precision(policy):
        fused, _ = fit(tmp_path)
        monkeypatch.setattr(training, "FusedAdam", keras.optimizers.Adam)
        stock, _ = fit(tmp_path)
    np.testing.assert_allclose(fused(INPUTS)["logits"], stock(INPUTS)["logits"], atol=tolerance)


@pytest.mark.parametrize("xla_takes_it", [True, False])
def test_a_compiled_step_learns_as_a_plain_one(xla_takes_it):
    def weights(compiled):
        keras.utils.set_random_seed(0)
        inputs = keras.Input((4,))
        through_text = keras.layers.Lambda(lambda x: tf.strings.to_number(tf.as_string(x)), (4,))
        hidden = keras.layers.Dense(8)(inputs if xla_takes_it else through_text(inputs))
        network = keras.Model(inputs, {"logits": keras.layers.Dense(2)(hidden)})
        step = training_step(network, training._optimizer(network, 0.1), len(INPUTS), compiled)
        for _ in range(3):
            step(INPUTS, tf.one_hot(TARGETS, 2))
        return np.concatenate([weight.ravel() for weight in network.get_weights()])

    np.testing.assert_allclose(weights(True), weights(False), atol=1e-4)

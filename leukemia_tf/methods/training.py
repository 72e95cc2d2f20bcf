"""The one training loop, for every network and every tf.distribute strategy."""

import dataclasses
import json
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from leukemia_tf import work
from leukemia_tf.errors import UserError
from leukemia_tf.methods.adam import FusedAdam
from leukemia_tf.methods.contract import Context
from leukemia_tf.methods.hardware import is_chief
from leukemia_tf.methods.kernels import quick_layers
from leukemia_tf.methods.replicas import share_batch_statistics
from leukemia_tf.methods.step import training_step
from leukemia_tf.records.feed import Feed, class_weights, epoch_rows, labelled
from leukemia_tf.runs.ownership import writing
from leukemia_tf.runs.settings import Augmented, FineTuned, Trained

CHECKPOINT = "checkpoint.npz"
# A checkpoint can be hundreds of megabytes, so short epochs do not each write one.
_CHECKPOINT_SECONDS = 30.0
# A new head on frozen features needs a far higher rate than fine-tuning does.
_HEAD_RATE = 1e-3
_WARM_UP_SHARE = 0.1
# Reading the loss makes a GPU wait for the host.
_STEPS_UNWATCHED = 50


@dataclasses.dataclass
class _Progress:
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    best: list[np.ndarray] = dataclasses.field(default_factory=list)


def fit_network(
    network: keras.Model,
    train: Feed,
    validation: Feed,
    recipe: Trained,
    context: Context,
    backbones: Sequence[keras.Layer] = (),
) -> list[dict[str, float]]:
    """Trains `network`, whose output holds "logits", in place, and returns a row an epoch.

    `backbones` are its pretrained parts: frozen for `head_epochs`, then fine-tuned. A checkpoint
    in the fold's folder is resumed, to the weights that an unbroken run would reach.
    """
    strategy = tf.distribute.get_strategy()
    batch_size, devices = recipe.batch_size, strategy.num_replicas_in_sync
    if batch_size < devices:
        raise UserError(f"--batch_size={batch_size} leaves some of the {devices} devices no image.")
    if devices > 1:
        share_batch_statistics(network)
    wanted = _class_targets(recipe, train.targets, network.output["logits"].shape[-1])
    mixup = isinstance(recipe, Augmented) and "mixup" in recipe.augment
    tuning = recipe if backbones and isinstance(recipe, FineTuned) else FineTuned()
    head_epochs = min(tuning.head_epochs, recipe.epochs - 1)
    seeds = np.random.default_rng(context.seed).integers(2**31, size=recipe.epochs).tolist()

    def rows_of(epoch: int) -> np.ndarray:
        return epoch_rows(train.targets, batch_size, recipe.balance == "oversample", seeds[epoch])

    steps = len(rows_of(0)) // batch_size
    checkpoint = context.folder / CHECKPOINT
    progress = _Progress(_stored_history(checkpoint))
    saved_at = time.monotonic()
    predict = tf.function(
        lambda inputs: network(inputs, training=False)["logits"],
        [tf.TensorSpec(network.input_shape)],
        autograph=False,
    )
    chief = is_chief(strategy)
    logs = str(context.folder / "logs")
    log = tf.summary.create_file_writer(logs) if chief else tf.summary.create_noop_writer()
    bar = work.progress(
        f"Fold {context.fold}",
        total=recipe.epochs * steps,
        initial=len(progress.history) * steps,
        unit="step",
        mininterval=1,
    )
    # On a CPU, XLA makes convolutions several times slower.
    compiled = bool(tf.config.list_physical_devices("GPU")) and not tf.distribute.has_strategy()
    optimizer = None
    with bar, log.as_default(), quick_layers(network):
        for epoch in range(len(progress.history), recipe.epochs):
            head_only = epoch < head_epochs
            if optimizer is None or epoch == head_epochs:
                resuming = optimizer is None and epoch > 0
                _freeze(backbones, head_only, tuning)
                rate = _rate(recipe, (recipe.epochs - head_epochs) * steps)
                optimizer = _optimizer(network, _HEAD_RATE if head_only else rate)
                step = training_step(network, optimizer, batch_size, compiled)
                if resuming:
                    _restore(
                        checkpoint, network, None if epoch == head_epochs else optimizer, progress
                    )

            rows = rows_of(epoch)
            totals = tf.zeros(2)
            batches = labelled(train, rows, batch_size, seeds[epoch], wanted, mixup)
            for number, (inputs, targets) in enumerate(batches, 1):
                totals += step(inputs, targets)
                is_due = number == steps or number % _STEPS_UNWATCHED == 0
                if is_due and not np.isfinite(totals[0]):
                    raise UserError(
                        f"Fold {context.fold}: the loss became NaN in epoch {epoch + 1}. Lower "
                        f"--learning_rate ({recipe.learning_rate}) or set --precision=float32."
                    )
                bar.update()

            row = dict(
                zip(("loss", "accuracy"), (totals.numpy() / len(rows)).tolist(), strict=True)
            )
            row |= _validate(predict, validation, batch_size)
            for name, value in row.items():
                tf.summary.scalar(name, value, step=epoch + 1)
            bar.set_postfix(epoch=epoch + 1, val_accuracy=f"{row['val_accuracy']:.3f}")
            if bar.disable and chief:
                shown = ", ".join(f"{name} {value:.3f}" for name, value in row.items())
                print(f"Fold {context.fold}, epoch {epoch + 1}: {shown}", flush=True)
            lowest = min((past["val_loss"] for past in progress.history), default=math.inf)
            if recipe.schedule == "constant" and row["val_loss"] < lowest:
                progress.best = network.get_weights()
            progress.history.append({"epoch": epoch + 1, **row})
            due = time.monotonic() - saved_at >= _CHECKPOINT_SECONDS
            if chief and due and epoch + 1 < recipe.epochs:
                _save(checkpoint, network, optimizer, progress)
                saved_at = time.monotonic()
    log.close()
    if progress.best:
        network.set_weights(progress.best)
    return progress.history


def _class_targets(recipe: Trained, targets: np.ndarray, classes: int) -> np.ndarray:
    """A row a class: the smoothed probabilities that it should get, times its weight."""
    smoothed = np.eye(classes) * (1 - recipe.label_smoothing) + recipe.label_smoothing / classes
    if recipe.balance != "weights":
        return smoothed
    return smoothed * class_weights(targets, classes)[:, None]


def _freeze(backbones: Sequence[keras.Layer], head_only: bool, recipe: FineTuned) -> None:
    """Keras runs batch norm that is not trainable on its stored statistics."""
    for backbone in backbones:
        backbone.trainable = not head_only
        if recipe.batch_norm == "frozen":
            for layer in backbone._flatten_layers():
                if isinstance(layer, keras.layers.BatchNormalization):
                    layer.trainable = False


def _rate(recipe: Trained, steps: int) -> float | keras.optimizers.schedules.LearningRateSchedule:
    if recipe.schedule == "constant":
        return recipe.learning_rate
    warm_up = math.ceil(_WARM_UP_SHARE * steps)
    return keras.optimizers.schedules.CosineDecay(
        recipe.learning_rate / warm_up,
        max(steps - warm_up, 1),
        warmup_target=recipe.learning_rate,
        warmup_steps=warm_up,
    )


def _optimizer(
    network: keras.Model, rate: float | keras.optimizers.schedules.LearningRateSchedule
) -> keras.Optimizer:
    optimizer = FusedAdam(rate)
    if keras.config.dtype_policy().name == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    optimizer.build(network.trainable_variables)
    return optimizer


def _validate(
    predict: Callable[[tf.Tensor], tf.Tensor], validation: Feed, batch_size: int
) -> dict[str, float]:
    targets = validation.targets
    batches = validation.batches(np.arange(len(targets)), batch_size, None)
    logits = np.concatenate([predict(inputs) for inputs in batches.prefetch(2)])
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)
    return {
        "val_loss": float(np.mean(losses)),
        "val_accuracy": float(np.mean(logits.argmax(-1) == targets)),
    }


def _save(
    path: Path, network: keras.Model, optimizer: keras.Optimizer, progress: _Progress
) -> None:
    # `variables`, unlike `weights`, includes the state of dropout's random numbers.
    parts = {"network": network.variables, "optimizer": optimizer.variables, "best": progress.best}
    arrays = {
        f"{part}_{index}": np.asarray(value)
        for part, values in parts.items()
        for index, value in enumerate(values)
    }
    with writing(path) as draft:
        np.savez(draft, allow_pickle=False, history=json.dumps(progress.history), **arrays)


def _stored_history(path: Path) -> list[dict[str, float]]:
    if not path.exists():
        return []
    with np.load(path) as stored:
        return json.loads(stored["history"].item())


def _restore(
    path: Path, network: keras.Model, optimizer: keras.Optimizer | None, progress: _Progress
) -> None:
    with np.load(path) as stored:
        for index, variable in enumerate(network.variables):
            variable.assign(stored[f"network_{index}"])
        for index, variable in enumerate(optimizer.variables if optimizer else ()):
            variable.assign(stored[f"optimizer_{index}"])
        kept = sum(name.startswith("best_") for name in stored.files)
        progress.best = [stored[f"best_{index}"] for index in range(kept)]

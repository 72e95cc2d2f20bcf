"""The GRU, BiLSTM, BiLSTM classifier of Mohammed et al. 2023, on a backbone's features."""

import keras
from keras import KerasTensor, layers, ops

from leukemia_tf.models.classifier import classifier

UNITS = 500
DROPOUT = 0.25


def recurrent_classifier(shape: tuple[int, int], sequence: str, classes: int) -> keras.Model:
    """From (batch, rows, channels) to logits, and the last BiLSTM's 1,000 values as embedding.

    `sequence` is "rows", a step a row, or "pooled", their mean as a single step.
    """
    rows = keras.Input(shape, dtype="float32", name="rows")
    if sequence == "pooled":
        x = one_step_gru(ops.mean(rows, axis=1), UNITS)
        for _ in range(2):
            x = layers.Dropout(DROPOUT)(one_step_bilstm(x, UNITS))
    else:
        # cuDNN's kernels would tie the SavedModel to a GPU.
        options = {"unroll": True, "use_cudnn": False}
        x = layers.GRU(UNITS, return_sequences=True, reset_after=False, **options)(rows)
        for every_step in (True, False):
            lstm = layers.LSTM(UNITS, return_sequences=every_step, **options)
            x = layers.Dropout(DROPOUT)(layers.Bidirectional(lstm)(x))
    return classifier(rows, x, classes, "recurrent_classifier")


# One step starts from a zero state. The recurrent kernels, the GRU's reset gate and the LSTM's
# forget gate then only ever multiply zeros, so they are left out: two thirds of the weights.


def one_step_gru(x: KerasTensor, units: int) -> KerasTensor:
    update, candidate = ops.split(layers.Dense(2 * units)(x), 2, axis=-1)
    return ops.sigmoid(-update) * ops.tanh(candidate)


def one_step_bilstm(x: KerasTensor, units: int) -> KerasTensor:
    """The two directions read the same step, so they are one LSTM of twice the width."""
    input_gate, candidate, output_gate = ops.split(layers.Dense(6 * units)(x), 3, axis=-1)
    return ops.sigmoid(output_gate) * ops.tanh(ops.sigmoid(input_gate) * ops.tanh(candidate))

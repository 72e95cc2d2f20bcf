"""Reads a stored network's weights."""

from pathlib import Path

import keras

from leukemia_tf.errors import UserError


def load_weights(network: keras.Model, path: Path) -> None:
    try:
        network.load_weights(path)
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: cannot be loaded: {str(error).splitlines()[0]}") from error

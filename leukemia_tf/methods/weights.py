"""Writes and reads a stored network's weights."""

import io
from pathlib import Path

import keras
from keras.src.saving import saving_lib

from leukemia_tf.errors import UserError


def save_weights(network: keras.Model, path: Path) -> None:
    """Keras's own file, made in memory: HDF5 crashes the process when a disk fills under it."""
    buffer = io.BytesIO()
    store = saving_lib.H5IOStore(buffer, mode="w")
    saving_lib._save_state(network, store, None, inner_path="", visited_saveables=set())
    store.close()
    path.write_bytes(buffer.getbuffer())


def load_weights(network: keras.Model, path: Path) -> None:
    try:
        network.load_weights(path)
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: cannot be loaded: {str(error).splitlines()[0]}") from error

"""The files that TF Serving needs beside a SavedModel."""

import os
from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf

from leukemia_tf.runs.ownership import write_bytes
from leukemia_tf.serving.client import MODEL_NAME, REST_PORT

WARMUP_FILE = "tf_serving_warmup_requests"

_BATCHING = """\
max_batch_size { value: 1024 }
enable_large_batch_splitting { value: true }
max_execution_batch_size { value: 32 }
batch_timeout_micros { value: 5000 }
max_enqueued_batches { value: 100 }
num_batch_threads { value: 2 }
"""
_COMPOSE = f"""\
# TF Serving has no authentication, so its ports are open to this machine only.
services:
  {MODEL_NAME}:
    image: tensorflow/serving:2.21.0
    environment:
      MODEL_NAME: {MODEL_NAME}
      # On a GPU, products stay float32.
      NVIDIA_TF32_OVERRIDE: "0"
    command:
      - --enable_batching
      - --batching_parameters_file=/models/{MODEL_NAME}/batching.config
    volumes:
      - .:/models/{MODEL_NAME}:ro
    ports:
      - 127.0.0.1:8500:8500
      - 127.0.0.1:8501:8501
"""


def write_server_files(folder: Path) -> None:
    """Writes batching.config and compose.yaml, unless the user already has their own."""
    for name, text in (("batching.config", _BATCHING), ("compose.yaml", _COMPOSE)):
        if not os.path.lexists(folder / name):
            write_bytes(folder / name, text.encode())


def curl_examples(by_patient: bool) -> dict[str, str]:
    """Commands for a POSIX shell, by purpose."""
    post = f"curl --data @- http://localhost:{REST_PORT}/v1/models/{MODEL_NAME}:predict"
    one = """'{"instances": [{"b64": "%s"}]}' "$(base64 < cell.jpg | tr -d '\\n')\""""
    examples = {"One cell": f"printf {one} | {post}"}
    if by_patient:
        cells = (
            """for f in patient/*.jpg; do base64 < "$f" | tr -d '\\n' | tr '+/' '-_'; echo; done"""
        )
        body = """'{"signature_name": "patient", "instances": ["%s"]}'"""
        examples["One patient"] = f'printf {body} "$({cells} | paste -sd, -)" | {post}'
    return examples


def write_warmup(version: Path, batches: Sequence[Sequence[bytes]]) -> None:
    """Writes the requests that the server replays before it takes any of its clients'."""
    (version / "assets.extra").mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(version / "assets.extra" / WARMUP_FILE)) as writer:
        for images in batches:
            writer.write(_prediction_log(images))


def _prediction_log(images: Sequence[bytes]) -> bytes:
    """A serialised tensorflow.serving.PredictionLog.

    Encoded here because the package that defines the message pins an older TensorFlow.
    """
    tensor = tf.make_tensor_proto(list(images), tf.string).SerializeToString()
    model_spec = _field(1, MODEL_NAME.encode()) + _field(3, b"serving_default")
    request = _field(1, model_spec) + _field(2, _field(1, b"image_bytes") + _field(2, tensor))
    return _field(6, _field(1, request))


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited protocol buffer field."""
    header, length = [number << 3 | 2], len(payload)
    while length >= 128:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + payload

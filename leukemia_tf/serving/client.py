"""A client for TF Serving's REST API. It imports no TensorFlow."""

import base64
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import requests

from leukemia_tf.errors import UserError

MODEL_NAME = "leukemia"
REST_PORT = 8501
# A batch of whole fields is sent early, so that a request stays well within a server's limits.
_MOST_BATCH_BYTES = 16 * 2**20


@dataclasses.dataclass(frozen=True)
class RemoteAnswers:
    """A row an image, in the order sent. The columns of `probabilities` are `classes`."""

    classes: tuple[str, ...]
    probabilities: np.ndarray
    labels: list[str]
    review: np.ndarray
    reasons: list[str]


def predict_remote(
    url: str, encoded: Iterable[bytes], batch_size: int = 32, timeout: float = 60.0
) -> RemoteAnswers:
    """Sends JPEG or PNG files to an exported model's `serving_default`.

    `encoded` is read a batch at a time. `timeout` is the seconds to wait for each reply.
    """
    if batch_size < 1 or timeout <= 0:
        raise UserError(f"The batch size ({batch_size}) and time-out ({timeout}) must be positive.")
    endpoint = predict_url(url)
    parts = []
    with requests.Session() as session:
        # Patients' images go to the named server and nowhere else: no proxy of the environment
        # for a server on this machine, and below, no redirect.
        session.trust_env = urlsplit(endpoint).hostname not in ("localhost", "127.0.0.1", "::1")
        for batch in _batches(encoded, batch_size):
            parts.append(_answers(_post(session, endpoint, batch, timeout), len(batch), endpoint))
            if parts[-1].classes != parts[0].classes:
                raise UserError(f"{endpoint}: the model's classes changed between two batches.")
    if not parts:
        raise UserError(f"There is no image to send to {endpoint}.")
    return RemoteAnswers(
        parts[0].classes,
        np.concatenate([part.probabilities for part in parts]),
        list(itertools.chain.from_iterable(part.labels for part in parts)),
        np.concatenate([part.review for part in parts]),
        list(itertools.chain.from_iterable(part.reasons for part in parts)),
    )


def predict_url(server: str) -> str:
    """The predict endpoint, from HOST, HOST:PORT or a model's URL."""
    try:
        parts = urlsplit(server if "://" in server else f"http://{server}")
        bare = "://" not in server and parts.port is None
    except ValueError as error:
        raise UserError(f"--server={server}: {error}.") from error
    path = parts.path.rstrip("/").removesuffix(":predict") or f"/v1/models/{MODEL_NAME}"
    if parts.scheme not in ("http", "https") or not parts.hostname or "/v1/models/" not in path:
        raise UserError(
            f"--server={server}: give HOST:PORT, or a URL like "
            f"http://localhost:{REST_PORT}/v1/models/{MODEL_NAME}."
        )
    netloc = f"{parts.netloc}:{REST_PORT}" if bare else parts.netloc
    return parts._replace(netloc=netloc, path=f"{path}:predict").geturl()


def _batches(encoded: Iterable[bytes], batch_size: int) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    for data in encoded:
        batch.append(data)
        if len(batch) == batch_size or sum(map(len, batch)) >= _MOST_BATCH_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch


def _post(
    session: requests.Session, endpoint: str, batch: list[bytes], timeout: float
) -> requests.Response:
    instances = [{"image_bytes": {"b64": base64.b64encode(data).decode()}} for data in batch]
    body: dict[str, Any] = {"signature_name": "serving_default", "instances": instances}
    try:
        reply = session.post(endpoint, json=body, timeout=timeout, allow_redirects=False)
    except requests.Timeout as error:
        raise UserError(f"{endpoint} did not answer within {timeout:g} s.") from error
    except requests.RequestException as error:
        raise UserError(
            f"{endpoint} cannot be reached ({type(error).__name__}). Is TF Serving running, and "
            f"is this its REST port (usually {REST_PORT}) and not its gRPC port?"
        ) from error
    if reply.status_code != 200:
        try:
            cause = str(reply.json()["error"])
        except (ValueError, KeyError, TypeError):
            cause = reply.reason
        raise UserError(f"{endpoint} answered {reply.status_code}: {cause[:500]!r}.")
    return reply


def _answers(reply: requests.Response, sent: int, endpoint: str) -> RemoteAnswers:
    try:
        rows: list[dict[str, Any]] = reply.json()["predictions"]
        answers = RemoteAnswers(
            tuple(map(str, rows[0]["classes"])),
            np.array([row["probabilities"] for row in rows], np.float32),
            [row["label"] for row in rows],
            np.array([row["review"] for row in rows], int),
            [row["reason"] for row in rows],
        )
        if answers.probabilities.shape != (sent, len(answers.classes)):
            raise ValueError(f"{sent} images got scores of shape {answers.probabilities.shape}")
        if not np.isfinite(answers.probabilities).all():
            raise ValueError("a probability is not finite")
        if not set(answers.labels) <= {*answers.classes, ""}:
            raise ValueError("a label is none of the classes")
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(
            f"{endpoint} did not answer like a model from `leukemia-tf export` ({error!r})."
        ) from error
    return answers

"""The client against a loopback double that speaks TF Serving's documented row format."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from leukemia_tf.errors import UserError
from leukemia_tf.serving.client import predict_remote, predict_url


def answer(data, **changes):
    """A model that scores an image by its first byte."""
    share = data[0] / 255
    return {
        "probabilities": [1 - share, share],
        "label": "blast" if share > 0.5 else "héalthy",
        "review": int(share == 0),
        "reason": "blank" * (share == 0),
        "classes": ["héalthy", "blast"],
    } | changes


class Double(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        images = [base64.b64decode(row["image_bytes"]["b64"]) for row in request["instances"]]
        self.server.received.append((request["signature_name"], images))
        if self.path == "/v1/models/leukemia:predict":
            status, body = self.server.reply(images)
        else:
            status, body = 404, {"error": "Servable not found for request: Latest(other)"}
        if status:
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Double) as double:
        double.received, double.address = [], f"127.0.0.1:{double.server_port}"
        double.reply = lambda images: (200, {"predictions": [answer(data) for data in images]})
        threading.Thread(target=double.serve_forever, args=(0.01,), daemon=True).start()
        yield double
        double.shutdown()


def test_images_go_in_batches_and_answers_keep_their_order(server):
    images = [bytes([value, 0xFF, 0xFE]) for value in (0, 255, 51, 204, 102)]
    answers = predict_remote(server.address, iter(images), batch_size=2)
    assert server.received == [("serving_default", images[at : at + 2]) for at in (0, 2, 4)]
    assert answers.classes == ("héalthy", "blast")
    np.testing.assert_allclose(answers.probabilities[:, 1], [0, 1, 0.2, 0.8, 0.4])
    assert answers.labels == ["héalthy", "blast", "héalthy", "blast", "héalthy"]
    assert (answers.review.tolist(), answers.reasons[0]) == ([1, 0, 0, 0, 0], "blank")


def test_large_images_go_in_smaller_batches(server):
    predict_remote(server.address, [bytes(9 * 2**20)] * 3)
    assert [len(images) for _, images in server.received] == [2, 1]


@pytest.mark.parametrize(
    ("given", "endpoint"),
    [
        ("localhost", "http://localhost:8501/v1/models/leukemia:predict"),
        ("[::1]:9000", "http://[::1]:9000/v1/models/leukemia:predict"),
        ("http://localhost:8501/v1/models/m/", "http://localhost:8501/v1/models/m:predict"),
        (
            "https://localhost/lab/v1/models/m/versions/2:predict",
            "https://localhost/lab/v1/models/m/versions/2:predict",
        ),
    ],
)
def test_ways_to_name_a_server(given, endpoint):
    assert predict_url(given) == endpoint


@pytest.mark.parametrize("given", ["", "ftp://localhost", "localhost:port", "localhost:1/other"])
def test_what_is_no_server_is_refused(given):
    with pytest.raises(UserError, match="--server="):
        predict_url(given)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (502, b"<html>", "502: 'Bad Gateway'"),
        (307, b"", "answered 307"),
        (200, b"<html>", "did not answer like"),
        (200, {"predictions": [[0.5, 0.5]]}, "did not answer like"),
        (200, {"predictions": [answer(b"a")] * 2}, "shape"),
        (200, {"predictions": [answer(b"a", probabilities=[np.nan, 0])]}, "not finite"),
        (None, None, "cannot be reached"),
    ],
)
def test_a_bad_reply_is_a_clear_error(server, status, body, message):
    server.reply = lambda _: (status, body)
    with pytest.raises(UserError, match=message):
        predict_remote(server.address, [b"a"])
    assert len(server.received) == 1


def test_the_servers_own_error_is_shown(server):
    with pytest.raises(UserError, match=r"404.*Servable not found"):
        predict_remote(f"{server.address}/v1/models/other", [b"a"])


def test_a_model_swapped_between_batches_is_noticed(server):
    server.reply = lambda x: (200, {"predictions": [answer(x[0], classes=["héalthy", str(x)])]})
    with pytest.raises(UserError, match="classes changed"):
        predict_remote(server.address, [b"a", b"b"], batch_size=1)


def test_a_silent_server_times_out(server):
    released = threading.Event()
    server.reply = lambda _: (released.wait() and None, None)
    try:
        with pytest.raises(UserError, match=r"within 0\.1 s"):
            predict_remote(server.address, [b"a"], timeout=0.1)
    finally:
        released.set()

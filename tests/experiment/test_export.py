import base64
import dataclasses
import http.server
import io
import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import yaml
from google.protobuf import empty_pb2, unknown_fields
from PIL import Image
from tensorflow.core.framework import tensor_pb2
from tensorflow.core.protobuf import saved_model_pb2

import leukemia_tf
from leukemia_tf.cli.main import main
from leukemia_tf.experiment.export import export, verify
from leukemia_tf.runs.folder import Run
from leukemia_tf.serving.saved_model import UNDECODABLE

C_LOADER = Path(__file__).parents[1] / "serving" / "c_loader.py"


@pytest.fixture(scope="module")
def model(trained_run):
    return leukemia_tf.load(trained_run)


@pytest.fixture(scope="module")
def exported(trained_run, model, tmp_path_factory):
    out = tmp_path_factory.mktemp("served")
    (out / "1").mkdir()
    (out / "batching.config").write_text("mine")
    return export(Run.open(trained_run), model, out)


@pytest.fixture(scope="module")
def served(exported):
    return tf.saved_model.load(str(exported))


def saved(pixels, kind):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="loads Linux's shared libraries")
def test_the_c_loader_gives_the_runs_own_predictions(trained_run, smears):
    folder = trained_run / "saved_model" / "1"
    stored = (folder / "saved_model.pb").read_bytes()
    assert b"PyFunc" not in stored
    signature = (
        saved_model_pb2.SavedModel.FromString(stored)
        .meta_graphs[0]
        .signature_def["serving_default"]
    )
    names = signature.inputs["image_bytes"].name, signature.outputs["probabilities"].name
    expected = Run.open(trained_run).predictions()
    files = [smears / image for image in expected["image"]]
    done = subprocess.run([sys.executable, C_LOADER, folder, *names, *files], capture_output=True)
    assert done.returncode == 0, done.stderr
    found = np.reshape(json.loads(done.stdout), (len(files), -1))
    np.testing.assert_allclose(found, expected.filter(regex="^p_"), atol=1e-4)


def test_one_batch_takes_mixed_sizes_and_flags_only_what_it_cannot_read(served, model, smears):
    pixels = leukemia_tf.read_image(smears / "blast/patient00/0.png")
    jpeg = saved(pixels, "JPEG")
    batch = [
        saved(pixels, "PNG"),
        saved(pixels, "TIFF"),
        saved(pixels[9:], "BMP"),
        jpeg[:900],
        jpeg,
    ]
    found = served.signatures["serving_default"](image_bytes=tf.constant(batch))
    expected = model.predict([pixels, pixels[9:], np.asarray(Image.open(io.BytesIO(jpeg)))])
    np.testing.assert_allclose(found["probabilities"][::2], expected.filter(regex="^p_"), atol=1e-4)
    assert found["review"].numpy()[1::2].tolist() == [1, 1]
    assert found["label"].numpy()[1::2].tolist() == [b"", b""]
    assert found["reason"][1] == UNDECODABLE
    assert [name.decode() for name in found["classes"][4].numpy()] == list(model.classes)

    from_pixels = served.signatures["pixels"](pixels=tf.constant(pixels[None]))
    np.testing.assert_allclose(
        from_pixels["probabilities"][0], found["probabilities"][0], atol=1e-5
    )


def test_export_adds_a_version_and_keeps_the_users_files(exported):
    assert exported.name == "2"
    assert exported.with_name("batching.config").read_text() == "mine"
    [service] = yaml.safe_load(exported.with_name("compose.yaml").read_text())["services"].values()
    assert [port.split(":")[0] for port in service["ports"]] == ["127.0.0.1"] * 2


def test_the_warm_up_requests_can_be_replayed(exported, served):
    def field(message, *path):
        for number in path:
            fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
            message = next(entry.data for entry in fields if entry.field_number == number)
        return message

    records = tf.data.TFRecordDataset(str(exported / "assets.extra/tf_serving_warmup_requests"))
    *_, log = records.as_numpy_iterator()
    # PredictionLog.predict_log.request, then model_spec.signature_name and the inputs map.
    request = field(log, 6, 1)
    tensor = tf.make_ndarray(tensor_pb2.TensorProto.FromString(field(request, 2, 2)))
    signature = served.signatures[field(request, 1, 3).decode()]
    labels = signature(**{field(request, 2, 1).decode(): tf.constant(tensor)})["label"].numpy()
    assert len(labels) == 6 and all(labels)


def test_verification_notices_a_different_model(exported, model, smears):
    colder = dataclasses.replace(model.decision, temperature=model.decision.temperature * 2)
    images = [(smears / "blast/patient00/0.png").read_bytes()]
    with pytest.raises(leukemia_tf.UserError, match="does not answer as the run does"):
        verify(exported, dataclasses.replace(model, decision=colder), images)


def test_predict_through_a_server_reads_tiff_and_answers_as_the_run(
    served, model, smears, tmp_path
):
    class StandIn(http.server.BaseHTTPRequestHandler):
        """TF Serving's REST row format, in front of the exported model."""

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            images = [base64.b64decode(row["image_bytes"]["b64"]) for row in request["instances"]]
            found = served.signatures["serving_default"](image_bytes=tf.constant(images))
            columns = {name: value.numpy().tolist() for name, value in found.items()}
            rows = [{name: columns[name][row] for name in columns} for row in range(len(images))]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"predictions": rows}, default=bytes.decode).encode())

    cells = shutil.copytree(smears / "neutrophil/patient01", tmp_path / "cells")
    Image.open(smears / "blast/patient01/0.png").save(cells / "blast.tif")
    with http.server.HTTPServer(("127.0.0.1", 0), StandIn) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        flags = [f"--server=127.0.0.1:{server.server_port}", f"--images={cells}"]
        status = main(["predict", *flags, f"--out={tmp_path / 'out'}"])
        server.shutdown()
    assert status == 0
    found, expected = Run.open(tmp_path / "out").predictions(), model.predict(cells)
    assert found["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(found.filter(regex="^p_"), expected.filter(regex="^p_"), atol=1e-4)

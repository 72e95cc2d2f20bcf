"""The default recipe, from patients' folders and diagnoses to an export that a colleague uses."""

import base64
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import save_file

import leukemia_tf
from leukemia_tf.catalogue.synthetic import write_patients
from leukemia_tf.cli.main import main
from leukemia_tf.methods import frozen_backbone
from leukemia_tf.methods.auto import Auto
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.predictions import TOO_FEW, UNLIKE_PATIENTS


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_patients(tmp_path_factory.mktemp("patients") / "data", patients=18, cells=12)


@pytest.fixture(scope="module")
def flags(data):
    """With a DINOv2 of random weights, under timm's names as DinoBloom has them."""
    random, width = np.random.default_rng(0), 64
    shapes = {"cls_token": (1, 1, width), "pos_embed": (1, 17, width)}
    layers = {"patch_embed.proj": (width, 3, 14, 14)}
    for block in (f"blocks.{number}" for number in range(3)):
        sizes = {"attn.qkv": (3, 1), "attn.proj": (1, 1), "mlp.fc1": (4, 1), "mlp.fc2": (1, 4)}
        layers |= {f"{block}.{name}": np.multiply(size, width) for name, size in sizes.items()}
        layers |= {f"{block}.norm{n}": (width,) for n in (1, 2)}
        shapes |= {f"{block}.ls{n}.gamma": (width,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    save_file(
        {k: np.float32(random.normal(0, 0.2, s)) for k, s in shapes.items()},
        data / "tiny.safetensors",
    )
    return {
        "images": data / "cells",
        "labels": data / "diagnoses.csv",
        "positive_class": "leukemia",
        "weights": data / "tiny.safetensors",
        "image_size": 112,
        "folds": 3,
    }


@pytest.fixture(scope="module")
def run(flags, tmp_path_factory):
    return Run.open(leukemia_tf.train(out=tmp_path_factory.mktemp("run"), **flags))


def test_the_patient_is_the_unit(run):
    patients, metrics = run.patients(), run.metrics()
    assert list(patients)[:11] == [
        "patient", "source", "label", "fold", "images", "predicted", "confidence",
        "review", "reason",
        "p_healthy", "p_leukemia",
    ]  # fmt: skip
    assert len(patients) == 18 and set(patients["images"]) == {12}
    right = (patients["label"] == patients["predicted"]).mean()
    assert metrics["patients"]["accuracy"]["value"] == pytest.approx(right)
    assert right >= 0.85 > metrics["accuracy"]["value"]
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert "of 18 held-out patients" in page and "Not fine-tuned" in page
    assert (run.path / "figures/patients_learned.svg").exists()


def test_other_folds_embed_nothing_and_no_fit_sees_a_test_patient(
    run, flags, tmp_path, monkeypatch
):
    learned, fit = {}, Auto.fit

    def spy(self, train, validation, context):
        learned[context.fold] = {*train.names, *validation.names}
        return fit(self, train, validation, context)

    monkeypatch.setattr(Auto, "fit", spy)
    monkeypatch.setattr(frozen_backbone, "extractor", lambda _: pytest.fail("embedded again"))
    other = flags | {"split_seed": 1, "seed": 1, "target_sensitivity": 0.9}
    again = Run.open(leukemia_tf.train(out=tmp_path, light=True, **other))
    for fold, tested in again.predictions().groupby("fold"):
        assert not set(tested["image"]) & learned[fold]
    assert again.optional("folds/0/pooling.json")["threshold"] > 0
    assert again.optional("folds/0/decision.json")["threshold"] is None


def test_a_new_patient_gets_an_answer_and_one_with_few_cells_a_flag(run, data, tmp_path):
    images = shutil.copytree(data / "new", tmp_path / "new")
    (images / "Patient_77").mkdir()
    shutil.copy(images / "Patient_18/0.png", images / "Patient_77")
    assert (
        main(["predict", f"--run={run.path}", f"--images={images}", f"--out={tmp_path / 'out'}"])
        == 0
    )
    ill, few = Run.open(tmp_path / "out").patients().to_dict("records")
    assert ill["predicted"] == "leukemia" and ill["low"] <= ill["confidence"] <= ill["high"]
    assert few["reason"] == TOO_FEW
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "of 18 held-out patients" in page and "cells agree" in page


def test_a_patient_without_the_usual_cells_is_flagged(run, data, tmp_path):
    blast = leukemia_tf.read_image(data / "new/Patient_18/1.png")
    assert leukemia_tf.load(run.path).predict_patient([blast] * 12)["reason"] == UNLIKE_PATIENTS
    cells = tmp_path / "new/Patient_77"
    cells.mkdir(parents=True)
    for copy in range(12):
        shutil.copy(data / "new/Patient_18/1.png", cells / f"{copy}.png")
    flags = [f"--run={run.path}", f"--images={cells.parent}", f"--out={tmp_path / 'out'}"]
    assert main(["predict", *flags]) == 0
    assert "1 of 1 patients are unlike" in (tmp_path / "out/report.html").read_text("utf-8")


def test_the_export_answers_for_a_patient_and_names_none(run, data, tmp_path):
    assert main(["export", f"--run={run.path}", f"--out={tmp_path}"]) == 0
    files = sorted((data / "new/Patient_18").iterdir())
    expected = leukemia_tf.load(run.path).predict_patient(files)
    assert leukemia_tf.load(tmp_path).predict_patient(files).equals(expected)
    cells = b",".join(base64.urlsafe_b64encode(file.read_bytes()) for file in files)
    served = tf.saved_model.load(str(tmp_path / "1"))
    found = served.signatures["patient"](cells=tf.constant([cells]))
    assert float(found["probabilities"][0, 1]) == pytest.approx(expected["p_leukemia"], abs=1e-3)
    assert found["reason"][0].numpy().decode() == expected["reason"]
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert b"Patient_0" not in path.read_bytes() and bytes(data) not in path.read_bytes(), path
    assert "curl" in (tmp_path / "1/model_card.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_fine_tuned_partner_is_stored_and_served_with_the_head(smears, tmp_path):
    if not try_to_load_from_cache("timm/resnet18.a1_in1k", "config.json"):
        pytest.skip("timm/resnet18.a1_in1k is not in the Hugging Face cache")
    small = {"backbone": "squeezenet", "weights": "none", "image_size": 64, "split": "holdout"}
    run = Run.open(leukemia_tf.train(smears, tmp_path, fine_tune="always", light=True, **small))
    assert "ResNet-18 was added" in json.dumps(run.optional("folds/0/fit.json"))
    expected = run.predictions()
    found = leukemia_tf.load(tmp_path).predict([smears / name for name in expected["image"]])
    np.testing.assert_allclose(found.filter(regex="^p_"), expected.filter(regex="^p_"), atol=1e-3)

"""Every shipped study, from its own flagfile to its tables, at toy size."""

import numpy as np
import pandas as pd
import pytest

from leukemia_tf.catalogue.synthetic import draw_smear
from leukemia_tf.cli.main import main
from leukemia_tf.experiment import loop
from leukemia_tf.methods.weights import save_weights
from leukemia_tf.models import backbones
from leukemia_tf.models.scaling import TORCH
from leukemia_tf.models.weight_files import weights_for
from tests.lab_files import load, save, write
from tests.methods.small_networks import tiny_body

pytestmark = pytest.mark.slow

LOOKS = ("blast", "lymphocyte", "neutrophil")
LAYOUTS = {
    "claro": [f"atlas/{name}/{{}}.png" for name in ("HBS", "ALL", "AML", "other")],
    "cnmc": ["all/UID_{}_1_1_all.bmp", "hem/UID_H{}_1_1_hem.bmp"],
    "lmu": [f"{name}/{name}_{{}}.png" for name in ("MYO", "NGS", "EBO")],
    "idb": ["img/Im{}_1.tif", "img/Im{}_0.tif"],
}
NETWORK = ["--epochs=1", "--image_size=32", "--precision=float32"]
STUDIES = {
    "claro": (
        "claro",
        [*NETWORK, "--split=holdout", "--dataset=leukemia_scenarios/all_hbs", "--backbone=alexnet"],
        ["--augment=none", "--members=alexnet+none,vgg16+none"],
    ),
    "mohammed": ("cnmc", [*NETWORK, "--split=holdout"], ["--backbone=googlenet"]),
    "3snet": ("lmu", [*NETWORK, "--split=holdout"], ["--channels=grey"]),
    "glcm": ("idb", ["--train_per_class=5"], ["--split_seed=0"]),
    "dasariraju": ("lmu", [], []),
    "protocols": (
        "cnmc",
        [*NETWORK, "--split=holdout", "--train_per_class=5"],
        ["--channels=grey"],
    ),
}


@pytest.fixture
def weights(tmp_path, monkeypatch):
    """A folder with a file for every backbone, each of which is now one small convolution."""
    (tmp_path / "weights").mkdir()
    for name in backbones.BACKBONES:
        monkeypatch.setitem(backbones.BACKBONES, name, (tiny_body, TORCH, 32))
        save_weights(tiny_body(32, "none"), tmp_path / f"weights/{name}.weights.h5")
    return tmp_path / "weights"


def study(name, tmp_path, weights):
    layout, size, narrowed = STUDIES[name]
    random = np.random.default_rng(0)
    for index, pattern in enumerate(LAYOUTS[layout]):
        for number in range(1, 11):
            save(tmp_path / "images" / pattern.format(number), draw_smear(LOOKS[index % 3], random))
    flags = [f"--weights={weights}"] if name in ("claro", "mohammed", "protocols") else []
    flags += [f"--images={tmp_path / 'images'}", f"--out={tmp_path / 'out'}"]
    return main(["study", f"--recipe=study_{name}", *size, *narrowed, *flags])


@pytest.mark.parametrize("name", STUDIES)
def test_a_shipped_study_runs_to_its_tables(name, tmp_path, weights, monkeypatch):
    monkeypatch.setattr(loop, "write_saved_model", lambda *_: None)  # Slow, and tested elsewhere.
    assert study(name, tmp_path, weights) == 0
    rows = pd.read_csv(tmp_path / "out/comparison.csv")
    assert rows["accuracy"].between(0, 1).all()
    assert rows["table"].nunique() == len(list((tmp_path / "out/tables").glob("table_*[0-9].csv")))


def test_missing_weights_stop_a_study_before_its_first_run(tmp_path, weights, capsys):
    (weights / "vgg16.weights.h5").unlink()
    assert study("claro", tmp_path, weights) == 2
    assert "leukemia-tf weights vgg16" in capsys.readouterr().err
    assert not (tmp_path / "out/runs").exists()


def test_weights_fetches_what_it_can_and_names_the_rest(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(backbones.BACKBONES, "vgg16", (lambda *_: tiny_body(32, "none"), TORCH, 32))
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert main(["weights", "alexnet", "vgg16", f"--out={tmp_path}"]) == 2
    assert "alexnet: only torchvision" in capsys.readouterr().err
    assert weights_for("VGG-16", str(tmp_path)) == str(tmp_path / "vgg16.weights.h5")


@pytest.mark.parametrize(
    ("backbone", "name"),
    [
        ("inceptionv3", "inception_v3_weights_tf_dim_ordering_tf_kernels_notop.h5"),
        ("squeezenet", "squeezenet1_1.safetensors"),
    ],
)
def test_weights_are_found_under_their_publishers_names(tmp_path, backbone, name):
    for each in (name, "alexnet.safetensors"):
        (tmp_path / each).touch()
    assert weights_for(backbone, str(tmp_path)) == str(tmp_path / name)


def test_dasarirajus_sample_caps_myeloblasts_and_mature_cells(tmp_path):
    counts = {"MYO": 510, "NGS": 400, "LYT": 210, "EBO": 5, "MYB": 2}
    write(tmp_path, *(f"{k}/{k}_{n}.png" for k, count in counts.items() for n in range(count)))
    table = load(tmp_path, "aml_lmu/sampled_immature_mature").table
    assert table.label.value_counts().to_dict() == {"mature": 600, "immature": 505}

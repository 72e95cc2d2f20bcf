"""Fixtures for every test: a private records folder, and the real images where present."""

import os
import tarfile
from pathlib import Path

import pytest

import leukemia_tf
from leukemia_tf.catalogue.synthetic import PATIENT_PATTERN, write_smears

ARCHIVES = Path(os.environ.get("LEUKEMIA_TF_TEST_DATA", Path(__file__).parents[2] / "shared/data"))


@pytest.fixture(scope="session", autouse=True)
def private_data_dir(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(tmp_path_factory.mktemp("tfds")))
        yield


@pytest.fixture(scope="session")
def real_images(tmp_path_factory):
    """`real_images("pbc")` unpacks that archive once and gives its folder, or skips the test."""
    root = tmp_path_factory.mktemp("real")

    def unpack(name):
        archive = ARCHIVES / f"{name}.tar.xz"
        if not archive.exists():
            pytest.skip(f"real images are absent: {archive}")
        if not (root / name).exists():
            with tarfile.open(archive) as tar:
                tar.extractall(root, filter="data")
        return root / name

    return unpack


@pytest.fixture(scope="session")
def smears(tmp_path_factory):
    """Synthetic smears: three classes, six patients, four cells of each class and patient."""
    return write_smears(tmp_path_factory.mktemp("smears"), patients=6, cells=4)


@pytest.fixture(scope="session")
def tiny(smears):
    """Flags of a 3SNet that trains on `smears` in seconds."""
    return {
        "images": smears,
        "recipe": "3snet",
        "patient_pattern": PATIENT_PATTERN,
        "positive_class": "blast",
        "split": "holdout",
        "channels": "grey",
        "image_size": 32,
        "epochs": 12,
        "batch_size": 8,
        "learning_rate": 1e-3,
    }


@pytest.fixture(scope="session")
def quick(tiny):
    """`tiny`, with a method that needs no training."""
    return {name: tiny[name] for name in ("images", "positive_class", "split")} | {"recipe": "glcm"}


@pytest.fixture(scope="session")
def trained_run(tiny, tmp_path_factory):
    """A finished run of `tiny`. Tests must not change it."""
    return leukemia_tf.train(out=tmp_path_factory.mktemp("run"), **tiny)

"""Fixtures for every test: a private records folder, and the real images where present."""

import os
import tarfile
from pathlib import Path

import pytest

import leukemia_tf  # noqa: F401  (quiets TensorFlow before any test imports it)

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

import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from leukemia_tf.errors import UserError
from leukemia_tf.experiment import measure as tool
from leukemia_tf.experiment.measure import measure
from leukemia_tf.features.measurement import NAMES
from leukemia_tf.runs.tables import read_csv, read_json
from tests.drawn_cells import add_cell, dice, photographed, slide


@pytest.fixture
def images(tmp_path):
    root = tmp_path / "images"
    (root / "a").mkdir(parents=True)
    pixels = slide()
    add_cell(pixels)
    Image.fromarray(photographed(pixels)).save(root / "a/1.bmp")
    Image.fromarray(slide()).save(root / "=<b>blank.png")
    return root


def test_features_masks_and_gallery(images, tmp_path):
    page = measure(images, tmp_path / "out").read_text()
    blank, cell = read_csv(tmp_path / "out/features.csv", NAMES).to_dict("records")
    mask = np.array(Image.open(tmp_path / "out/masks/a/1.bmp.png"))
    truth = add_cell(slide())
    assert set(np.unique(mask)) == {0, 128, 255}
    assert min(dice(mask > 0, truth.cell), dice(mask == 255, truth.nucleus)) > 0.95
    assert (cell["image"], cell["review"], cell["nucleus_area"]) == (
        "a/1.bmp",
        0,
        (mask == 255).sum(),
    )
    assert np.isfinite([cell[name] for name in NAMES]).all()

    assert (blank["review"], blank["reason"]) == (1, "no stained nucleus near the centre")
    assert np.isnan([blank[name] for name in NAMES]).all()
    assert "'=<b>" in (tmp_path / "out/features.csv").read_text()
    assert page.count("<img") == 2 and "<b>" not in page and "&lt;b&gt;blank" in page


def test_processes_give_the_same_as_threads(images, tmp_path, monkeypatch):
    measure(images, tmp_path / "threads")
    monkeypatch.setattr(tool, "_WORTH_PROCESSES", 0)
    measure(images, tmp_path / "processes")
    first, second = (
        (tmp_path / name / "features.csv").read_text() for name in ("threads", "processes")
    )
    assert first == second


def test_an_unreadable_file_stops_it_unless_skipped(images, tmp_path):
    (images / "broken.jpg").write_text("no image")
    with pytest.raises(UserError, match=r"--skip_bad.\n  broken\.jpg"):
        measure(images, tmp_path / "out")
    assert not (tmp_path / "out/masks").exists()
    measure(images, tmp_path / "out", skip_bad=True)
    assert read_json(tmp_path / "out/measure.json")["left_out"][0]["image"] == "broken.jpg"
    assert len(read_csv(tmp_path / "out/features.csv")) == 2


def test_measuring_again_replaces_only_its_own_results(images, tmp_path):
    measure(images, tmp_path / "out")
    measure(images / "=<b>blank.png", tmp_path / "out", segmenter="multiotsu")
    assert [path.name for path in (tmp_path / "out/masks").iterdir()] == ["=<b>blank.png.png"]
    with pytest.raises(UserError, match="is an input"):
        measure(tmp_path / "out/masks", tmp_path / "out")
    (tmp_path / "mine/masks").mkdir(parents=True)
    (tmp_path / "mine/masks/drawn.txt").write_text("mine")
    with pytest.raises(UserError, match="already holds masks"):
        measure(images, tmp_path / "mine")
    with pytest.raises(UserError, match="holds no image"):
        measure(tmp_path / "mine", tmp_path / "other")


def test_it_needs_no_tensorflow():
    code = "import sys, leukemia_tf.experiment.measure; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_longest_name_gets_a_mask(smears, tmp_path):
    (tmp_path / "cells").mkdir()
    shutil.copy(smears / "blast/patient00/0.png", tmp_path / "cells" / f"{'a' * 250}.png")
    measure(tmp_path / "cells", tmp_path / "out")
    assert len(list((tmp_path / "out/masks").iterdir())) == 1

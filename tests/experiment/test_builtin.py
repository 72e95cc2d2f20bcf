import numpy as np
import pytest
import skimage.data

import leukemia_tf
from leukemia_tf.cli.main import main
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import read_csv
from leukemia_tf.storage import SHIPPED


def test_the_shipped_weights_keep_to_their_sizes():
    assert (SHIPPED / "finder.npz").stat().st_size <= 2e6
    assert sum(path.stat().st_size for path in (SHIPPED / "builtin").rglob("*")) <= 10e6


def test_fields_are_counted_with_no_run_and_no_network(real_images, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert main(["predict", f"--images={real_images('lmu')}", "--fields", f"--out={tmp_path}"]) == 0
    cells = Run.open(tmp_path).predictions()
    blasts = cells[cells["predicted"] == "blast"]
    assert blasts["image"].str.contains("MYO").sum() >= 8 and blasts["review"].all()
    assert "possible blasts" in set(read_csv(tmp_path / "counts.csv")["class"])


@pytest.mark.parametrize(("lab", "floor"), [("jtsc", 0.75), ("cellavision2", 0.5)])
def test_it_keeps_its_score_in_labs_that_it_has_not_seen(real_images, tmp_path, lab, floor):
    flags = [f"--dataset={lab}", f"--images={real_images('wbc_masks')}", f"--out={tmp_path}"]
    assert main(["evaluate", "--run=builtin", *flags]) == 0
    assert Run.open(tmp_path).metrics()["accuracy"]["value"] > floor


def test_it_is_never_scored_on_what_it_learned_from(real_images, tmp_path, capsys):
    cells = real_images("bccd") / "cells"
    assert main(["evaluate", "--run=builtin", f"--images={cells}", f"--out={tmp_path}"]) == 2
    assert "nothing is left to score" in capsys.readouterr().err
    for flag in ("init_from", "backbone"):
        with pytest.raises(leukemia_tf.UserError, match="already learned from"):
            leukemia_tf.train(cells, tmp_path, **{flag: "builtin"})


def test_pictures_that_are_no_blood_are_flagged():
    random = np.random.default_rng(0)
    noise = [random.integers(0, 256, (side, side, 3), np.uint8) for side in (100, 200, 360)]
    blank = np.full((300, 300, 3), 220, np.uint8)
    assert leukemia_tf.load().predict([*noise, blank, skimage.data.astronaut()])["review"].all()


@pytest.mark.slow
def test_the_demo_ends_with_a_new_patients_answer(tmp_path):
    assert main(["demo", f"--out={tmp_path}"]) == 0
    assert Run.open(tmp_path / "new_patient").patients()["predicted"].tolist() == ["leukemia"]

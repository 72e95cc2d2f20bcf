"""Runs that a released version wrote, from synthetic smears. Every later version must open them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import leukemia_tf
from leukemia_tf.reports.run_report import write_report
from leukemia_tf.runs.folder import Run

STORED = sorted(path.parent for path in Path(__file__).parent.glob("stored/*/*/run.json"))


@pytest.mark.parametrize("run", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_run_gives_its_stored_answers_and_a_report(run, tmp_path):
    expected = Run.open(run).predictions()
    found = leukemia_tf.load(run).predict(
        [run.parent / "images" / name for name in expected["image"]]
    )
    np.testing.assert_allclose(found.filter(regex="^p_"), expected.filter(regex="^p_"), atol=2e-3)
    assert found["reason"].tolist() == expected["reason"].tolist()
    assert "synthetic" in write_report(shutil.copytree(run, tmp_path / "run")).read_text()


def test_a_newer_format_is_refused(tmp_path):
    info = json.loads((STORED[0] / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(info | {"format_version": 99}))
    with pytest.raises(leukemia_tf.UserError, match=r"format 99.*Upgrade"):
        leukemia_tf.load(tmp_path)

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from leukemia_tf.cli.main import main
from leukemia_tf.cli.tools import TOOLS
from leukemia_tf.runs.flagfiles import resolve
from leukemia_tf.runs.folder import Run

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("tool", TOOLS)
def test_help_comes_without_any_heavy_import(tool):
    command = [sys.executable, "-X", "importtime", ROOT / "tools" / f"{tool}.py", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--out" in done.stdout
    assert "absl" in done.stderr and "numpy" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("trian", "no tool 'trian'"),
        ("train --out=x", "--images is needed"),
        ("train --images=absent --out=x", "absent: no such folder"),
        ("train --images=. --out=x --epoch=3", "Did you mean: epochs"),
        ("train --images=. --out=x --split=random", "--split=random"),
        ("train --flagfile=absent.cfg", "absent.cfg"),
        ("train cells", "Unexpected 'cells'"),
        ("predict --images=. --out=x", "holds no images"),
        ("predict --run=absent --images=. --out=x", "absent is not a run"),
        ("export --run=. --out=x", "no run.json"),
    ],
)
def test_a_mistake_exits_2_with_one_message(arguments, named, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(arguments.split()) == 2
    assert named in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_flagfile_is_overridden_by_the_flags_after_it(tiny, tmp_path, capsys):
    arguments = [
        f"--flagfile={ROOT / 'configs/robust.cfg'}",
        "--method=glcm",
        "--split=holdout",
        "--distance=manhattan",
    ]
    assert main(["train", *arguments, f"--images={tiny['images']}", f"--out={tmp_path}"]) == 0
    printed = capsys.readouterr().out
    assert '"distance": "manhattan"' in (tmp_path / "run.json").read_text()
    assert not re.search("framed|views|resnet", (tmp_path / "report.html").read_text())
    assert printed.index("lymphocyte") < printed.index("balanced accuracy")
    assert "split by patient" in printed and printed.endswith(f"{tmp_path / 'report.html'}\n")
    assert main(["export", f"--run={tmp_path}", f"--out={tmp_path / 'served'}"]) == 2
    assert "`leukemia-tf predict` serves it" in capsys.readouterr().err


def test_a_study_varies_a_recipes_own_flag_and_compare_leaves_its_report_alone(tiny, tmp_path):
    flags = ["--recipe=glcm", "--grid=distance=euclidean|manhattan", "--split=holdout"]
    assert main(["study", *flags, f"--images={tiny['images']}", f"--out={tmp_path}"]) == 0
    runs = sorted(str(path) for path in (tmp_path / "runs").iterdir())
    assert [Run.open(run).flags["distance"] for run in runs] == ["euclidean", "manhattan"]
    assert main(["compare", *runs, f"--out={tmp_path}"]) == 2
    assert [main(["compare", *runs, f"--out={tmp_path / 'pair'}"]) for _ in range(2)] == [0, 0]


def test_help_lists_the_recipes_and_the_defaults_real_values(capsys):
    assert main(["train", "--help"]) == 0
    printed = capsys.readouterr().out
    assert "  morphology_cascade " in printed
    assert f"(default: '{resolve().recipe.backbone}')" in printed


def test_a_file_name_that_is_not_text_is_named(tmp_path, capsys):
    (tmp_path / "cells").mkdir()
    (tmp_path / "cells" / os.fsdecode(b"M\xfcller.png")).touch()
    assert main(["measure", f"--images={tmp_path / 'cells'}", f"--out={tmp_path / 'out'}"]) == 2
    assert "ller.png: the name is not UTF-8" in capsys.readouterr().err

"""No tool removes or replaces a file that it did not write."""

import json
import shutil

import numpy as np
import pytest

from leukemia_tf.catalogue.synthetic import write_smears
from leukemia_tf.cli.main import main
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.ownership import HOME

QUICK = ["--recipe=glcm", "--split=holdout"]
TOOLS = ["train", "evaluate", "predict", "measure", "audit", "compare", "study", "export"]


@pytest.fixture(scope="module")
def commands(smears, trained_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    lab = write_smears(folder / "lab", patients=1, cells=2, seed=5)
    rival = shutil.copytree(trained_run, folder / "rival")
    own, other, run = f"--images={smears}", f"--images={lab}", f"--run={trained_run}"
    return {
        "train": [*QUICK, own],
        "evaluate": [run, other, "--ids_per_source"],
        "predict": [run, other, "--explain"],
        "measure": [other],
        "audit": [other],
        "compare": [str(trained_run), str(rival)],
        "study": [*QUICK, own, "--grid=distance=euclidean|manhattan"],
        "export": [run],
    }


def files(folder):
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in names if HOME not in name.parts)


def plant(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    return path


@pytest.mark.parametrize("tool", TOOLS)
def test_a_foreign_file_survives_at_every_name_that_a_tool_writes(tool, commands, tmp_path):
    def run(out):
        return main([tool, *commands[tool], f"--out={out}"])

    assert run(tmp_path / "clean") == 0
    names = files(tmp_path / "clean")
    # TensorBoard names each log anew, export takes the next free version, and a study's runs are
    # trainings, which are tried above.
    guarded = [name for name in names if not {"logs", "runs"} & set(name.parts)]
    for number, name in enumerate([] if tool == "export" else guarded):
        out = tmp_path / f"fresh{number}"
        planted = plant(out / name)
        assert run(out) == 2, name
        assert (files(out), planted.read_text()) == ([name], "mine")

    random = np.random.default_rng(0)
    beside = sorted({name.with_name(own) for name in names for own in ("mine.txt", "99.jpg")})
    for number, pool in enumerate([beside, [*beside, *names]]):
        out = shutil.copytree(tmp_path / "clean", tmp_path / f"used{number}")
        chosen = [pool[at] for at in random.permutation(len(pool))[: len(pool) // 2]]
        planted = [plant(out / name) for name in chosen]
        assert run(out) in (0, 2)
        assert {path.read_text() for path in planted} == {"mine"}


def test_a_repeated_predict_replaces_its_own_files_and_keeps_the_users(commands, tmp_path):
    command = ["predict", *commands["predict"], f"--out={tmp_path}"]
    assert main(command) == 0
    mine = [plant(tmp_path / name) for name in ("figures/a.svg", "tables/a.csv", "folds/a.txt")]
    with_explanations = len(list(tmp_path.glob("pictures/*")))
    assert main(command[:3] + command[4:]) == 0
    assert all(path.exists() for path in mine)
    assert len(list(tmp_path.glob("pictures/*"))) == with_explanations - 6


def test_images_inside_out_outlive_a_failed_and_a_second_training(smears, tmp_path, capsys):
    broken = ["--method=transfer", "--weights=none", "--backbone=vgg16", "--image_size=16"]
    assert main(["train", *broken, f"--images={smears}", f"--out={tmp_path}"]) == 2
    images = shutil.copytree(smears, tmp_path / "pictures")
    assert main(["train", *QUICK, f"--images={images}", f"--out={tmp_path}"]) == 2
    assert "is an input" in capsys.readouterr().err
    assert files(images) == files(smears)


def test_a_released_run_resumes_on_the_split_that_it_began_with(smears, tmp_path, capsys):
    command = ["train", *QUICK, f"--images={smears}", f"--out={tmp_path}"]
    # Format 1 kept no ledger, and saw no patient in a folder's name.
    assert main([*command, "--patient_pattern=none", "--finder=thresholds"]) == 0
    run = Run.open(tmp_path)
    expected = run.predictions()
    old = {"format_version": 1, "flags": run.flags | {"patient_pattern": ""}}
    del old["flags"]["finder"]
    (tmp_path / "run.json").write_text(json.dumps(run.info | old))
    for name in (HOME, "tables", "figures", "pictures"):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
    for path in [*tmp_path.glob("*.*"), *tmp_path.rglob("COMPLETE")]:
        if path.name not in ("run.json", "splits.csv"):
            path.unlink()
    assert main(command) == 0
    assert run.predictions().equals(expected)
    assert "keeps the split that it began with" in capsys.readouterr().out

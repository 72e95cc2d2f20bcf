import pytest

from leukemia_tf.errors import UserError
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import write_json

INFO = {"format_version": 1, "kind": "train", "flags": {}, "classes": ["a", "b"], "folds": ["0"]}


def run_with(folder, **changes):
    write_json(INFO | changes, folder / "run.json")
    return Run.open(folder)


def test_the_last_fold_holds_the_model(tmp_path):
    run = run_with(tmp_path, folds=["0", "1", "final"])
    assert run.model_dir == tmp_path / "folds/final"
    assert not run.finished
    (tmp_path / "COMPLETE").touch()
    assert run.finished


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"format_version": "1"}, "not written by"),
        ({"folds": ["../.."]}, "folds"),
        ({"folds": ["0\n"]}, "folds"),
        ({"classes": ["a", "a"]}, "classes"),
        ({"kind": None}, "kind"),
    ],
)
def test_a_bad_run_is_refused(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        run_with(tmp_path, **changes)


def test_what_is_missing_is_explained(tmp_path):
    with pytest.raises(UserError, match="is not a run"):
        Run.open(tmp_path)
    with pytest.raises(UserError, match="--split=none"):
        run_with(tmp_path, flags={"split": "none"}).predictions()
    with pytest.raises(UserError, match="holds no model"):
        _ = run_with(tmp_path, kind="predict", folds=[]).model_dir
    (tmp_path / "predictions.csv").write_text("image,p_a\n")
    with pytest.raises(UserError, match="p_b"):
        run_with(tmp_path).predictions()

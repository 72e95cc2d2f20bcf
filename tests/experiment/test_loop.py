import json
import shutil

import numpy as np
import pytest
from PIL import Image

import leukemia_tf
from leukemia_tf import UserError
from leukemia_tf.methods.three_snet import ThreeSNet
from leukemia_tf.runs import output
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import read_csv


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_learns_and_holds_its_documented_files(trained_run):
    run = Run.open(trained_run)
    predictions, splits = run.predictions(), run.splits()
    assert list(predictions)[:8] == [
        "image", "label", "patient", "source", "fold", "predicted", "confidence", "review",
    ]  # fmt: skip
    assert set(predictions["image"]) == set(splits["image"][splits["outer"] == "0"])
    assert splits.groupby("patient")["inner_0"].nunique().max() == 1
    accuracy = run.optional("metrics.json")["accuracy"]["value"]
    assert accuracy == pytest.approx((predictions["predicted"] == predictions["label"]).mean())
    assert accuracy >= 0.8 and run.info["device"]
    for name in ("report.html", "audit.json", "saved_model/1/saved_model.pb", "folds/0/COMPLETE"):
        assert (trained_run / name).is_file()


def test_a_loaded_model_repeats_the_runs_predictions_without_its_saved_model(
    trained_run, smears, tmp_path
):
    copy = shutil.copytree(
        trained_run, tmp_path / "run", ignore=shutil.ignore_patterns("saved_model")
    )
    expected = Run.open(copy).predictions().set_index("image")
    found = leukemia_tf.load(copy).predict(smears).set_index("image").loc[expected.index]
    np.testing.assert_allclose(found.filter(regex="^p_"), expected.filter(regex="^p_"), atol=1e-5)
    assert found["review"].tolist() == expected["review"].tolist()


def test_the_same_command_changes_nothing_and_another_is_refused(trained_run, tiny):
    before = contents(trained_run)
    leukemia_tf.train(out=trained_run, **tiny)
    with pytest.raises(UserError, match=r"different run.*--epochs: 12 there, 3 now"):
        leukemia_tf.train(out=trained_run, **tiny | {"epochs": 3})
    with output.claim(trained_run, "train"), pytest.raises(UserError, match="another process"):
        leukemia_tf.train(out=trained_run, **tiny)
    assert contents(trained_run) == before


def test_a_changed_image_makes_it_a_different_run(trained_run, tiny, tmp_path):
    images = shutil.copytree(tiny["images"], tmp_path / "images")
    file = images / "blast/patient00/0.png"
    Image.open(file).rotate(30).save(file)
    with pytest.raises(UserError, match=r"different run.*images and labels"):
        leukemia_tf.train(out=trained_run, **tiny | {"images": images})


def test_a_failed_start_does_not_use_up_the_folder_and_the_users_files_stay(quick, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    broken = quick | {"method": "transfer", "weights": tmp_path / "absent.h5"}
    with pytest.raises(UserError, match=r"absent.h5"):
        leukemia_tf.train(out=tmp_path, light=True, **broken)
    leukemia_tf.train(out=tmp_path, light=True, **quick)
    assert Run.open(tmp_path).flags["method"] == "glcm"
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_folder_of_somebody_elses_results_is_refused(tiny, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(UserError, match=r"already holds report.html"):
        leukemia_tf.train(out=tmp_path, **tiny)


@pytest.mark.slow
def test_cross_validation_starts_afresh_and_nothing_fitted_sees_a_test_image(
    tiny, tmp_path, monkeypatch
):
    fitted, fit = {}, ThreeSNet.fit

    def spy(self, train, validation, context):
        assert not hasattr(self, "network")
        fitted[context.fold] = {*train.names, *validation.names}
        return fit(self, train, validation, context)

    monkeypatch.setattr(ThreeSNet, "fit", spy)
    flags = tiny | {"split": "cv", "folds": 2, "epochs": 1}
    predictions = Run.open(leukemia_tf.train(out=tmp_path, light=True, **flags)).predictions()
    assert predictions["image"].is_unique and set(predictions["image"]) == fitted["final"]
    assert len(predictions) == 72
    for fold, tested in predictions.groupby("fold"):
        assert not set(tested["image"]) & fitted[fold]


def test_the_threshold_reaches_the_target_on_inner_validation(quick, tmp_path):
    images = shutil.copytree(
        quick["images"], tmp_path / "two", ignore=shutil.ignore_patterns("neutrophil")
    )
    flags = quick | {
        "images": images,
        "target_sensitivity": 1,
        "patient_pattern": "none",
    }
    out = leukemia_tf.train(out=tmp_path / "run", light=True, **flags)
    validation = read_csv(out / "folds/0/validation.csv")
    diseased = validation[validation["label"] == "blast"]
    threshold = json.loads((out / "folds/0/decision.json").read_text())["threshold"]
    assert threshold == pytest.approx(diseased["p_blast"].min(), rel=1e-3)
    assert set(diseased["predicted"]) == {"blast"}
    assert set(validation["level"]) == {"image-level"}


def test_members_of_other_folds_are_refused(trained_run, quick, tmp_path):
    flags = quick | {"method": "ensemble", "members": [trained_run] * 3, "split_seed": 5}
    with pytest.raises(UserError, match="trained on other folds"):
        leukemia_tf.train(out=tmp_path, light=True, **flags)

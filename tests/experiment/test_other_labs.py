"""`evaluate` and `train --init_from`: the two ways in which a run meets another lab's images."""

import shutil

import numpy as np
import pytest
from PIL import Image

import leukemia_tf
from leukemia_tf.catalogue.synthetic import write_smears
from leukemia_tf.cli.main import main
from leukemia_tf.runs.folder import Run


@pytest.fixture
def other_lab(tmp_path):
    root = write_smears(tmp_path / "lab", patients=2, cells=3, seed=9)
    shutil.rmtree(root / "blast")
    for folder in list(root.glob("*/patient*")):
        folder.rename(folder.with_name(folder.name.replace("patient0", "patient9")))
    return root


def trained_on(run):
    splits = Run.open(run).splits()
    return splits["image"][
        (splits["inner_0"] == "train") & (splits["label"] == "lymphocyte")
    ].tolist()


def evaluate(run, images, out, *flags):
    return main(["evaluate", f"--run={run}", f"--images={images}", f"--out={out}", *flags])


def test_evaluate_maps_classes_and_leaves_out_what_training_saw(
    trained_run, smears, other_lab, tmp_path, capsys
):
    (other_lab / "neutrophil").rename(other_lab / "NGS")
    first, second = trained_on(trained_run)[:2]
    shutil.copy(smears / first, other_lab / "lymphocyte/copy.png")
    Image.open(smears / second).rotate(90).save(other_lab / "lymphocyte/turned.jpg", quality=95)

    assert evaluate(trained_run, other_lab, tmp_path / "out") == 2
    assert "--class_map=NGS=CLASS" in capsys.readouterr().err
    assert evaluate(trained_run, other_lab, tmp_path / "out", "--class_map=NGS=neutrophil") == 0
    result = Run.open(tmp_path / "out")
    left_out = {entry["image"] for entry in result.info["left_out"]}
    assert left_out == {"lymphocyte/copy.png", "lymphocyte/turned.jpg"}
    predictions = result.predictions()
    assert predictions["label"].value_counts().to_dict() == {"neutrophil": 6, "lymphocyte": 6}
    assert "p_blast" in predictions
    assert evaluate(trained_run, other_lab, tmp_path / "out", "--class_map=NGS=") == 2
    assert "image-level" in (tmp_path / "out/report.html").read_text()


def test_another_labs_patient_of_the_same_id_is_dropped_with_the_remedy(
    trained_run, tmp_path, capsys
):
    lab = write_smears(tmp_path / "lab", patients=7, cells=1, seed=9)
    assert evaluate(trained_run, lab, tmp_path / "out") == 0
    assert "--ids_per_source" in capsys.readouterr().out
    assert len(Run.open(tmp_path / "out").predictions()) == 6
    assert evaluate(trained_run, lab, tmp_path / "out", "--ids_per_source") == 0
    assert len(Run.open(tmp_path / "out").predictions()) == 21


def test_evaluate_never_writes_over_a_training(trained_run, other_lab, capsys):
    assert evaluate(trained_run, other_lab, trained_run) == 2
    assert "holds the output of `train`" in capsys.readouterr().err


def test_adapting_the_head_keeps_old_classes_adds_new_ones_and_exports(
    trained_run, smears, other_lab, tmp_path
):
    (other_lab / "neutrophil").rename(other_lab / "granulocyte")
    out = leukemia_tf.train(
        other_lab, tmp_path / "adapted", init_from=trained_run, split="none", light=True
    )
    model = leukemia_tf.load(out)
    assert model.classes == ("blast", "granulocyte", "lymphocyte", "neutrophil")
    for folder in (smears / "blast", other_lab / "granulocyte"):
        assert (model.predict(folder)["predicted"] == folder.name).mean() > 0.8
    assert main(["export", f"--run={out}", f"--out={tmp_path / 'served'}"]) == 0


def test_fine_tuning_starts_from_the_parent_and_remembers_its_images(
    trained_run, smears, other_lab, tmp_path
):
    out = leukemia_tf.train(
        other_lab,
        tmp_path / "adapted",
        init_from=trained_run,
        split="none",
        epochs=1,
        learning_rate=0,
        light=True,
    )
    parent, child = (leukemia_tf.load(run).method.network for run in (trained_run, out))
    kernels = [network.get_layer("logits").get_weights()[0] for network in (parent, child)]
    np.testing.assert_array_equal(kernels[1], kernels[0][:, 1:])
    np.testing.assert_array_equal(child.get_weights()[0], parent.get_weights()[0])

    assert evaluate(out, smears, tmp_path / "scored", "--class_map=blast=") == 0
    assert not set(Run.open(tmp_path / "scored").predictions()["image"]) & set(
        trained_on(trained_run)
    )


def test_adaptation_refuses_to_test_on_the_parents_images_or_to_change_its_shape(
    trained_run, smears, tmp_path
):
    with pytest.raises(leukemia_tf.UserError, match="already learned from"):
        leukemia_tf.train(smears, tmp_path, init_from=trained_run)
    with pytest.raises(leukemia_tf.UserError, match="--image_size=32"):
        leukemia_tf.train(smears, tmp_path, init_from=trained_run, image_size=64)

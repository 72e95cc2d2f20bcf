import dataclasses
import shutil

import cv2
import numpy as np
import pytest

from leukemia_tf import read_image
from leukemia_tf.evaluation.audit import audit
from tests.lab_files import invented, load, save


def alarms(result):
    return [finding["text"] for finding in result["findings"] if finding["severity"] == "alarm"]


@pytest.mark.parametrize("cue", ["source", "size_and_format", "border"])
def test_each_shortcut_raises_its_own_alarm(cue):
    label = np.array(list("aaab") * 40)
    borders = np.random.default_rng(0).normal(size=(160, 9))
    columns = {
        "source": {"source": np.where(label == "a", "north", "south")},
        "size_and_format": {"width": np.where(label == "a", 1712, 2592)},
        "border": {"borders": borders + 5 * (label == "a")[:, None]},
    }
    result = audit(invented(label, **({"borders": borders} | columns[cue])))
    assert [name for name, found in result["shortcuts"].items() if found["alarm"]] == [cue]
    assert result["shortcuts"][cue]["balanced_accuracy"] == pytest.approx(1, abs=0.02)
    assert result["shortcuts"][cue]["chance"] == 0.5
    assert len(alarms(result)) == 1


def test_recognising_a_patient_is_no_shortcut():
    for seed in range(10):
        patient = np.repeat(np.arange(16), 15)
        stains = np.random.default_rng(seed).normal(size=(16, 9))[patient]
        catalogue = invented((patient % 2).astype(str), stains, patient=patient.astype(str))
        assert alarms(audit(catalogue)) == []


def test_one_class_is_counted_but_not_tested():
    result = audit(invented(["a"] * 4, patient=list("1122")))
    assert result["classes"] == {"a": {"images": 4, "patients": 2, "groups": 2}}
    assert result["shortcuts"] == {}
    assert "No shortcut was tested" in result["findings"][0]["text"]


def test_pbc_holds_one_image_with_two_labels(real_images):
    result = audit(load(real_images("pbc"), "pbc"))
    [conflict] = result["conflicting_labels"]
    assert [name.split("/")[-1] for name in conflict] == ["EO_225902.jpg", "BNE_191112.jpg"]
    assert conflict in result["duplicates"]
    assert [entry["image"] for entry in result["left_out"]] == conflict


def test_a_scenario_of_one_class_a_source(real_images, tmp_path):
    blasts = real_images("cnmc") / "C-NMC_Leukemia/training_data/fold_2/all"
    shutil.copytree(blasts, tmp_path / "sn_am/ALL")
    shutil.copytree(real_images("lmu_jpeg") / "MYO", tmp_path / "ash/AML")
    shutil.copytree(real_images("wbc_masks"), tmp_path / "jtsc")
    catalogue = load(tmp_path, "leukemia_scenarios/all_aml_hbs")
    assert alarms(audit(catalogue))[0].startswith("Source alone predicts the label: 100%")
    for seed in range(5):
        labels = np.random.default_rng(seed).permutation(catalogue.table.label.to_numpy())
        shuffled = dataclasses.replace(catalogue, table=catalogue.table.assign(label=labels))
        assert alarms(audit(shuffled)) == []


@pytest.mark.parametrize("mark", ["bar", "arrow", "text", "none"])
def test_a_mark_anywhere_in_one_class_of_several_raises_an_alarm(real_images, tmp_path, mark):
    random = np.random.default_rng(0)
    cells = sorted(real_images("pbc").rglob("LY_*.jpg"))[:180]
    for number, cell in enumerate(cells):
        pixels, (x, y) = read_image(cell), random.integers(40, 260, 2).tolist()
        if number % 6 == 0 and mark == "bar":
            cv2.rectangle(pixels, (x, y), (x + 50, y + 4), (0, 0, 0), -1)
        elif number % 6 == 0 and mark == "arrow":
            cv2.arrowedLine(pixels, (x, y), (x + 30, y + 30), (255, 0, 0), 2, cv2.LINE_AA)
        elif number % 6 == 0 and mark == "text":
            cv2.putText(pixels, "x100", (x, y), 0, 0.6, (0, 0, 0), 1, cv2.LINE_AA)
        save(tmp_path / f"class{number % 6}/{number}.jpg", pixels, quality=90)
    found = audit(load(tmp_path))["shortcuts"]["marks"]
    assert found["gives_away"] == ([] if mark == "none" else ["class0"])
    assert found["alarm"] == (mark != "none")

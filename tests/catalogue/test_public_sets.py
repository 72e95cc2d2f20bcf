import numpy as np
import pandas as pd
import pytest

from leukemia_tf import UserError
from leukemia_tf.catalogue.images import read_image
from leukemia_tf.catalogue.listing import Tree, find_images
from leukemia_tf.catalogue.public_sets import read_cnmc
from leukemia_tf.catalogue.readers import DATASETS
from leukemia_tf.catalogue.scenarios import SOURCES
from leukemia_tf.catalogue.spec import SplitSpec
from leukemia_tf.catalogue.splits import make_folds
from leukemia_tf.evaluation.audit import audit
from tests.lab_files import causes, column, invented, load, picture, save, write


@pytest.mark.parametrize(
    ("config", "labels", "positive"),
    [
        ("", ["EBO", "KSC", "MYB", "NGS"], ""),
        ("/immature_mature", ["immature", "immature", "mature"], "immature"),
        ("/immature_types", ["EBO"], ""),
        ("/cascade", ["EBO", "other_immature", "mature"], ""),
    ],
)
def test_aml_lmu_configs(tmp_path, config, labels, positive):
    write(tmp_path, *(f"PKG - AML/{c}/{c}_0001.tiff" for c in ("EBO", "KSC", "MYB", "NGS")))
    catalogue = load(tmp_path, f"aml_lmu{config}")
    assert (catalogue.table.label.tolist(), catalogue.positive_class) == (labels, positive)
    assert len(catalogue.left_out) == 4 - len(labels)
    assert "found 4 of the 18,365" in catalogue.notes[0]


def test_pbc_cascade(tmp_path):
    names = ["erythroblast/ERB_1", "ig/IG_2", "ig/MMY_3", "neutrophil/SNE_4", "platelet/PLATELET_5"]
    catalogue = load(write(tmp_path, *(f"{name}.jpg" for name in names)), "pbc/cascade")
    assert catalogue.table.label.tolist() == ["erythroblast", "MMY", "mature"]
    assert set(causes(catalogue)) == {"ig/IG_2.jpg", "platelet/PLATELET_5.jpg"}


def test_cnmc_patients_and_official_splits(tmp_path):
    prelim = "validation_data/C-NMC_test_prelim_phase_data"
    train = [
        "fold_0/fold_0/all/UID_11_1_1_all",
        "fold_1/hem/UID_H11_1_1_hem",
        "fold_1/hem/UID_h11_2_1_hem",
    ]
    others = [f"{prelim}/1", "testing_data/C-NMC_test_final_phase_data/1"]
    write(tmp_path, *(f"{name}.bmp" for name in train + others))
    with pytest.raises(UserError, match=r"no label in .*labels\.csv"):
        load(tmp_path, "cnmc")
    (tmp_path / prelim / "C-NMC_test_prelim_phase_data_labels.csv").write_text(
        "Patient_ID,new_names,labels\nUID_57_29_1_all.bmp,1.bmp,1\n"
    )
    catalogue = load(tmp_path, "cnmc")
    assert catalogue.table.patient.tolist() == ["11", "H11", "H11", "57"]
    assert catalogue.table.official.tolist() == ["fold_0", "fold_1", "fold_1", "test"]
    assert catalogue.table.label.tolist() == ["all", "hem", "hem", "all"]
    assert (catalogue.positive_class, len(catalogue.left_out)) == ("all", 1)


def test_the_whole_of_cnmc_by_its_index(real_images):
    root = real_images("cnmc")
    index = pd.read_csv(root / "full_file_index.csv", index_col="path")
    entries = read_cnmc(Tree(root, sorted(index.index)), "").entries
    assert len(entries) == 12_528
    columns = {key: [getattr(e, key) for e in entries] for key in ("label", "patient", "official")}
    catalogue = invented(hash=index.sha256[[e.file for e in entries]].tolist(), **columns)

    found = audit(catalogue)
    assert len(found["duplicates"]) == 104
    assert len(found["duplicates_across_patients"]) == 99
    assert len(found["duplicates_across_official_splits"]) == 94
    for split in ("cv", "holdout", "official"):
        for fold in make_folds(catalogue, SplitSpec(split)):
            parts = [
                catalogue.table.iloc[rows] for rows in (fold.train, fold.validation, fold.test)
            ]
            for key in ("patient", "hash"):
                assert sum(part[key].nunique() for part in parts) == pd.concat(parts)[key].nunique()


@pytest.mark.parametrize(
    ("archive", "dataset", "images", "classes"),
    [
        ("lmu", "aml_lmu", 50, 5),
        ("lmu_jpeg", "aml_lmu", 600, 2),
        ("cnmc", "cnmc", 215, 2),
        ("wbc_masks", "jtsc", 150, 5),
    ],
)
def test_real_copies(real_images, archive, dataset, images, classes):
    catalogue = load(real_images(archive), dataset)
    assert (len(catalogue.table), len(catalogue.classes)) == (images, classes)
    assert all("not a JPEG" in entry["cause"] for entry in catalogue.left_out)


def test_masked_cells_take_the_label_of_their_unpadded_id(tmp_path):
    write(tmp_path, "Dataset 2/010.bmp", "Dataset 2/010.png", "Dataset 1/010.bmp")
    (tmp_path / "Class Labels of Dataset 2.csv").write_text("image ID,class\n1,2\n10,4\n")
    assert column(load(tmp_path, "cellavision2"), "label") == {"Dataset 2/010.bmp": "eosinophil"}
    assert column(load(tmp_path / "Dataset 2", "cellavision2"), "label") == {
        "010.bmp": "eosinophil"
    }


@pytest.mark.parametrize("name", DATASETS)
def test_an_empty_folder_is_told_the_layout(tmp_path, name):
    with pytest.raises(UserError) as refusal:
        load(tmp_path, name)
    assert DATASETS[name].layout in str(refusal.value)
    assert DATASETS[name].homepage in str(refusal.value)


def test_the_listed_sources_add_up_to_the_published_totals():
    assert np.sum(list(SOURCES.values()), axis=0).tolist() == [1434, 881, 978, 243]


@pytest.mark.parametrize(
    ("config", "labels", "positive"),
    [
        ("all_aml_hbs_other", ["AML", "HBS", "HBS", "ALL", "other"], ""),
        ("all_aml_hbs", ["AML", "HBS", "HBS", "ALL"], ""),
        ("leukemia_hbs", ["leukemia", "HBS", "HBS", "leukemia", "leukemia"], "leukemia"),
        ("all_hbs", ["HBS", "HBS", "ALL"], "ALL"),
        ("aml_hbs", ["AML", "HBS", "HBS"], "AML"),
    ],
)
def test_scenarios(tmp_path, config, labels, positive):
    write(tmp_path, "ASH/aml/1.jpg", "SN-AM/ALL/1.png", "ufg/Other/1.jpg")
    write(tmp_path, "JTSC/Dataset 1/001.bmp", "JTSC/Dataset 1/001.png")
    write(tmp_path, "LISC/Main Dataset/baso/1.bmp", "LISC/Ground Truth Segmentation/baso/1.bmp")
    catalogue = load(tmp_path, f"leukemia_scenarios/{config}")
    assert (catalogue.table.label.tolist(), catalogue.positive_class) == (labels, positive)
    assert len(catalogue.left_out) == 5 - len(labels)
    assert "sn_am: found 1 of 30 ALL listed." in catalogue.notes
    assert any(note.startswith("Found 5 of the 18") for note in catalogue.notes)


def assert_cells_share_their_fields_groups(root, fields):
    for number, field in enumerate(fields):
        stored = read_image(save(root / f"ALL_IDB1/im/Im{number:03}_1.jpg", field, quality=92))
        cell = stored[37 + number : 294 + number, 101:358]
        save(root / f"ALL_IDB2/img/Im{100 + number}_1.tif", cell)
    (root / "ALL_IDB1/im/Im000_1.jpg").unlink()
    catalogue = load(root, "leukemia_scenarios")
    group = column(catalogue, "group")
    for number in range(1, len(fields)):
        assert (
            group[f"ALL_IDB2/img/Im{100 + number}_1.tif"]
            == group[f"ALL_IDB1/im/Im{number:03}_1.jpg"]
        )
    assert len(set(group.values())) == len(fields)
    assert any("Not located: ALL_IDB2/img/Im100_1.tif." in note for note in catalogue.notes)


def test_all_idb2_cells_are_located_in_drawn_fields(tmp_path):
    assert_cells_share_their_fields_groups(tmp_path, [picture(n, 400, 500) for n in range(4)])


def test_all_idb2_cells_are_located_in_real_fields(tmp_path, real_images):
    fields = find_images(real_images("bccd") / "JPEGImages")[::9]
    assert_cells_share_their_fields_groups(tmp_path, [read_image(path) for path in fields])


def test_blasts_are_cut_at_their_points_and_stay_with_their_field(tmp_path):
    field = read_image(save(tmp_path / "all_idb1/im/Im001_1.jpg", picture(1, 400, 600)))
    save(tmp_path / "all_idb1/im/Im002_0.jpg", picture(2, 400, 600))
    (tmp_path / "all_idb1/xyc").mkdir()
    (tmp_path / "all_idb1/xyc/Im001_1.xyc").write_text("300\t200\r\n590\t10\r\n")
    (tmp_path / "all_idb1/xyc/Im002_0.xyc").write_text("")
    catalogue = load(tmp_path, "leukemia_scenarios/all_hbs")
    assert catalogue.table.source.tolist() == ["all_idb1", *["all_idb1_crops"] * 2, "all_idb1"]
    assert catalogue.table.group.tolist() == ["g0", "g0", "g0", "g1"]
    np.testing.assert_array_equal(catalogue.pixels(1), field[72:329, 172:429])
    np.testing.assert_array_equal(catalogue.pixels(2), field[:257, -257:])
    assert load(tmp_path, "all_idb1").table.label.tolist() == ["ALL", "HBS"]

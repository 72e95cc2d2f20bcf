import os
import zipfile

import numpy as np
import openpyxl
import pytest
from PIL import Image

from leukemia_tf import UserError
from leukemia_tf.catalogue import survey
from leukemia_tf.catalogue.patient_paths import patient_of
from tests.lab_files import causes, column, load, picture, save, write

SHEETS = {
    "plain": "image,label,patient\na/1.png,NA,007\na/é.png,ALL,7\nb/1.png,ALL,7\n",
    "excel": "\ufeffLabels 2024;;\r\n\r\nPatient ID;LABEL;Image\r\n007;NA;a\\1.png\r\n;;\r\n"
    '"7";"ALL";"a\\é.png"\r\n7; ALL ;b\\1.png\r\n',
    "tabs": "FileName\tClass\tSubject\na/1\tNA\t007\ne\u0301\tALL\t7\n./B/1.PNG\tALL\t7",
    "moved": "image,label,patient\nC:\\smears\\a\\1.png,NA,007\n/old/a/é.png,ALL,7\n"
    "image,label,patient\nb/1.png,ALL,7\nb/1.png,ALL,7\n",
}


@pytest.fixture
def lab(tmp_path):
    return write(tmp_path / "images", "a/1.png", "a/é.png", "b/1.png")


def with_sheet(root, text, **flags):
    (root.parent / "labels.csv").write_text(text, encoding="utf-8", newline="")
    return load(root, labels=str(root.parent / "labels.csv"), **flags)


def assert_is_the_lab(catalogue):
    assert column(catalogue, "label") == {"a/1.png": "NA", "a/é.png": "ALL", "b/1.png": "ALL"}
    assert catalogue.table.patient.tolist() == ["007", "7", "7"]
    assert catalogue.table.group.tolist() == ["g0", "g0", "g0"]
    assert (catalogue.level, catalogue.left_out) == ("patient-level", [])


@pytest.mark.parametrize("style", SHEETS)
def test_sheets_as_people_save_them(lab, style):
    assert_is_the_lab(with_sheet(lab, SHEETS[style]))


def test_a_workbook_is_read_as_it_is_shown(lab, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet()
    rows = [["a/1.png", "NA", 7], [], ["é.png", "ALL", 7.0], ["b/1", "ALL", "7"]]
    for row in [["Smears"], ["Image", "Label", "Patient"], *rows]:
        sheet.append(row)
    sheet["C3"].number_format = "000"
    book.save(tmp_path / "labels.xlsx")
    assert_is_the_lab(load(lab, labels=str(tmp_path / "labels.xlsx")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("name,kind\na/1.png,x", "columns image and label, or .*Found: name, kind"),
        ("image,label,label\na/1.png,x,y", "two columns"),
        ("image,label\n", "No row"),
        ("image,label\n1.png,x\né.png,y", "row 2: '1.png' fits a/1.png, b/1.png"),
        ("image,label\nc/1.png,x\né.png,y", "row 2: 'c/1.png' is no image file"),
        ("image,label\na/1.png,x\na/1,y", "rows 2 and 3 disagree"),
        ("image,label\na/1.png,ALL\nb/1.png,all", "'ALL' and 'all'"),
        ("image,label,patient\na/1.png,AML, M3,p1", "row 2: more cells"),
        ('image,label\na/1.png,"x\nb/1.png,y', "quote after row 1"),
        ("image,label,split\na/1.png,x,maybe", "row 2: the split 'maybe'"),
    ],
)
def test_a_faulty_sheet_names_the_cause(lab, text, message):
    with pytest.raises(UserError, match=message):
        with_sheet(lab, text)


def test_every_row_and_file_is_accounted_for(lab):
    (lab / "slide.czi").write_bytes(b"")
    catalogue = with_sheet(lab, "image,label\na/1.png,x\né.png,\ngone.png,y", skip_bad=True)
    assert catalogue.table.image.tolist() == ["a/1.png"]
    found = causes(catalogue)
    assert found.pop("gone.png").startswith("labels.csv, row 4")
    assert found.pop("slide.czi").startswith("not a JPEG")
    assert found == {"a/é.png": "labels.csv, row 3: no label", "b/1.png": "not in labels.csv"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_own_encodings(lab, tmp_path, encoding):
    (tmp_path / "labels.csv").write_text(SHEETS["plain"], encoding=encoding)
    assert_is_the_lab(load(lab, labels=str(tmp_path / "labels.csv")))


def test_an_ods_sheet(lab, tmp_path):
    rows = "".join(
        "<table:table-row>"
        + "".join(
            f'<table:table-cell office:value-type="string"><text:p>{cell}</text:p>'
            "</table:table-cell>"
            for cell in line.split(",")
        )
        + "</table:table-row>"
        for line in SHEETS["plain"].splitlines()
    )
    with zipfile.ZipFile(tmp_path / "labels.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f'<table:table table:name="s">{rows}</table:table>')
    assert_is_the_lab(load(lab, labels=str(tmp_path / "labels.ods")))


def test_no_value_is_no_class_and_a_number_is_one_class(lab):
    write(lab, "b/2.png", "b/3.png")
    text = "image,label\na/1.png,1\né.png,1.0\nb/1.png,#N/A\nb/2.png,?\nb/3.png,2"
    assert with_sheet(lab, text).table.label.tolist() == ["1", "1", "2"]


def test_an_unlabelled_folder_is_no_class(lab):
    catalogue = load(write(lab, "no_label/1.png"))
    assert catalogue.classes == ("a", "b")
    assert causes(catalogue) == {"no_label/1.png": "unlabelled, in no_label"}


def test_masks_are_named_as_masks(lab):
    write(lab, "a/1_cp_masks.png")
    Image.fromarray(np.pad(np.full((20, 20), 3, np.uint16), 20)).save(lab / "b/1_masks.tif")
    save(lab / "b/outline.png", np.pad(np.full((20, 20), 255, np.uint8), 20))
    found = causes(load(lab))
    assert len(found) == 3 and all(cause.startswith("a mask") for cause in found.values())


@pytest.mark.parametrize("tops", [("Original", "Segmented"), ("Patient_1", "Patient_2")])
def test_classes_one_level_down_are_pointed_to(tmp_path, tops):
    write(tmp_path, *(f"{top}/{name}/1.png" for top in tops for name in ("Early", "Pro")))
    with pytest.raises(UserError, match="Level 2 holds Early, Pro"):
        load(tmp_path)
    assert load(tmp_path, class_level=2).classes == ("Early", "Pro")


def test_a_sheet_in_view_is_not_passed_over(lab):
    (lab / "labels.csv").write_text(SHEETS["plain"], encoding="utf-8")
    with pytest.raises(UserError, match="--labels="):
        load(lab)


@pytest.mark.parametrize(("name", "kind"), [("a.zip", "an archive"), ("a.npz", "a file of arrays")])
def test_a_file_in_place_of_the_folder_is_told_what_it_is(tmp_path, name, kind):
    (tmp_path / name).touch()
    with pytest.raises(UserError, match=kind):
        load(tmp_path / name)


def test_class_folders_and_the_patient_pattern(tmp_path):
    write(tmp_path, "ALL/p01/x/1.png", "ALL/p01/2.png", "normal/p02/1.png", "loose.png")
    assert load(tmp_path, patient_pattern="none").level == "image-level"
    catalogue = load(tmp_path, patient_pattern=r"/p(\d+)/")
    assert catalogue.classes == ("ALL", "normal")
    assert catalogue.table.patient.tolist() == ["01", "01", "02"]
    assert (catalogue.level, catalogue.positive_class) == ("patient-level", "")
    assert causes(catalogue) == {"loose.png": "not inside a class folder"}
    assert load(tmp_path, patient_pattern="p01").level == "image-level"
    with pytest.raises(UserError, match="matches no image"):
        load(tmp_path, patient_pattern="case")


def test_patient_of():
    assert patient_of(r"p\d+", "ALL/p12/1.png") == "p12"
    assert patient_of(r"(ALL|AML)/(?P<patient>\w+)", "ALL/p12/1.png") == "p12"
    assert patient_of(r"q(\d+)", "ALL/p12/1.png") == ""
    with pytest.raises(UserError, match="--patient_pattern"):
        patient_of("(", "1.png")


@pytest.mark.parametrize(
    ("names", "advice"),
    [
        (["train/a/1.png", "test/a/2.png"], "--dataset=folder/splits"),
        (["fold_0/a/1.png", "Fold 1/a/2.png"], "--dataset=folder/splits"),
        (["all/UID_1_1_1_all.bmp", "hem/UID_H1_1_1_hem.bmp"], "--dataset=cnmc"),
        (["Dataset 1/001.bmp", "Dataset 1/001.png"], "--dataset=jtsc"),
        (["img/Im001_1.tif"], "--dataset=all_idb2"),
        (["PBC_dataset_normal_DIB/ig/MY_1.jpg"], "--dataset=pbc"),
        (["a/1.bmp", "a/1.png", "b/2.bmp", "b/2.png"], "masks"),
        (["1.png"], "folder of its own"),
    ],
)
def test_layouts_that_would_mislead_are_refused(tmp_path, names, advice):
    with pytest.raises(UserError, match=advice):
        load(write(tmp_path, *names))


def test_segmented_neutrophils_are_not_taken_for_masks(tmp_path):
    assert len(load(write(tmp_path, "a/1_seg.png", "b/2_band.png")).table) == 2


def test_split_folders(tmp_path):
    write(tmp_path, "Training/a/1.png", "val/b/2.png", "test_set/a/3.png", "TestB/a/4.png")
    table = load(tmp_path, "folder/splits").table
    assert table.official.tolist() == ["test", "train", "test", "validation"]
    assert table.label.tolist() == ["a", "a", "a", "b"]


def test_unreadable_images_are_all_listed_at_once(lab):
    (lab / "a/empty.jpg").write_bytes(b"")
    (lab / "b/cut.png").write_bytes((lab / "b/1.png").read_bytes()[:200])
    (lab / "b/link.png").symlink_to("nowhere.png")
    with pytest.raises(UserError, match=r"(?s)--skip_bad.*empty.jpg.*cut.png.*link.png"):
        load(lab)
    catalogue = load(lab, skip_bad=True)
    assert (len(catalogue.table), len(catalogue.unreadable)) == (3, 3)


def test_a_name_that_is_not_utf8_is_reported(lab):
    try:
        os.rename(lab / "a/1.png", os.fsencode(lab) + b"/a/\xe9.png")
    except OSError:
        pytest.skip("this file system allows no such name")
    with pytest.raises(UserError, match="not UTF-8"):
        load(lab)


def test_identical_images_with_two_labels_are_left_out(lab):
    save(lab / "b/twin.bmp", picture("a/1.png"))
    catalogue = load(lab)
    assert set(causes(catalogue)) == set(catalogue.conflicts.image) == {"a/1.png", "b/twin.bmp"}
    assert (catalogue.pixels(1) == picture("b/1.png")).all()


def test_the_cache_follows_content_and_not_dates(lab, monkeypatch):
    path = save(lab / "a/3.bmp", picture(1))
    before, dates = load(lab), path.stat()
    with monkeypatch.context() as patch:
        patch.setattr(survey, "decode_part", lambda *_: pytest.fail("decoded again"))
        assert load(lab).fingerprint == before.fingerprint
    save(path, picture(2))
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert load(lab).fingerprint != before.fingerprint

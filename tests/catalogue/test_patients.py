"""Who is found to be a patient, and who may be the same one."""

import openpyxl
import pytest

from leukemia_tf import UserError
from tests.lab_files import causes, load, write


def lab(tmp_path, header, *rows, **flags):
    """An image for each row, which holds the cells after the image and the label."""
    names = [f"{number}.png" for number in range(len(rows))]
    lines = [f"{name},x,{row}" for name, row in zip(names, rows, strict=True)]
    (tmp_path / "labels.csv").write_text("\n".join([f"image,label,{header}", *lines]))
    return load(write(tmp_path / "images", *names), labels=str(tmp_path / "labels.csv"), **flags)


@pytest.mark.parametrize(
    "ids", [("7", "7.0"), ("001", "1"), ("Patient00", "patient00"), ("P-07", "p 7"), ("A_1", "a1")]
)
def test_ids_that_may_be_one_person_share_a_group_and_stay_as_typed(tmp_path, ids):
    catalogue = lab(tmp_path, "patient", *ids, "70", "H7")
    assert catalogue.table.group.tolist() == ["g0", "g0", "g1", "g2"]
    assert catalogue.table.patient.tolist() == [*ids, "70", "H7"]
    assert any(" = ".join(ids) in note for note in catalogue.notes)


@pytest.mark.parametrize(
    ("sources", "ids_per_source", "groups"),
    [
        (("north", ""), True, 1),
        (("blood", "marrow"), True, 1),
        (("north", "south"), False, 1),
        (("north", "south"), True, 2),
    ],
)
def test_only_labs_that_number_apart_part_an_id(tmp_path, sources, ids_per_source, groups):
    rows = [f"1,{source}" for source in sources]
    table = lab(tmp_path, "patient,site", *rows, ids_per_source=ids_per_source).table
    assert table.group.nunique() == groups


@pytest.mark.parametrize("header", ["Patient No", "MRN", "PID", "Subject #", "case_number"])
def test_a_patients_column_is_used_however_it_is_spelled(tmp_path, header):
    catalogue = lab(tmp_path, f"{header},Comment", "1,", "1,", "NA,", "NA,")
    assert catalogue.table.group.tolist() == ["g0", "g0", "g1", "g2"]
    assert f"{header} (patient). Not used: Comment." in catalogue.notes[0]


def test_a_column_that_may_hold_patients_stops_and_names_the_flag(tmp_path):
    rows = [f"K{number // 2}" for number in range(8)]
    with pytest.raises(UserError, match="--patient_column='Kennung'"):
        lab(tmp_path, "Kennung", *rows)
    assert lab(tmp_path, "Kennung", *rows, patient_column="kennung").table.group.nunique() == 4
    assert lab(tmp_path, "Kennung", *rows, patient_column="none").table.group.nunique() == 8


def test_a_merged_cell_is_the_patient_of_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in [
        ["patient", "image", "label"],
        ["p1", "1", "x"],
        [None, "2", "x"],
        ["p2", "3", "x"],
    ]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "labels.xlsx")
    catalogue = load(
        write(tmp_path, "1.png", "2.png", "3.png"), labels=str(tmp_path / "labels.xlsx")
    )
    assert catalogue.table.patient.tolist() == ["p1", "p1", "p2"]


def test_patients_folders_are_used_without_a_pattern(tmp_path):
    write(tmp_path, "a/Patient_03/1.png", "a/Patient_04/1.png", "b/patient_3_day2/1.png")
    assert load(tmp_path).table.group.tolist() == ["g0", "g1", "g0"]


@pytest.mark.parametrize(
    ("names", "pattern"),
    [
        (["K01/day1/1.png", "K02/1.png", "K03/1.png"], ""),
        (["K01_1.png", "K02_1.png", "K03_1.png"], r"(K\d+)"),
    ],
)
def test_a_sheet_with_a_row_for_each_patient(tmp_path, names, pattern):
    (tmp_path / "who.csv").write_text("Patient_ID,Diagnosis\nK01,APL\nk2,AML\nK09,AML")
    images = write(tmp_path / "images", *names)
    catalogue = load(images, labels=str(tmp_path / "who.csv"), patient_pattern=pattern)
    assert catalogue.table[["patient", "label"]].to_numpy().tolist() == [
        ["K01", "APL"],
        ["k2", "AML"],
    ]
    assert causes(catalogue) == {names[2]: "patient K03 is not in who.csv"}
    assert "no image was found for K09" in catalogue.notes[0]

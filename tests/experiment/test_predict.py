import shutil

import numpy as np
import pytest
from PIL import Image

import leukemia_tf
from leukemia_tf.catalogue.synthetic import draw_smear
from leukemia_tf.cli.main import main
from leukemia_tf.runs.folder import Run
from leukemia_tf.runs.tables import read_csv


def predict(run, images, out, *flags):
    return main(["predict", f"--run={run}", f"--images={images}", f"--out={out}", *flags])


def test_unreadable_images_are_all_named_and_stop_it_unless_skipped(
    trained_run, smears, tmp_path, capsys
):
    cells = shutil.copytree(smears / "blast/patient00", tmp_path / "cells")
    Image.open(cells / "0.png").save(cells / "=same.tif")
    Image.new("RGB", (90, 90), "white").save(cells / "<script>blank.png")
    (cells / "empty.jpg").touch()
    (cells / "cut.png").write_bytes((cells / "0.png").read_bytes()[:500])

    assert predict(trained_run, cells, tmp_path / "out") == 2
    message = capsys.readouterr().err
    assert "empty.jpg" in message and "cut.png" in message
    assert predict(trained_run, cells, tmp_path / "out", "--skip_bad", "--explain") == 0
    result = Run.open(tmp_path / "out")
    rows = result.predictions().set_index("image")
    assert len(rows) == 6 and len(result.info["left_out"]) == 2
    assert rows.loc["=same.tif", "p_blast"] == pytest.approx(rows.loc["0.png", "p_blast"], abs=1e-6)
    assert rows.loc["<script>blank.png", "reason"].startswith("unlike")
    assert [each["section"] for each in result.optional("pictures.json")].count("explanations") == 6
    assert "<script>blank" not in (tmp_path / "out/report.html").read_text()


def test_fields_give_a_row_a_cell_and_empty_fields_are_counted(trained_run, tmp_path):
    random = np.random.default_rng(1)
    tiles = [[draw_smear("lymphocyte", random, 256) for _ in range(3)] for _ in range(2)]
    (tmp_path / "fields").mkdir()
    Image.fromarray(np.vstack([np.hstack(row) for row in tiles])).save(tmp_path / "fields/p1_a.png")
    Image.new("RGB", (768, 512), (240, 228, 226)).save(tmp_path / "fields/p1_b.png")

    flags = "--fields", "--patient_pattern=(p1)"
    assert predict(trained_run, tmp_path / "fields", tmp_path / "out", *flags) == 0
    cells = Run.open(tmp_path / "out").predictions()
    squares = zip(
        (cells["x0"] + cells["x1"]) // 512, (cells["y0"] + cells["y1"]) // 512, strict=True
    )
    assert sorted(squares) == [(x, y) for x in range(3) for y in range(2)]
    assert set(cells["patient"]) == {"p1"}
    assert "p1_b.png" in read_csv(tmp_path / "out/counts.csv").to_numpy()

    (tmp_path / "fields/p1_a.png").unlink()
    assert predict(trained_run, tmp_path / "fields", tmp_path / "out", *flags) == 0
    assert Run.open(tmp_path / "out").predictions().empty


def test_a_field_without_the_flag_is_told_so(trained_run):
    random = np.random.default_rng(1)
    field = np.vstack([np.hstack([draw_smear("lymphocyte", random) for _ in range(4)])] * 3)
    assert "--fields" in leukemia_tf.load(trained_run).predict(field)["reason"][0]


def test_arrays_must_be_uint8_rgb(trained_run):
    with pytest.raises(leukemia_tf.UserError, match=r"received float64 of shape \(8, 8, 3\)"):
        leukemia_tf.load(trained_run).predict(np.zeros((8, 8, 3)))


def test_every_file_is_answered_or_named(trained_run, smears, tmp_path, capsys):
    cell, cells = Image.open(smears / "blast/patient00/0.png"), tmp_path / "cells"
    cells.mkdir()
    for name, kind in (("a.jp2", "JPEG2000"), ("b", "PNG"), ("c.dat", "TIFF")):
        cell.save(cells / name, kind)
    (cells / "d.heic").write_bytes(b"none that we read")
    command = ["predict", f"--run={trained_run}", f"--images={cells}", f"--out={tmp_path / 'out'}"]
    assert main([*command, "--patient_pattern=(P\\d+)"]) == 2
    assert main(command) == 0
    run = Run.open(tmp_path / "out")
    assert run.predictions()["image"].tolist() == ["a.jp2", "b", "c.dat"]
    assert [entry["image"] for entry in run.info["left_out"]] == ["d.heic"]
    assert "Left out d.heic" in capsys.readouterr().out
    assert str(tmp_path.parent) not in (tmp_path / "out/report.html").read_text()
    alone = leukemia_tf.load(trained_run).predict(cell)
    assert alone["confidence"][0] == pytest.approx(run.predictions()["confidence"][0], abs=1e-5)

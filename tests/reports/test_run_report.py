import html
import os
import re
import shlex
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from leukemia_tf.errors import UserError
from leukemia_tf.reports.exhibits import Cell
from leukemia_tf.reports.pictures import write_pictures
from leukemia_tf.reports.run_report import write_report
from leukemia_tf.runs.recipes import METHODS
from leukemia_tf.runs.tables import read_csv, read_json, write_json
from tests.invented_runs import from_confusion, invented_predictions, write_run

MARKUP = "<script>alert(1)</script>"
ODD_CLASSES = [MARKUP, "=1+1", "_$\\frac$ 白血球"]
PIXELS = np.full((40, 60, 3), 200, np.uint8)


def text_of(report):
    body = report.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """A run with every section, in which every name is awkward."""
    folder = tmp_path_factory.mktemp("run") / "it's a $run"
    rows = invented_predictions(ODD_CLASSES, patients=12, folds=2, skill=1, unanswered=2)
    rows["image"] = MARKUP + rows["image"]
    rows["source"] = np.where(rows["patient"] < "006", "@lab", MARKUP)
    left_out = [{"image": "=bad.png", "cause": "truncated"}]
    write_run(
        folder, rows, {"name": MARKUP}, positive_class="=1+1", synthetic=True, left_out=left_out
    )
    findings = [{"severity": "alarm", "text": "Size gives the label away."}]
    write_json({"findings": findings}, folder / "audit.json")
    write_pictures(
        folder, [("errors", PIXELS, MARKUP), ("augmentation", PIXELS, "a sheet")], "Grad-CAM."
    )
    return write_report(folder)


def test_verdict_and_warnings_come_first(full):
    opening = text_of(full).partition("Results Confusion")[0]
    score = read_json(full.parent / "metrics.json")["patients"]["balanced_accuracy"]
    assert "12 of 12 held-out patients" in opening and "split by patient" in opening
    assert f"{score['value']:.1%} (95% interval {100 * score['low']:.1f}" in opening
    for warning in ("images are synthetic", "Size gives the label away"):
        assert warning in opening
    assert text_of(full).count("not a diagnosis") == 1


def test_names_stay_text_in_the_page_its_tables_and_its_figures(full):
    assert "<script" not in full.read_text(encoding="utf-8")
    assert f"Grad-CAM. {MARKUP}" in text_of(full)
    assert "\n'=1+1," in (full.parent / "tables/by_class.csv").read_text(encoding="utf-8")
    curves = ElementTree.parse(full.parent / "figures/curves.svg").getroot()
    assert set(ODD_CLASSES[1:]) <= set(curves.itertext())


def test_every_exhibit_is_also_a_file_with_the_runs_numbers(full):
    links = re.findall(r'href="([^"]+)"', full.read_text(encoding="utf-8"))
    assert {"tables/patient_metrics.csv", "tables/by_source.csv", "figures/learning.svg"} <= set(
        links
    )
    assert all((full.parent / link).is_file() for link in links)
    table = read_csv(full.parent / "tables/metrics.csv", ["Pooled low"]).set_index("Metric")
    assert table.at["MCC", "Pooled low"] == read_json(full.parent / "metrics.json")["mcc"]["low"]


def test_the_next_commands_survive_a_shell(full):
    commands = re.findall(r"<pre>(.*)</pre>", full.read_text(encoding="utf-8"))
    words = [shlex.split(html.unescape(command)) for command in commands]
    assert [command[1] for command in words] == ["compare", "evaluate", "predict", "export"]
    assert words[-1][2] == f"--run={full.parent.name}"


def test_chromium_shows_every_picture_of_a_lone_report(full, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not on the PATH")
    shutil.copy(full, tmp_path)
    (tmp_path / "probe.html").write_text(
        """<iframe src="report.html" width="800" onload="const page = this.contentDocument;
        document.title = JSON.stringify([
          [...page.images].filter(image => image.naturalWidth > 0).length,
          page.scripts.length,
          page.documentElement.scrollWidth <= page.documentElement.clientWidth])"></iframe>"""
    )
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    ) + " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    profile, probe = f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()
    shown = subprocess.run(
        [browser, *flags.split(), profile, probe], capture_output=True, text=True, timeout=120
    )
    pictures = full.read_text(encoding="utf-8").count("<img")
    assert pictures == 7
    assert f"<title>[{pictures},0,true]</title>" in shown.stdout


def test_an_outside_set_of_one_class_shows_undefined(tmp_path):
    rows = from_confusion([[0, 0], [2, 6]], ["a", "b"])
    write_run(tmp_path, rows, kind="evaluate", run="model", folds=[], positive_class="b")
    text = text_of(write_report(tmp_path))
    assert "specificity is undefined" in text
    assert "ROC AUC undefined" in text
    assert "These results are image-level" in text


@pytest.mark.parametrize("method", METHODS)
def test_an_untested_run_shows_no_score(tmp_path, method):
    flags = {"split": "none", "method": method}
    write_run(tmp_path, invented_predictions(["a", "b"]), flags, folds=[])
    text = text_of(write_report(tmp_path))
    assert "no test score" in text
    assert "%" not in text
    assert "leukemia-tf compare" not in text


@pytest.mark.parametrize(
    ("change", "shown"),
    [({}, True), ({"protocol": "grouped"}, False), ({"dataset": "folder"}, False)],
)
def test_published_figures_stand_only_beside_their_protocol_and_data(tmp_path, change, shown):
    flags = {"method": "gru_bilstm", "head": "svm", "backbone": "densenet201", "dataset": "cnmc"}
    flags |= {"protocol": "paper", "paper_split": "oversample_90/10"} | change
    rows = invented_predictions(["all", "hem"])
    text = text_of(write_report(write_run(tmp_path, rows, flags, positive_class="all", folds=[])))
    assert ("Published by Mohammed" in text) == shown
    assert ("paper's protocol" in text) == (flags["protocol"] == "paper")


@pytest.mark.parametrize("cells", [0, 30])
def test_predictions_on_fields_show_counts_and_cells_to_review(tmp_path, cells):
    rows = invented_predictions(["a", "b"], 30, unanswered=1)
    rows = rows.assign(label="", x0=1, y0=2, x1=3, y1=4)[:cells]
    write_run(tmp_path, rows, kind="predict", run="model", folds=[])
    (tmp_path / "counts.csv").write_text(
        "scope,name,cells,flagged,class,count,share,low,high,withheld\n"
        "field,f.png,4,1,a,4,1.0,0.3976,1.0,\nfield,f.png,4,1,b,0,0.0,0.0,0.6024,\n"
        "field,g.png,2,2,a,,,,,most are flagged\nfield,g.png,2,2,b,,,,,most are flagged\n"
    )
    text = text_of(write_report(tmp_path))
    assert f"Cells found: {cells}. Flagged for review: {rows['review'].sum()}." in text
    assert "f.png 4 1 a 100.0% (39.8 to 100.0) g.png 2 2 Withheld: most are flagged" in text
    assert text.count("Withheld") == 1
    assert ("#1,2,3,4 no answer undefined no cell found" in text) == bool(cells)


def test_no_total_gives_away_a_withheld_differential(tmp_path):
    rows = invented_predictions(["a", "b"]).assign(review=1, x0=1, y0=2, x1=3, y1=4)
    text = text_of(write_report(write_run(tmp_path, rows, kind="predict", run="model", folds=[])))
    assert "should not be relied on" in text
    assert "commonest" not in text
    assert not (tmp_path / "tables/answers.csv").exists()


def test_a_served_models_report_needs_no_recipe(tmp_path):
    write_run(tmp_path, invented_predictions(["a", "b"]), kind="predict", folds=[])
    served = {"run": "localhost:8501", "flags": {"images": "cells"}}
    write_json(read_json(tmp_path / "run.json") | served, tmp_path / "run.json")
    assert "leukemia-tf predict --server=localhost:8501" in text_of(write_report(tmp_path))


def test_a_picture_outside_the_run_is_refused(tmp_path):
    run = write_run(tmp_path / "run", invented_predictions(["a", "b"]), {"split": "none"}, folds=[])
    (tmp_path / "private.jpg").write_bytes(b"private")
    (run / "pictures").mkdir()
    (run / "pictures/0.jpg").symlink_to(tmp_path / "private.jpg")
    for file in ("../private.jpg", "pictures/0.jpg"):
        write_json([{"section": "errors", "file": file, "caption": ""}], run / "pictures.json")
        with pytest.raises(UserError, match="not in this run"):
            write_report(run)


def test_nearly_perfect_is_not_rounded_to_perfect():
    assert [Cell({"value": v}).text for v in (0.9997, 1, 0.5)] == ["99.970%", "100.0%", "50.0%"]

import io
import shutil
import sqlite3
import subprocess
import sys
import zipfile

import pytest
import requests

import leukemia_tf
from leukemia_tf import UserError
from leukemia_tf.review.exchange import FORMATS
from leukemia_tf.review.store import Store
from leukemia_tf.runs.tables import read_csv
from tests.lab_files import load


def ids(session, part=""):
    return [
        cell["id"] for cell in session.described(list(session.board.cells)) if part in cell["image"]
    ]


def labels(folder):
    return read_csv(folder / "labels.csv")


def test_labels_follow_moved_images_and_only_confirmed_ones_are_exported(review, smears, tmp_path):
    images = shutil.copytree(smears / "blast", tmp_path / "images")
    with review(images) as session:
        first, second, third = ids(session, "patient00")[:3]
        session.label({first: 2, second: 0}, {})
        session.label({third: 1}, {})
        session.undo()
        [name] = labels(session.settle() and tmp_path / "out")["image"]
    (images / name).rename(images / "renamed.png")
    with review(images) as session:
        assert labels(tmp_path / "out")[["image", "label"]].to_numpy().tolist() == [
            ["renamed.png", "lymphocyte"]
        ]
        session.undo(again=True)
    assert load(images, labels=str(tmp_path / "out/labels.csv")).classes == ("blast", "lymphocyte")


def test_suggestions_learn_a_labs_own_classes(review, smears):
    with review(smears, classes=["large", "small"]) as session:
        assert session.state(-1)["counts"]["unsorted"] == 72
        session.label(
            dict.fromkeys(ids(session, "blast")[:3], 1)
            | dict.fromkeys(ids(session, "lymph")[:3], 2),
            {},
        )
        for part, expected in (("blast", 1), ("lymph", 2)):
            assert {
                cell["suggested"] for cell in session.settle().described(ids(session, part))
            } == {expected}


@pytest.mark.parametrize("form", FORMATS)
def test_boxes_survive_export_and_import(review, fields, tmp_path, form):
    with review(fields, fields=True) as session:
        drawn = session.set_box(ids(session)[0], [2, 4, 32, 44], as_new=True)
        session.label({ids(session)[1]: 1, drawn: 3}, {})
        zipfile.ZipFile(io.BytesIO(session.export(form))).extractall(tmp_path / form)
    with review(fields, out="again", fields=True, labels=str(tmp_path / form)):
        assert len(labels(tmp_path / "again")) == 2
        assert labels(tmp_path / "again").equals(labels(tmp_path / "out"))


def test_a_runs_likely_label_errors_are_shown(review, smears, tmp_path):
    images = shutil.copytree(smears, tmp_path / "images")
    (images / "blast/patient00/0.png").rename(images / "lymphocyte/patient00/wrong.png")
    run = leukemia_tf.train(images, tmp_path / "run", "glcm", folds=2, light=True)
    with review(images, run=run) as session:
        disputed = session.described(session.board.page("disputed", 0, -1, 0)[0])
        assert "lymphocyte/patient00/wrong.png" in [cell["image"] for cell in disputed]
        assert len(labels(tmp_path / "out")) == 72


def test_only_its_own_page_is_answered(review, smears, tmp_path):
    images = shutil.copytree(smears / "blast/patient00", tmp_path / "images")
    (images / "link.png").symlink_to(smears / "blast/patient01/0.png")
    with review(images) as session, requests.Session() as client:
        client.trust_env, (root, _, token) = False, session.address.partition("?")
        assert client.get(f"{root}pictures/tile/1?{token}").ok
        for path, headers in [
            ("", {}),
            ("pictures/tile/1?token=wrong", {}),
            (f"state?{token}", {"Host": "elsewhere.invalid"}),
            (f"state?{token}", {"Origin": "http://elsewhere.invalid"}),
        ]:
            assert client.get(root + path, headers=headers).status_code == 403
        assert client.post(f"{root}label?{token}", json={"cells": [[99, 1, 1]]}).status_code == 400
        assert len(ids(session)) == 4 and "outside --images" in session.state(-1)["left_out"][0]


def test_a_killed_process_keeps_its_last_action(tmp_path):
    script = f"""
import os, pathlib
from leukemia_tf.review.store import Store
store = Store(pathlib.Path({str(tmp_path / "review.sqlite")!r}))
store.act([("cells", store.add_cell("abc", ""), {{"label": 3}})])
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert Store(tmp_path / "review.sqlite").cells("content", ["abc"])[0].label == 3


def test_a_newer_format_and_a_strangers_database_are_refused(tmp_path):
    Store(tmp_path / "new").close()
    for name, change, message in (
        ("new", "PRAGMA user_version = 99", "Upgrade"),
        ("other", "CREATE TABLE t (a)", "not written"),
    ):
        sqlite3.connect(tmp_path / name).execute(change)
        with pytest.raises(UserError, match=message):
            Store(tmp_path / name)

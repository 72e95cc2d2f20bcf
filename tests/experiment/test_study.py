"""The study's planning and tables around a stand-in for training, and one real study."""

import pandas as pd
import pytest

from leukemia_tf.catalogue.synthetic import write_smears
from leukemia_tf.errors import UserError
from leukemia_tf.experiment import api
from leukemia_tf.experiment.study import plan, run_study
from leukemia_tf.reports.study_report import FORMS
from leukemia_tf.runs import ownership
from leukemia_tf.runs.flagfiles import recipe_files
from leukemia_tf.runs.tables import read_json, write_json
from tests.invented_runs import invented_predictions, write_run


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    return str(write_smears(tmp_path_factory.mktemp("cells"), patients=7, cells=1))


@pytest.fixture
def trained(monkeypatch):
    """The calls of `api.train`, which writes invented runs that do better under a leak."""
    calls = []

    monkeypatch.setattr("leukemia_tf.experiment.weights.check_weights", lambda _: None)

    def train(out, members_dir, light, **flags):
        calls.append({"out": out, "members_dir": members_dir, "light": light})
        flags = api.resolve(**flags).flags
        skill = 3 if flags["protocol"] == "paper" else 1
        rows = invented_predictions(["a", "b"], seed=len(calls), skill=skill, folds=2)
        with ownership.claim(out, "train"):
            write_run(out, rows, flags, positive_class="b", split_fingerprint=flags["split_seed"])

    monkeypatch.setattr(api, "train", train)
    return calls


def table(out, name):
    return pd.read_csv(out / f"tables/{name}.csv")


@pytest.mark.parametrize(
    ("name", "runs"),
    [("claro", 140), ("mohammed", 10), ("3snet", 4), ("glcm", 1800), ("protocols", 12)],
)
def test_shipped_studies_hold_valid_runs(name, runs):
    lines = recipe_files()[f"study_{name}"].read_text().splitlines()
    flags = [line[2:].split("=", 1) for line in lines if line.startswith("--")]
    overrides = {flag: value for flag, value in flags if flag != "grid"}
    assert overrides.pop("table") in FORMS
    rows, notes = plan([value for flag, value in flags if flag == "grid"], overrides)
    assert len({row.repeats[0].request for row in rows}) == len(rows)
    assert (sum(len(row.repeats) for row in rows), notes) == (runs, [])


def test_an_ensemble_looks_for_members_where_the_single_networks_are(tmp_path, cells, trained):
    single = "recipe=claro_single backbone=vgg16 augment=none|all"
    combined = "recipe=claro_ensemble members=vgg16+none,vgg16+all,vgg16+flip"
    grid = [f"title=One {single}", f"title=Two {single}", f"title=Two {combined}"]
    run_study(grid, {"images": cells, "epochs": 2}, tmp_path, "claro")
    assert len(trained) == 3
    networks = trained[2]["members_dir"]
    assert [call["out"] for call in trained[:2]] == [
        networks / "vgg16+none",
        networks / "vgg16+all",
    ]
    assert table(tmp_path, "table_1")["Kappa sd"].notna().all()
    assert len(table(tmp_path, "table_2_differences")) == 2

    run_study([single], {"images": cells, "epochs": 2, "learning_rate": 0.3}, tmp_path)
    assert networks not in trained[-1]["out"].parents


def test_repeats_are_averaged_into_one_row_and_a_curve(tmp_path, cells, trained):
    grid = ["recipe=glcm protocol=paper train_per_class=5..6 split_seed=0..2"]
    run_study(grid, {"images": cells}, tmp_path, "glcm")
    assert [call["light"] for call in trained] == [False, True, True] * 2
    each = pd.read_csv(tmp_path / "comparison.csv").groupby("settings")["mcc"]
    for statistic, column in {"mean": "mean", "std": "sd", "min": "min", "max": "max"}.items():
        shown = table(tmp_path, "table_1")[f"MCC {column}"]
        assert list(shown) == pytest.approx(list(each.agg(statistic)))
    assert "train_per_class" in (tmp_path / "figures/table_1.svg").read_text(encoding="utf-8")


def test_the_gap_between_protocols_is_paper_minus_grouped(tmp_path, cells, trained):
    report = run_study(
        ["recipe=3snet protocol=grouped|paper"], {"images": cells}, tmp_path, "3snet"
    )
    grouped, paper = pd.read_csv(tmp_path / "comparison.csv")["accuracy"]
    gap = table(tmp_path, "table_1_protocol_gap").iloc[0]
    assert 0 < gap["Accuracy low"] < gap["Accuracy"] == pytest.approx(paper - grouped)
    assert len(table(tmp_path, "table_1_by_fold")) == 4
    assert "paper&#39;s protocol" in report.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "form", "message"),
    [
        ("recipe=glcm distance=canberra|crow", "", "distance=crow"),
        ("recipe=glcm epoch=1", "", "epoch"),
        ("recipe=glcm train_per_class=5..6", "", "--train_per_class is for"),
        ("recipe=glcm split=none", "", "nothing to show"),
        ("recipe=glcm protocol=paper train_per_class=9", "", "nothing to test"),
        ("recipe=glcm", "other", "--table=other"),
    ],
)
def test_a_mistake_stops_the_study_before_any_training(
    tmp_path, cells, trained, line, form, message
):
    with pytest.raises(UserError, match=message):
        run_study(["recipe=glcm", line], {"images": cells}, tmp_path, form)
    assert not trained


def test_a_flag_goes_to_the_runs_that_use_it():
    rows, _ = plan(["recipe=glcm|3snet epochs=1|2"], {"distance": "manhattan"})
    assert [row.repeats[0].flags for row in rows] == [
        {"recipe": "glcm", "distance": "manhattan"},
        {"recipe": "3snet", "epochs": "1"},
        {"recipe": "3snet", "epochs": "2"},
    ]


def test_claros_two_class_tables_give_the_disease_classes_own_rates(tmp_path, cells, trained):
    run_study(["recipe=claro_single"], {"images": cells}, tmp_path, "claro")
    assert {"Precision mean", "Sensitivity mean", "F1 mean"} <= set(table(tmp_path, "table_1"))


@pytest.mark.slow
def test_a_wider_study_trains_only_what_is_new(tmp_path, cells):
    overrides = {"images": cells, "split": "holdout"}
    out = tmp_path / "study"
    run_study(["recipe=glcm distance=canberra"], overrides, out)
    (fit,) = out.glob("runs/*/folds/0/fit.json")
    # As format 1 wrote it: under another name, and with every method's flags.
    old = fit.parents[2].rename(out / "runs/another-name")
    info, fit = read_json(old / "run.json"), old / "folds/0/fit.json"
    write_json(info | {"flags": info["flags"] | {"epochs": 30}}, old / "run.json")
    written = fit.stat().st_mtime_ns
    run_study(["recipe=glcm distance=canberra|chebyshev"], overrides, out)
    assert fit.stat().st_mtime_ns == written
    assert len(list(out.glob("runs/*/COMPLETE"))) == 2
    assert len(table(out, "table_1_differences")) == 1

import subprocess
import sys

import pandas as pd
import pytest
from scipy import stats

from leukemia_tf.errors import UserError
from leukemia_tf.evaluation.comparison import paired_differences, unpaired_differences
from leukemia_tf.reports.comparison_report import write_comparison
from leukemia_tf.runs.folder import Run
from tests.invented_runs import invented_predictions, write_run

CLASSES = ["a", "b"]
WEAK = invented_predictions(CLASSES, 480, seed=1, skill=0.7, patients=12, folds=3)
STRONG = invented_predictions(CLASSES, 480, seed=2, skill=2.0, patients=12, folds=3)


def test_a_paired_difference_is_the_paired_t_test_over_patients(tmp_path):
    weak = write_run(tmp_path / "x/run", WEAK, unit="image")
    shuffled = write_run(
        tmp_path / "y/run", STRONG.sample(frac=1, random_state=0), {"epochs": 2}, unit="image"
    )
    report = write_comparison([weak, shuffled], tmp_path / "out")
    row = pd.read_csv(tmp_path / "out/comparison.csv").iloc[1]
    by_patient = [(r.label == r.predicted).groupby(r.patient).mean() for r in (STRONG, WEAK)]
    expected = stats.ttest_rel(*by_patient).confidence_interval()
    found = row["accuracy_difference_low"], row["accuracy_difference_high"]
    assert found == pytest.approx(tuple(expected), abs=0.004)
    assert "y/run is better than x/run" in report.read_text(encoding="utf-8")


def test_patients_are_compared_where_the_label_is_theirs(tmp_path):
    runs = [write_run(tmp_path / "x", WEAK), write_run(tmp_path / "y", STRONG)]
    page = write_comparison(runs, tmp_path / "out").read_text(encoding="utf-8")
    rows = pd.read_csv(tmp_path / "out/comparison.csv")
    assert (rows["unit"][0], rows["scored"][0]) == ("patient", 12)
    assert rows["accuracy"][0] == Run.open(runs[0]).metrics()["patients"]["accuracy"]["value"]
    assert "ROC by patient" in page and str(tmp_path) not in page


def test_runs_that_agree_are_not_told_apart_and_pairing_narrows_the_interval(tmp_path):
    runs = [Run.open(write_run(tmp_path / name, WEAK, unit="image")) for name in "xy"]
    paired, unpaired = (f(*runs)["accuracy"] for f in (paired_differences, unpaired_differences))
    assert paired == {"value": 0, "low": -3 / 480, "high": 3 / 480}
    assert unpaired["high"] > 5 * paired["high"]


@pytest.mark.parametrize(
    ("rows", "flags", "info", "message"),
    [
        (STRONG, {"split_seed": 1}, {"split_fingerprint": "t"}, r"--split_seed \(0 and 1\)"),
        (STRONG, {"protocol": "paper"}, {}, "--protocol"),
        (STRONG, {}, {"data_fingerprint": "e"}, "images or labels"),
        (STRONG.assign(fold=STRONG.fold.to_numpy()[::-1]), {}, {}, "folds differ"),
        (STRONG, {"split": "none"}, {}, "--split=none"),
        (STRONG, {}, {"kind": "predict"}, "no labels"),
    ],
)
def test_runs_on_other_folds_are_refused(tmp_path, rows, flags, info, message):
    runs = [write_run(tmp_path / "x", WEAK), write_run(tmp_path / "y", rows, flags, **info)]
    with pytest.raises(UserError, match=message):
        write_comparison(runs, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_it_needs_two_runs_and_a_folder_of_its_own(tmp_path):
    runs = [write_run(tmp_path / name, WEAK) for name in "xy"]
    for given in ([], runs[:1], [runs[0], runs[0]]):
        with pytest.raises(UserError, match="two or more"):
            write_comparison(given, tmp_path / "out")
    with pytest.raises(UserError, match="holds the output of `train`"):
        write_comparison(runs, runs[0])


def test_neither_comparing_nor_the_client_imports_tensorflow():
    code = (
        "import sys, leukemia_tf.reports.comparison_report, leukemia_tf.serving.client;"
        "print(sorted({'tensorflow', 'keras'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"

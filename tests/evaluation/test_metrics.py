import json

import numpy as np
import pytest
from sklearn import metrics as reference

from leukemia_tf.errors import UserError
from leukemia_tf.evaluation.metrics import kappa_band, score
from tests.invented_runs import from_confusion, invented_predictions

UNDEFINED = {"value": None, "low": None, "high": None}


def test_dasarirajus_table_3_follows_from_its_table_4():
    classes = ["mature", "immature"]
    metrics = score(from_confusion([[95, 10], [5, 104]], classes), classes, "immature")
    published = {"accuracy": 92.99, "precision": 91.23, "sensitivity": 95.41, "specificity": 90.48}
    assert {name: round(100 * metrics[name]["value"], 2) for name in published} == published
    assert metrics["confusion"] == [[95, 10], [5, 104]]


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("seed", range(6))
def test_values_are_scikit_learns(seed):
    classes = list("abcde")[: 2 + seed % 4]
    rows = invented_predictions(classes, images=60 + 150 * seed, seed=seed, unanswered=seed % 2 * 4)
    if seed >= 3:  # An outside set that lacks one of the model's classes.
        classes, rows = [*classes, "z"], rows.assign(p_z=0.0)
        rows.loc[7:9, "predicted"] = "z"
    truth, answer = rows["label"].to_numpy(str), rows["predicted"].to_numpy(str)
    present = sorted(set(truth))
    expected = {
        "accuracy": reference.accuracy_score(truth, answer),
        "error_rate": reference.zero_one_loss(truth, answer),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, answer),
        "kappa": reference.cohen_kappa_score(truth, answer),
        "mcc": reference.matthews_corrcoef(truth, answer),
        "loss": reference.log_loss(truth, rows[[f"p_{c}" for c in classes]], labels=classes),
        "roc_auc": np.mean([reference.roc_auc_score(truth == c, rows[f"p_{c}"]) for c in present]),
        "pr_auc": np.mean(
            [reference.average_precision_score(truth == c, rows[f"p_{c}"]) for c in present]
        ),
        "macro_specificity": np.mean(
            [np.mean(~np.isin(answer[truth != c], [c, ""])) for c in present]
        ),
    }
    for average in ("macro", "weighted"):
        rates = reference.precision_recall_fscore_support(
            truth, answer, labels=present, average=average, zero_division=0
        )
        names = [f"{average}_{name}" for name in ("precision", "recall", "f1")]
        expected |= zip(names, rates[:3], strict=True)
    metrics = score(rows, classes)
    assert {name: metrics[name]["value"] for name in expected} == pytest.approx(expected)
    assert all(metrics[n]["low"] < metrics[n]["value"] < metrics[n]["high"] for n in expected)
    json.dumps(metrics, allow_nan=False)


def test_sensitivity_is_only_that_of_the_positive_class():
    rows = from_confusion([[8, 2], [5, 5]], "ab")
    assert score(rows, "ab")["sensitivity"] == UNDEFINED
    assert score(rows, "ab", "a")["sensitivity"]["value"] == 0.8
    assert score(rows, "ab", "b")["sensitivity"]["value"] == 0.5


def test_what_one_class_cannot_show_is_undefined():
    metrics = score(from_confusion([[0, 0], [2, 6]], ["a", "b"]), ["a", "b"], "b")
    for name in ("specificity", "roc_auc", "pr_auc", "mcc", "kappa"):
        assert metrics[name] == UNDEFINED
    assert metrics["balanced_accuracy"]["value"] == 0.75
    assert metrics["by_class"]["a"]["recall"] == UNDEFINED
    assert any("No scored image is of a" in warning for warning in metrics["warnings"])


def test_a_model_with_one_answer_has_no_mcc_and_is_called_a_guess():
    metrics = score(from_confusion([[90, 0], [10, 0]], ["a", "b"]), ["a", "b"], "b")
    assert metrics["mcc"] == metrics["precision"] == UNDEFINED
    assert any("guessing" in warning for warning in metrics["warnings"])


def test_an_unanswered_healthy_cell_lowers_specificity():
    rows = from_confusion([[4, 0], [0, 4]], ["a", "b"])
    rows.loc[0, "predicted"] = ""
    metrics = score(rows, ["a", "b"], "b")
    assert (metrics["specificity"]["value"], metrics["unanswered"]) == (0.75, [1, 0])


def test_folds_and_sources_are_scored_apart():
    rows = from_confusion([[6, 0], [2, 2]], ["a", "b"])
    rows["fold"] = list("0101010011")
    rows["source"] = ["x"] * 6 + ["y"] * 4
    metrics = score(rows, ["a", "b"])
    assert metrics["over_folds"]["accuracy"] == pytest.approx(
        {"mean": 0.8, "sd": 0.4 / 2**0.5, "min": 0.6, "max": 1, "count": 2}
    )
    assert [s["accuracy"]["value"] for s in metrics["by_source"].values()] == [1, 0.5]
    assert metrics["baselines"]["source_only_accuracy"] == 1
    assert any("recognising the source" in warning for warning in metrics["warnings"])


def test_patients_are_pooled_by_mean_probability_within_their_source():
    rows = from_confusion([[1, 2], [0, 1]], ["a", "b"])
    rows["p_a"] = [0.95, 0.4, 0.4, 0.1]
    rows["p_b"] = 1 - rows["p_a"]
    rows["patient"], rows["source"] = "007", ["x", "x", "x", "y"]
    patients = score(rows, ["a", "b"])["patients"]
    assert patients["confusion"] == [[1, 0], [0, 1]]
    assert patients["loss"]["value"] == pytest.approx(-np.log([1.75 / 3, 0.9]).mean())
    assert score(rows.assign(source="x"), ["a", "b"])["patients"] is None


def test_calibration_coverage_and_review_by_hand():
    rows = from_confusion([[4, 1], [2, 3]], ["a", "b"])
    rows["confidence"] = [0.9] * 5 + [0.7] * 5
    rows["review"] = [0] * 5 + [1] * 5
    metrics = score(rows, ["a", "b"])
    assert metrics["ece"]["value"] == pytest.approx(0.1)
    curve = [(p["coverage"], p["accuracy"]["value"]) for p in metrics["accuracy_by_coverage"]]
    assert curve == [(1, 0.7), (0.5, 0.8)]
    review = metrics["review"]
    assert review["accuracy_unflagged"]["value"] == 0.8
    assert review["errors_flagged"]["value"] == pytest.approx(2 / 3)


def test_kappa_bands_include_their_upper_ends():
    bands = [kappa_band(kappa) for kappa in (-1, 0.2, 0.4, 0.6, 0.8, 0.81, None)]
    assert bands == ["bad", "bad", "fair", "good", "very good", "excellent", None]


def test_a_label_outside_the_classes_is_named():
    rows = from_confusion([[1, 0], [0, 1]], ["a", "b"])
    with pytest.raises(UserError, match=r"1\.png cannot be scored"):
        score(rows.assign(label=["a", "c"]), ["a", "b"])

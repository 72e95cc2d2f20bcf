import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score

from benchmarks.intervals import averaged_coverage
from leukemia_tf.evaluation.metrics import score, summarise
from leukemia_tf.evaluation.resampling import Resamples, student_interval
from tests.invented_runs import from_confusion, invented_predictions


def mid_p_lower(hits, trials):
    def excess(p):
        return stats.binom.sf(hits, trials, p) + stats.binom.pmf(hits, trials, p) / 2 - 0.025

    return optimize.brentq(excess, 1e-9, 1 - 1e-9)


@pytest.mark.parametrize(("hits", "trials"), [(5, 5), (40, 40), (17, 20), (9000, 10000)])
def test_independent_images_get_the_mid_p_binomial_interval(hits, trials):
    rows = from_confusion([[hits, trials - hits], [0, 0]], ["a", "b"])
    summary = summarise(rows, ["a", "b"], "a")
    for name in ("accuracy", "sensitivity"):
        margin = hits / trials - summary[name]["low"]
        assert margin == pytest.approx(hits / trials - mid_p_lower(hits, trials), rel=0.12)


def test_more_cells_from_the_same_patients_do_not_narrow_an_interval():
    few = from_confusion([[5, 1], [1, 5]], ["a", "b"])
    many = pd.concat([few] * 50, ignore_index=True)
    for name in ("accuracy", "balanced_accuracy", "mcc", "roc_auc", "loss"):
        assert summarise(many, "ab", "b")[name] == pytest.approx(summarise(few, "ab", "b")[name])


def test_a_perfect_score_on_four_patients_is_wide_and_says_so():
    rows = pd.concat([from_confusion([[2, 0], [0, 2]], "ab")] * 100, ignore_index=True)
    metrics = score(rows, ["a", "b"], "b")
    for name in ("accuracy", "balanced_accuracy", "macro_f1", "sensitivity", "roc_auc", "kappa"):
        assert metrics[name]["value"] == metrics[name]["high"] == 1
        assert metrics[name]["low"] < 0.65
    assert any("few independent groups" in warning for warning in metrics["warnings"])


def test_many_groups_get_the_plain_bootstraps_interval():
    rows = invented_predictions(["a", "b"], images=800, seed=1, skill=1)
    sick, scores = (rows["label"] == "b").to_numpy(), rows["p_b"].to_numpy()
    called = (rows["predicted"] == "b").to_numpy()
    summary = summarise(rows, ["a", "b"], "b")
    picks = np.random.default_rng(0).integers(800, size=(150, 800))
    for name, metric, answer in [
        ("roc_auc", roc_auc_score, scores),
        ("pr_auc", average_precision_score, scores),
        ("balanced_accuracy", balanced_accuracy_score, called),
    ]:
        plain = 2 * 1.96 * np.std([metric(sick[pick], answer[pick]) for pick in picks])
        assert summary[name]["high"] - summary[name]["low"] == pytest.approx(plain, rel=0.15)


def test_intervals_cover_when_a_few_patients_hold_the_errors():
    random, groups = np.random.default_rng(0), pd.Series(np.repeat(np.arange(8), 30))
    covered = 0
    for seed in range(200):
        right = random.random(240) < random.beta(1.8, 0.2, 8)[groups]
        interval = Resamples(groups, seed=seed).share(right, np.ones(240, bool))
        covered += interval["low"] <= 0.9 <= interval["high"]
    assert covered >= 190


def test_students_interval_of_a_mean_is_the_t_tests():
    values = np.random.default_rng(0).normal(size=6)
    resamples = Resamples(pd.Series(range(6)), draws=20000)
    draws = resamples.totals(np.zeros(6), 1, values)[0] / resamples.totals(np.zeros(6), 1)[0]
    interval = student_interval(draws, 6, (-np.inf, np.inf))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (interval["low"], interval["high"]) == pytest.approx(tuple(expected), abs=0.01)


@pytest.mark.parametrize("classes", [2, 8])
def test_averaged_metrics_are_covered_with_one_patient_a_class(classes):
    assert min(averaged_coverage(classes, "all differ", trials=100).values()) >= 0.93

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from leukemia_tf.methods.correction import carrying, fit_correction
from leukemia_tf.methods.heads import Examples
from leukemia_tf.methods.pooling import Pooling
from leukemia_tf.runs.predictions import TOO_FEW, UNCERTAIN, UNLIKE, UNLIKE_PATIENTS

RANDOM = np.random.default_rng(0)
TARGETS = np.arange(300) % 3
FEATURES = np.float32(
    (RANDOM.normal(size=(300, 5)) + np.eye(5)[TARGETS]) @ RANDOM.normal(size=(5, 5))
)


def test_without_shrinkage_it_is_scikit_learns_discriminant():
    [head] = Examples(FEATURES, TARGETS, np.arange(300), None, 3).fit((0,))
    expected = (
        LinearDiscriminantAnalysis(solver="lsqr").fit(FEATURES, TARGETS).decision_function(FEATURES)
    )
    np.testing.assert_allclose(np.diff(head(FEATURES)), np.diff(expected), atol=0.01)


def test_a_class_without_examples_is_never_answered():
    [head] = Examples(FEATURES, TARGETS, np.arange(300), None, 4).fit((0.05,))
    assert head(FEATURES).argmax(axis=1).max() == 2


def test_out_of_fold_answers_cannot_recognise_a_patient():
    patients = np.arange(800) // 10
    looks = np.float32(
        RANDOM.normal(size=(80, 100))[patients] + 0.1 * RANDOM.normal(size=(800, 100))
    )
    examples = Examples(looks, patients % 2, patients, patients, 2)
    assert examples.judged(examples.fit((0.05,))[0](looks))[1] == pytest.approx(1)
    assert examples.judged(examples.out_of_fold((0.05,), 0)[0])[1] < 0.7


def test_a_correction_without_examples_changes_nothing():
    carry = carrying(("a", "B"), ("b", "a"))
    none = fit_correction(np.zeros((0, 2)), FEATURES[:0], TARGETS[:0], carry, FEATURES)
    assert none(np.array([[-1.0, -2.0]]), FEATURES[:1]).tolist() == [[-2, -1]]


def pooled(chances, reason="", **settings):
    chances = np.array(chances, float)
    rows = np.column_stack([1 - chances, chances])
    found = Pooling(("a", "b"), **settings).decide(
        rows, rows, np.array([reason] * len(rows), bytes)
    )
    return {key: value.numpy() for key, value in found.items()}


def test_decided_cells_outweigh_those_that_say_nothing():
    # Margins of 4 and -1, weighted 4 to 1, pool to 3.
    found = pooled(1 / (1 + np.exp([-4.0, 1.0] * 10)))
    assert found["probabilities"][1] == pytest.approx(1 / (1 + np.exp(-3)), abs=1e-3)
    assert (found["label"], found["review"]) == (b"b", 0)
    assert 0.5 < found["low"] < found["probabilities"][1] < found["high"]


@pytest.mark.parametrize(
    ("chances", "reason", "why"),
    [
        ([0.99] * 3, "", TOO_FEW),
        ([0.99, 0.02] * 5, "", UNCERTAIN),
        ([0.99] * 9, UNLIKE, UNLIKE_PATIENTS),
    ],
)
def test_why_a_patient_goes_to_review(chances, reason, why):
    assert pooled(chances, reason, least_cells=5)["reason"].decode() == why


def test_the_threshold_is_the_patients_and_no_cell_gives_no_label():
    assert pooled([0.3] * 5, threshold=0.2, positive_class="b")["label"] == b"b"
    assert pooled([])["label"] == b""

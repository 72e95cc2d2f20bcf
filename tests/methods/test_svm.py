import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.svm import SVC

from leukemia_tf.methods.svm import even_sample, fit_svm


def parts(sizes, offset=0.0):
    points, targets = make_blobs(sizes, 5, cluster_std=5, random_state=0)
    points = (points + offset).astype("float32")
    return (points[::2], targets[::2]), (points[1::2], targets[1::2])


@pytest.mark.parametrize("sizes", [[120, 40], [100, 40, 60]])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_margins_are_scikit_learns(sizes, offset):
    train, validation = parts(sizes, offset)
    layer, chosen = fit_svm(train, validation, len(sizes), False, seed=0)
    margins = np.asarray(layer(validation[0]))
    for label, margin in enumerate(margins.T):
        machine = SVC(**chosen, tol=1e-6).fit(train[0] - offset, train[1] == label)
        expected = machine.decision_function(validation[0] - offset)
        np.testing.assert_allclose(margin, expected, atol=5e-3)


def test_balancing_equals_oversampling():
    points, targets = make_blobs([90, 30], 2, cluster_std=6, shuffle=False, random_state=0)
    layer, chosen = fit_svm((points, targets), (points, targets), 2, True, seed=0)
    rows = np.r_[:120, 90:120, 90:120]
    machine = SVC(C=chosen["C"] * 120 / 180, gamma=chosen["gamma"]).fit(points[rows], targets[rows])
    np.testing.assert_allclose(layer(points)[:, 1], machine.decision_function(points), atol=1e-2)


def test_validation_chooses_a_narrow_kernel_for_narrow_stripes():
    points = np.random.default_rng(0).uniform(0, 8, (600, 1))
    targets = points[:, 0].astype(int) % 2
    train, validation = (points[:300], targets[:300]), (points[300:], targets[300:])
    layer, chosen = fit_svm(train, validation, 2, False, seed=0)
    assert chosen["gamma"] == pytest.approx(4 / train[0].var())
    assert np.mean(np.argmax(layer(validation[0]), axis=1) == validation[1]) > 0.9


@pytest.mark.parametrize("sizes", [[20], [20, 20], [20, 20, 20]])
def test_a_class_that_training_lacks_is_never_predicted(sizes):
    train, validation = parts(sizes)
    layer, _ = fit_svm(train, validation, 4, True, seed=0)
    assert set(np.argmax(layer(validation[0]), axis=1)) == set(range(len(sizes)))


def test_a_sample_keeps_all_of_a_rare_class():
    targets = np.array([0] * 50 + [1] * 3 + [2] * 20)
    assert np.bincount(targets[even_sample(targets, 23, seed=0)]).tolist() == [10, 3, 10]
    assert even_sample(targets, 100, seed=0).tolist() == list(range(73))

import dataclasses

import numpy as np
import pytest

from leukemia_tf.methods import trees
from leukemia_tf.methods.forest import permutation_losses
from leukemia_tf.methods.trees import Trees


def noisy_problem(seed, count=300):
    random = np.random.default_rng(seed)
    values = random.normal(size=(count, 16))
    return values, np.digitize(values[:, 3] + random.normal(0, 0.3, count), [-0.5, 0.5])


@pytest.mark.parametrize("gaps_in_training", [False, True])
def test_equal_to_scikit_learn_with_gaps_and_an_absent_class(gaps_in_training):
    values, targets = noisy_problem(0)
    queries = noisy_problem(1, 2500)[0]
    queries[::3, 3] = np.nan
    if gaps_in_training:
        values[::5, 3] = np.nan
    forest = trees.grow(
        values,
        targets + (targets > 0),
        0,
        n_estimators=20,
        class_weight="balanced",
        min_samples_leaf=2,
    )
    stored = Trees.of(forest, 4)
    # A value on a threshold shows whether rounding and <= are the same.
    queries[1::3, 3] = np.resize(
        stored.threshold[(stored.feature == 3) & np.isfinite(stored.threshold)], 833
    )
    chances = stored.probabilities(queries)
    np.testing.assert_allclose(chances[:, [0, 2, 3]], forest.predict_proba(queries), atol=1e-6)
    assert not chances[:, 1].any()
    assert stored.probabilities(queries[:0]).shape == (0, 4)


def test_trees_that_loop_or_do_not_fit_are_refused():
    stored = Trees.of(trees.grow(*noisy_problem(0), 0, n_estimators=2), 3)
    stored.check(16, 3)
    for damage in (
        {"children": stored.children * 0},
        {"children": stored.children + 1},
        {"feature": stored.feature + 16},
        {"shares": stored.shares[:, :2]},
    ):
        with pytest.raises(ValueError, match="trees"):
            dataclasses.replace(stored, **damage).check(16, 3)


def test_permutation_finds_the_one_useful_feature():
    stored = Trees.of(trees.grow(*noisy_problem(0), 0, n_estimators=20), 3)
    lost = permutation_losses(stored, *noisy_problem(1))
    assert lost[3] > 0.3 > 0.05 > np.delete(lost, 3).max()


@pytest.mark.filterwarnings("error")
def test_the_search_picks_the_better_setting_despite_a_rare_class(monkeypatch):
    monkeypatch.setattr(trees, "SEARCH_SPACE", {"n_estimators": [5], "min_samples_leaf": [200, 2]})
    monkeypatch.setattr(trees, "SEARCH_DRAWS", 2)
    values, targets = noisy_problem(0)
    targets[0] = 3
    assert trees.search(values, targets, np.arange(300) // 10, 0) == {
        "class_weight": "balanced",
        "n_estimators": 5,
        "min_samples_leaf": 2,
    }
    assert trees.search(values, targets, np.zeros(300), 0) == {"class_weight": "balanced"}

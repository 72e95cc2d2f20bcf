import dataclasses

import numpy as np
import pytest
from scipy import special

from leukemia_tf.methods.calibration import fit_temperature, fit_threshold
from leukemia_tf.methods.decision import NO_CELL, UNCERTAIN, UNLIKE, Decision
from leukemia_tf.methods.novelty import Novelty

random = np.random.default_rng(0)
CENTRES = random.normal(0, 3, (4, 32))


def cloud(centres, count):
    return (CENTRES[random.choice(centres, count)] + random.normal(size=(count, 32))).astype("f4")


NOVELTY = Novelty.fit(cloud([0, 1, 2], 300), cloud([0, 1, 2], 100))
DECISION = Decision(("all", "hem"), 2.0, None, "all", 0.75, True, NOVELTY)


def test_the_temperature_of_overconfident_logits_is_recovered():
    honest = random.normal(0, 2, (6000, 4))
    targets = np.array([random.choice(4, p=p) for p in special.softmax(honest, axis=1)])
    assert fit_temperature(3 * honest, targets) == pytest.approx(3, rel=0.06)


def test_eight_right_answers_give_nine_in_ten_and_not_certainty():
    logits = np.tile([5.0, 0.0], (8, 1))
    temperature = fit_temperature(logits, np.zeros(8, int))
    assert special.softmax(logits[0] / temperature)[0] == pytest.approx(0.9, abs=1e-3)


@pytest.mark.parametrize(("target", "caught"), [(0.5, 5), (0.7, 7), (0.95, 10), (1.0, 10)])
def test_the_threshold_is_the_highest_that_reaches_the_sensitivity(target, caught):
    probabilities = np.linspace(0.05, 0.95, 10)
    assert (probabilities >= fit_threshold(probabilities, target)).sum() == caught


def test_novelty_flags_a_new_kind_and_few_of_the_known():
    assert np.mean(NOVELTY.distance(cloud([0, 1, 2], 500)) > NOVELTY.limit) <= 0.01
    assert np.mean(NOVELTY.distance(cloud([3], 100)) > NOVELTY.limit) >= 0.95


def test_each_reason_for_review():
    logits = np.float32([[8, 0], [0, 1], [8, 0], [8, 0], [8, 0]])
    embedding = CENTRES[[0, 0, 3, 0, 0]]
    signs = np.outer([1, 1, 1, 0, 1], [1, 0, 0, 0])
    result = DECISION.decide(logits, embedding, signs, ["", "", "", "", "no nucleus"])
    reasons = [text.decode() for text in result["reason"].numpy()]
    assert reasons == ["", UNCERTAIN, UNLIKE, NO_CELL, "no nucleus"]
    assert result["review"].numpy().tolist() == [0, 1, 1, 1, 1]
    assert result["label"].numpy().tolist() == [b"all", b"hem", b"all", b"all", b""]
    np.testing.assert_allclose(result["probabilities"][::4, 0], [special.expit(4), 0.5], rtol=1e-6)


def test_a_threshold_overrides_the_larger_probability_and_survives_storage(tmp_path):
    dataclasses.replace(DECISION, threshold=0.2).save(tmp_path)
    loaded = Decision.load(tmp_path, DECISION.classes)
    result = loaded.decide(np.float32([[0, 2], [0, 4]]), CENTRES[:2], [[1, 0, 0, 0]] * 2, [""] * 2)
    assert result["label"].numpy().tolist() == [b"all", b"hem"]

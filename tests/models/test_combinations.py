import collections
import itertools

import keras
import numpy as np
from scipy.special import softmax

from leukemia_tf.models import combinations
from leukemia_tf.models.classifier import frames_input, pooled_classifier


def readers(count):
    """Members whose logits are each one pixel of the frame's first row."""
    frames = frames_input(count)
    return [
        keras.Model(frames, {"logits": frames[:, 0, i], "embedding": frames[:, 1, i]})
        for i in range(count)
    ]


def test_every_ballot_of_five_members_goes_to_the_majority_then_to_the_best_member():
    ballots = np.array(list(itertools.product(range(3), repeat=5)))
    frames = np.zeros((len(ballots), 5, 5, 3), "float32")
    # The worst member is the most confident, which must not count.
    frames[:, 0] = np.eye(3)[ballots] * np.arange(1, 6)[:, None]
    logits = combinations.voting_classifier(readers(5), "majority")(frames)["logits"]
    # most_common keeps equal counts in the order first met.
    expected = [collections.Counter(ballot).most_common(1)[0][0] for ballot in ballots]
    np.testing.assert_array_equal(np.argmax(logits, axis=1), expected)


def test_soft_voting_is_the_mean_probability_and_stays_finite():
    frames = np.random.default_rng(0).normal(0, 2, (20, 4, 4, 3)).astype("float32")
    frames[0, 0] = [0, 0, -500]
    logits = combinations.voting_classifier(readers(4), "soft")(frames)["logits"]
    assert np.isfinite(logits).all()
    np.testing.assert_allclose(np.exp(logits), softmax(frames[:, 0], -1).mean(1), atol=1e-6)


def test_a_multilevel_network_starts_as_the_mean_of_its_members():
    members = []
    for filters, stride in ((4, 2), (7, 4)):
        frames = frames_input(8)
        features = keras.layers.Conv2D(filters, stride, stride, activation="relu")(frames)
        members.append(pooled_classifier(keras.Model(frames, features, name="backbone"), 3))
        members[-1].get_layer("logits").bias.assign([0, filters, 1])
    head = combinations.multilevel_head(members)
    assert head.input_shape == (None, 4 * 4 * 4 + 2 * 2 * 7)
    network = combinations.multilevel_classifier(combinations.joined_features(members), head)
    pixels = np.random.default_rng(0).normal(size=(5, 8, 8, 3))
    expected = np.mean([member(pixels)["logits"] for member in members], axis=0)
    np.testing.assert_allclose(network(pixels)["logits"], expected, atol=1e-5)

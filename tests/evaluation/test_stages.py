import pandas as pd
import pytest

from leukemia_tf.evaluation.stages import stage_scores

CLASSES = ("EBO", "MYO", "mature")


def test_stages_worked_by_hand():
    rows = pd.DataFrame(
        [
            ("EBO", "EBO", 0.8, 0.1, 0.1),  # right in both
            ("EBO", "MYO", 0.1, 0.8, 0.1),  # detected, mistyped
            ("MYO", "mature", 0.1, 0.2, 0.7),  # missed, though it would be typed rightly
            ("MYO", "mature", 0.25, 0.35, 0.4),  # detected by the sum, and typed rightly
            ("EBO", "", 1 / 3, 1 / 3, 1 / 3),  # not segmented
            ("mature", "mature", 0, 0, 1),
        ],
        columns=["label", "predicted", *(f"p_{name}" for name in CLASSES)],
    ).assign(group=list("abcdef"))
    scores = stage_scores(rows, CLASSES, ["EBO", "MYO", "PMO"])
    assert scores["detection"]["accuracy"]["value"] == pytest.approx(4 / 6)
    assert scores["detection"]["sensitivity"]["value"] == pytest.approx(3 / 5)
    assert scores["typing"]["accuracy"]["value"] == pytest.approx(3 / 5)
    assert list(stage_scores(rows, CLASSES, ["EBO"])) == ["detection"]

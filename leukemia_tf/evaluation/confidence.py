"""Whether a model knows when it is wrong: reliability, coverage and the review flag."""

from typing import Any

import numpy as np

from leukemia_tf.evaluation.formulas import Answers, confidence_bin
from leukemia_tf.evaluation.resampling import Resamples

COVERAGES = np.arange(20, 1, -1) / 20


def reliability(answers: Answers) -> list[dict[str, Any]]:
    """Mean confidence against accuracy, in each bin of confidence that holds an answer."""
    confidence, right = answers.confidence[answers.answered], answers.right[answers.answered]
    bins = confidence_bin(confidence)
    return [
        {
            "images": int(inside.sum()),
            "confidence": float(confidence[inside].mean()),
            "accuracy": float(right[inside].mean()),
        }
        for inside in (bins == index for index in np.unique(bins))
    ]


def accuracy_by_coverage(answers: Answers, resamples: Resamples) -> list[dict[str, Any]]:
    """Accuracy on the most confident images. Tied images stay together, whatever their order."""
    confidence = np.where(answers.answered, answers.confidence, 0)
    cutoffs = np.sort(confidence)[::-1][np.ceil(COVERAGES * len(confidence) - 1e-9).astype(int) - 1]
    return [
        {
            "coverage": float((confidence >= cutoff).mean()),
            "least_confidence": float(cutoff),
            "accuracy": resamples.share(answers.right, confidence >= cutoff),
        }
        for cutoff in np.unique(cutoffs)
    ]


def review_outcome(answers: Answers, flagged: np.ndarray, resamples: Resamples) -> dict[str, Any]:
    """What a lab gets if a person looks at every flagged image."""
    return {
        "flagged": int(flagged.sum()),
        "coverage": resamples.share(~flagged, np.ones_like(flagged)),
        "accuracy_unflagged": resamples.share(answers.right, ~flagged),
        "accuracy_flagged": resamples.share(answers.right, flagged),
        "errors_flagged": resamples.share(flagged, ~answers.right),
        "right_flagged": resamples.share(flagged, answers.right),
    }

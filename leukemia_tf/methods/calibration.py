"""The two numbers that inner validation sets: a temperature, and a threshold."""

import numpy as np
from scipy import optimize, special


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """The divisor of the logits that minimises cross-entropy (Guo et al. 2017).

    Targets are softened to (n + 1) / (n + 2), as in Platt scaling. Without that, a small
    validation part with no error would drive every probability to 0 or 1.
    """
    count, classes = logits.shape
    if not count:
        return 1.0
    soft = np.full(logits.shape, 1 / (count + 2) / (classes - 1))
    soft[np.arange(count), targets] = (count + 1) / (count + 2)

    def loss(log_temperature: float) -> float:
        return -np.sum(soft * special.log_softmax(logits / np.exp(log_temperature), axis=1))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-6, 6), method="bounded").x))


def fit_threshold(positive_probabilities: np.ndarray, sensitivity: float, spare: int = 0) -> float:
    """The highest threshold at which that share of these diseased cases is called positive.

    With a `spare` of 1, that share of new cases is to be expected, even from few.
    """
    count = len(positive_probabilities)
    needed = min(int(np.ceil(sensitivity * (count + spare) - 1e-9)), count)
    # A hair lower, so that rounding cannot lose the very cell that set it.
    return float(np.sort(positive_probabilities)[::-1][needed - 1] * (1 - 1e-4))

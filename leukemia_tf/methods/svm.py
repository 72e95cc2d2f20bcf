"""Fits one-against-all RBF support vector machines, with C and gamma from inner validation."""

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from leukemia_tf.models.svm import RbfSvm
from leukemia_tf.records.feed import class_weights, even_sample

# The kernel matrix is held in memory: 2 GB at this size, which covers all of C-NMC.
MOST_IMAGES = 16_000
_MOST_WHILE_TUNING = 3_000
# In order of preference, for ties. Gamma is a multiple of 1 / the embedding's total variance.
_COSTS = (1.0, 10.0, 0.1, 100.0)
_GAMMAS = (1.0, 0.25, 4.0)
# The margin of a class that training never saw.
_NEVER = -10.0


def fit_svm(
    train: tuple[np.ndarray, np.ndarray],
    validation: tuple[np.ndarray, np.ndarray],
    classes: int,
    balanced: bool,
    seed: int,
) -> tuple[RbfSvm, dict[str, float]]:
    """The fitted layer and the chosen C and gamma. Both parts are (embeddings, targets).

    `balanced` weighs each class equally, which for an SVM is the same as oversampling.
    """
    centre = train[0].mean(axis=0, dtype="float64")
    points, targets = train[0] - centre, train[1]
    unit = 1 / (points.var(axis=0).sum() or 1.0)

    rows = even_sample(targets, _MOST_WHILE_TUNING, seed)
    worth = class_weights(validation[1], classes)[validation[1]]
    balanced_accuracy = {}
    for gamma in unit * np.array(_GAMMAS):
        kernel = rbf_kernel(points[rows], gamma=gamma)
        held_out = rbf_kernel(validation[0] - centre, points[rows], gamma=gamma)
        for cost in _COSTS:
            coefficients, bias = _machines(kernel, targets[rows], classes, cost, balanced)
            right = (held_out @ coefficients + bias).argmax(axis=1) == validation[1]
            balanced_accuracy[cost, float(gamma)] = round(np.average(right, weights=worth), 9)
    cost, gamma = max(balanced_accuracy, key=balanced_accuracy.__getitem__)

    kernel = rbf_kernel(points, gamma=gamma)
    coefficients, bias = _machines(kernel, targets, classes, cost, balanced)
    support = coefficients.any(axis=1)
    layer = RbfSvm(int(support.sum()), classes)
    layer.build((None, len(centre)))
    layer.set_weights([np.array(gamma), centre, points[support], coefficients[support], bias])
    return layer, {"C": cost, "gamma": gamma}


def _machines(
    kernel: np.ndarray, targets: np.ndarray, classes: int, cost: float, balanced: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The (rows, classes) dual coefficients and the (classes,) biases."""
    coefficients, bias = np.zeros((len(targets), classes)), np.full(classes, _NEVER)
    weights = class_weights(targets, classes)[targets] if balanced else None
    present = np.unique(targets)
    if len(present) == 1:
        bias[present] = 1.0
        return coefficients, bias
    for label in present[1:] if len(present) == 2 else present:
        machine = SVC(C=cost, kernel="precomputed").fit(kernel, targets == label, weights)
        coefficients[machine.support_, label] = machine.dual_coef_[0]
        bias[label] = machine.intercept_[0]
    if len(present) == 2:  # The other class's machine is the mirror image.
        first, second = present
        coefficients[:, first], bias[first] = -coefficients[:, second], -bias[second]
    return coefficients, bias

"""A linear correction of a model's logits, from a few labelled cells. No TensorFlow."""

import dataclasses

import numpy as np
from scipy import optimize, special

# The old logits are trusted less once there is anything to correct them by.
_OLD_WEIGHT = 0.5
_SHRINKAGE = 0.1
# How much the correction is held down on the old model's own training images.
_ANCHORING = 0.3
_NEW_CLASS_LOGIT = -3.0


@dataclasses.dataclass(frozen=True)
class Correction:
    """New logits are `old @ carry + bias + features @ kernel`, from old log-probabilities."""

    carry: np.ndarray
    bias: np.ndarray
    kernel: np.ndarray

    def __call__(self, old: np.ndarray, features: np.ndarray) -> np.ndarray:
        return old @ self.carry + self.bias + features @ self.kernel


def carrying(old_classes: tuple[str, ...], classes: tuple[str, ...]) -> np.ndarray:
    """(old, new): 1 where they are one class, in any letter case."""
    pairs = [[old.casefold() == new.casefold() for new in classes] for old in old_classes]
    return np.array(pairs, np.float32).reshape(len(old_classes), len(classes))


def fit_correction(
    old: np.ndarray,
    features: np.ndarray,
    targets: np.ndarray,
    carry: np.ndarray,
    anchors: np.ndarray,
) -> Correction:
    """Logistic regression that starts from the old answers, and is shrunk toward them.

    `features` and `anchors` are of unit length. A class without examples gets no correction of its
    own, so it is still answered where the old model is sure of it.
    """
    classes = carry.shape[1]
    bias = np.where(carry.any(axis=0), 0, _NEW_CLASS_LOGIT * _OLD_WEIGHT).astype(np.float32)
    start = Correction(
        carry * _OLD_WEIGHT, bias, np.zeros((features.shape[1], classes), np.float32)
    )
    if not len(targets):
        return dataclasses.replace(start, carry=carry)
    counts = np.bincount(targets, minlength=classes)
    weights = (len(targets) / (counts > 0).sum() / counts[targets, None]).astype(np.float32)
    prior, wanted = start(old, features), np.eye(classes, dtype=np.float32)[targets]
    # Such a class is pushed back only by the cells that it would wrongly have taken.
    prior[(counts == 0) & (prior < (prior * wanted).sum(axis=1, keepdims=True))] = -50

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        kernel = flat.reshape(-1, classes).astype(np.float32)
        chances, moved = special.log_softmax(prior + features @ kernel, axis=1), anchors @ kernel
        penalty = _SHRINKAGE * (kernel**2).sum() + _ANCHORING * (moved**2).sum() / max(
            len(anchors), 1
        )
        slope = features.T @ (weights * (np.exp(chances) - wanted)) + _SHRINKAGE * kernel
        slope += _ANCHORING * anchors.T @ moved / max(len(anchors), 1)
        return penalty / 2 - (weights * wanted * chances).sum(), (slope * (counts > 0)).ravel()

    best = optimize.minimize(
        loss, start.kernel.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 60}
    )
    return dataclasses.replace(start, kernel=best.x.reshape(-1, classes).astype(np.float32))

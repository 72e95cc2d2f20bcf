"""Deals whole groups into parts, so that each part gets its share of every class."""

from collections.abc import Sequence

import numpy as np

_REPAIR_CANDIDATES = 200


def deal(
    groups: np.ndarray,
    labels: np.ndarray,
    shares: Sequence[float],
    rng: np.random.Generator,
    first_trains: bool,
) -> np.ndarray:
    """The part of each row, from integer groups and labels. `shares` sum to 1.

    With `first_trains`, part 0 is the training part. Otherwise the parts are folds, and each
    is tested by a model trained on the others.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    labels = np.unique(labels, return_inverse=True)[1]
    counts = np.zeros((groups.max() + 1, labels.max() + 1), np.int64)
    np.add.at(counts, (groups, labels), 1)
    parts = _balance(counts, np.asarray(shares, float), rng)
    _repair(counts, parts, len(shares), first_trains, rng)
    return parts[groups]


def _balance(counts: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Greedily minimises the sum over parts and classes of (fraction held)^2 / share."""
    totals, sizes = counts.sum(axis=0), counts.sum(axis=1)
    fractions = counts / totals
    parts = np.zeros(len(counts), int)
    held = np.zeros((len(shares), len(totals)))

    # Large groups go first; the jitter lets the seed matter when no two are of one size.
    order = np.argsort(-fractions.max(axis=1) * rng.uniform(0.3, 1, len(counts)))
    for group in order[sizes[order] > 1]:
        cost = (2 * held + fractions[group]) @ fractions[group] / shares
        parts[group] = np.argmin(cost + 1e-12 * (held @ totals) / shares)
        held[parts[group]] += fractions[group]

    # Single images are most of a large set, and the same rule places a class of them at once.
    for label, total in enumerate(totals):
        singles = rng.permutation(np.flatnonzero((sizes == 1) & (counts[:, label] == 1)))
        steps = (np.arange(len(singles)) + 0.5) / total
        costs = (held[:, label, None] + steps + 1e-12 * (held @ totals)[:, None]) / shares[:, None]
        parts[singles] = np.argsort(costs, axis=None)[: len(singles)] // max(len(singles), 1)
        held[:, label] += np.bincount(parts[singles], minlength=len(shares)) / total
    return parts


def _repair(
    counts: np.ndarray, parts: np.ndarray, number: int, first_trains: bool, rng: np.random.Generator
) -> None:
    """Moves small groups into the parts that lack a class, for as long as that closes gaps."""
    held = np.zeros((number, counts.shape[1]), np.int64)
    np.add.at(held, parts, counts)
    smallest_first = np.lexsort((rng.random(len(counts)), counts.sum(axis=1)))

    def move_one() -> bool:
        before = _gaps(held, first_trains)
        for part, label in np.argwhere(held == 0):
            donors = smallest_first[counts[smallest_first, label] > 0]
            spare = donors[counts[donors, label] < held[parts[donors], label]]
            # A part's only group of a class helps elsewhere just when training or a part lacks all.
            for group in (donors if any(before[:2]) else spare)[:_REPAIR_CANDIDATES]:
                moved = held.copy()
                moved[parts[group]] -= counts[group]
                moved[part] += counts[group]
                if _gaps(moved, first_trains) < before:
                    held[:], parts[group] = moved, part
                    return True
        return False

    while move_one():
        pass


def _gaps(held: np.ndarray, first_trains: bool) -> tuple[int, int, int]:
    """Worst first: classes that a training part lacks, empty parts, classes that a part lacks."""
    training = held[:1] if first_trains else held.sum(axis=0) - held
    return int((training == 0).sum()), int((held.sum(axis=1) == 0).sum()), int((held == 0).sum())

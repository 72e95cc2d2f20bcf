"""The bootstrap over split groups, and the 95% intervals that come from it.

Every array of draws has them on its last axis, and draw 0 is the data as they are. So one formula
gives a metric's value and all its resamples.
"""

import numpy as np
import pandas as pd
from scipy import sparse, special

Estimate = dict[str, float | None]

DRAWS = 2000
# More groups than this are dealt at random into this many bundles, which are resampled in their
# place. Bundles of independent groups are independent, so the interval keeps its width.
MOST_BUNDLES = 2000


class Resamples:
    """A Bayesian bootstrap: each draw gives each group a random positive weight.

    No group ever drops out, so a rare class is in every draw. Equal `groups` and `seed` give
    equal weights, which is what pairs two runs.
    """

    def __init__(self, groups: pd.Series, draws: int = DRAWS, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.group, names = pd.factorize(groups, sort=True)
        self.count = len(names)
        self._bundle = self.random.permutation(self.count)[self.group] % MOST_BUNDLES
        self._weights = self.random.standard_exponential((min(self.count, MOST_BUNDLES), draws + 1))
        self._weights[:, 0] = 1
        # Resampling cannot show an outcome that was never seen. So each draw also holds a
        # pseudo-group, wholly right in half of them and wholly wrong in the others. For
        # independent images this gives exactly the mid-P binomial interval.
        self.pseudo_group_weight = self.random.standard_exponential(draws + 1)
        self.pseudo_group_weight[0] = 0
        self.pseudo_group_right = np.arange(draws + 1) % 2 == 0

    def effective_count(self, among: np.ndarray | None = None) -> float:
        """Kish's count: how many equal groups would say as much about the marked images."""
        sizes = np.bincount(self.group, among).astype(float)
        return float(sizes.sum() ** 2 / max(1, (sizes**2).sum()))

    def class_weights(self, classes: list[np.ndarray], vary: bool) -> tuple[np.ndarray, np.ndarray]:
        """For a mean over classes: each class's weight in each draw, and a pseudo-class's.

        Resampling a class's n groups misses 2 / (n + 1) of the variance of their mean: all of it,
        where there is one. The spread between classes stands in for that part. Beyond four groups
        it fades, since that spread is then mostly the classes' own.
        """
        counts = np.array([self.effective_count(among) for among in classes])[:, None]
        missed = 2 / (counts + 1) * np.minimum(1, 4 / counts)
        weights = np.ones((len(classes), len(self.pseudo_group_weight)))
        if vary:
            weights[:, 1:] = self.random.gamma(1 / missed, missed, weights[:, 1:].shape)
        return weights, vary * missed.mean() * self.pseudo_group_weight

    def totals(self, cell: np.ndarray, cells: int, values: np.ndarray | None = None) -> np.ndarray:
        """(cells, draws): the weighted count of images in each cell, or sum of their `values`."""
        amounts = np.ones(len(cell)) if values is None else values.astype(float)
        shape = (cells, len(self._weights))
        return sparse.csr_array((amounts, (cell.astype(int), self._bundle)), shape) @ self._weights

    def typical_size(self, among: np.ndarray) -> float:
        """How many of the marked images a group holds, on average over groups that hold any."""
        return among.sum() / max(1, np.count_nonzero(np.bincount(self.group[among])))

    def share(self, hits: np.ndarray, among: np.ndarray) -> Estimate:
        """The share of the images marked in `among` that are marked in `hits`."""
        missed, hit = self.totals(hits, 2, among)
        pseudo = self.pseudo_group_weight * self.typical_size(among)
        return percentile_interval(
            ratio(hit + pseudo * self.pseudo_group_right, missed + hit + pseudo)
        )


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """NaN, meaning undefined, where `bottom` is 0."""
    return top / np.where(bottom > 0, bottom, np.nan)


def percentile_interval(draws: np.ndarray) -> Estimate:
    """For draws that include the pseudo-group."""
    if np.isnan(draws[0]) or len(draws) == 1:
        return _estimate(draws[0])
    low, high = np.nanquantile(draws[1:], [0.025, 0.975])
    return _estimate(draws[0], min(low, draws[0]), max(high, draws[0]))


def student_interval(
    draws: np.ndarray,
    groups: float,
    limits: tuple[float, float],
    least_margin: float = 0.0,
    means: int = 1,
) -> Estimate:
    """For a loss or a difference, which no pseudo-group bounds: Student's t on the draws.

    The quantity averages `means` means, such as one a class, each over `groups` groups.
    """
    if np.isnan(draws[0]) or len(draws) == 1 or groups <= 1:
        return _estimate(draws[0])
    # The draws of a mean have variance s² (n - 1) / (n (n + 1)), where Student's t wants s² / n.
    error = np.nanstd(draws[1:]) * np.sqrt((groups + 1) / (groups - 1))
    margin = max(special.stdtrit(means * (groups - 1), 0.975) * error, least_margin)
    return _estimate(draws[0], *np.clip([draws[0] - margin, draws[0] + margin], *limits))


def _estimate(value: float, low: float = np.nan, high: float = np.nan) -> Estimate:
    numbers = {"value": value, "low": low, "high": high}
    return {key: float(number) if np.isfinite(number) else None for key, number in numbers.items()}

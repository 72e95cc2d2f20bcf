"""Finds the cytoplasm round a known nucleus, from colours learned on the image itself."""

import cv2
import numpy as np
from scipy import ndimage

from leukemia_tf.features import masks

BINS = 24
RAYS = 64
STEPS = 72
# No pixel's log-odds count for more than this.
CERTAIN = 2.0
# Red cells that touch the cell are common near it too, so a colour must be this much likelier.
DOUBT = 1.8
# The share of its radius by which leaving a prior outline costs one unit of log-odds.
PRIOR_SLACK = 0.08
# Mean optical densities: below the first is surely glass, above the second surely stain.
GLASS, STAINED = 0.03, 0.06


class Palette:
    """An image's pixels sorted into bins of colour, of hue alone, and of grain."""

    def __init__(self, density: np.ndarray) -> None:
        red, green, blue = cv2.split(cv2.GaussianBlur(density, (0, 0), 0.8))
        self.depth = np.maximum((red + green + blue) / 3, 0)
        depth = _bin(np.sqrt(self.depth), 0, 1.3)
        # Hue as a share of depth is the same for a thin red cell and for a pile of them.
        scale = self.depth + 0.12
        hue = _bin((green - blue) / scale, -0.6, 1.4) * BINS + _bin(
            (red - green) / scale, -1.2, 0.6
        )
        sharp = cv2.extractChannel(density, 1)
        grain = cv2.medianBlur(cv2.blur(cv2.absdiff(sharp, cv2.medianBlur(sharp, 5)), (3, 3)), 5)
        # Each pixel's bin, the histogram's number of axes, and its weight.
        self._histograms = (
            (depth * BINS**2 + hue, 3, 1.0),
            (hue, 2, 0.5),
            (depth * BINS + _bin(np.sqrt(np.abs(grain)), 0, 0.35), 2, 0.5),
        )

    def log_odds(self, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
        """For each pixel, how much more it looks like the pixels `inside` than those `outside`."""
        # Glass and other cells weigh the same, so that a few red cells teach as much as many.
        stained = self.depth > STAINED
        glass, others = outside & ~stained, outside & stained
        least = 0.15 * np.count_nonzero(outside)
        odds = np.full(inside.shape, -DOUBT, np.float32)
        for bins, axes, weight in self._histograms:
            far = (_shares(bins[glass], axes, least) + _shares(bins[others], axes, least)) / 2
            ratio = _smoothed(_shares(bins[inside], axes), axes) / _smoothed(far, axes)
            odds += (weight * np.log(ratio)).take(bins)
        odds[self.depth < GLASS] = -CERTAIN
        return odds.clip(-CERTAIN, CERTAIN)


def _bin(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return ((values - low) * (BINS / (high - low))).clip(0, BINS - 1).astype(np.intp)


def _shares(bins: np.ndarray, axes: int, least_total: float = 0) -> np.ndarray:
    counts = np.bincount(bins, minlength=BINS**axes).astype(np.float32)
    return counts / np.float32(max(len(bins), least_total, 1))


_BLUR = ndimage.gaussian_filter1d(np.eye(BINS, dtype=np.float32), 0.8, truncate=2.5)


def _smoothed(shares: np.ndarray, axes: int) -> np.ndarray:
    """A flat histogram, blurred along each axis and nowhere 0."""
    for _ in range(axes):
        shares = shares.reshape(BINS, -1).T @ _BLUR
    return shares.ravel() + 0.03 / BINS ** (axes - 1)


def cell_outline(
    density: np.ndarray, nucleus: np.ndarray, strangers: np.ndarray, prior: np.ndarray | None = None
) -> np.ndarray:
    """The cell's edge as (RAYS, 2) points x, y. `strangers` masks other cells' nuclei.

    Cytoplasm is whatever lies near the nucleus and is unlike the rest of the image, so no lab's
    colours are built in. The outline is the smooth closed curve that holds most of it and runs
    along edges; colours and curve are refined in turn. It stays near the mask `prior`, if given.
    """
    palette = Palette(density)
    hull = masks.convex_hull(nucleus)
    radius = np.sqrt(np.count_nonzero(hull) / np.pi)
    distance = masks.distance_from(hull)
    nuclear = masks.dilated(nucleus, 1)
    foreign = masks.distance_from(strangers) < np.minimum(distance, 0.5 * radius)

    cell = hull
    inside = (distance < 0.45 * radius) & (palette.depth > STAINED)
    outside = distance > min(1.6 * radius, masks.quantile(distance[::4, ::4], 0.7))
    pull = np.float32(0)
    if prior is not None:
        depth = masks.distance_from(~prior) - masks.distance_from(prior)
        cell, inside, outside = prior, prior, depth < -0.2 * radius
        pull = (depth / (PRIOR_SLACK * np.sqrt(prior.sum() / np.pi))).clip(
            -2 * CERTAIN, 2 * CERTAIN
        )
    for _ in range(2):
        odds = palette.log_odds(inside & ~nuclear & ~foreign, outside & ~foreign)
        odds[nuclear] = CERTAIN / 4
        odds[foreign] = -CERTAIN
        odds[hull] = 2 * CERTAIN
        reach = (
            min(3.2 * radius, 0.7 * max(hull.shape))
            if prior is None
            else 1.5 * np.sqrt(prior.sum() / 2)
        )
        outline = _best_curve(odds + pull, density, cell, reach)
        cell = masks.polygon(outline, hull.shape) | hull
        inside, outside = cell, masks.distance_from(cell) > 0.2 * radius
    return outline


_ANGLES = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
# The cost of moving from one step on a ray to another on the next.
_BEND = 0.8 * np.abs(np.subtract.outer(*[np.arange(STEPS, dtype=np.float32)] * 2)) ** 1.5


def _best_curve(
    odds: np.ndarray, density: np.ndarray, seed: np.ndarray, reach: float
) -> np.ndarray:
    """Chooses a radius on each ray from the middle of `seed`, by dynamic programming."""
    moments = cv2.moments(seed.view(np.uint8), binaryImage=True)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    radii = np.linspace(0, reach, STEPS)
    points = (centre + _DIRECTIONS[:, None] * radii[:, None]).astype(np.float32)

    gain = cv2.remap(odds, points, None, cv2.INTER_LINEAR, borderValue=-CERTAIN).cumsum(axis=1)
    colours = cv2.remap(density, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    change = np.abs(np.gradient(colours, axis=1)) @ np.ones(3, np.float32)
    depth = (colours @ np.full(3, 1 / 3, np.float32)).clip(0)
    gain += 8 * np.minimum(1.5 * change / (depth + 0.15), 1)

    # A run-up and a run-out let the two ends of the curve meet.
    lead = RAYS // 8
    totals = gain[np.arange(-lead, RAYS + lead) % RAYS]
    for ray in range(1, len(totals)):
        totals[ray] += (totals[ray - 1, :, None] - _BEND).max(axis=0)
    path = [totals[-1].argmax()]
    for total in totals[-2::-1]:
        path.append((total - _BEND[path[-1]]).argmax())
    chosen = radii[path[::-1]][lead:-lead]
    return centre + _DIRECTIONS * ndimage.gaussian_filter1d(chosen, 0.8, mode="wrap")[:, None]

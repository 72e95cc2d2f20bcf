"""Finds copies that were turned by any angle, mirrored, shifted, zoomed or cropped.

Landmarks that look alike propose a pair of images. It is a pair of copies if one motion carries
many landmarks of the first, from all over the picture, onto their matches in the second.
"""

from typing import NamedTuple

import numpy as np

from leukemia_tf.catalogue.groups import connected
from leukemia_tf.catalogue.landmarks import MIRRORED
from leukemia_tf.catalogue.neighbours import nearest, signs

_ROUNDS, _LEAF_SIZE, _SEARCHED, _PROPOSALS = 6, 256, 24, 2
_BATCH = 256
# Products of two landmarks' signs, out of 128.
_PROPOSED_FROM, _MATCHED_FROM = 70, 50
# What copies reach and distinct cells do not: docs/audit.md has the measurements.
_LEAST_PLACES = 8
_LEAST_SPREAD = 0.06
_MOST_SHIFT = 0.35


class Motion(NamedTuple):
    """For each pair, the best motion: second = turn * first + shift, in complex numbers.

    Attributes:
        places: how many distinct landmarks it carries onto their matches.
        spread: their standard deviation along their narrowest direction.
    """

    places: np.ndarray
    spread: np.ndarray
    turn: np.ndarray
    shift: np.ndarray


def find_moved_copies(landmarks: np.ndarray) -> np.ndarray:
    """Enough pairs of rows to connect each set of copies, as (first, second, 1 if turned)."""
    count, rng = len(landmarks), np.random.default_rng(0)
    images, ranks = np.nonzero(landmarks["size"][:, :_SEARCHED])
    copies, tested = np.zeros((0, 3), int), np.zeros(0, int)
    bits = _either_hand(landmarks["bits"][images, ranks])
    for _ in range(_ROUNDS if len(images) else 0):
        # Known copies are passed over, or a large set would fall into cliques of neighbours.
        sets = connected(count, copies[:, :2])
        pairs, products = nearest(lambda rows: signs(bits[rows]), sets[images], rng, _LEAF_SIZE)
        alike = products >= _PROPOSED_FROM
        codes = _proposals(images[pairs[alike]], products[alike], count, tested)
        tested = np.concatenate([tested, codes])
        pairs = np.column_stack(np.divmod(codes, count))
        batches = np.split(pairs, range(_BATCH, len(pairs), _BATCH))
        copies = np.concatenate([copies, *(_confirmed(landmarks, batch) for batch in batches)])
    return copies


def _either_hand(bits: np.ndarray) -> np.ndarray:
    """Sorts each pair of bits that a mirror swaps, so that a mirror changes nothing."""
    own = np.unpackbits(bits, axis=-1)
    first = np.arange(len(MIRRORED)) < MIRRORED
    own[:, first], own[:, MIRRORED[first]] = (
        join(own[:, first], own[:, MIRRORED[first]]) for join in (np.minimum, np.maximum)
    )
    return np.packbits(own, axis=-1)


def _proposals(
    pairs: np.ndarray, products: np.ndarray, count: int, tested: np.ndarray
) -> np.ndarray:
    """For each image, the untested partners with the most support, as codes of pairs."""
    codes, places = np.unique(pairs[:, 0] * count + pairs[:, 1], return_inverse=True)
    support = np.bincount(places, products)
    first, second = np.divmod(codes, count)
    codes = np.minimum(first, second) * count + np.maximum(first, second)
    order = np.lexsort((-support, first))
    order = order[~np.isin(codes[order], tested)]
    rank = np.arange(len(order)) - np.searchsorted(first[order], first[order])
    return np.unique(codes[order[rank < _PROPOSALS]])


def _confirmed(landmarks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    # Each further place makes a chance match ten times rarer, and pairs grow as the square.
    least = max(_LEAST_PLACES, round(2 * np.log10(len(landmarks)) + 1.5))
    found = []
    for mirrored in (False, True):
        motion = best_motion(landmarks[pairs[:, 0]], landmarks[pairs[:, 1]], mirrored)
        # A scale bar or a caption matches in a narrow strip. Neighbouring cells of one smear
        # share a part of the scene, but not its centre.
        same = (motion.places >= least) & (motion.spread >= _LEAST_SPREAD)
        same &= np.abs(motion.shift) <= _MOST_SHIFT * np.maximum(np.abs(motion.turn), 1)
        turned = mirrored | (np.abs(np.angle(motion.turn)) > 0.03)
        found.append(np.column_stack([pairs, turned])[same])
    return np.concatenate(found)


def best_motion(first: np.ndarray, second: np.ndarray, mirrored: bool) -> Motion:
    """Of two (pairs, COUNT) arrays of landmarks."""
    theirs = signs(second["bits"])[..., MIRRORED] if mirrored else signs(second["bits"])
    products = signs(first["bits"]) @ theirs.swapaxes(1, 2)
    second = np.take_along_axis(second, products.argmax(axis=2), axis=1)
    matched = (products.max(axis=2) >= _MATCHED_FROM) & (first["size"] > 0) & (second["size"] > 0)
    (start, heading), (end, new_heading) = _poses(first), _poses(second)
    if mirrored:
        end, new_heading = end.conj(), new_heading.conj()

    # Each match implies a rough motion. The one that most others agree with is then refined.
    turns, offsets = new_heading / heading, start[:, None] - start[..., None]
    misses = np.abs(end[..., None] + turns[..., None] * offsets - end[:, None])
    agree = (misses < 0.02 + 0.2 * np.abs(offsets)) & matched[:, None] & matched[..., None]
    agree &= np.abs(turns[:, None] - turns[..., None]) < 0.35 * np.abs(turns[..., None])
    inliers = agree[np.arange(len(agree)), agree.sum(axis=2).argmax(axis=1)]

    def mean(values: np.ndarray) -> np.ndarray:
        total = (values * inliers).sum(axis=1, keepdims=True)
        return total / np.maximum(inliers.sum(axis=1, keepdims=True), 1)

    for tolerance in (0.03, 0.015):
        centred = start - mean(start)
        turn = mean(centred.conj() * end) / (mean(np.abs(centred) ** 2) + 1e-9)
        shift = mean(end) - turn * mean(start)
        inliers = matched & (np.abs(turn * start + shift - end) < tolerance * np.abs(turn))
        inliers &= np.abs(turns - turn) < 0.35 * np.abs(turn)
    # SIFT gives one place several landmarks, with different headings.
    repeated = (np.tril(np.abs(offsets) < 0.02, -1) & inliers[:, None]).any(axis=2)
    centred = start - mean(start)
    narrowest = (mean(np.abs(centred) ** 2) - np.abs(mean(centred**2))) / 2
    spread = np.sqrt(np.maximum(narrowest[:, 0], 0))
    return Motion((inliers & ~repeated).sum(axis=1), spread, turn[:, 0], shift[:, 0])


def _poses(landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As complex numbers: each place, and each size with its heading."""
    x, y, size, angle = (landmarks[name].astype(np.float32) for name in ("x", "y", "size", "angle"))
    return x + 1j * y, (size + 1e-6) * np.exp(1j * angle)

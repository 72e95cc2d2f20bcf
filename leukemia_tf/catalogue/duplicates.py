"""Finds copies that were flipped, turned by right angles, resized or re-encoded.

Each round cuts the images into small cells along random directions of a descriptor that no turn
changes, and tests every image against its nearest neighbours there. The work grows as n log n.
"""

import numpy as np

from leukemia_tf.catalogue import signatures as views
from leukemia_tf.catalogue.groups import connected

_ROUNDS = 12
_CELL = 400
_NEIGHBOURS = 2
_NEAR_FROM = 0.9
_TURNED_FROM = 0.85
_BATCH = 512


def find_copies(signatures: np.ndarray) -> np.ndarray:
    """Enough pairs of rows to connect each set of copies, as (first, second, turn).

    Turn 0 means that they lie the same way up.
    """
    count = len(signatures)
    spectra = np.concatenate([views.spectra(signatures[at]) for at in _batches(count)])
    descriptors = np.concatenate([_turn_free(spectra[at]) for at in _batches(count)])
    rng = np.random.default_rng(0)
    copies, tested = np.zeros((0, 3), int), np.zeros(0, int)
    for _ in range(_ROUNDS):
        # Known copies are passed over, or a large set would fall into cliques of neighbours.
        sets = connected(count, copies[:, :2])
        cells = _cells(descriptors, rng)
        pairs = np.concatenate([_neighbours(descriptors, sets, cell) for cell in cells])
        codes = np.setdiff1d(pairs.min(axis=1) * count + pairs.max(axis=1), tested)
        tested = np.concatenate([tested, codes])
        pairs = np.column_stack(np.divmod(codes, count))
        confirmed = [_confirmed(signatures, spectra, pairs[at]) for at in _batches(len(pairs))]
        copies = np.concatenate([copies, *confirmed])
    return copies


def _batches(count: int) -> list[slice]:
    return [slice(start, start + _BATCH) for start in range(0, count, _BATCH)]


def _turn_free(spectra: np.ndarray) -> np.ndarray:
    """Drops signs and sorts each transposed pair. Two spectra get no further apart by it."""
    size, mirrored = np.abs(spectra), np.abs(spectra).swapaxes(-1, -2)
    lower = np.tri(views.FREQUENCIES, dtype=bool)
    ordered = np.where(lower, np.minimum(size, mirrored), np.maximum(size, mirrored))
    return ordered.reshape(len(spectra), -1)


def _cells(descriptors: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Halves the rows at the median of a new direction until each part is small."""
    rows = np.arange(len(descriptors))
    depth = max(int(np.ceil(np.log2(len(rows) / _CELL))), 0)
    # Lines between images follow the data's own spread, so they part few copies.
    ends = descriptors[rng.integers(len(rows), size=(2, depth))]
    positions = descriptors @ (ends[0] - ends[1]).T
    cells = [rows]
    for level in range(depth):
        ordered = (cell[np.argsort(positions[cell, level])] for cell in cells)
        cells = [half for cell in ordered for half in np.array_split(cell, 2)]
    return cells


def _neighbours(descriptors: np.ndarray, sets: np.ndarray, cell: np.ndarray) -> np.ndarray:
    nearness = descriptors[cell] @ descriptors[cell].T
    nearness[sets[cell, None] == sets[cell]] = 0
    each, pairs = np.arange(len(cell)), []
    for _ in range(_NEIGHBOURS):
        nearest = nearness.argmax(axis=1)
        pairs.append(np.column_stack([cell, cell[nearest]])[nearness[each, nearest] >= _NEAR_FROM])
        nearness[each, nearest] = 0
    return np.concatenate(pairs)


def _confirmed(signatures: np.ndarray, spectra: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    turns, scores = views.best_turn(spectra[pairs[:, 0]], spectra[pairs[:, 1]])
    likely = np.column_stack([pairs, turns])[scores >= _TURNED_FROM]
    first, second, turns = likely.T
    return likely[views.same_picture(signatures[first], signatures[second], turns)]

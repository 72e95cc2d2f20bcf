"""Finds copies that were flipped, turned by right angles, resized or re-encoded.

Each image is tested against its nearest neighbours by a descriptor that no such turn changes.
"""

import numpy as np

from leukemia_tf.catalogue import signatures as views
from leukemia_tf.catalogue.groups import connected
from leukemia_tf.catalogue.neighbours import nearest, signs

_ROUNDS = 12
_LEAF_SIZE = 400
_NEIGHBOURS = 2
_NEAR_FROM = 0.9
_TURNED_FROM = 0.85
_BATCH = 512
# The correlation of two perceptual hashes. Distinct cells cut out on black reach 0.7.
_HASHES_ALIKE_FROM = 0.8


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
        pairs, nearness = nearest(descriptors.__getitem__, sets, rng, _LEAF_SIZE, _NEIGHBOURS)
        pairs = pairs[nearness >= _NEAR_FROM]
        codes = np.setdiff1d(pairs.min(axis=1) * count + pairs.max(axis=1), tested)
        tested = np.concatenate([tested, codes])
        pairs = np.column_stack(np.divmod(codes, count))
        confirmed = [_confirmed(signatures, spectra, pairs[at]) for at in _batches(len(pairs))]
        copies = np.concatenate([copies, *confirmed])
    return copies


def perceptual_hashes(signatures: np.ndarray) -> np.ndarray:
    """(n, 25) uint8: the signs of the spectra. They tell a copy, and cannot be looked at."""
    above = [views.spectra(signatures[at]) > 0 for at in _batches(len(signatures))]
    return np.packbits(np.concatenate(above).reshape(len(signatures), -1), axis=1)


def find_by_hash(hashes: np.ndarray, signatures: np.ndarray) -> np.ndarray:
    """Pairs of a row of `hashes` and a row of `signatures` that is a copy of its image."""
    turned = [
        np.rot90(view, turn, (2, 3))
        for view in (signatures, signatures[..., ::-1])
        for turn in range(4)
    ]
    bits = np.concatenate([hashes, *map(perceptual_hashes, turned)])
    is_new = np.arange(len(bits)) >= len(hashes)
    rng, found = np.random.default_rng(0), []
    for _ in range(_ROUNDS):
        pairs, products = nearest(lambda rows: signs(bits[rows]), is_new, rng, _LEAF_SIZE)
        found.append(np.sort(pairs[products >= _HASHES_ALIKE_FROM * 8 * bits.shape[1]], axis=1))
    known, new = np.concatenate(found).T
    # Blank pictures have no signs to agree in.
    return np.column_stack([known, (new - len(hashes)) % len(signatures)])[
        hashes[known].any(axis=1)
    ]


def _batches(count: int) -> list[slice]:
    return [slice(start, start + _BATCH) for start in range(0, count, _BATCH)]


def _turn_free(spectra: np.ndarray) -> np.ndarray:
    """Drops signs and sorts each transposed pair. Two spectra get no further apart by it."""
    size, mirrored = np.abs(spectra), np.abs(spectra).swapaxes(-1, -2)
    lower = np.tri(views.FREQUENCIES, dtype=bool)
    ordered = np.where(lower, np.minimum(size, mirrored), np.maximum(size, mirrored))
    return ordered.reshape(len(spectra), -1)


def _confirmed(signatures: np.ndarray, spectra: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    turns, scores = views.best_turn(spectra[pairs[:, 0]], spectra[pairs[:, 1]])
    likely = np.column_stack([pairs, turns])[scores >= _TURNED_FROM]
    first, second, turns = likely.T
    return likely[views.same_picture(signatures[first], signatures[second], turns)]

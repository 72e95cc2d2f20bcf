"""Approximate nearest-neighbour search with random-projection trees. The work grows as n log n."""

from collections.abc import Callable

import numpy as np

_CHUNK = 2**15


def nearest(
    vectors: Callable[[np.ndarray], np.ndarray],
    owners: np.ndarray,
    rng: np.random.Generator,
    leaf_size: int,
    count: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """One tree's (n * count, 2) pairs of a row and a near row of another owner, and their products.

    `vectors` gives those of some rows, so that they need not all be in memory. A row with no such
    neighbour in its leaf gets a product of 0.
    """
    pairs, products = [], []
    for leaf in _leaves(vectors, len(owners), rng, leaf_size):
        values, each = vectors(leaf), np.arange(len(leaf))
        nearness = values @ values.T
        nearness *= owners[leaf, None] != owners[leaf]
        for _ in range(count):
            best = nearness.argmax(axis=1)
            pairs.append(np.column_stack([leaf, leaf[best]]))
            products.append(nearness[each, best])
            nearness[each, best] = 0
    return np.concatenate(pairs), np.concatenate(products)


def signs(bits: np.ndarray) -> np.ndarray:
    """Packed bits as vectors of 1 and -1."""
    return np.unpackbits(bits, axis=-1) * np.float32(2) - 1


def _leaves(
    vectors: Callable[[np.ndarray], np.ndarray], count: int, rng: np.random.Generator, size: int
) -> list[np.ndarray]:
    """Halves the rows at the median of a new direction until each part is small."""
    rows = np.arange(count)
    depth = max(int(np.ceil(np.log2(count / size))), 0)
    # Lines between rows follow the data's own spread, so they part few neighbours.
    first, second = (vectors(ends) for ends in rng.integers(count, size=(2, depth)))
    chunks = np.split(rows, range(_CHUNK, count, _CHUNK))
    positions = np.concatenate([vectors(chunk) @ (first - second).T for chunk in chunks])
    leaves = [rows]
    for level in range(depth):
        ordered = (leaf[np.argsort(positions[leaf, level])] for leaf in leaves)
        leaves = [half for leaf in ordered for half in np.array_split(leaf, 2)]
    return leaves

"""Split groups: the images that must stay on one side of every split."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph


def connected(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` rows, the first row that any chain of pairs links it to."""
    graph = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), shape=(count, count))
    labels = csgraph.connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def equal_pairs(keys: pd.Series) -> np.ndarray:
    """Each row paired with the first row of the same key. An empty key pairs with nothing."""
    codes = pd.factorize(keys)[0]
    first = np.unique(codes, return_index=True)[1][codes]
    return np.column_stack([np.arange(len(keys)), first])[(keys != "").to_numpy()]


def split_groups(table: pd.DataFrame, *links: np.ndarray) -> list[str]:
    """A name for each row's group: the union of person, duplicate and parent-image links."""
    family = table.parent.where(table.parent != "", table.image)
    person = table.person.astype(str).where(table.person >= 0, "")
    equal = map(equal_pairs, (person, table.hash, family))
    first = connected(len(table), np.vstack([*equal, *links]))
    return [f"g{number}" for number in np.unique(first, return_inverse=True)[1]]


def members(keys: pd.Series) -> list[np.ndarray]:
    """The rows of each key that more than one row has, largest set first."""
    repeated = keys[keys.duplicated(keep=False)]
    sets = (repeated.index.to_numpy()[at] for at in repeated.groupby(repeated).indices.values())
    return sorted(sets, key=lambda rows: (-len(rows), rows[0]))

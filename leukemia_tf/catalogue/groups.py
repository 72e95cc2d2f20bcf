"""Split groups: the images that must stay on one side of every split."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph


def components(keys: Iterable[pd.Series], pairs: np.ndarray | None = None) -> np.ndarray:
    """For each row, the first row that it is linked to by any chain of equal keys and pairs.

    An empty key links nothing.
    """
    links = [] if pairs is None else [pairs]
    for key in keys:
        count = len(key)
        codes = pd.factorize(key)[0]
        first = np.unique(codes, return_index=True)[1][codes]
        links.append(np.column_stack([np.arange(count), first])[(key != "").to_numpy()])
    edges = np.concatenate(links)
    graph = sparse.coo_array((np.ones(len(edges), bool), edges.T), shape=(count, count))
    labels = csgraph.connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def patient_keys(table: pd.DataFrame) -> pd.Series:
    """A patient is (source, id): two labs may both have a patient 1."""
    return (table.source + "\n" + table.patient).where(table.patient != "", "")


def split_groups(table: pd.DataFrame, copies: np.ndarray | None = None) -> list[str]:
    """A name for each row's group: the union of patient, duplicate and parent-image links."""
    family = table.parent.where(table.parent != "", table.image)
    first = components([patient_keys(table), table.hash, family], copies)
    return [f"g{number}" for number in np.unique(first, return_inverse=True)[1]]


def members(keys: pd.Series) -> list[np.ndarray]:
    """The rows of each key that more than one row has, largest set first."""
    repeated = keys[keys.duplicated(keep=False)]
    sets = (repeated.index.to_numpy()[at] for at in repeated.groupby(repeated).indices.values())
    return sorted(sets, key=lambda rows: (-len(rows), rows[0]))

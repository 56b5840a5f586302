"""The graph searches behind tracing and grouping."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A label for each of ``count`` nodes, shared by linked ones, in order of first appearance."""
    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(links.tocsr(), directed=False)[1].astype(int)


def cycles(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walk a permutation. Returns the nodes, cycle after cycle, and each cycle's length."""
    count = len(following)
    nodes = np.arange(count)
    cycle = components(count, nodes, following)
    heads = np.flatnonzero(np.diff(np.maximum.accumulate(cycle), prepend=-1))
    # Each cycle's last node leads on to the next cycle, so that one search walks them all.
    path = np.where(following == heads[cycle], np.roll(heads, -1)[cycle], following)
    links = sparse.csr_array((np.ones(count), path, np.arange(count + 1)), shape=(count, count))
    return csgraph.breadth_first_order(links, 0, return_predecessors=False), np.bincount(cycle)

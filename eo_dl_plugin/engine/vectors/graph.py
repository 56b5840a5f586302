"""The graph searches behind tracing and grouping."""

from __future__ import annotations

import numpy as np
import scipy  # Its submodules load on first use, which a small job never reaches.


def components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A label for each of ``count`` nodes, shared by linked ones, in order of first appearance."""
    if not len(first):
        return np.arange(count)
    links = scipy.sparse.coo_array(
        (np.ones(len(first), bool), (first, second)), shape=(count, count)
    )
    return scipy.sparse.csgraph.connected_components(links.tocsr(), directed=False)[1].astype(int)


def cycles(following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walk a permutation. Returns the nodes, cycle after cycle, and each cycle's length.

    Each cycle starts at its lowest node, and they come in the order of those.
    """
    count = len(following)
    ones, rows = np.ones(count), np.arange(count + 1, dtype=np.int32)

    def graph(targets: np.ndarray) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((ones, targets.astype(np.int32), rows), shape=(count, count))

    found, cycle = scipy.sparse.csgraph.connected_components(graph(following), connection="strong")
    heads = np.full(found, count, np.int32)
    np.minimum.at(heads, cycle, rows[:-1])
    # Each cycle's last node leads on to the next cycle, so that one search walks them all.
    tails = np.flatnonzero(following == heads[cycle])
    tails = tails[np.argsort(following[tails])]
    path = following.copy()
    path[tails] = np.roll(following[tails], -1)
    order = scipy.sparse.csgraph.breadth_first_order(graph(path), 0, return_predecessors=False)
    return order, np.bincount(cycle)[cycle[tails]]

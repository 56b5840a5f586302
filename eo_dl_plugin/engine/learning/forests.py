"""scikit-learn's trees as ONNX nodes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .builder import TREES, Builder

#: How many trees have voted at each count of the votes.
_COUNTS = (6, 12, 24, 40, 64)
#: A lead of this many deviations of the votes still to come settles a row.
_SURE = 2.4


def add_forest(
    graph: Builder, rows: str, trees: Sequence[Any], counted: int = 0, votes: str = ""
) -> str:
    """The trees' mean class shares. Most rows are plain after a few trees, and skip the rest."""
    due = next((count for count in _COUNTS if counted < count < len(trees)), len(trees))
    more = add_trees(graph, rows, trees[counted:due])
    votes = graph.add("Add", votes, more) if counted else more
    shares = graph.add("Div", votes, graph.constant(due))
    if due == len(trees):
        return shares
    best, _ = graph.with_indexes("TopK", shares, graph.integers(2))
    lead = graph.linear(best, np.array([1, -1]))
    variance = graph.linear(best, np.full(2, _SURE**2 * (1 / due - 1 / len(trees))))
    close = graph.add("Less", graph.add("Mul", lead, lead), variance)
    places = graph.add("Transpose", graph.add("NonZero", close))
    rows, votes = (graph.add("GatherND", each, places) for each in (rows, votes))
    return graph.add("ScatterND", shares, places, add_forest(graph, rows, trees, due, votes))


def add_trees(graph: Builder, rows: str, trees: Sequence[Any]) -> str:
    """The sum of fitted trees' class shares."""
    structures = [tree.tree_ for tree in trees]
    left, right, feature, threshold, shares = (
        np.concatenate([getattr(each, name) for each in structures])
        for name in ("children_left", "children_right", "feature", "threshold", "value")
    )
    counts = [each.node_count for each in structures]
    tree, node = np.repeat(np.arange(len(trees)), counts), np.concatenate([*map(np.arange, counts)])
    leaf, kind = np.nonzero(shares[:, 0] * (left < 0)[:, None])
    # Rounded down, so that every float32 falls on the side that it did.
    cut = threshold.astype(np.float32)
    cut = np.where(cut > threshold, np.nextafter(cut, np.float32("-inf")), cut)
    total = graph.add(
        "TreeEnsembleRegressor",
        rows,
        n_targets=shares.shape[2],
        nodes_treeids=tree.tolist(),
        nodes_nodeids=node.tolist(),
        nodes_featureids=feature.clip(0).tolist(),
        nodes_modes=np.where(left < 0, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_values=cut.tolist(),
        nodes_truenodeids=left.clip(0).tolist(),
        nodes_falsenodeids=right.clip(0).tolist(),
        target_treeids=tree[leaf].tolist(),
        target_nodeids=node[leaf].tolist(),
        target_ids=kind.tolist(),
        target_weights=shares[leaf, 0, kind].tolist(),
    )
    graph.nodes[-1].domain = TREES
    return total

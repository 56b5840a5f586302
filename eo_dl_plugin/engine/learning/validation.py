"""Cross-validation that keeps neighbouring labels together, and its report."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from ..assessment.confusion import Confusion, mean
from ..assessment.report import Report, number, percent
from .builder import Builder, Step

FOLDS = 3
#: Each class's labels are gathered into this many places, which are dealt out among the folds.
_PLACES = 3 * FOLDS
_LARGEST_MATRIX = 24
_FEW_LABELS = 5


def spatial_folds(centres: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """A fold for each label, or -1 for one that must always teach, as its class has no other."""
    folds, totals = np.full(len(kinds), -1), np.zeros(FOLDS)
    for kind in np.unique(kinds):
        members = np.flatnonzero(kinds == kind)
        if len(members) < 2:
            continue
        places = fcluster(linkage(centres[members], "ward"), _PLACES, "maxclust") - 1
        sizes, own = np.bincount(places), np.zeros(FOLDS)
        for place in np.argsort(-sizes, kind="stable") if len(sizes) > 1 else ():
            fold = np.lexsort((totals, own))[0]
            folds[members[places == place]] = fold
            own[fold] += sizes[place]
        totals += own
    return folds


def cross_validate(
    rows: np.ndarray, kinds: np.ndarray, folds: np.ndarray, fit: Callable[[np.ndarray], Step]
) -> Confusion:
    """``fit`` learns from the rows that a mask picks."""
    matrix = np.zeros((kinds.max() + 1,) * 2, int)
    for fold in np.unique(folds[folds >= 0]):
        graph, held = Builder(["rows", rows.shape[1]]), folds == fold
        found = graph.session(fit(~held)(graph, graph.input))(rows[held]).argmax(1)
        np.add.at(matrix, (found, kinds[held]), 1)
    return Confusion(matrix)


def report_scores(
    report: Report, scores: Confusion, names: Sequence[str], labels: np.ndarray
) -> dict[str, float]:
    """``labels`` counts each class's. Returns the figures, if there are any."""
    if unscored := [name for name, count in zip(names, scores.true, strict=True) if not count]:
        report.warn(
            f"There is only one example of {', '.join(unscored[:8])}, so it teaches but cannot be "
            "scored. Draw more, in other places."
        )
    elif labels.min() < _FEW_LABELS:
        report.warn(f"With under {_FEW_LABELS} examples of a class, the score is rough. Draw more.")
    if not scores.matrix.any():
        return {}
    scored = scores.true > 0
    figures = {
        "OA": scores.overall,
        "MIOU": mean(scores.iou[scored]),
        "F1": mean(scores.f1[scored]),
        "KAPPA": scores.kappa,
    }
    report.fact(f"In spatial cross-validation, {scores.overall:.1%} of the samples were right.")
    titles = ("Overall accuracy", "Mean IoU", "Mean F1", "Kappa")
    texts = [*map(percent, list(figures.values())[:3]), number(scores.kappa, 3)]
    report.headlines(dict(zip(titles, texts, strict=True)))
    report.section(
        "Classes",
        "Each example was judged by a model that had not seen it, or others from its place. "
        "Drawn examples are easier than the whole map: for its accuracy, check random points.",
    )
    shares = {"User's accuracy": scores.users, "Producer's accuracy": scores.producers}
    report.table(
        {
            "Class": names,
            "Examples": map(number, labels),
            "Samples scored": map(number, scores.true),
        }
        | {title: map(percent, each) for title, each in (shares | {"F1": scores.f1}).items()}
    )
    if len(names) <= _LARGEST_MATRIX:
        report.section("Confusion", "In samples.")
        report.matrix(names, scores.matrix, number)
    return figures

"""The classifiers. Each is fitted by scikit-learn, and gives the ONNX nodes that apply it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from ...tools import InputError
from ..cores import core_count
from .builder import Builder, Step
from .forests import add_forest, add_trees

NEIGHBOURS = 5
SVM_PENALTY = 10
#: Over the total variance.
SVM_GAMMA = 0.5
#: Turns an SVM's margins into confidences. They are not calibrated.
_SVM_SHARPNESS = 2
#: Keeps a covariance invertible, even that of one sample.
_LEAST_VARIANCE = 1e-3


@dataclass(frozen=True)
class Samples:
    """``kinds`` count from 0 and miss none. ``scales`` make the columns of ``rows`` count alike."""

    rows: np.ndarray
    kinds: np.ndarray
    scales: np.ndarray

    @property
    def standard(self) -> np.ndarray:
        return (self.rows - self.rows.mean(0)) * self.scales

    def add_standard(self, graph: Builder, rows: str) -> str:
        centred = graph.add("Sub", rows, graph.constant(self.rows.mean(0)))
        return graph.add("Mul", centred, graph.constant(self.scales))

    def by_class(self, rows: np.ndarray) -> list[np.ndarray]:
        return [rows[self.kinds == kind] for kind in range(self.kinds.max() + 1)]


@dataclass(frozen=True)
class Method:
    """Attributes:
    fit: Its step turns rows into each class's probability.
    most: The most samples that repay their time.
    lean: Whether that step holds so little for each row that it can take a whole window.
    costly: Whether a row takes longer than finding out that its colour has been seen.
    """

    title: str
    fit: Callable[[Samples], Step]
    most: int = 20_000
    lean: bool = False
    costly: bool = False


def _smallest_leaf(samples: Samples) -> int:
    """Among many samples, a few odd ones are noise."""
    return int(max(np.bincount(samples.kinds).min() // 200, 1))


def grow_forest(samples: Samples) -> RandomForestClassifier:
    forest = RandomForestClassifier(
        100, min_samples_leaf=_smallest_leaf(samples), n_jobs=core_count(), random_state=0
    )
    return forest.fit(samples.rows, samples.kinds)


def _forest(samples: Samples) -> Step:
    trees = grow_forest(samples).estimators_
    return lambda graph, rows: add_forest(graph, rows, trees)


def _tree(samples: Samples) -> Step:
    tree = DecisionTreeClassifier(min_samples_leaf=_smallest_leaf(samples), random_state=0)
    tree.fit(samples.rows, samples.kinds)
    return lambda graph, rows: add_trees(graph, rows, [tree])


def _svm(samples: Samples) -> Step:
    """Each class against the rest, with a Gaussian kernel that they share."""
    from sklearn.metrics.pairwise import rbf_kernel

    known, count = samples.standard, samples.kinds.max() + 1
    gamma = SVM_GAMMA / max(known.var(0).sum(), 1e-9)
    kernel, weights, bias = rbf_kernel(known, gamma=gamma), np.zeros((len(known), count)), []
    for kind in range(count):
        machine = SVC(C=SVM_PENALTY, kernel="precomputed").fit(kernel, samples.kinds == kind)
        weights[machine.support_, kind] = machine.dual_coef_[0]
        bias.append(machine.intercept_[0])
    used = weights.any(1)

    def step(graph: Builder, rows: str) -> str:
        rows = samples.add_standard(graph, rows)
        own = graph.add("Mul", graph.add("ReduceSumSquare", rows, axes=[1]), graph.constant(gamma))
        near = graph.add("Sub", add_nearness(graph, rows, known[used], gamma), own)
        # Numbers too small for float32 would slow every multiplication.
        likeness = graph.add("Exp", graph.add("Clip", near, graph.constant(-30), graph.constant(0)))
        margins = _SVM_SHARPNESS * weights[used], _SVM_SHARPNESS * np.array(bias)
        return graph.add("Softmax", graph.linear(likeness, *margins))

    return step


def _neighbours(samples: Samples) -> Step:
    # Or a class with one example could never win.
    count = min(NEIGHBOURS, 2 * np.bincount(samples.kinds).min() - 1)

    def step(graph: Builder, rows: str) -> str:
        near = add_nearness(graph, samples.add_standard(graph, rows), samples.standard)
        _, nearest = graph.with_indexes("TopK", near, graph.integers(count), sorted=0)
        votes = graph.constant(np.eye(samples.kinds.max() + 1)[samples.kinds])
        return graph.add("ReduceMean", graph.add("Gather", votes, nearest), axes=[1], keepdims=0)

    return step


def _likelihood(samples: Samples) -> Step:
    """A Gaussian for each class, and equal priors."""
    groups = samples.by_class(samples.standard)
    pooled = _pooled_covariance(groups)
    # The fewer samples a class has for its numbers, the more it borrows the others' covariance.
    shares = [(len(rows) - 1) / (len(rows) + len(pooled)) for rows in groups]
    whiteners = [
        _whitener(share * _covariance(rows - rows.mean(0)) + (1 - share) * pooled)
        for rows, share in zip(groups, shares, strict=True)
    ]
    shifts = [-rows.mean(0) @ each for rows, each in zip(groups, whiteners, strict=True)]
    volumes = [np.linalg.slogdet(each)[1] for each in whiteners]

    def step(graph: Builder, rows: str) -> str:
        rows = samples.add_standard(graph, rows)
        white = graph.linear(rows, np.hstack(whiteners), np.hstack(shifts))
        white = graph.reshape(white, -1, len(groups), len(pooled))
        distances = graph.add("ReduceSumSquare", white, axes=[2], keepdims=0)
        halved = graph.add("Mul", distances, graph.constant(0.5))
        return graph.add("Softmax", graph.add("Sub", graph.constant(volumes), halved))

    return step


def _mahalanobis(samples: Samples) -> Step:
    """With one covariance for all classes, the nearest mean is a linear choice."""
    groups = samples.by_class(samples.standard)
    means = np.array([rows.mean(0) for rows in groups]).T
    weights = np.linalg.solve(_pooled_covariance(groups), means)

    def step(graph: Builder, rows: str) -> str:
        rows = samples.add_standard(graph, rows)
        return graph.add("Softmax", graph.linear(rows, weights, -(means * weights).sum(0) / 2))

    return step


def _divergence(samples: Samples) -> Step:
    """Spectral information divergence from each class's mean spectrum, after Chang (2000)."""
    if samples.rows.shape[1] < 2:
        raise InputError("sid compares spectra, and the image has one band. Choose another METHOD.")
    shift = -samples.rows.min(0).clip(max=0)  # A spectrum is positive, which an index need not be.
    least = 1e-4 * (samples.rows + shift).mean()

    def shares(rows: np.ndarray) -> np.ndarray:
        rows = np.maximum(rows + shift, least)
        return rows / rows.sum(1, keepdims=True)

    known = shares(np.array([rows.mean(0) for rows in samples.by_class(samples.rows)], float))
    seen, own = shares(samples.rows), known[samples.kinds]
    usual = max(((seen - own) * np.log(seen / own)).sum(1).mean(), 1e-4)

    def step(graph: Builder, rows: str) -> str:
        rows = graph.add(
            "Max", graph.add("Add", rows, graph.constant(shift)), graph.constant(least)
        )
        rows = graph.add("Div", rows, graph.add("ReduceSum", rows, graph.integers(1)))
        # The pixel's own entropy is the same for every class, and drops out.
        both = graph.add("Concat", rows, graph.add("Log", rows), axis=1)
        weights, bias = np.hstack([np.log(known), known]).T, -(known * np.log(known)).sum(1)
        return graph.add("Softmax", graph.linear(both, weights / usual, bias / usual))

    return step


def add_nearness(graph: Builder, rows: str, places: np.ndarray, factor: float = 1) -> str:
    """Minus the squared distance to each place, but for the row's own squared length."""
    return graph.linear(rows, 2 * factor * places.T, -factor * (places**2).sum(1))


def _covariance(centred: np.ndarray) -> np.ndarray:
    floor = _LEAST_VARIANCE * np.eye(centred.shape[1])
    return floor + (ledoit_wolf(centred, assume_centered=True)[0] if len(centred) > 1 else 0)


def _pooled_covariance(groups: list[np.ndarray]) -> np.ndarray:
    return _covariance(np.concatenate([rows - rows.mean(0) for rows in groups]))


def _whitener(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


METHODS = {
    "forest": Method("random forest", _forest, 6000, lean=True, costly=True),
    "svm": Method("support vector machine", _svm, 3000, costly=True),
    "tree": Method("decision tree", _tree, lean=True),
    "neighbours": Method("nearest neighbours", _neighbours, 1000, costly=True),
    "likelihood": Method("maximum likelihood", _likelihood),
    "mahalanobis": Method("Mahalanobis distance", _mahalanobis),
    "sid": Method("spectral information divergence", _divergence),
}

"""Each ONNX graph against the library that defines its method."""

import numpy as np
import pytest
import scipy
import skimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from eo_dl_plugin.engine.learning import basins, methods, texture
from eo_dl_plugin.engine.learning.builder import Builder
from eo_dl_plugin.engine.learning.clustering import isodata
from eo_dl_plugin.engine.learning.forests import add_forest, add_trees
from eo_dl_plugin.engine.learning.validation import FOLDS, spatial_folds


def clouds(count, seed):
    """Three classes that overlap, each with a shape of its own."""
    shapes, random = np.random.default_rng(0).normal(size=(3, 4, 4)), np.random.default_rng(seed)
    kinds = np.arange(count) % 3
    rows = np.einsum("nij,nj->ni", shapes[kinds], random.normal(size=(count, 4)))
    return (30 + rows + 2 * np.eye(4)[kinds]).astype(np.float32), kinds


ROWS, KINDS = clouds(900, 1)
UNSEEN = clouds(3000, 2)[0]
SAMPLES = methods.Samples(ROWS, KINDS, 1 / ROWS.std(0))


def apply(step, values=UNSEEN):
    graph = Builder(["rows", *values.shape[1:]])
    return graph.session(step(graph, graph.input))(values)


@pytest.mark.parametrize(
    ("name", "reference", "alike"),
    [
        (
            "svm",
            OneVsRestClassifier(SVC(C=methods.SVM_PENALTY, gamma=methods.SVM_GAMMA / 4)),
            0.999,
        ),
        ("neighbours", KNeighborsClassifier(methods.NEIGHBOURS), 0.999),
        # These two shrink their covariances a little.
        ("likelihood", QuadraticDiscriminantAnalysis(), 0.95),
        ("mahalanobis", LinearDiscriminantAnalysis(), 0.98),
    ],
)
def test_it_agrees_with_scikit_learn(name, reference, alike):
    found = apply(methods.METHODS[name].fit(SAMPLES))
    wanted = reference.fit(SAMPLES.standard, KINDS).predict((UNSEEN - ROWS.mean(0)) / ROWS.std(0))
    assert np.mean(found.argmax(1) == wanted) >= alike
    np.testing.assert_allclose(found.sum(1), 1, atol=1e-5)


def test_trees_are_exact_and_a_forest_that_stops_early_nearly_so():
    forest = methods.grow_forest(SAMPLES)
    cuts = forest.estimators_[0].tree_.threshold.astype(np.float32)
    rows = np.vstack([UNSEEN, np.tile(cuts[:, None], 4)])
    every = apply(lambda graph, rows: add_trees(graph, rows, forest.estimators_), rows)
    np.testing.assert_allclose(every / 100, forest.predict_proba(rows), atol=1e-5)
    early = apply(lambda graph, rows: add_forest(graph, rows, forest.estimators_))
    assert np.mean(early.argmax(1) == forest.predict(UNSEEN)) > 0.995


def test_divergence_is_the_symmetric_relative_entropy():
    means = np.array([ROWS[kind == KINDS].mean(0) for kind in range(3)])[None]
    pairs = UNSEEN[:, None], means
    wanted = scipy.stats.entropy(*pairs, axis=2) + scipy.stats.entropy(*pairs[::-1], axis=2)
    step = methods.METHODS["sid"].fit(SAMPLES)
    assert np.mean(apply(step).argmax(1) == wanted.argmin(1)) > 0.999
    assert np.mean(apply(step, UNSEEN * 3).argmax(1) == wanted.argmin(1)) > 0.999


@pytest.mark.parametrize("radius", [1, 3])
def test_patterns_are_scikit_images(radius):
    grey = np.random.default_rng(0).integers(0, 200, (40, 40)).astype(np.uint8)
    grey[10:25, 10:25] = 0
    found = apply(lambda graph, x: texture.add_patterns(graph, x, radius), grey[None, None])
    wanted = skimage.feature.local_binary_pattern(grey, 8, radius, "uniform")
    np.testing.assert_array_equal(found[0].argmax(0)[3:-3, 3:-3], wanted[3:-3, 3:-3])


def test_basins_average_and_keep_to_edges():
    image = np.random.default_rng(0).normal(size=(1, 1, 64, 64))
    image[..., 30:] += 50

    def step(graph, image):
        rows = graph.reshape(image, -1, 1)
        return basins.average_over_basins(graph, rows, 1, image, np.ones(1), 64)

    means = apply(step, image).reshape(64, 64)
    assert 20 < len(np.unique(means)) < 64 * 64 / 20
    assert means.mean() == pytest.approx(image.mean(), abs=1e-3)
    assert np.abs(means - image[0, 0]).mean() < 1.5


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_neighbours_together_and_every_class_in_training(seed):
    random = np.random.default_rng(seed)
    villages = np.arange(24).repeat(5)
    centres = random.uniform(0, 1e6, (24, 2))[villages] + random.normal(size=(120, 2))
    kinds = np.append(villages[:-1] % 2, 2)
    folds = spatial_folds(centres, kinds)
    assert folds[-1] == -1
    assert all(len(set(folds[:-1][villages[:-1] == each])) == 1 for each in range(24))
    assert all(set(folds[kinds == kind]) == set(range(FOLDS)) for kind in (0, 1))


@pytest.mark.parametrize("start", [3, 5, 9])
def test_isodata_finds_the_number_of_clusters(start):
    random = np.random.default_rng(0)
    true = 20 * np.eye(5)
    rows = true.repeat(300, 0) + random.normal(size=(1500, 5))
    found = isodata(rows, random.permutation(rows)[:start])
    np.testing.assert_allclose(found[np.argsort(found.argmax(1))], true, atol=0.3)

"""The regions of a block, their statistics and neighbours, and two ways to merge them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from ..vectors.graph import components

_MOST_ROUNDS = 200


@dataclass(frozen=True)
class Regions:
    """Attributes:
    totals: For each region its pixels, its perimeter, and each band's sum and sum of squares.
    bounds: Minus its top and left, and its bottom and right, so that a union is a maximum.
    pairs: Two rows of neighbours, the lower number first.
    borders: How many pixel sides each pair shares.
    owners: The region that now holds each label of the block.
    """

    totals: np.ndarray
    bounds: np.ndarray
    pairs: np.ndarray
    borders: np.ndarray
    owners: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, image: np.ndarray, origin: tuple[int, int] = (0, 0)) -> Self:
        """Labels count from 1 and miss none. Region 0 is the ground with none, and never merges."""
        count, flat = labels.max() + 1, labels.ravel()
        steps = [(labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])]
        sides = np.hstack(
            [[one[cut], other[cut]] for one, other in steps for cut in [one != other]]
        )
        rim = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
        totals = [np.bincount(each, minlength=count) for each in (flat, np.append(sides, rim))]
        totals += [np.bincount(flat, band.ravel(), count) for band in image]
        totals += [np.bincount(flat, np.square(band.ravel(), dtype=float), count) for band in image]
        bounds = np.zeros((count, 4), int)
        for label, (rows, cols) in enumerate(scipy.ndimage.find_objects(labels), 1):
            bounds[label] = -rows.start, -cols.start, rows.stop, cols.stop
        bounds += [-origin[0], -origin[1], *origin]
        links = _links(sides, np.ones(sides.shape[1]), count)
        return cls(np.column_stack(totals), bounds, *links, np.arange(count))

    @property
    def pixels(self) -> np.ndarray:
        return self.totals[:, 0]

    @property
    def means(self) -> np.ndarray:
        return np.split(self.totals[:, 2:], 2, axis=1)[0] / self.pixels.clip(1)[:, None]

    @property
    def deviations(self) -> np.ndarray:
        return _scatter(self.totals) / self.pixels.clip(1)[:, None]

    def joined(self, pairs: np.ndarray) -> Regions:
        groups = components(len(self.totals), *pairs)
        count, renamed = groups.max() + 1, groups[self.pairs]
        totals = np.column_stack([np.bincount(groups, each, count) for each in self.totals.T])
        inner = renamed[0] == renamed[1]
        totals[:, 1] -= 2 * np.bincount(renamed[0, inner], self.borders[inner], count)
        bounds = np.full((count, 4), np.iinfo(int).min)
        for column in range(4):
            np.maximum.at(bounds[:, column], groups, self.bounds[:, column])
        return Regions(totals, bounds, *_links(renamed, self.borders, count), groups[self.owners])

    def without_small(self, fewest: float) -> Regions:
        """Each region with fewer pixels joins the neighbour that is most like it."""
        regions = self
        while (regions.pixels[regions.pairs] < fewest).any():
            pairs = np.hstack([regions.pairs, regions.pairs[::-1]])
            pairs, means = pairs[:, regions.pixels[pairs[0]] < fewest], regions.means
            unlike = np.square(means[pairs[0]] - means[pairs[1]]).sum(1)
            pairs = pairs[:, np.lexsort((unlike, pairs[0]))]
            regions = regions.joined(pairs[:, np.diff(pairs[0], prepend=-1) > 0])
        return regions

    def merged(self, limit: float, shape: float, longest: int) -> Regions:
        """After Baatz and Schäpe (2000): neighbours that fit each other best join, while that adds
        less heterogeneity than ``limit``. None grows ``longest`` pixels long."""
        regions = self
        for _ in range(_MOST_ROUNDS):
            (one, other), totals, bounds = regions.pairs, regions.totals, regions.bounds
            both, around = totals[one] + totals[other], np.maximum(bounds[one], bounds[other])
            both[:, 1] -= 2 * regions.borders
            own = _heterogeneity(totals, bounds, shape)
            costs = _heterogeneity(both, around, shape) - own[one] - own[other]
            # By place, so that even ground merges all at once, and alike in every block.
            costs += np.sin((bounds[one] + bounds[other]) @ [12.9, 78.2, 37.7, 53.3]) * limit * 1e-3
            costs[(around[:, :2] + around[:, 2:]).max(1) >= longest] = np.inf
            best = np.full(len(totals), limit)
            np.minimum.at(best, one, costs)
            np.minimum.at(best, other, costs)
            mutual = (costs == best[one]) & (costs == best[other])
            if not mutual.any():
                break
            regions = regions.joined(regions.pairs[:, mutual])
        return regions


def _links(pairs: np.ndarray, lengths: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    low, high = np.minimum(*pairs), np.maximum(*pairs)
    real = (low > 0) & (low != high)
    summed = scipy.sparse.csr_array((lengths[real], (low[real], high[real])), (count, count))
    return np.array(summed.tocoo().coords), summed.data


def _scatter(totals: np.ndarray) -> np.ndarray:
    """Each band's deviation times the number of pixels."""
    sums, squares = np.split(totals[:, 2:], 2, axis=1)
    return np.sqrt((totals[:, :1] * squares - sums**2).clip(0))


def _heterogeneity(totals: np.ndarray, bounds: np.ndarray, shape: float) -> np.ndarray:
    pixels, perimeter = totals[:, 0], totals[:, 1]
    form = perimeter * (np.sqrt(pixels) + pixels / (2 * bounds.sum(1)).clip(1)) / 2
    return (1 - shape) * _scatter(totals).mean(1) + shape * form / 10

"""Objects as arrays, in pixel coordinates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from affine import Affine

from ...imagery.grid import apply_affine

_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


@dataclass(frozen=True)
class Objects:
    """``labels`` index the model's classes. ``outlines`` is true for masks, and false for boxes."""

    geometry: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    outlines: bool = False

    @staticmethod
    def join(parts: Sequence[Objects]) -> Objects:
        return Objects(
            np.concatenate([np.empty(0, object), *(part.geometry for part in parts)]),
            np.concatenate([np.empty(0), *(part.scores for part in parts)]),
            np.concatenate([np.empty(0, int), *(part.labels for part in parts)]),
            any(part.outlines for part in parts),
        )

    @staticmethod
    def from_arrays(arrays: Mapping[str, np.ndarray]) -> Objects:
        shapes = shapely.get_parts(shapely.from_wkb(arrays["wkb"].tobytes()))
        return Objects(shapes, arrays["scores"], arrays["labels"], bool(arrays["outlines"]))

    def to_arrays(self) -> dict[str, np.ndarray]:
        wkb = shapely.geometrycollections(self.geometry) or shapely.GeometryCollection()
        arrays = {"scores": self.scores, "labels": self.labels, "outlines": np.array(self.outlines)}
        return arrays | {"wkb": np.frombuffer(wkb.wkb, np.uint8)}

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, rows: Any) -> Objects:
        return Objects(self.geometry[rows], self.scores[rows], self.labels[rows], self.outlines)

    def moved(self, transform: Affine) -> Objects:
        return replace(self, geometry=apply_affine(transform, self.geometry))

    @property
    def bounds(self) -> np.ndarray:
        return shapely.bounds(self.geometry)

    def centres(self) -> np.ndarray:
        """A point that lies in each object."""
        points = shapely.centroid(self.geometry)
        if self.outlines:
            outside = ~shapely.contains(self.geometry, points)
            points[outside] = shapely.point_on_surface(self.geometry[outside])
        return shapely.get_coordinates(points)


def box_polygons(boxes: np.ndarray) -> np.ndarray:
    """Polygons from rows of centre x, centre y, width, height and clockwise angle."""
    x, y, width, height, angle = boxes.astype(float).T[..., None]
    along, across = width * _CORNERS[:, 0], height * _CORNERS[:, 1]
    cos, sin = np.cos(angle), np.sin(angle)
    return shapely.polygons(
        np.stack([x + along * cos - across * sin, y + along * sin + across * cos], -1)
    )


def box_corners(geometry: np.ndarray) -> np.ndarray:
    return shapely.get_coordinates(geometry).reshape(-1, 5, 2)[:, :4]


def is_upright(geometry: Any) -> Any:
    return shapely.area(geometry) >= shapely.area(shapely.envelope(geometry)) * (1 - 1e-9)


def squared(geometry: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Make parallelograms rectangles in the plane that the matrix ``axes`` leads to.

    The centre, the area and the long side stay as they are.
    """
    corners = box_corners(geometry) @ axes.T
    sides = (corners[:, 1:3] - corners[:, :2] + corners[:, [2, 3]] - corners[:, [3, 0]]) / 2
    longer = np.linalg.norm(sides, axis=2).argmax(1)
    long, short = sides[np.arange(len(sides)), longer], sides[np.arange(len(sides)), 1 - longer]
    short = short - long * ((short * long).sum(1) / (long * long).sum(1))[:, None]
    corners = corners.mean(1, keepdims=True) + _CORNERS @ np.stack([long, short], 1)
    return shapely.polygons(corners @ np.linalg.inv(axes).T)

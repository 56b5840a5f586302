"""Metres on the ground, whatever the CRS."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyproj
import shapely

from ...tools import InputError
from .grid import Grid


class Ground:
    """Measures on the ellipsoid. Without a CRS that lies on one, map units stand in for metres."""

    def __init__(self, crs: Any) -> None:
        self._crs = pyproj.CRS.from_user_input(crs) if crs else None
        self._to_degrees: pyproj.Transformer | None = None
        if self._crs is not None and self._crs.geodetic_crs is not None:
            self._to_degrees = pyproj.Transformer.from_crs(
                self._crs, self._crs.geodetic_crs, always_xy=True
            )

    @property
    def known(self) -> bool:
        return self._crs is not None

    def axes(self, points: np.ndarray) -> np.ndarray:
        """For each of N points, the 2 x 2 matrix from map units to metres east and north."""
        if self._crs is None or self._to_degrees is None:
            unit = self._crs.axis_info[0].unit_conversion_factor if self._crs else 1.0
            return np.tile(np.eye(2) * unit, (len(points), 1, 1))
        x, y = np.asarray(points, float).T
        step = 1e-5 if self._crs.is_geographic else 1.0
        radians = self._to_degrees.target_crs.axis_info[0].unit_conversion_factor  # type: ignore[union-attr]
        places = self._to_degrees.transform(np.stack([x, x + step, x]), np.stack([y, y, y + step]))
        longitude, latitude = np.asarray(places) * radians
        if (np.abs(latitude[0]) > np.pi / 2 + 1e-9).any():
            raise InputError(
                f"The coordinates do not fit their CRS, {self._crs.name}. Set the layer's true CRS."
            )
        # Through geocentric space, which holds at the poles and across the antimeridian.
        geod: Any = self._crs.get_geod()
        sin_lat, cos_lat = np.sin(latitude), np.cos(latitude)
        sin_lon, cos_lon = np.sin(longitude), np.cos(longitude)
        radius = geod.a / np.sqrt(1 - geod.es * sin_lat**2)
        space = radius * np.stack([cos_lat * cos_lon, cos_lat * sin_lon, (1 - geod.es) * sin_lat])
        dx, dy, dz = (space[:, 1:] - space[:, :1]) / step
        east = cos_lon[0] * dy - sin_lon[0] * dx
        north = cos_lat[0] * dz - sin_lat[0] * (cos_lon[0] * dx + sin_lon[0] * dy)
        return np.stack([east.T, north.T], axis=1)

    def areas(self, geometries: np.ndarray) -> np.ndarray:
        """Square metres, at the scale that holds at each geometry's centroid."""
        areas = np.nan_to_num(shapely.area(geometries))
        solid = areas > 0
        centres = shapely.get_coordinates(shapely.centroid(geometries[solid]))
        areas[solid] *= np.abs(np.linalg.det(self.axes(centres)))
        return areas

    def pixel_axes(self, grid: Grid) -> np.ndarray:
        """The matrix from columns and rows to metres east and north, at the grid's centre."""
        centre = grid.transform @ (grid.width / 2, grid.height / 2)
        return self.axes(np.array([centre]))[0] @ np.reshape(grid.transform[:6], (2, 3))[:, :2]

    def pixel_size(self, grid: Grid) -> tuple[float, float]:
        """A pixel's width and height in metres, at the grid's centre."""
        width, height = np.hypot(*self.pixel_axes(grid))
        return float(width), float(height)


def reproject(geometry: Any, source: Any, target: Any) -> Any:
    """Move geometry between CRSs. With either unknown, the coordinates are taken as they are."""
    if not source or not target or pyproj.CRS(source).equals(target, ignore_axis_order=True):
        return geometry
    try:
        transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        one, other = (pyproj.CRS(crs).name for crs in (source, target))
        raise InputError(
            f"Coordinates cannot be converted between {one} and {other}. Check the layers' CRSs."
        ) from error
    return shapely.transform(geometry, transformer.transform, interleaved=False)

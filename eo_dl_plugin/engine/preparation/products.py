"""Sentinel-2 SAFE and Landsat Collection 2 products, as folders or as downloaded."""

from __future__ import annotations

import math
import re
import tarfile
import zipfile
from pathlib import Path

import numpy as np

from ...tools import InputError, Raster
from ...tools.values import RasterLike
from ..imagery.raster_file import RasterFile, open_raster
from ..imagery.sentinel2 import MEANINGS
from ..job import Job
from .layers import REFLECTANCE, Channel, CloudMask, Layer, landsat_bands, plain_layer

_SENTINEL2 = r"MTD_MSIL(1C|2A)\.xml$"
_LANDSAT = r"_MTL\.txt$"
# No data, defective, cloud shadow, likely and certain cloud, and cirrus.
_SCL_HIDDEN = (0, 1, 3, 8, 9, 10)
# Fill, the rim of cloud, cirrus, cloud and its shadow.
_QA_HIDDEN = 0b11111


class Package:
    """The files of a folder, a ZIP or a TAR archive."""

    def __init__(self, path: Path, job: Job) -> None:
        self.path, self._job = path, job
        self._root = str(path)
        if path.is_dir():
            found = [*path.glob("*"), *path.glob("GRANULE/**/*")]
            names = [each.relative_to(path).as_posix() for each in found]
            self._read = lambda name: (path / name).read_bytes()
        elif path.suffix.lower() == ".zip":
            packed = job.resources.enter_context(zipfile.ZipFile(path))
            names, self._read, self._root = packed.namelist(), packed.read, f"/vsizip/{path}"
        else:
            tar = job.resources.enter_context(tarfile.open(path))  # noqa: SIM115
            names, self._root = tar.getnames(), f"/vsitar/{path}"
            self._read = lambda name: tar.extractfile(name).read()  # type: ignore[union-attr]
        self._names = sorted(name for name in names if not Path(name).name.startswith("."))

    def find(self, pattern: str) -> list[str]:
        return [name for name in self._names if re.search(pattern, name)]

    def text(self, name: str) -> str:
        return str(self._read(name).decode("latin-1"))

    def open(self, name: str, fill: bool = True) -> RasterFile:
        """With ``fill``, 0 is nodata. Without, every value is a code."""
        source = f"{self._root}/{name.removeprefix('./')}"
        nodata = [[[0.0, 0.0]]] if fill else []
        return open_raster(Raster(source, nodata=nodata, use_source_nodata=False), self._job)


def open_layer(value: RasterLike, job: Job) -> Layer:
    """A product if the path is one, and otherwise a plain raster."""
    path = Path(Raster.of(value).source)
    named = path.is_file() and re.search(f"{_SENTINEL2}|{_LANDSAT}|manifest.safe$", path.name)
    if not (named or path.is_dir() or (path.is_file() and path.suffix.lower() in (".zip", ".tar"))):
        return plain_layer(value, job)
    try:
        package = Package(path.parent if named else path, job)
        if found := package.find(_SENTINEL2):
            return _sentinel2(package, package.text(found[0]), job)
        found = package.find(f"^{re.escape(path.name)}$" if named else _LANDSAT)
        if len(found) > 1:
            raise InputError(f"{path} holds several scenes. Give the _MTL.txt file of one.")
        return _landsat(package, package.text(found[0]), job) if found else plain_layer(value, job)
    except (zipfile.BadZipFile, tarfile.TarError) as error:
        raise InputError(f"{path} is cut off or damaged. Download it again.") from error


def _sentinel2(package: Package, metadata: str, job: Job) -> Layer:
    offsets = dict(re.findall(r'_ADD_OFFSET\s+band_id="(\d+)"\s*>\s*(-?\d+)', metadata))
    channels = []
    for number, (code, name) in enumerate(MEANINGS.items()):
        alias = f"B{code[1:].upper():0>2}"
        # In order of name, the finest copy of a band comes first.
        if files := package.find(rf"IMG_DATA/.*_{alias}(_\d0m)?\.jp2$"):
            file, bias = package.open(files[0]), float(offsets.get(str(number), 0))
            channels.append(Channel(file, 1, name, "int16", REFLECTANCE, 1, bias, alias))
    _check_found(channels, package)
    offset = f"its offset of {-channels[0].bias:g} is removed" if offsets else "it has no offset"
    job.log(f"Sentinel-2 product with {len(channels)} bands: {offset}.")
    clouds = None
    if files := package.find(r"IMG_DATA/.*_SCL_\d0m\.jp2$"):
        scene = package.open(files[0], fill=False)
        clouds = CloudMask(scene, [1], lambda codes: np.isin(codes[0], _SCL_HIDDEN))
    elif files := package.find(r"MSK_CLASSI_B00\.jp2$"):  # Opaque cloud, cirrus and snow.
        clouds = CloudMask(package.open(files[0], fill=False), [1, 2], lambda f: f.max(0) > 0)
    return _product(channels, clouds, job)


def _landsat(package: Package, metadata: str, job: Job) -> Layer:
    # Level 2 repeats the names of level 1's files and factors, so groups must be kept apart.
    groups = {
        name: dict(re.findall(r'(\w+) = "?([^"\r\n]*)', body))
        for name, body in re.findall(r"GROUP = (\w+)((?:(?!GROUP = ).)*)END_GROUP", metadata, re.S)
    }
    try:
        contents, scene = groups["PRODUCT_CONTENTS"], groups["IMAGE_ATTRIBUTES"]
        surface = groups.get("LEVEL2_SURFACE_REFLECTANCE_PARAMETERS")
        factors = surface or groups["LEVEL1_RADIOMETRIC_RESCALING"]
        sun = 1 if surface else math.sin(math.radians(float(scene["SUN_ELEVATION"])))
        if scene["SENSOR_ID"] == "MSS" or sun <= 0:
            raise InputError("MSS and night scenes are not read as products. Stack their files.")
        channels = []
        for number, name in landsat_bands(int(scene["SPACECRAFT_ID"][-1])).items():
            if files := _listed(package, contents.get(f"FILE_NAME_BAND_{number}")):
                gain, bias = (
                    float(factors[f"REFLECTANCE_{part}_BAND_{number}"]) / sun / REFLECTANCE
                    for part in ("MULT", "ADD")
                )
                file = package.open(files[0])
                channels.append(
                    Channel(file, 1, name, "int16", REFLECTANCE, gain, bias, f"B{number}")
                )
    except (KeyError, ValueError) as error:
        raise InputError(
            f"The MTL file in {package.path} is not a whole one of Collection 2. Download the "
            "scene again from that collection."
        ) from error
    _check_found(channels, package)
    level = "surface" if surface else "top-of-atmosphere"
    job.log(f"Landsat product with {len(channels)} bands of {level} reflectance.")
    clouds = None
    if files := _listed(package, contents.get("FILE_NAME_QUALITY_L1_PIXEL")):
        quality = package.open(files[0], fill=False)
        clouds = CloudMask(quality, [1], lambda bits: bits[0].astype(np.uint16) & _QA_HIDDEN > 0)
    return _product(channels, clouds, job)


def _listed(package: Package, name: str | None) -> list[str]:
    return package.find(f"(^|/){re.escape(name)}$") if name else []


def _check_found(channels: list[Channel], package: Package) -> None:
    if not channels:
        raise InputError(f"{package.path} holds no band files. Download the whole product.")


def _product(channels: list[Channel], clouds: CloudMask | None, job: Job) -> Layer:
    if clouds is None:
        job.warn("The product has no raster of its clouds, so they are not masked.")
    return Layer(channels, clouds)

"""Times every tool through the command, Python and qgis_process, on a small and a large input."""

from __future__ import annotations

import argparse
import logging
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import rasterio
from awkward_inputs import Inputs
from measure import ROOT, eo_dl, measure
from network_rate import windows_a_second

from eo_dl_plugin.tools import TOOLS
from eo_dl_plugin.tools.ready import model_path

sys.path.append(str(ROOT / "tests/engine"))
from model_fixtures import identity

_SIDES = (512, 4096)
_BRIEF = {"steps": 2, "batch_size": 4, "labels": "@labels", "output": "a.onnx"}
_BUILDINGS = {"model": "buildings", "output": "a.tif"}
#: A tool, its large input, and its other values. One that starts with @ is another input.
CASES = [
    ("segment", "plain", _BUILDINGS),
    ("segment", "jpeg", _BUILDINGS),
    ("segment", "strips", _BUILDINGS),
    ("segment", "many_files", _BUILDINGS),
    ("segment", "mostly_nodata", _BUILDINGS),
    ("segment", "thirteen_bands", _BUILDINGS),
    ("detect", "jpeg", {"model": "trees", "resolution": 0.15, "output": "a.gpkg"}),
    ("classify", "many_files", {"model": "scenes", "resolution": 0.3, "output": "a.gpkg"}),
    ("predict", "strips", {"model": "identity.onnx", "output": "a.tif"}),
    ("collect", "photos", {"model": "buildings", "output": "a.gpkg"}),
    ("learn", "jpeg", {"labels": "@examples", "output": "a.tif"}),
    ("findsimilar", "strips", {"examples": "@examples", "output": "a.tif"}),
    ("cluster", "thirteen_bands", {"classes": 20, "output": "a.tif"}),
    ("segmentimage", "jpeg", {"output": "a.gpkg"}),
    ("inspectmodel", "", {"input": "buildings"}),
    ("importmodel", "", {"input": "identity.onnx", "output": "a.onnx"}),
    ("optimizemodel", "", {"input": "trained.onnx", "image": "@jpeg", "output": "a.onnx"}),
    ("polygonize", "twenty_classes", {"output": "a.gpkg"}),
    ("aggregate", "dense_objects", {"output": "a.gpkg"}),
    ("regularize", "dense_objects", {"output": "a.gpkg"}),
    ("refine", "twenty_classes", {"output": "a.tif"}),
    ("summarize", "twenty_classes", {"zones": "@zones", "output": "a.gpkg"}),
    ("change", "twenty_classes", {"after": "@other_classes", "output": "a.tif"}),
    ("assessmap", "twenty_classes", {"reference": "@other_classes", "output_report": "a.html"}),
    ("assessobjects", "dense_objects", {"reference": "@other_objects", "output_report": "a.html"}),
    ("samplepoints", "twenty_classes", {"output": "a.gpkg"}),
    ("stack", "thirteen_bands", {"indices": "ndvi", "output": "a.tif"}),
    ("createlabels", "jpeg", {"predictions": "@dense_objects", "output": "a.gpkg"}),
    ("exportchips", "many_files", {"labels": "@labels", "output": "a.chips"}),
    ("trainsegmenter", "jpeg", _BRIEF),
    ("traindetector", "strips", _BRIEF),
    ("trainclassifier", "many_files", _BRIEF),
    ("setup", "", {}),
]
#: QGIS's own nearest algorithm.
NATIVE = {
    "polygonize": ("gdal:polygonize", {"OUTPUT": "a.gpkg"}),
    "aggregate": ("native:dissolve", {"SEPARATE_DISJOINT": True, "OUTPUT": "a.gpkg"}),
    "regularize": ("native:orthogonalize", {"OUTPUT": "a.gpkg"}),
    "summarize": (
        "native:zonalhistogram",
        {"INPUT_RASTER": "@twenty_classes", "INPUT_VECTOR": "@zones", "OUTPUT": "a.gpkg"},
    ),
    "stack": ("gdal:translate", {"EXTRA": "-co COMPRESS=DEFLATE -co TILED=YES", "OUTPUT": "a.tif"}),
}


def _read(path: Path) -> np.ndarray:
    with rasterio.open(path) as file:
        return file.read()


def _kmeans(inputs: Inputs) -> None:
    from sklearn.cluster import KMeans

    rows = _read(inputs.thirteen_bands).reshape(13, -1).T.astype(np.float32, order="C")
    KMeans(20, n_init=3, random_state=0).fit(rows[:: len(rows) // 50_000]).predict(rows)


def _slic(inputs: Inputs) -> None:
    from skimage.segmentation import slic

    slic(_read(inputs.jpeg), inputs.side**2 // 400, channel_axis=0)


def _confusion(inputs: Inputs) -> None:
    from sklearn.metrics import confusion_matrix

    confusion_matrix(_read(inputs.twenty_classes).ravel(), _read(inputs.other_classes).ravel())


def _majority(inputs: Inputs) -> None:
    from skimage import filters, morphology

    filters.rank.majority(_read(inputs.twenty_classes)[0], morphology.disk(3))


#: These hold the whole raster in memory, and write nothing.
LIBRARIES: dict[str, tuple[str, Callable[[Inputs], None]]] = {
    "cluster": ("scikit-learn", _kmeans),
    "segmentimage": ("scikit-image, no polygons", _slic),
    "assessmap": ("scikit-learn", _confusion),
    "refine": ("scikit-image", _majority),
}


def _timed(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _clear() -> None:
    for path in Path().glob("a[._]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _resolved(values: dict, inputs: Inputs) -> dict:
    return {k: getattr(inputs, v[1:]) if str(v)[0] == "@" else v for k, v in values.items()}


def _in_qgis(program: str, algorithm: str, values: dict) -> float:
    _clear()
    words = [f"{key.upper()}={value}" for key, value in values.items()]
    return measure([program, "run", algorithm, "--", *words]).seconds


def _reference(tool: str, values: dict, inputs: Inputs, program: str | None) -> str:
    if tool in NATIVE and program:
        algorithm, given = NATIVE[tool]
        given = _resolved({"INPUT": values["input"]} | given, inputs)
        return f"{_in_qgis(program, algorithm, given):.1f}, `{algorithm}`"
    if tool in LIBRARIES:
        name, call = LIBRARIES[tool]
        return f"{_timed(lambda: call(inputs)):.1f}, {name}"
    if tool in ("segment", "detect", "classify"):
        side = 64 if tool == "classify" else 1024
        windows = (inputs.side * 0.15 / values.get("resolution", 0.15) / side) ** 2
        return f"{windows / _network_rate(values['model'], side):.1f}, the network alone"
    return ""


@cache
def _network_rate(model: str, side: int) -> float:
    return windows_a_second(model_path(model), max(256 // side, 1) ** 2, 1.5, side)


def row(tool: str, source: str, given: dict, sizes: list[Inputs], program: str | None) -> str:
    cells, peak = [], 0.0
    for inputs in sizes:
        values = _resolved({"input": f"@{source}"} | given if source else given, inputs)
        if tool == "optimizemodel" and inputs is sizes[0]:  # It needs room for several windows.
            values["image"], values["extent"] = sizes[1].jpeg, "500000,500200,4999800,5000000"
        options = [f"--{k.replace('_', '-')}={v}" for k, v in values.items() if k != "input"]
        for _ in range(2 if inputs is sizes[0] else 1):  # The first imports and compiles.
            _clear()
            python = _timed(TOOLS[tool](**values).run)
        if tool == "trainsegmenter":
            shutil.copy("a.onnx", "trained.onnx")
        _clear()
        run = measure(eo_dl(tool, *filter(None, [values.get("input")]), *options))
        qgis = f" / {_in_qgis(program, f'eodl:{tool}', values):.1f}" if program else ""
        cells.append(f"{python:.1f} / {run.seconds:.1f}{qgis}")
        peak = run.peak_mb
    cells += [f"{peak:,.0f}", _reference(tool, values, sizes[1], program)]
    return f"| `{tool}` | {source.replace('_', ' ')} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", help="All by default.")
    parser.add_argument("--shared", type=Path, required=True, help="The folder that holds data/.")
    parser.add_argument("--work", type=Path, help="Keeps the inputs between runs.")
    parser.add_argument("--qgis-process", help="Its path, with the plugin enabled.")
    options = parser.parse_args()
    logging.disable()
    with tempfile.TemporaryDirectory() as scratch:
        work, shared = (options.work or Path(scratch)).absolute(), options.shared.absolute()
        sizes = [Inputs(shared, work / str(side), side) for side in _SIDES]
        for inputs in sizes:
            inputs.folder.mkdir(parents=True, exist_ok=True)
        os.chdir(work)
        if not Path("identity.onnx").exists():
            identity(Path("identity.onnx"))
        # optimizemodel comes last, as it takes the model that a trainer made.
        for tool, *case in sorted(CASES, key=lambda case: case[0] == "optimizemodel"):
            if tool in (options.tools or TOOLS):
                print(row(tool, *case, sizes, options.qgis_process), flush=True)


if __name__ == "__main__":
    main()

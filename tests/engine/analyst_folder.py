"""The files that the manual's commands name, and those commands."""

import json
import re
import shlex
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def commands(program):
    """By page, each line of its code blocks that runs a program, or is a comment, as words."""
    pages = {}
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        text = "".join(code for kind, code in blocks if kind in ("", "sh")).replace("\\\n", " ")
        for name, value in re.findall(r'^(\w+)="(.*)"$', text, re.M):
            text = text.replace(f"${name}", value)
        lines = [line for line in text.splitlines() if line.startswith((f"{program} ", "# "))]
        if any(line.startswith(program) for line in lines):
            pages[page.name] = [shlex.split(line, comments=True) or line for line in lines]
    return pages


def fill(folder):
    # Imported here, since QGIS's Python reads the commands too.
    import numpy as np
    import rasterio
    from affine import Affine
    from answer_fixtures import write_map
    from imagery_fixtures import write_features, write_raster
    from model_fixtures import blob_detector, brightest_band
    from product_fixtures import sentinel2
    from rasterio.windows import Window
    from shapely import box

    folder = Path(folder)
    with rasterio.open(ROOT / "resources/samples/rotterdam.tif") as sample:
        picture = sample.read(window=Window(150, 150, 320, 320))
    place = Affine(0.3, 0, 500_000, 0, -0.3, 5_000_000)
    for name in ("town", "city", "port", "coast", "car_park"):
        write_raster(folder / f"{name}.tif", picture, place)
    write_raster(folder / "province.vrt", picture[:, :64], place, driver="GTiff")
    classes, names = picture[0] // 90, ["background", "road", "building"]
    for name in ("map", "cover", "cover_2020", "cover_2025"):
        write_map(folder / f"{name}.tif", classes, names, transform=place)
    write_raster(folder / "confidence.tif", picture[0] / np.float32(255), place)
    corners = [(500_004 + x, 4_999_908 + y) for x in range(0, 88, 11) for y in range(0, 88, 22)]
    things, kinds = [box(x, y, x + 6, y + 3) for x, y in corners], names[1:] * 16
    for name in ("survey", "ships", "drawn", "register", "roofs", "cars", "boats", "pools"):
        write_features(folder / f"{name}.gpkg", things, cover=kinds, **{"class": kinds})
    halves = [box(500_000 + x, 4_999_904, 500_048 + x, 5_000_000) for x in (0, 48)]
    for name in ("harbours", "reviewed", "blocks", "berths", "port"):
        write_features(folder / f"{name}.gpkg", halves)
    blob_detector(folder / "ships.onnx")
    brightest_band(folder / "land.onnx")
    (folder / "land.emd").write_text(json.dumps({"ModelType": "ImageClassification"}))
    sentinel2(folder, "04.00").rename(folder / "S2B_MSIL2A_20220601.SAFE")
    shutil.copy(ROOT / "models/buildings.onnx", folder / "roofs.onnx")
    (folder / "incoming").mkdir()
    with rasterio.open(ROOT / "resources/samples/yellowstone.jpg") as sample:
        for n in range(2):
            forest = sample.read(window=Window(400 * n, 0, 400, 400))
            place = Affine(0.1, 0, 500_000 + 40 * n, 0, -0.1, 5_000_000)
            write_raster(folder / f"incoming/{n}.tif", forest, place)

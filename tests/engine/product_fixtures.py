"""Small Sentinel-2 and Landsat products, laid out as the agencies deliver them."""

import numpy as np
from affine import Affine
from imagery_fixtures import write_raster

#: Each band's pixel size, and its reflectance times 10,000.
SENTINEL2 = {
    "B01": (60, 300),
    "B02": (10, 400),
    "B03": (10, 600),
    "B04": (10, 500),
    "B05": (20, 900),
    "B06": (20, 2000),
    "B07": (20, 2600),
    "B08": (10, 3000),
    "B8A": (20, 3100),
    "B09": (60, 3200),
    "B10": (60, 20),
    "B11": (20, 1500),
    "B12": (20, 800),
}
SIDE = 1200


def place(metres):
    return Affine(metres, 0, 499_980, 0, -metres, 5_000_040)


def _jp2(path, data, metres):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_raster(path, data, place(metres), driver="JP2OpenJPEG", reversible="YES", quality=100)


def sentinel2(folder, baseline, level="2A"):
    """The last 120 m of rows are outside the swath, and the first 120 m square is cloud."""
    offset = 1000 * (float(baseline) >= 4)
    root = folder / f"S2B_MSIL{level}_20220601T100559_N{baseline.replace('.', '')}_R022_T33TVL.SAFE"
    granule = root / f"GRANULE/L{level}_T33TVL_A027351_20220601T101010"
    stem = "T33TVL_20220601T100559"
    for band, (native, value) in SENTINEL2.items():
        copies = [native] if level == "1C" or band == "B08" else [10, 20, 60]
        for metres in (m for m in copies if m >= native and (level, band) != ("2A", "B10")):
            data = np.full((SIDE // metres,) * 2, value + offset + metres - native, np.uint16)
            data[-120 // metres :] = 0
            name = f"R{metres}m/{stem}_{band}_{metres}m" if level == "2A" else f"{stem}_{band}"
            _jp2(granule / f"IMG_DATA/{name}.jp2", data, metres)
    if level == "2A":
        scene = np.full((60, 60), 4, np.uint8)
        scene[:6, :3], scene[:6, 3:6], scene[-6:] = 9, 3, 0
        _jp2(granule / f"IMG_DATA/R20m/{stem}_SCL_20m.jp2", scene, 20)
    elif offset:
        flags = np.zeros((3, 20, 20), np.uint8)
        flags[0, :2, :2] = flags[2, 5:9] = 1
        _jp2(granule / "QI_DATA/MSK_CLASSI_B00.jp2", flags, 60)
    tag = "BOA_ADD_OFFSET" if level == "2A" else "RADIO_ADD_OFFSET"
    offsets = "".join(f'<{tag} band_id="{n}">-1000</{tag}>\n' for n in range(13) if offset)
    (root / f"MTD_MSIL{level}.xml").write_text(
        f"<Product><PROCESSING_BASELINE>{baseline}</PROCESSING_BASELINE>\n{offsets}</Product>"
    )
    return root


def landsat(folder, mission=8, level=2):
    """Band n has a reflectance of n / 20. Row 0 is fill, row 1 cloud and row 2 its shadow."""
    scene = (
        f"L{'C' if mission >= 8 else 'E'}0{mission}_L{level}{'SP' if level == 2 else 'TP'}_190028"
    )
    root = folder / scene
    root.mkdir()
    numbers = [n for n in range(1, 8) if mission >= 8 or n != 6]
    files = {n: f"{scene}_{'SR_' * (level == 2)}B{n}.TIF" for n in numbers}
    for n, name in files.items():
        count = (n / 20 + 0.2) / 2.75e-5 if level == 2 else (n / 20 * 0.5 + 0.1) / 2e-5
        data = np.full((20, 20), round(count), np.uint16)
        data[0] = 0
        write_raster(root / name, data, place(30), nodata=0)
    quality = np.full((20, 20), 21824, np.uint16)
    quality[0], quality[1], quality[2], quality[3] = 1, 22280, 23888, 21952
    write_raster(root / f"{scene}_QA_PIXEL.TIF", quality, place(30), nodata=1)

    def factors(gain, bias):
        return {f"REFLECTANCE_MULT_BAND_{n}": gain for n in numbers} | {
            f"REFLECTANCE_ADD_BAND_{n}": bias for n in numbers
        }

    groups = {
        "PRODUCT_CONTENTS": {f"FILE_NAME_BAND_{n}": f'"{name}"' for n, name in files.items()}
        | {"FILE_NAME_QUALITY_L1_PIXEL": f'"{scene}_QA_PIXEL.TIF"'},
        "IMAGE_ATTRIBUTES": {
            "SPACECRAFT_ID": f'"LANDSAT_{mission}"',
            "SENSOR_ID": '"OLI_TIRS"' if mission >= 8 else '"ETM"',
            "SUN_ELEVATION": "30.00000000",
        },
        "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": factors("2.75e-05", "-0.2") if level == 2 else {},
        "LEVEL1_PROCESSING_RECORD": {f"FILE_NAME_BAND_{n}": f'"L1_B{n}.TIF"' for n in numbers},
        "LEVEL1_RADIOMETRIC_RESCALING": factors("2.0000E-05", "-0.100000"),
    }
    lines = ["GROUP = LANDSAT_METADATA_FILE"]
    for name, items in groups.items():
        body = [f"    {key} = {value}" for key, value in items.items()]
        lines += [f"  GROUP = {name}", *body, f"  END_GROUP = {name}"] * bool(body)
    lines += ["END_GROUP = LANDSAT_METADATA_FILE", "END"]
    (root / f"{scene}_MTL.txt").write_text("\n".join(lines))
    return root

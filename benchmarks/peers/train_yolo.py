"""Trains YOLO11n-obb from scratch for a time, and writes its boxes on val as DOTA text.

Usage: train_yolo.py DATASET WORK MINUTES
"""

import os
import shutil
import sys
from pathlib import Path

os.environ["YOLO_OFFLINE"] = "true"

import numpy as np
import torch
from PIL import Image
from ultralytics import YOLO

dataset, work, minutes = Path(sys.argv[1]), Path(sys.argv[2]).resolve(), float(sys.argv[3])
shutil.rmtree(work, ignore_errors=True)
images = sorted((dataset / "train/images").iterdir())
rows = {
    image: [
        line.split()
        for line in (dataset / f"train/labels/{image.stem}.txt").read_text().splitlines()
    ]
    for image in images
}
names = sorted({row[8] for each in rows.values() for row in each})
for number, image in enumerate(images):
    # Its checkpoint is chosen on a tenth of train, as ours is.
    part = "val" if number % 10 == 0 else "train"
    for kind in ("images", "labels"):
        (work / kind / part).mkdir(parents=True, exist_ok=True)
    shutil.copy(image, work / "images" / part)
    size = np.tile(Image.open(image).size, 4)
    lines = [
        " ".join(map(str, [names.index(row[8]), *(np.array(row[:8], float) / size).clip(0, 1)]))
        for row in rows[image]
    ]
    (work / "labels" / part / f"{image.stem}.txt").write_text("\n".join(lines))
(work / "data.yaml").write_text(
    f"path: {work}\ntrain: images/train\nval: images/val\nnames: {names}\n"
)

model = YOLO("yolo11n-obb.yaml")
# Left alone, it trains on all cores but one.
model.add_callback("on_train_epoch_start", lambda _: torch.set_num_threads(os.cpu_count()))
model.train(
    data=work / "data.yaml",
    time=minutes / 60,
    pretrained=False,
    device="cpu",
    project=work,
    plots=False,
)
(work / "found").mkdir()
for image in sorted((dataset / "val/images").iterdir()):
    found = model.predict(image, conf=0.001, verbose=False)[0].obb
    lines = [
        " ".join(map(str, [*corners.ravel().tolist(), names[int(kind)], float(score)]))
        for corners, kind, score in zip(found.xyxyxyxy, found.cls, found.conf, strict=True)
    ]
    (work / "found" / f"{image.stem}.txt").write_text("\n".join(lines))

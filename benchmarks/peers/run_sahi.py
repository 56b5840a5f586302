"""SAHI's sliced prediction at the model's window, otherwise at its defaults: IMAGE MODEL OUTPUT."""

import json
import sys
from pathlib import Path

from PIL import Image
from sahi import AutoDetectionModel
from sahi.predict import get_sliced_prediction

Image.MAX_IMAGE_PIXELS = None
image, model, output = sys.argv[1:]
detector = AutoDetectionModel.from_pretrained("ultralytics", model_path=model, device="cpu")
result = get_sliced_prediction(image, detector, slice_height=1024, slice_width=1024, verbose=0)
Path(output).write_text(json.dumps(result.to_coco_predictions(), default=float))

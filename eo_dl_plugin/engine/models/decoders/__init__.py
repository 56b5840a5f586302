"""One small decoder for each layout of a detector's outputs.

To add one, write its ``Layout`` and list it here. Where two fit equally well, the earlier wins.
"""

from . import centres, detr, mmdeploy, torchvision, yolo, yolo_end2end
from .layout import Layout

LAYOUTS: dict[str, Layout] = {
    layout.name: layout
    for family in (torchvision, mmdeploy, detr, yolo, yolo_end2end, centres)
    for layout in family.LAYOUTS
}

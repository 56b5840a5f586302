"""Our default segmenter in the fp32 training loop that PyTorch's tutorials teach.

Usage: plain_loop.py DATASET. Prints samples a second: with a DataLoader, and for the steps alone.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from eo_dl_plugin.engine.training.networks.backbones import Backbone
from eo_dl_plugin.engine.training.networks.light import LightSegmenter

BATCH, SIDE, STEPS = 11, 192, 20


class Crops(torch.utils.data.Dataset):
    images = sorted(Path(sys.argv[1], "images").iterdir())

    def __len__(self):
        return BATCH * (STEPS + 1)

    def __getitem__(self, number):
        image = self.images[number % len(self.images)]
        pair = [Image.open(image), Image.open(image.parents[1] / f"labels/{image.stem}.png")]
        x, y = (np.random.randint(side - SIDE) for side in pair[0].size)
        turn = Image.Transpose(np.random.randint(7))
        picture, mask = (each.crop((x, y, x + SIDE, y + SIDE)).transpose(turn) for each in pair)
        pixels = torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255
        return pixels, torch.from_numpy(np.array(mask)[::2, ::2]).long()


network = LightSegmenter(Backbone("resnet18_cut", 3, True), 2).train()
optimiser = torch.optim.AdamW(network.parameters())
times = []
for images, masks in torch.utils.data.DataLoader(Crops(), BATCH):
    before = time.perf_counter()
    optimiser.zero_grad()
    functional.cross_entropy(network(images), masks, ignore_index=255).backward()
    optimiser.step()
    times.append((before, time.perf_counter()))
whole, alone = times[-1][1] - times[0][1], np.diff(times[1:]).sum()  # without the first, slow step
print(json.dumps({"RATE": BATCH * STEPS / whole, "RATE of the steps": BATCH * STEPS / alone}))

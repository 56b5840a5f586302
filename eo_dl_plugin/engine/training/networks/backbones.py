"""Backbones by name, from timm or else torchvision."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"

import timm
import torch
import torchvision
from torch import nn

from ....tools import InputError

#: After a name, leaves out the last stage, which holds most of the weights.
CUT = "_cut"


@dataclass(frozen=True)
class Backbone:
    name: str
    bands: int
    pretrained: bool

    @property
    def whole_name(self) -> str:
        return self.name.removesuffix(CUT)

    @property
    def in_timm(self) -> bool:
        # timm would fetch a name with a colon from wherever that points.
        return ":" not in self.name and timm.is_model(self.whole_name)

    @property
    def in_torchvision_only(self) -> bool:
        return not self.in_timm and self.name in torchvision.models.list_models(torchvision.models)

    def features(self, finest: int = 4, pretrained: bool = True) -> tuple[nn.Module, list[int]]:
        """A network with a map for each stride from ``finest`` to 16 or 32, and their depths."""
        self.check()
        coarsest = 16 if self.name.endswith(CUT) else 32
        options = {"features_only": True, "in_chans": self.bands}
        try:
            trial = timm.create_model(self.whole_name, **options).eval()
            with torch.no_grad():
                maps = trial(torch.zeros(1, self.bands, 64, 64))
            strides = trial.feature_info.reduction()
        except (RuntimeError, AssertionError) as error:
            raise self._unsuited() from error
        kept = [i for i, stride in enumerate(strides) if finest <= stride <= coarsest]
        sides = [maps[i].shape[2:] for i in kept]
        if sides != [(64 // n, 64 // n) for n in (2, 4, 8, 16, 32) if finest <= n <= coarsest]:
            raise self._unsuited()
        with self.downloading():
            wanted = self.pretrained and pretrained
            network = timm.create_model(self.whole_name, wanted, out_indices=kept, **options)
        return network, [maps[i].shape[1] for i in kept]

    def check(self) -> None:
        if not self.in_timm:
            if self.in_torchvision_only:
                raise self._unsuited()
            close = difflib.get_close_matches(self.name, timm.list_models(), 4, cutoff=0)
            raise InputError(f"There is no backbone {self.name}. The nearest: {', '.join(close)}.")

    @contextmanager
    def downloading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError) as error:
            if not self.pretrained:
                raise
            raise InputError(
                f"Cannot get the ImageNet weights of {self.whole_name} "
                f"({' '.join(str(error).split())[:120]}). Check the connection, choose another "
                "BACKBONE or a BASE_MODEL, or turn PRETRAINED off."
            ) from error

    def _unsuited(self) -> InputError:
        return InputError(
            f"{self.name} suits only trainclassifier. Choose a BACKBONE such as resnet18."
        )

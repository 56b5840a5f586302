"""What the training loop asks of a task."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from torch import Tensor, nn

from ..material.sampling import Sample


class Task(ABC):
    @abstractmethod
    def targets(self, samples: list[Sample]) -> Any:
        """Tensors on the CPU, in any nesting of lists and dictionaries. Threads call this."""

    @abstractmethod
    def loss(self, network: nn.Module, images: Tensor, targets: Any) -> Tensor: ...

"""Tools that prepare imagery and labels for training."""

__all__: list[str] = []

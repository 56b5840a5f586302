"""Tools that measure accuracy."""

__all__: list[str] = []

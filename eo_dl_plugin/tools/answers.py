"""Tools that count, sum and compare."""

__all__: list[str] = []

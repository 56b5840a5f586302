"""Tools that turn raw predictions into clean layers."""

__all__: list[str] = []

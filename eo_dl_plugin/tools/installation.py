"""The tool that looks after the engine."""

__all__: list[str] = []

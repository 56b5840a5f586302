"""Makes a model int8, without changing its answers."""

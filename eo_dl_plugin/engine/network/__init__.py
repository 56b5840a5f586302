"""A model made ready to run: its graph rewritten, and a runtime chosen and checked."""

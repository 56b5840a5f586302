"""Scores an exported model on the ground that was set aside."""

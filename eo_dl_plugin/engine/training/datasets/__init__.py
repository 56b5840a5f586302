"""Reads the layouts in which training datasets come."""

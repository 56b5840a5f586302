"""Squaring building footprints."""

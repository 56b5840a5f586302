"""Accuracy figures for maps and objects, and the reports that show them."""

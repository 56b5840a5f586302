"""Counts, areas and changes, and the class matching and tallying that assessment shares."""

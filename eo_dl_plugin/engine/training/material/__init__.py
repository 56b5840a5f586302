"""Layers and datasets, brought to the one form that training draws its samples from."""

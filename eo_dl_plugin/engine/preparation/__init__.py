"""Imagery and layers made ready for labelling and training."""

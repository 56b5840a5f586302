"""Running a model over an image, window by window."""

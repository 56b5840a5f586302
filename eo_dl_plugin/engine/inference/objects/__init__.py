"""From what a detector says of each window to one shape for each object."""

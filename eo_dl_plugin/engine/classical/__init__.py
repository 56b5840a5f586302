"""Methods that need no neural network."""

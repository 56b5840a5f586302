"""What a model file is, and how to read its outputs."""

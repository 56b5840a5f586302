"""Turns PyTorch weights into an ONNX graph. Only ``importmodel`` comes here, and it needs torch."""

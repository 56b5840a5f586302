"""Maps from a few examples, or from none. Each method becomes an ONNX file, run like any other."""

"""The ways into and out of a network: the exchange format, ONNX files and PyTorch modules."""

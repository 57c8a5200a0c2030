"""From a PyTorch module or an ONNX file to a graph, by following one point of a batch through it."""

"""Writes a model as a graph of standard ONNX operators."""

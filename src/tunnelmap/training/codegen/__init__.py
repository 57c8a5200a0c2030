"""Generates the training kernel of the `simd` and `cuda` engines from a model's graph."""

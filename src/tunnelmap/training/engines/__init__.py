"""The engines that train an ensemble: `simd`, `cuda` and `torch`."""

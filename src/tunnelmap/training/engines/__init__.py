"""The engines that train an ensemble: `simd`, `cuda`, `torch` and `lightning`."""

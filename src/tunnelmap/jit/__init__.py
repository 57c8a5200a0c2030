"""What the compiled kernels stand on: a vector type for Numba, and a safe disk cache."""

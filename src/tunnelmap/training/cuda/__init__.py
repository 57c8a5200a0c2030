"""The fused GPU engine: the kernel of `simd`, with one network in each thread."""

"""The training kernel that the `simd` and `cuda` engines share."""

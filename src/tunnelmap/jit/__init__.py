"""What the compiled kernels stand on: a way to write LLVM code in Python, its compilers, and a disk cache."""

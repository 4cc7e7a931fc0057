"""The data types that all packages share, and options, errors, threads and compiled kernels."""

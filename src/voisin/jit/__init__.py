"""Compiling and caching with Numba, and the vectors of numbers that kernels work on."""

"""Vectors of numbers for Numba kernels, lowered by LLVM to the host's vector unit.

``host`` says what the processor has, ``lanes`` defines the type and its arithmetic, ``memory`` moves
lanes to and from arrays, and ``across`` combines the lanes of one value.
"""

"""Random numbers for kernels. Each depends only on a counter, so threads share no state."""

from __future__ import annotations

from voisin.jit.compiling import step

# SplitMix64's constants, as the signed numbers that have their bits.
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_FIRST = 0xBF58476D1CE4E5B9 - 2**64
_SECOND = 0x94D049BB133111EB - 2**64


@step
def scramble(counter: int) -> int:
    """Sixty-four random bits: SplitMix64's output at this position of its sequence."""
    word = counter * _GOLDEN
    word = (word ^ ((word >> 30) & (2**34 - 1))) * _FIRST
    word = (word ^ ((word >> 27) & (2**37 - 1))) * _SECOND
    return word ^ ((word >> 31) & (2**33 - 1))

"""The sizes and instructions that suit the processor for which Numba compiles."""

from __future__ import annotations

from typing import Any

import numba
from llvmlite import binding


def _features() -> set[str]:
    """None are assumed if they cannot be told: the portable code is right everywhere."""
    config: Any = numba.config
    try:
        if config.CPU_FEATURES is not None:
            return set(config.CPU_FEATURES.split(","))
        return set(binding.get_host_cpu_features().flatten().split(",")) if config.ENABLE_AVX else set()
    except (AttributeError, RuntimeError):
        return set()


_FEATURES = _features()

AVX512 = {"+avx512f", "+avx512bw", "+avx512vl"} <= _FEATURES
AVX2 = "+avx2" in _FEATURES
BYTE_DOTS = AVX2 and ("+avx512vnni" if AVX512 else "+avxvnni") in _FEATURES

# The lanes of an ordinary value. The same everywhere, so that data has one layout.
LANES = 32
# The float32 lanes of one register.
REGISTER = 16 if AVX512 else 8 if AVX2 else 4
# How many values a loop can accumulate and still have registers for its operands: 16 of the
# 32 registers of AVX-512 or NEON, and 8 of the 16 of AVX2. Each is a power of two.
TILE = 8 if AVX512 else 2
# The same for a loop that needs a second register for each sum, as for a difference.
NARROW_TILE = 4 if AVX512 else 2

"""The logarithm that entropy needs, on lanes. The C library's takes one number, and differs between hosts."""

from __future__ import annotations

import math
from typing import Any

from voisin.simd.lanes import maximum
from voisin.trees.octets import reinterpret, splat, to_float
from voisin.trees.steps import step

_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


@step
def x_log_x(x: Any) -> Any:
    """x ln x for whole numbers, and 0 for 0."""
    word = reinterpret(maximum(x, 1.0))
    exponent = (word - _ROOT_HALF_BITS) >> 52
    # Within a factor of √2 of 1, where ln m = 2 (s + s³/3 + s⁵/5 + ...) with |s| < 0.172.
    # The first term left out is under 1e-16.
    m = reinterpret(word - (exponent << 52))
    s = (m - 1.0) / (m + 1.0)
    series = splat(0.0)
    for odd in range(17, 0, -2):
        series = series * (s * s) + 2 / odd
    return x * (to_float(exponent) * math.log(2) + s * series)

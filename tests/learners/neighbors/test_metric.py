import numba
import numpy as np
import pytest

from voisin.jit.host import LANES
from voisin.jit.load_store import load, store
from voisin.learners.neighbors.kernels.metric import POWER_ERROR, rough_power


@numba.njit
def powers(values, p):
    out = np.empty_like(values)
    for position in range(0, len(values), LANES):
        store(out, position, rough_power(load(values, position), p))
    return out


@pytest.mark.parametrize(("p", "unit"), [(0.3, 2.0**-100), (1.0, 1.0), (3.0, 2.0**-30), (20.0, 8.0)])
def test_rough_power_stays_within_its_margin_for_every_mantissa(p, unit):
    values = np.arange(0x3F800000, 0x40000000, dtype=np.int32).view(np.float32) * np.float32(unit)
    ratios = powers(values, p) / values.astype(float) ** p
    margin = (1 + POWER_ERROR / 2) ** max(p, 1)
    assert 1 / margin < ratios.min() <= ratios.max() < margin

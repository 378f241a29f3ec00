"""Run by test_processes.py: the operations whose code depends on the processor, against NumPy.

Without AVX2 they take their portable form, which is then also compiled for aarch64.
"""

import numba
import numpy as np
from llvmlite import binding

from voisin.jit.host import AVX2, AVX512, LANES
from voisin.jit.lanes import (
    any_lane,
    bits,
    count_bits,
    dot_byte_pairs,
    dot_pairs,
    lane_sum,
    lowest,
    multiply_add,
    rounded,
    unstack,
)
from voisin.jit.load_store import (
    OCTET,
    address,
    at,
    load,
    load_octet,
    load_tile,
    store,
    store_chosen,
    store_first,
)


@numba.njit(_nrt=False)
def exercise(values, out):
    lanes = load(values, 0)
    chosen = bits(lanes > 0)
    store_chosen(out, 0, lanes, chosen)
    store_first(out, LANES, rounded(lanes), 13)
    store(out, 2 * LANES, unstack(multiply_add(lanes, load_tile(values, 0, 2), 1))[1])
    return any_lane(lanes > 24), count_bits(chosen), lowest(lanes), lane_sum(load_octet(values, 1, 5))


@numba.njit(_nrt=False)
def dots(words):
    return lane_sum(dot_pairs(load(words, 0), load(words, LANES), 0))


@numba.njit(_nrt=False)
def byte_dots(words):
    return lane_sum(dot_pairs(dot_byte_pairs(load(words, 0), load(words, LANES), 0), 0x10001, 0))


@numba.njit(_nrt=False)
def pick(values, signs, out, kind):
    mask = load(at(address(signs), kind), 0, OCTET) > 0
    store_chosen(at(address(out), kind), 1, load(values, 0, OCTET), bits(mask))


assert not AVX512
for kind in (np.int32, np.int64):
    for mask in range(256):
        values, out = np.iinfo(kind).max - np.arange(8, dtype=kind), np.zeros(9, kind)
        signs = (mask >> np.arange(8) & 1).astype(kind)
        pick(values, signs, out, kind)
        assert out[: 1 + signs.sum()].tolist() == [0, *values[signs > 0]]

rng = np.random.default_rng(0)
for _ in range(300):
    values, out = (rng.integers(-99, 99, LANES) / 4).astype(np.float32), np.zeros((3, LANES), np.float32)
    large, count, least, total = exercise(values, out)
    assert large == (values > 24).any()
    assert (least, total) == (values.min(), values[1:6].sum())
    assert out[0, :count].tolist() == values[values > 0].tolist()
    assert out[1].tolist() == [*np.rint(values[:13]), *[0] * (LANES - 13)]
    assert out[2].tolist() == (values * values[1] + 1).tolist()

if AVX2:
    halves = rng.integers(-999, 999, (2, 2 * LANES), np.int16)
    assert dots(halves.view(np.int32)) == halves[0].astype(int) @ halves[1]
    quarters = rng.integers([[0], [-45]], [[91], [46]], (2, 4 * LANES), np.int8)
    assert byte_dots(quarters.view(np.int32)) == quarters[0].astype(int) @ quarters[1]
else:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine(features="+neon")
    module = binding.parse_assembly(exercise.inspect_llvm(exercise.signatures[0]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert "fmla" in machine.emit_assembly(module)

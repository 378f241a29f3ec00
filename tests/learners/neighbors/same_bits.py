"""Run by test_processes.py: prints a digest of what each kind of kernel predicts."""

import hashlib
import sys

import numba
import numpy as np

import voisin as vs


def hide_private_names():
    """While voisin's modules are imported, Numba seems to have none of the names that they lean on."""
    from numba.core import codegen, cpu

    njit, options, features = numba.njit, cpu.CPUTargetOptions, numba.config.CPU_FEATURES

    def public_njit(**given):
        assert set(given) <= {"nogil", "error_model", "forceinline"}
        return lambda function: Public(njit(**given)(function))

    class Public:
        def __init__(self, compiled):
            self.compiled, self._numba_type_ = compiled, numba.typeof(compiled)

        def __call__(self, *arguments):
            return self.compiled(*arguments)

    # Numba sets itself up for its first function, and needs its own names for that.
    njit(lambda: None)
    numba.njit = public_njit
    library = codegen.JITCodeLibrary
    del cpu.CPUTargetOptions, numba.config.CPU_FEATURES, codegen.JITCodeLibrary
    assert vs.KNeighborsRegressor
    numba.njit, cpu.CPUTargetOptions, numba.config.CPU_FEATURES = njit, options, features
    codegen.JITCodeLibrary = library


if "--public-names-only" in sys.argv:
    hide_private_names()
# From the ninth column on, a square is added to an earlier one.
learners = [vs.KNeighborsRegressor(weights="distance")]
# Without its cache each kernel is compiled afresh, and one family shows as much as two.
if "--public-names-only" not in sys.argv:
    # The forest moves rows eight at a time.
    learners.append(vs.RandomForestRegressor(3, random_state=0))
rng = np.random.default_rng(0)
X, queries, y = rng.normal(size=(400, 11)), rng.normal(size=(300, 11)), rng.normal(size=400)
for learner in learners:
    print(hashlib.sha256(learner.fit(X, y).predict(queries)).hexdigest())

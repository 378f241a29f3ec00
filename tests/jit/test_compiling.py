import gc
from types import SimpleNamespace

import numba
import pytest
from numba.core.codegen import JITCodeLibrary

from voisin.jit import pipeline
from voisin.jit.compiling import kernel, step


@kernel
def _mistyped(number):
    return number.length


@pytest.mark.parametrize("collecting", [False, True])
def test_a_failed_compilation_leaves_the_collector_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        with pytest.raises(numba.TypingError):
            _mistyped(1)
        assert gc.isenabled() == collecting
    finally:
        gc.enable()


def _twice(number):
    return number + number


def test_a_step_gets_no_machine_code_of_its_own():
    """This fails if a release of Numba has renamed what the pipeline replaces."""
    twice = step(_twice)
    assert numba.njit(lambda number: twice(number) + 1)(20) == 41
    [compiled] = twice.overloads.values()
    with pytest.raises(RuntimeError, match="no compiled object"):
        compiled.library.serialize_using_object_code()


def test_numba_prepares_a_module_itself_if_it_has_renamed_its_layout(monkeypatch):
    prepared = []
    monkeypatch.setattr(JITCodeLibrary, "_optimize_functions", lambda _, module: prepared.append(module))
    library = object.__new__(pipeline._KernelLibrary)
    library._codegen = object()
    library._optimize_functions(module := SimpleNamespace())
    assert prepared == [module]

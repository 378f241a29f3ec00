import gc

import numba
import pytest

from voisin.jit.compiling import kernel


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

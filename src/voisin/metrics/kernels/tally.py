"""Counts what many candidates predict. It stands apart so that other scores need not import Numba."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voisin.jit.compiling import kernel
from voisin.metrics.outcome import Floats


@kernel
def tally(truth: NDArray[np.intp], guesses: NDArray[np.intp], hits: Floats, predicted: Floats) -> None:
    # Candidates vary fastest, so that consecutive additions go to different counters.
    for row in range(len(truth)):
        for candidate in range(len(guesses)):
            guess = guesses[candidate, row]
            predicted[candidate, guess] += 1.0
            hits[candidate, guess] += guess == truth[row]

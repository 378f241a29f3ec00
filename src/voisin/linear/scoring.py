"""Predictions from coefficients.

Each row is summed alone, from the first column to the last, so that its bits depend neither on the
batch nor on the threads. BLAS makes no such promise.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.kernels import lean_kernel, plain_floats
from voisin.linear.reduction import Floats

_PRODUCTS_PER_TASK = 1 << 19
# Log-odds nearer than this give equal probabilities, and any farther apart give unequal ones.
LEVEL = 1e-15


def scores(X: NDArray[Any], coef: Floats, intercept: Floats, as_shares: bool = False) -> Floats:
    """(rows, equations). ``as_shares`` takes the scores for log-odds, and gives probabilities."""
    # One equation for two classes gives the log-odds of the second. The first has the score 0.
    first = int(as_shares and len(coef) == 1)
    out = np.zeros((len(X), first + len(coef)))
    coef, intercept = plain_floats(coef), plain_floats(intercept)
    if coef.shape != (len(intercept), X.shape[1]):
        raise ValueError("coef_ and intercept_ do not match the columns of X")
    size = 1 + _PRODUCTS_PER_TASK // coef.size
    if len(X) <= size:
        _score(plain_floats(X), coef, intercept, as_shares, out)
    else:
        parts = [slice(*bounds) for bounds in parallel.blocks(len(X), size)]
        parallel.run(lambda part: _score(plain_floats(X[part]), coef, intercept, as_shares, out[part]), parts)
    return out


@lean_kernel
def _score(X: Floats, coef: Floats, intercept: Floats, as_shares: bool, out: Floats) -> None:
    first = out.shape[1] - len(coef)
    for row in range(len(X)):
        for equation in range(len(coef)):
            total = intercept[equation]
            for column in range(X.shape[1]):
                total += coef[equation, column] * X[row, column]
            out[row, first + equation] = total
    if not as_shares:
        return
    for row in range(len(X)):
        top, total = out[row, 0], 0.0
        for label in range(out.shape[1]):
            top = out[row, label] if out[row, label] > top else top
        for label in range(out.shape[1]):
            out[row, label] = math.exp(out[row, label] - top) if top - out[row, label] > LEVEL else 1.0
            total += out[row, label]
        for label in range(out.shape[1]):
            out[row, label] /= total

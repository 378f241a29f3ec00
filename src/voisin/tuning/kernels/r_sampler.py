"""The rows that R's ``sample`` draws, so that a study made in R can be repeated to the row."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator

from voisin.errors import VoisinError
from voisin.jit.compiling import kernel, step
from voisin.learners.learner import Rows
from voisin.locale import msg, plural

_WORDS = 624
_KINDS = ("Rejection", "Rounding")
# Above this many rows, sample() draws at most half of them with replacement, and skips repeats.
_HASHING_ROWS = 10_000_000


class RShuffleSplit(BaseCrossValidator):
    """Split ``i`` trains on ``set.seed(seed + i); sample(1:n, size)``, in that order.

    The other rows validate. ``train_size`` is a number of rows, or a share of them rounded down as R
    does. ``sample_kind`` is "Rounding" for R before 3.6.
    """

    def __init__(
        self, n_splits: int = 10, train_size: float = 0.75, seed: int = 1, sample_kind: str = "Rejection"
    ) -> None:
        self.n_splits = n_splits
        self.train_size = train_size
        self.seed = seed
        self.sample_kind = sample_kind

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Rows, Rows]]:
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        whole = isinstance(self.train_size, numbers.Integral)
        size = int(self.train_size if whole else self.train_size * rows)
        if not 0 < size <= rows:
            raise VoisinError(
                plural(
                    "train_size gives {n} row, but the table has {rows}. Give from 1 to {rows}.",
                    "train_size gives {n} rows, but the table has {rows}. Give from 1 to {rows}.",
                    size,
                    rows=rows,
                )
            )
        for position in range(self.n_splits):
            train = sample(rows, size, self.seed + position, self.sample_kind)
            left = np.ones(rows, bool)
            left[train] = False
            yield train, np.flatnonzero(left)


def sample(rows: int, size: int, seed: int, kind: str = "Rejection") -> Rows:
    """``set.seed(seed); sample(1:rows, size) - 1``."""
    if kind not in _KINDS:
        raise VoisinError(msg('sample_kind is "{kind}". Use "Rejection" or "Rounding".', kind=str(kind)))
    drawn = np.empty(size, np.intp)
    skip_repeats = rows > _HASHING_ROWS and 2 * size <= rows
    state = np.empty(_WORDS + 1, np.int64)
    _draw(int(seed) % 2**32, kind == "Rounding", skip_repeats, state, np.arange(rows), drawn)
    return drawn


@kernel
def _draw(
    seed: int, rounding: bool, skip_repeats: bool, state: NDArray[np.int64], pool: Rows, drawn: Rows
) -> None:
    # R scrambles the seed 50 times, discards one more value, and fills the Mersenne Twister with the next.
    for position in range(-51, _WORDS):
        seed = (69069 * seed + 1) & 0xFFFFFFFF
        state[max(position, 0)] = seed
    state[_WORDS] = _WORDS
    left, count = len(pool), 0
    while count < len(drawn):
        choice = int(_word(state) * 2.3283064365386963e-10 * left) if rounding else _below(state, left)
        if pool[choice] >= 0:
            drawn[count] = pool[choice]
            count += 1
            if skip_repeats:
                pool[choice] = -1
            else:
                left -= 1
                pool[choice] = pool[left]


@step
def _below(state: NDArray[np.int64], limit: int) -> int:
    """Take just enough bits, 16 from each word, until they make a number below the limit."""
    mask = limit - 1
    for shift in (1, 2, 4, 8, 16):
        mask |= mask >> shift
    while True:
        value = _word(state) >> 16
        if mask >= 0xFFFF:
            value = value << 16 | _word(state) >> 16
        if value & mask < limit:
            return value & mask


@step
def _word(state: NDArray[np.int64]) -> int:
    """The next 32 bits of MT19937. The last element of ``state`` is the position in the others."""
    if state[_WORDS] == _WORDS:
        for i in range(_WORDS):
            bits = (state[i] & 0x80000000) | (state[(i + 1) % _WORDS] & 0x7FFFFFFF)
            state[i] = state[(i + 397) % _WORDS] ^ (bits >> 1) ^ (0x9908B0DF * (bits & 1))
        state[_WORDS] = 0
    word = state[state[_WORDS]]
    state[_WORDS] += 1
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)

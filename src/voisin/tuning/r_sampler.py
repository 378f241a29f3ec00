"""The rows that R's ``sample`` draws, so that a study made in R can be repeated to the row."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from voisin.errors import VoisinError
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
            yield train, np.delete(np.arange(rows), train)


def sample(rows: int, size: int, seed: int, kind: str = "Rejection") -> Rows:
    """``set.seed(seed); sample(1:rows, size) - 1``."""
    if kind not in _KINDS:
        raise VoisinError(msg('sample_kind is "{kind}". Use "Rejection" or "Rounding".', kind=str(kind)))
    words, pool = _words(int(seed), size), list(range(rows))
    drawn: list[int] = []
    skip_repeats = rows > _HASHING_ROWS and 2 * size <= rows
    while len(drawn) < size:
        if kind == "Rounding":
            choice = int(next(words) * 2.3283064365386963e-10 * len(pool))
        else:
            # Just enough bits, 16 from each word. A number that is too large is rejected.
            bits, choice = (len(pool) - 1).bit_length(), next(words) >> 16
            choice = (choice if bits < 16 else choice << 16 | next(words) >> 16) % (1 << bits)
        if choice < len(pool) and pool[choice] >= 0:
            drawn.append(pool[choice])
            pool[choice] = -1 if skip_repeats else pool[-1]
            if not skip_repeats:
                pool.pop()
    return np.array(drawn, np.intp)


def _words(seed: int, at_once: int) -> Iterator[int]:
    """R scrambles the seed 50 times, discards one more value, and fills a Mersenne Twister with the next."""
    scrambled = [seed := (69069 * seed + 1) % 2**32 for _ in range(51 + _WORDS)]
    twister = np.random.MT19937(0)
    twister.state = {
        "bit_generator": "MT19937",
        "state": {"key": np.array(scrambled[51:], np.uint32), "pos": _WORDS},
    }
    while True:
        yield from twister.random_raw(at_once).tolist()

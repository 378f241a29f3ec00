"""How much to trust the plain neighbours, the neighbours adjusted by each trend, and each trend alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from voisin.recipe.inputs import Floats

# The shares are drawn towards equal ones, as by so many rows. Anything from 30 to 300 did as well.
_PRIOR_ROWS = 100
# The weight of the equation which says that the shares add up to 1.
_FIRM = 1e4
# A guess is poor if it has this many times the squared error of the best. Set on one table, of hotel rates.
_POOR = 2


class Mix(NamedTuple):
    """Shares that add up to 1. The arrays have an entry for each trend."""

    plain: float
    adjusted: Floats
    alone: Floats

    @classmethod
    def of(cls, shares: Floats) -> Self:
        return cls(float(shares[0]), *np.split(shares[1:], 2))

    @property
    def neighbours(self) -> float:
        """The share of the ways that use the neighbours."""
        return self.plain + float(self.adjusted.sum())

    @property
    def trends(self) -> Floats:
        """What each trend's value at the new row counts for."""
        return self.adjusted + self.alone


def best_shares(answers: Floats, guesses: Sequence[Floats]) -> Floats:
    """The shares, none negative, whose blend has the least squared error."""
    from scipy.optimize import nnls

    errors, count = np.array([(guess - answers).ravel() for guess in guesses]), len(guesses)
    products = errors @ errors.T
    least = max(products.diagonal().min(), 1e-9 * products.diagonal().max()) or 1.0
    pull = _PRIOR_ROWS / max(len(answers), 1)
    root = np.linalg.cholesky(products / least + pull * np.eye(count))
    wanted = np.linalg.solve(root, np.full(count, pull / count))
    shares: Floats = nnls(np.vstack([root.T, np.full(count, _FIRM)]), np.append(wanted, _FIRM))[0]
    return shares / shares.sum()


def shares_of_good(answers: Floats, guesses: Sequence[Floats]) -> Floats:
    """The same, for one period of time. There a poor guess could earn a share just by cancelling a bias."""
    squares, shares = (
        np.array([np.square(guess - answers).sum() for guess in guesses]),
        np.zeros(len(guesses)),
    )
    good = np.flatnonzero(squares <= _POOR * squares.min())
    shares[good] = best_shares(answers, [guesses[position] for position in good.tolist()])
    return shares


def blend(shares: Floats, guesses: Sequence[Floats]) -> Floats:
    """0 if there is no guess."""
    return sum((share * guess for share, guess in zip(shares, guesses, strict=True)), np.zeros(()))

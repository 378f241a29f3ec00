"""Least squares by gradient descent."""

from __future__ import annotations

from typing import Any, Self

from voisin import parallel
from voisin.linear.regressor import LinearRegressor
from voisin.linear.stepping import Settings
from voisin.locale import msg


class GradientDescentRegressor(LinearRegressor):
    """Lowers the mean squared error step by step. ``trace_`` shows the steps.

    - ``learning_rate``: a number, or ``"auto"``, which converges to the least-squares line.
    - ``max_iter``: the most passes over the rows. None goes on until convergence, up to 10,000.
    - ``batch_size``: the rows of one step. None is all of them.
    - ``initial``: the first slope, one for each column, or the intercept and then the slopes.
      None starts from 0 or, under the automatic rate, from the level line at the mean.
    - ``scale``: descend on standardised columns. ``initial`` and ``coef_`` stay in the units of X.
    - ``shuffle``: take the rows in a new order on each pass. ``"auto"`` does so unless you give the rate,
      so that steps can be followed by hand.
    """

    title = msg("gradient descent")

    def __init__(
        self,
        learning_rate: float | str = "auto",
        max_iter: int | None = None,
        batch_size: int | None = None,
        initial: Any = None,
        fit_intercept: bool = True,
        scale: bool = True,
        *,
        shuffle: bool | str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.initial = initial
        self.fit_intercept = fit_intercept
        self.scale = scale
        self.shuffle = shuffle
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        with parallel.serial_blas:
            self._learn(*self._checked(X, y, sample_weight))
        self._warn()
        return self

    def _settings(self) -> Settings:
        return Settings(
            self.learning_rate,
            self.batch_size,
            self.initial,
            self.fit_intercept,
            self.random_state,
            self.scale,
            self.shuffle,
        )

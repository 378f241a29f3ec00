"""How far below and above its prediction a row's true number may lie, and what the target can be.

Each side's reach is a quantile of the errors on that side. Its logarithm is a broken line in the prediction,
plus a multiple of the logarithm of the learner's spread. Only the ratios between reaches matter: the
conformal step multiplies them all by the one number that gives the coverage asked for.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from voisin.learners.units import Units
from voisin.metrics.outcome import unit_of
from voisin.recipe.inputs import Floats
from voisin.recipe.state import expect, floats

# The quantiles of the predictions at which the lines bend. Beyond the ends, they are flat.
_KNOTS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
# The share of rows beyond each reach, and the blur of that border, in logarithms, which steadies the fit.
_TAIL, _BLUR = 0.06, 0.2
# Penalties on the steps and the bends of the two lines' mean, on half their gap and on its steps, and on the
# spread's power. Measured for three families on 11 tables, of 60 to 3,000 rows.
_STEPS, _BENDS, _GAP, _GAP_STEPS, _POWER = 1.5, 4.0, 1.0, 6.0, 1.0
_NEWTON_STEPS, _SETTLED = 30, 1e-3
# Logarithms of reaches stay within this, so that none overflows.
_LARGEST = 50.0

# The target stops at its lowest or highest value if so many rows, and such a share of them, stand there.
_PILED_ROWS, _PILED_SHARE = 5, 0.01
# It stops at 1 or 100, as a share or a mark does, if it comes this close to it from below.
_CEILINGS, _CLOSE = (1.0, 100.0), 0.9
# Five rows in each quarter, below which no trend can be told from noise.
_FEWEST_IN_TIME = 20
# A learner that ignores a drift misses the latest fifth of the rows by 0.4 of it, on average.
_DRIFT_PER_ERROR = 3


@dataclass(frozen=True, eq=False)
class Widths:
    # Ascending predictions, and at each the logarithm of the reach below, then above: (2, knots).
    knots: Floats
    reaches: Floats
    # The usual logarithms of the spread, from lowest to highest, and its power.
    spreads: Floats
    power: float
    # The reaches are in this unit.
    unit: float

    @classmethod
    def learn(cls, errors: Floats, values: Floats, spread: Floats | None) -> tuple[Self, Floats]:
        """From truths less their predictions. Also gives each error as a multiple of its side's reach."""
        knots = np.unique(np.quantile(values, _KNOTS, method="nearest"))
        logs = np.zeros(len(values)) if spread is None else _logarithm(spread)
        spreads = np.quantile(logs, [_KNOTS[0], _KNOTS[-1]])
        sizes = np.abs(errors)
        unit = float(np.quantile(sizes, 1 - 2 * _TAIL) or sizes.max() or 1.0)
        hats = np.column_stack([np.interp(values, knots, one) for one in np.eye(len(knots))])
        column = _centred(logs, spreads)[:, np.newaxis]
        # Each row stands twice: for the side below, and for the side above.
        design = np.block([[hats, -hats, column], [hats, hats, column]])
        with np.errstate(divide="ignore"):
            sides = np.log(np.maximum(np.concatenate([-errors, errors]) / unit, 0))
        fitted, left_out = _quantile_regression(design, sides, _penalty(len(knots)))
        mean, gap = fitted[:-1].reshape(2, -1)
        misses = np.exp(sides - left_out).reshape(2, -1).max(axis=0)
        return cls(knots, np.array([mean - gap, mean + gap]), spreads, float(fitted[-1]), unit), misses

    def __call__(self, values: Floats, spread: Floats | None) -> Floats:
        """(rows, 2): the reach below each prediction, and above it."""
        logs = np.column_stack([np.interp(values, self.knots, side) for side in self.reaches])
        if spread is not None:
            logs += self.power * _centred(_logarithm(spread), self.spreads)[:, np.newaxis]
        return self.unit * np.exp(np.clip(logs, -_LARGEST, _LARGEST))

    @classmethod
    def restore(cls, state: dict[str, Any]) -> Self:
        knots, spreads = floats(state["knots"], (None,)), floats(state["spreads"], (2,))
        widths = cls(knots, floats(state["reaches"], (2, len(knots))), spreads, state["power"], state["unit"])
        expect(all(np.isfinite(part).all() for part in vars(widths).values()), "the widths")
        expect(type(widths.power) is type(widths.unit) is float and widths.unit > 0, "the widths")
        expect(len(knots) and (np.diff(knots) > 0).all(), "the widths")
        return widths


def target_bounds(units: Units) -> tuple[float, float]:
    """The lowest and highest that the target can be, as far as the training rows show.

    A bound must be met in both halves of the rows, taken in the order of time or of the file: an extreme
    that only the latest rows reach is a trend, which will go further. The sign is kept, unless the target is
    heading for 0 with time.
    """
    y, drift = _in_order(units), target_drift(units)
    low, high = _floor(y, drift), -_floor(-y, -drift)
    lesser_top = min(half.max(initial=0) for half in np.array_split(y, 2))
    ceilings = [top for top in _CEILINGS if low >= 0 and _CLOSE * top < lesser_top and y.max() <= top]
    return low + 0.0, min([high, *ceilings]) + 0.0


def target_drift(units: Units) -> float:
    """How far the target moves from one quarter of the time to the next, if always the same way, or else 0.

    A quarter of the training rows is as long as the usual test.
    """
    if not units.ordered or len(units.y) < _FEWEST_IN_TIME:
        return 0.0
    unit = float(unit_of(units.y))
    quarters = np.array_split(_in_order(units) / unit, 4)
    steps = np.diff([quarter.mean() for quarter in quarters])
    error = np.sqrt(2 * np.mean([quarter.var() / len(quarter) for quarter in quarters]))
    steady = (steps * np.sign(steps[0]) > error).all()
    return unit * float(np.median(steps)) if steady else 0.0


def drift_not_followed(drift: float, y: Floats, errors: Floats) -> float:
    """What a learner may miss of it, given its errors on the latest fifth. It follows none across 0."""
    end = y.max() if drift > 0 else y.min()
    if np.sign(end) != np.sign(end + 2 * drift):
        return drift
    most = _DRIFT_PER_ERROR * np.abs(errors).mean()
    return float(np.clip(drift, -most, most))


def _in_order(units: Units) -> Floats:
    return units.y[np.argsort(units.of_row, kind="stable")] if units.ordered else units.y


def _floor(y: Floats, drift: float) -> float:
    least, (earlier, later) = float(y.min()), np.array_split(y, 2)
    counts = [int(np.count_nonzero(half == least)) for half in (earlier, later)]
    if min(counts) and sum(counts) >= max(_PILED_ROWS, _PILED_SHARE * len(y)):
        return least
    heading_below = drift < 0 and least + 2 * drift < 0 and not _levels_off(y)
    return 0.0 if least >= 0 and not heading_below else -np.inf


def _levels_off(y: Floats) -> bool:
    """Whether a falling target falls by ever less, as a price does that never reaches 0."""
    first, _, last = np.diff([quarter.mean() for quarter in np.array_split(y, 4)])
    return bool(2 * last > first)


def _logarithm(spread: Floats) -> Floats:
    return np.log(np.clip(spread, np.finfo(float).tiny, np.finfo(float).max))


def _centred(logs: Floats, usual: Floats) -> Floats:
    return np.asarray(np.clip(logs, *usual) - usual.mean())


def _penalty(count: int) -> Floats:
    same = np.eye(count)
    steps, bends = (np.diff(same, order, axis=0) for order in (1, 2))
    penalty = np.zeros((2 * count + 1, 2 * count + 1))
    penalty[:count, :count] = _STEPS * steps.T @ steps + _BENDS * bends.T @ bends + same / _LARGEST
    penalty[count:-1, count:-1] = _GAP * same + _GAP_STEPS * steps.T @ steps
    penalty[-1, -1] = _POWER
    return penalty


def _quantile_regression(design: Floats, targets: Floats, penalty: Floats) -> tuple[Floats, Floats]:
    """The coefficients, by Newton's method, and about what each row's fitted value would be without it."""
    fitted = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        beyond = special.expit((targets - design @ fitted) / _BLUR)
        inverse = np.linalg.inv((design.T * (beyond * (1 - beyond) / _BLUR)) @ design + penalty)
        step = inverse @ (design.T @ (beyond - _TAIL) - penalty @ fitted)
        # Far from the optimum the loss is nearly straight, and a whole step would overshoot.
        fitted += step / max(1, np.abs(design @ step).max() / (2 * _BLUR))
        if np.abs(step).max() < _SETTLED:
            break
    leverage = ((design @ inverse) * design).sum(axis=1)
    return fitted, design @ fitted - leverage * (beyond - _TAIL)

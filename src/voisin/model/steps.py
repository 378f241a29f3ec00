"""The steps that follow a model's learner: units or calibration, the threshold, then sets or intervals.

Each is learned from validation predictions, and changes what the step before it predicted. A new one is a
subclass of Step, and its place in STEPS.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.learners.calibration import PowerCurve, in_proportion
from voisin.learners.learner import Predictions
from voisin.learners.target_scale import TargetScale
from voisin.locale import msg, plural
from voisin.metrics.outcome import choose_classes
from voisin.model.widths import Widths
from voisin.recipe.inputs import Floats
from voisin.recipe.state import expect, floats

# Room for the rounding of a rank or an error, and of a share. Both are far below what matters.
_ROUNDING, _SHARE_ROUNDING = 1e-9, 1e-12


@dataclass(frozen=True, eq=False)
class Predicted:
    # Numbers, or classes. Steps see a class as its position, and Model.apply gives its label.
    values: NDArray[Any]
    # (rows, classes), in the order of ``Model.classes``. None for a numeric target, or if nothing needs it.
    proba: Floats | None
    # At the coverage asked for: (rows, 2) ends of intervals, or (rows, classes) members of sets.
    region: NDArray[Any] | None = None
    # The learner's own guess at the size of each error, if it has one.
    spread: Floats | None = None
    # From Model.apply: the rows as the learner met them, so that their reasons need not prepare them again.
    X: Any = None

    @classmethod
    def of(cls, made: Predictions, candidate: int = 0) -> Predicted:
        proba, spread = (None if part is None else part[candidate] for part in (made.proba, made.spread))
        return cls(made.values[candidate], proba, spread=spread)

    def after(self, steps: Iterable[Step], coverage: float | None = None) -> Predicted:
        return reduce(lambda predicted, step: step.apply(predicted, coverage), steps, self)


class Step:
    # Its key in a model file.
    key: ClassVar[str]

    def needs_proba(self, coverage: float | None) -> bool:
        """Whether a classifier must give probabilities, which cost more than classes alone."""
        return False

    def apply(self, predicted: Predicted, coverage: float | None) -> Predicted:
        raise NotImplementedError

    def state(self) -> Any:
        """What it learned, as JSON values and arrays."""
        raise NotImplementedError

    @classmethod
    def restore(cls, state: Any, n_classes: int, positive: int | None) -> Self:
        """The state is from a file, so all of it is checked."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Unscaling(Step):
    """The learner's roots or logarithms become numbers in the target's units."""

    key = "target_scale"

    scale: TargetScale

    def apply(self, predicted: Predicted, coverage: float | None) -> Predicted:
        values, spread = self.scale(predicted.values), predicted.spread
        if spread is not None:
            spread = self.scale(predicted.values + spread) - values
        return replace(predicted, values=values, spread=spread)

    def state(self) -> dict[str, Any]:
        return dict(vars(self.scale))

    @classmethod
    def restore(cls, state: Any, n_classes: int, positive: int | None) -> Self:
        expect(not n_classes, "the target's scale")
        return cls(TargetScale.restore(state))


@dataclass(frozen=True, eq=False)
class Calibration(Step):
    """The learner's shares become probabilities."""

    key = "calibration"

    curve: PowerCurve
    n_classes: int

    @classmethod
    def learn(cls, truth: NDArray[Any], shares: Floats, weights: Floats | None = None) -> Self:
        if weights is not None:
            rows = in_proportion(weights)
            truth, shares = truth[rows], shares[rows]
        return cls(PowerCurve.learn(truth, shares), shares.shape[1])

    def needs_proba(self, coverage: float | None) -> bool:
        # With more classes, the likeliest stays the same.
        return self.n_classes == 2

    def apply(self, predicted: Predicted, coverage: float | None) -> Predicted:
        if predicted.proba is None:
            return predicted
        proba = self.curve(predicted.proba)
        return Predicted(proba.argmax(axis=1) if self.n_classes == 2 else predicted.values, proba)

    def state(self) -> dict[str, float]:
        return dict(vars(self.curve))

    @classmethod
    def restore(cls, state: Any, n_classes: int, positive: int | None) -> Self:
        curve = PowerCurve.restore(state)
        expect(n_classes == 2 or (n_classes > 2 and curve.factor == 1), "the calibration")
        return cls(curve, n_classes)


@dataclass(frozen=True, eq=False)
class DecisionThreshold(Step):
    """Of two classes, the positive one is predicted from this probability up."""

    key = "threshold"

    value: float
    positive: int | None

    def needs_proba(self, coverage: float | None) -> bool:
        return True

    def apply(self, predicted: Predicted, coverage: float | None) -> Predicted:
        assert predicted.proba is not None
        return replace(predicted, values=choose_classes(predicted.proba, self.positive, self.value))

    def state(self) -> float:
        return self.value

    @classmethod
    def restore(cls, state: Any, n_classes: int, positive: int | None) -> Self:
        expect(n_classes == 2 and positive is not None and state >= 0, "the threshold")
        return cls(state, positive)


@dataclass(frozen=True, eq=False)
class Conformal(Step):
    """Sets of classes that hold the truth as often as asked, on rows like those seen.

    For a number, it gives the intervals of a file of format 3 or earlier, which all have one width.
    """

    key = "conformal"

    # For each validation prediction, ascending: 1 less the truth's probability, or its absolute error.
    misses: Floats

    @classmethod
    def learn(cls, truth: NDArray[Any], proba: Floats, weights: Floats | None = None) -> Self:
        return cls.of(1 - proba[np.arange(len(truth)), truth], weights)

    @classmethod
    def of(cls, misses: Floats, weights: Floats | None) -> Self:
        """Each miss stands about as often as its row counts."""
        order = np.argsort(misses)
        return cls(misses[order if weights is None else order[in_proportion(weights[order])]])

    def cautious(self, independent: float, weights: Floats | None = None) -> Self:
        """Raises each quantile by its standard error, given so many independent rows or groups.

        Those rows also tuned the model, so its misses on new rows are more often larger than smaller.
        """
        if weights is not None:
            # Uneven weights leave the evidence of fewer rows, by Kish's formula.
            independent /= np.square(weights / weights.mean()).mean()
        count = len(self.misses)
        levels = np.arange(1, count + 1) / (count + 1)
        extra = np.sqrt(levels * (1 - levels) / independent) * count
        return replace(
            self, misses=np.sort(self.misses[np.minimum(np.arange(count) + extra.astype(np.intp), count - 1)])
        )

    def needs_proba(self, coverage: float | None) -> bool:
        return coverage is not None

    def apply(self, predicted: Predicted, coverage: float | None) -> Predicted:
        if coverage is None:
            return predicted
        values, margin = predicted.values, self.margin(coverage)
        if predicted.proba is None:
            return replace(predicted, region=values[:, np.newaxis] + np.array([-margin, margin]))
        members = 1 - predicted.proba <= margin + _SHARE_ROUNDING
        # The predicted class is always in, so that no set is empty.
        members[np.arange(len(values)), values] = True
        return replace(predicted, region=members)

    def margin(self, coverage: float) -> float:
        """The miss that a new row exceeds with a probability of at most 1 - coverage."""
        count = len(self.misses)
        if not (isinstance(coverage, numbers.Real) and 0 < coverage < 1):
            raise VoisinError(
                msg("--coverage is {value}. Give a share between 0 and 1, such as 0.9.", value=coverage)
            )
        rank = math.ceil((count + 1) * coverage - _ROUNDING)
        if not count:
            raise VoisinError(
                msg(
                    "The model met no validation row, so it has no intervals or sets. "
                    "Study it again without --cv none, or on more rows."
                )
            )
        if rank > count:
            raise VoisinError(
                plural(
                    "The model was calibrated on {n} row, which supports a coverage of at most {most:.3f}.",
                    "The model was calibrated on {n} rows, which supports a coverage of at most {most:.3f}.",
                    count,
                    most=math.floor(1000 * count / (count + 1)) / 1000,
                )
            )
        return float(self.misses[max(rank, 1) - 1])

    def state(self) -> Any:
        return self.misses

    @classmethod
    def restore(cls, state: Any, n_classes: int, positive: int | None) -> Self:
        misses = floats(state, (None,))
        expect((np.diff(misses, prepend=-_ROUNDING) >= 0).all(), "the validation errors")
        return cls(misses)


@dataclass(frozen=True, eq=False)
class Intervals(Step):
    """Conformal intervals whose width follows the row, and which stay within what the target can be."""

    key = "intervals"

    widths: Widths
    # Its misses are multiples of the widths.
    conformal: Conformal
    low: float
    high: float
    # How far a trend in time will take the target from a learner that cannot follow it.
    drift: float = 0.0

    @classmethod
    def learn(
        cls,
        truth: Floats,
        values: Floats,
        spread: Floats | None,
        low: float,
        high: float,
        weights: Floats | None = None,
    ) -> Self:
        centres = np.clip(values, low, high)
        widths, misses = Widths.learn(truth - centres, centres, spread)
        return cls(widths, Conformal.of(misses, weights), low, high)

    def apply(self, predicted: Predicted, coverage: float | None) -> Predicted:
        if coverage is None:
            return predicted
        # A straight line may predict a price below 0. Its interval then starts from 0.
        centres, margin = np.clip(predicted.values, self.low, self.high), self.conformal.margin(coverage)
        ends = centres[:, np.newaxis] + self.widths(centres, predicted.spread) * [-margin, margin]
        # The lag grows evenly from nothing to the whole drift.
        ends[:, int(self.drift > 0)] += coverage * self.drift
        return replace(predicted, region=np.clip(ends, self.low, self.high))

    def state(self) -> dict[str, Any]:
        figures = {"low": self.low, "high": self.high, "drift": self.drift}
        return vars(self.widths) | figures | {"misses": self.conformal.misses}

    @classmethod
    def restore(cls, state: Any, n_classes: int, positive: int | None) -> Self:
        low, high, drift = state["low"], state["high"], state["drift"]
        expect(type(drift) is float and math.isfinite(drift), "the drift")
        expect(not n_classes and type(low) is type(high) is float and low <= high, "the target's bounds")
        return cls(Widths.restore(state), Conformal.restore(state["misses"], 0, None), low, high, drift)


# In the order in which they apply.
STEPS: tuple[type[Step], ...] = (Unscaling, Calibration, DecisionThreshold, Conformal, Intervals)

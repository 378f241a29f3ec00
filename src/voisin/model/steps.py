"""The steps that follow a model's learner: the threshold, then the intervals and sets.

Each is learned from validation predictions, and changes what the step before it predicted. A new one is a
subclass of Step, and its place in STEPS.
"""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.metrics.outcome import choose_classes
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


class Step:
    # Its key in a model file.
    key: ClassVar[str]

    def needs_proba(self, coverage: float | None) -> bool:
        """Whether a classifier must give probabilities, which cost more than classes alone."""
        raise NotImplementedError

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
    """Intervals and sets of classes that hold the truth as often as asked, on rows like those seen."""

    key = "calibration"

    # For each validation prediction, ascending: its absolute error, or 1 less the truth's share.
    misses: Floats

    @classmethod
    def learn(cls, truth: NDArray[Any], values: NDArray[Any], proba: Floats | None) -> Self:
        if proba is None:
            return cls(np.sort(np.abs(truth - values)))
        return cls(np.sort(1 - proba[np.arange(len(truth)), truth]))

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
        if rank > count:
            raise VoisinError(
                msg(
                    "The model was calibrated on {count} rows, "
                    "which supports a coverage of at most {most:.3f}.",
                    count=count,
                    most=math.floor(1000 * count / (count + 1)) / 1000,
                )
            )
        return float(self.misses[max(rank, 1) - 1])

    def state(self) -> Floats:
        return self.misses

    @classmethod
    def restore(cls, state: Any, n_classes: int, positive: int | None) -> Self:
        misses = floats(state, (None,))
        expect((np.diff(misses, prepend=-_ROUNDING) >= 0).all(), "the calibration")
        return cls(misses)


# In the order in which they apply.
STEPS: tuple[type[Step], ...] = (DecisionThreshold, Conformal)

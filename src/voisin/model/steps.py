"""Intervals and sets of classes that hold the truth as often as asked, on rows like the training rows."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.recipe.inputs import Floats


@dataclass(frozen=True, eq=False)
class Calibration:
    """For each validation prediction, ascending: its absolute error, or 1 less the truth's share."""

    misses: Floats

    @classmethod
    def of(cls, truth: NDArray[Any], values: NDArray[Any], proba: Floats | None) -> Calibration:
        if proba is None:
            return cls(np.sort(np.abs(truth - values)))
        return cls(np.sort(1 - proba[np.arange(len(truth)), truth]))

    def margin(self, coverage: float) -> float:
        """The miss that a new row exceeds with a probability of at most 1 - coverage."""
        count = len(self.misses)
        if not (isinstance(coverage, numbers.Real) and 0 < coverage < 1):
            raise VoisinError(
                msg("--coverage is {value}. Give a share between 0 and 1, such as 0.9.", value=coverage)
            )
        rank = math.ceil((count + 1) * coverage - 1e-9)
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

    def intervals(self, values: Floats, coverage: float) -> Floats:
        """(rows, 2): the low and high ends."""
        return values[:, np.newaxis] + np.array([-1, 1]) * self.margin(coverage)

    def sets(self, predicted: NDArray[Any], proba: Floats, coverage: float) -> NDArray[np.bool_]:
        """(rows, classes). The predicted class is always in, so that no set is empty."""
        # A share that equals the margin's but for rounding is in.
        members = 1 - proba <= self.margin(coverage) + 1e-12
        members[np.arange(len(predicted)), predicted] = True
        return members

"""Scores of predicted numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.document.display import Displayed, written_by
from voisin.locale import Language
from voisin.metrics.outcome import Floats, or_none, ratio, unit_of


def mse(truth: Floats, predicted: Floats) -> Floats:
    squares, unit = _mean_square(predicted - truth)
    return np.asarray(squares * unit * unit)


def rmse(truth: Floats, predicted: Floats) -> Floats:
    squares, unit = _mean_square(predicted - truth)
    return np.asarray(np.sqrt(squares) * unit)


def _mean_square(values: Floats) -> tuple[Floats, Floats]:
    """The mean square in some unit, and that unit: the square of 1e-200 itself would be 0."""
    unit = unit_of(values)
    return np.square(values / unit[..., np.newaxis]).mean(axis=-1), unit


def mae(truth: Floats, predicted: Floats) -> Floats:
    return np.asarray(np.abs(predicted - truth).mean(axis=-1))


def median_error(truth: Floats, predicted: Floats) -> Floats:
    return np.asarray(np.median(np.abs(predicted - truth), axis=-1))


def r2(truth: Floats, predicted: Floats) -> Floats:
    """One minus the share of the variance left in the errors. caret squares a correlation instead."""
    # Shifting first makes the variance of a constant exactly zero.
    shifted = truth - truth[0]
    (left, unit), (variance, own_unit) = (
        _mean_square(predicted - truth),
        _mean_square(shifted - shifted.mean()),
    )
    with np.errstate(over="ignore"):
        return 1 - ratio(left, variance) * (unit / own_unit) * (unit / own_unit)


@dataclass(frozen=True, eq=False, repr=False)
class Errors(Displayed):
    truth: Floats
    predicted: Floats

    @property
    def n(self) -> int:
        return len(self.truth)

    @property
    def residuals(self) -> Floats:
        return self.truth - self.predicted

    @property
    def mse(self) -> float:
        return float(mse(self.truth, self.predicted))

    @property
    def rmse(self) -> float:
        return float(rmse(self.truth, self.predicted))

    @property
    def mae(self) -> float:
        return float(mae(self.truth, self.predicted))

    @property
    def r2(self) -> float | None:
        return or_none(r2(self.truth, self.predicted))

    def to_dict(self, lang: Language = "en") -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("n", "rmse", "mse", "mae", "r2")}

    document = written_by("voisin.metrics.report:errors_document")
    full_document = written_by("voisin.metrics.report:errors_report")

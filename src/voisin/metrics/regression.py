"""Scores of predicted numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.document.blocks import Document
from voisin.document.display import Displayed
from voisin.locale import Language
from voisin.metrics.rates import Floats, or_none, ratio


def mse(truth: Floats, predicted: Floats) -> Floats:
    return np.asarray(np.square(predicted - truth).mean(axis=-1))


def rmse(truth: Floats, predicted: Floats) -> Floats:
    return np.sqrt(mse(truth, predicted))


def mae(truth: Floats, predicted: Floats) -> Floats:
    return np.asarray(np.abs(predicted - truth).mean(axis=-1))


def median_error(truth: Floats, predicted: Floats) -> Floats:
    return np.asarray(np.median(np.abs(predicted - truth), axis=-1))


def r2(truth: Floats, predicted: Floats) -> Floats:
    """One minus the share of the variance left in the errors. caret squares a correlation instead."""
    # Shifting first makes the variance of a constant exactly zero.
    return 1 - ratio(mse(truth, predicted), (truth - truth[0]).var())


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

    def document(self) -> Document:
        from voisin.metrics.presenting import errors_document

        return errors_document(self)

    def full_document(self, **options: Any) -> Document:
        from voisin.metrics.presenting import errors_report

        return errors_report(self, **options)

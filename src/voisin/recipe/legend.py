"""What the numbers in a matrix stand for, so that a Learner can speak in the user's terms."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voisin.locale import Number, Text, msg
from voisin.table.column import Label, date_text

Categories = Literal["one-hot", "contrast", "codes"]
Scale = Literal["range", "standard", "rank", "none"]
# "robust" compares rows where there is no model, and no study offers it.
AnyScale = Scale | Literal["robust"]

# Undoing a scaling may leave a level's position this far from a whole number, and no further.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Coding:
    """The matrix that a Learner needs from a Recipe."""

    # "one-hot": an indicator per level, one only for two levels. "contrast": all but the first level.
    # "codes": one column of level numbers, where an unseen level is NaN.
    categories: Categories = "one-hot"
    # Without filling, a missing number or category stays NaN.
    fill: bool = True
    # The scaling used when the user names none.
    scale: AnyScale = "range"
    # Whether the learner standardises the matrix itself, in a way that shapes its fit.
    standardises: bool = False
    # With "codes": whether a category of many levels must come as its levels' mean targets all the same.
    level_means: bool = False
    # With "codes": whether the hour, weekday and month of a date are categories, and not numbers.
    cycle_levels: bool = False

    @property
    def measures_distances(self) -> bool:
        """Whether the learner compares rows in all the columns alike, as plain KNN does."""
        return self.categories == "one-hot"

    @property
    def takes_many_levels(self) -> bool:
        return self.categories == "codes" and not self.level_means

    @property
    def spread(self) -> float:
        """About the deviation of a scaled number, which coordinates that an encoder makes should match."""
        return 0.25 if self.scale in ("range", "rank") else 1.0


@dataclass(frozen=True)
class Feature:
    """One column of a matrix, and the table column that it comes from."""

    name: str
    source: str
    # An "effect" is a coordinate with no unit: of a level's mean target, of a text, or on a date's cycle.
    # A "trend", from a file of format 3 or earlier, is a linear prediction of the target from all the other
    # columns, and is its own source. Learners ask the properties below instead.
    kind: Literal["number", "date", "ordinal", "indicator", "codes", "effect", "trend"] = "number"
    # Codes and ordinals: the levels in order. An indicator: the level at 1, after the level at 0 when
    # the column has only those two. None is the level of missing cells.
    levels: tuple[Label | None, ...] = ()
    # Where the scaling is linear, the value in the user's units is offset + unit * x.
    offset: float = 0.0
    unit: float = 1.0
    # Where it is not, matrix values and the user's values that they stand for, both ascending.
    knots: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None
    # An indicator under "contrast" coding: the one level that has no column of its own.
    reference: tuple[Label | None, ...] = ()

    @property
    def is_measure(self) -> bool:
        """Whether it is a quantity of the user's: a number or a date."""
        return self.kind in ("number", "date")

    @property
    def holds_dates(self) -> bool:
        """Whether ``original`` gives days since 1970."""
        return self.kind == "date"

    @property
    def counts_levels(self) -> bool:
        """Whether ``original`` counts levels above the lowest."""
        return self.kind == "ordinal"

    @property
    def names_levels(self) -> bool:
        """Whether each whole value of ``original`` stands for one of ``levels``."""
        return self.kind in ("codes", "ordinal") or len(self.levels) == 2

    @property
    def is_indicator(self) -> bool:
        return self.kind == "indicator"

    @property
    def is_trend(self) -> bool:
        return self.kind == "trend"

    @property
    def drawable(self) -> bool:
        """Whether it makes an axis that the user can read: in order, and in the table's own terms."""
        return self.is_measure or self.counts_levels or self.is_indicator

    def weighted(self, weight: float) -> Feature:
        """The same feature, once its matrix column is multiplied by ``weight``."""
        if not weight:
            return replace(self, unit=0.0, knots=None)
        knots = None if self.knots is None else (self.knots[0] * weight, self.knots[1])
        return replace(self, unit=self.unit / weight, knots=knots)

    def original(self, x: Any) -> Any:
        """Matrix values in the user's units: days since 1970 for a date, a position for an ordinal."""
        return self.offset + self.unit * x if self.knots is None else np.interp(x, *self.knots)

    def show(self, x: float) -> Text:
        """One matrix value as the user would write it."""
        value = float(self.original(x))
        if np.isnan(value):
            return level_text(None)
        if self.holds_dates:
            return date_text(value)
        position = round(value)
        if self.names_levels and abs(value - position) < _ROUNDING and 0 <= position < len(self.levels):
            return level_text(self.levels[position])
        return Number(value)


@dataclass(frozen=True)
class Legend:
    """The names of a matrix's columns and of the target. Class ``i`` of a Learner is ``classes[i]``."""

    features: Sequence[Feature]
    target: str = "y"
    classes: tuple[Label, ...] = ()
    positive: int | None = None
    # With two classes: the positive one is predicted from this probability up. None takes the likelier.
    threshold: float | None = None
    # Turns the learner's shares into the model's probabilities, to which any threshold applies.
    calibration: Callable[[NDArray[np.float64]], NDArray[np.float64]] | None = None
    # Whether the model gives shares of a vote in place of probabilities.
    votes: bool = False

    @classmethod
    def plain(cls, names: Sequence[str], classes: Sequence[Label] = ()) -> Legend:
        """The legend of a matrix that no Recipe prepared."""
        features = tuple(Feature(name, name) for name in names)
        return cls(features, classes=tuple(classes), positive=1 if len(classes) == 2 else None)

    def class_names(self, numbers: Iterable[int]) -> list[str]:
        return [str(self.classes[number]) for number in numbers]

    def unordered(self) -> list[int]:
        """The matrix columns that hold level numbers, which only tell levels apart."""
        return [position for position, feature in enumerate(self.features) if feature.kind == "codes"]

    def sources(self) -> dict[str, list[int]]:
        """The matrix columns of each table column."""
        columns: dict[str, list[int]] = {}
        for position, feature in enumerate(self.features):
            columns.setdefault(feature.source, []).append(position)
        return columns


def level_text(level: Label | None) -> Text:
    return msg("(missing)") if level is None else str(level)


def in_brief(cell: Text) -> Text:
    """A user's own number for a sentence: with six digits, or as many as its cents need."""
    if not isinstance(cell, Number) or cell.value is None:
        return cell
    return Number(round(cell.value, 2) if abs(cell.value) >= 1e4 else float(f"{cell.value:.6g}"), ".12g")

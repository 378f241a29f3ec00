"""``--fill neighbors``: a missing number becomes the mean of the nearest training rows that have it.

It is a step of the Recipe, but it needs the neighbour search, which is built on recipes. So it lives here,
and a Plan is handed it through FILLERS.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from voisin.locale import Message, plural
from voisin.recipe.encoder import Filler
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.legend import Coding
from voisin.recipe.recipe import Plan, Recipe
from voisin.recipe.state import expect

# As in caret and scikit-learn.
_NEIGHBOURS = 5
# Every row with a gap is measured against all of these, so more would make a large study quadratic.
_MOST_ROWS = 50_000
# Each level is one more column to measure, and two rows seldom share one of so many.
_MOST_LEVELS = 30
# The root mean square gap between two random rows, in standard deviations.
_USUAL_GAP = 2**0.5
# Squares must stay finite, however far a new row is.
_FARTHEST = 1e100


@dataclass(frozen=True, eq=False)
class NeighborFiller(Filler):
    """Numbers count in standard deviations, and two different levels as much as two random numbers do.
    So does a number that the training row lacks, or else the emptiest rows would be near every other.

    A missing category stays a level of its own. The target plays no part.
    """

    # The training rows, in the columns that the distance reads, and those columns' places among the inputs.
    training: Inputs
    measured: Rows
    # The places of those that it fills.
    columns: Rows
    k: int

    @classmethod
    def learn(cls, inputs: Inputs, rows: Rows) -> Self | None:
        if len(rows) > _MOST_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
        training = inputs.take(rows)
        varies = np.fmin.reduce(training.values) < np.fmax.reduce(training.values)
        few = [
            source.has_order or len(levels) <= _MOST_LEVELS
            for source, levels in zip(training.sources, training.levels, strict=True)
        ]
        measured = np.flatnonzero(varies & few)
        columns = _fillable(inputs.sources, measured)
        return cls(_narrowed(training, measured), measured, columns, _NEIGHBOURS) if len(columns) else None

    def __len__(self) -> int:
        return len(self.training)

    def cells(self, inputs: Inputs, rows: Rows) -> Floats:
        # Where the row itself has a gap, it is halfway between the training rows with and without one.
        scaled = self._scaled(_narrowed(inputs.take(rows), self.measured), gap=_USUAL_GAP / 2)
        places = self._recipe.starts[np.searchsorted(self.measured, self.columns)]
        offsets = np.array([self._recipe.features[place].offset for place in places])
        return np.asarray(offsets + self._imputer.transform(scaled)[:, places] * self._units[places])

    def describe_missing(self, count: int) -> Message:
        return plural(
            "{n} missing cell filled with the mean of the {k} nearest rows",
            "{n} missing cells filled with the mean of the {k} nearest rows",
            count,
            k=self.k,
        )

    def state(self) -> dict[str, Any]:
        return {"k": self.k, "measured": self.measured.tolist(), "training": self.training.state()}

    @classmethod
    def restore(cls, sources: tuple[Source, ...], state: dict[str, Any]) -> Self:
        k, measured = state["k"], np.intersect1d(np.arange(len(sources)), state["measured"]).astype(np.intp)
        columns = _fillable(sources, measured)
        expect(type(k) is int and k > 0 and measured.tolist() == state["measured"], "the filling")
        training = Inputs.restore(state["training"], _plain(sources, measured))
        expect(len(columns) and (training.missing < len(training)).all(), "the rows that fill cells")
        expect(all(len(training.levels[i]) <= _MOST_LEVELS for i in training.unordered), "the levels")
        return cls(training, measured, columns, k)

    @cached_property
    def _recipe(self) -> Recipe:
        return Plan(Coding(fill=False), "none").learn(self.training, np.arange(len(self)))

    @cached_property
    def _units(self) -> Floats:
        """Nothing is centred, so that neighbours that all hold 0 give exactly 0."""
        X, features = self._recipe.matrix(self.training), self._recipe.features
        sizes = np.nanmax(np.abs(X), axis=0)
        deviations = sizes * np.nanstd(X / np.where(sizes > 0, sizes, 1), axis=0)
        # Two levels differ in two indicators, unless they are the only two and share one.
        indicators = [1 / _USUAL_GAP if len(feature.levels) == 2 else 1.0 for feature in features]
        numeric = [not feature.is_indicator for feature in features]
        return np.where(numeric & (deviations > 0), deviations, indicators)

    @cached_property
    def _imputer(self) -> Any:
        from voisin.learners.neighbors.imputer import KNNImputer

        return KNNImputer(n_neighbors=self.k).fit(self._scaled(self.training, gap=_USUAL_GAP))

    def _scaled(self, inputs: Inputs, gap: float) -> Floats:
        """Then, for each column of numbers with gaps in training: ``gap`` where it is missing, or else 0."""
        with np.errstate(over="ignore"):
            X = np.clip(self._recipe.matrix(inputs) / self._units, -_FARTHEST, _FARTHEST)
        marked = np.setdiff1d(np.flatnonzero(self.training.missing), self.training.unordered)
        return np.hstack([X, gap * np.isnan(inputs.values[:, marked])])


FILLERS: dict[str, type[Filler]] = {"neighbors": NeighborFiller}


def _fillable(sources: tuple[Source, ...], measured: Rows) -> Rows:
    """The mean of some dates would have an hour and a weekday that none of them has."""
    return measured[[sources[column].has_order and not sources[column].treatment for column in measured]]


def _plain(sources: tuple[Source, ...], columns: Rows) -> tuple[Source, ...]:
    return tuple(replace(sources[column], treatment="") for column in columns)


def _narrowed(inputs: Inputs, columns: Rows) -> Inputs:
    values, levels = np.ascontiguousarray(inputs.values[:, columns]), [inputs.levels[i] for i in columns]
    return Inputs(_plain(inputs.sources, columns), values, tuple(levels), inputs.row_numbers)

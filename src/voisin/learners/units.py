"""Which rows must stay together, or in order, whenever a study or a learner splits its rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.metrics.outcome import of_rows
from voisin.recipe.inputs import Rows

# A numeric target is stratified by its tenths.
_NUMERIC_STRATA = 10
# Steps of the golden ratio spread any first few choices evenly.
_GOLDEN = 0.6180339887498949
# A small table gets fewer strata, so that each has this many units to shuffle.
_UNITS_PER_STRATUM = 4
# Whole groups or dates may miss a size that was asked for by this factor.
SIZE_SLACK = 1.5


@dataclass(frozen=True, eq=False)
class Units:
    """What is drawn as a whole: rows, groups of rows, or moments in time."""

    # By row: its unit, counted from 0, in time order if ``ordered``; and its class number or target.
    of_row: Rows
    y: NDArray[Any]
    numeric: bool
    grouped: bool = False
    ordered: bool = False
    # Whether the groups are rows with their copies, and none of the user's.
    copies: bool = False
    # By row, for a study in which some count more. No split depends on them.
    weights: NDArray[np.float64] | None = None

    @classmethod
    def of(
        cls, y: NDArray[Any], numeric: bool, keys: NDArray[Any] | None = None, ordered: bool = False
    ) -> Units:
        if keys is None:
            return cls(np.arange(len(y)), y, numeric)
        return cls(np.unique(keys, return_inverse=True)[1], y, numeric, not ordered, ordered)

    def __len__(self) -> int:
        return int(self.of_row.max()) + 1

    def take(self, rows: Rows) -> Units:
        keys = self.of_row[rows] if self.grouped or self.ordered else None
        units = Units.of(self.y[rows], self.numeric, keys, self.ordered)
        return replace(units, copies=self.copies, weights=of_rows(self.weights, rows))

    def dealt(self, rng: np.random.Generator) -> Rows:
        """Each row's unit's place in a list by stratum, shuffled within strata.

        Any evenly spaced choice of places is then a stratified sample.
        """
        count = len(self)
        if self.numeric:
            means = np.bincount(self.of_row, self.y) / np.bincount(self.of_row)
            bins = min(_NUMERIC_STRATA, max(1, count // _UNITS_PER_STRATUM))
            strata = np.searchsorted(np.sort(means)[np.arange(1, bins) * count // bins], means, "right")
        else:
            # A group counts for the rarest class in it, which most needs spreading.
            rarity = np.argsort(np.argsort(np.bincount(self.y), kind="stable"))
            strata = np.full(count, len(rarity))
            np.minimum.at(strata, self.of_row, rarity[self.y])
        shuffled = rng.permutation(count)
        places = np.empty(count, np.intp)
        places[shuffled[np.argsort(strata[shuffled].astype(np.int16), kind="stable")]] = np.arange(count)
        return places[self.of_row]

    def fold_numbers(self, count: int, rng: np.random.Generator) -> Rows:
        """Each row's fold, from 0 to ``count - 1``. With fewer units than that, some folds are empty.

        Folds are stratified and keep groups whole or, if ``ordered``, are periods with the latest last.
        """
        return self.of_row * count // len(self) if self.ordered else self.dealt(rng) % count

    def set_aside(self, size: int, rng: np.random.Generator) -> NDArray[np.bool_]:
        """Marks about ``size`` rows: the latest, or else a stratified sample. Neither side is empty."""
        count, rows = len(self), len(self.of_row)
        if self.ordered:
            cut = np.partition(self.of_row, rows - size)[rows - size]
            return np.asarray(self.of_row >= max(1, cut))
        if self.grouped:
            places = self.dealt(rng)
            return _groups_filling(np.bincount(places), size, rng)[places]
        wanted, chosen = min(count - 1, size), np.zeros(count, bool)
        chosen[((np.arange(wanted) + rng.random()) * count / wanted).astype(np.intp)] = True
        return chosen[self.dealt(rng)]


def _groups_filling(sizes: Rows, rows: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Which groups to hold out, for about so many rows."""
    order = np.argsort((np.arange(len(sizes)) * _GOLDEN + rng.random()) % 1)
    chosen, left = np.zeros(len(sizes), bool), rows
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if size < SIZE_SLACK * left:
            chosen[group], left = True, left - size
    if chosen.all() or not chosen.any():
        chosen = np.arange(len(sizes)) == order[sizes[order].argmin()]
    return chosen

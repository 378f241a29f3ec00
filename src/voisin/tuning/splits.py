"""How rows are set aside for the test and split for validation: the Design of a study."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.learners.learner import Rows, Split
from voisin.locale import Language, Message, msg, render
from voisin.notices import Notice

# Above these, the splits alone would take gigabytes.
MOST_SPLITS = 10_000
MOST_SPLIT_ROWS = 500_000_000

_NUMERIC_STRATA = 10

Kind = Literal["folds", "holdout", "leave-one-out", "splitter"]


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
        return replace(Units.of(self.y[rows], self.numeric, keys, self.ordered), copies=self.copies)

    def dealt(self, rng: np.random.Generator) -> Rows:
        """Each row's unit's place in a list by stratum, shuffled within strata.

        Any evenly spaced choice of places is then a stratified sample.
        """
        count = len(self)
        if self.numeric:
            means = np.bincount(self.of_row, self.y) / np.bincount(self.of_row)
            bins = min(_NUMERIC_STRATA, max(1, count // 4))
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

    def hold_out(self, size: int, rng: np.random.Generator) -> Split:
        """About ``size`` rows: the latest, or else a stratified sample. Neither side is empty."""
        count, rows = len(self), len(self.of_row)
        if self.ordered:
            cut = np.partition(self.of_row, rows - size)[rows - size]
            return split_off(self.of_row >= max(1, cut))
        if self.grouped:
            places = self.dealt(rng)
            return split_off(_groups_filling(np.bincount(places), size, rng)[places])
        wanted, chosen = min(count - 1, size), np.zeros(count, bool)
        chosen[((np.arange(wanted) + rng.random()) * count / wanted).astype(np.intp)] = True
        return split_off(chosen[self.dealt(rng)])

    def folds(self, count: int, rng: np.random.Generator) -> list[Split]:
        if not self.ordered:
            fold_of = self.dealt(rng) % count
            return [split_off(fold_of == fold) for fold in range(count)]
        period = self.of_row * (count + 1) // len(self)
        return [
            Split(np.flatnonzero(period < fold), np.flatnonzero(period == fold))
            for fold in range(1, count + 1)
        ]


def _groups_filling(sizes: Rows, rows: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Which groups to hold out, for about so many rows."""
    # Steps of the golden ratio spread any first few choices evenly over the strata.
    order = np.argsort((np.arange(len(sizes)) * 0.6180339887498949 + rng.random()) % 1)
    chosen, left = np.zeros(len(sizes), bool), rows
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        if size < 1.5 * left:
            chosen[group], left = True, left - size
    if chosen.all() or not chosen.any():
        chosen = np.arange(len(sizes)) == order[sizes[order].argmin()]
    return chosen


def split_off(held_out: NDArray[np.bool_]) -> Split:
    return Split(np.flatnonzero(~held_out), np.flatnonzero(held_out))


def rows_for(size: Any, rows: int, option: str) -> int:
    """A share of the rows below 1, or a whole number of them."""
    # "100%" and "1,000" arrive as 1.0, and do not mean one row.
    limit = rows if isinstance(size, numbers.Integral) else 1
    valid = isinstance(size, numbers.Real) and not isinstance(size, bool) and 0 <= float(size) < limit
    if not valid:
        raise VoisinError(
            msg(
                "{option} is {value}. Give a share from 0 to below 1, or a number of rows below {rows}.",
                option=option,
                value=str(size),
                rows=rows,
            )
        )
    return int(size) if size >= 1 else max(round(size * rows), int(size > 0))


def from_splitter(splitter: Any, X: Any, y: Any, groups: Any) -> list[Split]:
    """The splits of a scikit-learn splitter, or of a list of (train, validation) pairs."""
    rows = len(y)
    if type(splitter).__name__ == "LeaveOneOut":
        return leave_one_out(rows)
    splits, stored = [], 0
    for pair in splitter.split(X, y, groups) if hasattr(splitter, "split") else splitter:
        train, validation = (_positions(part, rows) for part in pair)
        splits.append(Split(train, validation))
        stored += len(train) + len(validation)
        check_size(len(splits), stored)
    if not splits:
        raise VoisinError(msg("The splitter gave no split."))
    return splits


def leave_one_out(rows: int) -> list[Split]:
    everyone = np.arange(rows)
    return [Split(everyone, everyone, leave_out=True)]


def check_size(splits: int, stored: int) -> None:
    if splits > MOST_SPLITS or stored > MOST_SPLIT_ROWS:
        raise VoisinError(
            msg(
                "There are too many splits: the limit is {splits}, and {rows} rows over all of them. "
                "Use fewer folds or repeats.",
                splits=MOST_SPLITS,
                rows=MOST_SPLIT_ROWS,
            )
        )


def _positions(part: Any, rows: int) -> Rows:
    positions = np.asarray(part)
    if positions.dtype == bool and positions.shape == (rows,):
        positions = np.flatnonzero(positions)
    whole = positions.ndim == 1 and len(positions) and positions.dtype.kind in "iu"
    if not (whole and positions.min() >= 0 and positions.max() < rows):
        raise VoisinError(
            msg(
                "A split is empty, or names a row outside 0 to {last}. "
                "Splits count only the rows that remain after the test rows are set aside.",
                last=rows - 1,
            )
        )
    return np.array(positions, np.intp)


@dataclass(frozen=True, eq=False)
class Design:
    # Positions among the usable rows. The final model is fitted on ``train``.
    train: Rows
    test: Rows
    # Positions within ``train``.
    splits: list[Split]
    kind: Kind
    repeats: int
    description: Message
    notices: tuple[Notice, ...] = ()
    # Whether the predictions of all the splits are scored together.
    pooled: bool = False

    @property
    def fewest_training_rows(self) -> int:
        return min(split.n_train for split in self.splits)

    @property
    def validation_rows(self) -> int:
        """In one split, on average."""
        if self.kind == "leave-one-out" and self.splits[0].leave_out:
            return 1
        return round(sum(len(split.validation) for split in self.splits) / len(self.splits))

    def to_dict(self, lang: Language = "en") -> dict[str, Any]:
        return {
            "kind": self.kind,
            "description": render(self.description, lang),
            "train_rows": len(self.train),
            "test_rows": len(self.test),
            "splits": len(self.train) if self.splits[0].leave_out else len(self.splits),
            "repeats": self.repeats,
            "validation_rows": self.validation_rows,
        }

"""Draws the Design that the options of validation ask for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.errors import VoisinError
from voisin.learners.learner import Split
from voisin.locale import Message, msg, plural
from voisin.notices import Notice
from voisin.tuning.splits import Design, Kind, Units, check_size, from_splitter, leave_one_out, rows_for

_FOLDS = 10
_TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.2
# Beyond this many training rows, a sample of validation rows tells the candidates apart well enough.
_LARGE_TABLE = 50_000
_SAMPLED_FOLDS, _SAMPLED_ROWS = 3, 7_000
# The sample grows until each fold can expect this many rows of the rarest class.
_SAMPLED_RARE_ROWS = 100


@dataclass(frozen=True)
class Protocol:
    test_size: float | None = None
    # A number of folds, "loo", "holdout", a scikit-learn splitter, or pairs of row positions.
    cv: Any = None
    validation_size: float | None = None
    repeats: int = 1
    seed: int = 0

    @property
    def has_splitter(self) -> bool:
        return not (self.cv is None or isinstance(self.cv, str | float | int | np.integer))

    def set_aside(self, units: Units) -> Split:
        """The test rows, as the validation side of a split."""
        rows = len(units.of_row)
        size = self._test_rows(rows)
        if size == 0:
            return Split(np.arange(rows), np.arange(0))
        _check_units(units)
        return units.hold_out(size, np.random.default_rng([self.seed, 0]))

    def _test_rows(self, rows: int) -> int:
        if self.test_size is None:
            return round(_TEST_SHARE * rows)
        return rows_for(self.test_size, rows, "--test-size")

    def design(self, everyone: Units, aside: Split, X: Callable[[], Any]) -> Design:
        """``X`` gives the training rows, for a splitter that looks at them."""
        units, rng = everyone.take(aside.train), np.random.default_rng([self.seed, 1])
        _check_units(units)
        kind, rows = self._kind(units), len(aside.train)
        notices = self._resized(everyone, len(aside.validation))
        check_size(self.repeats, self.repeats * rows)
        pooled = False
        if kind == "holdout":
            size = self._validation_rows(len(everyone.of_row), rows)
            splits = [units.hold_out(size, rng) for _ in range(self.repeats)]
            description = plural("{n} holdout", "{n} holdouts", self.repeats)
        elif kind == "splitter":
            splits = self._from_splitter(units, X())
            description = plural("{n} split given by the user", "{n} splits given by the user", len(splits))
            if splits[0].leave_out:
                kind, description = "leave-one-out", msg("leave-one-out")
        elif kind == "leave-one-out" and not units.grouped:
            splits, description = leave_one_out(rows), msg("leave-one-out")
        else:
            folds = len(units) if kind == "leave-one-out" else self._folds(units, notices)
            splits, description = self._cross_validation(units, folds, rng, notices)
            # Repeats are asked for to see the spread between splits, and only groups make them give it up.
            poolable = units.grouped or (self.repeats == 1 and not units.ordered)
            pooled = kind == "leave-one-out" or (poolable and any(_uniform(split, units) for split in splits))
        if units.copies:
            description = msg("{protocol}, with copies kept together", protocol=description)
        elif units.grouped and kind != "splitter":
            description = msg("{protocol}, with groups kept whole", protocol=description)
        if units.ordered:
            description = msg("{protocol}, always training on the past", protocol=description)
        if pooled:
            description = msg("{protocol}, scored as a whole", protocol=description)
        return Design(
            aside.train, aside.validation, splits, kind, self.repeats, description, tuple(notices), pooled
        )

    def _resized(self, everyone: Units, tested: int) -> list[Notice]:
        asked = self._test_rows(len(everyone.of_row))
        if not (everyone.grouped or everyone.ordered) or asked / 1.5 <= tested <= asked * 1.5:
            return []
        text = msg(
            "The test has {tested} rows and not {asked}, since groups and dates are kept whole.",
            tested=tested,
            asked=asked,
        )
        return [Notice("test-resized", text)]

    def _validation_rows(self, total: int, rows: int) -> int:
        """``rows`` of the ``total`` remain after the test."""
        if self.validation_size is None:
            return min(rows_for(_VALIDATION_SHARE, total, "--validation-size"), rows - 1)
        size = rows_for(self.validation_size, total, "--validation-size")
        if not 0 < size < rows:
            raise VoisinError(
                msg(
                    "--validation-size gives {size} rows, and {rows} remain after the test. "
                    "Leave some to validate and some to train.",
                    size=size,
                    rows=rows,
                )
            )
        return size

    def _cross_validation(
        self, units: Units, folds: int, rng: np.random.Generator, notices: list[Notice]
    ) -> tuple[list[Split], Message]:
        rows = len(units.of_row)
        check_size(folds * self.repeats, folds * self.repeats * rows)
        splits = [split for _ in range(self.repeats) for split in units.folds(folds, rng)]
        description = msg("{folds}-fold cross-validation", folds=folds)
        if self.repeats > 1:
            return splits, msg("{protocol}, repeated {n} times", protocol=description, n=self.repeats)
        if self.cv is None and rows > _LARGE_TABLE and folds > _SAMPLED_FOLDS:
            splits = _sampled(splits, units, rng, notices)
            return splits, msg("{used} folds out of {folds}", used=len(splits), folds=folds)
        return splits, description

    def _kind(self, units: Units) -> Kind:
        cv = "holdout" if self.cv is None and self.validation_size is not None else self.cv
        names: dict[str, Kind] = {"loo": "leave-one-out", "loocv": "leave-one-out", "holdout": "holdout"}
        kind: Kind | None = "splitter" if self.has_splitter else "folds"
        if isinstance(cv, str | float):
            kind = names.get(str(cv).casefold())
        if kind is None or (kind == "folds" and cv is not None and int(cv) < 2):
            raise VoisinError(
                msg('--cv is {value}. Give a number of folds from 2, "loo" or "holdout".', value=str(cv))
            )
        if not (isinstance(self.repeats, int | np.integer) and self.repeats >= 1):
            raise VoisinError(
                msg("--repeats is {value}. Give a whole number from 1.", value=repr(self.repeats))
            )
        if self.repeats > 1 and (units.ordered or kind not in ("folds", "holdout")):
            raise VoisinError(
                msg("These splits are not random, so they cannot be repeated. Remove --repeats.")
            )
        if self.validation_size is not None and kind != "holdout":
            raise VoisinError(msg("--validation-size goes with --cv holdout. Remove one of the two options."))
        if type(cv).__name__ == "TimeSeriesSplit" and self.test_size != 0:
            raise VoisinError(
                msg(
                    "TimeSeriesSplit validates on later rows, but the test rows would be drawn at random. "
                    "Give time=COLUMN in its place, or test_size=0."
                )
            )
        if units.ordered and kind not in ("folds", "holdout"):
            raise VoisinError(msg('With --time, --cv must be a number of folds or "holdout".'))
        return kind

    def _folds(self, units: Units, notices: list[Notice]) -> int:
        most = len(units) - units.ordered
        if self.cv is None and most < _FOLDS:
            notices.append(Notice("folds-cut", msg("The data allow only {folds} folds.", folds=most)))
        if self.cv is not None and self.cv > most:
            raise VoisinError(
                msg(
                    "--cv is {folds}, but the data allow only {most} folds. Use fewer.",
                    folds=self.cv,
                    most=most,
                )
            )
        return min(most, _FOLDS) if self.cv is None else int(self.cv)

    def _from_splitter(self, units: Units, X: Any) -> list[Split]:
        try:
            splits = from_splitter(self.cv, X, units.y, units.of_row if units.grouped else None)
        except VoisinError:
            raise
        except (ValueError, TypeError) as error:
            raise VoisinError(
                msg("The splitter cannot split these rows: {reason}", reason=str(error))
            ) from error
        for split in splits:
            trains = np.zeros(len(units), bool)
            trains[units.of_row[split.train]] = True
            leaks = units.grouped if split.leave_out else trains[units.of_row[split.validation]].any()
            if leaks:
                raise VoisinError(
                    msg(
                        "A split has one row or group in both training and validation, "
                        "which would flatter the scores."
                    )
                )
        return splits


def _uniform(split: Split, units: Units) -> bool:
    """A fold of one class has no ROC curve, and an average precision of 1 whatever the model."""
    return bool(np.ptp(units.y[split.validation]) == 0)


def _sampled(
    splits: list[Split], units: Units, rng: np.random.Generator, notices: list[Notice]
) -> list[Split]:
    """The last few folds, each with all its training rows and a sample of its validation rows."""
    size = _SAMPLED_ROWS
    if not units.numeric:
        counts = np.bincount(units.y)
        size = max(size, _SAMPLED_RARE_ROWS * len(units.y) // int(counts[counts > 0].min()))
        # A class that few groups or dates have may be in none of the last folds.
        splits = sorted(splits, key=lambda split: not _uniform(split, units))
    kept = [
        Split(split.train, np.sort(rng.permutation(split.validation)[:size]))
        for split in splits[-_SAMPLED_FOLDS:]
    ]
    text = msg(
        "The table is large, so validation scores a random sample of {rows} rows, in {folds} folds. "
        "To use every row, give --cv 10. The test uses all its rows.",
        rows=sum(len(split.validation) for split in kept),
        folds=len(kept),
    )
    notices.append(Notice("validation-sampled", text))
    return kept


def _check_units(units: Units) -> None:
    if len(units) < 2:
        raise VoisinError(
            msg(
                "Too few rows, groups or dates remain to both train and validate. "
                "Give more data, or use --test-size 0."
            )
        )

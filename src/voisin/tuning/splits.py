"""How rows are set aside for the test and split for validation: the Design of a study."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.learners.learner import Rows, Split
from voisin.learners.units import SIZE_SLACK, Units
from voisin.locale import Language, Message, msg, plural, render
from voisin.notices import Notice

# Above these, the splits alone would take gigabytes.
_MOST_SPLITS, _MOST_SPLIT_ROWS = 10_000, 500_000_000

# Under "internal" a learner validates itself, and the study makes no split.
Kind = Literal["folds", "holdout", "leave-one-out", "splitter", "internal", "none"]
_KINDS: dict[str, Kind] = {
    "loo": "leave-one-out",
    "loocv": "leave-one-out",
    "holdout": "holdout",
    "none": "none",
}

# The usual choices of the textbooks.
_FOLDS, _TEST_SHARE, _VALIDATION_SHARE = 10, 0.2, 0.2
# Under --cv none, a table of fewer rows is an exercise to work by hand, and all its rows train.
_FEWEST_TESTED = 20
# For a learner whose every fit is a search of its own.
_FOLDS_OF_COSTLY = 5
# Beyond this many training rows, a sample of validation rows tells the candidates apart well enough.
_LARGE_TABLE = 50_000
# 21,000 rows in all give an accuracy to within about 0.7 points.
_SAMPLED_FOLDS, _SAMPLED_ROWS = 3, 7_000
# The sample grows until each fold can expect this many rows of the rarest class.
_SAMPLED_RARE_ROWS = 100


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
    # With no split here, how many rows were scored by other means.
    scored_rows: int = 0

    @property
    def training_rows(self) -> int:
        return len(self.train)

    @property
    def split_count(self) -> int:
        return len(self.train) if self.splits and self.splits[0].leave_out else len(self.splits)

    @property
    def fewest_training_rows(self) -> int:
        return min((split.n_train for split in self.splits), default=self.training_rows)

    @property
    def validation_rows(self) -> int:
        """In one split, on average."""
        if not self.splits:
            return self.scored_rows
        return round(sum(len(split.validation) for split in self.splits) / self.split_count)

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "description": render(self.description, lang),
            "train_rows": self.training_rows,
            "test_rows": len(self.test),
            "splits": self.split_count,
            "repeats": self.repeats,
            "validation_rows": self.validation_rows,
        }


@dataclass(frozen=True)
class Protocol:
    test_size: float | None = None
    # A number of folds, "loo", "holdout", "none", a scikit-learn splitter, or pairs of row positions.
    cv: Any = None
    validation_size: float | None = None
    repeats: int = 1
    seed: int = 0
    # "r" or "r-rounding", for the test rows and the holdouts that R would draw.
    sampler: str | None = None

    @property
    def has_splitter(self) -> bool:
        return not (self.cv is None or isinstance(self.cv, str | float | int | np.integer))

    @property
    def unvalidated(self) -> bool:
        return isinstance(self.cv, str) and self.cv.casefold() == "none"

    def set_aside(self, units: Units) -> Split:
        """The test rows, as the validation side of a split."""
        rows = len(units.of_row)
        size = self._test_rows(rows)
        if size == 0:
            return Split(np.arange(rows), np.arange(0))
        _check_units(units)
        if self.sampler is not None:
            return self._as_r_draws(rows, size, self.seed)
        return hold_out(units, size, np.random.default_rng([self.seed, 0]))

    def _as_r_draws(self, rows: int, size: int, seed: int) -> Split:
        """``set.seed(seed); train <- sample(1:rows, rows - size)``."""
        from voisin.tuning.kernels.r_sampler import sample

        held_out = np.ones(rows, bool)
        held_out[sample(rows, rows - size, seed, "Rejection" if self.sampler == "r" else "Rounding")] = False
        return split_off(held_out)

    def _rows_for(self, size: Any, rows: int, option: str) -> int:
        """R rounds the number of training rows down."""
        count = rows_for(size, rows, option)
        return count if self.sampler is None or size >= 1 else math.ceil(round(size * rows, 6))

    def _test_rows(self, rows: int) -> int:
        if self.test_size is None and self.unvalidated and rows < _FEWEST_TESTED:
            return 0
        if self.test_size is None and self.sampler is None:
            return round(_TEST_SHARE * rows)
        size = _TEST_SHARE if self.test_size is None else self.test_size
        return min(self._rows_for(size, rows, "--test-size"), rows - (self.sampler is not None))

    def design(
        self, everyone: Units, aside: Split, X: Any = None, self_validating: bool = False, alone: bool = False
    ) -> Design:
        """``X`` has the rows, for a splitter that looks at them.

        ``self_validating`` says that some learner validates itself, and ``alone`` that it has no rival.
        """
        units, rng = everyone.take(aside.train), np.random.default_rng([self.seed, 1])
        kind, rows = self._kind(units), len(aside.train)
        unasked = self.cv is None and kind == "folds" and self.repeats == 1
        if self_validating and alone and unasked and len(aside.validation):
            kind = "internal"
        if self.sampler is not None and kind != "holdout" and not self._test_rows(len(everyone.of_row)):
            raise VoisinError(
                msg("--sampler draws test rows and holdouts, and there is neither. Add --cv holdout.")
            )
        if kind != "none":
            _check_units(units)
        notices = self._resized(everyone, len(aside.validation))
        check_size(self.repeats, self.repeats * rows)
        pooled = False
        splits: list[Split] = []
        if kind == "none":
            return Design(aside.train, aside.validation, [], kind, 1, msg("none"), tuple(notices))
        if kind == "internal":
            description = msg("within the fit")
        elif kind == "holdout":
            size = self._validation_rows(len(everyone.of_row), rows)
            description = plural("{n} holdout", "{n} holdouts", self.repeats)
            if self.sampler is None:
                splits = [hold_out(units, size, rng) for _ in range(self.repeats)]
            else:
                # The test, if there is one, took the first seed.
                first = self.seed + (self._test_rows(len(everyone.of_row)) > 0)
                splits = [self._as_r_draws(rows, size, first + i) for i in range(self.repeats)]
                description = msg("{protocol}, with R's sampler", protocol=description)
        elif kind == "splitter":
            splits = self._from_splitter(units, X[aside.train])
            description = plural("{n} split given by the user", "{n} splits given by the user", len(splits))
            if splits[0].leave_out:
                kind, description = "leave-one-out", msg("leave-one-out")
        elif kind == "leave-one-out" and not units.grouped:
            splits, description = leave_one_out(rows), msg("leave-one-out")
        else:
            usual = _FOLDS_OF_COSTLY if self_validating else _FOLDS
            folds = len(units) if kind == "leave-one-out" else self._folds(units, usual, notices)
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
        near = asked / SIZE_SLACK <= tested <= asked * SIZE_SLACK
        if near or not asked or not (everyone.grouped or everyone.ordered):
            return []
        text = plural(
            "The test has {n} row and not {asked}, since groups and dates are kept whole.",
            "The test has {n} rows and not {asked}, since groups and dates are kept whole.",
            tested,
            asked=asked,
        )
        return [Notice("test-resized", text)]

    def _validation_rows(self, total: int, rows: int) -> int:
        """``rows`` of the ``total`` remain after the test."""
        if self.validation_size is None:
            return min(self._rows_for(_VALIDATION_SHARE, total, "--validation-size"), rows - 1)
        size = self._rows_for(self.validation_size, total, "--validation-size")
        if not 0 < size < rows:
            raise VoisinError(
                plural(
                    "--validation-size gives {n} row, and {rows} remain after the test. Leave some to "
                    "validate and some to train.",
                    "--validation-size gives {n} rows, and {rows} remain after the test. Leave some to "
                    "validate and some to train.",
                    size,
                    rows=rows,
                )
            )
        return size

    def _cross_validation(
        self, units: Units, folds: int, rng: np.random.Generator, notices: list[Notice]
    ) -> tuple[list[Split], Message]:
        rows = len(units.of_row)
        check_size(folds * self.repeats, folds * self.repeats * rows)
        splits = [split for _ in range(self.repeats) for split in fold_splits(units, folds, rng)]
        description = msg("{folds}-fold cross-validation", folds=folds)
        if self.repeats > 1:
            return splits, msg("{protocol}, repeated {n} times", protocol=description, n=self.repeats)
        if self.cv is None and rows > _LARGE_TABLE and folds > _SAMPLED_FOLDS:
            splits = _sampled(splits, units, rng, notices)
            return splits, plural(
                "{n} fold out of {folds}", "{n} folds out of {folds}", len(splits), folds=folds
            )
        return splits, description

    def _kind(self, units: Units) -> Kind:
        cv = "holdout" if self.cv is None and self.validation_size is not None else self.cv
        kind: Kind | None = "splitter" if self.has_splitter else "folds"
        if isinstance(cv, str | float):
            kind = _KINDS.get(str(cv).casefold())
        if kind is None or (kind == "folds" and cv is not None and int(cv) < 2):
            raise VoisinError(
                msg(
                    '--cv is {value}. Give a number of folds from 2, "loo", "holdout" or "none".',
                    value=str(cv),
                )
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
        if units.ordered and kind not in ("folds", "holdout", "none"):
            raise VoisinError(msg('With --time, --cv must be a number of folds, "holdout" or "none".'))
        return kind

    def _folds(self, units: Units, usual: int, notices: list[Notice]) -> int:
        most = len(units) - units.ordered
        if self.cv is None and most < usual:
            text = plural("The data allow only {n} fold.", "The data allow only {n} folds.", most)
            notices.append(Notice("folds-cut", text))
        if self.cv is not None and self.cv > most:
            raise VoisinError(
                plural(
                    "--cv is {folds}, but the data allow only {n} fold. Use fewer, or --cv holdout.",
                    "--cv is {folds}, but the data allow only {n} folds. Use fewer, or --cv holdout.",
                    most,
                    folds=self.cv,
                )
            )
        return min(most, usual) if self.cv is None else int(self.cv)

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


def hold_out(units: Units, size: int, rng: np.random.Generator) -> Split:
    return split_off(units.set_aside(size, rng))


def fold_splits(units: Units, count: int, rng: np.random.Generator) -> list[Split]:
    if not units.ordered:
        fold_of = units.fold_numbers(count, rng)
        return [split_off(fold_of == fold) for fold in range(count)]
    # The first period has no past, so it only trains.
    period = units.fold_numbers(count + 1, rng)
    return [
        Split(np.flatnonzero(period < fold), np.flatnonzero(period == fold)) for fold in range(1, count + 1)
    ]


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
    if splits > _MOST_SPLITS or stored > _MOST_SPLIT_ROWS:
        raise VoisinError(
            msg(
                "There are too many splits: the limit is {splits}, and {rows} rows over all of them. "
                "Use fewer folds or repeats.",
                splits=_MOST_SPLITS,
                rows=_MOST_SPLIT_ROWS,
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
                "Give more data, or fit without either: --test-size 0 --cv none."
            )
        )

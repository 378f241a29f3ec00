"""The encoder of a date as the time elapsed, and as its place in the day, the week, the month and the year.

A place is a whole number, such as the minute of the day, and a table gives the matrix columns of each place:
a number for trees, a point on a circle for a distance, and levels for a linear model or naive Bayes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin.document.blocks import joined
from voisin.locale import Message, msg
from voisin.recipe.encoder import Encoder, Supervision, TrainingPart, Writer, coded_answers
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.legend import Coding, Feature
from voisin.recipe.numeric import DateEncoder, Scaling
from voisin.recipe.state import expect

_MINUTES = 1440
# The years 1 to 9999, as days since 1970.
FIRST_DAY, LAST_DAY = -719_162, 2_932_897
# A shorter table is an exercise, whose dates are counted in days.
_FEWEST_ROWS = 30
# Each level of a cycle is one more coefficient to estimate.
_ROWS_PER_LEVEL = 5
# A distance weighs all its columns alike, so it takes a cycle only if chance this rarely explains its effect.
_CHANCE = 0.01


class Cycle(NamedTuple):
    title: Message
    # From days since 1970 to places, counted from 0.
    place: Callable[[Any], Any]
    # By place: the number that the user reads, and the level that it falls in.
    numbers: NDArray[Any]
    levels: Rows
    # The days that the training dates must span, and the widest usual gap between two of them.
    shortest_span: float
    widest_gap: float


def _minutes(days: Floats) -> Any:
    # Days are floats, in which 09:00 may fall a little short of its minute.
    seconds = np.rint(np.fmin(np.fmax(days, FIRST_DAY), LAST_DAY) * (60 * _MINUTES))
    return seconds.astype(np.int64) // 60


def _weekday(days: Floats) -> Any:
    # 1970 began on a Thursday.
    return (_minutes(days) // _MINUTES + 3) % 7


def _whole(days: Floats, unit: str, since: str = "") -> Any:
    """The whole days, months or years since the start of the month or the year, or else since 1970."""
    dates = (_minutes(days) // _MINUTES).astype("M8[D]").astype(f"M8[{unit}]")
    return (dates - dates.astype(f"M8[{since}]") if since else dates).astype(np.intp)


# The functions of --derive. A week belongs to the year of its Thursday.
DATE_PARTS: dict[str, Callable[[Floats], Any]] = {
    "year": lambda days: _whole(days, "Y") + 1970,
    "quarter": lambda days: _whole(days, "M", "Y") // 3 + 1,
    "month": lambda days: _whole(days, "M", "Y") + 1,
    "week": lambda days: _whole(days + 3 - _weekday(days), "D", "Y") // 7 + 1,
    "day": lambda days: _whole(days, "D", "M") + 1,
    "doy": lambda days: _whole(days, "D", "Y") + 1,
    "dow": lambda days: (_weekday(days) + 1) % 7,
    "isodow": lambda days: _weekday(days) + 1,
    "hour": lambda days: _minutes(days) // 60 % 24,
    "minute": lambda days: _minutes(days) % 60,
}

_CLOCK, _WEEK, _MONTH = np.arange(_MINUTES), np.arange(1, 8), np.arange(1, 32)
_MONTH_OF_DAY = DATE_PARTS["month"](np.arange(366.0).clip(max=364))

# By the name that matrix columns and model files give them. A cycle is seen twice before it is believed,
# except the year, since many tables hold just one.
CYCLES = {
    "hour": Cycle(msg("hour"), lambda days: _minutes(days) % _MINUTES, _CLOCK / 60, _CLOCK // 60, 2, np.inf),
    "weekday": Cycle(msg("weekday (Monday is 1)"), _weekday, _WEEK, _WEEK, 13, 6),
    "day of month": Cycle(
        msg("day of the month"), lambda days: _whole(days, "D", "M"), _MONTH, _MONTH, 60, 16
    ),
    "season": Cycle(
        msg("season"), lambda days: _whole(days, "D", "Y"), np.arange(1, 367), _MONTH_OF_DAY, 330, 184
    ),
}
# What a season's number and its level are.
_SEASON = {"numbers": "day of year", "levels": "month"}


@dataclass(frozen=True, eq=False)
class CalendarEncoder(Encoder):
    title = msg("date")

    elapsed: DateEncoder
    # The cycles in use, each with its levels in training.
    cycles: dict[str, tuple[int, ...]]

    @classmethod
    def learn(cls, part: TrainingPart, column: int) -> Self:
        (elapsed,) = Scaling.learn(DateEncoder, part, np.array([column])).encoders()
        assert isinstance(elapsed, DateEncoder)
        return cls(elapsed.source, part.coding, elapsed, dict(_supported(part, column)))

    def key(self) -> Hashable:
        return self._scaling(0).key(), tuple(self.cycles.items())

    @property
    def width(self) -> int:
        return 1 + sum(table.shape[1] for table in self._tables.values())

    def apply(self, inputs: Inputs, column: int, start: int) -> Writer:
        (write_elapsed,) = self._scaling(column).apply(inputs, np.array([start]))

        def write(rows: Rows, out: Floats) -> None:
            write_elapsed(rows, out)
            days, end = inputs.values[rows, column], start + 1
            for name, table in self._tables.items():
                places = np.where(np.isnan(days), -1, CYCLES[name].place(days))
                out[:, end : end + table.shape[1]] = table[places]
                end += table.shape[1]

        return write

    def usual_range(self) -> tuple[float, float]:
        return self.elapsed.usual_range()

    def features(self) -> list[Feature]:
        source, form, features = self.source.name, _form(self.coding), self.elapsed.features()
        for cycle, levels in self.cycles.items():
            word = _SEASON.get(form, cycle) if cycle == "season" else cycle
            name = f"{source} ({word})"
            if form == "numbers":
                features.append(Feature(name, source))
            elif form == "circles":
                features += [
                    Feature(f"{source} ({word}, {wave})", source, "effect") for wave in ("cos", "sin")
                ]
            elif self.coding.categories == "codes":
                features.append(Feature(name, source, "codes", levels))
            else:
                features += [Feature(f"{name}={level}", source, "indicator") for level in levels[1:]]
        return features

    def describe(self) -> list[Message]:
        if not self.cycles:
            return self.elapsed.describe()
        parts = joined([CYCLES[name].title for name in self.cycles], ", ")
        said = {
            "numbers": msg("also gives {parts}", parts=parts),
            "circles": msg("also gives {parts}, each on a circle", parts=parts),
            "levels": msg("also gives {parts}, each as a category", parts=parts),
        }
        return [*self.elapsed.describe(), said[_form(self.coding)]]

    def describe_missing(self, count: int) -> Message:
        return self.elapsed.describe_missing(count)

    def state(self) -> dict[str, Any]:
        return self.elapsed.state() | {"cycles": {name: list(seen) for name, seen in self.cycles.items()}}

    @classmethod
    def restore(cls, source: Source, coding: Coding, state: dict[str, Any]) -> Self:
        saved = state["cycles"]
        expect(isinstance(saved, dict) and saved.keys() <= CYCLES.keys(), "the parts of a date")
        for name, seen in saved.items():
            expect(seen and seen == np.intersect1d(CYCLES[name].levels, seen).tolist(), "the parts of a date")
        cycles = {name: tuple(saved[name]) for name in CYCLES if name in saved}
        return cls(source, coding, DateEncoder.restore(source, coding, state), cycles)

    def _scaling(self, column: int) -> Scaling:
        return Scaling.of(np.array([column]), [self.elapsed])

    @cached_property
    def _tables(self) -> dict[str, Floats]:
        return {name: self._table(CYCLES[name], np.array(seen)) for name, seen in self.cycles.items()}

    def _table(self, cycle: Cycle, seen: Rows) -> Floats:
        """The matrix columns of each place, and last those of a missing cell."""
        form = _form(self.coding)
        if form == "numbers":
            return np.append(cycle.numbers, np.nan)[:, np.newaxis]
        if form == "circles":
            angles = 2 * np.pi * np.arange(len(cycle.numbers)) / len(cycle.numbers)
            # Rounded, since machines differ in a sine's last digit. Each has the spread of a scaled number.
            circle = np.round([np.cos(angles), np.sin(angles)], 6).T * (np.sqrt(2) * self.coding.spread)
            return np.vstack([circle, np.zeros(2)])
        matches = np.append(cycle.levels, -1)[:, np.newaxis] == seen
        known = matches.any(axis=1, keepdims=True)
        if self.coding.categories == "codes":
            return np.where(known, matches.argmax(axis=1, keepdims=True), np.nan)
        return np.where(known, matches[:, 1:], 1 / len(seen))


def _form(coding: Coding) -> str:
    if coding.measures_distances:
        return "circles"
    return "levels" if coding.categories == "contrast" or coding.cycle_levels else "numbers"


def _supported(part: TrainingPart, column: int) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The cycles that vary in the training rows, and that those rows are enough to learn."""
    rows = part.rows[~np.isnan(part.inputs.values[part.rows, column])]
    days, form = part.inputs.values[rows, column], _form(part.coding)
    gaps = np.diff(np.unique(days))
    if len(rows) < _FEWEST_ROWS or not len(gaps):
        return
    for name, cycle in CYCLES.items():
        if gaps.sum() < cycle.shortest_span or np.median(gaps) > cycle.widest_gap:
            continue
        levels = cycle.levels[cycle.place(days)]
        seen = np.flatnonzero(np.bincount(levels))
        if len(seen) < 2 or (form == "levels" and len(rows) < _ROWS_PER_LEVEL * len(seen)):
            continue
        # Thirty coefficients or two more axes cost more than the day of the month usually brings.
        doubted = form == "circles" or (form == "levels" and name == "day of month")
        if not doubted or part.target is None or _differ(levels, part.target, rows):
            yield name, tuple(seen.tolist())


def _differ(levels: Rows, target: Supervision, rows: Rows) -> bool:
    """Whether the levels' means differ beyond chance for any of the answers, by Fisher's test."""
    answers = coded_answers(target.y[rows], target.numeric)
    counts, centred = np.bincount(levels), answers - answers.mean(axis=0)
    sums = np.array([np.bincount(levels, answer) for answer in centred.T])
    between, groups = (sums**2 / np.maximum(counts, 1)).sum(axis=1), np.count_nonzero(counts)
    within = np.maximum(np.square(centred).sum(axis=0) - between, 1e-12)
    ratios = between * (len(levels) - groups) / (within * (groups - 1))
    return bool((special.fdtrc(groups - 1, len(levels) - groups, ratios) < _CHANCE / len(ratios)).any())

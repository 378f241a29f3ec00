"""Finds the order in time of a table's rows, when the user has given none with --time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from voisin.recipe.columns import names_a_birth, names_a_time, readable
from voisin.recipe.inputs import Floats

if TYPE_CHECKING:
    from voisin.study.result import Study

_FEWEST_ROWS = 50
# The factors of a designed experiment also cycle through the file, but take few values.
_FEWEST_VALUES = 30
# A series shows in any stretch of the file.
_ROWS_READ = 20_000
# Seconds since 1970, from 1980 to 2100. Milliseconds and finer units are a power of 1,000 more.
_UNIX_TIMES = 3e8, 4.1e9
# A column is sorted, as a whole or in runs, when this share of its steps go one way.
_SORTED = 0.9
# In a series, rows this far apart differ at least twice as much, in squares, as rows that follow each other.
_LAG, _GROWTH = 10, 2
# The target's successive squared differences, as a share of what any two rows would give, are below this.
_PERSISTENT = 0.7


@dataclass(frozen=True, eq=False)
class TimeOrder:
    # None for the order of the file.
    column: str | None
    # By usable row. NaN where the time is missing.
    times: Floats
    dates: bool = False


def find_time_order(study: Study) -> TimeOrder | None:
    """From a column of dates or of timestamps, used or not, or else from the order of a series."""
    if study.options.group is not None or study.options.time is not None:
        return None
    table, inputs = study.table, study.problem.inputs
    used = {source.name: position for position, source in enumerate(inputs.sources)}
    found = []
    for note in study.columns:
        if names_a_birth(note.name) or not (note.role == "date" or names_a_time(note.name)):
            continue
        if note.name in used:
            kind, times = note.role, inputs.values[:, used[note.name]]
        elif (column := readable(table, note.name)) is not None:
            kind, times = column.type.kind, column.values[table.positions(inputs.row_numbers)]
        else:
            continue
        if kind == "date" or (kind == "number" and _is_a_clock(times[~np.isnan(times)])):
            found.append(TimeOrder(note.name, times, kind == "date"))
    if found:
        return max(found, key=lambda order: (order.dates, _ascends(order.times)))
    return TimeOrder(None, np.arange(len(inputs), dtype=np.float64)) if _is_a_series(study) else None


def _is_a_clock(times: Floats) -> bool:
    """A number named "time" is as often a duration, which the file does not follow."""
    if len(times) < _FEWEST_ROWS or len(np.unique(times[:: 1 + len(times) // _ROWS_READ])) < _LAG:
        return False
    low, high = _UNIX_TIMES
    stamps = any(low * unit < times.min() and times.max() < high * unit for unit in (1, 1e3, 1e6, 1e9))
    return stamps or _ascends(times)


def _ascends(times: Floats) -> bool:
    return not (np.diff(times) < 0).any()


def _is_a_series(study: Study) -> bool:
    """Whether the target persists from row to row, while some predictor drifts."""
    inputs, y = study.problem.inputs, study.problem.y[-_ROWS_READ:]
    if len(y) < _FEWEST_ROWS:
        return False
    if study.classes:
        changes, shares = np.count_nonzero(np.diff(y)), np.bincount(y) / len(y)
        by_chance = len(y) * (1 - np.square(shares).sum())
        persists = np.count_nonzero(shares) <= changes < _PERSISTENT * by_chance
    else:
        ranks = _ranks(y)
        persists = not _is_sorted(y) and _roughness(ranks, 1) < _PERSISTENT * 2 * ranks.var()
    return bool(persists) and any(_drifts(inputs.values[-_ROWS_READ:, column]) for column in inputs.numeric)


def _drifts(values: Floats) -> bool:
    """Sorting by something else gives a column a slope, but leaves its noise the same at every lag."""
    values = values[~np.isnan(values)]
    moves = 2 * np.count_nonzero(np.diff(values)) > len(values) and len(np.unique(values)) >= _FEWEST_VALUES
    if not moves or _is_sorted(values):
        return False
    ranks = _ranks(values)
    return _GROWTH * _roughness(ranks, 1) < _roughness(ranks, _LAG)


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= _SORTED)


def _ranks(values: Floats) -> Floats:
    return np.searchsorted(np.sort(values), values).astype(np.float64)


def _roughness(values: Floats, lag: int) -> float:
    return float(np.square(values[lag:] - values[:-lag]).mean())

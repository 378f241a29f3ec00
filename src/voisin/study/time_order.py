"""Finds an order in time that the options do not mention, and widens intervals for later rows.

Random splits measure how a model fills gaps between known rows. Its errors on later ones may be far larger.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from voisin.learners.learner import Rows, Split
from voisin.learners.units import Units
from voisin.metrics.outcome import Floats, ranks_of
from voisin.recipe.columns import names_a_birth, names_a_clock, names_a_time, readable
from voisin.recipe.inputs import Source
from voisin.study.grids import quick_trees
from voisin.study.problem import Problem
from voisin.study.selection import Selection, coverage_step, fit
from voisin.study.testing import HeldOut
from voisin.tuning.tuner import Candidate

# On fewer, chance alone makes columns look sorted or smooth.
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
# Under this correlation with the target, a sort by it cannot make 50 rows or more seem to drift.
_FOLLOWS = 0.8
_FEWEST_DATES = 3

# Random splits are tried on so many training rows. This share of them is held out, twice.
_FEWEST_TRIED, _MOST_TRIED, _SHARE_HELD_OUT, _FEWEST_HELD_OUT = 200, 5_000, 0.2, 40
# Intervals need so many errors to reach a coverage of 99%.
_FEWEST_ERRORS = 100
# The coverage at which their errors are compared with those of validation.
_USUAL = 0.9


@dataclass(frozen=True, eq=False)
class TimeOrder:
    # None for the order of the file.
    column: str | None
    # By usable row. NaN where the time is missing.
    times: Floats
    dates: bool = False

    def units(self, problem: Problem) -> Units:
        """A row with no time counts as one of the earliest, and so is never held out."""
        return problem.units_by(np.fmax(self.times, -np.inf), ordered=True)


def find_time_order(problem: Problem) -> TimeOrder | None:
    """From a column of dates or of timestamps, used or not, or else from the order of a series."""
    table, inputs, options = problem.table, problem.inputs, problem.options
    if not (options.group is options.time is problem.test_table is None):
        return None
    used = {source.name: position for position, source in enumerate(inputs.sources)}
    found = []
    for name in (name for name in table.names if name != problem.target and not names_a_birth(name)):
        if name in used:
            source, times = inputs.sources[used[name]], inputs.values[:, used[name]]
        elif names_a_time(name) and (column := readable(table, name)) is not None:
            source, times = Source(name, column.type), column.values[table.positions(inputs.row_numbers)]
        else:
            continue
        known = times[~np.isnan(times)]
        # The date of an export is the same in every row, and orders none.
        if source.holds_dates and len(np.unique(known[:: 1 + len(known) // _ROWS_READ])) >= _FEWEST_DATES:
            found.append(TimeOrder(name, times, dates=True))
        elif source.holds_numbers and names_a_clock(name) and _is_a_clock(known):
            found.append(TimeOrder(name, times))
    best = max(found, key=lambda order: (_is_monotone(order.times), order.dates), default=None)
    # A series follows the order of its file, and not some other date that its rows happen to hold.
    if (best is None or not _is_monotone(best.times)) and _is_a_series(problem):
        return TimeOrder(None, np.arange(len(inputs), dtype=np.float64))
    return best


def for_later_rows(chosen: Selection, problem: Problem, order: TimeOrder) -> Selection:
    """With the intervals or sets of the latest training rows, if those are harder. No prediction changes."""
    options, train = problem.options, problem.design.train
    if options.classic or options.cv is not None or not order.dates or len(train) < _FEWEST_TRIED:
        return chosen
    moments, rng = order.units(problem), np.random.default_rng([options.seed, 4])
    if not _later_is_harder(problem, moments, rng):
        return chosen
    latest = _held_out(moments, train, rng, _FEWEST_ERRORS)
    if (trial := HeldOut.again(chosen, problem, latest)) is None:
        return chosen
    rows, made = np.searchsorted(train, latest.validation), trial.model.predict_matrix(trial.sample.X)
    step, misses = coverage_step(chosen.model, moments.take(train), rows, trial.sample.y, made)
    # A line may follow a trend that the quick trees cannot.
    if chosen.misses is not None and np.quantile(misses, _USUAL) <= np.quantile(chosen.misses, _USUAL):
        return chosen
    return replace(chosen, model=chosen.model.with_steps(step), widened=True)


def _later_is_harder(problem: Problem, moments: Units, rng: np.random.Generator) -> bool:
    """One quick fit tells, on training rows alone: it predicts the latest, and some among the others."""
    latest = _held_out(moments, np.sort(rng.permutation(problem.design.train)[:_MOST_TRIED]), rng)
    # A file that was gathered one class at a time has no period in which to tell them apart.
    if any(
        len(part) < _FEWEST_HELD_OUT or np.ptp(problem.y[part]) == 0
        for part in (latest.train, latest.validation)
    ):
        return False
    known = _held_out(problem.units, latest.train, rng)
    trees = Candidate("boosting", {}, quick_trees(problem.task))
    model, _ = fit(trees, problem, problem.inputs.take(known.train), problem.units.take(known.train))
    later, within = (HeldOut.of(model, problem, split) for split in (latest, known))
    return later.clearly_worse(within, problem.score)


def _held_out(units: Units, rows: Rows, rng: np.random.Generator, fewest: int = 0) -> Split:
    marks = units.take(rows).set_aside(max(fewest, round(_SHARE_HELD_OUT * len(rows))), rng)
    return Split(rows[~marks], rows[marks])


def _is_a_clock(times: Floats) -> bool:
    """A number named "time" is as often a duration, which the file does not follow."""
    if len(times) < _FEWEST_ROWS or len(np.unique(times[:: 1 + len(times) // _ROWS_READ])) < _LAG:
        return False
    low, high = _UNIX_TIMES
    stamps = any(low * unit < times.min() and times.max() < high * unit for unit in (1, 1e3, 1e6, 1e9))
    return stamps or _is_monotone(times)


def _is_monotone(times: Floats) -> bool:
    steps = np.diff(times)
    return not ((steps < 0).any() and (steps > 0).any())


def _is_a_series(problem: Problem) -> bool:
    """Whether the target persists from row to row, while some predictor drifts."""
    inputs, y = problem.inputs, problem.y[-_ROWS_READ:]
    if len(y) < _FEWEST_ROWS:
        return False
    if problem.classes:
        changes, shares = np.count_nonzero(np.diff(y)), np.bincount(y) / len(y)
        by_chance = len(y) * (1 - np.square(shares).sum())
        persists = np.count_nonzero(shares) <= changes < _PERSISTENT * by_chance
    else:
        ranks = ranks_of(y)
        persists = _roughness(ranks, 1) < _PERSISTENT * 2 * ranks.var()
    columns = zip(inputs.sources, inputs.values[-_ROWS_READ:].T, strict=True)
    drifting = (values for source, values in columns if source.has_order and _drifts(values))
    if not problem.classes and _is_sorted(y):
        # A trend, or a sort by the target. The sort would give a slope to the columns that follow the target.
        drifting = (values for values in drifting if not _follows(values, y))
    return bool(persists) and next(drifting, None) is not None


def _follows(values: Floats, y: Floats) -> bool:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return bool(abs(np.corrcoef(ranks_of(values[known]), ranks_of(y[known]))[0, 1]) > _FOLLOWS)


def _drifts(values: Floats) -> bool:
    """Sorting by something else gives a column a slope, but leaves its noise the same at every lag."""
    values = values[~np.isnan(values)]
    moves = 2 * np.count_nonzero(np.diff(values)) > len(values) and len(np.unique(values)) >= _FEWEST_VALUES
    if not moves or _is_sorted(values):
        return False
    ranks = ranks_of(values)
    return _GROWTH * _roughness(ranks, 1) < _roughness(ranks, _LAG)


def _is_sorted(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(max(np.mean(steps >= 0), np.mean(steps <= 0)) >= _SORTED)


def _roughness(values: Floats, lag: int) -> float:
    return float(np.square(values[lag:] - values[:-lag]).mean())

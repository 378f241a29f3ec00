"""Partial dependence: the mean prediction when every row is given the same value in one column."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin import parallel
from voisin.document.charts import spread
from voisin.document.display import Displayed, written_by
from voisin.errors import VoisinError, check_choice, suggest
from voisin.learners.learner import Rows
from voisin.learners.units import Units
from voisin.locale import Language, msg
from voisin.metrics.outcome import Floats, largest, of_rows, quantile
from voisin.model.model import Model
from voisin.recipe.derived import ancestors
from voisin.recipe.inputs import Inputs, Source
from voisin.study.inspection.importance import row_cost
from voisin.study.problem import Problem
from voisin.table.column import Label, date_text, name_key

# The rows averaged. A test of fewer rows than the first figure would be a poor picture of the table.
_FEWEST_ROWS, _MOST_ROWS = 100, 200
_POINTS, _MOST_LEVELS = 20, 30
# The share of the training rows beyond each end of a curve. There, the model has little to go on.
_TAIL = 0.02
# Of a column with few values, one that is out there is still followed if so many rows have it.
_FEWEST_AT_AN_END = 5
_TRAINING_ROWS = 100_000
_MOST_CELLS = 1 << 22
_WEEK, _DATES_READ = 7, 500
# The values of each cycle of a date, and the days that the dates must span for it to be seen.
CYCLES = {"hour": (np.arange(24.0), 1), "weekday": (np.arange(1.0, 8), 6), "month": (np.arange(1.0, 13), 330)}


@dataclass(frozen=True, eq=False, repr=False)
class Effect(Displayed):
    """The mean prediction along one column."""

    source: Source
    target: str
    # Numbers, days since 1970, places on the cycle ``by``, or positions in ``levels``.
    places: Floats
    levels: tuple[Label, ...]
    by: str | None
    # One for each value: a number, the probability of the only one of ``classes``, or one for each of them.
    predictions: Floats
    classes: tuple[Label, ...]
    # The same for a missing cell, if some training rows have one.
    if_missing: Floats | None
    rows: int
    # The stand-ins that moved with the column.
    moved: tuple[str, ...]
    # Whether the probabilities are shares of a vote.
    votes: bool

    @property
    def column(self) -> str:
        return self.source.name

    @property
    def values(self) -> list[Any]:
        """As the table has them: numbers, levels, or dates as text."""
        if self.levels:
            return [self.levels[int(place)] for place in self.places]
        dated = self.source.holds_dates and self.by is None
        return [date_text(place) if dated else place for place in self.places.tolist()]

    @property
    def swing(self) -> float:
        """The largest difference between two of its predictions."""
        missing = [] if self.if_missing is None else [self.if_missing]
        return float(np.ptp([*self.predictions, *missing], axis=0).max())

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        return {
            "column": self.column,
            "by": self.by,
            "values": self.values,
            "predictions": self.predictions.tolist(),
            "classes": list(self.classes),
            "if_missing": None if self.if_missing is None else self.if_missing.tolist(),
            "rows": self.rows,
            "moved": list(self.moved),
        }

    document = written_by("voisin.study.report.columns:effect_document")


def column_effect(problem: Problem, model: Model, name: str, by: str | None, moved: Sequence[str]) -> Effect:
    inputs, design, seed = problem.inputs, problem.design, problem.options.seed
    column, others = _position(model, name), [_position(model, other) for other in moved]
    source, train = inputs.sources[column], design.train[spread(len(design.train), _TRAINING_ROWS, seed)]
    cells = inputs.values[train, column]
    known = cells[~np.isnan(cells)]
    if source.role == "text" or not len(known):
        raise VoisinError(
            msg('"{column}" holds no number, category or date to follow. Choose another column.', column=name)
        )
    if by is not None:
        check_choice("by", by, list(CYCLES))
        if by not in cycles(problem, name):
            raise VoisinError(
                msg('"{column}" holds no dates that differ by {by}. Remove by.', column=name, by=by)
            )
    places = CYCLES[by][0] if by else _places(known, source, len(inputs.levels[column]))
    pool = design.test if len(design.test) >= _FEWEST_ROWS else np.arange(len(inputs))
    most = max(_FEWEST_ROWS, int(_MOST_ROWS / row_cost(model, design.training_rows)))
    # Stratified by the target, few rows give the mean of many.
    strata = Units.of(problem.y[pool], not problem.classes)
    rows = pool if len(pool) <= most else pool[strata.set_aside(most, np.random.default_rng(seed))]

    # A derived column that kept its values would hide the part of the effect that goes through it.
    movers = {model.columns[position] for position in (column, *others)}
    made = {step.name for step in model.derived if movers & ancestors(model.derived, step.name)} - movers
    following = others + [position for position, one in enumerate(model.columns) if one in made]

    def table(place: float) -> Floats:
        values = inputs.values[rows]
        values[:, column] = place
        if source.holds_dates and not np.isnan(place):
            values[:, column] = _dates(inputs.values[rows, column], place, by, known)
        if following and by is None:
            donors = train[_nearest(cells, place, len(rows), seed)]
            values[:, following] = inputs.values[donors][:, following]
        return values

    asked = places if len(known) == len(cells) else np.append(places, np.nan)
    size = max(1, _MOST_CELLS // (len(rows) * max(model.recipe.width, len(model.classes))))
    parts = ([*map(table, asked[slice(*block)])] for block in parallel.blocks(len(asked), size))
    weights = of_rows(problem.units.weights, rows)
    means = np.concatenate([_means(model, inputs, np.array(part), weights) for part in parts])
    return Effect(
        source,
        model.target,
        places,
        inputs.levels[column],
        by,
        means[: len(places)],
        model.classes if model.positive is None else (model.positive,),
        means[-1] if len(asked) > len(places) else None,
        len(rows),
        tuple(model.columns[other] for other in others if by is None),
        model.legend.votes,
    )


def cycles(problem: Problem, name: str) -> list[str]:
    """Those on which a column's training dates differ."""
    inputs = problem.inputs
    column = [name_key(source.name) for source in inputs.sources].index(name_key(name))
    days = inputs.values[problem.design.train, column]
    days = days[~np.isnan(days)]
    if not (inputs.sources[column].holds_dates and len(days)):
        return []
    seen = {"hour": np.ptp(days % 1), "weekday": np.ptp(days // 1 % _WEEK), "month": True}
    return [cycle for cycle, (_, span) in CYCLES.items() if seen[cycle] and np.ptp(days) >= span]


def _position(model: Model, name: str) -> int:
    """An exact spelling comes before one that differs by letter case or spaces."""
    keys = [name_key(column) for column in model.columns]
    if name in model.columns or name_key(str(name)) in keys:
        return model.columns.index(name) if name in model.columns else keys.index(name_key(str(name)))
    hint = suggest(str(name), model.columns)
    raise VoisinError(msg('The model uses no column "{name}". {hint}', name=str(name), hint=hint))


def _places(known: Floats, source: Source, levels: int) -> Floats:
    """The commonest levels, the usual values if they are few, or round values where the rows are."""
    if levels:
        sizes = np.bincount(known.astype(np.intp), minlength=levels).astype(np.float64)
        return largest(sizes, min(_MOST_LEVELS, int(np.count_nonzero(sizes)))).astype(np.float64)
    distinct, counts = np.unique(known, return_counts=True)
    whole = bool((distinct == distinct.round()).all())
    low, high = quantile(known, [_TAIL, 1 - _TAIL], None)
    if len(distinct) <= min(_POINTS, len(known) if whole else len(known) / 2):
        usual = distinct[(counts >= _FEWEST_AT_AN_END) | ((distinct >= low) & (distinct <= high))]
        return usual if len(usual) > 1 else distinct
    if low == high:
        low, high = quantile(distinct, [_TAIL, 1 - _TAIL], None)
    if low == high:
        return distinct
    if source.holds_dates:
        unit = next((unit for unit in (1, 24, 1440) if whole or (high - low) * unit >= _POINTS), 86400)
        return np.unique(np.round(np.linspace(low, high, _POINTS) * unit) / unit)
    # Where a skewed column crowds its rows, each tenth of them also gets a value, and finer digits.
    tenths = np.unique(np.clip(quantile(known, np.linspace(0, 1, 11), None), low, high))
    step = _round_step((high - low) / (_POINTS - 2), whole)
    wanted = [(place, step) for place in np.arange(low // step, high // step + 2) * step]
    gaps = zip(tenths, np.diff(tenths), strict=False)
    wanted += [(place, _round_step(gap / 2, whole)) for place, gap in gaps if gap < step / 2]
    places = np.unique([round(round(at / by) * by, -math.floor(math.log10(by))) for at, by in wanted])
    return places[(places >= distinct[0]) & (places <= distinct[-1])]


def _round_step(least: float, whole: bool) -> float:
    """1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(least))
    return max(float(whole), next(digit * power for digit in (1, 2, 5, 10) if digit * power >= least))


def _dates(own: Floats, place: float, by: str | None, known: Floats) -> Floats:
    """Each row's date, moved to that place. It keeps its hour and weekday, which have their own effects."""
    own = np.where(np.isnan(own), known[len(known) // 2], own)
    if by == "hour":
        return np.asarray(own + (place - np.floor(own % 1 * 24 + 1e-6)) / 24)
    if by == "weekday":
        # 1970 began on a Thursday.
        return np.asarray(own + place - 1 - (own // 1 + 3) % _WEEK)
    goal: Any = place
    if by == "month":
        january = (own // 1).astype("M8[D]").astype("M8[Y]").astype("M8[M]")
        goal = (january + int(place) - 1).astype("M8[D]").astype(np.float64) + 2 * _WEEK
    period = next((days for days in (_WEEK, 1) if np.ptp(known) >= _POINTS * days), 0)
    if not period or len(np.unique(known[:_DATES_READ])) <= _POINTS:
        return np.broadcast_to(goal, own.shape)
    return np.asarray(own + period * np.round((goal - own) / period))


def _nearest(cells: Floats, place: float, count: int, seed: int) -> Rows:
    """So many draws among the training rows that have this value, or else the nearest ones."""
    gaps = ~np.isnan(cells) * 1.0 if np.isnan(place) else np.nan_to_num(np.abs(cells - place), nan=np.inf)
    few = min(int(_TAIL * len(cells)), int(np.isfinite(gaps).sum()) - 1)
    reach = 0 if gaps.min() == 0 else np.partition(gaps, few)[few]
    return np.random.default_rng(seed).choice(np.flatnonzero(gaps <= reach), count)


def _means(model: Model, like: Inputs, tables: Floats, weights: Floats | None) -> Floats:
    """The mean prediction of each table of (tables, rows, columns)."""
    values = tables.reshape(-1, tables.shape[2])
    # These are new rows: no encoder must take them for those that it learned from.
    inputs = replace(like, values=values, row_numbers=np.arange(len(values)), studied=False, taken=None)
    made = model.predict_matrix(model.recipe.matrix(inputs))
    figures = made.values if made.proba is None else made.proba
    if model.legend.positive is not None:
        figures = figures[:, model.legend.positive]
    return np.asarray(np.average(figures.reshape(*tables.shape[:2], *figures.shape[1:]), 1, weights))

"""Makes a table ready to be searched: its columns are chosen, prepared, and given a distance.

With no model, the distance is Gower's: the mean of one gap for each column. The gap is 1 between two levels
of a category, between two numbers one unit of their scale apart, and about 1 between unrelated texts.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from voisin.learners.neighbors.index import Index, RowDistance
from voisin.learners.neighbors.kernels.metric import Metric
from voisin.locale import msg, plural
from voisin.model.filling import NeighborFiller
from voisin.model.model import Model
from voisin.model.neighbors import RowSearch, RowSet
from voisin.notices import Notice
from voisin.recipe.columns import (
    Chosen,
    choose_columns,
    column_names,
    complete_rows,
    readable,
    reason_to_leave_out,
)
from voisin.recipe.derived import tied_to, with_origins
from voisin.recipe.inputs import Floats, Inputs, Rows
from voisin.recipe.legend import Coding, Legend
from voisin.recipe.recipe import Plan, Recipe
from voisin.recipe.report import ColumnNote, Gaps, column_notes
from voisin.similar.options import SimilarOptions
from voisin.table.table import Table

# A longer cell is a text, and no name.
_LONGEST_NAME, _NAMES_READ = 60, 1_000
# Enough texts to know their usual gap.
_TEXTS_MEASURED = 2_000
# The share of the training values in each tail of a column, and enough rows to place it.
_TAIL, _TAIL_ROWS = 0.01, 5_000
# Where more of the rows lack a level, they find one another as neighbours.
_RARE_GAPS = 0.1
_TARGET, _NAMES = msg("the target"), msg("names the rows")
_BY_THE_MODEL = msg("compared as the model does")


@dataclass(frozen=True, eq=False)
class Searchable:
    # With the rows of the search's pool, and no others.
    table: Table
    search: RowSearch
    columns: tuple[ColumnNote, ...]
    notices: list[Notice]


def searchable(table: Table, other: Table | None, options: SimilarOptions, model: Model | None) -> Searchable:
    """``other`` is the table whose rows will be matched, if there is one."""
    table, notices = complete(table, options)
    identifier, target = (None if one is None else table.resolve(one) for one in (options.id, options.target))
    if model is None:
        chosen, identifier = _chosen(table, other, options, identifier, target)
        inputs, left_out = chosen.inputs, chosen.left_out
        notices += chosen.notices
    else:
        inputs, identifier, target = model.read(table), identifier or model.identifier, target or model.target
        used = {table.find(source.name) for source in inputs.sources}
        reasons = {table.find(target): _TARGET, identifier and table.find(identifier): _NAMES}
        unused = (name for name in table.names if name not in used)
        left_out = [ColumnNote(name, None, (reasons.get(name, msg("not in the model")),)) for name in unused]
    distance, title = None if model is None else model.learner.row_distance(), None
    if model is not None and distance is not None:
        recipe, title = model.recipe, model.learner.title
        notices += Gaps(recipe).add(inputs).unseen_notices()
        # A plain RowDistance measures the prepared values themselves, however far out.
        if options.unusual and type(distance) is not RowDistance:
            distance = WithTails.of(distance, recipe, model.training or inputs)
    else:
        inputs = _with_dates_as_days(inputs)
        recipe = Plan(Coding("codes"), options.scale).learn(inputs, np.arange(len(inputs)))
        distance = _mean_gap(recipe, inputs)
        if model is not None:
            text = msg(
                "This model ({title}) measures no distance, so its columns all count alike. "
                "The default model learns one.",
                title=model.learner.title,
            )
            notices.append(Notice("no-model-distance", text))
    hidden = table.names if options.columns is not None else column_names(table, options.drop)
    shown = (note.name for note in left_out if note.name not in hidden)
    search = RowSearch(RowSet.of(table, inputs, identifier, target, *shown), recipe, distance, title)
    search, notes = _without_gaps(search) if options.unusual else (search, column_notes(recipe, inputs))
    notes = [replace(note, name=table.resolve(note.name)) for note in notes]
    if title is not None and not recipe.plan.coding.fill:
        # Such a learner scales the columns itself, which its recipe does not tell.
        notes = [replace(note, steps=(*note.steps[: bool(note.missing)], _BY_THE_MODEL)) for note in notes]
    columns = with_origins(table, notes + left_out)
    return Searchable(table, search, columns, [*table.notices, *notices])


def complete(table: Table, options: SimilarOptions) -> tuple[Table, list[Notice]]:
    """The rows that --drop-missing spares."""
    if options.drop_missing is None:
        return table, []
    rows, notices = complete_rows(table, options, np.ones(len(table), bool))
    return table if len(rows) == len(table) else table.take(rows), notices


def _chosen(
    table: Table, other: Table | None, options: SimilarOptions, identifier: str | None, target: str | None
) -> tuple[Chosen, str | None]:
    """The columns to compare, and the one that names rows."""
    named = column_names(table, options.columns) + column_names(table, options.text)
    roles = {name: why for name, why in ((identifier, _NAMES), (target, _TARGET)) if name is not None}
    roles |= {} if target is None else tied_to(table, target)
    taken, rows = {*named, *roles, *column_names(table, options.drop)}, np.arange(len(table))
    free = [name for name in table.names if name not in taken]
    absent = [name for name in free if other is not None and options.columns is None and not other.find(name)]
    reserved = dict.fromkeys(absent, msg("not in the other table")) | roles
    chosen = choose_columns(table, options, reserved, rows, rows)
    if identifier is None and table.row_names is None:
        first, *others = chosen.inputs.sources
        unused = {note.name for note in chosen.left_out}
        # Names such as "Fiat 128" look like free text, but not in a first column where each is different.
        if others and first.role == "text" and first.name == table.names[0]:
            unused.add(first.name)
        identifier = next((name for name in free if name in unused and _names_rows(table, name)), None)
        if identifier == first.name:
            chosen = choose_columns(table, options, reserved | {first.name: _NAMES}, rows, rows)
    absent = [name for name in absent if name != identifier]
    text = plural(
        "The other table lacks the column {names}, so it is not compared.",
        "The other table lacks the columns {names}, so they are not compared.",
        len(absent),
        names=absent,
    )
    chosen.notices.extend([Notice("column-left-out", text)] if absent else [])
    return chosen, identifier


def _names_rows(table: Table, name: str) -> bool:
    """Whether its first cells are short and look like identifiers, and all are different."""
    rows = np.arange(min(len(table), _NAMES_READ))
    first = table.part(name, rows)
    column = readable(first, name)
    short = all(len(str(cell)) <= _LONGEST_NAME for cell in first.cells[name].to_list())
    named = short and (column is None or reason_to_leave_out(column, rows) is not None)
    return named and table.cells[name].series().n_unique() == len(table)


def _with_dates_as_days(inputs: Inputs) -> Inputs:
    """With no target, nothing says whether the weekday or the season makes rows alike."""
    sources = (replace(source, treatment="") if source.holds_dates else source for source in inputs.sources)
    return replace(inputs, sources=tuple(sources))


def _without_gaps(search: RowSearch) -> tuple[RowSearch, list[ColumnNote]]:
    """For unusual rows: a gap would make its row stand out, as a median that does not suit it or as a rare
    level. So it is filled from the nearest rows. Also says what became of each column.
    """
    recipe, inputs = search.recipe, search.pool.inputs
    filler, everyone = recipe.filler, np.arange(len(inputs))
    ordered = np.array([source.has_order for source in inputs.sources])
    if filler is None and inputs.missing[ordered].any():
        # The tails are cut off, so that a typing error is not passed on to the rows that it helps to fill.
        values = np.where(ordered, np.clip(inputs.values, *_usual_ends(inputs.values)), inputs.values)
        filler = NeighborFiller.learn(replace(inputs, values=values), everyone)
    filled = inputs if filler is None else filler.fill(inputs, everyone)
    notes = column_notes(replace(recipe, filler=filler), inputs)
    levelled = ~ordered & [source.role != "text" for source in inputs.sources]
    rare = levelled & (inputs.missing > 0) & (inputs.missing <= _RARE_GAPS * len(inputs))
    gaps = np.isnan(inputs.values) & rare
    lacking = gaps.any(axis=1)
    if lacking.any() and not lacking.all():
        X = search.distance.places(replace(search.pool, filled=filled).matrix(recipe, everyone))
        nearest = Index(X[~lacking], search.distance.metric).nearest(X[lacking], 1, level_ties=True)[1][:, 0]
        values = filled.values.copy()
        values[gaps] = values[everyone[~lacking][nearest]][gaps[lacking]]
        filled = replace(filled, values=values)
        for column in np.flatnonzero(rare).tolist():
            how = plural(
                "{n} missing cell filled with the level of the nearest row",
                "{n} missing cells filled with the level of the nearest row",
                notes[column].missing,
            )
            notes[column] = replace(notes[column], steps=(how, *notes[column].steps[1:]))
    return replace(search, pool=replace(search.pool, filled=filled)), notes


def _usual_ends(X: Floats) -> Floats:
    """(2, columns): where the tails start. A column of nearly one value has only its range to go by."""
    last = np.maximum(np.count_nonzero(X == X, axis=0) - 1, 0)
    cut = np.ceil(_TAIL * last).astype(np.intp)
    least, low, high, most = np.take_along_axis(np.sort(X, 0), np.array([0 * cut, cut, last - cut, last]), 0)
    return np.where(low < high, [low, high], [least, most])


def _mean_gap(recipe: Recipe, inputs: Inputs) -> RowDistance:
    widths, spans = np.diff(recipe.starts), np.ones(recipe.width)
    for column, source in enumerate(inputs.sources):
        if source.role == "text":
            own = slice(*recipe.starts[column : column + 2])
            # The first row of each text, in the order of the texts, so that the order of rows plays no part.
            codes, firsts = np.unique(inputs.values[:, column], return_index=True)
            firsts = firsts[~np.isnan(codes)][:: 1 + len(firsts) // _TEXTS_MEASURED]
            texts = recipe.matrix(inputs, firsts)[:, own]
            gaps = np.abs(texts - np.random.default_rng(0).permutation(texts))
            spans[own] = gaps.mean() if gaps.any() else 1.0
    weights, levels = np.repeat(1 / widths, widths), Legend(recipe.features).unordered()
    return RowDistance(Metric("gower", 1.0, tuple(weights.tolist()), tuple(levels), tuple(spans.tolist())))


@dataclass(frozen=True, eq=False)
class WithTails(RowDistance):
    """A learned distance levels off at the ends of a column, where a typing error would then hide.

    Here a number beyond ``low`` or ``high`` moves its row on, the way that the column leads from one to the
    other. Far out, it gains as much each time that it doubles.
    """

    learned: RowDistance
    columns: Rows
    low: Floats
    high: Floats
    # For each of the columns, the move from ``low`` to ``high``.
    moves: Floats

    @classmethod
    def of(cls, learned: RowDistance, recipe: Recipe, training: Inputs) -> Self:
        rows = np.arange(0, len(training), 1 + len(training) // _TAIL_ROWS)
        ends = _usual_ends(recipe.matrix(training, rows))
        counts = learned.gaps(ends[:1], ends[1:])[0] > 0
        columns = np.flatnonzero(counts & [feature.is_measure for feature in recipe.features])
        raised = np.where(columns[:, np.newaxis] == np.arange(recipe.width), ends[1], ends[0])
        places = learned.places(np.vstack([ends[0], raised]))
        low, high = ends[:, columns]
        return cls(learned.metric, learned, columns, low, high, places[1:] - places[0])

    def places(self, X: Floats) -> Floats:
        places = self.learned.places(X)
        for tails, move in zip(self._tails(X).T, self.moves, strict=True):
            places[tails != 0] += np.outer(tails[tails != 0], move)
        return places

    def gaps(self, X: Floats, others: Floats) -> Floats:
        gaps, lengths = self.learned.gaps(X, others), np.linalg.norm(self.moves, axis=1)
        gaps[:, self.columns] += np.abs(self._tails(X) - self._tails(others)) * lengths
        return gaps

    def _tails(self, X: Floats) -> Floats:
        beyond = X[:, self.columns] - np.clip(X[:, self.columns], self.low, self.high)
        return np.nan_to_num(np.arcsinh(beyond / (self.high - self.low)), posinf=1e3, neginf=-1e3)

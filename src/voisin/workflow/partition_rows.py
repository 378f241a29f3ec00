"""From a table and options to the prepared rows of a partition, and the classes that columns give them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from voisin import parallel
from voisin.clustering.inertia import Inertia
from voisin.clustering.ledger import Floats
from voisin.clustering.moments import Moments
from voisin.clustering.partition import Partition
from voisin.clustering.silhouette import silhouettes
from voisin.errors import VoisinError
from voisin.factors import factorise
from voisin.legend import Coding
from voisin.locale import msg
from voisin.metrics.numbering import Codes
from voisin.notices import Notice
from voisin.recipe.account import ColumnNote, column_notes
from voisin.recipe.inputs import Inputs, Rows, Source
from voisin.recipe.plan import Plan
from voisin.recipe.recipe import Recipe
from voisin.recipe.screening import MOST_LEVELS
from voisin.table.columns import Column, ColumnType, Label
from voisin.workflow.columns import choose_columns, column_names, complete_rows, rows_left_out
from voisin.workflow.partition_options import PartitionOptions
from voisin.workflow.values import assignments, words

if TYPE_CHECKING:
    from voisin.table.table import Table

MOST_COMPARED = 10
# The column that gave the classes, if any; the classes; and the position of each row among them.
Division = tuple[str | None, tuple[Any, ...], Codes]


@dataclass(frozen=True, eq=False)
class Prepared:
    """The rows that have a class in every ``by`` column, so that all partitions divide the same rows."""

    # Their positions in the table.
    rows: Rows
    inputs: Inputs
    recipe: Recipe
    X: Floats
    given: list[Division]
    # Every other column, in the table's order.
    columns: tuple[ColumnNote, ...]
    notices: list[Notice]

    def inertia(self, classes: tuple[Any, ...], codes: Codes) -> Inertia:
        names = [feature.name for feature in self.recipe.features]
        return Inertia.of(Moments.of(self.X, codes, len(classes)), classes, names)

    def measure(self, divisions: Sequence[Division], seed: int) -> list[Partition]:
        widths = silhouettes(self.X, [codes for _, _, codes in divisions], seed) if divisions else []
        inertias = parallel.run(lambda division: self.inertia(*division[1:]), divisions)
        return [
            Partition(by, codes, inertia, silhouette, self.inputs)
            for (by, _, codes), inertia, silhouette in zip(divisions, inertias, widths, strict=True)
        ]


def prepare(table: Table, options: PartitionOptions) -> Prepared:
    dividers = _dividers(table, options)
    kept, notices = np.ones(len(table), bool), []
    for column in dividers:
        notices += rows_left_out(table, column.name, kept & np.isnan(column.values))
        kept &= ~np.isnan(column.values)
    rows, dropped = complete_rows(table, options, kept)
    given = [_division(column, rows) for column in dividers]
    chosen = choose_columns(table, options, {column.name: None for column in dividers}, rows, judged=rows)
    inputs = chosen.inputs
    recipe = Plan.of(Coding(), {"scale": options.scale}).learn(inputs, np.arange(len(rows)), final=False)
    notes = {note.name: note for note in column_notes(recipe, inputs) + chosen.left_out}
    notices += [*dropped, *chosen.notices]
    columns = tuple(notes[name] for name in table.names if name in notes)
    return Prepared(rows, inputs, recipe, recipe.matrix(inputs), given, columns, notices)


def plotted_columns(table: Table, inputs: Inputs, given: Any) -> tuple[int, ...]:
    """The two inputs of the scatter plot. With none, it shows the principal components."""
    numeric = {inputs.sources[column].name: column for column in inputs.numeric.tolist()}
    if given is None:
        return (0, 1) if len(numeric) == len(inputs.sources) == 2 else ()
    names = column_names(table, given)
    if len(names) != 2:
        raise VoisinError(msg("--plot takes two different columns, as in --plot A,B."))
    for name in names:
        if name not in numeric:
            raise VoisinError(
                msg(
                    '"{column}" cannot be plotted. Give --plot two of the numeric columns that are used.',
                    column=name,
                )
            )
    return tuple(numeric[name] for name in names)


def _dividers(table: Table, options: PartitionOptions) -> list[Column]:
    if getattr(options.by, "shape", None) == (len(table),):
        raise VoisinError(msg("by takes column names. Add these labels to the table, or use vs.inertia."))
    names = column_names(table, options.by)
    if not names and options.clusters is None:
        raise VoisinError(
            msg("Give --by COLUMN to measure the classes of a column, or --clusters 2:10 to find classes.")
        )
    if len(names) > MOST_COMPARED:
        raise VoisinError(
            msg(
                "--by names {count} columns, and the limit is {limit}.", count=len(names), limit=MOST_COMPARED
            )
        )
    orders = {table.resolve(name): order for name, order in assignments(options.ordinal, "--ordinal").items()}
    return [_divider(table, name, tuple(words(orders.get(name, ())))) for name in names]


def _divider(table: Table, name: str, order: tuple[Label, ...]) -> Column:
    column = table.column(name, ColumnType("category"))
    if not column.levels:
        raise VoisinError(msg('"{column}" is empty. Give --by another column.', column=name))
    ranked = Inputs.of([Source(name, column.type, order)], [column], table.row_numbers)
    return Column(name, column.type, ranked.values[:, 0], ranked.levels[0])


def _division(column: Column, rows: Rows) -> Division:
    present, codes = factorise(column.values[rows].astype(np.intp))
    if len(present) == 1:
        raise VoisinError(
            msg(
                '"{column}" is "{value}" in every row that is used, so it makes no classes. '
                "Give --by another column.",
                column=column.name,
                value=str(column.levels[present[0]]),
            )
        )
    if len(present) == len(rows) or len(present) > MOST_LEVELS:
        raise VoisinError(
            msg(
                '"{column}" has {count} different values in {rows} rows. '
                "Give --by a column whose values repeat, and that has {limit} of them at most.",
                column=column.name,
                count=len(present),
                rows=len(rows),
                limit=MOST_LEVELS,
            )
        )
    return column.name, tuple(column.levels[level] for level in present), codes

"""Read a table as a study would, and summarise its columns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from voisin import __version__, parallel
from voisin.describe.joint import ComponentAnalysis, Correlations, TargetLink, analyse, link
from voisin.describe.options import DescribeOptions
from voisin.describe.summaries import ColumnSummary, summarise_column
from voisin.document.display import Displayed, written_by
from voisin.document.sections import command_line
from voisin.document.writing import Reporting
from voisin.errors import VoisinError, follows_lang
from voisin.locale import Language, msg, render
from voisin.notices import Notice
from voisin.options import document_keywords, sort_keywords
from voisin.recipe.columns import (
    column_names,
    complete_rows,
    declared_categories,
    is_free_text,
    level_orders,
    read_target,
    reason_to_leave_out,
    target_of,
)
from voisin.recipe.derived import derive
from voisin.recipe.inputs import Rows, Source
from voisin.table.column import Cell, Column, ColumnType
from voisin.table.options import Reading
from voisin.table.read.tables import read_table
from voisin.table.table import Table

# Their correlations take 200 MB, and the time of the eigenvalues grows with the cube of this number.
MOST_CORRELATED = 5_000

_FIRST_ROWS = 5
_ON_TRIAL = msg("free text, unless it helps on validation")


@follows_lang
def describe(
    data: Any,
    target: str | None = None,
    *,
    show_rows: bool = False,
    lang: Language | None = None,
    jobs: int | None = None,
    **options: Any,
) -> Description:
    """Summarise each column of a table, their correlations and, with a ``target``, their links with it.

    ``data`` is a path, or a pandas, polars or Arrow frame. The keywords are the options of
    ``voisin describe`` in snake case: those below, and those of ``read_table``.
    """
    options["target"] = target
    chosen, reading, reporting = sort_keywords(options, DescribeOptions, Reading, Reporting)
    reporting.check(data)
    with parallel.budget(jobs):
        result = _description(derive(read_table(data, reading), chosen), chosen).in_language(lang)
        reporting.write(result, lang, show_rows)
    return result


document_keywords(describe, DescribeOptions, Reporting)


@dataclass(frozen=True, eq=False, repr=False)
class Description(Displayed):
    table: Table
    options: DescribeOptions
    # The positions in the table of the rows that are described.
    rows: Rows
    # By name, in the table's order.
    columns: dict[str, ColumnSummary]
    correlations: Correlations
    # None with fewer than two numeric columns.
    pca: ComponentAnalysis | None
    target: str | None
    # By name, the link furthest beyond chance first.
    against_target: dict[str, TargetLink]
    notices: list[Notice]

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def types(self) -> dict[str, str]:
        """For each column: "number", "date", "category", "ordinal", "text" or "empty"."""
        return {name: column.type for name, column in self.columns.items()}

    @property
    def missing(self) -> dict[str, int]:
        return {name: column.missing for name, column in self.columns.items()}

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that a study would not use, and why."""
        return {name: render(c.reason, self._lang) for name, c in self.columns.items() if c.reason}

    def head(self, count: int = _FIRST_ROWS) -> dict[str, list[Cell]]:
        """The first cells of each column, as they were written."""
        return {name: self.first_cells(name, count) for name in self.columns}

    def first_cells(self, name: str, count: int = _FIRST_ROWS) -> list[Cell]:
        rows = self.rows[:count].tolist()
        cells = self.table.cells[name].listed(0, max(rows, default=-1) + 1)
        return [cells[row] for row in rows]

    @property
    def command(self) -> str | None:
        """The command that repeats this result, if one can."""
        return command_line("describe", self.table, self.options)

    def in_language(self, lang: Language | None) -> Self:
        """Its parts show themselves in that language too."""
        correlations, pca = self.correlations.in_language(lang), self.pca and self.pca.in_language(lang)
        return Displayed.in_language(replace(self, correlations=correlations, pca=pca), lang)

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        """What ``--json`` prints. It has no row of the table."""
        return {
            "n_rows": self.n_rows,
            "target": self.target,
            "columns": [column.to_dict(lang) for column in self.columns.values()],
            "against_target": [dict(vars(link)) for link in self.against_target.values()],
            "correlations": self.correlations.to_dict(lang),
            "pca": self.pca and self.pca.to_dict(lang),
            "notices": [notice.to_dict(lang) for notice in self.notices],
            "version": __version__,
        }

    document = written_by("voisin.describe.report:summarise")
    full_document = written_by("voisin.describe.report:compose")


def _description(table: Table, options: DescribeOptions) -> Description:
    if not len(table):
        raise VoisinError(msg("The table has no row to describe."))
    rows, notices = complete_rows(table, options, np.ones(len(table), bool))
    target = None if options.target is None else table.resolve(options.target)
    columns = _summaries(table, options, target, rows, notices)
    used = [column for column in columns.values() if column.reason is None and column.name != target]
    numbers = [column for column in used if column.values is not None]
    if len(numbers) > MOST_CORRELATED:
        text = msg(
            "Only the first {limit} of the {count} numeric columns are compared. "
            "Choose others with --columns.",
            limit=MOST_CORRELATED,
            count=len(numbers),
        )
        notices.append(Notice("correlations-cut", text))
        numbers = numbers[:MOST_CORRELATED]
    correlations, pca = analyse(numbers, None if target is None else columns[target])
    links = []
    if target is not None:
        linked = numbers + [column for column in used if column.grouping]
        links = parallel.run(lambda column: link(column, columns[target], correlations), linked)
    against = {one.name: one for one in sorted(links, key=lambda one: -one.beyond_chance)}
    notices = [*table.notices, *notices]
    return Description(table, options, rows, columns, correlations, pca, target, against, notices)


def _summaries(
    table: Table, options: DescribeOptions, target: str | None, rows: Rows, notices: list[Notice]
) -> dict[str, ColumnSummary]:
    texts = column_names(table, options.text)
    orders = level_orders(table, options.ordinal, options.categorical)
    categories = {*declared_categories(table, options), *texts}
    wanted, dropped = {*column_names(table, options.columns), *texts}, column_names(table, options.drop)
    kept = set(table.names if options.columns is None else wanted) - {target, *dropped}
    names = [name for name in table.names if name in kept]
    types = {name: ColumnType("category") for name in categories}
    columns = dict(zip(names, _typed(table, names, types, notices), strict=True))
    if target is not None:
        task = options.task or ("classification" if target in categories else None)
        columns[target], guessed = read_target(table, target, task)
        notices += guessed
        known = rows[~np.isnan(columns[target].values[rows])]
        if not len(known):
            raise VoisinError(msg('The target "{column}" has no value in any row.', column=target))
        target_of(columns[target], known)
    if not columns:
        raise VoisinError(msg("No column is left to describe. Check --columns and --drop."))
    insisted = {*wanted, *categories, target}

    def summary(column: Column) -> ColumnSummary:
        name = column.name
        treatment = "text" if name in texts and name != target else ""
        source = Source(name, column.type, orders.get(name, ()), treatment)
        # Why the default study would leave it out. It keeps any that the options name.
        reason = None
        if name not in insisted:
            reason = _ON_TRIAL if is_free_text(table, column, rows) else reason_to_leave_out(column, rows)
        return summarise_column(column, source, rows, table.row_numbers, reason)

    found = parallel.run(summary, [columns[name] for name in table.names if name in columns])
    return {column.name: column for column in found}


def _typed(
    table: Table, names: list[str], types: dict[str, ColumnType], notices: list[Notice]
) -> list[Column]:
    """A faulty cell stops a study, but not the look that should find it: its column is read as labels."""
    try:
        return table.columns(names, types)
    except VoisinError as error:
        if len(names) > 1:
            halves = names[: len(names) // 2], names[len(names) // 2 :]
            return [column for half in halves for column in _typed(table, half, types, notices)]
        text = msg(
            '"{column}" is described as text, and would stop a study. {reason}',
            column=names[0],
            reason=error.message,
        )
        notices.append(Notice("unreadable-column", text))
        return [table.column(names[0], ColumnType("category"))]

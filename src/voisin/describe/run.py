"""Read a table as a study would, and summarise its columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from voisin import parallel
from voisin.describe.correlations import analyse
from voisin.describe.links import link
from voisin.describe.options import DescribeOptions
from voisin.describe.result import Description
from voisin.describe.summaries import ColumnSummary, summarise_column
from voisin.document.writing import Reporting
from voisin.errors import VoisinError, follows_lang
from voisin.locale import Language, msg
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
from voisin.table.column import Column, ColumnType
from voisin.table.options import Reading
from voisin.table.read.tables import read_table
from voisin.table.table import Table

# Their correlations take 200 MB, and the time of the eigenvalues grows with the cube of this number.
MOST_CORRELATED = 5_000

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

"""Measure the classes that columns give to a table's rows, find classes, and compare them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from voisin import parallel
from voisin.document.writing import Reporting
from voisin.errors import VoisinError, follows_lang
from voisin.locale import Language, msg, plural
from voisin.metrics.inertia import Inertia
from voisin.metrics.kernels import Moments
from voisin.notices import Notice
from voisin.options import document_keywords, listed, sort_keywords
from voisin.partition.clustering import Cloud, Hierarchy, k_means, silhouettes, ward
from voisin.partition.options import PartitionOptions
from voisin.partition.result import Partition, Partitioning, Prepared
from voisin.recipe.category import MOST_LEVELS
from voisin.recipe.columns import choose_columns, column_names, complete_rows, level_orders, rows_left_out
from voisin.recipe.derived import derive, with_origins
from voisin.recipe.inputs import Inputs, Rows, Source
from voisin.recipe.legend import Coding
from voisin.recipe.recipe import Plan
from voisin.recipe.report import column_notes
from voisin.table.cells import cells_of
from voisin.table.column import Column, ColumnType, Label
from voisin.table.labels import Codes, factorise
from voisin.table.options import Reading
from voisin.table.read.tables import read_table
from voisin.table.table import Table
from voisin.table.write.files import PathLike
from voisin.table.write.tables import check_table_path, write_beside

# Every two partitions have a cross table in the report: 45 of them at this limit.
MOST_COMPARED = 10
# Kaufman and Rousseeuw's bound for "no substantial structure".
_WEAK_SILHOUETTE = 0.25
# A class is tiny when it is under this share of the rows, and so many times smaller than the average class.
_TINY_SHARE, _TIMES_SMALLER = 0.01, 10

# The column that gave the classes, if any; the classes; and the position of each row among them.
Division = tuple[str | None, tuple[Any, ...], Codes]


@follows_lang
def partition(
    data: Any,
    by: Any = None,
    *,
    clusters: Any = None,
    output: PathLike | None = None,
    show_rows: bool = False,
    lang: Language | None = None,
    jobs: int | None = None,
    **options: Any,
) -> Partitioning:
    """Measure the classes of the columns ``by``, or find ``clusters`` classes. With both, compare them.

    ``by`` may also hold a dict that names labels of your own, one for each row: ``{"guess": labels}``.
    ``data`` is a path, or a pandas, polars or Arrow frame. The keywords are the options of
    ``voisin partition`` in snake case: those below, and those of ``read_table``.
    """
    options |= {"by": by, "clusters": clusters}
    chosen, reading, reporting = sort_keywords(options, PartitionOptions, Reading, Reporting)
    reporting.check(data)
    if output is not None:
        if clusters is None:
            raise VoisinError(msg("-o writes the classes that are found, so it needs --clusters."))
        check_table_path(output, data, reporting.report)
    with parallel.budget(jobs):
        table = read_table(data, reading)
        result = _conduct(derive(_with_labels(table, chosen), chosen), chosen)
        if output is not None:
            result.notices.extend(write_beside(table, {"cluster": result.labels}, output))
        reporting.write(result, lang, show_rows)
    return result.in_language(lang)


document_keywords(partition, PartitionOptions, Reporting)


def _with_labels(table: Table, options: PartitionOptions) -> Table:
    """With a column for each list of labels that ``by`` names."""
    for name, labels in options.labels().items():
        cells = cells_of(labels)
        if table.find(name) or len(cells) != len(table):
            raise VoisinError(
                msg(
                    'by gives labels named "{name}" ({count} in all). It needs a name that no column has, '
                    "and one label for each row ({rows}).",
                    name=name,
                    count=len(cells),
                    rows=len(table),
                )
            )
        table = table.with_column(name, cells)
    return table


def _conduct(table: Table, options: PartitionOptions) -> Partitioning:
    prepared, given, notices = _prepare(table, options)
    plotted = _plotted_columns(table, prepared.inputs, options.plot)
    partitions = _measure(prepared, given, options.seed)
    candidates: dict[int, Partition] = {}
    hierarchy = None
    if options.clusters is not None:
        candidates, hierarchy, most = _find(prepared, options)
        suggested = max(
            candidates.values(), key=lambda one: -1.0 if (width := one.silhouette.mean) is None else width
        )
        partitions.insert(0, suggested)
        notices += [
            *_shortcuts(options.counts(), candidates, hierarchy),
            *_doubts(candidates, suggested, most),
        ]
    notices += _sampling([*partitions, *candidates.values()])
    return Partitioning(table, options, prepared, tuple(partitions), candidates, hierarchy, plotted, notices)


def _prepare(table: Table, options: PartitionOptions) -> tuple[Prepared, list[Division], list[Notice]]:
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
    columns = with_origins(table, column_notes(recipe, inputs) + chosen.left_out)
    prepared = Prepared(rows, inputs, recipe, recipe.matrix(inputs), columns)
    return prepared, given, [*table.notices, *notices, *dropped, *chosen.notices]


def _dividers(table: Table, options: PartitionOptions) -> list[Column]:
    if getattr(options.by, "shape", None) == (len(table),):
        raise VoisinError(msg("by takes column names. To give labels, name them: by=dict(guess=labels)."))
    columns = [item for item in listed(options.by) if not isinstance(item, Mapping | None)]
    names = column_names(table, columns if options.labels() else options.by) + list(options.labels())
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
    orders = level_orders(table, options.ordinal, options.categorical)
    return [_divider(table, name, orders.get(name, ())) for name in names]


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


def _plotted_columns(table: Table, inputs: Inputs, given: Any) -> tuple[int, ...]:
    """The two inputs of the scatter plot. With none, it shows the principal components."""
    numeric = {source.name: column for column, source in enumerate(inputs.sources) if source.has_order}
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


def _find(
    prepared: Prepared, options: PartitionOptions
) -> tuple[dict[int, Partition], Hierarchy | None, int]:
    """The partitions by their numbers of classes, Ward's tree, and the most classes that the rows allow."""
    centre = _inertia(prepared, (1,), np.zeros(len(prepared.X), np.intp)).centre
    cloud = Cloud(prepared.X - centre, options.seed)
    # With a class for each row, there is nothing left to measure.
    most = min(len(cloud.distinct), len(cloud.X) - 1)
    asked = options.counts()
    counts = [count for count in asked if count <= most]
    if not counts:
        raise VoisinError(
            msg(
                "The smallest --clusters is {asked}, but the rows allow {most} at most: "
                "there are too few, or too many are equal. Ask for fewer classes.",
                asked=asked[0],
                most=most,
            )
        )
    hierarchy = ward(cloud) if options.method == "ward" else None
    divisions = k_means(cloud, counts) if hierarchy is None else map(hierarchy.cut, counts)
    numbered = [(None, tuple(range(1, int(codes.max()) + 2)), codes) for codes in divisions]
    measured = _measure(prepared, numbered, options.seed)
    return {len(partition.classes): partition for partition in measured}, hierarchy, most


def _measure(prepared: Prepared, divisions: Sequence[Division], seed: int) -> list[Partition]:
    widths = silhouettes(prepared.X, [codes for _, _, codes in divisions], seed) if divisions else []
    inertias = parallel.run(lambda division: _inertia(prepared, *division[1:]), divisions)
    return [
        Partition(by, codes, inertia, silhouette, prepared.inputs)
        for (by, _, codes), inertia, silhouette in zip(divisions, inertias, widths, strict=True)
    ]


def _inertia(prepared: Prepared, classes: tuple[Any, ...], codes: Codes) -> Inertia:
    names = [feature.name for feature in prepared.recipe.features]
    return Inertia.of(Moments.of(prepared.X, codes, len(classes)), classes, names)


def _shortcuts(
    asked: list[int], candidates: dict[int, Partition], tree: Hierarchy | None
) -> Iterator[Notice]:
    if skipped := [count for count in asked if count not in candidates]:
        text = msg(
            "The rows are too few or too alike to make {count} classes, so the range is cut.",
            count=skipped[0],
        )
        yield Notice("clusters-cut", text)
    if tree is not None and tree.condensed:
        text = msg(
            "The {rows} rows were first gathered into {count} micro-clusters, which Ward's method then "
            "merged. Inertia is measured on all the rows.",
            rows=len(tree.leaves),
            count=len(tree.linkage) + 1,
        )
        yield Notice("micro-clusters", text)


def _doubts(candidates: dict[int, Partition], best: Partition, most: int) -> Iterator[Notice]:
    inertia, width, suggested = best.inertia, best.silhouette.mean, len(best.classes)
    if width is not None and width <= _WEAK_SILHOUETTE:
        text = msg(
            "The silhouette is only {width:.2f}: the classes overlap, and may be slices of one cloud of rows "
            "rather than natural groups.",
            width=width,
        )
        yield Notice("weak-classes", text)
    smallest = int(inertia.counts[-1])
    if smallest < _TINY_SHARE * inertia.n and smallest * suggested * _TIMES_SMALLER < inertia.n:
        text = plural(
            "Class {label} has only {n} row. If it is an outlier, try --scale rank.",
            "Class {label} has only {n} rows. If they are outliers, try --scale rank.",
            smallest,
            label=suggested,
        )
        yield Notice("tiny-class", text)
    if len(candidates) > 1 and suggested == max(candidates) < most:
        text = msg(
            "The best number of classes, {count}, is the largest that was tried. A larger one may be better.",
            count=suggested,
        )
        yield Notice("clusters-at-edge", text)


def _sampling(partitions: Sequence[Partition]) -> list[Notice]:
    rows, compared = partitions[0].inertia.n, min(partition.silhouette.n for partition in partitions)
    text = msg(
        "Silhouettes are estimated on a seeded sample of about {compared} of the {rows} rows.",
        compared=min(round(compared, -2), rows),
        rows=rows,
    )
    return [Notice("silhouette-sampled", text)] if compared < rows else []

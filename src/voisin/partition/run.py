"""Measure the classes that columns give to a table's rows, find classes, and compare them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from voisin import parallel
from voisin.document import writing
from voisin.errors import VoisinError
from voisin.locale import Language, msg
from voisin.notices import Notice
from voisin.options import document_keywords, sort_keywords
from voisin.partition.options import PartitionOptions
from voisin.partition.result import Partitioning
from voisin.partition.rows import Partition, find, plotted_columns, prepare
from voisin.table.options import Reading
from voisin.table.read.tables import read_table
from voisin.table.table import Table
from voisin.table.write.files import PathLike, check_output
from voisin.table.write.tables import check_table_path, write_beside


def partition(
    data: Any,
    by: Any = None,
    *,
    clusters: Any = None,
    output: PathLike | None = None,
    report: PathLike | None = None,
    title: str | None = None,
    author: str | None = None,
    show_rows: bool = False,
    lang: Language = "en",
    jobs: int | None = None,
    **options: Any,
) -> Partitioning:
    """Measure the classes of the columns ``by``, or find ``clusters`` classes. With both, compare them.

    ``data`` is a path, or a pandas, polars or Arrow frame. The keywords are the options of
    ``voisin partition`` in snake case: those below, and those of ``read_table``.
    """
    chosen, reading = sort_keywords(options | {"by": by, "clusters": clusters}, PartitionOptions, Reading)
    if report is not None:
        check_output(writing.check_report_path(report), data)
    if output is not None:
        if clusters is None:
            raise VoisinError(msg("-o writes the classes that are found, so it needs --clusters."))
        check_table_path(output, data, report)
    with parallel.budget(jobs):
        result = _conduct(read_table(data, reading), chosen)
        if output is not None:
            result.notices.extend(write_beside(result.table, {"cluster": result.labels}, output))
        if report is not None:
            writing.report(result, report, lang, title=title, author=author, show_rows=show_rows)
    return result


document_keywords(partition, PartitionOptions)


def _conduct(table: Table, options: PartitionOptions) -> Partitioning:
    prepared = prepare(table, options)
    plotted = plotted_columns(table, prepared.inputs, options.plot)
    partitions = prepared.measure(prepared.given, options.seed)
    notices = [*table.notices, *prepared.notices]
    found = None if options.clusters is None else find(prepared, options)
    if found is not None:
        partitions.insert(0, found.candidates[found.suggested])
        notices += found.notices
    notices += _sampling([*partitions, *(found.candidates.values() if found else ())])
    return Partitioning(table, options, prepared, tuple(partitions), found, plotted, notices)


def _sampling(partitions: Sequence[Partition]) -> list[Notice]:
    rows, compared = partitions[0].inertia.n, min(partition.silhouette.n for partition in partitions)
    text = msg(
        "Silhouettes are estimated on a seeded sample of about {compared} of the {rows} rows.",
        compared=min(round(compared, -2), rows),
        rows=rows,
    )
    return [Notice("silhouette-sampled", text)] if compared < rows else []

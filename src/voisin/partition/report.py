"""A Partitioning on one screen, and its full report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from voisin.document.blocks import Block, Bullets, Document, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Chart, Line, Panels, Rule
from voisin.document.sections import notices_section, repeating_section
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.inertia_report import classes_caption, decomposition, shown_classes, totals
from voisin.partition import class_tables
from voisin.partition.charts import Plane, dendrogram, distributions
from voisin.partition.class_tables import name
from voisin.partition.rows import Agreement, Partition
from voisin.recipe.report import column_summary, column_table

if TYPE_CHECKING:
    from voisin.partition.result import Partitioning


_PREPARED = Paragraph(msg("These figures are those of the prepared columns: filled, coded and scaled."))

_SCORES = {
    "explained": (msg("Share explained"), ".1%"),
    "silhouette": (msg("Silhouette"), ".3f"),
    "calinski_harabasz": (msg("Calinski-Harabasz"), ",.1f"),
}
_TITLES = [title for title, _ in _SCORES.values()]

GUIDE = Bullets(
    [
        msg(
            "The share explained is the inertia between classes over the total. More classes raise it even "
            "in noise, so look for the bend in its curve."
        ),
        msg(
            "The silhouette, from −1 to 1, says how much nearer rows are to their own class than to the "
            "next. Above 0.5 the classes are distinct; below 0.25 they overlap."
        ),
        msg(
            "The Calinski-Harabasz index divides the inertia between classes by that within them, and allows "
            "for the number of classes. Higher is better."
        ),
    ]
)
_ON_COMPARING = msg(
    "More classes tend to explain more, which the silhouette and the Calinski-Harabasz index allow for. "
    "The adjusted Rand index is 1 for two partitions that group the rows alike, and near 0 "
    "for unrelated ones."
)


def summarise(result: Partitioning) -> Document:
    """The conclusion comes last, where the eye is when a command ends."""
    blocks: list[Block] = [
        notices_section(result.notices),
        Section(msg("Columns"), [column_summary(result.prepared.columns)]),
        Section(msg("The number of classes"), [count_table(result)] if result.found else []),
    ]
    for partition in result.partitions:
        opening: list[Block] = [class_tables.overview(partition), totals(partition.inertia)]
        blocks.append(Section(class_tables.heading(result, partition), opening))
    blocks += [Section(msg("Comparison"), comparison(result)), class_tables.conclusion(result)]
    return Document(joined([class_tables.title(result), _rows(result)], " · "), blocks)


def compose(result: Partitioning, show_rows: bool = False) -> Document:
    plane = Plane.of(result.prepared.X, result.prepared.inputs, result.plotted, result.options.seed)
    blocks: list[Block] = [
        class_tables.conclusion(result),
        notices_section(result.notices),
        _data(result),
        Section(msg("The number of classes"), _finding(result)),
        Section(msg("Comparison"), comparison(result, explained=True)),
    ]
    for partition in result.partitions:
        sections = _account(result, partition, plane, show_rows)
        blocks += (
            [Section(class_tables.heading(result, partition), sections)] if result.comparisons else sections
        )
    blocks.append(repeating_section(result.table, result.command, result.options.seed))
    subtitle = joined([part for part in (result.table.source, _rows(result)) if part], " · ")
    return Document(class_tables.title(result), blocks, subtitle)


def _rows(result: Partitioning) -> Text:
    rows = plural("{n} row", "{n} rows", result.inertia.n)
    if dropped := len(result.table) - result.inertia.n:
        return joined([rows, plural("{n} row left out", "{n} rows left out", dropped)], ", ")
    return rows


def _data(result: Partitioning) -> Section:
    text = msg(
        "Distances between rows are Euclidean, on {columns}, prepared as follows.",
        columns=plural("{n} column", "{n} columns", len(result.prepared.inputs.sources)),
    )
    return Section(msg("The data"), [Paragraph(text), column_table(result.prepared.columns)])


def _finding(result: Partitioning) -> list[Block]:
    if result.found is None:
        return []
    blocks = [class_tables.method(result), count_table(result), *count_charts(result), GUIDE]
    if result.found.hierarchy is not None:
        numbers = result.prepared.inputs.row_numbers
        blocks.append(dendrogram(result.found.hierarchy, result.partitions[0], numbers))
    return blocks


def _account(result: Partitioning, partition: Partition, plane: Plane, show_rows: bool) -> list[Block]:
    picture: list[Block] = [
        class_tables.overview(partition),
        totals(partition.inertia),
        plane.chart(partition, show_rows),
    ]
    profiles = [class_tables.trait_table(partition), class_tables.profile_table(partition)]
    if show_rows:
        profiles.append(class_tables.typical_rows(partition, result.prepared.X))
    return [
        Section(msg("The classes"), picture),
        Section(msg("What sets each class apart"), profiles),
        Section(msg("Each column by class"), [distributions(partition, len(result.partitions))]),
        Section(msg("The inertia, step by step"), [_PREPARED, *decomposition(partition.inertia)]),
    ]


def count_table(result: Partitioning) -> Grid:
    """The best value of each index is marked."""
    partitions = list(result.candidates.values())
    rows = [
        [Number(len(partition.classes)), *_cells(partition), Number(int(partition.inertia.counts.min()))]
        for partition in partitions
    ]
    marked = {(list(result.candidates).index(result.suggested or 0), 0)}
    for column, score in ((2, "silhouette"), (3, "calinski_harabasz")):
        values = _values(partitions, score)
        marked |= set() if np.isnan(values).all() else {(int(np.nanargmax(values)), column)}
    header = [msg("Classes"), *_TITLES, msg("Smallest class")]
    return Grid(header, rows, marked=frozenset(marked if len(rows) > 1 else ()))


def count_charts(result: Partitioning) -> list[Block]:
    counts, partitions = list(result.candidates), list(result.candidates.values())
    charts = [
        Chart(
            title,
            Axis(msg("Classes"), whole=True),
            Axis(percent=score == "explained"),
            [Rule(x=result.suggested), Line(counts, _values(partitions, score), markers=True)],
        )
        for score, (title, _) in _SCORES.items()
    ]
    panels = Panels(
        charts, msg("The dashed line is the number suggested."), msg("Scores by number of classes")
    )
    return [panels] if len(counts) > 1 else []


def comparison(result: Partitioning, explained: bool = False) -> list[Block]:
    if not result.comparisons:
        return []
    rows = [[name(result, each), Number(len(each.classes)), *_cells(each)] for each in result.partitions]
    return [
        *([Paragraph(_ON_COMPARING)] if explained else []),
        Grid([msg("Partition"), msg("Classes"), *_TITLES], rows),
        *(_cross_table(result, agreement) for agreement in result.comparisons),
    ]


def _cells(partition: Partition) -> list[Text]:
    scores = partition.scores()
    return [Number(scores[score], spec) for score, (_, spec) in _SCORES.items()]


def _values(partitions: Sequence[Partition], score: str) -> np.ndarray:
    return np.array([partition.scores()[score] for partition in partitions], float)


def _cross_table(result: Partitioning, agreement: Agreement) -> Grid:
    first, second = agreement.first, agreement.second
    down, across = shown_classes(first.inertia), shown_classes(second.inertia)
    counts = agreement.table[np.ix_(down, across)].tolist()
    corner = joined([name(result, first), name(result, second)], " \\ ")
    index = msg("Adjusted Rand index: {index}.", index=Number(agreement.adjusted_rand, ".3f"))
    cuts = [caption for each in (first, second) if (caption := classes_caption(each.inertia))]
    return Grid(
        [corner, *(str(second.classes[code]) for code in across)],
        [[str(first.classes[code]), *map(Number, line)] for code, line in zip(down, counts, strict=True)],
        joined([index, *cuts], " "),
    )

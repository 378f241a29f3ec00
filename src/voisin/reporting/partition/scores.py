"""Partitions side by side: one for each number of classes, or one for each column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from voisin.clustering.partition import Agreement, Partition
from voisin.clustering.presenting import classes_caption, shown_classes
from voisin.document.blocks import Block, Bullets, Grid, Paragraph, joined
from voisin.document.charts import Axis, Chart, Line, Panels, Rule
from voisin.locale import Number, Text, msg
from voisin.reporting.partition.wording import name

if TYPE_CHECKING:
    from voisin.workflow.partition_result import Partitioning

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

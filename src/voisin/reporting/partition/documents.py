"""A Partitioning on one screen, and its full report."""

from __future__ import annotations

from typing import TYPE_CHECKING

from voisin.clustering.partition import Partition
from voisin.clustering.presenting import decomposition, totals
from voisin.document.blocks import Block, Document, Paragraph, Section, joined
from voisin.locale import Text, msg, plural
from voisin.reporting.closing import notices_section, repeating_section
from voisin.reporting.columns import column_summary, column_table
from voisin.reporting.partition import classes, scores, wording
from voisin.reporting.partition.dendrogram import dendrogram
from voisin.reporting.partition.distributions import distributions
from voisin.reporting.partition.scatter import Plane

if TYPE_CHECKING:
    from voisin.workflow.partition_result import Partitioning

_PREPARED = Paragraph(msg("These figures are those of the prepared columns: filled, coded and scaled."))


def summarise(result: Partitioning) -> Document:
    """The conclusion comes last, where the eye is when a command ends."""
    blocks: list[Block] = [
        notices_section(result.notices),
        Section(msg("Columns"), [column_summary(result.prepared.columns)]),
        Section(msg("The number of classes"), [scores.count_table(result)] if result.found else []),
    ]
    for partition in result.partitions:
        overview: list[Block] = [classes.overview(partition), totals(partition.inertia)]
        blocks.append(Section(wording.heading(result, partition), overview))
    blocks += [Section(msg("Comparison"), scores.comparison(result)), wording.conclusion(result)]
    return Document(joined([wording.title(result), _rows(result)], " · "), blocks)


def compose(result: Partitioning, show_rows: bool = False) -> Document:
    plane = Plane.of(result.prepared.X, result.prepared.inputs, result.plotted, result.options.seed)
    blocks: list[Block] = [
        wording.conclusion(result),
        notices_section(result.notices),
        _data(result),
        Section(msg("The number of classes"), _finding(result)),
        Section(msg("Comparison"), scores.comparison(result, explained=True)),
    ]
    for partition in result.partitions:
        sections = _account(result, partition, plane, show_rows)
        blocks += [Section(wording.heading(result, partition), sections)] if result.comparisons else sections
    blocks.append(repeating_section(result.table, result.command, result.options.seed))
    subtitle = joined([part for part in (result.table.source, _rows(result)) if part], " · ")
    return Document(wording.title(result), blocks, subtitle)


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
    blocks = [wording.method(result), scores.count_table(result), *scores.count_charts(result), scores.GUIDE]
    if result.found.hierarchy is not None:
        numbers = result.prepared.inputs.row_numbers
        blocks.append(dendrogram(result.found.hierarchy, result.partitions[0], numbers))
    return blocks


def _account(result: Partitioning, partition: Partition, plane: Plane, show_rows: bool) -> list[Block]:
    picture: list[Block] = [
        classes.overview(partition),
        totals(partition.inertia),
        plane.chart(partition, show_rows),
    ]
    profiles = [classes.trait_table(partition), classes.profile_table(partition)]
    if show_rows:
        profiles.append(classes.typical_rows(partition, result.prepared.X))
    return [
        Section(msg("The classes"), picture),
        Section(msg("What sets each class apart"), profiles),
        Section(msg("Each column by class"), [distributions(partition, len(result.partitions))]),
        Section(msg("The inertia, step by step"), [_PREPARED, *decomposition(partition.inertia)]),
    ]

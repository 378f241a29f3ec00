"""A Description on one screen, and its full report."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voisin.describe import charts, joint_report
from voisin.describe.links import TargetLink
from voisin.describe.result import Description
from voisin.describe.summaries import FIGURES, ColumnSummary
from voisin.document.blocks import Block, Bullets, Document, Grid, GridText, Paragraph, Section, joined
from voisin.document.charts import Boxes, Panels, Points, Tiles
from voisin.document.sections import notices_section, repeating_section
from voisin.document.text import in_full, shorten, span
from voisin.errors import abridge
from voisin.locale import Message, Number, Text, msg, plural
from voisin.table.column import HOURS, Cell

_TYPES = {
    "number": plural("number", "number", 1),
    "date": msg("date"),
    "category": plural("category", "category", 1),
    "ordinal": plural("ordinal", "ordinal", 1),
    "text": msg("text"),
    "empty": msg("empty"),
}
_MEASURES = {
    "correlation": msg("correlation"),
    "correlation_ratio": msg("correlation ratio"),
    "cramers_v": msg("Cramér's V"),
}
_FIGURES = [msg("Min."), msg("1st Qu."), msg("Median"), msg("Mean"), msg("3rd Qu."), msg("Max.")]
_BLOCKS = " ▁▂▃▄▅▆▇█"

# The groups named on one line, the letters of each name, and the bars of a histogram in letters.
_GROUPS_NAMED, _LONGEST_LEVEL, _BARS = 3, 20, 10
_SCREEN_WIDTH = 100


class _Room(NamedTuple):
    """The most that is shown: lines in a table, charts of a kind, and columns of the first rows."""

    lines: int
    charts: int
    across: int
    # In letters.
    cell: int
    name: int


_SCREEN, _REPORT = _Room(20, 16, 14, 11, 20), _Room(100, 60, 60, 40, 40)


def summarise(result: Description) -> Document:
    """Its charts are for a notebook: a terminal leaves them out."""
    blocks: list[Block] = [
        notices_section(result.notices),
        _first_rows(result, _SCREEN),
        *_columns(result, _SCREEN),
        *_distributions(result, _SCREEN.charts),
        *_left_out(result, 8),
        *joint_report.strongest_pairs(result.correlations, 3),
        *([joint_report.components_in_brief(result.pca)] if result.pca else []),
        *_links(result, _SCREEN),
    ]
    return Document(_size(result), blocks)


def compose(result: Description, show_rows: bool = False) -> Document:
    first = [_first_rows(result, _REPORT)] if show_rows else []
    components = joint_report.component_blocks(result.pca, show_rows) if result.pca else []
    blocks: list[Block] = [
        _opening(result),
        notices_section(result.notices),
        Section(msg("Columns"), [*first, *_columns(result, _REPORT), *_left_out(result, 100)]),
        Section(msg("Distributions"), _distributions(result, _REPORT.charts)),
        Section(msg("Each column against the target"), _against_target(result, show_rows)),
        Section(msg("Correlations"), joint_report.correlation_blocks(result.correlations)),
        Section(msg("Principal component analysis"), components),
        replace(repeating_section(result.table, result.command, None), title=msg("Repeating this work")),
    ]
    return Document(msg("A first look at the table"), blocks, _size(result))


def _size(result: Description) -> Text:
    rows = plural("{n} row", "{n} rows", result.n_rows)
    size = joined([rows, plural("{n} column", "{n} columns", len(result.columns))], ", ")
    return joined([result.table.source, size], " · ") if result.table.source else size


def _opening(result: Description) -> Paragraph:
    gaps = {name: count for name, count in result.missing.items() if count}
    if not gaps:
        return Paragraph(msg("No cell is missing."), lead=True)
    text = plural(
        "{n} cell is missing ({share:.1%}), in {names}.",
        "{n} cells are missing ({share:.1%}), in {names}.",
        sum(gaps.values()),
        share=sum(gaps.values()) / result.n_rows / len(result.columns),
        names=abridge(sorted(gaps, key=lambda name: -gaps[name])),
    )
    return Paragraph(text, lead=True)


def _first_rows(result: Description, room: _Room) -> Grid:
    names = list(result.columns)[: room.across]

    def written(cell: Cell, kind: str) -> Text:
        if isinstance(cell, int | float) and not isinstance(cell, bool):
            return in_full(Number(cell))
        if not (text := "" if cell is None else str(cell)):
            return ""
        # As a message, a number keeps its spelling and aligns to the right.
        return joined([text]) if kind == "number" else text if kind == "date" else shorten(text, room.cell)

    cells = [
        [written(cell, result.columns[name].type) for cell in result.first_cells(name)] for name in names
    ]
    caption = msg("The first rows")
    if len(names) < len(result.columns):
        caption = msg(
            "The first rows, in {shown} of {count} columns", shown=len(names), count=len(result.columns)
        )
    numbers = [Number(int(row), "d") for row in result.table.row_numbers[result.rows[: len(cells[0])]]]
    return Grid(["", *names], list(zip(numbers, *cells, strict=True)), caption)


def _columns(result: Description, room: _Room) -> list[Block]:
    """A table for the numbers, and one for the other columns."""
    numbers = [column for column in result.columns.values() if column.type == "number"]
    others = [column for column in result.columns.values() if column.type != "number"]
    header = [msg("Numbers"), msg("Missing"), *_FIGURES, msg("SD")]
    rows = [[shorten(c.name, room.name), Number(c.missing), *_figures(c)] for c in numbers[: room.lines]]
    first = Grid(header, rows, _cut(room.lines, len(numbers)))
    if room is _SCREEN and span([*GridText.of(first, "en").natural_widths(), _BARS], 2) <= _SCREEN_WIDTH:
        rows = [[*row, _bars(column)] for row, column in zip(rows, numbers, strict=False)]
        first = replace(first, header=[*header, msg("Shape")], rows=rows)
    lines = [
        [shorten(c.name, room.name), _TYPES[c.type], Number(c.missing), Number(c.distinct), _contents(c)]
        for c in others[: room.lines]
    ]
    titles = [msg("Other types"), msg("Read as"), msg("Missing"), msg("Distinct"), msg("Values")]
    return [table for table in (first, Grid(titles, lines, _cut(room.lines, len(others)))) if table.rows]


def _cut(most: int, count: int) -> Text | None:
    cut = msg("The first {shown} of {count}. The others are in --json.", shown=most, count=count)
    return cut if count > most else None


def _figures(column: ColumnSummary) -> list[Text]:
    return [_figure(column, getattr(column, name)) for name in (*FIGURES, "std")]


def _figure(column: ColumnSummary, value: float | None) -> Text:
    """Four digits as in R, or more if the column varies only beyond them."""
    if value is None:
        return Number(None)
    if column.source and column.source.type.unit == HOURS:
        return column.source.show(round(value * 60) / 60, ())
    if 1e3 <= abs(value) < 1e15 and (column.std or 10) >= 10:
        return Number(value, ",.0f")
    digits = 2 + np.log10(abs(value) / column.std) if column.std and value else 0
    return Number(value, f",.{int(np.clip(np.ceil(digits), 4, 15))}g")


def _bars(column: ColumnSummary) -> str:
    """The histogram in letters. A bar that holds any row shows."""
    assert column.histogram is not None
    counts = column.histogram[0]
    counts = np.add.reduceat(counts, np.arange(0, len(counts), -(-len(counts) // _BARS)))
    heights = np.ceil(counts / counts.max() * (len(_BLOCKS) - 1)).astype(int)
    return "".join(_BLOCKS[height] for height in heights)


def _contents(column: ColumnSummary) -> Text:
    if column.type == "date":
        figures = {name: getattr(column, name) for name in ("minimum", "median", "maximum")}
        return msg("{minimum} to {maximum}, median {median}", **figures)
    if column.grouping is None:
        return ""
    shown, names = column.grouping.commonest(_GROUPS_NAMED)
    counts = [Number(int(size)) for size in column.grouping.sizes[shown]]
    return _listing(names, counts, len(shown) < len(column.grouping.labels), "\u00a0(", ")")


def _listing(
    names: Sequence[Text], figures: Sequence[Text], more: bool, link: str = "\u00a0→\u00a0", end: str = ""
) -> Text:
    short = (shorten(name, _LONGEST_LEVEL) if isinstance(name, str) else name for name in names)
    pairs = [joined([name, link, figure, end]) for name, figure in zip(short, figures, strict=True)]
    # A comma would be lost among French decimals.
    return joined([*pairs, *["…"] * more], " · ")


def _left_out(result: Description, most: int) -> list[Block]:
    alike: dict[str, tuple[Message, list[str]]] = {}
    for column in result.columns.values():
        if column.reason:
            alike.setdefault(column.reason.template, (column.reason, []))[1].append(column.name)
    if not alike:
        return []
    parts = (
        msg("{names} ({reason})", names=abridge(names, most), reason=why) for why, names in alike.values()
    )
    listed = functools.reduce(lambda first, then: msg("{first}; {then}", first=first, then=then), parts)
    return [Paragraph(msg("A study would leave out {columns}.", columns=listed))]


def _distributions(result: Description, most: int) -> list[Block]:
    drawn = [c for c in result.columns.values() if c.reason is None and (c.histogram or c.grouping)]
    panels = [charts.distribution(column) for column in drawn[:most]]
    title = msg("The distribution of each column")
    return [Panels(panels, _captions(drawn, most), title, small=True)] if drawn else []


def _captions(columns: Sequence[ColumnSummary], most: int, *first: Text) -> Text | None:
    said, shown = list(first), columns[:most]
    if len(shown) < len(columns):
        said.append(msg("{shown} of the {count} columns are drawn.", shown=most, count=len(columns)))
    if any(column.grouping and len(column.grouping.labels) > charts.MOST_GROUPS for column in shown):
        said.append(msg("A category shows its {count} commonest levels at most.", count=charts.MOST_GROUPS))
    if any(column.type == "date" for column in shown):
        said.append(msg("Dates are grouped into periods of equal length, each named by its start."))
    return joined(said, " ") if said else None


def _links(result: Description, room: _Room) -> list[Block]:
    if result.target is None or not result.against_target:
        return []
    target, links = result.columns[result.target], list(result.against_target.values())
    rows = [
        [
            shorten(one.name, room.name),
            Number(one.strength, ".3f"),
            _MEASURES[one.measure],
            _detail(result, one, target),
        ]
        for one in links[: room.lines]
    ]
    title = msg('Against "{target}", the strongest link first.', target=target.name)
    caption = joined([title, cut], " ") if (cut := _cut(room.lines, len(links))) else title
    header = [msg("Column"), msg("Link"), msg("Measure"), *[msg("In brief")] * any(row[-1] for row in rows)]
    return [Grid(header, [row[: len(header)] for row in rows], caption)]


def _detail(result: Description, link: TargetLink, target: ColumnSummary) -> Text:
    """The means, or the shares of the last class, in the commonest groups."""
    column = result.columns[link.name]
    groups = column.grouping or target.grouping
    if groups is None or not (found := link.means or link.counts):
        return ""
    keys = groups.keys
    shown, named = groups.commonest(min(_GROUPS_NAMED, len(found)), [key in found for key in keys])
    more = len(shown) < len(found)
    if link.means:
        number = target if column.grouping else column
        means = [_figure(number, link.means[keys[group]]) for group in shown]
        return msg("means: {figures}", figures=_listing(named, means, more))
    assert target.grouping is not None
    lines = [list(link.counts[keys[group]].values()) for group in shown]
    shares = [Number(line[-1] / sum(line), ".0%") for line in lines]
    label = str(target.grouping.labels[-1])
    return msg('share of "{label}": {figures}', label=label, figures=_listing(named, shares, more))


def _against_target(result: Description, show_rows: bool) -> list[Block]:
    if result.target is None or not result.against_target:
        return []
    target, links = result.columns[result.target], list(result.against_target.values())
    guide = {
        "correlation": msg("A correlation, from −1 to 1, links two numbers."),
        "correlation_ratio": msg(
            "A correlation ratio, from 0 to 1, links a number and groups. Its square is the share of the "
            "variance that lies between the groups."
        ),
        "cramers_v": msg("Cramér's V, from 0 to 1, links two categories. Many small levels inflate it."),
    }
    reading = {
        Points: msg("A scatter plot shows a sample of the rows."),
        Boxes: msg(
            "A box holds the middle half of a group and marks its median. "
            "Rows beyond its whiskers are not drawn."
        ),
        Tiles: msg("A table of percentages gives the share of each class within each level."),
    }
    measures = [measure for measure in guide if any(link.measure == measure for link in links)]
    caution = msg("A link is not a cause, and a column with a weak link may still help beside others.")
    columns = [result.columns[link.name] for link in links]
    drawn = [charts.against(column, target, show_rows) for column in columns[: _REPORT.charts]]
    hints = [hint for kind, hint in reading.items() if any(type(c.layers[0]) is kind for c in drawn)]
    return [
        *_links(result, _REPORT),
        Bullets([*(guide[measure] for measure in measures), caution]),
        Panels(drawn, _captions(columns, _REPORT.charts, *hints), msg("The columns and the target")),
    ]

"""A Description on one screen, and its full report."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voisin.describe import joint_report
from voisin.describe.joint import TargetLink
from voisin.describe.run import Description
from voisin.describe.summaries import FIGURES, ColumnSummary, Grouping
from voisin.document.blocks import (
    Blocks,
    Bullets,
    Document,
    Grid,
    GridColumn,
    GridText,
    Paragraph,
    Section,
    joined,
    sentences,
)
from voisin.document.charts import Axis, Bars, Boxes, Chart, Labels, Layer, Panels, Points, Tiles, spread
from voisin.document.sections import notices_section, repeating_section
from voisin.document.text import in_full, shorten, span
from voisin.errors import abridge
from voisin.locale import Message, Number, Text, msg, plural
from voisin.metrics.components import dots
from voisin.metrics.outcome import TOO_SMALL, ratio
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
_TITLES = [msg("Min."), msg("1st Qu."), msg("Median"), msg("Mean"), msg("3rd Qu."), msg("Max."), msg("SD")]
_FIGURES = list(zip((*FIGURES, "std"), _TITLES, strict=True))
_BLOCKS = " ▁▂▃▄▅▆▇█"

# The groups named on one line, the letters of each name, and the bars of a histogram in letters.
_GROUPS_NAMED, _LONGEST_LEVEL, _BARS = 3, 20, 10
_SCREEN_WIDTH = 100
# As many as a small chart can name, down its side and along its foot.
_MOST_GROUPS, _MOST_ACROSS = 10, 6
# The mean number of rows at each value, from which a number is drawn as a category.
_LEAST_REPEATS = 5
# What chance gives is worth showing from here.
_SLIGHT_LINK = 0.1
# The rows of a small scatter plot, and the steps to which they are rounded unless rows may be shown.
_MOST_POINTS, _STEPS = 400, 60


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
    blocks: Blocks = [
        notices_section(result.notices),
        _first_rows(result, _SCREEN),
        _columns(result, _SCREEN),
        _distributions(result, _SCREEN.charts),
        _left_out(result, 8),
        joint_report.strongest_pairs(result.correlations, 3),
        result.pca is not None and joint_report.components_in_brief(result.pca),
        _links(result, _SCREEN, show_rows=True),
    ]
    return Document(_size(result), blocks)


def compose(result: Description, show_rows: bool = False) -> Document:
    components = result.pca is not None and joint_report.component_blocks(result.pca, show_rows)
    first = show_rows and _first_rows(result, _REPORT)
    blocks: Blocks = [
        _opening(result),
        notices_section(result.notices),
        Section(msg("Columns"), [first, _columns(result, _REPORT), _left_out(result, 100)]),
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
    return sentences(result.table.source, size, separator=" · ")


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
        (name, [written(cell, result.columns[name].type) for cell in result.first_cells(name)])
        for name in names
    ]
    numbers = result.table.row_numbers[result.rows[: len(cells[0][1])]]
    cut = msg("The first rows, in {shown} of {count} columns", shown=len(names), count=len(result.columns))
    caption = cut if len(names) < len(result.columns) else msg("The first rows")
    return Grid.of_columns([("", numbers, "d"), *cells], caption)


def _columns(result: Description, room: _Room) -> Blocks:
    """A table for the numbers, and one for the other columns."""
    numbers = [column for column in result.columns.values() if column.type == "number"]
    others = [column for column in result.columns.values() if column.type != "number"]
    shown = numbers[: room.lines]
    figures: list[GridColumn] = [
        (msg("Numbers"), [shorten(column.name, room.name) for column in shown]),
        (msg("Missing"), [column.missing for column in shown]),
        *((title, [_figure(column, getattr(column, name)) for column in shown]) for name, title in _FIGURES),
    ]
    if room is _SCREEN:
        widths = GridText.of(Grid.of_columns(figures), "en").natural_widths()
        if span([*widths, _BARS], 2) <= _SCREEN_WIDTH:
            figures.append((msg("Shape"), map(_bars, shown)))
    lines = [
        [shorten(c.name, room.name), _TYPES[c.type], c.missing, c.distinct, _contents(c)]
        for c in others[: room.lines]
    ]
    titles = [msg("Other types"), msg("Read as"), msg("Missing"), msg("Distinct"), msg("Values")]
    tables = Grid.of_columns(figures, _cut(room, numbers)), Grid(titles, lines, _cut(room, others))
    return [table for table in tables if table.rows]


def _cut(room: _Room, lines: Sequence[object]) -> Text:
    cut = msg("The first {shown} of {count}. The others are in --json.", shown=room.lines, count=len(lines))
    return cut if len(lines) > room.lines else ""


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


def _left_out(result: Description, most: int) -> Blocks:
    alike: dict[str, tuple[Message, list[str]]] = {}
    for column in result.columns.values():
        if column.reason:
            alike.setdefault(column.reason.template, (column.reason, []))[1].append(column.name)
    if not alike:
        return None
    parts = (
        msg("{names} ({reason})", names=abridge(names, most), reason=why) for why, names in alike.values()
    )
    listed = functools.reduce(lambda first, then: msg("{first}; {then}", first=first, then=then), parts)
    return msg("A study would leave out {columns}.", columns=listed)


def _distributions(result: Description, most: int) -> Blocks:
    drawn = [c for c in result.columns.values() if c.reason is None and (c.histogram or c.grouping)]
    charts, title = list(map(_distribution, drawn[:most])), msg("The distribution of each column")
    return charts and Panels(charts, _caption(drawn, most), title, small=True)


def _distribution(column: ColumnSummary) -> Chart:
    if column.histogram is not None:
        counts, edges = column.histogram
        bars = Bars(edges[1:] / 2 + edges[:-1] / 2, counts, thickness=float(edges[1] - edges[0]) or 1.0)
        whole = bool(edges[1] - edges[0] == 1)
        return Chart(column.name, Axis(whole=whole), Axis(msg("Count"), whole=True), [bars])
    assert column.grouping is not None
    shown, names = column.grouping.commonest(_MOST_GROUPS)
    bars = Bars(np.arange(len(shown)), column.grouping.sizes[shown])
    return Chart(column.name, Axis(msg("Count"), whole=True), Axis(categories=names), [bars])


def _caption(columns: Sequence[ColumnSummary], most: int) -> Text:
    shown = columns[:most]
    many = any(column.grouping and len(column.grouping.labels) > _MOST_GROUPS for column in shown)
    dated = any(column.type == "date" for column in shown)
    return sentences(
        len(columns) > most
        and msg("{shown} of the {count} columns are drawn.", shown=most, count=len(columns)),
        many and msg("A category shows its {count} commonest levels at most.", count=_MOST_GROUPS),
        dated and msg("Dates are grouped into periods of equal length, each named by its start."),
    )


def _links(result: Description, room: _Room, show_rows: bool) -> Grid | None:
    if result.target is None or not result.against_target:
        return None
    target, links = result.columns[result.target], list(result.against_target.values())
    shown = links[: room.lines]
    details = [_detail(link, result.columns[link.name], target, show_rows) for link in shown]
    title = msg('Against "{target}", the strongest link first.', target=target.name)
    strengths, chances = [abs(link.strength or 0) for link in shown], [link.chance for link in shown]
    adjusted = strengths != sorted(strengths, reverse=True) or any((c or 0) > _SLIGHT_LINK for c in chances)
    on_chance = msg('The order allows for "Chance", which is the link that an unrelated column would show.')
    return Grid.of_columns(
        [
            (msg("Column"), [shorten(link.name, room.name) for link in shown]),
            (msg("Link"), [link.strength for link in shown], ".3f"),
            adjusted and (msg("Chance"), chances, ".3f"),
            (msg("Measure"), [_MEASURES[link.measure] for link in shown]),
            any(details) and (msg("In brief"), details),
        ],
        sentences(title, adjusted and on_chance, _cut(room, links)),
    )


def _detail(link: TargetLink, column: ColumnSummary, target: ColumnSummary, show_rows: bool) -> Text:
    """The means, or the shares of the last class, in the commonest groups."""
    groups, found = column.grouping or target.grouping, link.means or link.counts
    if groups is None:
        return ""
    keys = groups.keys
    shown, named = groups.commonest(_GROUPS_NAMED, groups.safe(show_rows) & [key in found for key in keys])
    more = len(shown) < len(found)
    if link.means and named:
        number = target if column.grouping else column
        means = [_figure(number, link.means[keys[group]]) for group in shown]
        return msg("means: {figures}", figures=_listing(named, means, more))
    if not (named and target.grouping and target.grouping.safe(show_rows).any()):
        return ""
    last = np.flatnonzero(target.grouping.safe(show_rows))[-1]
    lines = [list(link.counts[keys[group]].values()) for group in shown]
    shares = [Number(line[last] / sum(line), ".0%") for line in lines]
    label = str(target.grouping.labels[last])
    return msg('share of "{label}": {figures}', label=label, figures=_listing(named, shares, more))


def _against_target(result: Description, show_rows: bool) -> Blocks:
    if result.target is None or not result.against_target:
        return None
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
    drawn = [chart for column in columns[: _REPORT.charts] if (chart := _against(column, target, show_rows))]
    hints = [hint for kind, hint in reading.items() if any(type(c.layers[0]) is kind for c in drawn)]
    groupings = filter(None, (target.grouping, *map(_levels, columns[: _REPORT.charts])))
    caption = sentences(*hints, _caption(columns, _REPORT.charts))
    return [
        _links(result, _REPORT, show_rows),
        Bullets([*(guide[measure] for measure in measures), caution]),
        drawn and Panels(drawn, caption, msg("The columns and the target")),
        not all(groups.safe(show_rows).all() for groups in groupings) and TOO_SMALL,
    ]


def _against(column: ColumnSummary, target: ColumnSummary, show_rows: bool) -> Chart | None:
    """None if every group is too small to be shown."""
    title = msg("{first} and {second}", first=column.name, second=target.name)
    levels, classes = _levels(column), target.grouping
    if any(groups and not groups.safe(show_rows).any() for groups in (levels, classes)):
        return None
    if levels and classes:
        return _shares(title, levels, classes, target.name, show_rows)
    number = target if levels else column
    assert number.values is not None
    if groups := levels or classes:
        shown, names = groups.commonest(_MOST_GROUPS, groups.safe(show_rows))
        boxes = Boxes.of([number.values[groups.codes == group] for group in shown], coloured=not levels)
        return Chart(title, Axis(number.name), Axis(categories=names), [boxes], names)
    assert target.values is not None
    rows = np.flatnonzero(~np.isnan(number.values) & ~np.isnan(target.values))
    rows = rows[spread(len(rows), _MOST_POINTS)]
    (x, y), _ = dots(np.array([number.values[rows], target.values[rows]]), len(rows), show_rows, _STEPS)
    return Chart(title, Axis(column.name), Axis(target.name), [Points(x, y)])


def _levels(column: ColumnSummary) -> Grouping | None:
    """A number with a few values that repeat, such as a 0 or a 1, is drawn as a category."""
    if column.values is None or column.distinct > min(_MOST_GROUPS, column.filled / _LEAST_REPEATS):
        return column.grouping
    values = np.unique(column.values)[: column.distinct]
    labels = tuple(joined([in_full(Number(value))]) for value in values.tolist())
    return Grouping(labels, np.searchsorted(values, column.values))


def _shares(title: Text, levels: Grouping, classes: Grouping, target: str, show_rows: bool) -> Chart:
    down, names = levels.commonest(_MOST_GROUPS, levels.safe(show_rows))
    across, labels = classes.commonest(_MOST_ACROSS, classes.safe(show_rows))
    table = levels.crossed(classes)[down]
    shares = ratio(table[:, across], table.sum(axis=1, keepdims=True))
    y, x = np.nonzero(~np.isnan(shares))
    layers: list[Layer] = [
        Tiles(range(len(across)), range(len(down)), shares, title=msg("Share"), limits=(0, 1), percent=True),
        Labels(x, y, [Number(share, ".0%") for share in shares[y, x].tolist()]),
    ]
    return Chart(title, Axis(target, categories=labels), Axis(categories=names), layers)

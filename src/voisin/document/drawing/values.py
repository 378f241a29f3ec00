"""The values of a chart for a reader of HTML: on hover, and as tables. Neither needs a script.

They come from the chart's own layers, so points that were snapped stay so. Dots, bins, boxes and cells
stand for rows of the table: their positions get no more digits than the picture shows, and dots are
sorted, which hides the order of the rows.
"""

from __future__ import annotations

import html
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.document.charts import Bars, Boxes, Labels, Layer, Line, Points, Rule, Segments, Tiles, marks
from voisin.document.drawing.marks import Record
from voisin.document.drawing.plot import Plot
from voisin.document.drawing.scales import Scale, edges
from voisin.document.text import written
from voisin.locale import Number, Text, msg

# The most values of one layer, in a chart that stands alone and in a panel. More are thinned evenly.
_MOST_ALONE, _MOST_IN_PANEL = 1000, 300
# An axis can be read to about this share of its length.
_RESOLUTION = 1 / 300

_BOX = {"low": msg("Low whisker"), "first_quartile": msg("First quartile"), "median": msg("Median")}
_BOX |= {"third_quartile": msg("Third quartile"), "high": msg("High whisker")}

# A heading and the value under it.
Cell = tuple[str, str]


@dataclass(frozen=True)
class Readout:
    """What one mark says, and the SVG element that says it on hover, less its closing bracket."""

    cells: list[Cell]
    target: str
    caption: str = ""
    # The first two cells are the column and the row of a cross table.
    crossed: bool = False


def readable(plot: Plot) -> tuple[str, dict[str, Any]]:
    """Markup with a tooltip on each mark; the same values as tables, with a note if some are missing."""
    reader = _ValueReader(plot)
    # Rules cross other marks, so they go underneath.
    layers = sorted(plot.chart.layers, key=lambda layer: not isinstance(layer, Tiles | Rule))
    readings = [reading for layer in layers for reading in reader.layer(layer) if reading.cells]
    colon = written(msg("{name}: {value}", name="", value=""), plot.lang)
    tips = []
    for reading in readings:
        lines = [reading.caption, *(colon.join(filter(None, cell)) for cell in reading.cells if cell[1])]
        text = html.escape("\n".join(filter(None, lines)), quote=False)
        if reading.target:
            tips.append(f"<{reading.target}><title>{text}</title></{reading.target.split()[0]}>")
    note = msg("These are evenly spaced values. In Python, the chart's numbers() gives them all.")
    shown = {"tables": _tables(readings), "note": written(note, plot.lang) if reader.thinned else ""}
    return f'<g class="hover">{"".join(tips)}</g>', shown


def _tables(readings: list[Readout]) -> list[dict[str, Any]]:
    """Marks with the same headings share a table, whatever their layer."""
    alike: dict[tuple[str, bool, tuple[str, ...]], list[list[str]]] = {}
    for reading in readings:
        header, row = zip(*reading.cells, strict=True)
        alike.setdefault((reading.caption, reading.crossed, header), []).append(list(row))
    tables = []
    for (caption, crossed, header), rows in alike.items():
        if crossed:
            cells = {(across, down): value for across, down, value in rows}
            columns, lines = (list(dict.fromkeys(side)) for side in zip(*cells, strict=True))
            caption, header = header[2], (" \\ ".join(filter(None, header[1::-1])), *columns)
            rows = [[line, *(cells.get((column, line), "") for column in columns)] for line in lines]
        tables.append({"caption": caption, "crossed": crossed, "header": header, "rows": rows})
    return sorted(tables, key=lambda table: -len(table["rows"]))


class _ValueReader:
    def __init__(self, plot: Plot) -> None:
        self.chart, self.lang, self.x, self.y = plot.chart, plot.lang, plot.x, plot.y
        self.most = _MOST_ALONE if plot.in_row == 1 else _MOST_IN_PANEL
        self.thinned = False
        self.labels = [layer for layer in self.chart.layers if isinstance(layer, Labels)]
        self.lying = bool(self.chart.y.categories)

    def layer(self, layer: Layer) -> Iterator[Readout]:
        match layer:
            case Line(guide=False):
                for mark in self.placed(marks(layer)):
                    cells = [*self.place(mark), *self.interval(mark, self.y)]
                    yield Readout(cells and [*self.group(mark), *cells], self.dot(mark))
            case Points():
                yield from self.points(layer)
            case Bars() | Boxes():
                yield from self.bars(layer)
            case Tiles():
                yield from self.tiles(layer)
            case Rule():
                yield from self.rule(layer)
            # Without categories, segments are a drawing: branches, residuals or a diagonal.
            case Segments() if self.lying or self.chart.x.categories:
                yield from self.segments(layer)
            # On bars and tiles, labels repeat or complete the values of those.
            case Labels() if not any(isinstance(other, Bars | Tiles) for other in self.chart.layers):
                for mark in self.placed(marks(layer)):
                    label = self.text(msg("Label")), self.text(mark["text"])
                    yield Readout([label, *self.place(mark)], self.dot(mark))

    def points(self, points: Points) -> Iterator[Readout]:
        key = "y" if self.lying else "x"
        distinct = {(mark[key], *mark.values()): mark for mark in marks(points) if self.holds(mark)}
        found = [distinct[place] for place in sorted(distinct)]
        # One dot for each category is a statistic, and no row.
        places = {mark[key] for mark in found if mark[key] % 1 == 0}
        statistics = bool(getattr(self.chart, key).categories) and len(places) == len(found)
        caption = self.text(msg("Centres")) if points.style == "centre" else ""
        for mark in self.placed(found):
            cells = self.place(mark, coarse=points.style == "dot" and not statistics)
            yield Readout(cells and [*self.group(mark), *cells], self.dot(mark), caption)

    def bars(self, layer: Bars | Boxes) -> Iterator[Readout]:
        across, along = (self.y, self.x) if self.lying else (self.x, self.y)
        thickness = float(layer.thickness)
        steps = np.diff(np.ravel(layer.position))
        binned = len(steps) > 0 and np.allclose(steps, thickness) and not (across.whole and thickness <= 1)
        for mark in marks(layer):
            ends = mark["position"] - thickness / 2, mark["position"] + thickness / 2
            heading, position = self.cell(across, mark["position"])
            if binned:
                low, high = (self.number(across, end, coarse=True) for end in ends)
                position = self.text(msg("{low} to {high}", low=low, high=high))
            if isinstance(layer, Bars):
                value, cells = mark["value"], [self.cell(along, mark["value"]), *self.interval(mark, along)]
            else:
                value = mark["median"]
                cells = [(self.text(name), self.number(along, mark[key], True)) for key, name in _BOX.items()]
            # The whole strip answers, since a bar may be too short to point at.
            strip = (along.start, along.end)
            if math.isfinite(value) and across.holds(mark["position"]):
                target = self.box(strip, ends) if self.lying else self.box(ends, strip)
                yield Readout([(heading, position), *self.group(mark), *cells], target)

    def tiles(self, tiles: Tiles) -> Iterator[Readout]:
        values, x, y = (np.asarray(held, float) for held in (tiles.values, tiles.x, tiles.y))
        crossed = bool(self.chart.x.categories and self.chart.y.categories)
        filled = np.isfinite(values)
        # A surface is sampled more coarsely than scattered cells, each of which may matter.
        most = _MOST_IN_PANEL // 2 if filled.all() else _MOST_ALONE
        stride = 1 if crossed else max(1, math.ceil(math.sqrt(filled.sum() / most)))
        self.thinned |= stride > 1
        across, up = edges(x, self.chart.x.log), edges(y, self.chart.y.log)
        labels = {(mark["x"], mark["y"]): mark["text"] for layer in self.labels for mark in marks(layer)}
        title = self.text(tiles.title or self.chart.legend or msg("Value"))
        caption = self.text(msg("Background")) if tiles.grouped else ""
        for j, i in (stride * np.argwhere(filled[::stride, ::stride] | crossed)).tolist():
            value, label = float(values[j, i]), labels.get((x[i], y[j]))
            if not filled[j, i]:
                shown = ""
            elif tiles.grouped:
                shown = self.name(int(value))
            else:
                shown = self.text(Number(value, ".2%" if tiles.percent else ""))
            if label is not None and getattr(label, "value", None) != value:
                shown = f"{self.text(label)} ({shown})"
            cells = [self.cell(self.x, x[i], True), self.cell(self.y, y[j], True), (title, shown)]
            centre = {"x": x[i], "y": y[j]}
            target = self.dot(centre) if stride > 1 else self.box(across[i : i + 2], up[j : j + 2])
            yield Readout(cells, target if shown else "", caption, crossed)

    def rule(self, rule: Rule) -> Iterator[Readout]:
        scale, value = (self.x, rule.x) if rule.x is not None else (self.y, rule.y)
        if value and scale.holds(value) and not scale.axis.hidden:
            at = f"{scale.pixel(value):.0f}"
            path = f"M{at} 0V{self.y.length}" if scale is self.x else f"M0 {at}H{self.x.length}"
            caption = self.text(rule.label or msg("Dashed line"))
            yield Readout([self.cell(scale, value)], f'path d="{path}"', caption)

    def segments(self, segments: Segments) -> Iterator[Readout]:
        (across, key), (along, name) = ((self.y, "y"), (self.x, "x"))[:: 1 if self.lying else -1]
        for mark in self.placed(marks(segments)):
            if mark[key] == mark[f"{key}2"] and self.holds({"x": mark["x2"], "y": mark["y2"]}):
                ends = {"low": mark[name], "high": mark[f"{name}2"]}
                start = f"{self.x.pixel(mark['x']):.0f} {self.y.pixel(mark['y']):.0f}"
                end = f"{self.x.pixel(mark['x2']):.0f} {self.y.pixel(mark['y2']):.0f}"
                position = self.cell(across, mark[key] if mark[key] % 1 == 0 else math.nan)
                yield Readout([position, *self.interval(ends, along)], f'path d="M{start}L{end}"')

    def holds(self, mark: Record) -> bool:
        return self.x.holds(mark["x"]) and self.y.holds(mark["y"])

    def placed(self, found: list[Record]) -> list[Record]:
        found = [mark for mark in found if self.holds(mark)]
        if len(found) <= self.most:
            return found
        self.thinned = True
        return [found[index] for index in np.linspace(0, len(found) - 1, self.most).round().astype(int)]

    def place(self, mark: Record, coarse: bool = False) -> list[Cell]:
        sides = ((self.x, "x"), (self.y, "y"))[:: -1 if self.lying else 1]
        return [self.cell(scale, mark[key], coarse) for scale, key in sides if not scale.axis.hidden]

    def interval(self, mark: Record, scale: Scale) -> list[Cell]:
        ends = ((msg("From"), mark.get("low", math.nan)), (msg("To"), mark.get("high", math.nan)))
        return [(self.text(name), self.number(scale, end)) for name, end in ends if math.isfinite(end)]

    def group(self, mark: Record) -> list[Cell]:
        groups = self.chart.groups
        if "group" not in mark or not groups or groups in (self.chart.x.categories, self.chart.y.categories):
            return []
        return [(self.text(self.chart.legend or ""), self.name(mark["group"]))]

    def name(self, group: int) -> str:
        return self.text(self.chart.groups[group]) if 0 <= group < len(self.chart.groups) else ""

    def cell(self, scale: Scale, value: float, coarse: bool = False) -> Cell:
        title = scale.axis.title or ("" if scale.axis.categories else msg("Value"))
        return self.text(title), self.number(scale, float(value), coarse)

    def number(self, scale: Scale, value: float, coarse: bool = False) -> str:
        axis = scale.axis
        if not math.isfinite(value):
            return ""
        if axis.categories:
            return self.text(axis.categories[min(max(round(value), 0), len(axis.categories) - 1)])
        if axis.dates:
            return str(np.datetime64(math.floor(value), "D"))
        # As on the axis, a year has no separator.
        spec = "" if abs(value) >= 1e4 else ".6g"
        if coarse and not axis.log:
            decimals = -math.floor(math.log10(_RESOLUTION * abs(scale.end - scale.start)))
            value = round(value, decimals)
            spec = f"{',' * (abs(value) >= 1e4)}.{0 if scale.whole and value % 1 == 0 else max(decimals, 0)}f"
        return written(Number(value, ".2%" if axis.percent else spec), self.lang)

    def text(self, text: Text) -> str:
        return written(text, self.lang)

    def dot(self, mark: Record) -> str:
        return f'path d="M{self.x.pixel(mark["x"]):.0f} {self.y.pixel(mark["y"]):.0f}h0"'

    def box(self, across: Any, up: Any) -> str:
        left, right = sorted(self.x.pixel(self.x.clipped(end)) for end in across)
        top, bottom = sorted(self.y.pixel(self.y.clipped(end)) for end in up)
        return f'rect x="{left:.1f}" y="{top:.1f}" width="{right - left:.1f}" height="{bottom - top:.1f}"'

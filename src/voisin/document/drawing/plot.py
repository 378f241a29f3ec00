"""A Chart at one size and in one language: its marks, and the axes, the legend and the title around them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voisin.document import charts
from voisin.document.charts import Axis, Bars, Boxes, Chart, Labels, Line, Points, Tiles
from voisin.document.drawing.canvas import (
    LINE_HEIGHT,
    Canvas,
    Picture,
    Point,
    fitted,
    text_height,
    text_width,
)
from voisin.document.drawing.marks import Painter
from voisin.document.drawing.scales import (
    SHADES,
    Scale,
    Shades,
    equalised,
    heat_maps,
    spaced,
    tick_text,
    titled,
)
from voisin.document.text import shorten_all, telling_parts, wrap, written
from voisin.locale import Language

# The lines of each category's name.
Names = list[list[str]]

# By the number of charts in a row: the plotting area, and the room of a category's name.
AREAS = {1: (375, 220), 2: (255, 200), 3: (175, 165), 4: (120, 85)}
_NAME_WIDTHS = {1: 155, 2: 110, 3: 100, 4: 72}
# In a web page, a chart must about fill a phone. That is its width with its vertical axis, of which numbers
# take so much.
_PHONE_WIDTH, _NUMBERS_WIDTH = 365, 60
# In pixels: the height of a category of one line and of two, and the length of a tick.
_ROW, _TWO_LINES, _TICK = 22, 31, 5
# The least width of a category along the bottom.
_COLUMN = 14
# In a legend: the room of a symbol, the gap after a name or a title, and the bar of a heat map.
_SYMBOL, _GAP = 15, 12
_BAR_LENGTH, _BAR_THICKNESS = 240, 9


@dataclass(frozen=True)
class Plot:
    chart: Chart
    lang: Language
    in_row: int
    x: Scale
    y: Scale

    @classmethod
    def of(cls, chart: Chart, lang: Language, in_row: int = 1, phone: bool = False) -> Plot:
        width, height = chart.size or _area(chart, lang, in_row)
        # The cells of a cross table and the boxes of a tree need all their room.
        if phone and not (chart.x.hidden or (chart.x.categories and chart.y.categories)):
            names = _category_names("y", chart.y, lang, in_row, height)
            room = _PHONE_WIDTH - max(_NUMBERS_WIDTH, round(_longest(names)) + 15)
            narrow = min(width, max(room, _COLUMN * len(chart.x.categories)))
            width, height = narrow, height * narrow // width if chart.equal else height
        x, y = Scale.of(chart, "x", width), Scale.of(chart, "y", height)
        return cls(chart, lang, in_row, *(equalised(x, y) if chart.equal else (x, y)))

    def draw(self, legend: bool = True) -> Canvas:
        canvas, area = Canvas(self.x.length, self.y.length), (self.x.length, self.y.length)
        for scale in (self.x, self.y):
            if not scale.axis.hidden:
                self._axis(canvas, scale)
        marks = Painter(self.chart, self.lang, self.x, self.y).paint()
        canvas.add(marks, area if self.x.overflows or self.y.overflows else None)
        if legend:
            _legends(canvas, self.chart, self.lang, self.x.length + 40)
        return canvas

    def _axis(self, canvas: Canvas, scale: Scale) -> None:
        level = scale is self.x

        def point(along: float, out: float) -> Point:
            """So far along the axis, and so far outside the plotting area."""
            return (along, self.y.length + out) if level else (-out, along)

        names = _category_names("x" if level else "y", scale.axis, self.lang, self.in_row, scale.length)
        ticks = {} if names else scale.ticks(65 if level else 45)
        places = list(map(scale.pixel, ticks or range(len(names))))
        for place in map(round, places if ticks else ()):
            across = self.y.length if level else self.x.length
            canvas.line([point(place, 0), point(place, -across)], stroke=charts.GRID)
            canvas.line([point(place, 0), point(place, _TICK)], stroke=charts.AXIS)
        canvas.line([point(0, 0), point(scale.length, 0)], stroke=charts.AXIS)

        labels, step = names or [[tick_text(text, self.lang)] for text in ticks.values()], scale.step
        angle = 0 if not level or _longest(names) <= step - 3 else -40 if step > 20 else -90
        flat, depth = level and not angle, 0.0
        sizes = [_longest([lines]) if flat else text_height(lines) for lines in labels]
        for label in spaced(places, sizes, gap=0 if names else 6):
            out = (6 if names and not angle else 9) + flat * text_height(labels[label]) / 2
            box = canvas.text(
                point(places[label], out),
                labels[label],
                "middle" if flat else "end",
                fill=charts.INK if names else charts.MUTED,
                angle=angle,
            )
            depth = max(depth, box.bottom - self.y.length if level else -box.left)

        if title := titled(scale.axis.title, scale.axis.log, self.lang):
            lines = fitted(title, max(scale.length + 30, _NAME_WIDTHS[1]), 2)
            middle = point(scale.length / 2, depth + 8 + text_height(lines) / 2)
            canvas.text(middle, lines, angle=0 if level else -90)


def titled_picture(chart: Chart, lang: Language) -> Picture:
    """A picture that stands alone, outside a report."""
    canvas = Plot.of(chart, lang).draw()
    left, top, right, _ = canvas.bounds
    # The title's letters are larger than the usual ones, and bold.
    lines = fitted(written(chart.title, lang), 0.78 * max(right - left, _PHONE_WIDTH), 2)
    canvas.text((left, top - 12 - text_height(lines, 14) / 2), lines, "start", 14, bold=True)
    return canvas.picture()


def _category_names(name: str, axis: Axis, lang: Language, in_row: int, length: float) -> Names:
    """Long names take several lines where there is room for that, and are cut where there is none."""
    room, step = _NAME_WIDTHS[in_row], length / max(len(axis.categories), 1)
    names = telling_parts([written(category, lang) for category in axis.categories], room, text_width)
    if name == "x":
        upright = [wrap(text, step - 4, text_width) for text in names]
        whole_words = _longest([text.split(" ") for text in names]) <= step - 4
        if whole_words and all(len(lines) <= 3 for lines in upright):
            return upright
    elif step >= _TWO_LINES:
        lines = [fitted(text, room, 2) for text in names]
        if len(set(map(tuple, lines))) == len(set(names)):
            return lines
    return [[text] for text in shorten_all(names, room, text_width)]


def _longest(names: Names) -> float:
    return max((text_width(line) for lines in names for line in lines), default=0)


def _area(chart: Chart, lang: Language, in_row: int) -> tuple[int, int]:
    width, height = AREAS[in_row]
    if chart.equal:
        return min(width, 320), min(width, 320)
    if rows := len(chart.y.categories):
        names = _category_names("y", chart.y, lang, in_row, math.inf)
        width = min(width, max(width * 2 // 3, round(width + 35 - _longest(names))))
        row = 16 if rows > 20 or in_row == 4 else _TWO_LINES if max(map(len, names)) > 1 else _ROW
        height = max(rows * row, min(height, rows * 36))
    return max(width, _COLUMN * len(chart.x.categories)), height


def shared_legend(panels: Sequence[Chart], lang: Language) -> Picture | None:
    """One for all those that have one, if their colours stand for the same things."""
    keyed = [chart for chart in panels if _symbols(chart) or heat_maps(chart)]
    keys = [
        (list(one.groups), [(tiles.title, Shades.of(tiles)) for tiles in heat_maps(one)]) for one in keyed
    ]
    if len(panels) == 1 or not keys or any(key != keys[0] for key in keys):
        return None
    canvas, layers = Canvas(), [layer for chart in keyed for layer in chart.layers]
    _legends(canvas, replace(keyed[0], layers=layers), lang, _PHONE_WIDTH)
    return canvas.picture()


def _legends(canvas: Canvas, chart: Chart, lang: Language, room: float) -> None:
    if symbols := _symbols(chart):
        _groups(canvas, chart, symbols, lang, room)
    for tiles in heat_maps(chart)[:1]:
        _amounts(canvas, tiles, lang, min(_BAR_LENGTH, room))


def _symbols(chart: Chart) -> dict[int, str]:
    """The symbol that stands for each group that is drawn, unless an axis names the groups."""
    if chart.groups in (chart.x.categories, chart.y.categories):
        return {}
    symbols: dict[int, str] = {}
    for layer in chart.layers:
        shaped = isinstance(layer, Points) or (isinstance(layer, Line) and layer.markers)
        filled = isinstance(layer, Bars | Boxes | Tiles | Labels)
        groups = layer.values if isinstance(layer, Tiles) and layer.grouped else getattr(layer, "group", None)
        for group in np.intersect1d(() if groups is None else groups, range(len(chart.groups))).astype(int):
            if shaped:
                symbols[group] = charts.shape(group)
            else:
                symbols.setdefault(group, "square" if filled else "dash")
    return dict(sorted(symbols.items()))


def _next_line(canvas: Canvas) -> float:
    """The middle of a line under all that is drawn."""
    return canvas.bounds.bottom + (16 if canvas.bounds.bottom else 6)


def _groups(canvas: Canvas, chart: Chart, symbols: dict[int, str], lang: Language, room: float) -> None:
    """On one line with their title if they fit, and otherwise in columns under it."""
    names = shorten_all([written(chart.groups[group], lang) for group in symbols], room - _SYMBOL, text_width)
    widths = [_SYMBOL + text_width(name) + _GAP for name in names]
    left, top = 0.0, _next_line(canvas)
    if chart.legend is not None:
        title = fitted(written(chart.legend, lang), room)
        end = canvas.text((0, top), title, "start", fill=charts.MUTED).right + _GAP
        left, top = (end, top) if end + sum(widths) <= room + _GAP else (0, top + LINE_HEIGHT + 3)
    columns = len(names) if sum(widths) <= room + _GAP else max(1, int(room / max(widths)))
    starts = np.cumsum([left, *(max(widths[column::columns]) for column in range(columns))]).tolist()
    for position, (name, (group, shape)) in enumerate(zip(names, symbols.items(), strict=True)):
        x, y = starts[position % columns], top + LINE_HEIGHT * (position // columns)
        canvas.symbol((x + 5, y), shape, 4.5, fill=charts.colour(group))
        canvas.text((x + _SYMBOL, y), [name], "start")


def _amounts(canvas: Canvas, tiles: Tiles, lang: Language, length: float) -> None:
    shades, top = Shades.of(tiles), _next_line(canvas) - 6
    if title := titled(tiles.title, tiles.scale == "log", lang):
        top = canvas.text((0, top + 6), fitted(title, _PHONE_WIDTH), "start", fill=charts.MUTED).bottom + 5
    for step, (start, end) in enumerate(itertools.pairwise(np.linspace(0, length, SHADES + 2).tolist())):
        fill = shades.colour(step / SHADES)
        canvas.rectangle((start, top), (end, top + _BAR_THICKNESS), fill=fill, stroke=fill, stroke_width=0.6)
    canvas.cover((length, top))
    ticks = shades.ticks(length / 80, tiles.percent)
    places = (length * shades.place(list(ticks))).tolist()
    texts = [tick_text(text, lang) for text in ticks.values()]
    for tick in spaced(places, list(map(text_width, texts))):
        anchor = "start" if places[tick] <= 0 else "end" if places[tick] >= length else "middle"
        canvas.text((places[tick], top + _BAR_THICKNESS + 9), [texts[tick]], anchor)

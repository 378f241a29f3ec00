"""A Chart at one size and in one language: its marks, and the axes, the legend and the title around them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from voisin.document import charts
from voisin.document.charts import Axis, Chart
from voisin.document.drawing.canvas import Canvas, Picture, Point, text_height, text_width
from voisin.document.drawing.legends import CHARACTER, draw_legends
from voisin.document.drawing.marks import Painter
from voisin.document.drawing.scales import Scale, equalised, spaced, tick_text, titled
from voisin.document.text import longest_word, shorten, shorten_all, telling_parts, wrap, written
from voisin.locale import Language

# The lines of each category's name.
Names = list[list[str]]

# The plotting area, by the number of charts in a row.
AREAS = {1: (375, 220), 2: (255, 200), 3: (175, 165), 4: (120, 85)}
# In a web page, a chart must about fill a phone. That is its width with its vertical axis, of which numbers
# take so much.
_PHONE_WIDTH, _NUMBERS_WIDTH = 365, 60
# In pixels: the height of a category of one line and of two, and the length of a tick.
_ROW, _TWO_LINES, _TICK = 22, 31, 5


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
        # Names along the bottom, a square plane and the boxes of a tree need all their room.
        if phone and not (chart.x.categories or chart.x.hidden or chart.equal):
            names = _category_names("y", chart.y, lang, in_row, height)
            width = min(width, _PHONE_WIDTH - max(_NUMBERS_WIDTH, round(_longest(names)) + 15))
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
            draw_legends(canvas, self.chart, self.lang, self.x.length + 40)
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
            lines = _two_lines(title, max(24, int((scale.length + 30) / CHARACTER)))
            middle = point(scale.length / 2, depth + 8 + text_height(lines) / 2)
            canvas.text(middle, lines, angle=0 if level else -90)


def titled_picture(chart: Chart, lang: Language) -> Picture:
    """A picture that stands alone, outside a report."""
    plot = Plot.of(chart, lang)
    canvas, room = plot.draw(), max(30, plot.x.length // 7)
    lines = wrap(shorten(written(chart.title, lang), 2 * room), room)
    corner = canvas.bounds.left, canvas.bounds.top - 12 - text_height(lines, 14) / 2
    canvas.text(corner, lines, "start", 14, bold=True)
    return canvas.picture()


def shared_legend(panels: Sequence[Chart], lang: Language) -> Picture | None:
    canvas, layers = Canvas(), [layer for chart in panels for layer in chart.layers]
    draw_legends(canvas, replace(panels[0], layers=layers), lang, _PHONE_WIDTH)
    return canvas.picture() if canvas.bounds.bottom else None


def _category_names(name: str, axis: Axis, lang: Language, in_row: int, length: float) -> Names:
    """Long names take two lines where there is room for that, and are cut where there is none."""
    names = [written(category, lang) for category in axis.categories]
    step, longest = length / max(len(names), 1), {1: 24, 4: 11}.get(in_row, 16)
    names = telling_parts(names, longest)
    if name == "x":
        room = max(1, int(step / CHARACTER) - 1)
        upright = [wrap(text, room) for text in names]
        if max(map(longest_word, names), default=0) <= room and all(len(lines) <= 3 for lines in upright):
            return upright
    elif step >= _TWO_LINES:
        lines = [_two_lines(text, longest) for text in names]
        if len(set(map(tuple, lines))) == len(set(names)):
            return lines
    return [[text] for text in shorten_all(names, longest)]


def _two_lines(text: str, room: int) -> list[str]:
    first = wrap(text, room)[0]
    rest = text.strip().removeprefix(first).strip()
    return [first, shorten(rest, room)] if rest else [first]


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
    return max(width, 14 * len(chart.x.categories)), height

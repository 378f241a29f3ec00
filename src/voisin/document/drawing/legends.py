"""What a chart's colours stand for, drawn under it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from voisin.document import charts
from voisin.document.charts import Bars, Boxes, Chart, Labels, Line, Points, Tiles
from voisin.document.drawing.canvas import LINE_HEIGHT, Canvas, text_width
from voisin.document.drawing.scales import SHADES, Shades, heat_maps, spaced, tick_text, titled
from voisin.document.text import shorten, shorten_all, written
from voisin.locale import Language

# In pixels: the usual width of a character, the room of a symbol, and the gap after a name or a title.
CHARACTER = 6.4
_SYMBOL, _GAP = 15, 12
_BAR_LENGTH, _BAR_THICKNESS = 240, 9


def draw_legends(canvas: Canvas, chart: Chart, lang: Language, room: float) -> None:
    symbols = _symbols(chart)
    if symbols and chart.groups not in (chart.x.categories, chart.y.categories):
        _groups(canvas, chart, symbols, lang, room)
    for tiles in heat_maps(chart)[:1]:
        _amounts(canvas, tiles, lang, min(_BAR_LENGTH, room))


def share_legend(panels: Sequence[Chart]) -> bool:
    keys = [
        (list(chart.groups), [(tiles.title, Shades.of(tiles)) for tiles in heat_maps(chart)])
        for chart in panels
    ]
    return all(key == keys[0] for key in keys)


def _symbols(chart: Chart) -> dict[int, str]:
    """The symbol that stands for each group that is drawn."""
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
    names = shorten_all([written(chart.groups[group], lang) for group in symbols], int(room / CHARACTER) - 4)
    widths = [_SYMBOL + text_width(name) + _GAP for name in names]
    left, top = 0.0, _next_line(canvas)
    if chart.legend is not None:
        title = shorten(written(chart.legend, lang), int(room / CHARACTER))
        end = canvas.text((0, top), [title], "start", fill=charts.MUTED).right + _GAP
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
        top = canvas.text((0, top + 6), [shorten(title, 48)], "start", fill=charts.MUTED).bottom + 5
    for step, (start, end) in enumerate(itertools.pairwise(np.linspace(0, length, SHADES + 2).tolist())):
        fill = shades.colour(step / SHADES)
        canvas.rectangle((start, top), (end, top + _BAR_THICKNESS), fill=fill, stroke=fill, stroke_width=0.6)
    canvas.cover((length, top))
    ticks = shades.ticks(length / 80, tiles.percent)
    places, texts = (
        (length * shades.place(list(ticks))).tolist(),
        [tick_text(t, lang) for t in ticks.values()],
    )
    for tick in spaced(places, list(map(text_width, texts))):
        anchor = "start" if places[tick] <= 0 else "end" if places[tick] >= length else "middle"
        canvas.text((places[tick], top + _BAR_THICKNESS + 9), [texts[tick]], anchor)

"""A Chart as a Vega specification: its size, scales, axes and legend around the marks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from voisin.document import palette
from voisin.document.charts import Axis, Bars, Boxes, Chart, Labels, Line, Points, Tiles
from voisin.document.text import longest_word, shorten, shorten_all, telling_parts, width_of, wrap, written
from voisin.document.vega_marks import Mark, amounts, draw
from voisin.locale import Language

Spec = dict[str, Any]
# The lines of each category's name.
Names = list[list[str]]

# The plotting area, by the number of charts in a row. Even the largest is legible on a phone.
_AREAS = {1: (375, 220), 2: (255, 200), 3: (175, 165)}
_CHARACTER = 6.4
_ROW = 22
_TWO_LINES = 31
_MARGIN = 9
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
_CONFIG = {
    "aria": False,
    "axis": {
        "labelFont": _FONT,
        "labelFontSize": 12,
        "labelColor": palette.MUTED,
        "labelPadding": 4,
        # Names are already cut. Under a limit, Vega would measure each label again, which is its main cost.
        "labelLimit": 0,
        "titleFont": _FONT,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleColor": palette.INK,
        "titlePadding": 8,
        "gridColor": palette.GRID,
        "domainColor": "#9aa5b1",
        "tickColor": "#9aa5b1",
    },
    "legend": {
        "labelFont": _FONT,
        "labelFontSize": 12,
        "labelColor": palette.INK,
        "labelLimit": 0,
        "titleFont": _FONT,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleColor": palette.MUTED,
        "titleLimit": 0,
        "layout": {"bottom": {"direction": "vertical"}},
    },
    "text": {"font": _FONT, "fontSize": 11},
    "title": {"font": _FONT, "fontSize": 14, "color": palette.INK, "anchor": "start", "offset": 12},
}


def specification(chart: Chart, lang: Language, in_row: int = 1, legend: bool = True) -> Spec:
    width, height = chart.size or _area(chart, lang, in_row)
    drawn = draw(chart, lang)
    spec = _blank(width, height)
    outside = False
    for name, axis, length in (("x", chart.x, width), ("y", chart.y, height)):
        values = [value for mark in drawn for value in mark.along(name)]
        scale = _scale(name, axis, values, chart)
        spec["scales"].append(scale)
        outside |= any(not min(scale["domain"]) <= value <= max(scale["domain"]) for value in values)
        if not axis.hidden:
            names = _category_names(name, axis, lang, in_row, length)
            spec["data"].append({"name": f"{name}_names", "values": [{"text": text} for text in names]})
            spec["axes"].append(_axis(name, axis, scale["domain"], length, names, lang))
    for position, mark in enumerate(drawn):
        spec["data"].append({"name": f"layer{position}", "values": mark.records})
        spec["marks"] += _marks(mark, position, clip=outside and mark.type != "text")
    if legend:
        _add_group_legend(spec, chart, lang, width + 40)
        _add_amount_legend(spec, chart, lang, width)
    # Vega keeps a legend clear of the axes, but not of labels that hang below the plot.
    lines = [len(record["text"]) for mark in drawn if mark.boxed for record in mark.records]
    for added in spec["legends"]:
        added["offset"] = 10 + 7 * max(lines, default=0)
    return spec


def legend_specification(chart: Chart, lang: Language) -> Spec:
    """The legend alone, for charts that share it."""
    spec = _blank(0, 0)
    _add_group_legend(spec, chart, lang, _AREAS[1][0])
    _add_amount_legend(spec, chart, lang, _AREAS[1][0])
    return spec | {"legends": [legend | {"offset": 0} for legend in spec["legends"]]}


def same_legend(one: Chart, other: Chart) -> bool:
    def shades(chart: Chart) -> list[Any]:
        return [(tiles.title, amounts(tiles)) for tiles in _titled_tiles(chart)]

    return list(one.groups) == list(other.groups) and shades(one) == shades(other)


def _blank(width: int, height: int) -> Spec:
    lists: Spec = {key: [] for key in ("data", "scales", "axes", "marks", "legends")}
    return {"width": width, "height": height, "padding": 5, "background": "white", "config": _CONFIG} | lists


def _category_names(name: str, axis: Axis, lang: Language, in_row: int, length: float) -> Names:
    """Long names take two lines where there is room for that, and are cut where there is none."""
    names = [written(category, lang) for category in axis.categories]
    step, longest = length / max(len(names), 1), 24 if in_row == 1 else 16
    names = telling_parts(names, longest)
    if name == "x":
        room = max(1, int(step / _CHARACTER) - 1)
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
    return _CHARACTER * max(width_of(line) for lines in names for line in lines)


def _area(chart: Chart, lang: Language, in_row: int) -> tuple[int, int]:
    width, height = _AREAS[in_row]
    if rows := len(chart.y.categories):
        names = _category_names("y", chart.y, lang, in_row, math.inf)
        width = min(width, max(width * 2 // 3, round(width + 35 - _longest(names))))
        row = 16 if rows > 20 else _TWO_LINES if max(map(len, names)) > 1 else _ROW
        height = max(rows * row, min(height, rows * 36))
    return max(width, 14 * len(chart.x.categories)), height


def _scale(name: str, axis: Axis, values: list[float], chart: Chart) -> Spec:
    scale: Spec = {"name": name, "type": "log" if axis.log else "linear", "zero": False}
    scale["range"] = "width" if name == "x" else "height"
    if axis.limits is not None and axis.limits[0] != axis.limits[1]:
        return scale | {"domain": [float(limit) for limit in axis.limits]}
    if axis.categories:
        return scale | {"domain": [-0.5, len(axis.categories) - 0.5], "reverse": name == "y"}
    low, high = min(values, default=1.0), max(values, default=1.0)
    if low == high:
        room = abs(low) / 10 or 1
        low, high = low - room, high + room
    measures = name == ("x" if chart.y.categories else "y")
    if measures and not axis.log and any(isinstance(layer, Bars) for layer in chart.layers):
        room = (high - low) / 25
        return scale | {"domain": [low and low - room, high and high + room]}
    flush = any(isinstance(layer, Tiles) for layer in chart.layers)
    return scale | {"domain": [low, high], "padding": 0 if flush else _MARGIN}


def _axis(name: str, axis: Axis, domain: list[float], length: int, names: Names, lang: Language) -> Spec:
    spec: Spec = {"scale": name, "orient": "bottom" if name == "x" else "left"}
    if axis.title is not None:
        room = max(24, int((length + 30) / _CHARACTER))
        spec["title"] = _two_lines(written(axis.title, lang), room)
    if names:
        return spec | _category_ticks(name, names, length / len(names))
    spec |= {"grid": True, "labelOverlap": True, "labelSeparation": 8, "format": _format(axis, domain)}
    spec["tickCount"] = max(3, round(length / (65 if name == "x" else 45)))
    if axis.log:
        spec["values"] = _log_ticks(min(domain), max(domain), axis.whole)
    return spec | ({"tickMinStep": 1} if axis.whole else {})


def _category_ticks(name: str, names: Names, step: float) -> Spec:
    text = f"data('{name}_names')[datum.value].text"
    label = {"text": {"signal": text}} | (
        {"dy": {"signal": f"7 - 7 * length({text})"}} if name == "y" else {}
    )
    spec: Spec = {"values": list(range(len(names))), "encode": {"labels": {"update": label}}, "ticks": False}
    spec |= {"labelColor": palette.INK, "labelPadding": 6, "labelOverlap": step < 12}
    if name == "x" and _longest(names) > step - 3:
        angle = -40 if step > 20 else -90
        spec |= {"labelAngle": angle, "labelAlign": "right", "labelBaseline": "middle", "labelPadding": 9}
    return spec


def _format(axis: Axis, domain: list[float]) -> str:
    largest = max(map(abs, domain))
    if axis.percent:
        return "~%" if axis.log else "%"
    if not 1e-4 <= largest < 1e10:
        return "~e"
    if axis.log:
        return ",~r" if min(domain) >= 1e-4 and largest < 1e7 else "~e"
    # Years, and numbers of their size, read better without a separator.
    return "f" if largest < 1e4 else ",f"


def _log_ticks(low: float, high: float, whole: bool) -> list[float]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for multiples in ((1,), (1, 2, 5), range(1, 10)):
        ticks = [tick for power in decades for m in multiples if low <= (tick := m * 10.0**power) <= high]
        if len(ticks) >= 3:
            break
    return [tick for tick in ticks if tick >= 1 or not whole] or [low, high]


def _marks(mark: Mark, position: int, clip: bool) -> Iterator[Spec]:
    encoding = {key: held if isinstance(held, dict) else {"value": held} for key, held in mark.style.items()}
    for key in mark.records[0]:
        if not key.startswith("_"):
            encoding[key] = {"field": key} | ({"scale": key[0]} if key in ("x", "x2", "y", "y2") else {})
    source = {"name": f"mark{position}", "from": {"data": f"layer{position}"}}
    # Labels come last, so that the boxes made from their measured bounds lie under them.
    yield source | {"type": mark.type, "clip": clip, "zindex": int(mark.boxed), "encode": {"enter": encoding}}
    if mark.boxed:
        sides = {"x": ("x1", -5), "x2": ("x2", 5), "y": ("y1", -4), "y2": ("y2", 4)}
        box: Spec = {key: {"field": f"bounds.{side}", "offset": room} for key, (side, room) in sides.items()}
        box |= {key: {"field": f"datum._{key}"} for key in ("fill", "stroke")} | {
            "cornerRadius": {"value": 4}
        }
        yield {"type": "rect", "from": {"data": f"mark{position}"}, "encode": {"enter": box}}


def _symbols(chart: Chart) -> dict[int, str]:
    """The symbol that stands for each group that is drawn."""
    symbols: dict[int, str] = {}
    for layer in chart.layers:
        shaped = isinstance(layer, Points) or (isinstance(layer, Line) and layer.markers)
        filled = isinstance(layer, Bars | Boxes | Tiles | Labels)
        groups = layer.values if isinstance(layer, Tiles) and layer.grouped else getattr(layer, "group", None)
        for group in np.intersect1d(() if groups is None else groups, range(len(chart.groups))).astype(int):
            if shaped:
                symbols[group] = palette.shape(group)
            else:
                symbols.setdefault(group, "square" if filled else "M-1.5,-.3h3v.6h-3Z")
    return dict(sorted(symbols.items()))


def _add_group_legend(spec: Spec, chart: Chart, lang: Language, room: int) -> None:
    symbols = _symbols(chart)
    if not symbols or chart.groups in (chart.x.categories, chart.y.categories):
        return
    names = shorten_all([written(chart.groups[group], lang) for group in symbols], int(room / _CHARACTER) - 4)
    domain = list(range(len(names)))
    spec["data"].append({"name": "groups", "values": [{"text": name} for name in names]})
    ranges = {"colour": [palette.colour(group) for group in symbols], "shape": list(symbols.values())}
    spec["scales"] += [
        {"name": k, "type": "ordinal", "domain": domain, "range": v} for k, v in ranges.items()
    ]
    widths = [_CHARACTER * width_of(name) + 26 for name in names]
    legend: Spec = {
        "fill": "colour",
        "shape": "shape",
        "orient": "bottom",
        "direction": "horizontal",
        "columns": len(names) if sum(widths) <= room else max(1, int(room / max(widths))),
        "symbolSize": 80,
        "symbolStrokeWidth": 0,
        "symbolLimit": 0,
        "columnPadding": 12,
        "encode": {"labels": {"update": {"text": {"signal": "data('groups')[datum.value].text"}}}},
    }
    if chart.legend is not None:
        title = shorten(written(chart.legend, lang), int(room / _CHARACTER))
        beside = sum(widths) + _CHARACTER * width_of(title) <= room
        legend |= {
            "title": title,
            "titleOrient": "left" if beside else "top",
            "titlePadding": 10 if beside else 5,
        }
    spec["legends"].append(legend)


def _titled_tiles(chart: Chart) -> list[Tiles]:
    tiles = (layer for layer in chart.layers if isinstance(layer, Tiles))
    return [layer for layer in tiles if not layer.grouped and layer.title is not None]


def _add_amount_legend(spec: Spec, chart: Chart, lang: Language, room: int) -> None:
    for tiles in _titled_tiles(chart)[:1]:
        ends = [palette.shade(0), palette.shade(1)]
        spec["scales"].append({"name": "amount", "domain": amounts(tiles), "range": ends, "zero": False})
        legend = {"fill": "amount", "orient": "bottom", "direction": "horizontal", "gradientThickness": 9}
        legend |= {"gradientLength": min(240, room), "labelSeparation": 6}
        spec["legends"].append(legend | {"title": shorten(written(tiles.title, lang), 40)})

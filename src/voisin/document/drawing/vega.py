"""A Chart as a Vega specification: its marks, and the scales, axes and legend around them.

Users' text travels only as data, under fixed field names: Vega never reads it as a field or an expression.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.document import charts
from voisin.document.charts import Axis, Bars, Boxes, Chart, Labels, Line, Points, Tiles
from voisin.document.drawing.marks import COORDINATES, Mark, adjusted, draw
from voisin.document.drawing.scales import Scale, Shades, equalised, heat_maps
from voisin.document.text import longest_word, shorten, shorten_all, telling_parts, width_of, wrap, written
from voisin.locale import Language, Text, msg

Spec = dict[str, Any]
# The lines of each category's name.
Names = list[list[str]]

# The plotting area, by the number of charts in a row.
AREAS = {1: (375, 220), 2: (255, 200), 3: (175, 165), 4: (120, 85)}
# What the widest becomes in a web page, where with its axis it must about fill a phone.
_PHONE_WIDTH = 305
# In pixels: the usual width of a character, and the height of a category of one line and of two.
_CHARACTER = 6.4
_ROW = 22
_TWO_LINES = 31
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
_CONFIG = {
    "aria": False,
    "axis": {
        "labelFont": _FONT,
        "labelFontSize": 12,
        "labelColor": charts.MUTED,
        "labelPadding": 4,
        # Names are already cut. Under a limit, Vega would measure each label again, which is its main cost.
        "labelLimit": 0,
        "titleFont": _FONT,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleColor": charts.INK,
        "titlePadding": 8,
        "gridColor": charts.GRID,
        "domainColor": "#9aa5b1",
        "tickColor": "#9aa5b1",
    },
    "legend": {
        "labelFont": _FONT,
        "labelFontSize": 12,
        "labelColor": charts.INK,
        "labelLimit": 0,
        "titleFont": _FONT,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titleColor": charts.MUTED,
        "titleLimit": 0,
        "layout": {"bottom": {"direction": "vertical"}},
    },
    "text": {"font": _FONT, "fontSize": 11},
    "title": {"font": _FONT, "fontSize": 14, "color": charts.INK, "anchor": "start", "offset": 12},
}


@dataclass(frozen=True)
class Plot:
    """A chart in one language and at one size, with its marks and the scales that place them."""

    chart: Chart
    lang: Language
    in_row: int
    marks: list[Mark]
    x: Scale
    y: Scale

    @classmethod
    def of(cls, chart: Chart, lang: Language, in_row: int = 1, phone: bool = False) -> Plot:
        drawn, (width, height) = draw(chart, lang), chart.size or _area(chart, lang, in_row)
        # Names along the bottom, a square plane and the boxes of a tree need all their room.
        if phone and not (chart.x.categories or chart.x.hidden or chart.equal):
            width = min(width, _PHONE_WIDTH)
        x, y = (
            Scale.of(chart, name, [value for mark in drawn for value in mark.along(name)], length)
            for name, length in zip("xy", (width, height), strict=True)
        )
        if chart.equal:
            x, y = equalised(x, y)
        return cls(chart, lang, in_row, [adjusted(mark, x, y) for mark in drawn], x, y)


def specification(plot: Plot, legend: bool = True) -> Spec:
    chart, lang, drawn, width = plot.chart, plot.lang, plot.marks, plot.x.length
    spec = _blank(width, plot.y.length)
    outside = False
    for name, scale in (("x", plot.x), ("y", plot.y)):
        spec["scales"].append(
            {"name": name, "type": "log" if scale.axis.log else "linear", "zero": False}
            | {"domain": [scale.start, scale.end], "range": [0, scale.length]}
        )
        outside |= not all(scale.holds(value) for mark in drawn for value in mark.along(name))
        if not scale.axis.hidden:
            names = _category_names(name, scale.axis, lang, plot.in_row, scale.length)
            spec["data"].append({"name": f"{name}_names", "values": [{"text": text} for text in names]})
            spec["axes"].append(_axis(name, scale, names, lang))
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
    _add_group_legend(spec, chart, lang, AREAS[1][0])
    _add_amount_legend(spec, chart, lang, AREAS[1][0])
    return spec | {"legends": [legend | {"offset": 0} for legend in spec["legends"]]}


def share_legend(panels: Sequence[Chart]) -> bool:
    keys = [
        (list(chart.groups), [(tiles.title, Shades.of(tiles)) for tiles in heat_maps(chart)])
        for chart in panels
    ]
    return all(key == keys[0] for key in keys)


def _blank(width: int, height: int) -> Spec:
    lists: Spec = {key: [] for key in ("data", "scales", "axes", "marks", "legends")}
    return {"width": width, "height": height, "padding": 5, "background": "white", "config": _CONFIG} | lists


def _category_names(name: str, axis: Axis, lang: Language, in_row: int, length: float) -> Names:
    """Long names take two lines where there is room for that, and are cut where there is none."""
    names = [written(category, lang) for category in axis.categories]
    step, longest = length / max(len(names), 1), {1: 24, 4: 11}.get(in_row, 16)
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
    width, height = AREAS[in_row]
    if chart.equal:
        return min(width, 320), min(width, 320)
    if rows := len(chart.y.categories):
        names = _category_names("y", chart.y, lang, in_row, math.inf)
        width = min(width, max(width * 2 // 3, round(width + 35 - _longest(names))))
        row = 16 if rows > 20 or in_row == 4 else _TWO_LINES if max(map(len, names)) > 1 else _ROW
        height = max(rows * row, min(height, rows * 36))
    return max(width, 14 * len(chart.x.categories)), height


def _axis(name: str, scale: Scale, names: Names, lang: Language) -> Spec:
    spec: Spec = {"scale": name, "orient": "bottom" if name == "x" else "left"}
    if title := _titled(scale.axis.title, scale.axis.log, lang):
        spec["title"] = _two_lines(title, max(24, int((scale.length + 30) / _CHARACTER)))
    if names:
        return spec | _category_ticks(name, names, scale.length / len(names))
    ticks = scale.ticks(65 if name == "x" else 45)
    spec |= {"grid": True, "labelOverlap": True, "labelSeparation": 6}
    return spec | _labelled(list(ticks), ticks.values(), lang)


def _labelled(places: list[float], numbers: Iterable[Text], lang: Language) -> Spec:
    """Ticks whose labels are written here, in the reader's language. They hold no text of the user's."""
    labels = [re.sub("^-", "−", written(number, lang)).replace("\u202f", "\u00a0") for number in numbers]
    text = f"{json.dumps(labels)}[indexof({json.dumps(places)}, datum.value)]"
    return {"values": places, "encode": {"labels": {"update": {"text": {"signal": text}}}}}


def _titled(title: Text | None, log: bool, lang: Language) -> str:
    shown = written(title or "", lang)
    return (
        written(msg("{title}, log scale", title=shown) if shown else msg("Log scale"), lang) if log else shown
    )


def _category_ticks(name: str, names: Names, step: float) -> Spec:
    text = f"data('{name}_names')[datum.value].text"
    label = {"text": {"signal": text}} | (
        {"dy": {"signal": f"7 - 7 * length({text})"}} if name == "y" else {}
    )
    spec: Spec = {"values": list(range(len(names))), "encode": {"labels": {"update": label}}, "ticks": False}
    spec |= {"labelColor": charts.INK, "labelPadding": 6, "labelOverlap": step < 12}
    if name == "x" and _longest(names) > step - 3:
        angle = -40 if step > 20 else -90
        spec |= {"labelAngle": angle, "labelAlign": "right", "labelBaseline": "middle", "labelPadding": 9}
    return spec


def _marks(mark: Mark, position: int, clip: bool) -> Iterator[Spec]:
    encoding = {key: held if isinstance(held, dict) else {"value": held} for key, held in mark.style.items()}
    for key in mark.records[0]:
        if not key.startswith("_"):
            encoding[key] = {"field": key} | ({"scale": key[0]} if key in COORDINATES else {})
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
                symbols[group] = charts.shape(group)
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
    ranges = {"colour": [charts.colour(group) for group in symbols], "shape": list(symbols.values())}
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


def _add_amount_legend(spec: Spec, chart: Chart, lang: Language, room: int) -> None:
    for tiles in heat_maps(chart)[:1]:
        shades, length = Shades.of(tiles), min(240, room)
        ticks, stops = shades.ticks(length / 80, tiles.percent), [0, 0.5, 1]
        spec["scales"].append({"name": "amount", "domain": stops, "range": list(map(shades.colour, stops))})
        legend: Spec = {"fill": "amount", "orient": "bottom", "direction": "horizontal"}
        legend |= {"gradientThickness": 9, "gradientLength": length, "labelSeparation": 6}
        legend |= _labelled(shades.place(list(ticks)).tolist(), ticks.values(), lang)
        if title := _titled(tiles.title, tiles.scale == "log", lang):
            legend["title"] = shorten(title, 48)
        spec["legends"].append(legend)

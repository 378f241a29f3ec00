"""A Chart as a Vega specification: its marks, and the scales, axes and legend around them.

Users' text travels only as data, under fixed field names: Vega never reads it as a field or an expression.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voisin.document import charts
from voisin.document.charts import (
    Axis,
    Bars,
    Boxes,
    Chart,
    Labels,
    Layer,
    Line,
    Points,
    Rule,
    Segments,
    Tiles,
    marks,
)
from voisin.document.text import longest_word, shorten, shorten_all, telling_parts, width_of, wrap, written
from voisin.locale import Language

Record = dict[str, Any]
Spec = dict[str, Any]
# The lines of each category's name.
Names = list[list[str]]

_LINE_HEIGHT = 14
# Amounts are drawn in steps, so that neighbouring cells merge and a fine grid stays a small file.
_SHADES = 24
_COORDINATES = ("x", "x2", "y", "y2")
_DASH = [5, 4]
# Under a label, it keeps the lines of the chart off the letters.
_HALO = {"stroke": "white", "strokeWidth": 4, "strokeJoin": "round"}
# Alignment, the shift across, and the shift down in half heights of the text.
_SIDES = {
    "centre": ("center", 0, 0),
    "above": ("center", 0, -1),
    "below": ("center", 0, 1),
    "left": ("right", -9, 0),
    "right": ("left", 9, 0),
}


# The plotting area, by the number of charts in a row. Even the largest is legible on a phone.
_AREAS = {1: (375, 220), 2: (255, 200), 3: (175, 165)}
# In pixels: the usual width of a character, the height of a category of one line and of two, and the
# room between the outermost marks and the axes.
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


@dataclass
class Mark:
    """A Vega mark. A record's keys are Vega's channels; those of ``style`` hold for all the records."""

    type: str
    records: list[Record]
    style: Record = field(default_factory=dict)
    boxed: bool = False

    def along(self, axis: str) -> list[float]:
        return [record[key] for record in self.records for key in (axis, f"{axis}2") if key in record]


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
        return [(tiles.title, _amounts(tiles)) for tiles in _titled_tiles(chart)]

    return list(one.groups) == list(other.groups) and shades(one) == shades(other)


def draw(chart: Chart, lang: Language) -> list[Mark]:
    """The marks of all the layers, less what has no place on the axes."""

    def placed(record: Record) -> bool:
        return all(
            math.isfinite(record[key]) and (record[key] > 0 or not getattr(chart, key[0]).log)
            for key in _COORDINATES
            if key in record
        )

    drawn = []
    for mark in (mark for layer in chart.layers for mark in _layer(layer, chart, lang)):
        runs: list[list[Record]] = [[]]
        for record in mark.records:
            if placed(record):
                runs[-1].append(record)
            elif mark.type in ("line", "area"):
                runs.append([])
        drawn += [Mark(mark.type, run, mark.style, mark.boxed) for run in runs if run]
    return drawn


def _layer(layer: Layer, chart: Chart, lang: Language) -> Iterator[Mark]:
    match layer:
        case Line():
            yield from _line(layer)
        case Points():
            yield _points(layer)
        case Bars() | Boxes():
            for mark in _bars(layer, chart) if isinstance(layer, Bars) else _boxes(layer):
                yield _laid_down(mark) if chart.y.categories else mark
        case Tiles():
            yield _tiles(layer, chart)
        case Rule():
            yield from _rule(layer, lang)
        case Segments():
            records = [_at(m, *_COORDINATES) | {"stroke": _ink(m, charts.MUTED)} for m in marks(layer)]
            yield Mark("rule", records, {"strokeWidth": 1.3, "strokeDash": _DASH if layer.dashed else None})
        case Labels():
            text = _labels(layer, lang)
            if layer.side != "centre" and not layer.boxed:
                yield Mark("text", text.records, text.style | _HALO)
            yield text


def _at(mark: Record, *keys: str) -> Record:
    return {key: mark[key] for key in keys}


def _ink(mark: Record, otherwise: str = charts.NEUTRAL) -> str:
    return charts.colour(mark["group"]) if "group" in mark else otherwise


def _line(line: Line) -> Iterator[Mark]:
    points, colour = marks(line), charts.colour(line.group)
    if line.low is not None and line.high is not None:
        band = [{"x": m["x"], "y": m["low"], "y2": m["high"]} for m in points]
        yield Mark("area", band, {"fill": colour, "fillOpacity": 0.14})
    path = [_at(m, "x", "y") for m in points]
    dash = _DASH if line.dashed else None
    yield Mark("line", path, {"stroke": colour, "strokeWidth": 2, "strokeJoin": "round", "strokeDash": dash})
    if line.markers or len(path) == 1:
        yield Mark("symbol", path, {"fill": colour, "size": 34, "shape": charts.shape(line.group)})


def _points(points: Points) -> Mark:
    found = marks(points)
    if points.style == "ring":
        records = [_at(m, "x", "y") | {"stroke": _ink(m, charts.INK)} for m in found]
        return Mark("symbol", records, {"size": 190, "strokeWidth": 1.3})
    if points.style == "star":
        records = [_at(m, "x", "y") | {"fill": _ink(m, charts.INK)} for m in found]
        return Mark("symbol", records, {"size": 420, "shape": charts.STAR, "stroke": "white"})
    records = [_at(m, "x", "y") | {"fill": _ink(m), "shape": charts.shape(m.get("group"))} for m in found]
    if points.style == "centre":
        return Mark("symbol", records, {"size": 170, "stroke": charts.INK, "strokeWidth": 2})
    size, opacity = (60, 1.0) if len(found) <= 60 else (28, 0.75) if len(found) <= 400 else (18, 0.55)
    return Mark("symbol", records, {"size": size, "fillOpacity": opacity})


def _across(mark: Record, thickness: float) -> Record:
    return {"x": mark["position"] - thickness / 2, "x2": mark["position"] + thickness / 2}


def _whiskers(found: list[Record]) -> Mark:
    records = [_across(m, 0) | {"y": m["low"], "y2": m["high"]} for m in found if "low" in m and "high" in m]
    return Mark("rule", records, {"stroke": charts.INK, "strokeWidth": 1.3})


def _bars(bars: Bars, chart: Chart) -> Iterator[Mark]:
    found = marks(bars)
    base = 0.0
    if (chart.x if chart.y.categories else chart.y).log:
        base = min((m["value"] for m in found if m["value"] > 0), default=1) / 2
    records = [
        _across(m, bars.thickness)
        | {"y": base, "y2": m["value"], "fill": charts.tint(_ink(m), 0.8)}
        # The edge of an empty bar would rub out the axis.
        | {"strokeWidth": 0.5 * (m["value"] != base)}
        for m in found
    ]
    yield Mark("rect", records, {"stroke": "white"})
    yield _whiskers(found)


def _boxes(boxes: Boxes) -> Iterator[Mark]:
    found = marks(boxes)
    yield _whiskers(found)
    bodies = [
        _across(m, 0.6)
        | {"y": m["first_quartile"], "y2": m["third_quartile"]}
        | {"fill": charts.tint(_ink(m), 0.4), "stroke": _ink(m)}
        for m in found
    ]
    yield Mark("rect", bodies)
    medians = [_across(m, 0.6) | {"y": m["median"], "y2": m["median"]} for m in found]
    yield Mark("rule", medians, {"stroke": charts.INK, "strokeWidth": 2})


def _laid_down(mark: Mark) -> Mark:
    turned = {"x": "y", "x2": "y2", "y": "x", "y2": "x2"}
    records = [{turned.get(key, key): value for key, value in record.items()} for record in mark.records]
    return Mark(mark.type, records, mark.style)


def _amounts(tiles: Tiles) -> tuple[float, float]:
    """The amounts that the lightest and the darkest cells stand for."""
    if tiles.limits is not None:
        return float(tiles.limits[0]), float(tiles.limits[1])
    values = np.asarray(tiles.values, float)
    values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)


def _edges(centres: ArrayLike, log: bool) -> list[float]:
    middle: NDArray[np.float64] = np.log(centres) if log else np.asarray(centres, float)
    steps = np.diff(middle) if len(middle) > 1 else np.ones(1)
    edges = np.append(middle[0] - steps[0] / 2, middle + np.append(steps, steps[-1])[: len(middle)] / 2)
    return list((np.exp(edges) if log else edges).tolist())


def _tiles(tiles: Tiles, chart: Chart) -> Mark:
    x, y = _edges(tiles.x, chart.x.log), _edges(tiles.y, chart.y.log)
    values = np.asarray(tiles.values, float)
    if not tiles.grouped:
        least, most = _amounts(tiles)
        values = np.ceil(np.clip((values - least) / ((most - least) or 1), 0, 1) * _SHADES) / _SHADES
    records = []
    for j, row in enumerate(values):
        starts = [0, *(np.flatnonzero(row[1:] != row[:-1]) + 1)]
        for start, end in zip(starts, [*starts[1:], len(row)], strict=True):
            if np.isfinite(value := row[start]):
                fill = charts.pale(int(value)) if tiles.grouped else charts.shade(value)
                cell = {"x": x[start], "x2": x[end], "y": y[j], "y2": y[j + 1]}
                records.append(cell | {"fill": fill, "stroke": fill})
    return Mark("rect", records, {"strokeWidth": 0.6})


def _rule(rule: Rule, lang: Language) -> Iterator[Mark]:
    style: Record = {"stroke": charts.MUTED, "strokeDash": _DASH}
    if rule.x is not None:
        at = {"x": float(rule.x)}
        style |= {"y": 0, "y2": {"signal": "height"}}
        label = {"y": -5, "align": "center"}
    else:
        at = {"y": math.nan if rule.y is None else float(rule.y)}
        style |= {"x": 0, "x2": {"signal": "width"}}
        label = {"x": {"signal": "width"}, "dx": -3, "dy": -4, "align": "right"}
    yield Mark("rule", [at], style)
    if rule.label is not None:
        text = shorten(written(rule.label, lang), 40)
        yield Mark("text", [at | {"text": text}], label | {"fill": charts.MUTED})


def _labels(labels: Labels, lang: Language) -> Mark:
    align, dx, down = _SIDES[labels.side]
    records = []
    for mark in marks(labels):
        texts = mark["text"] if isinstance(mark["text"], list | tuple) else [mark["text"]]
        lines = [shorten(written(text, lang), labels.longest) for text in texts]
        half = _LINE_HEIGHT * len(lines) / 2
        record = _at(mark, "x", "y") | {"text": lines, "dy": _LINE_HEIGHT / 2 - half + down * (half + 6)}
        if labels.boxed:
            record |= {
                "_fill": charts.pale(mark["group"]) if mark.get("group", -1) >= 0 else "#f7f9fa",
                "_stroke": _ink(mark, "#9aa5b1"),
            }
        records.append(record | {"fill": charts.INK if labels.boxed else _ink(mark, charts.INK)})
    style = {"align": align, "dx": dx, "baseline": "middle", "lineHeight": _LINE_HEIGHT}
    return Mark("text", records, style, labels.boxed)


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
    spec |= {"labelColor": charts.INK, "labelPadding": 6, "labelOverlap": step < 12}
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
            encoding[key] = {"field": key} | ({"scale": key[0]} if key in _COORDINATES else {})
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


def _titled_tiles(chart: Chart) -> list[Tiles]:
    tiles = (layer for layer in chart.layers if isinstance(layer, Tiles))
    return [layer for layer in tiles if not layer.grouped and layer.title is not None]


def _add_amount_legend(spec: Spec, chart: Chart, lang: Language, room: int) -> None:
    for tiles in _titled_tiles(chart)[:1]:
        ends = [charts.shade(0), charts.shade(1)]
        spec["scales"].append({"name": "amount", "domain": _amounts(tiles), "range": ends, "zero": False})
        legend = {"fill": "amount", "orient": "bottom", "direction": "horizontal", "gradientThickness": 9}
        legend |= {"gradientLength": min(240, room), "labelSeparation": 6}
        spec["legends"].append(legend | {"title": shorten(written(tiles.title, lang), 40)})

"""The layers of a Chart as the marks that Vega draws: rectangles, rules, lines, symbols and text."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from voisin.document import charts
from voisin.document.charts import (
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
from voisin.document.drawing.scales import Scale, Shades, edges
from voisin.document.text import shorten, written
from voisin.locale import Language

Record = dict[str, Any]

_LINE_HEIGHT = 14
COORDINATES = ("x", "x2", "y", "y2")
# Beyond this, as in a descent that diverges, the length of an axis would overflow.
_LARGEST = 1e200
_DASH = [5, 4]
_ARROWHEAD = "M0,0L-2,.8L-2,-.8Z"
# Under a label, it keeps the lines of the chart off the letters.
_HALO = {"stroke": "white", "strokeWidth": 4, "strokeJoin": "round"}
# Alignment, the shift across, and the shift down in half heights of the text.
_SIDES = {
    "centre": ("center", 0, 0),
    "above": ("center", 0, -1),
    "below": ("center", 0, 1),
    "left": ("right", -9, 0),
    "right": ("left", 9, 0),
    "outward": ("left", 6, 0),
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


def draw(chart: Chart, lang: Language) -> list[Mark]:
    """The marks of all the layers, less what has no place on the axes."""

    def placed(record: Record) -> bool:
        return all(
            (1 / _LARGEST if getattr(chart, key[0]).log else -_LARGEST) < record[key] < _LARGEST
            for key in COORDINATES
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
        drawn += [replace(mark, records=run) for run in runs if run]
    return drawn


def adjusted(mark: Mark, x: Scale, y: Scale) -> Mark:
    """What needs the pixels: the direction of arrowheads, and the room between outward labels."""
    records = [dict(record) for record in mark.records]
    for head in (record for record in records if "_from" in record):
        across, up = head.pop("_from")
        turn = math.atan2(y.pixel(head["y"]) - y.pixel(up), x.pixel(head["x"]) - x.pixel(across))
        head["angle"] = math.degrees(turn)
    for side in ("left", "right"):
        labels = sorted((r for r in records if r.get("align") == side), key=lambda r: y.pixel(r["y"]))
        # Pushed only down or only up, labels would be a line apart. The mean of the two is so as well.
        excess = np.array([y.pixel(label["y"]) for label in labels]) - _LINE_HEIGHT * np.arange(len(labels))
        even = (np.maximum.accumulate(excess) + np.minimum.accumulate(excess[::-1])[::-1]) / 2
        for label, shift in zip(labels, (even - excess).tolist(), strict=True):
            label["dy"] += shift
    return replace(mark, records=records)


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
            records = [_at(m, *COORDINATES) | {"stroke": _ink(m, charts.MUTED)} for m in marks(layer)]
            yield Mark("rule", records, {"strokeWidth": 1.3, "strokeDash": _DASH if layer.dashed else None})
            if layer.arrows:
                heads = [
                    {"x": r["x2"], "y": r["y2"], "fill": r["stroke"], "_from": (r["x"], r["y"])}
                    for r in records
                ]
                yield Mark("symbol", heads, {"shape": _ARROWHEAD, "size": 64})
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


def _tiles(tiles: Tiles, chart: Chart) -> Mark:
    x, y = edges(tiles.x, chart.x.log), edges(tiles.y, chart.y.log)
    values = np.asarray(tiles.values, float)
    shades = Shades.of(tiles)
    if not tiles.grouped:
        values = shades.steps(values)
    records = []
    for j, row in enumerate(values):
        starts = [0, *(np.flatnonzero(row[1:] != row[:-1]) + 1)]
        for start, end in zip(starts, [*starts[1:], len(row)], strict=True):
            if np.isfinite(value := row[start]):
                fill = charts.pale(int(value)) if tiles.grouped else shades.colour(value)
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
        yield Mark("text", [at | {"text": text}], label | _HALO)
        yield Mark("text", [at | {"text": text}], label | {"fill": charts.MUTED})


def _labels(labels: Labels, lang: Language) -> Mark:
    align, dx, down = _SIDES[labels.side]
    records = []
    for mark in marks(labels):
        texts = mark["text"] if isinstance(mark["text"], list | tuple) else [mark["text"]]
        lines = [shorten(written(text, lang), labels.longest) for text in texts]
        half = _LINE_HEIGHT * len(lines) / 2
        record = _at(mark, "x", "y") | {"text": lines, "dy": _LINE_HEIGHT / 2 - half + down * (half + 6)}
        if labels.side == "outward":
            record |= {"align": "right", "dx": -dx} if mark["x"] < 0 else {"align": "left", "dx": dx}
        if labels.boxed:
            record |= {
                "_fill": charts.pale(mark["group"]) if mark.get("group", -1) >= 0 else "#f7f9fa",
                "_stroke": _ink(mark, "#9aa5b1"),
            }
        records.append(record | {"fill": charts.INK if labels.boxed else _ink(mark, charts.INK)})
    style = {"align": align, "dx": dx, "baseline": "middle", "lineHeight": _LINE_HEIGHT}
    return Mark("text", records, style, labels.boxed)

"""The layers of a Chart, drawn between its axes."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from voisin.document import charts
from voisin.document.charts import Bars, Boxes, Chart, Labels, Line, Points, Rule, Segments, Tiles, marks
from voisin.document.drawing.canvas import CHARACTER, LINE_HEIGHT, Canvas, Point, fitted
from voisin.document.drawing.scales import Scale, Shades, base_of, edges
from voisin.document.text import written
from voisin.locale import Language

Record = dict[str, Any]

_DASH = "5,4"
_TEXT_SIZE = 11
# The anchor, the shift across, and the shift down in half heights of the text.
_SIDES = {
    "centre": ("middle", 0, 0),
    "above": ("middle", 0, -1),
    "below": ("middle", 0, 1),
    "left": ("end", -9, 0),
    "right": ("start", 9, 0),
}


class Painter:
    def __init__(self, chart: Chart, lang: Language, x: Scale, y: Scale) -> None:
        self.chart, self.lang, self.x, self.y = chart, lang, x, y
        self.canvas = Canvas(x.length, y.length)

    def paint(self) -> Canvas:
        for layer in self.chart.layers:
            match layer:
                case Line():
                    self.line(layer)
                case Points():
                    self.points(layer)
                case Bars():
                    self.bars(layer)
                case Boxes():
                    self.boxes(layer)
                case Tiles():
                    self.tiles(layer)
                case Rule():
                    self.rule(layer)
                case Segments():
                    self.segments(layer)
                case Labels():
                    self.labels(layer)
        return self.canvas

    def at(self, mark: Record, x: str = "x", y: str = "y") -> Point:
        return self.x.pixel(mark[x]), self.y.pixel(mark[y])

    def along(self, position: float, value: float) -> Point:
        """A point of a bar or a box, which lies down beside names."""
        x, y = (value, position) if self.chart.y.categories else (position, value)
        return self.x.pixel(x), self.y.pixel(y)

    def line(self, line: Line) -> None:
        found, colour = marks(line), charts.colour(line.group)
        if line.low is not None and line.high is not None:
            ends = [(self.at(mark, y="low"), self.at(mark, y="high")) for mark in found]
            for _, run in itertools.groupby(ends, lambda pair: math.isnan(sum(pair[0] + pair[1]))):
                low, high = zip(*run, strict=True)
                self.canvas.polygon(low + high[::-1], fill=colour, fill_opacity=0.14)
        path = list(map(self.at, found))
        dash = line.dashed and _DASH
        stairs = [point for (x, y), (x2, _) in itertools.pairwise(path) for point in ((x, y), (x2, y))]
        drawn = stairs + path[-1:] if line.steps else path
        self.canvas.line(drawn, stroke=colour, stroke_width=2, stroke_linejoin="round", stroke_dasharray=dash)
        for point in path if line.markers or len(path) == 1 else ():
            self.canvas.symbol(point, charts.shape(line.group), 2.9, fill=colour)

    def points(self, points: Points) -> None:
        found, draw = marks(points), self.canvas.symbol
        radius, opacity = (
            (3.9, 1.0) if len(found) <= 60 else (2.6, 0.75) if len(found) <= 400 else (2.1, 0.55)
        )
        for mark in found:
            point, shape = self.at(mark), charts.shape(mark.get("group"))
            match points.style:
                case "ring":
                    draw(point, "circle", 6.9, fill="none", stroke=_ink(mark, charts.INK), stroke_width=1.3)
                case "star":
                    draw(point, "star", 10.2, fill=_ink(mark, charts.INK), stroke="white", stroke_width=2)
                case "centre":
                    draw(point, shape, 6.5, fill=_ink(mark), stroke=charts.INK, stroke_width=2)
                case "dot":
                    draw(point, shape, radius, fill=_ink(mark), fill_opacity=opacity)

    def bars(self, bars: Bars) -> None:
        base = base_of(bars, self.chart.x if self.chart.y.categories else self.chart.y)
        half = bars.thickness / 2
        for mark in marks(bars):
            position, value = mark["position"], mark["value"]
            # The edge of an empty bar would rub out the axis.
            if value != base:
                corners = self.along(position - half, base), self.along(position + half, value)
                self.canvas.rectangle(
                    *corners, fill=charts.tint(_ink(mark), 0.8), stroke="white", stroke_width=0.5
                )
            self.whisker(mark)

    def boxes(self, boxes: Boxes) -> None:
        for mark in marks(boxes):
            start, end = mark["position"] - boxes.thickness / 2, mark["position"] + boxes.thickness / 2
            self.whisker(mark)
            corners = self.along(start, mark["first_quartile"]), self.along(end, mark["third_quartile"])
            self.canvas.rectangle(*corners, fill=charts.tint(_ink(mark), 0.4), stroke=_ink(mark))
            median = [self.along(side, mark["median"]) for side in (start, end)]
            self.canvas.line(median, stroke=charts.INK, stroke_width=2)

    def whisker(self, mark: Record) -> None:
        ends = [self.along(mark["position"], mark[end]) for end in ("low", "high") if end in mark]
        self.canvas.line(ends, stroke=charts.INK, stroke_width=1.3)

    def tiles(self, tiles: Tiles) -> None:
        """Like cells of a row make one rectangle."""
        x = list(map(self.x.pixel, edges(tiles.x, self.chart.x.log)))
        y = list(map(self.y.pixel, edges(tiles.y, self.chart.y.log)))
        shades = Shades.of(tiles)
        values = np.asarray(tiles.values, float) if tiles.grouped else shades.steps(tiles.values)
        for j, row in enumerate(values):
            starts = [0, *(np.flatnonzero(row[1:] != row[:-1]) + 1), len(row)]
            for start, end in itertools.pairwise(starts):
                if math.isfinite(value := row[start]):
                    fill = charts.pale(int(value)) if tiles.grouped else shades.colour(value)
                    corners = (x[start], y[j]), (x[end], y[j + 1])
                    self.canvas.rectangle(*corners, fill=fill, stroke=fill, stroke_width=0.6)

    def rule(self, rule: Rule) -> None:
        if rule.x is not None:
            at = self.x.pixel(float(rule.x))
            ends, place, anchor = [(at, 0.0), (at, self.y.length)], (at, -8.0), "middle"
        else:
            at = self.y.pixel(math.nan if rule.y is None else float(rule.y))
            ends, place, anchor = [(0.0, at), (self.x.length, at)], (self.x.length - 3, at - 7), "end"
        self.canvas.line(ends, stroke=charts.MUTED, stroke_dasharray=_DASH)
        if rule.label is not None and math.isfinite(at):
            lines = fitted(written(rule.label, self.lang), 40 * CHARACTER)
            self.canvas.text(place, lines, anchor, _TEXT_SIZE, fill=charts.MUTED, halo=True)

    def segments(self, segments: Segments) -> None:
        for mark in marks(segments):
            start, end, colour = self.at(mark), self.at(mark, "x2", "y2"), _ink(mark, charts.MUTED)
            dash = segments.dashed and _DASH
            self.canvas.line([start, end], stroke=colour, stroke_width=1.3, stroke_dasharray=dash)
            if segments.arrows and math.isfinite(turn := math.atan2(end[1] - start[1], end[0] - start[0])):
                self.canvas.symbol(end, "arrowhead", 4, turn, fill=colour)

    def labels(self, labels: Labels) -> None:
        found = [mark for mark in marks(labels) if math.isfinite(sum(self.at(mark)))]
        if labels.side != "outward":
            anchor, across, down = _SIDES[labels.side]
            for mark in found:
                x, y = self.at(mark)
                self.label(labels, mark, (x + across, y), anchor, down)
            return
        found.sort(key=lambda mark: self.y.pixel(mark["y"]))
        for anchor, across in (("end", -6), ("start", 6)):
            side = [mark for mark in found if (mark["x"] < 0) == (across < 0)]
            for mark, y in zip(side, _apart([self.y.pixel(mark["y"]) for mark in side]), strict=True):
                self.label(labels, mark, (self.x.pixel(mark["x"]) + across, y), anchor)

    def label(self, labels: Labels, mark: Record, point: Point, anchor: str, down: int = 0) -> None:
        texts = mark["text"] if isinstance(mark["text"], list | tuple) else [mark["text"]]
        lines = [fitted(written(text, self.lang), labels.longest * CHARACTER)[0] for text in texts]
        point = point[0], point[1] + down * (LINE_HEIGHT * len(lines) / 2 + 6)
        if not labels.boxed:
            halo = labels.side != "centre"
            self.canvas.text(point, lines, anchor, _TEXT_SIZE, fill=_ink(mark, charts.INK), halo=halo)
            return
        corners = self.canvas.text(point, lines, anchor, _TEXT_SIZE).corners(5, 4)
        fill = charts.pale(mark["group"]) if mark.get("group", -1) >= 0 else "#f7f9fa"
        self.canvas.rectangle(*corners, fill=fill, stroke=_ink(mark, charts.AXIS), stroke_linejoin="round")
        self.canvas.cover(*corners)


def _ink(mark: Record, otherwise: str = charts.NEUTRAL) -> str:
    return charts.colour(mark["group"]) if "group" in mark else otherwise


def _apart(heights: list[float]) -> list[float]:
    """Pushed only down or only up, ascending heights would be a line apart. The mean of the two is so too."""
    lines = LINE_HEIGHT * np.arange(len(heights))
    excess = np.array(heights) - lines
    even = (np.maximum.accumulate(excess) + np.minimum.accumulate(excess[::-1])[::-1]) / 2
    return list((even + lines).tolist())

"""A Chart is two axes and a few layers of raw numbers, drawn only when a report is written.

Every coordinate is a number. On an axis with ``categories``, category ``i`` stands at ``i``.
Every ``group`` is a position in ``Chart.groups``, which names it in the legend and gives it a colour
and a shape; without one, a layer is drawn in a neutral colour. Layers are drawn in order, the first at
the back. A mark with a NaN or infinite coordinate is left out, and makes a gap in a line.

    Chart(
        msg("Score by K"), Axis("K", whole=True), Axis(msg("Accuracy"), percent=True),
        [Line(k, mean, low, high, markers=True), Rule(x=best, label=msg("chosen"))],
    )

All that a layer holds is drawn: give at most about 1,500 points (see ``spread``), 300 points a line
and 100 x 100 tiles. In HTML the reader can also read all of it as numbers, so a layer that must hide
rows holds ``snapped`` values. Terminals show no charts, so put what matters in words or a Grid as well.
"""

from __future__ import annotations

import functools
import math
import os
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voisin.locale import Language, Text, language, render

INK = "#1f2933"
MUTED = "#5b6770"
AXIS = "#9aa5b1"
GRID = "#e6eaee"
NEUTRAL = "#3d6a8f"
# Mostly Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#6b6b6b")
# Seven shapes against eight colours: 56 groups go by before a pair comes back.
_SHAPES = ("circle", "triangle-up", "square", "diamond", "triangle-down", "cross", "triangle-right")
# Equally pale, blue, green and pink would look alike to many readers, so they also differ in lightness.
_PALENESS = (0.28, 0.22, 0.52, 0.16, 0.52, 0.5, 0.35, 0.15)
DISTINCT_COLOURS = len(_COLOURS)

# The fields of layers that hold a number for each mark.
_NUMERIC = {"x", "y", "x2", "y2", "position", "value", "low", "high", "group"}
_NUMERIC |= {"first_quartile", "median", "third_quartile"}


def colour(group: int | None) -> str:
    return NEUTRAL if group is None or group < 0 else _COLOURS[group % len(_COLOURS)]


def shape(group: int | None) -> str:
    return _SHAPES[(group or 0) % len(_SHAPES)]


@functools.lru_cache(256)
def tint(full: str, strength: float) -> str:
    """A colour mixed with white. Unlike a transparent one, it shows no seam where two cells overlap."""
    return "#" + bytes(round(255 - strength * (255 - channel)) for channel in bytes.fromhex(full[1:])).hex()


def pale(group: int) -> str:
    """A background for points or text."""
    return tint(colour(group), _PALENESS[group % len(_PALENESS)])


def shade(amount: float) -> str:
    """From nearly white at 0 to the darkest blue on which black text can be read, at 1. Orange below 0."""
    return tint(_COLOURS[int(amount < 0)], 0.03 + 0.62 * abs(amount))


@dataclass(frozen=True)
class Axis:
    """By default an axis spans what the layers draw, and includes zero only under bars."""

    title: Text | None = None
    # The names of positions 0, 1, 2... On a vertical axis the first is at the top.
    categories: Sequence[Text] = ()
    # (start, end). Marks outside are clipped. With start > end, the axis runs backwards.
    limits: tuple[float, float] | None = None
    log: bool = False
    # Shares from 0 to 1, labelled as percentages.
    percent: bool = False
    # Ticks at whole numbers only. An axis that holds nothing but whole numbers gets them unasked.
    whole: bool = False
    # Values are days since 1970, labelled as dates.
    dates: bool = False
    # No line, ticks, grid or title: for drawings such as trees.
    hidden: bool = False


@dataclass(frozen=True, eq=False)
class Line:
    """Points joined in the order given, over a band from ``low`` to ``high`` if there is one."""

    x: ArrayLike
    y: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    group: int | None = None
    markers: bool = False
    dashed: bool = False
    # Each y holds up to the next x, as a score does between two thresholds.
    steps: bool = False
    # It only guides the eye, as a unit circle does, and has no values to read.
    guide: bool = False


@dataclass(frozen=True, eq=False)
class Points:
    """A "centre" is large and outlined, a "ring" circles a dot, and a "star" is the one point of interest."""

    x: ArrayLike
    y: ArrayLike
    # One for all, or one for each.
    group: ArrayLike | None = None
    style: Literal["dot", "centre", "ring", "star"] = "dot"


@dataclass(frozen=True, eq=False)
class Bars:
    """Bars from zero, with whiskers from ``low`` to ``high`` if given.

    They lie down when the vertical axis has categories, which suits long names; else they stand.
    """

    position: ArrayLike
    value: ArrayLike
    low: ArrayLike | None = None
    high: ArrayLike | None = None
    group: ArrayLike | None = None
    # In units of position. For a histogram, the width of a bin.
    thickness: float = 0.7


@dataclass(frozen=True, eq=False)
class Boxes:
    """Box plots, which lie down or stand as Bars do. ``Boxes.of`` computes them."""

    position: ArrayLike
    low: ArrayLike
    first_quartile: ArrayLike
    median: ArrayLike
    third_quartile: ArrayLike
    high: ArrayLike
    group: ArrayLike | None = None
    thickness: float = 0.6

    @classmethod
    def of(cls, samples: Sequence[ArrayLike], coloured: bool = True) -> Boxes:
        """Sample ``i`` at position ``i``, in group ``i``. Whiskers follow Tukey's rule; NaN is ignored."""
        figures = np.full((len(samples), 5), np.nan)
        for position, sample in enumerate(samples):
            values = np.asarray(sample, float)
            values = values[np.isfinite(values)]
            if len(values):
                first, median, third = np.quantile(values, [0.25, 0.5, 0.75])
                reach = 1.5 * (third - first)
                inside = values[(values >= first - reach) & (values <= third + reach)]
                figures[position] = inside.min(initial=first), first, median, third, inside.max(initial=third)
        positions = np.arange(len(samples))
        low, first, median, third, high = figures.T
        return cls(positions, low, first, median, third, high, positions if coloured else None)


@dataclass(frozen=True, eq=False)
class Tiles:
    """A grid of cells: ``values[j, i]`` is centred on ``(x[i], y[j])``, and both ascend.

    With ``grouped``, values are groups, in pale colours fit to lie under Points (decision regions).
    Otherwise they are amounts (a confusion matrix, a cost surface), which the reader sees in a legend and
    on hover: give the true ones, and let ``scale`` squeeze them. Text in Labels stays legible on either.
    Dark mode reverses light and dark, so a caption speaks of "stronger" colours.
    """

    x: ArrayLike
    y: ArrayLike
    values: ArrayLike
    grouped: bool = False
    # What the amounts are. Panels whose tiles have the same title share one scale.
    title: Text | None = None
    # The amounts at the ends of the scale: by default, the least and greatest. From -a to a, as for
    # correlations, each sign has its own colour.
    limits: tuple[float, float] | None = None
    scale: Literal["linear", "sqrt", "log"] = "linear"
    percent: bool = False


@dataclass(frozen=True, eq=False)
class Rule:
    """A dashed line across the chart: upright at ``x``, or level at ``y``."""

    x: float | None = None
    y: float | None = None
    label: Text | None = None


@dataclass(frozen=True, eq=False)
class Segments:
    """Straight lines from (x, y) to (x2, y2): branches, dendrograms, residuals, intervals, a diagonal."""

    x: ArrayLike
    y: ArrayLike
    x2: ArrayLike
    y2: ArrayLike
    group: ArrayLike | None = None
    dashed: bool = False
    # An arrowhead at (x2, y2).
    arrows: bool = False


@dataclass(frozen=True, eq=False)
class Labels:
    """Text at points. A label is one Text, or a list of Texts for several lines.

    A character takes about 6 pixels and a line 14; a line wider than ``longest`` digits is cut with "…".
    ``boxed`` labels hide what is behind them and are tinted by group: the nodes of a tree. The chart
    grows to hold labels at its edges, but keeping them apart is up to the caller, through ``Chart.size``.
    """

    x: ArrayLike
    y: ArrayLike
    texts: Sequence[Text | Sequence[Text]]
    group: ArrayLike | None = None
    boxed: bool = False
    # Where the text stands in relation to its point. "outward" is away from x = 0, and keeps labels apart.
    side: Literal["centre", "above", "below", "left", "right", "outward"] = "centre"
    longest: int = 28


Layer = Line | Points | Bars | Boxes | Tiles | Rule | Segments | Labels


@dataclass(frozen=True, eq=False)
class Chart:
    title: Text
    x: Axis
    y: Axis
    layers: Sequence[Layer]
    groups: Sequence[Text] = ()
    # What the groups are, such as the name of the target.
    legend: Text | None = None
    # A sentence under the chart, on how to read it.
    caption: Text | None = None
    # The plotting area in pixels. By default it suits the place and the number of categories.
    # A page is 640 wide: a wider chart is shrunk on paper, and scrolls on a small screen.
    size: tuple[int, int] | None = None
    # One unit is as long on both axes, so that a circle is round.
    equal: bool = False
    # The language in which it shows and saves itself.
    lang: Language | None = None

    def numbers(self, lang: Language | None = None) -> list[dict[str, Any]]:
        """One record for each mark, with groups by name: ready for ``pandas.DataFrame``."""
        records, lang = [], lang or self.lang
        for layer in self.layers:
            for record in marks(layer):
                if "group" in record and 0 <= record["group"] < len(self.groups):
                    record["group"] = render(self.groups[record["group"]], lang)
                if "text" in record:
                    record["text"] = render(record["text"], lang)
                records.append({"layer": type(layer).__name__.lower(), **record})
        return records

    def save(self, path: str | os.PathLike[str], lang: Language | None = None) -> None:
        """Write the chart as a picture: FILE.svg or FILE.png."""
        _renderer("formats:save_chart")(self, path, language(lang or self.lang))

    def __repr__(self) -> str:
        return f"Chart({render(self.title, self.lang)!r})"

    def _repr_svg_(self) -> str:
        return str(_renderer("drawing.plot:titled_picture")(self, language(self.lang)).svg)

    def _repr_html_(self) -> str:
        return str(_renderer("formats:chart_fragment")(self))


@dataclass(frozen=True)
class Panels:
    """Small charts side by side, in rows of two or three, and one under another on a phone."""

    charts: Sequence[Chart]
    caption: Text | None = None
    title: Text | None = None
    # Low charts in rows of four, for an overview of many columns.
    small: bool = False
    lang: Language | None = None

    def __repr__(self) -> str:
        return f"Panels({list(self.charts)})"

    def _repr_html_(self) -> str:
        return str(_renderer("formats:chart_fragment")(self))


def spread(count: int, most: int = 1000, seed: int = 0) -> NDArray[np.intp]:
    """The rows to draw: all of them, or a seeded sample of ``most``, in ascending order."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(seed).choice(count, most, replace=False))


def snapped(values: ArrayLike, low: float, high: float, steps: int = 40) -> NDArray[np.float64]:
    """Each value as the middle of its step, so that points show where rows lie but give away no cell."""
    step = (high - low) / steps or 1.0
    return low + step * (np.minimum((np.asarray(values, float) - low) // step, steps - 1) + 0.5)


def renumbered(names: Sequence[Text], drawn: ArrayLike) -> tuple[list[Text], NDArray[np.intp]]:
    """``Chart.groups``, and each class's group. If colours would repeat, only those ``drawn`` get one."""
    kept = np.arange(len(names)) if len(names) <= DISTINCT_COLOURS else np.unique(np.asarray(drawn, np.intp))
    return [names[number] for number in kept], np.searchsorted(kept, np.arange(len(names)))


def histogram(values: ArrayLike, bins: int = 30) -> Bars:
    """Whole numbers over a short range get one bar each, and a few rows get fewer than ``bins``."""
    numbers = np.asarray(values, float)
    low, high = numbers.min(), numbers.max()
    if high - low <= bins * np.spacing(max(-low, high)) * 4:
        return Bars([low], [len(numbers)])
    whole = high - low <= bins and (numbers == numbers.round()).all()
    bins = min(bins, 1 + 2 * math.isqrt(len(numbers)))
    edges = np.arange(low - 0.5, high + 1) if whole else np.linspace(low, high, bins + 1)
    counts = np.histogram(numbers, edges)[0]
    return Bars((edges[1:] + edges[:-1]) / 2, counts, thickness=edges[1] - edges[0])


def marks(layer: Layer) -> list[dict[str, Any]]:
    """A layer's numbers, mark by mark, under the names of its fields."""
    if isinstance(layer, Tiles):
        x, y = np.meshgrid(np.asarray(layer.x), np.asarray(layer.y))
        columns = {"x": x, "y": y, "group" if layer.grouped else "value": layer.values}
    else:
        columns = {field.name: getattr(layer, field.name) for field in fields(layer)}
        columns = {name: held for name, held in columns.items() if name in _NUMERIC and held is not None}
    arrays = [np.asarray(held, int if name == "group" else float).ravel() for name, held in columns.items()]
    rows = zip(*(array.tolist() for array in np.broadcast_arrays(*arrays)), strict=True)
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    if isinstance(layer, Labels):
        return [record | {"text": text} for record, text in zip(records, layer.texts, strict=True)]
    return records


def _renderer(function: str) -> Any:
    """The renderers import the charts that they draw, and are themselves loaded only when one is drawn."""
    return pkgutil.resolve_name(f"voisin.document.{function}")

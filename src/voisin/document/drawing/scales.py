"""Where a value falls on an axis, which ticks the axis gets, and which colour an amount has."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voisin.document import charts
from voisin.document.charts import Axis, Bars, Boxes, Chart, Labels, Layer, Rule, Tiles
from voisin.document.text import written
from voisin.locale import Language, Number, Text, msg

# The pixels between the outermost marks and the axes.
_MARGIN = 9
# Beyond this, as in a descent that diverges, the length of an axis would overflow.
_LARGEST = 1e200
# An axis within these may hold years, which take no separator.
_YEARS = (1500, 2300)
# Amounts are drawn in steps, so that neighbouring cells merge and a fine grid stays a small file.
SHADES = 24
# On a log scale the least amount is not nothing: a lone row must show beside thousands.
_PALEST_OF_LOG = 0.3


@dataclass(frozen=True)
class Scale:
    """``start`` is the value at the left or the top, and ``end`` the value ``length`` pixels from there."""

    axis: Axis
    start: float
    end: float
    length: int
    whole: bool
    # Whether some marks lie beyond its ends.
    overflows: bool

    @classmethod
    def of(cls, chart: Chart, name: str, length: int) -> Scale:
        """The axis "x" or "y", fitted to what is drawn along it."""
        axis: Axis = getattr(chart, name)
        data = [_values(chart, name, layer) for layer in chart.layers if not isinstance(layer, Rule | Labels)]
        whole = axis.whole or (not axis.percent and bool(data) and not (_placed(data, axis) % 1).any())
        drawn = _placed([_extent(chart, name, layer) for layer in chart.layers], axis)
        if axis.limits is not None and 0 < abs(axis.limits[0] - axis.limits[1]) < math.inf:
            low, high = map(float, axis.limits)
        elif axis.categories:
            low, high = (-0.5, len(axis.categories) - 0.5)[:: 1 if name == "x" else -1]
        else:
            least, most = (float(drawn.min()), float(drawn.max())) if len(drawn) else (1.0, 1.0)
            low, high = _fitted(chart, name, least, most, length)
        overflows = bool(((drawn < min(low, high)) | (drawn > max(low, high))).any())
        return cls(axis, *((low, high) if name == "x" else (high, low)), length, whole, overflows)

    @property
    def step(self) -> float:
        """The pixels of one category."""
        return self.length / max(len(self.axis.categories), 1)

    def pixel(self, value: float) -> float:
        """NaN for a value that has no place on such an axis."""
        if not (self.holds(value) or _floor(self.axis) < value < _LARGEST):
            return math.nan
        along = math.log if self.axis.log else float
        return self.length * (along(value) - along(self.start)) / (along(self.end) - along(self.start))

    def holds(self, value: float) -> bool:
        return self.start <= value <= self.end or self.end <= value <= self.start

    def clipped(self, value: float) -> float:
        return sorted((self.start, value, self.end))[1]

    def ticks(self, apart: int) -> dict[float, Text]:
        """Round values about so many pixels apart, each with the digits that tell it from the next."""
        low, high = sorted((self.start, self.end))
        count = max(2.5, self.length / apart)
        if self.axis.dates:
            return _date_ticks(low, high, count)
        return _ticks(low, high, count, self.whole, self.axis)


def equalised(x: Scale, y: Scale) -> tuple[Scale, Scale]:
    """The tighter scale is widened about its middle, until a unit is as long on both."""
    unit = max(abs(scale.end - scale.start) / scale.length for scale in (x, y))

    def widened(scale: Scale) -> Scale:
        middle = (scale.start + scale.end) / 2
        half = math.copysign(unit * scale.length / 2, scale.end - scale.start)
        return replace(scale, start=middle - half, end=middle + half, whole=False)

    return widened(x), widened(y)


def _measures(chart: Chart, name: str) -> bool:
    """Whether bars and boxes have their values along this axis, and not their positions."""
    return name == ("x" if chart.y.categories else "y")


def _fitted(chart: Chart, name: str, low: float, high: float, length: int) -> tuple[float, float]:
    log = getattr(chart, name).log
    # Values that differ only by rounding errors are one value.
    if math.isclose(low, high, rel_tol=1e-12):
        room = abs(low) / 10 or 1
        low, high = low - room, high + room
    if _measures(chart, name) and not log and any(isinstance(layer, Bars) for layer in chart.layers):
        room = (high - low) / 25
        return low and low - room, high and high + room
    if any(isinstance(layer, Tiles) for layer in chart.layers):
        return low, high
    share = _MARGIN / max(length - 2 * _MARGIN, _MARGIN)
    if log:
        factor = high**share / low**share
        return low / factor, high * factor
    return low - share * (high - low), high + share * (high - low)


def _values(chart: Chart, name: str, layer: Layer) -> NDArray[np.float64]:
    """The numbers of a layer that lie along an axis."""
    fields: tuple[str, ...] = ("x", "x2") if name == "x" else ("y", "y2", "low", "high")
    if isinstance(layer, Bars | Boxes):
        fields = ("value", "low", "high") if _measures(chart, name) else ("position",)
    held = [np.ravel(values) for field in fields if (values := getattr(layer, field, None)) is not None]
    return np.concatenate([[], *held]).astype(float)


def _extent(chart: Chart, name: str, layer: Layer) -> ArrayLike:
    """Those numbers, with the edges of what is drawn around them."""
    values, axis = _values(chart, name, layer), getattr(chart, name)
    if isinstance(layer, Tiles):
        return edges(values, axis.log)
    if isinstance(layer, Bars | Boxes) and not _measures(chart, name):
        return np.append(values - layer.thickness / 2, values + layer.thickness / 2)
    return np.append(values, base_of(layer, axis)) if isinstance(layer, Bars) else values


def _placed(parts: Sequence[ArrayLike], axis: Axis) -> NDArray[np.float64]:
    values: NDArray[np.float64] = np.concatenate([[], *parts])
    return values[(values > _floor(axis)) & (values < _LARGEST)]


def _floor(axis: Axis) -> float:
    """Only values above this have a place on the axis."""
    return 1 / _LARGEST if axis.log else -_LARGEST


def base_of(bars: Bars, axis: Axis) -> float:
    """Where bars start: at zero, which a log scale lacks."""
    heights = [value for value in np.ravel(bars.value).tolist() if value > 0]
    return min(heights, default=1) / 2 if axis.log else 0


def titled(title: Text | None, log: bool, lang: Language) -> str:
    if log:
        title = msg("{title}, log scale", title=written(title, lang)) if title else msg("Log scale")
    return written(title or "", lang)


def tick_text(number: Text, lang: Language) -> str:
    """With a true minus sign, and a space that every typeface has."""
    text = written(number, lang).replace("\u202f", "\u00a0")
    return "−" + text[1:] if text.startswith("-") else text


def spaced(places: Sequence[float], sizes: Sequence[float], gap: float = 6) -> range:
    """The labels to show: all of them if they keep clear of each other, or else every second, or third..."""

    def clear(shown: range) -> bool:
        pairs = itertools.pairwise(shown)
        return all(abs(places[a] - places[b]) >= (sizes[a] + sizes[b]) / 2 + gap - 1e-6 for a, b in pairs)

    return next(filter(clear, (range(0, len(places), every) for every in itertools.count(1))))


def _ticks(low: float, high: float, count: float, whole: bool, axis: Axis) -> dict[float, Text]:
    largest = max(-low, high)
    separator = "" if _YEARS[0] < low and high < _YEARS[1] else ","
    if axis.log:
        ticks, spec = _log_ticks(low, high, whole), f"{separator}.7g"
        decimals = math.ceil(-math.log10(min(ticks, default=1)))
    else:
        ticks, decimals = _round_ticks(low, high, count, whole)
        digits = f".{3 + math.ceil(math.log10(largest / (high - low)))}g"
        spec = f"{separator}.{decimals}f" if 1e-4 <= largest < 1e10 else digits
    return {tick: Number(tick, f".{max(decimals - 2, 0)}%" if axis.percent else spec) for tick in ticks}


def _date_ticks(low: float, high: float, count: float) -> dict[float, Text]:
    """The first days of years or of months, if the axis spans enough of them, and otherwise days."""
    first, last = np.datetime64(math.ceil(low), "D"), np.datetime64(math.floor(high), "D")
    for unit in "YMD":
        starts = np.arange(first.astype(f"M8[{unit}]"), last.astype(f"M8[{unit}]") + 1)
        if len(starts := starts[starts >= first]) >= 2:
            break
    if unit == "Y":
        earliest, latest = (starts[[0, -1]].astype(int) + 1970).tolist()
        years = _round_ticks(earliest, latest, count, whole=True)[0]
        starts = (np.array(years, int) - 1970).astype("M8[Y]")
    else:
        starts = starts[:: max(1, math.ceil(len(starts) / count))]
    return {float(start.astype("M8[D]").astype(int)): str(start) for start in starts}


def _round_ticks(low: float, high: float, count: float, whole: bool) -> tuple[list[float], int]:
    """About ``count`` multiples of 1, 2 or 5 times a power of ten, and the decimals that they need."""
    power = math.floor(math.log10((high - low) / count))
    choices = []
    for digit, exponent in ((1, power + 1), (5, power), (2, power), (1, power), (5, power - 1)):
        if whole and exponent < 0:
            digit, exponent = 1, 0
        step = digit * 10.0**exponent
        multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        choices.append(([round(n * step, -exponent) for n in multiples], max(-exponent, 0)))
    return min(choices, key=lambda choice: abs(math.log((len(choice[0]) or 0.1) / (count + 1))))


def _log_ticks(low: float, high: float, whole: bool) -> list[float]:
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for multiples in ((1,), (1, 2, 5), range(1, 10)):
        ticks = [tick for power in decades for m in multiples if low <= (tick := m * 10.0**power) <= high]
        if len(ticks) >= 3:
            return [tick for tick in ticks[:: 1 + len(ticks) // 12] if tick >= 1 or not whole]
    return _round_ticks(low, high, 3, whole)[0]


def edges(centres: ArrayLike, log: bool) -> list[float]:
    """Where the tiles around these centres begin and end."""
    middle: NDArray[np.float64] = np.log(centres) if log else np.asarray(centres, float)
    steps = np.diff(middle) if len(middle) > 1 else np.ones(1)
    found = np.append(middle[0] - steps[0] / 2, middle + np.append(steps, steps[-1])[: len(middle)] / 2)
    return list((np.exp(found) if log else found).tolist())


@dataclass(frozen=True)
class Shades:
    """The colour scale of a heat map."""

    least: float
    most: float
    scale: str

    @classmethod
    def of(cls, tiles: Tiles) -> Shades:
        values = np.asarray(tiles.values if tiles.limits is None else tiles.limits, float)
        values = values[np.isfinite(values) & ((values > 0) | (tiles.scale != "log"))]
        return cls(*((float(values.min()), float(values.max())) if len(values) else (1.0, 1.0)), tiles.scale)

    def place(self, amounts: ArrayLike) -> NDArray[np.float64]:
        """From 0 at the least amount to 1 at the most."""
        held = np.clip(np.asarray(amounts, float), self.least, self.most)
        if self.scale == "log":
            return np.log(held / self.least) / (math.log(self.most / self.least) or 1)
        share = (held - self.least) / (self.most - self.least or 1)
        return np.sqrt(share) if self.scale == "sqrt" else share

    def steps(self, amounts: ArrayLike) -> NDArray[np.float64]:
        return np.round(self.place(amounts) * SHADES) / SHADES

    def colour(self, place: float) -> str:
        if self.least == -self.most != 0:
            return charts.shade(2 * place - 1)
        palest = _PALEST_OF_LOG * (self.scale == "log")
        return charts.shade(palest + (1 - palest) * place)

    def ticks(self, count: float, percent: bool) -> dict[float, Text]:
        if math.isclose(self.least, self.most):
            return {self.least: Number(self.least, ".0%" if percent else "")}
        whole = self.least % 1 == self.most % 1 == 0 and self.most > 1
        return _ticks(self.least, self.most, count, whole, Axis(log=self.scale == "log", percent=percent))


def heat_maps(chart: Chart) -> list[Tiles]:
    return [layer for layer in chart.layers if isinstance(layer, Tiles) and not layer.grouped]


def on_one_scale(panels: Sequence[Chart]) -> list[Chart]:
    """In the heat maps that measure the same thing, a colour stands for the same amount."""
    maps = [tiles for chart in panels for tiles in heat_maps(chart)]

    def widened(layer: Layer) -> Layer:
        if not isinstance(layer, Tiles) or layer.grouped:
            return layer
        alike = [Shades.of(other) for other in maps if other.title == layer.title]
        return replace(layer, limits=(min(s.least for s in alike), max(s.most for s in alike)))

    return [replace(chart, layers=list(map(widened, chart.layers))) for chart in panels]

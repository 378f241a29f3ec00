"""Lines, shapes and text as SVG, in a picture that grows to hold its text.

Coordinates are pixels from the top left corner of the plotting area. Whatever has a NaN among them is left
out. Styles are SVG's attributes, with "_" for "-". Users' text is only ever the escaped content of a
``text`` element.
"""

from __future__ import annotations

import functools
import hashlib
import html
import itertools
import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from voisin.document.charts import INK
from voisin.document.text import shorten, width_of, wrap

Point = tuple[float, float]

# In pixels, at the usual size of text. A long text is cut by its width, which for capitals is far greater.
LINE_HEIGHT, CHARACTER = 14, 6.7
_PADDING = 5
# These typefaces give a character the same width, so text can be measured without knowing which is used.
_FONT = "Liberation Sans, Arial, Helvetica, sans-serif"
# As shares of the font's size. Other small letters are about as wide as a digit.
_WIDTHS = {
    0.22: "ijl'’",
    0.28: " !,./:;I[]\\ft|·",
    0.33: "()-r`{}",
    0.5: "Jcksvxyz",
    0.58: "+<=>−×≤≥",
    0.67: "ABEFKLPSTVXYZ&",
    0.72: "CDHNRUw",
    0.8: "GOQMm",
    0.89: "%",
    1.0: "W@…—œæ→",
}
_DIGIT, _CAPITAL, _BOLDER = 0.56, 0.78, 1.08
# The share of a text's width that lies before its point.
_ANCHORS = {"start": 0, "middle": 0.5, "end": 1}


def _star(corners: int, inner: float) -> list[Point]:
    turns = [(math.pi * step / corners, inner if step % 2 else 1) for step in range(2 * corners)]
    return [(radius * math.sin(turn), -radius * math.cos(turn)) for turn, radius in turns]


# The corners of the symbols, for a radius of 1.
_CORNERS: dict[str, Sequence[Point]] = {
    "square": [(-1, -1), (1, -1), (1, 1), (-1, 1)],
    "diamond": [(-1, 0), (0, -1), (1, 0), (0, 1)],
    "triangle-up": [(0, -0.87), (-1, 0.87), (1, 0.87)],
    "triangle-down": [(0, 0.87), (-1, -0.87), (1, -0.87)],
    "triangle-right": [(0.87, 0), (-0.87, -1), (-0.87, 1)],
    "cross": [
        *[(-1, -0.4), (-0.4, -0.4), (-0.4, -1), (0.4, -1), (0.4, -0.4), (1, -0.4)],
        *[(1, 0.4), (0.4, 0.4), (0.4, 1), (-0.4, 1), (-0.4, 0.4), (-1, 0.4)],
    ],
    "star": _star(5, 0.4),
    "dash": [(-1.5, -0.3), (1.5, -0.3), (1.5, 0.3), (-1.5, 0.3)],
    "arrowhead": [(0, 0), (-2, 0.8), (-2, -0.8)],
}


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def around(cls, *points: Point) -> Box:
        across, down = zip(*points, strict=True)
        return cls(min(across), min(down), max(across), max(down))

    def corners(self, across: float = 0, down: float = 0) -> tuple[Point, Point]:
        """Two opposite ones, each moved outwards by so much."""
        return (self.left - across, self.top - down), (self.right + across, self.bottom + down)


class Picture(NamedTuple):
    svg: str
    width: int
    height: int


class Canvas:
    def __init__(self, width: float = 0, height: float = 0) -> None:
        self.bounds = Box(0, 0, width, height)
        # Text lies over the shapes.
        self._shapes: list[str] = []
        self._texts: list[str] = []

    def line(self, points: Iterable[Point], **style: Any) -> None:
        """A missing point makes a gap."""
        runs = (run for known, run in itertools.groupby(points, _known) if known)
        self._path("".join(map(_outline, runs)), fill="none", **style)

    def polygon(self, points: Sequence[Point], **style: Any) -> None:
        if all(map(_known, points)):
            self._path(_outline(points) + "Z", **style)

    def rectangle(self, corner: Point, opposite: Point, **style: Any) -> None:
        (x, _), (x2, y2) = corner, opposite
        if _known(corner) and _known(opposite):
            self._path(f"{_outline([corner])}H{_pixels(x2)}V{_pixels(y2)}H{_pixels(x)}Z", **style)

    def symbol(self, point: Point, shape: str, radius: float, turn: float = 0, **style: Any) -> None:
        if _known(point):
            self._path(_outline([point]) + _symbol(shape, radius, turn), **style)

    def text(
        self,
        point: Point,
        lines: Sequence[str],
        anchor: str = "middle",
        size: int = 12,
        *,
        fill: str = INK,
        angle: int = 0,
        halo: bool = False,
        bold: bool = False,
    ) -> Box:
        """Lines whose middle height is at the point, turned about it by an angle in degrees.

        A ``halo`` keeps the lines of the chart off the letters.
        """
        width = max((text_width(line, size) for line in lines), default=0) * (_BOLDER if bold else 1)
        left, half = -width * _ANCHORS[anchor], text_height(lines, size) / 2
        corners = itertools.product((left, left + width), (-half, half))
        turned = (_turned(corner, math.radians(angle)) for corner in corners)
        box = Box.around(*((point[0] + x, point[1] + y) for x, y in turned))
        self.cover(*box.corners())
        # Letters stand on a line at four fifths of their height.
        baselines = (_pixels(0.8 * size - half + LINE_HEIGHT * row) for row in range(len(lines)))
        content = "".join(
            f'<tspan x="0" y="{y}">{html.escape(line, quote=False)}</tspan>'
            for y, line in zip(baselines, lines, strict=True)
        )
        place = f"translate({_pixels(point[0])},{_pixels(point[1])})" + f" rotate({angle})" * bool(angle)
        style = {"transform": place, "text_anchor": anchor, "font_size": size, "font_weight": bold and "bold"}
        if halo:
            outline = _attributes(
                **style, fill="white", stroke="white", stroke_width=4, stroke_linejoin="round"
            )
            self._texts.append(f"<text{outline}>{content}</text>")
        self._texts.append(f"<text{_attributes(**style, fill=fill)}>{content}</text>")
        return box

    def cover(self, *points: Point) -> None:
        self.bounds = Box.around(*self.bounds.corners(), *points)

    def add(self, other: Canvas, clipped_to: Point | None = None) -> None:
        """Its shapes are cut to the area from the origin to that point. Its text never is."""
        shapes = "".join(other._shapes)
        if clipped_to is not None:
            # Pictures share a page, so each needs a name of its own.
            name = "c" + hashlib.sha256(shapes.encode()).hexdigest()[:8]
            area = f'<rect width="{clipped_to[0]}" height="{clipped_to[1]}"/>'
            shapes = f'<clipPath id="{name}">{area}</clipPath><g clip-path="url(#{name})">{shapes}</g>'
        self._shapes.append(shapes)
        self._texts += other._texts
        self.cover(*other.bounds.corners())

    def picture(self, above: str = "") -> Picture:
        """``above`` is markup to lay over it all."""
        (left, top), (right, bottom) = self.bounds.corners(_PADDING, _PADDING)
        # Half a pixel off, so that a line at a whole coordinate is sharp.
        left, top = math.floor(left) - 0.5, math.floor(top) - 0.5
        width, height = math.ceil(right - left), math.ceil(bottom - top)
        size = f'width="{width}" height="{height}"'
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{left} {top} {width} {height}">'
            f'<rect x="{left}" y="{top}" {size} fill="white"/>'
            f'<g font-family="{_FONT}">{"".join(self._shapes + self._texts)}</g>{above}</svg>'
        )
        return Picture(svg, width, height)

    def _path(self, outline: str, **style: Any) -> None:
        if outline:
            self._shapes.append(f'<path d="{outline}"{_attributes(**style)}/>')


def text_width(text: str, size: int = 12) -> float:
    return size * sum(map(_character_width, text))


def text_height(lines: Sequence[str], size: int = 12) -> float:
    return size + LINE_HEIGHT * (len(lines) - 1)


def fitted(text: str, room: float, most_lines: int = 1) -> list[str]:
    """Lines of so many pixels at the usual size. The last is cut if there would be more."""
    lines = wrap(text, room, text_width)[: most_lines - 1]
    for line in lines:
        text = text.strip().removeprefix(line.strip())
    return [*lines, *([shorten(text.strip(), room, text_width)] if text.strip() else [])] or [""]


@functools.cache
def _character_width(character: str) -> float:
    """An accent adds nothing, and an ideograph is square."""
    if (cells := width_of(character)) != 1:
        return cells / 2
    letter = unicodedata.normalize("NFD", character.replace("\u00a0", " "))[0]
    usual = _CAPITAL if letter.isupper() else _DIGIT
    return next((width for width, letters in _WIDTHS.items() if letter in letters), usual)


@functools.lru_cache(64)
def _symbol(shape: str, radius: float, turn: float) -> str:
    """Its outline, from a pen that stands at its centre."""
    if shape == "circle":
        arc = f"a{radius:g},{radius:g} 0 1 0 "
        return f"m{-radius:g},0{arc}{2 * radius:g},0{arc}{-2 * radius:g},0Z"
    corners = [(0.0, 0.0), *(_turned((radius * x, radius * y), turn) for x, y in _CORNERS[shape])]
    steps = [f"{x2 - x:.2f},{y2 - y:.2f}" for (x, y), (x2, y2) in itertools.pairwise(corners)]
    return f"m{' '.join(steps)}Z"


def _turned(point: Point, turn: float) -> Point:
    x, y = point
    return x * math.cos(turn) - y * math.sin(turn), x * math.sin(turn) + y * math.cos(turn)


def _known(point: Point) -> bool:
    return math.isfinite(point[0] + point[1])


def _pixels(length: float) -> str:
    return f"{round(length, 1):g}"


def _outline(points: Iterable[Point]) -> str:
    return "M" + "L".join(f"{_pixels(x)},{_pixels(y)}" for x, y in points)


def _attributes(**style: Any) -> str:
    return "".join(f' {name.replace("_", "-")}="{value}"' for name, value in style.items() if value)

"""The colours and shapes of charts."""

from __future__ import annotations

INK = "#1f2933"
MUTED = "#5b6770"
GRID = "#e6eaee"
NEUTRAL = "#3d6a8f"
# Mostly Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#6b6b6b")
# Seven shapes against eight colours: 56 groups go by before a pair comes back.
_SHAPES = ("circle", "triangle-up", "square", "diamond", "triangle-down", "cross", "triangle-right")
# Equally pale, blue, green and pink would look alike to many readers, so they also differ in lightness.
_PALENESS = (0.28, 0.22, 0.52, 0.16, 0.52, 0.5, 0.35, 0.15)
DISTINCT_COLOURS = len(_COLOURS)
STAR = "M0,-1L.24,-.33L.95,-.31L.38,.12L.59,.81L0,.4L-.59,.81L-.38,.12L-.95,-.31L-.24,-.33Z"


def colour(group: int | None) -> str:
    return NEUTRAL if group is None or group < 0 else _COLOURS[group % len(_COLOURS)]


def shape(group: int | None) -> str:
    return _SHAPES[(group or 0) % len(_SHAPES)]


def tint(full: str, strength: float) -> str:
    """A colour mixed with white. Unlike a transparent one, it shows no seam where two cells overlap."""
    return "#" + bytes(round(255 - strength * (255 - channel)) for channel in bytes.fromhex(full[1:])).hex()


def pale(group: int) -> str:
    """A background for points or text."""
    return tint(colour(group), _PALENESS[group % len(_PALENESS)])


def shade(amount: float) -> str:
    """From nearly white at 0 to the darkest blue on which black text can be read, at 1."""
    return tint(_COLOURS[0], 0.03 + 0.62 * amount)

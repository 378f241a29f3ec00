"""Checks of an estimator's parameters."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from voisin.errors import VoisinError
from voisin.locale import msg


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise VoisinError(msg("{name} is {value}. Give True or False.", name=name, value=repr(value)))


def check_number(
    name: str,
    value: Any,
    *,
    least: float = -math.inf,
    above: float = -math.inf,
    most: float = math.inf,
    below: float = math.inf,
    whole: bool = False,
) -> None:
    """A finite number. ``least`` and ``most`` are allowed themselves, ``above`` and ``below`` are not."""
    typed = isinstance(value, numbers.Integral if whole else numbers.Real) and not isinstance(value, bool)
    if typed and least <= value <= most and above < value < below:
        return
    kind = msg("a whole number") if whole else msg("a number")
    wordings = [
        (least, msg("at least {bound}", bound=least)),
        (above, msg("above {bound}", bound=above)),
        (most, msg("at most {bound}", bound=most)),
        (below, msg("below {bound}", bound=below)),
    ]
    raise VoisinError(
        msg(
            "{name} is {value}. Give {wanted}.",
            name=name,
            value=repr(value),
            wanted=[kind, *(wording for bound, wording in wordings if math.isfinite(bound))],
        )
    )

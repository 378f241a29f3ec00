"""What the splits on a path require of each column, in the user's units and level names."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from voisin.document.blocks import joined
from voisin.legend import Feature, level_text
from voisin.locale import Number, Text, msg
from voisin.trees.statistics import Statistics

_LEVELS_SHOWN = 8


@dataclass(frozen=True)
class Condition:
    """The values of one column that may reach a node."""

    above: float = -math.inf
    up_to: float = math.inf
    # None while any level that is not excluded will do.
    among: frozenset[float] | None = None
    excluded: frozenset[float] = frozenset()
    # Whether missing values come this way, and whether any did in training.
    takes_missing: bool = True
    saw_missing: bool = False

    def narrowed(self, tree: Statistics, child: int) -> Condition:
        """This condition, and the one for going to ``child`` from its parent."""
        parent = tree.parents[child]
        left = child == tree.children_left[parent]
        with_missing = bool(tree.missing_go_to_left[parent] == left)
        takes_missing = self.takes_missing and with_missing
        saw_missing = takes_missing and bool(tree.missing_seen[parent])
        result = replace(self, takes_missing=takes_missing, saw_missing=saw_missing)
        cut, listed = float(tree.threshold[parent]), frozenset(tree.levels(parent).tolist())
        if not listed:
            return (
                replace(result, up_to=min(cut, self.up_to))
                if left
                else replace(result, above=max(cut, self.above))
            )
        return (
            replace(result, excluded=self.excluded | listed)
            if with_missing
            else replace(result, among=listed)
        )

    def allows(self, value: float) -> bool:
        listed = self.among is None or value in self.among
        return listed and value not in self.excluded and self.above < value <= self.up_to

    def phrases(self, feature: Feature, digits: int) -> list[Text]:
        """The condition in words, in pieces short enough for the lines of a drawing."""
        present = self._of_levels(feature) if self._has_levels(feature) else self._of_numbers(feature, digits)
        if not present:
            return [msg("{column} is missing", column=feature.name)]
        return [*present, msg("(or missing)")] if self.saw_missing else present

    def _has_levels(self, feature: Feature) -> bool:
        named = feature.kind in ("codes", "ordinal") or len(feature.levels) == 2
        return named or self.among is not None or bool(self.excluded)

    def _of_levels(self, feature: Feature) -> list[Text]:
        name = feature.name
        if feature.levels:
            above, up_to = _in_units(feature, self.above), _in_units(feature, self.up_to)
            by_position = replace(self, above=above, up_to=up_to)
            named = list(enumerate(map(level_text, feature.levels)))
            inside = [text for position, text in named if by_position.allows(position)]
            outside = [text for position, text in named if not by_position.allows(position)]
        else:
            inside = [Number(level) for level in sorted((self.among or frozenset()) - self.excluded)]
            outside = [Number(level) for level in sorted(self.excluded)] if self.among is None else []
        if feature.levels and not inside:
            return []
        if len(inside) == 1:
            return [msg("{column} = {level}", column=name, level=inside[0])]
        if inside and (len(inside) <= max(len(outside), 3) or not feature.levels):
            return [msg("{column} in", column=name), _listed(inside)]
        if not outside:
            return [msg("{column} is not missing", column=name)]
        return [msg("{column} not in", column=name), _listed(outside)]

    def _of_numbers(self, feature: Feature, digits: int) -> list[Text]:
        name = feature.name
        if self.above == math.inf:
            return []
        low, high = (show(feature, bound, digits) for bound in (self.above, self.up_to))
        if self.up_to == math.inf:
            if self.above == -math.inf:
                return [msg("{column} is not missing", column=name)]
            return [msg("{column} > {low}", column=name, low=low)]
        if self.above == -math.inf:
            return [msg("{column} ≤ {high}", column=name, high=high)]
        return [msg("{low} < {column} ≤ {high}", column=name, low=low, high=high)]


def _listed(levels: list[Text]) -> Text:
    shown = levels if len(levels) <= _LEVELS_SHOWN else [*levels[:_LEVELS_SHOWN], "…"]
    return joined(["{", joined(shown, ", "), "}"])


def _in_units(feature: Feature, x: float) -> float:
    return float(feature.original(x)) if math.isfinite(x) else x


def show(feature: Feature, x: float, digits: int) -> Text:
    """A matrix value in the user's terms, with this many significant digits if it is a number."""
    if math.isinf(x):
        return Number(x)
    shown = feature.show(x)
    return Number(shown.value, f",.{digits}g") if isinstance(shown, Number) else shown


def digits_needed(feature: Feature, values: Iterable[float]) -> int:
    """Enough significant digits to tell the values apart, and to show a half in the largest."""
    finite = [_in_units(feature, x) for x in set(values) if math.isfinite(x)]
    whole_digits = len(str(int(np.abs(finite).max(initial=0))))
    for digits in range(max(5, whole_digits + 1 if whole_digits < 16 else 0), 17):
        if len({f"{x:.{digits}g}" for x in finite}) == len(finite):
            return digits
    return 17

"""A tree's nodes in words: the condition that leads to each, and what it predicts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import joined
from voisin.learners.decision import decide
from voisin.learners.trees.base import TreeLearner
from voisin.learners.trees.kernels.structure import Structure
from voisin.learners.trees.kernels.workspace import ENTROPY, GINI, SQUARED_ERROR
from voisin.locale import Message, Number, Text, msg, plural
from voisin.parallel import blocks
from voisin.recipe.legend import Feature, Legend, level_text

_IMPURITIES = {GINI: msg("Gini impurity"), ENTROPY: msg("Entropy (bits)"), SQUARED_ERROR: msg("Variance")}
_ALL_ROWS = msg("All rows")
# A longer list of levels ends in "…".
_LEVELS_SHOWN = 8
# A table of every node by every class could fill the memory.
_CLASSES_AT_ONCE = 32
# A number that needs more than the most digits is written with an exponent. Seventeen tell any floats apart.
_FEWEST_DIGITS, _MOST_DIGITS, _EXACT_DIGITS = 5, 15, 17


class Wording:
    """One tree in words. ``row``, if given, is shown beside the thresholds, with the digits that it needs."""

    def __init__(
        self, learner: TreeLearner, legend: Legend, tree: Structure, row: NDArray[np.float64] | None = None
    ) -> None:
        self.tree, self.classes = tree, learner._class_names(legend)
        self._legend, self._features, self._row = legend, legend.features, row
        self._unit, self.impurity = learner._unit, _IMPURITIES[learner._criterion]
        if self._unit != 1:
            self.impurity = msg("Variance of the target over {unit}", unit=self._unit)

    def branch(self, node: int) -> Text:
        """The condition for going to a node from its parent."""
        return joined(self.branch_lines(node), " ")

    def branch_lines(self, node: int) -> list[Text]:
        if not node:
            return [_ALL_ROWS]
        path = self.tree.path(node)
        column = self._column(node)
        # Levels that an earlier split has sent elsewhere are left out, but an earlier bound is not repeated.
        steps = path[1:] if self._features[column].levels else [node]
        return self._phrases(column, self._conditions(steps)[column], path)

    def rule(self, node: int) -> Text:
        """All the conditions for reaching a node, one for each column."""
        path = self.tree.path(node)
        parts = [
            joined(self._phrases(column, held, path), " ")
            for column, held in self._conditions(path[1:]).items()
        ]
        separated = [piece for part in parts for piece in (msg("and"), part)][1:]
        return joined(separated, " ") if parts else _ALL_ROWS

    def cell(self, node: int) -> Text:
        """The row's value in the column that leads to a node."""
        assert self._row is not None
        column = self._column(node)
        return _show(self._features[column], self._row[column], self._digits(column, self.tree.path(node)))

    def winner(self, node: int) -> int:
        return int(self._predicted[0][node])

    def prediction(self, node: int) -> Text:
        value = float(self._predicted[1][node])
        if not self.classes:
            return Number(value)
        return msg("{label} ({share:.0%})", label=self.classes[self.winner(node)], share=value)

    @cached_property
    def _predicted(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """By node: the class predicted and its share, or 0 and the mean."""
        nodes = np.arange(self.tree.node_count)
        winners, values = np.zeros_like(nodes), np.full(len(nodes), -np.inf)
        for start, stop in blocks(self.tree.max_n_classes, _CLASSES_AT_ONCE):
            table = self.tree.values_of(start, stop)
            chosen = decide(table, self._legend)
            ahead = table[nodes, chosen] > values
            winners[ahead], values[ahead] = start + chosen[ahead], table[nodes, chosen][ahead]
        return winners, values

    def deviation(self, node: int) -> float:
        """The standard deviation of a numeric target."""
        return math.sqrt(self.tree.impurity[node]) * self._unit

    def size(self, node: int) -> Message:
        return plural("{n} row", "{n} rows", self.tree.n_node_samples[node])

    def class_counts(self, node: int) -> Text:
        """As in 549 + 342 = 891, by weight."""
        total = self.tree.weighted_n_node_samples[node]
        counts = self.tree.value[node, 0] * total
        return joined([joined(map(_count, counts), " + "), _count(total)], " = ")

    def class_impurity(self, node: int) -> Text:
        name = msg("Gini") if self.impurity is _IMPURITIES[GINI] else msg("Entropy")
        return joined([name, Number(self.tree.impurity[node], ".3f")], " ")

    def outline(self, max_depth: int) -> Iterator[Text]:
        waiting = [0]
        while waiting:
            node = waiting.pop()
            depth, left = int(self.tree.depths[node]), int(self.tree.children_left[node])
            more = " …" if left >= 0 and depth >= max_depth else ""
            figures = joined([self.prediction(node), self.size(node)], ", ")
            yield joined(["|   " * depth, self.branch(node), " → ", figures, more])
            if left >= 0 and not more:
                waiting += [left + 1, left]

    def _column(self, node: int) -> int:
        return int(self.tree.feature[self.tree.parents[node]])

    def _conditions(self, steps: Sequence[int]) -> dict[int, Condition]:
        conditions: dict[int, Condition] = {}
        for node in steps:
            column = self._column(node)
            conditions[column] = conditions.get(column, Condition()).narrowed(self.tree, node)
        return conditions

    def _phrases(self, column: int, condition: Condition, path: Sequence[int]) -> list[Text]:
        return condition.phrases(self._features[column], self._digits(column, path))

    def _digits(self, column: int, path: Sequence[int]) -> int:
        splits = np.array(path[:-1])
        cuts = self.tree.threshold[splits[self.tree.feature[splits] == column]].tolist()
        return _digits_needed(
            self._features[column], cuts if self._row is None else [*cuts, self._row[column]]
        )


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

    def narrowed(self, tree: Structure, child: int) -> Condition:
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
        return feature.names_levels or self.among is not None or bool(self.excluded)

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
            return [name, joined(["= ", inside[0]])]
        if inside and (len(inside) <= max(len(outside), 3) or not feature.levels):
            return [msg("{column} in", column=name), _listed(inside)]
        if not outside:
            return [msg("{column} is not missing", column=name)]
        return [msg("{column} not in", column=name), _listed(outside)]

    def _of_numbers(self, feature: Feature, digits: int) -> list[Text]:
        name = feature.name
        if self.above == math.inf:
            return []
        low, high = (_show(feature, bound, digits) for bound in (self.above, self.up_to))
        if self.up_to < math.inf:
            return [*([joined([low, " <"])] if self.above > -math.inf else []), name, joined(["≤ ", high])]
        if self.above > -math.inf:
            return [name, joined(["> ", low])]
        return [msg("{column} is not missing", column=name)]


def _count(weight: float) -> Number:
    return Number(float(weight), ".0f" if weight >= 100 else ".3g")


def _listed(levels: list[Text]) -> Text:
    shown = levels if len(levels) <= _LEVELS_SHOWN else [*levels[:_LEVELS_SHOWN], "…"]
    return joined(["{", joined(shown, ", "), "}"])


def _in_units(feature: Feature, x: float) -> float:
    return float(feature.original(x)) if math.isfinite(x) else x


def _show(feature: Feature, x: float, digits: int) -> Text:
    """A matrix value in the user's terms, with this many significant digits if it is a number."""
    if math.isinf(x):
        return Number(x)
    shown = feature.show(x)
    return Number(shown.value, f",.{digits}g") if isinstance(shown, Number) else shown


def _digits_needed(feature: Feature, values: Iterable[float]) -> int:
    """Enough significant digits to tell the values apart, and to show a half in the largest."""
    finite = [_in_units(feature, x) for x in set(values) if math.isfinite(x)]
    whole_digits = len(str(int(np.abs(finite).max(initial=0))))
    fewest = max(_FEWEST_DIGITS, whole_digits + 1 if whole_digits <= _MOST_DIGITS else 0)
    for digits in range(fewest, _EXACT_DIGITS):
        if len({f"{x:.{digits}g}" for x in finite}) == len(finite):
            return digits
    return _EXACT_DIGITS

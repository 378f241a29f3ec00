"""A tree's nodes in words: the condition that leads to each, and what it predicts."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from voisin.decision import decide
from voisin.document.blocks import joined
from voisin.legend import Legend
from voisin.locale import Message, Number, Text, msg, plural
from voisin.parallel import blocks
from voisin.trees.conditions import Condition, digits_needed, show
from voisin.trees.statistics import Statistics
from voisin.trees.workspace import ENTROPY, GINI, SQUARED_ERROR

if TYPE_CHECKING:
    from voisin.trees.tree import DecisionTree

_IMPURITIES = {GINI: msg("Gini impurity"), ENTROPY: msg("Entropy (bits)"), SQUARED_ERROR: msg("Variance")}
ALL_ROWS = msg("All rows")
_CLASSES_AT_ONCE = 32
# A number that needs more zeros than this is written with an exponent.
_MOST_DIGITS = 15


def common_decimals(values: ArrayLike) -> str:
    """One format for a column of numbers, so that they line up and visibly add up."""
    exponent = math.floor(math.log10(np.abs(values).max() or 1))
    return f",.{max(4 - exponent, 0)}f" if abs(exponent) < _MOST_DIGITS else ".4e"


class Wording:
    """``row``, if given, is shown beside the thresholds, and gets the digits that this needs."""

    def __init__(
        self,
        learner: DecisionTree,
        legend: Legend,
        tree: Statistics | None = None,
        row: NDArray[np.float64] | None = None,
    ) -> None:
        self.tree, self.classes = tree or learner.tree_, learner._class_names(legend)
        self._legend, self._features, self._row = legend, legend.features, row
        self._unit, self.impurity = learner._unit, _IMPURITIES[learner._criterion]
        if self._unit != 1:
            self.impurity = msg("Variance of the target over {unit}", unit=self._unit)

    def branch(self, node: int) -> Text:
        """The condition for going to a node from its parent."""
        return joined(self.branch_lines(node), " ")

    def branch_lines(self, node: int) -> list[Text]:
        if not node:
            return [ALL_ROWS]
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
        return joined(separated, " ") if parts else ALL_ROWS

    def cell(self, node: int) -> Text:
        """The row's value in the column that leads to a node."""
        assert self._row is not None
        column = self._column(node)
        return show(self._features[column], self._row[column], self._digits(column, self.tree.path(node)))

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
        return digits_needed(
            self._features[column], cuts if self._row is None else [*cuts, self._row[column]]
        )

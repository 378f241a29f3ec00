"""Grows a forest's trees by their numbers, here or on the workers of a cluster.

A tree depends only on the rows, the seed and its number, so it is the same wherever it grows.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np

from voisin import memory, parallel
from voisin.locale import msg
from voisin.trees.bootstrap import Bootstrap
from voisin.trees.inputs import balancing_factors
from voisin.trees.pruning import Limits
from voisin.trees.structure import Tree
from voisin.trees.training import Training
from voisin.trees.workspace import Rules, workspace_bytes

# Trees with fewer rows times tried columns are grown so fast that threads would only queue for the GIL.
_FEWEST_SHARED = 600


def tree_seed(seed: int, number: int) -> int:
    return (seed << 31) + number


@dataclass(frozen=True)
class Planter:
    training: Training
    bootstrap: Bootstrap | None
    seed: int
    # Whether each tree evens out the classes that it drew.
    balancing: bool
    limits: Limits
    verbose: bool

    def plant(self, numbers: range) -> list[Tree]:
        parts = parallel.spread(
            lambda span: self._plant_here(numbers[slice(*span)]), parallel.portions(len(numbers))
        )
        return [tree for part in parts for tree in part]

    def _plant_here(self, numbers: range) -> list[Tree]:
        training, bootstrap = self.training, self.bootstrap
        rules = training.use_row_weights() if bootstrap is None else training.rules(float(bootstrap.draws))
        rows = len(training.rows.y)
        # Each thread that ever helps a forest has a workspace in it, and other forests grow meanwhile.
        tallies = workspace_bytes(0, rules.n_classes) * parallel.abreast()
        most = memory.tasks_that_fit(parallel.threads(), workspace_bytes(rows, 0), tallies)
        with parallel.budget(1 if rows * rules.tried_columns < _FEWEST_SHARED else None):
            return parallel.run(lambda number: self._grow(rules, number), numbers, most)

    def _grow(self, rules: Rules, number: int) -> Tree:
        rows, weights, seed = self.training.rows, self.training.weights, tree_seed(self.seed, number)
        if self.bootstrap is None:
            self.training.use_row_weights()
        else:
            self.bootstrap.counts(seed, weights)
        if self.balancing:
            # The total stays as it was, and so do the rules.
            weights *= balancing_factors(np.bincount(rows.y, weights))[rows.y]
        tree = self.training.grow(rules, seed, self.limits)
        if self.verbose:
            print(msg("Tree {n} is grown.", n=number + 1), file=sys.stderr)
        return tree

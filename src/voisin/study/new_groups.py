"""The score on new people or things, for a table that repeats them and was split at random all the same.

A random test lets a model recognise someone from their other rows, which is easier than meeting someone new.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from voisin.learners.units import Units
from voisin.metrics.outcome import Floats, ranks_of, target_steps
from voisin.metrics.scores import Score
from voisin.model.model import Model
from voisin.recipe.columns import names_an_entity, readable
from voisin.recipe.report import ColumnNote
from voisin.study.problem import Problem
from voisin.study.testing import HeldOut, SecondTest
from voisin.table.column import ColumnType
from voisin.table.table import Table
from voisin.tuning.splits import hold_out
from voisin.tuning.tuner import Candidate

# These are rules of thumb, which docs/notices.md states, and not measured values.
_FEW_ENTITIES, _REPEATED_SHARE = 7, 0.1
# Unless two rows of one group differ by under this share of what any two do, there is nothing to recognise.
_ALIKE = 0.9


def repeated_identifiers(table: Table, columns: Sequence[ColumnNote]) -> dict[str, Floats]:
    """The codes of each column, used or not, that seems to name people or things and repeats them."""
    found = {}
    for name in filter(names_an_entity, (note.name for note in columns)):
        if (column := readable(table, name, ColumnType("category"))) is not None:
            filled = np.count_nonzero(~np.isnan(column.values))
            if _FEW_ENTITIES < len(column.levels) < filled * (1 - _REPEATED_SHARE):
                found[name] = column.values
    return found


def score_new_groups(
    identifiers: Mapping[str, Floats],
    table: Table,
    problem: Problem,
    best: Candidate,
    final: Model,
    random: HeldOut,
    score: Score,
    seed: int,
) -> SecondTest | None:
    """Fit the chosen candidate again, without some groups of the column that says most about the target."""
    rng, rows = np.random.default_rng(seed), table.positions(problem.inputs.row_numbers)
    # A row with no identifier is a group by itself.
    alone = -1 - np.arange(len(rows))
    keys = {name: np.where(np.isnan(codes[rows]), alone, codes[rows]) for name, codes in identifiers.items()}
    differences = {name: _difference_within(codes, problem, rng) for name, codes in keys.items()}
    name = min(differences, key=differences.__getitem__)
    if not differences[name] < _ALIKE:
        return None
    groups = Units.of(problem.y, not problem.classes, keys[name])
    split = hold_out(groups, len(problem.design.test), rng)
    trial = HeldOut.refitted(best, final, problem, split, score, random.other_errors)
    if trial is None:
        return None
    return SecondTest.of(name, replace(trial, groups=groups.of_row[split.validation]), random, score)


def _difference_within(keys: Floats, problem: Problem, rng: np.random.Generator) -> float:
    """How much the targets of two rows of one group differ, as a share of what those of any two rows do."""
    shuffled = rng.permutation(len(keys))
    keys, y = keys[shuffled], (problem.y if problem.classes else ranks_of(problem.y))[shuffled]
    order, classes = np.argsort(keys, kind="stable"), bool(problem.classes)
    within, anywhere = target_steps(y[order], classes)[np.diff(keys[order]) == 0], target_steps(y, classes)
    return float(within.mean() / anywhere.mean()) if len(within) and anywhere.any() else 1.0

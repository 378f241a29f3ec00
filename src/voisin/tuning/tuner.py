"""The one tuner: every candidate on every split, in as few computations as the learner allows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple

from voisin import parallel, progress
from voisin.errors import VoisinError
from voisin.learners import PARAMETER_NAMES
from voisin.learners.learner import Learner, Params, Predictions, Result, Rows, Sample, Split
from voisin.learners.target_scale import TargetScale
from voisin.locale import Message, msg
from voisin.model.filling import FILLERS
from voisin.recipe.legend import Legend
from voisin.recipe.recipe import Plan
from voisin.table.column import Label

_PLAIN = (str, int, float, type(None))
# A fit has the prepared matrix, its split's part of that, and a working copy.
_MATRIX_COPIES = 3
# A table of probabilities is made, joined to the others, and scored.
_PROBABILITY_COPIES = 3
MOST_CANDIDATES = 10_000


@dataclass(frozen=True, eq=False)
class Candidate:
    family: str
    # The learner's parameters and the plan's, together.
    params: Params
    # The family's learner, before ``params``.
    base: Learner
    # On which it meets the target. None is the target's own.
    target_scale: TargetScale | None = None

    @cached_property
    def learner(self) -> Learner:
        """Unfitted, and shared: copy it with ``with_params`` before a fit."""
        return self.base.with_params(without_plan(self.params))

    @cached_property
    def plan(self) -> Plan:
        return Plan.of(self.learner.coding(), self.params, FILLERS)

    def label(self, name: str) -> Message | str:
        """What reports call a parameter."""
        return self.base.labels.get(name) or Plan.labels.get(name) or PARAMETER_NAMES.get(name, name)


@dataclass(frozen=True)
class Batch:
    """Splits that share one prepared matrix. It is made only when their turn comes, to bound memory."""

    positions: Sequence[int]
    splits: Sequence[Split]
    # The legend is None when no Recipe made the matrix.
    prepare: Callable[[], tuple[Sample, Legend | None]]
    # About how many columns the matrix will have.
    columns: int = 1


class Piece(NamedTuple, Generic[Result]):
    """What was collected for some candidates, on one split or on some rows of it."""

    candidates: list[int]
    position: int
    rows: Rows
    result: Result


class Group(NamedTuple):
    """Candidates that differ only in swept parameters, in which classes are already numbers."""

    fixed: Params
    members: list[int]
    swept: list[Params]


def tune(
    learner: Learner,
    groups: Sequence[Group],
    batches: Sequence[Batch],
    classes: Sequence[Label],
    proba: bool,
    collect: Callable[[Sample, Split, Predictions], Result],
) -> list[Piece[Result]]:
    """``collect`` reduces each split's predictions as soon as they are made."""
    task = msg("Tuning {model}", model=learner.title)
    total = len(groups) * sum(len(batch.splits) for batch in batches)

    def run_job(number: int) -> list[list[Piece[Result]]]:
        batch, some_groups = jobs[number]
        sample, legend = batch.prepare()

        def run_group(group: Group) -> list[Piece[Result]]:
            def keep(position: int, predictions: Predictions) -> Piece[Result]:
                split = batch.splits[position]
                result = collect(sample, split, predictions)
                progress.advance(task, 1, total)
                return Piece(group.members, batch.positions[position], split.validation, result)

            base = learner.with_params(group.fixed)
            base = base.number_classes(classes) if legend is None else base.adapt(legend)
            sweep = (type(base) if sample.weights is None else Learner).sweep
            return sweep(base, group.swept, sample, batch.splits, proba, keep)

        return parallel.run_fits(run_group, some_groups)

    # On one machine a job is a whole batch. For a cluster, it is cut by splits and by groups.
    jobs = [
        (
            replace(batch, positions=batch.positions[slice(*splits)], splits=batch.splits[slice(*splits)]),
            groups[slice(*some)],
        )
        for batch in batches
        for splits in parallel.portions(len(batch.splits))
        for some in parallel.portions(len(groups))
    ]
    progress.advance(task, 0, total)
    with parallel.fits_at_once(_fits_in_memory(learner, groups, batches, len(classes), proba)):
        done = parallel.spread(run_job, range(len(jobs)))
    return [piece for job in done for group in job for piece in group]


def sweep_groups(learner: Learner, candidates: Sequence[Params], classes: Sequence[Label]) -> list[Group]:
    groups: dict[Hashable, Group] = {}
    for position, params in enumerate(candidates):
        fixed = {name: value for name, value in params.items() if name not in learner.swept}
        swept = {name: value for name, value in params.items() if name in learner.swept}
        numbered = learner.with_params(swept).number_classes(classes)
        swept = {name: getattr(numbered, name) for name in swept}
        key = frozenset((name, identity(value)) for name, value in fixed.items()), frozenset(swept)
        group = groups.setdefault(key, Group(fixed, [], []))
        group.members.append(position)
        group.swept.append(swept)
    return list(groups.values())


def combinations(values: Mapping[str, Sequence[Any]]) -> list[Params]:
    if (count := math.prod(map(len, values.values()))) > MOST_CANDIDATES:
        raise VoisinError(
            msg(
                "The grid has {count} candidates, and the limit is {limit}. Give fewer values.",
                count=count,
                limit=MOST_CANDIDATES,
            )
        )
    return [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]


def without_plan(params: Params) -> Params:
    return {name: value for name, value in params.items() if name not in Plan.labels}


def identity(value: Any) -> Any:
    """A parameter's value as a key. 1 and 1.0 differ, as they do in ``max_features``."""
    return (type(value), value) if isinstance(value, _PLAIN) else id(value)


def _fits_in_memory(
    learner: Learner, groups: Sequence[Group], batches: Sequence[Batch], n_classes: int, proba: bool
) -> int:
    """How many fits may run at once, were each as large as the largest. No result depends on it."""
    splits = [split for batch in batches for split in batch.splits]
    rows, queries = max(len(s.train) for s in splits), max(len(s.validation) for s in splits)
    columns, working = max(batch.columns for batch in batches), 0
    for group in groups:
        tables = len(group.members) if proba else 1
        own = learner.with_params({**group.fixed, **group.swept[-1]}).working_bytes(rows, columns, n_classes)
        working = max(working, own + 8 * _PROBABILITY_COPIES * tables * queries * n_classes)
    return parallel.tasks_that_fit(
        parallel.threads(), 8 * _MATRIX_COPIES * (rows + queries) * columns, working
    )

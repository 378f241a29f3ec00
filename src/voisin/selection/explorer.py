"""Searches one parameter at a time, and drops a hopeless change after a few splits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from voisin.learner import Exploration, Learner, Params
from voisin.metrics.rates import defined_mean, or_none
from voisin.metrics.uncertainty import deviation
from voisin.recipe.plan import Plan
from voisin.selection.candidates import Candidate, combinations
from voisin.selection.scores import Scores
from voisin.selection.tuner import identity
from voisin.selection.validation import Validation

_EARLY_SPLITS = 3
# A change is dropped when it trails by this many standard errors of the difference on the early splits.
_HOPELESS = 3
_RUNGS_AT_ONCE = 4
_EDGE = 2


@dataclass(frozen=True)
class Gain:
    """What one stage tried, what it kept, and the best validation score after it."""

    # None for the starting point.
    parameter: str | None
    tried: tuple[Any, ...]
    kept: Any
    score: float | None
    change: float = 0.0


@dataclass(eq=False)
class Explorer:
    validation: Validation
    family: str
    learner: Learner
    gains: list[Gain] = field(default_factory=list)
    _scores: Scores | None = None
    _tried: set[Any] = field(default_factory=set)
    _best: int = 0

    def explore(self, plan: Exploration) -> Scores:
        idle = Plan.idle(self.validation.inputs)
        values = {
            name: list(options)
            for name, options in plan.start.items()
            if name not in idle.intersection(stage for stage, _ in plan.stages)
        }
        rungs = list(plan.ladder[1]) if plan.ladder else []
        self._try(combinations(values))
        self.gains.append(Gain(None, (), None, self._score))
        for name, options in [*(stage for stage in plan.stages if stage[0] not in idle), (None, [])]:
            while plan.ladder and rungs and self._params[plan.ladder[0]] in values[plan.ladder[0]][-_EDGE:]:
                self._stage(values, plan.ladder[0], rungs[:_RUNGS_AT_ONCE])
                del rungs[:_RUNGS_AT_ONCE]
            if name is not None:
                self._stage(values, name, options)
        assert self._scores is not None
        return self._scores

    @property
    def _params(self) -> Params:
        assert self._scores is not None
        return self._scores.candidates[self._best].params

    @property
    def _score(self) -> float | None:
        assert self._scores is not None
        return or_none(defined_mean(self._scores.by_split()[self._best]))

    def _stage(self, values: dict[str, list[Any]], name: str, options: list[Any]) -> None:
        """Swept parameters cost next to nothing, so all their values stay in every later stage."""
        swept, before = self.learner.swept, self._score
        held = {other: values[other] if other in swept else [self._params[other]] for other in values}
        batches = [options] if name in swept else [[option] for option in options]
        tried = [
            option for batch in batches if self._try(combinations(held | {name: batch})) for option in batch
        ]
        if name in swept:
            values[name] += options
        if tried:
            change = (self._score or 0.0) - (before or 0.0)
            self.gains.append(Gain(name, tuple(tried), self._params[name], self._score, change))

    def _try(self, grid: Sequence[Params]) -> bool:
        candidates = [
            Candidate(self.family, params, self.learner) for params in grid if _key(params) not in self._tried
        ]
        # Under leave-one-out, a recipe that every row alters would be learned once for each row.
        if self._scores is not None and self.validation.splits[0].leave_out:
            candidates = [candidate for candidate in candidates if candidate.plan.steady]
        if not candidates:
            return False
        self._tried.update(_key(candidate.params) for candidate in candidates)
        if self._scores is None:
            self._scores = self.validation.score(candidates)
        else:
            self._scores = Scores.join([self._scores, self._race(candidates, self._scores)])
        self._best = self._scores.choose()
        return True

    def _race(self, candidates: Sequence[Candidate], earlier: Scores) -> Scores:
        splits = self.validation.splits
        if len(splits) < 2 * _EARLY_SPLITS:
            return self.validation.score(candidates)
        first = self.validation.on(splits[:_EARLY_SPLITS]).score(candidates)
        sign, leader = first.metrics[0].sign, earlier.by_split()[self._best, :_EARLY_SPLITS]
        gaps = sign * (first.by_split() - leader)
        closest = gaps[np.nan_to_num(defined_mean(gaps), nan=-np.inf).argmax()]
        if (closest < 0).all() and closest.mean() < -_HOPELESS * deviation(closest) / np.sqrt(_EARLY_SPLITS):
            rest = np.full((len(candidates), len(splits) - _EARLY_SPLITS, len(first.metrics)), np.nan)
        else:
            rest = self.validation.on(splits[_EARLY_SPLITS:]).score(candidates).values
        values = np.concatenate([first.values, rest], axis=1)
        return replace(first, values=values, replicates=values[:, :, 0])


def _key(params: Mapping[str, Any]) -> frozenset[Any]:
    return frozenset((name, identity(value)) for name, value in params.items())

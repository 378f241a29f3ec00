"""Searches one parameter at a time, and drops an unpromising change after a few splits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin.learners.learner import Exploration, Learner, Params
from voisin.metrics.outcome import Floats, defined_mean, or_none
from voisin.metrics.uncertainty import standard_error
from voisin.recipe.recipe import Plan
from voisin.tuning.choice import Scores
from voisin.tuning.tuner import Candidate, combinations, identity
from voisin.tuning.validation import Validation

# The share of the splits that every change is tried on.
_EARLY_SHARE, _FEWEST_EARLY = 0.4, 3
# A change is dropped if it then trails by more than this many standard errors.
_PATIENCE = 0.5
# The ladder is climbed, by so many values at once, when the best is among the last few.
_RUNGS_AT_ONCE, _EDGE = 4, 2
# Stages try the ladder's values up to twice the best so far, within these counts. The highest values
# cost most and hardly alter which change is better, so only the final candidate may climb to them.
_FEWEST_RUNGS, _MOST_RUNGS = 20, 26


@dataclass(frozen=True)
class Gain:
    """What one stage tried, what it kept, and the best validation score after it."""

    # None for the starting point.
    parameter: str | None
    tried: tuple[Any, ...]
    kept: Any
    score: float | None
    change: float = 0.0


class Explorer:
    def __init__(self, validation: Validation, family: str, learner: Learner, plan: Exploration) -> None:
        self._validation, self._family, self._learner = validation, family, learner
        idle = Plan.idle(validation.inputs).intersection(name for name, _ in plan.stages)
        self._stages = [stage for stage in plan.stages if stage[0] not in idle]
        self._values = {name: list(options) for name, options in plan.start.items() if name not in idle}
        self._ladder = plan.ladder and (plan.ladder[0], [*plan.start[plan.ladder[0]], *plan.ladder[1]])
        self._tried: set[Any] = set()
        self.scores = validation.score(self._untried(self._values))
        self._best = self.scores.choose()
        self.gains = [Gain(None, (), None, self._score)]

    def explore(self) -> None:
        for name, options in self._stages:
            self._climb(_MOST_RUNGS)
            self._stage(name, options)
        self._climb(None)

    @property
    def _params(self) -> Params:
        return self.scores.candidates[self._best].params

    @property
    def _score(self) -> float | None:
        return or_none(defined_mean(self.scores.by_split()[self._best]))

    def _climb(self, most: int | None) -> None:
        if self._ladder is None:
            return
        name, rungs = self._ladder[0], self._ladder[1][:most]
        while self._params[name] in self._values[name][-_EDGE:] and len(self._values[name]) < len(rungs):
            self._stage(name, rungs[len(self._values[name]) :][:_RUNGS_AT_ONCE])
        within_reach = sum(rung <= 2 * self._params[name] for rung in rungs)
        del self._values[name][max(_FEWEST_RUNGS, within_reach) :]

    def _stage(self, name: str, options: list[Any]) -> None:
        """Swept parameters cost next to nothing, so all their values stay in every later stage."""
        swept, before = self._learner.swept, self._score
        held = {
            other: values if other in swept else [self._params[other]]
            for other, values in self._values.items()
        }
        batches = [options] if name in swept else [[option] for option in options]
        rivals = [rival for batch in batches if (rival := self._untried(held | {name: batch}))]
        if name in swept:
            self._values[name] = self._values[name] + options
        if not rivals:
            return
        parts = [self._validation.score(rivals[0])] if name in swept else self._race(rivals)
        self.scores = Scores.join([self.scores, *parts])
        self._best = self.scores.choose()
        tried = tuple(dict.fromkeys(candidate.params[name] for rival in rivals for candidate in rival))
        self.gains.append(
            Gain(name, tried, self._params[name], self._score, (self._score or 0) - (before or 0))
        )

    def _untried(self, values: dict[str, list[Any]]) -> list[Candidate]:
        fresh = {
            key: Candidate(self._family, params, self._learner)
            for params in combinations(values)
            if (key := tuple((name, identity(params[name])) for name in self._values)) not in self._tried
        }
        # Under leave-one-out, a recipe that every row alters would have to be learned once for each row.
        plans = (
            {self.scores.candidates[0].plan} if self._tried and self._validation.splits[0].leave_out else None
        )
        self._tried.update(fresh)
        return [one for one in fresh.values() if plans is None or one.plan.steady or one.plan in plans]

    def _race(self, rivals: Sequence[Sequence[Candidate]]) -> list[Scores]:
        """All run the early splits. Only the most promising may run the rest, where the others score NaN."""
        splits = self._validation.splits
        early = max(_FEWEST_EARLY, round(len(splits) * _EARLY_SHARE))
        if self._validation.whole or len(splits) < 2 * _FEWEST_EARLY:
            return [self._validation.score(rival) for rival in rivals]
        starts = [self._validation.on(splits[:early]).score(rival) for rival in rivals]
        leads = [self._lead(start) for start in starts]
        favourite = int(np.nan_to_num([defined_mean(lead) for lead in leads], nan=-np.inf).argmax())
        hopeless = defined_mean(leads[favourite]) < -_PATIENCE * standard_error(leads[favourite])
        parts = []
        for position, start in enumerate(starts):
            rest = np.full((len(start), len(splits) - early, len(start.metrics)), np.nan)
            if position == favourite and not hopeless:
                rest = self._validation.on(splits[early:]).score(start.candidates).values
            values = np.concatenate([start.values, rest], axis=1)
            parts.append(replace(start, values=values, replicates=values[:, :, 0]))
        return parts

    def _lead(self, start: Scores) -> Floats:
        """By split, how far its best candidate is ahead of the best so far."""
        leader = self.scores.by_split()[self._best, : start.values.shape[1]]
        leads = start.metrics[0].sign * (start.by_split() - leader)
        lead: Floats = leads[np.nan_to_num(defined_mean(leads), nan=-np.inf).argmax()]
        return lead

"""A candidate is a family and a value for each parameter that is searched or given."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from voisin.errors import VoisinError
from voisin.learner import Learner, Params
from voisin.locale import Message, msg
from voisin.recipe.plan import Plan

MOST_CANDIDATES = 10_000


@dataclass(frozen=True, eq=False)
class Candidate:
    family: str
    # The learner's parameters and the plan's, together.
    params: Params
    # The family's learner, before ``params``.
    base: Learner

    @cached_property
    def learner(self) -> Learner:
        """Unfitted, and shared: copy it with ``with_params`` before a fit."""
        return self.base.with_params(without_plan(self.params))

    @cached_property
    def plan(self) -> Plan:
        return Plan.of(self.learner.coding(), self.params)

    def label(self, name: str) -> Message | str:
        """What reports call a parameter."""
        return self.base.labels.get(name) or Plan.labels.get(name) or name


def without_plan(params: Params) -> Params:
    return {name: value for name, value in params.items() if name not in Plan.labels}


def combinations(values: Mapping[str, Sequence[Any]]) -> list[Params]:
    check_grid_size(math.prod(len(options) for options in values.values()))
    return [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]


def check_grid_size(count: int) -> None:
    if count > MOST_CANDIDATES:
        raise VoisinError(
            msg(
                "The grid has {count} candidates, and the limit is {limit}. Give fewer values.",
                count=count,
                limit=MOST_CANDIDATES,
            )
        )

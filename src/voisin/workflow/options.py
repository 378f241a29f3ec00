"""The options of a study, under the names that the command gives them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from voisin.errors import VoisinError, check_choice, suggest
from voisin.locale import msg
from voisin.table.columns import Label
from voisin.workflow.columns import ColumnOptions
from voisin.workflow.values import share

if TYPE_CHECKING:
    from voisin.selection.scores import Rule

_SCIKIT_LEARN_NAMES = {"random_state": "seed", "n_neighbors": "k", "scoring": "score"}


@dataclass(frozen=True, kw_only=True)
class Options(ColumnOptions):
    """docs/studies.md explains each. A list may also be written as on the command line: "1:25", "a,b"."""

    model: Any = "knn"
    classic: bool = False
    task: str | None = None
    positive: Label | None = None
    score: str | None = None
    choose: Rule = "best"
    test_size: float | None = None
    cv: Any = None
    validation_size: float | None = None
    repeats: int = 1
    group: str | None = None
    time: str | None = None
    seed: int = 0
    k: Any = None
    weights: Any = None
    metric: Any = None
    scale: Any = None
    param: Any = None
    threshold: float | str | None = None
    costs: Any = None

    def __post_init__(self) -> None:
        if self.task is not None:
            check_choice("--task", self.task, ("classification", "regression"))
        check_choice("--choose", self.choose, ("best", "one-se"))
        check_seed(self.seed)
        for option in ("group", "time"):
            if getattr(self, option) is not None:
                check_name(option, getattr(self, option))
        if self.group is not None and self.time is not None:
            raise VoisinError(msg("A study is split either by --group or by --time. Remove one of the two."))
        if self.threshold is not None and self.costs is not None:
            raise VoisinError(msg("--costs sets the threshold. Remove it, or remove --threshold."))
        for name in ("test_size", "validation_size"):
            object.__setattr__(self, name, share(getattr(self, name)))
        if isinstance(self.cv, str) and self.cv.strip().isdecimal():
            object.__setattr__(self, "cv", int(self.cv))


def check_name(option: str, name: Any) -> None:
    if not isinstance(name, str | int):
        raise VoisinError(
            msg(
                "{option} must be the name of a column of the table, not a {kind}.",
                option=option,
                kind=type(name).__name__,
            )
        )


def check_seed(seed: Any) -> None:
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise VoisinError(
            msg("--seed is {value}. Give a whole number from 0 to 4294967295.", value=str(seed))
        )


def sort_keywords(given: Mapping[str, Any], *kinds: Any) -> list[Any]:
    """Build one dataclass of each kind from the keywords that it has."""
    names = [[field.name for field in fields(kind)] for kind in kinds]
    known = [name for own in names for name in own]
    for name in given:
        if name not in known:
            raise VoisinError(
                msg(
                    'There is no option "{name}". {hint}',
                    name=name,
                    hint=suggest(_SCIKIT_LEARN_NAMES.get(name, name), known),
                )
            )
    return [
        kind(**{name: given[name] for name in own if given.get(name) is not None})
        for kind, own in zip(kinds, names, strict=True)
    ]

"""The options of a study, under the names that the command gives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from voisin.errors import VoisinError, check_choice
from voisin.locale import msg
from voisin.option_values import check_name, check_seed, share
from voisin.recipe.columns import ColumnOptions
from voisin.table.column import Label

if TYPE_CHECKING:
    from voisin.tuning.choice import Rule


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

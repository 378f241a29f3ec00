"""The options of a description, under the names that the command gives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import get_args

from voisin.errors import VoisinError, check_choice
from voisin.locale import msg
from voisin.options import ColumnOptions, check_name, option
from voisin.table.column import Task


@dataclass(frozen=True, kw_only=True)
class DescribeOptions(ColumnOptions):
    target: str | None = option("Parameters", "Show each column against this one.")
    task: str | None = option(
        "Parameters", "By default, text and a few whole numbers are classes.", typed=Task
    )

    def __post_init__(self) -> None:
        if self.target is not None:
            check_name("--target", self.target)
        if self.task is not None:
            check_choice("--task", self.task, get_args(Task))
            if self.target is None:
                raise VoisinError(msg("--task says how to read the target, so it needs --target."))

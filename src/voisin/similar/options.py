"""The options of a search for similar rows, under the names that the command gives them."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from voisin.errors import VoisinError, check_choice
from voisin.locale import msg
from voisin.options import ColumnOptions, check_name, option

_Scale = Literal["robust", "range", "standard", "rank"]


class RowNumber(str):
    """A row as the command line gives it: its number from 1 if the table has one, and else its name."""


@dataclass(frozen=True, kw_only=True)
class SimilarOptions(ColumnOptions):
    """docs/exploring.md explains each."""

    row: Any = option(
        "Parameters", "List the rows most like this one: its number from 1 (from 0 in Python), or its name."
    )
    to: Any = option("Parameters", "Find the matches of every row of this other table.")
    unusual: bool = option("Parameters", "List the rows farthest from all the others.", False, bool)
    k: int | None = option("Parameters", "How many similar rows to find for each row. Default: 5.", typed=int)
    top: int = option("Parameters", "How many rows --unusual and --to print. Default: 10.", 10, int)
    model: Any = option("Parameters", "Use the distance of this model, written by study --save.")
    scale: _Scale = option("Parameters", "How to scale the numbers. Default: robust.", "robust", _Scale)
    target: str | None = option("Columns", "Show this column beside the rows, and do not compare it.")
    id: str | None = option("Columns", "The column that names rows. Default: one left out as an identifier.")

    def __post_init__(self) -> None:
        check_choice("--scale", self.scale, get_args(_Scale))
        for name in ("target", "id"):
            if getattr(self, name) is not None:
                check_name(f"--{name}", getattr(self, name))
        if (self.row is not None) + (self.to is not None) + bool(self.unusual) > 1:
            raise one_question()
        fixed = {"scale", *(field.name for field in fields(ColumnOptions))} - {"drop_missing"}
        given = sorted(name for name in fixed if getattr(self, name) != getattr(SimilarOptions, name))
        if self.model is not None and given:
            raise VoisinError(
                msg(
                    "The model decides how the columns are prepared. Remove either --{option} or --model.",
                    option=given[0],
                )
            )

    @property
    def textbook(self) -> bool:
        """Free text and categories of any number of levels are compared too."""
        return False


def one_question() -> VoisinError:
    return VoisinError(msg("Give one of --row N, --to FILE and --unusual."))

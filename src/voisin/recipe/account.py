"""Says what a Recipe does to each column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.errors import abridge
from voisin.locale import Language, Message, msg, plural, render
from voisin.recipe.inputs import Inputs, Rows
from voisin.recipe.recipe import Recipe

ROLES = {
    "number": msg("number"),
    "date": msg("date"),
    "ordinal": msg("ordinal"),
    "category": msg("category"),
}
SCALINGS = {
    "range": msg("scaled to 0–1"),
    "standard": msg("standardised"),
    "rank": msg("replaced by its rank"),
    "learned": msg("stretched where the target changes"),
    "none": msg("not scaled"),
}


@dataclass(frozen=True)
class ColumnNote:
    """What was done to one column. One that was left out has no role, and its reason as its one step."""

    name: str
    role: str | None
    steps: tuple[Message, ...]
    missing: int = 0

    @property
    def used(self) -> bool:
        return self.role is not None

    def to_dict(self, lang: Language = "en") -> dict[str, Any]:
        steps = [render(step, lang) for step in self.steps]
        return {
            "name": self.name,
            "used": self.used,
            "role": self.role,
            "missing": self.missing,
            "steps": steps,
        }


def column_notes(recipe: Recipe, inputs: Inputs, gaps: Rows | None = None) -> list[ColumnNote]:
    """``inputs`` are all the rows that the recipe met, unless ``gaps`` counts the missing cells."""
    notes = []
    for column, source in enumerate(recipe.sources):
        missing = int((inputs.missing if gaps is None else gaps)[column])
        steps = [treatment_of_missing(recipe, inputs, column, missing)] if missing else []
        steps += (
            _category_steps(recipe, column) if source.role == "category" else _number_steps(recipe, column)
        )
        notes.append(ColumnNote(source.name, source.role, tuple(steps), missing))
    return notes


def _number_steps(recipe: Recipe, column: int) -> list[Message]:
    source = recipe.sources[column]
    if recipe.scaling.unit[np.searchsorted(recipe.numeric, column)] == np.inf:
        return [msg("constant in training, so ignored")]
    steps = [msg("counted in days")] if source.role == "date" else []
    if source.order:
        steps.append(msg("coded in the order {levels}", levels=abridge(map(str, source.order))))
    return [*steps, SCALINGS["standard" if recipe.plan.coding.standardises else recipe.plan.scale]]


def _category_steps(recipe: Recipe, column: int) -> list[Message]:
    encoding = recipe.encodings[column]
    count, width = len(encoding.levels), encoding.table.shape[1]
    if count < 2:
        return [msg("constant in training, so ignored")]
    if encoding.effects is not None:
        return [msg("{count} levels, placed by their mean target", count=count)]
    if encoding.style == "codes":
        return [msg("{count} levels, kept as they are", count=count)]
    return [
        plural(
            "{count} levels, as one indicator column",
            "{count} levels, as {n} indicator columns",
            width,
            count=count,
        )
    ]


def treatment_of_missing(recipe: Recipe, inputs: Inputs, column: int, count: int) -> Message:
    if not recipe.plan.coding.fill:
        return plural("{n} missing cell kept as missing", "{n} missing cells kept as missing", count)
    if column not in recipe.encodings:
        value = inputs.show(column, recipe.scaling.fill[np.searchsorted(recipe.numeric, column)])
        return plural(
            "{n} missing cell filled with the median, {value}",
            "{n} missing cells filled with the median, {value}",
            count,
            value=value,
        )
    if None in recipe.encodings[column].levels:
        return plural(
            "{n} missing cell as a level of its own", "{n} missing cells as a level of their own", count
        )
    return plural("{n} missing cell as an unseen level", "{n} missing cells as an unseen level", count)

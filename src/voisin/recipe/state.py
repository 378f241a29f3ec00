"""A Recipe and its Inputs as JSON values and arrays, and back.

What comes back is from a file, so it is checked before a kernel can index with it.
"""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np

from voisin.jit.compiling import plain_floats
from voisin.recipe.columns import MOST_LEVELS
from voisin.recipe.encoding import Encoding
from voisin.recipe.inputs import Floats, Inputs, Source
from voisin.recipe.legend import Coding
from voisin.recipe.recipe import Plan, Recipe
from voisin.recipe.scaling import Scaling
from voisin.recipe.weighting import Weighting
from voisin.table.column import ColumnType, Kind, Label


def recipe_state(recipe: Recipe) -> dict[str, Any]:
    scaling, weighting = recipe.scaling, recipe.weighting
    return {
        "coding": asdict(recipe.plan.coding),
        **{name: getattr(recipe.plan, name) for name in Plan.labels},
        "columns": [
            {"name": source.name, "type": dict(vars(source.type)), "order": list(source.order)}
            for source in recipe.sources
        ],
        "fill": scaling.fill,
        "offset": scaling.offset,
        "unit": scaling.unit,
        "low": scaling.low,
        "high": scaling.high,
        "knots": list(scaling.knots),
        "levels": [list(encoding.levels) for encoding in recipe.encodings.values()],
        "effects": [encoding.effects for encoding in recipe.encodings.values()],
        "weighting": None if weighting is None else dict(vars(weighting)),
    }


def restore_recipe(state: dict[str, Any]) -> Recipe:
    plan = Plan.of(Coding(**state["coding"]), state)
    sources = tuple(
        Source(column["name"], ColumnType(**column["type"]), labels(column["order"]))
        for column in state["columns"]
    )
    expect(type(plan.coding.fill) is bool, "the coding")
    expect(plan.coding.categories in ("one-hot", "contrast", "codes"), "the coding")
    expect(all(isinstance(s.name, str) and s.type.kind in get_args(Kind) for s in sources), "the columns")
    expect(0 < len({source.name for source in sources}) == len(sources), "the column names")
    categorical = [column for column, source in enumerate(sources) if source.role == "category"]
    encodings = {
        column: _encoding(levels, effects, plan.coding, sources[column])
        for column, levels, effects in zip(categorical, state["levels"], state["effects"], strict=True)
    }
    recipe = Recipe(plan, sources, _scaling(state, plan, len(sources) - len(categorical)), encodings)
    if state["weighting"] is None:
        return recipe
    width = recipe.width
    shapes = {"weights": (width,), "centre": (width,), "directions": (None, width)}
    arrays = {name: floats(state["weighting"][name], shape) for name, shape in shapes.items()}
    expect(all(np.isfinite(array).all() for array in arrays.values()), "the column weights")
    return replace(recipe, weighting=Weighting(**arrays))


def _scaling(state: dict[str, Any], plan: Plan, columns: int) -> Scaling:
    fill, offset, unit, low, high = (
        floats(state[name], (columns,)) for name in ("fill", "offset", "unit", "low", "high")
    )
    knots = tuple(floats(array, (2, None)) for array in state["knots"])
    expect(len(knots) == (columns if plan.scale in ("rank", "learned") else 0), "the knots")
    expect(all(np.isfinite(array).all() and (np.diff(array) >= 0).all() for array in knots), "the knots")
    expect(np.isfinite(offset).all() and (unit > 0).all(), "the scaling")
    expect((np.isfinite(fill) if plan.coding.fill else np.isnan(fill)).all(), "the fill values")
    return Scaling(fill, offset, unit, low, high, knots)


def _encoding(levels: Any, effects: Any, coding: Coding, source: Source) -> Encoding:
    missing = (None,) if levels and levels[-1] is None else ()
    named = labels(levels[: len(levels) - len(missing)])
    expect(len(named) <= MOST_LEVELS, "the levels")
    if effects is not None:
        effects = floats(effects, (len(levels), None))
        expect(effects.size and np.isfinite(effects).all(), "the effects of the levels")
    return Encoding((*named, *missing), coding.categories, effects, bool(source.type.letter_case))


def inputs_state(inputs: Inputs) -> dict[str, Any]:
    levels = [list(levels) for levels in inputs.levels]
    return {"values": inputs.values, "levels": levels, "row_numbers": inputs.row_numbers}


def restore_inputs(state: dict[str, Any], sources: tuple[Source, ...]) -> Inputs:
    values, numbers = floats(state["values"], (None, len(sources))), state["row_numbers"]
    levels = tuple(map(labels, state["levels"]))
    expect(isinstance(numbers, np.ndarray) and numbers.dtype.kind == "i", "the row numbers")
    expect(numbers.shape == (len(values),) and not np.isinf(values).any(), "the training rows")
    for cells, known, source in zip(values.T, levels, sources, strict=True):
        if source.type.kind == "category":
            codes = np.array(cells)
            strays = (codes < 0) | (codes >= len(known)) | (codes > np.floor(codes))
            expect(not strays.any(), "the training levels")
        else:
            expect(not known, "the training levels")
    return Inputs(sources, values, levels, numbers)


def labels(values: Any) -> tuple[Label, ...]:
    expect(isinstance(values, list) and all(isinstance(value, Label) for value in values), "a list of labels")
    expect(len(set(values)) == len(values), "a list of labels")
    return tuple(values)


def floats(array: Any, shape: tuple[int | None, ...]) -> Floats:
    expect(isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.ndim == len(shape), "an array")
    expect(
        all(size in (None, found) for size, found in zip(shape, array.shape, strict=True)), "an array's shape"
    )
    return plain_floats(array)


def expect(condition: Any, part: str) -> None:
    if not condition:
        raise ValueError(f"{part} cannot be right")

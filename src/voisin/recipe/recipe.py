"""A Plan says how to prepare the columns. Learning it on training rows gives a Recipe."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from voisin import parallel
from voisin.errors import VoisinError, suggest
from voisin.legend import Coding, Feature, Scale
from voisin.locale import Message, msg
from voisin.recipe.encoding import Encoding
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.scaling import SCALES, Scaling, median

# 8 GB of float64.
MOST_CELLS = 1_000_000_000
_CELLS_PER_TASK = 1 << 18


@dataclass(frozen=True)
class Plan:
    # The parameters of a candidate that belong to the plan, and what reports call them.
    labels: ClassVar[Mapping[str, Message]] = {"scale": msg("scaling")}

    coding: Coding
    scale: Scale

    @classmethod
    def of(cls, coding: Coding, params: Mapping[str, Any]) -> Plan:
        scale = params.get("scale", coding.scale)
        if scale not in SCALES:
            hint = suggest(str(scale), SCALES)
            raise VoisinError(msg('There is no scaling "{name}". {hint}', name=str(scale), hint=hint))
        return cls(coding, scale)

    def learn(self, inputs: Inputs, rows: Rows, final: bool = True) -> Recipe:
        """Learn from ``rows`` alone. Unless ``final``, the recipe is fit only for these inputs."""
        rows = np.require(rows, np.intp, ["C", "W"])
        scaling = Scaling.learn(inputs, rows, self.scale, self.coding.fill, final)
        encodings = {
            column: Encoding.learn(inputs, column, rows, self.coding) for column in inputs.categorical
        }
        return Recipe(self, inputs.sources, scaling, encodings)

    def alike_when_left_out(self, inputs: Inputs) -> Rows:
        """A number for each row. Leaving out either of two rows with one number teaches the same recipe."""
        everyone = np.arange(len(inputs))
        if self.scale not in ("range", "none"):
            return everyone
        alone, sides = np.zeros(len(inputs), bool), []
        for column in inputs.categorical:
            codes = inputs.codes(column, everyone)
            alone |= np.bincount(codes)[codes] == 1
        for column in inputs.numeric[inputs.missing[inputs.numeric] < len(inputs)]:
            values = inputs.values[:, column]
            for holders in (values == np.nanmin(values), values == np.nanmax(values)):
                alone |= holders & (holders.sum() == 1)
            if inputs.missing[column] and self.coding.fill:
                # The median of the rest depends only on which side of it the row lies.
                sides.append(np.nan_to_num(np.sign(values - median(values)), nan=2))
        signatures = np.column_stack([np.where(alone, everyone, -1), *sides])
        return np.unique(signatures, axis=0, return_inverse=True)[1].reshape(-1)


@dataclass(frozen=True, eq=False)
class Recipe:
    plan: Plan
    sources: tuple[Source, ...]
    scaling: Scaling
    # By position in ``sources``.
    encodings: Mapping[int, Encoding]

    def key(self) -> Hashable:
        """Equal for two recipes of one plan that give the same matrix."""
        return self.scaling.key(), tuple(encoding.levels for encoding in self.encodings.values())

    @cached_property
    def starts(self) -> Rows:
        """Source i fills the matrix columns ``starts[i]:starts[i + 1]``."""
        widths = np.ones(len(self.sources) + 1, np.intp)
        for column, encoding in self.encodings.items():
            widths[column + 1] = encoding.table.shape[1]
        return np.cumsum(widths) - 1

    @cached_property
    def numeric(self) -> Rows:
        return np.array(
            [column for column in range(len(self.sources)) if column not in self.encodings], np.intp
        )

    def matrix(self, inputs: Inputs, rows: Rows | None = None) -> Floats:
        rows = np.arange(len(inputs)) if rows is None else np.require(rows, np.intp, ["C", "W"])
        starts, width = self.starts, int(self.starts[-1])
        if len(rows) * width > MOST_CELLS:
            raise VoisinError(
                msg(
                    "Once coded, the table has {rows} rows of {width} numbers, and the limit is "
                    "{limit} numbers. Leave out the columns with most levels, with --drop.",
                    rows=len(rows),
                    width=width,
                    limit=MOST_CELLS,
                )
            )
        out = np.empty((len(rows), width))
        positions = {column: code.positions(inputs.levels[column]) for column, code in self.encodings.items()}

        def write(block: tuple[int, int]) -> None:
            chosen, part = rows[slice(*block)], out[slice(*block)]
            self.scaling.write(inputs.values, chosen, self.numeric, part, starts[self.numeric])
            for column, encoding in self.encodings.items():
                coded = encoding.table[positions[column][inputs.codes(column, chosen)]]
                part[:, starts[column] : starts[column + 1]] = coded

        parallel.run(write, parallel.blocks(len(rows), 1 + _CELLS_PER_TASK // width))
        return out

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        features: list[Feature] = []
        scaling = self.scaling
        scales = zip(scaling.offset.tolist(), scaling.unit.tolist(), range(len(scaling.unit)), strict=True)
        for column, source in enumerate(self.sources):
            if source.role == "category":
                features += self.encodings[column].features(source.name)
                continue
            offset, unit, position = next(scales)
            ranked = scaling.knots and unit < np.inf
            knots = (scaling.knots[position][1], scaling.knots[position][0]) if ranked else None
            unit = unit if unit < np.inf else 0.0
            features.append(Feature(source.name, source.name, source.role, source.order, offset, unit, knots))
        return tuple(features)

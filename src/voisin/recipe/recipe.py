"""All that was learned to prepare the columns, and the matrix that it makes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from voisin import parallel
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.recipe.encoding import Encoding
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.legend import Feature
from voisin.recipe.scaling import Scaling
from voisin.recipe.weighting import Weighting

if TYPE_CHECKING:
    from voisin.recipe.plan import Plan

# 8 GB of float64.
MOST_CELLS = 1_000_000_000
_CELLS_PER_TASK = 1 << 18
# The name of the linear prediction among the columns, in every language.
TREND = "ŷ"


@dataclass(frozen=True, eq=False)
class Recipe:
    plan: Plan
    sources: tuple[Source, ...]
    scaling: Scaling
    # By position in ``sources``.
    encodings: Mapping[int, Encoding]
    weighting: Weighting | None = None

    def key(self) -> Hashable:
        """Equal for two recipes of one plan that give the same matrix."""
        if self.plan.guided:
            return id(self)
        return self.scaling.key(), tuple(encoding.levels for encoding in self.encodings.values())

    @cached_property
    def starts(self) -> Rows:
        """Source i fills the matrix columns ``starts[i]:starts[i + 1]``."""
        widths = np.ones(len(self.sources) + 1, np.intp)
        for column, encoding in self.encodings.items():
            widths[column + 1] = encoding.table.shape[1]
        return np.cumsum(widths) - 1

    @property
    def width(self) -> int:
        return int(self.starts[-1]) + (0 if self.weighting is None else len(self.weighting.directions))

    @cached_property
    def numeric(self) -> Rows:
        return np.array(
            [column for column in range(len(self.sources)) if column not in self.encodings], np.intp
        )

    def matrix(self, inputs: Inputs, rows: Rows | None = None) -> Floats:
        rows = np.arange(len(inputs)) if rows is None else np.require(rows, np.intp, ["C", "W"])
        starts, width = self.starts, self.width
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
                encoding.write(inputs.values, chosen, column, positions[column], part, starts[column])
            if self.weighting is not None:
                self.weighting.write(part)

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
        if self.weighting is not None:
            features = list(map(Feature.weighted, features, self.weighting.weights.tolist()))
            trends = len(self.weighting.directions)
            names = [f"{TREND} {axis + 1}" for axis in range(trends)] if trends > 1 else [TREND] * trends
            features += [Feature(name, TREND, "trend") for name in names]
        return tuple(features)

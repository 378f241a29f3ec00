"""A Plan says how to prepare the columns. Learning it on training rows gives a Recipe."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from voisin import parallel
from voisin.errors import VoisinError, check_choice
from voisin.locale import Message, msg
from voisin.recipe import weighting
from voisin.recipe.encoding import Encoding
from voisin.recipe.guide import Guide
from voisin.recipe.inputs import Floats, Inputs, Rows, Source, median
from voisin.recipe.legend import Coding, Feature, Scale
from voisin.recipe.scaling import SCALES, Scaling
from voisin.recipe.weighting import Weighting

# 8 GB of float64.
MOST_CELLS = 1_000_000_000
_CELLS_PER_TASK = 1 << 18
# The name of the linear prediction among the columns, in every language.
TREND = "ŷ"

_STRONGEST_TREND = 100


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


@dataclass(frozen=True)
class Plan:
    # The parameters of a candidate that belong to the plan, and what reports call them.
    labels: ClassVar[Mapping[str, Message]] = {
        "scale": msg("scaling"),
        "categories": msg("categories"),
        "column_weights": msg("column weights"),
        "trend": msg("linear trend"),
    }

    coding: Coding
    scale: Scale
    # "target" places a category's levels by their mean target. "one-hot" leaves them to the coding.
    categories: str = "one-hot"
    column_weights: str = "equal"
    # The spread of the trend's columns, as a multiple of that of all the others.
    trend: float = 0

    @classmethod
    def of(cls, coding: Coding, params: Mapping[str, Any]) -> Plan:
        given: dict[str, Any] = {name: params[name] for name in cls.labels if name in params}
        plan = cls(coding, given.pop("scale", coding.scale), **given)
        check_choice("--scale", plan.scale, SCALES)
        check_choice("categories", plan.categories, ("one-hot", "target"))
        check_choice("column_weights", plan.column_weights, tuple(weighting.POWERS))
        if not (isinstance(plan.trend, int | float) and 0 <= plan.trend <= _STRONGEST_TREND):
            raise VoisinError(msg("trend is {value}. Give a number from 0 to 100.", value=str(plan.trend)))
        if plan.guided and (coding.categories, coding.fill) != ("one-hot", True):
            raise VoisinError(
                msg(
                    "A learned scale, column weights, target coding and a trend shape distances between "
                    "filled, one-hot rows. This model has none, so remove them."
                )
            )
        return plan

    @property
    def guided(self) -> bool:
        """Whether learning it needs the target."""
        return self.scale == "learned" or self != Plan(self.coding, self.scale)

    @staticmethod
    def idle(inputs: Inputs) -> set[str]:
        """The parameters that can make no difference to these columns."""
        # Every scaling sends two values to two ends. A look at the first rows nearly always finds a third.
        columns = (inputs.values[:, column] for column in inputs.numeric)
        graded = any(len(np.unique(values[:100])) > 2 or len(np.unique(values)) > 2 for values in columns)
        applies = {"scale": graded}
        applies |= dict.fromkeys(("column_weights", "trend"), len(inputs.sources) > 1)
        return {name for name, matters in applies.items() if not matters}

    def learn(self, inputs: Inputs, rows: Rows, final: bool = True, guide: Guide | None = None) -> Recipe:
        """Learn from ``rows`` alone, and their guide. Unless ``final``, it suits only these inputs."""
        if guide is None:
            if self.guided:
                raise VoisinError(msg("A learned scale needs a target. Use range, standard, rank or none."))
            return self._scaled(inputs, rows, final, None)
        unweighted = replace(self, column_weights="equal", trend=0)
        recipe = guide.remember(unweighted, lambda: unweighted._scaled(inputs, rows, final, guide))
        return (
            recipe
            if self == unweighted
            else replace(recipe, plan=self, weighting=self._weighting(recipe, guide))
        )

    def _scaled(self, inputs: Inputs, rows: Rows, final: bool, guide: Guide | None) -> Recipe:
        rows = np.require(rows, np.intp, ["C", "W"])
        scaling = Scaling.learn(inputs, rows, self.scale, self.coding.fill, final, guide)
        effects = guide if self.categories == "target" else None
        encodings = {
            column: Encoding.learn(inputs, column, rows, self.coding, effects)
            for column in inputs.categorical
        }
        return Recipe(self, inputs.sources, scaling, encodings)

    def _weighting(self, recipe: Recipe, guide: Guide) -> weighting.Weighting:
        def moments() -> tuple[Floats, Floats]:
            X = recipe.matrix(guide.inputs, guide.sample)
            return X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.var(axis=0), 0)

        def trend() -> Floats:
            X, importance = (
                recipe.matrix(guide.inputs, guide.sample),
                np.repeat(guide.importance, np.diff(recipe.starts)),
            )
            return weighting.trend(X, guide.responses(guide.sample), importance)

        centre, variances = guide.remember(("moments", recipe.plan), moments)
        weights, directions = np.ones(len(centre)), np.zeros((0, len(centre)))
        if power := weighting.POWERS[self.column_weights]:
            weights = weighting.column_weights(variances, recipe.starts, guide.importance**power)
        if self.trend:
            spread = np.sqrt((variances * weights**2).sum())
            directions = guide.remember(("trend", recipe.plan), trend) * (self.trend * spread)
        return weighting.Weighting(weights, centre, directions)

    @property
    def steady(self) -> bool:
        """Whether leaving out one row seldom changes what is learned."""
        return self.scale in ("range", "none") and not self.guided

    def alike_when_left_out(self, inputs: Inputs) -> Rows:
        """A number for each row. Leaving out either of two rows with one number teaches the same recipe."""
        everyone = np.arange(len(inputs))
        if not self.steady:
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

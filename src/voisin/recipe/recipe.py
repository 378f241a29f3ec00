"""A Plan says how to prepare the columns. Learning it on training rows gives a Recipe."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, get_args

import numpy as np

from voisin import parallel
from voisin.errors import VoisinError, check_choice
from voisin.locale import Message, msg
from voisin.recipe.category import CategoryEncoder, LevelMeansEncoder
from voisin.recipe.combinations import Combinations
from voisin.recipe.dates import CalendarEncoder
from voisin.recipe.encoder import Encoder, EncoderGroup, FilledCells, Filler, Supervision, TrainingPart
from voisin.recipe.inputs import Floats, Inputs, Rows, Source, columns_by_role
from voisin.recipe.legend import AnyScale, Categories, Coding, Feature, Scale
from voisin.recipe.numeric import DateEncoder, NumberEncoder, OrdinalEncoder
from voisin.recipe.state import expect, finite
from voisin.recipe.text import TextEncoder

# By a column's role, which is also its encoder's name in a model file.
ENCODERS: dict[str, type[Encoder]] = {
    "number": NumberEncoder,
    "date": DateEncoder,
    "ordinal": OrdinalEncoder,
    "category": CategoryEncoder,
    "calendar": CalendarEncoder,
    "many levels": LevelMeansEncoder,
    "text": TextEncoder,
}

# The ways of filling other than the median, by name. They need learners, so the caller supplies them.
Fillers = Mapping[str, type[Filler]]

# 8 GB of float64.
MOST_CELLS = 1_000_000_000
# 2 MB of the matrix, so that a block is still in the processor's cache when the next encoder writes to it.
# Each block calls every encoder, so on a wide table it has so many rows all the same.
_CELLS_PER_TASK, _FEWEST_ROWS = 1 << 18, 256
# The name of the linear prediction among the columns, in every language.
TREND = "ŷ"


@dataclass(frozen=True, eq=False)
class Weighting:
    """A scaled row x becomes ``x * weights``, followed by ``directions @ (x - centre)``.

    No study learns one. It comes from a KNN file of format 3 or earlier.
    """

    weights: Floats
    centre: Floats
    directions: Floats

    def apply(self, rows: Rows, out: Floats) -> None:
        scaled = out[:, : len(self.weights)]
        for place, direction in enumerate(self.directions, len(self.weights)):
            # Summed in order, since the rounding of a matrix product depends on the size of the batch.
            out[:, place] = ((scaled - self.centre) * direction).cumsum(axis=1)[:, -1]
        scaled[:] = scaled * self.weights + 0.0


@dataclass(frozen=True, eq=False)
class Recipe:
    """One encoder for each column, and then their weights if a file has any."""

    plan: Plan
    sources: tuple[Source, ...]
    # The encoders, gathered by class.
    groups: tuple[EncoderGroup, ...]
    weighting: Weighting | None = None
    # What new rows are checked against. It plays no part in the matrix.
    combinations: Combinations | None = None
    filler: Filler | None = None

    @cached_property
    def encoders(self) -> tuple[Encoder, ...]:
        """One for each source."""
        found: dict[int, Encoder] = {}
        for group in self.groups:
            found.update(zip(group.columns.tolist(), group.encoders(), strict=True))
        return tuple(found[column] for column in range(len(self.sources)))

    def filler_of(self, column: int) -> Filler | None:
        """What fills this source's missing cells, unless its encoder does."""
        return self.filler if self.filler is not None and column in self.filler.columns else None

    def key(self) -> Hashable:
        """Equal for two recipes of one plan that give the same matrix."""
        return self.filler, *(group.key() for group in self.groups)

    @cached_property
    def starts(self) -> Rows:
        """Source i fills the matrix columns ``starts[i]:starts[i + 1]``."""
        widths = np.zeros(len(self.sources) + 1, np.intp)
        for group in self.groups:
            widths[group.columns + 1] = group.widths()
        return np.cumsum(widths)

    @property
    def width(self) -> int:
        return int(self.starts[-1]) + (0 if self.weighting is None else len(self.weighting.directions))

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
        inputs = inputs if self.filler is None else self.filler.fill(inputs, rows)
        writers = [writer for group in self.groups for writer in group.apply(inputs, starts[group.columns])]
        writers += [] if self.weighting is None else [self.weighting.apply]

        def write(block: tuple[int, int]) -> None:
            for writer in writers:
                writer(rows[slice(*block)], out[slice(*block)])

        parallel.run(write, parallel.blocks(len(rows), max(_FEWEST_ROWS, _CELLS_PER_TASK // width)))
        return out

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        features = [feature for encoder in self.encoders for feature in encoder.features()]
        if self.weighting is not None:
            features = list(map(Feature.weighted, features, self.weighting.weights.tolist()))
            trends = len(self.weighting.directions)
            names = [f"{TREND} {axis + 1}" for axis in range(trends)] if trends > 1 else [TREND] * trends
            features += [Feature(name, TREND, "trend") for name in names]
        return tuple(features)

    @cached_property
    def usual_ranges(self) -> Floats:
        """The lowest usual value of each source, then the highest."""
        return np.array([encoder.usual_range() for encoder in self.encoders]).T

    def state(self) -> dict[str, Any]:
        """As JSON values and arrays. docs/reference.md describes them."""
        return {
            "coding": asdict(self.plan.coding),
            "scale": self.plan.scale,
            "fill": self.plan.fill,
            "filler": None if self.filler is None else self.filler.state(),
            "columns": [
                source.state() | {"encoder": source.role, "learned": encoder.state()}
                for source, encoder in zip(self.sources, self.encoders, strict=True)
            ],
            "weighting": None if self.weighting is None else dict(vars(self.weighting)),
            "combinations": None if self.combinations is None else self.combinations.state(),
        }

    @classmethod
    def restore(cls, state: dict[str, Any], fillers: Fillers | None = None) -> Recipe:
        plan, saved = Plan.of(Coding(**state["coding"]), state, fillers), state["columns"]
        coding, sources = plan.scaled_coding, tuple(map(Source.restore, saved))
        flags = {type(flag) for flag in (coding.fill, coding.level_means, coding.cycle_levels)}
        expect(flags == {bool} and coding.categories in get_args(Categories), "the coding")
        expect(0 < len({source.name for source in sources}) == len(sources), "the column names")
        groups = []
        for role, columns in columns_by_role(sources).items():
            expect(all(saved[column]["encoder"] == role for column in columns), "the encoders")
            kind = ENCODERS[role]
            encoders = [kind.restore(sources[column], coding, saved[column]["learned"]) for column in columns]
            groups.append(kind.group.of(columns, encoders))
        odd, filling, weighting = state.get("combinations"), state.get("filler"), state["weighting"]
        recipe = cls(
            plan,
            sources,
            tuple(groups),
            combinations=None if odd is None else Combinations.restore(odd, sources),
            filler=None if plan.filler is None or filling is None else plan.filler.restore(sources, filling),
        )
        if weighting is None:
            return recipe
        weights, centre = (finite(weighting[name], (recipe.width,)) for name in ("weights", "centre"))
        directions = finite(weighting["directions"], (None, recipe.width))
        return replace(recipe, weighting=Weighting(weights, centre, directions))


@dataclass(frozen=True)
class Plan:
    # The parameters of a candidate that belong to the plan, and what reports call them.
    labels: ClassVar[Mapping[str, Message]] = {"scale": msg("scaling"), "fill": msg("filling")}

    coding: Coding
    scale: AnyScale
    fill: str = "median"
    filler: type[Filler] | None = None

    @classmethod
    def of(cls, coding: Coding, params: Mapping[str, Any], fillers: Fillers | None = None) -> Plan:
        scale, fill, fillers = params.get("scale", coding.scale), params.get("fill", cls.fill), fillers or {}
        check_choice("--scale", scale, get_args(Scale))
        check_choice("--fill", fill, [cls.fill, *fillers])
        return cls(coding, scale, fill, fillers.get(fill)) if coding.fill else cls(coding, scale)

    @property
    def scaled_coding(self) -> Coding:
        """The learner's coding with this plan's scale, which is what encoders follow."""
        return replace(self.coding, scale=self.scale)

    def learn(
        self, inputs: Inputs, rows: Rows, final: bool = True, target: Supervision | None = None
    ) -> Recipe:
        """Learn from ``rows`` alone. Unless ``final``, it suits only these inputs."""
        rows, filled, filler = np.require(rows, np.intp, ["C", "W"]), inputs, None
        if self.filler is not None and (final or inputs.missing.any()):
            filler = self.filler.learn(inputs, rows)
        if filler is not None:
            filled = filler.fill(inputs, rows if final else np.arange(len(inputs)))
            # The recipes of all the splits are held at once.
            filler = filler if final else FilledCells(filled.values[np.isnan(inputs.values)])
        part = TrainingPart(filled, rows, self.scaled_coding, final, target)
        kinds = ((ENCODERS[role], columns) for role, columns in inputs.by_role.items())
        groups = tuple(kind.group.learn(kind, part, columns) for kind, columns in kinds)
        combinations = Combinations.learn(inputs, rows) if final and target is not None else None
        return Recipe(self, inputs.sources, groups, None, combinations, filler)

    @property
    def steady(self) -> bool:
        """Whether leaving out one row seldom changes what is learned."""
        return self.scale in ("range", "none")

    def alike_when_left_out(self, inputs: Inputs) -> Rows:
        """A number for each row. Leaving out either of two rows with one number teaches the same recipe."""
        everyone = np.arange(len(inputs))
        if not self.steady or (self.filler is not None and inputs.missing.any()):
            return everyone
        alone, sides = np.zeros(len(inputs), bool), []
        for column, source in enumerate(inputs.sources):
            decisive, side = ENCODERS[source.role].left_out(inputs, column, self.coding)
            alone |= decisive
            if side is not None:
                sides.append(side)
        signatures = np.column_stack([np.where(alone, everyone, -1), *sides])
        return np.unique(signatures, axis=0, return_inverse=True)[1].reshape(-1)

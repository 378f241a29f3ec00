"""The encoders of a category: indicators or level numbers and, for many levels, their mean targets."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voisin.locale import Message, msg, plural
from voisin.recipe.encoder import CONSTANT, Encoder, TrainingPart, Writer, coded_answers
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.kernels import look_up
from voisin.recipe.legend import Coding, Feature
from voisin.recipe.state import expect, finite, labels
from voisin.table.column import Label, level_key

# Indicators are dense: at this limit, one column takes 8 kB for each row.
MOST_LEVELS = 1_000
# In the name of a matrix column, which is the same in every language.
_MISSING = "∅"
# A training row's means come from nine tenths of the rows, and so are nearly those of a new row.
_FOLDS = 10


@dataclass(frozen=True, eq=False)
class CategoryEncoder(Encoder):
    title = plural("category", "category", 1)

    # Those seen in training. None, which comes last, is the level of missing cells.
    levels: tuple[Label | None, ...]
    # The coordinates of each level, from a subclass or a file of format 3 or earlier. An unseen one is at 0.
    effects: Floats | None = None

    @classmethod
    def learn(cls, part: TrainingPart, column: int) -> Self:
        inputs = part.inputs
        known = (*inputs.levels[column], None)
        counts = np.bincount(inputs.codes(column, part.rows), minlength=len(known))
        counts[-1] *= part.coding.fill
        return cls(inputs.sources[column], part.coding, tuple(known[code] for code in np.flatnonzero(counts)))

    def key(self) -> Hashable:
        return self.levels

    @classmethod
    def left_out(cls, inputs: Inputs, column: int, coding: Coding) -> tuple[NDArray[np.bool_], Floats | None]:
        codes = inputs.codes(column, np.arange(len(inputs)))
        return np.bincount(codes)[codes] == 1, None

    @property
    def width(self) -> int:
        return int(self._table.shape[1])

    def apply(self, inputs: Inputs, column: int, start: int) -> Writer:
        positions = self._positions(inputs.levels[column])
        return partial(look_up, inputs.values, column, positions, self._table, start)

    def unseen(self, levels: Sequence[Label]) -> list[int]:
        exact, unseen = self._exact, len(self.levels)
        return [i for i, level in enumerate(levels) if level not in exact and self._respelt(level) == unseen]

    def features(self) -> list[Feature]:
        source, style = self.source.name, self.coding.categories
        if self.effects is not None:
            names = [f"{source} ({axis + 1})" for axis in range(self.width)] if self.width > 1 else [source]
            return [Feature(name, source, "effect") for name in names]
        if style == "codes":
            return [Feature(source, source, "codes", self.levels)]
        if len(self.levels) < 2:
            return [Feature(source, source, "indicator", unit=0.0)]
        return [
            Feature(
                f"{source}={_MISSING if level is None else level}",
                source,
                "indicator",
                self.levels if len(self.levels) == 2 else (level,),
                reference=self.levels[:1] if style == "contrast" else (),
            )
            for level in self.levels[-self.width :]
        ]

    def describe(self) -> list[Message]:
        count = len(self.levels)
        if count < 2:
            return [CONSTANT]
        if self.coding.categories == "codes":
            return [msg("{count} levels, kept as they are", count=count)]
        return [
            plural(
                "{count} levels, as one indicator column",
                "{count} levels, as {n} indicator columns",
                self.width,
                count=count,
            )
        ]

    def describe_missing(self, count: int) -> Message:
        if None in self.levels:
            return plural(
                "{n} missing cell as a level of its own", "{n} missing cells as a level of their own", count
            )
        return plural("{n} missing cell as an unseen level", "{n} missing cells as an unseen level", count)

    def state(self) -> dict[str, Any]:
        return {"levels": list(self.levels), "effects": self.effects}

    @classmethod
    def restore(cls, source: Source, coding: Coding, state: dict[str, Any]) -> Self:
        levels, effects = state["levels"], state["effects"]
        missing = (None,) if levels and levels[-1] is None else ()
        named = labels(levels[: len(levels) - len(missing)])
        dense = effects is None and coding.categories != "codes"
        expect(not dense or len(named) <= MOST_LEVELS, "the levels")
        if effects is not None:
            effects = finite(effects, (len(levels), None))
            expect(effects.size, "the effects of the levels")
        return cls(source, coding, (*named, *missing), effects)

    @cached_property
    def _table(self) -> Floats:
        """The matrix columns of each level, and last those of a level never seen."""
        size = len(self.levels)
        if self.effects is not None:
            return np.vstack([self.effects, np.zeros(self.effects.shape[1])])
        if self.coding.categories == "codes":
            return np.append(np.arange(size), np.nan)[:, np.newaxis]
        if size < 2:
            return np.zeros((size + 1, 1))
        # Either way, an unseen level is equally far from all the others.
        if self.coding.categories == "contrast" or size == 2:
            return np.vstack([np.eye(size)[:, 1:], np.full(size - 1, 1 / size)])
        return np.eye(size + 1, size)

    def _positions(self, levels: Sequence[Label]) -> Rows:
        """The row of ``_table`` for each of a column's levels, and last for its missing cells."""
        exact, unseen = self._exact, len(self.levels)
        found = [exact[level] if level in exact else self._respelt(level) for level in levels]
        return np.array([*found, exact.get(None, unseen)])

    def _respelt(self, level: Label) -> int:
        unseen = len(self.levels)
        position = self._keys.get(level_key(level), unseen)
        if position == unseen and re.fullmatch("0[0-9]{4,19}", str(level)):
            # A sheet may have held this postcode as a number in training.
            return self._exact.get(int(level), unseen)
        if self.source.type.letter_case and position < unseen:
            ours, theirs = str(self.levels[position]), str(level)
            if ours != theirs and ours.casefold() == theirs.casefold():
                return unseen
        return position

    @cached_property
    def _exact(self) -> dict[Label | None, int]:
        return {level: position for position, level in enumerate(self.levels)}

    @cached_property
    def _keys(self) -> dict[str, int]:
        keys = {level_key(level): position for level, position in self._exact.items() if level is not None}
        if set(keys) == {"false", "true"}:
            return keys | {"0": keys["false"], "1": keys["true"]}
        return keys


@dataclass(frozen=True, eq=False)
class LevelMeansEncoder(CategoryEncoder):
    """``effects`` has the means. A learner that takes any number of levels gets a plain category instead.

    A mean is drawn towards that of all the rows, and the more so the rarer the level. A training row gets the
    means of the other folds, so that its own answer never reaches its own coordinates.
    """

    # The origins of the training rows, and their coordinates. Only the file of a plain KNN keeps them.
    trained: Rows | None = None
    out_of_fold: Floats | None = None

    @classmethod
    def learn(cls, part: TrainingPart, column: int) -> Any:
        plain = CategoryEncoder.learn(part, column)
        if part.coding.takes_many_levels or part.target is None or not plain.levels:
            return plain
        inputs, target, size = part.inputs, part.target.take(part.rows), len(plain.levels)
        codes = plain._positions(inputs.levels[column])[inputs.codes(column, part.rows)]
        answers = coded_answers(target.y, target.numeric)
        weights = np.ones(len(codes)) if target.weights is None else target.weights
        folds, own = target.fold_numbers(_FOLDS, np.random.default_rng(0)), np.empty(answers.shape)
        for fold in np.unique(folds):
            held = folds == fold
            own[held] = _means(codes[~held], answers[~held], weights[~held], size)[codes[held]]
        means, spread = _means(codes, answers, weights, size)[:-1], part.coding.spread
        return cls(
            plain.source, plain.coding, plain.levels, spread * means, inputs.origins[part.rows], spread * own
        )

    def key(self) -> Hashable:
        arrays = (self.effects, self.trained, self.out_of_fold)
        return self.levels, *(array.tobytes() for array in arrays if array is not None)

    @classmethod
    def left_out(cls, inputs: Inputs, column: int, coding: Coding) -> tuple[NDArray[np.bool_], Floats | None]:
        if coding.takes_many_levels:
            return super().left_out(inputs, column, coding)
        return np.ones(len(inputs), bool), None

    def apply(self, inputs: Inputs, column: int, start: int) -> Writer:
        write_means, trained, own = super().apply(inputs, column, start), self.trained, self.out_of_fold
        if trained is None or own is None or not inputs.studied:
            return write_means

        # By origin: the row's position in training, or -1.
        positions = np.full(max(trained.max(), inputs.origins.max(initial=0)) + 1, -1)
        positions[trained] = np.arange(len(trained))

        def write(rows: Rows, out: Floats) -> None:
            write_means(rows, out)
            places = positions[inputs.origins[rows]]
            out[places >= 0, start : start + self.width] = own[places[places >= 0]]

        return write

    def features(self) -> list[Feature]:
        name, numbers = self.source.name, [f" {i + 1}" for i in range(self.width)] if self.width > 1 else [""]
        return [Feature(f"{name} (mean{number})", name, "effect") for number in numbers]

    def describe(self) -> list[Message]:
        return [msg("{count} levels, each replaced by its mean target", count=len(self.levels))]

    def state(self) -> dict[str, Any]:
        # Only neighbours meet their training rows again, so other models' files hold nothing of them.
        return super().state() | {"out_of_fold": self.out_of_fold if self.coding.measures_distances else None}

    @classmethod
    def restore(cls, source: Source, coding: Coding, state: dict[str, Any]) -> Any:
        if state["effects"] is None:
            return CategoryEncoder.restore(source, coding, state)
        plain = super().restore(source, coding, state)
        if not coding.measures_distances:
            return plain
        own = finite(state["out_of_fold"], (None, plain.width))
        expect(len(own), "the means of the levels")
        # A model file has the training rows alone, in the same order.
        return replace(plain, trained=np.arange(len(own)), out_of_fold=own)


def _means(codes: Rows, answers: Floats, weights: Floats, size: int) -> Floats:
    """For each level, in deviations from the overall mean. The last line, for code ``size``, is 0."""
    means, known = np.zeros((size + 1, answers.shape[1])), codes < size
    codes, rows = codes[known], np.count_nonzero(known)
    if not 1 < np.count_nonzero(np.bincount(codes)) < rows:
        return means
    weights = weights[known] / weights[known].mean()
    counts = np.bincount(codes, weights, size + 1)
    divisors = np.where(counts > 0, counts, 1)
    # The noise in each level's mean, as a multiple of what it would be if its rows had equal weights.
    unevenness = np.bincount(codes, weights**2, size + 1) / divisors
    levels, whole = unevenness.sum(), np.square(weights).mean()
    for column, answer in enumerate(answers[known].T):
        gaps = answer - np.average(answer, weights=weights)
        sums = np.bincount(codes, weights * gaps / (np.sqrt(np.mean(weights * gaps**2)) or np.inf), size + 1)
        # One-way analysis of variance: how much levels truly differ, beside the noise within one.
        explained = (sums**2 / divisors).sum()
        noise = max(rows - explained, 0) / max(rows - levels, 1)
        signal = (explained - (levels - whole) * noise) / max(rows - np.square(counts).sum() / rows, 1)
        if signal > 0:
            means[:, column] = sums / (divisors + unevenness * noise / signal)
    return means

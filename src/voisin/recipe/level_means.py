"""The encoder of a category with many levels: each level becomes its mean target.

A mean is drawn towards that of all the rows, and the more so the rarer the level. A training row gets the
means of the other folds, so that its own answer never reaches its own coordinates.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from voisin.locale import Message, msg
from voisin.recipe.category import CategoryEncoder
from voisin.recipe.encoder import TrainingPart, Writer, coded_answers
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.legend import Coding, Feature
from voisin.recipe.state import expect, floats

# A training row's means come from nine tenths of the rows, and so are nearly those of a new row.
_FOLDS = 10


@dataclass(frozen=True, eq=False)
class LevelMeansEncoder(CategoryEncoder):
    """``effects`` has the means. For a learner that takes any number of levels, it is a plain category."""

    # The origins of the training rows, and their coordinates.
    trained: Rows | None = None
    out_of_fold: Floats | None = None

    @classmethod
    def learn(cls, part: TrainingPart, column: int) -> Self:
        plain = super().learn(part, column)
        if part.coding.takes_many_levels or part.target is None or not plain.levels:
            return plain
        inputs, target, size = part.inputs, part.target.take(part.rows), len(plain.levels)
        codes = plain._positions(inputs.levels[column])[inputs.codes(column, part.rows)]
        answers = coded_answers(target.y, target.numeric)
        folds, own = target.fold_numbers(_FOLDS, np.random.default_rng(0)), np.empty(answers.shape)
        for fold in np.unique(folds):
            held = folds == fold
            own[held] = _means(codes[~held], answers[~held], size)[codes[held]]
        spread = part.coding.spread
        return replace(
            plain,
            effects=spread * _means(codes, answers, size)[:-1],
            trained=inputs.origins[part.rows],
            out_of_fold=spread * own,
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
        if self.effects is None:
            return super().features()
        name, numbers = self.source.name, [f" {i + 1}" for i in range(self.width)] if self.width > 1 else [""]
        return [Feature(f"{name} (mean{number})", name, "effect") for number in numbers]

    def describe(self) -> list[Message]:
        if self.effects is None:
            return super().describe()
        return [msg("{count} levels, each replaced by its mean target", count=len(self.levels))]

    def state(self) -> dict[str, Any]:
        # Only neighbours meet their training rows again, so other models' files hold nothing of them.
        return super().state() | {"out_of_fold": self.out_of_fold if self.coding.measures_distances else None}

    @classmethod
    def restore(cls, source: Source, coding: Coding, state: dict[str, Any]) -> Self:
        plain = super().restore(source, coding, state)
        if plain.effects is None or not coding.measures_distances:
            return plain
        own = floats(state["out_of_fold"], (None, plain.width))
        expect(len(own) and np.isfinite(own).all(), "the means of the levels")
        # A model file has the training rows alone, in the same order.
        return replace(plain, trained=np.arange(len(own)), out_of_fold=own)


def _means(codes: Rows, answers: Floats, size: int) -> Floats:
    """For each level, in deviations from the overall mean. The last line, for code ``size``, is 0."""
    means, known = np.zeros((size + 1, answers.shape[1])), codes < size
    codes, counts = codes[known], np.bincount(codes[known], minlength=size + 1)
    rows, levels = len(codes), np.count_nonzero(counts)
    if not 1 < levels < rows:
        return means
    for column, answer in enumerate(answers[known].T):
        sums = np.bincount(codes, (answer - answer.mean()) / (answer.std() or np.inf), size + 1)
        # One-way analysis of variance: how much levels truly differ, beside the noise within one.
        explained = (sums**2 / np.maximum(counts, 1)).sum()
        noise = max(rows - explained, 0) / (rows - levels)
        signal = (explained - (levels - 1) * noise) / (rows - np.square(counts).sum() / rows)
        if signal > 0:
            means[:, column] = sums / np.maximum(counts + noise / signal, 1)
    return means

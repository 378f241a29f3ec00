"""Coding of one category column as numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voisin.jit.compiling import kernel
from voisin.jit.load_store import unsigned
from voisin.recipe.guide import Guide
from voisin.recipe.inputs import Floats, Inputs, Rows
from voisin.recipe.legend import Coding, Feature
from voisin.table.column import Label, level_key

# In the name of a matrix column, which is the same in every language.
_MISSING = "∅"


@dataclass(frozen=True, eq=False)
class Encoding:
    """The levels seen in training. None, which comes last, is the level of missing cells."""

    levels: tuple[Label | None, ...]
    style: str
    # Under target coding: where each level stands. An unseen level stands at the overall mean, which is 0.
    effects: Floats | None = None
    # Whether letter case tells levels apart.
    cased: bool = False

    @classmethod
    def learn(cls, inputs: Inputs, column: int, rows: Rows, coding: Coding, guide: Guide | None) -> Encoding:
        """With a guide, three levels or more are placed by their mean target."""
        known = (*inputs.levels[column], None)
        counts = np.bincount(inputs.codes(column, rows), minlength=len(known))
        counts[-1] *= coding.fill
        seen = np.flatnonzero(counts)
        effects = guide.effects(column)[seen] if guide is not None and len(seen) > 2 else None
        cased = bool(inputs.sources[column].type.letter_case)
        return cls(tuple(known[code] for code in seen), coding.categories, effects, cased)

    @cached_property
    def table(self) -> Floats:
        """The matrix columns of each level, and last those of a level never seen."""
        size = len(self.levels)
        if self.effects is not None:
            return np.vstack([self.effects, np.zeros(self.effects.shape[1])])
        if self.style == "codes":
            return np.append(np.arange(size), np.nan)[:, np.newaxis]
        if size < 2:
            return np.zeros((size + 1, 1))
        # Either way, an unseen level is equally far from all the others.
        if self.style == "contrast" or size == 2:
            return np.vstack([np.eye(size)[:, 1:], np.full(size - 1, 1 / size)])
        return np.eye(size + 1, size)

    def positions(self, levels: Sequence[Label]) -> Rows:
        """The row of ``table`` for each of a column's levels, and last for its missing cells."""
        exact, unseen = self._exact, len(self.levels)
        found = [exact[level] if level in exact else self._respelt(level) for level in levels]
        return np.array([*found, exact.get(None, unseen)])

    def write(
        self, values: Floats, rows: Rows, column: int, positions: Rows, out: Floats, start: int
    ) -> None:
        """Put ``values[rows, column]``, coded, into the columns of ``out`` from ``start``."""
        _look_up(values, rows, column, positions, self.table, out, start)

    def features(self, source: str) -> list[Feature]:
        if self.effects is not None:
            count = self.effects.shape[1]
            names = [f"{source} ({axis + 1})" for axis in range(count)] if count > 1 else [source]
            return [Feature(name, source, "effect") for name in names]
        if self.style == "codes":
            return [Feature(source, source, "codes", self.levels)]
        if len(self.levels) < 2:
            return [Feature(source, source, "indicator", unit=0.0)]
        shown = self.levels[-self.table.shape[1] :]
        return [
            Feature(
                f"{source}={_MISSING if level is None else level}",
                source,
                "indicator",
                self.levels if len(self.levels) == 2 else (level,),
                reference=self.levels[:1] if self.style == "contrast" else (),
            )
            for level in shown
        ]

    def _respelt(self, level: Label) -> int:
        unseen = len(self.levels)
        position = self._keys.get(level_key(level), unseen)
        if self.cased and position < unseen:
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


@kernel
def _look_up(
    values: Floats, rows: Rows, column: int, positions: Rows, table: Floats, out: Floats, start: int
) -> None:
    missing = len(positions) - 1
    for i in range(len(rows)):
        code = values[unsigned(rows[i]), unsigned(column)]
        level = unsigned(positions[int(code) if code < missing else missing])
        for j in range(table.shape[1]):
            out[i, unsigned(start + j)] = table[level, j]

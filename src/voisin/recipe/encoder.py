"""The contract of an encoder, which turns one column of a table into columns of a matrix.

An encoder learns from training rows, applies what it learned to any rows, describes itself, and is saved
and restored. A new kind of column is one subclass of Encoder, and one line in ``recipe.ENCODERS``.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from voisin.locale import Message, msg
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.legend import Coding, Feature
from voisin.table.column import Label

# Given some rows and a matrix with a line for each, it fills its own columns of that matrix.
Writer = Callable[[Rows, Floats], None]

CONSTANT = msg("constant in training, so ignored")
# Each class that an encoder follows may take a column of the matrix.
_MOST_CLASSES = 12


class Supervision(Protocol):
    """The target and the weight of every row, and the groups or the order in time that splits respect."""

    @property
    def y(self) -> NDArray[Any]: ...
    @property
    def numeric(self) -> bool: ...
    @property
    def weights(self) -> Floats | None: ...
    def take(self, rows: Rows) -> Self: ...
    def fold_numbers(self, count: int, rng: np.random.Generator) -> Rows: ...


def coded_answers(y: NDArray[Any], numeric: bool) -> Floats:
    """A number as one column, and classes as an indicator of each of the commonest, or of one out of two."""
    if numeric:
        # A power of two changes no digit, and keeps the squares of any target finite.
        return np.ldexp(y.astype(np.float64), -np.frexp(np.abs(y).max())[1])[:, np.newaxis]
    classes, counts = np.unique(y, return_counts=True)
    common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
    return np.equal.outer(y, classes[common if len(classes) > 2 else common[-1:]]).astype(np.float64)


@dataclass(frozen=True, eq=False)
class TrainingPart:
    """What encoders learn from. They read ``rows`` of the inputs, and no others."""

    inputs: Inputs
    rows: Rows
    # What the learner needs, with the scale that the plan chose.
    coding: Coding
    # Unless final, the encoders will meet only these inputs, and may skip what only others would need.
    final: bool = True
    # None where there is no target, as in a partition.
    target: Supervision | None = None


class EncoderGroup:
    """The encoders of one class in a recipe, taken one after another.

    A table may have thousands of columns of one kind. A subclass learns and applies them all at once.
    """

    def __init__(self, columns: Rows, encoders: Sequence[Any]) -> None:
        # Their positions among the inputs.
        self.columns = columns
        self._encoders = encoders

    @classmethod
    def learn(cls, kind: type[Encoder], part: TrainingPart, columns: Rows) -> Self:
        return cls(columns, [kind.learn(part, column) for column in columns.tolist()])

    @classmethod
    def of(cls, columns: Rows, encoders: Sequence[Any]) -> Self:
        """From encoders that were restored."""
        return cls(columns, encoders)

    def encoders(self) -> Sequence[Encoder]:
        return self._encoders

    def key(self) -> Hashable:
        return tuple(encoder.key() for encoder in self._encoders)

    def widths(self) -> Rows:
        return np.array([encoder.width for encoder in self._encoders], np.intp)

    def apply(self, inputs: Inputs, starts: Rows) -> list[Writer]:
        """Each encoder's matrix columns begin at its entry in ``starts``."""
        places = zip(self._encoders, self.columns.tolist(), starts.tolist(), strict=True)
        return [encoder.apply(inputs, column, start) for encoder, column, start in places]


@dataclass(frozen=True, eq=False)
class Encoder:
    """All that was learned about one column."""

    # What reports call this kind of column.
    title: ClassVar[Message]
    # A class with a group of its own leaves ``learn``, ``width``, ``apply`` and ``key`` to that group.
    group: ClassVar[type[EncoderGroup]] = EncoderGroup

    source: Source
    coding: Coding

    # Learning

    @classmethod
    def learn(cls, part: TrainingPart, column: int) -> Self:
        raise NotImplementedError

    def key(self) -> Hashable:
        """Equal only for encoders that write the same numbers. Splits with equal keys share a matrix."""
        return id(self)

    @classmethod
    def left_out(cls, inputs: Inputs, column: int, coding: Coding) -> tuple[NDArray[np.bool_], Floats | None]:
        """For leave-one-out under a steady plan: the rows whose absence teaches an encoder of its own.

        Leaving out any other row teaches one same encoder, or one for each value of the second array.
        """
        return np.ones(len(inputs), bool), None

    # Applying

    @property
    def width(self) -> int:
        """The number of its matrix columns."""
        raise NotImplementedError

    def apply(self, inputs: Inputs, column: int, start: int) -> Writer:
        """The writer fills the matrix columns from ``start``. Threads call it on blocks of rows."""
        raise NotImplementedError

    def unseen(self, levels: Sequence[Label]) -> list[int]:
        """The positions of a new column's levels that it never met, where the user should hear of them."""
        return []

    def usual_range(self) -> tuple[float, float]:
        """A new value outside these two is far from every training row."""
        return -np.inf, np.inf

    # Describing

    def features(self) -> list[Feature]:
        """What each of its matrix columns stands for."""
        raise NotImplementedError

    def describe(self) -> list[Message]:
        """What it does to a filled cell, step by step."""
        raise NotImplementedError

    def describe_missing(self, count: int) -> Message:
        """What it does to so many missing cells, for a learner that needs them filled."""
        raise NotImplementedError

    # Saving

    def state(self) -> dict[str, Any]:
        """What it learned, as JSON values and arrays."""
        raise NotImplementedError

    @classmethod
    def restore(cls, source: Source, coding: Coding, state: dict[str, Any]) -> Self:
        """The state is from a file, so all of it is checked, with the functions of state.py."""
        raise NotImplementedError


class Filler:
    """Fills missing cells from the rest of their row, before the encoders fill what remains."""

    # The positions among the inputs of the columns that it fills.
    columns: Rows

    @classmethod
    def learn(cls, inputs: Inputs, rows: Rows) -> Self | None:
        """From ``rows`` alone. None if there is no column that it could fill."""
        raise NotImplementedError

    def __len__(self) -> int:
        """The number of training rows that it holds."""
        raise NotImplementedError

    def cells(self, inputs: Inputs, rows: Rows) -> Floats:
        """(rows, columns): what it would put in each cell, were that missing."""
        raise NotImplementedError

    def fill(self, inputs: Inputs, rows: Rows) -> Inputs:
        """The same inputs, with the gaps of these rows filled."""
        rows = rows[np.isnan(inputs.values[np.ix_(rows, self.columns)]).any(axis=1)]
        if not len(rows):
            return inputs
        values, own = inputs.values.copy(), np.ix_(rows, self.columns)
        values[own] = np.where(np.isnan(values[own]), self.cells(inputs, rows), values[own])
        return replace(inputs, values=values)

    def describe_missing(self, count: int) -> Message:
        raise NotImplementedError

    def state(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def restore(cls, sources: tuple[Source, ...], state: dict[str, Any]) -> Self:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class FilledCells(Filler):
    """What a Filler gave for the missing cells of one table. It takes far less room than the Filler."""

    values: Floats

    def fill(self, inputs: Inputs, rows: Rows) -> Inputs:
        values = inputs.values.copy()
        values[np.isnan(values)] = self.values
        return replace(inputs, values=values)

"""Predicting from raw rows."""

from __future__ import annotations

import copy
import itertools
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.errors import VoisinError, abridge, quoted
from voisin.jit.byte_order import native
from voisin.learners.learner import Case, Learner, Predictions
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.outcome import choose_classes
from voisin.model.steps import Calibration
from voisin.notices import VoisinWarning
from voisin.recipe.inputs import Floats, Inputs
from voisin.recipe.legend import Legend
from voisin.recipe.recipe import Recipe
from voisin.recipe.report import Gaps
from voisin.table.column import Label, Task
from voisin.table.options import Reading

if TYPE_CHECKING:
    from voisin.table.table import Table

# The rows, and the numbers, in one task for a cluster.
_FEWEST_SENT, _MOST_SENT = 500, 1_000_000


@dataclass(frozen=True, eq=False)
class Predicted:
    # Labels as the user wrote them, or numbers.
    values: NDArray[Any]
    # (rows, classes), in the order of ``Model.classes``. None for a numeric target.
    proba: Floats | None
    # At the coverage asked for: (rows, 2) ends of intervals, or (rows, classes) members of sets.
    region: NDArray[Any] | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Takes a path, a frame or a dict of columns. Columns are matched by name, and extra ones ignored."""

    family: str
    recipe: Recipe
    # Fitted on the recipe's matrix, with classes as positions in ``classes``.
    learner: Learner
    target: str
    classes: tuple[Label, ...] = ()
    positive: Label | None = None
    # With two classes: the positive one is predicted from this probability up. None takes the likelier.
    threshold: float | None = None
    # The raw training rows, for a learner whose explanations show them.
    training: Inputs | None = None
    calibration: Calibration | None = None
    # The words of --missing and --not-missing in training, which mean the same in new rows.
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    # What a small table calls its training rows, such as P1 to P5.
    row_labels: tuple[str, ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(native(state))

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(source.name for source in self.recipe.sources)

    @cached_property
    def classes_(self) -> NDArray[Any]:
        plain = len({type(label) for label in self.classes}) == 1 and not isinstance(self.classes[0], str)
        return np.array(self.classes, dtype=None if plain else object)

    @cached_property
    def legend(self) -> Legend:
        positive = None if self.positive is None else self.classes.index(self.positive)
        return Legend(self.recipe.features, self.target, self.classes, positive, self.threshold)

    def predict(self, rows: Any) -> NDArray[Any]:
        """One label or number for each row. Each notice about the rows is a VoisinWarning."""
        return self.apply(self._read_aloud(rows), proba=False).values

    def predict_proba(self, rows: Any) -> Floats:
        """The probability of each of ``classes``, for each row."""
        if not self.classes:
            raise VoisinError(
                msg('"{target}" is a number, so there are no class probabilities.', target=self.target)
            )
        proba = self.apply(self._read_aloud(rows)).proba
        assert proba is not None
        return proba

    def predict_interval(self, rows: Any, coverage: float = 0.9) -> Floats:
        """For each row, the two ends of an interval that holds the true number that often."""
        if self.classes:
            raise VoisinError(msg('"{target}" holds classes. Use predict_set.', target=self.target))
        return np.asarray(self.apply(self._read_aloud(rows), coverage=coverage).region)

    def predict_set(self, rows: Any, coverage: float = 0.9) -> list[tuple[Label, ...]]:
        """For each row, classes among which the true one is that often."""
        if not self.classes:
            raise VoisinError(msg('"{target}" is a number. Use predict_interval.', target=self.target))
        members = np.asarray(self.apply(self._read_aloud(rows), coverage=coverage).region)
        return [tuple(itertools.compress(self.classes, row)) for row in members.tolist()]

    def reading(self, given: Reading | None = None) -> Reading | None:
        """The given options, and the model's own words wherever they do not say otherwise."""
        if not (self.missing or self.not_missing):
            return given
        given = given or Reading()
        said = {*given.missing, *given.not_missing}
        return replace(
            given,
            missing=[*given.missing, *(word for word in self.missing if word not in said)],
            not_missing=[*given.not_missing, *(word for word in self.not_missing if word not in said)],
        )

    def table(self, rows: Any) -> Table:
        from voisin.table.read.tables import read_table

        table = read_table(rows, self.reading())
        if table is rows and (reading := self.reading(table.reading)) and reading != table.reading:
            table = copy.copy(table)
            table.reading = reading
        return table

    def read(self, rows: Any) -> Inputs:
        """The model's columns, typed as they were in training."""
        table = self.table(rows)
        absent = [name for name in self.columns if name not in table.cells and table.find(name) is None]
        if absent:
            raise VoisinError(
                plural(
                    "The model needs the column {names}, which the table lacks. The table has: {present}.",
                    "The model needs the columns {names}, which the table lacks. The table has: {present}.",
                    len(absent),
                    names=quoted(absent),
                    present=abridge(table.names),
                )
            )
        columns = table.columns(self.columns, [source.type for source in self.recipe.sources])
        return Inputs.of(self.recipe.sources, columns, table.row_numbers)

    def apply(self, inputs: Inputs, proba: bool = True, coverage: float | None = None) -> Predicted:
        """Predict, in silence. ``Gaps(model.recipe).add(inputs).notices()`` is what the user should hear."""
        X = self.recipe.matrix(inputs)
        _check_finite(np.isinf(X) | (np.isnan(X) & self.recipe.plan.coding.fill), inputs)
        made = self.decide(X, proba or coverage is not None)
        _check_finite(~np.isfinite(made.values.T if made.proba is None else made.proba[0]), inputs)
        values, table = made.values[0], None if made.proba is None else made.proba[0]
        region: NDArray[Any] | None = None
        if coverage is not None:
            calibration = self.calibration or Calibration(np.zeros(0))
            region = (
                calibration.intervals(values, coverage)
                if table is None
                else calibration.sets(values, table, coverage)
            )
        return Predicted(self.classes_[values] if self.classes else values, table, region)

    def decide(self, X: Floats, proba: bool = True) -> Predictions:
        """Predict prepared rows, as class numbers. On a cluster, each worker predicts some of them."""
        portions = (
            [] if self.learner.sharded else parallel.portions(len(X), _FEWEST_SENT, _MOST_SENT // X.shape[1])
        )
        if len(portions) < 2:
            return self._decide(X, proba)
        task = partial(replace(self, training=None, calibration=None)._decide, proba=proba)
        return Predictions.join(parallel.spread(task, [X[slice(*portion)] for portion in portions]), axis=1)

    def _decide(self, X: Floats, proba: bool) -> Predictions:
        if not (self.classes and (proba or self.threshold is not None)):
            values = self.learner.predict(X) if len(X) else np.zeros(0, np.intp if self.classes else float)
            return Predictions(values[np.newaxis])
        table = self.learner.class_proba(X, len(self.classes)) if len(X) else np.zeros((0, len(self.classes)))
        numbers = choose_classes(table, self.legend.positive, self.threshold)
        return Predictions(numbers[np.newaxis], table[np.newaxis])

    def case(self, inputs: Inputs, row: int) -> Case:
        """One row, prepared for ``learner.explain``."""
        x = self.recipe.matrix(inputs, np.array([row]))[0]
        return Case(self.legend, x, None if self.training is None else self._training_row)

    def __repr__(self) -> str:
        return f"Model({self.family}, target={self.target!r}, {len(self.columns)} columns, {self.learner!r})"

    def _training_row(self, row: int) -> tuple[Text, dict[str, Text]]:
        assert self.training is not None
        name = self.row_labels[row] if self.row_labels else Number(int(self.training.row_numbers[row]), "d")
        return name, self.training.cells(row)

    def _read_aloud(self, rows: Any) -> Inputs:
        table = self.table(rows)
        inputs = self.read(table)
        for notice in [*table.notices, *Gaps(self.recipe).add(inputs).notices()]:
            warnings.warn(str(notice), VoisinWarning, stacklevel=3)
        return inputs


def _check_finite(overflowed: NDArray[np.bool_], inputs: Inputs) -> None:
    if overflowed.any():
        raise VoisinError(
            msg(
                "Row {row} is so far from the training rows that its prediction overflows. Check its values.",
                row=int(inputs.row_numbers[overflowed.any(axis=1).argmax()]),
            )
        )

"""A Model: a recipe, a learner, and the steps after it.

Every prediction takes one route. ``read`` types the raw rows, the recipe makes them a matrix, the learner
predicts, and each step changes what came before. ``apply`` does all but the reading.
"""

from __future__ import annotations

import copy
import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import InputTags

from voisin import parallel
from voisin.document.display import written_by
from voisin.errors import VoisinError, abridge, quoted
from voisin.jit.byte_order import native
from voisin.learners.learner import Learner, Predictions
from voisin.learners.target_scale import TargetScale
from voisin.locale import Number, Text, msg, plural
from voisin.model.neighbors import Neighbors, RowSearch, RowSet, training_search
from voisin.model.steps import (
    STEPS,
    Calibration,
    Conformal,
    DecisionThreshold,
    Intervals,
    Predicted,
    Step,
    Unscaling,
)
from voisin.notices import Notice, VoisinWarning
from voisin.recipe.derived import Derivation, repeat, sources_of
from voisin.recipe.inputs import Floats, Inputs, Source, check_zones
from voisin.recipe.legend import Legend
from voisin.recipe.recipe import Recipe
from voisin.recipe.report import Gaps, PreparedRows
from voisin.table.column import Label, Task
from voisin.table.options import Reading

if TYPE_CHECKING:
    from voisin.table.table import Table

SomeStep = TypeVar("SomeStep", bound=Step)

# A task for a cluster has enough rows to be worth sending, and at most 8 MB of numbers.
_FEWEST_SENT, _MOST_SENT = 500, 1_000_000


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
    # In the order of STEPS, which ``with_steps`` keeps.
    steps: tuple[Step, ...] = ()
    # The raw training rows, for a learner whose explanations show them.
    training: Inputs | None = None
    # The words of --missing and --not-missing in training, which mean the same in new rows.
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    # The names of the training rows, such as P1 to P5, and the column that names new rows.
    row_labels: tuple[str, ...] = ()
    identifier: str | None = None
    # The steps of --derive and --relabel that lead to its columns, its target and its identifier.
    derived: tuple[Derivation, ...] = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(native(state))

    @property
    def task(self) -> Task:
        return "classification" if self.classes else "regression"

    @property
    def threshold(self) -> float | None:
        """The positive class is predicted from this probability up. None takes the likeliest class."""
        step = self.step(DecisionThreshold)
        return None if step is None else step.value

    @property
    def target_scale(self) -> TargetScale | None:
        """The scale on which the learner met the target, if not the target's own."""
        step = self.step(Unscaling)
        return None if step is None else step.scale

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
        step = self.step(Calibration)
        curve, votes = None if step is None else step.curve, self.learner.gives_votes
        target = self.target if self.target_scale is None else self.target_scale.name(self.target)
        return Legend(self.recipe.features, target, self.classes, positive, self.threshold, curve, votes)

    def predict(self, rows: Any) -> NDArray[Any]:
        """One label or number for each row. Each notice about the rows is a VoisinWarning."""
        return self.apply(self._read_aloud(rows), proba=False).values

    def predict_proba(self, rows: Any) -> Floats:
        """The probability of each of ``classes``, for each row. For plain KNN, its share of the vote."""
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

    # contributions(rows, label=None): each column's signed part in the prediction of each row.
    contributions = written_by("voisin.model.contributions:contributions")

    def score(self, rows: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy or the R², as scikit-learn's estimators give it."""
        from sklearn.metrics import accuracy_score, r2_score

        measure = accuracy_score if self.classes else r2_score
        return float(measure(y, self.predict(rows), sample_weight=sample_weight))

    def fit(self, *data: Any, **options: Any) -> NoReturn:
        """scikit-learn's tools for fitted models look for this method, though they never call it."""
        raise VoisinError(msg("A model cannot be fitted again. Give the new rows to vs.study."))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        return replace(self.learner.__sklearn_tags__(), input_tags=InputTags(allow_nan=True, string=True))

    def prepare(self, rows: Any) -> PreparedRows:
        """The named columns that the learner meets: derived, filled, coded and scaled as in training."""
        _, inputs, notices = self.read_noting(rows)
        names = tuple(feature.name for feature in self.recipe.features)
        return PreparedRows(names, self.recipe.matrix(inputs), inputs.row_numbers, notices)

    def neighbors(self, rows: Any, k: int = 5) -> Neighbors:
        """For each row, the ``k`` training rows that are nearest by the model's own distance."""
        search, (table, inputs, notices) = self._training_search, self.read_noting(rows)
        return search.find(RowSet.of(table, inputs, self.identifier, self.target), k, notices)

    def step(self, kind: type[SomeStep]) -> SomeStep | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def with_steps(self, *steps: Step) -> Model:
        """The same model with these steps too. Each replaces any other of its class."""
        by_class = {type(step): step for step in (*self.steps, *steps)}
        return replace(self, steps=tuple(by_class[kind] for kind in STEPS if kind in by_class))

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

    def labelled(self, table: Table) -> Table:
        """With the target and the identifier as the model writes them, if the table has their sources."""
        for name in filter(None, (self.target, self.identifier)):
            made = repeat(self.derived, table, [name])
            if made is not table and (found := made.find(name)):
                steps = [step for step in made.derived if step.name == name]
                table = table.with_column(found, made.cells[found], *steps)
        return table

    def read(self, rows: Any) -> Inputs:
        """The model's columns, typed as they were in training."""
        return read_inputs(self.table(rows), self.recipe.sources, self.derived)

    def read_noting(self, rows: Any) -> tuple[Table, Inputs, tuple[Notice, ...]]:
        """With their table, and all that the user should hear about these rows."""
        table = self.table(rows)
        inputs = read_inputs(table, self.recipe.sources, self.derived)
        return table, inputs, (*table.notices, *Gaps(self.recipe).add(inputs).notices())

    def apply(self, inputs: Inputs, proba: bool = True, coverage: float | None = None) -> Predicted:
        """Predict, in silence."""
        X = self.recipe.matrix(inputs)
        _check_finite(np.isinf(X) | (np.isnan(X) & self.recipe.plan.coding.fill), inputs)
        made = self.predict_matrix(X, proba, coverage)
        _check_finite(~np.isfinite(made.values[:, np.newaxis] if made.proba is None else made.proba), inputs)
        values = self.classes_[made.values] if self.classes else made.values
        return Predicted(values, made.proba, made.region, made.spread, X)

    def predict_matrix(self, X: Floats, proba: bool = True, coverage: float | None = None) -> Predicted:
        """The learner and then the steps, on prepared rows. A class is its position in ``classes``."""
        steps = self.steps
        if coverage is not None and self.step(Conformal) is None and self.step(Intervals) is None:
            # With no validation rows it supports no coverage, and says so.
            steps = (*steps, Conformal(np.zeros(0)))
        made = self._ask_learner(X, proba or any(step.needs_proba(coverage) for step in steps))
        return Predicted.of(made).after(steps, coverage)

    def __repr__(self) -> str:
        return f"Model({self.family}, target={self.target!r}, {len(self.columns)} columns, {self.learner!r})"

    def _ask_learner(self, X: Floats, proba: bool) -> Predictions:
        """On a cluster, each worker predicts some of the rows."""
        task = partial(_learner_predictions, self.learner, len(self.classes), proba)
        portions = parallel.portions(len(X), _FEWEST_SENT, _MOST_SENT // X.shape[1])
        if self.learner.sharded or len(portions) < 2:
            return task(X)
        return Predictions.join(parallel.spread(task, [X[slice(*portion)] for portion in portions]), axis=1)

    @cached_property
    def _training_search(self) -> RowSearch:
        return training_search(self)

    def row_name(self, row: int) -> Text:
        """Of the training row at this position."""
        assert self.training is not None
        label = self.row_labels[row] if self.row_labels else ""
        return label or Number(int(self.training.row_numbers[row]), "d")

    def _read_aloud(self, rows: Any, stacklevel: int = 3) -> Inputs:
        _, inputs, notices = self.read_noting(rows)
        for notice in notices:
            warnings.warn(str(notice), VoisinWarning, stacklevel=stacklevel)
        return inputs


def read_inputs(table: Table, sources: Sequence[Source], derived: Sequence[Derivation] = ()) -> Inputs:
    names = [source.name for source in sources]
    present, table = table.names, repeat(derived, table, names) if derived else table
    absent = [name for name in names if name not in table.cells and table.find(name) is None]
    if absent := [name for name in sources_of(derived, absent) if table.find(name) is None]:
        raise VoisinError(
            plural(
                "The model needs the column {names}, which the table lacks. The table has: {present}.",
                "The model needs the columns {names}, which the table lacks. The table has: {present}.",
                len(absent),
                names=quoted(absent),
                present=abridge(present),
            )
        )
    columns = table.columns(names, [source.type for source in sources])
    for column, source in zip(columns, sources, strict=True):
        check_zones(table, column, source.type)
    return Inputs.of(sources, columns, table.row_numbers)


def _learner_predictions(learner: Learner, n_classes: int, proba: bool, X: Floats) -> Predictions:
    if len(X):
        return learner.predictions(X, n_classes, proba)
    table = np.zeros((1, 0, n_classes)) if n_classes and proba else None
    return Predictions(np.zeros((1, 0), np.intp if n_classes else float), table)


def _check_finite(overflowed: NDArray[np.bool_], inputs: Inputs) -> None:
    if overflowed.any():
        raise VoisinError(
            msg(
                "Row {row} is so far from the training rows that its prediction overflows. Check its values.",
                row=int(inputs.row_numbers[overflowed.any(axis=1).argmax()]),
            )
        )

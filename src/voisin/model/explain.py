"""Why a model predicts as it does for one row."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from voisin.document.blocks import Block, Document, Paragraph, as_data
from voisin.document.display import Displayed, written_by
from voisin.errors import VoisinError, follows_lang
from voisin.learners.learner import Case, Learner
from voisin.learners.reasons import reasons, split_row
from voisin.locale import Language, Number, Text, msg, plural
from voisin.metrics.outcome import or_none
from voisin.model.file import load
from voisin.model.model import Model
from voisin.model.steps import Predicted, Step
from voisin.notices import Notice
from voisin.recipe.inputs import Floats, Inputs, Rows
from voisin.recipe.legend import Legend
from voisin.table.column import ColumnType, Label, level_key
from voisin.table.read.tables import read_table


@dataclass(frozen=True)
class InTraining:
    """The training rows that have the row's very values, and what plain KNN predicts without them."""

    count: int
    # Whether that is the row itself, known by its name or its number.
    itself: bool
    # None for another model, or if fewer than K rows would be left.
    prediction: Label | None = None
    share: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    # Counted from 1, as in a file.
    row_number: int
    # The row as it was given, and as the learner met it.
    cells: Mapping[str, Text]
    case: Case
    prediction: Label
    # By class, and empty for a numeric target.
    probabilities: dict[Label, float]
    # The learner's own account.
    working: Document
    # The part of each column, unless the working has it or the learner gives none.
    reasons: Sequence[Block]
    in_training: InTraining | None
    threshold: float | None = None
    # The target's cell, if the row has one.
    truth: str | None = None
    notices: tuple[Notice, ...] = ()
    # For a calibrated model: the learner's own probabilities, which ``working`` arrives at.
    uncalibrated: dict[Label, float] | None = None
    # For a target on another scale: the learner's own prediction, which ``working`` arrives at.
    on_scale: float | None = None
    # Whether the learner meets the cells as they are, so that its working needs no account of the row.
    unprepared: bool = False
    # The row's cell in the column that names rows.
    name: str | None = None
    # For plain KNN in a Model, which can be redone by hand: the Model, and the row as it read it.
    by_hand: tuple[Model, Inputs] | None = None

    document = written_by("voisin.model.report:prediction_document")

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        """What ``--json`` prints. ``working`` holds the tables of the explanation, with raw numbers."""
        names = [feature.name for feature in self.case.legend.features]
        return {
            "row": self.row_number,
            "name": self.name,
            "target": self.case.target,
            "prediction": self.prediction,
            "probabilities": self.probabilities or None,
            "uncalibrated": self.uncalibrated,
            "threshold": self.threshold,
            "truth": self.truth,
            "in_training": self.in_training and vars(self.in_training),
            "values": dict(zip(self.cells, as_data(list(self.cells.values()), "en"), strict=True)),
            "prepared": dict(zip(names, map(or_none, self.case.x.tolist()), strict=True)),
            "reasons": as_data(self.reasons, lang),
            "working": as_data(self.working.blocks, lang),
            "notices": [notice.to_dict(lang) for notice in self.notices],
        }


@follows_lang
def explain(model: Any, rows: Any, row: int = 0, *, lang: Language | None = None) -> Explanation:
    """Work through the prediction for one of ``rows``, counted from 0.

    ``model`` is a Model, the path of a saved one, a Study, or a fitted voisin estimator, which may end a
    Pipeline or be the best of a search. A Model or a Pipeline takes whatever its ``predict`` takes. An
    estimator takes a matrix, or one row of numbers.
    """
    if isinstance(model, str | os.PathLike):
        model = load(model)
    model = getattr(model, "best_estimator_", getattr(model, "model", model))
    if isinstance(model, Model):
        return _of_model(model, rows, row).in_language(lang)
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    if not isinstance(last, Learner):
        library, name = type(last).__module__.partition(".")[0], type(last).__name__
        raise VoisinError(
            msg(
                "A {kind} cannot be explained. Give study.model, or a fitted estimator of voisin's.",
                kind=("scikit-learn " if library == "sklearn" else "") + name,
            )
        )
    try:
        check_is_fitted(last)
    except NotFittedError:
        raise VoisinError(msg("The estimator is not fitted. Call its fit method first.")) from None
    names = [str(name) for name in getattr(last, "feature_names_in_", ())]
    if last is not model and len(model) > 1:
        rows = np.asarray(model[:-1].transform(rows))
        # Not every step can name its columns.
        with contextlib.suppress(AttributeError):
            names = names or model[:-1].get_feature_names_out().tolist()
    return _of_estimator(last, _matrix(rows, names, last.n_features_in_), names, row).in_language(lang)


def _of_model(model: Model, rows: Any, row: int) -> Explanation:
    table = model.table(rows)
    # A bad cell in another row is no obstacle.
    one, inputs, notices = model.read_noting(table.take([_position(row, len(table))]))
    learner, training, coding = model.learner, model.training, model.recipe.plan.scaled_coding
    predicted, cells, labelled = model.apply(inputs), inputs.cells(0), model.labelled(one)
    X = predicted.X
    training_row = None if training is None else lambda row: (model.row_name(row), training.cells(row))
    case = Case(model.legend, X[0], training_row, cells, model.target_scale, model.target)

    def written(column: str | None) -> str | None:
        found = None if column is None else labelled.find(column)
        cell = None if found is None else labelled.cells[found].to_list()[0]
        return None if cell is None or cell != cell else str(cell).strip() or None

    name, in_training, uncalibrated = written(model.identifier), None, None
    if training is not None:
        by_name = name and model.row_labels
        named = np.array(model.row_labels) == name if by_name else training.row_numbers == one.row_numbers[0]
        in_training = _in_training(learner, case, _equal_rows(training, inputs), named, model.steps)
    if case.legend.calibration is not None:
        uncalibrated = _by_class(case, learner.class_proba(X, len(model.classes)))
    return Explanation(
        int(one.row_numbers[0]),
        cells,
        case,
        predicted.values.tolist()[0],
        _by_class(case, predicted.proba),
        learner.explain(case),
        _reasons(learner, case),
        in_training,
        threshold=model.threshold,
        truth=written(model.target),
        name=name,
        notices=notices,
        uncalibrated=uncalibrated,
        on_scale=None if case.scale is None else float(learner.predict(X)[0]),
        unprepared=coding.categories == "codes" and coding.scale == "none",
        by_hand=(model, inputs) if learner.gives_votes else None,
    )


def _of_estimator(estimator: Learner, matrix: Any, names: list[str], row: int) -> Explanation:
    position = _position(row, len(matrix))
    # A Learner explains with no names of columns, and its classes numbered from 0, as in a study.
    learner, X = copy.copy(estimator), matrix[position : position + 1]
    learner.__dict__.pop("feature_names_in_", None)
    if getattr(learner, "outputs_2d_", False) or (predicted := learner.predict(X)).size > 1:
        raise VoisinError(msg("The estimator predicts several targets. Fit one for each, to explain them."))
    classes, proba = (
        (learner.classes_.tolist(), learner.predict_proba(X)) if is_classifier(learner) else ([], None)
    )
    if classes:
        learner.number_classes(classes).classes_ = np.arange(len(classes))
    names = names or [f"x{column + 1}" for column in range(X.shape[1])]
    case, in_training = Case(replace(Legend.plain(names, classes), votes=learner.gives_votes), X[0]), None
    # First, since it refuses the fits that cannot be explained.
    working = learner.explain(case)
    if learner.gives_votes and not learner.sharded:
        named = (np.arange(len(learner._fit_X)) == position) & (len(matrix) == len(learner._fit_X))
        equal = np.flatnonzero(_equal(learner._fit_X, X).all(axis=1))
        in_training = _in_training(learner, case, equal, named)
    return Explanation(
        position + 1,
        dict(zip(names, map(Number, X[0].tolist()), strict=True)),
        case,
        predicted.ravel().tolist()[0],
        _by_class(case, proba),
        working,
        _reasons(learner, case),
        in_training,
    )


def _by_class(case: Case, proba: Floats | None) -> dict[Label, float]:
    return {} if proba is None else dict(zip(case.legend.classes, proba[0].tolist(), strict=True))


def _reasons(learner: Learner, case: Case) -> list[Block]:
    if learner.keeps_rows or type(learner).contributions is Learner.contributions:
        return []
    shapley = msg(
        "A column's part is its Shapley value: what knowing that column changes in the prediction, on "
        "average over all the orders in which the columns could become known."
    )
    return [*reasons(case, split_row(learner, case)), Paragraph(shapley)]


def _equal_rows(training: Inputs, row: Inputs) -> Rows:
    """Cells are compared as they were read, since a training row's level means are not those of a new row."""
    rows = np.arange(len(training))
    # Texts are slow to compare, so they come last, when few rows are left.
    for column in np.argsort(list(map(len, training.levels)), kind="stable").tolist():
        cells, cell, levels = training.values[rows, column], row.values[0, column], training.levels[column]
        if not (row.sources[column].has_order or np.isnan(cell)):
            # Alone, the code 13008 is read as a number. Beside 06000, it was a text.
            key, codes = level_key(row.levels[column][int(cell)]), np.unique(cells[cells >= 0]).tolist()
            cell = next((code for code in codes if level_key(levels[int(code)]) == key), -1)
        rows = rows[_equal(cells, cell)]
    return rows


def _equal(first: Floats, second: Any) -> NDArray[np.bool_]:
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


def _in_training(
    learner: Any, case: Case, equal: Rows, named: NDArray[np.bool_], steps: Sequence[Step] = ()
) -> InTraining | None:
    """``named`` marks the training rows with the row's name or number."""
    itself, classes = bool(named[equal].any()), case.legend.classes
    rows = equal[named[equal]][:1] if itself else equal
    if not len(rows):
        return None
    if not learner.gives_votes or (others := learner.without(rows))._places < learner.n_neighbors:
        return InTraining(len(rows), itself)
    made = Predicted.of(others.predictions(case.x[np.newaxis], len(classes), True)).after(steps)
    value = made.values.item()
    if made.proba is None:
        return InTraining(len(rows), itself, value)
    return InTraining(len(rows), itself, classes[value], float(made.proba[0, value]))


def _position(row: Any, count: int) -> int:
    if isinstance(row, bool) or not isinstance(row, int | np.integer):
        raise VoisinError(
            msg("row is {row}. Give one whole number: a position counted from 0.", row=repr(row))
        )
    if not -count <= row < count:
        raise VoisinError(
            plural(
                "row is {row}, but there is {n} row. Give a position counted from 0.",
                "row is {row}, but there are {n} rows. Give a position counted from 0.",
                count,
                row=str(row),
            )
        )
    return int(row) % count


def _matrix(rows: Any, names: list[str], width: int) -> Any:
    """The columns of a frame, a series or a dict are matched by name, if the estimator has names."""
    if names and (hasattr(rows, "columns") or hasattr(rows, "keys")):
        columns = read_table(rows).columns(names, [ColumnType("number")] * width)
        return np.column_stack([column.values for column in columns])
    try:
        matrix = np.array(rows, np.float64, ndmin=2)
    except (TypeError, ValueError):
        matrix = np.zeros((0, 0))
    if matrix.ndim != 2 or matrix.shape[1] != width:
        raise VoisinError(
            plural(
                "The estimator needs rows of {n} number. Give a matrix with that many columns.",
                "The estimator needs rows of {n} numbers. Give a matrix with that many columns.",
                width,
            )
        )
    return matrix

"""How much each column counts: in each prediction, as a number or in words, and in the whole model."""

from __future__ import annotations

import functools
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError
from voisin.learners.contributions import split_predictions
from voisin.locale import Language, Message, Number, msg, plural, render
from voisin.model.model import Model
from voisin.model.steps import Predicted
from voisin.notices import Notice, VoisinWarning
from voisin.recipe.inputs import Floats, Inputs
from voisin.recipe.legend import in_brief
from voisin.table.column import Label
from voisin.table.labels import class_number

NEIGHBOURS_ONLY = Notice(
    "reasons-are-neighbours",
    msg(
        "Plain KNN gives no column a part of its own, so its reasons are the nearest rows that vote. "
        "For reasons by column, study the default model."
    ),
)
# A part below this share of the prediction is only rounding.
_ROUNDING = 1e-9
# A reason gives so many digits of a number, and of a change in a probability, in points.
_DIGITS, _POINT_DIGITS = 3, 2
# The rows behind the columns' shares. Shuffling takes fewer, since it predicts them again for each column.
_ROWS_FOR_DISTANCES, _ROWS_SHUFFLED = 20_000, 2_000


@dataclass(frozen=True, eq=False)
class Contributions:
    """For each row, ``base + values.sum(axis=1) + rest`` is ``prediction``."""

    columns: tuple[str, ...]
    # By row: the prediction if no column were known.
    base: Floats
    # (rows, columns): what each column's value adds.
    values: Floats
    # By row: what the neighbours add. For a model with none, it is only rounding.
    rest: Floats
    # By row: the number that is predicted, or the probability of the class in ``labels``.
    prediction: Floats
    labels: NDArray[Any] | None


class Reasons(NamedTuple):
    """Each is (rows, reasons), the strongest first. A row with fewer reasons has None as its last texts."""

    text: NDArray[np.object_]
    # None for a reason that is about the neighbours, and for a voter of plain KNN.
    column: NDArray[np.object_]
    # None for such a voter.
    contribution: NDArray[Any]

    def records(self) -> list[list[dict[str, Any]]]:
        rows = zip(*(field.tolist() for field in self), strict=True)
        return [
            [dict(zip(self._fields, one, strict=True)) for one in zip(*row, strict=True) if one[0]]
            for row in rows
        ]


def contributions(model: Model, rows: Any, label: Label | None = None) -> Contributions:
    """Each column's signed part in the prediction of each row. For classes, ``label`` chooses one."""
    if label is not None and not model.classes:
        raise VoisinError(
            msg('"{target}" is a number, so it has no classes. Leave out label.', target=model.target)
        )
    number = None if label is None else class_number(model.classes, label)
    inputs = model._read_aloud(rows, stacklevel=4)
    found = _split(model, model.apply(inputs), number)
    if model.learner.gives_votes:
        warnings.warn(str(NEIGHBOURS_ONLY), VoisinWarning, stacklevel=3)
    return found


def _split(model: Model, predicted: Predicted, number: int | None = None) -> Contributions:
    """For classes: of the class with this number, or else the positive one of two, or else the predicted."""
    X, prediction, labels = predicted.X, predicted.values, None
    chosen, known = None, np.ones(len(X), bool)
    if predicted.proba is not None:
        if number is None and len(model.classes) == 2:
            number = model.legend.positive
        numbers = np.full(len(X), number or 0)
        if number is None:
            positions = {label: position for position, label in enumerate(model.classes)}
            numbers[:] = [positions[label] for label in predicted.values.tolist()]
        prediction, labels = predicted.proba[np.arange(len(X)), numbers], model.classes_[numbers]
        known = np.isin(numbers, model.learner.classes_)
        chosen = np.searchsorted(model.learner.classes_, numbers) * known
    base, values = split_predictions(model.learner, X, model.legend, model.target_scale, chosen)
    # No column moves a class that had no training row. An old file's ŷ is no column of the table.
    base, values = np.where(known, base, prediction), values[:, : len(model.columns)]
    values[~known] = 0
    return Contributions(
        model.columns, base, values, prediction - base - values.sum(axis=1), prediction, labels
    )


def column_shares(model: Model, X: Floats, seed: int) -> dict[str, float]:
    """Shares that add up to 1, largest first, measured on the prepared rows ``X``."""
    scaled_distance = model.learner.keeps_rows and model.learner.coding().scale != "none"
    parts = _in_distances(model, X) if scaled_distance else _in_predictions(model, X, seed)
    total = sum(parts.values()) or 1
    return {name: float(parts[name] / total) for name in sorted(parts, key=lambda name: -parts[name])}


def _in_distances(model: Model, X: Floats) -> dict[str, float]:
    """Each column's part in the squared distance between two rows, on average."""
    X = X[:: 1 + len(X) // _ROWS_FOR_DISTANCES]
    variances = np.var(X / (np.abs(X).max() or 1), axis=0)
    return {name: variances[columns].sum() for name, columns in model.legend.sources().items()}


def _in_predictions(model: Model, X: Floats, seed: int) -> dict[str, float]:
    """How far the predictions move, in squares, when each column is shuffled."""
    rows = np.random.default_rng(seed).permutation(len(X))[:_ROWS_SHUFFLED]

    def predicted(shuffled: list[int]) -> Floats:
        cells = X[rows]
        cells[:, shuffled] = np.roll(cells[:, shuffled], 1, axis=0)
        made = model.predict_matrix(cells)
        return made.values if made.proba is None else made.proba

    before = predicted([])
    unit = np.abs(before).max() or 1
    return {
        name: np.square((predicted(columns) - before) / unit).sum()
        for name, columns in model.legend.sources().items()
    }


def most_reasons(model: Model) -> int:
    learner = model.learner
    return int(learner.n_neighbors) if learner.gives_votes else len(model.columns) + learner.keeps_rows


def strongest(
    model: Model, inputs: Inputs, predicted: Predicted, count: int, lang: Language | None
) -> Reasons:
    """For each row, at most so many reasons, from the largest part down."""
    # A sharded model goes on, to be refused.
    if model.learner.gives_votes and not model.learner.sharded:
        return _voters(model, predicted.X, count, lang)
    found = _split(model, predicted)
    parts = np.column_stack([found.values, found.rest * model.learner.keeps_rows])
    order = np.argsort(-np.abs(parts), axis=1, kind="stable")[:, :count]
    parts = np.take_along_axis(parts, order, axis=1)
    parts[np.abs(parts) <= _ROUNDING * np.abs(found.prediction)[:, np.newaxis]] = 0
    # NaN is not equal to itself, so it would never be found in a cache.
    cells = np.pad(np.nan_to_num(inputs.values, nan=np.inf), [(0, 0), (0, 1)])
    names, digits = [*model.columns, None], _POINT_DIGITS if model.classes else _DIGITS

    @functools.cache
    def cause(column: int, cell: float) -> str:
        if names[column] is None:
            return render(msg("The neighbours' correction"), lang)
        value = inputs.sources[column].show(np.nan if cell == np.inf else cell, inputs.levels[column])
        return f"{names[column]} = {render(in_brief(value), lang)}"

    @functools.cache
    def effect(label: Label | None, rounded: str) -> str:
        return render(_effect(model.target, label, float(rounded)), lang)

    def text(column: int, cell: float, label: Label | None, part: float) -> str | None:
        return f"{cause(column, cell)} {effect(label, f'{part:.{digits}g}')}" if part else None

    labels: Any = None if found.labels is None else found.labels[:, np.newaxis]
    texts: Any = np.frompyfunc(text, 4, 1)(order, np.take_along_axis(cells, order, axis=1), labels, parts)
    return Reasons(texts, np.array(names, object)[order], parts)


def _effect(target: str, label: Label | None, part: float) -> Message:
    if label is None:
        amount = Number(abs(part), ",.12g")
        if part > 0:
            return msg("raises {target} by {amount}", target=target, amount=amount)
        return msg("lowers {target} by {amount}", target=target, amount=amount)
    points = round(100 * abs(part), 12)
    # Below 2, French takes the singular, as it does for 0. English takes it only for 1.
    n, values = 1 if points == 1 else 2 * (points >= 2), {"label": str(label), "points": Number(points)}
    if part > 0:
        return plural(
            'raises the probability of "{label}" by {points} point',
            'raises the probability of "{label}" by {points} points',
            n,
            **values,
        )
    return plural(
        'lowers the probability of "{label}" by {points} point',
        'lowers the probability of "{label}" by {points} points',
        n,
        **values,
    )


def _voters(model: Model, X: Floats, count: int, lang: Language | None) -> Reasons:
    distances, rows = model.learner.kneighbors(X, count)
    targets = model.learner.training_targets()

    @functools.cache
    def reason(row: int) -> str:
        value = targets[row].item()
        if model.target_scale is not None:
            value = float(model.target_scale.backward(value))
        text = msg(
            "Near training row {row}, where {target} = {value}",
            row=model.row_name(row),
            target=model.target,
            value=str(model.classes[value]) if model.classes else in_brief(Number(value)),
        )
        return render(text, lang)

    voting = (distances == 0) | (distances[:, :1] > 0) | (not model.learner.equal_rows_vote_alone)
    texts, nothing = np.frompyfunc(reason, 1, 1)(rows), np.full(rows.shape, None)
    return Reasons(np.where(voting, texts, nothing), nothing, nothing)

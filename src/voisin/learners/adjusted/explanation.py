"""One prediction of adjusted neighbours: what moves it, the most similar rows, and then the arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin.document.blocks import Blocks, Document, Grid, Paragraph, Section, sentences
from voisin.document.text import in_full
from voisin.learners.adjusted.estimators import AdjustedNeighbors
from voisin.learners.adjusted.reasons import ByNeighbour, by_neighbour, distance_shares
from voisin.learners.adjusted.report import SOURCES
from voisin.learners.adjusted.target import CodedTarget
from voisin.learners.decision import decide, threshold_outcome
from voisin.learners.learner import Case
from voisin.learners.reasons import RowParts, common_decimals, reasons, split_row
from voisin.locale import Number, Text, msg, plural
from voisin.recipe.inputs import Floats, Rows

# What a reader can take in: the rows and columns of the table of similar rows.
_SIMILAR, _COLUMNS = 5, 10
# The neighbours whose arithmetic is written line by line.
_WORKED = 15
# The trend does most of the work if the neighbours move the prediction this many times less than the columns.
_DOMINANCE = 4


@dataclass(frozen=True, eq=False)
class _UserTerms:
    """Answers as the user reads them: a number in its own units, or the share of the predicted class."""

    target: CodedTarget
    # The predicted class among the learner's, and its name.
    position: int
    label: str
    prediction: float
    # The format of every figure.
    spec: str

    def change(self, answers: Floats) -> Any:
        if self.target.n_classes == 2:
            return answers[..., 0] * (1 if self.position else -1)
        return self.target.unit * answers[..., self.position]

    def level(self, answers: Floats) -> Any:
        return self.change(answers) + (
            1 - self.position if self.target.n_classes == 2 else self.target.centre
        )

    def show(self, value: float, sign: str = "") -> Number:
        return Number(float(value), f"{sign}z{self.spec}")


def explain(learner: AdjustedNeighbors, case: Case) -> Document:
    model, legend = learner._predictor, case.legend
    made, target = model.predict(case.x[np.newaxis], proba=True), model.target
    outcome: list[Paragraph] = []
    if made.proba is None:
        prediction = made.values[0, 0]
        terms = _UserTerms(
            target, 0, legend.target, prediction, common_decimals([prediction, target.centre, target.unit])
        )
    else:
        proba = made.proba[0, 0]
        position, outcome = int(decide(proba, legend)), threshold_outcome(proba, legend)
        terms = _UserTerms(target, position, _class_name(learner, case, position), proba[position], ".1%")
    near = by_neighbour(model, case.x)
    row, shares = split_row(learner, case), distance_shares(model, learner._fit_X)
    # A column is worth showing if it moves this prediction, or if it makes rows alike.
    moves = np.abs(row.parts) / (np.abs(row.parts).sum() or 1)
    worth = moves + [shares[columns].sum() for columns in legend.sources().values()]
    return Document(
        learner.title,
        [
            Section(msg("What raises or lowers it"), _reasons(case, terms, row, near, model.mix.plain)),
            Section(msg("The most similar rows"), _similar(learner, case, terms, near, worth)),
            Section(msg("The arithmetic"), [_arithmetic(case, terms, near), outcome]),
        ],
    )


def _reasons(case: Case, terms: _UserTerms, row: RowParts, near: ByNeighbour, plain: float) -> Blocks:
    changes, last = row.parts, [] if terms.target.n_classes else _last_step(terms, near)
    if case.scale is not None:
        last = [(name, row.end - case.scale(terms.prediction - change)) for name, change in last]
        terms = replace(terms, spec=common_decimals(row.end))
    theirs = row.end - row.start - changes.sum() - sum(change for _, change in last)
    blocks = reasons(case, row, [(msg("The similar rows"), theirs), *last])
    if not changes.any():
        # A part of 0 for each column would suggest that none matters, but they chose the similar rows.
        grid = blocks[1]
        assert isinstance(grid, Grid)
        rows = [grid.rows[0], *grid.rows[-2 - len(last) :]]
        return [
            msg("No trend moves this prediction, so it comes from the similar rows."),
            replace(grid, rows=rows, marked=frozenset({(len(rows) - 1, 2)})),
        ]
    if near.weights.sum() < 0.5 or (plain < 0.5 and _DOMINANCE * abs(theirs) < np.abs(changes).sum()):
        most = msg(
            "The trend does most of the work here. It gives the columns' parts above, and the similar rows "
            "only correct it by {change}.",
            change=terms.show(theirs, "+"),
        )
        return [blocks, most]
    return blocks


def _last_step(terms: _UserTerms, near: ByNeighbour) -> list[tuple[Text, float]]:
    """What turns the weighted sum into the prediction, if anything does."""
    change = terms.prediction - terms.level(near.total)
    if terms.target.n_classes:
        return [(msg("Calibration"), change)]
    return [(msg("Kept within the training range"), change)] if abs(change) > 1e-9 * terms.target.unit else []


def _similar(
    learner: AdjustedNeighbors, case: Case, terms: _UserTerms, near: ByNeighbour, worth: Floats
) -> Blocks:
    if not near.rows:
        return msg("Too many training rows are equally near for any of them to count as a neighbour.")
    sources, shown = case.legend.sources(), slice(_SIMILAR)
    theirs = [
        case.training_row(int(rows[0]))[1]
        if case.training_row
        else Case(case.legend, learner._fit_X[rows[0]]).cells()
        for rows in near.rows[shown]
    ]
    names = np.array([*sources], object)[np.argsort(-worth, kind="stable")[:_COLUMNS]].tolist()
    lines: list[Sequence[Text]] = [
        [name, *(in_full(row[name]) for row in (case.cells(), *theirs))] for name in names
    ]
    lines.append([case.target, "?", *(_answer(learner, case, terms, rows) for rows in near.rows[shown])])
    if adjusted := bool(near.adjustments.any()):
        changes, spec = terms.change(near.adjustments[shown]), terms.spec
        if case.scale is not None:
            levels = terms.level(near.answers[shown])
            changes = case.scale.backward(levels + changes) - case.scale.backward(levels)
            spec = common_decimals(case.scale(terms.prediction))
        lines.append([msg("Adjustment"), "", *(Number(change, f"+z{spec}") for change in changes.tolist())])
    lines.append([msg("Weight"), "", *(Number(weight, ".1%") for weight in near.weights[shown].tolist())])
    header = ["", msg("This row"), *(_name(case, rows) for rows in near.rows[shown])]
    caption = msg("The training rows most like this one")
    if len(names) < len(sources):
        caption = plural(
            "{caption}, in the column that matters most",
            "{caption}, in the {n} columns that matter most",
            len(names),
            caption=caption,
        )
    notes = sentences(
        adjusted
        and msg("An adjustment is what the trend adds to a row's answer for its differences from this row."),
        plural(
            "The one neighbour has {weight:.1%} of the weight.",
            "The {n} neighbours together have {weight:.1%} of the weight.",
            len(near.rows),
            weight=float(near.weights.sum()),
        ),
        bool(near.distances[0] == 0)
        and msg("The first is at distance 0. If it is this very row, the model has seen the answer."),
    )
    return [Grid(header, lines, caption, [(len(names), column) for column in range(len(header))]), notes]


def _arithmetic(case: Case, terms: _UserTerms, near: ByNeighbour) -> Blocks:
    answers, adjustments = terms.level(near.answers), terms.change(near.adjustments)
    parts, show = near.weights * (answers + adjustments), terms.show
    order = np.argsort(-np.abs(near.weights), kind="stable")
    rows: list[list[Text]] = [
        [
            _name(case, near.rows[i]),
            Number(near.distances[i], ".3g"),
            show(answers[i]),
            show(adjustments[i], "+"),
            Number(near.weights[i], ".2%"),
            show(parts[i]),
        ]
        for i in np.sort(order[:_WORKED])
    ]
    if len(rest := order[_WORKED:]):
        name = plural("{n} other neighbour", "{n} other neighbours", len(rest))
        rows.append([name, "", "", "", Number(near.weights[rest].sum(), ".2%"), show(parts[rest].sum())])
    for source, weight, answer in zip(
        SOURCES, near.other_weights, terms.level(near.other_answers), strict=False
    ):
        if weight:
            rows.append([source, "", show(answer), "", Number(weight, ".2%"), show(weight * answer)])
    rows += [[name, "", "", "", "", show(change, "+")] for name, change in _last_step(terms, near)]
    rows.append([msg("Prediction"), "", "", "", Number(1.0, ".2%"), show(terms.prediction)])
    header = [msg("Row"), msg("Distance"), msg("Answer"), msg("Adjustment"), msg("Weight"), msg("Part")]
    classes = terms.target.n_classes
    method = sentences(
        msg("Each part is weight × (answer + adjustment), and the parts add up to the prediction."),
        case.scale is not None
        and msg("The figures of this section are values of {scale}.", scale=case.legend.target),
        classes and msg('An answer is 100% for "{label}", and 0% for any other class.', label=terms.label),
        classes and msg("Calibration then corrects the sum, by how often such sums came true in training."),
        msg(
            "Near rows weigh more, and rows that repeat one another share their weight. A small weight "
            "can be negative, which lets the prediction follow a slope."
        ),
    )
    return [method, Grid(header, rows, marked=[(len(rows) - 1, 0), (len(rows) - 1, len(header) - 1)])]


def _name(case: Case, rows: Rows) -> Text:
    first = case.training_row(int(rows[0]))[0] if case.training_row else Number(int(rows[0]) + 1, "d")
    if len(rows) == 1:
        return first
    return plural("{row} and {n} equal row", "{row} and {n} equal rows", len(rows) - 1, row=first)


def _answer(learner: AdjustedNeighbors, case: Case, terms: _UserTerms, rows: Rows) -> Text:
    """As written if the rows agree, and else their mean."""
    y = terms.target.y[rows]
    if case.scale is not None:
        # Twelve digits hide the rounding of the way there and back.
        y = np.array([float(f"{value:.12g}") for value in case.scale.backward(y)])
    if (y == y[0]).all():
        return (
            _class_name(learner, case, int(y[0])) if terms.target.n_classes else in_full(Number(float(y[0])))
        )
    if not terms.target.n_classes:
        return msg("mean {value}", value=Number(float(y.mean())))
    count = int((y == terms.position).sum())
    return msg("{label} in {count} of {total}", label=terms.label, count=count, total=len(y))


def _class_name(learner: AdjustedNeighbors, case: Case, position: int) -> str:
    """A study's learner may know fewer classes than the study."""
    classes = case.legend.classes
    return str(classes[position if len(classes) == len(learner.classes_) else learner.classes_[position]])

"""Boosted trees in words: their section of a report, and one prediction worked through."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Bars, Chart, Line, Rule
from voisin.document.text import capitalised
from voisin.learners.boosting.ensemble import in_probabilities, probabilities
from voisin.learners.boosting.estimators import Boosting
from voisin.learners.decision import decide, ranked, threshold_outcome, threshold_rule
from voisin.learners.learner import Case, Evidence
from voisin.learners.reasons import common_decimals, reasons
from voisin.locale import Number, Text, msg
from voisin.recipe.legend import Legend

_MOST_COLUMNS, _MOST_CLASSES, _CURVE_POINTS = 20, 10, 300


def describe(learner: Boosting, evidence: Evidence | None = None) -> Document:
    names = getattr(learner, "feature_names_in_", [f"x{j}" for j in range(learner.n_features_in_)])
    legend, sizes = evidence.legend if evidence else Legend.plain(list(names)), learner.trees_.leaves.sizes
    facts: list[tuple[Text, Text]] = [
        (capitalised(learner.labels["max_iter"]), Number(learner.n_iter_)),
        (msg("Trees"), Number(len(sizes))),
        (msg("Mean leaves in a tree"), Number(sizes.mean(), ",.1f")),
        (capitalised(learner.labels["learning_rate"]), Number(learner.learning_rate)),
    ]
    idea = msg(
        "The model starts with one prediction for every row. Each small tree then learns from the errors "
        "that remain, and a share of its correction, the learning rate, is added."
    )
    blocks: list[Block] = [Paragraph(idea), Facts(facts), *threshold_rule(legend), *_stopping(learner)]
    return Document(capitalised(learner.title), [*blocks, *_gains(learner.trees_.gains(), legend)])


def _stopping(learner: Boosting) -> list[Block]:
    errors = learner.validation_errors_
    if len(errors) < 2:
        return []
    shown = np.unique(np.linspace(0, len(errors) - 1, _CURVE_POINTS).round().astype(int))
    caption = msg(
        "Some training rows were held out, and the model keeps the rounds that predicted them best."
    )
    axes = (
        Axis(capitalised(learner.labels["max_iter"]), whole=True),
        Axis(msg("Brier score") if is_classifier(learner) else msg("RMSE")),
    )
    layers = Line(shown + 1, errors[shown], markers=False), Rule(x=learner.n_iter_, label=msg("rounds kept"))
    return [Chart(msg("Held-out error by round"), *axes, layers, caption=caption)]


def _gains(gains: NDArray[np.float64], legend: Legend) -> list[Block]:
    shares = {name: gains[columns].sum() for name, columns in legend.sources().items()}
    names = sorted(filter(shares.get, shares), key=lambda name: -shares[name])[:_MOST_COLUMNS]
    if not names:
        return [Paragraph(msg("No tree found a split, so every row gets the same prediction."))]
    text = msg(
        "Each split lowers the error on the training rows. These are the columns' shares of that fall. "
        "A column with many values gets some share even if it is noise."
    )
    what, values = msg("Share of the gain"), [shares[name] for name in names]
    axes = Axis(what, percent=True), Axis(categories=names)
    chart = Chart(msg("What each column's splits gained"), *axes, [Bars(np.arange(len(names)), values)])
    grid = Grid([msg("Column"), what], [[name, Number(shares[name], ".1%")] for name in names])
    return [Section(msg("The columns that the trees use"), [Paragraph(text), chart, grid])]


def explain(learner: Boosting, case: Case) -> Document:
    row, trees = np.array(case.x, np.float64).reshape(1, -1), learner.trees_
    (mean, (parts,)), (scores,) = trees.contributions(row), trees.scores(row)
    shapley = msg(
        "A column's part is its Shapley value: what knowing that column changes in the prediction, on "
        "average over all the orders in which the columns could become known."
    )
    if not is_classifier(learner):
        opening, working = (
            reasons(case, mean[0], parts[:, 0], scores[0]),
            [_sum(learner, msg("Prediction"), scores[0])],
        )
    elif len(learner.classes_) == 1:
        return Document(learner.title, [Paragraph(msg("Every training row has the same class."))])
    else:
        legend, proba = case.legend, probabilities(scores)
        known = range(len(proba)) if len(legend.classes) == len(proba) else learner.classes_
        classes, winner = [str(legend.classes[number]) for number in known], int(decide(proba, legend))
        start, moves = in_probabilities(mean, parts)
        opening = reasons(case, start[winner], moves[:, winner], proba[winner], classes[winner])
        working = [*_from_scores(learner, scores, classes, legend), *threshold_outcome(proba, legend)]
    sections = [
        Section(msg("The part of each column"), opening),
        Section(msg("The sum of the trees"), [*working, Paragraph(shapley)]),
    ]
    return Document(capitalised(learner.title), sections)


def _sum(learner: Boosting, name: Text, score: float) -> Block:
    start = learner.trees_.base[0]
    spec = common_decimals([start, score])
    general = msg(
        "start + the sum of the row's leaves in {trees} trees", trees=len(learner.trees_.leaves.sizes)
    )
    terms = joined([Number(start, spec), Number(abs(score - start), spec)], " − " if score < start else " + ")
    return Formula(name, [general, terms, Number(score, spec)])


def _from_scores(
    learner: Boosting, scores: NDArray[np.float64], classes: list[str], legend: Legend
) -> list[Block]:
    proba = probabilities(scores)
    if len(classes) == 2:
        steps: list[Text] = [msg("1 / (1 + exp(−score))"), Number(proba[1], ".1%")]
        return [
            _sum(learner, msg("Score"), scores[0]),
            Formula(msg("Probability of {label}", label=classes[1]), steps),
        ]
    rows: list[list[Text]] = [
        [
            classes[k],
            *(Number(x, "z.3f") for x in (start, scores[k] - start, scores[k])),
            Number(proba[k], ".1%"),
        ]
        for k in ranked(proba, legend)[:_MOST_CLASSES]
        for start in [learner.trees_.base[k]]
    ]
    header = [msg("Class"), msg("Start"), msg("Sum of the leaves"), msg("Score"), msg("Probability")]
    rule = msg("A class's probability is exp(score), divided by the sum of exp(score) over all the classes.")
    return [Grid(header, rows, marked=frozenset({(0, 4)})), Paragraph(rule)]

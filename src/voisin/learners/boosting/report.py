"""Boosted trees in words: their section of a report, and one prediction worked through."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, joined
from voisin.document.charts import Axis, Chart, Line, Rule
from voisin.document.text import capitalised
from voisin.learners.boosting.ensemble import probabilities
from voisin.learners.boosting.estimators import Boosting
from voisin.learners.decision import ranked, threshold_outcome, threshold_rule
from voisin.learners.learner import Case, Evidence
from voisin.learners.reasons import common_decimals
from voisin.locale import Number, Text, msg, plural
from voisin.recipe.legend import Legend

_MOST_CLASSES, _CURVE_POINTS = 10, 300


def describe(learner: Boosting, evidence: Evidence | None = None) -> Document:
    legend, sizes = evidence.legend if evidence else learner._legend(), learner.trees_.leaves.sizes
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
    if sizes.max() == 1:
        blocks.append(Paragraph(msg("No tree found a split, so every row gets the same prediction.")))
    return Document(capitalised(learner.title), blocks)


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


def explain(learner: Boosting, case: Case) -> Document:
    scores = learner.trees_.scores(np.array(case.x, np.float64).reshape(1, -1))[0]
    if not is_classifier(learner):
        working = [_sum(learner, msg("Prediction"), scores[0])]
    elif len(learner.classes_) == 1:
        return Document(learner.title, [Paragraph(msg("Every training row has the same class."))])
    else:
        legend, proba = case.legend, probabilities(scores)
        classes = learner._class_names(legend)
        working = [*_from_scores(learner, scores, classes, legend), *threshold_outcome(proba, legend)]
    return Document(msg("The sum of the trees"), working)


def _sum(learner: Boosting, name: Text, score: float) -> Block:
    start = learner.trees_.base[0]
    spec = common_decimals([start, score])
    general = plural(
        "start + the row's leaf in {n} tree",
        "start + the sum of the row's leaves in {n} trees",
        len(learner.trees_.leaves.sizes),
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

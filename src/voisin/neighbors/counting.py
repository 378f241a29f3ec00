"""A Tally in words: its ties, its sums and its outcome, and what another K would give."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from voisin.decision import decide, ranked, threshold_line, threshold_outcome
from voisin.document.blocks import Block, Formula, Grid, Paragraph, joined
from voisin.document.charts import Axis, Chart, Layer, Line, Rule, renumbered
from voisin.learner import Case
from voisin.legend import Legend
from voisin.locale import Number, Text, msg, plural
from voisin.neighbors.electorate import MASS, MOMENT, Floats
from voisin.neighbors.tally import Tally

if TYPE_CHECKING:
    from voisin.neighbors.learner import NeighborLearner

INVERSE_WEIGHTS = ("distance", "inverse_square")

_TERMS_WRITTEN = 8
_CLASSES_FOLLOWED = 4
_KS_DRAWN = 50
_KS_LISTED = (1, 2, 3, 4, 5, 7, 9, 15, 25)
_SETTLEMENTS = {
    "favourite": msg("it is the class named to win ties"),
    "nearest": msg("of the tied classes, it has the nearest neighbour"),
    "largest": msg("the tied classes are equally near, and it has most training rows"),
    "first": msg("the tied classes are equally near and equally large, and it sorts first"),
}


def votes_of(tally: Tally) -> Floats:
    """Each row's vote, before any weight of its class."""
    return tally.weights * tally.row_weights * np.where(tally.tied, tally.tie_share, 1)


def tie_notes(learner: NeighborLearner, tally: Tally) -> list[Paragraph]:
    notes, tied = [], int(tally.tied.sum())
    if tied > 1 and (tally.tie_share < 1 or len(tally.rows) > learner.n_neighbors):
        rule = msg("Each of them has a full vote, so {count} rows vote.", count=len(tally.rows))
        if learner.ties == "share":
            rule = msg(
                "They share what is left of K equally: {share} of a place each.", share=tally.tie_share
            )
        tie = msg(
            "A tie: {count} rows are at the K-th distance, {distance}.",
            count=tied,
            distance=tally.distances[-1],
        )
        notes.append(joined([tie, rule], " "))
    if identical := int((tally.distances == 0).sum()):
        notes.append(
            plural(
                "{n} training row is at distance 0. If it is this very row, the model has seen the answer.",
                "{n} training rows are at distance 0. If this row is one, the model has seen the answer.",
                identical,
            )
        )
        if learner.weights in INVERSE_WEIGHTS:
            notes.append(
                msg("An inverse weight is infinite there, so only rows at distance 0 vote, equally.")
            )
    return [Paragraph(note) for note in notes]


def count(learner: NeighborLearner, tally: Tally, legend: Legend) -> list[Block]:
    if legend.classes:
        return _class_votes(tally, _class_names(learner, legend), legend)
    if len(tally.rows) == 1:
        return [
            Paragraph(msg("One row votes, so its target is the prediction: {value}.", value=tally.prediction))
        ]
    if len(tally.totals):
        return _mean(tally)
    median = msg(
        "The prediction is the median of the neighbours' targets, each counted by its vote: {value}.",
        value=tally.prediction,
    )
    return [Paragraph(median)]


def _class_names(learner: NeighborLearner, legend: Legend) -> list[str]:
    return [str(legend.classes[number]) for number in learner.classes_]


def _class_votes(tally: Tally, names: list[str], legend: Legend) -> list[Block]:
    winner, weighted = int(tally.prediction), (tally.class_weights != 1).any()
    order = [i for i in ranked(tally.shares, legend) if len(names) <= 2 or tally.totals[i] > 0]
    rows: list[list[Text]] = [
        [
            names[i],
            Number(tally.totals[i]),
            *[Number(tally.class_weights[i])] * int(weighted),
            Number(tally.shares[i], ".1%"),
        ]
        for i in order
    ]
    header = [msg("Class"), msg("Votes"), *[msg("Class weight")] * int(weighted), msg("Share of the vote")]
    outcome = msg(
        '"{label}" wins, with {share:.1%} of the vote.', label=names[winner], share=tally.shares[winner]
    )
    if tally.settled_by != "majority":
        outcome = msg(
            'The vote is tied. "{label}" wins, because {reason}.',
            label=names[winner],
            reason=_SETTLEMENTS[tally.settled_by],
        )
    return [
        Grid(header, rows, marked=frozenset((0, column) for column in range(len(header)))),
        *(threshold_outcome(tally.shares, legend) or [Paragraph(outcome)]),
    ]


def _mean(tally: Tally) -> list[Block]:
    votes, steps = votes_of(tally), []
    mass = Number(tally.totals[MASS])
    if len(votes) <= _TERMS_WRITTEN:
        terms = [
            Number(value) if vote == 1 else joined([Number(vote), Number(value)], " × ")
            for vote, value in zip(votes, tally.values, strict=True)
        ]
        steps.append(joined(["(", joined(terms, " + "), ") / ", mass]))
    steps.append(joined([Number(tally.totals[MOMENT]), mass], " / "))
    lead = msg("The prediction is the mean of the neighbours' targets, each counted by its vote.")
    return [Paragraph(lead), Formula(msg("prediction"), [*steps, Number(tally.prediction)])]


def by_k(learner: NeighborLearner, case: Case) -> list[Block]:
    chosen = learner.n_neighbors
    largest = int(min(learner._places, max(_KS_LISTED[-1], 2 * chosen)))
    listed = sorted({k for k in _KS_LISTED if k <= largest} | {chosen, largest})
    ks = sorted({*np.linspace(1, largest, _KS_DRAWN).round().astype(int).tolist(), *listed})
    made = learner.predict_by_k(case.x[np.newaxis], ks)
    values, at = made.values[:, 0], [ks.index(k) for k in listed]
    layers: list[Layer] = [Rule(x=chosen, label=msg("K = {k}", k=chosen))]
    header, groups = [msg("K"), msg("Prediction")], list[Text]()
    if made.shares is None:
        rows: list[list[Text]] = [[Number(ks[i]), Number(values[i])] for i in at]
        layers.append(Line(ks, values, markers=True))
        up = Axis(case.legend.target)
    else:
        shares, names = made.shares[:, 0], _class_names(learner, case.legend)
        values = decide(shares, case.legend)
        header.append(msg("Share of the vote"))
        rows = [[Number(ks[i]), names[values[i]], Number(shares[i, values[i]], ".1%")] for i in at]
        leading = np.argsort(-shares.max(axis=0), kind="stable")[:_CLASSES_FOLLOWED]
        leading = leading[shares[:, leading].any(axis=0)]
        groups, group_of = renumbered(
            [str(label) for label in case.legend.classes], learner.classes_[leading]
        )
        layers += [Line(ks, shares[:, i], group=group_of[learner.classes_[i]], markers=True) for i in leading]
        layers += threshold_line(case.legend)
        up = Axis(header[-1], percent=True)
    marked = frozenset((listed.index(chosen), column) for column in range(len(header)))
    chart = Chart(
        msg("The prediction by K"), Axis(msg("K"), whole=True), up, layers, groups, case.legend.target
    )
    return [Grid(header, rows, marked=marked), chart]

"""One KNN prediction, worked through. Distances, weights and sums are read from the vote that predicts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Bars, Chart
from voisin.document.text import in_full
from voisin.learner import Case
from voisin.locale import Number, Text, msg, plural
from voisin.neighbors.contributions import column_terms
from voisin.neighbors.counting import INVERSE_WEIGHTS, by_k, count, tie_notes, votes_of
from voisin.neighbors.describing import settings
from voisin.neighbors.electorate import Floats
from voisin.neighbors.surroundings import Nearby, surroundings
from voisin.neighbors.tally import Tally
from voisin.recipe.trend_note import trend_note

if TYPE_CHECKING:
    from voisin.neighbors.learner import NeighborLearner

_LISTED = 200
_ON_SCREEN = 20
_RUNNERS_UP = 2
_COLUMNS_SHOWN = 12
_TERMS_WRITTEN = 6
# A tie can bring in any number of rows. The shares of the columns are taken over this many.
_MOST_SUMMED = 2000


def explain(learner: NeighborLearner, case: Case) -> Document:
    tally = learner.tally(case.x)
    alone = tally.distances[0] == 0 and learner.weights in INVERSE_WEIGHTS
    if alone:
        tally = tally.nearest(int((tally.distances == 0).sum()))
    nearby = _nearby(learner, case, tally)
    shares = _column_shares(learner, case, tally)
    makings = _worked(learner, case, nearby)
    if not (alone and makings):
        makings += _share_blocks(shares, case)
    neighbours: list[Block] = [
        Facts(settings(learner)),
        _neighbour_table(learner, case, tally, nearby),
        *tie_notes(learner, tally),
        _value_table(case, nearby, shares),
        surroundings(nearby, case),
    ]
    return Document(
        learner.title,
        [
            Section(msg("The neighbours"), neighbours),
            Section(msg("What makes the distance"), makings),
            Section(msg("The tally"), count(learner, tally, case.legend)),
            *(
                _without(learner, case, tally)
                if alone
                else [Section(msg("With another K"), by_k(learner, case))]
            ),
        ],
    )


def _without(learner: NeighborLearner, case: Case, identical: Tally) -> list[Section]:
    """Rows that vote alone do so at any K. It says more to show what the others would predict."""
    others = learner.without(identical.rows)
    if others._places < learner.n_neighbors:
        return []
    return [Section(msg("Without the rows at distance 0"), by_k(others, case))]


def _nearby(learner: NeighborLearner, case: Case, tally: Tally) -> Nearby:
    """The voters, as many as are listed, and then some rows that came next."""
    rows, distances = tally.rows[:_LISTED], tally.distances[:_LISTED]
    voters = len(rows)
    if voters < _LISTED:
        depth = min(learner.n_samples_fit_, _LISTED, 2 * voters + 10)
        further, others = (found[0] for found in learner.kneighbors(case.x[np.newaxis], depth))
        beyond = (further > distances[-1]) & ~np.isin(others, rows)
        rows, distances = np.append(rows, others[beyond]), np.append(distances, further[beyond])
    names = [
        case.training_row(row)[0] if case.training_row else Number(row + 1, "d") for row in rows.tolist()
    ]
    X = np.asarray(learner._fit_X[rows], np.float64)
    return Nearby(rows, names, X, distances, learner.training_targets()[rows], voters)


def _listed(nearby: Nearby) -> range:
    return range(min(len(nearby.rows), nearby.voters + _RUNNERS_UP, _LISTED))


def _neighbour_table(learner: NeighborLearner, case: Case, tally: Tally, nearby: Nearby) -> Grid:
    listed, classes, votes = _listed(nearby), case.legend.classes, votes_of(tally)

    def of_voters(values: Floats) -> list[Text]:
        return [Number(values[i]) if i < nearby.voters else "" for i in listed]

    columns: list[tuple[Text, list[Text]]] = [
        (msg("Row"), [nearby.names[i] for i in listed]),
        (msg("Distance"), [Number(nearby.distances[i]) for i in listed]),
    ]
    if learner._index.metric.name == "euclidean" and nearby.distances[-1] < 1e150:
        columns.append((msg("Squared"), [Number(nearby.distances[i] ** 2) for i in listed]))
    targets = nearby.values.tolist()
    columns.append(
        (case.legend.target, [str(classes[targets[i]]) if classes else Number(targets[i]) for i in listed])
    )
    columns.append((msg("Weight"), of_voters(tally.weights)))
    if (tally.row_weights != 1).any():
        columns.append((msg("Row weight"), of_voters(tally.row_weights)))
    if tally.tie_share != 1:
        columns.append((msg("Share of a place"), of_voters(np.where(tally.tied, tally.tie_share, 1))))
    columns.append((msg("Vote"), [Number(votes[i] if i < nearby.voters else 0) for i in listed]))
    caption = msg("The rows that vote, nearest first")
    if len(tally.rows) > _LISTED:
        caption = msg(
            "The nearest {shown} of the {count} rows that vote", shown=_LISTED, count=len(tally.rows)
        )
    elif len(listed) > nearby.voters:
        caption = msg("The rows that vote, nearest first, and those that come next")
    header, cells = zip(*columns, strict=True)
    return Grid(header, list(zip(*cells, strict=True)), caption, on_screen=_ON_SCREEN)


def _value_table(case: Case, nearby: Nearby, shares: Mapping[str, float]) -> Grid:
    features = case.legend.features
    sources = {name: at for name, at in case.legend.sources().items() if features[at[0]].kind != "trend"}
    kept = [name for name in shares if name in sources][:_COLUMNS_SHOWN]
    names = [name for name in sources if name in kept]
    rows = []
    for i in _listed(nearby):
        if case.training_row is not None:
            cells = case.training_row(int(nearby.rows[i]))[1]
        else:
            cells = {name: features[sources[name][0]].show(nearby.X[i, sources[name][0]]) for name in names}
        rows.append([nearby.names[i], *(in_full(cells[name]) for name in names)])
    caption = msg("Their values")
    if len(names) < len(sources):
        caption = msg("Their values in the {count} columns that make most of the distance", count=len(names))
    return Grid([msg("Row"), *names], rows, caption, on_screen=_ON_SCREEN)


def _column_shares(learner: NeighborLearner, case: Case, tally: Tally) -> dict[str, float]:
    """By table column, largest first. All are 0 if every neighbour equals the row."""
    terms = column_terms(learner._index.metric, learner._fit_X, tally.rows[:_MOST_SUMMED], case.x).sum(axis=0)
    shares = {name: float(terms[at].sum() / (terms.sum() or 1)) for name, at in case.legend.sources().items()}
    return dict(sorted(shares.items(), key=lambda entry: -entry[1]))


def _worked(learner: NeighborLearner, case: Case, nearby: Nearby) -> list[Block]:
    """The distance to the nearest row that differs, written out, if that is short."""
    metric, position = learner._index.metric, int(np.argmax(nearby.distances > 0))
    differing = np.flatnonzero(nearby.X[position] != case.x)
    if (
        metric.name not in ("euclidean", "manhattan")
        or metric.weights
        or not 0 < len(differing) <= _TERMS_WRITTEN
    ):
        return []
    squared, terms = metric.name == "euclidean", []
    for own, other in zip(case.x[differing], nearby.X[position, differing], strict=True):
        first = joined(["−", Number(-own)]) if own < 0 else Number(own)
        gap = joined([first, Number(abs(other))], " − " if other >= 0 else " + ")
        terms.append(joined(["(", gap, ")²"] if squared else ["|", gap, "|"]))
    total, distance = joined(terms, " + "), nearby.distances[position]
    steps = [joined(["√(", total, ")"]), joined(["√", Number(distance * distance)])] if squared else [total]
    lead = msg(
        "The distance to row {row}, from the prepared values. Columns that are equal add nothing.",
        row=nearby.names[position],
    )
    return [Paragraph(lead), Formula("d", [*steps, Number(distance)])]


def _share_blocks(shares: Mapping[str, float], case: Case) -> list[Block]:
    largest = [(name, share) for name, share in shares.items() if share > 0][:_COLUMNS_SHOWN]
    if not largest:
        return [Paragraph(msg("No column separates the row from its neighbours."))]
    rows: list[list[Text]] = [[name, Number(share, ".1%")] for name, share in largest]
    if others := len(shares) - len(largest):
        rest = sum(list(shares.values())[len(largest) :])
        rows.append([plural("{n} other", "{n} others", others), Number(rest, ".1%")])
    title = msg("Share of the distance")
    blocks: list[Block] = [Grid([msg("Column"), title], rows, msg("Over all the rows that vote"))]
    blocks += [Paragraph(note) for note in trend_note(case.legend)]
    if len(largest) > 2:
        names, values = zip(*largest, strict=True)
        bars = Bars(np.arange(len(names)), values)
        blocks.append(Chart(title, Axis(percent=True), Axis(categories=names), [bars]))
    return blocks

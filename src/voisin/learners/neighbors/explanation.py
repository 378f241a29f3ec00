"""One KNN prediction, worked through. Distances, weights and sums are read from the vote that predicts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Bars, Chart, Labels, Layer, Line, Points, Rule, Segments, renumbered
from voisin.document.text import in_full
from voisin.errors import VoisinError
from voisin.learners.decision import decide, ranked, threshold_line, threshold_outcome
from voisin.learners.learner import Case
from voisin.learners.neighbors.distance_report import column_terms, worked_distance
from voisin.learners.neighbors.estimators import NeighborLearner
from voisin.learners.neighbors.kernels.metric import check_study_metric
from voisin.learners.neighbors.kernels.votes import MASS, MOMENT, Floats, Ints
from voisin.learners.neighbors.report import on_axis, settings
from voisin.learners.neighbors.voting import Tally
from voisin.learners.reasons import enough_digits
from voisin.locale import Number, Text, msg, plural, render
from voisin.recipe.legend import Feature, Legend
from voisin.recipe.report import trend_note

_SETTLEMENTS = {
    "favourite": msg("it is the class named to win ties"),
    "nearest": msg("of the tied classes, it has the nearest neighbour"),
    "largest": msg("the tied classes are equally near, and it has most training rows"),
    "first": msg("the tied classes are equally near and equally large, and it sorts first"),
}

# What a reader can take in. The rows of a table: in a report, in a terminal, and after the last voter.
_LISTED, _ON_SCREEN, _RUNNERS_UP = 200, 20, 2
_COLUMNS_SHOWN = 12
# The terms of the formula of a mean.
_VOTES_WRITTEN = 8
# The other values of K, and the classes whose votes are drawn along them.
_KS_LISTED = (1, 2, 3, 4, 5, 7, 9, 15, 25)
_KS_DRAWN, _CLASSES_FOLLOWED = 50, 4
# A tie can bring in any number of rows. The shares of the columns are taken over this many.
_MOST_SUMMED = 2000

# The chart of the neighbours: its side in pixels, and the rows that are named in it.
_SIDE, _MOST_LABELS = 320, 15
# Rows further than this many times the last voter would shrink the voters to a dot.
_FURTHEST = 1.7
# Radians between two rows that would be drawn at one place.
_FAN = 0.14


@dataclass(frozen=True, eq=False)
class Nearby:
    """Training rows by distance. The first ``voters`` of them vote."""

    rows: Ints
    # As in the file.
    names: list[Text]
    X: Floats
    distances: Floats
    # Positions in the legend's classes, or targets.
    values: Floats
    voters: int


def explain(learner: NeighborLearner, case: Case) -> Document:
    check_study_metric(learner.metric)
    if sparse.issparse(learner._fit_X):
        raise VoisinError(
            msg("The estimator was fitted on a sparse matrix. Fit it on X.toarray() to explain it.")
        )
    tally = learner.tally(case.x)
    alone = tally.distances[0] == 0 and learner.equal_rows_vote_alone
    if alone:
        tally = tally.nearest(int((tally.distances == 0).sum()))
    nearby = _nearby(learner, case, tally)
    shares = _column_shares(learner, case, tally)
    # The nearest row that differs, if any does.
    first, distance_blocks = int(np.argmax(nearby.distances > 0)), []
    if distance := float(nearby.distances[first]):
        distance_blocks = worked_distance(
            learner, case, int(nearby.rows[first]), nearby.names[first], distance
        )
    if not (alone and distance_blocks):
        distance_blocks += _share_blocks(shares, case)
    neighbours: list[Block] = [
        Facts(settings(learner)),
        _neighbour_table(learner, case, tally, nearby),
        *_tie_notes(learner, tally),
        _value_table(case, nearby, shares),
        _neighbour_chart(nearby, case),
    ]
    sections = [
        Section(msg("The neighbours"), neighbours),
        Section(msg("What makes the distance"), distance_blocks),
        Section(msg("The tally"), _tally_blocks(learner, tally, case)),
    ]
    if alone:
        return Document(learner.title, [*sections, *_without(learner, case, tally)])
    return Document(learner.title, [*sections, Section(msg("With another K"), _by_k(learner, case))])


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


def _votes_of(tally: Tally) -> Floats:
    """Each row's vote, before any weight of its class."""
    return tally.weights * tally.row_weights * np.where(tally.tied, tally.tie_share, 1)


def _neighbour_table(learner: NeighborLearner, case: Case, tally: Tally, nearby: Nearby) -> Grid:
    listed, classes, votes = _listed(nearby), case.legend.classes, _votes_of(tally)
    # Rows that are not tied must not look so.
    different = np.unique(nearby.distances[: len(listed)]).tolist()
    specs = ["", *(f",.{digits}g" for digits in range(6, 18))]
    spec = next(own for own in specs if len({render(Number(d, own)) for d in different}) == len(different))

    def of_voters(values: Floats) -> list[Text]:
        return [Number(values[i]) if i < nearby.voters else "" for i in listed]

    columns: list[tuple[Text, list[Text]]] = [
        (msg("Row"), [nearby.names[i] for i in listed]),
        (msg("Distance"), [Number(nearby.distances[i], spec) for i in listed]),
    ]
    if learner._index.metric.name == "euclidean" and nearby.distances[-1] < 1e150:
        columns.append((msg("Squared"), [Number(nearby.distances[i] ** 2, spec) for i in listed]))
    targets = nearby.values.tolist()
    columns.append(
        (
            case.legend.target,
            [str(classes[targets[i]]) if classes else _target(case, targets[i]) for i in listed],
        )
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


def _target(case: Case, value: float) -> Text:
    return in_full(Number(value)) if case.scale is None else Number(value, enough_digits())


def _tie_notes(learner: NeighborLearner, tally: Tally) -> list[Paragraph]:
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
        if learner.equal_rows_vote_alone:
            notes.append(
                msg("An inverse weight is infinite there, so only rows at distance 0 vote, equally.")
            )
    return [Paragraph(note) for note in notes]


def _value_table(case: Case, nearby: Nearby, shares: Mapping[str, float]) -> Grid:
    features = case.legend.features
    sources = {name: at for name, at in case.legend.sources().items() if not features[at[0]].is_trend}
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
        caption = plural(
            "Their values in the column that makes most of the distance",
            "Their values in the {n} columns that make most of the distance",
            len(names),
        )
    return Grid([msg("Row"), *names], rows, caption, on_screen=_ON_SCREEN)


def _neighbour_chart(nearby: Nearby, case: Case) -> Chart:
    radius = nearby.distances[nearby.voters - 1]
    count = np.count_nonzero(nearby.distances <= (_FURTHEST * radius or np.inf))
    X, distances, voters = nearby.X[:count], nearby.distances[:count], slice(1, nearby.voters + 1)
    features, layers = case.legend.features, list[Layer]()
    # Position 0 is the row itself.
    every = np.vstack([case.x, X])
    if len(features) == 2 and np.isfinite(every).all() and all(map(_is_measure, features)):
        x, y = (on_axis(feature, values) for feature, values in zip(features, every.T, strict=True))
        across, up = _square(features, every)
        caption = msg("The star is the row to predict. Lines join it to the rows that vote.")
    else:
        angles, turn = _bearings(np.nan_to_num(X - case.x), distances), np.linspace(0, 2 * np.pi, 97)
        x, y = (np.append(0, distances * wave(angles)) for wave in (np.cos, np.sin))
        reach = 1.08 * distances.max() or 1.0
        across = up = Axis(limits=(-reach, reach), hidden=True)
        layers.append(Line(radius * np.cos(turn), radius * np.sin(turn), dashed=True))
        caption = msg(
            "The star is the row to predict, and each row is drawn at its true distance from it. The circle, "
            "of radius {radius}, holds those that vote. Directions are only approximate.",
            radius=radius,
        )
    names, group_of = renumbered([str(label) for label in case.legend.classes], nearby.values[:count])
    layers += [
        Segments(x[0], y[0], x[voters], y[voters]),
        *_row_labels(x, y, nearby.names, across, up),
        Points(x[:1], y[:1], style="star"),
        Points(x[1:], y[1:], group_of[nearby.values[:count].astype(int)] if names else None),
    ]
    title = msg("The row among its neighbours")
    return Chart(title, across, up, layers, names, case.legend.target, caption, (_SIDE, _SIDE))


def _is_measure(feature: Feature) -> bool:
    return feature.is_measure and feature.knots is None and feature.unit != 0


def _square(features: Sequence[Feature], prepared: Floats) -> list[Axis]:
    """Axes of one length in prepared units, so that the nearer row looks nearer."""
    middles = (prepared.min(axis=0) + prepared.max(axis=0)) / 2
    half = 0.6 * np.ptp(prepared, axis=0).max() or 1.0
    ends = [on_axis(f, middle + np.array([-half, half])) for f, middle in zip(features, middles, strict=True)]
    return [
        Axis(feature.name, limits=(low, high)) for feature, (low, high) in zip(features, ends, strict=True)
    ]


def _bearings(gaps: Floats, distances: Floats) -> Floats:
    """The angle of each gap in the plane that keeps most of their directions. No two rows coincide."""
    largest = np.abs(gaps).max(axis=1, keepdims=True)
    directions = gaps / np.where(largest > 0, largest, 1)
    plane = directions @ np.linalg.svd(directions, full_matrices=False)[2][:2].T
    angles = np.arctan2(plane[:, 1] if plane.shape[1] > 1 else 0.0, plane[:, 0])
    for row in range(1, len(angles)):
        tried = angles[row] + _FAN * np.arange(2 * np.pi / _FAN)
        placed = distances[:row] * np.exp(1j * angles[:row])
        room = np.abs(distances[row] * np.exp(1j * tried)[:, np.newaxis] - placed).min(axis=1)
        angles[row] = tried[np.argmax(room > distances.max() / 20)]
    return angles


def _row_labels(x: Floats, y: Floats, names: list[Text], across: Axis, up: Axis) -> list[Labels]:
    """The names of the nearest rows, on the side away from the star, where they cover nothing."""
    pixels = np.column_stack([x, y]) / [np.ptp(axis.limits or (0, 1)) for axis in (across, up)] * _SIDE
    leftward, taken = x < x[0], list(pixels)
    kept: dict[bool, list[int]] = {True: [], False: []}
    for row in range(1, min(len(x), _MOST_LABELS + 1)):
        # In pixels: a character is about 6 wide and 11 high, and a name starts 9 from its point.
        half = 3 * len(render(names[row - 1]))
        middle = pixels[row] + [(9 + half) * (-1 if leftward[row] else 1), 0]
        if not (np.abs(taken - middle) < [half + 5, 11]).all(axis=1).any():
            kept[bool(leftward[row])].append(row)
            taken += [middle + np.array([shift, 0]) for shift in (-half, 0, half)]
    return [
        Labels(x[rows], y[rows], [names[row - 1] for row in rows], side="left" if left else "right")
        for left, rows in kept.items()
    ]


def _column_shares(learner: NeighborLearner, case: Case, tally: Tally) -> dict[str, float]:
    """By table column, largest first. All are 0 if every neighbour equals the row."""
    terms = column_terms(learner._index.metric, learner._fit_X, tally.rows[:_MOST_SUMMED], case.x).sum(axis=0)
    shares = {name: float(terms[at].sum() / (terms.sum() or 1)) for name, at in case.legend.sources().items()}
    return dict(sorted(shares.items(), key=lambda entry: -entry[1]))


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


def _tally_blocks(learner: NeighborLearner, tally: Tally, case: Case) -> list[Block]:
    if case.legend.classes:
        return _class_votes(tally, _class_names(learner, case.legend), case.legend)
    if len(tally.rows) == 1:
        return [
            Paragraph(msg("One row votes, so its target is the prediction: {value}.", value=tally.prediction))
        ]
    if len(tally.totals):
        return _mean(tally, case)
    median = msg(
        "The prediction is the median of the neighbours' targets, each counted by its vote: {value}.",
        value=tally.prediction,
    )
    return [Paragraph(median)]


def _class_names(learner: NeighborLearner, legend: Legend) -> list[str]:
    return [str(legend.classes[number]) for number in learner.classes_]


def _class_votes(tally: Tally, names: list[str], legend: Legend) -> list[Block]:
    winner, weighted = int(tally.prediction), (tally.class_weights != 1).any()
    order = [i for i in ranked(tally.proba, legend) if len(names) <= 2 or tally.totals[i] > 0]
    rows: list[list[Text]] = [
        [
            names[i],
            Number(tally.totals[i]),
            *[Number(tally.class_weights[i])] * int(weighted),
            Number(tally.proba[i], ".1%"),
        ]
        for i in order
    ]
    header = [msg("Class"), msg("Votes"), *[msg("Class weight")] * int(weighted), msg("Share of the vote")]
    outcome = msg(
        '"{label}" wins, with {share:.1%} of the vote.', label=names[winner], share=tally.proba[winner]
    )
    if tally.settled_by != "majority":
        reason = _SETTLEMENTS[tally.settled_by]
        if tally.settled_by == "favourite" and len(names) == 2 and winner == legend.positive:
            reason = msg("ties go to the positive class")
        outcome = msg(
            'The vote is tied. "{label}" wins, because {reason}.',
            label=names[winner],
            reason=reason,
        )
    return [
        Grid(header, rows, marked=frozenset((0, column) for column in range(len(header)))),
        *(threshold_outcome(tally.proba, legend) or [Paragraph(outcome)]),
    ]


def _mean(tally: Tally, case: Case) -> list[Block]:
    votes, steps = _votes_of(tally), []
    spec = enough_digits()
    mass = Number(tally.totals[MASS], spec)
    if len(votes) <= _VOTES_WRITTEN:
        terms = [
            joined([Number(vote, spec)] * int(vote != 1) + [_target(case, value)], " × ")
            for vote, value in zip(votes, tally.values, strict=True)
        ]
        steps.append(joined(["(", joined(terms, " + "), ") / ", mass]))
    steps.append(joined([Number(tally.totals[MOMENT], spec), mass], " / "))
    lead = msg("The prediction is the mean of the neighbours' targets, each counted by its vote.")
    return [Paragraph(lead), Formula(msg("prediction"), [*steps, Number(tally.prediction)])]


def _by_k(learner: NeighborLearner, case: Case) -> list[Block]:
    chosen = learner.n_neighbors
    largest = int(min(learner._places, max(_KS_LISTED[-1], 2 * chosen)))
    listed = sorted({k for k in _KS_LISTED if k <= largest} | {chosen, largest})
    ks = sorted({*np.linspace(1, largest, _KS_DRAWN).round().astype(int).tolist(), *listed})
    made = learner.predict_by_k(case.x[np.newaxis], ks)
    values, at = made.values[:, 0], [ks.index(k) for k in listed]
    layers: list[Layer] = [Rule(x=chosen, label=msg("K = {k}", k=chosen))]
    header, groups = [msg("K"), msg("Prediction")], list[Text]()
    if made.proba is None:
        rows: list[list[Text]] = [[Number(ks[i]), Number(values[i])] for i in at]
        layers.append(Line(ks, values, markers=True))
        up = Axis(case.legend.target)
    else:
        proba, names = made.proba[:, 0], _class_names(learner, case.legend)
        values = decide(proba, case.legend)
        header.append(msg("Share of the vote"))
        rows = [[Number(ks[i]), names[values[i]], Number(proba[i, values[i]], ".1%")] for i in at]
        leading = np.argsort(-proba.max(axis=0), kind="stable")[:_CLASSES_FOLLOWED]
        leading = leading[proba[:, leading].any(axis=0)]
        groups, group_of = renumbered(
            [str(label) for label in case.legend.classes], learner.classes_[leading]
        )
        layers += [Line(ks, proba[:, i], group=group_of[learner.classes_[i]], markers=True) for i in leading]
        layers += threshold_line(case.legend)
        up = Axis(header[-1], percent=True, limits=(0, 1))
    marked = frozenset((listed.index(chosen), column) for column in range(len(header)))
    chart = Chart(
        msg("The prediction by K"), Axis(msg("K"), whole=True), up, layers, groups, case.legend.target
    )
    return [Grid(header, rows, marked=marked), chart]


def _without(learner: NeighborLearner, case: Case, identical: Tally) -> list[Section]:
    """Rows that vote alone do so at any K. It says more to show what the others would predict."""
    others = learner.without(identical.rows)
    if others._places < learner.n_neighbors:
        return []
    return [Section(msg("Without the rows at distance 0"), _by_k(others, case))]

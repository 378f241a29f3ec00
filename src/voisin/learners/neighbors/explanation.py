"""One KNN prediction, worked through. Distances, weights and sums are read from the vote that predicts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from voisin.document.blocks import Blocks, Document, Facts, Formula, Grid, Marked, Section, joined, sentences
from voisin.document.charts import Axis, Bars, Chart, Labels, Layer, Line, Points, Rule, Segments, renumbered
from voisin.document.text import in_full
from voisin.errors import VoisinError
from voisin.learners.decision import decide, ranked, threshold_line, threshold_outcome
from voisin.learners.learner import Case
from voisin.learners.neighbors.estimators import NeighborLearner
from voisin.learners.neighbors.index import RowDistance
from voisin.learners.neighbors.kernels.metric import check_study_metric
from voisin.learners.neighbors.kernels.space import directions
from voisin.learners.neighbors.kernels.votes import MASS, MOMENT, Floats, Ints
from voisin.learners.neighbors.report import settings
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
_SQUARES = ("euclidean", "seuclidean", "sqeuclidean")
_TERMS = {
    **dict.fromkeys(_SQUARES, msg("A term is the square of the difference.")),
    "manhattan": msg("A term is the size of the difference."),
    "minkowski": msg("A term is the size of the difference, to the power p."),
    "chebyshev": msg("Only the largest difference counts."),
    "hamming": msg("A term is 1 for a column that differs. The distance is the mean over all the columns."),
    "gower": msg(
        "A term is the size of the difference divided by the training range, or 1 for a level that differs. "
        "The distance is the mean over the columns that both rows have."
    ),
    "cosine": msg(
        "Each row is first divided by its length. A term is then half the square of the difference."
    ),
}

# What a reader can take in. The rows of a table: in a report, in a terminal, and after the last voter.
_LISTED, _ON_SCREEN, _RUNNERS_UP = 200, 20, 2
_COLUMNS_SHOWN = 12
# The terms of a formula: for a distance, and for a mean.
_TERMS_WRITTEN, _VOTES_WRITTEN = 6, 8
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
    nearby, shares = _nearby(learner, case, tally), _column_shares(learner, case, tally)
    differs = bool(nearby.distances.any())
    neighbours: Blocks = [
        Facts(settings(learner)),
        _neighbour_table(learner, case, tally, nearby),
        _tie_notes(learner, tally),
        _value_table(case, nearby, shares),
        _neighbour_chart(nearby, case),
    ]
    distance: Blocks = [
        differs and _worked_distance(learner, case, nearby),
        not (alone and differs) and _share_blocks(shares, case),
    ]
    sections = [
        Section(msg("The neighbours"), neighbours),
        Section(msg("What makes the distance"), distance),
        Section(msg("The tally"), _tally_blocks(learner, tally, case)),
        _without(learner, case, tally) if alone else Section(msg("With another K"), _by_k(learner, case)),
    ]
    return Document(learner.title, sections)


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
    listed, classes = _listed(nearby), case.legend.classes
    # Rows that are not tied must not look so.
    different = np.unique(nearby.distances[: len(listed)]).tolist()
    specs = ["", *(f",.{digits}g" for digits in range(6, 18))]
    spec = next(own for own in specs if len({render(Number(d, own)) for d in different}) == len(different))

    def of_voters(values: Floats, others: Any = "") -> list[Any]:
        return [values[i] if i < nearby.voters else others for i in listed]

    distances, targets = nearby.distances[listed], nearby.values[listed].tolist()
    squared = learner._index.metric.name == "euclidean" and bool(nearby.distances[-1] < 1e150)
    columns: list[Any] = [
        (msg("Row"), nearby.names[: len(listed)]),
        (msg("Distance"), distances, spec),
        squared and (msg("Squared"), distances**2, spec),
        (case.legend.target, [str(classes[one]) if classes else _target(case, one) for one in targets]),
        (msg("Weight"), of_voters(tally.weights)),
        (tally.row_weights != 1).any() and (msg("Row weight"), of_voters(tally.row_weights)),
        tally.tie_share != 1
        and (msg("Share of a place"), of_voters(np.where(tally.tied, tally.tie_share, 1))),
        (msg("Vote"), of_voters(_votes_of(tally), 0)),
    ]
    caption = msg("The rows that vote, nearest first")
    if len(tally.rows) > _LISTED:
        caption = msg(
            "The nearest {shown} of the {count} rows that vote", shown=_LISTED, count=len(tally.rows)
        )
    elif len(listed) > nearby.voters:
        caption = msg("The rows that vote, nearest first, and those that come next")
    return Grid.of_columns(columns, caption, _ON_SCREEN)


def _target(case: Case, value: float) -> Text:
    return in_full(Number(value)) if case.scale is None else Number(value, enough_digits())


def _tie_notes(learner: NeighborLearner, tally: Tally) -> Iterator[Text]:
    tied, last = int(tally.tied.sum()), tally.distances[-1]
    if tied > 1 and (tally.tie_share < 1 or len(tally.rows) > learner.n_neighbors):
        yield sentences(
            msg("A tie: {count} rows are at the K-th distance, {distance}.", count=tied, distance=last),
            msg("They share what is left of K equally: {share} of a place each.", share=tally.tie_share)
            if learner.ties == "share"
            else msg("Each of them has a full vote, so {count} rows vote.", count=len(tally.rows)),
        )
    if identical := int((tally.distances == 0).sum()):
        yield plural(
            "{n} training row is at distance 0. If it is this very row, the model has seen the answer.",
            "{n} training rows are at distance 0. If this row is one, the model has seen the answer.",
            identical,
        )
        if learner.equal_rows_vote_alone:
            yield msg("An inverse weight is infinite there, so only rows at distance 0 vote, equally.")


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
        x, y = (
            np.asarray(feature.original(values)) for feature, values in zip(features, every.T, strict=True)
        )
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
    return [
        Axis(feature.name, limits=tuple(feature.original(ends)), dates=feature.holds_dates)
        for feature, ends in zip(features, np.add.outer(middles, [-half, half]), strict=True)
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


def column_terms(distance: RowDistance, rows: Floats, query: Floats, relative: bool = True) -> Floats:
    """(rows, columns): what each distance adds up, before any root. ``relative`` terms cannot overflow."""
    metric, gaps = distance.metric, distance.gaps(np.asarray(rows, np.float64), query[np.newaxis])
    if metric.name == "chebyshev":
        return gaps * (gaps == gaps.max(axis=1, keepdims=True))
    with np.errstate(over="ignore"):
        terms = (gaps / (gaps.max() or 1) if relative else gaps) ** metric.p
    return terms / 2 if metric.name == "cosine" else terms


def _worked_distance(learner: NeighborLearner, case: Case, nearby: Nearby) -> Blocks:
    """To the nearest row that differs, with the digits to redo it by hand: as a formula, if that is short."""
    first = int(np.argmax(nearby.distances > 0))
    metric, other, name = learner._index.metric, nearby.X[first], nearby.names[first]
    distance = float(nearby.distances[first])
    lead = msg(
        "The distance to row {row}, from the prepared values. Columns that are equal add nothing.", row=name
    )
    pairs = np.column_stack([case.x, other])[other != case.x]
    if metric.name not in ("euclidean", "manhattan") or metric.weights or len(pairs) > _TERMS_WRITTEN:
        return [lead, _term_table(learner, case, int(nearby.rows[first]), name, distance)]
    squared, terms = metric.name == "euclidean", []
    for own, theirs in pairs.tolist():
        spec = enough_digits([own, theirs], distance)
        left = joined(["−", Number(-own, spec)]) if own < 0 else Number(own, spec)
        gap = joined([left, Number(abs(theirs), spec)], " − " if theirs >= 0 else " + ")
        terms.append(joined(["(", gap, ")²"] if squared else ["|", gap, "|"]))
    total, square = joined(terms, " + "), Number(distance * distance, enough_digits())
    steps = [joined(["√(", total, ")"]), joined(["√", square])] if squared else [total]
    return [lead, Formula("d", [*steps, Number(distance)])]


def _term_table(learner: NeighborLearner, case: Case, row: int, name: Text, distance: float) -> Blocks:
    measure, spec, pairs = learner.row_distance(), enough_digits(), np.vstack([case.x, learner._fit_X[row]])
    metric, terms = measure.metric, column_terms(measure, pairs[1:], case.x, relative=False)[0]
    if metric.name == "cosine":
        pairs = directions(pairs)[:, :-1]
    total = terms.max() if metric.name == "chebyshev" else terms.sum()
    used = np.argsort(-terms, kind="stable")[: np.count_nonzero(terms)]
    beside: list[tuple[Text, Floats]] = [(msg("Weight"), np.array(metric.weights))] if metric.weights else []
    if metric.spans:
        spans = np.array(metric.spans)
        spans[list(metric.categorical)] = np.nan
        beside.append((msg("Range"), spans))
    rows: list[list[Text]] = []
    for column in used[:_LISTED].tolist():
        feature, own = case.legend.features[column], pairs[:, column].tolist()
        digits = enough_digits(own, abs(own[0] - own[1]))
        cells = [feature.show(x) if feature.kind == "codes" else Number(x, digits) for x in own]
        others = ["" if np.isnan(values[column]) else Number(values[column], spec) for _, values in beside]
        rows.append([feature.name, *cells, *others, Number(terms[column], spec)])
    if len(rest := used[_LISTED:]):
        many = plural("{n} other column", "{n} other columns", len(rest))
        rows.append([many, *[""] * (2 + len(beside)), Number(terms[rest].sum(), spec)])
    last: dict[str, list[Text]] = {
        **{root: ["√", Number(total, spec)] for root in ("euclidean", "seuclidean")},
        "minkowski": [Number(total, spec), " ^ (1 / ", Number(metric.p), ")"],
        **{
            mean: [Number(total, spec), " / ", Number(total / distance, spec)]
            for mean in ("hamming", "gower")
        },
    }
    steps = [joined(last[metric.name])] if metric.name in last else []
    header = [msg("Column"), msg("This row"), name, *(title for title, _ in beside), msg("Term")]
    weighted = bool(metric.weights) and msg("Each term is multiplied by its column's weight.")
    table = Grid(header, rows, sentences(_TERMS[metric.name], weighted), on_screen=_ON_SCREEN)
    return [table, Formula("d", [*steps, Number(distance)])]


def _column_shares(learner: NeighborLearner, case: Case, tally: Tally) -> dict[str, float]:
    """By table column, largest first. All are 0 if every neighbour equals the row."""
    terms = column_terms(learner.row_distance(), learner._fit_X[tally.rows[:_MOST_SUMMED]], case.x).sum(
        axis=0
    )
    shares = {name: float(terms[at].sum() / (terms.sum() or 1)) for name, at in case.legend.sources().items()}
    return dict(sorted(shares.items(), key=lambda entry: -entry[1]))


def _share_blocks(shares: Mapping[str, float], case: Case) -> Blocks:
    largest = [(name, share) for name, share in shares.items() if share > 0][:_COLUMNS_SHOWN]
    if not largest:
        return msg("No column separates the row from its neighbours.")
    names, values = zip(*largest, strict=True)
    rows: list[tuple[Text, Text]] = [(name, Number(share, ".1%")) for name, share in largest]
    if rest := list(shares.values())[len(largest) :]:
        rows.append((plural("{n} other", "{n} others", len(rest)), Number(sum(rest), ".1%")))
    title, bars = msg("Share of the distance"), Bars(np.arange(len(names)), values)
    return [
        Grid([msg("Column"), title], rows, msg("Over all the rows that vote")),
        trend_note(case.legend),
        len(names) > 2 and Chart(title, Axis(percent=True), Axis(categories=names), [bars]),
    ]


def _tally_blocks(learner: NeighborLearner, tally: Tally, case: Case) -> Blocks:
    if case.legend.classes:
        return _class_votes(tally, case.legend.class_names(learner.classes_), case.legend)
    if len(tally.rows) == 1:
        return msg("One row votes, so its target is the prediction: {value}.", value=tally.prediction)
    if len(tally.totals):
        return _mean(tally, case)
    return msg(
        "The prediction is the median of the neighbours' targets, each counted by its vote: {value}.",
        value=tally.prediction,
    )


def _class_votes(tally: Tally, names: list[str], legend: Legend) -> Blocks:
    winner, weighted = int(tally.prediction), bool((tally.class_weights != 1).any())
    order = [i for i in ranked(tally.proba, legend) if len(names) <= 2 or tally.totals[i] > 0]

    def cells(by_class: Any) -> list[Marked]:
        return [Marked(by_class[i], i == order[0]) for i in order]

    table = Grid.of_columns(
        [
            (msg("Class"), cells(names)),
            (msg("Votes"), cells(tally.totals)),
            weighted and (msg("Class weight"), cells(tally.class_weights)),
            (msg("Share of the vote"), cells(tally.proba), ".1%"),
        ]
    )
    outcome = msg(
        '"{label}" wins, with {share:.1%} of the vote.', label=names[winner], share=tally.proba[winner]
    )
    if tally.settled_by != "majority":
        reason = _SETTLEMENTS[tally.settled_by]
        if tally.settled_by == "favourite" and len(names) == 2 and winner == legend.positive:
            reason = msg("ties go to the positive class")
        outcome = msg(
            'The vote is tied. "{label}" wins, because {reason}.', label=names[winner], reason=reason
        )
    return [table, threshold_outcome(tally.proba, legend) or outcome]


def _mean(tally: Tally, case: Case) -> Blocks:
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
    return [lead, Formula(msg("prediction"), [*steps, Number(tally.prediction)])]


def _by_k(learner: NeighborLearner, case: Case) -> Blocks:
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
        proba, names = made.proba[:, 0], case.legend.class_names(learner.classes_)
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
    marked = [(listed.index(chosen), column) for column in range(len(header))]
    chart = Chart(
        msg("The prediction by K"), Axis(msg("K"), whole=True), up, layers, groups, case.legend.target
    )
    return [Grid(header, rows, marked=marked), chart]


def _without(learner: NeighborLearner, case: Case, identical: Tally) -> Section | None:
    """Rows that vote alone do so at any K. It says more to show what the others would predict."""
    others = learner.without(identical.rows)
    if others._places < learner.n_neighbors:
        return None
    return Section(msg("Without the rows at distance 0"), _by_k(others, case))

"""One distance worked through, column by column, with enough digits to redo it by hand."""

from __future__ import annotations

import numpy as np

from voisin.document.blocks import Block, Formula, Grid, Paragraph, joined
from voisin.learners.learner import Case
from voisin.learners.neighbors.estimators import NeighborLearner
from voisin.learners.neighbors.kernels.metric import Metric
from voisin.learners.neighbors.kernels.space import directions
from voisin.learners.neighbors.kernels.votes import Floats, Ints
from voisin.learners.reasons import enough_digits
from voisin.locale import Number, Text, msg, plural

# The terms of a formula, and the lines of a table: in a report, and in a terminal.
_TERMS_WRITTEN, _LISTED, _ON_SCREEN = 6, 200, 20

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


def column_terms(metric: Metric, training: Floats, rows: Ints, query: Floats) -> Floats:
    """(rows, columns). The terms of a row are proportional to what its distance adds up, before any root."""
    neighbours = np.asarray(training[rows], np.float64)
    weights = np.asarray(metric.weights or 1.0)
    if metric.name == "cosine":
        units = directions(np.vstack([query, neighbours]))[:, :-1]
        return (units[1:] - units[0]) ** 2 / 2
    gaps = np.abs(neighbours - query)
    if metric.name == "hamming":
        return (gaps > 0) * weights
    if metric.name == "gower":
        spans = _spans(training)
        terms = gaps / np.where(spans > 0, spans, np.inf)
        terms[:, list(metric.categorical)] = gaps[:, list(metric.categorical)] > 0
        return np.nan_to_num(terms * weights)
    gaps = gaps * (weights > 0)
    largest = gaps.max(axis=1, keepdims=True)
    if metric.name == "chebyshev":
        return gaps * (gaps == largest)
    # In units of the largest gap, no power overflows.
    return (gaps / (largest.max() or 1)) ** metric.p * weights


def worked_distance(
    learner: NeighborLearner, case: Case, row: int, name: Text, distance: float
) -> list[Block]:
    """To one training row: as a formula if that is short, and else as a table of the terms."""
    metric, other = learner._index.metric, np.asarray(learner._fit_X[row], np.float64)
    lead = msg(
        "The distance to row {row}, from the prepared values. Columns that are equal add nothing.", row=name
    )
    differing = np.flatnonzero(other != case.x)
    pairs = np.column_stack([case.x, other])[differing]
    if metric.name not in ("euclidean", "manhattan") or metric.weights or len(pairs) > _TERMS_WRITTEN:
        return [Paragraph(lead), *_term_table(learner, case, row, name, distance)]
    squared, terms = metric.name == "euclidean", []
    for own, theirs in pairs.tolist():
        spec = enough_digits([own, theirs], distance)
        first = joined(["−", Number(-own, spec)]) if own < 0 else Number(own, spec)
        gap = joined([first, Number(abs(theirs), spec)], " − " if theirs >= 0 else " + ")
        terms.append(joined(["(", gap, ")²"] if squared else ["|", gap, "|"]))
    total, square = joined(terms, " + "), Number(distance * distance, enough_digits())
    steps = [joined(["√(", total, ")"]), joined(["√", square])] if squared else [total]
    return [Paragraph(lead), Formula("d", [*steps, Number(distance)])]


def _term_table(learner: NeighborLearner, case: Case, row: int, name: Text, distance: float) -> list[Block]:
    metric, training, spec = learner._index.metric, learner._fit_X, enough_digits()
    pairs = np.vstack([case.x, training[row]])
    terms = column_terms(metric, training, np.array([row]), case.x)[0]
    if metric.name == "cosine":
        pairs = directions(pairs)[:, :-1]
    elif metric.name in (*_SQUARES, "manhattan", "minkowski"):
        with np.errstate(over="ignore", invalid="ignore"):
            terms = np.abs(pairs[0] - pairs[1]) ** metric.p * (metric.weights or 1)
    total = terms.max() if metric.name == "chebyshev" else terms.sum()
    used = np.argsort(-terms, kind="stable")[: np.count_nonzero(terms)]
    beside: list[tuple[Text, Floats]] = [(msg("Weight"), np.array(metric.weights))] if metric.weights else []
    if metric.name == "gower":
        spans = _spans(training)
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
    rule = [
        _TERMS[metric.name],
        *[msg("Each term is multiplied by its column's weight.")] * bool(metric.weights),
    ]
    return [
        Grid(header, rows, joined(rule, " "), on_screen=_ON_SCREEN),
        Formula("d", [*steps, Number(distance)]),
    ]


def _spans(training: Floats) -> Floats:
    return np.asarray(np.fmax.reduce(training) - np.fmin.reduce(training), np.float64)

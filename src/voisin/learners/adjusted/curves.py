"""The smooth part of the trend: one curve for each column, added up. Statisticians call it an additive model.

It is a ridge regression, or a logistic one for two classes. Each column's slope and each column's bends have
a penalty of their own, set by MacKay's rule, so a column that does not matter gets a flat curve.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import expit

from voisin.learners.adjusted.knots import ColumnKnots, Knots, Term, evenly_spaced
from voisin.recipe.inputs import Floats, Rows

# A curve has so many straight pieces, or fewer if all the curves together would pass the second number.
_PIECES, _MOST_PIECES = 8, 500
# The commonest levels of the whole table that get an effect, if they have two rows.
_MOST_LEVELS = 300
# The rounds that set the penalties, and those that then bring in any other rows.
_ROUNDS, _LAST_ROUNDS = 7, 2
# A term's variance is drawn towards that of its kind, as by so much of one coefficient.
_POOLING = 0.3
# Rows times coefficients squared: about 0.1 s for each pass. A larger table is sampled, down to so many rows.
_MOST_WORK, _FEWEST_ROWS = 2e9, 5_000
# The least weight of a row in a logistic step, and the least variance, for a target of variance 1.
_LEAST_WEIGHT, _LEAST_VARIANCE = 1e-4, 1e-7
_HALVINGS = 6


class Curves(NamedTuple):
    """Tables for ``Knots.sums``, of numbers or of log-odds."""

    whole: Floats
    # Each fitted without the rows of that fold.
    by_fold: list[Floats]


def learn_curves(
    columns: Sequence[ColumnKnots],
    X: NDArray[Any],
    answers: Floats,
    weights: Floats,
    judges: NDArray[np.bool_],
    logistic: bool,
    fold_of: Rows,
    folds: int,
) -> Curves:
    """The rows are in random order. ``answers`` has 0 and 1 if ``logistic``, and else a variance near 1.

    The penalties are set on the ``judges`` alone.
    """
    knots, (terms, bends) = Knots.of(columns), _terms(columns)
    term_of = np.repeat(np.arange(len(terms)), [term.table.shape[1] for term in terms])
    rows = slice(max(_FEWEST_ROWS, int(_MOST_WORK / len(term_of) ** 2)))
    basis, answers, fold_of = knots.matrix(X[rows], terms), answers[rows], fold_of[rows]
    everyone, judges = weights[rows, np.newaxis], judges[rows, np.newaxis]
    # The first term is the intercept.
    centre = np.where(term_of > 0, basis.mean(axis=0), 0)
    basis -= centre

    variances, noise = np.where(bends, 0.2, 0.5) / len(terms) * (3 if logistic else 1), 1 if logistic else 0.3
    coefficients = np.zeros((len(term_of), answers.shape[1]))
    if logistic:
        coefficients[0] = np.log((answers.sum() + 0.5) / (len(answers) - answers.sum() + 0.5))
    scores = basis @ coefficients
    for turn in range(_ROUNDS + (0 if judges.all() else _LAST_ROUNDS)):
        weights = everyone * judges if turn < _ROUNDS else everyone
        roots, response = np.sqrt(weights), answers
        if logistic:
            proba = expit(scores)
            slopes = np.maximum(proba * (1 - proba), _LEAST_WEIGHT)
            roots, response = np.sqrt(weights * slopes), scores + (answers - proba) / slopes
        if logistic or turn in (0, _ROUNDS):
            weighted, working = basis * roots, response * roots
            gram, moments = weighted.T @ weighted, weighted.T @ working
        penalties = np.where(term_of > 0, noise / variances[term_of], _LEAST_WEIGHT)
        root = lapack.dtrtri(_factor(gram, penalties), lower=1)[0]
        found = root.T @ (root @ moments)
        coefficients = _damped(basis, answers, weights, penalties, coefficients, found) if logistic else found
        scores = basis @ coefficients
        if turn >= _ROUNDS:
            continue
        # How many coefficients of each term the rows decide, and how large those are.
        free = np.bincount(term_of, 1 - penalties * np.einsum("ij,ij->j", root, root))
        squares = np.bincount(term_of, np.square(coefficients).mean(axis=1))
        usual = np.bincount(bends[1:], squares[1:], 2) / np.maximum(np.bincount(bends[1:], free[1:], 2), 1e-9)
        pooling = _POOLING / answers.shape[1]
        variances = (squares + pooling * usual[bends]) / (np.maximum(free, 0) + pooling)
        variances = np.clip(variances, _LEAST_VARIANCE, 1 / _LEAST_WEIGHT)
        if not logistic:
            errors = (weights * np.square(answers - scores)).mean(axis=1).sum()
            noise = errors / max(judges.sum() - free.sum(), 1) + _LEAST_WEIGHT**1.5

    def table(found: Floats) -> Floats:
        return knots.table(terms, np.vstack([found[0] - centre @ found, found[1:]]))

    def without(fold: int) -> Floats:
        """For log-odds, this is one step of Newton's method from the whole fit."""
        own = weighted[fold_of == fold]
        rest = _factor(gram - own.T @ own, penalties)
        return table(lapack.dpotrs(rest, moments - own.T @ working[fold_of == fold], lower=1)[0])

    return Curves(table(coefficients), [without(fold) for fold in range(folds)])


def _terms(columns: Sequence[ColumnKnots]) -> tuple[list[Term], Rows]:
    """The terms, and a 1 for those that bend a number's line."""
    terms, bending = [Term(0, np.ones((len(columns[0].counts), 1)))], []
    counts = np.sort(np.concatenate([[0], *(column.counts for column in columns if column.rank is None)]))
    fewest = max(2, counts[-_MOST_LEVELS - 1] + 1 if len(counts) > _MOST_LEVELS else 0)
    pieces = min(
        _PIECES, _MOST_PIECES // max(1, sum(len(c.knots) > 2 and c.rank is not None for c in columns))
    )
    for position, column in enumerate(columns):
        if column.rank is None or column.score is None:
            levels = np.flatnonzero(column.counts >= fewest)
            if len(levels) and np.count_nonzero(column.counts) > 1:
                two = np.count_nonzero(column.counts) == 2
                terms.append(
                    Term(position, column.indicators(levels[:1] if two else levels) * (2 if two else 1.4))
                )
            continue
        if len(column.knots) > 1:
            terms.append(Term(position, column.score[:, np.newaxis]))
        if len(column.knots) > 2:
            # The number as it is, since many answers are exactly straight in it.
            plain = column.knots / np.abs(column.knots).max()
            plain = np.append(plain, np.interp(column.score[-1], column.score[:-1], plain))
            terms.append(Term(position, 1.5 * (plain - plain[-1])[:, np.newaxis] / plain[:-1].std()))
        if column.counts[-1]:
            terms.append(Term(position, 2 * column.indicators(np.array([len(column.knots)]))))
        if len(column.knots) > 2 and pieces > 1:
            along = (column.rank + column.score) / 2
            ends = along[column.seen][evenly_spaced(along[column.seen], pieces + 1)]
            bending.append(
                Term(position, np.clip(along[:, np.newaxis], ends[:-1], ends[1:]) / np.sqrt(np.diff(ends)))
            )
    return terms + bending, np.repeat([0, 1], [len(terms), len(bending)])


def _factor(gram: Floats, penalties: Floats) -> Floats:
    """The lower Cholesky factor of a Gram matrix with penalties, which are raised above its rounding."""
    penalised = gram + np.diag(penalties + 1e-11 * np.abs(gram.diagonal()).max())
    factor: Floats = lapack.dpotrf(penalised.T, lower=1, overwrite_a=1)[0]
    return factor


def _damped(
    basis: Floats, answers: Floats, weights: Floats, penalties: Floats, old: Floats, new: Floats
) -> Floats:
    """Newton's step can overshoot where a class is rare, so it is halved until the loss falls."""

    def loss(coefficients: Floats) -> float:
        scores = basis @ coefficients
        return float(
            np.vdot(weights, np.logaddexp(0, scores) - answers * scores)
            + penalties @ coefficients[:, 0] ** 2 / 2
        )

    before = loss(old)
    for _ in range(_HALVINGS):
        if loss(new) <= before:
            break
        new = (old + new) / 2
    return new

"""Learns a distance under which near rows have like answers.

The answers are taken as a Gaussian process: two rows at distance d are as alike as
(1 + smoothness * d) * exp(-d), and each has some noise of its own. A weight for each coordinate, a rotation,
the smoothness and the noise climb that model's likelihood, on one small batch of rows at a time. The cost
therefore hardly depends on the table's length.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.special import expit

from voisin.learners.adjusted.knots import ColumnKnots, Knots, Term, unit_codes
from voisin.recipe.inputs import Floats, Rows

Singles = NDArray[np.float32]

# These were measured on 44 tables of 300 to 3,000 rows, and on five of 12,000 to 260,000.
# The rows of a batch. For the same time, many small batches did better than a few of 256 or 384.
_BATCH = 128
# The steps for so many rows. A longer table takes more and a shorter one fewer, within these bounds.
_STEPS, _USUAL_ROWS, _FEWEST_STEPS, _MOST_STEPS = 150, 3_000, 100, 600
# The size of a step: of a log weight, of each entry of ``shape``, and of a line of the rotation.
_RATE, _SHAPE_RATES, _TURN_RATE = 0.14, np.array([0.14, 0.21, 0.28, 0.42]), 0.1
_MOMENTUM, _MEMORY = 0.8, 0.95
# The steps shorten to this share towards the end, and the very last are averaged.
_LATE, _LATE_PACE, _AVERAGED = 0.7, 0.4, 0.8
# How often, in all, the rows are placed anew to draw neighbourhoods from.
_PLACINGS = 6
# The precision of the belief that the weights are equal, and that there is no rotation.
_WEIGHT_PRIOR, _TURN_PRIOR = 4.0, 100.0
# Learning a rotation costs the square of the coordinates.
_MOST_TURNED = 400
# The coordinates of one category, or fewer if all the columns together could pass the second number.
_LEVEL_WIDTH, _LEVEL_COORDINATES = 24, 2_000
# The coordinates of the rows that batches are drawn from: 16 MB. And the rows that give the main axes.
_MOST_CELLS, _ROWS_FOR_AXES = 4_000_000, 5_000
# It keeps every system far from singular.
LEAST_NOISE = 1e-3
# The share of the spread that may be lost with the axes that are dropped. A dozen axes cost little, and on a
# long table even a faint one tells near rows apart.
_LOST, _FEWEST_AXES = 0.002, 12
# From so many rows on, the most axes fall with the cube root of the rows, to keep the search quick.
MOST_AXES, _LONG_TABLE = 64, 20_000


class Distance(NamedTuple):
    # For ``Knots.sums``. The distance is the Euclidean one between those sums.
    table: Floats
    smoothness: float
    # The variance of a row's own noise, beside a likeness of 1.
    noise: float


def learn_distance(
    columns: Sequence[ColumnKnots],
    X: NDArray[Any],
    answers: Floats,
    units: Rows,
    rows: int,
    rng: np.random.Generator,
) -> Distance:
    """``X`` is a sample, in random order, of so many ``rows``. Those of one unit may share their noise."""
    knots, terms = Knots.of(columns), _terms(columns)
    term_of = np.repeat(np.arange(len(terms)), [term.table.shape[1] for term in terms])
    sample = slice(max(_MOST_CELLS // len(term_of), 4 * _BATCH))
    matrix, answers = knots.matrix(X[sample], terms), answers[sample] - answers[sample].mean(axis=0)
    coordinates = np.ascontiguousarray(matrix - matrix.mean(axis=0), np.float32)
    answers = (answers / (answers.std() or 1.0)).astype(np.float32)
    process = _climb(coordinates, term_of, answers, units[sample], rows, rng)
    mapping = process.mapping(term_of).astype(np.float64)
    axes = _main_axes(coordinates[:_ROWS_FOR_AXES] @ mapping, rows)
    return Distance(knots.table(terms, mapping @ axes), *process.likeness())


def _terms(columns: Sequence[ColumnKnots]) -> list[Term]:
    """A number has two coordinates, its rank and its robust score. Each has a variance near 1 in all."""
    terms, width = [], min(_LEVEL_WIDTH, _LEVEL_COORDINATES // len(columns))
    for position, column in enumerate(columns):
        if column.rank is None or column.score is None:
            seen = np.flatnonzero(column.counts)
            codes = np.zeros((len(column.counts), 1 if len(seen) < 3 else min(len(seen), width)))
            codes[seen] = [[-1], [1]][: len(seen)] if len(seen) < 3 else 1.4 * unit_codes(len(seen), width)
            terms.append(Term(position, codes))
            continue
        scales = [0.7 * column.rank, 0.7 * column.score] if len(column.knots) > 2 else [column.score]
        terms += [Term(position, scale[:, np.newaxis]) for scale in scales]
        if column.counts[-1]:
            terms.append(Term(position, 2 * column.indicators(np.array([len(column.knots)]))))
    return terms


@dataclass(frozen=True)
class _Process:
    """The parameters of the Gaussian process, or the gradient of its loss in them."""

    # The logarithm of each term's weight.
    weights: Floats
    # The log variances of the signal, of a row's noise and of a unit's. Then the logit of the smoothness.
    shape: Floats
    # The rotation less the identity. Empty if there are too many coordinates.
    turn: Singles

    def mapping(self, term_of: Rows) -> Singles:
        weights = np.exp(self.weights[term_of]).astype(np.float32)
        return np.diag(weights) + (weights[:, np.newaxis] * self.turn if self.turn.size else 0)

    def likeness(self) -> tuple[float, float]:
        signal, noise, shared = np.exp(self.shape[:3])
        return float(expit(self.shape[3])), float((noise + shared) / signal + LEAST_NOISE)

    def gradient(
        self, coordinates: Singles, term_of: Rows, answers: Singles, units: Rows | None
    ) -> _Process | None:
        """Of minus the log-likelihood of a batch. None if rounding spoils its factorisation."""
        (signal, noise, shared), smoothness = np.exp(self.shape[:3]).tolist(), float(expit(self.shape[3]))
        weighted = (coordinates - coordinates.mean(axis=0)) * np.exp(self.weights[term_of]).astype(np.float32)
        points = weighted + weighted @ self.turn if self.turn.size else weighted
        diagonal = np.diag_indices(len(points))

        squares, distances = np.einsum("ij,ij->i", points, points), points @ (-2 * points.T)
        distances += squares
        distances += squares[:, np.newaxis]
        distances[diagonal] = 0
        np.sqrt(np.clip(distances, 1e-6, 400, out=distances), out=distances)
        decay = np.exp(-distances)
        smooth = distances * decay
        covariance = signal * smoothness * smooth
        covariance += signal * decay
        covariance[diagonal] += noise + LEAST_NOISE * signal
        together = None if units is None else units == units[:, np.newaxis]
        if together is not None:
            covariance += np.float32(shared) * together

        factor, failed = lapack.spotrf(covariance.T, lower=1, overwrite_a=1)
        if failed:
            return None
        root = lapack.strtri(factor, lower=1, overwrite_c=1)[0]
        slopes = root.T @ root
        solved = slopes @ answers
        # Twice the slope of the loss in each covariance.
        slopes -= np.dot(solved, solved.T / answers.shape[1])

        by_smooth = np.vdot(slopes, smooth)
        shape = [
            signal * (np.vdot(slopes, decay) + smoothness * by_smooth),
            noise * np.trace(slopes),
            0.0 if together is None else shared * slopes.sum(where=together),
            signal * by_smooth * smoothness * (1 - smoothness),
        ]
        slopes *= decay
        slopes *= smoothness + (1 - smoothness) / distances
        slopes[diagonal] = 0
        by_point = signal * (slopes @ points - points * slopes.sum(axis=1)[:, np.newaxis])
        by_weighted = by_point + by_point @ self.turn if self.turn.size else by_point
        turn = weighted.T @ by_point if self.turn.size else self.turn
        turn = (turn + turn.T) / 2
        np.fill_diagonal(turn, 0)
        by_term = np.bincount(term_of, np.einsum("ij,ij->j", weighted, by_weighted))
        return _Process(np.asarray(by_term, float), np.array(shape) / 2, np.asarray(turn, np.float32))


class _Adam:
    """Steps of about one size whatever the gradient's, but shorter where it is weak beside the others."""

    def __init__(self, rate: Any, floor: float) -> None:
        self._rate, self._floor, self._count = rate, floor, 0
        self._mean: Any = 0.0
        self._square: Any = 0.0

    def step(self, gradient: NDArray[Any]) -> Any:
        if not gradient.size:
            return gradient
        self._count += 1
        self._mean += (gradient - self._mean) * ((1 - _MOMENTUM) / (1 - _MOMENTUM**self._count))
        self._square += (gradient**2 - self._square) * ((1 - _MEMORY) / (1 - _MEMORY**self._count))
        return (
            self._rate
            * self._mean
            / (np.sqrt(self._square) + self._floor * float(self._square.mean()) ** 0.5 + 1e-6)
        )


def _climb(
    coordinates: Singles, term_of: Rows, answers: Singles, units: Rows, rows: int, rng: np.random.Generator
) -> _Process:
    count, width = coordinates.shape
    grouped, turned = len(np.unique(units)) < count, width if width <= _MOST_TURNED else 0
    process = _Process(
        np.full(term_of[-1] + 1, np.log(0.3 / (np.sqrt(coordinates.var(axis=0).sum()) or 1.0)), np.float64),
        np.array([0.0, np.log(0.2), np.log(0.05) if grouped else -np.inf, -1.0]),
        np.zeros((turned, turned), np.float32),
    )
    adams = _Adam(_RATE, 0.1), _Adam(_SHAPE_RATES, 0.02), _Adam(_TURN_RATE / width**0.5, 1.0)
    steps = int(np.clip(_STEPS * (rows / _USUAL_ROWS) ** 0.4, _FEWEST_STEPS, _MOST_STEPS))
    share, path = min(_BATCH, count) / rows, []
    for step in range(steps):
        if count <= _BATCH:
            batch = np.arange(count)
        elif step % 2:
            batch = rng.choice(count, _BATCH, replace=False)
        else:
            # Every other batch is one neighbourhood, which shows the short distances.
            if step % (steps // _PLACINGS // 2 * 2) == 0:
                points = coordinates @ process.mapping(term_of)
                halves = np.einsum("ij,ij->i", points, points) / 2
            batch = np.sort(np.argpartition(halves - points @ points[rng.integers(count)], _BATCH)[:_BATCH])
        gradient = process.gradient(
            coordinates[batch], term_of, answers[batch], units[batch] if grouped else None
        )
        if gradient is not None:
            weights = gradient.weights + _WEIGHT_PRIOR * share * (process.weights - process.weights.mean())
            slopes = weights, gradient.shape, gradient.turn + _TURN_PRIOR * share * process.turn
            pace = 1.0 if step < _LATE * steps else _LATE_PACE
            moved = zip(vars(process).values(), adams, slopes, strict=True)
            process = _Process(*(value - pace * adam.step(slope) for value, adam, slope in moved))
        if step >= _AVERAGED * steps:
            path.append(vars(process).values())
    return _Process(*(np.mean(values, axis=0) for values in zip(*path, strict=True)))


def _main_axes(points: Floats, rows: int) -> Floats:
    """The directions that hold nearly all the spread. A search is much faster along fewer of them."""
    variances, axes = np.linalg.eigh(points.T @ points)
    dropped = np.count_nonzero(np.cumsum(variances) <= _LOST * variances.sum())
    most = max(int(MOST_AXES * min(1, _LONG_TABLE / rows) ** (1 / 3)), _FEWEST_AXES)
    return axes[:, ::-1][:, : np.clip(len(variances) - dropped, _FEWEST_AXES, most)]

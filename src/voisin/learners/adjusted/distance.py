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

BATCH = 256
STEPS = 60
RATE, TURN_RATE = 0.1, 1.0
WEIGHT_PRIOR, TURN_PRIOR = 1.0, 100.0
MOST_TURNED = 400
LEVEL_WIDTH, _LEVEL_COORDINATES = 24, 2_000
LEAST_NOISE = 1e-3
MOST_AXES, LOST = 64, 0.002
_MOMENTUM, _MEMORY = 0.8, 0.95
_MOST_CELLS = 4_000_000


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
    sample = slice(max(_MOST_CELLS // len(term_of), 4 * BATCH))
    matrix, answers = knots.matrix(X[sample], terms), answers[sample] - answers[sample].mean(axis=0)
    coordinates = np.ascontiguousarray(matrix - matrix.mean(axis=0), np.float32)
    answers = (answers / (answers.std() or 1.0)).astype(np.float32)
    process = _climb(coordinates, term_of, answers, units[sample], rows, rng)
    mapping = process.mapping(term_of).astype(np.float64)
    return Distance(
        knots.table(terms, mapping @ _main_axes(coordinates[:5000] @ mapping)), *process.likeness()
    )


def _terms(columns: Sequence[ColumnKnots]) -> list[Term]:
    """A number has two coordinates, its rank and its robust score. Each has a variance near 1 in all."""
    terms, width = [], min(LEVEL_WIDTH, _LEVEL_COORDINATES // len(columns))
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


def step_count(rows: int) -> int:
    return int(STEPS * min(max(1, rows / 3000) ** 0.4, 4))


def _climb(
    coordinates: Singles, term_of: Rows, answers: Singles, units: Rows, rows: int, rng: np.random.Generator
) -> _Process:
    count, width = coordinates.shape
    grouped, turned = len(np.unique(units)) < count, width if width <= MOST_TURNED else 0
    process = _Process(
        np.full(term_of[-1] + 1, np.log(0.3 / (np.sqrt(coordinates.var(axis=0).sum()) or 1.0)), np.float64),
        np.array([0.0, np.log(0.2), np.log(0.05) if grouped else -np.inf, -1.0]),
        np.zeros((turned, turned), np.float32),
    )
    adams = (
        _Adam(RATE, 0.1),
        _Adam(RATE * np.array([1, 1.5, 2, 3]), 0.02),
        _Adam(RATE * TURN_RATE / width**0.5, 1.0),
    )
    steps, share, path = step_count(rows), min(BATCH, count) / rows, []
    for step in range(steps):
        if count <= BATCH:
            batch = np.arange(count)
        elif step % 2:
            batch = rng.choice(count, BATCH, replace=False)
        else:
            # Every other batch is one neighbourhood, which shows the short distances.
            if step % (steps // 12 * 2) == 0:
                points = coordinates @ process.mapping(term_of)
                halves = np.einsum("ij,ij->i", points, points) / 2
            batch = np.sort(np.argpartition(halves - points @ points[rng.integers(count)], BATCH)[:BATCH])
        gradient = process.gradient(
            coordinates[batch], term_of, answers[batch], units[batch] if grouped else None
        )
        if gradient is not None:
            weights = gradient.weights + WEIGHT_PRIOR * share * (process.weights - process.weights.mean())
            slopes = weights, gradient.shape, gradient.turn + TURN_PRIOR * share * process.turn
            pace = 1.0 if step < 0.7 * steps else 0.4
            moved = zip(vars(process).values(), adams, slopes, strict=True)
            process = _Process(*(value - pace * adam.step(slope) for value, adam, slope in moved))
        if step >= 0.8 * steps:
            path.append(vars(process).values())
    return _Process(*(np.mean(values, axis=0) for values in zip(*path, strict=True)))


def _main_axes(points: Floats) -> Floats:
    """The directions that hold nearly all the spread. A search is much faster along fewer of them."""
    variances, axes = np.linalg.eigh(points.T @ points)
    dropped = np.count_nonzero(np.cumsum(variances) <= LOST * variances.sum())
    return axes[:, ::-1][:, : np.clip(len(variances) - dropped, 1, MOST_AXES)]

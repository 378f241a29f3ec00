"""Least squares in exact fractions, and logistic slopes and gradient descent one number at a time."""

import math
from fractions import Fraction


def least_squares(X, y, weights=None, intercept=True):
    """The intercept, if any, and the slopes, by elimination on the normal equations."""
    rows = [[Fraction(1)] * intercept + [*map(Fraction, x), Fraction(t)] for x, t in zip(X, y, strict=True)]
    weights = [Fraction(w) for w in ([1] * len(rows) if weights is None else weights)]
    size = len(rows[0]) - 1
    system = [
        [sum(w * row[i] * row[j] for w, row in zip(weights, rows, strict=True)) for j in range(size + 1)]
        for i in range(size)
    ]
    for i in range(size):
        system[i] = [value / system[i][i] for value in system[i]]
        for other in set(range(size)) - {i}:
            system[other] = [a - system[other][i] * b for a, b in zip(system[other], system[i], strict=True)]
    return [float(row[-1]) for row in system]


def score(x, slopes, intercept):
    for value, slope in zip(x, slopes, strict=True):
        intercept += slope * value
    return intercept


def probabilities(x, coef, intercepts):
    found = [score(x, slopes, intercept) for slopes, intercept in zip(coef, intercepts, strict=True)]
    odds = [1.0] * (len(found) == 1) + [math.exp(value) for value in found]
    return [value / sum(odds) for value in odds]


def steepest_slope(X, y, weights, coef, intercepts, C, l1_ratio):
    """How fast scikit-learn's cost, C x loss + penalty, can fall by moving one coefficient or intercept."""
    shares = [probabilities(x, coef, intercepts)[-len(coef) :] for x in X]
    steepest = 0.0
    for k, slopes in enumerate(coef):
        label = k + (len(coef) == 1)
        errors = [C * w * (p[k] - (own == label)) for p, own, w in zip(shares, y, weights, strict=True)]
        steepest = max(steepest, abs(sum(errors)))
        for value, column in zip(slopes, zip(*X, strict=True), strict=True):
            smooth = score(column, errors, (1 - l1_ratio) * value)
            steepest = max(
                steepest, abs(smooth + math.copysign(l1_ratio, value)) if value else abs(smooth) - l1_ratio
            )
    return steepest


def descend(X, y, start, rate, batch, passes):
    """The line (intercept first) before each step and after the last, and each step's gradient and error."""
    path, gradients, errors = [list(start)], [], []
    for _ in range(passes):
        for first in range(0, len(X), batch):
            line, rows = path[-1], [[1.0, *x] for x in X[first : first + batch]]
            gaps = [t - score(row, line, 0.0) for row, t in zip(rows, y[first : first + batch], strict=True)]
            gradient = [
                sum(-2 * gap * row[j] for gap, row in zip(gaps, rows, strict=True)) / len(rows)
                for j in range(len(line))
            ]
            path.append([value - rate * slope for value, slope in zip(line, gradient, strict=True)])
            gradients.append(gradient)
            errors.append(sum(gaps) / len(gaps))
    return path, gradients, errors

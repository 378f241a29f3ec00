"""The kernels against plain NumPy."""

import numpy as np
import pytest

from voisin.learners.adjusted.kernels.cholesky import kriging_weights
from voisin.learners.adjusted.knots import ColumnKnots, Knots, Term


def plain_weights(points, noise, smoothness, query):
    def likeness(a, b):
        distance = np.linalg.norm(a[:, None] - b, axis=2)
        return (1 + smoothness * distance) * np.exp(-distance)

    return np.linalg.solve(likeness(points, points) + np.diag(noise), likeness(points, query[None]))[:, 0]


@pytest.mark.parametrize("k", [1, 15, 16, 17, 60])
@pytest.mark.parametrize(("columns", "spread"), [(1, 1.0), (7, 0.01), (7, 1.0), (3, 500.0)])
def test_kriging_weights_solve_the_system(k, columns, spread):
    rng = np.random.default_rng(k)
    points, queries = (rng.normal(size=(rows, columns)) * spread for rows in (80, 12))
    noise, smoothness = rng.uniform(0.001, 1, 80), rng.random()
    near = np.array([rng.permutation(80)[:k] for _ in queries])
    near[3, k // 2 :] = near[5] = -1
    weights = kriging_weights(points, noise, smoothness, queries, near)
    for query, own, found in zip(queries, near, weights, strict=True):
        used = own[own >= 0]
        expected = plain_weights(points[used], noise[used], smoothness, query)
        np.testing.assert_allclose(found, np.append(expected, np.zeros(k - len(used))), atol=1e-8)


def plain_sum(row, columns, tables):
    total = 0
    for x, column, table in zip(row, columns, tables, strict=True):
        if np.isnan(x) or (column.rank is None and x not in column.knots):
            total += table[-1]
        else:
            total += np.array([np.interp(x, column.knots, values[:-1]) for values in table.T])
    return total


def test_sums_interpolate_numbers_and_look_up_levels():
    rng = np.random.default_rng(0)

    def table(rows, levels):
        X = np.c_[rng.lognormal(size=rows), rng.integers(levels, size=(rows, 3)), np.ones(rows)]
        return np.where(rng.random(X.shape) < 0.1, np.nan, X)

    X, new = table(300, 5), table(500, 7) * [3, 1, 0.7, 1, 2]
    columns = [ColumnKnots.learn(j, X[:, j], categorical=j in (1, 3)) for j in range(5)]
    knots, tables = Knots.of(columns), [rng.normal(size=(len(column.counts), 2)) for column in columns]
    expected = [plain_sum(row, columns, tables) for row in new]
    np.testing.assert_allclose(knots.sums(new, np.vstack(tables)), expected, atol=1e-12)

    terms, coefficients = [Term(*pair) for pair in enumerate(tables)], rng.normal(size=(10, 3))
    by_table = knots.sums(new, knots.table(terms, coefficients))
    np.testing.assert_allclose(knots.matrix(new, terms) @ coefficients, by_table, atol=1e-12)

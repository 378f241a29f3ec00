import copy
import functools
import pickle

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import voisin as vs
from voisin.learners.adjusted import distance
from voisin.learners.adjusted.kriging import Kriging
from voisin.learners.adjusted.reasons import by_neighbour, distance_shares
from voisin.learners.learner import Sample

Classifier, Regressor = vs.AdjustedNeighborsClassifier, vs.AdjustedNeighborsRegressor


def table(rows, seed=0):
    """Two numbers and a category that matter, three columns of noise, and some missing cells."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.uniform(-2, 2, (rows, 2)), rng.integers(4, size=rows), rng.normal(size=(rows, 3))]
    signal = 2 * np.sin(X[:, 0] * X[:, 1]) + X[:, 0] + (X[:, 2] % 2)
    X[rng.random(rows) < 0.1, 3] = np.nan
    return X, signal + 0.1 * rng.normal(size=rows)


def target(y, n_classes):
    return np.digitize(y, np.linspace(-1, 2, n_classes + 1)[1:-1]) if n_classes else y


@functools.cache
def fitted(n_classes, n_jobs=2):
    X, y = table(600)
    kind = Classifier if n_classes else Regressor
    return kind(categorical_features=[2], n_jobs=n_jobs).fit(X, target(y, n_classes))


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def rmse(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_scikit_learns_checks_pass(kind):
    assert "passed" in {result["status"] for result in check_estimator(kind(), on_skip=None)}


def test_it_comes_near_the_noise_where_plain_neighbours_do_not():
    (X, y), (new, truth) = table(600), table(1000, seed=1)
    plain = vs.KNeighborsRegressor().fit(np.nan_to_num(X), y).predict(np.nan_to_num(new))
    assert rmse(fitted(0).predict(new) - truth) < 0.2 < 0.6 < rmse(plain - truth)
    assert distance_shares(fitted(0)._predictor, X)[3:].sum() < 0.05


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_come_true_and_are_never_certain(n_classes):
    new, y = table(3000, seed=1)
    proba, truth = fitted(n_classes).predict_proba(new), target(y, n_classes)
    right = proba.argmax(axis=1) == truth
    assert right.mean() > 0.8
    assert abs(proba.max(axis=1).mean() - right.mean()) < 0.04
    assert 0 < proba.min() <= proba.max() < 1


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_no_bit_depends_on_the_threads_the_batch_or_a_copy(n_classes):
    model, new = fitted(n_classes), table(700, seed=1)[0]
    whole = output(model, new)
    np.testing.assert_array_equal(output(fitted(n_classes, n_jobs=1), new), whole)
    np.testing.assert_array_equal(np.concatenate([output(model, row[None]) for row in new[:30]]), whole[:30])
    np.testing.assert_array_equal(output(model, new[::-1]), whole[::-1])
    np.testing.assert_array_equal(output(pickle.loads(pickle.dumps(model)), new), whole)
    np.testing.assert_array_equal(output(model.with_params({}).restore(model.state()), new), whole)


def test_equal_rows_weigh_as_separate_rows_would():
    rng = np.random.default_rng(0)
    points, query = rng.normal(size=(6, 2))[rng.integers(6, size=25)], rng.normal(size=(1, 2))
    y, kriging = rng.normal(size=(25, 1)), Kriging(points, smoothness=0.0, noise=0.3)
    between = np.exp(-np.linalg.norm(points[:, None] - points, axis=2)) + 0.3 * np.eye(25)
    expected = np.linalg.solve(between, np.exp(-np.linalg.norm(points - query, axis=1))) @ y
    np.testing.assert_allclose(kriging.neighbours(query, 10).sums(kriging.means(y))[0], expected)


@pytest.mark.parametrize(("k", "count"), [(1, 1), (3, 1), (4, 1), (5, 5), (8, 5), (9, 9), (30, 9)])
def test_a_tie_is_never_cut(k, count):
    grid = np.array([(a, b) for a in (-0.1, 0, 0.1) for b in (-0.1, 0, 0.1)]) + 0.7
    near = Kriging(grid, smoothness=0.5, noise=0.1).neighbours(np.full((1, 2), 0.7), k)
    assert np.count_nonzero(near.points >= 0) == np.count_nonzero(near.weights) == count


@pytest.mark.parametrize("grouped", [False, True])
def test_the_distance_follows_the_true_gradient(grouped):
    rng = np.random.default_rng(0)
    Z, answers, term_of = rng.normal(size=(40, 4)), rng.normal(size=(40, 2)), np.array([0, 1, 1, 2])
    units, turn = np.arange(40) // 4 if grouped else None, np.triu(rng.normal(size=(4, 4)), 1) / 10
    point = [rng.normal(size=3) / 3 - 1, np.array([0.2, -1, -2, 0.3]), turn + turn.T]

    def loss(weights, shape, turn):
        placed = Z * np.exp(weights[term_of]) @ (np.eye(4) + turn)
        d, (signal, noise, shared) = np.linalg.norm(placed[:, None] - placed, axis=2), np.exp(shape[:3])
        C = signal * (1 + d / (1 + np.exp(-shape[3]))) * np.exp(-d)
        C += (noise + distance.LEAST_NOISE * signal) * np.eye(40)
        C += shared * (units == units[:, None]) if grouped else 0
        return (np.linalg.slogdet(C)[1] + np.trace(answers.T @ np.linalg.solve(C, answers)) / 2) / 2

    process = distance._Process(*point[:2], point[2].astype(np.float32))
    gradient = process.gradient(Z.astype(np.float32), term_of, answers.astype(np.float32), units)
    for position, slope in enumerate(vars(gradient).values()):
        way = point[2] if position == 2 else rng.normal(size=slope.shape)
        moved = [value + 1e-6 * way if i == position else value for i, value in enumerate(point)]
        assert (loss(*moved) - loss(*point)) / 1e-6 == pytest.approx(np.vdot(slope, way), rel=0.02)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_parts_add_up(n_classes):
    model = fitted(n_classes)
    for x in table(4, seed=2)[0]:
        near = by_neighbour(model._predictor, x)
        total = near.weights @ (near.answers + near.adjustments) + near.other_weights @ near.other_answers
        made = model._predictor.conclude(total[None], np.ones(1))
        np.testing.assert_allclose((made.proba if n_classes else made.values)[0], output(model, x[None]))
        assert near.weights.sum() + near.other_weights.sum() == pytest.approx(1)

        predictor, chosen = model._predictor, np.array([1]) if n_classes else None
        base, parts = model.contributions(x[None], np.arange(len(x)), chosen)
        trends = np.vstack(predictor.trend_values(x[None]))
        without_neighbours = predictor.mix.trends @ trends + predictor.mix.plain * trends[0]
        made = predictor.conclude(without_neighbours[None], np.ones(1))
        if not n_classes or without_neighbours.min() >= 0:
            assert base + parts.sum() == pytest.approx(made.proba[0, :, 1] if n_classes else made.values[0])


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 10
    X, y = rng.normal(size=(60, 4))[groups] + 0.01 * rng.normal(size=(600, 4)), rng.normal(size=60)[groups]
    errors = []
    for model in (Regressor().fit(X, y), Regressor().fit(X, y, groups=groups)):
        rows, made = model.held_out()
        errors.append(rmse(made.values[0] - y[rows]) / y.std())
    assert errors[0] < 0.2
    assert errors[1] > 0.85


def test_in_time_order_only_the_latest_rows_are_held_out():
    rng = np.random.default_rng(0)
    times = rng.permutation(500)
    X, y = np.c_[times, rng.normal(size=500)], np.sin(times / 12)
    rows, made = Regressor().fit(X, y, times=times).held_out()
    assert sorted(times[rows]) == list(range(400, 500))
    assert rmse(made.values[0] - y[rows]) > 0.5


@pytest.mark.parametrize("rows", [1, 2, 3, 9, 10, 25])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_few_rows_are_enough(rows, n_classes):
    X, y = table(rows)
    model = (Classifier if n_classes else Regressor)().fit(X, target(y, n_classes))
    predicted = model.predict(table(20, seed=1)[0])
    assert target(y, n_classes).min() <= predicted.min() <= predicted.max() <= target(y, n_classes).max()
    assert vs.explain(model, X).prediction == model.predict(X)[0]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_units_of_the_columns_and_the_target_hardly_matter(scale):
    (X, y), (new, truth) = table(300), table(300, seed=1)
    assert rmse(Regressor().fit(X * scale, y * scale).predict(new * scale) / scale - truth) < 0.4


def test_columns_that_say_nothing_give_the_mean():
    X, y = np.c_[np.ones(60), np.full((60, 2), np.nan)], np.arange(60.0)
    predicted = Regressor(categorical_features=[2]).fit(X, y).predict([[1, np.nan, np.nan], [5, 2, 1]])
    np.testing.assert_allclose(predicted, y.mean(), atol=1.5)


def test_hundreds_of_classes_are_told_apart():
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(300, 5)), np.arange(1500) % 300
    X = np.c_[centres[y] + 0.05 * rng.normal(size=(1500, 5)), rng.normal(size=(1500, 3))]
    proba = Classifier().fit(X[:1200], y[:1200]).predict_proba(X[1200:])
    assert np.median(proba[np.arange(300), y[1200:]]) > 0.8


def test_a_class_that_no_training_row_has_keeps_its_column():
    X, y = table(80)
    model = Classifier().fit_sample(Sample(X, 2 * target(y, 2), n_classes=3))
    for made in (model.predictions(X, 3, proba=True), model.held_out()[1]):
        assert made.proba.shape == (1, 80, 3)
        assert set(made.values[0]) == {0, 2}
        assert made.proba.min() > 0


@pytest.mark.parametrize(
    ("path", "damage"),
    [
        (("knots", "starts"), lambda starts: starts + 1),
        (("knots", "starts"), lambda starts: starts[[0, 2, 1, 3, 4, 5, 6]]),
        (("knots", "columns"), lambda columns: columns + 1),
        (("knots", "categorical"), lambda flags: flags[1:]),
        (("distance", "table"), lambda table: table[1:]),
        (("distance", "table"), lambda table: table * np.inf),
        (("distance", "noise"), lambda _: 0.0),
        (("curves",), lambda table: table[:-1]),
        (("expected",), lambda table: table[:-1]),
        (("mix",), lambda shares: -shares),
        (("y",), lambda y: y[1:]),
    ],
)
def test_a_damaged_state_is_refused(path, damage):
    state = holder = copy.deepcopy(fitted(2).state())
    for key in path[:-1]:
        holder = holder[key]
    with np.errstate(invalid="ignore"):
        holder[path[-1]] = damage(holder[path[-1]])
    with pytest.raises(ValueError, match=r"cannot be right|rows"):
        Classifier().restore(state)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_trend_in_time_carries_on_as_it_did_when_held_out(direction):
    rng = np.random.default_rng(0)
    days, x = np.arange(1000), rng.normal(size=1000)
    X, y = np.c_[direction * days, x], 0.05 * days + 2 * x + rng.normal(size=1000)
    model = Regressor().fit(X[:800], y[:800], times=days[:800])
    rows, made = model.held_out()
    assert rmse(model.predict(X[800:]) - y[800:]) < 1.3 * rmse(made.values[0] - y[rows]) < 2


@pytest.mark.parametrize("n_classes", [0, 2])
def test_row_weights_tilt_the_prediction(n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 2)).round(1), rng.integers(2, size=400)
    model = (Classifier if n_classes else Regressor)().fit_sample(
        Sample(X, y, n_classes, weights=1 + 3.0 * y)
    )
    predicted = output(model, X[:100] + 0.03)
    assert predicted.reshape(100, -1)[:, -1].mean() == pytest.approx(0.8, abs=0.04)
    np.testing.assert_array_equal(
        output(model.with_params({}).restore(model.state()), X[:100] + 0.03), predicted
    )


def test_choosing_among_many_columns_does_not_flatter_noise():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 1500)), rng.normal(size=100)
    rows, made = Regressor().fit(X, y).held_out()
    assert rmse(made.values[0] - y[rows]) > 0.92 * y[rows].std()

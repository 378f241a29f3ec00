"""Linear models and naive Bayes, beside scikit-learn and statsmodels.

    python -m benchmarks.linear [fits] [tables] [rows]

Every figure is checked against the peer's answer in the same run.
"""

import sys
import warnings
from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import special
from sklearn import linear_model, metrics, naive_bayes

import voisin as vs
from benchmarks import datasets
from benchmarks.harness import best_time, machine, milliseconds, print_table

SIZES = (100, 1_000, 1_000_000)
COLUMNS = 20
HEADER = ["Work", "Rows", "voisin, ms", "Peers, ms", "Fastest peer / voisin"]


def table(rows):
    """Correlated columns, as in most tables; a number; and a class."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS)) + rng.standard_normal((rows, 1))
    signal = X @ rng.standard_normal(COLUMNS) / 3
    return X, signal + rng.standard_normal(rows), (rng.random(rows) < special.expit(signal)).astype(np.intp)


def race(work, rows, ours, peers, tolerance, answer=np.ravel, seconds=0.3):
    """A table row. Every contestant returns what ``answer`` turns into the same numbers."""
    ours()
    own_time, expected = best_time(ours, 2000, seconds)
    times = {}
    for name, peer in peers.items():
        times[name], found = best_time(peer, 2000, seconds)
        np.testing.assert_allclose(answer(found), answer(expected), atol=tolerance, err_msg=f"{work}, {name}")
    listed = ", ".join(f"{name} {milliseconds(time)}" for name, time in times.items())
    return [work, f"{rows:,}", milliseconds(own_time), listed, f"{min(times.values()) / own_time:.1f}x"]


def fits():
    for rows in SIZES:
        X, y, classes = table(rows)
        yield from _fits(X, y, classes, sm.add_constant(X))


def _fits(X, y, classes, design):
    def coef(kind, target, **options):
        return lambda: kind(**options).fit(X, target).coef_

    rows = len(X)
    peers = {
        "scikit-learn": coef(linear_model.LinearRegression, y),
        "statsmodels": lambda: sm.OLS(y, design).fit().params[1:],
    }
    yield race("Least squares", rows, coef(vs.LinearRegression, y), peers, 1e-10)
    peers = {"statsmodels": lambda: sm.OLS(y, design).fit().pvalues}
    yield race("With p values", rows, lambda: vs.LinearRegression().fit(X, y).summary().p_values, peers, 1e-8)
    peers = {"SGDRegressor": coef(linear_model.SGDRegressor, y, random_state=0)}
    yield race("Descent", rows, coef(vs.GradientDescentRegressor, y), peers, 0.1 + 30 / rows)
    peers = {
        solver: coef(linear_model.LogisticRegression, classes, solver=solver)
        for solver in ("lbfgs", "newton-cholesky")
    }
    yield race("Logistic", rows, coef(vs.LogisticRegression, classes), peers, 0.01)
    peers = {"statsmodels": lambda: sm.Logit(classes, design).fit(disp=0).bse}
    glm = vs.LogisticRegression(C=np.inf)
    yield race(
        "Logistic, standard errors", rows, lambda: glm.fit(X, classes).summary().std_errors, peers, 1e-6
    )
    peers = {"GaussianNB": lambda: naive_bayes.GaussianNB().fit(X, classes).predict_proba(X[:1])}
    yield race("Naive Bayes", rows, lambda: vs.NaiveBayes().fit(X, classes).predict_proba(X[:1]), peers, 1e-6)


def tables():
    for name in (
        "titanic",
        "spam",
        "mlc_churn",
        "lending_club",
        "dna",
        "satellite",
        "letter",
        "shuttle",
        "flights",
    ):
        yield _logistic_on(name, *datasets.split(name)[:2])
    yield _logistic_on("5,000 columns", *datasets.load("noise-200x5000"), solvers=["lbfgs"])
    yield _logistic_on("spam, lasso", *datasets.split("spam")[:2], solvers=["saga"], l1_ratio=1)
    yield _logistic_on("mlc_churn, no penalty", *datasets.split("mlc_churn")[:2], solvers=["lbfgs"], C=np.inf)
    for name in sorted(datasets.REGRESSIONS):
        yield _least_squares_on(name, *datasets.load(name))


def _logistic_on(name, X, y, solvers=("lbfgs", "newton-cholesky"), **options):
    peers = {
        solver: partial(linear_model.LogisticRegression(solver=solver, max_iter=1000, **options).fit, X, y)
        for solver in solvers
    }
    ours = partial(vs.LogisticRegression(**options).fit, X, y)
    return race(
        f"Logistic, {name}", len(X), ours, peers, 0.005, lambda m: metrics.log_loss(y, m.predict_proba(X))
    )


def _least_squares_on(name, X, y):
    peers = {"scikit-learn": partial(linear_model.LinearRegression().fit, X, y)}
    ours = partial(vs.LinearRegression().fit, X, y)
    return race(f"Least squares, {name}", len(X), ours, peers, 1e-6, lambda model: model.predict(X))


def rows():
    X, y, classes = table(SIZES[-1])
    contests = [
        ("Linear", vs.LinearRegression(), linear_model.LinearRegression(), y, "predict"),
        (
            "Logistic",
            vs.LogisticRegression(tol=1e-8),
            linear_model.LogisticRegression(tol=1e-8),
            classes,
            "predict",
        ),
        (
            "Logistic",
            vs.LogisticRegression(tol=1e-8),
            linear_model.LogisticRegression(tol=1e-8),
            classes,
            "predict_proba",
        ),
        ("Naive Bayes", vs.NaiveBayes(), naive_bayes.GaussianNB(), classes, "predict_proba"),
    ]
    for work, ours, theirs, target, method in contests:
        own, other = (getattr(model.fit(X[:1000], target[:1000]), method) for model in (ours, theirs))
        for queries in (X[:1], X):
            peers = {"scikit-learn": partial(other, queries)}
            yield race(f"{work}, {method}", len(queries), partial(own, queries), peers, 1e-4)


def main():
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (fits, tables, rows)}
    print(machine())
    for name in sys.argv[1:] or parts:
        print()
        print_table(HEADER, parts[name]())


if __name__ == "__main__":
    main()

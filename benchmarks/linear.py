"""Linear models and naive Bayes, beside scikit-learn and statsmodels.

    python -m benchmarks.linear [fits] [tables] [rows] [sparse]

Every figure is checked against the peer's answer in the same run.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import sparse, special
from sklearn import linear_model, metrics, naive_bayes
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OneHotEncoder

import voisin as vs
from benchmarks import datasets
from benchmarks.harness import best_time, machine, milliseconds, print_table

SIZES = (100, 1_000, 1_000_000)
COLUMNS = 20
HEADER = ["Work", "Rows", "voisin, ms", "Peers, ms", "Fastest peer / voisin"]
SPARSE_HEADER = ["Work", "voisin, s", "scikit-learn, s", "Ratio", "Cost reached, voisin / scikit-learn"]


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


def one_hot(rows, levels):
    """Categories with these numbers of levels, some far more common than others, and a noisy score."""
    rng = np.random.default_rng(0)
    codes = [
        rng.permutation(np.r_[np.arange(count), (count ** rng.random(rows - count)).astype(int) - 1])
        for count in levels
    ]
    score = sum(rng.normal(size=count)[own] for count, own in zip(levels, codes, strict=True))
    return OneHotEncoder().fit_transform(np.column_stack(codes)), score + rng.logistic(size=rows)


def tf_idf(rows, columns, words=100):
    """Texts whose words follow Zipf's law, and a noisy score."""
    rng = np.random.default_rng(0)
    cells = (
        np.repeat(np.arange(rows, dtype=np.int32), words),
        (columns ** rng.random(rows * words)).astype(np.int32),
    )
    X = TfidfTransformer().fit_transform(sparse.csr_array((np.ones(rows * words), cells), (rows, columns)))
    return X, X @ rng.normal(size=columns) * 4 + rng.logistic(size=rows)


def sparse_fits():
    """Each runs once, at its defaults. The cost is what both minimise, so the lower is the better."""
    for name, (X, score) in {
        "one-hot, 200,000 x 50,000": one_hot(200_000, [45_000, 4_800, 180, 15, 5]),
        "TF-IDF, 20,000 x 200,000": tf_idf(20_000, 200_000),
    }.items():
        two, five = (np.digitize(score, np.quantile(score, np.arange(1, k) / k)) for k in (2, 5))
        for work, kind, y, options in [
            ("Logistic", "LogisticRegression", two, {}),
            ("Logistic, 5 classes", "LogisticRegression", five, {}),
            ("Lasso, liblinear", "LogisticRegression", two, {"l1_ratio": 1, "solver": "liblinear"}),
            ("Least squares", "LinearRegression", score, {}),
        ]:
            getattr(vs, kind)(**options).fit(X[:300], y[:300])
            seconds, costs = [], []
            for library in (vs, linear_model):
                start, model = time.perf_counter(), getattr(library, kind)(**options).fit(X, y)
                seconds.append(time.perf_counter() - start)
                costs.append(_cost(model, X, y))
            ratios = f"{seconds[1] / seconds[0]:.1f}x", f"{costs[0] / costs[1]:.4f}"
            yield [f"{work}, {name}", *(f"{taken:.2f}" for taken in seconds), *ratios]


def _cost(model, X, y):
    if not hasattr(model, "classes_"):
        return np.mean((model.predict(X) - y) ** 2)
    penalty = abs(model.coef_).sum() if model.l1_ratio else (model.coef_**2).sum() / 2
    return penalty - model.predict_log_proba(X)[np.arange(len(y)), y].sum()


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
    parts = {part.__name__: part for part in (fits, tables, rows)} | {"sparse": sparse_fits}
    print(machine())
    for name in sys.argv[1:] or parts:
        print()
        print_table(SPARSE_HEADER if name == "sparse" else HEADER, parts[name]())


if __name__ == "__main__":
    main()

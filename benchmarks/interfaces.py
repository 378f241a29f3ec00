"""Every feature through every interface, beside what a scikit-learn user would run.

    python -m benchmarks.interfaces [estimators study families model command start] [narrow ...] [100 ...]

Any of the three lists may be left out, and then stands for all its values. The tables are made up.
"""

import functools
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, naive_bayes, neighbors, tree

import voisin as vs
from benchmarks import peers
from benchmarks.harness import best_time, machine, milliseconds, print_table

# Name: numeric columns, categorical columns, classes.
SHAPES = {"narrow": (4, 0, 2), "wide": (120, 0, 2), "categorical": (2, 8, 2), "classes": (12, 0, 40)}
SIZES = (100, 10_000, 1_000_000)
# Past this many rows, a peer's grid search or full forest takes many minutes.
LARGE = 100_000


@functools.lru_cache(maxsize=1)
def make_table(shape, rows):
    """Columns that follow four hidden factors, some skewed and some rounded."""
    numeric, categorical, classes = SHAPES[shape]
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((rows, 4))

    def column():
        return factors @ rng.standard_normal(4) + 0.5 * rng.standard_normal(rows)

    forms = (lambda x: x, lambda x: np.exp(x / 2), lambda x: np.round(3 * x))
    columns = {f"x{i}": forms[i % 3](column()) for i in range(numeric)}
    for i in range(categorical):
        columns[f"c{i}"] = pd.qcut(column(), 3 + i, labels=[f"level {j}" for j in range(3 + i)]).astype(str)
    signal = factors[:, 0] * factors[:, 1] + factors[:, 2] + 0.2 * rng.standard_normal(rows)
    labels = pd.qcut(signal, min(classes, rows // 10), labels=False)
    return pd.DataFrame(columns).assign(y=np.char.add("class ", labels.astype(str))), signal


def race(work, ours, *rivals):
    """Against the fastest rival. The first run may compile, so it counts only if it is very long."""
    first = best_time(ours, 1)[0]
    mine = first if first > 20 else best_time(ours, 5, 0.5)[0]
    others = [best_time(rival, 5, 1)[0] for rival in rivals]
    return [
        work,
        milliseconds(mine),
        *([milliseconds(min(others)), f"{min(others) / mine:.2f}x"] if others else ["", ""]),
    ]


def estimators(table, signal):
    X = pd.get_dummies(table.drop(columns="y")).to_numpy(float)
    X = np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))
    y, queries = pd.factorize(table["y"])[0], X[: min(len(X) // 5, 5_000)] + 0.01
    trees = {"n_estimators": 100 if len(X) < LARGE else 2, "random_state": 0, "n_jobs": -1}
    pairs = {
        "KNN": (vs.KNeighborsClassifier(), neighbors.KNeighborsClassifier(n_jobs=-1), y),
        "Tree": (vs.DecisionTreeClassifier(max_depth=12), tree.DecisionTreeClassifier(max_depth=12), y),
        "Forest": (vs.RandomForestClassifier(**trees), ensemble.RandomForestClassifier(**trees), y),
        "Least squares": (vs.LinearRegression(), linear_model.LinearRegression(), signal),
        "Logistic": (vs.LogisticRegression(), linear_model.LogisticRegression(max_iter=1000), y),
        "Naive Bayes": (vs.NaiveBayes(), naive_bayes.GaussianNB(), y),
    }
    for name, (*both, target) in pairs.items():
        yield race(
            f"{name}, fit and predict", *(lambda m=m, t=target: m.fit(X, t).predict(queries) for m in both)
        )
        both[1].set_params(**{key: None for key in both[1].get_params() if key == "n_jobs"})
        yield race(f"{name}, one row", *(lambda m=m: m.predict(queries[:1]) for m in both))


def _searches(table, task, *arguments):
    """GridSearchCV on one core and on all. Past a small table, the second is the faster."""
    train = table.sample(frac=0.8, random_state=0)
    jobs = (None, -1) if len(table) < 1_000 else (-1,) if len(table) < LARGE else ()
    return [functools.partial(peers.grid_search, train, "y", task, count, *arguments) for count in jobs]


def study(table, signal):
    for name, options in (("Classic study", {"classic": True}), ("Default study", {})):
        yield race(
            name, lambda o=options: vs.study(table, "y", **o).to_dict(), *_searches(table, "classification")
        )


def families(table, signal):
    """Three folds and the same grid on both sides."""
    for family, (_, _, grid) in peers.FAMILIES.items():
        if family == "knn":
            continue
        data, task = (
            (table.assign(y=signal), "regression") if family == "linear" else (table, "classification")
        )
        ours = functools.partial(vs.study, data, "y", model=family, param=grid, cv=3)
        yield race(
            f"Study of {family}", lambda ours=ours: ours().to_dict(), *_searches(data, task, family, 3)
        )


def _fitted(table):
    result = vs.study(
        table,
        "y",
        classic=True,
        k=5,
        cv="holdout",
        test_size=min(len(table) // 5, 2000),
        validation_size=min(len(table) // 5, 2000),
    )
    train = table.iloc[result.design.train]
    pipeline = peers.pipeline(train.drop(columns="y"), "classification").fit(
        train.drop(columns="y"), train["y"]
    )
    return result, pipeline


def model(table, signal):
    (result, pipeline), row = _fitted(table), table.drop(columns="y")[:1]
    yield race("Model, one raw row", lambda: result.model.predict(row), lambda: pipeline.predict(row))
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "m.voisin"), Path(folder, "m.joblib")
        yield race("Save", lambda: vs.save(result.model, ours), lambda: joblib.dump(pipeline, theirs))
        yield race(
            "Load and predict a row",
            lambda: vs.load(ours).predict(row),
            lambda: joblib.load(theirs).predict(row),
        )
        yield race("Explain a row", lambda: str(vs.explain(result.model, row)))
        yield race("HTML report", lambda: vs.report(result, Path(folder, "r.html")))


def _process(*arguments, **options):
    return lambda: subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, **options
    )


def command(table, signal):
    result, pipeline = _fitted(table)
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs, data, out = (
            Path(folder, name) for name in ("m.voisin", "m.joblib", "in.csv", "out.csv")
        )
        vs.save(result.model, ours)
        joblib.dump(pipeline, theirs)
        table.drop(columns="y")[:10_000].to_csv(data, index=False)
        yield race(
            "voisin predict",
            _process("-m", "voisin", "predict", ours, data, "-o", out),
            _process("-m", "benchmarks.peers", "predict", theirs, data, out),
        )
        yield race("voisin explain", _process("-m", "voisin", "explain", ours, data))
        table.to_csv(data, index=False)
        studying = ["-m", "voisin", "study", data, "--target", "y", "--classic"]
        rivals = [_process("-m", "benchmarks.peers", "study", data, "y")] if len(table) < LARGE else []
        yield race("voisin study --classic", _process(*studying), *rivals)
        yield race("The same with a PDF", _process(*studying, "--report", Path(folder, "r.pdf")))


def start():
    """What the first run after an install costs is in first_run.py."""
    yield race("voisin --help", _process("-m", "voisin", "--help"))


def rows(parts, shapes, sizes):
    if "start" in parts:
        yield from (["", "", *row] for row in start())
    for size in sizes:
        for shape in shapes:
            for part in (estimators, study, families, model, command):
                if part.__name__ in parts:
                    # A million rows of 120 columns would take the peers many minutes.
                    count = min(size, LARGE) if shape == "wide" else size
                    yield from ([shape, f"{count:,}", *row] for row in part(*make_table(shape, count)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    asked = sys.argv[1:]
    chosen = [
        [value for value in values if str(value) in asked] or values
        for values in (("estimators", "study", "families", "model", "command", "start"), SHAPES, SIZES)
    ]
    print(machine())
    print_table(["Shape", "Rows", "Work", "voisin, ms", "scikit-learn, ms", "Ratio"], rows(*chosen))

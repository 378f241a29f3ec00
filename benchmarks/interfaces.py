"""Every feature through every interface, beside what a scikit-learn user would run.

    python -m benchmarks.interfaces [estimators studies models commands] [mixed ...] [100 10000 1000000]

Without a part it runs all four, without a shape it takes the mixed table, and without a size the first two.
The tables are made up. Each cell gives voisin's time, and how many times longer the peer took.
Long work is run only once, so the first run after an install also times the compilation.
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
import polars as pl
from catboost import CatBoostClassifier
from sklearn import ensemble, linear_model, naive_bayes, neighbors, tree

import voisin as vs
from benchmarks import peers
from benchmarks.harness import best_time, machine, milliseconds, print_table

# Name: numeric columns, categorical columns, classes.
SHAPES = {
    "mixed": (9, 3, 3),
    "narrow": (4, 0, 2),
    "wide": (120, 0, 2),
    "categorical": (2, 8, 2),
    "classes": (12, 0, 40),
}
SIZES = (100, 10_000)
# From this many rows, forests are small, and a study has a peer only in the families whose fits are quick.
LARGE, QUICK = 100_000, ("linear", "bayes")
# Work is repeated unless it took so many seconds.
LONG = 1


@functools.cache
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


def _seconds(run):
    first = best_time(run, 1)[0]
    return first if first > LONG else min(first, best_time(run, 20, 0.1)[0])


def race(work, ours, *rivals):
    """Against the fastest rival."""
    mine = _seconds(ours)
    cell = f"{milliseconds(mine)} ms" if mine < 1 else f"{mine:.1f} s"
    if not rivals:
        return work, cell
    ratio = min(map(_seconds, rivals)) / mine
    return work, f"{cell}, {ratio:.{int(ratio < 10)}f}x"


def estimators(table, signal):
    X = pd.get_dummies(table.drop(columns="y")).to_numpy(float)
    X = np.ascontiguousarray((X - X.mean(axis=0)) / X.std(axis=0))
    y, queries = pd.factorize(table["y"])[0], X[: min(len(X) // 5, 5_000)] + 0.01
    trees = {"n_estimators": 100 if len(X) < LARGE else 2, "random_state": 0, "n_jobs": -1}
    rounds = {"max_iter": 100 if len(X) < LARGE else 20, "early_stopping": False}
    booster = CatBoostClassifier(verbose=False, allow_writing_files=False)
    contests = {
        "Adjusted neighbours": (vs.AdjustedNeighborsClassifier(), *[booster] * (len(X) < LARGE)),
        "KNN": (vs.KNeighborsClassifier(), neighbors.KNeighborsClassifier(n_jobs=-1)),
        "Tree": (vs.DecisionTreeClassifier(max_depth=12), tree.DecisionTreeClassifier(max_depth=12)),
        "Forest": (vs.RandomForestClassifier(**trees), ensemble.RandomForestClassifier(**trees)),
        "Boosting": (vs.BoostingClassifier(**rounds), ensemble.HistGradientBoostingClassifier(**rounds)),
        "Least squares": (vs.LinearRegression(), linear_model.LinearRegression()),
        "Logistic": (vs.LogisticRegression(), linear_model.LogisticRegression(max_iter=1000)),
        "Naive Bayes": (vs.NaiveBayes(), naive_bayes.GaussianNB()),
    }
    for name, rivals in contests.items():
        target = signal if name == "Least squares" else y
        yield race(
            f"{name}, fit and predict", *(lambda m=m, t=target: m.fit(X, t).predict(queries) for m in rivals)
        )
        for peer in rivals[1:]:
            if "n_jobs" in peer.get_params():
                peer.set_params(n_jobs=None)
        yield race(f"{name}, one row", *(lambda m=m: m.predict(queries[:1]) for m in rivals))


def _contests(table, signal):
    """Each is a name, a table, a study's options, and the arguments of its peer if that is run.

    A family other than KNN has three folds, and the same grid on both sides.
    """
    small = len(table) < LARGE
    yield "default", table, {}, small and ["catboost", "y"]
    yield "classic KNN", table, {"classic": True}, small and ["study", "y"]
    for family, (_, _, grid) in list(peers.FAMILIES.items())[1:]:
        data, task = (
            (table.assign(y=signal), "regression") if family == "linear" else (table, "classification")
        )
        grid = grid | {"n_estimators": [5, 10]} if family == "forest" and not small else grid
        peer = (small or family in QUICK) and ["study", "y", task, family, 3]
        yield family, data, {"model": family, "param": grid, "cv": 3}, peer


def studies(table, signal):
    for name, data, options, peer in _contests(table, signal):
        rivals = [functools.partial(peers.WORK[peer[0]], data, *peer[1:])] if peer else []
        yield race(f"Study, {name}", lambda d=data, o=options: vs.study(d, "y", **o).to_dict(), *rivals)


@functools.cache
def _fitted(shape, rows):
    """By name: a study, and the pipeline that stands for its model, if scikit-learn has one."""
    table, size = make_table(shape, rows)[0], min(rows // 5, 2000)
    plain = vs.study(table, "y", classic=True, k=5, cv="holdout", test_size=size, validation_size=size)
    train = table.iloc[plain.design.train]
    X = train.drop(columns="y")
    pipeline = peers.pipeline(X, "classification").fit(X, train["y"])
    return {"Default model": (vs.study(table, "y"), []), "Plain KNN": (plain, [pipeline])}


def models(table, signal, fitted, folder):
    row, ours, theirs = table.drop(columns="y")[:1], folder / "m.voisin", folder / "m.joblib"

    def races(name, study, pipelines):
        model = study.model
        for work, own, rival in [
            ("one raw row", lambda: model.predict(row), lambda: pipelines[0].predict(row)),
            ("save", lambda: vs.save(model, ours), lambda: joblib.dump(pipelines[0], theirs)),
            (
                "load and predict",
                lambda: vs.load(ours).predict(row),
                lambda: joblib.load(theirs).predict(row),
            ),
        ]:
            yield race(f"{name}, {work}", own, *[rival] * len(pipelines))
        yield race(f"{name}, explain a row", lambda: str(vs.explain(model, row)))
        yield race(f"{name}, HTML report", lambda: vs.report(study, folder / "r.html"))

    for name, (study, pipelines) in fitted.items():
        yield from races(name, study, pipelines)


def _process(*arguments):
    return lambda: subprocess.run(
        [sys.executable, "-m", *map(str, arguments)], check=True, capture_output=True
    )


def commands(table, signal, fitted, folder):
    """What the first run after an install costs is in first_run.py."""
    ours, theirs, data, out = (folder / name for name in ("m.voisin", "m.joblib", "in.csv", "out.csv"))
    table.drop(columns="y")[:10_000].to_csv(data, index=False)
    for name, (study, pipelines) in fitted.items():
        vs.save(study.model, ours)
        for pipeline in pipelines:
            joblib.dump(pipeline, theirs)
        rivals = [_process("benchmarks.peers", "predict", theirs, data, out)] * len(pipelines)
        yield race(f"{name}, `voisin predict`", _process("voisin", "predict", ours, data, "-o", out), *rivals)
        yield race(f"{name}, `voisin explain`", _process("voisin", "explain", ours, data))
    studying = ["voisin", "study", data, "--target", "y"]
    for name, frame, options, peer in _contests(table, signal):
        # pandas would take ten times longer to write it.
        pl.DataFrame({column: frame[column].tolist() for column in frame}).write_csv(data)
        rivals = [_process("benchmarks.peers", peer[0], data, *peer[1:])] if peer else []
        yield race(f"`voisin study`, {name}", _process(*studying, *_flags(options)), *rivals)
    yield race("Classic KNN with a PDF", _process(*studying, "--classic", "--report", folder / "r.pdf"))


def _flags(options):
    for option, value in options.items():
        if option == "param":
            for name, values in value.items():
                yield f"--param={name}={','.join(map(str, values))}"
        else:
            yield f"--{option}" if value is True else f"--{option}={value}"


def results(parts, shape, rows):
    table, signal = make_table(shape, rows)
    for part in parts:
        if part in (estimators, studies):
            yield from part(table, signal)
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield from part(table, signal, _fitted(shape, rows), Path(folder))


def main(asked):
    warnings.simplefilter("ignore")
    every = (estimators, studies, models, commands)
    parts = [part for part in every if part.__name__ in asked] or every
    sizes = [int(word) for word in asked if word.isdecimal()] or SIZES
    print(machine())
    for shape in [shape for shape in SHAPES if shape in asked] or ["mixed"]:
        lines = zip(*(results(parts, shape, rows) for rows in sizes), strict=True)
        print_table(
            [f"Work, on the {shape} table", *(f"{rows:,} rows" for rows in sizes)],
            ([line[0][0], *(cell for _, cell in line)] for line in lines),
        )


if __name__ == "__main__":
    main(sys.argv[1:])

"""Trees and forests beside their peers.

python -m benchmarks.trees forest|tree|row|memory|accuracy [SET ...] [--peers NAME,NAME]

The sets are those of SETS, unless some of them or of MADE_UP are named.
"""

import argparse
import logging
import math
import pickle

import numpy as np
from sklearn import ensemble, tree

import voisin as vs
from benchmarks import datasets
from benchmarks.harness import (
    best_time,
    geometric_mean,
    machine,
    megabytes,
    milliseconds,
    peak_memory,
    print_table,
)

SETS = ["spam", "letter", "satellite", "shuttle", "flights", "fashion", "noise-105000x32", "diamonds"]
FASHION_ROWS = 20_000
SEEDS = range(5)
MADE_UP = ["skewed", "classes", "missing", "wide", "levels", "levels-classes", "levels-numbers"]
# The columns of the "levels" tables that are categories. scikit-learn and intelex take them as numbers.
CATEGORICAL = [0, 1, 2, 3]


def make_up(name):
    rng = np.random.default_rng(0)
    X = rng.standard_normal({"wide": (400, 10_000), "missing": (20_000, 20)}.get(name, (12_000, 10)))
    noise = rng.standard_normal(len(X))
    if name == "skewed":
        return X, np.exp(X[:, 0] + X[:, 1] * X[:, 2] / 3 + noise / 3)
    if name == "classes":
        y = rng.integers(0, 200, len(X))
        return rng.standard_normal((200, X.shape[1]))[y] + X / 2, y
    if name in ("missing", "wide"):
        y = (X[:, 0] * X[:, 1] + 2 * X[:, 2] + noise / 2 > 0).astype(np.intp)
        return np.where(rng.random(X.shape) < 0.2 * (name == "missing"), np.nan, X), y
    codes = rng.integers(0, [1000, 300, 50, 12], (len(X), len(CATEGORICAL)))
    signal = rng.standard_normal(1000)[codes[:, [0, 2]]].sum(axis=1) + X[:, 0] + noise / 3
    classes = {"levels": 2, "levels-classes": 10}.get(name)
    return np.c_[codes, X[:, :2]], signal.argsort().argsort() * classes // len(X) if classes else signal


def load(name):
    if name in MADE_UP:
        X, y = make_up(name)
        train = len(X) * 4 // 5
        return X[:train], y[:train], X[train:], y[train:]
    X, y, X_test, y_test = datasets.split(name)
    rows = FASHION_ROWS if name == "fashion" else None
    return X[:rows], y[:rows], X_test, y_test


def kind_for(y):
    return "Regressor" if y.dtype.kind == "f" else "Classifier"


def forest_of(module, y, seed=0):
    return getattr(module, f"RandomForest{kind_for(y)}")(n_estimators=100, n_jobs=-1, random_state=seed)


def tree_of(module, y):
    return getattr(module, f"DecisionTree{kind_for(y)}")(random_state=0)


def intelex_forest(y):
    import sklearnex.ensemble

    logging.getLogger("sklearnex").setLevel(logging.WARNING)
    return forest_of(sklearnex.ensemble, y)


class YdfForest:
    """YDF with full trees, and as many columns tried at a node as the others."""

    def __init__(self, y):
        self.numeric, self.categorical_features = kind_for(y) == "Regressor", []

    def _columns(self, X):
        chosen = self.categorical_features
        levels = {f"c{j}": X[:, j].astype(np.int64) for j in chosen}
        return {"x": np.delete(X, chosen, axis=1) if chosen else X, **levels}

    def fit(self, X, y):
        import ydf

        ydf.verbose(0)
        learner = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if self.numeric else ydf.Task.CLASSIFICATION,
            num_trees=100,
            max_depth=-1,
            min_examples=1,
            num_candidate_attributes=X.shape[1] if self.numeric else math.isqrt(X.shape[1]),
            winner_take_all=False,
            compute_oob_performances=False,
            features=[(f"c{j}", ydf.Semantic.CATEGORICAL) for j in self.categorical_features] or None,
            include_all_columns=bool(self.categorical_features),
            min_vocab_frequency=1,
        )
        self.model = learner.train(self._columns(X) | {"y": y})
        return self

    def predict(self, X):
        columns = self._columns(X)
        return self.model.predict(columns) if self.numeric else self.model.predict_class(columns).astype(int)


PEERS = {"scikit-learn": lambda y: forest_of(ensemble, y), "intelex": intelex_forest, "YDF": YdfForest}


def quality(predicted, truth):
    """RMSE for numbers, and otherwise accuracy in points."""
    if kind_for(truth) == "Regressor":
        return math.sqrt(np.mean((predicted - truth) ** 2))
    return 100 * np.mean(predicted == truth)


def measure(model, X, y, X_test, y_test):
    """The times to fit and to predict, and the quality of the predictions."""
    model.fit(X[:500], y[:500]).predict(X_test[:5])
    fitting, _ = best_time(lambda: model.fit(X, y), seconds=1.2)
    predicting, predicted = best_time(lambda: model.predict(X_test), seconds=0.3)
    return fitting, predicting, quality(predicted, y_test)


def race(sets, peers, own):
    """Cells are fit / predict in milliseconds, and (quality). Ratios are to the fastest peer at each."""
    ratios = []

    def rows():
        for name in sets:
            data = load(name)
            models = [make(data[1]) for make in (*peers.values(), own)]
            for model in models:
                if name.startswith("levels") and hasattr(model, "categorical_features"):
                    model.categorical_features = CATEGORICAL
            results = np.array([measure(model, *data) for model in models])
            ratios.append(results[:-1, :2].min(axis=0) / results[-1, :2])
            cells = [
                f"{milliseconds(fit)} / {milliseconds(use)} ({score:.2f})" for fit, use, score in results
            ]
            yield name, *cells, *(f"{ratio:.1f}x" for ratio in ratios[-1])
        means = (f"{geometric_mean(column):.1f}x" for column in np.transpose(ratios))
        yield "geometric mean", *[""] * (len(peers) + 1), *means

    print_table(["Set", *peers, "voisin", "Fit", "Predict"], rows())


def one_row(name):
    X, y, X_test, _ = load(name)
    cells = [name]
    single_thread = forest_of(ensemble, y).set_params(n_jobs=None)
    for pair in ((tree_of(tree, y), tree_of(vs, y)), (single_thread, forest_of(vs, y))):
        times = []
        for model in pair:
            model.fit(X, y).predict(X_test[:1])
            seconds, _ = best_time(
                lambda m=model: [m.predict(X_test[i : i + 1]) for i in range(200)], seconds=0.3
            )
            times.append(seconds / 200 * 1e6)
        cells += [f"{times[0]:,.0f}", f"{times[1]:.1f}", f"{times[0] / times[1]:,.1f}x"]
    return cells


def memory(name):
    X, y, *_ = load(name)
    peaks, sizes = [], []
    for module in (ensemble, vs):
        model = forest_of(module, y).fit(X[:500], y[:500])
        peaks.append(peak_memory(lambda m=model: m.fit(X, y)))
        sizes.append(len(pickle.dumps(model)))
    return name, *(cell for a, b in (peaks, sizes) for cell in (megabytes(a), megabytes(b), f"{b / a:.0%}"))


def accuracy(name):
    X, y, X_test, y_test = load(name)
    theirs, ours = (
        np.mean([quality(forest_of(module, y, seed).fit(X, y).predict(X_test), y_test) for seed in SEEDS])
        for module in (ensemble, vs)
    )
    gap = f"{ours / theirs - 1:+.2%} RMSE" if kind_for(y) == "Regressor" else f"{ours - theirs:+.2f} points"
    return name, f"{theirs:.2f}", f"{ours:.2f}", gap


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["forest", "tree", "row", "memory", "accuracy"])
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--peers", default=",".join(PEERS))
    options = parser.parse_args()
    print(machine(), end="\n\n")
    pair = ["scikit-learn", "voisin"]
    if options.what == "forest":
        race(
            options.sets, {name: PEERS[name] for name in options.peers.split(",")}, lambda y: forest_of(vs, y)
        )
    elif options.what == "tree":
        race(options.sets, {"scikit-learn": lambda y: tree_of(tree, y)}, lambda y: tree_of(vs, y))
    elif options.what == "row":
        header = [f"{model}, {cell}" for model in ("Tree", "Forest") for cell in (*pair, "ratio")]
        print_table(["Set (µs)", *header], map(one_row, options.sets))
    elif options.what == "memory":
        header = [f"{what}, {cell}" for what in ("Peak of fit", "Pickled") for cell in (*pair, "share")]
        print_table(["Set (MB)", *header], map(memory, options.sets))
    else:
        print_table(["Set", *pair, "Difference"], map(accuracy, options.sets))


if __name__ == "__main__":
    main()

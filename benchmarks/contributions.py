"""The Shapley values of a whole table, beside those of LightGBM and CatBoost.

python -m benchmarks.contributions [--defaults] [SET ...]

Each peer meets an ensemble of voisin's with its own shape: 100 trees of 31 leaves for LightGBM, and 100
symmetric trees of depth 6 for CatBoost. With --defaults, the default model meets CatBoost's instead. All are
fitted on at most 3,000 rows, and explain at most 20,000. Every sum is checked against its prediction.
"""

import argparse

import catboost
import lightgbm
import numpy as np

import voisin as vs
from benchmarks import datasets
from benchmarks.harness import best_time, geometric_mean, machine, milliseconds, print_table
from voisin import parallel
from voisin.learners.boosting.booster import Boosters
from voisin.learners.boosting.ensemble import probabilities
from voisin.learners.boosting.kernels.grower import Style

SETS = ["concrete", "spam", "satellite", "diamonds"]
TREES, LEAVES, DEPTH, TRAINED, EXPLAINED = 100, 31, 6, 3_000, 20_000


def time_trees(X, y, n_classes, style):
    none, rows = np.zeros(X.shape[1], bool), slice(TRAINED)
    boosters = Boosters(X[rows], y[rows], n_classes, None, none, np.full(len(y[rows]), -1), 0)
    boosters.prepare(style.leaves, style.bins)
    boosters.advance(style, TREES)
    trees, columns, chosen = boosters.trees(), np.arange(X.shape[1]), y if n_classes else None
    trees.contributions(X[:9], columns, None if chosen is None else chosen[:9])
    seconds, (base, values) = best_time(lambda: trees.contributions(X, columns, chosen), 5, 0.3)
    made = probabilities(trees.scores(X))[np.arange(len(X)), y] if n_classes else trees.scores(X)[:, 0]
    np.testing.assert_allclose(base + values.sum(axis=1), made, 1e-9, 1e-9)
    return seconds


def time_default(X, y, n_classes):
    kind = vs.AdjustedNeighborsClassifier if n_classes else vs.AdjustedNeighborsRegressor
    model, columns = kind().fit(X[:TRAINED], y[:TRAINED]), np.arange(X.shape[1])
    model.contributions(X[:9], columns, y[:9] if n_classes else None)
    return best_time(lambda: model.contributions(X, columns, y if n_classes else None), 3, 0.3)[0]


def time_lightgbm(X, y, n_classes):
    """It has a tree for each class, so it gets fewer rounds, for the same number of trees."""
    kind = lightgbm.LGBMClassifier if n_classes else lightgbm.LGBMRegressor
    rounds = TREES // (n_classes if n_classes > 2 else 1)
    model = kind(n_estimators=rounds, num_leaves=LEAVES, verbose=-1, n_jobs=parallel.threads())
    booster = model.fit(X[:TRAINED], y[:TRAINED]).booster_
    seconds, values = best_time(lambda: booster.predict(X, pred_contrib=True), 3, 0.3)
    sums = values.reshape(len(X), -1, X.shape[1] + 1).sum(axis=2).squeeze()
    np.testing.assert_allclose(sums, booster.predict(X, raw_score=True), 1e-6, 1e-6)
    return seconds


def time_catboost(X, y, n_classes, **params):
    kind = catboost.CatBoostClassifier if n_classes else catboost.CatBoostRegressor
    model = kind(verbose=False, allow_writing_files=False, thread_count=parallel.threads(), **params)
    model.fit(X[:TRAINED], y[:TRAINED])
    pool = catboost.Pool(X)
    seconds, values = best_time(
        lambda: model.get_feature_importance(pool, type="ShapValues", thread_count=parallel.threads()), 5, 0.3
    )
    np.testing.assert_allclose(values.sum(axis=-1), model.predict(X, "RawFormulaVal"), 1e-6, 1e-6)
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--defaults", action="store_true")
    options, ratios = parser.parse_args(), []
    peers = ["CatBoost"] if options.defaults else ["LightGBM", "CatBoost"]

    def row(name):
        X, y = datasets.load(name)
        order = np.random.default_rng(0).permutation(len(X))[:EXPLAINED]
        table = X[order], y[order], 0 if y.dtype.kind == "f" else int(y.max()) + 1
        if options.defaults:
            pairs = [(time_default(*table), time_catboost(*table))]
        else:
            leafwise = Style(rate=0.1, leaves=LEAVES, depth=LEAVES, bins=255, least_rows=20)
            symmetric = Style(rate=0.1, symmetric=True, leaves=2**DEPTH, depth=DEPTH, bins=255, l2=3.0)
            pairs = [
                (time_trees(*table, leafwise), time_lightgbm(*table)),
                (time_trees(*table, symmetric), time_catboost(*table, iterations=TREES, learning_rate=0.1)),
            ]
        ratios.append([peer / own for own, peer in pairs])
        cells = [
            cell for own, peer in pairs for cell in (*map(milliseconds, (own, peer)), f"{peer / own:.1f}x")
        ]
        return [name, f"{len(order):,} x {X.shape[1]}", *cells]

    print(machine())
    header = [title for peer in peers for title in ("voisin, ms", f"{peer}, ms", "Speed")]
    print_table(["Table", "Rows", *header], map(row, options.sets))
    for peer, own in zip(peers, zip(*ratios, strict=True), strict=True):
        print(f"Geometric mean beside {peer}: {geometric_mean(own):.1f}x.")


if __name__ == "__main__":
    main()

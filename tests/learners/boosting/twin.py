"""Slow, plain boosting and Shapley values, which share no code with the kernels."""

import itertools
import math

import numpy as np


def boosted_scores(X, y, n_classes, weights, rules, rounds):
    """The training rows' scores after so many trees, each of which tries every threshold."""
    if n_classes:
        shares = np.bincount(y, weights) / weights.sum()
        truth = np.eye(n_classes)[y] if n_classes > 2 else y[:, None]
        start = np.log(shares) - np.log(shares).mean() if n_classes > 2 else [np.log(shares[1] / shares[0])]
    else:
        truth, start = y[:, None], [np.average(y, weights=weights)]
    scores = np.tile(start, (len(y), 1))
    for _ in range(rounds):
        made, curvature = scores, np.ones_like(scores)
        if n_classes:
            made = np.exp(scores) / (np.exp(scores).sum(1, keepdims=True) + (n_classes == 2))
            curvature = made * (1 - made)
        g, h = (truth - made) * weights[:, None], curvature * weights[:, None]
        for rows, _, value in _leaves(X, g, h, rules):
            scores[rows] += rules.rate * value
    return scores


def _leaves(X, g, h, rules):
    def step(rows, parent):
        return (g[rows].sum(0) + rules.pull * parent) / (h[rows].sum(0) + rules.l2 + rules.pull)

    def worth(rows):
        return (g[rows].sum(0) ** 2 / (h[rows].sum(0) + rules.l2)).sum()

    def sides(rows, column, cut):
        both = rows[X[rows, column] <= cut], rows[X[rows, column] > cut]
        return both if min(map(len, both)) >= rules.least_rows else (rows,)

    def gain(places, column, cut):
        rows = [leaves[place][0] for place in places]
        return sum(sum(map(worth, sides(own, column, cut))) - worth(own) for own in rows)

    leaves = [(np.arange(len(X)), 0, step(slice(None), 0))]
    cuts = [(column, cut) for column in range(X.shape[1]) for cut in np.unique(X[:, column])]
    for _ in range(rules.depth if rules.symmetric else rules.leaves - 1):
        groups = [[place] for place, leaf in enumerate(leaves) if leaf[1] < rules.depth]
        choices = [
            (places, *cut) for places in ([range(len(leaves))] if rules.symmetric else groups) for cut in cuts
        ]
        best = max(choices, key=lambda choice: gain(*choice), default=None)
        if best is None or gain(*best) <= 0:
            break
        for place in reversed(best[0]):
            rows, depth, value = leaves[place]
            if len(both := sides(rows, *best[1:])) == 2:
                leaves[place : place + 1] = [(side, depth + 1, step(side, value)) for side in both]
    return leaves


def expected_scores(trees, row, known):
    """The scores if only the ``known`` columns are read, and the others follow the training weights."""
    features, leaves, bins, columns = trees.features, trees.leaves, [], []
    edges, tables = features.edges.tolist(), features.tables.tolist()
    for column, x in enumerate(row):
        own, edges = edges[: features.edge_counts[column]], edges[features.edge_counts[column] :]
        unknown = np.isnan(x) or (features.categorical[column] and x not in own)
        for _ in range(features.feature_counts[column]):
            bins.append(tables[len(own) if unknown else sum(edge < x for edge in own)])
            columns.append(column)
            tables = tables[len(own) + 1 :]

    def below(first, size, leaf, after):
        """The weight and the expected values of what is leaf ``leaf`` once ``after`` leaves exist."""
        later = [s for s in range(after, size) if leaves.parent[first + s] == leaf]
        if not later:
            return float(leaves.weight[first + leaf]), leaves.values[first + leaf].astype(float)
        split, feature = later[0], leaves.feature[first + later[0]]
        (a, low), (b, high) = (below(first, size, side, split + 1) for side in (leaf, split))
        if columns[feature] in known:
            return a + b, high if bins[feature] > leaves.cut[first + split] else low
        return a + b, (a * low + b * high) / (a + b)

    spans = zip(leaves.sizes.cumsum() - leaves.sizes, leaves.sizes, strict=True)
    return trees.base + trees.unit * sum(below(first, size, 0, 1)[1] for first, size in spans)


def shapley_values(trees, row):
    columns, parts = range(len(row)), np.zeros((len(row), len(trees.base)))
    subsets = [frozenset(s) for size in range(len(row) + 1) for s in itertools.combinations(columns, size)]
    worth = {subset: expected_scores(trees, row, subset) for subset in subsets}
    for subset in subsets:
        for column in set(columns) - subset:
            parts[column] += (worth[subset | {column}] - worth[subset]) / math.comb(len(row) - 1, len(subset))
    return worth[frozenset()], parts / len(row)


def mixed(rows, n_classes=0, seed=0):
    """A number, a number with missing cells, a small category and a large one, which all matter."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=(rows, 2)), rng.integers(0, 5, rows), rng.integers(0, 40, rows)]
    X[rng.random(rows) < 0.2, 1] = np.nan
    y = X[:, 0] * (X[:, 2] % 2) + np.nan_to_num(X[:, 1], nan=2) + X[:, 3] % 3 + rng.normal(size=rows) / 3
    return X, y.argsort().argsort() * n_classes // rows if n_classes else y


CATEGORICAL = np.array([False, False, True, True])

"""Whether a default study's intervals are honest, in a seeded simulation.

    python -m benchmarks.coverage [RUNS]

Each run studies fresh rows. The model's true score is then measured on 20,000 more.
"""

import sys

import numpy as np

import voisin as vs
from benchmarks.harness import print_table

# Name: the number of groups, the rows in each, and the study's options.
SETTINGS = {
    "400 rows": (400, 1, {}),
    "100 rows, with a holdout": (100, 1, {"cv": "holdout"}),
    "30 groups of 10 rows": (30, 10, {"group": "group"}),
}


def draw(rng, groups, size, numeric):
    """The rows of a group share nine tenths of the variance of their columns and of their noise."""
    shared = np.repeat(rng.standard_normal((groups, 7)), size, axis=0)
    X = shared if size == 1 else 0.9**0.5 * shared + 0.1**0.5 * rng.standard_normal(shared.shape)
    amount = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 6]
    table = {f"x{column}": X[:, column] for column in range(6)} | {"y": amount if numeric else amount > 0}
    return table if size == 1 else table | {"group": np.repeat(np.arange(groups), size)}


def run(seed, numeric, groups, size, options):
    rng = np.random.default_rng(seed)
    table, future = draw(rng, groups, size, numeric), draw(rng, 20_000, 1, numeric)
    study, truth = vs.study(table, "y", **options), future["y"]
    made = study.model.apply(study.model.read(future), coverage=0.9)
    if numeric:
        score = np.sqrt(np.mean((made.values - truth) ** 2))
        inside = (made.region[:, 0] <= truth) & (truth <= made.region[:, 1])
    else:
        score, inside = np.mean(made.values == truth), made.region[np.arange(len(truth)), truth.astype(int)]
    low, high = study.headline.interval or (np.nan, np.nan)
    shuffled = vs.study(table | {"y": rng.permutation(table["y"])}, "y", **options)
    return low <= score <= high, inside.mean(), "no-skill" in [notice.code for notice in shuffled.notices]


def rows(runs):
    for name, setting in SETTINGS.items():
        for target, numeric in (("Two classes", False), ("A number", True)):
            shares = np.mean([run(seed, numeric, *setting) for seed in range(runs)], axis=0)
            yield [name, target, *(f"{share:.1%}" for share in shares)]


if __name__ == "__main__":
    measures = ["95% interval holds the true score", "90% regions hold the truth", "No skill, when shuffled"]
    print_table(["Table", "Target", *measures], rows(int(sys.argv[1]) if sys.argv[1:] else 200))

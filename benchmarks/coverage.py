"""Whether a default study's intervals are honest, in a seeded simulation: python -m benchmarks.coverage

Each run studies 400 fresh rows. The model's true score is then measured on 20,000 more.
"""

import sys

import numpy as np

import voisin as vs
from benchmarks.harness import print_table


def draw(rng, rows, numeric):
    X = rng.standard_normal((rows, 6))
    amount = X[:, 0] + X[:, 1] * X[:, 2] + rng.standard_normal(rows)
    return {f"x{column}": X[:, column] for column in range(6)} | {"y": amount if numeric else amount > 0}


def run(seed, numeric):
    rng = np.random.default_rng(seed)
    table, future = draw(rng, 400, numeric), draw(rng, 20_000, numeric)
    study, truth = vs.study(table, "y"), future["y"]
    made = study.model.apply(study.model.read(future), coverage=0.9)
    if numeric:
        score, inside = (
            np.sqrt(np.mean((made.values - truth) ** 2)),
            (made.region[:, 0] <= truth) & (truth <= made.region[:, 1]),
        )
    else:
        score, inside = np.mean(made.values == truth), made.region[np.arange(len(truth)), truth.astype(int)]
    low, high = study.headline.interval
    shuffled = vs.study(table | {"y": rng.permutation(table["y"])}, "y")
    return low <= score <= high, inside.mean(), "no-skill" in [notice.code for notice in shuffled.notices]


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    print_table(
        [
            "Target",
            "Runs",
            "95% interval holds the true score",
            "90% regions hold the truth",
            "No skill, when shuffled",
        ],
        (
            [
                name,
                runs,
                *(f"{share:.1%}" for share in np.mean([run(seed, numeric) for seed in range(runs)], axis=0)),
            ]
            for name, numeric in (("Two classes", False), ("A number", True))
        ),
    )

"""The classic spam study, on the very rows that R draws: raw columns, 100 holdouts, K from 1 to 10."""

from pathlib import Path

import voisin as vs

data = Path(__file__).with_name("spam.csv")
classic = {"classic": True, "scale": "none", "test_size": 0, "param": {"tied_vote": 0}}


def holdouts(count, seed):
    return vs.RShuffleSplit(count, train_size=3067, seed=seed, sample_kind="Rounding")


once = vs.study(data, "spam", k=1, cv=holdouts(1, seed=1024), **classic)
print(f"One holdout, K = 1: error {1 - once.validation_score:.7f}")

scores = vs.study(data, "spam", k="1:10", cv=holdouts(100, seed=1025), **classic).scores
errors = 1 - scores.by_split()
print(f"100 holdouts: mean error {errors.mean():.7f}, lowest {errors.min():.7f}")
for record, count in zip(scores, scores.among_best(100), strict=True):
    print(f"K = {record['n_neighbors']:2}: error {1 - record['accuracy']:.4f}, {count:2} of the 100 lowest")

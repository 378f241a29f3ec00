"""The classic spam study, on the very rows that R draws: raw columns, 100 holdouts, K from 1 to 10."""

from pathlib import Path

import voisin as vs

data = Path(__file__).with_name("spam.csv")
# R takes the first class as the positive one, and a tied vote goes to it.
classic = {"classic": True, "scale": "none", "positive": 0, "score": "error"}
holdout = {"sampler": "r-rounding", "test_size": 0, "validation_size": "1/3"}

once = vs.study(data, "spam", k=1, seed=1024, **classic, **holdout)
print(f"One holdout, K = 1: error {once.validation_score:.7f}")

scores = vs.study(data, "spam", k="1:10", seed=1025, repeats=100, **classic, **holdout).scores
errors = scores.by_split()
print(f"100 holdouts: mean error {errors.mean():.7f}, lowest {errors.min():.7f}")
for record, count in zip(scores, scores.among_best(100), strict=True):
    print(f"K = {record['n_neighbors']:2}: error {record['error']:.4f}, {count:2} of the 100 lowest")

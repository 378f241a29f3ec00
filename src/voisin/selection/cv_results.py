"""Scores in the layout of GridSearchCV's ``cv_results_``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from voisin.learner import Params
from voisin.metrics.rates import Floats


def cv_results(
    candidates: Sequence[Params], figures: Floats, n_splits: int, names: Sequence[str], seconds: float
) -> dict[str, Any]:
    """``figures`` is (candidates, splits, names), with any training scores after the validation scores."""
    count = len(candidates)
    # Candidates share their work, so each gets an equal part of the time.
    results: dict[str, Any] = {"mean_fit_time": np.full(count, seconds / (count * n_splits))}
    results |= {key: np.zeros(count) for key in ("std_fit_time", "mean_score_time", "std_score_time")}
    for parameter in dict.fromkeys(name for params in candidates for name in params):
        results[f"param_{parameter}"] = _column(candidates, parameter)
    results["params"] = list(candidates)
    for position, name in enumerate(names):
        for side, start in zip(("test", "train"), range(0, figures.shape[1], n_splits), strict=False):
            scores = np.array(figures[:, start : start + n_splits, position])
            results |= {f"split{split}_{side}_{name}": scores[:, split] for split in range(n_splits)}
            results[f"mean_{side}_{name}"] = scores.mean(axis=1)
            results[f"std_{side}_{name}"] = scores.std(axis=1)
            if side == "test":
                loss = np.nan_to_num(-scores.mean(axis=1), nan=np.inf)
                results[f"rank_test_{name}"] = (np.searchsorted(np.sort(loss), loss) + 1).astype(np.int32)
    return results


def _column(candidates: Sequence[Params], parameter: str) -> np.ma.MaskedArray:
    """Masked where a candidate lacks the parameter."""
    values = {
        position: params[parameter] for position, params in enumerate(candidates) if parameter in params
    }
    numeric = all(isinstance(value, int | float | np.number) for value in values.values())
    column = np.ma.masked_all(len(candidates), np.array(list(values.values())).dtype if numeric else object)
    for position, value in values.items():
        column[position] = value
    return column

"""The rows given to SweepSearchCV, put through a Pipeline's earlier steps once for each split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context, get_config, utils
from sklearn.base import clone
from sklearn.utils import get_tags

from voisin.learner import Learner, Rows, Sample, Split
from voisin.matrices import checked_matrix
from voisin.metrics.rates import Floats
from voisin.selection.tuner import Batch


class NoSweep(Exception):
    """The search is one that a sweep cannot answer. It may well be valid."""


def require(condition: Any, need: str) -> None:
    if not condition:
        raise NoSweep(f"A sweep needs {need}.")


@dataclass(frozen=True, kw_only=True)
class Traced(Sample):
    # By row: its position among the user's rows.
    origin: Rows


@dataclass(frozen=True, eq=False)
class SplitData:
    """Scores on the training rows, if they are wanted, follow those of all the splits."""

    X: Any
    y: Any
    # Class numbers, or numbers.
    target: NDArray[Any]
    n_classes: int
    train_score: bool

    def batches(self, steps: Sequence[Any], learner: Learner, splits: Sequence[Split]) -> list[Batch]:
        if not steps:
            every = [*splits, *(Split(split.train, split.train) for split in splits if self.train_score)]
            everyone = np.arange(len(self.target))
            return [Batch(range(len(every)), every, lambda: self._sample(_matrix(learner, self.X), everyone))]
        batches = []
        for position, split in enumerate(splits):
            parts = [split.train, split.validation, split.train][: 2 + self.train_score]
            train, *scored = np.split(np.arange(sum(map(len, parts))), np.cumsum(list(map(len, parts[:-1]))))
            # scikit-learn's settings belong to a thread. The steps' parameters need checking only once.
            settings = get_config() | ({"skip_parameter_validation": True} if position else {})
            prepare = partial(self._prepare, steps, learner, parts, settings)
            batches.append(
                Batch([position, position + len(splits)], [Split(train, s) for s in scored], prepare)
            )
        return batches

    def _prepare(
        self, steps: Sequence[Any], learner: Learner, parts: list[Rows], settings: dict[str, Any]
    ) -> tuple[Sample, None]:
        fitted, *others = (rows_of(self.X, part) for part in parts)
        y = rows_of(self.y, parts[0])
        with config_context(**settings):
            for step in map(clone, steps):
                at_once = hasattr(step, "fit_transform")
                fitted = step.fit_transform(fitted, y) if at_once else step.fit(fitted, y).transform(fitted)
                others = [step.transform(other) for other in others]
        X = np.concatenate([_matrix(learner, table) for table in (fitted, *others)])
        return self._sample(X, np.concatenate(parts))

    def _sample(self, X: Floats, origin: Rows) -> tuple[Sample, None]:
        return Traced(X, self.target[origin], self.n_classes, origin=origin), None


def rows_of(table: Any, rows: Rows) -> Any:
    if type(table) is np.ndarray:
        return table[rows]
    # scikit-learn has no public way to take rows from every container that it accepts.
    require(hasattr(utils, "_safe_indexing"), "a way to take rows")
    return utils._safe_indexing(table, rows)


def _matrix(learner: Learner, X: Any) -> Floats:
    checked = checked_matrix(learner.with_params({}), X, True, get_tags(learner).input_tags.allow_nan)
    return np.ascontiguousarray(checked, np.float64)

"""What a study aims at: the positive class, the score that chooses, and the decision threshold."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.metrics.confusion import default_positive
from voisin.metrics.scores import SCORES, Score, find_score
from voisin.notices import Notice
from voisin.options import grid_values, share, words
from voisin.study.options import Options
from voisin.study.problem import Problem
from voisin.table.labels import class_number

# A class is rare below this part of an even share: under 10% of the rows when there are two classes.
_RARE = 0.2


@dataclass(frozen=True)
class Goal:
    positive: int | None
    # Measured on every split. The first chooses.
    metrics: tuple[Score, ...]
    # A fixed probability; a score or (false alert, miss) costs to tune it for; None for the likelier class.
    threshold: float | Score | tuple[float, float] | None
    notices: tuple[Notice, ...] = ()

    @property
    def threshold_aim(self) -> Score | tuple[float, float] | None:
        """What to tune the threshold for, if it is to be tuned."""
        return None if isinstance(self.threshold, float) else self.threshold

    @property
    def fixed_threshold(self) -> float | None:
        return self.threshold if isinstance(self.threshold, float) else None


def set_goal(problem: Problem, options: Options) -> Goal:
    classes = problem.classes
    score = None if options.score is None else find_score(options.score, problem.task)
    threshold = _threshold(options, len(classes))
    if not classes:
        if options.positive is not None:
            raise VoisinError(
                msg(
                    '"{target}" is predicted as a number. Remove --positive, or use --task classification.',
                    target=problem.target,
                )
            )
        return Goal(None, _with(score or SCORES["rmse"], "rmse", "mae", "r2"), None)

    counts = np.bincount(problem.y[problem.design.train], minlength=len(classes))
    rarest = int(np.where(counts > 0, counts, np.inf).argmin())
    share = counts[rarest] / counts.sum()
    rare = share < _RARE / len(classes)
    # Setting test rows aside can part two equal classes by one row, and the seed must not choose.
    positive = default_positive(classes, counts, slack=min(1, len(problem.design.test)))
    if problem.ordinal and len(classes) == 2 and not rare:
        positive = 1
    if options.positive is not None:
        positive = class_number(classes, options.positive)
    notices: tuple[Notice, ...] = ()
    if score is None and rare:
        score = SCORES["balanced_accuracy"]
        if len(classes) == 2:
            # Average precision and F1 are near 1 for any model when the positive class is the common one.
            names = ("average_precision", "f1") if positive == rarest else ("roc_auc", "balanced_accuracy")
            score, threshold = SCORES[names[0]], SCORES[names[1]] if threshold is None else threshold
        reason = msg(
            'The class "{label}" is rare ({share:.2%} of the training rows), and a model could reach a high '
            "accuracy by ignoring it. The score is therefore {score}. --score changes it.",
            label=str(classes[rarest]),
            share=share,
            score=score.title,
        )
        notices = (Notice("rare-class", reason),)
    # Until a threshold is tuned, only the order of the probabilities can tell the candidates apart.
    if score is None and isinstance(threshold, Score | tuple):
        score = SCORES["roc_auc"]
    return Goal(
        positive, _with(score or SCORES["accuracy"], "accuracy", "recall", "kappa"), threshold, notices
    )


def _with(first: Score, *others: str) -> tuple[Score, ...]:
    return (first, *(SCORES[name] for name in others if name != first.name))


def _threshold(options: Options, n_classes: int) -> float | Score | tuple[float, float] | None:
    if options.threshold is None and options.costs is None:
        return None
    if n_classes != 2:
        raise VoisinError(msg("--threshold and --costs need a target with two classes."))
    if options.costs is not None:
        costs = [value for word in words(options.costs) for value in grid_values(word, "--costs")]
        if len(costs) != 2 or not all(_is_number(cost) and 0 < cost < math.inf for cost in costs):
            raise VoisinError(
                msg('--costs takes the cost of a false alert and that of a miss, both above 0: "1,20".')
            )
        return float(costs[0]), float(costs[1])
    value: Any = share(options.threshold)
    if _is_number(value) and 0 <= value <= 1:
        return float(value)
    if isinstance(value, str) and (score := find_score(value, "classification")).from_margins:
        return score
    raise VoisinError(
        msg(
            '--threshold is "{value}". Give a probability such as 0.3, '
            "or a score of predicted classes such as f1.",
            value=str(options.threshold),
        )
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)

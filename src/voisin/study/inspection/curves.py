"""Training beside validation scores, along one parameter or along the number of training rows.

One fit predicts both the validation rows of a split and the rows that it learned. No test row is read.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from voisin import parallel
from voisin.document.display import Displayed, written_by
from voisin.errors import VoisinError, suggest
from voisin.learners.learner import Rows, Split
from voisin.locale import LANGUAGES, Language, Message, msg, render
from voisin.metrics.outcome import Floats, or_none
from voisin.metrics.scores import Score
from voisin.options import grid_values, listed, share
from voisin.recipe.recipe import Plan
from voisin.study.problem import Problem
from voisin.tuning.choice import Scores
from voisin.tuning.splits import Design, Protocol, split_off
from voisin.tuning.tuner import Candidate, without_plan
from voisin.tuning.validation import Validation

_SHARES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
# No family tries depths unasked, yet they are the textbooks' picture of overfitting.
_USUAL_VALUES = {"max_depth": list(range(1, 21))}
# The training rows scored in all the splits together, and at least in each: an accuracy to about one point.
_MOST_SCORED, _FEWEST_SCORED = 10_000, 1_000
# A learning curve repeats its fits for every size, so it takes only the first of many repeated splits.
_MOST_SPLITS = 10
# Each fit of the default model is a search of its own, so one fold must do if it has so many rows.
_ENOUGH_IN_A_FOLD = 500
# The rows, and their cells, in all the splits, up to which a curve takes a few tenths of a second.
_CHEAP_ROWS, _CHEAP_CELLS = 50_000, 2_500_000


@dataclass(frozen=True, eq=False, repr=False)
class TrainingCurve(Displayed):
    """For each of ``values``, the mean score on the rows that were learned and on the validation rows."""

    # None for a learning curve, whose values are numbers of training rows.
    parameter: str | None
    values: list[Any]
    train_scores: Scores
    validation_scores: Scores
    # The position of the study's own model, if it is on the curve.
    chosen: int | None
    protocol: Message

    @property
    def score(self) -> Score:
        return self.validation_scores.metrics[0]

    @property
    def train(self) -> Floats:
        return self.train_scores.mean()

    @property
    def validation(self) -> Floats:
        return self.validation_scores.mean()

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        return {
            "parameter": self.parameter,
            "values": self.values,
            "score": self.score.name,
            "train": [*map(or_none, self.train)],
            "validation": [*map(or_none, self.validation)],
            "train_sd": [*map(or_none, self.train_scores.sd())],
            "validation_sd": [*map(or_none, self.validation_scores.sd())],
        }

    document = written_by("voisin.study.report.curves:curve_document")


@dataclass(frozen=True, eq=False)
class CurveMaker:
    """Works out the curves of a study's chosen candidate."""

    problem: Problem
    best: Candidate
    # The candidates of its family that the study scored.
    tried: Scores
    score: Score
    jobs: int

    def along(self, parameter: str | None = None, values: Any = None) -> TrainingCurve:
        name = self.main_parameter() if parameter is None else self._named(parameter)
        if name is None:
            raise VoisinError(
                msg(
                    "The model ({model}) has no parameter that a study varies. Name one, with its values, "
                    "or use learning_curve().",
                    model=self.best.base.title,
                )
            )
        design, validation = self._with_splits()
        candidates = self._candidates(name, self._values(name, values, design), design)
        points = [one.params[name] for one in candidates]
        chosen = next((i for i, one in enumerate(candidates) if one.params == self.best.params), None)
        return TrainingCurve(name, points, *self._score(validation, candidates), chosen, design.description)

    def learning(self, sizes: Any = None) -> TrainingCurve:
        design, validation = self._with_splits()
        splits, protocol = validation.splits, design.description
        if len(splits) > _MOST_SPLITS and design.repeats > 1:
            splits = splits[:_MOST_SPLITS]
            protocol = msg("{protocol}, first {count} splits", protocol=protocol, count=len(splits))
        rows = float(np.mean([len(split.train) for split in splits]))
        points: dict[int, tuple[Scores, Scores]] = {}
        for part in _SHARES if sizes is None else _shares(sizes, rows):
            smaller = [
                Split(self._some(validation, s.train, round(part * len(s.train))), s.validation)
                for s in splits
            ]
            size = round(np.mean([len(split.train) for split in smaller]))
            try:
                points[size] = self._score(validation.on(smaller), [self.best])
            except VoisinError:
                # A size that nobody asked for may be too small for the model, as 10 rows are for K = 25.
                if sizes is not None or part == 1:
                    raise
        values = sorted(points)
        train, held_out = (Scores.join([points[size][side] for size in values]) for side in (0, 1))
        return TrainingCurve(None, values, train, held_out, None, protocol)

    def main_parameter(self) -> str | None:
        """The first that the study varied, or else that it would vary if given no value."""
        names = list(dict.fromkeys([*self.best.base.labels, *self.best.params]))
        varied = (name for name in names if len(self.tried.values_of(name)) > 1)
        usual = (name for name in names if len(self._usual(name, self.problem.design)) > 1)
        return next(varied, None) or next(usual, None)

    def is_cheap(self, width: int) -> bool:
        """Whether one small fit in each of the study's own splits gives the curve that the study tuned."""
        design = self.problem.design
        rows = design.training_rows * len(design.splits)
        if not _has_plain_splits(design) or rows > _CHEAP_ROWS or rows * width > _CHEAP_CELLS:
            return False
        swept = (name := self.main_parameter()) in self.best.base.swept and self.problem.units.weights is None
        return swept and len(self.tried.values_of(str(name))) > 1

    def _with_splits(self) -> tuple[Design, Validation]:
        """The study's splits or, if it has none with a training part to score, its default folds."""
        design, validation = self.problem.design, self.problem.validation()
        if not _has_plain_splits(design):
            everyone = split_off(np.zeros(len(design.train), bool))
            costly = self.best.base.validates_itself
            design = Protocol(0, seed=self.problem.options.seed).design(
                validation.units, everyone, None, costly
            )
            if costly and not design.pooled and len(design.splits[-1].validation) >= _ENOUGH_IN_A_FOLD:
                description = msg("{protocol}, last split", protocol=design.description)
                design = replace(design, splits=design.splits[-1:], description=description)
        return design, replace(validation, splits=design.splits, pooled=design.pooled, metrics=(self.score,))

    def _score(self, validation: Validation, candidates: Sequence[Candidate]) -> tuple[Scores, Scores]:
        most = max(_FEWEST_SCORED, _MOST_SCORED // len(validation.splits))
        # The first 50 alerts are better among many rows than among few, so both sides get as many.
        learned = [
            self._some(validation, s.train, len(s.validation) if self.score.alerts else most)
            for s in validation.splits
        ]
        with parallel.budget(self.jobs), parallel.serial_blas, warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
            return validation.score_both(candidates, learned)

    def _some(self, validation: Validation, rows: Rows, size: int) -> Rows:
        """Drawn as a test is: stratified, with groups whole, and the latest if the rows are in time order."""
        if size >= len(rows) or len(units := validation.units.take(rows)) < 2:
            return rows
        return rows[units.set_aside(max(size, 1), np.random.default_rng([self.problem.options.seed, 3]))]

    def _named(self, given: str) -> str:
        """By its name, or by what reports call it, such as K."""
        names = [*self.best.base.parameter_names(), *Plan.labels]
        for name in names:
            spellings = [name, *(render(self.best.label(name), lang) for lang in LANGUAGES)]
            if str(given).casefold() in map(str.casefold, spellings):
                return name
        raise VoisinError(
            msg(
                'The model ({model}) has no parameter "{name}". {hint}',
                model=self.best.base.title,
                name=str(given),
                hint=suggest(str(given), names),
            )
        )

    def _usual(self, name: str, design: Design) -> list[Any]:
        return self._search({}, design).get(name, [])

    def _search(self, given: dict[str, list[Any]], design: Design) -> dict[str, list[Any]]:
        columns = len(self.problem.inputs.sources)
        return self.best.base.search(dict(without_plan(given)), design.fewest_training_rows, columns).values

    def _values(self, name: str, given: Any, design: Design) -> list[Any]:
        """In order, with what is not a number last."""
        if given is not None:
            values = grid_values(given, name)
            values = [None if value == "none" and name not in Plan.labels else value for value in values]
        else:
            lists = self.tried.values_of(name), self._usual(name, design), _USUAL_VALUES.get(name, [])
            values = next((one for one in lists if len(one) > 1), [])
        if len(values) < 2:
            raise VoisinError(
                msg(
                    "A curve needs two values or more. Give them, as in "
                    'validation_curve("{name}", [1, 5, 25]).',
                    name=name,
                )
            )
        return sorted(values, key=lambda value: value if isinstance(value, int | float) else np.inf)

    def _candidates(self, name: str, values: list[Any], design: Design) -> list[Candidate]:
        """The other parameters keep their chosen values, unless a study of this one would not set them.

        A tree that stayed pruned would hardly overfit at any depth.
        """
        given = next(grid.given for grid in self.problem.grids if grid.family == self.best.family)
        searched = self._search(given | {name: values}, design)
        held = {n: value for n, value in self.best.params.items() if n in searched or n in given}
        return [replace(self.best, params=held | {name: value}) for value in values]


def _has_plain_splits(design: Design) -> bool:
    return bool(design.splits) and design.kind != "leave-one-out"


def _shares(sizes: Any, rows: float) -> list[float]:
    """Of a split's training rows, from shares up to 1 or from numbers of rows."""
    given = grid_values(sizes, "sizes") if isinstance(sizes, str) else listed(sizes)
    shares = set()
    for size in map(share, given or [None]):
        if isinstance(size, bool) or not isinstance(size, int | float) or not 0 < size <= round(rows):
            raise VoisinError(
                msg(
                    "sizes has {value}. Give shares above 0 and up to 1, or numbers of rows up to {rows}.",
                    value=str(size),
                    rows=round(rows),
                )
            )
        shares.add(size if size <= 1 else 1 if size == round(rows) else size / rows)
    return sorted(shares)

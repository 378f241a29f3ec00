"""Scores candidates on the training rows, with each split prepared from its own training part."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.learners.learner import Predictions, Result, Rows, Sample, Split, check_fits
from voisin.learners.target_scale import TargetScale
from voisin.learners.units import Units
from voisin.metrics.outcome import Margins, Outcome, choose_classes, of_rows, quantile
from voisin.metrics.scores import Score
from voisin.model.steps import Calibration, Predicted
from voisin.recipe.inputs import Floats, Inputs
from voisin.recipe.legend import Feature, Legend
from voisin.recipe.recipe import Plan, Recipe
from voisin.tuning.choice import Scores, measure_all
from voisin.tuning.tuner import Batch, Candidate, Group, Piece, sweep_groups, tune, without_plan

# Candidates are scored in turns if their probabilities would pass this number. With a few classes they take
# less room than the table does, and turns would only repeat the work that the candidates share.
_MOST_PROBABILITIES, _FEW_CLASSES = 1 << 23, 10


def trivial_predictions(units: Units, train: Rows, rows: int, score: Score, legend: Legend) -> Predictions:
    """For so many rows, from the targets of the ``train`` rows."""
    y, weights = units.y[train], of_rows(units.weights, train)
    if not legend.classes:
        best = quantile(y, 0.5, weights) if score.name == "mae" else np.average(y, weights=weights)
        if score.name == "rmsle":
            best = np.expm1(np.average(np.log1p(y), weights=weights))
        return Predictions(np.full((1, rows), best))
    counts = np.bincount(y, weights, len(legend.classes)).astype(np.float64)
    guess = int(counts.argmax())
    if score.from_margins is not None and legend.positive is not None:
        # The commonest class may have an F1 of 0, which a coin would beat.
        rivals = [guess, legend.positive, int(legend.positive == 0)]
        always = np.arange(len(counts)) == np.array(rivals)[:, np.newaxis]
        figures = score.from_margins(Margins(always * counts, always * counts.sum(), counts), legend.positive)
        guess = rivals[int(np.nan_to_num(score.sign * figures).argmax())]
    proba = np.broadcast_to(counts / counts.sum(), (1, rows, len(counts)))
    return Predictions(np.full((1, rows), guess), proba)


@dataclass(frozen=True, eq=False)
class Validation:
    inputs: Inputs
    # The target and its classes. Each recipe adds its own features.
    legend: Legend
    splits: Sequence[Split]
    # The first is the one that chooses.
    metrics: tuple[Score, ...]
    units: Units
    # A decision threshold that is known beforehand, and so applies to every candidate.
    threshold: float | None = None
    # Whether the predictions of all the splits are scored together.
    pooled: bool = False

    def on(self, splits: Sequence[Split]) -> Validation:
        return replace(self, splits=splits)

    @property
    def y(self) -> NDArray[Any]:
        return self.units.y

    @property
    def whole(self) -> bool:
        """Whether a candidate has a single score, and not one for each split."""
        return self.pooled or len(self.splits) == 1

    @property
    def _scored_rows(self) -> Rows:
        return np.concatenate([split.validation for split in self.splits])

    def score(self, candidates: Sequence[Candidate]) -> Scores:
        """The candidates are of one family. Each is scored as the model would predict, after its steps."""
        proba, corrected = self._needs_proba, self._needs_correction(candidates)
        turns = [candidates]
        if corrected or (proba and len(self.legend.classes) > _FEW_CLASSES):
            rows = (sum if self.whole or corrected else max)(len(split.validation) for split in self.splits)
            turns = self._turns(candidates, rows)
        return Scores.join([self._score(turn, proba, corrected) for turn in turns])

    def score_both(self, candidates: Sequence[Candidate], learned: Sequence[Rows]) -> tuple[Scores, Scores]:
        """From the same fits: the scores on ``learned``, some training rows of each split, and ``score``."""
        pairs = list(zip(self.splits, learned, strict=True))
        training = self.on([Split(split.train, rows) for split, rows in pairs])
        both = self.on([Split(split.train, np.append(split.validation, rows)) for split, rows in pairs])
        held_out = np.concatenate(
            [np.arange(len(s.validation) + len(r)) < len(s.validation) for s, r in pairs]
        )
        corrected, parts = self._needs_correction(candidates), []
        for turn in self._turns(candidates, len(held_out)):
            rows, made = both.predict(turn, corrected or self._needs_proba)
            if corrected:
                self._correct(turn, rows, made, held_out)
            sides = (training, ~held_out), (self, held_out)
            parts.append([side._by_split(turn, _of_rows(made, marks)) for side, marks in sides])
        train, validation = map(Scores.join, zip(*parts, strict=True))
        return train, validation

    @property
    def _needs_proba(self) -> bool:
        return self.threshold is not None or any(metric.needs_proba for metric in self.metrics)

    def _needs_correction(self, candidates: Sequence[Candidate]) -> bool:
        # Calibration can change the likelier of two classes, but not the likeliest of more.
        n_classes = len(self.legend.classes)
        matters = n_classes == 2 or (self._needs_proba and n_classes > 2)
        calibrated = matters and any(one.learner.needs_calibration() for one in candidates)
        return calibrated or candidates[0].target_scale is not None

    def _turns(self, candidates: Sequence[Candidate], rows: int) -> list[Sequence[Candidate]]:
        size = max(1, _MOST_PROBABILITIES // (rows * max(len(self.legend.classes), 1)))
        return [candidates[start:stop] for start, stop in parallel.blocks(len(candidates), size)]

    def _score(self, candidates: Sequence[Candidate], proba: bool, corrected: bool) -> Scores:
        if corrected or self.whole:
            rows, made = self.predict(candidates, proba or corrected)
            if corrected:
                self._correct(candidates, rows, made, slice(None))
            return self._by_split(candidates, made)
        # Each split's predictions are scored as soon as they are made, and never held together.
        values = np.empty((len(candidates), len(self.splits), len(self.metrics)))
        for piece in self._run(
            candidates, proba, lambda _, split, made: self._measure(split.validation, made)
        ):
            values[piece.candidates, piece.position] = piece.result
        return Scores(tuple(candidates), self.metrics, values, values[:, :, 0])

    def _correct(self, candidates: Sequence[Candidate], rows: Rows, made: Predictions, held_out: Any) -> None:
        """In place, by a curve or a factor that is learned from the ``held_out`` predictions.

        One serves all the splits: learned on one split alone, it would flatter it.
        """
        rows = rows[held_out]
        truth, weights = self.y[rows], of_rows(self.units.weights, rows)
        for position, candidate in enumerate(candidates):
            if candidate.target_scale is not None:
                scale = self.suited(candidate.target_scale, rows, made.values[position, held_out])
                made.values[position] = scale(made.values[position])
            elif made.proba is not None and candidate.learner.needs_calibration():
                step = Calibration.learn(truth, made.proba[position, held_out], weights)
                calibrated = step.apply(Predicted.of(made, position), None)
                made.values[position], made.proba[position] = calibrated.values, calibrated.proba

    def _by_split(self, candidates: Sequence[Candidate], made: Predictions) -> Scores:
        """From the predictions for the validation rows of every split, end to end."""
        outcome = self.outcome(rows := self._scored_rows, made)
        if self.whole:
            units = np.unique(self.units.of_row[rows], return_inverse=True)[1]
            return Scores.pooled(candidates, self.metrics, outcome, units)
        ends = np.cumsum([len(split.validation) for split in self.splits])
        parts = np.split(np.arange(len(rows)), ends[:-1])
        values = np.stack([measure_all(self.metrics, outcome.take(part)) for part in parts], axis=1)
        return Scores(tuple(candidates), self.metrics, values, values[:, :, 0])

    def suited(self, scale: TargetScale, rows: Rows, values: Floats) -> TargetScale:
        """With the factor that the score calls for, from a learner's ``values`` for these rows."""
        if not self.metrics[0].wants_mean:
            return scale
        return scale.unbiased(self.y[rows], values, of_rows(self.units.weights, rows))

    def baseline(self) -> Floats:
        """The first metric of the trivial prediction, as a row of ``Scores.replicates``."""
        # The trivial prediction picks its own class, whatever the threshold.
        plain = replace(self, threshold=None)

        def guess(train: Rows, rows: Rows) -> Predictions:
            return trivial_predictions(self.units, train, len(rows), self.metrics[0], self.legend)

        if self.whole:
            # Leaving rows out of so simple a model would rank those of a class below all the others.
            train = self.splits[0].train if len(self.splits) == 1 else np.arange(len(self.y))
            return plain._by_split((), guess(train, self._scored_rows)).replicates[0]
        return np.array(
            [plain._measure(s.validation, guess(s.train, s.validation))[0, 0] for s in self.splits]
        )

    def predict(self, candidates: Sequence[Candidate], proba: bool) -> tuple[Rows, Predictions]:
        """The validation rows of every split, end to end, and what each learner predicts for them."""
        rows = self._scored_rows
        starts = np.cumsum([0, *(len(split.validation) for split in self.splits)])
        n_classes = len(self.legend.classes)
        values = np.empty((len(candidates), len(rows)), np.intp if n_classes else np.float64)
        table = np.empty((*values.shape, n_classes)) if proba and n_classes else None
        for piece in self._run(candidates, table is not None, lambda _, split, made: made):
            # Leave-one-out comes back in parts, and its rows are its positions.
            places = piece.rows if self.splits[0].leave_out else np.arange(*starts[piece.position :][:2])
            cells = np.ix_(np.array(piece.candidates), places)
            values[cells] = piece.result.values
            if table is not None:
                table[cells] = piece.result.proba
        return rows, Predictions(values, table)

    def outcome(self, rows: Rows, made: Predictions) -> Outcome:
        values, positive = made.values, self.legend.positive
        if self.threshold is not None and made.proba is not None:
            values = choose_classes(made.proba, positive, self.threshold)
        weights = of_rows(self.units.weights, rows)
        return Outcome(self.y[rows], values, made.proba, len(self.legend.classes), positive, weights)

    def _measure(self, rows: Rows, made: Predictions) -> Floats:
        return measure_all(self.metrics, self.outcome(rows, made))

    def _run(
        self,
        candidates: Sequence[Candidate],
        proba: bool,
        collect: Callable[[Sample, Split, Predictions], Result],
    ) -> list[Piece[Result]]:
        """The candidates are of one family."""
        learner, scale, classes = candidates[0].base, candidates[0].target_scale, self.legend.classes
        plans: dict[Plan, list[Group]] = {}
        for group in sweep_groups(learner, [candidate.params for candidate in candidates], classes):
            # A swept parameter cannot alter the coding, so a group has one plan.
            own = group._replace(fixed=without_plan(group.fixed))
            plans.setdefault(candidates[group.members[0]].plan, []).append(own)
        pieces = []
        with parallel.budget(None if learner.gains_from_threads(self.inputs.values.size) else 1):
            for plan, groups in plans.items():
                pieces += tune(learner, groups, self._batches(plan, scale), classes, proba, collect)
        return pieces

    def _batches(self, plan: Plan, scale: TargetScale | None) -> list[Batch]:
        """Splits that learn the same recipe share a matrix, and so can share a neighbour graph."""
        if self.splits[0].leave_out:
            return self._leave_one_out_batches(plan, scale)
        recipes = parallel.run(
            lambda split: plan.learn(self.inputs, split.train, False, self.units), self.splits
        )
        alike: dict[Hashable, list[int]] = {}
        for position, recipe in enumerate(recipes):
            alike.setdefault(recipe.key(), []).append(position)
        shared = [(recipes[places[0]], places, [self.splits[i] for i in places]) for places in alike.values()]
        return [
            Batch(places, splits, partial(self._prepare, recipe, scale), recipe.width)
            for recipe, places, splits in shared
        ]

    def _leave_one_out_batches(self, plan: Plan, scale: TargetScale | None) -> list[Batch]:
        everyone, kinds = self.splits[0].train, plan.alike_when_left_out(self.inputs)

        def prepare(row: int) -> tuple[Sample, Legend]:
            return self._prepare(plan.learn(self.inputs, np.delete(everyone, row), False, self.units), scale)

        check_fits(kinds.max() + 1)
        groups = np.split(np.argsort(kinds, kind="stable"), np.cumsum(np.bincount(kinds))[:-1])
        splits = [Split(everyone, rows, leave_out=True) for rows in groups]
        return [
            Batch([0], [one], partial(prepare, one.validation[0]), len(self.inputs.sources)) for one in splits
        ]

    def _prepare(self, recipe: Recipe, scale: TargetScale | None) -> tuple[Sample, Legend]:
        sample = Sample.of(recipe.matrix(self.inputs), self.units, len(self.legend.classes), scale)
        return sample, replace(self.legend, features=_Features(recipe))


def _of_rows(made: Predictions, marks: NDArray[np.bool_]) -> Predictions:
    proba = None if made.proba is None else made.proba.compress(marks, axis=1)
    return Predictions(made.values.compress(marks, axis=1), proba)


@dataclass(frozen=True)
class _Features(Sequence[Feature]):
    """Described only if the learner asks. Few do, and on a wide table it costs more than a search."""

    recipe: Recipe

    def __len__(self) -> int:
        return self.recipe.width

    def __getitem__(self, position: Any) -> Any:
        return self.recipe.features[position]

"""Permutation importance: the score that a model loses when a column is shuffled among held-out rows.

A table column is shuffled with all the matrix columns that it became, and with the columns derived from it
alone, so the rows are prepared only once.
The interval is a jackknife over blocks of rows. A row both takes a value and gives its own to another, and
leaving out a block removes both roles: with the first alone, intervals would be up to half too short.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from voisin import parallel
from voisin.document.charts import spread
from voisin.document.display import Displayed, written_by
from voisin.learners.challengers import Challenger
from voisin.learners.learner import Rows, Sample
from voisin.locale import Language
from voisin.metrics.intervals import beats
from voisin.metrics.outcome import Floats, Outcome, largest, of_rows, ranks_of, ratio, unit_of
from voisin.metrics.scores import SCORES, Score
from voisin.metrics.uncertainty import clusters, standard_error, student_margin
from voisin.model.model import Model
from voisin.recipe.derived import ancestors, sources_of
from voisin.recipe.encoder import coded_answers
from voisin.recipe.inputs import Inputs
from voisin.study.problem import Problem
from voisin.study.selection import Selection
from voisin.study.testing import HeldOut
from voisin.tuning.splits import hold_out

# The work is counted in predicted rows and not in seconds, so that the result is the same on any machine.
_MOST_PREDICTIONS = 200_000
# A row counts for more than one in a wider matrix, among more neighbours, or with more classes.
_USUAL_WIDTH, _USUAL_NEIGHBOURS, _USUAL_CLASSES = 200, 50_000, 20
# Nothing is known of the speed of another library's estimator, and an SVM is about so many times slower.
_CHALLENGER_COST = 5
_FEWEST_SAMPLED, _MOST_SAMPLED = 200, 5_000
# Most of the doubt is in which rows were held out, which more shuffles than make so many rows do not lessen.
_ENOUGH_SHUFFLED, _MOST_SHUFFLES = 2_000, 10
_FEWEST_COLUMNS, _COLUMNS_COMPARED = 50, 100
# 32 MB of rows, or of their probabilities, at a time.
_MOST_CELLS = 1 << 22
_BLOCKS, _STRETCHES, _FEWEST_STRETCHES = 20, 10, 5
# A loss grows with the spread of its column. Where the rows of a group or a period share their values, and
# are worth fewer independent rows than this, that spread is too little known for an interval.
_FEWEST_INDEPENDENT, _HARMLESS_EFFECT = 60, 1.5
# A test of fewer rows is no use. The settings are then fitted again, without this share of the rows.
_FEWEST_HELD_OUT, _SHARE_HELD_OUT, _MOST_REFITTED = 5, 0.25, 40_000
_ROWS_SCREENED = 2_000
# A loss below this share of the largest is not worth a reader's attention, however sure it is.
_NEGLIGIBLE = 0.01

# The share of a column's variation that its stand-in must explain: a rank correlation of 0.84.
_EXPLAINED = 0.7
# Among fewer rows, chance would pair some columns. More would change little.
_FEWEST_COMPARED, _MOST_COMPARED = 30, 2_000
# A category is explained by its commonest levels.
_MOST_LEVELS = 20
# Two columns that are each unusual on the same few rows are not thereby alike.
_FEWEST_UNUSUAL = 5


class Loss(NamedTuple):
    """What shuffling these columns together takes from the score, with its 95% interval."""

    columns: tuple[str, ...]
    value: float
    interval: tuple[float, float] | None
    # Whether it is more than luck, which may be known without an interval. None if the groups are too few.
    clear: bool | None


@dataclass(eq=False, repr=False)
class Importance(Displayed, dict[str, float]):
    """For each column, the loss of ``score`` when it is shuffled, largest first. Empty with too few rows."""

    score: Score
    singles: Sequence[Loss] = ()
    # Columns that stand in for one another, shuffled together.
    groups: Sequence[Loss] = ()
    # The rows shuffled, how many times, and the held-out rows from which they were drawn.
    rows: int = 0
    shuffles: int = 0
    held_out: int = 0
    # 0 if those are the test rows. Otherwise, the rows on which the settings were fitted again.
    refitted_rows: int = 0
    # The columns of a very wide table that were not measured.
    skipped: int = 0

    def __post_init__(self) -> None:
        self.update({loss.columns[0]: loss.value for loss in self.singles})

    @property
    def intervals(self) -> dict[str, tuple[float, float] | None]:
        return {loss.columns[0]: loss.interval for loss in self.singles}

    def ranking(self) -> list[Loss]:
        """Largest first, with each group in place of its members."""
        grouped = {name for group in self.groups for name in group.columns}
        alone = [loss for loss in self.singles if loss.columns[0] not in grouped]
        return _largest_first([*self.groups, *alone])

    def leaders(self, most: int) -> list[Loss]:
        """The first of ``ranking``, down to the last that is neither luck nor negligible."""
        first = self.ranking()[:most]
        # With too few groups for any interval, the size of a loss is all there is to go by.
        sure = [
            position
            for position, loss in enumerate(first)
            if loss.clear is not False and loss.value > _NEGLIGIBLE * abs(first[0].value)
        ]
        return first[: max(sure, default=-1) + 1]

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        """All but the losses of single columns, which are the dict itself."""
        counts = ("rows", "shuffles", "held_out", "refitted_rows", "skipped")
        return {
            "score": self.score.name,
            "intervals": self.intervals,
            "groups": [group._asdict() for group in self.groups],
        } | {name: getattr(self, name) for name in counts}

    document = written_by("voisin.study.report.columns:importance_document")


def column_importance(problem: Problem, chosen: Selection, test: HeldOut | None) -> Importance:
    """On the test rows, with the model that they tested, or else on a part of the training rows."""
    score, seed = problem.score, problem.options.seed
    rng = np.random.default_rng([seed, 2])
    trial, refitted = test, 0
    if trial is None or len(trial.inputs) < _FEWEST_HELD_OUT:
        trial, refitted = _own_trial(problem, chosen, rng)
    if trial is None:
        return Importance(score)
    score, sources = _telling(score, trial), problem.inputs.sources
    affordable = int(_MOST_PREDICTIONS / row_cost(trial.model, problem.design.training_rows))
    columns = _measured(problem, trial.model, max(_FEWEST_COLUMNS, affordable // _FEWEST_SAMPLED), seed)
    each = max(_FEWEST_SAMPLED, min(_MOST_SAMPLED, affordable // len(columns)))
    shuffler = Shuffler.of(trial, score, each, rng)

    position = {sources[column].name: column for column in columns}
    unsure = _poorly_sampled(problem, trial, columns, seed)

    def losses(sets: Sequence[tuple[str, ...]]) -> list[Loss]:
        found = shuffler.losses(sets)
        return _largest_first(
            [one._replace(interval=None) if unsure & {*one.columns} else one for one in found]
        )

    singles = losses([(name,) for name in position])
    leading = [position[loss.columns[0]] for loss in singles[:_COLUMNS_COMPARED]]
    groups = _stand_ins(_training_sample(problem, _MOST_COMPARED, seed)[0], leading)
    together = losses([tuple(sources[column].name for column in group) for group in groups])
    (shuffles, rows), skipped = shuffler.donors.shape, len(sources) - len(columns)
    return Importance(score, singles, together, rows, shuffles, len(trial.inputs), refitted, skipped)


def row_cost(model: Model, training_rows: int) -> float:
    """About how many ordinary predictions one of this model's is worth."""
    neighbours = training_rows * model.learner.keeps_rows / _USUAL_NEIGHBOURS
    size = max(1, model.recipe.width / _USUAL_WIDTH, len(model.classes) / _USUAL_CLASSES)
    return float(size * max(1, neighbours, _CHALLENGER_COST * isinstance(model.learner, Challenger)))


@dataclass(frozen=True, eq=False)
class Shuffler:
    """The same rows and shuffles serve every column, so that two columns differ by less luck."""

    model: Model
    score: Score
    held_out: Sample
    # Positions among the held-out rows: those scored, and for each shuffle the row whose value each takes.
    rows: Rows
    donors: Rows
    # By held-out row.
    blocks: Rows
    # Of ``rows``, before any shuffle.
    outcome: Outcome

    @classmethod
    def of(cls, trial: HeldOut, score: Score, predictions: int, rng: np.random.Generator) -> Shuffler:
        """With at most so many ``predictions`` for each column: more rows first, and then more shuffles."""
        outcome, count = trial.outcome, len(trial.inputs)
        rows, weights = _scored_rows(outcome, predictions, rng)
        shuffles = min(
            _MOST_SHUFFLES, math.ceil(_ENOUGH_SHUFFLED / len(rows)), max(1, predictions // len(rows))
        )
        # Evenly spaced along the weights. With equal weights and every row, that is each row once.
        ends = np.arange(1.0, count + 1) if outcome.weights is None else np.cumsum(outcome.weights)
        places = (np.arange(len(rows)) + rng.random((shuffles, 1))) * ends[-1] / len(rows)
        donors = rng.permuted(np.searchsorted(ends[:-1], places, "right"), axis=1)
        units = clusters(outcome, trial.groups, trial.times, _STRETCHES, _FEWEST_STRETCHES).of_row
        blocks = (rng.permutation(units.max() + 1) % _BLOCKS)[units]
        scored = replace(outcome.take(rows), weights=weights)
        scored = scored if score.needs_proba else replace(scored, proba=None)
        return cls(trial.model, score, trial.sample, rows, donors, blocks, scored)

    def losses(self, sets: Sequence[tuple[str, ...]]) -> list[Loss]:
        """Each set of table columns is shuffled as one."""
        losses: list[Loss] = []
        # Scoring many sets costs little more than scoring one, so it waits for as many as memory allows.
        for scored in self._turns(sets, self.outcome.n_classes):
            parts = [self._predict(turn) for turn in self._turns(scored, self.held_out.X.shape[1])]
            losses += self._judge(
                scored, *(np.concatenate(part, axis=1) for part in zip(*parts, strict=True))
            )
        return losses

    def _turns(self, sets: Sequence[tuple[str, ...]], width: int) -> list[Sequence[tuple[str, ...]]]:
        size = max(1, _MOST_CELLS // (self.donors.size * max(1, width)))
        return [sets[start:stop] for start, stop in parallel.blocks(len(sets), size)]

    @cached_property
    def _matrix_columns(self) -> dict[str, list[int]]:
        """By table column. One that was constant in training may have none."""
        steps, own = self.model.derived, self.model.legend.sources()
        found = {name: list(own.get(name, ())) for name in self.model.columns}
        for made in {step.name for step in steps} & own.keys():
            for name in ancestors(steps, made) & found.keys():
                if sources_of(steps, [made]) == sources_of(steps, [name]):
                    found[name] += own[made]
        return found

    def _predict(self, sets: Sequence[tuple[str, ...]]) -> tuple[Floats, Floats]:
        """Predictions by shuffle, set and row, and then probabilities if the score reads them.

        A row that takes the value it had, or one that it took in another shuffle, is not predicted again.
        """
        X, sources, count = self.held_out.X, self._matrix_columns, len(self.rows)
        involved, places = np.unique(np.vstack([self.rows, self.donors]), return_inverse=True)
        altered, found, known = [], [], count
        for names in sets:
            columns = np.array([column for name in names for column in sources[name]], np.intp)
            codes = _distinct_rows(X[np.ix_(involved, columns)])[places.reshape(-1, count)]
            changed = codes[1:] != codes[0]
            keys = (codes[1:] * count + np.arange(count))[changed]
            distinct, first, back = np.unique(keys, return_index=True, return_inverse=True)
            cells = X[self.rows[distinct % count]]
            cells[:, columns] = X[np.ix_(self.donors[changed][first], columns)]
            answer = np.tile(np.arange(count), (len(self.donors), 1))
            answer[changed] = known + back
            altered.append(cells)
            found.append(answer)
            known += len(cells)
        made = self.model.predict_matrix(np.vstack(altered), self.score.needs_proba)
        answers = np.stack(found, 1)
        values = np.concatenate([self.outcome.predicted[0], made.values])[answers]
        if self.outcome.proba is None or made.proba is None:
            return values, np.zeros((*values.shape, 0))
        return values, np.vstack([self.outcome.proba[0], made.proba])[answers]

    def _judge(self, sets: Sequence[tuple[str, ...]], values: Floats, proba: Floats) -> list[Loss]:
        before, own = self.outcome, self.blocks[self.rows]
        blocks = np.unique(own)
        # With every row, which no block -1 holds, and then without each block.
        left_out = [-1, *blocks] if len(blocks) > 2 else [-1]
        falls = np.zeros((len(left_out), len(sets)))
        for shuffle, donors in enumerate(self.donors):
            table = None if before.proba is None else np.vstack([before.proba, proba[shuffle]])
            both = replace(before, predicted=np.vstack([before.predicted, values[shuffle]]), proba=table)
            for position, block in enumerate(left_out):
                kept = np.flatnonzero((own != block) & (self.blocks[donors] != block))
                # A model that no longer raises any alert has lost all its precision.
                figures = np.nan_to_num(self.score.measure(both.take(kept))) if len(kept) else np.zeros(2)
                falls[position] += self.score.sign * (figures[0] - figures[1:]) / len(self.donors)
        if len(falls) == 1:
            return [Loss(*pair, None, None) for pair in zip(sets, falls[0].tolist(), strict=True)]
        margins = (len(blocks) - 1) * standard_error(falls[1:].T) * student_margin(1, len(blocks))
        return [
            Loss(names, fall, (fall - margin, fall + margin), fall > margin)
            for names, fall, margin in zip(sets, falls[0].tolist(), margins.tolist(), strict=True)
        ]


def _poorly_sampled(problem: Problem, trial: HeldOut, columns: Sequence[int], seed: int) -> set[str]:
    """The columns that change too little within a group, or a stretch of time, for so few of those.

    The training rows tell it. The held-out rows would let through the very intervals that are too short.
    """
    units, span = trial.groups, 1
    if units is None and trial.times is not None:
        units, span = trial.times - trial.times.min(), 1 + int(np.ptp(trial.times)) // _STRETCHES
    if units is None:
        return set()
    count, size = len(units), np.square(np.bincount(units // span)).sum() / len(units)
    rows = problem.design.train[spread(len(problem.design.train), _MOST_COMPARED, seed)]
    inputs, together = problem.inputs.take(rows), problem.units.of_row[rows] // span
    # Kish's design effect: so many rows are worth one.
    effects = {c: 1 + (size - 1) * _correlation_within(inputs, c, together) for c in columns}
    most = max(_HARMLESS_EFFECT, count / _FEWEST_INDEPENDENT)
    return {inputs.sources[column].name for column, effect in effects.items() if effect > most}


def _distinct_rows(cells: Floats) -> Rows:
    """A number for each row, the same for rows that are equal."""
    if not cells.size:
        return np.zeros(len(cells), np.intp)
    as_bytes = np.ascontiguousarray(cells).view(f"V{cells[0].nbytes}" if cells.shape[1] > 1 else np.int64)
    return np.unique(as_bytes.ravel(), return_inverse=True)[1]


def _scored_rows(outcome: Outcome, most: int, rng: np.random.Generator) -> tuple[Rows, Floats | None]:
    """A sample that keeps the rows of rare classes, with the weights that undo that favour."""
    count = len(outcome.truth)
    if count <= most or not outcome.n_classes:
        rows = np.sort(rng.permutation(count)[:most])
        return rows, of_rows(outcome.weights, rows)
    sizes = np.bincount(outcome.truth)
    # Half of the sample is shared equally between the classes, and the rest goes by their sizes.
    taken = np.minimum(sizes, 1 + most // (2 * np.count_nonzero(sizes)))
    taken += max(0, most - taken.sum()) * (sizes - taken) // max(1, (sizes - taken).sum())
    order = np.lexsort((rng.random(count), outcome.truth))
    rank = np.arange(count) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    rows = np.sort(order[rank < np.repeat(taken, sizes)])
    weights = ratio(sizes, taken)[outcome.truth[rows]]
    return rows, weights if outcome.weights is None else weights * outcome.weights[rows]


def _telling(score: Score, trial: HeldOut) -> Score:
    """The study's score, unless it is blind here, as accuracy is to a class that is seldom predicted."""
    if score.alerts:
        # Among fewer rows, so many alerts would mean something else.
        score = SCORES["average_precision"]
    blind = np.isnan(score.measure(trial.outcome)[0])
    if score.from_margins is not None and not blind:
        blind = not beats(score, trial.outcome, trial.trivial, trial.groups, times=trial.times)
    if score.name in ("accuracy", "error") and trial.outcome.n_classes == 2:
        # Most of a class is missed, whatever the columns do to its probability.
        truth, right = trial.outcome.truth, trial.outcome.predicted[0] == trial.outcome.truth
        blind |= (2 * np.bincount(truth, right) < np.bincount(truth)).any()
    return SCORES["brier" if trial.outcome.n_classes else "rmse"] if blind else score


def _own_trial(problem: Problem, chosen: Selection, rng: np.random.Generator) -> tuple[HeldOut | None, int]:
    """The chosen settings, fitted again without some training rows, and the number of rows fitted."""
    train = problem.design.train
    units, size = problem.units.take(train), round(_SHARE_HELD_OUT * len(train))
    if size < _FEWEST_HELD_OUT or len(units) < 2:
        return None, 0
    cut = hold_out(units, size, rng)
    fitted = np.sort(rng.permutation(cut.train)[:_MOST_REFITTED])
    split = replace(cut, train=train[fitted], validation=train[cut.validation])
    return HeldOut.again(chosen, problem, split), len(fitted)


def _training_sample(problem: Problem, most: int, seed: int) -> tuple[Inputs, Any]:
    rows = problem.design.train[spread(len(problem.design.train), most, seed)]
    return problem.inputs.take(rows), problem.y[rows]


def _measured(problem: Problem, model: Model, most: int, seed: int) -> list[int]:
    """Every column or, of too many, those that go most with the target in the training rows."""
    if len(model.columns) <= most:
        return list(range(len(model.columns)))
    inputs, y = _training_sample(problem, _ROWS_SCREENED, seed)
    X, answers = model.recipe.matrix(inputs), coded_answers(y, not problem.classes)
    X /= unit_of(np.nan_to_num(X), axis=0)
    X = np.nan_to_num(X - ratio(np.nansum(X, axis=0), np.count_nonzero(~np.isnan(X), axis=0)))
    squares = np.square(X.T @ (answers - answers.mean(axis=0))).sum(axis=1)
    strength, sources = np.nan_to_num(ratio(squares, np.square(X).sum(axis=0))), model.legend.sources()
    by_column = [strength[sources.get(name, [])].max(initial=0) for name in model.columns]
    return list(largest(np.array(by_column), most).tolist())


def _largest_first(losses: Sequence[Loss]) -> list[Loss]:
    return sorted(losses, key=lambda loss: -loss.value)


def _stand_ins(inputs: Inputs, columns: Sequence[int]) -> list[list[int]]:
    """Groups of columns that say nearly the same. The earliest leads each, and the others all resemble it."""
    if len(inputs) < _FEWEST_COMPARED:
        return []
    coded = {c: _coded(inputs, c) for c in columns if inputs.sources[c].role != "text"}
    free = {column: block for column, block in coded.items() if block is not None}
    if len(free) < 2:
        return []
    explained = _explained(inputs, free)
    alike = np.maximum(explained, explained.T) >= _EXPLAINED
    groups, left, names = [], np.ones(len(free), bool), np.array(list(free))
    for leader in range(len(free)):
        if left[leader]:
            left[leader] = False
            members = np.flatnonzero(left & alike[leader])
            left[members] = False
            groups.append(names[[leader, *members]].tolist())
    return [group for group in groups if len(group) > 1]


def _correlation_within(inputs: Inputs, column: int, clusters: Rows) -> float:
    """Between a column's values in two rows of one cluster: 1 if they are equal, and 0 if unrelated."""
    _, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    block, pairs = _coded(inputs, column), sizes @ (sizes - 1)
    if block is None or not pairs:
        return 0.0
    totals = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes))))) @ block
    return float((np.square(totals).sum() - 1) * len(codes) / pairs)


def _coded(inputs: Inputs, column: int) -> Floats | None:
    """Ranks, or an indicator of each level, centred and with squares that add up to 1."""
    values = inputs.values[:, column]
    known = ~np.isnan(values)
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(values) - counts.max() < _FEWEST_UNUSUAL:
        return None
    if inputs.sources[column].has_order:
        # Tied values share their mean rank, and a missing one stands in the middle, at 0.
        block = np.zeros((len(values), 1))
        block[known, 0] = ranks_of(values[known]) - ranks_of(-values[known])
    else:
        block = np.equal.outer(codes, np.argsort(-counts, kind="stable")[:_MOST_LEVELS]).astype(np.float64)
    block -= block.mean(axis=0)
    return block / np.linalg.norm(block) if block.any() else None


def _explained(inputs: Inputs, blocks: dict[int, Floats]) -> Floats:
    """The R² of each column (across) from each other (down): by a line in the ranks, or a mean by level."""
    rows, everyone = len(inputs), np.hstack(list(blocks.values()))
    starts = np.cumsum([0, *(block.shape[1] for block in blocks.values())])[:-1]
    shares = np.zeros((len(blocks), len(blocks)))
    for position, (column, block) in enumerate(blocks.items()):
        basis = block.T
        if not inputs.sources[column].has_order:
            _, codes, counts = np.unique(inputs.values[:, column], return_inverse=True, return_counts=True)
            basis = sparse.csr_array((counts[codes] ** -0.5, (codes, np.arange(rows))))
        # Each level explains some by chance, and with two rows a level they would explain anything.
        if 2 * (fitted := basis.shape[0]) < rows:
            raw = np.add.reduceat(np.square(basis @ everyone).sum(axis=0), starts)
            shares[position] = 1 - (1 - raw) * rows / (rows - fitted)
    return shares

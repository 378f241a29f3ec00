"""A score of held-out rows, with its 95% interval.

A score of classes lies between two bounds. The exact binomial interval is a pair of beta quantiles: the low
end as if one more row had been wrong, and the high end as if one more had been right. The same construction
serves any bounded score, with the jackknife's variance. The imagined row is what keeps an interval wide when
the score is perfect, or when a class has three rows.

A loss (RMSE, MSE, MAE, the log loss, 1 - R²) has no upper bound, and is mostly made of its few largest terms.
Rows that lack them show both a low loss and a low spread, so their own standard error flatters twice. The
high end therefore takes its spread from all the errors known, and adds to it by the weight of their tail.
Both ends are found on a logarithmic scale. A few errors often look normal whatever their tail, so no
judgement of them can be trusted: the high end rises as they get fewer, and a mean of squares then has none.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin.locale import Message, msg
from voisin.metrics.outcome import Floats, Outcome, of_rows, or_none, quantile
from voisin.metrics.scores import MEDIAN_ERROR, SCORES, Score, logarithms, surprise
from voisin.metrics.uncertainty import MOST_BLOCKS, Clusters, Spread, binomial_interval, clusters

_MEANS_OVER_CLASSES = ("recall", "precision", "f1", "roc_auc", "average_precision")
# The jackknife finds only part of the bias of a class with a few rows. Measured on average precision.
_BIASES = 2
# Where rows vary together, their design effect is judged as if this share of a wholly wrong group had
# been seen too. Measured on the groups of benchmarks/coverage.py.
_IMAGINED_GROUP = 0.25

# The next three were fitted on normal, Laplace, Student and lognormal errors and on those of CPS1988's
# wages, with 20 to 2,000 rows. A tail index is lowered by this many of its standard errors.
_INDEX_ERRORS = 0.75
# A tail is heavy from this index, just above the 1/2 at which the variance of a loss becomes infinite.
_HEAVY_INDEX = 0.6
# Each unit of index beyond it adds this many variances, times the scored rows' share of those known.
_UNSEEN_VARIANCE = 40
# It is heavy from this lower index once squared errors have twice the relative variance of normal ones.
# Chosen on 400 studies of CPS1988's wages, where an index of 0.6 covered the RMSE in 90% of them, 0.5 in
# about 94%, and this one in 96%.
_PLAINLY_HEAVY_INDEX, _PLAIN_VARIANCE = 0.45, 4
# With fewer errors known, the RMSE's interval covered lognormal ones in as few as 44% of the samples.
_FEWEST_SQUARES = 200
# Until so many are known, a loss is given this much more relative variance, and this much again for each
# unit that it shows beyond a light tail's. The last three were measured on benchmarks/coverage.py.
_ENOUGH_ERRORS, _FEARED_VARIANCE, _FEARED_FACTOR = 500, 3, 8
# From this index, the tail has no finite mean. An MAE keeps its interval until the logarithm of its high
# end also reaches this far, since a target that is mostly zero has a large index and a short tail.
_INFINITE_MEAN_INDEX, _INFINITE_MEAN_REACH = 1.0, 1.0
# A heavy tail that gives the mean loss this relative variance puts the high end 20 times above it, which
# bounds nothing of use.
_USELESS_VARIANCE = 2.25
# Two or three groups or stretches of time can give an interval this many times as wide as the error itself.
_USELESS_WIDTH = 100
# With so few degrees of freedom, the rows of a group are taken as all alike, whatever they show. The doubt
# fades with the square of their number. Measured on the groups of benchmarks/coverage.py.
_FEW_DEGREES = 3.5
# An unseen error adds to the variance as well as to the MSE, so it moves 1 - R² by R² times as much as the
# MSE. The true R² may be far from a measured 0, hence a floor.
_LEAST_R2 = 0.3
# Keeps an exponential finite.
_FARTHEST = 100

# An interval tells little once it spans this share of a score's range, or this ratio for a loss.
_WIDE_SHARE, _WIDE_RATIO = 0.25, 3
# With fewer rows of a class, a block scored alone is biased, or lacks the class.
_CLASS_ROWS_IN_A_BLOCK = 25
# Each block left out sorts the probabilities again. Beyond so many, there are fewer blocks, for which
# Student's margin is 12% wider.
_MOST_RANKED, _FEW_BLOCKS = 2_000_000, 10
# An interval narrower than this share of its score is made of rounding errors.
_ROUNDING = 1e-9
# A model whose errors drift can still be seen to win, if it does so in each of this many stretches of time.
_FEWEST_STRETCHES = 5
# For each score that large errors can leave without an interval, one that they sway less.
_STURDIER = dict.fromkeys(("rmse", "mse", "r2", "rmsle"), SCORES["mae"]) | {"mae": MEDIAN_ERROR}
_HEAVY_TAIL = msg("a few errors are so much larger than the others that the true figure could be far worse")
_FEW_ERRORS = msg(
    "it depends on the largest errors, which fewer than {count} predictions may not show",
    count=_FEWEST_SQUARES,
)


@dataclass(frozen=True, repr=False)
class Estimate:
    score: Score
    value: float | None
    interval: tuple[float, float] | None
    # Why there is no interval, if it is because errors larger than any seen could weigh on the score.
    unbounded: Message | None = None

    @property
    def vague(self) -> bool:
        """Whether the rows are too few for the score to tell much."""
        if self.interval is None:
            return self.unbounded != _HEAVY_TAIL and self.value != self.score.best
        low, high = self.interval
        if self.score.task == "classification":
            return high - low > _WIDE_SHARE * (self.score.bounds[1] - self.score.bounds[0])
        if self.score.name == "r2":
            low, high = 1 - high, 1 - low
        return high > low * _WIDE_RATIO ** (2 if self.score.name in ("mse", "r2") else 1) > 0

    def __repr__(self) -> str:
        return f"Estimate({self.text})"

    @property
    def text(self) -> Message:
        text = msg("{name}: {value}", name=self.score.title, value=self.score.show(self.value))
        if self.interval is None:
            return text
        low, high = map(self.score.show, self.interval)
        return msg("{score} (95% interval: {low} to {high})", score=text, low=low, high=high)

    def to_dict(self) -> dict[str, Any]:
        return {"score": self.score.name, "value": self.value, "interval": self.interval}


def estimate(
    score: Score,
    outcome: Outcome,
    groups: NDArray[Any] | None = None,
    *,
    times: NDArray[Any] | None = None,
    other_errors: Floats | None = None,
) -> Estimate:
    """Score the outcome's one candidate.

    Rows are independent, unless ``groups`` gives the group of each, or ``times`` its place in time.
    ``other_errors`` are a like model's misses on other rows, which tell of the tail: absolute errors or,
    for classes, 1 less the probability of the truth.
    """
    value = or_none(score.measure(outcome)[0])
    if score.name == "error":
        right = estimate(SCORES["accuracy"], outcome, groups, times=times).interval
        return Estimate(score, value, right and (1 - right[1], 1 - right[0]))
    if value is None:
        return Estimate(score, None, None)
    exact = _exact_interval(score, outcome)
    if exact is not None and groups is None and times is None:
        return Estimate(score, value, exact)
    compared = outcome
    if score.name == "rmsle":
        compared = replace(outcome, truth=logarithms(outcome.truth), predicted=logarithms(outcome.predicted))
        other_errors = None
    units = clusters(compared, groups, times, MOST_BLOCKS)
    outcome = _needed(score, outcome)
    if score is MEDIAN_ERROR:
        return Estimate(score, value, _median_interval(outcome, units))
    spread = Spread.of(lambda rows: score.measure(outcome.take(rows)), units, *_blocking(score, outcome))
    if spread is None:
        return Estimate(score, value, None)
    if score.task == "regression":
        return _of_errors(score, compared, value, spread, other_errors)
    if score.name == "log_loss":
        return Estimate(score, value, _log_loss_interval(outcome, value, spread, other_errors))
    # The first alerts of fewer rows are worse, which the jackknife would take for a bias.
    low, high = _bounded_interval(score, outcome, value, replace(spread, bias=0) if score.alerts else spread)
    if exact is not None:
        low, high = min(low, exact[0]), max(high, exact[1])
    return Estimate(score, value, (low, high) if high > low else None)


def leading(headline: Estimate, of_score: Callable[[Score], Estimate]) -> Estimate:
    """The headline or, when large errors deny it an interval, the nearest score that has one."""
    lead = headline
    while lead.unbounded:
        lead = of_score(_STURDIER[lead.score.name])
    return headline if lead.interval is None else lead


def beats(
    score: Score,
    outcome: Outcome,
    rival: Outcome,
    groups: NDArray[Any] | None = None,
    *,
    times: NDArray[Any] | None = None,
) -> bool:
    """Whether the 95% interval of the difference, on the same rows, lies wholly on the better side."""
    score = SCORES["accuracy"] if score.name == "error" else score

    def advantage(rows: NDArray[np.intp]) -> Floats:
        theirs = score.measure(rival.take(rows))
        # A constant prediction has no correlation, and no precision if it never raises an alert.
        return score.sign * (score.measure(outcome.take(rows)) - np.nan_to_num(theirs))

    units = clusters(outcome, groups, times, MOST_BLOCKS, _FEWEST_STRETCHES)
    outcome, rival = _needed(score, outcome), _needed(score, rival)
    spread = Spread.of(advantage, units, *_blocking(score, outcome))
    if spread is None:
        return False
    lead, error = advantage(np.arange(len(outcome.truth)))[0] - max(spread.bias, 0), spread.error
    if score.task == "classification" and score.name != "log_loss":
        worst = max(0, *-score.sign * _one_more_row(score, outcome))
        shift, variance = _with_imagined_row(float(worst), spread)
        lead, error = lead - shift, math.sqrt(variance)
    return bool(lead > spread.reach * error)


def _needed(score: Score, outcome: Outcome) -> Outcome:
    """Without the probabilities that the score does not read, which every block would copy."""
    return outcome if score.needs_proba else replace(outcome, proba=None)


def _blocking(score: Score, outcome: Outcome) -> tuple[bool, int]:
    """Whether a large block can be scored alone, and how many blocks the jackknife can afford."""
    if not outcome.n_classes or score.name in ("accuracy", "brier", "log_loss"):
        return True, MOST_BLOCKS
    scarcest = np.bincount(outcome.truth.astype(np.intp), minlength=outcome.n_classes).min()
    if not score.alerts and scarcest >= MOST_BLOCKS * _CLASS_ROWS_IN_A_BLOCK:
        return True, MOST_BLOCKS
    ranked = len(outcome.truth) * (outcome.n_classes if outcome.positive is None else 1)
    return False, _FEW_BLOCKS if score.reads == "ranking" and ranked > _MOST_RANKED else MOST_BLOCKS


def _exact_interval(score: Score, outcome: Outcome) -> tuple[float, float] | None:
    """The binomial interval, for a score that is a plain share of some rows."""
    trials: Any = None
    if score.name == "accuracy":
        trials = len(outcome.truth)
    elif outcome.positive is not None and score.alerts:
        trials = score.alerts
    elif outcome.positive is not None:
        actual = outcome.truth == outcome.positive
        alerts = outcome.predicted[0] == outcome.positive
        among = {"recall": actual, "specificity": ~actual, "precision": alerts}.get(score.name)
        trials = None if among is None else among.sum()
    if trials is None or outcome.weights is not None:
        return None
    return binomial_interval(round(float(score.measure(outcome)[0]) * int(trials)), int(trials))


def _bounded_interval(score: Score, outcome: Outcome, value: float, spread: Spread) -> tuple[float, float]:
    least, most = score.bounds
    if score.name == "brier":
        most = 1 if outcome.n_classes == 2 else 2
    shifts = _one_more_row(score, outcome)

    def end(side: int) -> float:
        shift, variance = _with_imagined_row(max(0, *side * shifts), spread)
        # The interval reaches as far as it would from the score without its bias.
        centre = value + side * (shift + _BIASES * max(0, -side * spread.bias))
        level = spread.tail(variance) if side < 0 else 1 - spread.tail(variance)
        span = most - least
        return least + span * _beta_quantile((centre - least) / span, variance / span**2, level)

    low, high = min(end(-1), value), max(end(1), value)
    # A class that the mean leaves out could score anything.
    unknown = _share_left_out(score, outcome)
    return low + unknown * (least - low), high + unknown * (most - high)


def _with_imagined_row(shift: float, spread: Spread) -> tuple[float, float]:
    """How far to move a score that one more row would shift by so much, and its variance then.

    The row counts in full when the rows seen show no spread, and fades as they show more.
    """
    if not shift:
        return 0.0, spread.error**2
    # The imagined row brings those that vary with it: a whole group, if there is no spread to judge by.
    prior = _IMAGINED_GROUP * spread.unit_rows * shift**2
    rows = (spread.error**2 + spread.unit_rows * prior) / (spread.row_error**2 + prior)
    rows = min(max(rows, 1), spread.unit_rows)
    shift *= rows
    weight = shift / math.hypot(shift, spread.error)
    return weight * shift / (1 + (rows - 1) / spread.rows), spread.error**2 + weight * shift**2


def _one_more_row(score: Score, outcome: Outcome) -> Floats:
    """How the score moves with one more row, right or wrong, of the scarce class or of the commonest."""
    counts = _class_counts(score, outcome)
    scarce = outcome.positive
    if scarce is None or score.name == "balanced_accuracy":
        scarce = int(np.where(counts > 0, counts, np.inf).argmin())
    common = int(np.where(np.arange(len(counts)) == scarce, -1, counts).argmax())
    pair = (scarce, common) if len(counts) > 1 else (scarce,)
    scores = [score.measure(_extended(outcome, truth, guess))[0] for truth in pair for guess in pair]
    return np.nan_to_num(np.array(scores) - score.measure(outcome)[0])


def _extended(outcome: Outcome, truth: int, guess: int) -> Outcome:
    proba = outcome.proba
    if proba is not None:
        # A right row is as sure as any. A wrong one passes for a typical row of the class it is taken for.
        rows = np.flatnonzero(outcome.truth == guess)
        rows = np.arange(len(outcome.truth)) if truth == guess or not len(rows) else rows
        sureness, middle = proba[0, rows, guess], len(rows) // 2
        like = sureness.argmax() if truth == guess else np.argpartition(sureness, middle)[middle]
        proba = np.concatenate([proba, proba[:, [rows[like]]]], axis=1)
    predicted = np.append(outcome.predicted, [[guess]], axis=1)
    weights = None if outcome.weights is None else np.append(outcome.weights, _imagined_weight(outcome))
    truths = np.append(outcome.truth, truth)
    return replace(outcome, truth=truths, predicted=predicted, proba=proba, weights=weights)


def _imagined_weight(outcome: Outcome) -> float:
    """That of the row in which a unit of weight, drawn at random, lies."""
    return 1.0 if outcome.weights is None else float(np.average(outcome.weights, weights=outcome.weights))


def _effective_rows(outcome: Outcome) -> float:
    """How many rows of equal weight would give as sure a mean."""
    total = len(outcome.truth) if outcome.weights is None else outcome.weights.sum()
    return float(total / _imagined_weight(outcome))


def _known_errors(outcome: Outcome, own: Floats, others: Floats | None, power: int) -> tuple[Floats, Floats]:
    """The outcome's own, and those with the others, as they weigh in a mean of their powers.

    The weights of the others are not known, so they borrow those of the outcome.
    """
    known = own if others is None else np.concatenate([own, others])
    if outcome.weights is not None:
        known = known * np.resize(outcome.weights, len(known)) ** (1 / power)
    return known[: len(own)], known


def _class_counts(score: Score, outcome: Outcome) -> Floats:
    classes = outcome.predicted[0] if score.name == "precision" else outcome.truth
    return np.bincount(classes.astype(np.intp), minlength=outcome.n_classes).astype(np.float64)


def _share_left_out(score: Score, outcome: Outcome) -> float:
    if score.name == "balanced_accuracy" or (outcome.positive is None and score.name in _MEANS_OVER_CLASSES):
        return float(np.mean(_class_counts(score, outcome) == 0))
    return 0.0


def _beta_quantile(mean: float, variance: float, level: float) -> float:
    if not (0 < mean < 1 and variance > 0):
        return min(max(mean + math.sqrt(variance) * special.ndtri(level), 0.0), 1.0)
    # No share of rows is less sure than that of a single one.
    size = max(mean * (1 - mean) / variance, 1)
    return float(special.betaincinv(mean * size, (1 - mean) * size, level))


def _of_errors(
    score: Score, outcome: Outcome, value: float, spread: Spread, other_errors: Floats | None
) -> Estimate:
    if value == score.best:
        # Rows with no error give no measure of how large one could be.
        return Estimate(score, value, None)
    # The loss is a mean of the errors to this power, and the score is that root of it.
    power, root = {"mae": (1, 1), "mse": (2, 1), "r2": (2, 1)}.get(score.name, (2, 2))
    own, known = _known_errors(outcome, np.abs(outcome.truth - outcome.predicted[0]), other_errors, power)
    # Logarithms have a short tail.
    if power == 2 and score.name != "rmsle" and len(known) < _FEWEST_SQUARES:
        return Estimate(score, value, None, _FEW_ERRORS)

    index = power * _tail_index(known)
    own_variance, known_variance = _relative_variance(own, power), _relative_variance(known, power)
    plainly = power == 2 and known_variance > _PLAIN_VARIANCE
    excess = max(0, index - (_PLAINLY_HEAVY_INDEX if plainly else _HEAVY_INDEX))
    variance = max(own_variance, known_variance) * (1 + _UNSEEN_VARIANCE * excess * len(own) / len(known))
    feared = _FEARED_VARIANCE + _FEARED_FACTOR * max(0, known_variance - power)
    unseen = _unseen(variance, own_variance, spread) + feared * max(0, 1 / len(known) - 1 / _ENOUGH_ERRORS)

    loss = abs(value - score.best)
    seen = (root * spread.error / loss) ** 2
    if score.name == "r2":
        # What the model leaves unexplained could be more, or less.
        seen, unseen = seen + unseen * min(1, max(abs(value), _LEAST_R2)) ** 2, 0
    down, up = _reaches(seen, unseen, spread)
    no_mean = index > _INFINITE_MEAN_INDEX and (power == 2 or up > _INFINITE_MEAN_REACH)
    if no_mean or (excess and variance / len(own) > _USELESS_VARIANCE):
        return Estimate(score, value, None, _HEAVY_TAIL)
    low, high = sorted(score.best - score.sign * loss * math.exp(reach / root) for reach in (-down, up))
    # With errors all alike, the interval would claim certainty.
    useful = _ROUNDING < (high - low) / loss < _USELESS_WIDTH ** (power / root)
    return Estimate(score, value, (low, high) if useful else None)


def _log_loss_interval(
    outcome: Outcome, value: float, spread: Spread, other_errors: Floats | None
) -> tuple[float, float]:
    """One row's log loss has a ceiling, so an imagined wrong row stands for the tail."""
    assert outcome.proba is not None
    proba, rows = outcome.proba[0], len(outcome.truth)
    others = None if other_errors is None else surprise(1 - other_errors)
    own, known = _known_errors(outcome, surprise(proba[np.arange(rows), outcome.truth]), others, 1)
    unseen = _unseen(_relative_variance(known, 1), _relative_variance(own, 1), spread)
    down, up = _reaches((spread.error / value) ** 2, unseen, spread) if value else (0, 0)
    # The loss of a row whose least likely class comes true. The surest rows weigh most.
    wrong = math.sqrt(np.mean(surprise(proba.min(axis=1)) ** 2))
    shift, variance = _with_imagined_row(wrong / (_effective_rows(outcome) + 1), spread)
    mean = value + shift
    high = special.gammaincinv(mean**2 / variance, 1 - spread.tail(variance)) * variance / mean
    # Nothing is worse than giving the truth no chance on every row.
    return value * math.exp(-down), min(max(value * math.exp(up), float(high)), float(surprise(np.zeros(()))))


def _median_interval(outcome: Outcome, units: Clusters) -> tuple[float, float] | None:
    """The quantiles between which the share of smaller errors could be a half (Woodruff's interval)."""
    errors = np.abs(outcome.truth - outcome.predicted[0])
    small, weights = errors <= quantile(errors, 0.5, outcome.weights), outcome.weights
    spread = Spread.of(
        lambda rows: np.average(small[rows], weights=of_rows(weights, rows), keepdims=True), units, True
    )
    if spread is None:
        return None
    # Ties at the median would hide the spread that any half of the rows has.
    margin = spread.reach * max(spread.error, 0.5 / math.sqrt(_effective_rows(outcome)))
    if margin >= 0.5:
        return None
    low, high = quantile(errors, [0.5 - margin, 0.5 + margin], weights)
    return float(low), float(high)


def _unseen(variance: float, own_variance: float, spread: Spread) -> float:
    """What to add to the relative variance of a mean, if that of its terms is larger than they show."""
    effect = spread.design_effect
    # Groups whose errors happen to be small also look less alike than they are.
    feared = effect * max(1, spread.unit_rows / effect) ** min(1, (_FEW_DEGREES / (spread.blocks - 1)) ** 2)
    return max(0, variance * feared - own_variance * effect) / spread.rows


def _reaches(seen: float, unseen: float, spread: Spread) -> tuple[float, float]:
    """How far the logarithm of a loss may be too high and too low, from its variances."""
    down, up = (min(spread.reach * math.sqrt(variance), _FARTHEST) for variance in (seen, seen + unseen))
    return down, up


def _relative_variance(errors: Floats, power: int) -> float:
    """Of the errors to this power, over the square of their mean."""
    if not errors.any():
        return 0.0
    losses = (errors / errors.max()) ** power
    return float(losses.var() / losses.mean() ** 2)


def _tail_index(errors: Floats) -> float:
    """Hill's estimate, the mean logarithm of the largest errors over the next one, less a margin.

    Normal errors give about 0.25, and errors with no finite variance 0.5 or more.
    """
    errors = errors[errors > 0]
    count = int(min(len(errors) / 4, 3 * math.sqrt(len(errors))))
    if not count:
        return 0.0
    logs = np.log(np.partition(errors, -count - 1)[-count - 1 :])
    return float((logs[1:] - logs[0]).mean() * (1 - _INDEX_ERRORS / math.sqrt(count)))

"""How the model was chosen: the families compared, the scores along a parameter, and the threshold."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin.document.blocks import Block, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Bars, Boxes, Chart, Layer, Line, Panels, Points, Rule, Segments
from voisin.document.text import capitalised
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.outcome import Floats
from voisin.metrics.probability_report import thinned
from voisin.metrics.scores import SCORES, Score
from voisin.study.report.conclusion import (
    aligned,
    costs_text,
    interval_text,
    model_sentence,
    notable,
    searched,
    settings,
    signed,
    value_text,
)
from voisin.study.result import Study
from voisin.tuning.choice import Scores, Standing
from voisin.tuning.tuner import Candidate

# The ratio of the last value to the first, from which uneven values get a logarithmic axis.
_LOG_FROM_COUNTS, _LOG_FROM_FRACTIONS = 100, 20
# What stays legible in a chart or a table of one page.
MOST_MARKERS = 40
MOST_DRAWN = 300

_LEADERS = 10
# Over a longer range, a box or a bar one unit wide would be a hair.
_LONGEST_RANGE = 40

MOST_ROWS = 30
# With fewer values, the table says as much as more curves would.
_FEWEST_POINTS = 4
# More splits than plain cross-validation has.
_MANY_SPLITS = 10


def choosing(study: Study) -> Section:
    opening = [model_sentence(study), choice_sentence(study), *calibration_sentence(study)]
    blocks: list[Block] = [Paragraph(joined(opening, " "))]
    if study.trial is not None and len(study.scores) > 1:
        warning = msg(
            "The scores in this section are validation scores. They served to choose, so the best of them "
            "flatters the model. The test gives the honest figure."
        )
        blocks.append(Paragraph(warning))
    if study.standings:
        blocks.append(Section(msg("The families compared"), _comparison(study)))
    curve = Curve.of(study.scores, study.choice)
    if curve is not None:
        blocks.append(Section(msg("The score by {parameter}", parameter=curve.label), _along(study, curve)))
        design = study.design
        if not design.pooled and (len(design.splits) > _MANY_SPLITS or design.repeats > 1):
            blocks.append(Section(msg("From split to split"), stability(curve.thinned(MOST_ROWS))))
    blocks.append(Section(msg("The best candidates"), _leaders(study, curve)))
    threshold: list[Block] = [*map(Paragraph, threshold_sentence(study)), *_threshold_chart(study)]
    blocks.append(Section(msg("The decision threshold"), threshold))
    return Section(msg("Choosing the model"), blocks)


def choice_sentence(study: Study) -> Text:
    score, value = study.score, study.score.show(study.validation_score)
    if study.validation_score is None and not study.design.splits:
        return msg("The model was fitted once, and has no validation score.")
    if study.design.kind == "internal":
        return msg(
            "The model tuned itself in a single fit. It predicted {count} of its training rows, each without "
            "its own answer, and scored {value} ({score}). Those rows also served to tune it, so this figure "
            "flatters it. The test gives the honest one.",
            count=study.design.validation_rows,
            value=value,
            score=score.title,
        )
    if len(study.scores) == 1:
        return msg(
            "There was one candidate. Its validation score is {value} ({score}).",
            value=value,
            score=score.title,
        )
    rule = (
        msg("the simplest within one standard error of the best")
        if study.options.choose == "one-se"
        else msg("the best on validation")
    )
    best = study.best
    return msg(
        "Chosen among {count} candidates as {rule}: {choice}, at {value}.",
        count=len(study.scores),
        rule=rule,
        choice=best.base.title if study.standings else settings(best, searched(study, best) or best.params),
        value=value,
    )


def calibration_sentence(study: Study) -> list[Text]:
    if not (study.classes and study.best.base.calibrate):
        return []
    if study.calibrated:
        return [msg("Its probabilities were calibrated on validation predictions.")]
    if study.design.kind == "none":
        return [msg("Without validation, its probabilities are not calibrated.")]
    return [msg("Its probabilities are not calibrated, which would undo the class weights or priors given.")]


def comparison_table(study: Study, with_settings: bool) -> Grid:
    score, rows = study.score, []
    means = aligned(score, np.array([standing.mean for standing in study.standings], float))
    for standing, mean in zip(study.standings, means, strict=True):
        candidate = standing.candidate
        gap = "" if standing.difference is None else signed(mean, standing.difference)
        interval = "" if standing.interval is None else interval_text(mean, standing.interval)
        chosen = [settings(candidate, notable(candidate)) if candidate else ""] * with_settings
        rows.append([_family(standing), *chosen, mean, gap, interval])
    header = [msg("Model"), *[msg("Best settings")] * with_settings, capitalised(score.title)]
    marked = [(i, 0) for i, standing in enumerate(study.standings) if standing.candidate is study.best]
    return Grid([*header, msg("Difference"), msg("95% interval")], rows, marked=frozenset(marked))


def ranking_table(study: Study) -> list[Grid]:
    """How well each family puts the positive class first, where the study measured it."""
    ranked = [standing for standing in study.standings if len(standing.ranking) > 1]
    if not ranked:
        return []
    header = [msg("Model"), *(capitalised(score.title) for score, _ in ranked[0].ranking)]
    return [
        Grid(header, [[_family(one), *(score.show(mean) for score, mean in one.ranking)] for one in ranked])
    ]


def threshold_sentence(study: Study) -> list[Text]:
    threshold = study.threshold
    if threshold is None:
        return []
    origin = msg("as given")
    if threshold.score is not None:
        origin = msg("tuned on validation predictions for {score}", score=threshold.score.title)
    elif threshold.costs is not None:
        costs = costs_text(study, threshold.costs)
        origin = msg("tuned on validation predictions, where {costs}", costs=costs)
    sentence = msg(
        '"{label}" is predicted from a {measure} of {threshold:.3g} up, {origin}.',
        measure=msg("share of the vote") if study.best.base.gives_votes else msg("probability"),
        label=str(study.positive),
        threshold=threshold.value,
        origin=origin,
    )
    if threshold.value > 1:
        sentence = msg(
            'At these costs, it is cheapest never to predict "{label}".', label=str(study.positive)
        )
    return [sentence]


@dataclass(frozen=True, eq=False)
class Curve:
    parameter: str
    label: Text
    # The candidates along the curve, in order; the value of the parameter in each; and which was chosen.
    scores: Scores
    values: list[Any]
    chosen: int

    @classmethod
    def of(cls, scores: Scores, choice: int) -> Curve | None:
        """Along the first parameter that varies, in the order of the learner's labels."""
        best = scores.candidates[choice]
        for name in dict.fromkeys([*best.base.labels, *best.params]):
            members = [i for i, other in enumerate(scores.candidates) if _differs_only_in(name, best, other)]
            if len(members) > 1:
                value_of = {i: scores.candidates[i].params[name] for i in members}
                members.sort(key=lambda i: value_of[i] if _is_number(value_of[i]) else np.inf)
                along = _take(scores, members)
                return cls(
                    name, best.label(name), along, [value_of[i] for i in members], members.index(choice)
                )
        return None

    def spaced(self, most: int) -> list[int]:
        """The positions of evenly spaced candidates, among them the chosen one."""
        kept = np.linspace(0, len(self.values) - 1, min(most, len(self.values))).round().astype(int)
        kept[np.abs(kept - self.chosen).argmin()] = self.chosen
        return [*map(int, kept)]

    def thinned(self, most: int) -> Curve:
        kept = self.spaced(most)
        values = [self.values[i] for i in kept]
        return replace(self, scores=_take(self.scores, kept), values=values, chosen=kept.index(self.chosen))

    @property
    def texts(self) -> list[Text]:
        return [value_text(value) for value in self.values]

    def means(self, score: Score) -> list[Number]:
        return aligned(score, self.scores.mean(score.name))

    def title(self, score: Score) -> Text:
        return capitalised(msg("{score} by {parameter}", score=score.title, parameter=self.label))

    def named_axis(self) -> Axis:
        return Axis(capitalised(self.label), self.texts)

    def axis(self) -> tuple[Axis, Floats]:
        """The horizontal axis, and where each candidate stands on it."""
        if not all(map(_is_number, self.values)):
            return self.named_axis(), np.arange(len(self.values), dtype=float)
        places = np.array(self.values, float)
        steps = np.diff(places)
        whole = bool((places == places.round()).all())
        ratio = _LOG_FROM_COUNTS if whole else _LOG_FROM_FRACTIONS
        uneven = (
            len(steps) and steps.max() > 2 * steps.min() and places[-1] >= ratio * places[places != 0][0] > 0
        )
        if uneven and places[0] <= 0:
            return self.named_axis(), np.arange(len(places), dtype=float)
        return Axis(capitalised(self.label), log=bool(uneven), whole=whole), places

    def rule(self, places: Floats) -> Rule:
        return Rule(x=places[self.chosen], label=msg("chosen: {value}", value=self.texts[self.chosen]))

    def chart(self, score: Score, caption: Text | None = None) -> Chart:
        curve = self.thinned(MOST_DRAWN)
        axis, places = curve.axis()
        mean, spread = curve.scores.mean(score.name), curve.scores.sd(score.name)
        low, high = (np.clip(end, *score.bounds) for end in (mean - spread, mean + spread))
        layers: list[Rule | Line] = [
            curve.rule(places),
            Line(places, mean, low, high, markers=len(places) <= MOST_MARKERS),
        ]
        return Chart(self.title(score), axis, score_axis(score), layers, caption=caption)


def score_axis(score: Score) -> Axis:
    return Axis(capitalised(score.title), percent=score.spec.endswith("%"))


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def _differs_only_in(name: str, best: Candidate, other: Candidate) -> bool:
    if other.family != best.family or name not in other.params or other.params.keys() != best.params.keys():
        return False
    return all(key == name or repr(other.params[key]) == repr(value) for key, value in best.params.items())


def _take(scores: Scores, members: list[int]) -> Scores:
    candidates = tuple(scores.candidates[i] for i in members)
    return replace(
        scores, candidates=candidates, values=scores.values[members], replicates=scores.replicates[members]
    )


def stability(curve: Curve) -> list[Block]:
    scores = curve.scores
    values, wins, among = scores.by_split(), scores.wins(), scores.among_best()
    axis, places = _axis(curve)
    times = Axis(msg("Times"), whole=True)
    won = msg("Splits won")
    lowest = plural("Among the {n} best score", "Among the {n} best scores", values.shape[1])
    spread = Chart(
        msg("The score on each split"),
        axis,
        score_axis(scores.metrics[0]),
        [replace(Boxes.of(list(values), coloured=False), position=places)],
        caption=msg("A box holds the middle half of the splits, and its line is the median."),
    )
    counts = Panels(
        [Chart(won, axis, times, [Bars(places, wins)]), Chart(lowest, axis, times, [Bars(places, among)])],
        msg(
            "First, how often each value was the best of its split; equal winners share the split. "
            "Then, how often it appears among the best scores, that is the lowest errors, of all the splits."
        ),
        msg("Which values do best"),
    )
    # Of equal winners, the chosen one comes first.
    ranking = np.lexsort((np.arange(len(wins)) != curve.chosen, -wins.round(9)))
    rows = [
        [curve.texts[i], Number(wins[i], ",.1f"), Number(int(among[i]))]
        for i in ranking[:_LEADERS]
        if wins[i] or among[i]
    ]
    table = Grid([capitalised(curve.label), won, lowest], rows)
    return [Paragraph(_overview(curve, ranking[0])), spread, counts, table]


def _axis(curve: Curve) -> tuple[Axis, Floats]:
    axis, places = curve.axis()
    if axis.whole and not axis.log and np.ptp(places) <= _LONGEST_RANGE:
        return axis, places
    return curve.named_axis(), np.arange(len(places), dtype=float)


def _overview(curve: Curve, winner: int) -> Text:
    score, values = curve.scores.metrics[0], curve.scores.by_split()
    return msg(
        "Over all {splits} splits and {count} candidates, the score averages {mean}, and the best is {best}. "
        "The most frequent winner is {parameter} = {value}, in {share:.0%} of the splits.",
        splits=values.shape[1],
        count=len(values),
        mean=score.show(float(np.nanmean(values))),
        best=score.show(score.sign * np.nanmax(score.sign * values)),
        parameter=curve.label,
        value=curve.texts[winner],
        share=curve.scores.wins()[winner] / values.shape[1],
    )


def _family(standing: Standing) -> Text:
    return capitalised(standing.candidate.base.title if standing.candidate else msg("trivial baseline"))


def _comparison(study: Study) -> list[Block]:
    standings, places = study.standings, np.arange(len(study.standings))
    leader = np.nan if study.validation_score is None else study.validation_score
    low, high = leader + np.array([standing.interval or (np.nan, np.nan) for standing in standings]).T
    means = np.array([standing.mean for standing in standings], float)
    chart = Chart(
        msg("The best candidate of each family"),
        score_axis(study.score),
        Axis(categories=[_family(standing) for standing in standings]),
        [Rule(x=leader), Segments(low, places, high, places), Points(means, places)],
        caption=msg(
            "Each line is the 95% interval of the difference from the chosen model, and allows for the "
            "overlap of the splits. Where it crosses the dashed line, these data cannot tell them apart."
        ),
    )
    fairness = msg("Every family was tuned on the same splits. Only the winner met the test rows.")
    return [Paragraph(fairness), comparison_table(study, with_settings=True), *ranking_table(study), chart]


def _along(study: Study, curve: Curve) -> list[Block]:
    splits, metrics = study.scores.values.shape[1], list(curve.scores.metrics)
    if study.score.name == "balanced_accuracy" and study.positive is None:
        # The mean recall is the same figure.
        metrics = [metric for metric in metrics if metric.name != "recall"]
    band = msg("The mean over {splits} splits, in a band of one standard deviation.", splits=splits)
    blocks: list[Block] = [curve.chart(study.score, band if splits > 1 else None)]
    if len(curve.values) < sum(
        candidate.family == study.best.family for candidate in study.scores.candidates
    ):
        blocks.insert(0, Paragraph(msg("The other settings are held at their chosen values.")))
    note = None
    if any(metric.name == "recall" for metric in metrics):
        note = msg("Recall is the mean over the classes.")
        if study.positive is not None:
            note = msg('Recall is that of the class "{label}".', label=str(study.positive))
    tuned = study.threshold is not None and study.threshold.tried is not None
    if note is not None and tuned:
        note = joined([note, msg("These scores are those of the likelier class, before any threshold.")], " ")
    # Before its threshold is tuned, a model may find none of a rare class whatever its settings.
    paired = len(study.classes) == 2 and not tuned
    if paired:
        blocks.append(_accuracy_and_recall(curve.thinned(MOST_DRAWN), note))
    drawn = len(curve.values) >= _FEWEST_POINTS
    if drawn:
        blocks.append(Panels([curve.chart(metric) for metric in metrics[1:]], note, msg("Other scores")))

    shown = curve.thinned(MOST_ROWS)
    header = [capitalised(curve.label), *(capitalised(metric.title) for metric in metrics)]
    columns: list[Sequence[Text]] = [shown.texts, *(shown.means(metric) for metric in metrics)]
    if splits > 1:
        header.insert(2, msg("Standard deviation"))
        columns.insert(2, aligned(study.score, shown.scores.sd()))
    marked = frozenset((shown.chosen, column) for column in range(len(header)))
    return [
        *blocks,
        Grid(header, list(zip(*columns, strict=True)), None if drawn or paired else note, marked),
    ]


def _accuracy_and_recall(curve: Curve, note: Text | None) -> Chart:
    """Where the two part, a better accuracy is bought with missed rows."""
    (axis, places), scores = curve.axis(), [SCORES["accuracy"], SCORES["recall"]]
    # A study that chooses by the error rate measures no accuracy beside it.
    by_error = curve.scores.metrics[0].name == "error"
    means = (
        1 - curve.scores.mean() if by_error else curve.scores.mean("accuracy"),
        curve.scores.mean("recall"),
    )
    markers = len(places) <= MOST_MARKERS
    lines = [Line(places, mean, group=group, markers=markers) for group, mean in enumerate(means)]
    return Chart(
        msg("Accuracy and recall by {parameter}", parameter=curve.label),
        axis,
        Axis(percent=True),
        [curve.rule(places), *lines],
        [capitalised(score.title) for score in scores],
        caption=note,
    )


def _leaders(study: Study, curve: Curve | None) -> list[Block]:
    """For a grid that the curve does not show whole."""
    scores, score = study.scores, study.score
    members = np.flatnonzero([candidate.family == study.best.family for candidate in scores.candidates])
    if len(members) <= (len(curve.values) if curve else 1):
        return []
    means = scores.mean()
    best = members[np.argsort(-score.sign * means[members], kind="stable")][:_LEADERS].tolist()
    names = searched(study, study.best)
    rows = [[settings(scores.candidates[i], names), score.show(means[i])] for i in best]
    marked = frozenset((row, column) for row, i in enumerate(best) if i == study.choice for column in (0, 1))
    return [Grid([msg("Settings"), capitalised(score.title)], rows, marked=marked)]


def _threshold_chart(study: Study) -> list[Chart]:
    threshold = study.threshold
    if threshold is None or threshold.tried is None or threshold.figures is None:
        return []
    kept = np.union1d(thinned(len(threshold.tried)), np.flatnonzero(threshold.tried == threshold.value))
    axis = score_axis(threshold.score) if threshold.score else Axis(msg("Mean cost of a row"))
    layers: list[Layer] = [
        Rule(x=threshold.value, label=msg("chosen: {value}", value=Number(threshold.value, ".3g"))),
        Line(threshold.tried[kept], threshold.figures[kept]),
    ]
    return [Chart(msg("Tuning the threshold"), Axis(msg("Threshold")), axis, layers)]

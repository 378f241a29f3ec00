"""How the model was chosen: the families compared, the scores along a parameter, and the threshold."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin.document.blocks import Absent, Blocks, Grid, GridColumn, Marked, Section, sentences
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
    value_text,
)
from voisin.study.result import Study
from voisin.tuning.choice import Scores, Standing

# The ratio of the last value to the first, from which uneven values get a logarithmic axis.
_LOG_FROM_COUNTS, _LOG_FROM_FRACTIONS = 100, 20
# What stays legible in a chart or a table of one page.
_MOST_MARKERS, MOST_DRAWN, MOST_ROWS, _LEADERS = 40, 300, 30, 10
# Over a longer range, a box or a bar one unit wide would be a hair.
_LONGEST_RANGE = 40
# With fewer values, the table says as much as more curves would.
_FEWEST_POINTS = 4
# More splits than plain cross-validation has.
_MANY_SPLITS = 10


def choosing(study: Study) -> Section:
    curve, design = Curve.of(study.scores, study.choice), study.design
    repeated = not design.pooled and (len(design.splits) > _MANY_SPLITS or design.repeats > 1)
    warning = msg(
        "The scores in this section are validation scores. They served to choose, so the best of them "
        "flatters the model. The test gives the honest figure."
    )
    blocks: Blocks = [
        sentences(model_sentence(study), choice_sentence(study), calibration_sentence(study)),
        study.trial is not None and len(study.scores) > 1 and warning,
        len(study.standings) > 0 and Section(msg("The families compared"), _comparison(study)),
        curve is not None
        and Section(msg("The score by {parameter}", parameter=curve.label), _along(study, curve)),
        curve is not None
        and repeated
        and Section(msg("From split to split"), _stability(curve.thinned(MOST_ROWS))),
        Section(msg("The best candidates"), _leaders(study, curve)),
        Section(msg("The decision threshold"), [threshold_sentence(study), _threshold_chart(study)]),
    ]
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
        choice=best.base.title if study.standings else settings(best, searched(study) or best.params),
        value=value,
    )


def calibration_sentence(study: Study) -> Text:
    if not (study.classes and study.best.base.calibrate):
        return ""
    if study.calibrated:
        return msg("Its probabilities were calibrated on validation predictions.")
    if study.design.kind == "none":
        return msg("Without validation, its probabilities are not calibrated.")
    return msg("Its probabilities are not calibrated, which would undo the class weights or priors given.")


def comparison_tables(study: Study, with_settings: bool) -> Blocks:
    """The second says how well each family puts the positive class first, where the study measured it."""
    if not (standings := study.standings):
        return None
    means = aligned(study.score, np.array([one.mean for one in standings], float))
    signed = "+" + (means[0].spec or ",.5g")
    columns: list[GridColumn | Absent] = [
        (msg("Model"), [Marked(_family(one), one.candidate is study.best) for one in standings]),
        with_settings
        and (
            msg("Best settings"),
            [settings(c, notable(c)) if (c := one.candidate) else "" for one in standings],
        ),
        (capitalised(study.score.title), means),
        (msg("Difference"), ["" if one.difference is None else one.difference for one in standings], signed),
        (
            msg("95% interval"),
            [interval_text(means[0], one.interval) if one.interval else "" for one in standings],
        ),
    ]
    ranked = [one for one in standings if len(one.ranking) > 1]
    header = [msg("Model"), *(capitalised(score.title) for one in ranked[:1] for score, _ in one.ranking)]
    rows = [[_family(one), *(score.show(mean) for score, mean in one.ranking)] for one in ranked]
    return [Grid.of_columns(columns), len(ranked) > 0 and Grid(header, rows)]


def threshold_sentence(study: Study) -> Text:
    if (threshold := study.threshold) is None:
        return ""
    if threshold.value > 1:
        return msg('At these costs, it is cheapest never to predict "{label}".', label=str(study.positive))
    origin = msg("as given")
    if threshold.score is not None:
        origin = msg("tuned on validation predictions for {score}", score=threshold.score.title)
    elif threshold.costs is not None:
        origin = msg(
            "tuned on validation predictions, where {costs}", costs=costs_text(study, threshold.costs)
        )
    return msg(
        '"{label}" is predicted from a {measure} of {threshold:.3g} up, {origin}.',
        measure=msg("share of the vote") if study.best.base.gives_votes else msg("probability"),
        label=str(study.positive),
        threshold=threshold.value,
        origin=origin,
    )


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
        best, tried = scores.candidates[choice], enumerate(scores.candidates)
        family = [(i, one.params) for i, one in tried if one.family == best.family]
        for name in (
            name for name in dict.fromkeys([*best.base.labels, *best.params]) if name in best.params
        ):
            held = repr({**best.params, name: None})
            values = {i: params[name] for i, params in family if repr({**params, name: None}) == held}
            if len(values) > 1:
                order = sorted(values, key=lambda i: values[i] if _is_number(values[i]) else np.inf)
                return cls(
                    name, best.label(name), scores.take(order), [*map(values.get, order)], order.index(choice)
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
        return replace(self, scores=self.scores.take(kept), values=values, chosen=kept.index(self.chosen))

    @property
    def texts(self) -> list[Text]:
        return [value_text(value) for value in self.values]

    def means(self, score: Score) -> list[Number]:
        return aligned(score, self.scores.mean(score.name))

    def named_axis(self) -> tuple[Axis, Floats]:
        return Axis(capitalised(self.label), self.texts), np.arange(len(self.values), dtype=float)

    def axis(self) -> tuple[Axis, Floats]:
        """The horizontal axis, and where each candidate stands on it."""
        if not all(map(_is_number, self.values)):
            return self.named_axis()
        places = np.array(self.values, float)
        steps = np.diff(places)
        whole = bool((places == places.round()).all())
        ratio = _LOG_FROM_COUNTS if whole else _LOG_FROM_FRACTIONS
        uneven = (
            len(steps) and steps.max() > 2 * steps.min() and places[-1] >= ratio * places[places != 0][0] > 0
        )
        if uneven and places[0] <= 0:
            return self.named_axis()
        return Axis(capitalised(self.label), log=bool(uneven), whole=whole), places

    def rule(self, places: Floats) -> Rule:
        return Rule(x=places[self.chosen], label=msg("chosen: {value}", value=self.texts[self.chosen]))

    def chart(self, score: Score, caption: Text | None = None) -> Chart:
        curve = self.thinned(MOST_DRAWN)
        axis, places = curve.axis()
        title = capitalised(msg("{score} by {parameter}", score=score.title, parameter=self.label))
        layers: list[Layer] = [curve.rule(places), band(places, curve.scores, score)]
        return Chart(title, axis, score_axis(score), layers, caption=caption)


def band(places: Floats, scores: Scores, score: Score, group: int | None = None) -> Line:
    """The mean over the splits, within one standard deviation."""
    mean, spread = scores.mean(score.name), scores.sd(score.name)
    low, high = (np.clip(end, *score.bounds) for end in (mean - spread, mean + spread))
    return Line(places, mean, low, high, group, markers=len(places) <= _MOST_MARKERS)


def score_axis(score: Score) -> Axis:
    return Axis(capitalised(score.title), percent=score.spec.endswith("%"))


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def _stability(curve: Curve) -> Blocks:
    scores, score = curve.scores, curve.scores.metrics[0]
    values, wins, among = scores.by_split(), scores.wins(), scores.among_best()
    axis, places = curve.axis()
    if not axis.whole or axis.log or np.ptp(places) > _LONGEST_RANGE:
        axis, places = curve.named_axis()
    times = Axis(msg("Times"), whole=True)
    won = msg("Splits won")
    lowest = plural("Among the {n} best score", "Among the {n} best scores", values.shape[1])
    spread = Chart(
        msg("The score on each split"),
        axis,
        score_axis(score),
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
        [curve.texts[i], Number(wins[i], ",.1f"), among[i]] for i in ranking[:_LEADERS] if wins[i] or among[i]
    ]
    overview = msg(
        "Over all {splits} splits and {count} candidates, the score averages {mean}, and the best is {best}. "
        "The most frequent winner is {parameter} = {value}, in {share:.0%} of the splits.",
        splits=values.shape[1],
        count=len(values),
        mean=score.show(float(np.nanmean(values))),
        best=score.show(score.sign * np.nanmax(score.sign * values)),
        parameter=curve.label,
        value=curve.texts[ranking[0]],
        share=wins[ranking[0]] / values.shape[1],
    )
    return [overview, spread, counts, Grid([capitalised(curve.label), won, lowest], rows)]


def _family(standing: Standing) -> Text:
    return capitalised(standing.candidate.base.title if standing.candidate else msg("trivial baseline"))


def _comparison(study: Study) -> Blocks:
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
    return [fairness, comparison_tables(study, with_settings=True), chart]


def _along(study: Study, curve: Curve) -> Blocks:
    splits, metrics = study.scores.values.shape[1], list(curve.scores.metrics)
    if study.score.name == "balanced_accuracy" and study.positive is None:
        # The mean recall is the same figure.
        metrics = [metric for metric in metrics if metric.name != "recall"]
    tuned, note = study.threshold is not None and study.threshold.tried is not None, None
    if any(metric.name == "recall" for metric in metrics):
        note = sentences(
            msg("Recall is the mean over the classes.")
            if study.positive is None
            else msg('Recall is that of the class "{label}".', label=str(study.positive)),
            tuned and msg("These scores are those of the likelier class, before any threshold."),
        )
    # Before its threshold is tuned, a model may find none of a rare class whatever its settings.
    paired, drawn = len(study.classes) == 2 and not tuned, len(curve.values) >= _FEWEST_POINTS
    shown = curve.thinned(MOST_ROWS)
    columns: list[tuple[Text, Sequence[Text]]] = [(curve.label, shown.texts)]
    columns += [(metric.title, shown.means(metric)) for metric in metrics]
    if splits > 1:
        columns.insert(2, (msg("Standard deviation"), aligned(study.score, shown.scores.sd())))
    caption = msg("The mean over {splits} splits, in a band of one standard deviation.", splits=splits)
    return [
        len(curve.values) < len(study.family) and msg("The other settings are held at their chosen values."),
        curve.chart(study.score, caption if splits > 1 else None),
        paired and _accuracy_and_recall(curve.thinned(MOST_DRAWN), note),
        drawn and Panels([curve.chart(metric) for metric in metrics[1:]], note, msg("Other scores")),
        marked_table(columns, shown.chosen, not (drawn or paired) and note),
    ]


def marked_table(
    columns: Sequence[tuple[Text, Sequence[Text]]], row: int | None, caption: Text | Absent
) -> Grid:
    marked = [
        (capitalised(title), [Marked(cell, i == row) for i, cell in enumerate(cells)])
        for title, cells in columns
    ]
    return Grid.of_columns(marked, caption)


def _accuracy_and_recall(curve: Curve, note: Text | None) -> Chart:
    """Where the two part, a better accuracy is bought with missed rows."""
    (axis, places), scores = curve.axis(), [SCORES["accuracy"], SCORES["recall"]]
    # A study that chooses by the error rate measures no accuracy beside it.
    by_error = curve.scores.metrics[0].name == "error"
    means = (
        1 - curve.scores.mean() if by_error else curve.scores.mean("accuracy"),
        curve.scores.mean("recall"),
    )
    markers = len(places) <= _MOST_MARKERS
    lines = [Line(places, mean, group=group, markers=markers) for group, mean in enumerate(means)]
    return Chart(
        msg("Accuracy and recall by {parameter}", parameter=curve.label),
        axis,
        Axis(percent=True),
        [curve.rule(places), *lines],
        [capitalised(score.title) for score in scores],
        caption=note,
    )


def _leaders(study: Study, curve: Curve | None) -> Grid | None:
    """For a grid that the curve does not show whole."""
    family, score, names = study.family, study.score, searched(study)
    if len(family) <= (len(curve.values) if curve else 1):
        return None
    best = family.take(np.argsort(-score.sign * family.mean(), kind="stable")[:_LEADERS].tolist())
    chosen = next((row for row, one in enumerate(best.candidates) if one is study.best), None)
    tried = [settings(one, names) for one in best.candidates]
    return marked_table(
        [(msg("Settings"), tried), (score.title, [*map(score.show, best.mean())])], chosen, None
    )


def _threshold_chart(study: Study) -> Chart | None:
    threshold = study.threshold
    if threshold is None or threshold.tried is None or threshold.figures is None:
        return None
    kept = np.union1d(thinned(len(threshold.tried)), np.flatnonzero(threshold.tried == threshold.value))
    axis = score_axis(threshold.score) if threshold.score else Axis(msg("Mean cost of a row"))
    layers: list[Layer] = [
        Rule(x=threshold.value, label=msg("chosen: {value}", value=Number(threshold.value, ".3g"))),
        Line(threshold.tried[kept], threshold.figures[kept]),
    ]
    return Chart(msg("Tuning the threshold"), Axis(msg("Threshold")), axis, layers)

"""How the model was chosen: the families compared, the scores along a parameter, and the threshold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from voisin.document.blocks import Block, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Chart, Layer, Line, Panels, Points, Rule, Segments
from voisin.document.text import capitalised
from voisin.locale import Number, Text, msg
from voisin.metrics.curves import thinned
from voisin.reporting.curve import Curve, aligned, score_axis
from voisin.reporting.stability import stability
from voisin.reporting.stages import column_weights, gains
from voisin.reporting.wording import costs_text, interval_text, notable, searched, settings, signed
from voisin.selection.comparison import Standing

if TYPE_CHECKING:
    from voisin.workflow.result import Study

_MOST_ROWS = 30
_LEADERS = 10
# With fewer values, the table says as much as more curves would.
_FEWEST_POINTS = 4
# More splits than plain cross-validation has.
_MANY_SPLITS = 10


def choice_sentence(study: Study) -> Text:
    score, value = study.score, study.score.show(study.validation_score)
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
    best, staged = study.best, len(study.gains) > 1
    names = searched(study, best) or list(best.params)
    sentence = msg(
        "Chosen among {count} candidates as {rule}: {choice}, at {value}.",
        count=len(study.scores),
        rule=rule,
        choice=best.base.title if study.standings else settings(best, names[:1] if staged else names),
        value=value,
    )
    # The stages of a folder's search ran on a sample, so their scores are not comparable with its own.
    if not staged or study.whole is not None:
        return sentence
    start = msg("The search started at {value}.", value=score.show(study.gains[0].score))
    return joined([sentence, start], " ")


def comparison_table(study: Study, with_settings: bool) -> Grid:
    score, rows = study.score, []
    means = aligned(score, np.array([standing.mean for standing in study.standings], float))
    for standing, mean in zip(study.standings, means, strict=True):
        candidate = standing.candidate
        gap = "" if standing.difference is None else signed(mean, standing.difference)
        interval = "" if standing.interval is None else interval_text(mean, standing.interval)
        chosen = [settings(candidate, notable(study, candidate)) if candidate else ""] * with_settings
        rows.append([_family(standing), *chosen, mean, gap, interval])
    header = [msg("Model"), *[msg("Best settings")] * with_settings, capitalised(score.title)]
    marked = [(i, 0) for i, standing in enumerate(study.standings) if standing.candidate is study.best]
    return Grid([*header, msg("Difference"), msg("95% interval")], rows, marked=frozenset(marked))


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
        '"{label}" is predicted from a probability of {threshold:.3g} up, {origin}.',
        label=str(study.positive),
        threshold=threshold.value,
        origin=origin,
    )
    if threshold.value > 1:
        sentence = msg(
            'At these costs, it is cheapest never to predict "{label}".', label=str(study.positive)
        )
    return [sentence]


def choosing(study: Study) -> Section:
    blocks: list[Block] = [Paragraph(choice_sentence(study))]
    if study.trial is not None and len(study.scores) > 1:
        warning = msg(
            "The scores in this section are validation scores. They served to choose, so the best of them "
            "flatters the model. The test gives the honest figure."
        )
        blocks.append(Paragraph(warning))
    if study.standings:
        blocks.append(Section(msg("The families compared"), _comparison(study)))
    blocks.append(Section(msg("What each choice gained"), [*gains(study), *column_weights(study)]))
    curve = Curve.of(study.scores, study.choice)
    if curve is not None:
        blocks.append(Section(msg("The score by {parameter}", parameter=curve.label), _along(study, curve)))
        design = study.design
        if not design.pooled and (len(design.splits) > _MANY_SPLITS or design.repeats > 1):
            blocks.append(Section(msg("From split to split"), stability(curve.thinned(_MOST_ROWS))))
    blocks.append(Section(msg("The best candidates"), _leaders(study, curve)))
    threshold: list[Block] = [*map(Paragraph, threshold_sentence(study)), *_threshold_chart(study)]
    blocks.append(Section(msg("The decision threshold"), threshold))
    return Section(msg("Choosing the model"), blocks)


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
    return [Paragraph(fairness), comparison_table(study, with_settings=True), chart]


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
    if note is not None and study.threshold is not None and study.threshold.tried is not None:
        note = joined([note, msg("These scores are those of the likelier class, before any threshold.")], " ")
    drawn = len(curve.values) >= _FEWEST_POINTS
    if drawn:
        blocks.append(Panels([curve.chart(metric) for metric in metrics[1:]], note, msg("Other scores")))

    shown = curve.thinned(_MOST_ROWS)
    header = [capitalised(curve.label), *(capitalised(metric.title) for metric in metrics)]
    columns: list[Sequence[Text]] = [shown.texts, *(shown.means(metric) for metric in metrics)]
    if splits > 1:
        header.insert(2, msg("Standard deviation"))
        columns.insert(2, aligned(study.score, shown.scores.sd()))
    marked = frozenset((shown.chosen, column) for column in range(len(header)))
    return [*blocks, Grid(header, list(zip(*columns, strict=True)), None if drawn else note, marked)]


def _leaders(study: Study, curve: Curve | None) -> list[Block]:
    """For a grid that the curve does not show whole."""
    scores, score = study.scores, study.score
    members = np.flatnonzero([candidate.family == study.best.family for candidate in scores.candidates])
    if len(study.gains) > 1 or len(members) <= (len(curve.values) if curve else 1):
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

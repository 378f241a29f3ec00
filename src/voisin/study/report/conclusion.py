"""How a study's model, parameters and conclusion are put into words."""

from __future__ import annotations

import math
import numbers
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from voisin.document.blocks import Paragraph, joined, sentences
from voisin.learners import VALUE_NAMES
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.confusion import Confusion
from voisin.metrics.intervals import Estimate
from voisin.metrics.outcome import Floats, quantile
from voisin.metrics.report import few_rows
from voisin.metrics.scores import Errors, Score, sensitivity
from voisin.study.result import Study
from voisin.study.testing import HeldOut, SecondTest
from voisin.table.column import Label
from voisin.tuning.tuner import Candidate

_MOST_DECIMALS = 5


def conclusion(study: Study, with_settings: bool = True) -> Paragraph:
    """The model, its test score with an interval, and the trivial baseline."""
    refitted = msg("After the test, it was fitted again on all {count} rows.", count=len(study.problem.y))
    text = sentences(model_sentence(study, with_settings), _performance(study), study.refitted and refitted)
    return Paragraph(text, lead=True)


def model_sentence(study: Study, with_settings: bool = True) -> Text:
    return msg("The model: {model}.", model=_model_text(study) if with_settings else study.best.base.title)


def in_plain_terms(study: Study) -> list[Text]:
    """What the score means, in the target's units or in rows caught, and which families did as well."""
    test = study.test
    if isinstance(test, Confusion):
        return [
            _hardest_class(test) if test.positive is None else _detection(test, test.positive),
            _rivals(study),
        ]
    # The conclusion may just have said that later rows or new groups are predicted far worse than these.
    return ["" if test is None or _harder(study) else _misses(study, test), _rivals(study)]


def value_text(value: Any) -> Text:
    if isinstance(value, bool):
        return msg("yes") if value else msg("no")
    if isinstance(value, numbers.Real):
        return Number(value)  # type: ignore[arg-type]
    if isinstance(value, str):
        return VALUE_NAMES.get(value, value)
    return "–" if value is None else getattr(value, "__name__", None) or reprlib.repr(value)


def aligned(score: Score, values: Floats) -> list[Number]:
    """A column of scores, with as many decimals in each."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    spec = score.spec
    if not spec and 1e-3 <= largest < 1e12:
        spec = f",.{max(0, 3 - int(np.floor(np.log10(largest))))}f"
    return [Number(value, spec) for value in values]


def roughly(values: Floats, shares: bool) -> list[Number]:
    """For a sentence: with only the digits that show the gap between the values."""
    gap = float(np.ptp(values) or np.abs(values).max() or 1)
    decimals = 1 - math.floor(math.log10(gap))
    if shares:
        # Neither 0% nor 100% unless it is so.
        nearest = min((end for end in np.minimum(values, 1 - values) if end > 0), default=1)
        decimals = min(max(decimals, -math.floor(math.log10(nearest)), 2), _MOST_DECIMALS)
        return [Number(value, f".{decimals - 2}%") for value in values.tolist()]
    return [Number(round(value, decimals + 1)) for value in values.tolist()]


def settings(candidate: Candidate, names: Iterable[str]) -> Text:
    params = candidate.params
    pairs = [joined([candidate.label(name), value_text(params[name])], "\u00a0=\u00a0") for name in names]
    return sentences(*pairs, separator=", ")


def searched(study: Study) -> list[str]:
    """The parameters that took more than one value in the chosen family."""
    return [name for name in study.best.params if len(study.family.values_of(name)) > 1]


def notable(candidate: Candidate) -> list[str]:
    """Its parameters, less those that are off."""
    return [name for name, value in candidate.params.items() if value is not None]


def _model_text(study: Study) -> Text:
    best, names = study.best, notable(study.best)
    if not names:
        return best.base.title
    text = msg("{model}, with {settings}", model=best.base.title, settings=settings(best, names[:1]))
    others = [msg("{name}: {value}", name=best.label(n), value=value_text(best.params[n])) for n in names[1:]]
    return joined([text, " (", joined(others, ", "), ")"]) if others else text


def interval_text(like: Number, interval: tuple[float, float]) -> Text:
    return msg("{low} to {high}", low=Number(interval[0], like.spec), high=Number(interval[1], like.spec))


def _performance(study: Study) -> Text:
    score, headline, lead, trial = study.score, study.headline, study.lead, study.trial
    if headline is None or lead is None or trial is None:
        return _without_a_test(study)
    count, harder, weight = len(trial.row_numbers), _harder(study), study.options.row_weight
    rows = plural("{n} row kept aside for the test", "{n} rows kept aside for the test", count)
    if study.options.time is not None and study.problem.test_table is None:
        column = study.table.resolve(study.options.time)
        rows = msg(
            'the latest {count} rows by "{column}", predicted from the earlier ones',
            count=count,
            column=column,
        )
    first: list[Text] = []
    for test in harder:
        trivial = msg("There, a constant prediction would score {value}.", value=score.show(test.baseline))
        ours, theirs = test.estimate.value, test.baseline
        useless = ours is not None and theirs is not None and score.sign * (ours - theirs) <= 0
        verdict = msg("The model is therefore of no use on such rows.")
        first.append(
            sentences(
                _result(test.estimate, test.description, test is study.latest), trivial, useless and verdict
            )
        )
        rows = msg("{count} test rows drawn at random from the whole table", count=count)
    unbounded = msg(
        "Its {score} is {value}, with no interval: {reason}.",
        score=score.title,
        value=score.show(headline.value),
        reason=headline.unbounded,
    )
    return sentences(
        *first,
        _result(lead, rows, trial.times is not None),
        lead is not headline and unbounded,
        _baseline(study, trial),
        _costs(study),
        *(_result(test.estimate, test.description) for test in study.second_tests if test.same_rows),
        weight and msg('In these scores and counts, rows are weighted by "{column}".', column=weight),
    )


def _without_a_test(study: Study) -> Text:
    if study.design.kind == "none":
        return msg("It was fitted on every row, with no validation or test, so its performance is not known.")
    figures = {"score": study.score.title, "value": study.score.show(study.validation_score)}
    if study.validation_flatters:
        return msg(
            "No row was kept for a test, so its performance is not known. Its validation score, "
            "{value} ({score}), served to choose it, and flatters it.",
            **figures,
        )
    return msg(
        "No row was kept for a test, but there was nothing to choose. Its validation score, "
        "{value} ({score}), is therefore an honest estimate of its performance.",
        **figures,
    )


def _harder(study: Study) -> list[SecondTest]:
    """The latest rows and the new groups, where a random test clearly flatters. They come before it."""
    return [test for test in study.second_tests if test.worse and not test.same_rows]


def _result(result: Estimate, rows: Text, in_time: bool = False) -> Text:
    score, value = result.score, result.score.show(result.value)
    margin = msg("no interval can be given")
    if result.interval is not None:
        margin = msg("95% interval: {interval}", interval=interval_text(value, result.interval))
    elif result.unbounded or (in_time and result.value not in (None, score.best)):
        short = msg("the period is too short to tell how much the errors vary")
        margin = msg("no interval: {reason}", reason=result.unbounded or short)
    figures = {"rows": rows, "value": value, "margin": margin}
    if score.name == "accuracy":
        return msg("On {rows}, it is right {value} of the time ({margin}).", **figures)
    if score.name == "error":
        return msg("On {rows}, it is wrong {value} of the time ({margin}).", **figures)
    return msg("On {rows}, its {score} is {value} ({margin}).", score=score.title, **figures)


def _baseline(study: Study, trial: HeldOut) -> Text:
    value: Text = study.score.show(study.baseline)
    if study.lead is not study.headline:
        # The paragraph has two scores.
        value = joined([value, " (", study.score.title, ")"])
    if study.classes:
        label = str(study.classes[trial.trivial.predicted[0, 0]])
        return msg('Always predicting "{label}" would score {value}.', label=label, value=value)
    if study.score.name == "mae":
        return msg("Always predicting the median would score {value}.", value=value)
    if study.score.name == "rmsle":
        return msg("Always predicting the same number would score {value}.", value=value)
    return msg("Always predicting the mean would score {value}.", value=value)


def costs_text(study: Study, costs: tuple[float, float]) -> Text:
    """In the classes' own names, so that a user sees at once if the costs are the wrong way round."""
    (negative,) = (label for label in study.classes if label != study.positive)
    return msg(
        'each "{negative}" predicted as "{positive}" (a false alert) costs {alert}, '
        'and each "{positive}" predicted as "{negative}" (a miss) costs {miss}',
        positive=str(study.positive),
        negative=str(negative),
        alert=costs[0],
        miss=costs[1],
    )


def _costs(study: Study) -> Text:
    spent, threshold = study.costs, study.threshold
    if spent is None or threshold is None or threshold.costs is None:
        return ""
    return msg(
        "When {costs}, its mistakes on the test rows cost {model}. "
        "Alerting on every row would cost {everyone}, and alerting on none {no_one}.",
        costs=costs_text(study, threshold.costs),
        model=spent.model,
        everyone=spent.alerting_everyone,
        no_one=spent.alerting_no_one,
    )


def _rivals(study: Study) -> Text:
    """Those whose difference from the chosen model has no interval are neither behind it nor level."""
    others = [one for one in study.standings if one.candidate is not None and one.candidate is not study.best]
    level = [
        one for one in others if one.difference == 0 or (one.interval and np.prod(np.sign(one.interval)) <= 0)
    ]
    behind = [one for one in others if one.interval and one not in level]
    tied, beaten = ([one.candidate.base.title for one in part if one.candidate] for part in (level, behind))
    close = plural(
        "On validation, this other model could not be told from the chosen one: {models}.",
        "On validation, these other models could not be told from the chosen one: {models}.",
        len(tied),
        models=tied,
    )
    ahead = msg("On validation, the chosen model was clearly ahead of: {models}.", models=beaten)
    return sentences(len(tied) > 0 and close, len(beaten) > 0 and ahead)


def _misses(study: Study, test: Errors) -> Text:
    (median,) = roughly(quantile(np.abs(test.residuals), [0.5], test.weights), shares=False)
    (explained,) = roughly(np.array([r2 := max(test.r2 or 0, 0)]), shares=True)
    return sentences(
        msg(
            'On average, a prediction is off by {error}, in the units of "{target}".',
            error=Number(test.mae),
            target=study.target,
        ),
        msg("Half of the predictions are within {error} of the truth.", error=median),
        r2 > 0 and msg("The model explains {share} of the variance.", share=explained),
        *few_rows(test),
    )


def _hardest_class(matrix: Confusion) -> Text:
    hits, _, actual = matrix.margins
    if (hits == actual).all():
        return ""
    worst = int(np.nanargmin(sensitivity(matrix.margins)))
    mistakes = np.where(np.arange(len(hits)) == worst, -1, matrix.counts[:, worst])
    return msg(
        'The hardest class is "{label}": the model finds {found} out of {count}, and most often takes the '
        'others for "{other}".',
        label=str(matrix.labels[worst]),
        found=round(hits[worst]),
        count=round(actual[worst]),
        other=str(matrix.labels[mistakes.argmax()]),
    )


def _detection(matrix: Confusion, positive: Label) -> Text:
    position, margins = matrix.labels.index(positive), matrix.margins
    found, actual, alerts = (
        round(part[position]) for part in (margins.hits, margins.actual, margins.predicted)
    )
    sentence = plural(
        'The positive class is "{label}". The model finds {found} of its {n} test row, with {false}.',
        'The positive class is "{label}". The model finds {found} of its {n} test rows, with {false}.',
        actual,
        label=str(positive),
        found=found,
        false=plural("{n} false alert", "{n} false alerts", alerts - found),
    )
    if not (alerts and actual):
        return sentence
    right, chance = roughly(np.array([found / alerts, actual / matrix.n]), shares=True)
    worth = msg(
        "So {right} of its alerts are right, against {chance} for rows picked at random.",
        right=right,
        chance=chance,
    )
    return sentences(sentence, worth)

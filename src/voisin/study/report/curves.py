"""Training beside validation scores, as a chart, a table and a few sentences on what they show."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from voisin.document.blocks import Document, Grid, Section, sentences
from voisin.document.charts import Axis, Chart, Layer
from voisin.document.text import capitalised
from voisin.locale import Text, msg
from voisin.metrics.uncertainty import standard_error
from voisin.study.inspection.curves import TrainingCurve
from voisin.study.report.conclusion import aligned, settings
from voisin.study.report.tuning import MOST_DRAWN, MOST_ROWS, Curve, band, marked_table, score_axis
from voisin.study.result import Study

_SIDES = (msg("Training"), msg("Validation"))
# Of the differences between two points, split by split.
_STANDARD_ERRORS = 2


def curve_document(curve: TrainingCurve) -> Document:
    return Document(_title(curve), [_reading(curve), _chart(curve), _table(curve)])


def curve_sections(study: Study, in_report: bool) -> list[Section]:
    """Those of --curves. A report also has the one along the tuned parameter, if it is cheap."""
    if study.options.curves:
        return [Section(_title(curve), curve_document(curve).blocks) for curve in study.curves]
    curves = study.cheap_curves if in_report else []
    return [Section(_title(curve), [_reading(curve), _chart(curve)]) for curve in curves]


def _title(curve: TrainingCurve) -> Text:
    return msg("Learning curve") if curve.parameter is None else msg("Training against validation")


def _along(curve: TrainingCurve) -> Curve:
    scores, name = curve.validation_scores, curve.parameter
    label = msg("Training rows") if name is None else scores.candidates[0].label(name)
    return Curve(name or "", label, scores, curve.values, curve.chosen or 0)


def _chart(curve: TrainingCurve) -> Chart:
    whole, score = _along(curve), curve.score
    along, kept = whole.thinned(MOST_DRAWN), whole.spaced(MOST_DRAWN)
    axis, places = along.axis()
    layers: list[Layer] = [] if curve.chosen is None else [along.rule(places)]
    layers += [band(places, curve.train_scores.take(kept), score, 0), band(places, along.scores, score, 1)]
    caption = sentences(
        msg("{protocol}. The test rows take no part.", protocol=curve.protocol),
        along.scores.values.shape[1] > 1 and msg("Each band is one standard deviation over the splits."),
    )
    title: Text = msg("Training and validation by {parameter}", parameter=along.label)
    if curve.parameter is None:
        title, axis = _title(curve), Axis(along.label, whole=True)
    return Chart(title, axis, score_axis(score), layers, _SIDES, caption=capitalised(caption))


def _table(curve: TrainingCurve) -> Grid:
    along, score = _along(curve), curve.score
    kept = along.spaced(MOST_ROWS)
    cells: list[Sequence[Text]] = [along.texts, aligned(score, curve.train), aligned(score, curve.validation)]
    columns = [
        (title, [own[i] for i in kept]) for title, own in zip((along.label, *_SIDES), cells, strict=True)
    ]
    return marked_table(
        columns, None if curve.chosen is None else kept.index(curve.chosen), capitalised(score.title)
    )


def _reading(curve: TrainingCurve) -> Text:
    if np.isnan(curve.validation).all() or np.isnan(curve.train).all():
        return msg("The score ({score}) is undefined on these rows.", score=curve.score.title)
    return _more_rows(curve) if curve.parameter is None else _fit(curve)


def _fit(curve: TrainingCurve) -> Text:
    """The value that fits the training rows best may overfit, and the one that fits them worst underfit."""
    score, merit = curve.score, curve.score.sign * curve.train
    best = curve.validation_scores.choose()

    def at(position: int) -> dict[str, Text]:
        return {
            "setting": settings(curve.validation_scores.candidates[position], [str(curve.parameter)]),
            "train": score.show(curve.train[position]),
            "validation": score.show(curve.validation[position]),
        }

    opening = msg(
        "Validation is best at {setting}: the score ({score}) is {validation}, against {train} on the "
        "rows that the model learned.",
        score=score.title,
        **at(best),
    )
    closest, loosest = int(np.nanargmax(merit)), int(np.nanargmin(merit))
    overfits = underfits = None
    if merit[closest] > merit[best] and _clearly_better(curve, best, closest):
        overfits = msg(
            "At {setting}, it overfits: it does better on those rows ({train}) but worse on new ones "
            "({validation}).",
            **at(closest),
        )
    elif merit[closest] - merit[best] > _STANDARD_ERRORS * curve.validation_scores.se()[best]:
        overfits = msg(
            "At {setting}, it does much better on those rows ({train}) and no better on new ones "
            "({validation}): that gap is overfitting.",
            **at(closest),
        )
    if merit[loosest] < merit[best] and _clearly_better(curve, best, loosest):
        underfits = msg(
            "At {setting}, it underfits: it does worse both in training ({train}) and on validation "
            "({validation}).",
            **at(loosest),
        )
    neither = msg("These values show no overfitting or underfitting that chance could not explain.")
    return sentences(opening, sentences(overfits, underfits) or neither)


def _more_rows(curve: TrainingCurve) -> Text:
    score, sizes, last = curve.score, np.array(curve.values), len(curve.values) - 1
    opening = msg(
        "With {rows} training rows, the score ({score}) is {validation} on validation, against {train} "
        "on the rows that the model learned.",
        rows=sizes[last],
        score=score.title,
        validation=score.show(curve.validation[last]),
        train=score.show(curve.train[last]),
    )
    if not last:
        return opening
    half = int(np.abs(sizes[:last] - sizes[last] / 2).argmin())
    figures = {"rows": sizes[half], "validation": score.show(curve.validation[half])}
    if _clearly_better(curve, last, half):
        verdict = msg(
            "With {rows}, validation gave {validation}: the model is still improving, and more rows would "
            "probably help.",
            **figures,
        )
    else:
        verdict = msg(
            "With {rows}, validation gave {validation}. Chance could explain the difference, so the curve "
            "does not show that more rows would help.",
            **figures,
        )
    return sentences(opening, verdict)


def _clearly_better(curve: TrainingCurve, one: int, other: int) -> bool:
    replicates = curve.validation_scores.replicates
    gain = curve.score.sign * (curve.validation[one] - curve.validation[other])
    return bool(gain > _STANDARD_ERRORS * standard_error(replicates[one] - replicates[other]))

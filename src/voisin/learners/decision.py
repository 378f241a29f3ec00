"""The rule that turns probabilities into a class, as every explanation and report applies and words it.

Each function takes the learner's own probabilities, from before any calibration.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Paragraph
from voisin.document.charts import Rule
from voisin.locale import Message, Number, msg
from voisin.metrics.outcome import choose_classes
from voisin.recipe.legend import Legend

# Of a percentage. A probability nearer to the threshold than this shows as equal to it.
_MOST_DECIMALS = 6


def decide(proba: NDArray[np.float64], legend: Legend) -> NDArray[np.intp]:
    """The class that the model predicts, as a position on the last axis, which has the learner's classes."""
    if proba.shape[-1] != 2 or len(legend.classes) > 2:
        return proba.argmax(axis=-1)
    calibrated = proba if legend.calibration is None else legend.calibration(proba)
    return choose_classes(calibrated, legend.positive, legend.threshold)


def ranked(proba: NDArray[np.float64], legend: Legend) -> NDArray[np.intp]:
    """One row's classes: the predicted one, and then the others from the likeliest down."""
    return np.lexsort((-proba, np.arange(len(proba)) != decide(proba, legend)))


def threshold_rule(legend: Legend) -> list[Paragraph]:
    """The rule in words. Empty if the learner's likeliest class is predicted."""
    calibrated = msg(
        "The probabilities in this section are those from before calibration. The model corrects them with "
        "a curve that was learned on validation rows, and predicts from the corrected ones."
    )
    return [Paragraph(calibrated)] * (legend.calibration is not None) + _threshold_rule(legend)


def _threshold_rule(legend: Legend) -> list[Paragraph]:
    if legend.threshold is None or legend.positive is None:
        return []
    positive, negative = _names(legend, legend.positive)
    if legend.threshold > 1:
        return [Paragraph(_never(positive, negative))]
    rule = msg(
        'A threshold decides, not the majority: the model predicts "{positive}" when its {measure} is '
        '{threshold} or more, and "{negative}" otherwise.',
        measure=measure(legend),
        positive=positive,
        negative=negative,
        threshold=Number(legend.threshold, _percent(legend.threshold, 0.0)),
    )
    return [Paragraph(rule)]


def threshold_outcome(proba: NDArray[np.float64], legend: Legend) -> list[Paragraph]:
    """The rule applied to one row's probabilities. Empty if the learner's likeliest class is predicted."""
    if legend.calibration is not None:
        return [Paragraph(msg("These figures are calibrated below, and the prediction follows from that."))]
    if legend.threshold is None or legend.positive is None or len(proba) != 2:
        return []
    positive, negative = _names(legend, legend.positive)
    if legend.threshold > 1:
        return [Paragraph(_never(positive, negative))]
    share = float(proba[legend.positive])
    spec = _percent(legend.threshold, share)
    outcome = msg(
        'A threshold decides, not the majority: "{label}" needs a {measure} of {threshold}, and has '
        '{share}, so the prediction is "{prediction}".',
        measure=measure(legend),
        label=positive,
        threshold=Number(legend.threshold, spec),
        share=Number(share, spec),
        prediction=str(legend.classes[int(decide(proba, legend))]),
    )
    return [Paragraph(outcome)]


def threshold_line(legend: Legend) -> list[Rule]:
    """For a chart whose upright axis is a probability. Empty if the likeliest class is predicted."""
    if legend.threshold is None or legend.positive is None or legend.threshold > 1:
        return []
    label = msg('"{label}" is predicted from here up', label=str(legend.classes[legend.positive]))
    return [Rule(y=legend.threshold, label=label)]


def measure(legend: Legend) -> Message:
    """What to call the figure that the model gives each class."""
    return msg("share of the vote") if legend.votes else msg("probability")


def _names(legend: Legend, positive: int) -> tuple[str, str]:
    return str(legend.classes[positive]), str(legend.classes[1 - positive])


def _never(positive: str, negative: str) -> Message:
    return msg(
        'The threshold for "{positive}" is above 100%, so the model predicts "{negative}" for every row.',
        positive=positive,
        negative=negative,
    )


def _percent(threshold: float, share: float) -> str:
    """A format with enough decimals that a share under the threshold does not read as equal to it."""
    specs = [f".{decimals}%" for decimals in range(1, _MOST_DECIMALS + 1)]
    apart = (spec for spec in specs if share >= threshold or format(share, spec) != format(threshold, spec))
    return next(apart, specs[-1])

"""An explanation: the answer, the learner's working, and the row before and after preparation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from voisin.document.blocks import (
    Blocks,
    Document,
    Facts,
    Formula,
    Grid,
    Paragraph,
    Section,
    joined,
    sentences,
)
from voisin.document.sections import notices_section
from voisin.document.text import capitalised, in_full
from voisin.errors import abridge
from voisin.learners.calibration import PowerCurve
from voisin.learners.decision import measure, threshold_outcome
from voisin.learners.reasons import enough_digits
from voisin.locale import Number, Text, msg, plural
from voisin.model.explain import Explanation, InTraining
from voisin.model.model import Model
from voisin.recipe.inputs import Floats, Inputs
from voisin.recipe.legend import level_text
from voisin.recipe.numeric import SCALINGS
from voisin.recipe.recipe import Recipe
from voisin.table.column import shown

# A row with more columns would not fit on a screen as a table, and is listed instead.
_LONGEST_TABLE = 25
# Of one column's prepared values, so that they fit in a cell.
_MOST_VALUES, _MOST_BY_HAND = 3, 9
_MOST_CLASSES = 5
# No line breaks inside a rule.
_PLUS, _MINUS, _OVER = (f"\u00a0{sign}\u00a0" for sign in "+−/")

_SCALINGS = {
    "range": msg(
        "A number becomes (value − minimum) / (maximum − minimum), with those of the training rows."
    ),
    "standard": msg(
        "A number becomes (value − mean) / standard deviation, with those of the training rows. The "
        "deviation divides by n − 1."
    ),
    "rank": msg(
        "A number becomes (rank − 1) / (n − 1), among the n training rows. Equal values share their mean "
        "rank, and a new value is interpolated between the two around it."
    ),
}


def prediction_document(explanation: Explanation) -> Document:
    steps: list[Blocks] = list(explanation.working.blocks)
    if not all(isinstance(block, Section) for block in steps):
        steps = [Section(capitalised(explanation.working.title), steps)]
    steps += [_calibration(explanation), _unscaling(explanation)]
    first: Blocks = Section(msg("What raises or lowers it"), explanation.reasons)
    if explanation.unprepared and not explanation.reasons:
        first = steps.pop(0)
    notices, row = notices_section(explanation.notices), Section(msg("The row"), _row(explanation))
    name: Text = Number(explanation.row_number, "d")
    if explanation.name not in (None, str(explanation.row_number)):
        name = joined([name, " (", shown(explanation.name), ")"])
    title = msg("Row {row}: predicting {target}", row=name, target=explanation.case.target)
    rest: Blocks = [steps, row] if explanation.unprepared else [row, steps]
    return Document(title, [Paragraph(_answer(explanation), lead=True), first, notices, rest])


def _unscaling(explanation: Explanation) -> Blocks:
    case, scale = explanation.case, explanation.case.scale
    if scale is None:
        return None
    text = sentences(
        msg(
            "The model learned {scale}, and its prediction is then converted back.", scale=case.legend.target
        ),
        scale.factor != 1 and msg("That alone would not give the right mean, so a factor corrects it."),
    )
    before, after = scale.inverse.split("{}")
    back = joined([before, Number(explanation.on_scale, ".7g"), after])
    corrected = sentences(back, scale.factor != 1 and Number(scale.factor, ".6g"), separator=" × ")
    formula = Formula(case.target, [corrected, Number(float(explanation.prediction))])
    return Section(msg("Back to the target's units"), [text, formula])


def _answer(explanation: Explanation) -> Text:
    prediction, legend = explanation.prediction, replace(explanation.case.legend, calibration=None)
    said: list[Text] = [msg("The model predicts {value}.", value=prediction)]
    if proba := explanation.probabilities:
        said[0] = msg(
            'The model predicts "{label}", with a {measure} of {share:.1%}.',
            measure=measure(legend),
            label=str(prediction),
            share=proba[prediction],
        )
        said += [outcome.text for outcome in threshold_outcome(np.array([*proba.values()]), legend)]
    return sentences(
        *said,
        explanation.truth is not None and msg('The table says "{value}".', value=explanation.truth),
        explanation.in_training is not None and _in_training(explanation.in_training),
    )


def _in_training(found: InTraining) -> Text:
    seen = plural(
        "{n} training row has the very same values.",
        "{n} training rows have the very same values.",
        found.count,
    )
    if found.itself:
        seen = msg("This is a training row, so the model has seen its answer.")
    vote = msg('"{label}", with {share:.1%} of the vote', label=str(found.prediction), share=found.share)
    without = plural(
        "Without it, the model predicts {outcome}.",
        "Without them, the model predicts {outcome}.",
        found.count,
        outcome=found.prediction if found.share is None else vote,
    )
    return sentences(seen, found.prediction is not None and without)


def _calibration(explanation: Explanation) -> Blocks:
    legend, curve = explanation.case.legend, explanation.case.legend.calibration
    if explanation.uncalibrated is None or not isinstance(curve, PowerCurve):
        return None
    before, after = (
        np.array([*one.values()]) for one in (explanation.uncalibrated, explanation.probabilities)
    )
    text = sentences(
        msg(
            "Validation showed how far the probabilities above can be trusted. To correct them, each "
            "probability p gets the weight (p + {offset}) ^ {power}.",
            offset=curve.offset,
            power=curve.power,
        ),
        curve.factor != 1
        and msg(
            'That of "{label}" is multiplied by {factor}.', label=str(legend.classes[-1]), factor=curve.factor
        ),
        msg("The weights are then divided by their sum."),
    )
    table, order = np.column_stack([before, curve.weights(before), after]), np.argsort(-after, kind="stable")
    lines: list[tuple[Text, Any]] = [(str(legend.classes[i]), table[i]) for i in order[:_MOST_CLASSES]]
    if len(rest := order[_MOST_CLASSES:]):
        lines.append((plural("{n} other", "{n} others", len(rest)), table[rest].sum(axis=0)))
    rows = [[name, *map(Number, figures, (".1%", "", ".1%"))] for name, figures in lines]
    header = [msg("Class"), msg("Before"), msg("Weight"), msg("Calibrated probability")]
    outcome = threshold_outcome(after, replace(legend, calibration=None))
    return Section(msg("Calibration"), [text, Grid(header, rows), outcome])


def _row(explanation: Explanation) -> Blocks:
    features, x = explanation.case.legend.features, explanation.case.x.tolist()
    sources = explanation.case.legend.sources()
    spec, most = ("", _MOST_VALUES) if explanation.by_hand is None else (enough_digits(), _MOST_BY_HAND)

    def prepared(columns: list[int]) -> Text:
        if len(columns) == 1:
            return Number(x[columns[0]], spec)
        if not features[columns[0]].is_indicator:
            listed: list[Text] = [Number(x[i], spec) for i in columns]
            return joined(listed[:most] + ["…"] * (len(columns) > most), " · ")
        parts = [joined([features[i].name, Number(x[i])], " → ") for i in columns if x[i] != 0]
        others = msg("{ones}, the other levels → 0", ones=joined(parts, " · "))
        return others if parts else msg("every level → 0")

    rows = [[name, in_full(explanation.cells.get(name, "")), prepared(own)] for name, own in sources.items()]
    if explanation.unprepared or all(before == in_full(after) for _, before, after in rows):
        return [Facts([(name, cell) for name, cell, _ in rows])]
    if explanation.by_hand is not None:
        rules = _rules(*explanation.by_hand, explanation.case.x)
        rows = [[name, before, rules.get(str(name), ""), after] for name, before, after in rows]
        header = [msg("Column"), msg("As given"), msg("Rule"), msg("Prepared")]
        return [Grid(header, rows, on_screen=_LONGEST_TABLE), _rule_notes(explanation.by_hand[0].recipe)]
    if len(rows) <= _LONGEST_TABLE:
        return [Grid([msg("Column"), msg("As given"), msg("Prepared")], rows)]
    pairs = [(name, joined([before, after], " → ") if before else after) for name, before, after in rows]
    return [Paragraph(msg("Each value as given, and once prepared.")), Facts(pairs)]


def _rule_notes(recipe: Recipe) -> Text:
    coding, dates = recipe.plan.scaled_coding, [one.name for one in recipe.features if one.holds_dates]
    circle = msg(
        "A circle gives {radius} × cos(2π p) and {radius} × sin(2π p), where p is the share of the cycle "
        "that has passed: of 1,440 minutes, or of 7, 31 or 366 days.",
        radius=Number(2**0.5 * coding.spread, enough_digits()),
    )
    return sentences(
        any(one.is_measure or one.counts_levels for one in recipe.features) and _SCALINGS.get(coding.scale),
        bool(dates) and msg("Counted in days since 1970: {names}.", names=abridge(dates)),
        coding.measures_distances and any(getattr(one, "cycles", ()) for one in recipe.encoders) and circle,
    )


def _rules(model: Model, row: Inputs, x: Floats) -> dict[str, Text]:
    """How each cell was prepared: as arithmetic for a number, and in words for the rest."""
    rules, fills = dict[str, Text](), model.recipe.plan.coding.fill
    for column, encoder in enumerate(model.recipe.encoders):
        start, cell = model.recipe.starts[column], row.values[0, column]
        feature, steps = model.recipe.features[start], list[Text](encoder.describe())
        if feature.unit and (feature.is_measure or feature.counts_levels) and not np.isnan(x[start]):
            # The arithmetic takes the place of the scaling's name.
            steps = [step for step in steps if step not in SCALINGS.values()]
            if np.isnan(cell):
                cell = float(feature.original(x[start]))
                by_median = model.recipe.filler_of(column) is None
                steps.insert(0, msg("filled with the median") if by_median else msg("filled from neighbours"))
            offset, unit = feature.offset, feature.unit
            if feature.knots is not None and model.training is not None:
                offset, unit = 1, len(model.training) - 1 - (0 if fills else model.training.missing[column])
                cell = 1 + x[start] * unit
            spec = enough_digits([cell, offset], unit, 2)
            gap = joined([Number(cell, spec), Number(abs(offset), spec)], _PLUS if offset < 0 else _MINUS)
            arithmetic = joined(["(", gap, ")", _OVER, Number(unit, enough_digits(spare=2))])
            steps.append(SCALINGS["none"] if (offset, unit) == (0, 1) else arithmetic)
        elif feature.is_indicator and len(feature.levels) == 2:
            zero, one = map(level_text, feature.levels)
            steps = [joined([zero, " → 0 · ", one, " → 1"])]
        rules[encoder.source.name] = joined(steps, " · ")
    return rules

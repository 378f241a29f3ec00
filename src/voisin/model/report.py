"""An explanation: the answer, the learner's working, and the row before and after preparation."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, Section, joined
from voisin.document.sections import notices_section
from voisin.document.text import capitalised, in_full
from voisin.learners.calibration import PowerCurve
from voisin.learners.decision import measure, threshold_outcome
from voisin.locale import Number, Text, msg, plural
from voisin.model.explain import Explanation
from voisin.table.column import shown

# A row with more columns would not fit on a screen as a table, and is listed instead.
_LONGEST_TABLE = 25
# Of one column's prepared values, so that they fit in a cell.
_MOST_VALUES = 3
_MOST_CLASSES = 5


def prediction_document(explanation: Explanation) -> Document:
    working = explanation.working
    steps = list(working.blocks)
    if not all(isinstance(block, Section) for block in steps):
        steps = [Section(capitalised(working.title), steps)]
    notices, row = notices_section(explanation.notices), Section(msg("The row"), _row(explanation))
    steps.append(Section(msg("Calibration"), _calibration(explanation)))
    steps.append(Section(msg("Back to the target's units"), _unscaling(explanation)))
    blocks = [steps[0], notices, *steps[1:], row] if explanation.unprepared else [notices, row, *steps]
    name: Text = Number(explanation.row_number, "d")
    if explanation.name not in (None, str(explanation.row_number)):
        name = joined([name, " (", shown(explanation.name), ")"])
    title = msg("Row {row}: predicting {target}", row=name, target=explanation.case.target)
    return Document(title, [Paragraph(_answer(explanation), lead=True), *blocks])


def _unscaling(explanation: Explanation) -> list[Block]:
    case, scale = explanation.case, explanation.case.scale
    if scale is None or explanation.on_scale is None:
        return []
    sentences = [
        msg("The model learned {scale}, and its prediction is then converted back.", scale=case.legend.target)
    ]
    before, after = scale.inverse.split("{}")
    steps: list[Text] = [before, Number(explanation.on_scale, ".7g"), after]
    if scale.factor != 1:
        sentences.append(msg("That alone would not give the right mean, so a factor corrects it."))
        steps += [" × ", Number(scale.factor, ".6g")]
    formula = Formula(case.target, [joined(steps), Number(float(explanation.prediction))])
    return [Paragraph(joined(sentences, " ")), formula]


def _answer(explanation: Explanation) -> Text:
    prediction, legend = explanation.prediction, replace(explanation.case.legend, calibration=None)
    sentences: list[Text]
    if not explanation.probabilities:
        sentences = [msg("The model predicts {value}.", value=prediction)]
    else:
        share = explanation.probabilities[prediction]
        sentences = [
            msg(
                'The model predicts "{label}", with a {measure} of {share:.1%}.',
                measure=measure(legend),
                label=str(prediction),
                share=share,
            )
        ]
        proba = np.array(list(explanation.probabilities.values()))
        sentences += [outcome.text for outcome in threshold_outcome(proba, legend)]
    if explanation.truth is not None:
        sentences.append(msg('The table says "{value}".', value=explanation.truth))
    return joined(sentences, " ")


def _calibration(explanation: Explanation) -> list[Block]:
    legend, curve = explanation.case.legend, explanation.case.legend.calibration
    if explanation.uncalibrated is None or not isinstance(curve, PowerCurve):
        return []
    before, after = (
        np.array([*one.values()]) for one in (explanation.uncalibrated, explanation.probabilities)
    )
    sentences = [
        msg(
            "Validation showed how far the probabilities above can be trusted. To correct them, each "
            "probability p gets the weight (p + {offset}) ^ {power}.",
            offset=curve.offset,
            power=curve.power,
        )
    ]
    if curve.factor != 1:
        last = str(legend.classes[-1])
        sentences.append(msg('That of "{label}" is multiplied by {factor}.', label=last, factor=curve.factor))
    sentences.append(msg("The weights are then divided by their sum."))
    table, order = np.column_stack([before, curve.weights(before), after]), np.argsort(-after, kind="stable")
    lines: list[tuple[Text, Any]] = [(str(legend.classes[i]), table[i]) for i in order[:_MOST_CLASSES]]
    if len(rest := order[_MOST_CLASSES:]):
        lines.append((plural("{n} other", "{n} others", len(rest)), table[rest].sum(axis=0)))
    rows = [[name, *map(Number, figures, (".1%", "", ".1%"))] for name, figures in lines]
    header = [msg("Class"), msg("Before"), msg("Weight"), msg("Calibrated probability")]
    outcome = threshold_outcome(after, replace(legend, calibration=None))
    return [Paragraph(joined(sentences, " ")), Grid(header, rows), *outcome]


def _row(explanation: Explanation) -> list[Block]:
    features, x = explanation.case.legend.features, explanation.case.x.tolist()
    sources = explanation.case.legend.sources()

    def prepared(columns: list[int]) -> Text:
        if len(columns) == 1:
            return Number(x[columns[0]])
        if not features[columns[0]].is_indicator:
            listed: list[Text] = [Number(x[i]) for i in columns]
            return joined(listed[:_MOST_VALUES] + ["…"] * (len(columns) > _MOST_VALUES), " · ")
        parts = [joined([features[i].name, Number(x[i])], " → ") for i in columns if x[i] != 0]
        return (
            msg("{ones}, the other levels → 0", ones=joined(parts, " · "))
            if parts
            else msg("every level → 0")
        )

    rows = [
        [name, in_full(cell), prepared(sources[name])]
        for name, cell in explanation.cells.items()
        if name in sources
    ]
    rows += [
        [name, "", prepared(columns)] for name, columns in sources.items() if name not in explanation.cells
    ]
    if explanation.unprepared or all(before == in_full(after) for _, before, after in rows):
        return [Facts([(name, cell) for name, cell, _ in rows])]
    if len(rows) <= _LONGEST_TABLE:
        return [Grid([msg("Column"), msg("As given"), msg("Prepared")], rows)]
    pairs = [(name, joined([before, after], " → ") if before else after) for name, before, after in rows]
    return [Paragraph(msg("Each value as given, and once prepared.")), Facts(pairs)]

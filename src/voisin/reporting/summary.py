"""A study on one screen."""

from __future__ import annotations

from typing import TYPE_CHECKING

from voisin.document.blocks import Block, Document, Grid, Paragraph, Section, joined
from voisin.document.text import capitalised
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.confusion import Confusion
from voisin.metrics.presenting import confusion_summary
from voisin.metrics.scores import Score
from voisin.reporting import wording
from voisin.reporting.choosing import choice_sentence, comparison_table, threshold_sentence
from voisin.reporting.closing import notices_section
from voisin.reporting.columns import column_summary
from voisin.reporting.curve import Curve

if TYPE_CHECKING:
    from voisin.workflow.result import Study

_MOST_VALUES = 25


def summarise(study: Study) -> Document:
    """The conclusion comes last, where the eye is when a command ends."""
    blocks: list[Block] = [
        notices_section(study.notices),
        Section(msg("Columns"), [column_summary(study.columns)]),
        Section(msg("Validation: {protocol}", protocol=study.design.description), _validation(study)),
        Section(msg("Test"), _test(study)),
        wording.conclusion(study),
    ]
    return Document(joined([wording.title(study), _rows(study)], " · "), blocks)


def _rows(study: Study) -> Text:
    train, test = len(study.design.train), len(study.design.test)
    rows = msg("{train} training rows, {test} for the test", train=train, test=test)
    if dropped := study.rows - train - test:
        return joined([rows, plural("{n} row left out", "{n} rows left out", dropped)], ", ")
    return rows


def _validation(study: Study) -> list[Block]:
    blocks: list[Block] = []
    curve = Curve.of(study.scores, study.choice)
    if study.standings:
        blocks.append(comparison_table(study, with_settings=False))
    elif curve is not None:
        blocks += [_score_line(curve.thinned(_MOST_VALUES), study.score), curve.chart(study.score)]
    sentences = [choice_sentence(study)]
    if curve is not None and study.design.repeats > 1 and not study.design.pooled:
        sentences.append(
            msg(
                "Over the splits, its score has a standard deviation of {spread}, "
                "and {setting} wins {share:.0%} of the time.",
                spread=study.score.show(curve.scores.sd()[curve.chosen]),
                setting=wording.settings(study.best, [curve.parameter]),
                share=curve.scores.wins()[curve.chosen] / len(study.design.splits),
            )
        )
    return [*blocks, Paragraph(joined([*sentences, *threshold_sentence(study)], " "))]


def _score_line(curve: Curve, score: Score) -> Grid:
    title, means = capitalised(score.title), curve.means(score)
    if score.spec.endswith("%"):
        # One sign for the whole line makes room for more values.
        title = capitalised(joined([score.title, "(%)"], " "))
        means = [Number(100 * mean, ".1f") for mean in curve.scores.mean()]
    return Grid(
        [capitalised(curve.label), *curve.texts], [[title, *means]], marked=frozenset({(0, curve.chosen + 1)})
    )


def _test(study: Study) -> list[Block]:
    if isinstance(study.test, Confusion):
        return confusion_summary(study.test)
    return [] if study.test is None else list(study.test.document().blocks)

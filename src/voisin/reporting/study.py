"""The full report of a study."""

from __future__ import annotations

import reprlib
from dataclasses import fields
from typing import TYPE_CHECKING

import numpy as np

from voisin.document.blocks import Block, Bullets, Document, Facts, Paragraph, Section, joined
from voisin.document.text import capitalised
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.confusion import Confusion
from voisin.metrics.curves import probability_curves, probability_table
from voisin.metrics.presenting import confusion_report, errors_report
from voisin.reporting import wording
from voisin.reporting.choosing import choosing
from voisin.reporting.closing import notices_section, repeating_section
from voisin.reporting.data import data_section, worst_rows

if TYPE_CHECKING:
    from voisin.workflow.result import Study


def compose(study: Study, show_rows: bool = False) -> Document:
    model = study.model.learner.describe(study.evidence(show_rows))
    blocks = [
        wording.conclusion(study),
        *wording.in_plain_terms(study),
        *_doubts(study),
        data_section(study, show_rows),
        _protocol(study),
        choosing(study),
        Section(msg("The test"), _test(study, show_rows)),
        Section(capitalised(model.title), model.blocks),
        notices_section(study.remarks),
        repeating_section(study.table, study.command or _call(study), study.options.seed),
    ]
    parts = [study.table.source, plural("{n} row", "{n} rows", study.rows), study.best.base.title]
    return Document(wording.title(study), blocks, joined([part for part in parts if part], " · "))


def _doubts(study: Study) -> list[Block]:
    """A reader who stops at the conclusion must still learn that it may be false."""
    doubts = Bullets([notice.message for notice in study.doubts])
    return [Paragraph(msg("Before relying on this result:")), doubts] if study.doubts else []


def _protocol(study: Study) -> Section:
    design = study.design
    counts = design.to_dict()
    steps = [
        msg(
            "Each candidate model is fitted on one part of the training rows, and scored on the rest, the "
            "validation rows. Fill values, scales and levels are learned afresh from each such part. "
            "The chosen candidate is then fitted on all the training rows."
        )
    ]
    if study.trial is not None:
        steps.append(msg("The test rows were set aside before all this, and were scored once, at the end."))
    pairs: list[tuple[Text, Text]] = [
        (msg("Training rows"), Number(len(design.train))),
        (msg("Test rows"), Number(len(design.test))),
        (msg("Validation"), design.description),
        (msg("Splits"), Number(counts["splits"])),
        (msg("Rows fitted in a split, at least"), Number(design.fewest_training_rows)),
        (msg("Rows scored in a split, on average"), Number(design.validation_rows)),
        (msg("Score that chooses"), study.score.title),
    ]
    return Section(msg("The protocol"), [Paragraph(joined(steps, " ")), Facts(pairs)])


def _test(study: Study, show_rows: bool) -> list[Block]:
    test, trial = study.test, study.trial
    if test is None or trial is None:
        return []
    rows = Section(msg("The worst predictions"), [worst_rows(study, trial)] if show_rows else [])
    if not isinstance(test, Confusion):
        return [*errors_report(test, show_rows).blocks, rows]
    outcome, matrix = trial.outcome, confusion_report(test)
    caption = msg("The first two are means over the classes, each against all the others.")
    shares: list[Block] = [
        probability_table(study.probability_scores, caption if study.positive is None else None)
    ]
    if outcome.positive is not None and outcome.shares is not None:
        probabilities = np.ascontiguousarray(outcome.shares[0, :, outcome.positive])
        shares.append(
            probability_curves(outcome.truth == outcome.positive, probabilities, str(study.positive))
        )
    return [Section(matrix.title, matrix.blocks), Section(msg("Predicted probabilities"), shares), rows]


def _call(study: Study) -> str:
    """For a study that no command can repeat, such as one of a frame."""
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = brief.maxlist = 200
    brief.maxlevel = 2
    arguments = [repr(study.table.source) if study.table.source else "data", repr(study.target)]
    for chosen in (study.options, study.table.reading):
        for field in fields(chosen):
            value = brief.repr(getattr(chosen, field.name))
            if field.name == "seed" or value != repr(field.default):
                arguments.append(f"{field.name}={value}")
    return f"vs.study({', '.join(arguments)})"

"""A search in stages: what each change gained, and the weights that the columns ended with."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from voisin.document.blocks import Block, Grid, Paragraph, joined
from voisin.document.charts import Axis, Bars, Chart
from voisin.document.text import capitalised
from voisin.locale import Text, msg
from voisin.recipe.trend_note import trend_note
from voisin.reporting.curve import aligned
from voisin.reporting.wording import searched, signed, value_text

if TYPE_CHECKING:
    from voisin.workflow.result import Study

_COLUMNS_DRAWN = 20


def gains(study: Study) -> list[Block]:
    if len(study.gains) < 2:
        return []
    score, rows = study.score, list[list[Text]]()
    values = aligned(score, np.array([gain.score for gain in study.gains], float))
    for gain, value in zip(study.gains, values, strict=True):
        if gain.parameter is None:
            rows.append([msg("The start"), "", "", value, ""])
            continue
        tried = joined([value_text(option, gain.parameter) for option in gain.tried], " · ")
        change: Text = signed(value, gain.change) if gain.change or gain.kept in gain.tried else ""
        label = capitalised(study.best.label(gain.parameter))
        rows.append([label, tried, value_text(gain.kept, gain.parameter), value, change])
    method = msg(
        "The search starts from the classic recipe, with any option that was given. It then tries one change "
        "at a time, and keeps those that improve the validation score. A small gain may be luck."
    )
    header = [msg("Stage"), msg("Tried"), msg("Kept"), capitalised(score.title), msg("Change")]
    marked = frozenset((row, 2) for row, gain in enumerate(study.gains) if gain.kept in gain.tried)
    afresh = [study.best.label(name) for name in searched(study, study.best) if name in study.best.base.swept]
    caption = msg("Chosen afresh at every stage: {names}.", names=afresh) if afresh else None
    return [Paragraph(method), Grid(header, rows, caption, marked)]


def column_weights(study: Study) -> list[Block]:
    if not study.best.plan.guided or len(study.column_shares) < 2:
        return []
    largest = sorted(study.column_shares.items(), key=lambda entry: -entry[1])[:_COLUMNS_DRAWN]
    names, shares = zip(*largest, strict=True)
    notes = [msg("Each column's part in the squared differences between training rows, once prepared.")]
    if len(largest) < len(study.column_shares):
        rest = max(0.0, 1 - sum(shares))
        notes.append(msg("The columns not drawn make {share:.0%} together.", share=rest))
    caption = joined([*notes, *trend_note(study.model.legend)], " ")
    bars = Bars(np.arange(len(names)), shares)
    return [
        Chart(
            msg("The weight of each column"),
            Axis(percent=True),
            Axis(categories=names),
            [bars],
            caption=caption,
        )
    ]

"""The report's account of the table: its target, its columns and, if asked, some of its rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Block, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Bars, Chart, histogram
from voisin.document.text import in_full, shorten
from voisin.locale import Number, Text, msg, plural
from voisin.reporting.columns import column_table

if TYPE_CHECKING:
    from voisin.table.table import Table
    from voisin.workflow.result import Study
    from voisin.workflow.trial import Trial

_CLASSES_IN_TABLE = 8
_STANDING_BARS, _LYING_BARS = 30, 12
_ROWS_SHOWN = 10
_COLUMNS_SHOWN = 12
_TARGET = msg("The target in the training rows")
_ROWS = Axis(msg("Training rows"), whole=True)


def data_section(study: Study, show_rows: bool) -> Section:
    table, used = study.table, sum(note.used for note in study.columns)
    sentences = [
        msg(
            'The table has {rows} and {columns}. The model predicts "{target}" from {used} of the others.',
            rows=plural("{n} row", "{n} rows", study.rows),
            columns=plural("{n} column", "{n} columns", len(table.names)),
            target=study.target,
            used=used,
        )
    ]
    if dropped := study.rows - len(study.design.train) - len(study.design.test):
        sentences.append(
            plural(
                "{n} row was left out, as a notice explains.",
                "{n} rows were left out, as the notices explain.",
                dropped,
            )
        )
    if study.whole is not None:
        sample = msg(
            "The target is described from a sample of {count} training rows.", count=len(study.training.y)
        )
        sentences.append(sample)
    blocks = [Paragraph(joined(sentences, " ")), _target(study), column_table(study.columns)]
    if show_rows:
        header, rows = _cells(table.take(np.arange(min(len(table), _ROWS_SHOWN))), list(table.names))
        blocks.append(Grid(header, rows, msg("The first rows")))
    return Section(msg("The data"), blocks)


def worst_rows(study: Study, trial: Trial) -> Block:
    """The test rows with the largest errors, or whose true class was thought least likely."""
    truth, predicted, shares = trial.outcome.truth, trial.outcome.predicted[0], trial.outcome.shares
    if shares is None:
        faults = np.abs(truth - predicted)
    else:
        faults = (truth != predicted) * (2 - shares[0, np.arange(len(truth)), truth])
    worst = np.argsort(-faults, kind="stable")[: min(_ROWS_SHOWN, np.count_nonzero(faults))]
    if not len(worst):
        return Paragraph(msg("Every test row was predicted exactly."))
    positions = study.table.positions(trial.row_numbers[worst])
    header, rows = _cells(study.table.take(positions), [study.target, *study.model.columns])
    for row, value in zip(rows, predicted[worst].tolist(), strict=True):
        row.insert(1, str(study.classes[value]) if study.classes else Number(value))
    return Grid([header[0], msg("Prediction"), *header[1:]], rows)


def _cells(table: Table, names: list[str]) -> tuple[list[Text], list[list[Text]]]:
    """The cells as they were written."""
    shown = names[:_COLUMNS_SHOWN]
    columns: list[list[Text]] = [[Number(number, "d") for number in table.row_numbers.tolist()]]
    columns += [[_written(cell) for cell in table.cells[name].to_list()] for name in shown]
    more = ["…"] * (len(names) > len(shown))
    return [msg("Row"), *shown, *more], [[*row, *more] for row in zip(*columns, strict=True)]


def _written(cell: Any) -> Text:
    if cell is None or cell != cell:
        return ""
    return in_full(Number(cell)) if type(cell) in (int, float) else shorten(str(cell), 60)


def _target(study: Study) -> Block:
    y, names = study.training.y, [str(label) for label in study.classes]
    if not names:
        figures = msg(
            "Mean {mean}, median {median}, standard deviation {spread}.",
            mean=y.mean(),
            median=np.median(y),
            spread=y.std(ddof=1),
        )
        return Chart(_TARGET, Axis(study.target), _ROWS, [histogram(y)], caption=figures)
    train = np.bincount(y, minlength=len(names))
    if len(names) > _CLASSES_IN_TABLE:
        return _class_chart(study.target, names, train)
    test = np.bincount(study.trial.outcome.truth if study.trial else y[:0], minlength=len(names))
    shares = (train + test) / (train + test).sum()
    lines: list[list[Text]] = [
        [name, Number(int(train[i])), Number(int(test[i])), Number(shares[i], ".1%")]
        for i, name in enumerate(names)
    ]
    return Grid([study.target, msg("Training rows"), msg("Test rows"), msg("Share")], lines)


def _class_chart(target: str, names: list[str], counts: NDArray[np.intp]) -> Chart:
    """Letters and digits stand in their own order. Names lie down, the largest class first."""
    largest = np.argsort(-counts, kind="stable")
    standing = max(map(len, names)) <= 2
    drawn = np.sort(largest[:_STANDING_BARS]) if standing else largest[:_LYING_BARS]
    axis = Axis(target, [names[i] for i in drawn])
    x, y = (axis, _ROWS) if standing else (_ROWS, axis)
    cut = msg("The {shown} largest of {count} classes.", shown=len(drawn), count=len(names))
    bars = Bars(np.arange(len(drawn)), counts[drawn])
    return Chart(_TARGET, x, y, [bars], caption=cut if len(drawn) < len(names) else None)

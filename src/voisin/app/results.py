"""What the pages show beside the reports: rows, the list of studies, and the code that repeats a job."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from voisin.app.controls import FORMS, TYPES
from voisin.app.jobs import Job, reading_of
from voisin.document.blocks import Document, Grid, Marked, joined, sentences
from voisin.document.sections import command_of
from voisin.document.text import shorten
from voisin.errors import abridge
from voisin.locale import Number, Text, msg, plural
from voisin.options import share
from voisin.table.column import plain
from voisin.table.table import Table

_ROWS, _COLUMNS, _LONGEST_CELL = 50, 100, 90


class RowsPage(NamedTuple):
    names: list[Text]
    # Each row's number, and its cells.
    rows: Sequence[tuple[int, Sequence[Text]]]
    caption: Text
    # Where the pages before and after start, if there are any.
    previous: int | None
    following: int | None


def rows_of(job: Job, start: int) -> RowsPage | None:
    """A table's rows, the first predictions, or a study's test rows."""
    if job.kind == "describe":
        return _page(job.result.table, [], job.result.table.names, start)
    if job.kind == "predict":
        part = job.result.first
        return _page(part.table, list(part.added().items()), part.table.names, start)
    if job.kind != "study" or (trial := job.result.trial) is None:
        return None
    table, model, order = job.result.table, job.model, np.argsort(trial.row_numbers)
    predicted = trial.outcome.predicted[0][order]
    added = [(msg("Prediction"), model.classes_[predicted] if model.classes else predicted)]
    names = list(filter(None, [model.target, model.identifier, *job.result.importance]))
    return _page(table.take(table.positions(trial.row_numbers[order])), added, names, start)


def _page(table: Table, added: Sequence[tuple[Text, Any]], names: Sequence[str], start: int) -> RowsPage:
    start = min(max(start, 0), len(table) - 1)
    end, shown = min(start + _ROWS, len(table)), names[:_COLUMNS]
    columns = [[_cell(cell, "") for cell in values[start:end]] for _, values in added]
    columns += [[_cell(cell, ".12g") for cell in table.cells[name].listed(start, end)] for name in shown]
    caption = msg("Rows {first} to {last} of {count}", first=start + 1, last=end, count=len(table))
    if len(shown) < len(names):
        caption = msg("{rows}, in the first {count} columns", rows=caption, count=len(shown))
    rows = list(zip(table.row_numbers[start:end].tolist(), zip(*columns, strict=True), strict=True))
    around = max(start - _ROWS, 0) if start else None, end if end < len(table) else None
    return RowsPage([*(name for name, _ in added), *shown], rows, caption, *around)


def _cell(cell: Any, spec: str) -> Text:
    if isinstance(cell := plain(cell), float):
        return Number(cell, spec)
    return "" if cell is None else shorten(str(cell).removesuffix(" 00:00:00"), _LONGEST_CELL)


def comparison(studies: Sequence[Job], current: Job) -> Document:
    header = [msg("Study"), msg("Target"), msg("Model"), msg("Settings"), msg("Validation"), msg("Test")]
    rows = [[Marked(cell, job is current) for cell in _compared(job)] for job in studies]
    tests = {
        (job.result.table.checksum, job.result.target, job.result.design.test.tobytes()) for job in studies
    }
    unlike = msg(
        "These studies do not all have the same test rows and target, so their scores may differ "
        "for that reason alone."
    )
    advice = msg("Choose between studies by their validation. The best of many test scores is partly luck.")
    alone = msg("Change the settings and run another study, and it will be listed here too.")
    return Document(
        "", [Grid(header, rows), len(tests) > 1 and unlike, advice if len(studies) > 1 else alone]
    )


def _compared(job: Job) -> list[Text]:
    study, score = job.result, job.result.validation_score
    return [
        Number(job.rank),
        joined([job.path.name, study.target], " · "),
        study.best.base.title,
        _choices(job),
        ""
        if score is None
        else msg("{name}: {value}", name=study.score.title, value=study.score.show(score)),
        "" if study.headline is None else study.headline.text,
    ]


def _choices(job: Job) -> Text:
    parts: list[Text] = []
    for name, value in job.options.items():
        if name == "drop":
            parts.append(msg("without {names}", names=abridge(value, 4)))
        elif name in TYPES:
            parts.append(msg("{name}: {value}", name=TYPES[name], value=abridge(value, 4)))
        elif name != "target" and (setting := (FORMS["study"] | FORMS["reading"]).get(name)):
            parts.append(setting.label if value is True else setting.with_value(value))
    return sentences(*parts, separator=" · ")


def title(job: Job) -> Text:
    if job.kind == "study":
        return msg("Study {number}", number=job.rank)
    if job.kind == "predict":
        return msg("Predictions for {file}", file=job.path.name)
    if job.kind == "similar":
        row = job.options.get("row")
        return msg("Unusual rows") if row is None else msg("Rows like row {row}", row=row)
    return msg("Groups") if job.kind == "partition" else job.path.name


def subtitle(job: Job) -> Text:
    parts: list[Text] = [job.path.name] * (job.kind in ("study", "similar", "partition"))
    if job.kind == "describe":
        table = job.result.table
        parts += [
            plural("{n} row", "{n} rows", len(table)),
            plural("{n} column", "{n} columns", len(table.names)),
        ]
    elif job.kind in ("study", "load", "predict"):
        model = (job.parent if job.kind == "predict" and job.parent else job).model
        parts += [msg("Predicting {target}", target=model.target), model.learner.title]
    return joined(parts, " · ")


def code(job: Job) -> tuple[str | None, str]:
    """The command and the Python that do the job again."""
    name, options, parent = job.path.name, job.options, job.parent
    assert parent is not None
    if job.kind == "predict":
        model = (parent.path if parent.kind == "load" else parent.file(".voisin")).name
        command = command_of("predict", [model, name], options | {"output": job.output.name})
        region = "predict_set" if parent.model.classes else "predict_interval"
        lines = [
            f"model = vs.load({model!r})",
            f"rows = {_call('read_table', name, reading_of(options))}",
            "print(model.predict(rows))",
            "coverage" in options and f"print(model.{region}(rows, {share(options['coverage'])}))",
            "reasons" in options and "print(model.contributions(rows))",
        ]
    else:
        command = (
            command_of("similar", [name], options, parent.result.table.names)
            if job.kind == "similar"
            else job.result.command
        )
        # Python takes a position from 0, where the form takes a number from 1 or an identifier.
        row = {"row": int(job.result.positions[0])} if "row" in options else {}
        lines = [f"result = {_call(job.kind, name, options | row)}", "print(result)"]
    return command, "\n".join(["import voisin as vs\n", *(line for line in lines if line)])


def _call(function: str, file: str, options: dict[str, Any]) -> str:
    arguments = [repr(file), *(f"{name}={value!r}" for name, value in options.items())]
    return f"vs.{function}({', '.join(arguments)})"

"""List the rows most like a row, match the rows of another table, or find the unusual rows."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

import numpy as np

from voisin import parallel
from voisin.document.writing import Reporting
from voisin.errors import VoisinError, abridge, check_choice, quoted
from voisin.learners.arguments import check_number
from voisin.locale import LANGUAGES, Language, msg, plural
from voisin.model.file import load
from voisin.model.model import Model, read_inputs
from voisin.model.neighbors import Neighbors, RowSearch, RowSet
from voisin.notices import Notice
from voisin.options import document_keywords, listed, sort_keywords
from voisin.recipe.derived.steps import derive, repeat
from voisin.recipe.inputs import Rows
from voisin.recipe.report import Gaps
from voisin.similar import output as outputs
from voisin.similar.options import RowNumber, SimilarOptions
from voisin.similar.search import Searchable, complete, searchable
from voisin.similar.unusual import evenly_spread, reasons
from voisin.table.column import level_key
from voisin.table.options import Reading
from voisin.table.read.tables import read_table
from voisin.table.table import Table
from voisin.table.write.files import PathLike
from voisin.table.write.tables import check_table_path, write_parts

# More digits than these are a name.
_MOST_DIGITS = 19


def similar(
    data: Any,
    row: Any = None,
    k: int | None = None,
    *,
    output: PathLike | None = None,
    show_rows: bool = False,
    lang: Language = "en",
    jobs: int | None = None,
    **options: Any,
) -> Neighbors:
    """The ``k`` rows of ``data`` most like one ``row`` of it, or like each row of the table ``to``.

    ``row`` is a position counted from 0, a row's name, or a list of them; by default, the first row.
    With ``unusual=True``, every row gets its matches, and the farthest rows are listed.

    A table is a path, or a pandas, polars or Arrow frame. The keywords are the options of
    ``voisin similar`` in snake case: those below, and those of ``read_table``.
    """
    kinds = SimilarOptions, Reporting, Reading
    chosen, reporting, reading = sort_keywords(options | {"row": row, "k": k}, *kinds)
    check_choice("lang", lang, LANGUAGES)
    check_number("--top", chosen.top, least=1, whole=True)
    reporting.check(data, chosen.to, chosen.model)
    if output is not None:
        check_table_path(output, data, chosen.to, chosen.model, reporting.report)
    with parallel.budget(jobs):
        model = _model(chosen.model)
        reading = reading if model is None else model.reading(reading)
        table = derive(read_table(data, reading), chosen)
        itself = chosen.to is data or (
            isinstance(chosen.to, str | os.PathLike) and _is_file(table, chosen.to)
        )
        other = None
        if chosen.to is not None and not itself:
            other = repeat(table.derived, read_table(chosen.to, reading), table.names)
        ready = searchable(table, other, chosen, model)
        if chosen.unusual:
            result = ready.search.find(ready.search.pool, chosen.k)
            result = replace(result, reasons=reasons(result, chosen.top))
        elif other is not None:
            other, result = _matches(ready, other, chosen, model)
        else:
            positions = None if itself else _positions(table, ready.search.pool, chosen.row)
            result = ready.search.find(ready.search.pool, chosen.k, positions=positions)
        notices = [*ready.notices, *result.notices]
        if output is not None:
            if chosen.to is not None:
                written = outputs.matches(result, ready.table if other is None else other, ready.table)
            else:
                written = (outputs.scores if chosen.unusual else outputs.similar_rows)(result, ready.table)
            notices += write_parts([written], output)
        usual = _usual_distance(ready.search)
        result = replace(
            result, notices=tuple(notices), columns=ready.columns, usual_distance=usual, top=chosen.top
        )
        reporting.write(result, lang, show_rows)
    return result.in_language(lang)


document_keywords(similar, SimilarOptions, Reporting)


def _model(given: Any) -> Model | None:
    model = load(given) if isinstance(given, str | os.PathLike) else getattr(given, "model", given)
    if not (model is None or isinstance(model, Model)):
        raise VoisinError(
            msg("model is a {kind}. Give study.model, or the path of a saved one.", kind=type(model).__name__)
        )
    return model


def _is_file(table: Table, path: PathLike) -> bool:
    return table.path is not None and os.path.realpath(table.path) == os.path.realpath(path)


def _matches(
    ready: Searchable, other: Table, options: SimilarOptions, model: Model | None
) -> tuple[Table, Neighbors]:
    """The other table's rows that were matched, and their matches."""
    search, pool = ready.search, ready.search.pool
    other, notices = complete(other, options)
    if model is not None:
        inputs = model.read(other)
    elif absent := [source.name for source in pool.inputs.sources if other.find(source.name) is None]:
        raise VoisinError(
            msg(
                "The other table lacks {names}. Take that out of --columns or --text. It has: {present}.",
                names=quoted(absent),
                present=abridge(other.names),
            )
        )
    else:
        inputs = read_inputs(other, pool.inputs.sources)
    gaps = Gaps(search.recipe).add(inputs)
    notices += other.notices
    notices += _made_up(gaps) if search.learner is None else gaps.missing_notices() + gaps.unseen_notices()
    asked = RowSet.of(other, inputs, pool.identifier, pool.target, *pool.beside)
    return other, search.find(asked, options.k, notices)


def _made_up(gaps: Gaps) -> list[Notice]:
    """What ``gaps.notices`` says, where nothing was trained."""
    names = [source.name for source in gaps.recipe.sources]
    missing, unseen = (
        [f"{names[column]} ({count})" for column, count in sorted(counts.items()) if count]
        for counts in (gaps.missing, gaps.unseen_cells)
    )
    filled = msg(
        "The other table has missing cells in {columns}. "
        "A number is taken as the median, and a category as a level of its own.",
        columns=abridge(missing),
    )
    new = msg("The other table has levels that match no row, in {columns}.", columns=abridge(unseen))
    return [Notice("missing-cells", filled)] * bool(missing) + [Notice("unseen-level", new)] * bool(unseen)


def _positions(table: Table, pool: RowSet, given: Any) -> Rows:
    """In the pool, which may lack some of the table's rows."""
    numbers = [_number(table, pool, row) for row in listed(0 if given is None else given)]
    if dropped := np.setdiff1d(numbers, pool.inputs.row_numbers).tolist():
        raise VoisinError(
            msg("Row {row} is left out by --drop-missing. Choose another row.", row=str(dropped[0]))
        )
    order = np.argsort(pool.inputs.row_numbers, kind="stable")
    return order[np.searchsorted(pool.inputs.row_numbers, numbers, sorter=order)]


def _number(table: Table, pool: RowSet, row: Any) -> int:
    numbered = isinstance(row, RowNumber) and row.isdecimal() and len(row) < _MOST_DIGITS
    if numbered and 1 <= int(row) <= len(table):
        return int(row)
    if isinstance(row, str):
        ids = pool.ids(np.arange(len(pool.inputs)))
        found = np.flatnonzero(ids == row)
        found = found if len(found) else np.flatnonzero([level_key(one) == level_key(row) for one in ids])
        if numbered and not len(found):
            raise VoisinError(
                msg(
                    "--row is {row}, but the rows of the table run from 1 to {last}.",
                    row=row,
                    last=len(table),
                )
            )
        if len(found) != 1:
            raise VoisinError(
                plural(
                    '{n} row is named "{name}". Give a row\'s number, or name the right column in --id.',
                    '{n} rows are named "{name}". Give a row\'s number, or name the right column in --id.',
                    len(found),
                    name=row,
                )
            )
        return int(pool.inputs.row_numbers[found[0]])
    if type(row) is not int or not -len(table) <= row < len(table):
        raise VoisinError(
            msg(
                "row is {row}. Give a position from 0 to {last}, or the name of a row.",
                row=repr(row),
                last=str(len(table) - 1),
            )
        )
    return int(table.row_numbers[row])


def _usual_distance(search: RowSearch) -> float | None:
    count = len(search.pool.inputs)
    if count < 2:
        return None
    return float(np.median(search.find(search.pool, 1, positions=evenly_spread(count)).distances))

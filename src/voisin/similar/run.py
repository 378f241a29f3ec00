"""List the rows most like a row, match the rows of another table, or find the unusual rows."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from voisin import parallel
from voisin.document.writing import Reporting
from voisin.errors import VoisinError, abridge, follows_lang, quoted
from voisin.learners.arguments import check_number
from voisin.locale import Language, msg, plural
from voisin.model.file import load
from voisin.model.model import Model, read_inputs
from voisin.model.neighbors import Neighbors, RowSearch, RowSet
from voisin.notices import Notice
from voisin.options import document_keywords, listed, sort_keywords
from voisin.recipe.columns import readable
from voisin.recipe.derived import derive, repeat
from voisin.recipe.inputs import Floats, Rows
from voisin.recipe.report import Gaps
from voisin.similar.options import RowNumber, SimilarOptions
from voisin.similar.search import complete, searchable
from voisin.table.column import level_key, shown
from voisin.table.options import Reading
from voisin.table.read.sources import located
from voisin.table.read.tables import read_table
from voisin.table.table import Table
from voisin.table.write.files import PathLike
from voisin.table.write.tables import Extended, check_table_path, write_parts

# More digits than these are a name.
_MOST_DIGITS = 19
_USUAL_K = 5
# Enough rows to know what is usual in a table.
_USUAL_ROWS = 300
# A column is named if it sets the row apart at least this share as much as the first column does.
_MOST_REASONS, _LEAST_SHARE = 3, 1 / 3
# 16 MB of gaps.
_CELLS_AT_ONCE = 2_000_000


@follows_lang
def similar(
    data: Any,
    row: Any = None,
    k: int | None = None,
    *,
    output: PathLike | None = None,
    show_rows: bool = False,
    lang: Language | None = None,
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
    check_number("--top", chosen.top, least=1, whole=True)
    reporting.check(data, chosen.to, chosen.model)
    if output is not None:
        check_table_path(output, data, chosen.to, chosen.model, reporting.report)
    with parallel.budget(jobs):
        model = _model(chosen.model)
        table, other = _read(data, chosen, reading, model)
        ready = searchable(table, other, chosen, model)
        search, pool = ready.search, ready.search.pool
        # A table of five rows or fewer gives all that it has.
        k = max(1, min(_USUAL_K, len(pool.inputs) - (other is None))) if chosen.k is None else chosen.k
        if other is not None:
            other, notices = complete(other, chosen)
            result = _matches(search, other, k, notices)
        elif chosen.unusual:
            result = search.find(pool, k)
            result = replace(result, reasons=_reasons(result, chosen.top))
        else:
            asked = _positions(table, ready.table, pool, chosen.row) if chosen.to is None else None
            result = search.find(pool, k, positions=asked)
        # Two files that are read alike give the same notices.
        notices = list({str(notice): notice for notice in (*ready.notices, *result.notices)}.values())
        if output is not None:
            asked_about = ready.table if other is None else other
            notices += write_parts([_written(result, asked_about, ready.table, chosen)], output)
        context: dict[str, Any] = {"columns": ready.columns, "usual_distance": _usual_distance(search)}
        result = replace(result, notices=tuple(notices), top=chosen.top, **context)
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


def _read(
    data: Any, options: SimilarOptions, reading: Reading, model: Model | None
) -> tuple[Table, Table | None]:
    """The table to search, and that of --to unless it is the same one. Both have their derived columns."""
    given = reading if model is None else model.reading(reading)
    table, to = derive(read_table(data, given), options), options.to
    steps, names = (
        (table.derived, table.names) if model is None else (model.derived, (*model.columns, model.target))
    )
    table = repeat(steps, table, names)
    same_file = (
        isinstance(to, str | os.PathLike)
        and table.path
        and Path(table.path).resolve() == located(to).resolve()
    )
    if to is None or to is data or same_file:
        return table, None
    other = repeat(steps, read_table(to, given), names)
    if not any(map(other.find, table.names)):
        raise VoisinError(
            msg(
                "The two tables have no column in common. One has {names}, and the other {others}. "
                "Give the columns the same names.",
                names=abridge(table.names),
                others=abridge(other.names),
            )
        )
    return table, other


def _matches(search: RowSearch, other: Table, k: int, notices: list[Notice]) -> Neighbors:
    pool = search.pool
    if absent := [source.name for source in pool.inputs.sources if other.find(source.name) is None]:
        raise VoisinError(
            msg(
                "The other table lacks {names}, which the model or an option asks for. It has: {present}.",
                names=quoted(absent),
                present=abridge(other.names),
            )
        )
    inputs = read_inputs(other, pool.inputs.sources)
    gaps = Gaps(search.recipe).add(inputs)
    made_up = _made_up(gaps) if search.learner is None else gaps.missing_notices() + gaps.unseen_notices()
    asked = RowSet.of(other, inputs, pool.identifier, pool.target, *pool.beside)
    return search.find(asked, k, [*notices, *other.notices, *made_up])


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


def _positions(table: Table, kept: Table, pool: RowSet, given: Any) -> Rows:
    """Among the ``kept`` rows of the table, which are those of the pool."""
    found = [_number(table, pool, row) for row in listed(0 if given is None else given)]
    numbers = np.array(found, np.int64)
    if dropped := numbers[~np.isin(numbers, kept.row_numbers)].tolist():
        raise VoisinError(
            msg("Row {row} is left out by --drop-missing. Choose another row.", row=str(dropped[0]))
        )
    return kept.positions(numbers)


def _number(table: Table, pool: RowSet, row: Any) -> int:
    numbered = isinstance(row, RowNumber) and row.isdecimal() and len(row) < _MOST_DIGITS
    if numbered and 1 <= int(row) <= len(table):
        return int(row)
    if isinstance(row, str):
        ids = pool.ids(np.arange(len(pool.inputs)))
        found, key = np.flatnonzero(ids == row), level_key(row)
        found = found if len(found) else np.flatnonzero([level_key(one) == key for one in ids])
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
                "row is {row}. Give a position from 0 to {last}, or the name of a row. "
                "For a new row, use to=.",
                row=shown(repr(row)),
                last=str(len(table) - 1),
            )
        )
    return int(table.row_numbers[row])


def _usual_distance(search: RowSearch) -> float | None:
    count = len(search.pool.inputs)
    if count < 2:
        return None
    return float(np.median(search.find(search.pool, 1, positions=_evenly_spread(count)).distances))


def _evenly_spread(count: int) -> Rows:
    """A regular sample of so many positions."""
    return np.arange(0, count, 1 + count // _USUAL_ROWS)


def _ranking(result: Neighbors) -> Rows:
    """The lines from the most unusual down. Equal scores, but for rounding, keep the order of the rows."""
    return np.argsort(-np.round(result.scores / (result.scores.max() or 1), 10), kind="stable")


def _reasons(result: Neighbors, top: int) -> dict[int, tuple[str, ...]]:
    """For the most unusual lines: the columns where they differ from their matches more than rows do."""
    lines, names = _ranking(result)[:top], [source.name for source in result.search.recipe.sources]
    usual, found = _typical_gaps(result, _evenly_spread(len(result.found))).mean(axis=0), {}
    # A missing cell is no reason.
    excess = np.where(np.isnan(result.asked.inputs.values[lines]), 0, _typical_gaps(result, lines) - usual)
    for line, own in zip(lines.tolist(), excess, strict=True):
        largest = np.argsort(-own, kind="stable")[:_MOST_REASONS]
        found[line] = tuple(names[i] for i in largest if own[i] > max(_LEAST_SHARE * own.max(), 1e-9))
    return found


def _typical_gaps(result: Neighbors, lines: Rows) -> Floats:
    """By column: the gap that most of a row's matches reach."""
    search = result.search
    size = 1 + _CELLS_AT_ONCE // (result.found.shape[1] * search.recipe.width)
    parts = (lines[slice(*block)] for block in parallel.blocks(len(lines), size))
    gaps = (search.gaps(result.asked, result.positions[part], result.found[part]) for part in parts)
    return np.vstack([np.median(part, axis=1) for part in gaps])


def _written(result: Neighbors, table: Table, searched: Table, options: SimilarOptions) -> Extended:
    """For -o: the rows that were asked about, as they were read, with their matches or their scores."""
    positions, pool, added = result.positions, result.search.pool, dict[str, Any]()
    if options.to is not None:
        for rank, found in enumerate(result.found.T, 1):
            added[f"match_{rank}"] = result.rows[:, rank - 1]
            if pool.identifier is not None:
                added[f"match_{rank}_{pool.identifier}"] = pool.beside[pool.identifier].take(found).series()
            if pool.target is not None:
                added[f"match_{rank}_{pool.target}"] = _targets(searched, pool.target, found)
            added[f"distance_{rank}"] = result.distances[:, rank - 1]
    elif result.reasons is not None:
        added["unusual_score"], added["unusual_rank"] = result.scores, np.argsort(_ranking(result)) + 1
        added["unusual_columns"] = named = [""] * len(table)
        for line, names in result.reasons.items():
            named[line] = " | ".join(names)
        added["nearest_row"] = result.rows[:, 0]
    else:
        # Each row, and then its matches.
        positions = np.column_stack([positions, result.found]).ravel()
        added["row"] = table.row_numbers[positions]
        added["similar_to"] = np.repeat(result.queries, 1 + result.found.shape[1])
        added["distance"] = np.insert(result.distances, 0, 0, axis=1).ravel()
        table = table.take(positions)
    inputs = result.asked.inputs
    numbers = {
        name: inputs.values[positions, column]
        for column, source in enumerate(inputs.sources)
        if source.holds_numbers and (name := table.find(source.name))
    }
    return Extended(table, added, numbers)


def _targets(table: Table, name: str, found: Rows) -> Any:
    """A numeric target is written as numbers, since the two files may differ in their decimal marks."""
    column = readable(table, name)
    if column is None or column.type.kind != "number" or column.type.unit:
        return table.cells[name].take(found).series()
    values = column.values[found]
    return values.astype(np.int64) if ((values % 1 == 0) & (np.abs(values) < 2**53)).all() else values

"""Similar rows side by side, the matches of many rows, and the unusual rows: on a screen and in a report."""

from __future__ import annotations

import statistics
from typing import Any

import numpy as np

from voisin.document.blocks import (
    Absent,
    Blocks,
    Document,
    Grid,
    GridColumn,
    Marked,
    Paragraph,
    Section,
    joined,
    sentences,
)
from voisin.document.charts import Axis, Bars, Chart, Rule
from voisin.document.sections import notices_section
from voisin.document.text import in_full
from voisin.locale import Number, Text, msg, plural
from voisin.model.neighbors import Neighbors, RowSet
from voisin.recipe.inputs import Rows
from voisin.recipe.legend import level_text
from voisin.recipe.report import column_summary, column_table
from voisin.table.column import shown

# The matches and the columns that stand side by side, and the columns that a terminal shows of them.
_MOST_BESIDE, _MOST_COLUMNS, _COLUMNS_ON_SCREEN = 20, 300, 30
# The matches on each line of a long list, the bars of a chart of columns, and those of a histogram.
_MATCHES_LISTED, _MOST_BARS, _BINS = 3, 15, 30
_DISTANCE, _MISSING = "#.3g", level_text(None)


def summarise(result: Neighbors) -> Document:
    blocks: Blocks = [
        notices_section(result.notices),
        Section(msg("Columns"), bool(result.columns) and column_summary(result.columns)),
        _listing(result, show_rows=True),
        _method(result),
        _conclusion(result),
    ]
    return Document(joined([_title(result), _subtitle(result)], " · "), blocks)


def compose(result: Neighbors, show_rows: bool = False) -> Document:
    columns = bool(result.columns) and column_table(result.columns)
    blocks: Blocks = [
        _conclusion(result),
        _listing(result, show_rows),
        show_rows and _is_single(result) and msg("The highlighted values are the same as the row's own."),
        not show_rows
        and msg("The names and values of the rows are not shown. To see them, add --show-rows."),
        _chart(result),
        notices_section(result.notices),
        Section(msg("How rows are compared"), [_method(result), columns]),
    ]
    return Document(_title(result), blocks, _subtitle(result))


def _is_single(result: Neighbors) -> bool:
    return len(result.found) == 1 and result.reasons is None


def _title(result: Neighbors) -> Text:
    if result.reasons is not None:
        return msg("Unusual rows")
    if _is_single(result):
        return msg("The rows most like row {row}", row=str(result.queries[0]))
    return plural("The matches of {n} row", "The matches of {n} rows", len(result.found))


def _subtitle(result: Neighbors) -> Text:
    pool, asked = result.search.pool, result.asked
    files = f"{asked.source} → {pool.source}" if asked is not pool and asked.source else pool.source
    searched = plural("{n} row searched", "{n} rows searched", len(pool.inputs))
    return sentences(bool(pool.source) and files, searched, separator=" · ")


def _method(result: Neighbors) -> Text:
    if result.search.learner is not None:
        return msg("The distance is that of the model ({title}).", title=result.search.learner)
    return msg(
        "The distance is the mean of the gaps in all the columns. A gap of 1 is a different level, "
        "or one unit of a scaled number. Equal rows are at 0."
    )


def _conclusion(result: Neighbors) -> Paragraph:
    if result.reasons is not None:
        line = next(iter(result.reasons))
        farthest = msg(
            "Row {row} is the most unusual, with a score of {score}. The median score is {usual}.",
            row=str(result.queries[line]),
            score=_distance(result.scores[line]),
            usual=_distance(np.median(result.scores)),
        )
        return Paragraph(farthest, lead=True)
    nearest, said = result.distances[:, 0], []
    if _is_single(result):
        row = str(result.rows[0, 0])
        said.append(msg("Row {row} is the nearest, at {distance}.", row=row, distance=_distance(nearest[0])))
    elif len(nearest):
        within = {"median": _distance(np.median(nearest)), "largest": _distance(nearest.max())}
        said.append(msg("Half of the rows have a match within {median}, and all within {largest}.", **within))
        if exact := int((nearest == 0).sum()):
            said.append(plural("{n} row has a match at 0.", "{n} rows have a match at 0.", exact))
    if result.usual_distance is not None:
        usual = _distance(result.usual_distance)
        said.append(msg("In the table searched, a row's nearest is typically at {usual}.", usual=usual))
    return Paragraph(sentences(*said), lead=True)


def _listing(result: Neighbors, show_rows: bool) -> Blocks:
    if result.reasons is not None:
        return _unusual(result, show_rows)
    tied = int(result.tied.sum())
    if _is_single(result):
        one = msg("Other rows are as near as the last match. The first in the table were kept.")
        return [_side_by_side(result, show_rows), tied and one]
    several = plural(
        "For {n} row, others are as near as the last match. The first in the table were kept.",
        "For {n} rows, others are as near as the last match. The first in the table were kept.",
        tied,
    )
    return [_matches(result, show_rows), tied and several]


def _side_by_side(result: Neighbors, show_rows: bool) -> Grid:
    pool, asked, found = result.search.pool, result.asked, result.found[0, :_MOST_BESIDE]
    if not show_rows:
        distances = map(_distance, result.distances[0])
        return Grid.of_columns([(msg("Row"), result.rows[0], "d"), (msg("Distance"), distances)])

    def beside(name: str) -> list[Text]:
        own = (asked.target if name == pool.target else name) or ""
        first = _written(asked, own, result.positions) if own in asked.beside else [""]
        return [name, *first, *_written(pool, name, found)]

    leading = [name for name in pool.beside if name in (pool.identifier, pool.target)]
    rows: list[Any] = [[msg("Distance"), "", *map(_distance, result.distances[0, :_MOST_BESIDE])]]
    rows += map(beside, leading)
    gaps = result.search.gaps(asked, result.positions, found[np.newaxis])[0].mean(axis=0)
    # A wide table starts with the columns that differ most, since a screen cannot show them all.
    wide = len(gaps) > _COLUMNS_ON_SCREEN
    for column in np.argsort(-gaps * wide, kind="stable")[:_MOST_COLUMNS].tolist():
        own, cells = _cell(asked, result.positions[0], column), [_cell(pool, row, column) for row in found]
        marked = (Marked(cell, str(cell) == str(own)) for cell in cells)
        rows.append([pool.inputs.sources[column].name, own, *marked])
    if others := [name for name in pool.beside if name not in leading][:_MOST_COLUMNS]:
        rows += [[msg("Not compared"), *[""] * (1 + len(found))], *map(beside, others)]
    first = msg("Row {row}", row=str(result.queries[0])) if asked is pool else msg("This row")
    header: list[Text] = ["", first, *(msg("Row {row}", row=str(n)) for n in result.rows[0, :_MOST_BESIDE])]
    more = msg("The nearest {count}. All are in --json, and in the file of -o.", count=_MOST_BESIDE)
    on_screen = _COLUMNS_ON_SCREEN + 1 + len(leading) if wide else None
    return Grid(header, rows, len(found) < result.found.shape[1] and more, on_screen=on_screen)


def _matches(result: Neighbors, show_rows: bool) -> Grid:
    pool, lines = result.search.pool, np.arange(min(len(result.found), result.top))
    columns = _first_columns(result, lines, show_rows)
    for rank, found in enumerate(result.found[lines, :_MATCHES_LISTED].T):
        pairs = zip(result.rows[lines, rank].tolist(), pool.ids(found), strict=True)
        names = [f"{a} ({shown(b)})" if show_rows and str(a) != b else a for a, b in pairs]
        columns.append((msg("Match {rank}", rank=rank + 1), names, "d"))
        if show_rows and pool.target is not None and not rank:
            title = msg("{column} of match 1", column=pool.target)
            columns.append((title, _written(pool, pool.target, found)))
        columns.append((msg("Distance"), map(_distance, result.distances[lines, rank])))
    cut = len(lines) < len(result.found) or result.found.shape[1] > _MATCHES_LISTED
    caption = msg("The first rows and their nearest matches. To write them all, use -o FILE.")
    return Grid.of_columns(columns, cut and caption)


def _unusual(result: Neighbors, show_rows: bool) -> Grid:
    assert result.reasons is not None
    pool, lines = result.search.pool, np.array(list(result.reasons), np.intp)
    columns = _first_columns(result, lines, show_rows)
    if show_rows and pool.target is not None:
        columns.append((pool.target, _written(pool, pool.target, result.positions[lines])))
    apart = msg("What sets it apart (and what similar rows have)") if show_rows else msg("What sets it apart")
    reasons = (
        joined([_contrast(result, line, name) if show_rows else name for name in names], " · ")
        for line, names in result.reasons.items()
    )
    caption = plural(
        "The score is the distance to the nearest row.",
        "The score is the mean distance to the {n} nearest rows.",
        result.found.shape[1],
    )
    columns += [(msg("Score"), map(_distance, result.scores[lines])), (apart, reasons)]
    return Grid.of_columns(columns, caption)


def _first_columns(result: Neighbors, lines: Rows, show_rows: bool) -> list[GridColumn | Absent]:
    """The numbers of these queries, and their names if those say more."""
    numbers, ids = result.queries[lines].tolist(), result.asked.ids(result.positions[lines]).tolist()
    named = show_rows and ids != list(map(str, numbers))
    return [(msg("Row"), numbers, "d"), named and (str(result.asked.identifier), map(shown, ids))]


def _contrast(result: Neighbors, line: int, name: str) -> Text:
    """A row's cell and, of its matches with another value there, the commonest, or one at the middle gap."""
    pool, position, found = result.search.pool, result.positions[line], result.found[line]
    column = [source.name for source in pool.inputs.sources].index(name)
    own, theirs = pool.inputs.values[position, column], pool.inputs.values[found, column]
    differ, cell = (theirs != own) & ~np.isnan(theirs), _cell(pool, position, column)
    if not differ.any():
        return joined([name, " = ", cell])
    found, theirs = found[differ], theirs[differ]
    typical = found[theirs.tolist().index(statistics.mode(theirs.tolist()))]
    if pool.inputs.sources[column].has_order:
        typical = found[np.argsort(np.abs(theirs - np.nan_to_num(own)), kind="stable")[len(found) // 2]]
    return joined([name, " = ", cell, " (", _cell(pool, typical, column), ")"])


def _chart(result: Neighbors) -> Chart | None:
    if _is_single(result):
        gaps = result.search.gaps(result.asked, result.positions, result.found[:, :_MOST_BESIDE])[0].mean(0)
        order = np.argsort(-gaps, kind="stable")[:_MOST_BARS]
        names = Axis(categories=[result.search.recipe.sources[column].name for column in order])
        bars = Bars(np.arange(len(order)), gaps[order])
        return Chart(msg("Where the similar rows differ from it"), Axis(msg("Mean gap")), names, [bars])
    unusual = result.reasons is not None
    values = result.scores if unusual else result.distances[:, 0]
    if not (len(values) and values.any() and np.isfinite(values).all()):
        return None
    counts, edges = np.histogram(values, _BINS, (0, values.max()))
    layers: list[Any] = [Bars((edges[1:] + edges[:-1]) / 2, counts, thickness=edges[1])]
    if result.reasons is not None:
        layers.append(Rule(x=float(result.scores[list(result.reasons)].min()), label=msg("listed")))
    title = msg("The scores of all the rows") if unusual else msg("Distance to the nearest match")
    across = Axis(msg("Score") if unusual else msg("Distance"))
    return Chart(title, across, Axis(msg("Rows"), whole=True), layers)


def _distance(value: Any) -> Number:
    return Number(float(value), _DISTANCE if 0 < value < 99 else "")


def _cell(rows: RowSet, position: int, column: int) -> Text:
    cell = rows.inputs.show(position, column)
    return shown(cell) if isinstance(cell, str) else in_full(cell)


def _written(rows: RowSet, name: str, positions: Rows) -> list[Text]:
    return [
        in_full(Number(cell)) if type(cell) is float else shown(cell) if cell not in (None, "") else _MISSING
        for cell in rows.cells(name, positions)
    ]

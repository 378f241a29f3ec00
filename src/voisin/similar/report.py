"""Similar rows side by side, the matches of many rows, and the unusual rows: on a screen and in a report."""

from __future__ import annotations

import statistics
from typing import Any

import numpy as np

from voisin.document.blocks import Block, Document, Grid, Paragraph, Section, joined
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
    columns = [column_summary(result.columns)] if result.columns else []
    blocks: list[Block] = [
        notices_section(result.notices),
        Section(msg("Columns"), columns),
        *_listing(result, show_rows=True),
        _method(result),
        _conclusion(result),
    ]
    return Document(joined([_title(result), *_subtitle(result)], " · "), blocks)


def compose(result: Neighbors, show_rows: bool = False) -> Document:
    hidden = Paragraph(msg("The names and values of the rows are not shown. To see them, add --show-rows."))
    equal = Paragraph(msg("The highlighted values are the same as the row's own."))
    columns = [column_table(result.columns)] if result.columns else []
    blocks: list[Block] = [
        _conclusion(result),
        *_listing(result, show_rows),
        *([equal] * _is_single(result) if show_rows else [hidden]),
        *_charts(result),
        notices_section(result.notices),
        Section(msg("How rows are compared"), [_method(result), *columns]),
    ]
    return Document(_title(result), blocks, joined(_subtitle(result), " · "))


def _is_single(result: Neighbors) -> bool:
    return len(result.found) == 1 and result.reasons is None


def _title(result: Neighbors) -> Text:
    if result.reasons is not None:
        return msg("Unusual rows")
    if _is_single(result):
        return msg("The rows most like row {row}", row=str(result.queries[0]))
    return plural("The matches of {n} row", "The matches of {n} rows", len(result.found))


def _subtitle(result: Neighbors) -> list[Text]:
    pool, asked = result.search.pool, result.asked
    searched = plural("{n} row searched", "{n} rows searched", len(pool.inputs))
    if asked is not pool and asked.source and pool.source:
        return [f"{asked.source} → {pool.source}", searched]
    return [pool.source, searched] if pool.source else [searched]


def _method(result: Neighbors) -> Paragraph:
    if result.search.learner is not None:
        return Paragraph(msg("The distance is that of the model ({title}).", title=result.search.learner))
    return Paragraph(
        msg(
            "The distance is the mean of the gaps in all the columns. A gap of 1 is a different level, "
            "or one unit of a scaled number. Equal rows are at 0."
        )
    )


def _conclusion(result: Neighbors) -> Paragraph:
    sentences: list[Text] = []
    if result.reasons is not None:
        line = next(iter(result.reasons))
        sentences.append(
            msg(
                "Row {row} is the most unusual, with a score of {score}. The median score is {usual}.",
                row=str(result.queries[line]),
                score=_distance(result.scores[line]),
                usual=_distance(np.median(result.scores)),
            )
        )
    elif _is_single(result):
        row, distance = str(result.rows[0, 0]), _distance(result.distances[0, 0])
        sentences.append(msg("Row {row} is the nearest, at {distance}.", row=row, distance=distance))
    elif len(result.found):
        nearest = result.distances[:, 0]
        sentences.append(
            msg(
                "Half of the rows have a match within {median}, and all within {largest}.",
                median=_distance(np.median(nearest)),
                largest=_distance(nearest.max()),
            )
        )
        if exact := int((nearest == 0).sum()):
            sentences.append(plural("{n} row has a match at 0.", "{n} rows have a match at 0.", exact))
    if result.usual_distance is not None and result.reasons is None:
        usual = _distance(result.usual_distance)
        sentences.append(msg("In the table searched, a row's nearest is typically at {usual}.", usual=usual))
    return Paragraph(joined(sentences, " "), lead=True)


def _listing(result: Neighbors, show_rows: bool) -> list[Block]:
    if result.reasons is not None:
        return [_unusual(result, show_rows)]
    blocks: list[Block] = [(_side_by_side if _is_single(result) else _matches)(result, show_rows)]
    if tied := int(result.tied.sum()):
        text = plural(
            "For {n} row, others are as near as the last match. The first in the table were kept.",
            "For {n} rows, others are as near as the last match. The first in the table were kept.",
            tied,
        )
        one = msg("Other rows are as near as the last match. The first in the table were kept.")
        blocks.append(Paragraph(one if _is_single(result) else text))
    return blocks


def _side_by_side(result: Neighbors, show_rows: bool) -> Grid:
    pool, asked, found = result.search.pool, result.asked, result.found[0, :_MOST_BESIDE]
    if not show_rows:
        pairs = zip(result.rows[0].tolist(), result.distances[0], strict=True)
        return Grid([msg("Row"), msg("Distance")], [[Number(row, "d"), _distance(far)] for row, far in pairs])

    def beside(name: str) -> list[Text]:
        own = (asked.target if name == pool.target else name) or ""
        first = _written(asked, own, result.positions) if own in asked.beside else [""]
        return [name, *first, *_written(pool, name, found)]

    leading = [name for name in pool.beside if name in (pool.identifier, pool.target)]
    distances: list[Text] = [msg("Distance"), "", *map(_distance, result.distances[0, :_MOST_BESIDE])]
    rows = [distances, *map(beside, leading)]
    gaps = result.search.gaps(asked, result.positions, found[np.newaxis])[0].mean(axis=0)
    # A wide table starts with the columns that differ most, since a screen cannot show them all.
    wide, marked = len(gaps) > _COLUMNS_ON_SCREEN, set()
    for column in np.argsort(-gaps * wide, kind="stable")[:_MOST_COLUMNS].tolist():
        cells = [_cell(asked, result.positions[0], column), *(_cell(pool, row, column) for row in found)]
        marked |= {(len(rows), 1 + i) for i, cell in enumerate(cells) if i and str(cell) == str(cells[0])}
        rows.append([pool.inputs.sources[column].name, *cells])
    if others := [name for name in pool.beside if name not in leading][:_MOST_COLUMNS]:
        rows += [[msg("Not compared"), *[""] * (1 + len(found))], *map(beside, others)]
    first = msg("Row {row}", row=str(result.queries[0])) if asked is pool else msg("This row")
    header: list[Text] = ["", first, *(msg("Row {row}", row=str(n)) for n in result.rows[0, :_MOST_BESIDE])]
    more = msg("The nearest {count}. All are in --json, and in the file of -o.", count=_MOST_BESIDE)
    caption = more if len(found) < result.found.shape[1] else None
    return Grid(
        header, rows, caption, frozenset(marked), _COLUMNS_ON_SCREEN + 1 + len(leading) if wide else None
    )


def _matches(result: Neighbors, show_rows: bool) -> Grid:
    pool, lines = result.search.pool, np.arange(min(len(result.found), result.top))
    header, columns = _first_columns(result, lines, show_rows)
    for rank, found in enumerate(result.found[lines, :_MATCHES_LISTED].T):
        header.append(msg("Match {rank}", rank=rank + 1))
        pairs = zip(result.rows[lines, rank].tolist(), pool.ids(found), strict=True)
        columns.append(
            [f"{a} ({shown(b)})" if show_rows and str(a) != b else Number(a, "d") for a, b in pairs]
        )
        if show_rows and pool.target is not None and not rank:
            header.append(msg("{column} of match 1", column=pool.target))
            columns.append(_written(pool, pool.target, found))
        header.append(msg("Distance"))
        columns.append([*map(_distance, result.distances[lines, rank])])
    cut = len(lines) < len(result.found) or result.found.shape[1] > _MATCHES_LISTED
    caption = msg("The first rows and their nearest matches. To write them all, use -o FILE.")
    return Grid(header, list(zip(*columns, strict=True)), caption if cut else None)


def _unusual(result: Neighbors, show_rows: bool) -> Grid:
    assert result.reasons is not None
    pool, lines = result.search.pool, np.array(list(result.reasons), np.intp)
    header, columns = _first_columns(result, lines, show_rows)
    if show_rows and pool.target is not None:
        header.append(pool.target)
        columns.append(_written(pool, pool.target, result.positions[lines]))
    columns.append([*map(_distance, result.scores[lines])])
    columns.append(
        [
            joined([_contrast(result, line, name) if show_rows else name for name in names], " · ")
            for line, names in result.reasons.items()
        ]
    )
    caption = plural(
        "The score is the distance to the nearest row.",
        "The score is the mean distance to the {n} nearest rows.",
        result.found.shape[1],
    )
    apart = msg("What sets it apart (and what similar rows have)") if show_rows else msg("What sets it apart")
    return Grid([*header, msg("Score"), apart], list(zip(*columns, strict=True)), caption)


def _first_columns(result: Neighbors, lines: Rows, show_rows: bool) -> tuple[list[Text], list[list[Text]]]:
    """The numbers of these queries, and their names if those say more."""
    numbers, ids = result.queries[lines].tolist(), result.asked.ids(result.positions[lines]).tolist()
    columns: list[list[Text]] = [[Number(number, "d") for number in numbers]]
    if show_rows and ids != list(map(str, numbers)):
        return [msg("Row"), str(result.asked.identifier)], [*columns, list(map(shown, ids))]
    return [msg("Row")], columns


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


def _charts(result: Neighbors) -> list[Block]:
    if _is_single(result):
        gaps = result.search.gaps(result.asked, result.positions, result.found[:, :_MOST_BESIDE])[0].mean(0)
        order = np.argsort(-gaps, kind="stable")[:_MOST_BARS]
        names = Axis(categories=[result.search.recipe.sources[column].name for column in order])
        bars = Bars(np.arange(len(order)), gaps[order])
        return [Chart(msg("Where the similar rows differ from it"), Axis(msg("Mean gap")), names, [bars])]
    unusual = result.reasons is not None
    values = result.scores if unusual else result.distances[:, 0]
    if not (len(values) and values.any() and np.isfinite(values).all()):
        return []
    counts, edges = np.histogram(values, _BINS, (0, values.max()))
    layers: list[Any] = [Bars((edges[1:] + edges[:-1]) / 2, counts, thickness=edges[1])]
    if result.reasons is not None:
        layers.append(Rule(x=float(result.scores[list(result.reasons)].min()), label=msg("listed")))
    title = msg("The scores of all the rows") if unusual else msg("Distance to the nearest match")
    across = Axis(msg("Score") if unusual else msg("Distance"))
    return [Chart(title, across, Axis(msg("Rows"), whole=True), layers)]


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

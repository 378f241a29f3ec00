"""Which columns of a table are used, and as what."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError, abridge
from voisin.locale import Message, msg, plural
from voisin.notices import Notice
from voisin.options import ColumnOptions, assignments, listed, words
from voisin.recipe.inputs import Floats, Inputs, Rows, Source
from voisin.recipe.report import ColumnNote
from voisin.table.column import Column, ColumnType, Label, level_key, shown
from voisin.table.types.parsing import read_numeral

if TYPE_CHECKING:
    from voisin.table.table import Table


MOST_LEVELS = 1_000

# Text with no more levels than this is a category, unless none of them repeats.
_FEW_LEVELS, _FEWEST_NAMES = 10, 3
_FEW_ROWS = 20
_WORD = re.compile(r"n°|[A-ZÉ]?[a-zéè]+|[A-Z]+(?![a-z])")
_IDENTIFIER_WORDS = {"id", "identifier", "identifiant", "uuid", "key", "matricule", "n°", "rownames"}
# These also name measurements, so they count only as a column's whole name.
_COUNTER_NAMES = {"index", "row", "ligne", "no", "num", "numero", "numéro", "obs", "unnamed", "pid", "uid"}
_ENTITIES = {"patient", "subject", "sujet", "customer", "client", "user", "utilisateur", "participant"}

# Labels help in an exercise that fits on a page. Those of a real table may be people's names, which a
# model file must not carry once their column is left out.
_MOST_ROWS_LABELLED = 30


_ENTITIES |= {"person", "personne", "individual", "individu", "student", "élève", "étudiant", "household"}
# As in "patient number" or "code client".
_LABEL_WORDS = {"code", "name", "nom", "number", "no", "nr", "num", "numero", "numéro", "ref", "du", "de"}
_TIME_WORDS = ("date", "time", "day", "week", "month", "year", "jour", "heure", "semaine", "mois", "année")
_BIRTH_WORDS = {"born", "dob", "naissance", "naiss", "né", "née"}


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name.replace("N°", "n°"))]


def _named_as_identifier(name: str) -> bool:
    words = _words(name)
    return bool(_IDENTIFIER_WORDS.intersection(words[:1] + words[-1:]))


def reason_to_leave_out(column: Column, rows: Rows) -> Message | None:
    """Judged on ``rows`` alone, which are positions in the file, ascending."""
    if column.type.kind == "category":
        filled, count = column.tally(rows)
        labels = count == filled >= max(_FEWEST_NAMES, len(rows) / 2)
        if labels or (count > _FEW_LEVELS and 2 * count > filled):
            return msg("identifier or free text")
        if count > MOST_LEVELS:
            return msg("more than {limit} levels", limit=MOST_LEVELS)
        return None if filled else msg("empty")
    values = column.values[rows]
    if np.isnan(values).all():
        return msg("empty")
    return (
        msg("identifier")
        if column.type.kind == "number" and _numbers_rows(column.name, values, rows)
        else None
    )


def _numbers_rows(name: str, values: Floats, rows: Rows) -> bool:
    if (
        (len(rows) >= _FEW_ROWS or names_an_entity(name))
        and values[0] - rows[0] in (0, 1)
        and (values - rows == values[0] - rows[0]).all()
    ):
        return True
    counter = " ".join(_words(name)) in _COUNTER_NAMES
    if not (counter or _named_as_identifier(name)):
        return False
    present = values[~np.isnan(values)]
    distinct = len(np.unique(present))
    repeats_as_a_key = not counter and distinct > _FEW_ROWS
    return bool((present == np.round(present)).all()) and (distinct == len(present) or repeats_as_a_key)


def counts_rows(column: Column | None) -> bool:
    return column is not None and column.type.kind == "number" and bool((np.diff(column.values) == 1).all())


def check_levels(column: Column, rows: Rows) -> None:
    if len(column.levels) > MOST_LEVELS and column.tally(rows)[1] > MOST_LEVELS:
        raise VoisinError(
            msg(
                'Column "{column}" has {count} levels, and the limit is {limit}. '
                "Merge its rare levels, or leave it out with --drop.",
                column=column.name,
                count=len(column.levels),
                limit=MOST_LEVELS,
            )
        )


def names_an_entity(name: str) -> bool:
    """Whether a column's name suggests that its values stand for people or things."""
    words = set(_words(name)) - _LABEL_WORDS
    return _named_as_identifier(name) or (len(words) == 1 and words <= _ENTITIES)


def names_a_time(name: str) -> bool:
    return any(word in name.casefold() for word in _TIME_WORDS)


def names_a_birth(name: str) -> bool:
    """A date of birth is an age. It does not say when the row was recorded."""
    return bool(_BIRTH_WORDS.intersection(_words(name))) or "birth" in name.casefold()


@dataclass(frozen=True, eq=False)
class Chosen:
    inputs: Inputs
    left_out: list[ColumnNote]
    notices: list[Notice]


def column_names(table: Table, given: Any) -> list[str]:
    """The table's own spelling of each name. A text is cut at its commas, unless it is one name."""
    items = [] if given is None else [str(item) for item in listed(given)]
    names = [name for item in items for name in ([item] if table.find(item) else words(item))]
    return list(dict.fromkeys(map(table.resolve, names)))


def readable(table: Table, name: str, read_as: ColumnType | None = None) -> Column | None:
    """A column that was left out may hold anything, and the notices about reading it are of no use."""
    try:
        return table.part(name, np.arange(len(table))).column(name, read_as)
    except VoisinError:
        return None


def declared_categories(table: Table, options: ColumnOptions) -> set[str]:
    return {*column_names(table, options.categorical), *level_orders(table, options.ordinal)}


def complete_rows(table: Table, options: ColumnOptions, kept: NDArray[np.bool_]) -> tuple[Rows, list[Notice]]:
    """The positions of the kept rows that ``drop_missing`` spares."""
    notices = []
    for name in column_names(table, options.drop_missing):
        read_as = ColumnType("category") if name in declared_categories(table, options) else None
        lacking = kept & np.isnan(table.column(name, read_as).values)
        notices += rows_left_out(table, name, lacking)
        kept = kept & ~lacking
    if not kept.any():
        raise VoisinError(msg("No row is left once those with missing cells are dropped."))
    return np.flatnonzero(kept), notices


def rows_left_out(table: Table, name: str, lacking: NDArray[np.bool_]) -> list[Notice]:
    numbers = table.row_numbers[lacking]
    text = plural(
        '{n} row has no "{column}" and is left out (row {rows}).',
        '{n} rows have no "{column}" and are left out (rows {rows}).',
        len(numbers),
        column=name,
        rows=abridge(map(str, numbers[:9]), 8),
    )
    return [Notice("rows-left-out", text)] if len(numbers) else []


def choose_columns(
    table: Table, options: ColumnOptions, reserved: Mapping[str, Message | None], rows: Rows, judged: Rows
) -> Chosen:
    """The inputs of ``rows``. Identifiers and missing-value codes are found on ``judged`` alone.

    ``reserved`` columns have another use, and map to the reason to give. One with no reason is the target.
    """
    wanted, dropped = column_names(table, options.columns), column_names(table, options.drop)
    orders = level_orders(table, options.ordinal)
    categories = declared_categories(table, options)
    reasons: dict[str, Message] = {}
    for name in table.names:
        reason = reserved.get(name)
        if name in dropped or (options.columns is not None and name not in wanted and name not in reserved):
            reasons[name] = msg("not chosen")
        elif reason is not None and name not in wanted:
            reasons[name] = reason
    targets = {name for name, reason in reserved.items() if reason is None}
    names = [name for name in table.names if name not in reasons and name not in targets]
    types = [ColumnType("category") if name in categories else None for name in names]
    columns = table.columns(names, types, judged)
    insisted = {*wanted, *categories}
    screened = {c.name: reason_to_leave_out(c, judged) for c in columns if c.name not in insisted}
    useless = {name: reason for name, reason in screened.items() if reason is not None}
    columns = [column for column in columns if column.name not in useless]
    _check(columns, list(useless))
    for column in columns:
        check_levels(column, judged)
    sources = [Source(column.name, column.type, orders.get(column.name, ())) for column in columns]
    if len(rows) < len(table):
        columns = [Column(column.name, column.type, column.values[rows], column.levels) for column in columns]
    left_out = [
        ColumnNote(name, None, (why,)) for name, why in (reasons | useless).items() if name not in targets
    ]
    return Chosen(Inputs.of(sources, columns, table.row_numbers[rows]), left_out, columns_left_out(useless))


def row_labels(
    table: Table, options: ColumnOptions, left_out: list[ColumnNote], rows: Inputs
) -> tuple[str, ...]:
    """The names that a small table gives its rows, in a first column that was left out."""
    first = table.names[0]
    unused = any(note.name == first for note in left_out) and first not in column_names(table, options.drop)
    cells = table.cells[first] if unused and table.row_names is None else table.row_names
    if cells is None or len(table) > _MOST_ROWS_LABELLED:
        return ()
    labels = tuple(shown(cell or "") for cell in cells.take(table.positions(rows.row_numbers)).to_list())
    named = all(labels) and len(set(labels)) == len(labels) and not any(map(read_numeral, labels))
    return labels if named else ()


def level_orders(table: Table, given: Any) -> dict[str, tuple[Label, ...]]:
    orders = {}
    for name, levels in assignments(given, "--ordinal").items():
        order = tuple(words(levels))
        if len(order) < 2 or len(set(map(level_key, order))) < len(order):
            raise VoisinError(
                msg(
                    '--ordinal needs two levels or more for "{column}", each once, lowest first.', column=name
                )
            )
        orders[table.resolve(name)] = order
    return orders


def _check(columns: list[Column], useless: list[str]) -> None:
    if not columns and useless:
        raise VoisinError(
            msg(
                "No column is left to learn from: {names} seemed to be empty, identifiers or free text. "
                "To use one all the same, name it in --columns.",
                names=abridge(useless),
            )
        )
    if not columns:
        raise VoisinError(
            msg("No column is left to learn from. Check --columns, --drop and the file's delimiter.")
        )


def columns_left_out(useless: Mapping[str, Message]) -> list[Notice]:
    by_reason: dict[str, list[str]] = {}
    for name, reason in useless.items():
        by_reason.setdefault(reason.template, []).append(name)
    return [
        Notice(
            "column-left-out",
            plural(
                "Column left out ({reason}): {names}. To keep it, list it in --columns with the others.",
                "Columns left out ({reason}): {names}. To keep one, list it in --columns with the others.",
                len(names),
                reason=useless[names[0]],
                names=names,
            ),
        )
        for names in by_reason.values()
    ]

"""Which rows and columns of a table are used, and as what: the inputs, the target, or nothing.

A column is left out if it is empty, an identifier, which its name may give away, or a text of no help.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin.errors import VoisinError, abridge, quoted
from voisin.locale import Message, msg, plural
from voisin.notices import Notice
from voisin.options import ColumnOptions, assignments, listed, words
from voisin.recipe.category import MOST_LEVELS
from voisin.recipe.encoder import Supervision
from voisin.recipe.inputs import LARGEST_VALUE, Floats, Inputs, Rows, Source, differ_by_rounding, with_zones
from voisin.recipe.report import ColumnNote
from voisin.recipe.usefulness import FEWEST_ROWS, helpful
from voisin.table.column import Column, ColumnType, Label, level_key, shown
from voisin.table.labels import check_class_count, factorise, sorted_order
from voisin.table.types.parsing import read_numeral

if TYPE_CHECKING:
    from voisin.table.table import Table


# Text with no more levels than this is a category, unless none of them repeats.
_FEW_LEVELS = 10
# Two cells that differ are as likely to be two levels as two names.
_FEWEST_NAMES = 3
# In fewer rows, a measurement may well run 1, 2, 3. With fewer values, "store_id" is a category.
_FEW_ROWS = 20
# A target of whole numbers holds classes when there are no more distinct ones than this, and they repeat.
_FEW_VALUES = 10
# Labels help in an exercise that fits on a page. Those of a real table may be people's names, which a
# model file must not carry once their column is left out.
_MOST_ROWS_LABELLED = 30
# Beyond this, a category's indicators would outnumber the other columns, and most would mark few rows.
_MANY_LEVELS = 100
# A column with a level for most rows is still a category if so many rows, and this share, repeat a level.
_MANY_REPEATS, _SHARE_REPEATED = 1_000, 0.2
# Free text has so many words to a cell, in a sample of so many cells.
_FEWEST_WORDS, _CELLS_READ = 2, 200
# Among many texts, so many stock answers such as "No comment" may fill any share of the rows.
_STOCK_ANSWERS = 10

_EMPTY, _UNHELPFUL = msg("empty"), msg("free text that does not help on validation")
_UNTRIED = msg("free text, with too few rows to try it")

# What stands between spaces and has a letter, or two characters of Thai, Lao, Burmese, Khmer, Japanese or
# Chinese, which are written without spaces.
_TEXT_WORD = re.compile(
    r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{2}|[^\W\d_][^\s\u0e00-\u109f\u3040-\u9fff]*"
)

_WORD = re.compile(r"n°|[A-ZÉ]?[a-zéè]+|[A-Z]+(?![a-z])")
_SERIAL_NUMBER = re.compile(r"[^\s\d.,]{0,12}\d[\w-]{0,40}(\.0)?")
_IDENTIFIER_WORDS = {"id", "identifier", "identifiant", "uuid", "key", "matricule", "n°", "rownames"}
# These also name measurements, so they count only as a column's whole name.
_COUNTER_NAMES = {"index", "row", "ligne", "no", "num", "numero", "numéro", "obs", "unnamed", "pid", "uid"}
_ENTITIES = {"patient", "subject", "sujet", "customer", "client", "user", "utilisateur", "participant"}
_ENTITIES |= {"person", "personne", "individual", "individu", "student", "élève", "étudiant", "household"}
# As in "patient number" or "code client".
_LABEL_WORDS = {"code", "name", "nom", "number", "no", "nr", "num", "numero", "numéro", "ref", "du", "de"}
_NAME_WORDS = {"name", "names", "nom", "noms", "surname", "prénom", "prenom", "fullname"}
_PERSON_WORDS = _NAME_WORDS | _ENTITIES | {"first", "last", "full", "complet", "passenger", "du", "de", "et"}
_TIME_WORDS = ("date", "time", "day", "week", "month", "year", "jour", "heure", "semaine", "mois", "année")
_BIRTH_WORDS = {"born", "dob", "naissance", "naiss", "né", "née"}


@dataclass(frozen=True, eq=False)
class Chosen:
    inputs: Inputs
    left_out: list[ColumnNote]
    notices: list[Notice]


def choose_columns(
    table: Table,
    options: ColumnOptions,
    reserved: Mapping[str, Message | None],
    rows: Rows,
    judged: Rows,
    target: Supervision | None = None,
) -> Chosen:
    """The inputs of ``rows``. Identifiers, useful texts and missing-value codes are found on ``judged``.

    ``reserved`` columns have another use, and map to the reason to give. One with no reason is the target.
    ``target`` is that of the judged rows. Without one, every free text is kept.
    """
    orders, texts = (
        level_orders(table, options.ordinal, options.categorical),
        column_names(table, options.text),
    )
    categories, textbook = declared_categories(table, options), options.textbook
    targets = {name for name, reason in reserved.items() if reason is None}
    if clash := [name for name in texts if name in categories | targets]:
        raise VoisinError(
            msg(
                '"{column}" is a target or a category, so it cannot be free text too. Take it out of --text.',
                column=clash[0],
            )
        )
    wanted = {*column_names(table, options.columns), *texts}
    unused = {name: why for name, why in reserved.items() if why is not None and name not in wanted}
    unlisted = set() if options.columns is None else {*table.names} - wanted - {*reserved}
    unused |= dict.fromkeys([*unlisted, *column_names(table, options.drop)], msg("not chosen"))
    names = [name for name in table.names if name not in unused and name not in targets]
    types = dict.fromkeys([*categories, *texts], ColumnType("category"))
    columns = table.columns(names, types, judged, times=not getattr(options, "classic", False))
    # A time that counts the rows is no identifier, and a derived number was made to be used.
    insisted = wanted | categories | {*column_names(table, getattr(options, "time", None))}
    derived = {step.name for step in table.derived}
    sources, kept, doubted, useless, refused = {}, [], [], {}, []
    for column in columns:
        name, kind = column.name, column.type.kind
        free = not textbook and name not in categories and is_free_text(table, column, judged)
        made = name in derived and kind == "number" and not np.isnan(column.values).all()
        why = None if name in insisted or made or free else reason_to_leave_out(column, judged, textbook)
        if why is None:
            sources[name] = _source(column, orders.get(name, ()), free or name in texts, judged, textbook)
            kept.append(column if len(rows) == len(table) else column.take(rows))
            if free and name not in insisted and target is not None:
                doubted.append(name)
        else:
            useless[name] = why
            # With indicators only, a column of so many levels cannot be kept.
            if textbook and kind == "category" and column.tally(judged)[1] > MOST_LEVELS:
                refused.append(name)

    def inputs() -> Inputs:
        used = [column for column in kept if column.name not in useless]
        read = Inputs.of([sources[column.name] for column in used], used, table.row_numbers[rows])
        return replace(read, studied=True)

    if doubted and target is not None:
        helps = helpful(inputs(), np.searchsorted(rows, judged), target, list(map([*sources].index, doubted)))
        verdict = _UNTRIED if len(judged) < FEWEST_ROWS else _UNHELPFUL
        useless |= {name: verdict for name, useful in zip(doubted, helps, strict=True) if not useful}
    if len(useless) == len(columns):
        raise _none_left(list(useless), refused)
    reasons = {name: unused[name] for name in table.names if name in unused and name not in targets} | useless
    notices = columns_left_out(useless, refused) + _texts_kept(
        [name for name in doubted if name not in useless]
    )
    left_out = [ColumnNote(name, None, (why,)) for name, why in reasons.items()]
    return Chosen(inputs(), left_out, notices)


def column_names(table: Table, given: Any) -> list[str]:
    """The table's own spelling of each name. A text is cut at its commas, unless it is one name."""
    items = [] if given is None else [str(item) for item in listed(given)]
    names = [name for item in items for name in ([item] if table.find(item) else words(item))]
    return list(dict.fromkeys(map(table.resolve, names)))


def declared_categories(table: Table, options: ColumnOptions) -> set[str]:
    return {*column_names(table, options.categorical), *level_orders(table, options.ordinal)}


def level_orders(table: Table, given: Any, categorical: Any = None) -> dict[str, tuple[Label, ...]]:
    """The orders of --ordinal, and those that the file declares for columns not under --categorical."""
    unordered = column_names(table, categorical)
    orders: dict[str, tuple[Label, ...]] = {
        name: one.order for name, one in table.cells.items() if one.order and name not in unordered
    }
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


def _source(column: Column, order: tuple[Label, ...], is_text: bool, rows: Rows, textbook: bool) -> Source:
    if order or is_text:
        return Source(column.name, column.type, order, "text" if is_text else "")
    if column.type.kind == "date" and not (textbook or names_a_birth(column.name)):
        return Source(column.name, with_zones(column, rows), (), "calendar")
    count = column.tally(rows)[1] if len(column.levels) > _MANY_LEVELS else 0
    if textbook and count > MOST_LEVELS:
        raise VoisinError(
            msg(
                'Column "{column}" has {count} levels, and the limit is {limit}. '
                "Merge its rare levels, or leave it out with --drop.",
                column=column.name,
                count=len(column.levels),
                limit=MOST_LEVELS,
            )
        )
    return Source(
        column.name, column.type, (), "many levels" if count > _MANY_LEVELS and not textbook else ""
    )


def readable(table: Table, name: str, read_as: ColumnType | None = None) -> Column | None:
    """A column that was left out may hold anything, and the notices about reading it are of no use."""
    try:
        return table.part(name, np.arange(len(table))).column(name, read_as)
    except VoisinError:
        return None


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


@dataclass(frozen=True, eq=False)
class Target:
    # Class numbers, or numbers.
    y: NDArray[Any]
    classes: tuple[Label, ...]


def read_target(table: Table, name: str, task: str | None) -> tuple[Column, list[Notice]]:
    """A column of type "category" for classification, and "number" for regression."""
    column = table.column(name, ColumnType("category") if task == "classification" else None)
    if np.isnan(column.values).all():
        raise VoisinError(msg('The target "{column}" has no value in any row.', column=name))
    if column.type.kind == "date":
        raise VoisinError(
            msg('The target "{column}" holds dates. Predict a duration or a class instead.', column=name)
        )
    if task == "regression" and column.type.kind == "category":
        return table.column(name, ColumnType("number")), []
    count = _class_count(column.values) if task is None and column.type.kind == "number" else None
    if count is None:
        return column, []
    guess = msg(
        'The target "{column}" has only {count} whole values, which are taken as classes. '
        "To predict it as a number, use --task regression.",
        column=name,
        count=count,
    )
    classes = table.column(name, ColumnType("category", missing_codes=column.type.missing_codes))
    return classes, [Notice("task-guessed", guess)] if count > 2 else []


def target_of(column: Column, rows: Rows) -> Target:
    values = column.values[rows]
    if differ_by_rounding(values.min(), values.max()):
        value = column.levels[int(values[0])] if column.levels else f"{values[0]:g}"
        raise VoisinError(
            msg(
                'The target "{column}" has a single class or value, "{value}", so there is nothing to learn.',
                column=column.name,
                value=str(value),
            )
        )
    if column.type.kind == "number":
        if np.abs(values).max() > LARGEST_VALUE:
            raise VoisinError(
                msg('The target "{column}" has values beyond 1e150. Use a larger unit.', column=column.name)
            )
        return Target(values, ())
    present, numbers = factorise(values.astype(np.intp))
    check_class_count(len(present))
    if len(present) == len(rows) > _FEW_VALUES:
        raise VoisinError(
            msg(
                'Every row has its own class of "{column}", so there is nothing to learn. '
                "Is it an identifier?",
                column=column.name,
            )
        )
    classes = [column.levels[code] for code in present]
    return reordered(numbers, classes, sorted_order(classes))


def in_order(target: Target, name: str, order: tuple[Label, ...], row_numbers: NDArray[np.int64]) -> Target:
    """The classes of an ordinal target, lowest first."""
    if not target.classes:
        return target
    column = Column(name, ColumnType("category"), target.y.astype(np.float64), target.classes)
    ranks = Source(name, column.type, order).ranks(column, row_numbers)
    return reordered(target.y, target.classes, target.y[np.unique(ranks, return_index=True)[1]])


def reordered(numbers: Rows, classes: Sequence[Label], order: Rows) -> Target:
    return Target(np.argsort(order)[numbers], tuple(classes[number] for number in order))


def reason_to_leave_out(column: Column, rows: Rows, textbook: bool = False) -> Message | None:
    """Judged on ``rows`` alone, which are positions in the file, ascending."""
    if column.type.kind == "category":
        filled, count = column.tally(rows)
        labels = count == filled >= max(_FEWEST_NAMES, len(rows) / 2)
        recurring = not textbook and filled - count >= max(_MANY_REPEATS, _SHARE_REPEATED * filled)
        if labels or (count > _FEW_LEVELS and 2 * count > filled and not recurring):
            return msg("identifier or free text")
        if textbook and count > MOST_LEVELS:
            return msg("more than {limit} levels", limit=MOST_LEVELS)
        return None if filled else _EMPTY
    values = column.values[rows]
    if np.isnan(values).all():
        return _EMPTY
    numbered = column.type.kind == "number" and _numbers_rows(column.name, values, rows)
    return msg("identifier") if numbered else None


def columns_left_out(useless: Mapping[str, Message], refused: Sequence[str] = ()) -> list[Notice]:
    """A notice for each reason, with the way to keep such a column unless it is empty or ``refused``."""
    alike: dict[tuple[str, bool], list[str]] = {}
    for name, reason in useless.items():
        alike.setdefault((reason.template, reason is not _EMPTY and name not in refused), []).append(name)
    notices = []
    for (_, can_stay), names in alike.items():
        count, values = len(names), {"reason": useless[names[0]], "names": names}
        if not can_stay:
            text = plural(
                "Column left out ({reason}): {names}.",
                "Columns left out ({reason}): {names}.",
                count,
                **values,
            )
        elif values["reason"] in (_UNHELPFUL, _UNTRIED):
            text = plural(
                "Column left out ({reason}): {names}. To keep it, name it in --text.",
                "Columns left out ({reason}): {names}. To keep one, name it in --text.",
                count,
                **values,
            )
        else:
            text = plural(
                "Column left out ({reason}): {names}. To keep it, list it in --columns with the others.",
                "Columns left out ({reason}): {names}. To keep one, list it in --columns with the others.",
                count,
                **values,
            )
        notices.append(Notice("column-left-out", text))
    return notices


def holds_serial_numbers(table: Table, name: str) -> bool:
    """Whether every row has a number of its own, such as 17 or T0017, as an export gives even to copies."""
    cells = table.cells[name]
    # The first cells spare a long column of names from being read.
    numbered = all(_SERIAL_NUMBER.fullmatch(str(cell).strip()) for cell in cells.listed(0, _FEW_ROWS))
    return numbered and len(cells.distinct()[0]) == len(cells)


def names_an_entity(name: str) -> bool:
    """Whether a column's name suggests that its values stand for people or things."""
    words = set(_words(name)) - _LABEL_WORDS
    return _named_as_identifier(name) or (len(words) == 1 and words <= _ENTITIES)


def names_a_time(name: str) -> bool:
    return any(word in name.casefold() for word in _TIME_WORDS)


def names_a_clock(name: str) -> bool:
    """Stricter, for a column of numbers: "yearly_revenue" and "hours per week" are quantities."""
    words = set(_words(name))
    return bool(words & {*_TIME_WORDS, "timestamp", "datetime"}) and not words & {"per", "par"}


def names_a_birth(name: str) -> bool:
    """A date of birth is an age. It does not say when the row was recorded."""
    return bool(_BIRTH_WORDS.intersection(_words(name))) or "birth" in name.casefold()


def is_free_text(table: Table, column: Column, rows: Rows) -> bool:
    """Whether its cells seldom repeat and have several words, and are not said to be people's names."""
    if column.type.kind != "category" or _named_as_identifier(column.name):
        return False
    filled, count = column.tally(rows)
    named = set(_words(column.name))
    varied = filled
    if _MANY_LEVELS < count <= filled / 2:
        counts = np.bincount(np.nan_to_num(column.values[rows] + 1).astype(np.intp))[1:]
        varied -= int((np.sort(counts)[-_STOCK_ANSWERS:] - 1).sum())
    if count <= max(_FEW_LEVELS, varied / 2) or (named & _NAME_WORDS and named <= _PERSON_WORDS):
        return False
    # From the cells, since a long column of identifiers is slow to sort into levels.
    sample = table.part(column.name, rows[:: 1 + varied // _CELLS_READ]).column(column.name, column.type)
    words = sum(len(_TEXT_WORD.findall(str(level))) for level in sample.levels)
    return words >= max(1, _FEWEST_WORDS * len(sample.levels))


def _texts_kept(names: list[str]) -> list[Notice]:
    text = plural(
        "The free text of {names} is used, since it helps on validation. To leave it out, use --drop.",
        "The free texts of {names} are used, since they help on validation. To leave one out, use --drop.",
        len(names),
        names=quoted(names),
    )
    return [Notice("text-used", text)] if names else []


def _none_left(useless: list[str], refused: list[str]) -> VoisinError:
    text = msg(
        "No column is left to learn from: {names} seemed to be empty, identifiers or free text. "
        "To use one all the same, name it in --columns.",
        names=abridge(useless),
    )
    if not useless:
        text = msg("No column is left to learn from. Check --columns, --drop and the file's delimiter.")
    elif refused == useless:
        text = msg(
            "No column is left to learn from: {names} had more than {limit} levels. Merge the rare ones.",
            names=abridge(useless),
            limit=MOST_LEVELS,
        )
    return VoisinError(text)


def _class_count(values: Floats) -> int | None:
    present = values[~np.isnan(values)]
    # A look at the first rows settles most numeric targets without a sort.
    if len(np.unique(present[:1000])) > _FEW_VALUES:
        return None
    distinct = np.unique(present)
    few = len(distinct) <= min(_FEW_VALUES, len(present) / 2) and (distinct == np.round(distinct)).all()
    return len(distinct) if few or len(distinct) <= 2 else None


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


def _named_as_identifier(name: str) -> bool:
    words = _words(name)
    return bool(_IDENTIFIER_WORDS.intersection(words[:1] + words[-1:]))


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name.replace("N°", "n°"))]

"""--derive and --relabel as steps that a model keeps, and repeats on new rows. No step learns from the rows.

The file's columns are relabelled first. Each expression then sees those, and the columns derived before it.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from voisin.errors import VoisinError, abridge, suggest
from voisin.locale import Message, msg, plural
from voisin.notices import Notice
from voisin.options import ColumnOptions, assignments, given_twice, listed, words
from voisin.recipe.derived.expression import Expression, no_such_level
from voisin.recipe.derived.operations import DATE, TEXT, Calculator, Value
from voisin.recipe.inputs import Floats, check_zones, local, with_zones
from voisin.recipe.report import ColumnNote
from voisin.recipe.state import expect
from voisin.table.cells import PolarsCells, Positions
from voisin.table.column import Column, ColumnType, Kind, Label, level_key, name_key, shown
from voisin.table.types.parsing import read_numeral

if TYPE_CHECKING:
    from voisin.table.table import Table

MOST_STEPS = 100
# The characters that all the expressions may write: so many, more for each row, and more for each one of the
# table's own that they read.
_TEXT_FREE, _TEXT_PER_ROW, _TEXT_PER_READ = 1_000_000, 500, 20

_CATEGORY = ColumnType("category")
_MICROSECONDS = 86_400e6


@dataclass(frozen=True)
class Derive:
    name: str
    expression: str
    # The columns that it reads, as they were typed in training.
    sources: tuple[tuple[str, ColumnType], ...]
    # Whether a remainder has the divisor's sign. In a file that does not say so, it has the dividend's.
    floored: bool = True

    @property
    def needs(self) -> list[str]:
        return [name for name, _ in self.sources]

    @property
    def note(self) -> Message:
        return msg("computed as {expression}", expression=shown(self.expression))

    def source(self, written: str) -> str:
        """Among its own, since a new table may have columns that would make the name ambiguous."""
        return written if written in self.needs else {name_key(n): n for n in self.needs}[name_key(written)]


@dataclass(frozen=True)
class Relabel:
    name: str
    # (old, new). Other labels stay, and an empty one is a missing cell.
    labels: tuple[tuple[str, str], ...]
    # As the column was read in training.
    type: ColumnType

    @property
    def needs(self) -> list[str]:
        return [self.name]

    @property
    def note(self) -> Message:
        pairs = (f"{shown(old)} = {shown(new)}" for old, new in self.labels)
        return msg("relabelled ({pairs})", pairs=abridge(pairs, 4))

    def key(self, label: Label) -> str:
        return str(label) if self.type.letter_case else level_key(label)


Derivation = Derive | Relabel


def derive(table: Table, options: ColumnOptions, *, whole: bool = True) -> Table:
    """The table with the options' columns and labels. Unless it is ``whole``, a level may be absent."""
    if options.derive is None and options.relabel is None:
        return table
    expressions, labels = _pairs(options.derive, "--derive"), _pairs(options.relabel, "--relabel")
    if len(expressions) + len(labels) > MOST_STEPS:
        raise VoisinError(msg("--derive and --relabel may be given {limit} times in all.", limit=MOST_STEPS))
    # The columns of the table are not all there yet, so these names cannot be looked up.
    declared = [
        name for given in (options.categorical, options.text) if given is not None for name in listed(given)
    ]
    declared += assignments(options.ordinal, "--ordinal")
    work = _Work(table, [name for item in declared for name in (item, *words(str(item)))], whole)
    labels = work.relabel_present(labels)
    for name, expression in expressions:
        if work.table.find(name):
            raise VoisinError(
                msg(
                    '--derive cannot make "{name}", which is already a column. Give it a new name, '
                    "and leave out the old one with --drop.",
                    name=name,
                )
            )
        work.compute(name, str(expression).strip())
        labels = work.relabel_present(labels)
    for name, _ in labels:
        work.table.resolve(name)
    return work.table


def repeat(steps: Sequence[Derivation], table: Table, names: Iterable[str]) -> Table:
    """Apply to other rows the steps that lead to these columns.

    A derived column that the table has is taken as it is only if its sources are not there.
    """
    work = _Work(table)
    for step in leading_to(steps, names):
        if step in work.table.derived or not all(map(work.table.find, step.needs)):
            continue
        if isinstance(step, Derive):
            work.compute(step.name, step.expression, step)
        else:
            work.relabel(step, work.table.column(step.name, step.type))
    return work.table


def typed_on(table: Table, training: Positions) -> Table:
    """Derived again, if the training rows alone show other missing-value codes than all the rows did."""
    made = {step.name for step in table.derived if isinstance(step, Derive)}

    def typed(name: str, kind: ColumnType) -> ColumnType:
        if kind.kind != "number" or name in made:
            return kind
        alone = table.part(name, np.arange(len(table)))
        return replace(kind, missing_codes=alone.columns([name], training=training)[0].type.missing_codes)

    steps = tuple(
        replace(step, sources=tuple((name, typed(name, kind)) for name, kind in step.sources))
        if isinstance(step, Derive)
        else step
        for step in table.derived
    )
    if steps == table.derived:
        return table
    kept = copy.copy(table)
    kept.derived = tuple(step for step in steps if step.name not in made)
    again, kept.derived = repeat(steps, kept, made), steps
    # A code that only held-out rows have stays missing there, as in any other column.
    before, after = ([one.cells[name].take(training).to_list() for name in made] for one in (table, again))
    return kept if before == after else again


def leading_to(steps: Sequence[Derivation], names: Iterable[str | None]) -> tuple[Derivation, ...]:
    wanted, kept = set(names), []
    for step in reversed(steps):
        if step.name in wanted:
            wanted.update(step.needs)
            kept.append(step)
    return tuple(reversed(kept))


def ancestors(steps: Sequence[Derivation], name: str) -> set[str]:
    """The columns from which this one is computed, in one step or in several."""
    return {source for step in leading_to(steps, [name]) for source in step.needs} - {name}


def sources_of(steps: Sequence[Derivation], names: Iterable[str]) -> list[str]:
    """The columns that a file needs, for these to be had."""
    found = dict.fromkeys(names)
    for step in reversed(steps):
        if isinstance(step, Derive) and step.name in found:
            found = dict.fromkeys(
                one for name in found for one in (step.needs if name == step.name else [name])
            )
    return list(found)


def tied_to(table: Table, target: str) -> dict[str, Message]:
    """The columns that would give the target away, each with the reason."""
    sources = ancestors(table.derived, target)
    reasons = dict.fromkeys(sources, msg("the target is computed from it"))
    reasons = dict.fromkeys(computed_from(table, sources), msg("shares a source with the target")) | reasons
    reasons |= dict.fromkeys(computed_from(table, [target]), msg("computed from the target"))
    return {name: reasons[name] for name in table.names if name in reasons and name != target}


def computed_from(table: Table, names: Collection[str]) -> set[str]:
    found = set(names)
    for step in table.derived:
        if found.intersection(step.needs):
            found.add(step.name)
    return found.difference(names)


def former_labels(table: Table, name: str, levels: Sequence[Label]) -> list[Label]:
    """The levels of a column, as they were before --relabel."""
    steps = [step for step in table.derived if isinstance(step, Relabel) and step.name == name]
    olds = {level_key(new): old for step in steps for old, new in reversed(step.labels)}
    return [olds.get(level_key(level), level) for level in levels]


def with_origins(table: Table, notes: Iterable[ColumnNote]) -> tuple[ColumnNote, ...]:
    """In the table's order. The note of a column that is used starts with how it was made."""
    named = {note.name: note for note in notes}
    for step in reversed(table.derived):
        if (note := named.get(step.name)) and note.used:
            named[step.name] = replace(note, steps=(step.note, *note.steps))
    return tuple(named[name] for name in table.names if name in named)


def restore_steps(state: Any) -> tuple[Derivation, ...]:
    """Each expression is tried on no rows, so that a file with a bad one does not open."""
    expect(isinstance(state, list) and len(state) <= MOST_STEPS, "the derived columns")
    return tuple(map(_restored, state))


def _restored(saved: dict[str, Any]) -> Derivation:
    name, part = saved["name"], "the derived columns"
    if "labels" in saved:
        labels, kind = tuple((old, new) for old, new in saved["labels"]), ColumnType(**saved["type"])
        expect(
            kind.kind == "category" and all(isinstance(text, str) for text in chain([name], *labels)), part
        )
        return Relabel(name, labels, kind)
    sources = {source: ColumnType(**kind) for source, kind in saved["sources"]}
    expect(all(isinstance(text, str) for text in (name, saved["expression"], *sources)), part)
    expect(all(kind.kind in get_args(Kind) for kind in sources.values()), part)
    step = Derive(name, saved["expression"], tuple(sources.items()), saved.get("floored") is True)
    empty = {source: Value(np.zeros(0), kind.kind) for source, kind in sources.items()}
    Expression(step.expression, lambda written: empty[step.source(written)], Calculator(_TEXT_FREE)).compute()
    return step


class _Work:
    """Applies steps to one table. Unless it is ``whole``, a level may be absent, or a column constant."""

    def __init__(self, table: Table, declared: Sequence[str] = (), whole: bool = False) -> None:
        self.table, self.declared, self.whole = table, declared, whole
        self.calculator = Calculator(_TEXT_FREE + _TEXT_PER_ROW * len(table))
        # The table's own columns whose text has not yet added to the allowance.
        self._unread = set(table.names)

    def compute(self, name: str, text: str, saved: Derive | None = None) -> None:
        """Without a ``saved`` step, the sources are found and typed now."""
        table, calculator, types = self.table, self.calculator, dict(saved.sources if saved else ())
        values: dict[str, Value] = {}

        def column(written: str) -> Value:
            source = saved.source(written) if saved else self._source(written)
            if source not in values:
                types[source] = types.get(source) or self._type(source)
                values[source] = self._value(source, types[source])
            return values[source]

        def about(text: Message) -> Message:
            return msg('Derived column "{name}": {text}', name=name, text=text)

        calculator.undefined, calculator.floored = False, saved is None or saved.floored
        try:
            expression = Expression(text, column, calculator)
            result = expression.compute()
            if not values:
                raise VoisinError(
                    msg("it uses no column. Single quotes are for texts, and double for names.")
                )
        except VoisinError as error:
            raise VoisinError(about(error.message)) from None
        cells = _cells(result)
        notices = _undefined(table, name, calculator.undefined & np.isnan(result.cells))
        if self.whole:
            constant = msg("it does not vary from row to row. Check the expression.")
            doubts = expression.doubts or [constant] * (cells.data.drop_nulls().n_unique() < 2)
            notices = [*(Notice("derived-doubtful", about(doubt)) for doubt in doubts), *notices]
        table.notices += [notice for notice in notices if notice not in table.notices]
        step = Derive(name, text, tuple(types.items()), calculator.floored)
        self.table = table.with_column(table.find(name) or name, cells, step)

    def relabel(self, step: Relabel, column: Column) -> None:
        new = {step.key(old): label for old, label in step.labels}
        labels = [new.get(step.key(level), str(level)) or None for level in column.levels]
        # Labels that are all numbers are then read as the file's own would be.
        numeric = all(map(read_numeral, filter(None, labels)))
        cells = _texts(column.values, labels, categorical=not numeric)
        order = (new.get(step.key(level), level) for level in self.table.cells[column.name].order)
        cells.order = tuple(level for level in dict.fromkeys(order) if level and not numeric)
        self._unread.discard(column.name)
        self.table = self.table.with_column(column.name, cells, step)

    def relabel_present(self, given: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
        """Relabel the columns that are there by now, and return the others."""
        for name, labels in (pair for pair in given if self.table.find(pair[0])):
            column = self.table.column(name, _CATEGORY)
            if any(isinstance(one, Relabel) and one.name == column.name for one in self.table.derived):
                raise given_twice(column.name)
            key = Relabel(column.name, (), column.type).key
            present, pairs = set(map(key, column.levels)), {}
            for old, new in _labels(name, labels, key, present):
                if key(old) in pairs:
                    raise VoisinError(msg('--relabel gives "{label}" two new labels. Keep one.', label=old))
                if self.whole and key(old) not in present:
                    text = no_such_level(column.name, old, column.levels)
                    raise VoisinError(msg("--relabel: {text}", text=text))
                pairs[key(old)] = old, new
            self.relabel(Relabel(column.name, tuple(pairs.values()), column.type), column)
        return [pair for pair in given if not self.table.find(pair[0])]

    def _source(self, written: str) -> str:
        if found := self.table.find(written):
            return found
        raise VoisinError(
            msg(
                'there is no column "{name}". {hint} '
                "A text goes in single quotes, and a name with spaces in double quotes.",
                name=written,
                hint=suggest(written, self.table.names),
            )
        )

    def _type(self, name: str) -> ColumnType:
        """A declared category of numbers, such as a class from 1 to 3, can still be counted with."""
        table = self.table
        if name not in map(table.find, self.declared):
            (column,) = table.columns([name], training=np.arange(len(table)))
            return with_zones(column, slice(None)) if column.type.kind == "date" else column.type
        column = table.column(name, _CATEGORY)
        numbers = all(type(level) in (int, float) for level in column.levels)
        return replace(column.type, kind="number") if numbers else column.type

    def _value(self, name: str, kind: ColumnType) -> Value:
        if kind.kind != "category":
            column = self.table.column(name, kind)
            check_zones(self.table, column, kind)
            column = local(column, kind)
            offsets = np.nan if column.offsets is None or kind.zones is None else column.offsets
            return Value(column.values, kind.kind, column=name, offsets=offsets)
        # Each cell as it was written: the spelling that a level takes depends on the other rows.
        column = self.table.column(name, replace(kind, letter_case="kept"))
        levels = tuple(map(str, column.levels))
        if column.name in self._unread:
            self._unread.remove(column.name)
            self.calculator.allowance += _TEXT_PER_READ * sum(map(len, levels))
        return Value(column.values, TEXT, levels, name, cased=bool(kind.letter_case))


def _cells(value: Value) -> PolarsCells:
    """Whole numbers are shown as such, and a condition as 0 or 1."""
    import polars as pl

    if value.kind == TEXT:
        return _texts(value.cells, value.levels)
    if value.kind == DATE:
        times = pl.Series(np.rint(value.cells * _MICROSECONDS).astype("M8[us]"))
        if np.isnan(value.offsets).all():
            return PolarsCells(times)
        # As text, since a column of polars has a single zone.
        zones, codes = np.unique(np.broadcast_to(value.offsets, len(times)), return_inverse=True)
        endings = pl.Series(list(map(_zone_text, zones.tolist()))).gather(codes)
        return PolarsCells(times.dt.to_string("%Y-%m-%d %H:%M:%S%.f") + endings)
    cells = pl.Series(value.cells, nan_to_null=True)
    fractional = (value.cells > np.floor(value.cells)) | (np.abs(value.cells) >= 2**53)
    return PolarsCells(cells if fractional.any() else cells.cast(pl.Int64))


def _zone_text(hours: float) -> str:
    if np.isnan(hours):
        return ""
    return "{}{:02}:{:02}".format("-" if hours < 0 else "+", *divmod(round(abs(hours) * 60), 60))


def _texts(codes: Floats, levels: Sequence[str | None], categorical: bool = True) -> PolarsCells:
    import polars as pl

    # Unlike an Enum, a Categorical is one type in every part of a long file.
    texts = pl.Series([*levels, None], dtype=pl.Categorical if categorical else pl.String)
    return PolarsCells(texts.gather(np.fmin(codes, len(levels)).astype(np.uint32)))


def _undefined(table: Table, name: str, rows: Any) -> list[Notice]:
    numbers = table.row_numbers[rows]
    text = plural(
        'Derived column "{column}": {n} row has no result, as in a division by 0, and its cell is missing '
        "(row {lines}).",
        'Derived column "{column}": {n} rows have no result, as in a division by 0, and their cells are '
        "missing (rows {lines}).",
        len(numbers),
        column=name,
        lines=abridge(map(str, numbers[:6]), 5),
    )
    return [Notice("derived-undefined", text)] if len(numbers) else []


def _pairs(given: Any, option: str) -> list[tuple[str, Any]]:
    """A dict, or texts that start with a column's name."""
    if given is None or isinstance(given, Mapping):
        return [(str(name), value) for name, value in (given or {}).items()]
    mark, pairs = "=" if option == "--derive" else ":", []
    for text in map(str, listed(given)):
        name, found, rest = text.partition(mark)
        # Without a name, "Age>=18" would derive "Age>".
        if not (found and name.strip() and rest.strip()) or name.endswith(("<", ">", "!")) or rest[0] == mark:
            raise _miswritten(option, text)
        pairs.append((name.strip().strip('"`'), rest))
    return pairs


def _miswritten(option: str, value: str) -> VoisinError:
    example = "total=A + B" if option == "--derive" else "Sex:0=male,1=female"
    return VoisinError(
        msg('{option} is "{value}". Write it as "{example}".', option=option, value=value, example=example)
    )


def _labels(name: str, given: Any, key: Callable[[str], str], present: set[str]) -> Iterator[tuple[str, str]]:
    """From a dict, or from OLD=NEW. A label may itself hold the sign, as <=50K does."""
    if isinstance(given, Mapping):
        yield from ((str(old), "" if new is None else str(new)) for old, new in given.items())
        return
    for item in map(str, words(given)):
        cuts = [(item[:at].strip(), item[at + 1 :].strip()) for at, sign in enumerate(item) if sign == "="]
        if not cuts:
            raise _miswritten("--relabel", f"{name}:{given}")
        yield next((cut for cut in cuts if key(cut[0]) in present), cuts[0])

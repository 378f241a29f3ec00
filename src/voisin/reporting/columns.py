"""What was done to each column. Columns that were treated alike share a line."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from voisin.document.blocks import Facts, Grid, joined
from voisin.document.text import shorten
from voisin.locale import Text, msg, plural, render
from voisin.recipe.account import ROLES, ColumnNote

_LINES_ON_SCREEN = 9
_NAMES_ON_SCREEN = 34
_LISTED_SINGLY = 15
_LINES_IN_REPORT = 300


def column_summary(notes: Sequence[ColumnNote]) -> Facts:
    """At most a few lines. Where the details differ too much for that, they are totalled."""
    groups = _grouped(notes, _treatment_key)
    if len(groups) <= _LINES_ON_SCREEN:
        return Facts([(_names(group), _line(group[0], _steps(group[0]))) for group in groups])
    groups = _grouped(notes, lambda note: note.role)
    return Facts([(_names(group), _line(group[0], _totals(group))) for group in groups])


def column_table(notes: Sequence[ColumnNote]) -> Grid:
    groups = [[note] for note in notes] if len(notes) <= _LISTED_SINGLY else _grouped(notes, _treatment_key)
    if len(groups) > _LINES_IN_REPORT:
        groups = _grouped(notes, lambda note: note.role)
    rows = [[", ".join(note.name for note in group), _role(group[0]), _totals(group)] for group in groups]
    return Grid([msg("Column"), msg("Read as"), msg("Treatment")], rows)


def _treatment_key(note: ColumnNote) -> Hashable:
    return note.role, render(note.steps)


def _grouped(notes: Sequence[ColumnNote], key: Callable[[ColumnNote], Hashable]) -> list[list[ColumnNote]]:
    groups: dict[Hashable, list[ColumnNote]] = {}
    for note in sorted(notes, key=lambda note: not note.used):
        groups.setdefault(key(note), []).append(note)
    return list(groups.values())


def _names(group: list[ColumnNote]) -> Text:
    names = ", ".join(note.name for note in group)
    if len(group) == 1 or len(names) <= _NAMES_ON_SCREEN:
        return shorten(names, _NAMES_ON_SCREEN)
    return msg(
        "{first} and {others}",
        first=shorten(group[0].name, _NAMES_ON_SCREEN - 10),
        others=plural("{n} other", "{n} others", len(group) - 1),
    )


def _role(note: ColumnNote) -> Text:
    return msg("left out") if note.role is None else ROLES[note.role]


def _line(note: ColumnNote, treatment: Text) -> Text:
    return msg("{name}: {value}", name=_role(note), value=treatment)


def _steps(note: ColumnNote) -> Text:
    return _in_turn(note.steps)


def _in_turn(steps: Sequence[Text]) -> Text:
    return steps[0] if len(steps) == 1 else msg("{first}; {then}", first=steps[0], then=_in_turn(steps[1:]))


def _totals(group: list[ColumnNote]) -> Text:
    if len({_treatment_key(note) for note in group}) == 1:
        return _steps(group[0])
    gaps = [note.missing for note in group if note.missing and note.used]
    last = list({render(note.steps[-1]): note.steps[-1] for note in group}.values())
    various = msg("coded in several ways") if group[0].used else joined(last, ", ")
    steps: list[Text] = [last[0] if len(last) == 1 else various]
    if gaps:
        cells = plural("{n} missing cell", "{n} missing cells", sum(gaps))
        steps.insert(0, plural("{cells} in {n} column", "{cells} in {n} columns", len(gaps), cells=cells))
    return msg("{steps} (details with --json)", steps=_in_turn(steps))

"""Shows what a Recipe does to each column and to some rows, and what it had to make up for new rows."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Document, Facts, Grid, joined
from voisin.document.display import Displayed
from voisin.document.text import shorten
from voisin.errors import VoisinError, abridge, suggest
from voisin.locale import Language, Message, Number, Text, msg, plural, render
from voisin.notices import Notice
from voisin.recipe.inputs import Floats, Inputs, Rows
from voisin.recipe.legend import Legend, level_text
from voisin.recipe.recipe import ENCODERS, Recipe

# The summary of the columns leaves most of a terminal's screen to the results.
_LINES_ON_SCREEN = 9
_NAMES_ON_SCREEN = 34
# A report gives each column a line up to the first number, and totals them by kind past the second.
_LISTED_SINGLY, _LINES_IN_REPORT = 15, 300
# More than a notice shows, and few enough that a long file cannot fill the memory with them.
_MOST_EXAMPLES = 100
# The columns, and the pairs of columns, that one notice names.
_MOST_NAMED, _MOST_PAIRS = 12, 4
# Of a prepared table.
_ROWS_SHOWN, _COLUMNS_SHOWN = 10, 12


@dataclass(frozen=True)
class ColumnNote:
    """What was done to one column. One that was left out has no role, and its reason as its one step."""

    name: str
    role: str | None
    steps: tuple[Message, ...]
    missing: int = 0

    @property
    def used(self) -> bool:
        return self.role is not None

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        steps = [render(step, lang) for step in self.steps]
        return {
            "name": self.name,
            "used": self.used,
            "role": self.role,
            "missing": self.missing,
            "steps": steps,
        }


@dataclass(frozen=True, eq=False, repr=False)
class PreparedRows(Displayed):
    """``np.asarray(rows)`` gives the matrix, ``rows["Age"]`` one column, and ``to_pandas()`` a frame."""

    columns: tuple[str, ...]
    values: Floats
    # Counted from 1, as in a file.
    row_numbers: NDArray[np.int64]
    # Such as the cells that were filled. They are shown under the table.
    notices: tuple[Notice, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype, copy=copy)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return self.values[key]
        if key not in self.columns:
            raise VoisinError(
                msg('There is no column "{name}". {hint}', name=key, hint=suggest(key, self.columns))
            )
        return self.values[:, self.columns.index(key)]

    def to_pandas(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.values, columns=list(self.columns))

    def document(self) -> Document:
        shown = self.values[:_ROWS_SHOWN, :_COLUMNS_SHOWN]
        rows = [
            [Number(number, "d"), *(level_text(None) if np.isnan(cell) else cell for cell in row)]
            for number, row in zip(self.row_numbers[:_ROWS_SHOWN].tolist(), shown, strict=True)
        ]
        size = {
            "rows": plural("{n} row", "{n} rows", len(self)),
            "columns": plural("{n} column", "{n} columns", len(self.columns)),
        }
        text = msg("{rows} and {columns}, as the model meets them.", **size)
        if shown.shape != self.shape:
            text = msg("{rows} and {columns}, as the model meets them. Only the first are shown.", **size)
        grid = Grid(["", *self.columns[:_COLUMNS_SHOWN]], rows)
        return Document(msg("The prepared table"), [text, grid, (notice.message for notice in self.notices)])


def column_notes(recipe: Recipe, inputs: Inputs, gaps: Rows | None = None) -> list[ColumnNote]:
    """``inputs`` are all the rows that the recipe met, unless ``gaps`` counts the missing cells."""
    notes, counts = [], (inputs.missing if gaps is None else gaps).tolist()
    for column, (encoder, missing) in enumerate(zip(recipe.encoders, counts, strict=True)):
        steps = [_treatment_of_missing(recipe, column, missing)] if missing else []
        notes.append(
            ColumnNote(encoder.source.name, encoder.source.kind, (*steps, *encoder.describe()), missing)
        )
    return notes


@dataclass
class _FoundRows:
    """How many rows, and the first of their numbers or of their levels."""

    count: int = 0
    examples: dict[str, None] = field(default_factory=dict)

    def add(self, count: int, examples: Iterable[object]) -> None:
        self.count += count
        self.examples |= dict.fromkeys(map(str, islice(examples, _MOST_EXAMPLES - len(self.examples))))


class Gaps:
    """Counts missing cells, unseen levels and outlying rows over any number of batches of new rows."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.missing = Counter[int]()
        self.unseen = defaultdict[int, _FoundRows](_FoundRows)
        self.far, self.far_columns = _FoundRows(), set[int]()
        # The rows that are within every range, but have two values that never come together in training.
        self.odd, self.odd_pairs = _FoundRows(), Counter[tuple[int, ...]]()

    @property
    def unseen_cells(self) -> dict[int, int]:
        return {column: tally.count for column, tally in sorted(self.unseen.items())}

    def add(self, inputs: Inputs) -> Gaps:
        for column in np.flatnonzero(inputs.missing).tolist():
            self.missing[column] += int(inputs.missing[column])
        for column in inputs.unordered:
            self._add_unseen_levels(inputs, column)
        self._add_far_rows(inputs)
        return self

    def absorb(self, other: Gaps) -> None:
        """Add the missing cells and unseen levels that another machine counted."""
        self.missing += other.missing
        for column, tally in other.unseen.items():
            self.unseen[column].add(tally.count, tally.examples)

    def missing_notices(self) -> list[Notice]:
        counts = dict(sorted(self.missing.items()))
        if len(counts) == 1:
            ((column, count),) = counts.items()
            treatment = _treatment_of_missing(self.recipe, column, count)
            text = msg('Column "{column}": {treatment}.', column=self._name(column), treatment=treatment)
        else:
            text = msg(
                "{count} columns have missing cells, which are treated as in training: {columns}.",
                count=len(counts),
                columns=abridge((f"{self._name(c)} ({count})" for c, count in counts.items()), _MOST_NAMED),
            )
            own = [count for column, count in counts.items() if self.recipe.filler_of(column) is not None]
            if own and self.recipe.filler is not None:
                how = self.recipe.filler.describe_missing(sum(own))
                text = msg("{notice} That includes {treatment}.", notice=text, treatment=how)
        return [Notice("missing-cells", text)] if counts else []

    def unseen_notices(self) -> list[Notice]:
        counts = self.unseen_cells
        if len(counts) == 1:
            ((column, count),) = counts.items()
            text = plural(
                'Column "{column}": {n} row has a level not seen in training ({levels}).',
                'Column "{column}": {n} rows have a level not seen in training ({levels}).',
                count,
                column=self._name(column),
                levels=abridge(self.unseen[column].examples),
            )
        else:
            examples = {c: ", ".join(map(str, abridge(self.unseen[c].examples, 3))) for c in counts}
            text = msg(
                "{cells} cells in {count} columns have a level not seen in training: {columns}.",
                cells=sum(counts.values()),
                count=len(counts),
                columns=abridge((f"{self._name(c)} ({examples[c]})" for c in counts), _MOST_NAMED),
            )
        return [Notice("unseen-level", text)] if counts else []

    def far_notices(self) -> list[Notice]:
        far = plural(
            "{n} row is far from all the training rows, in {columns} (row {rows}). "
            "Check its units, and do not rely on its prediction.",
            "{n} rows are far from all the training rows, in {columns} (rows {rows}). "
            "Check their units, and do not rely on their predictions.",
            self.far.count,
            columns=abridge(map(self._name, sorted(self.far_columns))),
            rows=abridge(self.far.examples, 8),
        )
        pairs = sorted(self.odd_pairs, key=lambda pair: (-self.odd_pairs[pair], pair))
        named = [msg("{first} with {second}", first=self._name(a), second=self._name(b)) for a, b in pairs]
        odd = plural(
            "{n} row combines values that never come together in the training rows: {pairs} (row {rows}). "
            "Check it, and do not rely on its prediction.",
            "{n} rows combine values that never come together in the training rows: {pairs} (rows {rows}). "
            "Check them, and do not rely on their predictions.",
            self.odd.count,
            pairs=abridge(named, _MOST_PAIRS),
            rows=abridge(self.odd.examples, 8),
        )
        return [Notice("far-rows", text) for text in (far, odd) if text.values["n"]]

    def notices(self) -> list[Notice]:
        return self.missing_notices() + self.unseen_notices() + self.far_notices()

    def _name(self, column: int) -> str:
        return self.recipe.sources[column].name

    def _add_unseen_levels(self, inputs: Inputs, column: int) -> None:
        levels = inputs.levels[column]
        if new := self.recipe.encoders[column].unseen(levels):
            counts = np.bincount(inputs.codes(column, np.arange(len(inputs))), minlength=len(levels))[new]
            if counts.any():
                self.unseen[column].add(int(counts.sum()), (levels[i] for i in compress(new, counts)))

    def _add_far_rows(self, inputs: Inputs) -> None:
        low, high = self.recipe.usual_ranges
        far = (inputs.values < low) | (inputs.values > high)
        if far.any():
            rows = inputs.row_numbers[far.any(axis=1)]
            self.far.add(len(rows), rows)
            self.far_columns.update(np.flatnonzero(far.any(axis=0)).tolist())
        if (known := self.recipe.combinations) is not None and (odd := known.find(inputs)).any():
            odd &= ~far.any(axis=1)
            rows = inputs.row_numbers[odd.any(axis=0)]
            self.odd.add(len(rows), rows)
            pairs = map(tuple, known.columns[known.pairs].tolist())
            self.odd_pairs += Counter(dict(zip(pairs, odd.sum(axis=1).tolist(), strict=True)))


def trend_note(legend: Legend) -> list[Message]:
    """One sentence if the matrix has a trend, and else none."""
    names = {feature.source for feature in legend.features if feature.is_trend}
    return [
        msg(
            "{name} is not in the table: it is a linear prediction of the target from all the columns, "
            "which brings together rows whose targets should be alike.",
            name=name,
        )
        for name in names
    ]


def column_summary(notes: Sequence[ColumnNote]) -> Facts:
    """At most a few lines. Where the details differ too much for that, they are totalled."""
    groups = _grouped(notes, _treatment_key)
    if len(groups) > _LINES_ON_SCREEN:
        groups = _grouped(notes, lambda note: note.role)
    return Facts(
        [(_names(one), msg("{name}: {value}", name=_role(one), value=_totals(one))) for one in groups]
    )


def column_table(notes: Sequence[ColumnNote]) -> Grid:
    groups = [[note] for note in notes] if len(notes) <= _LISTED_SINGLY else _grouped(notes, _treatment_key)
    if len(groups) > _LINES_IN_REPORT:
        groups = _grouped(notes, lambda note: note.role)
    rows = [[", ".join(note.name for note in group), _role(group), _totals(group)] for group in groups]
    return Grid([msg("Column"), msg("Read as"), msg("Treatment")], rows)


def _treatment_of_missing(recipe: Recipe, column: int, count: int) -> Message:
    encoder, filler = recipe.encoders[column], recipe.filler_of(column)
    if filler is not None:
        return filler.describe_missing(count)
    if encoder.coding.fill:
        return encoder.describe_missing(count)
    return plural("{n} missing cell kept as missing", "{n} missing cells kept as missing", count)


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


def _role(group: list[ColumnNote]) -> Text:
    """In French it is an adjective, which agrees with the columns of the group."""
    role = group[0].role
    title = plural("left out", "left out", 1) if role is None else ENCODERS[role].title
    return replace(title, values={"n": len(group)})


def _in_turn(steps: Sequence[Text]) -> Text:
    return steps[0] if len(steps) == 1 else msg("{first}; {then}", first=steps[0], then=_in_turn(steps[1:]))


def _totals(group: list[ColumnNote]) -> Text:
    if len({_treatment_key(note) for note in group}) == 1:
        return _in_turn(group[0].steps)
    gaps = [note.missing for note in group if note.missing and note.used]
    last = list({render(note.steps[-1]): note.steps[-1] for note in group}.values())
    various = msg("coded in several ways") if group[0].used else joined(last, ", ")
    steps: list[Text] = [last[0] if len(last) == 1 else various]
    if gaps:
        cells = plural("{n} missing cell", "{n} missing cells", sum(gaps))
        steps.insert(0, plural("{cells} in {n} column", "{cells} in {n} columns", len(gaps), cells=cells))
    return msg("{steps} (details with --json)", steps=_in_turn(steps))

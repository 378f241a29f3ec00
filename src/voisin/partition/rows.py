"""The prepared rows of a partition, and the classes that are given to them or found."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from voisin import parallel
from voisin.errors import VoisinError
from voisin.locale import Language, msg, plural
from voisin.metrics.inertia import Inertia, Moments
from voisin.metrics.kernels.sums import Counts, Floats
from voisin.notices import Notice
from voisin.options import assignments, words
from voisin.partition.clustering import k_means
from voisin.partition.kernels.distances import Classes, Cloud, Silhouette, silhouettes
from voisin.partition.options import PartitionOptions
from voisin.partition.profiles import Profile, cross_table, profiles, traits
from voisin.recipe.category import MOST_LEVELS
from voisin.recipe.columns import choose_columns, column_names, complete_rows, rows_left_out
from voisin.recipe.inputs import Inputs, Rows, Source
from voisin.recipe.legend import Coding
from voisin.recipe.recipe import Plan, Recipe
from voisin.recipe.report import ColumnNote, column_notes
from voisin.table.column import Column, ColumnType, Label
from voisin.table.labels import Codes, factorise

if TYPE_CHECKING:
    from voisin.partition.clustering import Hierarchy
    from voisin.table.table import Table


MOST_COMPARED = 10
# The column that gave the classes, if any; the classes; and the position of each row among them.
Division = tuple[str | None, tuple[Any, ...], Codes]

# Kaufman and Rousseeuw's bound for "no substantial structure".
_WEAK_SILHOUETTE = 0.25
_TINY_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Partition:
    # The column that gave the classes, or None if a method found them.
    by: str | None
    codes: Codes
    # Of the prepared matrix.
    inertia: Inertia
    silhouette: Silhouette
    # The same rows, in the user's units.
    inputs: Inputs

    def __repr__(self) -> str:
        return f"Partition({self.scores()})"

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.inertia.classes

    @cached_property
    def profiles(self) -> list[Profile]:
        """One for each column used."""
        return profiles(self.inputs, self.codes, len(self.classes))

    def scores(self) -> dict[str, Any]:
        named = {"by": self.by, "clusters": len(self.classes)}
        return named | self.inertia.figures() | {"silhouette": self.silhouette.mean}

    def to_dict(self, lang: Language = "en") -> dict[str, Any]:
        measured = self.inertia.to_dict(lang)
        for code, record in enumerate(measured["classes"]):
            width = float(self.silhouette.by_class[code])
            record["silhouette"] = None if np.isnan(width) else width
            record["profile"] = {profile.name: profile.summary(code, lang) for profile in self.profiles}
            record["set_apart_by"] = [trait.to_dict(lang) for trait in traits(self.profiles, code)]
        details = {"silhouette_rows": self.silhouette.n, "classes": measured["classes"]}
        return self.scores() | details | {"columns": measured["columns"]}


@dataclass(frozen=True, eq=False)
class Agreement:
    first: Partition
    second: Partition

    def __repr__(self) -> str:
        return f"Agreement({self.first.by!r}, {self.second.by!r}, adjusted_rand={self.adjusted_rand})"

    @cached_property
    def table(self) -> Counts:
        """The rows in each class of the first (down) and of the second (across)."""
        return cross_table(
            self.first.codes, len(self.first.classes), self.second.codes, len(self.second.classes)
        )

    @property
    def adjusted_rand(self) -> float | None:
        """1 for the same classes under any names, and 0 on average for unrelated ones."""
        table = self.table
        both, first, second, every = map(_pairs, (table, table.sum(axis=1), table.sum(axis=0), table.sum()))
        room = every * (first + second) - 2 * first * second
        return 2 * (every * both - first * second) / room if room else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "first": self.first.by,
            "second": self.second.by,
            "adjusted_rand": self.adjusted_rand,
            "first_classes": list(self.first.classes),
            "second_classes": list(self.second.classes),
            "cross_table": self.table.tolist(),
        }


def _pairs(counts: Counts) -> int:
    """A Python integer, since the products of these overflow 64 bits."""
    return int((counts * (counts - 1) // 2).sum())


@dataclass(frozen=True, eq=False)
class Prepared:
    """The rows that have a class in every ``by`` column, so that all partitions divide the same rows."""

    # Their positions in the table.
    rows: Rows
    inputs: Inputs
    recipe: Recipe
    X: Floats
    given: list[Division]
    # Every other column, in the table's order.
    columns: tuple[ColumnNote, ...]
    notices: list[Notice]

    def inertia(self, classes: tuple[Any, ...], codes: Codes) -> Inertia:
        names = [feature.name for feature in self.recipe.features]
        return Inertia.of(Moments.of(self.X, codes, len(classes)), classes, names)

    def measure(self, divisions: Sequence[Division], seed: int) -> list[Partition]:
        widths = silhouettes(self.X, [codes for _, _, codes in divisions], seed) if divisions else []
        inertias = parallel.run(lambda division: self.inertia(*division[1:]), divisions)
        return [
            Partition(by, codes, inertia, silhouette, self.inputs)
            for (by, _, codes), inertia, silhouette in zip(divisions, inertias, widths, strict=True)
        ]


def prepare(table: Table, options: PartitionOptions) -> Prepared:
    dividers = _dividers(table, options)
    kept, notices = np.ones(len(table), bool), []
    for column in dividers:
        notices += rows_left_out(table, column.name, kept & np.isnan(column.values))
        kept &= ~np.isnan(column.values)
    rows, dropped = complete_rows(table, options, kept)
    given = [_division(column, rows) for column in dividers]
    chosen = choose_columns(table, options, {column.name: None for column in dividers}, rows, judged=rows)
    inputs = chosen.inputs
    recipe = Plan.of(Coding(), {"scale": options.scale}).learn(inputs, np.arange(len(rows)), final=False)
    notes = {note.name: note for note in column_notes(recipe, inputs) + chosen.left_out}
    notices += [*dropped, *chosen.notices]
    columns = tuple(notes[name] for name in table.names if name in notes)
    return Prepared(rows, inputs, recipe, recipe.matrix(inputs), given, columns, notices)


def plotted_columns(table: Table, inputs: Inputs, given: Any) -> tuple[int, ...]:
    """The two inputs of the scatter plot. With none, it shows the principal components."""
    numeric = {source.name: column for column, source in enumerate(inputs.sources) if source.has_order}
    if given is None:
        return (0, 1) if len(numeric) == len(inputs.sources) == 2 else ()
    names = column_names(table, given)
    if len(names) != 2:
        raise VoisinError(msg("--plot takes two different columns, as in --plot A,B."))
    for name in names:
        if name not in numeric:
            raise VoisinError(
                msg(
                    '"{column}" cannot be plotted. Give --plot two of the numeric columns that are used.',
                    column=name,
                )
            )
    return tuple(numeric[name] for name in names)


def _dividers(table: Table, options: PartitionOptions) -> list[Column]:
    if getattr(options.by, "shape", None) == (len(table),):
        raise VoisinError(msg("by takes column names. Add these labels to the table, or use vs.inertia."))
    names = column_names(table, options.by)
    if not names and options.clusters is None:
        raise VoisinError(
            msg("Give --by COLUMN to measure the classes of a column, or --clusters 2:10 to find classes.")
        )
    if len(names) > MOST_COMPARED:
        raise VoisinError(
            msg(
                "--by names {count} columns, and the limit is {limit}.", count=len(names), limit=MOST_COMPARED
            )
        )
    orders = {table.resolve(name): order for name, order in assignments(options.ordinal, "--ordinal").items()}
    return [_divider(table, name, tuple(words(orders.get(name, ())))) for name in names]


def _divider(table: Table, name: str, order: tuple[Label, ...]) -> Column:
    column = table.column(name, ColumnType("category"))
    if not column.levels:
        raise VoisinError(msg('"{column}" is empty. Give --by another column.', column=name))
    ranked = Inputs.of([Source(name, column.type, order)], [column], table.row_numbers)
    return Column(name, column.type, ranked.values[:, 0], ranked.levels[0])


def _division(column: Column, rows: Rows) -> Division:
    present, codes = factorise(column.values[rows].astype(np.intp))
    if len(present) == 1:
        raise VoisinError(
            msg(
                '"{column}" is "{value}" in every row that is used, so it makes no classes. '
                "Give --by another column.",
                column=column.name,
                value=str(column.levels[present[0]]),
            )
        )
    if len(present) == len(rows) or len(present) > MOST_LEVELS:
        raise VoisinError(
            msg(
                '"{column}" has {count} different values in {rows} rows. '
                "Give --by a column whose values repeat, and that has {limit} of them at most.",
                column=column.name,
                count=len(present),
                rows=len(rows),
                limit=MOST_LEVELS,
            )
        )
    return column.name, tuple(column.levels[level] for level in present), codes


@dataclass(frozen=True, eq=False)
class Found:
    # By number of classes, ascending.
    candidates: dict[int, Partition]
    suggested: int
    # Of Ward's method.
    hierarchy: Hierarchy | None
    notices: list[Notice]


def find(prepared: Prepared, options: PartitionOptions) -> Found:
    centre = prepared.inertia((1,), np.zeros(len(prepared.X), np.intp)).centre
    cloud = Cloud(prepared.X - centre, options.seed)
    # With a class for each row, there is nothing left to measure.
    most = min(len(cloud.distinct), len(cloud.X) - 1)
    asked = options.counts()
    counts = [count for count in asked if count <= most]
    if not counts:
        raise VoisinError(
            msg(
                "The smallest --clusters is {asked}, but the rows allow {most} at most: "
                "there are too few, or too many are equal. Ask for fewer classes.",
                asked=asked[0],
                most=most,
            )
        )
    hierarchy, divisions = _divide(cloud, counts, options.method)
    numbered = [(None, tuple(range(1, int(codes.max()) + 2)), codes) for codes in divisions]
    measured = prepared.measure(numbered, options.seed)
    candidates = {len(partition.classes): partition for partition in measured}
    widths = {count: partition.silhouette.mean for count, partition in candidates.items()}
    suggested = max(widths, key=lambda count: -1.0 if (width := widths[count]) is None else width)
    notices = [*_shortcuts(asked, candidates, hierarchy), *_doubts(candidates, suggested, most)]
    return Found(candidates, suggested, hierarchy, notices)


def _divide(cloud: Cloud, counts: Sequence[int], method: str) -> tuple[Hierarchy | None, list[Classes]]:
    if method == "ward":
        # SciPy's clustering is slow to import.
        from voisin.partition.clustering import ward

        hierarchy = ward(cloud)
        return hierarchy, [hierarchy.cut(count) for count in counts]
    return None, k_means(cloud, counts)


def _shortcuts(
    asked: list[int], candidates: dict[int, Partition], tree: Hierarchy | None
) -> Iterator[Notice]:
    if skipped := [count for count in asked if count not in candidates]:
        text = msg(
            "The rows are too few or too alike to make {count} classes, so the range is cut.",
            count=skipped[0],
        )
        yield Notice("clusters-cut", text)
    if tree is not None and tree.condensed:
        text = msg(
            "The {rows} rows were first gathered into {count} micro-clusters, which Ward's method then "
            "merged. Inertia is measured on all the rows.",
            rows=len(tree.leaves),
            count=len(tree.linkage) + 1,
        )
        yield Notice("micro-clusters", text)


def _doubts(candidates: dict[int, Partition], suggested: int, most: int) -> Iterator[Notice]:
    inertia, width = candidates[suggested].inertia, candidates[suggested].silhouette.mean
    if width is not None and width <= _WEAK_SILHOUETTE:
        text = msg(
            "The silhouette is only {width:.2f}: the classes overlap, and may be slices of one cloud of rows "
            "rather than natural groups.",
            width=width,
        )
        yield Notice("weak-classes", text)
    if inertia.counts[-1] < _TINY_SHARE * inertia.n and inertia.counts[-1] * suggested < inertia.n / 10:
        text = plural(
            "Class {label} has only {n} row. If it is an outlier, try --scale rank.",
            "Class {label} has only {n} rows. If they are outliers, try --scale rank.",
            int(inertia.counts[-1]),
            label=suggested,
        )
        yield Notice("tiny-class", text)
    if len(candidates) > 1 and suggested == max(candidates) < most:
        text = msg(
            "The best number of classes, {count}, is the largest that was tried. A larger one may be better.",
            count=suggested,
        )
        yield Notice("clusters-at-edge", text)

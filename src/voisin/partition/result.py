"""The result of ``partition``: classes that were given or found, and the profile of each class."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin import __version__, parallel
from voisin.document.display import Displayed, written_by
from voisin.document.sections import command_line
from voisin.locale import Language, Text, render
from voisin.metrics.inertia import Inertia
from voisin.metrics.kernels import Moments
from voisin.metrics.outcome import Counts, Floats, cross_table, or_none
from voisin.notices import Notice
from voisin.partition.clustering import Hierarchy, Silhouette
from voisin.partition.options import PartitionOptions
from voisin.recipe.inputs import Inputs, Rows, Source
from voisin.recipe.legend import level_text
from voisin.recipe.recipe import Recipe
from voisin.recipe.report import ColumnNote
from voisin.table.column import date_text
from voisin.table.labels import Codes
from voisin.table.table import Table

# A column sets a class apart if chance hardly explains the gap, and if the gap is also large enough to
# matter: in a long table, any gap passes the first test.
_LEAST_TEST_VALUE = 2.0
_LEAST_GAP = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Partitioning(Displayed):
    table: Table
    options: PartitionOptions
    prepared: Prepared
    # The suggested partition if classes were sought, then those of ``by``. The first is the main one.
    partitions: tuple[Partition, ...]
    # Every partition found, by its number of classes, ascending.
    candidates: dict[int, Partition]
    # Of Ward's method.
    hierarchy: Hierarchy | None
    # The two inputs of the scatter plot, or none for the principal components.
    plotted: tuple[int, ...]
    notices: list[Notice]

    @property
    def inertia(self) -> Inertia:
        """Of the main partition, on the prepared columns."""
        return self.partitions[0].inertia

    @property
    def total(self) -> float:
        return self.inertia.total

    @property
    def within(self) -> float:
        return self.inertia.within

    @property
    def between(self) -> float:
        return self.inertia.between

    @property
    def explained(self) -> float | None:
        return self.inertia.explained

    @property
    def silhouette(self) -> float | None:
        return self.partitions[0].silhouette.mean

    @property
    def suggested(self) -> int | None:
        """The number of classes with the highest silhouette."""
        return len(self.inertia.classes) if self.candidates else None

    @property
    def scores(self) -> list[dict[str, Any]]:
        """A record for each number of classes, then each ``by`` column: ready for ``pandas.DataFrame``."""
        given = [partition for partition in self.partitions if partition.by is not None]
        return [partition.scores() for partition in (*self.candidates.values(), *given)]

    @cached_property
    def comparisons(self) -> list[Agreement]:
        return [Agreement(*pair) for pair in itertools.combinations(self.partitions, 2)]

    @property
    def labels(self) -> NDArray[Any]:
        """The class of each row of the table in the main partition."""
        return self.labels_of(self.partitions[0])

    def labels_of(self, partition: Partition) -> NDArray[Any]:
        """One class for each row of the table, and None for a row that was left out."""
        labels = np.array(partition.classes)[partition.codes]
        if len(labels) == len(self.table):
            return labels
        padded = np.full(len(self.table), None)
        padded[self.prepared.rows] = labels
        return padded

    @property
    def command(self) -> str | None:
        """The command that repeats this result, if one can."""
        return None if self.options.labels() else command_line("partition", self.table, self.options)

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        """What ``--json`` prints."""
        return self.partitions[0].scores() | {
            "method": self.options.method if self.candidates else None,
            "suggested": self.suggested,
            "scale": self.options.scale,
            "scores": self.scores,
            "partitions": [partition.to_dict(lang) for partition in self.partitions],
            "comparisons": [agreement.to_dict() for agreement in self.comparisons],
            "columns": [note.to_dict(lang) for note in self.prepared.columns],
            "notices": [notice.to_dict(lang) for notice in self.notices],
            "seed": self.options.seed,
            "version": __version__,
        }

    document = written_by("voisin.partition.report:summarise")
    full_document = written_by("voisin.partition.report:compose")


@dataclass(frozen=True, eq=False)
class Prepared:
    """The rows that have a class in every ``by`` column, so that all partitions divide the same rows."""

    # Their positions in the table.
    rows: Rows
    inputs: Inputs
    recipe: Recipe
    X: Floats
    # Every other column, in the table's order.
    columns: tuple[ColumnNote, ...]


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

        def profile(column: int) -> Profile:
            measure = _means if self.inputs.sources[column].has_order else _shares
            return measure(self.inputs, column, self.codes, len(self.classes))

        return parallel.run(profile, range(len(self.inputs.sources)))

    def traits(self, code: int) -> list[Trait]:
        """What sets one class apart, strongest first."""
        found = filter(None, (Trait.of(profile, code) for profile in self.profiles))
        return sorted(found, key=lambda trait: -abs(trait.test_value))

    def scores(self) -> dict[str, Any]:
        named = {"by": self.by, "clusters": len(self.classes)}
        return named | self.inertia.figures() | {"silhouette": self.silhouette.mean}

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        measured = self.inertia.to_dict(lang)
        for code, record in enumerate(measured["classes"]):
            record["silhouette"] = or_none(self.silhouette.by_class[code])
            record["profile"] = {profile.name: profile.summary(code) for profile in self.profiles}
            record["set_apart_by"] = [trait.to_dict() for trait in self.traits(code)]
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
        first, second = self.first, self.second
        return cross_table(first.codes, len(first.classes), second.codes, len(second.classes))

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


@dataclass(frozen=True, eq=False)
class Profile:
    """One column by class, in the user's units, and with no filled value.

    Arrays have a line for each class, then one for all the rows. A number, date or ordinal has one
    measure, its mean. A category has one for each level: its share.
    """

    source: Source
    # Those that have a share, with that of the missing cells last. Empty if the measure is a mean.
    levels: tuple[Text, ...]
    # The cells that are not missing.
    counts: Counts
    means: Floats
    # By measure, over all the rows, with n in the denominator.
    deviations: Floats

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def explained(self) -> float:
        """The share of the column's variance that lies between the classes. NaN for a constant column."""
        largest = self.deviations.max()
        if not largest:
            return np.nan
        gaps = np.nan_to_num((self.means[:-1] - self.means[-1]) / largest)
        between = (self.counts[:-1] * (gaps**2).sum(axis=1)).sum() / self.counts[-1]
        return float(between / ((self.deviations / largest) ** 2).sum())

    def summary(self, code: int) -> Any:
        if self.levels:
            shares = self.means[code].tolist()
            return {
                render(level, "en"): share for level, share in zip(self.levels, shares, strict=True) if share
            }
        return self.value(self.means[code, 0])

    def value(self, mean: float) -> float | str | None:
        """A mean as a JSON value."""
        if np.isnan(mean):
            return None
        return date_text(mean) if self.source.holds_dates else float(self.counted(mean))

    def counted(self, means: Any) -> Any:
        """The levels of an ordinal are shown as 1, 2, 3, and held as 0, 1, 2."""
        return means + bool(self.source.order)


@dataclass(frozen=True, eq=False)
class Trait:
    """One measure that sets one class apart."""

    profile: Profile
    code: int
    measure: int
    # From the mean of the other rows to that of the class, in standard deviations.
    gap: float
    # Lebart's test value: the gap to the overall mean, in standard errors of a class drawn at random.
    test_value: float

    @classmethod
    def of(cls, profile: Profile, code: int) -> Trait | None:
        """None if the column does not set the class apart. A category does so by its most typical level."""
        inside, everyone = int(profile.counts[code]), int(profile.counts[-1])
        if not 0 < inside < everyone:
            return None
        deviations = np.where(profile.deviations, profile.deviations, np.inf)
        gaps = (profile.means[code] - profile.means[-1]) / deviations
        measure = int(gaps.argmax())
        gap = float(gaps[measure]) * everyone / (everyone - inside)
        test_value = float(gaps[measure]) * (inside * (everyone - 1) / (everyone - inside)) ** 0.5
        clear = abs(gap) >= _LEAST_GAP and abs(test_value) >= _LEAST_TEST_VALUE
        return cls(profile, code, measure, gap, test_value) if clear else None

    @property
    def means(self) -> Floats:
        """In the class, and overall."""
        return self.profile.means[[self.code, -1], self.measure]

    def to_dict(self) -> dict[str, Any]:
        profile = self.profile
        inside, overall = map(profile.value, self.means)
        return {
            "column": profile.name,
            "level": render(profile.levels[self.measure], "en") if profile.levels else None,
            "in_class": inside,
            "overall": overall,
            "gap": self.gap,
            "test_value": self.test_value,
        }


def _means(inputs: Inputs, column: int, codes: Codes, n_classes: int) -> Profile:
    source, values = inputs.sources[column], inputs.values[:, column].copy()
    if inputs.missing[column]:
        codes = np.where(np.isnan(values), -1, codes)
    # A power of two changes no digit, and keeps the squares of any values in range.
    exponent = np.frexp(np.fmax.reduce(np.abs(values), initial=0.0))[1]
    moments = Moments.of(np.ldexp(values, -exponent)[:, np.newaxis], codes, n_classes)
    means = np.where(moments.counts[:, np.newaxis], np.ldexp(moments.centres, exponent), np.nan)
    deviations = np.ldexp(np.sqrt(moments.squares[-1] / max(moments.counts[-1], 1)), exponent)
    return Profile(source, (), moments.counts, means, deviations)


def _shares(inputs: Inputs, column: int, codes: Codes, n_classes: int) -> Profile:
    levels = (*inputs.levels[column], None)
    table = cross_table(codes, n_classes, inputs.codes(column, np.arange(len(inputs))), len(levels))
    table = np.vstack([table, table.sum(axis=0)])
    seen, counts = np.flatnonzero(table[-1]), table.sum(axis=1)
    shares = table[:, seen] / counts[:, np.newaxis]
    names = tuple(level_text(levels[level]) for level in seen)
    deviations = np.sqrt(shares[-1] * (1 - shares[-1]))
    return Profile(inputs.sources[column], names, counts, shares, deviations)


def _pairs(counts: Counts) -> int:
    """A Python integer, since the products of these overflow 64 bits."""
    return int((counts * (counts - 1) // 2).sum())

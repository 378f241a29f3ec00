"""The result of ``partition``: classes that were given, classes that were found, or both."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin import __version__
from voisin.document.display import Displayed, written_by
from voisin.document.sections import command_line
from voisin.locale import Language
from voisin.metrics.inertia import Inertia
from voisin.notices import Notice
from voisin.partition.options import PartitionOptions
from voisin.partition.rows import Agreement, Found, Partition, Prepared

if TYPE_CHECKING:
    from voisin.table.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Partitioning(Displayed):
    table: Table
    options: PartitionOptions
    prepared: Prepared
    # The suggested partition if classes were sought, then those of ``by``. The first is the main one.
    partitions: tuple[Partition, ...]
    found: Found | None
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
        return None if self.found is None else self.found.suggested

    @property
    def candidates(self) -> dict[int, Partition]:
        """Every partition found, by its number of classes."""
        return {} if self.found is None else self.found.candidates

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
        return command_line("partition", self.table, self.options)

    def to_dict(self, lang: Language = "en") -> dict[str, Any]:
        """What ``--json`` prints."""
        return self.partitions[0].scores() | {
            "method": None if self.found is None else self.options.method,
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

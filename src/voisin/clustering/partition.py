"""One division of a table's rows into classes, with its measures; and how far two divisions agree."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from voisin.clustering.inertia import Inertia
from voisin.clustering.ledger import Counts
from voisin.clustering.profiles import Profile, cross_table, profiles, traits
from voisin.clustering.silhouette import Silhouette
from voisin.locale import Language
from voisin.metrics.numbering import Codes
from voisin.recipe.inputs import Inputs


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

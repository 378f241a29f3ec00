"""The options of a partition, under the names that the command gives them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from voisin.errors import VoisinError, check_choice
from voisin.locale import msg
from voisin.options import ColumnOptions, check_seed, grid_values, listed, option

MOST_CLASSES = 100

_Method = Literal["kmeans", "ward"]
_Scale = Literal["standard", "range", "rank", "none"]


@dataclass(frozen=True, kw_only=True)
class PartitionOptions(ColumnOptions):
    """docs/partitions.md explains each. A list may also be written as on the command line: "2:10", "a,b"."""

    by: Any = option(
        "Parameters",
        "Measure the classes that this column gives. Several columns are compared: A,B.",
        typed=list[str],
    )
    clusters: Any = option("Parameters", "Find classes, and suggest how many: 2:10, 2,4,8 or 3.")
    method: _Method = option("Parameters", "How to find them. Default: kmeans.", "kmeans", _Method)
    scale: _Scale = option("Parameters", "How to scale the columns. Default: standard.", "standard", _Scale)
    plot: Any = option(
        "Parameters",
        "The two columns of the report's scatter plot: A,B. Default: the principal components.",
        typed=list[str],
    )
    seed: int = option("Parameters", "The seed of every random draw. Default: 0.", 0, int)

    def __post_init__(self) -> None:
        check_choice("--method", self.method, get_args(_Method))
        check_choice("--scale", self.scale, get_args(_Scale))
        check_seed(self.seed)
        if not (self.clusters is None or isinstance(self.clusters, str | range)):
            # An iterator can be read only once.
            object.__setattr__(self, "clusters", listed(self.clusters))
        if not self.counts() and self.method != "kmeans":
            raise VoisinError(msg("--method says how to find classes, so it needs --clusters."))

    def labels(self) -> dict[str, Any]:
        """In Python, ``by`` may hold dicts from a name to a label for each row."""
        given = [item for item in listed(self.by) if isinstance(item, Mapping)]
        return {str(name): labels for item in given for name, labels in item.items()}

    def counts(self) -> list[int]:
        """The numbers of classes to try, ascending."""
        counts = [] if self.clusters is None else grid_values(self.clusters, "--clusters")
        for count in counts:
            if type(count) is not int or not 1 <= count <= MOST_CLASSES:
                raise VoisinError(
                    msg(
                        '--clusters has the value "{value}". '
                        "Give whole numbers from 1 to {limit}, as in 3 or 2:10.",
                        value=str(count),
                        limit=MOST_CLASSES,
                    )
                )
        return sorted(counts)

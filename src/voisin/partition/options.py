"""The options of a partition, under the names that the command gives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from voisin.errors import VoisinError, check_choice
from voisin.locale import msg
from voisin.option_values import check_seed, grid_values, listed
from voisin.partition.kernels.distances import MOST_CLASSES
from voisin.recipe.columns import ColumnOptions
from voisin.recipe.legend import Scale


@dataclass(frozen=True, kw_only=True)
class PartitionOptions(ColumnOptions):
    """docs/partitions.md explains each. A list may also be written as on the command line: "2:10", "a,b"."""

    by: Any = None
    clusters: Any = None
    method: str = "kmeans"
    scale: Scale = "standard"
    plot: Any = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("--method", self.method, ("kmeans", "ward"))
        check_choice("--scale", self.scale, ("standard", "range", "rank", "none"))
        check_seed(self.seed)
        if not (self.clusters is None or isinstance(self.clusters, str | range)):
            # An iterator can be read only once.
            object.__setattr__(self, "clusters", listed(self.clusters))
        if not self.counts() and self.method != "kmeans":
            raise VoisinError(msg("--method says how to find classes, so it needs --clusters."))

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

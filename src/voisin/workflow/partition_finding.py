"""Finds a partition for each number of classes, suggests one, and says how far to trust it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from voisin.clustering.cloud import Cloud
from voisin.clustering.kmeans import k_means
from voisin.clustering.lloyd import Classes
from voisin.clustering.partition import Partition
from voisin.errors import VoisinError
from voisin.locale import msg, plural
from voisin.notices import Notice
from voisin.workflow.partition_options import PartitionOptions
from voisin.workflow.partition_rows import Prepared

if TYPE_CHECKING:
    from voisin.clustering.ward import Hierarchy

# Kaufman and Rousseeuw's bound for "no substantial structure".
_WEAK_SILHOUETTE = 0.25
_TINY_SHARE = 0.01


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
        from voisin.clustering.ward import ward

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

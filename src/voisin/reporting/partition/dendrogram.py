"""The top of Ward's tree, with the branches of each class in its colour."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from voisin.clustering.partition import Partition
from voisin.clustering.presenting import captions
from voisin.document.charts import Axis, Chart, Layer, Rule, Segments
from voisin.locale import Number, Text, msg

if TYPE_CHECKING:
    from voisin.clustering.ward import Hierarchy

_BRANCHES = 30


def dendrogram(hierarchy: Hierarchy, partition: Partition, row_numbers: NDArray[np.int64]) -> Chart:
    linkage, count = hierarchy.linkage, len(partition.classes)
    size = len(linkage) + 1
    branches = min(size, max(_BRANCHES, count))
    tops = hierarchy.tops(branches)
    tips: list[Text] = []
    lines: list[tuple[float, float, float, float, int]] = []

    def draw(node: int) -> tuple[float, float, int]:
        """Draw what is under a node. Give its place, its height, and its class or else -1."""
        if node < 2 * size - branches:
            rows = np.flatnonzero(tops == node)
            tips.append(Number(int(row_numbers[rows[0]]), "d") if len(rows) == 1 else f"({len(rows)})")
            return len(tips) - 1, 0.0, int(partition.codes[rows[0]])
        children = [draw(int(child)) for child in linkage[node - size, :2]]
        (left, _, first), (right, _, second) = children
        height, group = float(linkage[node - size, 2]), first if first == second else -1
        lines.extend((place, foot, place, height, own) for place, foot, own in children)
        lines.append((left, height, right, height, group))
        return (left + right) / 2, height, group

    draw(2 * size - 2)
    layers: list[Layer] = []
    for coloured in (False, True):
        if chosen := [line for line in lines if (line[4] >= 0) == coloured]:
            x, y, x2, y2, groups = np.array(chosen).T
            layers.append(Segments(x, y, x2, y2, groups if coloured else None))
    if count > 1:
        heights = np.append(0.0, linkage[:, 2])
        layers.append(Rule(y=float(heights[size - count : size - count + 2].mean())))
    caption = captions(
        msg("Two branches join at the square root of twice the inertia that their merger adds."),
        msg("The dashed line cuts the tree into the classes.") if count > 1 else None,
        msg("Under a branch is its number of rows, in brackets, or else the number of its only row."),
    )
    return Chart(
        msg("Dendrogram"),
        Axis(categories=tips),
        Axis(msg("Height"), limits=(0.0, 1.04 * float(linkage[:, 2].max(initial=0.0)) or 1.0)),
        layers,
        [str(label) for label in partition.classes],
        msg("Class"),
        caption,
        (max(520, 14 * branches), 260),
    )

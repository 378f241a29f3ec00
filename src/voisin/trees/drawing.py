"""The top of a tree as a chart. It lies on its side, which leaves room for the words of each node."""

from __future__ import annotations

import numpy as np

from voisin.document.blocks import joined
from voisin.document.charts import Axis, Chart, Labels, Segments
from voisin.locale import Text, msg
from voisin.trees.pruning import best_first
from voisin.trees.wording import Wording

_MOST_LEAVES, _MOST_DEPTH = 12, 4
_LEVEL_PIXELS, _LINE_PIXELS, _LONGEST = 165, 14, 23


def draw(words: Wording, target: str) -> Chart:
    tree = words.tree
    shallow = np.where(tree.depths < _MOST_DEPTH, tree.children_left, -1)
    left = best_first(shallow, tree.gain * tree.weighted_n_node_samples, _MOST_LEAVES)
    heights: dict[int, float] = {}
    tips: list[int] = []

    def place(node: int) -> float:
        if left[node] < 0:
            tips.append(node)
            heights[node] = -len(tips)
        else:
            heights[node] = (place(left[node]) + place(left[node] + 1)) / 2
        return heights[node]

    place(0)
    nodes = list(heights)
    children = [node for node in nodes if node]
    x, y = tree.depths[children], np.array([heights[node] for node in children])
    parent_y = np.array([heights[tree.parents[node]] for node in children])
    cut_short = [node for node in tips if tree.children_left[node] >= 0]

    def label(node: int) -> list[Text]:
        size = joined([words.size(node), " …" if node in cut_short else ""])
        return [*words.branch_lines(node), words.prediction(node), size]

    groups = [words.winner(node) for node in nodes] if words.classes else None
    depth = int(tree.depths[nodes].max())
    caption = msg(
        "Read from left to right. Each box gives its condition, its prediction and its training rows."
    )
    if cut_short:
        caption = joined([caption, msg("Where “…” is shown, the tree goes on.")], " ")
    return Chart(
        msg("The top of the tree") if cut_short else msg("The tree"),
        Axis(hidden=True, limits=(-0.3, depth + 0.45)),
        Axis(hidden=True, limits=(-len(tips) - 0.5, -0.5)),
        [
            Segments(np.r_[x - 1, x - 1], np.r_[parent_y, y], np.r_[x - 1, x], np.r_[y, y]),
            Labels(
                tree.depths[nodes],
                list(heights.values()),
                list(map(label, nodes)),
                groups,
                True,
                longest=_LONGEST,
            ),
        ],
        groups=words.classes,
        legend=target if words.classes else None,
        caption=caption,
        size=(
            int(_LEVEL_PIXELS * (depth + 0.75)),
            _LINE_PIXELS * (max(len(label(node)) for node in nodes) + 1) * len(tips),
        ),
    )

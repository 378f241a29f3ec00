"""Trees as plain arrays for a model file, and back. Whatever a kernel would trust is checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.learners.learner import State
from voisin.learners.trees.kernels.structure import NODE, PURE, Tree
from voisin.recipe.inputs import LARGEST_VALUE

# Above any mean or weight that a fit allows, and low enough for their products to stay finite.
_LARGEST_MEAN, _HEAVIEST = 2 * LARGEST_VALUE, 1e120


def flatten(trees: Sequence[Tree]) -> State:
    """The trees end to end, in the terms of structure.py."""
    nodes = np.concatenate([np.empty(0, NODE), *(tree.nodes for tree in trees)])
    return {
        "sizes": np.array([len(tree.nodes) for tree in trees], np.int64),
        "pool_sizes": np.array([len(tree.pool) for tree in trees], np.int64),
        **{field: nodes[field].copy() for field in ("cut", "test", "child")},
        "mass": np.concatenate([[], *(tree.mass for tree in trees)]),
        "pool": np.concatenate([[], *(tree.pool for tree in trees)]),
    }


def rebuild(state: State, columns: int, n_classes: int) -> list[Tree]:
    sizes, pool_sizes = vector(state, "sizes", np.int64), vector(state, "pool_sizes", np.int64)
    mass, pool = vector(state, "mass", np.float64), vector(state, "pool", np.float64)
    require(len(sizes) == len(pool_sizes), "sizes")
    # Summed as Python's integers, which cannot wrap round.
    require((sizes > 0).all() and sum(sizes.tolist()) == len(mass), "sizes")
    require((pool_sizes >= 0).all() and sum(pool_sizes.tolist()) == len(pool), "pool_sizes")
    require(np.isfinite(pool).all() and np.isfinite(mass).all() and (mass >= 0).all(), "mass and pool")
    nodes = np.empty(len(mass), NODE)
    for field in ("cut", "test", "child"):
        values = vector(state, field, NODE[field])
        require(len(values) == len(nodes), field)
        nodes[field] = values
    ends, pool_ends = sizes.cumsum(), pool_sizes.cumsum()
    trees = [
        Tree(nodes[end - size : end], mass[end - size : end], pool[pool_end - pool_size : pool_end])
        for size, end, pool_size, pool_end in zip(sizes, ends, pool_sizes, pool_ends, strict=True)
    ]
    for tree in trees:
        _check_splits(tree, columns)
        _check_leaves(tree, n_classes)
    return trees


def _check_splits(tree: Tree, columns: int) -> None:
    splits = tree.nodes[tree.is_split]
    left = tree.left_children[tree.is_split]
    # Each node but the root is the child of exactly one earlier node.
    require(
        (splits["child"] > 0).all() and np.array_equal(np.sort(left), np.arange(1, len(tree.nodes), 2)),
        "child",
    )
    require(len(tree.nodes) % 2 == 1 and (tree.columns < columns).all(), "test")
    require(not np.isnan(splits["cut"]).any(), "cut")
    entries = _positions(tree.nodes["cut"][tree.is_categorical], len(tree.pool), "cut")
    counts = _positions(tree.pool[entries], len(tree.pool), "pool")
    require((counts > 0).all() and (entries + counts < len(tree.pool)).all(), "pool")
    require(counts.sum() <= len(tree.pool), "pool")
    starts = np.repeat(entries + 1 - (counts - 1).cumsum() + counts - 1, counts - 1)
    earlier = starts + np.arange(len(starts))
    require((tree.pool[earlier] < tree.pool[earlier + 1]).all(), "pool")


def _check_leaves(tree: Tree, n_classes: int) -> None:
    leaves = tree.nodes[~tree.is_split]
    weights = tree.mass[~tree.is_split]
    require(((np.abs(leaves["cut"]) < _LARGEST_MEAN) & (weights > 0) & (weights < _HEAVIEST)).all(), "leaves")
    first, width = leaves["child"][leaves["child"] != PURE], max(n_classes, 1)
    require((first >= 0).all() and (first < len(tree.pool)).all(), "child")
    listed = tree.pool[first] < 0
    lengths = np.full(len(first), width)
    lengths[listed] = 1 + 2 * _positions(-tree.pool[first[listed]], n_classes, "pool")
    require((first + lengths <= len(tree.pool)).all() and lengths.sum() <= len(tree.pool), "child")
    owners, labels, entries = tree.leaf_entries(width)
    require((entries >= 0).all(), "pool")
    if n_classes:
        _positions(leaves["cut"], n_classes, "cut")
        cells = owners * n_classes + _positions(labels, n_classes, "pool")
        require((np.diff(cells) > 0).all(), "pool")
        require((np.abs(np.bincount(owners, entries)[owners] - 1) < 1e-6).all(), "pool")


def _positions(values: NDArray[np.float64], count: int, name: str) -> NDArray[np.intp]:
    require(((values >= 0) & (values < count) & (values == np.floor(values))).all(), name)
    return values.astype(np.intp)


def vector(state: State, name: str, kind: Any) -> NDArray[Any]:
    """A copy of an array, which nothing can then change under a kernel."""
    values = state[name]
    require(isinstance(values, np.ndarray) and values.ndim == 1 and np.can_cast(values.dtype, kind), name)
    return np.array(values, kind)


def whole(state: State, name: str, least: int, most: int) -> int:
    value = state[name]
    require(type(value) is int and least <= value <= most, name)
    return int(value)


def require(holds: Any, name: str) -> None:
    if not holds:
        raise ValueError(f"No tree has these values of {name}.")

"""The passes over a Parquet folder. Each part is read by a worker, and only a few rows or counts return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
import polars as pl

from voisin.distributed.search import Shard
from voisin.distributed.tasks import shared, task
from voisin.learners.learner import Rows, Sample
from voisin.model.model import Model
from voisin.recipe.columns import column_names
from voisin.recipe.report import Gaps
from voisin.table.column import ColumnType, Label
from voisin.table.labels import check_class_count, class_number
from voisin.table.options import Reading
from voisin.table.read.folder import Part, numbered, stacked
from voisin.table.table import Table


def gather(parts: Sequence[Part], positions: Rows, reading: Reading) -> Table:
    """The rows at these positions, which ascend."""
    wanted = [(part, _within(part, positions)) for part in parts]
    frames = dask.compute(*(task(_pick, part, rows) for part, rows in wanted if len(rows)))
    return numbered(stacked(frames), positions, parts[0].file.parent, reading)


def first_of_each_class(parts: Sequence[Part], target: str, reading: Reading) -> dict[Label, int]:
    """For each class, the position of its first row."""
    firsts: dict[Label, int] = {}
    for found in dask.compute(*(task(_firsts, part, target, reading) for part in parts)):
        firsts = found | firsts
    check_class_count(len(firsts))
    return firsts


@dataclass(frozen=True, eq=False)
class Preparer:
    """Turns raw rows into a Sample, as the model's study did."""

    # Unfitted, so that it is light to send.
    model: Model
    target_type: ColumnType
    reading: Reading
    drop_missing: Any

    @classmethod
    def of(cls, model: Model, target_type: ColumnType, reading: Reading, drop_missing: Any) -> Preparer:
        light = replace(model, learner=model.learner.with_params({}), training=None, calibration=None)
        return cls(light, target_type, reading, drop_missing)

    def prepare(self, table: Table, gaps: Gaps | None = None) -> Sample:
        model = self.model
        target = table.column(model.target, self.target_type)
        # A part is read by the types of the sample, and not by what its own cells look like.
        types = {source.name: source.type for source in model.recipe.sources}
        required = [target, *table.columns(column_names(table, self.drop_missing), types)]
        rows = np.flatnonzero(~np.any([np.isnan(column.values) for column in required], axis=0))
        inputs, y = model.read(table if len(rows) == len(table) else table.take(rows)), target.values[rows]
        if gaps is not None:
            gaps.add(inputs)
        if model.classes:
            numbers = np.array([class_number(model.classes, level) for level in target.levels], np.intp)
            return Sample(model.recipe.matrix(inputs), numbers[y.astype(np.intp)], len(model.classes))
        return Sample(model.recipe.matrix(inputs), y)

    def shard(self, part: Part, held_out: Rows, gaps: Gaps | None = None) -> Shard:
        table = part.table(self.reading)
        sample = self.prepare(table.take(np.delete(np.arange(part.rows), held_out)), gaps)
        return Shard(sample.X, sample.y)


class Census(NamedTuple):
    """The parts that have training rows, as the arguments of ``take_shards``."""

    sources: list[Any]
    sizes: list[int]
    width: int
    class_sizes: Any


def take_census(parts: Sequence[Part], held_out: Rows, preparer: Preparer) -> tuple[Census, Gaps]:
    """Prepare every row once, so that a bad cell is met now and every made-up value is counted."""
    excluded, sent = [_within(part, held_out) for part in parts], shared(preparer)
    counts = dask.compute(*(task(_count, sent, *pair) for pair in zip(parts, excluded, strict=True)))
    sizes, by_class, found = zip(*counts, strict=True)
    model = preparer.model
    gaps = Gaps(model.recipe)
    for part_gaps in found:
        gaps.absorb(part_gaps)
    sources = [
        partial(preparer.shard, part, rows)
        for part, rows, size in zip(parts, excluded, sizes, strict=True)
        if size
    ]
    class_sizes = np.sum(by_class, axis=0, dtype=np.float64) if model.classes else None
    return Census(sources, [size for size in sizes if size], model.recipe.width, class_sizes), gaps


def _within(part: Part, positions: Rows) -> Rows:
    start, stop = np.searchsorted(positions, [part.first, part.first + part.rows])
    return positions[start:stop] - part.first


def _pick(part: Part, rows: Rows) -> pl.DataFrame:
    return part.frame()[rows]


def _firsts(part: Part, target: str, reading: Reading) -> dict[Label, int]:
    column = part.table(reading).column(target, ColumnType("category"))
    check_class_count(len(column.levels))
    rows = np.flatnonzero(~np.isnan(column.values))
    codes, firsts = np.unique(column.values[rows].astype(np.intp), return_index=True)
    return {
        column.levels[code]: part.first + int(rows[first]) for code, first in zip(codes, firsts, strict=True)
    }


def _count(preparer: Preparer, part: Part, held_out: Rows) -> tuple[int, Any, Gaps]:
    gaps, classes = Gaps(preparer.model.recipe), len(preparer.model.classes)
    shard: Any = preparer.shard(part, held_out, gaps)
    return len(shard.X), np.bincount(shard.y, minlength=classes) if classes else None, gaps

"""The rows of a Parquet folder, for a study. Workers read its parts, and only a few rows or counts return.

A study learns its recipe on a sample. The other training rows stay in their shards, where they serve as
neighbours for the validation and test rows.
"""

from __future__ import annotations

import hashlib
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voisin.distributed.cluster import require_dask
from voisin.errors import VoisinError
from voisin.learners.learner import Predictions, Rows, Sample
from voisin.locale import msg, plural
from voisin.model.model import Model
from voisin.notices import Notice
from voisin.recipe.columns import column_names
from voisin.recipe.derived import Derivation, repeat
from voisin.recipe.report import Gaps
from voisin.table.column import Column, ColumnType, Label, level_key
from voisin.table.labels import check_class_count, class_number
from voisin.table.options import Reading
from voisin.table.read.parquet import Part, file_checksum, numbered, parts_of, stacked
from voisin.table.table import Table
from voisin.tuning.splits import Design, rows_for
from voisin.tuning.tuner import Candidate

if TYPE_CHECKING:
    from voisin.distributed.search import Shard

# A folder of no more rows than this is gathered, with no need of Dask, and studied as any table is.
_GATHERED_ROWS = 200_000
# A sample is as long as a table can be before its own validation is sampled. 10,000 validation rows and
# 40,000 test rows give an accuracy to about 1 and 0.5 points.
_SAMPLE_ROWS, _VALIDATION_ROWS, _TEST_ROWS = 50_000, 10_000, 40_000
# Held-out rows are gathered on this machine.
_MOST_HELD_OUT = 1_000_000


@dataclass(frozen=True, eq=False)
class Folder:
    path: Any
    parts: Sequence[Part]
    reading: Reading
    # Ascending positions. No row is in two of them.
    sample: Rows
    validation: Rows
    test: Rows
    # Typed on the sample.
    derived: tuple[Derivation, ...] = ()

    @classmethod
    def open(cls, path: Any, reading: Reading) -> Folder:
        return cls(path, parts_of(path), reading, *np.zeros((3, 0), np.intp))

    @property
    def rows(self) -> int:
        return self.parts[-1].first + self.parts[-1].rows

    @property
    def is_small(self) -> bool:
        return self.rows <= _GATHERED_ROWS

    def each(self, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> Sequence[Any]:
        """Its result for each set of arguments. For a large folder, the workers make the calls."""
        if self.is_small:
            return list(itertools.starmap(function, calls))
        require_dask()
        from voisin.distributed.tasks import compute, shared, task

        sent = shared(function)
        return compute(task(operator.call, sent, *arguments) for arguments in calls)

    def refusal(self, option: str) -> VoisinError:
        return VoisinError(
            msg(
                "A folder of more than {rows} rows is studied with KNN and a random holdout. "
                "Remove --{option}.",
                rows=_GATHERED_ROWS,
                option=option,
            )
        )

    def drawn(self, test_size: float | None, validation_size: float | None, seed: int) -> Folder:
        total = self.rows
        test = min(_TEST_ROWS, total // 5) if test_size is None else rows_for(test_size, total, "--test-size")
        validation = min(_VALIDATION_ROWS, total // 10)
        if validation_size is not None:
            validation = max(1, rows_for(validation_size, total, "--validation-size"))
        most = min(_MOST_HELD_OUT, total - _SAMPLE_ROWS)
        if test + validation > most:
            raise VoisinError(
                msg(
                    "The validation and test rows of this folder may number {most} together. "
                    "Use a smaller --test-size or --validation-size.",
                    most=most,
                )
            )
        drawn = np.random.default_rng(seed).choice(total, _SAMPLE_ROWS + validation + test, replace=False)
        sample, validating, testing = map(np.sort, np.split(drawn, [_SAMPLE_ROWS, _SAMPLE_ROWS + validation]))
        return replace(self, sample=sample, validation=validating, test=testing)

    def with_every_class(self, target: Column) -> Folder:
        """Add to the sample the first row of each class that its ``target`` column lacks."""
        if not target.levels:
            return self
        firsts: dict[Label, int] = {}
        for found in self.each(
            _firsts, [(part, target.name, self.reading, self.derived) for part in self.parts]
        ):
            firsts = found | firsts
        check_class_count(len(firsts))
        seen = set(map(level_key, target.levels))
        added = np.array([row for label, row in firsts.items() if level_key(label) not in seen], np.intp)
        validation, test = (np.setdiff1d(rows, added) for rows in (self.validation, self.test))
        return replace(self, sample=np.union1d(self.sample, added), validation=validation, test=test)

    def table(self) -> Table:
        """All the rows of a small folder. For a large one, its sample and its test rows."""
        table = self.gather(np.arange(self.rows) if self.is_small else np.union1d(self.sample, self.test))
        table.source, table.file_checksum = str(self.path), partial(_checksum, self.parts)
        return table

    def marks_test(self, table: Table) -> NDArray[np.bool_]:
        return np.isin(table.row_numbers - 1, self.test)

    def gather(self, positions: Rows) -> Table:
        wanted = [(part, _within(part, positions)) for part in self.parts]
        frames = self.each(_pick, [(part, rows) for part, rows in wanted if len(rows)])
        table = numbered(stacked(frames), positions, self.parts[0].file.parent, self.reading)
        return repeat(self.derived, table, [step.name for step in self.derived])

    def shards(self, model: Model, sample: Sample, target_type: ColumnType, drop_missing: Any) -> Shards:
        """``model`` was fitted on the sample, and its recipe prepares the other rows."""
        light = replace(model, learner=model.learner.with_params({}), training=None)
        return Shards(self, model, sample, Preparer(light, target_type, self.reading, drop_missing))

    def notices(self, of_sample: list[Notice], design: Design, model: Model) -> list[Notice]:
        """The sample's notices, with the rows that are left out counted over the whole folder."""
        text = msg(
            "Fill values, scales, levels, the distance, the baseline and the checks come "
            "from a random sample of {sampled} training rows. K was chosen, and the model tested, against "
            "all the training rows.",
            sampled=len(design.train),
        )
        if model.learner.validates_itself:
            text = msg(
                "The distance, the trend and their mix, what is said of them, the baseline and the checks "
                "come from a random sample of {sampled} training rows. In validation, in the test and for "
                "new rows, every training row can be a neighbour.",
                sampled=len(design.train),
            )
        notices = [notice for notice in of_sample if notice.code != "rows-left-out"]
        notices.append(Notice("recipe-sampled", text))
        if dropped := self.rows - design.training_rows - len(design.test):
            lacking = plural(
                "{n} row lacks the target or a required cell, and is left out.",
                "{n} rows lack the target or a required cell, and are left out.",
                dropped,
            )
            notices.append(Notice("rows-left-out", lacking))
        return notices


@dataclass(frozen=True, eq=False, kw_only=True)
class ShardedHoldout(Design):
    """One holdout from rows that are known only by their number. ``train`` is the sample of them."""

    sharded_rows: int

    @property
    def training_rows(self) -> int:
        return self.sharded_rows

    @property
    def split_count(self) -> int:
        return 1

    @property
    def fewest_training_rows(self) -> int:
        return self.sharded_rows - self.scored_rows


@dataclass(frozen=True, eq=False)
class Shards:
    """A folder's training rows, as the neighbours of a model whose recipe is already learned."""

    folder: Folder
    model: Model
    sample: Sample
    preparer: Preparer

    def validate(self, candidates: Sequence[Candidate]) -> tuple[NDArray[Any], Predictions]:
        """The validation rows' targets, and what candidates that differ in swept parameters predict."""
        folder, model, names = self.folder, self.model, self.model.learner.swept
        learners = [
            candidate.learner.with_params({}).number_classes(model.classes) for candidate in candidates
        ]
        swept = [{name: getattr(one, name) for name in names if hasattr(one, name)} for one in learners]
        rows = self.preparer.prepare(folder.gather(folder.validation))
        learner, _ = self._sharded(model, np.union1d(folder.validation, folder.test))
        return rows.y, learner.predict_candidates(rows.X, swept)

    def fit(self, best: Candidate, design: Design, scored: int) -> tuple[Model, Design, Gaps]:
        """The model on all but the test rows, its design, and what was made up for those rows."""
        on_sample = self.model.learner
        if on_sample.swept:
            on_sample = best.learner.with_params({}).adapt(self.model.legend).fit_sample(self.sample)
        learner, gaps = self._sharded(replace(self.model, learner=on_sample), self.folder.test)
        holdout = ShardedHoldout(
            train=design.train,
            test=design.test,
            splits=[],
            kind="holdout",
            repeats=1,
            description=plural("{n} holdout", "{n} holdouts", 1),
            sharded_rows=learner.n_samples_fit_,
            scored_rows=scored,
        )
        return replace(self.model, learner=learner, training=None), holdout, gaps

    def _sharded(self, model: Model, held_out: Rows) -> tuple[Any, Gaps]:
        """Prepare every other row once, so that a bad cell is met now and every made-up value is counted."""
        from voisin.distributed.saving import sharded_like

        learner, gaps = sharded_like(model), Gaps(model.recipe)
        held_out = np.union1d(held_out, self.folder.sample) if learner.keeps_sample else held_out
        parts = [(part, _within(part, held_out)) for part in self.folder.parts]
        sizes, by_class, found = zip(*self.folder.each(self.preparer.count, parts), strict=True)
        for part_gaps in found:
            gaps.absorb(part_gaps)
        sources = [partial(self.preparer.shard, *pair) for pair in itertools.compress(parts, sizes)]
        class_sizes = np.sum(by_class, axis=0, dtype=np.float64) if model.classes else None
        if learner.keeps_sample:
            gaps.add(learner.sample_rows)
            if class_sizes is not None:
                class_sizes += np.bincount(self.sample.y, minlength=len(model.classes))
        return learner.take_shards(sources, [*filter(None, sizes)], model.recipe.width, class_sizes), gaps


@dataclass(frozen=True, eq=False)
class Preparer:
    """Turns raw rows into a Sample, as the model's study did."""

    # Unfitted, so that it is light to send.
    model: Model
    target_type: ColumnType
    reading: Reading
    drop_missing: Any

    def prepare(self, table: Table, gaps: Gaps | None = None) -> Sample:
        model = self.model
        table = repeat(model.derived, table, [step.name for step in model.derived])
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
        from voisin.distributed.search import Shard

        table = part.table(self.reading)
        sample = self.prepare(table.take(np.delete(np.arange(part.rows), held_out)), gaps)
        return Shard(sample.X, sample.y)

    def count(self, part: Part, held_out: Rows) -> tuple[int, Any, Gaps]:
        gaps, classes = Gaps(self.model.recipe), len(self.model.classes)
        shard: Any = self.shard(part, held_out, gaps)
        return len(shard.X), np.bincount(shard.y, minlength=classes) if classes else None, gaps


def _checksum(parts: Sequence[Part]) -> str:
    files = dict.fromkeys(part.file for part in parts)
    return hashlib.sha256(b"".join(map(file_checksum, files))).hexdigest()


def _within(part: Part, positions: Rows) -> Rows:
    start, stop = np.searchsorted(positions, [part.first, part.first + part.rows])
    return positions[start:stop] - part.first


def _pick(part: Part, rows: Rows) -> pl.DataFrame:
    return part.frame()[rows]


def _firsts(part: Part, target: str, reading: Reading, derived: Sequence[Derivation]) -> dict[Label, int]:
    column = repeat(derived, part.table(reading), [target]).column(target, ColumnType("category"))
    check_class_count(len(column.levels))
    rows = np.flatnonzero(~np.isnan(column.values))
    codes, firsts = np.unique(column.values[rows].astype(np.intp), return_index=True)
    return {
        column.levels[code]: part.first + int(rows[first]) for code, first in zip(codes, firsts, strict=True)
    }

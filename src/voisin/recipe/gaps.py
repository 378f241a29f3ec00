"""What a Recipe had to make up for new rows, and which of them lie far from its own."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from voisin.errors import abridge
from voisin.locale import msg, plural
from voisin.notices import Notice
from voisin.recipe.inputs import Inputs
from voisin.recipe.recipe import Recipe
from voisin.recipe.report import treatment_of_missing

_UNSEEN_LISTED = 100


@dataclass
class Gaps:
    """Counts missing cells, unseen levels and outlying rows over any number of batches of new rows."""

    recipe: Recipe
    missing: Counter[int] = field(default_factory=Counter)
    unseen_cells: Counter[int] = field(default_factory=Counter)
    unseen_levels: dict[int, dict[str, None]] = field(default_factory=dict)
    far_rows: int = 0
    far_examples: list[str] = field(default_factory=list)
    far_columns: dict[str, None] = field(default_factory=dict)

    def add(self, inputs: Inputs) -> Gaps:
        for column in np.flatnonzero(inputs.missing).tolist():
            self.missing[column] += int(inputs.missing[column])
        for column, encoding in self.recipe.encodings.items():
            levels = inputs.levels[column]
            new = encoding.positions(levels)[:-1] == len(encoding.levels)
            if new.any():
                counts = np.bincount(inputs.codes(column, np.arange(len(inputs))), minlength=len(new) + 1)[
                    :-1
                ]
                self.unseen_cells[column] += int(counts[new].sum())
                listed = self.unseen_levels.setdefault(column, {})
                room = _UNSEEN_LISTED - len(listed)
                listed.update(
                    dict.fromkeys(str(levels[code]) for code in np.flatnonzero(new * counts)[:room])
                )
        self._add_far_rows(inputs)
        return self

    def absorb(self, other: Gaps) -> None:
        """Add the missing cells and unseen levels that another machine counted."""
        self.missing += other.missing
        self.unseen_cells += other.unseen_cells
        for column, levels in other.unseen_levels.items():
            self.unseen_levels.setdefault(column, {}).update(levels)

    def _add_far_rows(self, inputs: Inputs) -> None:
        """A value more than one training range outside that range is far from every training row."""
        scaling, values = self.recipe.scaling, inputs.values[:, self.recipe.numeric]
        span = np.where(scaling.low < scaling.high, scaling.high - scaling.low, np.nan)
        far = (values > scaling.high + span) | (values < scaling.low - span)
        if far.any():
            rows = inputs.row_numbers[far.any(axis=1)]
            self.far_rows += len(rows)
            self.far_examples += map(str, rows[: _UNSEEN_LISTED - len(self.far_examples)])
            names = (self.recipe.sources[column].name for column in self.recipe.numeric[far.any(axis=0)])
            self.far_columns.update(dict.fromkeys(names))

    def missing_notices(self) -> list[Notice]:
        sources = self.recipe.sources
        blank = Inputs(
            sources, np.zeros((0, len(sources))), tuple(s.order for s in sources), np.zeros(0, np.int64)
        )
        return [
            Notice(
                "missing-cells",
                msg(
                    'Column "{column}": {treatment}.',
                    column=sources[column].name,
                    treatment=treatment_of_missing(self.recipe, blank, column, count),
                ),
            )
            for column, count in sorted(self.missing.items())
        ]

    def unseen_notices(self) -> list[Notice]:
        return [
            Notice(
                "unseen-level",
                plural(
                    'Column "{column}": {n} row has a level not seen in training ({levels}).',
                    'Column "{column}": {n} rows have a level not seen in training ({levels}).',
                    count,
                    column=self.recipe.sources[column].name,
                    levels=abridge(self.unseen_levels[column]),
                ),
            )
            for column, count in sorted(self.unseen_cells.items())
            if count
        ]

    def far_notices(self) -> list[Notice]:
        text = plural(
            "{n} row is far from all the training rows, in {columns} (row {rows}). "
            "Check its units, and do not rely on its prediction.",
            "{n} rows are far from all the training rows, in {columns} (rows {rows}). "
            "Check their units, and do not rely on their predictions.",
            self.far_rows,
            columns=abridge(self.far_columns),
            rows=abridge(self.far_examples, 8),
        )
        return [Notice("far-rows", text)] if self.far_rows else []

    def notices(self) -> list[Notice]:
        return self.missing_notices() + self.unseen_notices() + self.far_notices()

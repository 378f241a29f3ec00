"""Applies a model to a table of any length, a part at a time."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin import parallel, progress
from voisin.errors import VoisinError
from voisin.locale import Language, msg
from voisin.model.contributions import NEIGHBOURS_ONLY, Reasons, most_reasons, strongest
from voisin.model.model import Model
from voisin.model.steps import Predicted
from voisin.notices import Notice
from voisin.recipe.columns import column_names
from voisin.recipe.inputs import Inputs
from voisin.recipe.report import Gaps
from voisin.table.column import Label, all_plain
from voisin.table.options import Reading
from voisin.table.read.parquet import parts_of
from voisin.table.read.sources import is_folder
from voisin.table.read.tables import read_parts
from voisin.table.table import Table
from voisin.table.write.tables import Extended

# 32 MB of the matrix and of the class shares, which may be far wider than the file.
_CELLS_AT_ONCE = 4_000_000
# A reason in words takes as much memory as so many numbers.
_CELLS_A_REASON = 50
_PREDICTING = msg("Predicting the rows")

# The columns that voisin predict writes.
PREDICTION = "prediction"
PROBABILITY = "probability_"
REASON = "reason_"


@dataclass(frozen=True, eq=False)
class PredictedPart:
    model: Model
    table: Table
    inputs: Inputs
    predicted: Predicted
    # The columns of --keep. None keeps them all.
    keep: Any = None
    reasons: Reasons | None = None

    def added(self) -> dict[str, Any]:
        """The columns that go beside the input rows."""
        columns: dict[str, Any] = {PREDICTION: self.predicted.values}
        if self.predicted.proba is not None:
            names = [f"{PROBABILITY}{label}" for label in self.model.classes]
            columns |= dict(zip(names, self.predicted.proba.T, strict=True))
        region = self.predicted.region
        if region is not None and self.model.classes:
            columns[f"{PREDICTION}_set"] = [" | ".join(map(str, labels)) for labels in self.sets()]
        elif region is not None:
            columns |= {f"{PREDICTION}_low": region[:, 0], f"{PREDICTION}_high": region[:, 1]}
        if self.reasons is not None:
            columns |= {f"{REASON}{rank}": own for rank, own in enumerate(self.reasons.text.T.tolist(), 1)}
        return columns

    def sets(self) -> list[list[Label]]:
        assert self.predicted.region is not None
        return [list(itertools.compress(self.model.classes, row)) for row in self.predicted.region.tolist()]

    def records(self) -> list[dict[str, Any]]:
        """What ``--json`` prints for each row."""
        predicted = self.predicted
        fields = {"row": self.table.row_numbers.tolist(), PREDICTION: predicted.values.tolist()}
        if self.keep is not None:
            kept = {name: all_plain(cells.to_list()) for name, cells in self._kept()[0].cells.items()}
            fields["kept"] = [{name: kept[name][row] for name in kept} for row in range(len(self.table))]
        if predicted.proba is not None:
            labels = list(map(str, self.model.classes))
            fields["probabilities"] = [
                dict(zip(labels, row, strict=True)) for row in predicted.proba.tolist()
            ]
        if predicted.region is not None:
            fields |= {"set": self.sets()} if self.model.classes else {"interval": predicted.region.tolist()}
        if self.reasons is not None:
            fields["reasons"] = self.reasons.records()
        return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]

    def extended(self) -> Extended:
        (kept, added), derived = self._kept(), {step.name for step in self.model.derived}
        numbers = {
            name: self.inputs.values[:, column]
            for column, source in enumerate(self.inputs.sources)
            if source.holds_numbers and source.name not in derived
            if (name := self.table.resolve(source.name)) in kept.cells
        }
        return Extended(kept, added, numbers)

    def _kept(self) -> tuple[Table, dict[str, Any]]:
        """The table's columns to write, and the new ones.

        Beside chosen columns, the prediction takes the target's name, as a competition asks.
        """
        table, added, target = self.table, self.added(), self.model.target
        if self.keep is None:
            return table, added
        offered = added if table.find(target) else added | {target: added[PREDICTION]}
        own = Extended(table, {}).columns()
        cells = dict.fromkeys([*own, *offered], table.cells[table.names[0]])
        names = column_names(Table(cells, table.reading), self.keep)
        kept = copy.copy(table)
        kept.cells, kept.row_names = {name: own[name] for name in names if name in own}, None
        kept.names = tuple(kept.cells)
        first = PREDICTION if table.find(target) in names else target
        chosen = {name: offered[name] for name in names if name not in own}
        chosen = chosen or {first: added[PREDICTION]}
        # What --coverage and --reasons ask for is written, unless the list picks from it.
        for start in (f"{PREDICTION}_", REASON):
            asked = {name: values for name, values in added.items() if name.startswith(start)}
            chosen |= {} if asked.keys() & chosen else asked
        return kept, chosen


class Predicting:
    """Iterate for the batches. Afterwards, ``rows`` and ``notices()`` cover them all."""

    def __init__(
        self,
        model: Model,
        data: Any,
        reading: Reading | None = None,
        coverage: float | None = None,
        keep: Any = None,
        reasons: int = 0,
        lang: Language | None = None,
    ) -> None:
        if reasons < 0:
            raise VoisinError(
                msg(
                    "--reasons is {value}. Give the number of reasons for each row, such as 3.", value=reasons
                )
            )
        self._reasons, self._lang = min(reasons, most_reasons(model)), lang
        self.model, self.rows, self._keep = model, 0, keep
        self._data, self._reading, self._coverage = data, model.reading(reading), coverage
        self._gaps = Gaps(model.recipe)
        self._notices: dict[tuple[Any, ...], Notice] = {}

    def __iter__(self) -> Iterator[PredictedPart]:
        width = self.model.recipe.width + len(self.model.classes)
        size = max(1, _CELLS_AT_ONCE // (width + _CELLS_A_REASON * self._reasons))
        for table, before, after in self._parts():
            inputs = self.model.read(table)
            # So that the output can be scored as it is.
            table = self.model.labelled(table)
            self._gaps.add(inputs)
            self._gather(table.notices)
            self.rows += len(table)
            for start, stop in parallel.blocks(len(table), size):
                part = table if len(table) <= size else table.take(np.arange(start, stop))
                rows = replace(inputs, values=inputs.values[start:stop], row_numbers=part.row_numbers)
                predicted = self.model.apply(rows, coverage=self._coverage)
                count = self._reasons
                reasons = strongest(self.model, rows, predicted, count, self._lang) if count else None
                yield PredictedPart(self.model, part, rows, predicted, self._keep, reasons)
                # Afresh, since the reasons or the caller may have announced work of their own.
                progress.advance(_PREDICTING, 0, 100)
                progress.advance(
                    _PREDICTING, int(100 * np.interp(stop, [0, len(table)], [before, after])), 100
                )

    def notices(self) -> list[Notice]:
        voters = [NEIGHBOURS_ONLY] if self._reasons and self.model.learner.gives_votes else []
        return [*self._notices.values(), *self._gaps.notices(), *voters]

    def _parts(self) -> Iterator[tuple[Table, float, float]]:
        """Each with the shares of the data that are read at its start and at its end."""
        if is_folder(self._data):
            parts, names = parts_of(self._data), tuple[str, ...]()
            for number, part in enumerate(parts):
                # The files may order their columns differently, and the output has one header.
                table = part.table(self._reading)
                names = table.names = names or table.names
                table.cells = {name: table.cells[name] for name in names}
                yield table, number / len(parts), (number + 1) / len(parts)
            return
        before = 0.0
        for table in read_parts(self._data, self._reading):
            yield table, before, table.share_read
            before = table.share_read

    def _gather(self, notices: list[Notice]) -> None:
        """Say once, with the counts added up, what every part of a long file would say."""
        earlier = dict(self._notices)
        for notice in notices:
            message = notice.message
            key = (message.template, *(message.values.get(name) for name in ("column", "name", "line")))
            if key not in earlier:
                self._notices[key] = notice
            elif "n" in message.values and "numbers" not in message.values:
                first = earlier[key].message
                total = {**first.values, "n": first.values["n"] + message.values["n"]}
                if "lines" in total and total["lines"][-1] != "…":
                    total["lines"] = [*total["lines"], "…"]
                self._notices[key] = Notice(notice.code, replace(first, values=total))

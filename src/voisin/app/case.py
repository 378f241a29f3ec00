"""One case to predict: the fields of its form, and its explanation."""

from __future__ import annotations

import copy
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from werkzeug.datastructures import MultiDict

import voisin as vs
from voisin.app.jobs import Job
from voisin.document.blocks import Document, Grid, Section
from voisin.document.charts import Panels
from voisin.learners.learner import Evidence, Sample
from voisin.learners.neighbors.report import region_blocks
from voisin.locale import Language, msg
from voisin.model.model import Model, read_inputs
from voisin.model.neighbors import RowSet
from voisin.recipe.derived import sources_of
from voisin.recipe.inputs import Inputs
from voisin.table.column import HOURS

# With more levels, a list is slower than typing.
_MOST_LEVELS = 200
_SLIDER_STEPS = 50
_LARGEST_K, _SIMILAR_ROWS = 100, 5
# What follows a change comes first. The row itself is already in the form.
_PLACES = {"The tally": -2, "The neighbours": -1, "The row": 1}
# In pixels, to fit beside the slider.
_REGIONS_SIZE = (250, 190)


@dataclass
class CaseField:
    key: str
    name: str
    # As the test row has it, and as it stands now. Empty is missing.
    original: str = ""
    value: str = ""
    numeric: bool = False
    # Whether it holds days with no time, which a calendar gives with no doubt about the month.
    days: bool = False
    levels: tuple[str, ...] = ()
    # The two ends and the step of a number's slider.
    slider: tuple[float, float, float] | None = None


class TypedCase:
    """A test row, or else an empty one, with the changes that the address lists."""

    def __init__(self, job: Job, changes: MultiDict[str, str], lang: Language) -> None:
        model, trial = job.model, getattr(job.result, "trial", None)
        self.model, self._lang, self._job = model, lang, job
        self._study = job.result if job.kind == "study" else None
        numbers = [] if trial is None else trial.row_numbers.tolist()
        # Any other number, such as 0, asks for an empty row.
        self.row = changes.get("row", min(numbers, default=0), int)
        self.row *= self.row in numbers
        names = sources_of(model.derived, model.columns)
        by_name = {name: CaseField(f"c{position}", name) for position, name in enumerate(names)}
        for column, encoder in enumerate(model.recipe.encoders):
            if (one := by_name.get(encoder.source.name)) is not None:
                one.numeric = encoder.source.holds_numbers and encoder.source.type.unit != HOURS
                if trial is not None and self.row:
                    one.original = self._written(trial.inputs, numbers.index(self.row), column, one.numeric)
                known = encoder.source.order or getattr(encoder, "levels", ())
                levels = [str(level) for level in known if level is not None]
                if 0 < len(levels) <= _MOST_LEVELS:
                    one.levels = tuple(dict.fromkeys(["", *levels, one.original]))
        self.fields = list(by_name.values())
        for one in self.fields:
            one.value = changes.get(one.key, one.original)
        self.k = self.largest_k = 0
        if model.learner.gives_votes:
            chosen = model.learner.n_neighbors
            self.largest_k = min(model.learner.n_samples_fit_, max(_LARGEST_K, 2 * chosen))
            self.k = min(max(changes.get("k", chosen, int), 1), self.largest_k)

    def form(self) -> list[CaseField]:
        """The fields with their sliders, the columns that matter most first."""
        seen = self.model.training if self._study is None else self._study.problem.inputs
        columns = (
            {} if seen is None else dict(zip((s.name for s in seen.sources), seen.values.T, strict=True))
        )
        dates = {source.name for source in (() if seen is None else seen.sources) if source.holds_dates}
        for one in self.fields:
            values = columns.get(one.name, np.zeros(0))
            values = values[~np.isnan(values)]
            one.days = one.name in dates and not (values % 1).any()
            if one.numeric and len(values) and (span := float(np.ptp(values))):
                step = 10.0 ** math.floor(math.log10(span / _SLIDER_STEPS))
                step = step if (values % 1).any() else max(step, 1)
                low, high = math.floor(values.min() / step), math.ceil(values.max() / step)
                one.slider = (float(f"{low * step:.12g}"), float(f"{high * step:.12g}"), step)
        ranks = (
            {} if self._study is None else {name: rank for rank, name in enumerate(self._study.importance)}
        )
        return sorted(self.fields, key=lambda one: ranks.get(one.name, len(ranks)))

    def explanation(self) -> Document:
        cells: dict[str, Any] = {one.name: [self._read(one)] for one in self.fields}
        if self._study and self.row and all(one.value == one.original for one in self.fields):
            table, target = self._study.table, self.model.target
            cells[target] = table.cells[target].take(table.positions(np.array([self.row]))).to_list()
        answer, *rest = vs.explain(self._with_k(), cells).document().blocks
        if self._study and not self.model.learner.keeps_rows:
            rest.append(self._similar_rows(cells))
        rest.sort(key=lambda block: _PLACES.get(getattr(getattr(block, "title", ""), "template", ""), 0))
        return Document("", [answer, rest])

    def _similar_rows(self, cells: dict[str, Any]) -> Section:
        search, table = self._job.training_search, self.model.table(cells)
        asked = RowSet.of(table, read_inputs(table, search.pool.inputs.sources), None, self.model.target)
        found = search.find(asked, min(_SIMILAR_ROWS, len(search.pool.inputs)))
        caution = msg(
            "These training rows are the most like this case. This model does not predict from them."
        )
        tables = [block for block in found.document().blocks if isinstance(block, Grid)]
        return Section(msg("Similar rows"), [caution, tables])

    def regions(self) -> Document:
        model, learner = self.model, self.model.learner
        assert model.training is not None
        rows = Sample(model.recipe.matrix(model.training), learner.training_targets(), len(model.classes))
        evidence = Evidence(model.legend, rows, show_rows=True)
        figures = [block for block in region_blocks(learner, evidence, self.k) if isinstance(block, Panels)]
        charts = [
            replace(one.charts[0], title=one.title or "", caption=one.caption, size=_REGIONS_SIZE)
            for one in figures
        ]
        return Document("", charts)

    def _with_k(self) -> Model:
        if not self.k:
            return self.model
        return replace(self.model, learner=copy.copy(self.model.learner).set_params(n_neighbors=self.k))

    def _written(self, inputs: Inputs, row: int, column: int, numeric: bool) -> str:
        value, levels = float(inputs.values[row, column]), inputs.levels[column]
        if math.isnan(value):
            return ""
        if numeric:
            return repr(value).removesuffix(".0").replace(".", "," if self._lang == "fr" else ".")
        return str(levels[int(value)] if levels else inputs.show(row, column))

    def _read(self, one: CaseField) -> str | float | None:
        """The decimal mark is the page's, whatever that of the file was."""
        with suppress(ValueError):
            if one.numeric:
                return float(one.value.replace(",", ".") if self._lang == "fr" else one.value)
        return one.value or None

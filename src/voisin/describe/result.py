"""The result of ``describe``."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

from voisin import __version__
from voisin.describe.correlations import ComponentAnalysis, Correlations
from voisin.describe.links import TargetLink
from voisin.describe.options import DescribeOptions
from voisin.describe.summaries import ColumnSummary
from voisin.document.display import Displayed, written_by
from voisin.document.sections import command_line
from voisin.locale import Language, render
from voisin.notices import Notice
from voisin.recipe.inputs import Rows
from voisin.table.column import Cell
from voisin.table.table import Table

_FIRST_ROWS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Description(Displayed):
    table: Table
    options: DescribeOptions
    # The positions in the table of the rows that are described.
    rows: Rows
    # By name, in the table's order.
    columns: dict[str, ColumnSummary]
    correlations: Correlations
    # None with fewer than two numeric columns.
    pca: ComponentAnalysis | None
    target: str | None
    # By name, the link furthest beyond chance first.
    against_target: dict[str, TargetLink]
    notices: list[Notice]

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def types(self) -> dict[str, str]:
        """For each column: "number", "date", "category", "ordinal", "text" or "empty"."""
        return {name: column.type for name, column in self.columns.items()}

    @property
    def missing(self) -> dict[str, int]:
        return {name: column.missing for name, column in self.columns.items()}

    @property
    def left_out(self) -> dict[str, str]:
        """The columns that a study would not use, and why."""
        return {name: render(c.reason, self._lang) for name, c in self.columns.items() if c.reason}

    def head(self, count: int = _FIRST_ROWS) -> dict[str, list[Cell]]:
        """The first cells of each column, as they were written."""
        return {name: self.first_cells(name, count) for name in self.columns}

    def first_cells(self, name: str, count: int = _FIRST_ROWS) -> list[Cell]:
        rows = self.rows[:count].tolist()
        cells = self.table.cells[name].listed(0, max(rows, default=-1) + 1)
        return [cells[row] for row in rows]

    @property
    def command(self) -> str | None:
        """The command that repeats this result, if one can."""
        return command_line("describe", self.table, self.options)

    def in_language(self, lang: Language | None) -> Self:
        """Its parts show themselves in that language too."""
        correlations, pca = self.correlations.in_language(lang), self.pca and self.pca.in_language(lang)
        return Displayed.in_language(replace(self, correlations=correlations, pca=pca), lang)

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        """What ``--json`` prints. It has no row of the table."""
        return {
            "n_rows": self.n_rows,
            "target": self.target,
            "columns": [column.to_dict(lang) for column in self.columns.values()],
            "against_target": [dict(vars(link)) for link in self.against_target.values()],
            "correlations": self.correlations.to_dict(lang),
            "pca": self.pca and self.pca.to_dict(lang),
            "notices": [notice.to_dict(lang) for notice in self.notices],
            "version": __version__,
        }

    document = written_by("voisin.describe.report:summarise")
    full_document = written_by("voisin.describe.report:compose")

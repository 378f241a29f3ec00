"""The rows most like other rows: the search, and its result. A Model and ``voisin similar`` share them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from voisin import parallel, progress
from voisin.document.display import Displayed, written_by
from voisin.errors import VoisinError
from voisin.learners.arguments import check_number
from voisin.locale import Language, Message, msg, plural
from voisin.notices import Notice
from voisin.recipe.inputs import Floats, Inputs, Rows
from voisin.recipe.recipe import Recipe
from voisin.recipe.report import ColumnNote
from voisin.table.cells import Cells, cells_of
from voisin.table.column import Cell, all_plain

if TYPE_CHECKING:
    from voisin.learners.neighbors.index import Index, RowDistance
    from voisin.table.table import Table

# The rows times K of one result, whose arrays then take 1.2 GB.
MOST_MATCHES = 50_000_000
# Queries are prepared and searched so many at a time, or fewer if they would pass 32 MB.
_QUERIES_AT_ONCE, _CELLS_AT_ONCE = 16_384, 4_000_000
_SEARCHING = msg("Finding similar rows")


@dataclass(frozen=True, eq=False)
class RowSet:
    """The rows on one side of a search."""

    inputs: Inputs
    # The cells that are shown beside those that are compared, by column. Two of them have a role.
    beside: Mapping[str, Cells]
    identifier: str | None = None
    target: str | None = None
    # The name of their file.
    source: str | None = None
    # What is measured in place of ``inputs``, which are still what is shown.
    filled: Inputs | None = None

    @classmethod
    def of(
        cls, table: Table, inputs: Inputs, identifier: str | None, target: str | None, *others: str
    ) -> RowSet:
        """The table has the rows of the inputs, and may lack any of the named columns."""
        names = [None if name is None else table.find(name) for name in (identifier, target, *others)]
        beside = {name: table.cells[name] for name in names if name is not None}
        if names[0] is None and table.row_names is not None:
            names[0], beside = "rownames", {"rownames": table.row_names} | beside
        return cls(inputs, beside, names[0], names[1], table.source)

    def matrix(self, recipe: Recipe, positions: Rows) -> Floats:
        X = recipe.matrix(self.filled or self.inputs, positions)
        # Where missing cells are filled, a NaN is the code of an unseen level, which differs from all others.
        mend = recipe.plan.coding.fill and not np.isfinite(X).all()
        return np.nan_to_num(X, copy=False, nan=-1.0) if mend else X

    def cells(self, column: str, positions: Rows) -> list[Cell]:
        return all_plain(self.beside[column].take(positions).to_list())

    def ids(self, positions: Rows) -> NDArray[np.object_]:
        """As text, in the shape of ``positions``. A row with no name has its number."""
        distinct, back = np.unique(positions, return_inverse=True)
        numbers = self.inputs.row_numbers[distinct].tolist()
        names = numbers if self.identifier is None else self.cells(self.identifier, distinct)
        texts = [("" if a is None else str(a).strip()) or str(b) for a, b in zip(names, numbers, strict=True)]
        return np.array(texts, object)[back]


@dataclass(frozen=True, eq=False)
class RowSearch:
    """Finds the nearest rows of a pool."""

    pool: RowSet
    recipe: Recipe
    distance: RowDistance
    # The title of the learner whose distance it is. None for a table's own.
    learner: Message | None = None

    def find(
        self, asked: RowSet, k: int, notices: Sequence[Notice] = (), positions: Rows | None = None
    ) -> Neighbors:
        """For all the ``asked`` rows, or those at ``positions``. No row of the pool is its own match."""
        from voisin.learners.neighbors.index import without_self

        positions = np.arange(len(asked.inputs)) if positions is None else positions
        own = asked is self.pool
        others = len(self.pool.inputs) - own
        _check_k(k, others, len(positions))
        # One more than K shows whether a tie was cut.
        depth = min(int(k) + 1, others)
        distances, found = np.empty((len(positions), depth)), np.empty((len(positions), depth), np.intp)
        blocks = parallel.blocks(
            len(positions), min(_QUERIES_AT_ONCE, 1 + _CELLS_AT_ONCE // self.recipe.width)
        )
        progress.advance(_SEARCHING, 0, len(blocks))
        for part in (slice(*block) for block in blocks):
            places = self.distance.places(asked.matrix(self.recipe, positions[part]))
            near = self._index.nearest(places, depth + own, level_ties=True)
            distances[part], found[part] = without_self(*near, positions[part]) if own else near
            progress.advance(_SEARCHING, 1, len(blocks))
        tied = (distances[:, k:] == distances[:, k - 1 : k]).any(axis=1)
        return Neighbors(distances[:, :k], found[:, :k], tied, self, asked, positions, tuple(notices))

    def gaps(self, asked: RowSet, positions: Rows, found: Rows) -> Floats:
        """(rows, K, table columns): how much each row differs from each of its matches."""
        X = asked.matrix(self.recipe, np.repeat(positions, found.shape[1]))
        gaps = self.distance.gaps(X, self.pool.matrix(self.recipe, found.ravel()))
        starts, power = self.recipe.starts, min(max(self.distance.metric.p, 1), 2)
        by_column = np.add.reduceat(gaps[:, : starts[-1]] ** power, starts[:-1], axis=1) ** (1 / power)
        return np.reshape(by_column, (*found.shape, len(starts) - 1))

    @cached_property
    def _index(self) -> Index:
        from voisin.learners.neighbors.index import Index

        X = self.pool.matrix(self.recipe, np.arange(len(self.pool.inputs)))
        return Index(self.distance.places(X), self.distance.metric)


@dataclass(frozen=True, eq=False, repr=False)
class Neighbors(Displayed):
    """``rows``, ``ids`` and ``distances`` have a line for each of ``queries``, with the nearest first."""

    distances: Floats
    # The positions of the matches in the pool.
    found: Rows
    # For each query: whether a row that is not listed is as near as the last that is.
    tied: NDArray[np.bool_]
    search: RowSearch
    asked: RowSet
    positions: Rows
    notices: tuple[Notice, ...] = ()
    # From ``similar``: what became of each column, and the median distance from a row to its nearest.
    columns: tuple[ColumnNote, ...] = ()
    usual_distance: float | None = None
    # The most queries that are printed.
    top: int = 10
    # When unusual rows were sought: their lines in the arrays, and the columns that set each apart.
    reasons: Mapping[int, tuple[str, ...]] | None = None

    document = written_by("voisin.similar.report:summarise")
    full_document = written_by("voisin.similar.report:compose")

    @property
    def queries(self) -> NDArray[np.int64]:
        """The numbers of the rows whose matches were sought, from 1."""
        return self.asked.inputs.row_numbers[self.positions]

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """The numbers of the matches, from 1, as they are printed."""
        return self.search.pool.inputs.row_numbers[self.found]

    @cached_property
    def ids(self) -> NDArray[np.object_]:
        """Their cells in the column that names rows, as text. With no such column, their numbers."""
        return self.search.pool.ids(self.found)

    @cached_property
    def scores(self) -> Floats:
        """Each query's mean distance to its matches. The larger it is, the more unusual the row."""
        return np.asarray(self.distances.mean(axis=1))

    @property
    def unusual(self) -> dict[int, tuple[str, ...]]:
        """With ``unusual=True``: the farthest rows by number, and the columns that set each apart."""
        return {int(self.queries[line]): names for line, names in (self.reasons or {}).items()}

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        """What ``--json`` prints. Of a search for unusual rows, it has those alone, the farthest first."""
        lines = np.arange(len(self.found)) if self.reasons is None else np.array(list(self.reasons), np.intp)
        arrays = {"queries": self.queries, "rows": self.rows, "ids": self.ids, "distances": self.distances}
        content = {name: array[lines].tolist() for name, array in arrays.items()}
        if self.reasons is not None:
            content |= {"scores": self.scores[lines].tolist(), "reasons": [*map(list, self.reasons.values())]}
        return content | {
            "query_ids": self.asked.ids(self.positions[lines]).tolist(),
            "tied": self.tied[lines].tolist(),
            "distance": "table" if self.search.learner is None else "model",
            "usual_distance": self.usual_distance,
            "columns": [note.to_dict(lang) for note in self.columns],
            "notices": [notice.to_dict(lang) for notice in self.notices],
        }


def training_search(model: Any) -> RowSearch:
    """Among the training rows of a Model."""
    if model.training is None:
        raise VoisinError(
            msg(
                "This model ({title}) holds no training rows to list. "
                "Use vs.similar(table, to=rows, model=model), with the table to search.",
                title=model.learner.title,
            )
        )
    y, scale = model.learner.state()["y"], model.target_scale
    targets = model.classes_[y] if model.classes else y if scale is None else scale.backward(y)
    beside, identifier = {model.target: cells_of(targets)}, None
    if model.row_labels:
        identifier = model.identifier or "rownames"
        beside = {identifier: cells_of(model.row_labels)} | beside
    pool = RowSet(model.training, beside, identifier, model.target)
    return RowSearch(pool, model.recipe, model.learner.row_distance(), model.learner.title)


def _check_k(k: Any, others: int, queries: int) -> None:
    check_number("--k", k, least=1, whole=True)
    if k > others:
        raise VoisinError(
            plural(
                "--k is {k}, but there is {n} row to choose from. Use a smaller --k, or more rows.",
                "--k is {k}, but there are {n} rows to choose from. Use a smaller --k, or more rows.",
                others,
                k=int(k),
            )
        )
    if k * queries > MOST_MATCHES:
        raise VoisinError(
            plural(
                "{rows} rows with {n} match each pass the limit of {limit} matches. Use a smaller --k.",
                "{rows} rows with {n} matches each pass the limit of {limit} matches. Use a smaller --k.",
                int(k),
                rows=queries,
                limit=MOST_MATCHES,
            )
        )

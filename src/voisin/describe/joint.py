"""The columns together: their correlations, their principal components, and their links with the target."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from voisin import parallel
from voisin.describe.summaries import ColumnSummary, Grouping
from voisin.document.display import Displayed, written_by
from voisin.errors import VoisinError, suggest
from voisin.locale import Language, msg
from voisin.metrics.components import PrincipalAxes
from voisin.metrics.outcome import Floats, or_none
from voisin.table.column import Label

# As in FactoMineR, rows and columns are placed on so many components.
_COMPONENTS_KEPT = 5
# JSON has the whole matrix up to so many columns, and always so many of the strongest pairs.
_MOST_WRITTEN, _PAIRS_WRITTEN = 300, 20
# Over the rows that a pair shares, a column whose spread is under this share of its squares is constant.
_ROUNDING = 1e-12
# The cells of the gaps' marks that are held at once.
_CELLS_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False, repr=False)
class Correlations(Displayed):
    """Pearson's, each over the rows where both columns are filled. ``correlations["Age", "Fare"]`` is one."""

    names: tuple[str, ...]
    # NaN where it is undefined.
    matrix: Floats

    def __getitem__(self, pair: tuple[str, str]) -> float | None:
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise VoisinError(msg('Give two columns, as in correlations["A", "B"].'))
        for name in pair:
            if name not in self.names:
                hint = suggest(str(name), self.names)
                raise VoisinError(msg('"{name}" has no correlations. {hint}', name=str(name), hint=hint))
        return or_none(self.matrix[self.names.index(pair[0]), self.names.index(pair[1])])

    def strongest(self, count: int = 10) -> list[tuple[str, str, float]]:
        """Pairs of columns and their correlations, from the furthest from 0."""
        first, second = np.nonzero(np.triu(~np.isnan(self.matrix), 1))
        values = self.matrix[first, second]
        best = np.arange(len(values))
        if len(values) > count:
            best = np.sort(np.argpartition(-np.abs(values), count)[:count])
        best = best[np.argsort(-np.abs(values[best]), kind="stable")]
        return [(self.names[first[i]], self.names[second[i]], float(values[i])) for i in best]

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        return {
            "names": list(self.names),
            "matrix": self.matrix.tolist() if len(self.names) <= _MOST_WRITTEN else None,
            "strongest": [list(pair) for pair in self.strongest(_PAIRS_WRITTEN)],
        }

    document = written_by("voisin.describe.joint_report:correlations_document")


@dataclass(frozen=True, eq=False, repr=False)
class ComponentAnalysis(Displayed):
    """Of the standardised columns, with gaps filled by the mean, as FactoMineR's PCA does."""

    names: tuple[str, ...]
    axes: PrincipalAxes
    # (rows, components): the coordinates of the rows on the first five.
    individuals: Floats
    # The number of cells that were filled.
    filled: int
    # The classes that colour the map of the rows.
    target: ColumnSummary | None

    @property
    def eigenvalues(self) -> Floats:
        """The variance along each component. They add up to the number of columns."""
        return self.axes.inertias / len(self.individuals)

    @property
    def shares(self) -> Floats:
        """Each component's share of the inertia."""
        return self.axes.shares

    @property
    def loadings(self) -> Floats:
        """(columns, components): the weight of each standardised column, which prcomp calls rotation."""
        return self.axes.vectors

    @property
    def variables(self) -> Floats:
        """(columns, components): the correlations that the circle shows, for the first five."""
        return (self.loadings * np.sqrt(self.eigenvalues))[:, :_COMPONENTS_KEPT]

    @property
    def cos2(self) -> Floats:
        """The share of each column's variance that each of the first components holds."""
        return self.variables**2

    @property
    def contributions(self) -> Floats:
        """The share of each of the first components that each column makes."""
        return self.loadings[:, :_COMPONENTS_KEPT] ** 2

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        arrays = ("eigenvalues", "shares", "variables", "cos2", "contributions")
        figures = {name: getattr(self, name).tolist() for name in arrays}
        return {"names": list(self.names), "filled": self.filled} | figures

    document = full_document = written_by("voisin.describe.joint_report:components_document")


def analyse(
    numbers: Sequence[ColumnSummary], target: ColumnSummary | None
) -> tuple[Correlations, ComponentAnalysis | None]:
    """One product of matrices serves both. A numeric target has correlations, but makes no component."""
    numeric_target = [target] if target and target.values is not None else []
    columns, count = [*numbers, *numeric_target], len(numbers)
    names = tuple(column.name for column in columns)
    if not columns:
        return Correlations((), np.zeros((0, 0))), None
    rows = columns[0].filled + columns[0].missing
    standard = np.empty((len(columns), rows))
    parallel.run(lambda j: _standardise(columns[j], standard[j]), range(len(columns)))
    with parallel.serial_blas:
        products = standard @ standard.T
        correlations = Correlations(names, _pairwise(columns, standard, products))
    if count < 2:
        return correlations, None
    axes = PrincipalAxes.of(standard[:count].T, products[:count, :count])
    individuals = axes.project(standard[:count].T, _COMPONENTS_KEPT)
    filled, classes = sum(column.missing for column in numbers), None if numeric_target else target
    return correlations, ComponentAnalysis(names[:count], axes, individuals, filled, classes)


def _standardise(column: ColumnSummary, out: Floats) -> None:
    """With 0 in the gaps, and then a mean square of 1 over all the rows."""
    assert column.values is not None and column.std
    unit = column.unit
    np.divide(column.values, unit, out=out)
    out -= column.mean / unit
    out *= (len(out) / (column.filled - 1)) ** 0.5 / (column.std / unit)
    if column.missing:
        out[np.isnan(out)] = 0.0


def _pairwise(columns: Sequence[ColumnSummary], standard: Floats, products: Floats) -> Floats:
    """Entry (i, j) of ``sums``, ``squares`` and ``counts`` is of column i, over the rows shared with j."""
    rows = standard.shape[1]
    gappy = {j: c.values for j, c in enumerate(columns) if c.missing and c.values is not None}
    with np.errstate(invalid="ignore", divide="ignore"):
        squares = np.repeat(np.diag(products)[:, np.newaxis], len(columns), axis=1)
        spreads = squares
        if gappy:
            sums = np.zeros_like(products)
            places, filled = list(gappy), np.array([column.filled for column in columns])
            shared = np.zeros((len(gappy), len(gappy)))
            squares[:, places] = 0.0
            for start, stop in parallel.blocks(rows, max(1, _CELLS_AT_ONCE // len(columns))):
                present = np.array([~np.isnan(values[start:stop]) for values in gappy.values()], float)
                part = standard[:, start:stop]
                sums[:, places] += part @ present.T
                squares[:, places] += part**2 @ present.T
                shared += present @ present.T
            counts = np.minimum.outer(filled, filled).astype(float)
            counts[np.ix_(places, places)] = shared
            products, spreads = products - sums * sums.T / counts, squares - sums**2 / counts
        deviations = np.sqrt(np.where(spreads > _ROUNDING * squares, spreads, np.nan))
        matrix: Floats = np.clip(products / (deviations * deviations.T), -1.0, 1.0)
    np.fill_diagonal(matrix, 1.0)
    return matrix


@dataclass(frozen=True)
class TargetLink:
    """Measured on the rows where both the column and the target are filled."""

    name: str
    measure: Literal["correlation", "correlation_ratio", "cramers_v"]
    # From 0 for no link to 1, or to −1 for a correlation. None if either is constant on those rows.
    strength: float | None
    # The root mean square of the strength, were the rows of either column shuffled.
    chance: float | None = None
    # The mean of the number in each group of the other.
    means: dict[Label, float] = field(default_factory=dict)
    # For each level of the column, its rows in each class.
    counts: dict[Label, dict[Label, int]] = field(default_factory=dict)

    @property
    def beyond_chance(self) -> float:
        """The square of the strength, adjusted as an R² is: many small groups link with anything."""
        if self.strength is None or self.chance is None or self.chance == 1:
            return -np.inf
        return (self.strength**2 - self.chance**2) / (1 - self.chance**2)


def link(column: ColumnSummary, target: ColumnSummary, correlations: Correlations) -> TargetLink:
    """By the measure that suits their two types."""
    if column.grouping and target.grouping:
        return _cross(column.name, column.grouping, target.grouping)
    if groups := column.grouping or target.grouping:
        return _by_group(column.name, target if column.grouping else column, groups)
    assert column.values is not None and target.values is not None
    rows = int(np.count_nonzero(~np.isnan(column.values) & ~np.isnan(target.values)))
    return TargetLink(column.name, "correlation", correlations[column.name, target.name], _chance(2, rows))


def _chance(groups: int, rows: int) -> float | None:
    return float(((groups - 1) / (rows - 1)) ** 0.5) if 1 < groups <= rows else None


def _cross(name: str, levels: Grouping, classes: Grouping) -> TargetLink:
    table = levels.crossed(classes)
    keys = classes.keys
    counts = {
        level: dict(zip(keys, row, strict=True))
        for level, row in zip(levels.keys, table.tolist(), strict=True)
        if any(row)
    }
    seen = table[table.any(axis=1)][:, table.any(axis=0)].astype(np.float64)
    if min(seen.shape) < 2:
        return TargetLink(name, "cramers_v", None, counts=counts)
    expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
    chi_squared = ((seen - expected) ** 2 / expected).sum()
    strength = min(1.0, float(chi_squared / seen.sum() / (min(seen.shape) - 1)) ** 0.5)
    return TargetLink(name, "cramers_v", strength, _chance(max(seen.shape), seen.sum()), counts=counts)


def _by_group(name: str, number: ColumnSummary, groups: Grouping) -> TargetLink:
    """The correlation ratio is the square root of the share of the variance that lies between groups."""
    assert number.values is not None
    unit, codes, count = number.unit, groups.codes, len(groups.labels)
    values: Floats = number.values / unit
    if number.missing or groups.sizes[-1]:
        both = (codes < count) & ~np.isnan(values)
        values, codes = values[both], codes[both]
    sizes = np.bincount(codes, minlength=count) if number.missing else groups.sizes[:-1]
    if not len(values):
        return TargetLink(name, "correlation_ratio", None)
    varies = np.count_nonzero(sizes) > 1 and values.min() < values.max()
    centre = values.mean()
    values -= centre
    gaps = np.bincount(codes, values, count) / np.maximum(sizes, 1)
    share = (sizes * gaps**2).sum() / np.einsum("i,i", values, values) if varies else np.nan
    found = zip(groups.keys, ((centre + gaps) * unit).tolist(), sizes, strict=True)
    means = {key: mean for key, mean, size in found if size}
    strength = or_none(np.minimum(np.sqrt(share), 1.0))
    return TargetLink(name, "correlation_ratio", strength, _chance(len(means), len(values)), means)

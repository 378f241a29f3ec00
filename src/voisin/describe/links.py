"""Each column against the target, by the measure that suits their two types."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from voisin.describe.correlations import Correlations
from voisin.describe.summaries import ColumnSummary, Grouping
from voisin.metrics.outcome import Floats, or_none
from voisin.table.column import Label

Measure = Literal["correlation", "correlation_ratio", "cramers_v"]


@dataclass(frozen=True)
class TargetLink:
    """Measured on the rows where both the column and the target are filled."""

    name: str
    measure: Measure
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

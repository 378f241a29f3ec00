"""Each class in the user's units, and the columns that set it apart. Filled values play no part here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin import parallel
from voisin.locale import Language, Text, render
from voisin.metrics.inertia import Moments
from voisin.metrics.kernels.sums import Counts, Floats
from voisin.recipe.inputs import Inputs, Source
from voisin.recipe.legend import level_text
from voisin.table.column import date_text
from voisin.table.labels import Codes

# A column sets a class apart if chance hardly explains the gap, and if the gap is also large enough to
# matter: in a long table, any gap passes the first test.
LEAST_TEST_VALUE = 2.0
LEAST_GAP = 0.3


@dataclass(frozen=True, eq=False)
class Profile:
    """One column. Arrays have a line for each class, then one for all the rows.

    A number, date or ordinal has one measure, its mean. A category has one for each level: its share.
    """

    source: Source
    # Those that have a share, with that of the missing cells last. Empty if the measure is a mean.
    levels: tuple[Text, ...]
    # The cells that are not missing.
    counts: Counts
    means: Floats
    # By measure, over all the rows, with n in the denominator.
    deviations: Floats

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def explained(self) -> float:
        """The share of the column's variance that lies between the classes. NaN for a constant column."""
        largest = self.deviations.max()
        if not largest:
            return np.nan
        gaps = np.nan_to_num((self.means[:-1] - self.means[-1]) / largest)
        between = (self.counts[:-1] * (gaps**2).sum(axis=1)).sum() / self.counts[-1]
        return float(between / ((self.deviations / largest) ** 2).sum())

    def summary(self, code: int, lang: Language) -> Any:
        if self.levels:
            shares = self.means[code].tolist()
            return {
                render(level, lang): share for level, share in zip(self.levels, shares, strict=True) if share
            }
        return self.value(self.means[code, 0])

    def value(self, mean: float) -> float | str | None:
        """A mean as a JSON value."""
        if np.isnan(mean):
            return None
        return date_text(mean) if self.source.holds_dates else float(self.counted(mean))

    def counted(self, means: Any) -> Any:
        """The levels of an ordinal are shown as 1, 2, 3, and held as 0, 1, 2."""
        return means + bool(self.source.order)


@dataclass(frozen=True, eq=False)
class Trait:
    profile: Profile
    code: int
    measure: int
    # From the mean of the other rows to that of the class, in standard deviations.
    gap: float
    # Lebart's test value: the gap to the overall mean, in standard errors of a class drawn at random.
    test_value: float

    @property
    def means(self) -> Floats:
        """In the class, and overall."""
        return self.profile.means[[self.code, -1], self.measure]

    def to_dict(self, lang: Language) -> dict[str, Any]:
        profile = self.profile
        inside, overall = map(profile.value, self.means)
        return {
            "column": profile.name,
            "level": render(profile.levels[self.measure], lang) if profile.levels else None,
            "in_class": inside,
            "overall": overall,
            "gap": self.gap,
            "test_value": self.test_value,
        }


def profiles(inputs: Inputs, codes: Codes, n_classes: int) -> list[Profile]:
    def profile(column: int) -> Profile:
        measure = _means if inputs.sources[column].has_order else _shares
        return measure(inputs, column, codes, n_classes)

    return parallel.run(profile, range(len(inputs.sources)))


def traits(columns: Sequence[Profile], code: int) -> list[Trait]:
    """What sets one class apart, strongest first. A category appears once, by its most typical level."""
    found = []
    for profile in columns:
        inside, everyone = int(profile.counts[code]), int(profile.counts[-1])
        if not 0 < inside < everyone:
            continue
        gaps = (profile.means[code] - profile.means[-1]) / np.where(
            profile.deviations, profile.deviations, np.inf
        )
        measure = int(gaps.argmax())
        gap = float(gaps[measure]) * everyone / (everyone - inside)
        test_value = float(gaps[measure]) * (inside * (everyone - 1) / (everyone - inside)) ** 0.5
        if abs(gap) >= LEAST_GAP and abs(test_value) >= LEAST_TEST_VALUE:
            found.append(Trait(profile, code, measure, gap, test_value))
    return sorted(found, key=lambda trait: -abs(trait.test_value))


def cross_table(first: Codes, height: int, second: Codes, width: int) -> Counts:
    cells = first.astype(np.intp) * width + second
    return np.bincount(cells, minlength=height * width).reshape(height, width)


def _means(inputs: Inputs, column: int, codes: Codes, n_classes: int) -> Profile:
    source, values = inputs.sources[column], inputs.values[:, column].copy()
    if inputs.missing[column]:
        codes = np.where(np.isnan(values), -1, codes)
    # A power of two changes no digit, and keeps the squares of any values in range.
    exponent = np.frexp(np.fmax.reduce(np.abs(values), initial=0.0))[1]
    moments = Moments.of(np.ldexp(values, -exponent)[:, np.newaxis], codes, n_classes)
    means = np.where(moments.counts[:, np.newaxis], np.ldexp(moments.centres, exponent), np.nan)
    deviations = np.ldexp(np.sqrt(moments.squares[-1] / max(moments.counts[-1], 1)), exponent)
    return Profile(source, (), moments.counts, means, deviations)


def _shares(inputs: Inputs, column: int, codes: Codes, n_classes: int) -> Profile:
    levels = (*inputs.levels[column], None)
    table = cross_table(codes, n_classes, inputs.codes(column, np.arange(len(inputs))), len(levels))
    table = np.vstack([table, table.sum(axis=0)])
    seen, counts = np.flatnonzero(table[-1]), table.sum(axis=1)
    shares = table[:, seen] / counts[:, np.newaxis]
    names = tuple(level_text(levels[level]) for level in seen)
    deviations = np.sqrt(shares[-1] * (1 - shares[-1]))
    return Profile(inputs.sources[column], names, counts, shares, deviations)

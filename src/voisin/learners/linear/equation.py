"""Coefficients in the user's units, whatever the scaling of the matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Block, Formula, Paragraph, joined
from voisin.document.charts import Axis, Bars, Chart
from voisin.errors import abridge
from voisin.learners.linear.kernels.least_squares import Floats, scores
from voisin.locale import Number, Text, msg
from voisin.recipe.legend import Feature, Legend, level_text

INTERCEPT = msg("(Intercept)")

_TERMS_WRITTEN = 10
_BARS = 15


@dataclass(frozen=True, eq=False)
class Equation:
    """``constant + coef · x`` for a matrix row x is ``intercept + slopes · values(x)``."""

    legend: Legend
    coef: Floats
    constant: float

    @cached_property
    def units(self) -> Floats:
        """A column that did not vary has no unit, and no coefficient either."""
        return np.array([feature.unit or 1.0 for feature in self.legend.features])

    @cached_property
    def offsets(self) -> Floats:
        return np.array([feature.offset for feature in self.legend.features])

    @property
    def slopes(self) -> Floats:
        return self.coef / self.units

    @property
    def intercept(self) -> float:
        return float(self.constant - (self.slopes * self.offsets).sum())

    def apply(self, X: Floats) -> Floats:
        return scores(X, self.coef[np.newaxis], np.array([self.constant]))[:, 0]

    def values(self, X: Floats) -> Floats:
        """A rank stays a rank: the model is not linear in the value that it stands for."""
        return self.offsets + self.units * X

    def formula(self, left: Text, strength: Floats | None = None) -> Formula:
        """Written out, or at least its terms of greatest ``strength``."""
        used = np.flatnonzero(self.coef)
        shown = used[strongest(abs(self.coef if strength is None else strength)[used], _TERMS_WRITTEN)]
        terms = [(self.slopes[column], term_name(self.legend.features[column])) for column in shown]
        return Formula(left, [sum_of(self.intercept, terms, more=len(shown) < len(used))])


def strongest(strength: Floats, most: int) -> NDArray[np.intp]:
    """The positions of the largest values, in their own order."""
    return np.sort(np.argsort(-strength, kind="stable")[:most])


def term_name(feature: Feature) -> Text:
    if feature.knots is not None:
        return msg("rank({name})", name=feature.name)
    if feature.kind == "indicator" and feature.levels:
        return joined(["[", feature.source, "=", level_text(feature.levels[-1]), "]"])
    return feature.name


def reference_name(feature: Feature) -> Text:
    return joined([feature.source, *map(level_text, feature.reference)], "=")


def sum_of(first: float, terms: Sequence[tuple[float, Text | None]], more: bool = False) -> Text:
    """As in 3 + 2 × x − 5 × z. A first number of 0 is left out."""
    parts: list[Text] = []
    for factor, name in terms if terms and not first else [(first, None), *terms]:
        sign = (" − " if factor < 0 else " + ") if parts else ("−" if factor < 0 else "")
        parts += [sign, Number(abs(float(factor))), *([] if name is None else ["\u00a0×\u00a0", name])]
    return joined([*parts, " + …"] if more else parts)


def reading_notes(legend: Legend) -> list[Block]:
    """What a term's number counts, where its name does not say."""
    features = [feature for feature in legend.features if feature.unit]
    notes: list[Text] = []
    references = {f.source: reference_name(f) for f in features if f.reference}
    if references:
        notes.append(
            msg(
                "A term in brackets is 1 for rows of that level, and otherwise 0. The reference levels have "
                "no term: {levels}.",
                levels=abridge(references.values()),
            )
        )
    if any(feature.knots is not None for feature in features):
        notes.append(msg("A rank goes from 0 for the least training value to 1 for the greatest."))
    unranked = [feature for feature in features if feature.knots is None]
    if dates := [feature.name for feature in unranked if feature.kind == "date"]:
        notes.append(msg("Counted in days since 1970: {names}.", names=abridge(dates)))
    if ordinals := [feature.name for feature in unranked if feature.kind == "ordinal"]:
        notes.append(msg("Counted in levels above the lowest: {names}.", names=abridge(ordinals)))
    return [Paragraph(joined(notes, " "))] if notes else []


def effects_chart(legend: Legend, sizes: Floats, axis: Text) -> Chart:
    shown = np.argsort(-abs(sizes), kind="stable")[:_BARS]
    return Chart(
        msg("The terms that weigh most"),
        Axis(axis),
        Axis(None, [term_name(legend.features[column]) for column in shown]),
        [Bars(np.arange(len(shown)), sizes[shown])],
        caption=msg("For one standard deviation more of each term, so that unlike units can be compared."),
    )

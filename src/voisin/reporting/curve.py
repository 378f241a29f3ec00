"""The slice of a study's scores that is shown: one parameter varies, and the others are as chosen."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voisin.document.charts import Axis, Chart, Line, Rule
from voisin.document.text import capitalised
from voisin.locale import Number, Text, msg
from voisin.metrics.rates import Floats
from voisin.metrics.scores import Score
from voisin.reporting.wording import value_text
from voisin.selection.candidates import Candidate
from voisin.selection.scores import Scores

# The ratio of the last value to the first, from which uneven values get a logarithmic axis.
_LOG_FROM_COUNTS, _LOG_FROM_FRACTIONS = 100, 20
_MOST_MARKERS = 40
_MOST_DRAWN = 300


@dataclass(frozen=True, eq=False)
class Curve:
    parameter: str
    label: Text
    # The candidates along the curve, in order; the value of the parameter in each; and which was chosen.
    scores: Scores
    values: list[Any]
    chosen: int

    @classmethod
    def of(cls, scores: Scores, choice: int) -> Curve | None:
        """Along the first parameter that varies, in the order of the learner's labels."""
        best = scores.candidates[choice]
        # The mean of a candidate that was dropped after a few splits is not comparable.
        scored = np.isfinite(scores.by_split()).sum(axis=1)
        rivals = np.flatnonzero(scored >= scored[choice]).tolist()
        for name in dict.fromkeys([*best.base.labels, *best.params]):
            members = [i for i in rivals if _differs_only_in(name, best, scores.candidates[i])]
            if len(members) > 1:
                value_of = {i: scores.candidates[i].params[name] for i in members}
                members.sort(key=lambda i: value_of[i] if _is_number(value_of[i]) else np.inf)
                along = _take(scores, members)
                return cls(
                    name, best.label(name), along, [value_of[i] for i in members], members.index(choice)
                )
        return None

    def thinned(self, most: int) -> Curve:
        """Evenly spaced candidates, among them the chosen one."""
        if len(self.values) <= most:
            return self
        kept = np.linspace(0, len(self.values) - 1, most).round().astype(int)
        chosen = int(np.abs(kept - self.chosen).argmin())
        kept[chosen] = self.chosen
        values = [self.values[i] for i in kept]
        return replace(self, scores=_take(self.scores, kept.tolist()), values=values, chosen=chosen)

    @property
    def texts(self) -> list[Text]:
        return [value_text(value, self.parameter) for value in self.values]

    def means(self, score: Score) -> list[Number]:
        return aligned(score, self.scores.mean(score.name))

    def title(self, score: Score) -> Text:
        return capitalised(msg("{score} by {parameter}", score=score.title, parameter=self.label))

    def named_axis(self) -> Axis:
        return Axis(capitalised(self.label), self.texts)

    def axis(self) -> tuple[Axis, Floats]:
        """The horizontal axis, and where each candidate stands on it."""
        if not all(map(_is_number, self.values)):
            return self.named_axis(), np.arange(len(self.values), dtype=float)
        places = np.array(self.values, float)
        steps = np.diff(places)
        whole = bool((places == places.round()).all())
        ratio = _LOG_FROM_COUNTS if whole else _LOG_FROM_FRACTIONS
        uneven = steps.max() > 2 * steps.min() and places[-1] >= ratio * places[places != 0][0] > 0
        if uneven and places[0] <= 0:
            return self.named_axis(), np.arange(len(places), dtype=float)
        return Axis(capitalised(self.label), log=bool(uneven), whole=whole), places

    def chart(self, score: Score, caption: Text | None = None) -> Chart:
        curve = self.thinned(_MOST_DRAWN)
        axis, places = curve.axis()
        mean, spread = curve.scores.mean(score.name), curve.scores.sd(score.name)
        low, high = (np.clip(end, *score.bounds) for end in (mean - spread, mean + spread))
        layers: list[Rule | Line] = [
            Rule(x=places[curve.chosen], label=msg("chosen: {value}", value=curve.texts[curve.chosen])),
            Line(places, mean, low, high, markers=len(places) <= _MOST_MARKERS),
        ]
        return Chart(self.title(score), axis, score_axis(score), layers, caption=caption)


def aligned(score: Score, values: Floats) -> list[Number]:
    """A column of scores, with as many decimals in each."""
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    spec = score.spec
    if not spec and 1e-3 <= largest < 1e12:
        spec = f",.{max(0, 3 - int(np.floor(np.log10(largest))))}f"
    return [Number(value, spec) for value in values]


def score_axis(score: Score) -> Axis:
    return Axis(capitalised(score.title), percent=score.spec.endswith("%"))


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))


def _differs_only_in(name: str, best: Candidate, other: Candidate) -> bool:
    if other.family != best.family or name not in other.params or other.params.keys() != best.params.keys():
        return False
    return all(key == name or repr(other.params[key]) == repr(value) for key, value in best.params.items())


def _take(scores: Scores, members: list[int]) -> Scores:
    candidates = tuple(scores.candidates[i] for i in members)
    return replace(
        scores, candidates=candidates, values=scores.values[members], replicates=scores.replicates[members]
    )

"""The confusion matrix, with the statistics that caret's confusionMatrix prints."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from voisin.document.display import Displayed, written_by
from voisin.document.text import shorten
from voisin.errors import VoisinError, abridge
from voisin.locale import Language, Message, Text, msg, plural, render
from voisin.metrics import scores
from voisin.metrics.intervals import Estimate
from voisin.metrics.outcome import Floats, Margins, cross_table, or_none, ratio
from voisin.metrics.uncertainty import binomial_interval
from voisin.options import listed
from voisin.table.column import Label, level_key, plain
from voisin.table.labels import check_class_count, class_number, common_classes, read_classes

# Each negative label, and its affirmative ones. ``level_key`` writes "no" and "non" as "false".
_AFFIRMATIVES = {
    "false": ("true", "si", "sí", "sim", "ja"),
    "0": ("1", "+1"),
    "-1": ("1", "+1"),
    "n": ("y", "o"),
    "f": ("t", "v"),
    "-": ("+",),
    "neg": ("pos",),
    "negative": ("positive",),
    "négatif": ("positif",),
    "negatif": ("positif",),
    "négative": ("positive",),
    "absent": ("present", "présent"),
    "absence": ("presence", "présence"),
    "nein": ("ja",),
}
# As in "nonspam", "not fraud" or "pas de panne".
_NEGATION = r"(?:no|non|not|pas|pas de|sans|without)[ _.-]?"
# Sums of products of counts must fit in 64 bits.
_MOST_COUNTED = 10**9
_ROLES = ("truth_from", "predicted_from")


def confusion(
    truth: Any = None,
    predicted: Any = None,
    *,
    positive: Label | None = None,
    labels: Sequence[Label] | None = None,
    tp: int | None = None,
    fp: int | None = None,
    fn: int | None = None,
    tn: int | None = None,
) -> Confusion:
    """Compare predicted classes with the true ones.

    The truth comes first, as in scikit-learn. caret's confusionMatrix takes the predictions first.
    With two classes, ``positive`` is by default the affirmative one, or else the less frequent.
    ``labels`` fixes the classes and their order, so that a class with no row keeps its place.

    Or give four counts, ``tp``, ``fp``, ``fn`` and ``tn``: true and false positives, false and true
    negatives. ``labels`` then names the negative class and the positive one, unless ``positive`` is given.
    """
    counts = {"tn": tn, "fn": fn, "fp": fp, "tp": tp}
    given = [part is not None for part in (truth, predicted, *counts.values())]
    if given == [False] * 2 + [True] * 4:
        return _from_counts(counts, labels, positive)
    if given != [True] * 2 + [False] * 4:
        raise VoisinError(
            msg("Give the true classes and the predicted ones, or else all four counts: tp, fp, fn and tn.")
        )
    (true_classes, actual), (predicted_classes, guessed) = read_classes(truth), read_classes(predicted)
    if len(actual) != len(guessed) or not len(actual):
        raise VoisinError(
            msg(
                "There are {truth} and {other}. Give one of each for every row.",
                truth=plural("{n} true value", "{n} true values", len(actual)),
                other=plural("{n} prediction", "{n} predictions", len(guessed)),
            )
        )
    check_class_count(max(len(true_classes), len(predicted_classes)))
    ordered: Any = None if labels is None else [*dict.fromkeys(map(plain, labels))]
    classes, (true_numbers, predicted_numbers) = common_classes([true_classes, predicted_classes], ordered)
    if labels is None:
        _check_comparable(
            *([classes[i] for i in np.unique(own)] for own in (true_numbers, predicted_numbers))
        )
    matrix = Confusion.count(true_numbers[actual], predicted_numbers[guessed], classes, None)
    chosen = default_positive(classes, matrix.margins.actual)
    if positive is not None:
        chosen = class_number(classes, positive)
    origins = _origin(msg("the first argument"), truth), _origin(msg("the second argument"), predicted)
    return replace(matrix, positive=None if chosen is None else classes[chosen], origins=origins)


def _from_counts(counts: dict[str, Any], labels: Sequence[Label] | None, positive: Label | None) -> Confusion:
    for name, count in counts.items():
        if not (isinstance(count, Real) and 0 <= float(count) <= _MOST_COUNTED and float(count).is_integer()):
            raise VoisinError(
                msg("{name} is {value}. Give a whole number from 0 to 1e9.", name=name, value=repr(count))
            )
    if not any(counts.values()):
        raise VoisinError(msg("The four counts are 0, so there is no row to score."))
    classes: Any = (0, 1) if labels is None else tuple(dict.fromkeys(map(plain, listed(labels))))
    if len(classes) != 2:
        raise VoisinError(msg("With four counts, labels names two classes: the negative, then the positive."))
    chosen = 1 if positive is None else class_number(classes, positive)
    matrix = np.array(list(counts.values()), np.int64).reshape(2, 2)
    return Confusion(matrix if chosen else matrix[::-1, ::-1], classes, classes[chosen])


class _ByClass:
    """A statistic of the positive class or, when there is none, a dict of it by class."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, matrix: Confusion | None, owner: type) -> Any:
        if matrix is None:
            return self
        if matrix.positive is not None:
            return matrix.by_class[matrix.positive][self.name]
        return {label: row[self.name] for label, row in matrix.by_class.items()}


@dataclass(frozen=True, eq=False, repr=False)
class Confusion(Displayed):
    """``counts[i, j]`` rows were predicted as ``labels[i]`` and truly are ``labels[j]``, as in caret."""

    # With weights, which are scaled to a mean of 1, they are not whole.
    counts: NDArray[Any]
    labels: tuple[Label, ...]
    positive: Label | None = None
    # For rows with groups or weights: their accuracy. The tests, which need neither, are undefined.
    by_group: Estimate | None = None
    # Where the truth and the predictions came from, when the user gave both and could have swapped them.
    origins: tuple[Text, Text] | None = None

    sensitivity = _ByClass()
    specificity = _ByClass()
    pos_pred_value = _ByClass()
    neg_pred_value = _ByClass()
    precision = _ByClass()
    recall = _ByClass()
    f1 = _ByClass()
    prevalence = _ByClass()
    detection_rate = _ByClass()
    detection_prevalence = _ByClass()
    balanced_accuracy = _ByClass()

    @classmethod
    def count(
        cls,
        truth: NDArray[Any],
        predicted: NDArray[Any],
        labels: tuple[Label, ...],
        positive: int | None,
        weights: Floats | None = None,
    ) -> Confusion:
        """From class numbers."""
        size = len(labels)
        check_class_count(size)
        shares = None if weights is None else weights / weights.mean()
        counts = cross_table(predicted, size, truth, size, shares)
        return cls(counts, labels, None if positive is None else labels[positive])

    @cached_property
    def margins(self) -> Margins:
        return Margins.of_matrix(self.counts)

    @property
    def rounded(self) -> NDArray[np.int64]:
        """The counts as reports show them."""
        return np.asarray(np.rint(self.counts), np.int64)

    @property
    def n(self) -> int:
        return round(self.counts.sum())

    @property
    def correct(self) -> int:
        return round(np.trace(self.counts))

    @property
    def accuracy(self) -> float:
        return float(scores.accuracy(self.margins))

    @property
    def accuracy_interval(self) -> tuple[float, float] | None:
        """For independent rows, the exact (Clopper-Pearson) 95% interval."""
        return self.by_group.interval if self.by_group else binomial_interval(self.correct, self.n)

    @property
    def no_information_rate(self) -> float:
        return float(self.margins.actual.max() / self.n)

    @property
    def accuracy_p(self) -> float | None:
        """The chance of so many right answers from a model no better than the no-information rate."""
        if self.by_group:
            return None
        return float(special.bdtrc(self.correct - 1, self.n, self.no_information_rate))

    @property
    def kappa(self) -> float | None:
        return or_none(scores.kappa(self.margins))

    @property
    def mcc(self) -> float | None:
        return or_none(scores.matthews(self.margins))

    @property
    def mcnemar_p(self) -> float | None:
        """R's test of symmetry. It is undefined when two classes are never confused."""
        above = np.triu_indices(len(self.labels), k=1)
        one_way, other_way = self.counts[above], self.counts.T[above]
        if self.by_group or not len(one_way):
            return None
        gap = np.abs(one_way - other_way).astype(np.float64)
        if len(self.labels) == 2 and gap.any():
            gap -= 1  # R's continuity correction
        return or_none(special.chdtrc(len(gap), ratio(gap**2, one_way + other_way).sum()))

    @cached_property
    def by_class(self) -> dict[Label, dict[str, float | None]]:
        """Every statistic of each class against the others."""
        m = self.margins
        sensitivity, specificity = scores.sensitivity(m), scores.specificity(m)
        precision = scores.precision(m)
        columns: dict[str, Floats] = {
            "sensitivity": sensitivity,
            "specificity": specificity,
            "pos_pred_value": precision,
            "neg_pred_value": scores.negative_predictive_value(m),
            "precision": precision,
            "recall": sensitivity,
            # caret takes F1 from precision and recall, so it is undefined with either.
            "f1": ratio(2 * precision * sensitivity, precision + sensitivity),
            "prevalence": m.actual / m.n,
            "detection_rate": m.hits / m.n,
            "detection_prevalence": m.predicted / m.n,
            "balanced_accuracy": (sensitivity + specificity) / 2,
        }
        return {
            label: {name: or_none(values[position]) for name, values in columns.items()}
            for position, label in enumerate(self.labels)
        }

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        accuracy = ("n", "accuracy", "accuracy_interval", "no_information_rate", "accuracy_p")
        return {
            **{name: getattr(self, name) for name in (*accuracy, "kappa", "mcnemar_p", "mcc", "positive")},
            **({} if self.positive is None else self.by_class[self.positive]),
            **{role: render(origin, lang) for role, origin in zip(_ROLES, self.origins or (), strict=False)},
            "labels": list(self.labels),
            "axes": {"rows": "predicted", "columns": "truth"},
            "counts": self.counts.tolist(),
            "by_class": [{"label": label, **row} for label, row in self.by_class.items()],
        }

    document = written_by("voisin.metrics.report:confusion_document")
    full_document = written_by("voisin.metrics.report:confusion_report")


def default_positive(classes: Sequence[Label], counts: Any) -> int | None:
    """The affirmative of a pair such as no and yes, or else the less frequent class, or else the later.

    With more than two classes, none is positive.
    """
    if len(classes) != 2:
        return None
    keys = [level_key(label) for label in classes]
    for position, (own, other) in enumerate([keys, keys[::-1]]):
        if own in _AFFIRMATIVES.get(other, ()) or re.fullmatch(_NEGATION + re.escape(own), other):
            return position
    return 0 if counts[0] < counts[1] else 1


def _origin(argument: Message, labels: Any) -> Text:
    name = getattr(labels, "name", None)
    if not (isinstance(name, str) and name):
        return argument
    return msg('{argument}, "{name}"', argument=argument, name=shorten(name, 30))


def _check_comparable(truth: list[Label], predicted: list[Label]) -> None:
    """Probabilities or class numbers given as predictions would otherwise score 0 in silence."""
    strangers = set(predicted) - set(truth)
    fractions = any(isinstance(label, float) and not label.is_integer() for label in strangers)
    other_kind = {isinstance(label, str) for label in predicted}.isdisjoint(
        isinstance(label, str) for label in truth
    )
    if fractions or other_kind:
        raise VoisinError(
            msg(
                "The true classes are {truth}, but the predictions are {predicted}. Give predicted classes, "
                "written as the true ones are.",
                truth=abridge(map(str, truth), 5),
                predicted=abridge(map(str, predicted), 5),
            )
        )

"""The Gini index and the entropy of a node, and what a split gains, worked step by step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from voisin.document.blocks import Document, Formula, Grid, Paragraph, Section, joined
from voisin.document.display import Displayed
from voisin.errors import VoisinError
from voisin.locale import Language, Number, Text, msg
from voisin.metrics.outcome import Floats
from voisin.table.column import shown

# The most that a reader can take in: terms in a sum, branches worked, and classes in the table.
_TERMS_SHOWN, _BRANCHES_WORKED, _CLASSES_SHOWN = 8, 6, 12

_GINI, _ENTROPY = msg("Gini"), msg("Entropy")


def impurity(counts: Any, *, labels: Sequence[Any] | None = None) -> Impurity:
    """Work out the Gini index and the entropy, in bits, of a node or of a split.

    For a node, give the count of each class: ``[549, 342]`` or ``{"died": 549, "survived": 342}``.
    For a split, give those of each branch: ``[[81, 233], [468, 109]]``, or by name,
    ``{"female": [81, 233], "male": [468, 109]}``. ``labels`` names the classes of such lists.
    """
    if hasattr(counts, "columns") and hasattr(counts, "index"):
        # A cross table of pandas has a line for each branch.
        counts = counts.T.to_dict()
    keys, items = _named(counts)
    split = bool(items) and all(_named(item)[1] for item in items)
    branches = [_named(item) for item in items] if split else [(keys, items)]
    classes = list(dict.fromkeys(name for names, _ in branches for name in names or ()))
    try:
        lines = [
            [dict(zip(names, cells, strict=True)).get(name, 0) for name in classes] if names else cells
            for names, cells in branches
        ]
        table = np.array(lines, np.float64)
    except (TypeError, ValueError):
        table = np.zeros(0)
    if table.ndim != 2 or not (table >= 0).all() or not 0 < table.sum() < np.inf:
        raise VoisinError(
            msg(
                "The counts are {value}. Give the number of rows in each class, as in [9, 5], or a list of "
                "as many numbers for each branch, as in [[6, 2], [3, 3]].",
                value=shown(repr(counts)),
            )
        )
    classes = list(labels) if labels is not None else classes or list(range(1, table.shape[1] + 1))
    if len(classes) != table.shape[1]:
        raise VoisinError(
            msg("labels must have one name for each class: {count} in all.", count=table.shape[1])
        )
    names = (keys or range(1, len(table) + 1)) if split else ()
    nodes = {name: Impurity(line, tuple(classes), {}) for name, line in zip(names, table, strict=False)}
    return Impurity(table.sum(axis=0), tuple(classes), {n: node for n, node in nodes.items() if node.n})


@dataclass(frozen=True, eq=False, repr=False)
class Impurity(Displayed):
    """``gini`` and ``entropy`` are those of the node, before any split."""

    counts: Floats
    labels: tuple[Any, ...]
    # By name, those that hold a row. Empty for a node alone.
    branches: dict[Any, Impurity]

    @property
    def n(self) -> float:
        return float(self.counts.sum())

    @property
    def gini(self) -> float:
        return float(1 - ((self.counts / self.n) ** 2).sum())

    @property
    def entropy(self) -> float:
        shares = self.counts[self.counts > 0] / self.n
        return float(0.0 - shares @ np.log2(shares))

    @property
    def gini_after(self) -> float | None:
        """The mean over the branches, each weighted by its rows."""
        return self._after("gini")

    @property
    def entropy_after(self) -> float | None:
        return self._after("entropy")

    @property
    def gini_gain(self) -> float | None:
        return _fall(self.gini, self.gini_after)

    @property
    def entropy_gain(self) -> float | None:
        """The information gain."""
        return _fall(self.entropy, self.entropy_after)

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        names = ("gini", "entropy", "gini_after", "entropy_after", "gini_gain", "entropy_gain")
        return {
            "labels": list(self.labels),
            "counts": self.counts.tolist(),
            **{name: getattr(self, name) for name in names},
            "branches": {name: branch.to_dict() for name, branch in self.branches.items()},
        }

    def document(self) -> Document:
        measured = msg("pₖ is the share of class k. A class with no row adds nothing.")
        if not self.branches:
            text = msg(
                "The Gini index is {gini}, and the entropy in bits is {entropy}.",
                gini=_figure(self.gini),
                entropy=_figure(self.entropy),
            )
            blocks = Paragraph(text, lead=True), _table(self), measured, _formulas(self, True)
            return Document(msg("Impurity of a node"), blocks)
        text = msg(
            "The split lowers the Gini index by {gini}. Its information gain in bits is {entropy}.",
            gini=_figure(self.gini_gain),
            entropy=_figure(self.entropy_gain),
        )
        worked = list(self.branches.items())[:_BRANCHES_WORKED]
        weighing = msg("Each branch counts for its share of the rows.")
        sections = [
            Section(msg("Before the split"), [measured, _formulas(self, True)]),
            *(Section(_branch(name), _formulas(branch, False)) for name, branch in worked),
            Section(msg("What the split gains"), [weighing, _gain(self, "gini"), _gain(self, "entropy")]),
        ]
        return Document(msg("Impurity of a split"), [Paragraph(text, lead=True), _table(self), sections])

    def _after(self, measure: str) -> float | None:
        parts = [branch.n / self.n * getattr(branch, measure) for branch in self.branches.values()]
        return sum(parts) if parts else None


def _fall(before: float, after: float | None) -> float | None:
    """Below the 14th decimal, it is made of rounding errors."""
    return None if after is None else max(0.0, round(before - after, 14))


def _named(given: Any) -> tuple[list[Any] | None, list[Any]]:
    """The names, if any, and the items. Something that is no collection has none."""
    if isinstance(given, Mapping) or hasattr(given, "items"):
        return [name for name, _ in given.items()], [item for _, item in given.items()]
    return None, list(given) if np.iterable(given) and not isinstance(given, str) else []


def _branch(name: object) -> Text:
    return msg("Branch {name}", name=str(name))


def _table(node: Impurity) -> Grid:
    named: list[tuple[Text, Impurity]] = [(_branch(name), one) for name, one in node.branches.items()]
    listed = len(node.labels) if len(node.labels) <= _CLASSES_SHOWN else 0
    rows = [
        [name, *map(_count, one.counts[:listed]), _count(one.n), _figure(one.gini), _figure(one.entropy)]
        for name, one in [*named, (msg("All rows"), node)]
    ]
    classes = [
        label if isinstance(label, str) else msg("Class {label}", label=str(label))
        for label in node.labels[:listed]
    ]
    return Grid(["", *classes, msg("Total"), _GINI, _ENTROPY], rows)


def _formulas(node: Impurity, general: bool) -> list[Formula]:
    shares = [_fraction(count, node.n) for count in node.counts if count]
    squares = _less("1", [joined(["(", share, ")²"]) for share in shares])
    logarithms = _less("", [joined([share, "\u00a0×\u00a0log₂(", share, ")"]) for share in shares])
    return [
        Formula(_GINI, [*["1 − Σ pₖ²"] * general, squares, _figure(node.gini)]),
        Formula(_ENTROPY, [*["− Σ pₖ × log₂(pₖ)"] * general, logarithms, _figure(node.entropy)]),
    ]


def _gain(node: Impurity, measure: str) -> Formula:
    before, after, gain = (_figure(getattr(node, measure + part)) for part in ("", "_after", "_gain"))
    terms = [
        joined([_fraction(branch.n, node.n), _figure(getattr(branch, measure))], "\u00a0×\u00a0")
        for branch in node.branches.values()
    ]
    title = msg("Fall in Gini") if measure == "gini" else msg("Information gain")
    return Formula(title, [_less(before, terms), _less(before, [after]), gain])


def _less(first: Text, terms: Sequence[Text]) -> Text:
    kept = [*terms[:_TERMS_SHOWN], *["…"] * (len(terms) > _TERMS_SHOWN)]
    return joined([first, " − " if first else "− ", joined(kept, " − ")])


def _fraction(part: float, whole: float) -> Text:
    return joined([_count(part), _count(whole)], "/")


def _count(count: float) -> Number:
    return Number(float(count), ",.10g")


def _figure(value: float | None) -> Number:
    return Number(value, ".6g")

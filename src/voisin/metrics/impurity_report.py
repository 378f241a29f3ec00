"""An Impurity, worked step by step."""

from __future__ import annotations

from collections.abc import Sequence

from voisin.document.blocks import Block, Document, Formula, Grid, Paragraph, Section, joined
from voisin.locale import Number, Text, msg
from voisin.metrics.impurity import Impurity

# The most that a reader can take in: terms in a sum, branches worked, and classes in the table.
_TERMS_SHOWN, _BRANCHES_WORKED, _CLASSES_SHOWN = 8, 6, 12

_GINI, _ENTROPY = msg("Gini"), msg("Entropy")


def working(node: Impurity) -> Document:
    measured = Paragraph(msg("pₖ is the share of class k. A class with no row adds nothing."))
    if not node.branches:
        text = msg(
            "The Gini index is {gini}, and the entropy in bits is {entropy}.",
            gini=_figure(node.gini),
            entropy=_figure(node.entropy),
        )
        blocks: list[Block] = [Paragraph(text, lead=True), _table(node), measured, *_formulas(node, True)]
        return Document(msg("Impurity of a node"), blocks)
    text = msg(
        "The split lowers the Gini index by {gini}. Its information gain in bits is {entropy}.",
        gini=_figure(node.gini_gain),
        entropy=_figure(node.entropy_gain),
    )
    worked = list(node.branches.items())[:_BRANCHES_WORKED]
    weighing = Paragraph(msg("Each branch counts for its share of the rows."))
    blocks = [
        Paragraph(text, lead=True),
        _table(node),
        Section(msg("Before the split"), [measured, *_formulas(node, True)]),
        *(Section(_branch(name), _formulas(branch, False)) for name, branch in worked),
        Section(msg("What the split gains"), [weighing, _gain(node, "gini"), _gain(node, "entropy")]),
    ]
    return Document(msg("Impurity of a split"), blocks)


def _branch(name: object) -> Text:
    return msg("Branch {name}", name=str(name))


def _table(node: Impurity) -> Grid:
    named: list[tuple[Text, Impurity]] = [(_branch(name), one) for name, one in node.branches.items()]
    shown = len(node.labels) if len(node.labels) <= _CLASSES_SHOWN else 0
    rows = [
        [name, *map(_count, one.counts[:shown]), _count(one.n), _figure(one.gini), _figure(one.entropy)]
        for name, one in [*named, (msg("All rows"), node)]
    ]
    classes = [
        label if isinstance(label, str) else msg("Class {label}", label=str(label))
        for label in node.labels[:shown]
    ]
    return Grid(["", *classes, msg("Total"), _GINI, _ENTROPY], rows)


def _formulas(node: Impurity, general: bool) -> list[Block]:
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
    shown = [*terms[:_TERMS_SHOWN], *["…"] * (len(terms) > _TERMS_SHOWN)]
    return joined([first, " − " if first else "− ", joined(shown, " − ")])


def _fraction(part: float, whole: float) -> Text:
    return joined([_count(part), _count(whole)], "/")


def _count(count: float) -> Number:
    return Number(float(count), ",.10g")


def _figure(value: float | None) -> Number:
    return Number(value, ".6g")

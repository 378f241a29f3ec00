"""An Inertia as Documents: a summary, and the decomposition worked step by step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import (
    Blocks,
    Bullets,
    Document,
    Facts,
    Formula,
    Grid,
    Paragraph,
    Section,
    joined,
    sentences,
)
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.inertia import Inertia
from voisin.metrics.outcome import TOO_SMALL, Floats, largest, safe_to_show

# The most that a reader can take in: in a table, and in a sum that is written out.
_MOST_CLASSES_SHOWN, MOST_COLUMNS_SHOWN, _TERMS_SHOWN = 30, 60, 5


def summary(inertia: Inertia) -> Document:
    notices = Bullets([notice.message for notice in inertia.notices])
    conclusion = Paragraph(share_explained(inertia), lead=True)
    return Document(msg("Inertia"), [_class_table(inertia), totals(inertia), notices, conclusion])


def report(inertia: Inertia, show_rows: bool = False) -> Document:
    *_, notices, conclusion = summary(inertia).blocks
    return Document(msg("Inertia"), [conclusion, notices, decomposition(inertia, show_rows)])


def share_explained(inertia: Inertia) -> Text:
    if inertia.explained is None:
        return msg("All the rows are equal, so there is no inertia to explain.")
    return plural(
        "A single class explains {share:.1%} of the inertia.",
        "The {n} classes explain {share:.1%} of the inertia.",
        len(inertia.classes),
        share=inertia.explained,
    )


def totals(inertia: Inertia) -> Facts:
    titles = msg("Total inertia"), msg("Within classes"), msg("Between classes"), msg("Share explained")
    return Facts(zip(titles, _figures(inertia), strict=True))


class Shown(NamedTuple):
    """The classes that a table or a chart shows, in their own order, and what it must say of the others."""

    codes: NDArray[np.intp]
    names: list[str]
    caption: Text

    @classmethod
    def of(cls, inertia: Inertia, show_rows: bool = True) -> Shown:
        """The largest. Pass ``show_rows`` wherever their values are shown, and not only their sizes."""
        codes, count = largest(inertia.sizes, _MOST_CLASSES_SHOWN), len(inertia.classes)
        cut = msg("Only the {shown} largest of the {count} classes are shown.", shown=len(codes), count=count)
        safe = codes[safe_to_show(inertia.counts, show_rows)[codes]]
        caption = sentences(len(codes) < count and cut, len(safe) < len(codes) and TOO_SMALL)
        return cls(safe, [str(inertia.classes[code]) for code in safe], caption)


def columns_caption(shown: int, count: int) -> Text:
    cut = msg("Only the {shown} best explained of the {count} columns are shown.", shown=shown, count=count)
    return cut if count > shown else ""


def decomposition(inertia: Inertia, show_rows: bool) -> Blocks:
    total, within, between, explained = _figures(inertia)
    sizes, added = inertia.sizes, inertia.within + inertia.between

    def added_up(values: Floats) -> Text:
        return _sum([Number(value, total.spec) for value in values])

    on_total = msg(
        "Inertia measures spread: it adds up the squared distances from rows xᵢ to a centre. "
        "The total takes every row to g, and each column brings one term."
    )
    weight = "wᵢ × " if _weighted(inertia) else ""
    total_steps = [f"Σ {weight}‖xᵢ − g‖²", added_up(inertia.total_by_column), total]

    on_within = msg(
        "The inertia Iₖ of a class takes its rows to its own centre. It equals the size nₖ of the class "
        "minus 1, times the sum Vₖ of its corrected variances."
    )
    products = [
        _product(size - 1, variance) if np.isfinite(variance) else Number(own, total.spec)
        for size, variance, own in zip(
            sizes, inertia.variances.sum(axis=1), inertia.within_by_class, strict=True
        )
    ]
    within_steps = ["Σ Iₖ = Σ (nₖ − 1) × Vₖ", _sum(products), added_up(inertia.within_by_class), within]

    on_between = msg(
        "The inertia between classes is what would remain if each row stood at the centre of its class."
    )
    products = list(map(_product, sizes, (inertia.moments.gaps**2).sum(axis=1)))
    between_steps = ["Σ nₖ × ‖gₖ − g‖²", _sum(products), added_up(inertia.between_by_class), between]

    check: Blocks = [
        msg("By Huygens's theorem, W + B equals T. The three were computed apart, so this is a check."),
        Formula("W + B", [_sum([within, between]), Number(added, total.spec)]),
        Formula("W + B − T", [Number(added - inertia.total, ".2g")]),
        Formula("B / T", [joined([between, total], " / "), explained]),
    ]
    return [
        Section(msg("The centres"), _centres(inertia, show_rows)),
        Section(msg("Total inertia"), [on_total, Formula("T", total_steps)]),
        Section(msg("Within classes"), [on_within, Formula("W", within_steps)]),
        Section(msg("Between classes"), [on_between, Formula("B", between_steps), _class_table(inertia)]),
        Section(msg("Share explained"), [check, _column_table(inertia)]),
    ]


def in_steps_of(values: Floats, step: float) -> list[Number]:
    """Numbers with just enough decimals to show two digits of ``step``, and so no rounding noise."""
    if not 1e-9 < step < 1e15:
        return [Number(float(value)) for value in values]
    decimals = max(0, 1 - math.floor(math.log10(step * 1.01)))
    return [Number(round(float(value), decimals) + 0.0, f",.{decimals}f") for value in values]


def _figures(inertia: Inertia) -> list[Number]:
    """T, W, B and B / T."""
    parts = inertia.total, inertia.within, inertia.between
    return [*(Number(part, _spec(inertia.total)) for part in parts), Number(inertia.explained, ".2%")]


def _class_table(inertia: Inertia) -> Grid:
    (codes, names, caption), spec = Shown.of(inertia), _spec(inertia.total)
    return Grid.of_columns(
        [
            (msg("Class"), names),
            (msg("Rows"), inertia.counts[codes]),
            _weighted(inertia) and (msg("Weight"), inertia.sizes[codes]),
            (msg("Within classes"), inertia.within_by_class[codes], spec),
            (msg("Between classes"), inertia.between_by_class[codes], spec),
        ],
        caption,
    )


def _centres(inertia: Inertia, show_rows: bool) -> Blocks:
    classes, columns = Shown.of(inertia, show_rows), largest(inertia.explained_by_column, MOST_COLUMNS_SHOWN)
    centres = np.vstack([inertia.centres[classes.codes], inertia.centre])
    deviations = np.sqrt(inertia.total_by_column / inertia.sizes.sum())
    rows = ([inertia.columns[j], *in_steps_of(centres[:, j], deviations[j] / 10)] for j in columns)
    caption = sentences(classes.caption, columns_caption(len(columns), len(inertia.columns)))
    return [
        msg("The centre gₖ of class k is the mean of its rows, and g is the mean of all the rows."),
        Grid([msg("Column"), *classes.names, msg("All rows")], rows, caption),
    ]


def _column_table(inertia: Inertia) -> Grid:
    shares = inertia.explained_by_column
    columns = np.argsort(-shares, kind="stable")[:MOST_COLUMNS_SHOWN]
    parts = np.array([inertia.total_by_column, inertia.within_by_column, inertia.between_by_column]).T
    rows = (
        [
            inertia.columns[j],
            *(Number(part, _spec(parts[j, 0])) for part in parts[j]),
            Number(shares[j], ".1%"),
        ]
        for j in columns
    )
    caption = columns_caption(len(columns), len(shares))
    return Grid([msg("Column"), "T", "W", "B", msg("Share explained")], rows, caption)


def _weighted(inertia: Inertia) -> bool:
    return not np.array_equal(inertia.sizes, inertia.counts)


def _product(size: float, factor: float) -> Text:
    return joined([Number(float(size)), Number(float(factor))], " × ")


def _sum(terms: Sequence[Text]) -> Text:
    shown = terms if len(terms) <= _TERMS_SHOWN else [*terms[: _TERMS_SHOWN - 2], "…", terms[-1]]
    return joined(shown, " + ")


def _spec(total: float) -> str:
    """Six digits of the total, and as many decimals for its parts, so that they can be seen to add up."""
    return f",.{max(0, 5 - math.floor(math.log10(total)))}f" if 1e-3 <= total < 1e15 else ".6g"

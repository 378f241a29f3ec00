"""An Inertia as Documents: a summary, and the decomposition worked step by step."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Block, Bullets, Document, Facts, Formula, Grid, Paragraph, Section, joined
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.inertia import Inertia
from voisin.metrics.outcome import largest

# The most that a reader can take in: in a table, and in a sum that is written out.
MOST_CLASSES_SHOWN = 30
MOST_COLUMNS_SHOWN = 60
_TERMS_SHOWN = 5


def summary(inertia: Inertia) -> Document:
    blocks = [class_table(inertia), totals(inertia), *_ending(inertia)]
    return Document(msg("Inertia"), blocks)


def report(inertia: Inertia, **options: Any) -> Document:
    return Document(msg("Inertia"), [*reversed(_ending(inertia)), *decomposition(inertia)])


def totals(inertia: Inertia) -> Facts:
    spec = _spec(inertia.total)
    return Facts(
        [
            (msg("Total inertia"), Number(inertia.total, spec)),
            (msg("Within classes"), Number(inertia.within, spec)),
            (msg("Between classes"), Number(inertia.between, spec)),
            (msg("Share explained"), Number(inertia.explained, ".2%")),
        ]
    )


def class_table(inertia: Inertia) -> Grid:
    spec = _spec(inertia.total)
    figures: list[tuple[Text, NDArray[np.number], str]] = [
        (msg("Rows"), inertia.counts, ""),
        (msg("Within classes"), inertia.within_by_class, spec),
        (msg("Between classes"), inertia.between_by_class, spec),
    ]
    if not np.array_equal(inertia.sizes, inertia.counts):
        figures.insert(1, (msg("Weight"), inertia.sizes, ""))
    rows: list[list[Text]] = [
        [str(inertia.classes[code]), *(Number(values[code], form) for _, values, form in figures)]
        for code in shown_classes(inertia)
    ]
    return Grid([msg("Class"), *(title for title, _, _ in figures)], rows, classes_caption(inertia))


def shown_classes(inertia: Inertia) -> NDArray[np.intp]:
    """The largest classes, in their own order."""
    return largest(inertia.sizes, MOST_CLASSES_SHOWN)


def classes_caption(inertia: Inertia) -> Text | None:
    count = len(inertia.classes)
    cut = msg(
        "Only the {shown} largest of the {count} classes are shown.", shown=MOST_CLASSES_SHOWN, count=count
    )
    return cut if count > MOST_CLASSES_SHOWN else None


def columns_caption(shown: int, count: int) -> Text | None:
    cut = msg("Only the {shown} best explained of the {count} columns are shown.", shown=shown, count=count)
    return cut if count > shown else None


def captions(*texts: Text | None) -> Text | None:
    given = [text for text in texts if text is not None]
    return joined(given, " ") if given else None


def decomposition(inertia: Inertia) -> list[Block]:
    return [
        Section(msg("The centres"), _centres(inertia)),
        Section(msg("Total inertia"), _total(inertia)),
        Section(msg("Within classes"), _within(inertia)),
        Section(msg("Between classes"), _between(inertia)),
        Section(msg("Share explained"), _share(inertia)),
    ]


def in_steps_of(values: NDArray[np.float64], step: float) -> list[Number]:
    """Numbers with just enough decimals to show two digits of ``step``, and so no rounding noise."""
    if not 1e-9 < step < 1e15:
        return [Number(float(value)) for value in values]
    decimals = max(0, 1 - math.floor(math.log10(step * 1.01)))
    return [Number(round(float(value), decimals) + 0.0, f",.{decimals}f") for value in values]


def _ending(inertia: Inertia) -> list[Block]:
    if inertia.explained is None:
        conclusion = msg("All the rows are equal, so there is no inertia to explain.")
    else:
        conclusion = plural(
            "A single class explains {share:.1%} of the inertia.",
            "The {n} classes explain {share:.1%} of the inertia.",
            len(inertia.classes),
            share=inertia.explained,
        )
    return [Bullets([notice.message for notice in inertia.notices]), Paragraph(conclusion, lead=True)]


def _centres(inertia: Inertia) -> list[Block]:
    classes, columns = shown_classes(inertia), _shown_columns(inertia)
    centres = np.vstack([inertia.centres[classes], inertia.centre])
    deviations = np.sqrt(inertia.total_by_column / inertia.sizes.sum())
    rows: list[list[Text]] = [
        [inertia.columns[column], *in_steps_of(centres[:, column], deviations[column] / 10)]
        for column in columns
    ]
    header: list[Text] = [msg("Column"), *(str(inertia.classes[code]) for code in classes), msg("All rows")]
    caption = captions(classes_caption(inertia), columns_caption(len(columns), len(inertia.columns)))
    text = msg("The centre gₖ of class k is the mean of its rows, and g is the mean of all the rows.")
    return [Paragraph(text), Grid(header, rows, caption)]


def _total(inertia: Inertia) -> list[Block]:
    spec = _spec(inertia.total)
    text = msg(
        "Inertia measures spread: it adds up the squared distances from rows xᵢ to a centre. "
        "The total takes every row to g, and each column brings one term."
    )
    terms = [Number(value, spec) for value in inertia.total_by_column]
    steps = [f"Σ {_weight(inertia)}‖xᵢ − g‖²", _sum(terms), Number(inertia.total, spec)]
    return [Paragraph(text), Formula("T", steps)]


def _within(inertia: Inertia) -> list[Block]:
    spec, variances = _spec(inertia.total), inertia.variances.sum(axis=1)
    text = msg(
        "The inertia Iₖ of a class takes its rows to its own centre. It equals the size nₖ of the class "
        "minus 1, times the sum Vₖ of its corrected variances."
    )
    products = [
        _product(size - 1, variance) if np.isfinite(variance) else Number(within, spec)
        for size, variance, within in zip(inertia.sizes, variances, inertia.within_by_class, strict=True)
    ]
    terms = [Number(value, spec) for value in inertia.within_by_class]
    steps = ["Σ Iₖ = Σ (nₖ − 1) × Vₖ", _sum(products), _sum(terms), Number(inertia.within, spec)]
    return [Paragraph(text), Formula("W", steps)]


def _between(inertia: Inertia) -> list[Block]:
    spec, squares = _spec(inertia.total), (inertia.moments.gaps**2).sum(axis=1)
    text = msg(
        "The inertia between classes is what would remain if each row stood at the centre of its class."
    )
    products = [_product(size, square) for size, square in zip(inertia.sizes, squares, strict=True)]
    terms = [Number(value, spec) for value in inertia.between_by_class]
    steps = ["Σ nₖ × ‖gₖ − g‖²", _sum(products), _sum(terms), Number(inertia.between, spec)]
    return [Paragraph(text), Formula("B", steps), class_table(inertia)]


def _share(inertia: Inertia) -> list[Block]:
    spec = _spec(inertia.total)
    total, within, between = (
        Number(value, spec) for value in (inertia.total, inertia.within, inertia.between)
    )
    added = inertia.within + inertia.between
    check = msg("By Huygens's theorem, W + B equals T. The three were computed apart, so this is a check.")
    return [
        Paragraph(check),
        Formula("W + B", [_sum([within, between]), Number(added, spec)]),
        Formula("W + B − T", [Number(added - inertia.total, ".2g")]),
        Formula("B / T", [joined([between, total], " / "), Number(inertia.explained, ".2%")]),
        _column_table(inertia),
    ]


def _column_table(inertia: Inertia) -> Grid:
    shares, columns = inertia.explained_by_column, _shown_columns(inertia)
    parts = np.array([inertia.total_by_column, inertia.within_by_column, inertia.between_by_column]).T
    rows: list[list[Text]] = [
        [
            inertia.columns[column],
            *(Number(value, _spec(parts[column, 0])) for value in parts[column]),
            Number(shares[column], ".1%"),
        ]
        for column in columns[np.argsort(-shares[columns], kind="stable")]
    ]
    header: list[Text] = [msg("Column"), "T", "W", "B", msg("Share explained")]
    return Grid(header, rows, columns_caption(len(columns), len(shares)))


def _shown_columns(inertia: Inertia) -> NDArray[np.intp]:
    return largest(inertia.explained_by_column, MOST_COLUMNS_SHOWN)


def _weight(inertia: Inertia) -> str:
    return "" if np.array_equal(inertia.sizes, inertia.counts) else "wᵢ × "


def _product(size: float, factor: float) -> Text:
    return joined([Number(float(size)), Number(float(factor))], " × ")


def _sum(terms: Sequence[Text]) -> Text:
    shown = terms if len(terms) <= _TERMS_SHOWN else [*terms[: _TERMS_SHOWN - 2], "…", terms[-1]]
    return joined(shown, " + ")


def _spec(total: float) -> str:
    """Six digits of the total, and as many decimals for its parts, so that they can be seen to add up."""
    return f",.{max(0, 5 - math.floor(math.log10(total)))}f" if 1e-3 <= total < 1e15 else ".6g"

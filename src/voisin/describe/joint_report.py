"""The correlations and the principal component analysis, in words, tables and charts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from voisin.describe.charts import blurred
from voisin.describe.correlations import ComponentAnalysis, Correlations
from voisin.document.blocks import Block, Document, Grid, Paragraph, joined
from voisin.document.charts import (
    DISTINCT_COLOURS,
    Axis,
    Bars,
    Chart,
    Labels,
    Layer,
    Line,
    Points,
    Rule,
    Segments,
    Tiles,
    spread,
)
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.outcome import Floats, largest

# The most columns in the map of correlations, in one that has its figures written, and in the circle.
_MOST_MAPPED, _MOST_LABELLED, _MOST_ARROWS = 40, 15, 20
# The most lines in a table of pairs, of eigenvalues and of columns.
_MOST_PAIRS, _MOST_EIGENVALUES, _MOST_COLUMNS = 10, 15, 40
# The side of the circle's chart in pixels, and how far it reaches.
_SIDE, _REACH = 380, 1.1
# Unless a report may show rows, each axis of their map is rounded to so many steps.
_STEPS = 100


def correlations_document(correlations: Correlations) -> Document:
    none = Paragraph(msg("Correlations need two numeric columns that vary together on some rows."))
    return Document(msg("Correlations"), correlation_blocks(correlations) or [none])


def correlation_blocks(correlations: Correlations) -> list[Block]:
    pairs = correlations.strongest(_MOST_PAIRS)
    if not pairs:
        return []
    rows: list[list[Text]] = [[first, second, Number(value, ".3f")] for first, second, value in pairs]
    guide = msg(
        "A correlation runs from −1 to 1. Near 0, no straight line links the two columns, though a curve "
        "may. Each uses the rows where both are filled."
    )
    table = Grid([msg("Column"), msg("Column"), msg("Correlation")], rows, msg("The strongest correlations"))
    return [Paragraph(guide), heat_map(correlations), table]


def strongest_pairs(correlations: Correlations, count: int) -> list[Block]:
    pairs = [
        joined([msg("{first} and {second}", first=first, second=second), " (", Number(value, ".2f"), ")"])
        for first, second, value in correlations.strongest(count)
    ]
    text = plural(
        "Strongest correlation: {pairs}.", "Strongest correlations: {pairs}.", len(pairs), pairs=pairs
    )
    return [Paragraph(text)] if pairs else []


def heat_map(correlations: Correlations) -> Chart:
    total = len(correlations.names)
    strengths = np.nan_to_num(np.abs(correlations.matrix)) - np.eye(total)
    shown = largest(strengths.max(axis=0), _MOST_MAPPED)
    matrix, places = correlations.matrix[np.ix_(shown, shown)], np.arange(len(shown))
    layers: list[Layer] = [Tiles(places, places, matrix, title=msg("Correlation"), limits=(-1.0, 1.0))]
    if len(shown) <= _MOST_LABELLED:
        y, x = np.nonzero(~np.isnan(matrix))
        layers.append(Labels(x, y, [Number(value, ".2f") for value in matrix[y, x].tolist()]))
    names = Axis(categories=[correlations.names[column] for column in shown])
    cut = msg("The {shown} most correlated of the {count} columns.", shown=len(shown), count=total)
    width = min(max(48 * len(shown), 200), 490)
    size = width, max(width * 3 // 4, 12 * len(shown))
    caption = cut if len(shown) < total else None
    return Chart(msg("Correlation matrix"), names, names, layers, caption=caption, size=size)


def components_document(pca: ComponentAnalysis, show_rows: bool = False) -> Document:
    return Document(msg("Principal component analysis"), component_blocks(pca, show_rows))


def components_in_brief(pca: ComponentAnalysis) -> Paragraph:
    text = plural(
        "Principal components of {count} standardised columns: the first holds all the inertia.",
        "Principal components of {count} standardised columns: the first {n} have the eigenvalues {values}, "
        "and hold {share:.1%} of the inertia.",
        min(2, len(pca.eigenvalues)),
        count=len(pca.names),
        values=msg(
            "{first} and {second}",
            first=Number(pca.eigenvalues[0], ",.3f"),
            second=Number(pca.eigenvalues[:2][-1], ",.3f"),
        ),
        share=pca.shares[:2].sum(),
    )
    filled = plural(
        "For this, {n} missing cell takes its column's mean.",
        "For this, {n} missing cells take their column's mean.",
        pca.filled,
    )
    return Paragraph(joined([text, filled], " ") if pca.filled else text)


def component_blocks(pca: ComponentAnalysis, show_rows: bool) -> list[Block]:
    blocks = [components_in_brief(pca), *_eigenvalues(pca)]
    if len(pca.eigenvalues) < 2:
        return blocks
    return [*blocks, _circle(pca), _variables(pca), _individuals(pca, show_rows)]


def _eigenvalues(pca: ComponentAnalysis) -> list[Block]:
    values, shares = pca.eigenvalues[:_MOST_EIGENVALUES], pca.shares[:_MOST_EIGENVALUES]
    numbers = np.arange(1, len(values) + 1)
    rows = [
        [Number(int(number)), Number(value, ",.4f"), Number(share, ".2%"), Number(total, ".2%")]
        for number, value, share, total in zip(numbers, values, shares, shares.cumsum(), strict=True)
    ]
    header = [msg("Component"), msg("Eigenvalue"), msg("Share of the inertia"), msg("Cumulative share")]
    cut = msg("The first {shown} of {count} components", shown=len(values), count=len(pca.eigenvalues))
    chart = Chart(
        msg("Eigenvalues"),
        Axis(msg("Component"), categories=[str(number) for number in numbers]),
        Axis(msg("Eigenvalue")),
        [Bars(numbers - 1, values), Rule(y=1.0)],
        caption=msg("A component above the dashed line holds more inertia than one column (Kaiser's rule)."),
    )
    return [Grid(header, rows, cut if len(values) < len(pca.eigenvalues) else None), chart]


def _best_shown(pca: ComponentAnalysis, most: int) -> tuple[list[str], Floats, Floats, Text | None]:
    """The columns nearest to the first plane: their names, coordinates and contributions, and a caption."""
    shown = largest(pca.cos2[:, :2].sum(axis=1), most)
    cut = msg("The {shown} best represented of the {count} columns.", shown=len(shown), count=len(pca.names))
    names, caption = [pca.names[column] for column in shown], cut if len(shown) < len(pca.names) else None
    return names, pca.variables[shown, :2], pca.contributions[shown, :2], caption


def _circle(pca: ComponentAnalysis) -> Chart:
    names, ends, _, cut = _best_shown(pca, _MOST_ARROWS)
    (x, y), turn = ends.T, np.linspace(0, 2 * np.pi, 121)
    layers: list[Layer] = [
        Line(np.cos(turn), np.sin(turn), guide=True),
        Rule(x=0.0),
        Rule(y=0.0),
        Segments(0 * x, 0 * y, x, y, arrows=True),
        Labels(x, y, names, side="outward", longest=22),
    ]
    guide = msg(
        "An arrow gives a column's correlations with the two components. It is well represented if it ends "
        "near the circle. Long arrows that point the same way are correlated columns."
    )
    across, up = (replace(pca.axes.chart_axis(position), limits=(-_REACH, _REACH)) for position in (0, 1))
    caption = joined([guide, cut], " ") if cut else guide
    return Chart(
        msg("Correlation circle"), across, up, layers, caption=caption, size=(_SIDE, _SIDE), equal=True
    )


def _variables(pca: ComponentAnalysis) -> Grid:
    names, ends, parts, cut = _best_shown(pca, _MOST_COLUMNS)
    rows: list[list[Text]] = [
        [name, *(Number(x, ".3f") for x in (*end, end @ end)), *(Number(x, ".1%") for x in part)]
        for name, end, part in zip(names, ends, parts, strict=True)
    ]
    header: list[Text] = [
        msg("Column"),
        *(msg("Correlation with component {number}", number=number) for number in (1, 2)),
        msg("Quality on the plane (cos²)"),
        *(msg("Contribution to component {number}", number=number) for number in (1, 2)),
    ]
    return Grid(header, rows, cut)


def _individuals(pca: ComponentAnalysis, show_rows: bool) -> Chart:
    count, classes = len(pca.individuals), pca.target and pca.target.grouping
    rows, groups = spread(count), None
    names: list[Text] = []
    if classes:
        shown, names = classes.commonest(DISTINCT_COLOURS)
        group_of = np.full(len(classes.sizes), -1)
        group_of[shown] = np.arange(len(shown))
        groups = group_of[classes.codes[rows]]
    x, y = (blurred(values, show_rows, _STEPS) for values in pca.individuals[rows, :2].T)
    caption = [msg("Rows that are close have similar values, as far as two components can show.")]
    if len(rows) < count:
        caption.append(msg("{count} of the {rows} rows are drawn.", count=len(rows), rows=count))
    if not show_rows:
        caption.append(msg("Positions are rounded, to hide the rows' exact values."))
    return Chart(
        msg("Map of the individuals"),
        pca.axes.chart_axis(0),
        pca.axes.chart_axis(1),
        [Rule(x=0.0), Rule(y=0.0), Points(x, y, groups)],
        names,
        pca.target.name if pca.target else None,
        joined(caption, " "),
        (440, 320),
    )

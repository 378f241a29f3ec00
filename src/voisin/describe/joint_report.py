"""The correlations and the principal component analysis, in words, tables and charts."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from voisin.describe.joint import ComponentAnalysis, Correlations
from voisin.document.blocks import Blocks, Document, Grid, GridColumn, joined, sentences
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
from voisin.metrics.components import dots
from voisin.metrics.outcome import largest
from voisin.recipe.inputs import Rows

# The most columns in the map of correlations, in one that has its figures written, and in the circle.
_MOST_MAPPED, _MOST_LABELLED, _MOST_ARROWS = 40, 15, 20
# The most lines in a table of pairs, of eigenvalues and of columns.
_MOST_PAIRS, _MOST_EIGENVALUES, _MOST_COLUMNS = 10, 15, 40
# The side of the circle's chart in pixels, and how far it reaches.
_SIDE, _REACH = 380, 1.1


def correlations_document(correlations: Correlations) -> Document:
    none = msg("Correlations need two numeric columns that vary together on some rows.")
    return Document(msg("Correlations"), correlation_blocks(correlations) or none)


def correlation_blocks(correlations: Correlations) -> Blocks:
    rows = [[*pair, Number(value, ".3f")] for *pair, value in correlations.strongest(_MOST_PAIRS)]
    guide = msg(
        "A correlation runs from −1 to 1. Near 0, no straight line links the two columns, though a curve "
        "may. Each uses the rows where both are filled."
    )
    table = Grid([msg("Column"), msg("Column"), msg("Correlation")], rows, msg("The strongest correlations"))
    return [guide, _heat_map(correlations), table] if rows else None


def strongest_pairs(correlations: Correlations, count: int) -> Text:
    pairs = [
        joined([msg("{first} and {second}", first=first, second=second), " (", Number(value, ".2f"), ")"])
        for first, second, value in correlations.strongest(count)
    ]
    text = plural(
        "Strongest correlation: {pairs}.", "Strongest correlations: {pairs}.", len(pairs), pairs=pairs
    )
    return text if pairs else ""


def _heat_map(correlations: Correlations) -> Chart:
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


def components_in_brief(pca: ComponentAnalysis) -> Text:
    first_two = [Number(value, ",.3f") for value in pca.eigenvalues[:2]]
    text = plural(
        "Principal components of {count} standardised columns: the first holds all the inertia.",
        "Principal components of {count} standardised columns: the first {n} have the eigenvalues {values}, "
        "and hold {share:.1%} of the inertia.",
        len(first_two),
        count=len(pca.names),
        values=msg("{first} and {second}", first=first_two[0], second=first_two[-1]),
        share=pca.shares[:2].sum(),
    )
    filled = plural(
        "For this, {n} missing cell takes its column's mean.",
        "For this, {n} missing cells take their column's mean.",
        pca.filled,
    )
    return sentences(text, pca.filled > 0 and filled)


def component_blocks(pca: ComponentAnalysis, show_rows: bool) -> Blocks:
    plane: Blocks = len(pca.eigenvalues) > 1 and [_circle(pca), _variables(pca), _individuals(pca, show_rows)]
    return [components_in_brief(pca), _eigenvalues(pca), plane]


def _eigenvalues(pca: ComponentAnalysis) -> Blocks:
    values, shares = pca.eigenvalues[:_MOST_EIGENVALUES], pca.shares[:_MOST_EIGENVALUES]
    numbers = np.arange(1, len(values) + 1)
    cut = msg("The first {shown} of {count} components", shown=len(values), count=len(pca.eigenvalues))
    table = Grid.of_columns(
        [
            (msg("Component"), numbers),
            (msg("Eigenvalue"), values, ",.4f"),
            (msg("Share of the inertia"), shares, ".2%"),
            (msg("Cumulative share"), shares.cumsum(), ".2%"),
        ],
        len(values) < len(pca.eigenvalues) and cut,
    )
    chart = Chart(
        msg("Eigenvalues"),
        Axis(msg("Component"), categories=[str(number) for number in numbers]),
        Axis(msg("Eigenvalue")),
        [Bars(numbers - 1, values), Rule(y=1.0)],
        caption=msg("A component above the dashed line holds more inertia than one column (Kaiser's rule)."),
    )
    return [table, chart]


def _best_shown(pca: ComponentAnalysis, most: int) -> tuple[Rows, list[str], Text]:
    """The columns nearest to the first plane: their positions, their names, and a caption."""
    shown = largest(pca.cos2[:, :2].sum(axis=1), most)
    cut = msg("The {shown} best represented of the {count} columns.", shown=len(shown), count=len(pca.names))
    return shown, [pca.names[column] for column in shown], cut if len(shown) < len(pca.names) else ""


def _circle(pca: ComponentAnalysis) -> Chart:
    shown, names, cut = _best_shown(pca, _MOST_ARROWS)
    (x, y), turn = pca.variables[shown, :2].T, np.linspace(0, 2 * np.pi, 121)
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
    title, caption = msg("Correlation circle"), sentences(guide, cut)
    return Chart(title, across, up, layers, caption=caption, size=(_SIDE, _SIDE), equal=True)


def _variables(pca: ComponentAnalysis) -> Grid:
    shown, names, cut = _best_shown(pca, _MOST_COLUMNS)
    ends, parts = pca.variables[shown].T, pca.contributions[shown].T
    columns: list[GridColumn] = [
        (msg("Column"), names),
        *((msg("Correlation with component {number}", number=n), ends[n - 1], ".3f") for n in (1, 2)),
        (msg("Quality on the plane (cos²)"), pca.cos2[shown, :2].sum(axis=1), ".3f"),
        *((msg("Contribution to component {number}", number=n), parts[n - 1], ".1%") for n in (1, 2)),
    ]
    return Grid.of_columns(columns, cut)


def _individuals(pca: ComponentAnalysis, show_rows: bool) -> Chart:
    count, classes = len(pca.individuals), pca.target and pca.target.grouping
    rows, groups = spread(count), None
    names: list[Text] = []
    if classes:
        shown, names = classes.commonest(DISTINCT_COLOURS)
        group_of = np.full(len(classes.sizes), -1)
        group_of[shown] = np.arange(len(shown))
        groups = group_of[classes.codes[rows]]
    (x, y), note = dots(pca.individuals[rows, :2].T, count, show_rows)
    caption = sentences(
        msg("Rows that are close have similar values, as far as two components can show."), note
    )
    across, up = map(pca.axes.chart_axis, (0, 1))
    layers: list[Layer] = [Rule(x=0.0), Rule(y=0.0), Points(x, y, groups)]
    legend = pca.target.name if pca.target else None
    return Chart(msg("Map of the individuals"), across, up, layers, names, legend, caption, (440, 320))

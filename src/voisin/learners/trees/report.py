"""A report's sections on a tree or a forest: a drawing, rules, out-of-bag error and importance.

Importance is how much worse the predictions get when one column of the table is shuffled. It is measured on
rows that the trees were not grown on. On their own rows, and in the fall of impurity, a column of noise looks
useful, because the trees have learned that noise by heart.
"""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.document.blocks import Block, Document, Facts, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Bars, Chart, Labels, Line, Segments, spread
from voisin.document.text import capitalised
from voisin.learners.arguments import root_mean_square
from voisin.learners.decision import decide, threshold_rule
from voisin.learners.learner import Evidence, Sample
from voisin.learners.reasons import common_decimals
from voisin.learners.trees.base import TreeLearner, tried_columns
from voisin.learners.trees.conditions import Wording
from voisin.learners.trees.forest import OutOfBag, RandomForest, never_out_of_bag
from voisin.learners.trees.kernels.grower import best_first
from voisin.learners.trees.kernels.predictor import MEANS, TreePredictor
from voisin.learners.trees.tree import DecisionTree
from voisin.locale import Message, Number, Text, msg, plural

# The part of a tree that is drawn, so that it fits on a page.
_MOST_LEAVES, _MOST_DEPTH = 12, 4
# The width of a level of the drawing, the height of a line of text, and the characters that fit in a box.
_LEVEL_PIXELS, _LINE_PIXELS, _LONGEST = 165, 14, 23
# The most lines in each table, and the most points in a curve.
_MOST_RULES, _MOST_COLUMNS, _CURVE_POINTS = 20, 20, 300

# Fewer shuffles, and then fewer rows, keep the descents of a wide or large forest under this number.
_MOST_DESCENTS = 10**8
_FEWEST_SHUFFLES, _MOST_SHUFFLES = 2, 10
_FEWEST_ROWS, _MOST_ROWS = 500, 5000
# Each task copies the rows once, and shuffles this many columns in turn.
_COLUMNS_A_COPY = 8

_DETOURS = msg(
    "A missing value takes the branch that training chose for missing values or, at a node that met none, "
    "the branch with more training weight. A level that the node never saw goes the same way."
)


class Importance(NamedTuple):
    """By shuffle, the rise in the Brier score or the RMSE, and in the share of errors."""

    name: str
    loss: NDArray[np.float64]
    errors: NDArray[np.float64]


def describe_tree(learner: DecisionTree, evidence: Evidence | None = None) -> Document:
    evidence = evidence or Evidence(learner._legend())
    words = Wording(learner, evidence.legend, learner.tree_)
    tree = words.tree
    weights, leaves = tree.weighted_n_node_samples, tree.children_left < 0
    impurity = words.impurity
    facts: list[tuple[Text, Text]] = [
        (msg("Leaves"), Number(tree.n_leaves)),
        (msg("Depth"), Number(tree.max_depth)),
        (msg("{impurity} at the root", impurity=impurity), Number(tree.impurity[0])),
        (
            msg("{impurity} in the leaves", impurity=impurity),
            Number(np.average(tree.impurity[leaves], weights=weights[leaves])),
        ),
    ]
    rule = threshold_rule(evidence.legend)
    if tree.n_leaves == 1:
        lone = msg(
            "The tree has no split: it predicts {prediction} for every row.", prediction=words.prediction(0)
        )
        return Document(capitalised(learner.title), [Facts(facts), *rule, Paragraph(lone)])
    chart = _draw(words, evidence.legend.target)
    blocks: list[Block] = [Facts(facts), *rule, chart, _rules(words), Paragraph(_DETOURS)]
    return Document(capitalised(learner.title), [*blocks, *_held_out_importance(learner, evidence)])


def describe_forest(forest: RandomForest, evidence: Evidence | None = None) -> Document:
    evidence = evidence or Evidence(forest._legend())
    trees = forest._predictor.trees
    tried = tried_columns(forest.max_features, forest.n_features_in_)
    facts: list[tuple[Text, Text]] = [
        (capitalised(forest.labels["n_estimators"]), Number(len(trees))),
        (
            capitalised(forest.labels["max_features"]),
            msg("{some} of {all}", some=tried, all=forest.n_features_in_),
        ),
        (msg("Mean leaves in a tree"), Number(round(fmean((len(tree.nodes) + 1) / 2 for tree in trees)))),
        (msg("Mean depth"), Number(fmean(forest._structure(tree).max_depth for tree in trees), ",.1f")),
    ]
    blocks: list[Block] = [Facts(facts), *threshold_rule(evidence.legend), Paragraph(_DETOURS)]
    train = evidence.train
    if train is not None and forest._bootstrap is not None and len(train.y) == forest._n_rows:
        X, y = np.ascontiguousarray(train.X), _positions(forest, train)
        result = forest._out_of_bag(X, y, evidence.legend)
        if result.predicted.any():
            blocks += [_out_of_bag(forest, result), _out_of_bag_importance(forest, evidence, X, y, result)]
            return Document(capitalised(forest.title), blocks)
    return Document(capitalised(forest.title), [*blocks, *_held_out_importance(forest, evidence)])


def _draw(words: Wording, target: str) -> Chart:
    tree = words.tree
    shallow = np.where(tree.depths < _MOST_DEPTH, tree.children_left, -1)
    left = best_first(shallow, tree.gain * tree.weighted_n_node_samples, _MOST_LEAVES)
    heights: dict[int, float] = {}
    tips: list[int] = []

    def place(node: int) -> float:
        if left[node] < 0:
            tips.append(node)
            heights[node] = -len(tips)
        else:
            heights[node] = (place(left[node]) + place(left[node] + 1)) / 2
        return heights[node]

    place(0)
    nodes = list(heights)
    children = [node for node in nodes if node]
    x, y = tree.depths[children], np.array([heights[node] for node in children])
    parent_y = np.array([heights[tree.parents[node]] for node in children])
    cut_short = [node for node in tips if tree.children_left[node] >= 0]

    def label(node: int) -> list[Text]:
        size = joined([words.size(node), " …" if node in cut_short else ""])
        return [*words.branch_lines(node), words.prediction(node), size]

    labels = list(map(label, nodes))
    groups = [words.winner(node) for node in nodes] if words.classes else None
    depth = int(tree.depths[nodes].max())
    caption = msg(
        "Read from left to right. Each box gives its condition, its prediction and its training rows."
    )
    if cut_short:
        caption = joined([caption, msg("Where “…” is shown, the tree goes on.")], " ")
    return Chart(
        msg("The top of the tree") if cut_short else msg("The tree"),
        Axis(hidden=True, limits=(-0.3, depth + 0.45)),
        Axis(hidden=True, limits=(-len(tips) - 0.5, -0.5)),
        [
            Segments(np.r_[x - 1, x - 1], np.r_[parent_y, y], np.r_[x - 1, x], np.r_[y, y]),
            Labels(tree.depths[nodes], list(heights.values()), labels, groups, True, longest=_LONGEST),
        ],
        groups=words.classes,
        legend=target if words.classes else None,
        caption=caption,
        size=(int(_LEVEL_PIXELS * (depth + 0.75)), _LINE_PIXELS * (max(map(len, labels)) + 1) * len(tips)),
    )


def _rules(words: Wording) -> Grid:
    tree = words.tree
    leaves = np.flatnonzero(tree.children_left < 0)
    shown = leaves[np.argsort(-tree.n_node_samples[leaves], kind="stable")[:_MOST_RULES]].tolist()
    header: list[Text] = [msg("Rule"), msg("Rows"), msg("Prediction")]
    rows = [
        [words.rule(leaf), Number(int(tree.n_node_samples[leaf])), words.prediction(leaf)] for leaf in shown
    ]
    if not words.classes:
        header.append(msg("Standard deviation"))
        rows = [[*row, Number(words.deviation(leaf))] for row, leaf in zip(rows, shown, strict=True)]
    caption = msg("The rules, one for each leaf, with their training rows")
    if len(shown) < len(leaves):
        caption = msg(
            "The rules of the {shown} largest of {leaves} leaves, with {share:.0%} of the training rows",
            shown=len(shown),
            leaves=len(leaves),
            share=tree.n_node_samples[shown].sum() / tree.n_node_samples[0],
        )
    return Grid(header, rows, caption)


def _out_of_bag(forest: RandomForest, result: OutOfBag) -> Section:
    classifying = forest._n_classes > 0
    errors = result.errors
    rows = int(result.predicted.sum())
    if classifying:
        score = msg("{error:.1%} of the {rows} rows are misclassified.", error=errors[-1], rows=rows)
    else:
        score = msg("The RMSE over the {rows} rows is {error}.", error=errors[-1], rows=rows)
    text = msg(
        "Each training row is predicted by the trees that did not draw it. {score} This figure is not the "
        "performance: it is too kind if the settings were tuned on these rows, or if the rows come in groups "
        "or follow one another in time.",
        score=score,
    )
    blocks: list[Block] = [Paragraph(text)]
    if rows < len(result.predicted):
        blocks.append(Paragraph(never_out_of_bag(len(result.predicted) - rows)))
    shown = np.unique(np.linspace(0, len(errors) - 1, _CURVE_POINTS).round().astype(int))
    chart = Chart(
        msg("Out-of-bag error by number of trees"),
        Axis(capitalised(forest.labels["n_estimators"]), whole=True),
        Axis(msg("Error rate") if classifying else msg("RMSE"), percent=classifying),
        [Line(shown + 1, errors[shown], markers=len(shown) == 1)],
        caption=msg("Once the curve is flat, more trees bring nothing."),
    )
    return Section(msg("Out-of-bag error"), [*blocks, chart])


def _positions(learner: TreeLearner, sample: Sample) -> NDArray[Any]:
    """The targets, with each class as its position among the learner's, or -1."""
    if not learner._n_classes:
        return sample.y
    return np.where(np.isin(sample.y, learner.classes_), np.searchsorted(learner.classes_, sample.y), -1)


def _out_of_bag_importance(
    forest: RandomForest, evidence: Evidence, X: NDArray[np.float64], y: NDArray[Any], result: OutOfBag
) -> Section:
    known = np.flatnonzero(result.predicted)
    rows = known[_affordable_rows(len(known), forest, evidence)]
    counted = np.array([counts[rows] == 0 for counts in forest._counts()])
    found = _permutation_importance(forest._predictor, X[rows], y[rows], counted, evidence)
    return _importance(found, forest, plural("{n} out-of-bag row", "{n} out-of-bag rows", len(rows)))


def _held_out_importance(learner: TreeLearner, evidence: Evidence) -> list[Block]:
    if evidence.held_out is None or len(evidence.held_out.y) < 2:
        return []
    sample = evidence.held_out.take(_affordable_rows(len(evidence.held_out.y), learner, evidence))
    y = _positions(learner, sample)
    found = _permutation_importance(learner._predictor, sample.X, y, None, evidence)
    return [_importance(found, learner, plural("{n} held-out row", "{n} held-out rows", len(y)))]


def _affordable_rows(rows: int, learner: TreeLearner, evidence: Evidence) -> NDArray[np.intp]:
    descents_a_row = _FEWEST_SHUFFLES * len(evidence.legend.sources()) * len(learner._predictor)
    return spread(
        rows, int(np.clip(_MOST_DESCENTS // descents_a_row, _FEWEST_ROWS, _MOST_ROWS)), evidence.seed
    )


def _importance(found: list[Importance], learner: TreeLearner, rows: Message) -> Section:
    shown, classifying = found[:_MOST_COLUMNS], learner._n_classes > 0
    rise = msg("Rise in Brier score") if classifying else msg("Rise in RMSE")
    text = msg(
        "Each column in turn is shuffled among {rows}, {shuffles} times. The more the error rises, the more "
        "the model relies on that column. Columns that repeat one another share their importance.",
        rows=rows,
        shuffles=len(found[0].loss),
    )
    losses = np.array([column.loss for column in shown])
    chart = Chart(
        msg("Permutation importance"),
        Axis(rise),
        Axis(categories=[column.name for column in shown]),
        [Bars(np.arange(len(shown)), losses.mean(axis=1), losses.min(axis=1), losses.max(axis=1))],
        caption=msg("Whiskers span the shuffles."),
    )
    header: list[Text] = [msg("Column"), rise]
    spec = "z.4f" if classifying else f"z{common_decimals(losses.mean(axis=1))}"
    table: list[list[Text]] = [[column.name, Number(column.loss.mean(), spec)] for column in shown]
    if classifying:
        header.append(msg("Fall in accuracy"))
        table = [
            [*row, Number(column.errors.mean(), "z.1%")] for row, column in zip(table, shown, strict=True)
        ]
    caption = None
    if len(shown) < len(found):
        caption = msg("The {shown} most important of {all} columns", shown=len(shown), all=len(found))
    return Section(msg("Importance of the columns"), [Paragraph(text), chart, Grid(header, table, caption)])


def _permutation_importance(
    predictor: TreePredictor,
    X: NDArray[np.float64],
    y: NDArray[Any],
    counted: NDArray[np.bool_] | None,
    evidence: Evidence,
) -> list[Importance]:
    """Most important first. ``y`` is -1 for a class that the trees do not know.

    ``counted`` marks the trees that may vote on each row: at least one for each.
    """
    legend, sources = evidence.legend, evidence.legend.sources()
    voters = len(predictor) if counted is None else counted.sum(axis=0)[:, np.newaxis]
    descents = len(X) * len(sources) * len(predictor)
    shuffles = int(np.clip(_MOST_DESCENTS // descents, _FEWEST_SHUFFLES, _MOST_SHUFFLES))
    generator = np.random.default_rng(evidence.seed)
    orders = [generator.permutation(len(X)) for _ in range(shuffles)]
    used = np.zeros(X.shape[1], bool)
    for tree in predictor.trees:
        used[tree.columns[tree.is_split]] = True

    def losses(cells: NDArray[np.float64]) -> tuple[float, float]:
        totals = np.zeros((len(cells), predictor.width))
        predictor.add(cells, totals, counted=counted)
        averages = totals / voters
        if predictor.output == MEANS:
            return root_mean_square(averages[:, 0] - y), np.nan
        # Halved, so that with two classes it is the usual score of one class's probability.
        brier = ((averages - (y[:, np.newaxis] == np.arange(predictor.width))) ** 2).sum(axis=1).mean() / 2
        return brier, np.mean(decide(averages, legend) != y)

    base = np.array(losses(np.ascontiguousarray(X)))

    def measure(names: Sequence[str]) -> list[Importance]:
        cells, results = X.copy(), []
        for name in names:
            columns, rises = sources[name], np.zeros((shuffles, 2))
            for shuffle, order in enumerate(orders if used[columns].any() else []):
                cells[:, columns] = X[:, columns][order]
                rises[shuffle] = losses(cells) - base
            cells[:, columns] = X[:, columns]
            results.append(Importance(name, *rises.T))
        return results

    names = list(sources)
    groups = [names[start:stop] for start, stop in parallel.blocks(len(names), _COLUMNS_A_COPY)]
    parts = parallel.run(measure, groups)
    return sorted((result for part in parts for result in part), key=lambda result: -result.loss.mean())

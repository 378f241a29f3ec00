"""A tree or a forest in words: drawings, rules, the out-of-bag error, and one prediction worked through."""

from __future__ import annotations

from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Bars, Chart, Labels, Line, Rule, Segments, renumbered
from voisin.document.text import capitalised
from voisin.learners.decision import ranked, threshold_outcome, threshold_rule
from voisin.learners.learner import Case, Evidence, Sample
from voisin.learners.trees.base import TreeLearner, tried_columns
from voisin.learners.trees.conditions import Wording
from voisin.learners.trees.forest import OutOfBag, RandomForest, never_out_of_bag
from voisin.learners.trees.kernels.grower import best_first
from voisin.learners.trees.kernels.predictor import VOTES
from voisin.learners.trees.kernels.structure import Structure
from voisin.learners.trees.tree import DecisionTree
from voisin.locale import Number, Text, msg
from voisin.recipe.legend import Legend

# The part of a tree that is drawn, so that it fits on a page.
_MOST_LEAVES, _MOST_DEPTH = 10, 4
# With more classes, their counts cannot fit in a box.
_MOST_COUNTED = 5
# The width of a level of the drawing, the height of a line of text, and the characters that fit in a box.
_LEVEL_PIXELS, _LINE_PIXELS, _LONGEST = 165, 14, 23
# The most lines in the table of rules, and the most points in a curve.
_MOST_RULES, _CURVE_POINTS = 20, 300
# The most lines in the tables of an explanation, so that they can be read at a glance.
_MOST_STEPS, _MOST_CLASSES = 60, 10
# A forest of up to so many trees has each one drawn.
_MOST_TREES = 10

_DETOURS = msg(
    "A missing value takes the branch that training chose for missing values or, at a node that met none, "
    "the branch with more training weight. A level that the node never saw goes the same way."
)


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
    return Document(
        capitalised(learner.title), [Facts(facts), *rule, chart, _rules(words), Paragraph(_DETOURS)]
    )


def draw_tree(learner: DecisionTree, legend: Legend | None = None) -> Chart:
    legend = legend or learner._legend()
    if (forest := vars(learner).get("_inherited")) is not None:
        # A member counts its forest's classes from 0, and they may be fewer than a study's.
        fewer = len(forest.classes) < len(legend.classes)
        classes = tuple(legend.classes[int(i)] for i in forest.classes) if fewer else legend.classes
        legend = replace(_alone(legend), classes=classes)
    return _draw(Wording(learner, legend, learner.tree_), legend.target)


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
            blocks.append(_out_of_bag(forest, result))
    if len(trees) <= _MOST_TREES:
        blocks.append(_trees(forest, _alone(evidence.legend)))
    return Document(capitalised(forest.title), blocks)


def _alone(legend: Legend) -> Legend:
    """A threshold and a calibration apply to the vote of a forest, and not to each of its trees."""
    return replace(legend, threshold=None, calibration=None)


def _trees(forest: RandomForest, legend: Legend) -> Section:
    charts = [
        replace(
            _draw(Wording(forest, legend, forest._structure(tree)), legend.target),
            title=msg("Tree {number} of the forest", number=number),
        )
        for number, tree in enumerate(forest._predictor.trees, 1)
    ]
    drawn = msg("Each tree grew on its own random draw of the training rows, with replacement.")
    return Section(msg("The trees of the forest"), [*[Paragraph(drawn)] * bool(forest.bootstrap), *charts])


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

    by_class = 0 < len(words.classes) <= _MOST_COUNTED and len(str(words.class_counts(0))) <= _LONGEST - 2

    def label(node: int) -> list[Text]:
        size = words.class_counts(node) if by_class else words.size(node)
        # A line that is too long is cut, which must not take the threshold with it.
        branch = words.branch(node)
        lines = [
            *([branch] if len(str(branch)) <= _LONGEST else words.branch_lines(node)),
            words.prediction(node),
            joined([size, " …" * (node in cut_short)]),
        ]
        return [*lines, words.class_impurity(node)] if words.classes else lines

    labels = list(map(label, nodes))
    winners = [words.winner(node) for node in nodes]
    names, group_of = renumbered(words.classes, winners)
    groups = group_of[winners] if words.classes else None
    depth = int(tree.depths[nodes].max())
    caption = msg(
        "Read from left to right. Each box gives its condition, its prediction and its training rows."
    )
    if by_class:
        counted = msg("They are added up class by class, in the order {classes}.", classes=words.classes)
        caption = joined([caption, counted], " ")
    if by_class and not np.array_equal(tree.weighted_n_node_samples, tree.n_node_samples):
        caption = joined([caption, msg("A row counts for its weight, or as often as it was drawn.")], " ")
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
        groups=names,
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


def explain_tree(learner: DecisionTree, case: Case) -> Document:
    row = np.array(case.x, np.float64).ravel()
    words = Wording(learner, case.legend, learner.tree_, row)
    leaf = int(learner._predictor.leaves(row[np.newaxis])[0, 0])
    path = words.tree.path(leaf)
    summary = msg(
        "The row reaches a leaf of {size}, which predicts {prediction}. Its rule: {rule}.",
        size=words.size(leaf),
        prediction=words.prediction(leaf),
        rule=words.rule(leaf),
    )
    blocks: list[Block] = [
        Paragraph(summary),
        *threshold_outcome(learner._predictor.averages(row[np.newaxis])[0], case.legend),
        _path(words, path),
        *_detours(words, path, row, case),
    ]
    if len(path) > 1:
        first: list[Block] = [_gain_formula(words.tree)]
        stumps = [Wording(learner, case.legend, learner._structure(stump)) for stump in learner._rivals]
        if len(stumps) > 1:
            first.append(_rivals(stumps, words.tree, case))
        blocks.append(Section(msg("Why this first split"), first))
    return Document(msg("The path through the tree"), blocks)


def explain_forest(forest: RandomForest, case: Case) -> Document:
    row = np.array(case.x, np.float64).reshape(1, -1)
    averages = forest._predictor.averages(row)[0]
    leaves, classes = forest._predictor.leaves(row)[0], forest._class_names(case.legend)
    own = np.array(
        [tree.nodes["cut"][leaf] for tree, leaf in zip(forest._predictor.trees, leaves, strict=True)]
    )
    hard = forest._predictor.output == VOTES
    vote = _vote(own, averages, classes, hard, case.legend) if classes else _spread(own, averages[0], case)
    return Document(msg("The vote of the forest"), vote)


def _path(words: Wording, path: list[int]) -> Grid:
    tree = words.tree
    shown = path if len(path) <= _MOST_STEPS else path[: _MOST_STEPS // 2] + path[-_MOST_STEPS // 2 :]
    rows: list[list[Text]] = [
        [
            Number(int(tree.depths[node])),
            words.branch(node),
            words.cell(node) if node else "",
            Number(int(tree.n_node_samples[node])),
            words.prediction(node),
            Number(tree.impurity[node]),
            Number(tree.gain[node]) if node != path[-1] else "",
        ]
        for node in shown
    ]
    header = [
        msg("Depth"),
        msg("Condition"),
        msg("This row"),
        msg("Rows"),
        msg("Prediction"),
        words.impurity,
        msg("Gain"),
    ]
    caption = msg("The nodes on the path. The gain is the impurity that a node's own split removes.")
    return Grid(header, rows, caption, frozenset({(len(rows) - 1, 4)}))


def _detours(words: Wording, path: list[int], row: NDArray[np.float64], case: Case) -> list[Block]:
    """A note on the columns whose value is missing where training had met no missing value."""
    tree = words.tree
    columns = [tree.feature[node] for node in path[:-1] if not tree.missing_seen[node]]
    names = list(dict.fromkeys(case.legend.features[j].name for j in columns if np.isnan(row[j])))
    text = msg(
        "{columns}: the value is missing or unknown, which no training row at that node was. "
        "The row took the branch with more training weight.",
        columns=names,
    )
    return [Paragraph(text)] if names else []


def _gain_formula(tree: Structure) -> Formula:
    left, weights = tree.children_left[0], tree.weighted_n_node_samples
    terms: list[Text] = [Number(tree.impurity[0])]
    for child in (left, left + 1):
        share = joined([Number(weights[child]), Number(weights[0])], "/")
        terms.append(joined([share, Number(tree.impurity[child])], " × "))
    general = msg("impurity − share on the left × its impurity − share on the right × its impurity")
    return Formula(msg("Gain"), [general, joined(terms, " − "), Number(tree.gain[0])])


def _rivals(stumps: list[Wording], tree: Structure, case: Case) -> Grid:
    rows: list[list[Text]] = [
        [
            case.legend.features[words.tree.feature[0]].name,
            words.branch(1),
            Number(int(words.tree.n_node_samples[1])),
            Number(words.tree.gain[0]),
        ]
        for words in stumps
    ]
    chosen = [(i, 3) for i, words in enumerate(stumps) if words.tree.feature[0] == tree.feature[0]]
    header = [msg("Column"), msg("Best split"), msg("Rows that meet it"), msg("Gain")]
    return Grid(header, rows, msg("The best columns at the root"), frozenset(chosen))


def _vote(
    own: NDArray[np.float64], proba: NDArray[np.float64], classes: list[str], hard: bool, legend: Legend
) -> list[Block]:
    votes = np.bincount(own.astype(np.intp), minlength=len(classes))
    order = [j for j in ranked(proba, legend)[:_MOST_CLASSES] if proba[j] > 0 or len(classes) == 2]
    rule = msg("The probability is the mean of the class's shares in the leaves that the row reaches.")
    outcome = threshold_outcome(proba, legend)
    if outcome and not hard:
        # A count of trees by their own majorities would suggest a rule that the model does not use.
        table: list[list[Text]] = [[classes[j], Number(proba[j], ".1%")] for j in order]
        grid = Grid([msg("Class"), msg("Probability")], table, marked=frozenset({(0, 1)}))
        return [Paragraph(rule), grid, *outcome]
    summary = msg(
        "Trees voting for {label}: {votes} of {trees}. {rule}",
        label=classes[order[0]],
        votes=int(votes[order[0]]),
        trees=len(own),
        rule=msg("The probability is the share of the votes.") if hard else rule,
    )
    rows: list[list[Text]] = [[classes[j], Number(int(votes[j])), Number(proba[j], ".1%")] for j in order]
    header = [msg("Class"), msg("Trees"), msg("Probability")]
    return [Paragraph(summary), Grid(header, rows, marked=frozenset({(0, 2)})), *outcome]


def _spread(own: NDArray[np.float64], mean: float, case: Case) -> list[Block]:
    names = msg("Lowest"), msg("First quartile"), msg("Median"), msg("Third quartile"), msg("Highest")
    figures = map(Number, np.quantile(own, [0, 0.25, 0.5, 0.75, 1]))
    summary = msg(
        "The trees predict {mean} for {target} on average, and spread as follows.",
        mean=mean,
        target=case.legend.target,
    )
    blocks: list[Block] = [Paragraph(summary), Facts(list(zip(names, figures, strict=True)))]
    if np.ptp(own) > 1e-9 * np.abs(own).max():
        counts, edges = np.histogram(own, "sturges")
        bars = Bars((edges[1:] + edges[:-1]) / 2, counts, thickness=edges[1] - edges[0])
        axes = Axis(case.legend.target), Axis(msg("Trees"), whole=True)
        blocks.append(
            Chart(msg("The predictions of the trees"), *axes, [bars, Rule(x=mean, label=msg("mean"))])
        )
    return blocks

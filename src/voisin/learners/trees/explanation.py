"""One prediction worked through: a tree's path, or a forest's vote and each column's part in it."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Block, Document, Facts, Formula, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Bars, Chart, Rule
from voisin.learners.decision import ranked, threshold_outcome
from voisin.learners.learner import Case
from voisin.learners.trees.conditions import Wording
from voisin.learners.trees.forest import RandomForest
from voisin.learners.trees.kernels.predictor import VOTES
from voisin.learners.trees.kernels.structure import Structure
from voisin.learners.trees.tree import DecisionTree
from voisin.locale import Number, Text, msg
from voisin.recipe.legend import Legend

# The most lines in each table, so that it can be read at a glance.
_MOST_STEPS, _MOST_CLASSES = 60, 10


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

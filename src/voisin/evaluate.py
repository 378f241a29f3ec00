"""Scores predictions that any tool has written beside the true values: numbers, classes or probabilities."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from voisin import parallel
from voisin.document.blocks import Blocks, Document, Facts, Paragraph, Section
from voisin.document.display import Displayed
from voisin.document.sections import notices_section
from voisin.document.text import capitalised
from voisin.document.writing import Reporting
from voisin.errors import VoisinError, abridge, check_choice, follows_lang
from voisin.locale import Language, msg, plural
from voisin.metrics.confusion import Confusion, default_positive
from voisin.metrics.intervals import Estimate, estimate, leading
from voisin.metrics.outcome import PREDICTION, PROBABILITY, Floats, Outcome, choose_classes, or_none
from voisin.metrics.probability_report import probability_sections
from voisin.metrics.report import facts
from voisin.metrics.scores import PROBABILITY_SCORES, SCORES, Errors, check_truth, find_score
from voisin.notices import Notice
from voisin.options import document_keywords, sort_keywords
from voisin.recipe.columns import read_target
from voisin.recipe.inputs import LARGEST_VALUE
from voisin.table.column import Column, ColumnType, Label, level_key
from voisin.table.labels import check_class_count, class_number, common_classes, factorise
from voisin.table.options import Reading
from voisin.table.read.tables import read_table
from voisin.table.table import Table

# How tools name the column of a class: probability_yes, .pred_yes, P(yes), yes_prob, H2O's p0, R's X0.
_NAMINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(.+)",
        r"\.?(?:probability|probabilité|proba|prob|pred|p)_(.+)",
        r"\.?(?:probability|probabilité|proba|prob|pred|p)[ _.(]+(.+?)\)?",
        r"(.+?)[ _.]+(?:probability|probabilité|proba|prob)",
        r"(?:proba|prob|p|x)(\d+)",
    )
]
# Probabilities are often rounded to two places.
_ROUNDING = 0.005

_NUMBER, _CATEGORY = ColumnType("number"), ColumnType("category")


@follows_lang
def evaluate(
    data: Any,
    truth: str,
    predicted: str | None = None,
    *,
    probability: str | Sequence[str] | None = None,
    positive: Label | None = None,
    threshold: float | None = None,
    score: str | None = None,
    task: str | None = None,
    lang: Language | None = None,
    jobs: int | None = None,
    **options: Any,
) -> Evaluation:
    """Score a table of predictions. The keywords are the options of ``voisin evaluate``."""
    reading, reporting = sort_keywords(options, Reading, Reporting)
    reporting.check(data)
    if threshold is not None:
        # It loads scikit-learn, which would triple the time of the command.
        from voisin.learners.arguments import check_number

        check_number("--threshold", threshold)
    check_choice("--task", task or "regression", ("classification", "regression"))
    with parallel.budget(jobs):
        table = read_table(data, reading)
        truth = table.resolve(truth)
        predicted, named = _prediction_columns(table, truth, predicted, probability, threshold)
        if named or positive is not None or threshold is not None:
            if task == "regression":
                raise VoisinError(msg("--probability, --positive and --threshold need classes, not numbers."))
            task = "classification"
        columns, notices = _read_columns(table, truth, predicted, named, task)
        if columns.truth.type.kind == "category":
            result = _of_classes(columns, positive, threshold, score, notices)
        else:
            result = _of_numbers(columns, score, notices)
        reporting.write(result, lang)
    return result.in_language(lang)


document_keywords(evaluate, Reporting)


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Displayed):
    """Every score is also an attribute: ``accuracy``, ``roc_auc``, ``rmse`` and so on."""

    n: int
    # None when the file ranks the rows and predicts no class.
    result: Confusion | Errors | None
    positive: Label | None
    probability_scores: dict[str, float | None]
    # The score that the user asked for, and the same or, if large errors deny it an interval, another score.
    headline: Estimate | None
    lead: Estimate | None
    notices: list[Notice]
    # The probabilities, for the report's curves.
    _outcome: Outcome | None = None
    # The one that made classes of them, if any did.
    _threshold: float | None = None

    def __getattr__(self, name: str) -> Any:
        fields = vars(self)
        if name in fields.get("probability_scores", ()):
            return fields["probability_scores"][name]
        if name.startswith("_") or not hasattr(fields.get("result"), name):
            raise AttributeError(f"This evaluation has no {name!r}.")
        return getattr(fields["result"], name)

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        return {
            "task": "regression" if isinstance(self.result, Errors) else "classification",
            "n": self.n,
            "positive": self.positive,
            **(self.result.to_dict() if self.result else {}),
            **self.probability_scores,
            "headline": self.headline.to_dict() if self.headline else None,
            "lead": self.lead.to_dict() if self.lead else None,
            "notices": [notice.to_dict(lang) for notice in self.notices],
        }

    def document(self) -> Document:
        own = self.result.document().blocks if self.result else self._ranked()
        scores = Facts(facts(self.probability_scores)) if self.probability_scores else None
        return Document(msg("Scores of the predictions"), [own, scores, self._conclusion()])

    def full_document(self, **options: Any) -> Document:
        own = self.result and self.result.full_document(**options)
        matrix = self.result if isinstance(self.result, Confusion) else None
        title, scores, label = msg("Predicted probabilities"), self.probability_scores, str(self.positive)
        blocks = [self._conclusion(), notices_section(self.notices)]
        blocks.append(Section(own.title, own.blocks) if own else self._ranked())
        if self._outcome is not None:
            blocks += probability_sections(title, scores, self._outcome, label, matrix, self._threshold)
        return Document(msg("Scores of the predictions"), blocks, plural("{n} row", "{n} rows", self.n))

    def _ranked(self) -> Facts:
        positive = self.positive is not None and (msg("Positive class"), str(self.positive))
        return Facts([(msg("Rows"), self.n), positive])

    def _conclusion(self) -> Blocks:
        if self.headline is None or self.lead is None:
            return None
        texts = [self.headline.text] if self.lead is self.headline else [self.headline.text, self.lead.text]
        if self.headline.unbounded:
            texts[0] = msg(
                "{score}, with no interval: {reason}.", score=texts[0], reason=self.headline.unbounded
            )
        return [Paragraph(capitalised(text), lead=True) for text in texts]


class _Scored(NamedTuple):
    """The columns that are scored, in the rows that have every value."""

    truth: Column
    predicted: Column | None
    probabilities: list[Column]


@dataclass(frozen=True, eq=False)
class _Probabilities:
    # (rows, classes). With one column among several classes: the rest together, then that class.
    table: Floats
    positive: int | None
    # False for scores that only rank the rows.
    bounded: bool
    against_rest: bool = False
    # Whether the one column given is that of the negative class.
    opposite: bool = False

    def outcome(self, truth: NDArray[Any]) -> Outcome:
        positive = self.positive
        if self.against_rest:
            truth, positive = (truth == positive).astype(np.intp), 1
        # No score of probabilities looks at the predicted classes.
        guesses = np.zeros((1, len(truth)), np.intp)
        return Outcome(truth, guesses, self.table[np.newaxis], self.table.shape[1], positive)


def _prediction_columns(
    table: Table,
    truth: str,
    predicted: str | None,
    probability: str | Sequence[str] | None,
    threshold: float | None,
) -> tuple[str | None, list[str]]:
    given = [probability] if isinstance(probability, str) else list(probability or ())
    named = [
        table.resolve(name) for text in given for name in ([text] if table.find(text) else text.split(","))
    ]
    if predicted is None and not named:
        # After a second run of voisin predict, the bare names hold the older predictions.
        if not table.find(PREDICTION) or table.find(f"{PREDICTION} (2)"):
            raise VoisinError(
                msg(
                    "Name the predictions with --predicted or --probability. The columns are: {names}.",
                    names=abridge(table.names),
                )
            )
        named = [name for name in table.names if name.startswith(PROBABILITY) and name != truth]
        predicted = PREDICTION if threshold is None else None
    if threshold is not None and (predicted is not None or not named):
        raise VoisinError(
            msg("--threshold turns probabilities into classes. Give --probability and no --predicted.")
        )
    predicted = None if predicted is None else table.resolve(predicted)
    if truth in (predicted, *named):
        raise VoisinError(msg('"{name}" is given as both the truth and the prediction.', name=truth))
    return predicted, named


def _guess_task(table: Table, truth: str, predicted: str, notices: list[Notice]) -> str:
    """As a study would guess it, unless the predictions themselves show that they are numbers."""
    column, guesses = read_target(table, truth, None)
    if table.column(truth).type.kind == "category":
        return "classification"
    # Apart, since a prediction that looks like a missing-value code is scored all the same.
    own = table.part(predicted, np.arange(len(table))).column(predicted)
    values = own.values[~np.isnan(own.values)]
    whole = own.type.kind == "category" or bool((values == np.round(values)).all())
    if column.type.kind == "category" and whole:
        notices += guesses
        return "classification"
    if set(map(level_key, column.levels)) == {"0", "1"} and values.min() >= 0 and values.max() <= 1:
        raise VoisinError(
            msg(
                'Column "{name}" looks like probabilities. Name it with --probability, '
                "or use --task regression.",
                name=predicted,
            )
        )
    if whole and not (np.nan_to_num(column.values) % 1).any():
        message = msg(
            "Both columns hold whole numbers, scored as numbers. "
            "If they are classes, use --task classification."
        )
        notices.append(Notice("task-guessed", message))
    return "regression"


def _read_columns(
    table: Table, truth: str, predicted: str | None, named: list[str], task: str | None
) -> tuple[_Scored, list[Notice]]:
    notices: list[Notice] = []
    codes: tuple[float, ...] = ()
    if task is None:
        task = _guess_task(table, truth, str(predicted), notices)
        codes = table.column(truth).type.missing_codes
    if task == "regression":
        kind, actual = _NUMBER, read_target(table, truth, task)[0]
    else:
        kind, actual = _CATEGORY, table.column(truth, replace(_CATEGORY, missing_codes=codes))
    guessed = [] if predicted is None else [table.column(predicted, kind)]
    columns = [actual, *guessed, *table.columns(named, [_NUMBER] * len(named))]
    gaps = np.any([np.isnan(column.values) for column in columns], axis=0)
    if gaps.all():
        raise VoisinError(msg("No row has both a true value and a prediction."))
    if gaps.any():
        message = plural(
            "{n} row with no true value or no prediction was left out: {rows}.",
            "{n} rows with no true value or no prediction were left out: {rows}.",
            gaps.sum(),
            rows=abridge(map(str, table.row_numbers[gaps][:9]), 8),
        )
        notices.append(Notice("rows-left-out", message))
        columns = [column.take(~gaps) for column in columns]
    scored = _Scored(columns[0], columns[1] if guessed else None, columns[1 + len(guessed) :])
    return scored, [*table.notices, *notices]


def _of_numbers(columns: _Scored, score: str | None, notices: list[Notice]) -> Evaluation:
    assert columns.predicted is not None
    for column in (columns.truth, columns.predicted):
        if max(column.values.max(), -column.values.min()) > LARGEST_VALUE:
            raise VoisinError(
                msg('Column "{column}" has values beyond 1e150. Use a larger unit.', column=column.name)
            )
    errors = Errors(
        columns.truth.values, columns.predicted.values, origins=(columns.truth.name, columns.predicted.name)
    )
    outcome = Outcome(errors.truth, errors.predicted[np.newaxis])
    headline = lead = None
    if score:
        asked = find_score(score, "regression")
        check_truth(asked, errors.truth, columns.truth.name)
        headline = estimate(asked, outcome)
        lead = leading(headline, lambda other: estimate(other, outcome))
    return Evaluation(errors.n, errors, None, {}, headline, lead, notices)


def _of_classes(
    columns: _Scored,
    positive: Label | None,
    threshold: float | None,
    score: str | None,
    notices: list[Notice],
) -> Evaluation:
    classes, truth, guessed = _numbered(columns, notices)
    chosen = None if positive is None else class_number(classes, positive)
    # A lone column of probabilities is itself about the positive class.
    if chosen is None and len(columns.probabilities) != 1:
        chosen = default_positive(classes, np.bincount(truth, minlength=len(classes)))
    outcome, scores = None, {}
    if columns.probabilities:
        proba = _read_probabilities(columns.probabilities, classes, chosen, notices)
        if not proba.bounded:
            text = msg(
                "The values are not probabilities from 0 to 1, so only the order that they give is scored."
            )
            notices.append(Notice("not-probabilities", text))
        chosen, outcome = proba.positive, proba.outcome(truth)
        names = [name for name in PROBABILITY_SCORES if proba.bounded or SCORES[name].reads == "ranking"]
        scores = {name: or_none(SCORES[name].measure(outcome)[0]) for name in names}
        if guessed is None:
            guessed, threshold = _decided(proba, classes, threshold, notices)
    result = None if guessed is None else Confusion.count(truth, guessed, classes, chosen)
    if result is not None and columns.predicted is not None:
        result = replace(result, origins=(columns.truth.name, columns.predicted.name))
    headline = None
    if score:
        asked = find_score(score, "classification")
        if outcome is not None and (asked.reads == "ranking" or asked.name in scores):
            headline = estimate(asked, outcome)
        elif guessed is not None and not asked.needs_proba:
            headline = estimate(asked, Outcome(truth, guessed[np.newaxis], None, len(classes), chosen))
        else:
            flag = "--probability" if asked.needs_proba else "--predicted"
            raise VoisinError(
                msg("The score {name} needs a suitable column under {option}.", name=asked.name, option=flag)
            )
    label = None if chosen is None else classes[chosen]
    return Evaluation(len(truth), result, label, scores, headline, headline, notices, outcome, threshold)


def _numbered(columns: _Scored, notices: list[Notice]) -> tuple[tuple[Label, ...], Any, Any]:
    """One list of classes, and the truth and the predictions as positions in it."""
    lists, codes = list[list[Label]](), []
    for column in filter(None, (columns.truth, columns.predicted)):
        seen, positions = factorise(column.values.astype(np.intp))
        check_class_count(len(seen))
        lists.append([column.levels[code] for code in seen])
        codes.append(positions)
    # A class of the model may have no row in this file.
    modelled = [
        c.name.removeprefix(PROBABILITY) for c in columns.probabilities if c.name.startswith(PROBABILITY)
    ]
    if len(modelled) > 1:
        whole = all(type(label) is int for label in lists[0]) and all(
            n.lstrip("-").isdecimal() for n in modelled
        )
        lists.append([int(name) if whole else name for name in modelled])
    classes, numbers = common_classes(lists)
    if columns.predicted is None:
        return classes, numbers[0][codes[0]], None
    strangers = [str(classes[number]) for number in np.setdiff1d(numbers[1], numbers[0])]
    if len(strangers) == len(numbers[1]) and len(classes) > 2 and len(modelled) < 2:
        raise VoisinError(
            msg(
                "The true classes are {truth}, but the predicted ones are {predicted}. Write both with the "
                "same labels, or name probabilities with --probability.",
                truth=abridge(map(str, lists[0]), 5),
                predicted=abridge(strangers, 5),
            )
        )
    if strangers:
        message = plural(
            "One predicted class is never the true one: {labels}.",
            "Some predicted classes are never the true one: {labels}.",
            len(strangers),
            labels=abridge(strangers),
        )
        notices.append(Notice("class-only-predicted", message))
    return classes, numbers[0][codes[0]], numbers[1][codes[1]]


def _decided(
    proba: _Probabilities, classes: tuple[Label, ...], threshold: float | None, notices: list[Notice]
) -> tuple[Any, float | None]:
    """The classes that the probabilities stand for, where they stand for any, and the threshold applied."""
    if len(classes) != 2:
        if threshold is not None:
            raise VoisinError(msg("--threshold needs two classes."))
        return proba.table.argmax(axis=1) if proba.table.shape[1] == len(classes) else None, None
    if threshold is None and not proba.bounded:
        return None, None
    if proba.opposite and not proba.bounded:
        raise VoisinError(
            msg("--threshold needs probabilities from 0 to 1, or the column of the positive class.")
        )
    threshold = 0.5 if threshold is None else threshold
    if proba.bounded and not 0 <= threshold <= 1:
        raise VoisinError(msg("--threshold is {value}. Give a probability, from 0 to 1.", value=threshold))
    assert proba.positive is not None
    message = msg(
        'A row counts as predicted "{label}" from {threshold} up. --threshold changes that.',
        label=str(classes[proba.positive]),
        threshold=threshold,
    )
    notices.append(Notice("threshold-applied", message))
    return choose_classes(proba.table, proba.positive, threshold), threshold


def _read_probabilities(
    columns: Sequence[Column], classes: Sequence[Label], positive: int | None, notices: list[Notice]
) -> _Probabilities:
    if len(classes) < 2:
        raise VoisinError(msg("Every row has the same true class, so probabilities cannot be scored."))
    # A label that is spelled exactly so comes before one that is only read alike.
    numbers = [{key(label): n for n, label in reversed([*enumerate(classes)])} for key in (str, level_key)]
    owners = [_owner(column.name, *numbers) for column in columns]
    if len(columns) == 1:
        return _of_one(columns[0], owners[0], classes, positive, notices)
    if len(columns) != len(classes) or set(owners) != set(range(len(classes))):
        raise VoisinError(
            plural(
                "The column {names} does not match the classes {classes}. Give one column for each class, "
                "named as in probability_{example}.",
                "The columns {names} do not match the classes {classes}. Name each after its class, as in "
                "probability_{example}, or give one column and --positive.",
                len(columns),
                names=abridge(column.name for column in columns),
                classes=abridge(map(str, classes)),
                example=str(classes[0]),
            )
        )
    table = np.column_stack([columns[position].values for position in np.argsort(np.array(owners))])
    bounded = table.min() >= 0 and np.allclose(table.sum(axis=1), 1, rtol=0, atol=_ROUNDING * len(classes))
    return _Probabilities(table, positive, bool(bounded))


def _of_one(
    column: Column, owner: int | None, classes: Sequence[Label], positive: int | None, notices: list[Notice]
) -> _Probabilities:
    if owner is None:
        owner = 1 if positive is None and len(classes) == 2 else positive
    if owner is None or (len(classes) > 2 and positive not in (None, owner)):
        raise VoisinError(
            msg(
                'Say with --positive which class "{name}" is the probability of: {classes}.',
                name=column.name,
                classes=abridge(map(str, classes)),
            )
        )
    message = msg(
        '"{name}" is read as the probability of "{label}".', name=column.name, label=str(classes[owner])
    )
    notices.append(Notice("probability-of", message))
    values = column.values
    bounded = bool(values.min() >= 0 and values.max() <= 1)
    pair = [1 - values if bounded else -values, values]
    table = np.column_stack(pair[::-1] if owner == 0 and len(classes) == 2 else pair)
    positive = owner if positive is None else positive
    return _Probabilities(table, positive, bounded, len(classes) > 2, positive != owner)


def _owner(name: str, by_label: dict[str, int], by_key: dict[str, int]) -> int | None:
    """The class that a column is named after."""
    labels = (found[1] for naming in _NAMINGS if (found := naming.fullmatch(name)))
    numbers = (by_label.get(label, by_key.get(level_key(label))) for label in labels)
    return next((number for number in numbers if number is not None), None)

"""A Study on one screen, and its full report."""

from __future__ import annotations

import reprlib
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import (
    Block,
    Blocks,
    Bullets,
    Cell,
    Document,
    Facts,
    Grid,
    GridColumn,
    Section,
    joined,
    sentences,
)
from voisin.document.charts import Axis, Bars, Chart, histogram
from voisin.document.sections import notices_section, repeating_section
from voisin.document.text import capitalised, in_full, shorten
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.confusion import Confusion
from voisin.metrics.probability_report import probability_sections
from voisin.metrics.report import (
    confusion_report,
    confusion_summary,
    errors_report,
    glossary,
)
from voisin.metrics.scores import Score
from voisin.recipe.report import column_summary, column_table
from voisin.study.report import conclusion
from voisin.study.report.columns import columns_section, what_drives_it
from voisin.study.report.curves import curve_sections
from voisin.study.report.tuning import (
    Curve,
    calibration_sentence,
    choice_sentence,
    choosing,
    comparison_tables,
    threshold_sentence,
)
from voisin.study.result import Study
from voisin.study.testing import HeldOut
from voisin.table.table import Table

# What fits on a line of the terminal, and then in a table or chart of a page.
_MOST_VALUES = 25

_CLASSES_IN_TABLE = 8
_STANDING_BARS, _LYING_BARS = 30, 12
_ROWS_SHOWN = 10
_COLUMNS_SHOWN = 12
_TARGET = msg("The target in the training rows")
_ROWS = Axis(msg("Training rows"), whole=True)


def summary(study: Study) -> Document:
    """The conclusion comes last, where the eye is when a command ends."""
    test, tested = study.test, len(study.design.test)
    blocks: Blocks = [
        notices_section(study.notices),
        Section(msg("Columns"), column_summary(study.columns)),
        Section(msg("Validation: {protocol}", protocol=study.design.description), _validation(study)),
        curve_sections(study, in_report=False),
        Section(msg("The model"), sentences(_scale(study), *study.findings.sentences)),
        test is not None
        and Section(
            msg("Test"), confusion_summary(test) if isinstance(test, Confusion) else test.document().blocks
        ),
        conclusion.conclusion(study),
    ]
    train, dropped = study.design.training_rows, _dropped(study)
    rows = sentences(
        plural(
            "{n} training row, {test} for the test",
            "{n} training rows, {test} for the test",
            train,
            test=tested,
        ),
        dropped > 0 and plural("{n} row left out", "{n} rows left out", dropped),
        separator=", ",
    )
    return Document(joined([_title(study), rows], " · "), blocks)


def full_report(study: Study, show_rows: bool = False) -> Document:
    model = study.model.learner.describe(study.evidence(show_rows))
    # A reader who stops at the conclusion must still learn that it may be false.
    doubts: Blocks = [
        msg("Before relying on this result:"),
        Bullets([notice.message for notice in study.doubts]),
    ]
    blocks: Blocks = [
        conclusion.conclusion(study, with_settings=False),
        conclusion.in_plain_terms(study),
        len(study.doubts) > 0 and doubts,
        what_drives_it(study),
        Section(msg("The test"), _test(study, show_rows)),
        columns_section(study),
        _data(study, show_rows),
        _protocol(study),
        choosing(study),
        curve_sections(study, in_report=True),
        Section(capitalised(model.title), [_scale(study), model.blocks]),
        notices_section(study.remarks),
        Section(msg("Glossary"), isinstance(study.test, Confusion) and glossary()),
        repeating_section(study.table, study.command or _call(study), study.options.seed),
    ]
    parts = [study.table.source, plural("{n} row", "{n} rows", study.rows), study.best.base.title]
    return Document(_title(study), blocks, sentences(*parts, separator=" · "))


def _title(study: Study) -> Text:
    return msg("Predicting {target}", target=study.target)


def _dropped(study: Study) -> int:
    return study.rows - study.design.training_rows - len(study.design.test)


def _validation(study: Study) -> Blocks:
    curve, design, spread = Curve.of(study.scores, study.choice), study.design, None
    blocks = comparison_tables(study, with_settings=False)
    if curve is not None and not study.standings:
        blocks = [_score_line(curve.thinned(_MOST_VALUES), study.score), curve.chart(study.score)]
    if curve is not None and design.repeats > 1 and not design.pooled:
        spread = msg(
            "Over the splits, its score has a standard deviation of {spread}, "
            "and {setting} wins {share:.0%} of the time.",
            spread=study.score.show(curve.scores.sd()[curve.chosen]),
            setting=conclusion.settings(study.best, [curve.parameter]),
            share=curve.scores.wins()[curve.chosen] / design.split_count,
        )
    # The rule decides the score at every even K, so the line of scores cannot be checked without it.
    rule = getattr(study.best.learner, "tied_vote", "nearest")
    ruled = rule != "nearest" and study.threshold is None and study.best.base.gives_votes
    tie = ruled and msg('A tied vote goes to the class "{label}".', label=str(rule))
    return [
        blocks,
        sentences(
            choice_sentence(study), spread, tie, calibration_sentence(study), threshold_sentence(study)
        ),
    ]


def _scale(study: Study) -> Text | None:
    if study.target_scale is None:
        return None
    return msg(
        "The model learns {scale}, and converts its predictions back. The figures of this section are on "
        "that scale. --target-scale none makes it learn the target itself.",
        scale=study.target_scale.name(study.target),
    )


def _score_line(curve: Curve, score: Score) -> Grid:
    title, means = capitalised(score.title), curve.means(score)
    if score.spec.endswith("%"):
        # One sign for the whole line makes room for more values.
        title = capitalised(joined([score.title, "(%)"], " "))
        means = [Number(100 * mean, ".1f") for mean in curve.scores.mean()]
    return Grid([capitalised(curve.label), *curve.texts], [[title, *means]], marked=[(0, curve.chosen + 1)])


def _data(study: Study, show_rows: bool) -> Section:
    table, test_table, dropped = study.table, study.problem.test_table, _dropped(study)
    text = sentences(
        msg(
            'The table has {rows} and {columns}. The model predicts "{target}" from {used} of the others.',
            rows=plural("{n} row", "{n} rows", study.rows - len(test_table or ())),
            columns=plural("{n} column", "{n} columns", len(table.names)),
            target=study.target,
            used=sum(note.used for note in study.columns),
        ),
        test_table is not None and msg("The test rows come from another table."),
        dropped > 0
        and plural(
            "{n} row was left out, as a notice explains.",
            "{n} rows were left out, as the notices explain.",
            dropped,
        ),
        study.model.learner.sharded
        and msg(
            "The target is described from a sample of {count} training rows.", count=len(study.training.y)
        ),
    )
    first = np.arange(min(len(table), _ROWS_SHOWN))
    rows = show_rows and Grid.of_columns(_cells(table.take(first), list(table.names)), msg("The first rows"))
    return Section(msg("The data"), [text, _target(study), column_table(study.columns), rows])


def _worst_rows(study: Study, trial: HeldOut) -> Blocks:
    """The test rows with the largest errors, or whose true class was thought least likely."""
    truth, predicted, shares = trial.outcome.truth, trial.outcome.predicted[0], trial.outcome.proba
    if shares is None:
        faults = np.abs(truth - predicted)
    else:
        faults = (truth != predicted) * (2 - shares[0, np.arange(len(truth)), truth])
    worst = np.argsort(-faults, kind="stable")[: min(_ROWS_SHOWN, np.count_nonzero(faults))]
    if not len(worst):
        return msg("Every test row was predicted exactly.")
    rows, names = (
        study.test_rows.take(worst),
        filter(None, [study.target, study.model.identifier, *study.model.columns]),
    )
    number, *cells = _cells(rows, [*filter(None, map(rows.find, names))])
    made = [str(study.classes[value]) if study.classes else value for value in predicted[worst].tolist()]
    return Grid.of_columns([number, (msg("Prediction"), made), *cells])


def _cells(table: Table, names: list[str]) -> list[GridColumn]:
    """The cells as they were written."""
    columns: list[GridColumn] = [(msg("Row"), table.row_numbers, "d")]
    columns += [(name, map(_written, table.cells[name].to_list())) for name in names[:_COLUMNS_SHOWN]]
    return columns + [("…", ["…"] * len(table))] * (len(names) > _COLUMNS_SHOWN)


def _written(cell: Any) -> Text:
    if cell is None or cell != cell:
        return ""
    return in_full(Number(cell)) if type(cell) in (int, float) else shorten(str(cell), 60)


def _target(study: Study) -> Block:
    y, names = study.problem.y[study.design.train], [str(label) for label in study.classes]
    if not names:
        figures = msg(
            "Mean {mean}, median {median}, standard deviation {spread}.",
            mean=y.mean(),
            median=np.median(y),
            spread=y.std(ddof=1),
        )
        return Chart(_TARGET, Axis(study.target), _ROWS, [histogram(y)], caption=figures)
    train = np.bincount(y, minlength=len(names))
    if len(names) > _CLASSES_IN_TABLE:
        return _class_chart(study.target, names, train)
    test = np.bincount(study.trial.outcome.truth if study.trial else y[:0], minlength=len(names))
    columns: list[GridColumn] = [
        (study.target, names),
        (msg("Training rows"), train),
        (msg("Test rows"), test),
    ]
    return Grid.of_columns([*columns, (msg("Share"), (train + test) / (train + test).sum(), ".1%")])


def _class_chart(target: str, names: list[str], counts: NDArray[np.intp]) -> Chart:
    """Letters and digits stand in their own order. Names lie down, the largest class first."""
    largest = np.argsort(-counts, kind="stable")
    standing = max(map(len, names)) <= 2
    drawn = np.sort(largest[:_STANDING_BARS]) if standing else largest[:_LYING_BARS]
    axis = Axis(target, [names[i] for i in drawn])
    x, y = (axis, _ROWS) if standing else (_ROWS, axis)
    cut = msg("The {shown} largest of {count} classes.", shown=len(drawn), count=len(names))
    bars = Bars(np.arange(len(drawn)), counts[drawn])
    return Chart(_TARGET, x, y, [bars], caption=cut if len(drawn) < len(names) else None)


def _protocol(study: Study) -> Section:
    design = study.design
    method = msg(
        "Fill values, scales and levels are learned on the training rows, and the model is fitted once."
    )
    pairs: list[tuple[Text, Cell]] = [
        (msg("Training rows"), design.training_rows),
        (msg("Test rows"), len(design.test)),
        (msg("Validation"), design.description),
    ]
    if design.split_count:
        method = msg(
            "Each candidate model is fitted on one part of the training rows, and scored on the rest, "
            "the validation rows. Fill values, scales and levels are learned afresh from each such part. "
            "The chosen candidate is then fitted on all the training rows."
        )
        pairs += [
            (msg("Splits"), design.split_count),
            (msg("Rows fitted in a split, at least"), design.fewest_training_rows),
            (msg("Rows scored in a split, on average"), design.validation_rows),
            (msg("Score that chooses"), study.score.title),
        ]
    weighted = msg("Fits and scores weigh the rows. Charts of single rows count each once.")
    tested = msg("The test rows were set aside before all this, and were scored once, at the end.")
    text = sentences(method, study.options.row_weight and weighted, study.trial is not None and tested)
    return Section(msg("The protocol"), [text, Facts(pairs)])


def _test(study: Study, show_rows: bool) -> Blocks:
    test, trial = study.test, study.trial
    if test is None or trial is None:
        return None
    rows = Section(msg("The worst predictions"), show_rows and _worst_rows(study, trial))
    if not isinstance(test, Confusion):
        return [errors_report(test, show_rows).blocks, rows]
    matrix, title, remark = confusion_report(test, explained=False), msg("Predicted probabilities"), None
    if study.model.legend.votes:
        title = msg("Shares of the vote")
        remark = msg("They are scored here as if they were probabilities, but are not calibrated.")
    # Of two classes, the likelier is the one that passes a half.
    threshold = study.threshold.value if study.threshold else 0.5 if len(study.classes) == 2 else None
    scores, label = study.probability_scores, str(study.positive)
    proba = probability_sections(title, scores, trial.outcome, label, test, threshold, remark)
    return [Section(matrix.title, matrix.blocks), proba, rows]


def _call(study: Study) -> str:
    """For a study that no command can repeat, such as one of a frame."""
    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = brief.maxlist = 200
    brief.maxlevel = 2
    arguments = [repr(study.table.source) if study.table.source else "data", repr(study.target)]
    for chosen in (study.options, study.table.reading):
        for field in fields(chosen):
            value = brief.repr(getattr(chosen, field.name))
            if field.name == "seed" or value != repr(field.default):
                arguments.append(f"{field.name}={value}")
    return f"vs.study({', '.join(arguments)})"

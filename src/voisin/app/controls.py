"""The controls of the forms, and voisin's messages for a reader who has controls and no command line.

Each control stands for an option, and no other option can be reached from a page. In a message, an option is
called by the name of its control. Advice that no control can follow is left out, and so is that of a
question, whose answers are buttons, or of a wrong choice, whose control lists the others. Only templates
change, so users' text never does.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup
from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import abort

from voisin.describe.run import Description
from voisin.describe.summaries import ColumnSummary
from voisin.document.blocks import Document
from voisin.document.formats import fragment
from voisin.document.text import OPTION, written
from voisin.errors import quoted
from voisin.learners import FAMILIES, create
from voisin.locale import Language, Message, Number, Text, msg, plural, render, rewording
from voisin.metrics.scores import SCORES
from voisin.similar.options import RowNumber

# A form of more columns would be too slow to show. The others are used as they are.
MOST_COLUMNS = 500


@dataclass(frozen=True)
class Setting:
    label: Text
    hint: Text = ""
    # "text", "whole", "tick", "column", "words" (one a line) or "costs".
    control: str = "text"
    # By the option's value. "" is its default.
    choices: Mapping[str, Text] = field(default_factory=dict)

    def with_value(self, value: Any) -> Message:
        """As "Validation: 10 folds"."""
        shown = value if isinstance(value, list) else self.choices.get(str(value), str(value))
        return msg("{name}: {value}", name=self.label, value=shown)

    def read(self, typed: list[str]) -> Any:
        text = "".join(typed).strip()
        if not text:
            return None
        match self.control:
            case "tick":
                return True
            case "whole":
                return int(text) if text.removeprefix("-").isdecimal() else abort(400)
            case "words":
                return [line.strip() for line in text.splitlines() if line.strip()]
            case "costs":
                return ",".join(cost or "1" for cost in typed)
        return text


_AUTOMATIC: dict[str, Text] = {"": msg("Automatic")}
_MODELS = {
    name: create(name, "classification" if family.classification else "regression").title
    for name, family in FAMILIES.items()
    if not family.challenger and name != "knn"
}
_FOLDS = {str(count): plural("{n} fold", "{n} folds", count) for count in (5, 10)}
_SEED = Setting(msg("Seed"), msg("Another number gives another random draw."), "whole")

# By kind of job. The first of each form is always in view.
FORMS: dict[str, dict[str, Setting]] = {
    "study": {
        "target": Setting(msg("Column to predict"), control="column"),
        "model": Setting(
            msg("Model"),
            choices={"": msg("Neighbours (the default)"), **_MODELS, "all": msg("Compare them all")},
        ),
        "classic": Setting(
            msg("Classic recipe"), msg("The plain KNN of the textbooks, whose K you can move."), "tick"
        ),
        "k": Setting(msg("Values of K"), msg("For plain KNN: 5, or a range such as 1:25.")),
        "task": Setting(
            msg("The target holds"),
            choices=_AUTOMATIC | {"classification": msg("classes"), "regression": msg("numbers")},
        ),
        "positive": Setting(msg("Positive class"), msg("The class that you want to detect.")),
        "score": Setting(
            msg("Score that chooses"), choices=_AUTOMATIC | {n: s.title for n, s in SCORES.items()}
        ),
        "test_size": Setting(msg("Size of the test"), msg("20% by default. Also 1/3, or a number of rows.")),
        "cv": Setting(
            msg("Validation"),
            choices=_AUTOMATIC
            | _FOLDS
            | {"loo": msg("Leave one out"), "holdout": msg("One holdout"), "none": msg("No validation")},
        ),
        "group": Setting(
            msg("Keep together by"),
            msg("Rows of one patient or shop stay on one side of the test."),
            "column",
        ),
        "time": Setting(
            msg("Order in time"),
            msg("The model learns from the past, and is tested on later rows."),
            "column",
        ),
        "costs": Setting(
            msg("Costs of errors"), msg("A false alert, then a miss. For two classes."), "costs"
        ),
        "seed": _SEED,
    },
    "similar": {
        "row": Setting(
            msg("Number of the row"), msg("Leave it empty to find the most unusual rows."), "whole"
        ),
        "k": Setting(msg("Similar rows to find"), msg("5 by default."), "whole"),
    },
    "partition": {
        "clusters": Setting(msg("Number of groups"), msg("Leave it empty to try from 2 to 10.")),
        "method": Setting(msg("Method"), choices={"": "k-means", "ward": "Ward"}),
        "scale": Setting(
            msg("Scaling"),
            choices={"": msg("standard"), "range": "0–1", "rank": msg("rank"), "none": msg("none")},
        ),
        "seed": _SEED,
    },
    "predict": {
        "reasons": Setting(
            msg("Reasons for each row"), choices={"": "0", "1": "1", "3": "3", "5": "5"}, control="whole"
        ),
        "coverage": Setting(
            msg("Interval or set of classes"),
            msg("How often it should hold the truth."),
            choices={
                "": "–",
                "0.8": Number(0.8, ".0%"),
                "0.9": Number(0.9, ".0%"),
                "0.95": Number(0.95, ".0%"),
            },
        ),
    },
    "reading": {
        "sheet": Setting(msg("Sheet"), msg("Its name, or its number.")),
        "header": Setting(
            msg("Line of the column names"), control="whole", hint=msg("0 if the columns have no names.")
        ),
        "delimiter": Setting(
            msg("Between cells"),
            choices=_AUTOMATIC
            | {
                "semicolon": msg("semicolons"),
                "comma": msg("commas"),
                "tab": msg("tabs"),
                "space": msg("spaces"),
            },
        ),
        "decimal": Setting(
            msg("Decimal mark"),
            choices=_AUTOMATIC | {"comma": msg("a comma, as in 1,5"), "point": msg("a point, as in 1.5")},
        ),
        "date_order": Setting(
            msg("Dates"),
            choices=_AUTOMATIC | {"dmy": msg("the day comes first"), "mdy": msg("the month comes first")},
        ),
        "last_year": Setting(msg("Latest possible year"), msg("For years written with two digits."), "whole"),
        "uneven": Setting(
            msg("Uneven rows"),
            choices={"": msg("Ask"), "pad": msg("complete the short ones"), "skip": msg("leave them out")},
        ),
        "encoding": Setting(msg("Encoding"), msg("If letters look wrong: utf-8, cp1252, mac-roman…")),
        "missing": Setting(
            msg("Missing values"), msg("Other words for an empty cell, one on each line."), "words"
        ),
        "not_missing": Setting(msg("Real values"), msg("Such as NA or 999, one on each line."), "words"),
        "keep_case": Setting(msg("Capitals matter"), control="tick"),
    },
}
# The types that a column can be given, by their option.
TYPES = {
    "numeric": plural("number", "number", 1),
    "categorical": plural("category", "category", 1),
    "text": msg("text"),
}


def found_type(column: ColumnSummary | None) -> Text:
    kinds = {"date": msg("date"), "ordinal": plural("ordinal", "ordinal", 1), "empty": msg("empty")}
    kinds |= dict(zip(("number", "category", "text"), TYPES.values(), strict=True))
    return _AUTOMATIC[""] if column is None else msg("Automatic: {type}", type=kinds[column.type])


def read_form(name: str, form: MultiDict[str, str]) -> dict[str, Any]:
    values = {option: setting.read(form.getlist(option)) for option, setting in FORMS[name].items()}
    return {option: value for option, value in values.items() if value is not None}


def read_job(kind: str, form: MultiDict[str, str], table: Description) -> dict[str, Any]:
    """The options of a study, a search or a partition, with only what differs from the defaults."""
    options, names = read_form(kind, form), table.table.names
    roles = {options.get(name) for name in ("target", "group", "time")}
    for position, name in enumerate(names[:MOST_COLUMNS]):
        if f"use{position}" not in form and name not in roles:
            options.setdefault("drop", []).append(name)
        elif (chosen := form.get(f"type{position}")) in TYPES:
            options.setdefault(chosen, []).append(name)
    for option, task in (("numeric", "regression"), ("categorical", "classification")):
        if options.get("target") in options.get(option, ()):
            options["task"] = task
    # A number that looks like an identifier stays only if the columns are listed.
    doubted = table.left_out.keys() - {name for option in TYPES for name in options.get(option, ())}
    if table.left_out.keys() & set(options.get("numeric", ())) - roles:
        options["columns"] = [
            name for name in names if name not in {*doubted, *roles, *options.get("drop", ())}
        ]
    if kind == "similar":
        options |= {"row": RowNumber(options["row"])} if "row" in options else {"unusual": True}
    return {"clusters": "2:10"} | options if kind == "partition" else options


_CONTROLS = {name: one for form in reversed(FORMS.values()) for name, one in form.items()}
_CONTROLS |= dict.fromkeys(["drop", *TYPES], Setting(msg("Columns")))
_CHOICES = "|".join({value for one in _CONTROLS.values() for value in one.choices if value})
# An option, and the value that follows it.
_NAMED = re.compile(OPTION.pattern + rf'(?:=([-+\w.]*\w)| ((?:{_CHOICES}|\d+)\b)| ["«] ?(\{{\w+\}}) ?["»])?')
_SENTENCE_END = re.compile(r"(?<=\.) ")
_ASIDE = re.compile(r" \([^()]*--[^()]*\)")
_ANSWERS = {
    "missing": lambda words: msg("Read {words} as a missing value", words=quoted(words)),
    "numeric": lambda names: msg("Read {names} as numbers", names=quoted(names)),
    "categorical": lambda names: msg("Read {names} as categories", names=quoted(names)),
    "drop": lambda names: msg("Leave {names} out", names=quoted(names)),
    "header": lambda line: (
        msg("The names are on line {line}", line=str(line)) if line else msg("The columns have no names")
    ),
}


def without_options(template: str, message: Message, lang: Language) -> str:
    if option := message.values.get("choice_of"):
        label = _CONTROLS[option].choices.get(message.values["name"])
        return _SENTENCE_END.split(template)[0].replace("{name}", written(label, lang) if label else "{name}")
    for name in {"option", "options"} & message.values.keys():
        if f"--{{{name}}}" in template or str(message.values[name]).startswith("--"):
            template = template.replace(f"{{{name}}}", re.sub("[{}]", r"\g<0>\g<0>", message.values[name]))
    if "--" not in template:
        return template

    def control(option: str) -> Setting | None:
        return None if "answers" in message.values else _CONTROLS.get(option[2:].replace("-", "_"))

    def named(found: re.Match[str]) -> str:
        setting = control(found[1]) or Setting(found[1][2:].replace("-", " "))
        value = found[2] or found[3] or found[4]
        name = setting.with_value(value) if value else setting.label
        return render(msg('"{name}"', name=name), lang)

    sentences = _SENTENCE_END.split(_ASIDE.sub("", template))
    # The first sentence says what happened, so it stays.
    first = 0 if "answers" in message.values else 1
    kept = sentences[:first] + [one for one in sentences[first:] if all(map(control, OPTION.findall(one)))]
    return _NAMED.sub(named, " ".join(kept))


def answers(text: Any) -> list[dict[str, Any]]:
    """The sets of options that would settle a message, or one that it holds."""
    if not isinstance(text, Message):
        return []
    return text.values.get("answers") or [one for held in text.values.values() for one in answers(held)]


def answer_label(answer: dict[str, Any]) -> Text:
    name, value = next(iter(answer.items()))
    return _ANSWERS[name](value) if name in _ANSWERS else _CONTROLS[name].with_value(value)


@contextmanager
def naming_controls() -> Iterator[None]:
    """Enclose the writing of whatever the reader of a page will see."""
    token = rewording.set(without_options)
    try:
        yield
    finally:
        rewording.reset(token)


def shown_document(document: Document, lang: Language, numbered: bool = False) -> str:
    with naming_controls():
        return Markup(fragment(document, lang, numbered))


def shown_text(text: Text, lang: Language) -> str:
    with naming_controls():
        return written(text, lang).strip()

"""The words of the pages, and voisin's messages for a reader who has controls and no command line.

An option is called by the name of its control. Advice that no control can follow is left out, and so is
that of a question, whose answers are buttons, or of a wrong choice, whose control lists the others. Only
templates change, so users' text never does.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flask import g
from jinja2 import pass_context
from markupsafe import Markup

from voisin.app.settings import FORMS, TYPES, Setting
from voisin.document.blocks import Document
from voisin.document.formats import fragment
from voisin.document.text import OPTION, written
from voisin.errors import quoted
from voisin.locale import Language, Message, Number, Text, msg, render, rewording

# By file: the column to predict, a name and a line.
EXAMPLES = {
    "titanic.csv": ("Survived", "Titanic", msg("891 passengers. Who survived?")),
    "wine.csv": ("cultivar", msg("Wines"), msg("178 chemical analyses. Which grape variety?")),
}

# The words of the templates are kept in Python, so that a missing translation is found.
WORDS = {
    # Every page.
    "skip": msg("Go to the content"),
    "open": msg("Open a file"),
    "list": msg("Your files and results"),
    "kept": msg("They are kept until voisin stops. Download what you want to keep."),
    "stopped": msg(
        "voisin has stopped, so this page can no longer change. Your own files and your downloads are safe. "
        "To go on, start voisin again, and use the new page that it opens."
    ),
    "no_script": msg("This page needs JavaScript. Allow it for this address."),
    # Opening a file.
    "welcome": msg("Learn from a table"),
    "promise": msg(
        "Open a table and choose a column. You get a model, its honest score, and the "
        "reason for each prediction."
    ),
    "drop": msg("Drop a file here"),
    "choose": msg("Choose a file"),
    "formats": msg("Excel, CSV, SPSS, Stata, SAS, R or Parquet, or a model saved by voisin."),
    "private": msg("Your file stays on this computer."),
    "examples": msg("Or try an example"),
    # The tabs.
    "study": msg("Study"),
    "description": msg("Description"),
    "similar": msg("Similar rows"),
    "partition": msg("Groups"),
    "reading": msg("Reading the file"),
    "report": msg("Report"),
    "case": msg("Try a case"),
    "predict": msg("Predict a file"),
    "predictions": msg("Predictions"),
    "compare": msg("Compare"),
    "code": msg("Command and Python"),
    # The forms.
    "run_study": msg("Run the study"),
    "run_similar": msg("Find the rows"),
    "run_partition": msg("Find the groups"),
    "pick": msg("Choose a column…"),
    "more": msg("More settings"),
    "columns": msg("Columns"),
    "columns_hint": msg("Untick the columns to leave out, or correct their types."),
    "all": msg("Tick all"),
    "none": msg("Untick all"),
    "type": msg("Type"),
    "left_out": msg("Left out, unless you choose a type:"),
    "more_columns": msg("The other columns are not listed, and are used as they are."),
    "false_alert": msg("Cost of a false alert"),
    "miss": msg("Cost of a miss"),
    "read_again": msg("Read the file again"),
    "same_columns": msg("It needs the columns that the model uses. It does not need the column to predict."),
    # Rows.
    "row": msg("Row"),
    "rows_hint": msg("Click a row to find the rows most like it."),
    "previous": msg("Previous"),
    "next": msg("Next"),
    # A job that runs, or that failed.
    "cancel": msg("Cancel"),
    "stopping": msg("Stopping"),
    "meanwhile": msg("You can look at your other results meanwhile. The work goes on."),
    "running": msg("under way"),
    "cancelled": msg("cancelled"),
    "failed": msg("not done"),
    "question": msg("One question first"),
    "again": msg("Run it again"),
    "change": msg("Change the settings"),
    "other_file": msg("Choose another file"),
    # Results.
    "pdf": msg("Download the PDF"),
    "model": msg("Download the model"),
    "table": msg("Download the table"),
    "test_rows": msg("Click a test row, which the model has never seen, and then change its values."),
    "new_case": msg("Type a new case"),
    "own_case": msg("New case"),
    "empty": msg("An empty field is a missing value."),
    "reset": msg("Undo the changes"),
    "other_columns": msg("Other columns"),
    "k": msg("Number of neighbours, K"),
    "command": msg("The command"),
    "folder": msg("Run either in the folder that holds your file."),
    "and_model": msg("Download the model to that folder too."),
    "copy": msg("Copy"),
    "copied": msg("Copied"),
}

_CONTROLS = {name: one for form in reversed(FORMS.values()) for name, one in form.items()}
_CONTROLS |= dict.fromkeys(["drop", *TYPES], Setting(WORDS["columns"]))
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


@pass_context
def filled(_: Any, value: Any) -> Any:
    """What a template prints for a value. Jinja then escapes it."""
    return shown_text(value, g.lang) if isinstance(value, Message | Number) else value

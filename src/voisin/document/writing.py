"""Writing a result as a report."""

from __future__ import annotations

import datetime
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from voisin.document.assembly import Item, assemble, choose_sections, commented, read_text
from voisin.document.blocks import Document, joined
from voisin.document.charts import Chart, Panels
from voisin.document.display import Displayed, Excerpt
from voisin.errors import VoisinError, check_choice, follows_lang
from voisin.locale import LANGUAGES, Language, language, msg, render
from voisin.options import option
from voisin.table.read.sources import PathLike, located
from voisin.table.write.files import check_output, write_together

_TODAY = ("today", "aujourd'hui", "aujourd’hui", "aujourdhui")
_MONTHS = msg("January February March April May June July August September October November December")

Result = Displayed | Document | Chart | Panels


@follows_lang
def report(
    result: Result | Sequence[Result | PathLike],
    path: PathLike,
    lang: Language | None = None,
    *,
    title: str | None = None,
    author: str | None = None,
    date: str | datetime.date | None = None,
    comments: PathLike | None = None,
    sections: str | Sequence[str] | None = None,
    drop_sections: str | Sequence[str] | None = None,
    show_rows: bool = False,
) -> Path:
    """Write a result, or a list of Markdown texts, results and charts, as FILE.html, .pdf or .md.

    In a list, a ``Path`` is a file of text, and an opening "# Title" is the report's title. ``comments``
    names a file of text whose headings say in which section each part goes. ``date`` is a date, "today" or
    any text. ``sections`` keeps only the results' sections with these titles, in English or French, and
    ``drop_sections`` leaves some out.

    ``lang`` is "en" or "fr"; by default, that of the results, or else of VOISIN_LANG or the system. A study's
    report holds no row of the table unless ``show_rows`` is true. The charts of a Markdown report go into
    the folder FILE-charts beside it.
    """
    if not isinstance(result, Result | list | tuple):
        raise VoisinError(
            msg(
                "A {kind} has no report. Give a result, or a list of texts, results and charts, "
                "and then the path.",
                kind=type(result).__name__,
            )
        )
    given = list(result) if isinstance(result, list | tuple) else [result]
    if not given:
        raise VoisinError(msg("The list is empty. Put texts, results or charts in it."))
    target = _checked_path(path)
    check_output(target, comments, *(item for item in given if isinstance(item, os.PathLike)))
    if not lang:
        own = [getattr(item, "_lang" if isinstance(item, Displayed) else "lang", None) for item in given]
        lang = "fr" if "fr" in own else language("en" if "en" in own else None)
    check_choice("lang", lang, LANGUAGES)
    items = [_item(item, position, show_rows) for position, item in enumerate(given, 1)]
    document = assemble(choose_sections(items, sections, drop_sections), title)
    if comments is not None:
        document = commented(document, read_text(comments), title)
    document = replace(document, author=author or document.author, date=_dated(date, lang) or document.date)
    write_together(_files(document, lang, target))
    return target


def _item(item: Any, position: int, show_rows: bool) -> Item:
    if isinstance(item, Displayed):
        return item.full_document(show_rows=show_rows)
    if isinstance(item, os.PathLike):
        return read_text(item)
    if isinstance(item, Item):
        return item
    raise VoisinError(
        msg(
            "Item {position} of the list is a {kind}, which has no report. Give Markdown text, a result "
            'such as a study, or a part of one: study.chart("title") or study.section("title").',
            position=position,
            kind=type(item).__name__,
        )
    )


def _dated(date: Any, lang: Language) -> str | None:
    if date is True or str(date).casefold() in _TODAY:
        date = datetime.date.today()
    if not isinstance(date, datetime.date):
        return str(date) if date else None
    day = "1er" if lang == "fr" and date.day == 1 else date.day
    return f"{day} {render(_MONTHS, lang).split()[date.month - 1]} {date.year}"


def _checked_path(path: str | os.PathLike[str]) -> Path:
    target = located(path)
    if target.suffix.lower() not in (".html", ".htm", ".pdf", ".md"):
        raise VoisinError(
            msg(
                'A report cannot be written as "{path}". End the name with .html, .pdf or .md.',
                path=str(path),
            )
        )
    check_output(target)
    return target


def _files(document: Document, lang: Language, target: Path) -> dict[Path, bytes]:
    from voisin.document import formats, markdown

    if (suffix := target.suffix.lower()) != ".md":
        return {
            target: formats.pdf(document, lang) if suffix == ".pdf" else formats.page(document, lang).encode()
        }
    folder = target.with_name(f"{target.stem}-charts")
    text, pictures = markdown.markdown(document, lang, folder.name)
    return {folder / name: picture.encode() for name, picture in pictures.items()} | {target: text.encode()}


@dataclass(frozen=True, kw_only=True)
class Reporting:
    """The options of every command and function that can write a report."""

    report: Any = option("Report", "Write a report: FILE.html, FILE.pdf or FILE.md.")
    title: str | None = option("Report", "The report's title.")
    author: str | None = option("Report", "The report's author.")
    date: Any = option("Report", "The report's date: today, or any text.")
    comments: Any = option(
        "Report",
        "Add your own text, from a .txt or .md file. A heading that names a section puts text there.",
    )
    sections: Any = option("Report", "Keep only these sections of the report: A,B.", typed=list[str])
    drop_sections: Any = option("Report", "Leave these sections out of the report: A,B.", typed=list[str])

    def check(self, *inputs: Any) -> None:
        """Before the work starts, refuse what could not be written or would overwrite one of the inputs."""
        if self.report is not None:
            check_output(_checked_path(self.report), self.comments, *inputs)
            if self.comments is not None:
                read_text(self.comments)
            return
        for name in ("date", "comments", "sections", "drop_sections"):
            if getattr(self, name) is not None:
                flag = "--" + name.replace("_", "-")
                raise VoisinError(msg("{option} is for a report. Add --report FILE.pdf.", option=flag))

    def write(self, result: Displayed, lang: Language | None, show_rows: bool = False) -> None:
        if self.report is None:
            return
        document = result.full_document(show_rows=show_rows)
        try:
            choose_sections([document], self.sections, self.drop_sections)
        except VoisinError as error:
            # The sections are known only now, and a slip in a name must not cost the work.
            replace(self, sections=None, drop_sections=None).write(Excerpt(document), lang)
            whole = msg('"{path}" was written with all its sections.', path=os.fspath(self.report))
            raise VoisinError(joined([error.message, whole], " ")) from None
        options = {name: value for name, value in vars(self).items() if name != "report"}
        report(document, self.report, lang, **options)

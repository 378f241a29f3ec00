"""Writing a result as a report."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from voisin.document.blocks import Document
from voisin.document.display import Displayed
from voisin.errors import VoisinError, check_choice
from voisin.locale import LANGUAGES, Language, msg
from voisin.options import option
from voisin.table.read.sources import located
from voisin.table.write.files import check_output, write_together

_FORMATS = {".html": "html", ".htm": "html", ".pdf": "pdf", ".md": "markdown"}


def report(
    result: Displayed | Document,
    path: str | os.PathLike[str],
    lang: Language | None = None,
    *,
    title: str | None = None,
    author: str | None = None,
    show_rows: bool = False,
) -> Path:
    """Write a study, an explanation, a confusion matrix or a partition as FILE.html, .pdf or .md.

    ``lang`` is "en" or "fr"; by default, the language in which the result shows itself. A study's report
    holds no row of the table unless ``show_rows`` is true. The charts of a Markdown report go into the
    folder FILE-charts beside it.
    """
    if not isinstance(result, Displayed | Document):
        raise VoisinError(
            msg(
                "A {kind} has no report. Give a result of study, explain or partition, and then the path.",
                kind=type(result).__name__,
            )
        )
    target = check_report_path(path)
    lang = lang or getattr(result, "_lang", "en")
    check_choice("lang", lang, LANGUAGES)
    document = result.full_document(show_rows=show_rows) if isinstance(result, Displayed) else result
    document = replace(document, title=title or document.title, author=author or document.author)
    write_together(_files(document, lang, target))
    return target


def check_report_path(path: str | os.PathLike[str]) -> Path:
    """Refuse a name that cannot be written. A command calls this before it starts a long study."""
    target = located(path)
    if target.suffix.lower() not in _FORMATS:
        raise VoisinError(
            msg(
                'A report cannot be written as "{path}". End the name with .html, .pdf or .md.',
                path=str(path),
            )
        )
    check_output(target)
    return target


def _files(document: Document, lang: Language, target: Path) -> dict[Path, bytes]:
    """Each renderer is imported only if it is used."""
    match _FORMATS[target.suffix.lower()]:
        case "html":
            from voisin.document.formats import page

            return {target: page(document, lang).encode()}
        case "pdf":
            from voisin.document.formats import pdf

            return {target: pdf(document, lang)}
    from voisin.document.formats import markdown

    folder = target.with_name(f"{target.stem}-charts")
    text, pictures = markdown(document, lang, folder.name)
    return {folder / name: picture.encode() for name, picture in pictures.items()} | {target: text.encode()}


@dataclass(frozen=True, kw_only=True)
class Reporting:
    """The options of every command and function that can write a report."""

    report: Any = option("Report", "Write a report: FILE.html, FILE.pdf or FILE.md.")
    title: str | None = option("Report", "The report's title.")
    author: str | None = option("Report", "The report's author.")

    def check(self, *inputs: Any) -> None:
        """Before the work starts, refuse what could not be written or would overwrite one of the inputs."""
        if self.report is not None:
            check_output(check_report_path(self.report), *inputs)

    def write(self, result: Displayed, lang: Language, show_rows: bool = False) -> None:
        if self.report is not None:
            report(result, self.report, lang, title=self.title, author=self.author, show_rows=show_rows)

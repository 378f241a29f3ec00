"""A Document as HTML that holds no script and asks for no other file."""

from __future__ import annotations

import jinja2

from voisin.document.blocks import Document
from voisin.document.layout import lay_out
from voisin.locale import Language

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("voisin.document"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


def page(document: Document, lang: Language) -> str:
    return _TEMPLATES.get_template("page.html").render(lay_out(document, lang), numbered=True)


def fragment(document: Document, lang: Language) -> str:
    """For a notebook. Its styles reach nothing around it."""
    layout = lay_out(document, lang, contents=False)
    return _TEMPLATES.get_template("fragment.html").render(layout, numbered=False)

import string
from pathlib import Path

import pytest
from babel.messages import extract, pofile

import voisin
from voisin.locale import Number, msg, plural, render

PACKAGE = Path(voisin.__file__).parent


def messages_in_source():
    keywords = {"msg": None, "plural": (1, 2)}
    found = {}
    for path in PACKAGE.rglob("*.py"):
        for line, message, *_ in extract.extract_from_file("python", path, keywords):
            found[message] = f"{path.relative_to(PACKAGE)}:{line}"
    return found


def french_entries():
    for path in sorted((PACKAGE / "locale" / "fr").glob("*.po")):
        with path.open("rb") as file:
            yield from ((path.name, entry) for entry in pofile.read_po(file) if entry.id)


def forms(text):
    return [text] if isinstance(text, str) else list(text)


def fields(template):
    return {(name, spec) for _, name, spec, _ in string.Formatter().parse(template) if name}


def test_every_message_is_translated():
    translated = {entry.id for _, entry in french_entries() if all(forms(entry.string))}
    assert {text: place for text, place in messages_in_source().items() if text not in translated} == {}


def test_no_translation_is_unused():
    used = messages_in_source()
    assert [(name, entry.id) for name, entry in french_entries() if entry.id not in used] == []


def test_translations_keep_the_placeholders():
    for name, entry in french_entries():
        english = fields(forms(entry.id)[-1])
        assert fields(forms(entry.string)[-1]) == english, (name, entry.id)
        assert fields(forms(entry.string)[0]) <= english, (name, entry.id)


def test_catalogues_agree_on_a_shared_message():
    seen = {}
    for name, entry in french_entries():
        assert seen.setdefault(entry.id, entry.string) == entry.string, (name, entry.id)


@pytest.mark.parametrize(
    ("number", "english", "french"),
    [
        (Number(0.8161, ".1%"), "81.6%", "81,6\u202f%"),
        (Number(1234567), "1,234,567", "1\u202f234\u202f567"),
        (Number(2.5), "2.5", "2,5"),
        (Number(None), "undefined", "indéfini"),
    ],
)
def test_numbers_follow_the_language(number, english, french):
    assert (render(number), render(number, "fr")) == (english, french)


def test_a_value_is_never_read_as_a_template():
    assert render(msg('Did you mean "{name}"?', name="{0} : {x}"), "fr").count("{0} : {x}") == 1


def test_plural_follows_the_count():
    assert [str(plural("{n} row", "{n} rows", n)) for n in (0, 1, 2)] == ["0 rows", "1 row", "2 rows"]
    french = [render(plural("{n} row", "{n} rows", n), "fr") for n in (0, 1, 2, 10**6)]
    assert [text.split(" ")[1] for text in french] == ["ligne", "ligne", "lignes", "lignes"]


def test_a_singular_is_never_also_a_plain_message():
    templates = [forms(text)[0] for text in messages_in_source()]
    assert [template for template in set(templates) if templates.count(template) > 1] == []

import pickle
import re
import string
import sys
from pathlib import Path

import pytest
from babel.messages import extract, pofile

import voisin
from voisin import locale
from voisin.cli import _COMMANDS, main
from voisin.locale import Number, language, msg, plural, render

PACKAGE = Path(voisin.__file__).parent


def messages_in_source():
    keywords = {"msg": None, "plural": (1, 2)}
    found = {}
    for path in PACKAGE.rglob("*.py"):
        for line, message, *_ in extract.extract_from_file("python", path, keywords):
            found[message] = f"{path.relative_to(PACKAGE)}:{line}"
    return found


def french_entries(folder=""):
    for path in sorted((PACKAGE / "locale" / "fr" / folder).glob("*.po")):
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


@pytest.fixture
def environment(monkeypatch):
    """Sets some of the variables that choose the language, and removes the others."""

    def set_only(**values):
        for name in ("VOISIN_LANG", "LC_ALL", "LC_MESSAGES", "LANG", "LANGUAGE"):
            monkeypatch.setenv(name, values.get(name, ""))
        locale._system_locale.cache_clear()

    yield set_only
    locale._system_locale.cache_clear()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has its own setting")
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "en"),
        ({"LANG": "fr_FR.UTF-8"}, "fr"),
        ({"LANG": "de_DE.UTF-8"}, "en"),
        ({"LANG": "nonsense"}, "en"),
        ({"LANGUAGE": "fr_CA:en"}, "fr"),
        ({"LC_MESSAGES": "fr_BE@euro", "LANG": "en_US"}, "fr"),
        ({"LC_ALL": "C", "LC_MESSAGES": "fr_FR"}, "en"),
        ({"VOISIN_LANG": "en", "LC_ALL": "fr_FR"}, "en"),
        ({"VOISIN_LANG": "FR", "LC_ALL": "C"}, "fr"),
    ],
)
def test_the_language_is_asked_for_or_set_or_the_systems(environment, variables, expected):
    environment(**variables)
    assert (language(), language("en"), language("fr")) == (expected, "en", "fr")


def test_set_language_reaches_results_and_errors(environment):
    environment()
    matrix = voisin.confusion(["a", "b"], ["a", "a"])
    locale.set_language("fr")
    assert "Matrice de confusion" in str(matrix)
    assert "Matrice de confusion" in matrix._repr_html_()
    assert "Confusion matrix" in str(matrix.in_language("en"))
    with pytest.raises(voisin.VoisinError, match="valeurs réelles"):
        voisin.confusion(["a", "b"], ["a"])
    with pytest.raises(ValueError, match="en, fr"):
        locale.set_language("de")


def test_an_error_keeps_the_language_of_its_call(examples):
    with pytest.raises(voisin.VoisinError) as caught:
        voisin.describe(examples / "wine.csv", target="cultivr", lang="fr")
    assert "Vouliez-vous dire" in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert language() == "en"


def test_every_help_text_is_translated_and_none_is_unused(monkeypatch):
    shown = set()
    monkeypatch.setattr("voisin.cli.help.help_text", lambda text: shown.add(text) or text)
    for command in ["", *_COMMANDS]:
        assert main([*command.split(), "--help"]) == 0
    assert shown == {entry.id for _, entry in french_entries("help") if entry.string}


def test_help_and_usage_errors_follow_the_language(environment, capsys):
    environment(VOISIN_LANG="fr")
    main(["evaluate", "--help"])
    shown = capsys.readouterr().out
    assert "voisin evaluate --truth TEXTE [OPTIONS] DONNÉES" in shown
    assert "[obligatoire]" in shown
    assert not {"the", "choices:", "required", "usage:"} & set(re.findall(r"[\w:]+", shown.lower()))
    main(["--help", "--lang", "en"])
    assert "Commands" in capsys.readouterr().out
    assert main(["describe"]) == 2
    assert "DONNÉES" in capsys.readouterr().err

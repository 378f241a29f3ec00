import functools
import json
import pickle
import re
import shutil
import string
import subprocess
import sys
from pathlib import Path

import pytest
from babel.messages import extract, pofile
from jinja2.ext import babel_extract
from sklearn.utils import estimator_checks

import voisin
from voisin import locale
from voisin.cli import _COMMANDS, main
from voisin.locale import Number, language, msg, plural, render

PACKAGE = Path(voisin.__file__).parent


@functools.cache
def messages_in_source():
    keywords = {"msg": None, "plural": (1, 2)}
    found = {}
    for path in [*PACKAGE.rglob("*.py"), *PACKAGE.glob("app/templates/*.html")]:
        reader = "python" if path.suffix == ".py" else babel_extract
        for line, message, *_ in extract.extract_from_file(reader, path, keywords):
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


@pytest.mark.parametrize("folder", ["", "help"])
def test_the_catalogues_are_read_as_gettext_reads_them(folder):
    expected = {forms(entry.id)[0]: forms(entry.string) for _, entry in french_entries(folder)}
    assert {
        english: french for english, french in locale._catalogue("fr", folder).items() if english
    } == expected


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
        (Number(None), "undefined", "non calculable"),
    ],
)
def test_numbers_follow_the_language(number, english, french):
    assert (render(number), render(number, "fr")) == (english, french)


def test_a_value_is_never_read_as_a_template():
    assert render(msg('Did you mean "{name}"?', name="{0} : {x}"), "fr").count("{0} : {x}") == 1


def test_plural_follows_the_count():
    assert [str(plural("{n} row", "{n} rows", n)) for n in (0, 1, 2)] == ["0 rows", "1 row", "2 rows"]
    french = [render(plural("{n} row", "{n} rows", n), "fr") for n in (0, 1, 2, 10**6)]
    assert [text.split(" ")[1] for text in french] == ["individu", "individu", "individus", "individus"]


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
    monkeypatch.setattr("voisin.cli.parser.help_text", lambda text: shown.add(text) or text)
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


def without_sentences(value):
    if isinstance(value, dict):
        prose = ("message", "steps", "description", "left_out", "working")
        return {key: None if key in prose else without_sentences(item) for key, item in value.items()}
    return list(map(without_sentences, value)) if isinstance(value, list) else value


def test_what_a_program_reads_is_the_same_in_french(environment, examples, tmp_path, capsys):
    table, model, rows = str(examples / "titanic.csv"), tmp_path / "m.voisin", tmp_path / "p.csv"
    commands = [
        ["study", table, "--target=Survived", "--classic", "--k=3", "--cv=2", f"--save={model}"],
        ["predict", str(model), table, f"--output={rows}"],
        ["explain", str(model), table, "--row=62"],
        ["describe", table, "--target=Survived"],
        ["partition", table, "--by=Pclass"],
    ]
    read = {}
    for lang in ("en", "fr"):
        environment(VOISIN_LANG=lang)
        read[lang] = []
        for command in commands:
            assert main([*command, "--json"]) == 0
            read[lang].append(without_sentences(json.loads(capsys.readouterr().out)))
        read[lang] += [model.read_bytes(), rows.read_bytes()]
    assert read["fr"] == read["en"]


@pytest.mark.parametrize(
    ("check", "estimator"),
    [
        ("check_requires_y_none", lambda: voisin.KNeighborsRegressor()),
        ("check_fit2d_1sample", lambda: voisin.LogisticRegression()),
        ("check_all_zero_sample_weights_error", lambda: voisin.KNeighborsRegressor()),
        ("check_estimator_sparse_tag", lambda: voisin.AdjustedNeighborsRegressor()),
        ("check_positive_only_tag_during_fit", lambda: voisin.NearestNeighbors(metric="precomputed")),
    ],
)
def test_scikit_learn_recognises_french_errors(environment, check, estimator):
    environment(VOISIN_LANG="fr")
    getattr(estimator_checks, check)("voisin", estimator())


def test_french_keeps_to_one_typography():
    slips = re.compile(r"[a-zé]'[a-zé]|«\S|\S»|\b(?:de|le|la|que) individu|écarts? type", re.IGNORECASE)
    entries = [*french_entries(), *french_entries("help")]
    assert [text for _, entry in entries for text in forms(entry.string) if slips.search(text)] == []


def test_french_is_read_from_a_zip(tmp_path):
    shutil.copytree(
        PACKAGE / "locale", tmp_path / "tree" / "packed", ignore=shutil.ignore_patterns("__pycache__")
    )
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "tree")
    script = (
        "import sys; sys.path[:0] = sys.argv[1:]; from packed import *; print(render(msg('Class'), 'fr'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, archive], text=True).strip() == "Classe"

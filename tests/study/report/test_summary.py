import re
import string
import sys

import pytest

from tests.study.report.tables import grid, study, table, words
from voisin.cli import main
from voisin.document.terminal import show


def test_the_summary_gives_the_columns_the_scores_the_choice_and_the_test(titanic):
    text, document = words(titanic), titanic.document()
    low, high = titanic.headline.interval
    assert "177 missing cells filled with the median" in text and "PassengerId left out" in text
    assert f"K = {titanic.best_params['n_neighbors']}" in text
    assert f"right {titanic.test.accuracy:.1%} of the time (95% interval: {low:.1%} to {high:.1%})" in text
    assert f'Always predicting "0" would score {titanic.baseline:.1%}' in text
    assert "Positive class 1" in text
    assert grid(document, "K")["25"] == [100 * titanic.scores.mean()[24]]
    assert grid(document, "Predicted \\ true")["1"] == titanic.test.counts[:, 1].tolist()


@pytest.mark.parametrize("lang", ["en", "fr"])
@pytest.mark.parametrize(
    "shape",
    [
        {"columns": 180, "gaps": True},
        {"classes": string.ascii_uppercase, "rows": 520},
        {"classes": ()},
        {"classes": [f"{'a long name ' * 5}{n}" for n in range(8)]},
    ],
    ids=["180 columns", "26 classes", "numbers", "long labels"],
)
def test_the_summary_fits_a_screen(shape, lang, capsys):
    show(study(table(**shape), k="1:60").document(), lang)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 45 and max(map(len, lines)) <= 100


def test_missing_cells_are_totalled_where_they_cannot_be_listed():
    result = study(table(columns=40, gaps=True))
    assert f"{sum(note.missing for note in result.columns)} missing cells in 40 columns" in words(result)


def test_a_validation_score_is_never_given_as_the_performance():
    text = words(study(test_size=0))
    assert "its performance is not known" in text and "it is right" not in text


def test_french_has_decimal_commas_and_plurals(titanic):
    text = words(titanic, "fr")
    assert f"{100 * titanic.test.accuracy:.1f} % des cas".replace(".", ",") in text
    assert "178 individus réservés au test" in text


def test_notices_are_given_once_by_a_command_and_also_in_python(titanic, examples, capsys):
    assert (
        main(["study", str(examples / "titanic.csv"), "--target", "Survived", "--k", "3", "--classic"]) == 0
    )
    out, err = capsys.readouterr()
    notice = str(titanic.notices[0])
    assert notice in err and notice not in out and notice in words(titanic)


@pytest.mark.parametrize("options", [{}, {"costs": "1,5", "group": "c0"}])
def test_printing_a_study_predicts_and_scores_nothing(options):
    result, seen = study(**options), set()
    sys.setprofile(lambda frame, *_: seen.add(frame.f_globals.get("__name__")))
    try:
        result.text()
    finally:
        sys.setprofile(None)
    assert "voisin.study.report.conclusion" in seen
    working = r"voisin\.(model|learners|metrics\.intervals|study\.checks|tuning\.validation)"
    assert [module for module in seen if re.match(working, str(module))] == []

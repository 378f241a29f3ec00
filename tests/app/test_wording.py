"""The page names controls, and never options."""

import pytest

import voisin as vs
from voisin.app.controls import answer_label, answers, shown_text, without_options
from voisin.locale import Message, _catalogue, msg


def test_no_message_keeps_an_option():
    templates = [one for english, french in _catalogue("fr").items() for one in (english, *french)]
    named = [template for template in templates if " --" in template]
    assert len(named) > 100
    assert [
        text
        for one in named
        if "--" in (text := without_options(one, Message(one, {"option": "scale"}), "en"))
    ] == []


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (msg("It is slow. Use --cv 10."), 'It is slow. Use "Validation: 10 folds".'),
        (msg('Use --group "{column}".', column="--id"), 'Use "Keep together by: --id".'),
        (msg("It is cut (details with --json). The rest is in --json. Sorry."), "It is cut. Sorry."),
        (msg("Add {options}.", options="--missing=-999"), 'Add "Missing values: -999".'),
    ],
)
def test_an_option_becomes_its_control_and_values_stay(message, shown):
    assert shown_text(message, "en") == shown
    assert "--" in str(message)


@pytest.mark.parametrize(
    ("choice", "shown"),
    [
        ({"model": "linear"}, 'The model "linear regression" predicts numbers, not classes.'),
        ({"score": "rmse"}, '"RMSE" is not a score for this target.'),
    ],
)
def test_a_wrong_choice_is_called_by_its_label(choice, shown, examples):
    with pytest.raises(vs.VoisinError) as raised:
        vs.study(examples / "titanic.csv", target="Sex", **choice)
    assert shown_text(raised.value.message, "en") == shown


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,2\n3\n4,5\n6,7\n8,9\n",
        "1,2\n3,4\n5,6\n",
        "a\tb\n1,234\tx\n2,345\ty\n3,456\tz\n",
        "a,b\n01/02/2024,x\n03/04/2024,y\n",
        "a,b\n25/02/25,x\n26/04/35,y\n",
    ],
)
def test_each_answer_settles_its_question(text, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)

    def read(**options):
        table = vs.read_table(path, **options)
        table.columns(table.names)

    with pytest.raises(vs.VoisinError) as raised:
        read()
    offered = answers(raised.value.message)
    assert len({shown_text(answer_label(answer), "fr") for answer in offered}) == len(offered) > 1
    assert "--" not in shown_text(raised.value.message, "fr")
    for answer in offered:
        read(**answer)

import pytest
from IPython.core.formatters import DisplayFormatter

import voisin as vs


@pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
def test_results_display_themselves(titanic, examples):
    explanation = vs.explain(titanic, examples / "titanic.csv")
    for result, charts in ((titanic, 1), (titanic.test, 0), (explanation, len(explanation.charts()))):
        shown = DisplayFormatter().format(result)[0]
        assert shown["text/plain"] == result.text()
        assert "<table" in shown["text/html"] and shown["text/html"].count('class="picture') == charts
        assert "<html" not in shown["text/html"]


def test_a_chart_displays_itself(titanic):
    assert "ROC curve" in DisplayFormatter().format(titanic.charts()["ROC curve"])[0]["image/svg+xml"]


def test_a_result_can_display_itself_in_french(titanic):
    shown = DisplayFormatter().format(titanic.in_language("fr"))[0]
    assert "Exactitude" in shown["text/html"] and "Exactitude" in shown["text/plain"]
    assert "Exactitude" not in str(titanic)

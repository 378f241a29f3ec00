"""The notebooks of examples/ run, give the course's figures, and end with a PDF of the student's answers."""

import ast
import json
import re
import shutil

import numpy as np
import pytest
from pypdf import PdfReader

import voisin as vs
from voisin.document.blocks import parts_in
from voisin.document.display import Displayed

# A warning would stand in red under a cell.
pytestmark = pytest.mark.filterwarnings("error::voisin.VoisinWarning")


@pytest.fixture
def run(examples, tmp_path, monkeypatch):
    for table in examples.glob("*.csv"):
        shutil.copy(table, tmp_path)
    monkeypatch.chdir(tmp_path)
    # The notebook sets it, and the fixture puts it back.
    monkeypatch.setenv("VOISIN_LANG", "en")

    def run(name):
        cells = json.loads((examples / f"{name}.ipynb").read_text(encoding="utf-8"))["cells"]
        cells = [cell for cell in cells if cell["cell_type"] == "code"]
        assert not any(cell["outputs"] or cell["execution_count"] for cell in cells)
        code = [line for cell in cells for line in ast.parse("".join(cell["source"])).body]
        imports = [ast.unparse(line) for line in code if isinstance(line, ast.Import | ast.ImportFrom)]
        assert imports == ["import voisin as vs"]
        names, shown = {}, ""
        for line in code:
            if not isinstance(line, ast.Expr):
                exec(ast.unparse(line), names)
            elif isinstance(value := eval(ast.unparse(line), names), Displayed):
                shown += value.text()
        assert "Colonne écartée" not in shown and " the " not in shown
        check_answers(names, shown, PdfReader(f"{name}.pdf"))
        return names

    return run


def check_answers(names, shown, pdf):
    """Each is in the PDF, and each of its decimal figures is one that a cell showed."""
    printed = re.sub(r"\W", "", "".join(page.extract_text() for page in pdf.pages))
    answers = [text for name, text in names.items() if name.startswith("reponse_")]
    assert len(answers) >= 4
    for answer in answers:
        assert re.sub(r"\W", "", answer)[:30] in printed
        assert set(re.findall(r"\d+,\d+", answer)) <= set(re.findall(r"\d+,\d+", shown)), answer


def test_titanic(run):
    names = run("titanic")
    simple, folds, split = names["simple"], names["croisee"], names["coupure"]
    assert (len(simple.design.test), simple.design.validation_rows, len(simple.scores)) == (89, 89, 25)
    assert folds.model.columns == ("Pclass", "Sex", "Age", "Fare", "enFamille")
    assert (simple.best_params, folds.best_params) == ({"n_neighbors": 8}, {"n_neighbors": 3})
    assert folds.test.counts.tolist() == [[44, 12], [11, 22]]
    figures = split.gini, split.entropy, split.gini_gain, split.entropy_gain
    assert figures == pytest.approx((0.473013, 0.960708, 0.139648, 0.217660), abs=1e-6)
    # R's lm(Fare ~ Age + SibSp + Sex).
    line = names["prix"].model.learner
    assert [line.intercept_, *line.coef_] == pytest.approx([24.534139, -20.065053, 0.603372, 9.697731])


def test_spam(run):
    names = run("spam")
    once, found, scores = names["un_voisin"], names["voisins"], names["cent"].scores
    assert once.headline.value == pytest.approx(287 / 1534)
    assert found.distances[:, 0] == pytest.approx([3.978720, 2.523022, 4.388677, 12.542601], abs=1e-6)
    # R numbers the neighbours by their place in the sample.
    drawn, _ = next(vs.RShuffleSplit(1, 3067, 1024, "Rounding").split(range(4601)))
    assert (drawn[np.array([2347, 1723, 2058, 1095]) - 1] + 1).tolist() == found.rows[:, 0].tolist()
    errors = scores.by_split()
    assert (errors.mean(), errors.min()) == pytest.approx((0.2087810, 0.1668840), abs=1e-7)
    assert scores.among_best()[[0, 2, 4]].tolist() == [62, 14, 10]


def test_exercises_by_hand(run):
    names = run("exercices")
    new, line = names["nouveau"], names["droite"]
    assert "83,3" in names["vote"].text()
    assert names["comme_r"].model.predict_proba(new)[0, 1] == pytest.approx(1 / 4)
    assert names["pondere"].model.predict_proba(new)[0, 1] == pytest.approx(0.0025 / 0.0275)
    assert re.search(r"1 +oui +100,0.*3 +oui +50,0", names["avec_erreur"].text(), re.DOTALL)
    assert line.mse == 1.75
    assert re.search(r"-32 .*\n +2 +1,32 ", names["descente"].text())
    assert "diverge" in names["divergence"].text()
    # A notebook shows the short form.
    assert [len(list(parts_in(one.document().blocks))) for one in (line, names["divergence"])] == [1, 2]
    assert names["matrice"].counts.tolist() == [[43, 11], [5, 28]]


def test_inertia_of_wine(run):
    names = run("vins")
    inertia = names["naive"].inertia
    assert inertia.within_by_class == pytest.approx([258.088838, 559.477967, 835.297856])
    assert (inertia.total, inertia.within, inertia.between) == pytest.approx((2301, 1652.864661, 648.135339))
    assert names["ward"].suggested == 3

"""Studies of the Titanic that caret 7.0-1 scored in R 4.5, with these folds as trainControl's index.

Age was filled by preProcess = "medianImpute", and nothing was scaled.
"""

import numpy as np
import pytest

import voisin as vs

ROWS = np.arange(891)
FOLDS = [(np.setdiff1d(ROWS, ROWS[fold::5]), ROWS[fold::5]) for fold in range(5)]


@pytest.mark.parametrize(
    ("formula", "options", "results"),
    [
        (
            "Fare ~ Pclass,Sex,Age,SibSp",
            {"classic": True, "scale": "none", "k": "1,5,15", "param": "ties=all"},
            {
                "rmse": [45.0268148282, 39.9723813631, 42.2722067372],
                "mae_sd": [4.01360582656, 2.022718849, 2.68054667932],
            },
        ),
        ("Fare ~ Pclass,Sex,Age,SibSp", {"model": "lm"}, {"rmse": [39.2710606699], "mae": [20.1302858477]}),
        (
            "Survived ~ Pclass,Sex,Age,Fare",
            {"model": "glm", "param": "C=inf"},
            {"accuracy": [0.796817525579], "kappa": [0.567302146663], "kappa_sd": [0.108102772618]},
        ),
        (
            "Fare ~ Pclass,Sex,SibSp,Parch",
            {"model": "rpart", "param": ["cp=0.001,0.01,0.1", "minsplit=20", "minbucket=7"]},
            {"rmse": [35.9296215687, 37.0434690492, 39.4237864987]},
        ),
    ],
)
def test_on_the_same_folds_the_results_are_carets(examples, formula, options, results):
    target, columns = formula.split(" ~ ")
    study = vs.study(examples / "titanic.csv", target, columns=columns, test_size=0, cv=FOLDS, **options)
    for name, expected in results.items():
        assert [row[name] for row in study.scores] == pytest.approx(expected, rel=1e-9)

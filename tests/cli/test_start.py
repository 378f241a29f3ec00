import os
import subprocess
import sys

import pytest

from voisin.cli import main


def python(script, *arguments):
    done = subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="replace").splitlines()[-1]


def test_a_process_that_finds_its_kernels_compiled_imports_only_what_it_uses(examples, tmp_path):
    titanic, model = str(examples / "titanic.csv"), str(tmp_path / "m")
    assert main(["study", titanic, "--target", "Survived", "--cv", "3", "--save", model]) == 0
    assert main(["predict", model, titanic, "-o", str(tmp_path / "here.csv")]) == 0
    script = (
        "import sys; from voisin.cli import run; assert run() == 0; "
        "print(sorted({'pandas', 'scipy.stats', 'numba.np.linalg'} & set(sys.modules)))"
    )
    assert python(script, "predict", model, titanic, "-o", tmp_path / "there.csv") == "[]"
    assert (tmp_path / "there.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()


def test_redirected_output_is_utf8_whatever_the_code_page(tmp_path):
    (tmp_path / "p.csv").write_text("y,p\n" + "Łódź,Łódź\n東京,東京\n" * 3, "utf-8")
    command = [
        sys.executable,
        "-m",
        "voisin",
        "evaluate",
        tmp_path / "p.csv",
        "--truth",
        "y",
        "--predicted",
        "p",
    ]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "東京" in done.stdout.decode()


def test_what_scikit_learn_imports_may_look_for_a_module_that_it_is_spared():
    script = """
import importlib.util, sys
from voisin.cli.common import import_scikit_learn

class Curious:
    def find_spec(self, name, *_):
        if name == "sklearn.base":
            found.extend(importlib.util.find_spec(other).name for other in ("pandas", "scipy.stats"))

found = []
sys.meta_path.insert(0, Curious())
import_scikit_learn()
print(found, "pandas" in sys.modules)
"""
    assert python(script) == "['pandas', 'scipy.stats'] False"


def test_scikit_learn_still_reaches_the_modules_that_it_was_spared():
    script = (
        "from voisin.cli.common import import_scikit_learn; import_scikit_learn(); "
        "import pandas; from sklearn import impute, metrics; "
        "filled = impute.SimpleImputer(strategy='most_frequent').fit_transform([[2], [2], [float('nan')]]); "
        "print(filled.sum(), metrics.roc_auc_score([0, 1], [0, 1]), type(pandas) is type(impute))"
    )
    assert python(script) == "6.0 1.0 True"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("stud a.csv", 'There is no command "stud". Did you mean "study"?'),
        ("study", "voisin study needs DATA."),
        ("study a.csv --cible y", "voisin study needs --target."),
        ("study a.csv --lang=fr", "Il manque --target dans la commande voisin study."),
        ("study a.csv --target", "--target needs a value."),
        ("study a.csv --target y --drop a b", '"b" belongs to no option.'),
        ("study a.csv --target y --sed=3", 'There is no option "--sed". Did you mean "--seed"?'),
        ("study a.csv --target y --seed x", '--seed cannot be "x".'),
        ("study a.csv --target y --seed 1.5", '--seed cannot be "1.5". Give a whole number.'),
        ("study a.csv --target y --jobs 0.6", '--jobs cannot be "0.6".'),
        ("predict m a.csv --header=1.5", '--header cannot be "1.5".'),
        ("explain m a.csv --row 2.5", '--row cannot be "2.5".'),
        ("partition a.csv --seed 1e-3", '--seed cannot be "1e-3".'),
        ("study a.csv --target y --task regresion", 'Did you mean "regression"?'),
        ("study a.csv --target y --k 1 --k 2", '"--k" is given twice.'),
    ],
)
def test_what_the_parser_refuses_is_said_plainly(words, message, capsys):
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err


def test_the_help_says_what_each_command_does(capsys):
    assert main(["--help"]) == 0
    assert "Tune a model" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["predict", "~absent/model.voisin", "rows.csv"], "no file"),
        (["study", "rows.csv", "--target", "y", "--report", "~absent/r.html"], "folder does not exist"),
    ],
)
def test_a_tilde_that_names_no_home_is_an_ordinary_wrong_path(words, message, capsys):
    assert main(words) == 2
    assert message in capsys.readouterr().err

import json
import subprocess
import sys

import numpy as np
import pytest

from voisin import progress
from voisin.cli import common, main
from voisin.locale import msg


def test_json_goes_to_standard_output_and_notices_to_standard_error(examples, capsys):
    assert (
        main(["study", str(examples / "titanic.csv"), "--target", "survived", "--k", "1:9:2", "--json"]) == 0
    )
    out, err = capsys.readouterr()
    result = json.loads(out, parse_constant=pytest.fail)
    assert result["best_params"]["n_neighbors"] in (1, 3, 5, 7, 9)
    assert result["test"]["n"] == 178
    assert "column-left-out" in [notice["code"] for notice in result["notices"]]
    assert "Name, Ticket, Cabin" in err


@pytest.mark.parametrize(
    ("content", "arguments", "words"),
    [
        ("", [], "empty"),
        ("x,y\n", [], "no row"),
        ("x,y\n1,a\n2,a\n3,a\n", [], 'single class or value, "a"'),
        ("x,y\n1,a\ninf,b\n3,a\n4,b\n", [], "infinite"),
        ("x,y\n1,a\n2,b\n3,a\n4,b\n", ["--k", "9"], "K is 9"),
        ("x,why\n1,a\n2,b\n", ["--target", "wy"], 'Did you mean "why"'),
        ("x,why\n1,a\n2,b\n", ["--target", "wy", "--lang", "fr"], "Vouliez-vous dire"),
        ("x,y\n1,a\n2,b\n", ["--folds", "3"], "--folds"),
        ("x,y\n1,a\n2,b\n", ["--seed", "one"], "--seed"),
        ("x,y\n1,a\n2,b\n", ["--jobs", "0"], "jobs"),
        ("x,y\n1,a\n2,b\n", ["--save", "table.csv"], "overwritten"),
        ("x,y\n1,a\n2,b\n", ["--target", "\x1b[31m"], "no column"),
    ],
)
def test_a_mistake_exits_with_2_and_names_its_cause(content, arguments, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text(content)
    target = [] if "--target" in arguments else ["--target", "y"]
    assert main(["study", "table.csv", *target, *arguments]) == 2
    out, err = capsys.readouterr()
    assert (out, words in err, "\x1b" in err) == ("", True, False), err


def test_an_interruption_is_one_line(examples, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(common.Meter, "advance", interrupt)
    assert main(["study", str(examples / "titanic.csv"), "--target", "Survived", "--classic"]) == 130
    assert capsys.readouterr() == ("", "Interrupted.\n")


def test_only_long_work_shows_progress(monkeypatch, capsys):
    task = msg("Tuning {model}", model="knn")
    for quiet, expected in ((60, ""), (0, "Tuning knn (1/4)\n")):
        monkeypatch.setattr(common, "_LOG_SECONDS", quiet)
        with common.Meter("en") as shown, progress.listening(shown.advance):
            progress.advance(task, 1, 4)
        assert capsys.readouterr().err == expected


def test_help_loads_nothing_heavy():
    script = (
        "import sys; from voisin.cli import main; main(['--help']); main(['study', '--help']); "
        "print(sorted({'numba', 'sklearn', 'polars', 'scipy'} & set(sys.modules)))"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.decode(
        errors="replace"
    )
    assert "--test-size" in out
    assert out.splitlines()[-1] == "[]"


@pytest.mark.parametrize("count", [1, 100_000])
def test_json_has_no_nan_and_only_a_short_one_is_indented(count, capsys):
    common.Common().print_json({1: np.tile([np.nan, np.inf, 0.5], count), "n": (np.int8(2), np.True_)})
    out = capsys.readouterr().out
    assert json.loads(out) == {"1": [None, "inf", 0.5] * count, "n": [2, True]}
    assert (out.count("\n") > 1) == (count == 1)

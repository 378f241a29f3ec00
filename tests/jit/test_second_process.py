"""A second process compiles the kernel that it is offered. If it cannot, nothing is lost."""

import importlib
import subprocess
import sys

import numba
import numpy as np
import pytest

import voisin as vs
from voisin import parallel
from voisin.jit import second_process
from voisin.learners.boosting import booster

SOURCE = """
from typing import Any, NamedTuple
from voisin.jit.compiling import kernel

class Pair(NamedTuple):
    cells: Any
    factor: float

@kernel
def product(pair):
    return pair.cells[0] * pair.factor
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Calls a newly imported kernel from two threads. Gives the processes started, and if it was cached."""
    (tmp_path / "offered.py").write_text(SOURCE)
    (tmp_path / "cache" / "voisin").mkdir(parents=True)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    numba.config.reload_config()
    started, start = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda *given, **named: started.append(1) or start(*given, **named)
    )

    def call(jobs=2):
        started.clear()
        module = importlib.import_module("offered")
        pair = module.Pair(np.array([6.0]), 7.0)
        with parallel.budget(jobs), second_process.compiling(module.product):
            assert parallel.run(module.product, [pair, pair]) == [42, 42]
        del sys.modules["offered"]
        return len(started), bool(module.product.stats.cache_hits)

    yield call
    monkeypatch.undo()
    numba.config.reload_config()


def test_one_process_compiles_it_once_and_none_starts_afterwards(run, tmp_path, monkeypatch):
    # A user's file in the current folder may be named like a module.
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "pkgutil.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if folder])
    assert [run(), run()] == [(1, True), (0, True)]


def test_one_job_starts_no_process(run):
    assert run(jobs=1) == (0, False)


def test_no_process_starts_without_a_cache_to_fill(run, tmp_path):
    (tmp_path / "cache" / "voisin").rmdir()
    (tmp_path / "cache").rmdir()
    (tmp_path / "cache").write_text("A file is in the way.")
    assert run() == (0, False)


@pytest.mark.parametrize(
    ("name", "value"), [("executable", "/bin/qgis"), ("executable", None), ("frozen", 1)]
)
def test_a_program_that_embeds_python_is_not_started_again(run, monkeypatch, name, value):
    monkeypatch.setattr(sys, name, value, raising=False)
    assert run() == (0, False)


@pytest.mark.parametrize("program", ["raise SystemExit(1)", "import time; time.sleep(60)"])
def test_a_process_that_fails_or_hangs_is_tried_once(run, monkeypatch, capfd, program):
    monkeypatch.setattr(second_process, "_PROGRAM", program)
    monkeypatch.setattr(second_process, "_MOST_SECONDS", 0.2)
    assert run() == (1, False)
    assert capfd.readouterr() == ("", "")


def test_the_default_model_offers_the_kernel_that_grows_its_trees(monkeypatch):
    offered, boost = [], booster.boost

    def watched(*arguments):
        offered.append(second_process._offered.get())
        return boost(*arguments)

    monkeypatch.setattr(booster, "boost", watched)
    monkeypatch.setattr(second_process, "fill_cache", lambda *_: None)
    X = np.random.default_rng(0).normal(size=(40, 3))
    with parallel.budget(2):
        vs.AdjustedNeighborsRegressor().fit(X, X[:, 0])
    assert offered[0][0] == [boost]

"""What a study holds at once. benchmarks/memory.py measures whole processes."""

import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import voisin as vs
from voisin import parallel
from voisin import parallel as memory
from voisin.tuning import validation

MB = 1 << 20


def test_a_finished_task_is_freed_while_every_worker_is_busy():
    both, freed = threading.Barrier(2, timeout=30), []

    def fit(_):
        both.wait()
        held = np.zeros(2)
        alive = weakref.ref(held)
        parallel.run(held.item, range(2))
        del held
        freed.append(alive() is None)
        both.wait()

    with parallel.budget(2):
        parallel.run(fit, range(2))
    assert freed == [True, True]


@pytest.mark.parametrize("most", [1, 2, 4])
def test_nested_fits_share_one_limit(most):
    together, running, counts = threading.Barrier(most, timeout=30), set(), []

    def fit(number):
        running.add(threading.get_ident())
        together.wait()
        counts.append(len(running))
        together.wait()
        running.discard(threading.get_ident())
        return number

    with parallel.budget(8), parallel.fits_at_once(most):
        done = parallel.run_fits(lambda _: parallel.run_fits(fit, range(4)), range(2))
    assert (done, max(counts)) == ([[0, 1, 2, 3]] * 2, most)


def test_forests_that_grow_side_by_side_share_the_memory_for_their_threads(monkeypatch):
    X, y = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) % 300
    granted, tasks_that_fit = [], memory.tasks_that_fit
    monkeypatch.setattr(memory, "free_bytes", lambda: np.inf)
    monkeypatch.setattr(memory, "tasks_that_fit", lambda *a: granted.append(tasks_that_fit(*a)) or 1)
    with parallel.budget(32):
        vs.RandomForestClassifier(1).fit(X, y)
        parallel.run(lambda _: vs.RandomForestClassifier(1).fit(X, y), range(4))
    assert granted[0] == 32
    assert sum(granted[1:]) <= 48


def test_threads_left_over_help_within_a_fit():
    together = threading.Barrier(3, timeout=30)
    with parallel.budget(3), parallel.fits_at_once(1):
        turns = parallel.run_fits(lambda _: parallel.run(lambda _: together.wait(), range(3)), range(2))
    assert [sorted(turn) for turn in turns] == [[0, 1, 2]] * 2


@pytest.mark.parametrize(
    ("free", "table", "working", "expected"),
    [(64_000, 500, 1, 8), (64_000, 1, 100, 3), (2_100, 500, 1, 2), (100, 500, 500, 1)],
)
def test_how_many_tasks_fit(monkeypatch, free, table, working, expected):
    monkeypatch.setattr(memory, "free_bytes", lambda: free * MB)
    assert memory.tasks_that_fit(8, table * MB, working * MB) == expected


def test_free_memory_is_the_least_that_any_limit_leaves(tmp_path):
    def given(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return memory.free_bytes(tmp_path)

    assert memory.free_bytes(tmp_path) == np.inf
    assert given("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:   10 kB\n") == 10_240
    assert given("proc/self/limits", "Max address space   unlimited   unlimited   bytes\n") == 10_240
    assert given("sys/fs/cgroup/memory.max", "max\n") == 10_240
    given("proc/self/status", "VmSize:\t 2 kB\n")
    assert given("proc/self/limits", "Max address space   9048   unlimited   bytes\n") == 7_000
    given("sys/fs/cgroup/memory.stat", "anon 1000\nfile 4000\n")
    assert given("sys/fs/cgroup/memory.max", "6000\n") == 5_000


def study_of_twenty_classes(family):
    random, y = np.random.default_rng(0), np.arange(240) % 20
    table = {"a": y + random.normal(size=240), "b": random.normal(size=240), "y": [f"c{k}" for k in y]}
    with parallel.budget(4):
        return vs.study(table, target="y", model=family, classic=True, cv=3, score="log_loss")


@pytest.mark.parametrize("family", ["knn", "tree", "forest", "logistic", "bayes"])
def test_scarce_memory_runs_one_fit_at_a_time_and_changes_no_result(family, monkeypatch):
    ample, limits, fits_at_once = study_of_twenty_classes(family), set(), parallel.fits_at_once
    monkeypatch.setattr(memory, "_NEGLIGIBLE", 0)
    monkeypatch.setattr(memory, "free_bytes", lambda: 0)
    monkeypatch.setattr(parallel, "fits_at_once", lambda most: limits.add(most) or fits_at_once(most))
    assert_array_equal(study_of_twenty_classes(family).scores.values, ample.scores.values)
    assert limits == {1}


def test_candidates_with_too_many_probabilities_are_scored_in_turns(monkeypatch):
    together, sizes, outcome = study_of_twenty_classes("knn"), [], validation.Validation.outcome

    def noted(self, rows, made):
        sizes.append(made.proba.size)
        return outcome(self, rows, made)

    monkeypatch.setattr(validation, "_MOST_PROBABILITIES", 6000)
    monkeypatch.setattr(validation.Validation, "outcome", noted)
    assert_allclose(study_of_twenty_classes("knn").scores.values, together.scores.values, rtol=1e-13)
    assert max(sizes) <= 6000

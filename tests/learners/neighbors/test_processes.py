"""The search under threads, forks, Ctrl-C, and on other processors."""

import _thread
import multiprocessing
import os
import platform
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib.externals.loky.backend import context

from voisin import NearestNeighbors, parallel
from voisin.jit import host
from voisin.learners.neighbors.index import Index

X = np.random.default_rng(0).normal(size=(6_000, 4))


def test_threads_share_one_fitted_search():
    expected = NearestNeighbors().fit(X).kneighbors(X)
    fitted = NearestNeighbors().fit(X)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(fitted.kneighbors, [X] * 8):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_search_then_fork_then_search():
    fitted = NearestNeighbors(n_jobs=2).fit(X)
    expected = fitted.kneighbors(X)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(fitted.kneighbors(X), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_consumer_may_search_again():
    index, inner = Index(X, "euclidean"), {}

    def consume(found):
        again = index.nearest(X[found.queries], 3)[0]
        inner.update(zip(found.queries, again[:, 2] == found.distances[found.starts[1:] - 1], strict=True))

    index.search(X, 3, consume)
    assert list(inner.values()) == [True] * len(X)


@pytest.mark.skipif(threading.current_thread() is not threading.main_thread(), reason="needs the main thread")
def test_ctrl_c_leaves_the_rest_of_a_search_undone(request):
    # A shell's background jobs ignore the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    answered, once = [], threading.Lock()

    def consume(found):
        answered.extend(found.queries)
        if once.acquire(blocking=False):
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt), parallel.budget(2):
        Index(X, "euclidean", "brute").search(np.tile(X, (50, 1)), 3, consume)
    assert 0 < len(answered) < 25 * len(X)


def run(script, *arguments, **settings):
    command = [sys.executable, Path(__file__).with_name(script), *arguments]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.fixture(scope="module")
def bits():
    return run("same_bits.py")


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="emulates older x86 processors")
@pytest.mark.parametrize(("processor", "features"), [("haswell", "+avx2,+fma,+bmi,+bmi2"), ("generic", "")])
def test_other_processors(processor, features, bits):
    if processor == "haswell" and host.AVX2 and not (host.AVX512 or host.BYTE_DOTS):
        pytest.skip("every other test already runs this processor's kernels")
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    run("other_processor.py", **settings)
    assert run("same_bits.py", **settings) == bits


def test_without_numbas_private_names_the_bits_are_the_same(bits):
    assert run("same_bits.py", "--public-names-only") == bits[:1]


def test_four_cores_under_a_quota_of_one_search_on_one_thread(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.setattr(context, "_cpu_count_cgroup", lambda _: 1)
    monkeypatch.setattr(parallel, "_cores", parallel._cores.__wrapped__)
    used = set()
    Index(X, "euclidean").search(X, 3, lambda _: used.add(threading.current_thread()))
    assert used == {threading.current_thread()}

"""Runs the installed scikit-learn's own tests with voisin's classes in place of its own.

    python -m benchmarks.scikit_learn_tests [neighbors imputer trees forests linear logistic search]

It prints how many cases pass, and the failures grouped by their cause. This file is also the pytest plug-in
that swaps the classes.
"""

import collections
import functools
import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import sklearn

import voisin

FILES = {
    "neighbors": [
        "neighbors/tests/test_neighbors.py",
        "neighbors/tests/test_neighbors_pipeline.py",
        "neighbors/tests/test_graph.py",
    ],
    "imputer": ["impute/tests/test_knn.py"],
    "trees": ["tree/tests/test_tree.py"],
    "forests": ["ensemble/tests/test_forest.py"],
    "linear": ["linear_model/tests/test_base.py"],
    "logistic": ["linear_model/tests/test_logistic.py"],
    "search": ["model_selection/tests/test_search.py"],
}
PACKAGES = [
    "cluster",
    "manifold",
    "neighbors",
    "impute",
    "tree",
    "ensemble",
    "linear_model",
    "model_selection",
]
OURS = {name: name for name in voisin.__all__} | {"GridSearchCV": "SweepSearchCV"}

used = []
passed, failures = collections.Counter(), collections.defaultdict(list)


def noting_use(kind):
    """Only a case that makes one of voisin's estimators counts."""
    build = kind.__init__

    @functools.wraps(build)
    def __init__(self, *arguments, **keywords):
        used.append(kind)
        build(self, *arguments, **keywords)

    kind.__init__ = __init__
    return kind


def pytest_configure():
    ours = {theirs: getattr(voisin, name) for theirs, name in OURS.items()}
    # All are loaded first, since they build on each other's classes.
    for package in [importlib.import_module(f"sklearn.{name}") for name in PACKAGES]:
        for name in set(package.__all__) & set(ours):
            setattr(package, name, noting_use(ours[name]))
    # These tests import from the private module.
    importlib.import_module("sklearn.impute._knn").KNNImputer = voisin.KNNImputer


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call" and used and not report.skipped:
        passed[report.passed] += 1
        if report.failed:
            said = " ".join(str(call.excinfo.value).split())
            cause = re.sub(r"\d+(\.\d+)?", "N", f"{call.excinfo.typename}: {said}")[:220]
            failures[cause].append(item.originalname)
    used.clear()
    return report


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write(f"| {passed[True]} of {passed.total()} cases pass.")
    for cause, tests in sorted(failures.items(), key=lambda pair: -len(pair[1])):
        write(f"| {len(tests):4}  {cause}\n|         {', '.join(sorted(set(tests)))}")


def main(parts):
    root = Path(sklearn.__file__).parent
    for part in parts or FILES:
        options = ["-p", __spec__.name, "-p", "no:cacheprovider", "-q", "--tb=no", "-r", "N"]
        with tempfile.TemporaryDirectory() as empty:
            command = [sys.executable, "-m", "pytest", *options, "--rootdir", empty, "-c", os.devnull]
            ran = subprocess.run(
                [*command, *(root / name for name in FILES[part])], capture_output=True, text=True
            )
        lines = [line[2:] for line in ran.stdout.splitlines() if line.startswith("| ")]
        print(f"\n{part}:", "\n".join(lines) or ran.stdout + ran.stderr)


if __name__ == "__main__":
    main(sys.argv[1:])

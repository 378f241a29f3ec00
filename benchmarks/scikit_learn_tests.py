"""Runs the installed scikit-learn's own tests with voisin's classes in place of its own.

    python -m benchmarks.scikit_learn_tests [neighbors imputer trees forests linear logistic search]

It prints how many cases pass, and checks each failure against ``scikit_learn_failures.py``. It lists those
that the table cannot account for, and then exits with 1. With ``--keep FOLDER`` the outcomes are saved, so
that ``-k WORDS`` can run a few cases again, ``--failed`` those that failed, and ``--check`` none.

This file is also the pytest plug-in that swaps the classes.
"""

import argparse
import collections
import contextlib
import functools
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple

import pytest
import sklearn

import voisin
from benchmarks.scikit_learn_failures import EXPECTED, PRIVATE, WORDING


class Part(NamedTuple):
    files: str
    # A case counts only if it makes or fits one of these.
    tested: str
    # Swapped too, because those need them.
    needed: str = ""


NEIGHBORS = (
    "KNeighborsClassifier KNeighborsRegressor NearestNeighbors KNeighborsTransformer "
    "RadiusNeighborsClassifier RadiusNeighborsRegressor"
)
TREES = "DecisionTreeClassifier DecisionTreeRegressor"
PARTS = {
    "neighbors": Part("neighbors/neighbors neighbors/neighbors_pipeline neighbors/graph", NEIGHBORS),
    "imputer": Part("impute/knn", "KNNImputer"),
    "trees": Part("tree/tree", TREES),
    "forests": Part("ensemble/forest", "RandomForestClassifier RandomForestRegressor"),
    "linear": Part("linear_model/base", "LinearRegression"),
    "logistic": Part("linear_model/logistic", "LogisticRegression"),
    # With scikit-learn's estimators, nothing would be swept.
    "search": Part(
        "model_selection/search",
        "GridSearchCV",
        f"KNeighborsClassifier LinearRegression LogisticRegression {TREES}",
    ),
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
# A case whose name shows that it is about another of scikit-learn's classes is not run.
OTHERS = re.compile(
    "ExtraTree|RandomTreesEmbedding|LogisticRegressionCV|RandomizedSearchCV|Halving|_cv_sparse"
)
DIFFERENCES = Path(__file__).parents[1] / "docs" / "from-scikit-learn.md"

used, reworded, outcomes = [], [], {}


def note_use(kind, method):
    original = getattr(kind, method)

    @functools.wraps(original)
    def noting(*arguments, **keywords):
        used.append(kind)
        return original(*arguments, **keywords)

    setattr(kind, method, noting)


def with_any_wording(expect):
    """``pytest.raises`` or ``warns``, but other words are only noted. They then hide no later failure."""

    @contextlib.contextmanager
    def lenient(match, *kinds):
        with expect(*kinds) as caught:
            yield caught
        said = [str(caught.value)] if hasattr(caught, "value") else [str(one.message) for one in caught]
        if not any(re.search(match, text) for text in said):
            reworded.append(said[0])

    return lambda *given, match=None: lenient(match, *given) if match else expect(*given)


def pytest_addoption(parser):
    parser.addoption("--part")
    parser.addoption("--outcomes", type=Path)
    parser.addoption("--failed-only", action="store_true")


def pytest_configure(config):
    part = PARTS[config.option.part]
    if config.option.outcomes.exists():
        outcomes.update(json.loads(config.option.outcomes.read_text()))
    pytest.raises, pytest.warns = with_any_wording(pytest.raises), with_any_wording(pytest.warns)
    # All are loaded first, so that scikit-learn's other estimators go on using its own classes.
    packages = [importlib.import_module(f"sklearn.{name}") for name in PACKAGES]
    for name in f"{part.tested} {part.needed}".split():
        ours = getattr(voisin, name.replace("GridSearchCV", "SweepSearchCV"))
        setattr(next(package for package in packages if name in package.__all__), name, ours)
        if name in part.tested.split():
            note_use(ours, "__init__")
            note_use(ours, "fit")


def pytest_collection_modifyitems(config, items):
    items[:] = [item for item in items if not OTHERS.search(item.name)]
    if config.option.failed_only:
        items[:] = [item for item in items if outcomes.get(item.name)]


def pytest_runtest_setup():
    used.clear()
    reworded.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """An outcome is "" for a pass. Otherwise it is the error, and the line of the test that met it."""
    report = yield
    if call.when == "call" and used and not report.skipped:
        outcomes[item.name] = f"Reworded: {' / '.join(reworded)}" if reworded else ""
        if report.failed:
            lines = [
                frame.line
                for frame in traceback.extract_tb(call.excinfo.tb)
                if frame.filename == str(item.path)
            ]
            said = " ".join(str(call.excinfo.value).split())[:400]
            outcomes[item.name] = f"{call.excinfo.typename}: {said} @ {lines[-1] if lines else ''}"
    return report


def pytest_sessionfinish(session):
    session.config.option.outcomes.write_text(json.dumps(outcomes, indent=0))


def run(part, saved, chosen):
    root = Path(sklearn.__file__).parent
    files = [root / "{}/tests/test_{}.py".format(*name.split("/")) for name in PARTS[part].files.split()]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        __spec__.name,
        "-p",
        "no:cacheprovider",
        "-c",
        os.devnull,
    ]
    options = [f"--part={part}", f"--outcomes={saved}", f"--rootdir={root}", "-q", "--tb=no", "--durations=8"]
    with saved.with_suffix(".log").open("w") as log:
        ran = subprocess.run([*command, *options, *chosen, *files], stdout=log, stderr=log)
    if ran.returncode not in (
        pytest.ExitCode.OK,
        pytest.ExitCode.TESTS_FAILED,
        pytest.ExitCode.NO_TESTS_COLLECTED,
    ):
        sys.exit(saved.with_suffix(".log").read_text())


def check(part, cases):
    """Print the count for each reason, and return whether every failure has one."""
    page, counts, unexplained = DIFFERENCES.read_text(), collections.Counter(), collections.defaultdict(list)
    for name, cause in cases.items():
        if not cause:
            continue
        reasons = (
            reason
            for reason, tests, causes in EXPECTED[part]
            if re.match(f"test_({tests})", name) and re.search(causes, cause)
        )
        reason = next(reasons, None)
        if reason in (PRIVATE, WORDING) or (reason and f"\n| {reason}" in page):
            counts[reason] += 1
        else:
            unexplained[name.partition("[")[0], re.sub(r"\d[\d.e-]*", "N", cause)[:90]].append(name)
    print(f"\n{part}: {sum(not cause for cause in cases.values())} of {len(cases)} cases pass")
    for reason, count in counts.most_common():
        print(f"{count:6}  {reason}")
    for names in unexplained.values():
        print(f"{len(names):6}  UNEXPLAINED {names[0]}: {cases[names[0]]}")
    return bool(cases) and not unexplained


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    parser.add_argument("-k", default="", metavar="WORDS")
    parser.add_argument("--failed", action="store_true")
    parser.add_argument("--check", action="store_true")
    given, explained = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        for part in given.parts or PARTS:
            saved = folder / f"{part}.json"
            if not given.check:
                run(part, saved, ["-k", given.k, *["--failed-only"] * given.failed])
            explained.append(check(part, json.loads(saved.read_text())))
    sys.exit(not all(explained))


if __name__ == "__main__":
    main()

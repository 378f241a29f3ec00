"""The rules of CONTRIBUTING.md that import-linter cannot state."""

import ast
import graphlib
import pkgutil
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

import voisin

PACKAGE = Path(voisin.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
TREES = {module: ast.parse(path.read_bytes()) for module, path in FILES.items()}


def imported(tree):
    """Every module that a file imports, even for types or inside a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            children = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (child if child in FILES else node.module for child in children)


def find_cycle(trees):
    try:
        graphlib.TopologicalSorter({module: set(imported(tree)) for module, tree in trees.items()}).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_no_files_import_each_other():
    assert find_cycle(TREES) is None


@pytest.mark.parametrize("guard", ["if TYPE_CHECKING:", "def later():"])
def test_a_hidden_import_would_count(guard):
    back = ast.parse(f"{guard}\n    from voisin.study.run import study")
    assert "voisin.errors" in find_cycle(TREES | {"voisin.errors": back})


def test_no_folder_is_crowded():
    counts = Counter(path.parent for path in FILES.values())
    assert {folder: count for folder, count in counts.items() if count > 14} == {}


def test_compiled_code_is_only_in_its_own_folders():
    compiled = re.compile(r"^\s*@(\w+\.)?(kernel|step|njit|intrinsic|overload)\b", re.MULTILINE)
    folders = {path.parent.name for path in FILES.values() if compiled.search(path.read_text("utf-8"))}
    assert "kernels" in folders and folders <= {"jit", "kernels"}


def test_only_one_folder_knows_dask():
    users = [module for module, tree in TREES.items() if "dask" in {name[:4] for name in imported(tree)}]
    assert {module.split(".")[1] for module in users} == {"distributed"}


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            # The sharded estimators are the ordinary ones, on a cluster.
            if isinstance(node, ast.ClassDef) and not (
                node.name in voisin.__all__ and "distributed" in module
            ):
                homes[node.name.lstrip("_")].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_every_function_that_is_named_in_text_exists():
    names = {
        name
        for path in FILES.values()
        for name in re.findall(r'"(voisin[\w.]*:\w+)"', path.read_text("utf-8"))
    }
    assert names and all(callable(pkgutil.resolve_name(name)) for name in names)


@pytest.mark.parametrize("name", ["study", "evaluate", "partition"])
def test_a_command_is_a_function_although_a_folder_has_its_name(name):
    module = __import__(f"voisin.{voisin._EXPORTS[name]}", fromlist=[name])
    assert getattr(voisin, name) is getattr(module, name)


def test_the_guide_names_only_files_that_exist():
    root = Path(__file__).parents[1]
    named = set(re.findall(r"`([\w/]+\.py)`", (root / "CONTRIBUTING.md").read_text("utf-8")))
    known = [path.as_posix() for path in (*FILES.values(), *(root / "tests").rglob("*.py"))]
    assert named and [name for name in named if not any(path.endswith(f"/{name}") for path in known)] == []

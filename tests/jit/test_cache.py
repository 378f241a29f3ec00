"""A cached kernel is the one that was asked for, or it is compiled again."""

import dis
import importlib
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import llvmlite
import numba
import numpy as np
import pytest
from numba.core import compiler, runtime, serialize

import voisin
from voisin.jit import cache

# A kernel whose every ingredient lies in another folder. It gives 111,111.
SOURCES = {
    "entry/total.py": """
from toy.kernels import limits
from toy.kernels.limits import TABLE
from toy.kernels.steps import hundred, ten, thousand
from voisin.jit.compiling import kernel

@kernel
def total(x, kind):
    return x * limits.ONE + ten() + hundred() + thousand(kind) + TABLE[0] + limits.far()
""",
    "kernels/limits.py": """
import numpy as np
from numba.extending import overload

ONE = 1
TABLE = np.array([10_000])

def far():
    pass

overload(far)(lambda: lambda: 100_000)
""",
    "kernels/steps.py": """
from numba import types
from toy.entry.sizes import TEN
from voisin.jit.compiling import step
from voisin.learners.neighbors.kernels.metric import method
from voisin.jit.lanes import INT64, primitive

@step
def ten():
    return TEN

@primitive
def hundred(_):
    return types.int64(), lambda *_: INT64(100)

@method
def thousand(kind):
    return 0
""",
    "kinds/kind.py": """
from typing import NamedTuple

class Kind(NamedTuple):
    def thousand(self):
        return 1_000
""",
    "entry/sizes.py": "TEN = 10",
    "entry/report.py": "TITLE = 'Totals'",
}


class Toy:
    def __init__(self, folder):
        self.folder = folder
        for name, source in SOURCES.items():
            (folder / "toy" / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / "toy" / name).write_text(source)

    def edit(self, name, old, new):
        assert old in SOURCES[name]
        (self.folder / "toy" / name).write_text(SOURCES[name].replace(old, new))

    def forget(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        cache._source.cache_clear()
        cache._read_sources.cache_clear()

    def start(self):
        """Import it as a new process would. The result gives a total, and whether it was cached."""
        self.forget()
        total = importlib.import_module("toy.entry.total").total
        kind = importlib.import_module("toy.kinds.kind").Kind()
        return lambda x=1: (total(x, kind), bool(total.stats.cache_hits))

    def run(self, x=1):
        return self.start()(x)

    @property
    def files(self):
        return sorted((self.folder / "cache" / "voisin").iterdir())


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(cache, "_folders", lambda: [tmp_path / "cache" / "voisin"])
    made = Toy(tmp_path)
    yield made
    made.forget()


def python(script, *paths, **settings):
    settings["PYTHONPATH"] = os.pathsep.join(map(str, [*paths, Path(voisin.__file__).parents[1]]))
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run([sys.executable, "-c", script], env=inherited | settings, capture_output=True)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode().strip()


def in_a_process(toy, x=1, first="", **settings):
    script = (
        f"{first}\nfrom toy.entry.total import total; from toy.kinds.kind import Kind; "
        f"print(total({x}, Kind()), bool(total.stats.cache_hits))"
    )
    return python(script, toy.folder, NUMBA_CACHE_DIR=str(toy.folder / "cache"), **settings)


def test_an_unrelated_edit_compiles_nothing(toy):
    assert toy.run() == (111_111, False)
    toy.edit("entry/report.py", "Totals", "Sums")
    assert toy.run() == (111_111, True)


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("kernels/limits.py", "ONE = 1", "ONE = 2", 111_112),
        ("entry/sizes.py", "TEN = 10", "TEN = 20", 111_121),
        ("kernels/steps.py", "INT64(100)", "INT64(200)", 111_211),
        ("kinds/kind.py", "1_000", "2_000", 112_111),
        ("kernels/limits.py", "[10_000]", "[20_000]", 121_111),
        ("kernels/limits.py", "100_000", "200_000", 211_111),
    ],
    ids=["attribute", "constant", "primitive", "method", "array", "registered"],
)
def test_an_edit_in_another_folder_reaches_the_kernel(toy, name, old, new, expected):
    toy.run()
    toy.edit(name, old, new)
    assert toy.run() == (expected, False)


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code_under_the_new_key(toy):
    old = toy.start()
    toy.edit("kernels/steps.py", "INT64(100)", "INT64(200)")
    assert old() == (111_111, False)
    assert toy.run() == (111_211, False)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (numba, "__version__", "0.1"),
        (llvmlite, "__version__", "0.1"),
        (np, "__version__", "0.1"),
        (sys, "version", "3.0"),
        (numba.config, "BOUNDSCHECK", 1),
        (numba.config, "CPU_NAME", "another"),
    ],
)
def test_versions_and_options_are_part_of_the_key(toy, monkeypatch, owner, name, value):
    toy.run()
    monkeypatch.setattr(owner, name, value)
    assert toy.run() == (111_111, False)


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:999] + bytes([own[999] ^ 1]) + own[1000:],
        lambda own, other: other,
    ],
    ids=["empty", "truncated", "one bit", "another signature's"],
)
def test_a_damaged_file_is_compiled_again_and_replaced(toy, damage):
    toy.run(0.5)
    [own] = toy.files
    toy.run(1)
    [other] = set(toy.files) - {own}
    own.write_bytes(damage(own.read_bytes(), other.read_bytes()))
    assert [toy.run(0.5), toy.run(0.5)] == [(111_110.5, False), (111_110.5, True)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_failed_write_after_an_upgrade_leaves_nothing_behind(toy):
    toy.run(1)
    before = toy.files
    toy.edit("entry/sizes.py", "TEN = 10", "TEN = 20")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    # Python would leave its own bytecode cut short, and fail to import it ever after.
    assert in_a_process(toy, 0.5, limit, PYTHONDONTWRITEBYTECODE="1") == "111120.5 False"
    assert toy.files == before
    assert toy.run(0.5) == (111_120.5, False)


def test_processes_that_compile_at_once_each_keep_their_own_code(toy):
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda x: in_a_process(toy, x), [1, 0.5])) == ["111111 False", "111110.5 False"]
    assert [toy.run(1), toy.run(0.5)] == [(111_111, True), (111_110.5, True)]


def test_a_kernel_runs_with_no_writable_folder(toy):
    (toy.folder / "cache").write_text("A file is in the way.")
    assert [toy.run(), toy.run()] == [(111_111, False)] * 2


def test_a_kernel_runs_from_a_zip(tmp_path):
    package = Path(voisin.__file__).parent
    shutil.copytree(package, tmp_path / "tree" / "voisin", ignore=shutil.ignore_patterns("__pycache__"))
    archive = shutil.make_archive(tmp_path / "packed", "zip", tmp_path / "tree")
    script = (
        "import voisin as vs; line = vs.LinearRegression().fit([[0], [1], [2]], [1, 3, 5]); "
        "print('packed.zip' in vs.__file__, line.predict([[3]]).round(6))"
    )
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(tmp_path / "home"))
    assert python(script, archive, **homes) == "True [7.]"
    assert list((tmp_path / "home").rglob("*.kernel"))


def test_the_files_unused_for_longest_make_room(toy, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 3_500)
    for age, name in enumerate("abc"):
        cache.write(f"{name}.kernel", bytes(1_000))
        os.utime(toy.files[-1], (age, age))
    (toy.folder / "cache" / "voisin" / "other.pyc").write_bytes(bytes(9_000))
    assert cache.read("a.kernel") == bytes(1_000)
    cache.write("d.kernel", bytes(1_000))
    assert [path.name for path in toy.files] == ["a.kernel", "c.kernel", "d.kernel", "other.pyc"]


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (compiler.CompileResult, "_rebuild"),
        (compiler.CompileResult, "_reduce"),
        (numba.core.codegen.CPUCodegen, "magic_tuple"),
        (runtime, "rtsys"),
        (serialize, "dumps"),
    ],
)
def test_a_name_that_numba_drops_costs_only_the_cache(toy, monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    assert [toy.run(), toy.run()] == [(111_111, False)] * 2


def compiled_functions(module, methods):
    """Its kernels and steps, and its functions that have the name of a ``method``, in a class or not."""
    own = [value for value in vars(module).values() if getattr(value, "__module__", None) == module.__name__]
    members = [member for kind in own if isinstance(kind, type) for member in vars(kind).values()]
    yield from (value.py_func for value in own if hasattr(value, "py_func"))
    yield from (value for value in own + members if getattr(value, "__name__", None) in methods)


def is_in_the_key(name, value, modules):
    if name.isupper():
        return "None" not in repr(cache._written(value))
    home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    return home is not None and (home in modules or not home.startswith("voisin"))


def test_kernels_read_only_what_their_keys_cover():
    """After an edit to anything else, the old machine code would still run."""
    root, read = Path(voisin.__file__).parents[1], {}
    paths = {
        ".".join(path.relative_to(root).with_suffix("").parts): path
        for path in root.glob("voisin/**/[a-z]*.py")
    }
    sources = {
        home: path.read_text("utf-8") for home, path in paths.items() if cache._OF_COMPILED_CODE.search(home)
    }
    methods = re.findall(r"@method\ndef (\w+)", "".join(sources.values()))
    for module in map(importlib.import_module, sources):
        reached = cache._reached([module.__name__])
        for function in compiled_functions(module, methods):
            names = {one.argval for one in dis.Bytecode(function) if one.opname == "LOAD_GLOBAL"}
            for name in names & vars(module).keys():
                read[module.__name__, name] = is_in_the_key(name, vars(module)[name], reached)
    assert methods and read and [where for where, covered in read.items() if not covered] == []


def test_every_family_finds_its_kernels_in_a_second_process():
    script = """
import numpy as np, voisin as vs
from voisin import learners, progress
compiled = []
progress.advance = lambda text, *_, **__: compiled.append("Compiling" in str(text))
X = np.random.default_rng(0).normal(size=(60, 3))
for name in learners.available("classification"):
    learners.create(name, "classification").fit(X, X[:, 0] > 0).predict(X)
print(sum(compiled))
"""
    python(script, PYTHONHASHSEED="1")
    assert python(script, PYTHONHASHSEED="2") == "0"

"""Runs voisin, or its tests, from this folder with nothing but Python installed.

    python run.py study examples/titanic.csv --target Survived
    python run.py app
    python run.py test

The first use installs what is needed into .venv.
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = Path(os.environ.get("VOISIN_VENV", ROOT / ".venv"))
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LIBRARIES = ENVIRONMENT / ("Lib" if os.name == "nt" else "lib")
THEIR_TESTS = r"site-packages.*[/\\]tests[/\\]"


def install(extras: str) -> None:
    """Install the project, unless that was done for this very pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()[:16]
    stamp = ENVIRONMENT / f"installed-{digest}{extras}"
    if stamp.exists():
        return
    print(f"Installing voisin{extras} into {ENVIRONMENT}...", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True)
    pip = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]
    if subprocess.call([*pip, "--editable", f".{extras}"], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed: see pip's messages above.")
    # pip would compile on one core, and the libraries' own tests too, which are half of their source.
    subprocess.call([PYTHON, "-m", "compileall", "-qq", "-j0", "-x", THEIR_TESTS, LIBRARIES, ROOT / "src"])
    stamp.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("voisin needs Python 3.11 or newer.")
    testing = arguments[:1] == ["test"]
    install({"test": "[test]", "app": "[app,statistics]"}.get(arguments[0], "") if arguments else "")
    # Ctrl-C reaches the child too, which answers for both.
    signal.signal(signal.SIGINT, lambda *_: None)
    if testing:
        pytest = ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"]
        # In the order of the files. By their number of tests, the slowest would start last and run alone.
        pytest.append("--no-loadscope-reorder")
        return subprocess.call([PYTHON, "-m", *pytest, *arguments[1:]], cwd=ROOT)
    child = subprocess.Popen([PYTHON, "-m", "voisin", *arguments])
    # Otherwise the app would outlive this script, and keep its files.
    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    return child.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

import shutil
from pathlib import Path

import pytest

import voisin as vs


@pytest.fixture(scope="session")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with api.sync_playwright() as playwright:
        installed = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
        program = next(installed, playwright.chromium.executable_path)
        if not Path(program).exists():
            pytest.skip("No Chromium: install it, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="session")
def titanic(examples):
    return vs.study(examples / "titanic.csv", "Survived", classic=True)

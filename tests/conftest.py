import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Tests read English, whatever the locale of the machine. Their subprocesses inherit this.
os.environ["VOISIN_LANG"] = "en"

# A kernel's first call compiles it, so no example can have a deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[1] / "examples"


@pytest.fixture(scope="session")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    with api.sync_playwright() as playwright:
        installed = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
        program = next(installed, playwright.chromium.executable_path)
        if not Path(program).exists():
            pytest.skip("No Chromium: install it, or run `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def interruptible():
    """A shell starts a background job with SIGINT ignored, and a test that sends it would wait for ever."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)

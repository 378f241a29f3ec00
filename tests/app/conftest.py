import pytest

pytest.importorskip("flask", reason='The extra "app" is not installed')


@pytest.fixture(scope="module")
def server():
    from voisin.app import serving

    with serving() as running:
        yield running

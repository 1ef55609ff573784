import pytest
from support import web


@pytest.fixture(scope="session")
def chromium():
    with web.Browser() as browser:
        yield browser


@pytest.fixture
def page(chromium, stack):
    """The browser, at a desktop's size. It leaves the page before `stack` stops what serves it."""
    chromium.resize(1200, 800)
    yield chromium
    chromium.leave()

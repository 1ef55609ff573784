import pytest
from support import web


@pytest.fixture(scope="session")
def chromium():
    with web.Browser() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    """The browser, at a desktop's size. The test opens what it needs."""
    chromium.resize(1200, 800)
    yield chromium
    chromium.leave()

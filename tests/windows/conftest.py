import shutil

import pytest
from support.wine import Installation, WindowsDaemon, Wine, built


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    built("bin/pleatd.exe")
    with Wine(tmp_path_factory.mktemp("wine")) as windows:
        yield windows


@pytest.fixture
def make_windows_daemon(wine, stack):
    def make(server=None, **options):
        folder = wine.home / "Pleat's données"
        shutil.rmtree(folder, ignore_errors=True)
        return stack.enter_context(WindowsDaemon(wine, folder, server, **options))

    return make


@pytest.fixture
def installation(wine, stack):
    return stack.enter_context(Installation(wine))

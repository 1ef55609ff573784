import contextlib

import pytest
from support.daemon import Daemon, slim_tar
from support.server import Server


@pytest.fixture
def stack():
    with contextlib.ExitStack() as resources:
        yield resources


@pytest.fixture
def lab(tmp_path, stack):
    """A running pleat-server that has the real core and no project yet."""
    return stack.enter_context(Server(tmp_path / "server", slim_tar())).start()


@pytest.fixture
def make_daemon(tmp_path, stack):
    def make(server=None, name="client", **options):
        return stack.enter_context(Daemon(tmp_path / name, server, **options))

    return make

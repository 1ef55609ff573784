import contextlib

import pytest
from support import made_up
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


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    """An archive that the server can publish, of a core that does nothing."""
    # It needs a package that the machines of tests/gpu may lack.
    from support.v8_server import core_archive

    path = tmp_path_factory.mktemp("core") / "core.tar"
    path.write_bytes(core_archive({"FahCore_50": b"#!/bin/sh\n"}, compression=""))
    return path


@pytest.fixture
def inputs(tmp_path):
    return made_up.write_inputs(tmp_path / "inputs")

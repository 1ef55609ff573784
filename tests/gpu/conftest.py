"""What the tests on a card share."""

import multiprocessing

import pytest
from bench.bare import write_settled_unit
from support.daemon import Daemon, slim_tar
from support.server import Server


@pytest.fixture(scope="session")
def dhfr(tmp_path_factory):
    """A unit's inputs, without core.xml. Another process settles them, so this one stays off the card."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(write_settled_unit, ("dhfr", tmp_path_factory.mktemp("gpu") / "dhfr"))


@pytest.fixture
def lab(tmp_path):
    with Server(tmp_path / "server", slim_tar()) as server:
        yield server.start()


@pytest.fixture
def daemon(tmp_path, lab):
    with Daemon(
        tmp_path / "client", lab, gpu=True, sandbox="required", max_units=1, exit_when_done=True
    ) as daemon:
        yield daemon

import shutil

import pytest
from releases import springs
from support.daemon import slim_tar
from support.server import Server


@pytest.fixture
def make_lab(tmp_path, stack):
    def make(backend="embedded", **options):
        lab = stack.enter_context(Server(tmp_path / "lab", slim_tar(), backend=backend))
        springs.add_project(lab, tmp_path / "inputs", spot_checks=0, **options)
        return lab.start()

    return make


@pytest.fixture
def begin(make_daemon, tmp_path):
    """A daemon that is part of the way through a unit, and stays so until it is hurried."""

    def begin(lab, name="client", **options):
        root = shutil.copy(lab.root, tmp_path / "joined.pem")
        daemon = make_daemon(lab, name, trust_root=root, cpu_usage=1, **options).start()
        daemon.wait_for_step()
        return daemon

    return begin

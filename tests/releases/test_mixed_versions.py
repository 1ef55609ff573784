"""A lab and its volunteers do not upgrade on the same day."""

import pytest

from releases import springs
from releases.versions import Daemon, Server, released, today


@pytest.mark.parametrize(("client_of", "server_of"), [(released, today), (today, released)])
def test_a_client_folds_for_a_server_of_the_other_version_with_its_core(
    tmp_path, stack, client_of, server_of
):
    client, lab = client_of(), server_of()
    lab.run("pleat-server", "init", tmp_path / "new", "--url", "http://127.0.0.1:1", "--key-bits", 2048)
    server = stack.enter_context(Server(lab, tmp_path / "server", tmp_path / "new"))
    server.publish(lab.core_archive)
    springs.add_project(server, tmp_path / "inputs", gens=2)
    daemon = stack.enter_context(Daemon(client, tmp_path / "client", server.start()))

    daemon.fold(2)

    assert f"0x50:Version {lab.number}" in daemon.log() and "WARNING" not in daemon.log()
    server.export(tmp_path / "export")
    springs.assert_exported(tmp_path / "export", run=0, gens=2, formats=["xtc"])

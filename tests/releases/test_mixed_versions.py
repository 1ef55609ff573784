"""A lab and its volunteers do not upgrade on the same day."""

import shutil

import pytest
from support.waiting import wait_until

from releases import springs
from releases.versions import Daemon, Server, released, today


def server_of_version(version, folder, stack, gens):
    """With that version's core and one project, and not yet started."""
    version.run("pleat-server", "init", folder / "new", "--url", "http://127.0.0.1:1", "--key-bits", 2048)
    server = stack.enter_context(Server(version, folder / "server", folder / "new"))
    server.publish(version.core_archive)
    springs.add_project(server, folder / "inputs", gens=gens)
    return server


@pytest.mark.parametrize(("client_of", "server_of"), [(released, today), (today, released)])
def test_a_client_folds_for_a_server_of_the_other_version_with_its_core(
    tmp_path, stack, client_of, server_of
):
    client, lab = client_of(), server_of()
    server = server_of_version(lab, tmp_path, stack, gens=2)
    daemon = stack.enter_context(Daemon(client, tmp_path / "client", server.start()))

    daemon.fold(2)

    assert f"0x50:Version {lab.number}" in daemon.log() and "WARNING" not in daemon.log()
    server.export(tmp_path / "export")
    springs.assert_exported(tmp_path / "export", run=0, gens=2, formats=["xtc"])


def test_both_upgrade_in_mid_unit_and_the_lab_then_moves_to_a_new_root(tmp_path, stack):
    old = released()
    server = server_of_version(old, tmp_path, stack, gens=2)
    root = shutil.copy(server.root, tmp_path / "joined.pem")
    daemon = stack.enter_context(Daemon(old, tmp_path / "client", server.start(), trust_root=root))
    step = daemon.start(cpu_usage=1).wait_for_step()["step"]
    assert daemon.stop() == 0 and server.stop() == 0

    server.version = daemon.version = today()
    server.run("new-root")
    server.publish(old.core_archive)
    server.start()
    daemon.start(cpu_usage=100).status()
    wait_until(lambda: daemon.ctl("unpause") and server.status()["done"] == 2, pause_s=0.3)

    assert daemon.first_steps()[1] >= step and daemon.first_steps().count(0) == 2
    assert [host["results"] for host in server.hosts().values()] == [2]
    server.export(tmp_path / "export")
    springs.assert_exported(tmp_path / "export", run=0, gens=2, formats=["xtc"])


def test_a_unit_that_the_release_sent_after_its_backup_counts_once_that_is_restored(tmp_path, stack):
    old = released()
    server = server_of_version(old, tmp_path, stack, gens=1)
    server.run("backup", "--out", tmp_path / "backup")
    root = shutil.copy(server.root, tmp_path / "joined.pem")
    daemon = stack.enter_context(Daemon(today(), tmp_path / "client", server.start(), trust_root=root))
    daemon.start(cpu_usage=1, max_units=1).wait_for_step()

    server.version = today()
    server.restore(tmp_path / "backup")
    server.publish(old.core_archive)
    server.start()
    daemon.ctl("set", "cpu-usage", 100)
    wait_until(lambda: daemon.ctl("unpause") and server.status()["done"] == 1, pause_s=0.3)

    assert daemon.log().count("Received Unit") == 1 and daemon.first_steps().count(0) == 1

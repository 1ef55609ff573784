"""A real daemon and core, in mid-unit, while the lab is put back from an older backup."""

import time

import pytest
from support.daemon import slim_tar
from support.lab_changes import assert_exact, at_new_address, have_it_ask, hurry, outcomes
from support.lab_keys import listed_keys
from support.server import BACKENDS
from support.waiting import wait_until


def let_the_clock_pass(lab):
    """Versions count seconds, so a folder that has forgotten one signs a later one only after that second."""
    version = listed_keys(lab)["version"]
    wait_until(lambda: time.time() >= version + 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_unit_that_went_out_after_the_backup_outlasts_the_restores_new_keys(
    make_lab, begin, tmp_path, backend
):
    lab = make_lab(backend)
    lab.run("backup", "--out", tmp_path / "backup")
    daemon = begin(lab, max_units=1)

    lab.restore(tmp_path / "backup")
    lab.publish(slim_tar())
    lab.start()
    have_it_ask(daemon)
    daemon.wait_for_log("The lab has changed its keys")
    hurry(daemon, lab, done=1)

    assert_exact(lab, gens=1)
    assert outcomes(daemon) == ["credited"] and daemon.first_steps().count(0) == 1


def test_a_backup_from_before_a_move_does_not_lose_the_client_its_way(make_lab, begin, tmp_path, stack):
    lab = make_lab()
    daemon = begin(lab, max_units=1)
    lab.run("backup", "--out", tmp_path / "backup")
    moved = at_new_address(lab, tmp_path, stack)
    lab.start().advertise(moved.url)
    have_it_ask(daemon)
    daemon.wait_for_log(f"it is now at {moved.url}")
    lab.stop()

    assert f"It sends clients to {lab.url}" in moved.restore(tmp_path / "backup").stdout
    moved.publish(slim_tar())
    moved.start()
    daemon.ctl("set", "checkpoint", 13)
    daemon.wait_for_log(f"it is now at {lab.url}")
    moved.advertise(moved.url)

    hurry(daemon, moved, done=1)
    assert outcomes(daemon) == ["credited"] and daemon.first_steps().count(0) == 1


@pytest.mark.parametrize("was_listed", [True, False])
def test_a_client_never_takes_a_revoked_key_back_from_a_later_statement(
    make_lab, begin, tmp_path, was_listed
):
    lab = make_lab()
    daemon = begin(lab, max_units=1)
    if was_listed:
        lab.run("revoke-key", "--server")
    lab.run("backup", "--out", tmp_path / "backup")
    lab.run("revoke-key", "--core")
    have_it_ask(daemon)
    daemon.wait_for_log("the lab has revoked a key")
    daemon.stop()
    core = daemon.core_pid()
    (kept,) = daemon.folder.glob("labs/*.keys.json")
    latest = kept.read_bytes()
    let_the_clock_pass(lab)

    lab.restore(tmp_path / "backup", "--keep-secrets")
    lab.run(*(["renew"] if was_listed else ["revoke-key", "--server"]))
    lab.start()

    daemon.start().wait_for_log("brings back keys that it had revoked")
    daemon.wait_for_unit(lambda unit: "the core's certificate is revoked" in unit["reason"])
    assert kept.read_bytes() == latest and daemon.core_pid() == core
    lab.run("revoke-key", "--server", "--core")
    lab.publish(slim_tar())
    hurry(daemon, lab, done=1)
    assert outcomes(daemon) == ["credited"]


def test_a_second_successor_of_a_root_is_explained_and_followed_once_it_is_joined(
    make_lab, make_daemon, tmp_path
):
    lab = make_lab()
    lab.run("backup", "--out", tmp_path / "backup")
    daemon = make_daemon(cpu_usage=1, max_units=1)
    daemon.ctl("join", lab.link)
    daemon.start().wait_for_step()
    lab.run("new-root")
    have_it_ask(daemon)
    daemon.wait_for_log("has a new root")

    lab.restore(tmp_path / "backup", "--keep-secrets")
    lab.run("new-root")
    lab.publish(slim_tar())
    lab.start()

    wait_until(lambda: daemon.ctl("unpause") and "a new root from an old backup" in daemon.log(), pause_s=0.3)
    daemon.wait_for_unit(lambda unit: "join again with it" in unit["reason"])
    assert lab.fingerprint not in daemon.log() and "Check that trust-root" not in daemon.log()
    daemon.ctl("join", lab.link)
    hurry(daemon, lab, done=1)
    assert outcomes(daemon) == ["credited"] and len(daemon.status()["labs"]) == 1

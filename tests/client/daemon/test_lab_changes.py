"""A real daemon and core, in mid-unit, while the lab changes keys, root or address, or a disk is cloned."""

import functools
import http.server
import os
import shutil
import threading

import pytest
from releases.versions import clock_set_back
from support import v8
from support.daemon import is_alive, slim_tar
from support.lab_changes import assert_exact, at_new_address, have_it_ask, hurry, outcomes
from support.server import BACKENDS, Server
from support.waiting import wait_until


@pytest.mark.parametrize(
    ("change", "backend"),
    [("revoke-key --core", "embedded"), *(("new-root", backend) for backend in BACKENDS)],
)
def test_a_revoked_core_stops_and_its_unit_goes_on_once_it_is_signed_again(make_lab, begin, change, backend):
    lab = make_lab(backend, gens=2)
    daemon = begin(lab)
    core = daemon.core_pid()

    lab.run(*change.split())
    have_it_ask(daemon)

    daemon.wait_for_log("the lab has revoked a key, so the core may run only once")
    assert not is_alive(core)
    daemon.stop()
    daemon.start().wait_for_unit(lambda unit: "the core's certificate" in unit["reason"])
    assert daemon.core_pid() == core
    lab.publish(slim_tar())
    hurry(daemon, lab, done=2)

    assert_exact(lab, gens=2)
    assert outcomes(daemon) == ["credited"] * 2 and daemon.first_steps()[1] > 0
    assert daemon.log().count("Downloading core") == (2 if change == "new-root" else 1)
    assert (f"new root, which its former one has signed: {lab.fingerprint}" in daemon.log()) == (
        change == "new-root"
    )


def test_a_client_never_goes_back_to_a_revoked_server_key(make_lab, begin, tmp_path, stack):
    lab = make_lab(gens=2)
    lab.run("revoke-key", "--server")
    lab.stop()
    thief = stack.enter_context(Server(tmp_path / "thief", template=lab.folder)).start()
    daemon = begin(lab.start(), max_units=1)

    lab.run("revoke-key", "--server")
    hurry(daemon, lab, done=1)
    assert outcomes(daemon) == ["credited"] and "WARNING" not in daemon.log()
    (kept,) = daemon.folder.glob("labs/*.keys.json")
    latest = v8.fetch("GET", lab.url + "/api/keys").body
    daemon.stop()
    daemon.start(assignment_servers=thief.url, max_units=None)
    lab.stop()

    daemon.wait_for_reason("the assignment server's certificate is revoked")
    assert kept.read_bytes() == latest and thief.status()["running"] == 0


def test_a_unit_from_a_thief_is_dropped_when_the_lab_revokes_the_key(make_lab, begin, tmp_path, stack):
    lab = make_lab()
    lab.stop()
    thief = stack.enter_context(Server(tmp_path / "thief", template=lab.folder)).start()
    daemon = begin(thief, max_units=1)

    lab.start().run("pause", "--project", 1)
    lab.run("revoke-key", "--server")
    daemon.ctl("set", "assignment-servers", lab.url)

    assert wait_until(lambda: outcomes(daemon)) == ["expired"]
    assert thief.status()["done"] == 0


def test_a_client_does_not_follow_a_root_that_its_own_has_not_signed(make_lab, make_daemon, tmp_path):
    lab = make_lab()
    root = shutil.copy(lab.root, tmp_path / "joined.pem")
    lab.run("new-root", "--without-former-key")
    lab.publish(slim_tar())

    daemon = make_daemon(lab, trust_root=root).start()

    daemon.wait_for_log("a new root that its former one has not signed")
    daemon.wait_for_reason("was not issued by the trusted root")
    assert not list(daemon.folder.glob("labs/*.json")) and lab.status()["running"] == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_result_follows_a_lab_that_announced_its_move(make_lab, begin, tmp_path, stack, backend):
    lab = make_lab(backend, gens=2)
    daemon = begin(lab)
    moved = at_new_address(lab, tmp_path, stack)
    lab.start().run("configure", "--url", moved.url)

    have_it_ask(daemon)
    daemon.wait_for_log(f"The lab says that it is now at {moved.url}")
    lab.stop()
    daemon.kill()
    daemon.start().status()
    hurry(daemon, moved, done=2)

    assert_exact(moved, gens=2)
    assert outcomes(daemon) == ["credited"] * 2


def test_a_unit_that_was_offered_under_a_wrong_address_follows_its_correction(make_lab, make_daemon):
    lab = make_lab(gens=2)
    daemon = make_daemon(lab)
    # An offer is kept only once its core is here.
    daemon.fold()
    lab.advertise("http://127.0.0.1:1")
    daemon.start(exit_when_done=False).wait_for_unit(lambda unit: unit["attempts"] > 0)

    lab.advertise(lab.url)

    hurry(daemon, lab, done=2)
    assert outcomes(daemon) == ["credited"] * 2


def test_any_web_server_at_the_old_address_can_pass_on_the_labs_word(make_lab, begin, tmp_path, stack):
    lab = make_lab()
    daemon = begin(lab)
    moved = at_new_address(lab, tmp_path, stack)
    (tmp_path / "www/api").mkdir(parents=True)
    (tmp_path / "www/api/address").write_bytes(v8.fetch("GET", moved.url + "/api/address").body)
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "www")
    daemon.ctl("set", "cpu-usage", 100)
    daemon.wait_for_unit(lambda unit: unit["phase"] == "sending" and unit["attempts"] > 0)

    web = stack.enter_context(http.server.HTTPServer(("127.0.0.1", lab.port), files))
    threading.Thread(target=web.serve_forever).start()
    stack.callback(web.shutdown)
    hurry(daemon, moved, done=1)

    assert outcomes(daemon) == ["credited"]
    assert_exact(moved, gens=1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_old_server_that_is_started_again_does_not_call_the_client_back(
    make_lab, begin, tmp_path, stack, backend
):
    lab = make_lab(backend)
    daemon = begin(lab, max_units=1)
    lab.run("backup", "--out", tmp_path / "backup")
    lab.stop()
    moved = stack.enter_context(Server(tmp_path / "moved", backend=backend))
    moved.restore(tmp_path / "backup", "--keep-secrets")
    moved.advertise(moved.url)
    moved.start()
    daemon.ctl("set", "assignment-servers", moved.url)
    (kept,) = wait_until(lambda: list(daemon.folder.glob("labs/*.address.json")))
    wait_until(lambda: moved.url in kept.read_text())
    moved.stop()

    # The next server is asked once the old one has been heard.
    other = stack.enter_context(Server(tmp_path / "other", root=1)).start()
    lab.start(env=os.environ | clock_set_back(-60))
    daemon.stop()
    daemon.start(assignment_servers=f"{lab.url} {other.url}").wait_for_log(f"Ignoring what {other.url} says")

    assert moved.url in kept.read_text()
    hurry(daemon, moved.start(), done=1)
    assert lab.status()["done"] == 0


@pytest.mark.parametrize("way", ["heard", "unheard", "old link", "stopped"])
def test_a_lab_with_a_new_root_is_the_same_lab_when_it_is_joined_at_a_new_address(
    make_lab, make_daemon, tmp_path, stack, way
):
    lab = make_lab()
    daemon, first = make_daemon(cpu_usage=1, max_units=1), lab.fingerprint
    daemon.ctl("join", lab.link, "--name", "ours")
    daemon.start().wait_for_step()
    if way != "heard":
        lab.stop()
    lab.run("new-root")
    lab.publish(slim_tar())
    if way == "heard":
        have_it_ask(daemon)
        daemon.wait_for_log("has a new root")
        lab.stop()
    moved = stack.enter_context(Server(tmp_path / "moved", template=lab.folder)).start()
    link = f"{moved.url}/#fingerprint={first}" if way == "old link" else moved.link
    if way == "stopped":
        daemon.stop()

    assert "add --name ours" in daemon.ctl("join", link, check=False).stderr
    daemon.ctl("join", link, "--name", "ours")

    status = (daemon.start() if way == "stopped" else daemon).status()
    assert [(each["id"], each["url"]) for each in status["labs"]] == [(first, moved.url)]
    hurry(daemon, moved, done=1)
    assert outcomes(daemon) == ["credited"]
    daemon.ctl("leave", "ours")
    daemon.wait_for_log("Left ours")
    assert not list(daemon.folder.glob("root-*"))


def test_a_root_that_nobody_has_signed_succeeds_only_on_the_volunteers_word(make_lab, make_daemon):
    lab = make_lab()
    daemon = make_daemon(cpu_usage=1, max_units=1)
    daemon.ctl("join", lab.link, "--name", "ours")
    daemon.start().wait_for_step()
    lab.run("new-root", "--without-former-key")
    lab.publish(slim_tar())
    stranger = make_daemon(name="stranger")
    for name in ("config.xml", *(path.name for path in daemon.folder.glob("root-*"))):
        shutil.copy(daemon.folder / name, stranger.folder)

    assert "also folds for ours" in stranger.ctl("join", lab.link.replace("127.0.0.1", "localhost")).stdout
    daemon.ctl("join", lab.link)

    hurry(daemon, lab, done=1)
    assert outcomes(daemon) == ["credited"]


def test_a_hand_back_follows_a_lab_once_the_client_is_told_and_never_another_lab(
    make_lab, begin, tmp_path, stack
):
    lab = make_lab()
    daemon = begin(lab, max_units=1)
    moved = at_new_address(lab, tmp_path, stack)
    other = stack.enter_context(Server(tmp_path / "other", root=1)).start()
    daemon.ctl("finish")
    daemon.ctl("hand-back", daemon.status()["units"][0]["queue_id"])
    daemon.wait_for_unit(lambda unit: unit["phase"] == "sending" and unit["attempts"] > 0)

    daemon.ctl("set", "assignment-servers", other.url)
    daemon.wait_for_log(f"Ignoring what {other.url} says")
    daemon.ctl("set", "assignment-servers", moved.url)
    wait_until(lambda: daemon.ctl("unpause") and outcomes(daemon), pause_s=0.3)

    assert (
        outcomes(daemon)[-1] == "handed-back"
        and f"to {other.url}\n" not in daemon.log().split("Uploading")[-1]
    )
    hurry(daemon, moved, done=1)
    assert "to go on from step" in moved.log()
    assert_exact(moved, gens=1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_copies_of_a_disk_become_hosts_of_their_own_and_lose_no_unit(
    make_lab, begin, make_daemon, backend
):
    lab = make_lab(backend, clones=2)
    first = begin(lab, machine_name="first", user="Ada")
    (original,) = (entry["host"] for entry in first.status()["labs"])
    first.stop()
    image = shutil.copytree(
        first.folder, first.folder.parent / "second", ignore=shutil.ignore_patterns("*.sock")
    )
    # The first has no unit of its own left, and so asks before its copy does.
    shutil.rmtree(first.folder / "work")
    first.start(cpu_usage=100).wait_for_log("Final credit estimate")

    # It is told at once, since it asks for the next unit while it still folds the one of the shared key.
    second = make_daemon(
        lab, image.name, machine_name="second", user="Bob", cpu_usage=1, next_unit_percentage=1
    )
    second.start().wait_for_log(f"Another machine has the key of host {original}")
    assert lab.status()["done"] == 1
    hurry(second, lab, done=2)

    hosts = lab.hosts()
    assert outcomes(second) == ["credited"] and hosts["Ada"]["id"] == original != hosts["Bob"]["id"]
    assert [(host["name"], host["results"]) for host in (hosts["Ada"], hosts["Bob"])] == [
        ("first", 2),
        ("second", 0),
    ]
    assert f"Host      {hosts['Bob']['id']}" in second.ctl("status").stdout
    assert "Another machine" not in first.log()

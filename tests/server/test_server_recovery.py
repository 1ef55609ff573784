"""No folded work is lost to an outage, a restore or a wrong clock."""

import os
import resource
import signal
import subprocess

import pytest
from support import made_up, services, v8
from support.made_up import result, unit_files
from support.paths import FAKETIME, PLEAT_SERVER
from support.server import BACKENDS, Server, run
from support.waiting import wait_until

needs_faketime = pytest.mark.skipif(FAKETIME is None, reason="libfaketime is not installed")


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, request):
    with Server(tmp_path / "site", core, backend=request.param) as server:
        yield server.start()


@pytest.fixture
def embedded(tmp_path, core):
    with Server(tmp_path / "site", core) as server:
        yield server.start()


def client_of(server, name="client"):
    return v8.ExtendedClient(server.url, server.root, name)


def clock_at(offset):
    return os.environ | {"LD_PRELOAD": str(FAKETIME), "FAKETIME": offset}


def restore_in_place(server, backup):
    server.restore(backup, "--keep-secrets")
    server.start()


def test_past_the_deadline_a_result_is_taken_for_as_long_as_it_is_needed(server, inputs):
    server.add_project(inputs, clones=4, deadline=1)
    client = client_of(server)
    needed, stock, partly, overtaken = (client.download() for _ in range(4))
    wait_until(lambda: client.ask(overtaken[0]) == "expired")
    server.restart()

    receipt = client.upload(needed[0], result(needed[1]))
    assert (receipt["verdict"], receipt["credit"]) == ("accepted", 1000)
    v8.Client(server.url, server.root).upload(stock[0], result(stock[1]))
    assert client.upload(partly[0], result(partly[1], "handed-back", 60), "returned")["verdict"] == "accepted"
    assert server.status() == {"waiting": 2, "running": 0, "done": 2, "failed": 0}

    other = client_of(server, "other")
    again = [other.download() for _ in range(2)]
    assert sorted("resume/state.xml.bz2" in unit_files(unit) for _, unit in again) == [False, True]
    for message, unit in again:
        assert other.upload(message, result(unit))["verdict"] == "accepted"
    assert client.upload(overtaken[0], result(overtaken[1]))["verdict"] == "duplicate"


def test_a_unit_that_went_out_after_the_backup_counts_after_a_restore(server, inputs, tmp_path):
    server.add_project(inputs, clones=2)
    server.run("backup", "--out", tmp_path / "backup")
    client = client_of(server)
    message, unit = client.download()
    client.upload(message, result(unit, "failed"), "failed")
    # One of these has another seed than the restored server would give it.
    out = [client_of(server, name).download() for name in ("client", "other")]

    restore_in_place(server, tmp_path / "backup")

    assert client.ask(out[0][0]) == "wanted"
    for name, (message, unit) in zip(("client", "other"), out, strict=True):
        assert client_of(server, name).upload(message, result(unit))["verdict"] == "accepted"
    assert server.status() == {"waiting": 0, "running": 0, "done": 2, "failed": 0}


def test_a_result_that_does_not_continue_the_restored_trajectory_is_not_joined_on(embedded, inputs, tmp_path):
    embedded.add_project(inputs, gens=2)
    embedded.run("backup", "--out", tmp_path / "backup")
    client = client_of(embedded)
    message, unit = client.download()
    client.upload(message, result(unit))
    orphan, orphan_unit = client.download()
    restore_in_place(embedded, tmp_path / "backup")
    message, unit = client.download()
    elsewhere = {made_up.STATE: made_up.packed_state(step=100, x=0.7)}
    assert client.upload(message, result(unit, files=elsewhere))["verdict"] == "accepted"

    assert client.upload(orphan, result(orphan_unit))["verdict"] == "expired"

    assert embedded.status() == {"waiting": 1, "running": 0, "done": 1, "failed": 0}


@needs_faketime
def test_units_time_out_although_the_clock_was_ahead_when_they_went_out(embedded, inputs):
    embedded.add_project(inputs, timeout=1)
    embedded.kill()
    embedded.start(env=clock_at("+30d"))
    client = client_of(embedded)
    message, unit = client.download()

    embedded.restart()

    wait_until(lambda: embedded.status()["waiting"] == 1)
    assert "went out while the clock was ahead" in embedded.log()
    assert client_of(embedded, "other").download()[0]["wu"]["data"]["gen"] == 0
    receipt = client.upload(message, result(unit))
    assert receipt["verdict"] == "accepted" and receipt["credit"] >= 1000


@needs_faketime
def test_a_host_does_not_rest_for_as_long_as_the_clock_was_ahead(embedded, inputs):
    embedded.add_project(inputs, clones=4)
    embedded.kill()
    embedded.start(env=clock_at("+30d"))
    client = client_of(embedded)
    for _ in range(3):
        message, unit = client.download()
        client.upload(message, result(unit, "failed"), "failed")
    embedded.restart()

    def rest_s():
        with pytest.raises(v8.Refused) as refusal:
            client.download()
        return int(refusal.value.reply.headers["Retry-After"])

    wait_until(lambda: rest_s() <= 60)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("limit", [100, 40_000, 400_000], ids=["keys", "database", "payloads"])
def test_a_restore_that_was_killed_can_be_run_again(embedded, inputs, tmp_path, backend, limit):
    def die_at_the_limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    embedded.add_project(inputs)
    client = client_of(embedded)
    message, unit = client.download()
    client.upload(message, result(unit, files={"science.log": bytes(500_000)}))
    embedded.run("backup", "--out", tmp_path / "backup")
    lab = tmp_path / "lab"
    command = ["restore", lab, "--from", tmp_path / "backup"]
    command += services.new_backends() if backend == "fleet" else []

    assert subprocess.run([PLEAT_SERVER, *command], preexec_fn=die_at_the_limit).returncode == -signal.SIGXFSZ

    assert "If it was cut short, run it again" in run("status", lab, check=False).stderr
    run(*command)
    assert "2 frames" in run("export", lab, "--project=1", "--out", tmp_path / "out").stdout
    assert "not be overwritten" in run(*command, check=False).stderr

"""A project's size, and freeing the disk of what it no longer needs."""

import json
import os
import re
import select
import shutil
import socket
import socketserver
import threading

import pytest
from releases.versions import clock_set_back
from support import services, v8
from support.made_up import STATE, result, unit_description
from support.server import BACKENDS, Server, run

GENS = 6


def fold(server, count, name="Ada"):
    """Returns the generations."""
    client, gens = v8.ExtendedClient(server.url, server.root, name), []
    for _ in range(count):
        message, unit = client.download()
        assert client.upload(message, result(unit))["verdict"] == "accepted"
        gens.append(unit_description(unit)["gen"])
    return gens


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, inputs, stack, request):
    server = stack.enter_context(Server(tmp_path / "site", core, backend=request.param)).start()
    server.add_project(inputs, gens=GENS + 1, spot_checks=0)
    fold(server, 3)
    fold(server, GENS - 3, "Bob")
    return server


def gens_with(server, name):
    paths = (path for path in server.stored("results/1/") if path.endswith("/" + name))
    return sorted(int(re.search(r"/gen(\d+)-", path)[1]) for path in paths)


def prune(server, *options, **keywords):
    return run("prune", server.folder, "--project", 1, *options, **keywords)


def size_of(server):
    project = json.loads(server.run("status", "--json").stdout)["projects"][0]
    objects = services.s3().objects(server.store) if server.store else server.stored()
    real = sum(
        len(content) for key, content in objects.items() if key.startswith(("inputs/1-", "results/1/"))
    )
    assert project["stored_bytes"] == project["stored_bytes_last_day"] == real
    return real


def restored_copy(server, tmp_path, stack):
    server.run("backup", "--out", tmp_path / "backup")
    run("restore", tmp_path / "restored", "--from", tmp_path / "backup", "--keep-secrets")
    return stack.enter_context(Server(tmp_path / "copy", template=tmp_path / "restored")).start()


def trajectory(export):
    return (export / "run0/clone0.xtc").read_bytes()


def test_prune_says_what_will_go_and_leaves_all_that_work_and_exports_need(server, tmp_path, stack):
    server.export(tmp_path / "before")
    size = size_of(server)
    assert re.search(rf"1 +{size / 1024:.2f}KiB +\+{size / 1024:.2f}KiB", server.run("status").stdout)

    assert "4 final states that no generation needs" in prune(server, "--dry-run").stdout
    refused = prune(server, input="", check=False)
    assert refused.returncode == 1 and "add --yes" in refused.stderr and "4 final states" in refused.stdout
    assert gens_with(server, STATE) == list(range(GENS))
    prune(server, "--keep-every", 2, input="y\n")
    assert gens_with(server, STATE) == [1, 3, 4, 5]
    prune(server, "--yes")

    assert gens_with(server, STATE) == [4, 5] and gens_with(server, "positions.xtc") == list(range(GENS))
    assert size_of(server) < size and "nothing to prune" in prune(server).stdout
    for number, lab in enumerate((restored_copy(server, tmp_path, stack), server)):
        assert fold(lab, 1) == [GENS]
        assert f"{2 * GENS + 2} frames" in lab.export(tmp_path / f"after{number}").stdout
        assert trajectory(tmp_path / f"after{number}").startswith(trajectory(tmp_path / "before"))


def test_invalidation_goes_back_to_a_state_that_is_kept(server, tmp_path):
    prune(server, "--keep-every", 2, "--yes")
    (tmp_path / "child").mkdir()
    (tmp_path / "child/start.json").write_text('{"run": 0, "clone": 0, "gen": 0}')
    assert "final state of generation 0 has been pruned" in server.refusal(
        "add-runs", tmp_path / "child", "--project", 1, "--no-trial"
    )

    server.run("invalidate", server.hosts()["Bob"]["id"])

    assert fold(server, 5) == [2, 3, 4, 5, 6]
    assert f"{2 * GENS + 2} frames" in server.export(tmp_path / "out").stdout


def test_results_go_only_once_an_export_is_found_to_hold_them(server, tmp_path, stack):
    out = tmp_path / "out"
    assert "is not an export" in server.refusal("prune", "--project", 1, "--exported", out, "--yes")
    server.export(tmp_path / "part", 1, "--atoms", "0")
    assert "other --atoms" in server.refusal(
        "prune", "--project", 1, "--exported", tmp_path / "part", "--yes"
    )
    server.export(out)
    whole = trajectory(out)
    (out / "run0/clone0.xtc").write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert "does not hold generation 5" in server.refusal("prune", "--project", 1, "--exported", out, "--yes")
    assert gens_with(server, STATE) == list(range(GENS))
    (out / "run0/clone0.xtc").write_bytes(whole)

    assert "4 results of" in prune(server, "--exported", out, "--yes").stdout

    assert gens_with(server, "positions.xtc") == [4, 5] and size_of(server) > 0
    assert f"has been pruned, since {out} held it" in server.refusal(
        "export", "--project", 1, "--out", tmp_path / "new"
    )
    copy = shutil.copytree(out, tmp_path / "copy-of-out")
    for lab, folder in ((restored_copy(server, tmp_path, stack), copy), (server, out)):
        fold(lab, 1)
        assert f"{2 * GENS + 2} frames" in lab.export(folder).stdout and trajectory(folder).startswith(whole)


def test_a_damaged_result_is_named_and_left_as_it_is(server):
    server.spoil("results/1/run0/clone0/gen1-", "positions.xtc", lambda content: content[::-1])

    done = prune(server, "--yes", check=False)

    assert done.returncode == 1 and "positions.xtc does not have the SHA-256" in done.stdout
    assert gens_with(server, STATE) == [1, 4, 5]


def test_a_retired_project_is_removed_and_no_other(server, inputs, tmp_path, stack):
    server.add_project(inputs, id=11, spot_checks=0)
    assert "is not retired" in server.refusal("remove-project", "--project", 1, "--yes")
    server.run("retire", "--project", 1)
    fold(server, 1)
    server.run("backup", "--out", tmp_path / "backup")
    others = {key: content for key, content in server.stored().items() if not re.match(r"\w+/1[-/]", key)}
    assert f"its {GENS} results" in server.run("remove-project", "--project", 1, "--dry-run").stdout

    server.run("remove-project", "--project", 1, "--yes")

    assert server.stored() == others and server.hosts()["Bob"]["results"] == GENS - 3
    assert "cannot be used again" in server.refusal("add-project", inputs, "--id", 1, "--no-trial")
    copy = restored_copy(server, tmp_path, stack)
    assert [project["id"] for project in json.loads(copy.run("status", "--json").stdout)["projects"]] == [11]
    assert "2 frames" in copy.export(tmp_path / "out", 11).stdout


class BackdatingRelay(socketserver.BaseRequestHandler):
    """S3 refuses a client whose clock is a day ahead, so its listings are made older instead."""

    def handle(self):
        with socket.create_connection(("127.0.0.1", services.s3().port)) as store:
            other_end = {self.request: store, store: self.request}
            while data := (source := select.select(list(other_end), [], [])[0][0]).recv(1 << 20):
                other_end[source].sendall(re.sub(rb"<LastModified>\d{4}", b"<LastModified>2001", data))


def a_day_later(server, stack):
    """The options and the variables for that."""
    if not server.store:
        return [], os.environ | clock_set_back(-25 * 3600)
    relay = socketserver.ThreadingTCPServer(("127.0.0.1", 0), BackdatingRelay)
    relay.daemon_threads = True
    stack.enter_context(relay)
    threading.Thread(target=relay.serve_forever, daemon=True).start()
    stack.callback(relay.shutdown)
    return ["--store", server.store.replace(f":{services.s3().port}", f":{relay.server_address[1]}")], None


def test_what_a_killed_command_left_is_swept_after_a_day(server, inputs, stack):
    kept = server.stored()
    server.add_project(inputs, id=2, spot_checks=0)
    server.run("pause", "--project", 2)
    fold(server, 1)
    server.kill()
    # As if add-project, and the server, had been killed between storing and committing.
    server.sql(
        *(f"DELETE FROM {table} WHERE project = 2" for table in ("units", "clones", "runs")),
        "DELETE FROM projects WHERE id = 2",
        f"UPDATE units SET state = 'waiting', result_key = '' WHERE gen = {GENS}",
    )
    left = server.stored()
    assert "no table names" not in prune(server, "--dry-run").stdout
    options, later = a_day_later(server, stack)
    server.serve_options += options
    assert "2 payloads of" in prune(server, "--dry-run", *options, env=later).stdout

    server.start(env=later).wait_for_log("which a command that was cut short left behind")
    assert "1 payloads of" in prune(server, "--keep-every", 1, "--yes", *options, env=later).stdout

    assert server.stored() == kept != left

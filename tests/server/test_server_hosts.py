"""The list of machines, the units that they hold, and keys that several of them share."""

import datetime
import json

import pytest
from support import v8
from support.made_up import result
from support.server import BACKENDS, Server


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, inputs, stack, request):
    server = stack.enter_context(Server(tmp_path / "site", core, backend=request.param))
    server.add_project(inputs, clones=4)
    return server.start()


def test_hosts_lists_each_machine_and_a_held_unit_is_released(server):
    ada, idle = (v8.ExtendedClient(server.url, server.root, name) for name in ("Ada", "Bob"))
    card = {
        "gpu:01:00:00": {"gpu": "nvidia", "name": "RTX 4090", "cuda": {"compute": "8.9", "driver": "13.0"}}
    }
    about = {"machine": "desk\x1b[2J", "client": "Pleat", "version": "0.2.0"}
    done, failed, held = (ada.download(ada.assign(cpus=4, **about)) for _ in range(3))
    also_held = ada.download(ada.assign(cpus=0, gpus=card, **about))
    ada.upload(done[0], result(done[1]))
    ada.upload(failed[0], result(failed[1], "failed"), "failed")
    idle.assign()

    hosts = server.hosts()
    host, text = hosts["Ada"], server.run("hosts").stdout
    assert (host["name"], host["version"], host["address"]) == ("desk\\x1b[2J", "Pleat 0.2.0", "127.0.0.1")
    assert host["devices"] == ["cpu 4 threads", "gpu:01:00:00 RTX 4090"]
    assert (host["results"], host["failures"], sorted(unit["clone"] for unit in host["held"])) == (
        1,
        1,
        [2, 3],
    )
    since = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(host["last_contact"])
    assert 0 <= since.total_seconds() < 300 and (hosts["Bob"]["version"], hosts["Bob"]["held"]) == (
        "8.5.7",
        [],
    )
    assert "RTX 4090" in text and "Holds project 1 (run 0, clone 3, gen 0)" in text and "\x1b" not in text

    assert "holds no such unit" in server.refusal("release", host["id"], "--clone", 0)
    assert (
        "Released project 1 (run 0, clone 2, gen 0)" in server.run("release", host["id"], "--clone", 2).stdout
    )

    assert server.status() == {"waiting": 2, "running": 1, "done": 1, "failed": 0}
    assert [unit["clone"] for unit in server.hosts()["Ada"]["held"]] == [3]
    assert (ada.ask(held[0]), ada.ask(also_held[0])) == ("expired", "wanted")
    assert ada.upload(held[0], result(held[1]))["verdict"] == "accepted"


def test_the_machine_that_is_second_or_behind_with_a_key_is_told(server):
    client = v8.ExtendedClient(server.url, server.root)

    def is_told(number, name):
        request = client.request(session={"number": number, "id": name}, machine=name)
        reply = client.fetch("POST", "/api/assign", json.dumps(request))
        assert reply.status == (503 if reply.headers["Pleat-Shared-Key"] else 200)
        return reply.status == 503

    asked = [(4, "a"), (4, "a"), (4, "b"), (6, "c"), (4, "a"), (6, "c")]
    assert [is_told(*session) for session in asked] == [False, False, True, False, True, False]
    assert server.hosts()["client"]["name"] == "c"

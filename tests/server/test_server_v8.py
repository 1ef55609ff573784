"""pleat-server as a stock v8 client sees it."""

import io
import json
import ssl
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import v8
from support.made_up import packed_state, result, unit_description, unit_files, xtc
from support.server import BACKENDS, Server
from support.v8_server import core_archive, flip
from support.waiting import wait_until

STATE = "checkpointState.xml.bz2"


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    path = tmp_path_factory.mktemp("core") / "core.tar.bz2"
    path.write_bytes(core_archive({"FahCore_50": b"#!/bin/sh\n", "root.pem": b"another project's"}))
    return path


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, request):
    with Server(tmp_path / "site", core, backend=request.param) as server:
        yield server.start()


@pytest.fixture
def client(server):
    return v8.Client(server.url, server.root)


def counts(waiting=0, running=0, done=0, failed=0):
    return {"waiting": waiting, "running": running, "done": done, "failed": failed}


def test_each_generation_starts_from_the_last_one(server, client, inputs):
    server.add_project(inputs, gens=3)
    state, seeds = None, set()
    for gen in range(3):
        message, unit = client.download()
        description = unit_description(unit)
        assert message["wu"]["data"]["gen"] == description["gen"] == gen
        assert description.get("velocity_temperature") == (300 if gen == 0 else None)
        assert unit_files(unit).get("state.xml.bz2") == state
        assert server.status() == counts(running=1, done=gen)
        seeds.add(description["seed"])
        state = packed_state(step=100, gen=gen, x=gen)
        assert client.upload(message, result(unit, files={STATE: state}))["results"]["status"] == "ok"

    assert len(seeds) == 3
    assert server.status() == counts(done=3)
    with pytest.raises(v8.Refused, match="503 the server has no work"):
        client.assign()
    assert server.stop() == 0


def test_the_core_is_signed_named_after_its_folder_and_carries_the_root(server, client, inputs):
    server.add_project(inputs)
    message = client.assign()

    with tarfile.open(fileobj=io.BytesIO(client.fetch_core(message))) as archive:
        assert archive.getnames() == ["mock-core-1.0.0/FahCore_50", "mock-core-1.0.0/root.pem"]
        assert archive.extractfile("mock-core-1.0.0/root.pem").read() == server.root.read_bytes()
    assert message["assignment"]["data"]["core"]["url"].endswith("/mock-core-1.0.0.tar.bz2")
    assert server.status() == counts(waiting=1)


def test_a_unit_is_committed_at_download(server, client, inputs):
    server.add_project(inputs)
    first, second = client.assign(), client.assign()

    download = client.download(second)
    server.restart()

    assert client.download(second) == download
    with pytest.raises(v8.Refused, match="503 project 1 has no work left"):
        client.download(first)


def test_clients_at_once_get_different_units_and_seeds(server, client, inputs):
    server.add_project(inputs, clones=12)

    with ThreadPoolExecutor(6) as pool:
        units = [unit_description(unit) for _, unit in pool.map(lambda _: client.download(), range(12))]

    assert sorted(unit["clone"] for unit in units) == list(range(12))
    assert len({unit["seed"] for unit in units}) == 12


def test_a_late_result_counts_if_it_is_first_and_a_unit_counts_once(server, client, inputs):
    server.add_project(inputs, gens=2, timeout=1, deadline=1000)
    late, unit = client.download()
    wait_until(lambda: server.status() == counts(waiting=1))
    other = v8.Client(server.url, server.root, "other")
    reissued, _ = other.download()

    with ThreadPoolExecutor(3) as pool:
        replies = list(pool.map(lambda _: client.upload(late, result(unit)), range(3)))

    assert replies[0]["results"]["status"] == "ok"
    assert replies == [replies[0]] * 3
    assert other.upload(reissued, result(unit))["results"] == {"status": "duplicate", "credit": 0}
    assert server.status() == counts(waiting=1, done=1)


def test_dumps_cost_nothing_but_failures_add_up_and_keep_their_logs(server, client, inputs):
    server.add_project(inputs, max_failures=2)
    for _ in range(3):
        client.dump(client.download()[0])
    message, unit = client.download()
    for reason in ("forces blew up", "said twice"):
        client.upload(message, result(unit, "failed", reason=reason), "failed")
    assert server.status() == counts(waiting=1)

    other = v8.Client(server.url, server.root, "other")
    message, again = other.download()
    assert other.upload(message, b"unreadable", "failed")["results"]["status"] == "failed"

    assert unit_description(again)["seed"] != unit_description(unit)["seed"]
    assert server.status() == counts(failed=1)
    assert "forces blew up" in server.run("status").stdout
    kept = {content for name, content in server.stored("results/").items() if not name.endswith(".sha256")}
    assert kept == {b"the core's log\n", b"unreadable"}
    server.run("retry", "--project", 1)
    assert server.status() == counts(waiting=1)
    assert len({unit_description(each)["seed"] for each in (unit, again, client.download()[1])}) == 3


def test_an_unsound_result_is_rejected_and_nothing_is_built_on_it(server, client, inputs):
    unsound = [
        ({"gen": 7}, "of another unit"),
        ({"step": 50}, "ends at step 50 instead of 100"),
        ({"status": "failed"}, "own status differs"),
        ({"files": {STATE: None}}, "has no checkpointState"),
        ({"files": {STATE: packed_state(step=99)}}, "at step 99 instead of 100"),
        ({"files": {STATE: packed_state(step=100, box="")}}, "lacks the three PeriodicBoxVectors"),
        ({"files": {STATE: packed_state(step=100, atoms=3)}}, "3 positions"),
        ({"files": {STATE: packed_state(step=100, x="NaN")}}, "not a finite number"),
        ({"files": {STATE: packed_state(step=100, speed="-Infinity")}}, "not a finite number"),
        ({"files": {STATE: packed_state(step=100, x="1e999")}}, "not a finite number"),
        ({"files": {STATE: packed_state(step=100, x="one")}}, 'x="one", which is not a number'),
        ({"files": {STATE: packed_state(step=100, x="1" * (5 << 20))}}, "longer than the limit"),
        ({"files": {STATE: packed_state(step=100)[:-9]}}, STATE),
        ({"files": {"positions.xtc": None}}, "has no positions.xtc"),
        ({"files": {"positions.xtc": xtc([50])}}, "1 frames instead of 2"),
        ({"files": {"positions.xtc": xtc([50, 50])}}, "at step 50 instead of 100"),
        ({"files": {"positions.xtc": xtc([50, 100, 150])}}, "more than the 2 frames"),
        ({"files": {"positions.xtc": xtc([50, 100])[:-1]}}, "middle of a frame"),
        ({"files": {"positions.xtc": xtc([50, 100], atoms=2)}}, "2 atoms instead of 4"),
        ({"files": {"positions.xtc": xtc([50, 100], start_ps=float("nan"))}}, "not finite"),
        ({"files": {"positions.xtc": b"x" * 200}}, "not an XTC frame"),
        ({"atoms": [0, 1]}, "other atoms than core.xml selects"),
        ({"files": {"../outside": b""}}, "escapes its folder"),
        ({"files": {"n" * 300: b""}}, "too long|longer than"),
    ]
    server.add_project(inputs, gens=2, max_failures=len(unsound))

    for options, cause in unsound:
        message, unit = client.download()
        assert message["wu"]["data"]["gen"] == 0
        with pytest.raises(v8.Refused, match=f"^400 .*({cause})") as refusal:
            client.upload(message, result(unit, **options))
        assert str(server.folder) not in str(refusal.value)

    assert server.status() == counts(waiting=1)
    assert server.run("failures", "--project", 1).stdout.count("rejected: ") == len(unsound)
    assert not server.stored("results/")


def test_altered_messages_change_nothing(server, client, inputs):
    server.add_project(inputs)
    message, unit = client.download()
    payload = result(unit)
    signed = client.sign_results(message, payload) | {"data": v8.b64(payload)}

    for envelope, member, what in [
        ("request", "user", "the request"),
        ("assignment", "ws", "the assignment"),
        ("wu", "compression", "the unit"),
    ]:
        altered = json.loads(json.dumps(signed))
        altered[envelope]["data"][member] = "altered"
        with pytest.raises(v8.Refused, match=f"400 .*signature of {what} does not match"):
            client.post("/api/results", altered)
    with pytest.raises(v8.Refused, match="400 .*signature of the results"):
        v8.Client(server.url, server.root, "other").upload(message, payload)
    with pytest.raises(v8.Refused, match="400 .*id is not that of its key"):
        client.assign(id=v8.sha256_b64(b"somebody else"))
    with pytest.raises(v8.Refused, match="503 .*damaged on its way"):
        client.post("/api/results", signed | {"data": v8.b64(flip(payload))})

    assert server.status() == counts(running=1)
    payload_first = {"data": signed.pop("data"), **signed}
    assert client.post("/api/results", payload_first)["results"]["status"] == "ok"


def test_malformed_messages_get_a_reason(client):
    for body, status, cause in [
        ("", 400, "not valid JSON"),
        ("[]", 400, "'request' is missing"),
        ('{"pub-key": 1, "signature": "AA", "data": 2}', 400, "'time' is missing"),
        ("[" * 1000, 400, "nested deeper"),
        (" " * (2 << 20), 413, "larger than the limit"),
    ]:
        reply = client.fetch("POST", "/api/assign", body)
        assert (reply.status, cause in reply.json()["error"]["message"]) == (status, True)


def test_only_public_files_are_served(server, client):
    assert client.fetch("GET", "/root.pem").body == server.root.read_bytes()
    for path in ("/GPUs.txt", "/server.db", "/keys/root.key", "/cores/../../keys/root.key"):
        assert client.fetch("GET", path).status == 404
    (server.folder / "GPUs.txt").write_text("0x10de:0x2330:2:9:H100\n")
    assert client.fetch("GET", "/GPUs.txt").body == b"0x10de:0x2330:2:9:H100\n"


def test_excluded_projects_are_not_assigned(server, client, inputs):
    server.add_project(inputs, id=1)
    server.add_project(inputs, id=2)

    assigned = [client.assign(project={"exclude": [1]})["assignment"]["data"] for _ in range(8)]

    assert {data["project"] for data in assigned} == {2}
    with pytest.raises(v8.Refused, match="503 .*excludes"):
        client.assign(project={"exclude": [1, 2]})


def test_odd_names_are_signed_alike_and_passkeys_are_not_kept(server, client, inputs):
    server.add_project(inputs)
    passkey = "0123456789abcdef" * 2
    extra = {"f": [1.5, 2.0, 0.1234567, -1e-7], "deep": [{}, []], "s": ["", "a \\", '\\" b', " \\\\"]}

    message, unit = client.download(client.assign(user='Zoë "Z"/\n\x7f\u2028', passkey=passkey, extra=extra))
    client.upload(message, result(unit))

    server.run("backup", "--out", server.folder / "backup")
    kept = [path.read_bytes() for path in server.folder.rglob("*") if path.is_file()]
    shown = [client.fetch("GET", path).body for path in ("/", "/metrics")]
    assert not any(passkey.encode() in content for content in kept + shown)


def test_a_renewal_in_mid_unit_costs_nothing(server, client, inputs):
    server.add_project(inputs, gens=2)
    message, unit = client.download()

    server.run("renew", "--key-bits", 2048)

    assert client.upload(message, result(unit))["results"]["status"] == "ok"
    assert client.download()[0]["wu"]["certificate"] != message["wu"]["certificate"]


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_https(tmp_path, core, inputs, host, backend):
    tls = v8.tls_files(tmp_path)
    try:
        server = Server(tmp_path / "site", core, host, tls, backend)
    except OSError:
        pytest.skip(f"this machine has no {host}")
    with server:
        server.start().add_project(inputs)
        client = v8.Client(server.url, server.root, tls=ssl.create_default_context(cafile=tls[0]))
        message, unit = client.download()
        client.fetch_core(message)
        client.upload(message, result(unit, files={"padding": bytes(1 << 20)}))
        assert server.status() == counts(done=1)

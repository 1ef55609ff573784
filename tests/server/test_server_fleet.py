"""Several servers on one PostgreSQL and one bucket."""

import contextlib
import http.client
import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from bench import fleet as benchmark
from support import services, v8
from support.made_up import packed_state, result, unit_files
from support.proxy import Proxy
from support.server import BACKENDS, Server, run
from support.v8_server import flip
from support.waiting import PATIENCE_S, wait_until

STATE = "checkpointState.xml.bz2"


@pytest.fixture
def fleet(tmp_path, stack, core):
    """Three servers that share no folder."""
    first = stack.enter_context(Server(tmp_path / "a", core, backend="fleet"))
    others = [stack.enter_context(Server(tmp_path / name, peer_of=first)) for name in "bc"]
    return [server.start() for server in (first, *others)]


class Roamer(v8.ExtendedClient):
    """As behind a load balancer: a request goes to the next of `servers`, until one answers."""

    def __init__(self, servers, root, name="client"):
        super().__init__("", root, name)
        self._servers = iter(servers)

    def fetch(self, method, path, body=None, **headers):
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            self.url = next(self._servers).url
            with contextlib.suppress(OSError, http.client.HTTPException):
                return super().fetch(method, path, body, **headers)
        raise TimeoutError


def final_state(clone, gen):
    return packed_state(step=100, gen=gen, x=100 * clone + gen)


def test_three_servers_with_one_killed_at_random_double_nothing_and_lose_nothing(fleet, inputs, tmp_path):
    clones, gens = 6, 12
    fleet[0].add_project(inputs, clones=clones, gens=gens)
    given, acknowledged, kills = [], {}, []
    finished = threading.Event()

    def keep_killing():
        chance = random.Random(7)
        while not finished.wait(chance.uniform(0.02, 0.2)):
            kills.append(chance.choice(fleet).restart())

    def fold(client):
        deadline = time.monotonic() + 2 * PATIENCE_S
        while len(acknowledged) < clones * gens and time.monotonic() < deadline:
            try:
                message, unit = client.download()
            except v8.Refused as refusal:
                assert "no work" in str(refusal)
                time.sleep(0.05)
                continue
            clone, gen = where = message["wu"]["data"]["clone"], message["wu"]["data"]["gen"]
            given.append(where)
            if gen > 0:
                assert unit_files(unit)["state.xml.bz2"] == final_state(clone, gen - 1)
            state = final_state(clone, gen)
            assert client.upload(message, result(unit, files={STATE: state}))["verdict"] == "accepted"
            acknowledged[where] = state

    def at_random(seed):
        chance = random.Random(seed)
        return (chance.choice(fleet) for _ in itertools.count())

    clients = [Roamer(at_random(number), fleet[0].root, f"client{number}") for number in range(8)]
    with ThreadPoolExecutor(len(clients) + 1) as pool:
        killer = pool.submit(keep_killing)
        try:
            list(pool.map(fold, clients))
        finally:
            finished.set()
        killer.result()

    assert len(kills) > 1
    assert sorted(given) == list(itertools.product(range(clones), range(gens)))
    assert fleet[0].status() == {"waiting": 0, "running": 0, "done": clones * gens, "failed": 0}
    states = [content for name, content in fleet[0].stored("results/").items() if name.endswith(STATE)]
    assert sorted(states) == sorted(acknowledged.values())
    assert fleet[0].export(tmp_path / "out").stdout.count(f"{2 * gens} frames") == clones


def test_the_same_request_at_every_server_at_once_counts_once(fleet, inputs):
    fleet[0].add_project(inputs, clones=9, gens=2)
    clients = [v8.ExtendedClient(server.url, server.root) for server in fleet]

    def everywhere(call, *arguments):
        with ThreadPoolExecutor(3) as pool:
            first, *others = pool.map(lambda client: call(client, *arguments), clients)
        assert others == [first] * 2
        return first

    for done in range(1, 6):
        message, unit = everywhere(v8.ExtendedClient.download, clients[0].assign())
        assert everywhere(v8.ExtendedClient.upload, message, result(unit))["verdict"] == "accepted"
        assert fleet[0].status() == {"waiting": 9, "running": 0, "done": done, "failed": 0}
    assert sum(name.endswith(STATE) for name in fleet[0].stored("results/")) == 5


def test_hosts_that_fail_each_others_units_at_the_same_moment_do_not_deadlock(fleet, inputs):
    count = 12
    fleet[0].add_project(inputs, clones=count, max_failures=2)
    clients = [
        v8.ExtendedClient(server.url, server.root, name) for server, name in zip(fleet, "ab", strict=False)
    ]

    def fail_all(client, units):
        for message, unit in units:
            assert client.upload(message, result(unit, "failed"), "failed")["verdict"] == "accepted"

    # Each takes half of the units, and then the other's half. A host that has failed some would have to rest.
    held = [[client.download() for _ in range(count // 2)] for client in clients]
    fleet[0].sql("UPDATE units SET reissue_at = 1")
    again = [[client.download() for _ in range(count // 2)] for client in clients]
    for units in (held, again):
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(fail_all, clients, units))

    assert fleet[0].status() == {"waiting": 0, "running": 0, "done": 0, "failed": count}


def test_a_row_that_another_server_has_locked_holds_up_only_its_own_client(fleet, inputs):
    server = fleet[0]
    server.add_project(inputs, clones=2)
    held_up, other = (v8.ExtendedClient(server.url, server.root, name) for name in "ab")
    message, unit = held_up.download()
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"

    with ThreadPoolExecutor(1) as pool:
        with services.postgres().holding(
            server.database, "SELECT count(*) FROM (SELECT FROM attempts FOR UPDATE) a"
        ):
            upload = pool.submit(held_up.upload, message, result(unit))
            wait_until(lambda: services.postgres().sql(server.database, waiting) == "1")
            second, its_unit = other.download()
            assert other.upload(second, result(its_unit))["verdict"] == "accepted"
            assert not upload.done()
        assert upload.result()["verdict"] == "accepted"


def test_transfers_go_on_at_whichever_server_is_next(fleet, inputs):
    fleet[0].add_project(inputs, gens=2)
    fleet[0].run("renew", "--key-bits", 2048)
    client = Roamer(itertools.cycle(fleet), fleet[0].root)
    message, unit = client.download()
    payload = result(
        unit, files={STATE: packed_state(step=100), "big": random.Random(1).randbytes(1_500_000)}
    )

    for sent in (flip(payload), payload):
        for offset in range(0, len(payload), 400_000):
            assert client.offer(message, payload) == offset
            client.put(message, offset, sent[offset : offset + 400_000])

    assert client.offer(message, payload)["verdict"] == "accepted"
    assert not [key for key in services.s3().objects(fleet[0].store) if key.startswith("uploads/")]
    fleet[0].run("files", "--project=1", "--gen=0", "--out", inputs / "out")
    assert (inputs / "out/big").read_bytes() == random.Random(1).randbytes(1_500_000)


def test_an_outage_of_the_database_or_the_store_is_never_a_verdict(tmp_path, core, inputs, stack):
    server = stack.enter_context(Server(tmp_path / "site", core, backend="fleet")).start()
    server.add_project(inputs)
    client = v8.Client(server.url, server.root)
    message, unit = client.download()

    services.postgres().stop()
    try:
        with pytest.raises(v8.Refused, match="503 the server has a fault of its own"):
            client.upload(message, result(unit))
    finally:
        services.postgres().start()
    assert client.fetch("GET", "/metrics").status == 200

    with Proxy(services.s3().port) as proxy:
        server.serve_options = ["--store", server.store.partition("=")[0] + "=" + proxy.url]
        server.restart()
    with pytest.raises(v8.Refused, match="503 the server has a fault of its own"):
        client.upload(message, result(unit))
    assert "cannot PUT s3://" in server.log()

    server.serve_options = []
    server.restart()
    assert client.upload(message, result(unit))["results"]["status"] == "ok"


def test_wrong_back_ends_are_refused_and_leave_nothing(tmp_path, core, stack, monkeypatch):
    server = stack.enter_context(Server(tmp_path / "site", core, backend="fleet"))
    init = ("init", tmp_path / "new", "--url", "http://127.0.0.1:1", "--key-bits", 2048)
    closed = stack.enter_context(services.reserve_port()).getsockname()[1]
    backends = services.new_backends()

    def assert_refused(arguments, cause):
        done = run(*arguments, check=False)
        assert done.returncode != 0 and cause in done.stderr and "hunter2" not in done.stderr, done.stderr

    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    for arguments, cause in [
        ((*init, "--database", server.database), "already holds a project"),
        (
            ("status", server.folder, "--database", f"postgresql://a:hunter2@127.0.0.1:{closed}/b"),
            "cannot connect",
        ),
        (("status", server.folder, "--database", "postgresql://a:hunter2@[/b"), "URL is malformed"),
        (("status", server.folder, *backends[:2]), "holds no project"),
        (("status", server.folder, *backends[2:]), "the lab's payloads are in s3://"),
        ((*init, "--database", "lab.db"), "must begin with postgresql://"),
        ((*init, "--store", "s3://pleat"), "has no endpoint"),
        ((*init, "--store", "s3://key:hunter2@pleat"), "URL is malformed"),
        (("move", server.folder, *backends), "not embedded any more"),
    ]:
        assert_refused(arguments, cause)
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
        assert_refused((*init, *backends), "403")

    run(*init, *backends)
    assert (tmp_path / "new/backends.conf").stat().st_mode & 0o777 == 0o600
    assert "PostgreSQL, with the payloads in a bucket" in run("status", tmp_path / "new").stdout
    assert_refused(("status", tmp_path / "new", "--database", server.database), "belongs to another lab")


def test_the_benchmark_runs_on_both_back_ends():
    plan = benchmark.Plan(6, [1100], rounds=1, cycles=1, servers=2, atoms=50, baseline_s=0.05)
    plan.key_bits = plan.client_key_bits = 2048

    rows = benchmark.measure(plan, services.postgres())

    assert [row["backend"] for row in rows] == BACKENDS
    assert all(row["cycles_per_s"] > 0 and row["p99_ms"] > 0 and row["share_by_cpu"] > 0 for row in rows)

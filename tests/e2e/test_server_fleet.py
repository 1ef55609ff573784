"""Several servers on one PostgreSQL and one bucket; moves, backups and older folders."""

import contextlib
import http.client
import itertools
import random
import shutil
import sqlite3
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
from support.waiting import PATIENCE_S

STATE = "checkpointState.xml.bz2"
FORMAT_1 = """
CREATE TABLE addresses (url TEXT NOT NULL, collection_urls TEXT NOT NULL);
CREATE TABLE cores (
  published INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, type INTEGER NOT NULL,
  version TEXT NOT NULL, manifest TEXT NOT NULL, sha256 BLOB NOT NULL, signature BLOB NOT NULL,
  certificate TEXT NOT NULL);
CREATE TABLE projects (
  id INTEGER PRIMARY KEY, clones INTEGER NOT NULL, gens INTEGER NOT NULL, timeout_s INTEGER NOT NULL,
  deadline_s INTEGER NOT NULL, credit INTEGER NOT NULL, max_failures INTEGER NOT NULL, salt BLOB NOT NULL);
CREATE TABLE runs (
  project INTEGER NOT NULL, run INTEGER NOT NULL, inputs_key TEXT NOT NULL, atoms INTEGER NOT NULL,
  temperature REAL NOT NULL, PRIMARY KEY (project, run));
CREATE TABLE units (
  id INTEGER PRIMARY KEY, project INTEGER NOT NULL, run INTEGER NOT NULL, clone INTEGER NOT NULL,
  gen INTEGER NOT NULL, state TEXT NOT NULL DEFAULT 'waiting', holder TEXT NOT NULL DEFAULT '',
  reissue_at INTEGER NOT NULL DEFAULT 0, failures INTEGER NOT NULL DEFAULT 0, start_key TEXT NOT NULL,
  resume_key TEXT NOT NULL DEFAULT '', resume_step INTEGER NOT NULL DEFAULT 0,
  result_key TEXT NOT NULL DEFAULT '', UNIQUE (project, run, clone, gen));
CREATE INDEX units_queue ON units (project, state, reissue_at, gen);
CREATE TABLE attempts (
  id TEXT PRIMARY KEY, unit INTEGER NOT NULL, assignment_sha256 BLOB NOT NULL, client_id BLOB NOT NULL,
  user TEXT NOT NULL, team INTEGER NOT NULL, issued INTEGER NOT NULL, expires INTEGER NOT NULL,
  sha256 BLOB NOT NULL, size INTEGER NOT NULL, upload_sha256 BLOB NOT NULL, upload_size INTEGER NOT NULL,
  closed INTEGER NOT NULL, swept INTEGER NOT NULL DEFAULT 0);
CREATE INDEX attempts_unswept ON attempts (expires) WHERE swept = 0;
CREATE TABLE receipts (
  attempt TEXT NOT NULL, status TEXT NOT NULL, sha256 BLOB NOT NULL, time INTEGER NOT NULL,
  verdict TEXT NOT NULL, credit INTEGER NOT NULL, reason TEXT NOT NULL,
  PRIMARY KEY (attempt, status, sha256));
CREATE TABLE failures (
  project INTEGER NOT NULL, run INTEGER NOT NULL, clone INTEGER NOT NULL, gen INTEGER NOT NULL,
  time INTEGER NOT NULL, reason TEXT NOT NULL, evidence_key TEXT NOT NULL);
CREATE INDEX failures_latest ON failures (project, time);
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
"""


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
                assert unit_files(unit)["state.xml.bz2"] == packed_state(step=100, x=f"{clone}.{gen - 1}")
            state = packed_state(step=100, x=f"{clone}.{gen}")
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
        (("status", server.folder, *backends[2:]), "the project's payloads are in s3://"),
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
    assert_refused(("status", tmp_path / "new", "--database", server.database), "belongs to another project")


class Midway:
    """A project with a unit in each state, and what must hold for it afterwards."""

    def __init__(self, server, inputs):
        server.start().add_project(inputs, clones=4, gens=2, max_failures=1)
        client = v8.ExtendedClient(server.url, server.root)
        self.done, self.out, failed, returned = (client.download() for _ in range(4))
        self.receipt = client.upload(self.done[0], result(self.done[1]))
        client.upload(failed[0], result(failed[1], "failed", reason="it blew up"), "failed")
        client.upload(returned[0], result(returned[1], "handed-back", 60), "returned")
        client.offer(self.out[0], result(self.out[1]))
        client.put(self.out[0], 0, result(self.out[1])[:1000])

    def carry_on(self, server, held):
        client = v8.ExtendedClient(server.url, server.root)
        assert server.status() == {"waiting": 2, "running": 1, "done": 1, "failed": 1}
        assert (
            f"client</bdi></td><td>1</td><td>{self.receipt['credit']}<"
            in client.fetch("GET", "/").body.decode()
        )
        assert client.offer(self.done[0], result(self.done[1])) == self.receipt
        assert "it blew up" in server.run("logs", "--project", 1, "--clone", 2).stdout
        assert client.fetch("GET", f"/api/units/{v8.unit_id(self.out[0])}/data").body == self.out[1]
        assert client.offer(self.out[0], result(self.out[1])) == held
        assert client.upload(self.out[0], result(self.out[1]))["credit"] >= 1000
        server.run("retry", "--project", 1)
        units = []
        for _ in range(6):
            message, unit = client.download()
            units.append(unit)
            client.upload(message, result(unit))
        assert (
            client.fetch("GET", "/" + message["assignment"]["data"]["core"]["url"].split("/", 3)[3]).status
            == 200
        )
        assert sum("resume/state.xml.bz2" in unit_files(unit) for unit in units) == 1
        assert server.export(server.folder / "out").stdout.count("4 frames") == 4


@pytest.mark.parametrize("steps", [["database store"], ["store", "database"], ["database"]])
def test_one_command_moves_a_project_in_mid_flight(tmp_path, core, inputs, stack, steps):
    server = stack.enter_context(Server(tmp_path / "site", core))
    midway = Midway(server, inputs)
    targets = {"database": services.postgres().new_database(), "store": services.s3().new_store()}
    assert "Stop it first" in server.run("move", "--store", targets["store"], check=False).stderr
    server.stop()

    for step in steps:
        server.run("move", *(f"--{name}={targets[name]}" for name in step.split()))
        for name in ("cores", "inputs", "results", "cache") if "store" in step else ():
            shutil.rmtree(server.folder / "payloads" / name)

    assert not (server.folder / "server.db").exists()
    midway.carry_on(server.start(), held=1000)


@pytest.mark.parametrize(("source", "target"), [*itertools.product(BACKENDS, BACKENDS)][:3])
def test_a_backup_made_while_serving_is_restored(tmp_path, core, inputs, stack, source, target):
    server = stack.enter_context(Server(tmp_path / "site", core, backend=source))
    backup = tmp_path / "backup"
    server.run("backup", "--out", backup)
    midway = Midway(server, inputs)

    assert "4 copied, 1 already there" in server.run("backup", "--out", backup).stdout
    assert "holds a server" in server.run("backup", "--out", server.folder, check=False).stderr
    assert "not be overwritten" in server.run("restore", "--from", backup, check=False).stderr
    server.kill()
    shutil.rmtree(server.folder)
    server.run("restore", "--from", backup, *(services.new_backends() if target == "fleet" else []))

    assert {path.stat().st_mode & 0o777 for path in server.folder.glob("keys/*")} == {0o600}
    midway.carry_on(server.start(), held=0)


def rewrite_in_format_1(folder):
    """With that format's exact tables, and its places for transfers."""
    (folder / "old").mkdir()
    for file in folder.glob("server.db*"):
        file.rename(folder / "old" / file.name)
    with contextlib.closing(sqlite3.connect(folder / "server.db")) as database:
        database.executescript(FORMAT_1)
        database.execute("ATTACH ? AS new", [str(folder / "old/server.db")])
        for table in ("addresses", "cores", "projects", "runs", "units", "attempts", "receipts", "failures"):
            names = [row[1] for row in database.execute(f"PRAGMA main.table_info({table})")]
            columns = ", ".join({"user": "donor", "swept": "0"}.get(name, name) for name in names)
            source = "site" if table == "addresses" else table
            database.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{source}")
        database.commit()
    next(folder.glob("payloads/cache/*/units")).rename(folder / "payloads/downloads")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_folder_of_format_1_is_migrated_whole(tmp_path, core, inputs, stack, backend):
    server = stack.enter_context(Server(tmp_path / "site", core))
    midway = Midway(server, inputs)
    server.stop()
    rewrite_in_format_1(server.folder)

    if backend == "fleet":
        server.move()

    midway.carry_on(server.start(), held=1000)
    assert "on an unknown host" in server.run("failures", "--project", 1).stdout


def test_the_benchmark_runs_on_both_back_ends():
    rows = benchmark.measure(6, [1100], bits=(2048, 2048), baseline_s=0.05, postgres=services.postgres())

    assert [row["backend"] for row in rows] == BACKENDS
    assert all(row["cycles_per_s"] > 0 and row["p99_ms"] > 0 and row["share_by_cpu"] > 0 for row in rows)

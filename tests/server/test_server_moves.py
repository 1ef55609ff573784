"""A project in mid-flight is moved, restored from a backup, or migrated from an older format."""

import contextlib
import itertools
import shutil
import sqlite3

import pytest
from support import services, v8
from support.made_up import result, unit_files
from support.server import BACKENDS, Server, run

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
        for name in ("cores", "inputs", "results") if "store" in step else ():
            shutil.rmtree(server.folder / "payloads" / name)

    assert not (server.folder / "server.db").exists()
    midway.carry_on(server.start(), held=1000)


@pytest.mark.parametrize(("source", "target"), [*itertools.product(BACKENDS, BACKENDS)])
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


def rewrite_in_format_1(folder, message, unit):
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
    (folder / "payloads/downloads").mkdir()
    (folder / "payloads/downloads" / v8.unit_id(message)).write_bytes(unit)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_folder_of_format_1_is_migrated_whole(tmp_path, core, inputs, stack, backend):
    server = stack.enter_context(Server(tmp_path / "site", core))
    midway = Midway(server, inputs)
    server.stop()
    rewrite_in_format_1(server.folder, *midway.out)

    if backend == "fleet":
        server.move()

    midway.carry_on(server.start(), held=1000)
    assert "on an unknown host" in server.run("failures", "--project", 1).stdout
    run("init", tmp_path / "other", "--url", "http://127.0.0.1:1", "--key-bits", 2048)
    shutil.copy(tmp_path / "other/root.pem", server.root)
    assert "belongs to another project" in server.run("status", check=False).stderr


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_folder_of_format_3_is_migrated_whole(tmp_path, core, inputs, stack, backend):
    server = stack.enter_context(Server(tmp_path / "site", core))
    midway = Midway(server, inputs)
    server.stop()
    server.forget_hashes()
    if backend == "fleet":
        server.move()
    server.sql(
        "INSERT INTO receipts SELECT id, 'ok', upload_sha256, 1, 'expired', 0, ''"
        " FROM attempts WHERE closed = 0"
    )
    go_back_to_format(server, 3)

    midway.carry_on(server.start(), held=1000)


def go_back_to_format(server, number):
    columns = ("resume_step", "platforms", "least_precision")
    server.sql(
        *(f"ALTER TABLE attempts DROP COLUMN {name}" for name in columns),
        *(["DROP TABLE legs"] if number < 3 else []),
        f"UPDATE site SET format = {number}",
        *([] if server.database else [f"PRAGMA user_version = {number}"]),
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_database_of_format_2_is_migrated_whole(tmp_path, core, inputs, stack, backend):
    server = stack.enter_context(Server(tmp_path / "site", core, backend=backend))
    midway = Midway(server, inputs)
    server.stop()
    go_back_to_format(server, 2)

    midway.carry_on(server.start(), held=1000)
    assert (server.folder / "out/run0/clone3/legs.csv").read_text().splitlines()[1].startswith("0,,100,")


def test_a_backup_is_not_replaced_by_that_of_a_server_that_has_lost_work(tmp_path, core, inputs, stack):
    server = stack.enter_context(Server(tmp_path / "site", core))
    server.run("backup", "--out", tmp_path / "old")
    Midway(server, inputs)
    server.run("backup", "--out", tmp_path / "new")
    run("restore", tmp_path / "restored", "--from", tmp_path / "old")

    refusal = run("backup", tmp_path / "restored", "--out", tmp_path / "new", check=False)

    assert "holds a result of project 1 (run 0, clone 0, gen 0) that this server lacks" in refusal.stderr
    run("restore", tmp_path / "again", "--from", tmp_path / "new")
    assert '"done":1' in run("status", tmp_path / "again", "--json").stdout
    server.run("backup", "--out", tmp_path / "new")

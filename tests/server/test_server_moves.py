"""A project in mid-flight is moved, restored from a backup, or migrated from an older format."""

import itertools
import shutil

import pytest
from support import services, v8
from support.made_up import result, unit_files
from support.server import BACKENDS, Server, run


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
        assert "it blew up" in server.run("logs", "--project", 1, "--clone", 2, "--gen", 0).stdout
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
    server.publish(core)

    assert {path.stat().st_mode & 0o777 for path in server.folder.glob("keys/*")} == {0o600}
    midway.carry_on(server.start(), held=0)


def set_format(server, number):
    server.sql(
        f"UPDATE site SET format = {number}",
        *([] if server.database else [f"PRAGMA user_version = {number}"]),
    )


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("number", "remedy"), [(99, "upgrade Pleat"), (2, "0.1.0"), (1, "0.1.0")])
def test_a_database_that_is_too_new_or_too_old_is_refused(tmp_path, core, stack, backend, number, remedy):
    server = stack.enter_context(Server(tmp_path / "site", core, backend=backend))
    set_format(server, number)

    assert remedy in server.run("status", check=False).stderr


NEW_IN_FORMAT_5 = {
    "projects": "features planned_units spot_check_percent",
    "runs": "name metadata parent_project parent_run parent_clone parent_gen parent_frame parent_key"
    " clones gens priority stopped withdrawn",
    "units": "client_id slot priority stopped",
    "legs": "client_id slot unit",
    "attempts": "features is_check",
    "hosts": "dumps dump_streak dumped_at checks_passed banned",
}
INDEXES_OF_FORMAT_5 = "units_waiting units_by_host attempts_by_unit legs_by_unit runs_by_name runs_by_parent"


def go_back_to_format(server, number):
    server.sql(
        "ALTER TABLE projects DROP COLUMN xml_terms",
        "ALTER TABLE attempts DROP COLUMN is_capped",
        "DROP INDEX attempts_by_address",
        "ALTER TABLE attempts DROP COLUMN address",
        *(f"ALTER TABLE site DROP COLUMN {name}" for name in ("url_since", "restored")),
        *(f"DROP TABLE {name}" for name in ("machines", "reservations", "payloads", "removed_projects")),
        *(f"DROP INDEX {name}" for name in INDEXES_OF_FORMAT_5.split()),
        *(f"DROP TABLE {name}" for name in ("clones", "checks", "invalidations", "tokens", "pieces")),
        *(
            f"ALTER TABLE {table} DROP COLUMN {name}"
            for table, names in NEW_IN_FORMAT_5.items()
            for name in names.split()
        ),
        "DELETE FROM hosts WHERE streak = 0",
        "CREATE INDEX units_waiting ON units (project, gen, id) WHERE state = 'waiting'",
    )
    if number == 3:
        server.sql(
            "INSERT INTO receipts SELECT id, 'ok', upload_sha256, 1, 'expired', 0, ''"
            " FROM attempts WHERE closed = 0",
            *(
                f"ALTER TABLE attempts DROP COLUMN {name}"
                for name in ("resume_step", "platforms", "least_precision")
            ),
        )
    set_format(server, number)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("number", [3, 4])
def test_a_folder_of_an_older_format_is_migrated_whole(tmp_path, core, inputs, stack, backend, number):
    server = stack.enter_context(Server(tmp_path / "site", core))
    midway = Midway(server, inputs)
    server.stop()
    server.forget_hashes()
    if backend == "fleet":
        server.move()
    go_back_to_format(server, number)

    # One result, and a checkpoint in another clone.
    said = server.run("invalidate", server.hosts()["client"]["id"], "--dry-run").stdout
    assert f"1 results with {midway.receipt['credit']} points" in said and "go back: 2." in said
    assert [(clone["done"], clone["gens"]) for clone in server.runs()[0]["clones"]] == [(1, 2)] + [(0, 2)] * 3
    midway.carry_on(server.start(), held=1000)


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

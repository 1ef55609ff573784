"""Bans, invalidation, suspect states, dumps and the bonus."""

import json
import shutil

import pytest
from support import made_up
from support.core import xtc_frames
from support.scripted import Scripted, contents, rows, write_runs
from support.server import BACKENDS, Server

RECORDS = made_up.core_xml('<globalVarFreq v="50"/><trrFreq v="25"/>')


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, request):
    with Server(tmp_path / "site", core, backend=request.param) as server:
        yield server.start()


@pytest.fixture
def embedded(tmp_path, core):
    with Server(tmp_path / "site", core) as server:
        yield server.start()


def id_of(server, name):
    return server.hosts()[name]["id"]


def fail_at_once(client):
    place = client.take()
    assert client.send("failed", step=0, reason="Forces are blowing up")["verdict"] == "accepted"
    return place


def test_a_banned_host_gets_nothing_and_its_units_go_to_others(server, inputs):
    server.add_project(inputs, clones=2)
    junk, honest = Scripted(server, "junk"), Scripted(server, "honest")
    junk.take()
    early = junk.assign()

    assert "Units put back: 1" in server.run("ban", id_of(server, "junk").upper()[:8]).stdout

    assert f"banned this host, {id_of(server, 'junk')}" in junk.refusal()
    assert junk.fetch("POST", "/api/assign", json.dumps(early)).status == 503
    assert (junk.send()["verdict"], junk.ask(junk.message)) == ("rejected", "expired")
    assert honest.finish() == [(0, 0, 0)] and server.hosts()["junk"]["state"] == "banned"
    server.run("unban", id_of(server, "junk"))
    assert junk.finish() == [(0, 1, 0)]
    assert "is not a host's id" in server.refusal("ban", "junk")
    assert "no host 0123456789abcdef has had a unit" in server.refusal("ban", "0123456789abcdef")


def test_invalidate_takes_back_results_credit_and_all_that_followed_and_export_follows(server, tmp_path):
    server.add_project(made_up.write_inputs(tmp_path / "in", core=RECORDS), gens=4)
    junk, honest, out = Scripted(server, "junk"), Scripted(server, "honest"), tmp_path / "out"
    honest.finish()
    server.export(out)
    clean = contents(out)
    junk.finish(files={made_up.STATE: made_up.packed_state(step=100, gen=1, x=2.5)})
    seed = made_up.unit_description(junk.unit)["seed"]
    honest.finish()
    for gen in (0, 2):
        server.run(
            "add-runs", "--project=1", "--from-run=0", "--from-clone=0", f"--from-gen={gen}", "--gens=1"
        )
    server.run("stop", "--project=1", "--run=1")
    assert honest.take() == (2, 0, 0)
    assert honest.send(age=3)["verdict"] == "accepted"
    assert honest.take() == (0, 0, 3)
    server.export(out)
    server.run("backup", "--out", tmp_path / "backup")
    hosts = [id_of(server, name) for name in ("honest", "junk", "honest")]
    assert [row["host"] for row in rows(out / "run0/clone0/parts.csv")] == hosts
    words = "1 results with 5000 points, and 2 of other hosts that were built on them"
    assert words in server.run("invalidate", hosts[1], "--dry-run").stdout and server.status()["done"] == 4

    assert words in server.run("invalidate", hosts[1]).stdout

    assert {name: host["credit"] for name, host in server.hosts().items()} == {"junk": 0, "honest": 15000}
    assert "junk" not in honest.fetch("GET", "/").body.decode()
    assert [run["withdrawn"] for run in server.runs()] == [False, False, True]
    assert "is withdrawn" in server.refusal("extend", "--project=1", "--run=2", "--gens=5")
    late = honest.send()
    assert late["verdict"] == "expired" and "invalidated" in late["reason"]
    server.export(out)
    assert {name: content for name, content in contents(out).items() if "run2" not in name} == clean
    assert not list(out.glob("run2/*.xtc"))
    assert honest.take() == (0, 0, 1) and made_up.unit_description(honest.unit)["seed"] != seed
    honest.send()
    assert honest.finish_all() == [(0, 0, 2), (0, 0, 3)]
    server.export(out)
    positions, _, steps = xtc_frames(out / "run0/clone0.xtc")
    assert steps == list(range(50, 401, 50))
    assert list(positions[:, 0, 0]) == pytest.approx([made_up.places(step)[0][0] for step in steps])
    server.run("backup", "--out", tmp_path / "backup")


def test_a_checkpoint_that_the_host_handed_back_goes_with_what_was_made_of_it(server, inputs):
    server.add_project(inputs, clones=3)
    junk, honest = Scripted(server, "junk"), Scripted(server, "honest")
    for finishes in (True, False):
        junk.take()
        junk.send("handed-back", step=60)
        honest.take()
        assert "resume/state.xml.bz2" in made_up.unit_files(honest.unit)
        assert not finishes or honest.send()["verdict"] == "accepted"
    Scripted(server, "third").finish()

    assert "Clones that go back: 2." in server.run("invalidate", id_of(server, "junk")).stdout

    assert honest.send()["verdict"] == "expired"
    for clone in (0, 1):
        assert honest.take() == (0, clone, 0) and "resume/state.xml.bz2" not in made_up.unit_files(
            honest.unit
        )
    assert server.status() == {"waiting": 0, "running": 2, "done": 1, "failed": 0}


def test_invalidate_keeps_to_a_project_and_a_time(embedded, inputs):
    junk = Scripted(embedded, "junk")
    for project in (1, 2):
        embedded.add_project(inputs, id=project, gens=2)
        junk.finish_all()
    embedded.sql("UPDATE units SET done_at = 1000 WHERE gen = 0")
    host = id_of(embedded, "junk")
    assert "--since must be a day or a time" in embedded.refusal("invalidate", host, "--since", "1/2/2024")
    assert "there is no project 3" in embedded.refusal("invalidate", host, "--project", 3)

    said = embedded.run("invalidate", host, "--project", 2, "--since", "1999-12-31").stdout

    assert [embedded.status(project)["done"] for project in (1, 2)] == [2, 1] and "is not banned" in said


def test_an_exported_file_that_was_changed_is_not_cut(embedded, inputs, tmp_path):
    embedded.add_project(inputs, gens=2)
    Scripted(embedded, "honest").finish()
    Scripted(embedded, "junk").finish()
    embedded.export(out := tmp_path / "out")
    aligned = (out / "run0/clone0.xtc").read_bytes()[:-4] + b"mine"
    (out / "run0/clone0.xtc").write_bytes(aligned)
    embedded.run("invalidate", id_of(embedded, "junk"))

    said = embedded.refusal("export", "--project", 1, "--out", out)

    assert "clone0.xtc holds generation 1, which has been invalidated, but it has been changed" in said
    assert (out / "run0/clone0.xtc").read_bytes() == aligned
    shutil.move(out / "run0/clone0.xtc", tmp_path)
    embedded.export(out)
    assert xtc_frames(out / "run0/clone0.xtc")[2] == [50, 100]


def test_a_unit_that_fails_at_once_is_laid_at_the_door_of_the_result_before(server, inputs):
    server.add_project(inputs, clones=4, gens=2)
    junk, honest = Scripted(server, "junk"), Scripted(server, "honest")
    junk.finish(3)
    honest.finish()

    for clone in range(3):
        assert fail_at_once(honest) == (0, clone, 1)
        assert honest.finish() == [(0, clone, 0)]
        server.run("stop", "--project", 1, "--clone", clone)

    assert {name: host["state"] for name, host in server.hosts().items()} == {
        "junk": "resting",
        "honest": "active",
    }
    said = server.run("failures", "--project", 1).stdout
    assert (
        said.count(f"junk (host {id_of(server, 'junk')}): invalidated: the next generation failed at once")
        == 3
    )


def test_a_stranger_needs_a_second_word_and_the_doubt_goes_back_only_one_generation(server, inputs):
    server.add_project(inputs, gens=3)
    Scripted(server, "maker").finish(2)
    strangers = [Scripted(server, name) for name in "abc"]

    assert fail_at_once(strangers[0]) == (0, 0, 2) and server.status()["done"] == 2
    assert fail_at_once(strangers[1]) == (0, 0, 2) and server.status()["done"] == 1

    assert server.hosts()["maker"]["credit"] == 5000
    assert [fail_at_once(stranger) for stranger in strangers] == [(0, 0, 1)] * 3
    assert server.status() == {"waiting": 0, "running": 0, "done": 1, "failed": 1}


def test_a_failure_at_once_does_not_withdraw_the_runs_that_began_from_the_result_before(embedded, inputs):
    embedded.add_project(inputs, gens=2)
    honest = Scripted(embedded, "honest")
    honest.finish()
    place = ["--from-run=0", "--from-clone=0", "--from-gen=0"]
    embedded.run("add-runs", "--project=1", *place, "--priority=1")
    assert honest.finish(2, age=1) == [(1, 0, 0), (1, 0, 1)]

    for client in (honest, Scripted(embedded, "second")):
        assert fail_at_once(client) == (0, 0, 1)

    assert embedded.status()["done"] == 3 and not any(run["withdrawn"] for run in embedded.runs())
    embedded.wait_for_log("is suspect, but stays since runs have begun from it")


def test_a_lab_with_one_host_makes_a_bad_state_again_and_goes_on(embedded, inputs):
    embedded.add_project(inputs, gens=2, max_failures=1)
    only = Scripted(embedded)
    only.finish()

    fail_at_once(only)

    assert only.finish_all() == [(0, 0, 0), (0, 0, 1)]


@pytest.mark.parametrize("how", ["dump", "hand back unfolded"])
def test_a_host_that_only_gives_units_back_is_slowed_and_shown(server, tmp_path, how):
    server.add_project(write_runs(tmp_path / "in", "a"), clones=20)
    client = Scripted(server, "dumper")
    kept = client.download()
    # As a machine with many cards does when it is told to stop.
    for message, _ in [client.download() for _ in range(8)]:
        client.dump(message)

    given_back = 0
    while not client.refusal():
        client.take()
        client.dump(client.message) if how == "dump" else client.send("handed-back", step=0)
        given_back += 1

    assert (
        given_back == 4 and "given back 5 units in a row unfolded, so it gets its next in" in client.refusal()
    )
    assert (server.hosts()["dumper"]["state"], server.hosts()["dumper"]["dumps"]) == ("resting", 12)
    assert "5 units in a row given back unfolded; no work for" in server.run("status").stdout
    client.upload(kept[0], made_up.result(kept[1]))
    assert client.refusal() is None


def test_the_bonus_is_capped_and_the_client_is_told(embedded, inputs):
    embedded.add_project(inputs)
    client = Scripted(embedded)
    client.take()

    assert client.send()["credit"] == 1000 * client.message["assignment"]["data"]["max_bonus"] == 5000

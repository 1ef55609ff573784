"""Runs are added to a project that is running, and single runs and clones are steered."""

import json
import shutil

import pytest
from support import made_up
from support.scripted import Scripted, contents, write_runs
from support.server import BACKENDS, Server


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, request):
    with Server(tmp_path / "site", core, backend=request.param) as server:
        yield server.start()


@pytest.fixture
def embedded(tmp_path, core):
    with Server(tmp_path / "site", core) as server:
        yield server.start()


def steer(server, command, *options):
    return server.run(command, "--project", 1, *options).stdout


def progress(server):
    return {
        (run["run"], clone["clone"]): (clone["state"], clone["done"], clone["gens"])
        for run in server.runs()
        for clone in run["clones"]
    }


def test_added_runs_keep_their_names_and_metadata_through_status_and_export(server, tmp_path):
    metadata = {"lambda": 0.25, "ligand": '=é"\n<b>', "seeds": [2**63, None]}
    server.add_project(write_runs(tmp_path / "first", "apo"), clones=2)
    client = Scripted(server)
    client.finish()
    more = write_runs(tmp_path / "more", "holo10", "holo9")
    (more / "holo9/metadata.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(metadata, indent=1).encode())

    said = steer(server, "add-runs", more, "--clones", 1, "--gens", 2)

    assert "Added runs 1 to 2 to project 1, which now has 6 units" in said
    assert client.finish_all() == [(0, 1, 0), (1, 0, 0), (2, 0, 0), (1, 0, 1), (2, 0, 1)]
    assert [(run["name"], run["metadata"]) for run in server.runs()] == [
        ("apo", None),
        ("holo9", metadata),
        ("holo10", None),
    ]
    assert 'holo9 {"lambda":0.25' in steer(server, "status")
    server.export(tmp_path / "out")
    exported = json.loads((tmp_path / "out/run1/run.json").read_text())
    assert (exported["name"], exported["metadata"], exported["parent"]) == ("holo9", metadata, None)


def test_a_stopped_clone_finishes_the_unit_that_is_out_and_goes_on_when_resumed(server, tmp_path):
    server.add_project(write_runs(tmp_path / "in", "a", "b"), clones=2, gens=2)
    client = Scripted(server)
    assert client.take() == (0, 0, 0)

    steer(server, "stop", "--run", "a", "--clone", 0)
    steer(server, "stop", "--run", 1)
    steer(server, "extend", "--run", 1, "--clones", 3)

    assert client.send()["verdict"] == "accepted"
    assert client.finish_all() == [(0, 1, 0), (0, 1, 1)]
    assert progress(server) == {
        (0, 0): ("stopped", 1, 2),
        (0, 1): ("finished", 2, 2),
        **{(1, clone): ("stopped", 0, 2) for clone in range(3)},
    }
    assert server.status()["waiting"] == 0 and "(4 stopped)" in server.run("status").stdout
    steer(server, "resume", "--clone", 0)
    assert sorted(client.finish_all()) == [(0, 0, 1), (1, 0, 0), (1, 0, 1)]


def test_a_stopped_unit_that_is_late_or_dumped_does_not_go_out_again(server, inputs):
    server.add_project(inputs, clones=2)
    client = Scripted(server)
    client.take()
    client.take()
    steer(server, "stop", "--run", 0)

    client.dump(client.message)
    server.sql("UPDATE units SET reissue_at = 1 WHERE state = 'running'")

    assert "no work" in Scripted(server, "other").refusal()
    assert server.status() == {"waiting": 0, "running": 0, "done": 0, "failed": 0}


def test_a_priority_holds_for_every_generation(server, tmp_path):
    server.add_project(write_runs(tmp_path / "in", "a", "b", "c"), gens=2)
    steer(server, "prioritise", "--run", "c", "--priority", 5)
    steer(server, "prioritise", "--run", 0, "--priority=-1")
    steer(server, "add-runs", write_runs(tmp_path / "more", "d"), "--priority", 3)

    assert [run for run, _, _ in Scripted(server).finish_all()] == [2, 2, 3, 3, 1, 1, 0, 0]


def test_one_clone_is_extended_from_its_last_state(server, inputs):
    server.add_project(inputs, clones=2)
    client = Scripted(server)
    client.finish_all()

    assert "4 units" in steer(server, "extend", "--clone", 1, "--gens", 3)

    assert client.take() == (0, 1, 1)
    assert made_up.unit_files(client.unit)["state.xml.bz2"] == made_up.packed_state(step=100)
    client.send()
    assert "5 units" in steer(server, "extend", "--gens", 2)
    assert sorted(client.finish_all()) == [(0, 0, 1), (0, 1, 2)]


def test_export_takes_chosen_runs_and_clones_and_adds_the_others_later(embedded, tmp_path):
    embedded.add_project(write_runs(tmp_path / "in", "a", "b", "c"), clones=3)
    Scripted(embedded).finish_all()
    out = tmp_path / "out"

    embedded.export(out, 1, "--run", "a, 2", "--clone", "1-2")

    chosen = [f"run{run}/clone{clone}.xtc" for run in (0, 2) for clone in (1, 2)]
    assert sorted(name for name in contents(out) if name.endswith(".xtc")) == chosen
    embedded.export(out)
    embedded.export(tmp_path / "all")
    assert contents(out) == contents(tmp_path / "all")


def test_bad_steering_names_its_cause_and_changes_nothing(embedded, tmp_path):
    embedded.add_project(write_runs(tmp_path / "in", "a", "b"), clones=2, gens=2)
    steer(embedded, "extend", "--run", 1, "--clone", 1, "--gens", 9)
    broken, garbled = write_runs(tmp_path / "broken", "x", "y"), write_runs(tmp_path / "garbled", "z")
    (broken / "y/state.xml").unlink()
    (garbled / "z/metadata.json").write_text("{'a': 1}")
    seeded = write_runs(tmp_path / "seeded", "z")
    (seeded / "z/metadata.json").write_text(f'{{"atoms": 6.02e23, "seed": {2**64}}}')
    before = embedded.runs(), embedded.stored("inputs/")

    for words, cause in [
        (["stop"], "use pleat-server pause"),
        (["stop", "--run="], "--run needs a value"),
        (["stop", "--run", "0,2"], "has no run '2'. Give names, or numbers from 0 to 1"),
        (["stop", "--run", "a,c"], "has no run 'c'"),
        (["stop", "--clone", "0-2"], "there is no clone 2"),
        (["stop", "--clone", "1-0"], "--clone must be numbers from 0 and ranges"),
        (["extend", "--clone", 1, "--gens", 5], "clone 1 of run 1 has 9 generations, and cannot shrink"),
        (["extend", "--run", 0, "--clones", 1], "run 0 has 2 clones"),
        (["extend", "--clone", 0, "--clones", 3], "leave out --clone"),
        (["prioritise", "--run", 0, "--priority", "high"], "--priority must be a whole number"),
        (["add-runs", broken], "y has no state.xml"),
        (["add-runs", garbled], "metadata.json is not valid JSON"),
        (["add-runs", seeded], "does not fit in 64 bits, and would be rounded. Put it in quotes"),
        (["add-runs", "--from-run", 0], "give either INPUTS, or"),
        (
            ["add-runs", "--from-run=0", "--from-clone=0", "--from-frame=3"],
            "gen 1), which would have frame 3,",
        ),
    ]:
        assert cause in embedded.refusal(words[0], "--project", 1, *words[1:])

    assert (embedded.runs(), embedded.stored("inputs/")) == before
    steer(embedded, "retire")
    assert "retired" in embedded.refusal("add-runs", "--project", 1, broken / "x")


def test_steering_and_tokens_survive_a_backup(server, tmp_path):
    server.add_project(write_runs(tmp_path / "in", "a", "b"), clones=2)
    steer(server, "stop", "--run", "b", "--clone", 1)
    steer(server, "prioritise", "--run", "b", "--priority", 1)
    server.add_token("Ada")
    runs = server.runs()
    server.run("backup", "--out", tmp_path / "backup")
    server.kill()
    shutil.rmtree(server.folder)

    server.run("restore", "--from", tmp_path / "backup", "--keep-secrets")

    assert server.runs() == runs and "read-write  Ada" in server.run("tokens").stdout
    assert Scripted(server.start()).finish_all() == [(1, 0, 0), (0, 0, 0), (0, 1, 0)]

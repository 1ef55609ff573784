"""What the released version stored opens in today's programs, and its work goes on."""

import json
import shutil

import pytest
from support.server import Server

from releases import fixtures, springs, versions
from releases.versions import released, today


@pytest.mark.parametrize("core_of", [today, released])
def test_a_lab_and_its_volunteer_upgrade_in_the_middle_of_a_project(tmp_path, stack, core_of):
    stored, steps = tmp_path / "stored", fixtures.checkpoint_steps()
    export = fixtures.unpack("export", stored)
    first_frames = (export / "run0/clone0.xtc").read_bytes()
    config = (fixtures.unpack("client", tmp_path) / "config.xml").read_bytes()

    lab = fixtures.Lab(
        stack, tmp_path, today(), core_of().core, fixtures.unpack("server", stored), later_s=3600
    )
    assert lab.server.status() == {"waiting": 2, "running": 1, "done": 3, "failed": 0}

    ada = lab.daemon("client", own_key=True).start()
    ada.wait_for_slot(lambda slot: slot["status"] == "PAUSED")
    (unit,) = ada.status()["units"]
    assert (unit["run"], unit["gen"], unit["checkpoint_step"]) == (0, 1, steps["paused"])
    assert [ada.ctl("get", name).stdout.strip() for name in ("user", "team", "checkpoint")] == [
        "Ada",
        "7",
        "7",
    ]

    ada.ctl("unpause")
    ada.wait_for_log("Cleaning up", count=3)

    history = json.loads(ada.ctl("history", "--json").stdout)["units"]
    assert sorted((past["run"], past["gen"]) for past in history) == [
        (r, g) for r in range(3) for g in range(2)
    ]
    assert all(past["outcome"] == "credited" and past["credit"] >= fixtures.CREDIT for past in history)
    assert all(f":Completed {step} out of" in ada.log() for step in steps.values())
    assert ada.log().count(":Completed 0 out of") == 1
    assert (ada.folder / "config.xml").read_bytes() == config

    lab.server.export(export)
    assert (export / "run0/clone0.xtc").read_bytes().startswith(first_frames)
    for run in range(fixtures.RUNS):
        springs.assert_exported(export, run, fixtures.GENS)
    legs = springs.rows(export / "run1/clone0/legs.csv")
    assert [(leg["user"], int(leg["last_step"])) for leg in legs] == [
        ("Bob", springs.STEPS + steps["handed_back"]),
        ("Ada", 2 * springs.STEPS),
    ]


def test_a_released_clients_unit_goes_back_to_its_lab_after_another_is_joined(tmp_path, stack):
    fixtures.unpack("client", tmp_path)
    template = fixtures.unpack("server", tmp_path / "stored")
    lab = fixtures.Lab(stack, tmp_path, today(), today().core, template, later_s=3600)
    ada = lab.daemon("client", own_key=True).start()
    ada.wait_for_slot(lambda slot: slot["status"] == "PAUSED")
    ada.stop()

    shutil.copy(stack.enter_context(Server(tmp_path / "other")).root, ada.folder / "root.pem")
    ada.start().status()
    ada.ctl("unpause")
    ada.wait_for_log("Final credit estimate")

    assert lab.server.status()["done"] == 4


def test_so_it_does_if_the_other_was_joined_before_this_version_first_ran(tmp_path, stack):
    fixtures.unpack("client", tmp_path)
    template = fixtures.unpack("server", tmp_path / "stored")
    lab = fixtures.Lab(stack, tmp_path, today(), today().core, template, later_s=3600)
    ada, other = lab.daemon("client", own_key=True), stack.enter_context(Server(tmp_path / "other")).start()
    released().run(
        "pleatctl",
        "join",
        other.url,
        "--fingerprint",
        other.fingerprint,
        "--config",
        ada.folder / "config.xml",
        cwd=ada.folder,
    )

    ada.start().wait_for_slot(lambda slot: slot["status"] == "PAUSED")
    assert [(each["url"], each["units"]) for each in ada.status()["labs"]] == [(other.url, 0)]
    ada.ctl("unpause")
    ada.wait_for_log("Final credit estimate")

    assert lab.server.status()["done"] == 4


def test_a_released_clients_folder_becomes_the_main_lab_of_two_and_can_leave_it(tmp_path, stack):
    fixtures.unpack("client", tmp_path)
    template = fixtures.unpack("server", tmp_path / "stored")
    lab = fixtures.Lab(stack, tmp_path, today(), today().core, template, later_s=3600)
    ada = lab.daemon("client", own_key=True)
    ada.ctl("join", stack.enter_context(Server(tmp_path / "other")).start().link, "--name", "other")
    main, other = ada.start().status()["labs"]
    assert (main["units"], main["user"], other["units"]) == (1, "Ada", 0)

    ada.ctl("leave", main["name"])
    ada.ctl("unpause")
    ada.wait_for_log(f"Left {main['name']}")

    assert lab.server.status()["done"] == 4
    assert [left["name"] for left in ada.status()["labs"]] == ["other"]


def test_the_hosts_of_stored_results_are_known_and_can_be_invalidated(tmp_path, stack):
    export = fixtures.unpack("export", tmp_path)
    server = stack.enter_context(
        versions.Server(today(), tmp_path / "lab", fixtures.unpack("server", tmp_path))
    )
    ada, bob = (server.hosts()[name] for name in ("Ada", "Bob"))
    assert (ada["results"], bob["results"]) == (3, 0)

    assert "Clones that go back: 1." in server.run("invalidate", bob["id"]).stdout
    assert f"3 results with {ada['credit']} points" in server.run("invalidate", ada["id"]).stdout

    assert server.status() == {"waiting": 3, "running": 0, "done": 0, "failed": 0}
    assert server.hosts()["Ada"]["credit"] == 0
    assert server.export(export).stdout.count("cut off generations 0 to 0") == 3
    assert not list(export.rglob("*.xtc"))

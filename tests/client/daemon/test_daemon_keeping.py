"""What pleatd must never delete or forget: other people's files, results, progress and pauses."""

import json

import pytest
from support.paths import BUILD
from support.projects import add_water
from support.script_core import ECHO, script_core
from support.server import Server
from support.v8_server import MockServer, flip
from support.waiting import wait_until

ID, DIGITS = "x" * 43, "0123456789abcdef"


@pytest.fixture
def mock(tmp_path, stack):
    return stack.enter_context(MockServer(tmp_path / "mock", script_core()))


@pytest.fixture
def holding(mock, make_daemon):
    """A stopped daemon with a result that the server would now take."""
    mock.errors = {"upload": 502}
    daemon = make_daemon(mock, max_units=1)
    daemon.start().wait_for_unit(lambda unit: unit["phase"] == "sending" and unit["reason"])
    daemon.stop()
    mock.errors = {}
    return daemon


def only(daemon, pattern):
    (path,) = daemon.folder.glob(pattern)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_users_own_files_are_left_alone_whatever_they_are_called(mock, make_daemon):
    mock.core = script_core(f"echo log >logfile_01.txt; {ECHO.replace('100', '114')}")
    daemon = make_daemon(mock)
    names = [
        f"work/{ID}/thesis",
        f"work/{ID}.part",
        f"work/{ID}.spent",
        f"work/{'y' * 43}.ticket",
        "scratch/a",
    ]
    names += [f"cache/fit-{DIGITS}.npz", f"cache/fit-{DIGITS}/a", f"cores/fit-{DIGITS}.part"]
    names += [f"cores/fit-{DIGITS}/verified.txt", f"cores/fit-{DIGITS}.pending"]
    names += [f"failed/20200101-0000{second:02}-{ID}/logfile_01.txt" for second in range(20)]
    for name in names:
        (daemon.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (daemon.folder / name).write_text("mine")
    theirs = contents(daemon.folder)

    daemon.start().wait_for_log("The unit's log is kept")

    assert daemon.stop() == 0 and theirs.items() <= contents(daemon.folder).items()


def test_a_core_that_never_arrived_and_an_old_kernel_cache_are_still_removed(mock, make_daemon):
    daemon = make_daemon(mock)
    daemon.fold()
    old_cache = only(daemon, "cache/*")
    mock.core, mock.units, mock.tamper = script_core(files={"second": b""}), 2, {"escape"}
    daemon.start().wait_for_reason("escapes")
    daemon.stop()
    assert only(daemon, "cores/*.part")

    mock.tamper = set()
    daemon.fold()

    assert only(daemon, "cores/*").name == only(daemon, "cache/*").name != old_cache.name


def test_a_removal_that_was_cut_short_is_finished_without_the_database(holding, mock):
    ticket = only(holding, "work/*.ticket")
    ticket.with_suffix(".spare").unlink()
    ticket.rename(ticket.with_suffix(".spent"))
    (holding.folder / "pleat.db").unlink()

    assert holding.start().status()["units"] == []

    assert list((holding.folder / "work").iterdir()) == []


@pytest.mark.parametrize(
    "damage",
    [flip, lambda text: text.replace(b'"format":1', b'"format":3', 1), lambda text: text[:100], None],
    ids=["bit", "bit of the format", "cut", "deleted"],
)
def test_a_result_is_delivered_though_its_ticket_is_damaged(holding, mock, damage):
    ticket = only(holding, "work/*.ticket")
    ticket.write_bytes(damage(ticket.read_bytes())) if damage else ticket.unlink()

    holding.fold()

    assert [upload.status for upload in mock.uploads] == ["ok"] and "its spare is used" in holding.log()
    assert list((holding.folder / "work").iterdir()) == []


def test_a_ticket_without_a_spare_gets_one_and_with_no_sound_copy_the_result_is_kept(holding, mock):
    ticket, spare = only(holding, "work/*.ticket"), only(holding, "work/*.spare")
    sound = ticket.read_bytes()
    spare.unlink()
    mock.errors = {"upload": 502}
    holding.start().status()
    holding.stop()
    assert spare.read_bytes() == sound
    mock.errors = {}
    for copy in (ticket, spare):
        copy.write_bytes(flip(sound))
    before = contents(holding.folder / "work")

    assert f"its files are kept: {ticket}" in str(holding.start().status()["problems"])

    assert holding.stop() == 0 and contents(holding.folder / "work") == before
    ticket.write_bytes(sound)
    holding.fold()
    assert [upload.status for upload in mock.uploads] == ["ok"]


def test_a_newer_versions_ticket_stops_the_daemon_whatever_its_checksum(holding):
    ticket = only(holding, "work/*.ticket")
    ticket.write_text(json.dumps(json.loads(ticket.read_text()) | {"format": 2, "sha256": None}))
    before = contents(holding.folder / "work")

    assert holding.start().wait() == 1

    assert "was written by a newer Pleat" in holding.log() and contents(holding.folder / "work") == before


def test_a_hand_back_that_cannot_run_its_core_confined_keeps_the_progress(lab, make_daemon):
    add_water(lab, 60_000)
    daemon = make_daemon(lab)
    daemon.start().wait_for_step()
    daemon.stop()
    before = contents(daemon.folder / "work")
    # The record of its checkpoint goes with it.
    (daemon.folder / "pleat.db").unlink()
    daemon.wrapper = [BUILD / "tests/support/without_landlock"]
    daemon.start().wait_for_reason("sandbox is required")

    daemon.ctl("hand-back", 0)

    daemon.wait_for_log("Keeping the unit, since it cannot be handed back: a sandbox is required")
    assert daemon.log().count("Started FahCore") == 1 and contents(daemon.folder / "work") == before


def test_a_job_that_ends_keeps_a_unit_whose_core_is_not_pleats(tmp_path, stack, make_daemon):
    waits = "trap 'exit 102' INT; echo waiting >>logfile_01.txt; while :; do sleep 0.1; done"
    (tmp_path / "mock-core-1.0.0.tar").write_bytes(script_core(waits, compression=""))
    lab = stack.enter_context(Server(tmp_path / "server")).start()
    lab.publish(tmp_path / "mock-core-1.0.0.tar")
    add_water(lab)
    daemon = make_daemon(lab, hand_back_on_exit=True).start()
    daemon.wait_for_log(":0x50:waiting")

    assert daemon.stop() == 7

    assert only(daemon, "work/*/logfile_01.txt") and lab.status()["running"] == 1


@pytest.mark.parametrize("damaged", [["pleat.db"], ["pleat.db", "pleat.db.slots"]])
def test_a_pause_outlasts_a_damaged_database(mock, make_daemon, damaged):
    daemon = make_daemon()
    daemon.start().wait_for_reason("no lab")
    daemon.ctl("pause")
    daemon.stop()
    for name in damaged:
        (daemon.folder / name).write_bytes(b"rubbish" * 1000)

    daemon.start(assignment_servers=mock.url, trust_root=mock.root).wait_for_reason("paused by user")

    assert mock.steps == []
    assert ("may have held a pause" in str(daemon.status()["problems"])) == (len(damaged) == 2)
    daemon.ctl("unpause")
    assert wait_until(lambda: mock.uploads) and daemon.status()["problems"] == []


def test_a_slot_that_is_added_as_paused_is_paused_after_an_unpause(make_daemon):
    daemon = make_daemon()
    config = daemon.folder / "config.xml"
    config.write_text("<config><slot id='0' type='CPU'/></config>")
    daemon.start().wait_for_reason("no lab")
    daemon.ctl("unpause")

    config.write_text("<config><slot id='0' type='CPU'/><slot id='1' type='CPU'><paused/></slot></config>")

    daemon.wait_for_reason("paused by", slot=1)

"""The real core under the real daemon, for a real pleat-server on Linux."""

import bz2
import random
import tarfile
import time

import pytest
from support import systems
from support.daemon import session_folder
from support.projects import add_water, assert_whole
from support.waiting import wait_until
from support.wine import built

CORE = "FahCore_50.exe"


@pytest.fixture(scope="module")
def windows_core():
    """Without its compression, which would cost seconds in every test."""
    archive = built("cores/*-win64.tar.bz2")
    path = session_folder() / archive.stem
    path.write_bytes(bz2.decompress(archive.read_bytes()))
    return path


@pytest.fixture
def lab(windows_core, lab):
    lab.publish(windows_core)
    return lab


def test_it_is_installed_folds_three_generations_and_is_upgraded_in_mid_unit(installation, lab):
    add_water(lab, 1000, gens=3)
    assert installation.install(f"/LAB={lab.link}") == 0
    wait_until(lambda: "Completed 200 out of" in installation.log(), "the first steps")

    assert installation.install() == 0

    wait_until(lambda: lab.status()["done"] == 3, "three generations", patience=600)
    assert_whole(lab, 1000, gens=3)
    log = installation.log()
    assert log.count("Received Unit") == 3 and log.count(":Clean exit") == 1
    assert log.count("Completed 0 out of") == 3 and log.count("  Using CPU") == 4


def test_three_generations_fold_on_opencl(lab, make_windows_daemon):
    lab.add_project(
        systems.write_unit(lab.folder / "droplet", *systems.KINDS["langevin"](), steps=50), gens=3
    )
    daemon = make_windows_daemon(lab, gpu=True, opencl_cpu_devices=True)

    assert daemon.start(max_units=3, exit_when_done=True).wait(600) == 0

    assert daemon.log().count(":0x50:  Using OpenCL") == 3
    assert_whole(lab, gens=3)


def test_random_kills_of_daemon_and_core_lose_nothing(wine, lab, make_windows_daemon):
    add_water(lab, 500, gens=3, clones=2)
    chance = random.Random(1)
    daemon = make_windows_daemon(lab).start()
    kills = {"daemon": 0, "core": 0}

    while min(kills.values()) < 8 and lab.status()["done"] < 6:
        daemon.ctl("unpause", check=False)
        time.sleep(chance.uniform(0, 4))
        if chance.random() < 0.5:
            daemon.kill()
            wait_until(lambda: not wine.pids(CORE), "the orphans to die")
            daemon.start()
            kills["daemon"] += 1
        else:
            kills["core"] += wine.kill(CORE)
    print("kills:", kills, "units done by then:", lab.status()["done"])

    wait_until(lambda: daemon.ctl("unpause", check=False) and lab.status()["done"] == 6, patience=600)
    wait_until(lambda: not daemon.status()["units"])
    assert_whole(lab, 500, gens=3, clones=2)
    assert all(kills.values())
    assert "error:FAULTY" not in daemon.log() and "error:DUMPED" not in daemon.log()
    assert daemon.log().count("Received Unit") <= 6


def test_a_core_that_is_ended_from_the_task_manager_is_no_fault_of_the_unit(wine, lab, make_windows_daemon):
    add_water(lab, 3000)
    daemon = make_windows_daemon(lab, max_unit_errors=1).start()

    for launch in (1, 2):
        daemon.wait_for_log("  Using CPU", count=launch)
        wine.run("taskkill", "/f", "/im", CORE)

    wait_until(lambda: daemon.ctl("unpause") and lab.status()["done"] == 1, "the unit", patience=600)
    assert_whole(lab, 3000)


def test_a_monitor_that_holds_the_progress_file_does_not_stop_the_core(wine, lab, make_windows_daemon):
    add_water(lab, 3000)
    daemon = make_windows_daemon(lab, max_units=1, exit_when_done=True)
    daemon.start().wait_for_step(100)

    with wine.holding(next(daemon.folder.glob("work/*/wuinfo_01.dat"))):
        daemon.wait_for_log("FahCore returned: FINISHED_UNIT")

    assert daemon.wait() == 0
    assert daemon.log().count("Started FahCore") == 1
    assert_whole(lab, 3000)


def test_a_second_labs_core_is_unpacked_within_windows_limit_on_paths(windows_core):
    user = "u" * 32
    draft = (
        rf"C:\Users\{user}\AppData\Local\Pleat\labs\{'0' * 64}\cores\{windows_core.stem}-{'0' * 16}.tmp\new"
    )

    with tarfile.open(windows_core) as archive:
        assert max(len(f"{draft}/{name}") for name in archive.getnames()) < 260


@pytest.mark.parametrize("first", ["Linux", "Windows"])
def test_a_unit_that_one_system_hands_back_finishes_on_the_other(
    lab, make_daemon, make_windows_daemon, first
):
    add_water(lab, 3000)
    giver, taker = [make_daemon(lab), make_windows_daemon(lab)][:: 1 if first == "Linux" else -1]
    unit = giver.start().wait_for_step(100)

    giver.ctl("pause")
    giver.ctl("hand-back", unit["id"])

    wait_until(lambda: not giver.status()["units"])
    taker.fold()
    assert unit["step"] <= taker.first_steps()[0] < 3000
    assert_whole(lab, 3000)

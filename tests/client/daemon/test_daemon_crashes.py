"""Kills, power cuts, damaged files, full disks and jumping clocks, with the real programs."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.daemon import is_alive
from support.paths import FAKETIME, is_sanitized
from support.projects import add_water, assert_whole
from support.waiting import wait_until

KILLS = int(os.environ.get("PLEAT_KILLS", 20))
# Several seconds of steps, so that a test can act in mid-unit.
LONG = 6000
OFTEN = {"checkpointFreq": -5}


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def cores_of(daemon):
    children = Path(f"/proc/{daemon.process.pid}/task/{daemon.process.pid}/children")
    return [int(pid) for pid in children.read_text().split()] if children.exists() else [daemon.core_pid()]


def finish_with_result_waiting(lab, daemon):
    """Leaves the daemon stopped, holding a result that it has tried to send, and the server up again."""
    daemon.start().wait_for_log(":Starting\n")
    lab.kill()
    daemon.wait_for_unit(lambda unit: unit["phase"] == "sending" and unit["reason"])
    daemon.kill()
    lab.start()


def mount(stack, *arguments):
    Path(arguments[-1]).mkdir(exist_ok=True)
    if subprocess.run(["mount", *arguments], capture_output=True).returncode != 0:
        pytest.skip("needs the right to mount a file system")
    stack.callback(subprocess.run, ["umount", "--lazy", arguments[-1]], capture_output=True)


def test_random_kills_of_daemon_core_and_server_lose_nothing(lab, make_daemon):
    gens = max(2, KILLS // 5)
    add_water(lab, 200, gens=gens, clones=2)
    chance = random.Random(KILLS)
    daemon = make_daemon(lab).start()
    kills = {"daemon": 0, "core": 0, "server": 0}

    while sum(kills.values()) < (KILLS if all(kills.values()) else 3 * KILLS):
        # A fast machine would run out of work, and leave only an idle daemon to kill.
        if lab.status()["done"] >= 2 * (gens - 1):
            gens += 2
            lab.run("extend", "--project", 1, "--gens", gens)
        # Most of the time goes on stepping, so half of the kills are aimed just after a change of state.
        length = len(daemon.log())
        daemon.ctl("unpause", check=False)
        if chance.random() < 0.5:
            wait_until(lambda length=length: len(daemon.log()) > length)
            time.sleep(chance.uniform(0, 0.1))
        else:
            time.sleep(chance.uniform(0, 1.5))
        victim, cores = chance.choice(list(kills)), [pid for pid in cores_of(daemon) if pid and is_alive(pid)]
        if victim == "daemon":
            daemon.kill()
            wait_until(lambda cores=cores: not any(map(is_alive, cores)), "the orphans to die")
            daemon.start()
        elif victim == "server":
            lab.restart()
        elif cores:
            with contextlib.suppress(ProcessLookupError):
                os.kill(cores[0], signal.SIGKILL)
        else:
            continue
        kills[victim] += 1
    print("kills:", kills, "units done by then:", lab.status()["done"])
    wait_until(
        lambda: daemon.ctl("unpause", check=False) and lab.status()["done"] == 2 * gens, patience=KILLS * 15
    )

    wait_until(lambda: not daemon.status()["units"])
    assert_whole(lab, 200, gens=gens, clones=2)
    assert all(kills.values())
    assert "error:FAULTY" not in daemon.log() and "error:DUMPED" not in daemon.log()
    assert daemon.log().count("Received Unit") <= 2 * gens


@pytest.mark.parametrize("moment", ["stepping", "result waiting"])
def test_a_power_cut_costs_only_the_steps_since_the_last_checkpoint(
    tmp_path, stack, lab, make_daemon, moment
):
    steps = LONG if moment == "stepping" else 200
    add_water(lab, steps, core=OFTEN)
    image = tmp_path / "disk.img"
    subprocess.run(
        [
            "mkfs.ext4",
            "-q",
            "-E",
            "lazy_itable_init=0,lazy_journal_init=0",
            image,
            "512M" if is_sanitized() else "256M",
        ],
        check=True,
    )
    # With these options only what a program syncs reaches the image, which is then what a power cut leaves.
    mount(stack, "-o", "loop,commit=600,data=writeback,noauto_da_alloc", image, tmp_path / "before")
    daemon = make_daemon(lab, "before")
    os.sync()
    if moment == "stepping":
        safe = daemon.start().wait_for_unit(lambda unit: unit["checkpoint_step"] >= steps // 4)[
            "checkpoint_step"
        ]
        daemon.kill()
        wait_until(lambda: not is_alive(daemon.core_pid()))
    else:
        finish_with_result_waiting(lab, daemon)
    shutil.copy(image, tmp_path / "cut.img")
    mount(stack, "-o", "loop", tmp_path / "cut.img", tmp_path / "after")

    survivor = make_daemon(lab, "after")
    survivor.fold()

    assert survivor.first_steps()[0] >= safe if moment == "stepping" else survivor.first_steps() == []
    assert "Downloading" not in survivor.log()
    assert_whole(lab, steps)


def test_a_damaged_database_is_set_aside_and_the_unit_goes_on(lab, make_daemon):
    add_water(lab, LONG)
    daemon = make_daemon(lab).start()
    reached = daemon.wait_for_step()["step"]
    daemon.stop()
    (daemon.folder / "pleat.db").write_bytes(b"rubbish" * 1000)

    daemon.fold()

    assert "The database is damaged" in daemon.log() and (daemon.folder / "pleat.db.damaged").exists()
    assert daemon.first_steps()[1] >= reached
    assert_whole(lab, LONG)


def test_a_result_survives_the_loss_of_the_database_and_the_cores(lab, make_daemon):
    add_water(lab, 200)
    daemon = make_daemon(lab)
    finish_with_result_waiting(lab, daemon)
    (daemon.folder / "pleat.db").unlink()
    shutil.rmtree(daemon.folder / "cores")

    daemon.fold()

    assert len(daemon.first_steps()) == 1
    assert_whole(lab, 200)


def test_a_result_that_the_daemon_never_saw_is_sent_even_while_paused(lab, make_daemon):
    add_water(lab, LONG)
    daemon = make_daemon(lab).start()
    daemon.wait_for_step()
    daemon.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not is_alive(daemon.core_pid()))
    daemon.kill()

    daemon.fold(pause_on_start=True)

    assert daemon.log().count("Started FahCore") == 1
    assert_whole(lab, LONG)


def test_a_unit_that_keeps_crashing_the_core_goes_back_as_failed(lab, make_daemon):
    add_water(lab, LONG, max_failures=1)
    daemon = make_daemon(lab).start(max_unit_errors=1)
    daemon.wait_for_step()

    os.kill(daemon.core_pid(), signal.SIGSEGV)

    daemon.wait_for_log("The unit's log is kept")
    assert lab.status()["failed"] == 1


def test_a_result_that_rots_on_disk_is_written_again(lab, make_daemon):
    add_water(lab, 200)
    daemon = make_daemon(lab)
    finish_with_result_waiting(lab, daemon)
    flip_a_byte(next(daemon.folder.glob("work/*/wuresults_01.dat")))

    daemon.fold()

    assert "has changed on disk" in daemon.log() and daemon.first_steps().count(0) == 1
    assert_whole(lab, 200)


def test_a_core_or_unit_that_changes_on_disk_is_fetched_again_and_not_run(lab, make_daemon):
    add_water(lab, LONG)
    daemon = make_daemon(lab).start(max_units=1, exit_when_done=True)
    reached = daemon.wait_for_step()["step"]
    os.kill(daemon.core_pid(), signal.SIGSTOP)
    library = next(daemon.folder.glob("cores/*/core/**/libOpenMMOpenCL.so"))
    library.unlink()
    library.write_bytes(b"something else")
    flip_a_byte(next(daemon.folder.glob("work/*/wudata_01.dat")))

    os.kill(daemon.core_pid(), signal.SIGINT)
    os.kill(daemon.core_pid(), signal.SIGCONT)

    assert daemon.wait() == 0
    assert daemon.log().count("Installed the core") == daemon.log().count("Download complete") == 2
    assert daemon.log().count("Started FahCore") == 2 and daemon.first_steps()[1] >= reached
    assert_whole(lab, LONG)


def test_a_real_core_that_hangs_is_restarted_from_its_checkpoint(lab, make_daemon):
    add_water(lab, LONG, core=OFTEN)
    daemon = make_daemon(lab).start(max_units=1, exit_when_done=True, stall_timeout=8, max_shutdown_wait=1)
    safe = daemon.wait_for_unit(lambda unit: unit["checkpoint_step"] > 0)["checkpoint_step"]

    os.kill(daemon.core_pid(), signal.SIGSTOP)

    assert daemon.wait() == 0
    assert "the core made no progress while stepping" in daemon.log() and daemon.first_steps()[1] >= safe
    assert_whole(lab, LONG)


def test_a_full_disk_pauses_with_the_reason_and_folding_resumes_by_itself(tmp_path, stack, lab, make_daemon):
    add_water(lab, LONG, core=OFTEN)
    mount(stack, "-t", "tmpfs", "-o", "size=256m", "tmpfs", tmp_path / "client")
    daemon = make_daemon(lab).start(min_free_disk=300)
    assert "min-free-disk" in daemon.wait_for_reason("the disk is too full")["remedy"]
    assert lab.status()["running"] == 0
    daemon.stop()
    safe = daemon.start(min_free_disk=1).wait_for_unit(lambda unit: unit["checkpoint_step"] > 0)[
        "checkpoint_step"
    ]

    def is_stopped_by_the_disk():
        with contextlib.suppress(OSError), (daemon.folder / "ballast").open("ab", buffering=0) as ballast:
            while ballast.write(bytes(1 << 20)):
                pass
        return any("the disk is full" in slot["reason"] for slot in daemon.status()["slots"])

    wait_until(is_stopped_by_the_disk)
    daemon.kill()
    daemon.start(max_units=1, exit_when_done=True)
    wait_until(is_stopped_by_the_disk)
    (daemon.folder / "ballast").unlink()

    assert daemon.wait() == 0
    assert daemon.first_steps()[-1] >= safe
    assert_whole(lab, LONG)


@pytest.mark.skipif(FAKETIME is None, reason="libfaketime is not installed")
def test_a_clock_that_jumps_a_year_each_way_costs_nothing(tmp_path, lab, make_daemon):
    add_water(lab, LONG)
    offset = tmp_path / "offset"
    offset.write_text("+0\n")
    clock = {"LD_PRELOAD": FAKETIME, "FAKETIME_TIMESTAMP_FILE": offset, "FAKETIME_NO_CACHE": 1}
    daemon = make_daemon(lab, env=clock | {"FAKETIME_DONT_FAKE_MONOTONIC": 1, "NO_FAKE_STAT": 1})
    daemon.start(max_units=1, exit_when_done=True).wait_for_step()

    for jumps, years in enumerate(["+1y", "-1y"], 1):
        (tmp_path / "draft").write_text(f"{years}\n")
        (tmp_path / "draft").replace(offset)
        daemon.wait_for_log("its clock jumped", jumps)

    assert daemon.wait() == 0
    assert daemon.first_steps() == [0]
    assert_whole(lab, LONG)

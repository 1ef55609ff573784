"""Several units on one GPU: the real programs, with stand-ins for the card and for MPS."""

import os
import re
import signal
from pathlib import Path

import pytest
from support import core, systems
from support.daemon import is_alive, session_folder
from support.drivers import Machine, nvidia
from support.paths import SOURCE
from support.projects import assert_whole
from support.server import Server
from support.waiting import wait_until

STEPS = 1000


@pytest.fixture(scope="module")
def archive():
    return core.pack(core.stand_in_core(session_folder() / "sharing"))


class Rig:
    def __init__(self, folder, lab, make_daemon):
        self.lab, self.machine, self.journal = lab, Machine(folder / "machine"), folder / "mps.txt"
        self.machine.add(nvidia())
        self.machine.cuda([nvidia()])
        self.journal.touch()
        self.daemon = make_daemon(
            lab,
            machine=self.machine,
            env={"MPS_JOURNAL": self.journal},
            mps_control=SOURCE / "tests/support/mps_control",
            units_per_gpu=3,
            exit_when_done=True,
        )

    def start(self, units=3, share_gpu=True, **faults):
        core.set_faults(self.machine, "CUDA", **({"only_atoms": 24} | faults))
        inputs = systems.write_unit(
            self.lab.folder / "in", *systems.KINDS["langevin"](), STEPS, checkpointFreq=-10
        )
        self.lab.add_project(inputs, clones=units, **({"share_gpu": True} if share_gpu else {}))
        return self.daemon.start(max_units=units)

    def wait_for_all(self, count=3):
        def stepping():
            return [unit for unit in self.daemon.status()["units"] if unit["activity"] == "stepping"]

        wait_until(lambda: len(stepping()) == count, f"{count} units at once")
        return [pid for pid in map(int, re.findall(r"on PID (\d+)", self.daemon.log())) if is_alive(pid)]

    def heal(self):
        """Cores that start from now on run at full speed."""
        core.set_faults(self.machine, "CUDA")
        self.daemon.ctl("pause")
        self.daemon.wait_for_slot(lambda slot: slot["status"] == "PAUSED")
        self.daemon.ctl("unpause")

    def commands(self):
        return [line.split()[0] for line in self.journal.read_text().splitlines()]


@pytest.fixture
def rig(tmp_path, stack, archive, make_daemon):
    return Rig(tmp_path, stack.enter_context(Server(tmp_path / "server", archive)).start(), make_daemon)


def test_units_fold_side_by_side_under_a_private_mps_that_lives_only_while_they_do(rig):
    daemon = rig.start(step_ms=100)
    rig.wait_for_all()
    assert daemon.ctl("status").stdout.count("stepping") == 3
    _, sockets, card = rig.journal.read_text().splitlines()[0].split()
    assert card == f"GPU-{nvidia().uuid}"
    assert Path(sockets).parent.stat().st_mode & 0o777 == 0o700
    environment = Path(f"/proc/{daemon.core_pid()}/environ").read_text().split("\0")
    assert {"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=67", f"CUDA_MPS_PIPE_DIRECTORY={sockets}"} <= set(environment)

    rig.heal()

    wait_until(lambda: not Path(sockets).exists(), "the end of the first MPS")
    assert daemon.wait() == 0
    assert rig.commands().count("start") == rig.commands().count("quit") >= 2
    assert_whole(rig.lab, STEPS, clones=3)
    assert len(set(re.findall(r"(WU\d+):FS00:0x50:Completed 1000 out of", daemon.log()))) == 3


def test_a_project_that_has_not_opted_in_never_shares(rig):
    assert rig.start(units=2, share_gpu=False).wait() == 0
    assert rig.commands() == [] and "-shared" not in rig.daemon.log()


@pytest.mark.parametrize("fault", ["missing", "broken"])
def test_without_mps_units_fold_one_at_a_time_and_the_log_says_why(rig, fault):
    if fault == "missing":
        rig.daemon.options["mps_control"] = "no-such-mps"
    rig.daemon.env["MPS_BROKEN"] = "no server for this card"
    assert rig.start(units=2).wait() == 0
    cause = "no-such-mps is not installed" if fault == "missing" else "the core did not connect to MPS"
    assert rig.daemon.log().count(f"WARNING:FS00:the GPU is not shared: {cause}") == 1
    assert ("MPS says: no server for this card" in rig.daemon.log()) == (fault == "broken")
    assert_whole(rig.lab, STEPS, clones=2)


def test_a_fault_that_reaches_every_core_costs_no_unit_anything(rig):
    rig.daemon.options["max_unit_errors"] = 1
    daemon = rig.start(step_ms=100)
    cores = rig.wait_for_all()
    core.set_faults(rig.machine, "CUDA")

    for pid in cores:
        os.kill(pid, signal.SIGABRT)

    assert daemon.wait() == 0
    assert "this costs the unit nothing" in daemon.log() and "A test of the device" not in daemon.log()
    assert_whole(rig.lab, STEPS, clones=3)


def test_a_stuck_core_is_taken_off_the_card_before_it_is_killed(rig):
    rig.daemon.options["max_shutdown_wait"] = 1
    daemon = rig.start(units=2, hang_at=50)
    cores = rig.wait_for_all(2)
    wait_until(lambda: daemon.log().count("Completed 50 out of") == 2, "both cores to hang")
    assert daemon.stop() == 0
    assert {f"terminate_client 77 {pid}" for pid in cores} <= set(rig.journal.read_text().splitlines())
    assert rig.commands()[-1] == "quit"


def test_when_the_daemon_is_killed_its_cores_save_their_steps_and_mps_quits(rig):
    daemon = rig.start(step_ms=100)
    cores = rig.wait_for_all()

    daemon.kill()

    wait_until(lambda: not any(map(is_alive, cores)) and "quit" in rig.commands(), "the cores and MPS to end")
    logs = [path.read_text() for path in daemon.folder.glob("work/*/logfile_01.txt")]
    assert ["Checkpoint saved at step" in log for log in logs] == [True] * 3

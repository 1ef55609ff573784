"""Checkpoints: resuming on the same and on other platforms, damage, full and slow disks."""

import hashlib
import os
import shutil
import signal
import struct

import pytest
from support import systems
from support.core import DISK_FAULTS, POCL, Core, xtc_frames
from support.paths import SOURCE
from support.waiting import wait_until

REFERENCE = ("-platform", "Reference")


def length_of(kind):
    """Enough steps that a throttled core takes seconds, and few enough that an unthrottled one does not."""
    return {"amoeba": 200, "barostat": 200}.get(kind, 1000)


def advance(out, inputs, platform="Reference", beyond=0):
    """Folds a few steps past `beyond`, slowly enough not to run far, and stops."""
    run = Core(out, "-inputs", inputs, "-platform", platform, "-np", 1, "-hold", env=os.environ | POCL)
    run.until("held")
    run.send("throttle", percent=1)
    step = 0
    while step <= beyond:
        run.send("go")
        run.until("stepping")
        run.send("hold")
        step = run.until("held")["step"]
    return run.stop().expect("interrupted", 102)


def with_disk_faults(match, **faults):
    variables = {
        f"DISK_FAULTS_{name.upper()}": str(value) for name, value in (faults | {"match": match}).items()
    }
    return (
        os.environ | variables | {"LD_PRELOAD": str(DISK_FAULTS), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    )


@pytest.mark.parametrize("kind", systems.KINDS)
def test_a_unit_moves_between_platforms_with_no_step_lost(tmp_path, kind):
    steps = length_of(kind)
    system, integrator, state = systems.KINDS[kind]()
    inputs = systems.write_unit(
        tmp_path / "inputs", system, integrator, state, steps, xtcFreq=2, globalVarFreq=1
    )
    out, saved = tmp_path / "out", 0
    for platform, source in [
        ("Reference", ""),
        ("OpenCL", "portable"),
        ("OpenCL", "native"),
        ("CPU", "portable"),
    ]:
        run = advance(out, inputs, platform, beyond=saved + 2)
        assert (run.opened["platform"], run.first_step) == (platform, saved)
        assert saved == 0 or f"from the {source} checkpoint" in run.log
        saved = run.saved_step
    last = Core(out, "-inputs", inputs, "-platform", "CPU" if kind == "barostat" else "Reference", "-np", 1)
    assert last.finished().first_step == saved

    _, times, frames = xtc_frames(last.work / "positions.xtc")
    assert frames == list(range(2, steps + 1, 2))
    assert times.tolist() == pytest.approx(
        [step * integrator.getStepSize()._value for step in frames], rel=1e-5
    )
    header, *rows = (line.split(",") for line in last.result.text("globals.csv").splitlines())
    columns = {name: [float(row[i]) for row in rows] for i, name in enumerate(header)}
    assert columns["Step"] == list(range(steps + 1))
    if kind == "barostat":
        assert len(set(columns["volume"])) > 3
    if kind == "alchemical":
        assert columns["step"] == columns["Step"]
        assert columns["lambda_restraint"] == pytest.approx(
            [n / systems.SWITCHING_STEPS for n in columns["Step"]]
        )
        assert columns["work"] == sorted(columns["work"])
        visits = last.result.xml().findall("IntegratorParameters/PerDofVariables/visits/Value")
        assert {float(value.get("x")) for value in visits} == {steps}


@pytest.mark.parametrize("kind", systems.KINDS)
def test_on_reference_a_resumed_run_equals_an_unbroken_one(tmp_path, kind):
    system, integrator, state = systems.KINDS[kind]()
    if hasattr(integrator, "setRandomNumberSeed"):
        integrator.setRandomNumberSeed(3)
    inputs = systems.write_unit(tmp_path / "inputs", system, integrator, state, length_of(kind), xtcFreq=2)
    unbroken = Core(tmp_path / "unbroken", "-inputs", inputs, *REFERENCE).finished().result

    advance(tmp_path / "out", inputs)
    resumed = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE).finished()
    assert "native checkpoint" in resumed.log
    for name in ("positions.xtc", "checkpointState.xml.bz2"):
        assert resumed.result.files[name] == unbroken.files[name]


def test_a_portable_resume_does_not_replay_the_random_stream(tmp_path):
    system, _, state = systems.KINDS["langevin"]()
    integrator = systems.openmm.CustomIntegrator(0.001)
    integrator.addGlobalVariable("drawn", 0)
    integrator.addComputeGlobal("drawn", "uniform")
    integrator.setRandomNumberSeed(3)
    inputs = systems.write_unit(tmp_path / "inputs", system, integrator, state, 5000, globalVarFreq=1)
    advance(tmp_path / "out", inputs, "CPU", beyond=3)
    run = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE).finished()
    drawn = [line.split(",")[2] for line in run.result.text("globals.csv").splitlines()[2:]]
    assert drawn[run.first_step : run.first_step + 3] != drawn[:3]


class Stopped:
    """A unit that was stopped three times, so that it has two tested checkpoints and an untested one."""

    STEPS = 2000

    def __init__(self, folder):
        self.inputs = systems.droplet(folder / "inputs", self.STEPS, xtcFreq=1, checkpointFreq=0)
        self.out, self.work, self.steps = folder / "out", folder / "out/01", [0]
        for _ in range(3):
            self.steps.append(advance(self.out, self.inputs, beyond=self.steps[-1]).saved_step)
        # The checker may have got to the last one before the exit; then it is the only newest.
        self.files = [
            self.work / name for name in ("checkpoint.untested", "checkpoint", "checkpoint.previous")
        ]
        self.files = [path for path in self.files if path.exists()]

    def launch(self, *arguments, **keywords):
        return Core(self.out, "-inputs", self.inputs, *REFERENCE, *arguments, **keywords)

    def finish(self):
        run = self.launch().finished()
        assert xtc_frames(self.work / "positions.xtc")[2] == list(range(1, self.STEPS + 1))
        return run


@pytest.fixture
def stopped(tmp_path):
    return Stopped(tmp_path)


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "harm", [lambda path: flip(path, 8), lambda path: os.truncate(path, 300)], ids=["flip", "cut"]
)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(stopped, harm, count):
    for path in stopped.files[:count]:
        harm(path)
    run = stopped.finish()
    assert run.first_step == (stopped.steps[3 - count] if count < len(stopped.files) else 0)
    assert "Cannot resume from checkpoint" in run.log


def test_a_damaged_output_falls_back_to_a_checkpoint_from_before_the_damage(stopped):
    flip(stopped.work / "positions.xtc", -1)
    assert stopped.finish().first_step == stopped.steps[2]


def test_frames_from_after_the_checkpoint_are_cut_off(stopped):
    run = stopped.launch("-hold")
    run.send("throttle", percent=1)
    run.send("go")
    size = (stopped.work / "positions.xtc").stat().st_size
    wait_until(lambda: (stopped.work / "positions.xtc").stat().st_size > size)
    run.stop(signal.SIGKILL)
    assert stopped.finish().first_step == stopped.steps[3]


def test_a_newer_format_is_refused_and_kept(stopped):
    body = bytearray(stopped.files[0].read_bytes()[:-32])
    struct.pack_into("<Q", body, 8, 4)
    stopped.files[0].write_bytes(body + hashlib.sha256(body).digest())
    assert "has format 4" in stopped.launch().expect("host-fault", 113).verdict["reason"]
    assert stopped.files[0].exists()


def test_a_rerun_reports_the_end_and_other_inputs_are_refused(stopped):
    state = stopped.finish().result.files["checkpointState.xml.bz2"]
    again = stopped.finish()
    assert "already finished" in again.log and "Attempting to create" not in again.log

    assert "different inputs" in stopped.launch("-steps", 5000).expect("host-fault", 115).verdict["reason"]
    systems.droplet(stopped.inputs, Stopped.STEPS, seed=9, xtcFreq=1, checkpointFreq=0)
    assert stopped.launch().expect("host-fault", 115).result.files["checkpointState.xml.bz2"] == state


@pytest.mark.parametrize(
    ("match", "allowed"),
    [
        *[(name, 0) for name in ("wuinfo", "viewerTop", "viewerFrame", "xtcAtoms", "checkpoint.tmp")],
        *[(name, 0) for name in ("checkpoint.untested", "checkpointState", "checkpointIntegrator")],
        *[("logfile", 40), ("science", 0), ("positions.xtc", 7), ("wuresults", 3), ("/out/", 60)],
    ],
)
def test_a_full_disk_loses_nothing(tmp_path, match, allowed):
    inputs = systems.droplet(tmp_path / "inputs", 1000, xtcFreq=2)
    saved = advance(tmp_path / "out", inputs).saved_step
    environment = with_disk_faults(match, full_after=allowed)
    full = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE, env=environment).expect("disk-full", 117)
    assert "No space left" in full.verdict["reason"]
    assert not full.has_result

    run = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE).finished()
    assert min(report["step"] for report in run.progress if report["total_steps"]) >= saved
    assert xtc_frames(run.work / "positions.xtc")[2] == list(range(2, 1001, 2))


@pytest.mark.parametrize("stuck", ["positions.xtc", "checkpoint.tmp"], ids=["disk", "checker"])
def test_stepping_does_not_wait_for_a_stuck_thread(tmp_path, stuck):
    inputs = systems.droplet(tmp_path / "inputs", 1000, xtcFreq=10, checkpointFreq=50)
    environment = with_disk_faults(stuck, gate=tmp_path / "gate")
    run = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE, env=environment)
    assert run.until("finishing")["step"] == 1000
    assert "Checkpoint completed" not in run.log
    if stuck == "checkpoint.tmp":
        run.until(checkpoint_step=1000)
    (tmp_path / "gate").touch()
    run.finished()
    assert "State tests passed at step 1000" in run.result.text("science.log")
    assert stuck != "checkpoint.tmp" or run.log.count("Checkpoint completed") < 20


def test_a_stop_does_not_wait_for_the_tests_and_a_relaunch_after_the_last_step_only_packs(tmp_path):
    inputs = systems.droplet(tmp_path / "inputs", 100)
    environment = with_disk_faults("checkpoint.tmp", gate=tmp_path / "never")
    first = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE, env=environment)
    first.until(checkpoint_step=100)
    assert not first.stop().expect("interrupted", 102).has_result
    second = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE).finished()
    assert "Attempting to create" not in second.log
    assert "State tests passed at step 100" in second.result.text("science.log")


def test_a_checkpoint_of_format_1_is_resumed_with_its_integrators_variables(tmp_path):
    """Version 0.1.0 wrote it, in the middle of the alchemical droplet's 20,000 steps."""
    shutil.unpack_archive(SOURCE / "tests/fixtures/checkpoint-format-1.tar.xz", tmp_path, filter="data")

    run = Core(tmp_path / "out", "-inputs", tmp_path / "inputs", "-platform", "Reference").finished()

    assert run.first_step >= 5000 and "from the native checkpoint" in run.log
    assert {float(value.get("x")) for value in run.result.xml().find(".//visits")} == {20_000}
    assert xtc_frames(run.work / "positions.xtc")[2] == [5000, 10_000, 15_000, 20_000]

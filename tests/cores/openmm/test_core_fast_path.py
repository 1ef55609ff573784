"""The fast path in the core and the daemon: when it is used, how that is recorded, and who pays for faults.

The real plugin runs on the emulator. Faults come from a stand-in.
"""

import csv
import functools
import re
import shutil
import signal
import time

import numpy
import openmm
import pytest
from support import alchemy, core, systems
from support.core import Core, set_faults, xtc_frames
from support.fast_path import Case, fast_platform, reference_platform
from support.fast_rig import FAST
from support.integrators import compound, splitting
from support.paths import is_sanitized
from support.projects import assert_whole
from support.server import Server


def stretches(run):
    return [row.split(",")[:2] for row in run.result.text("stretches.log").split()[1:]]


def test_it_is_the_default_and_everything_says_so(real):
    real.water(30)

    run = real.fold().finished()

    assert (run.opened["platform"], run.opened["fast_path"], run.opened["fallbacks"]) == ("CUDA", True, [])
    assert "  Using CUDA and gpu 0\n" in run.log and "  Kernels: Pleat's fast path\n" in run.log
    assert (run.result.summary["platform"], run.result.summary["kernels"]) == ("CUDA", "fast")
    assert run.result.text("stretches.log") == "after_step,kernels,platform,precision\n0,fast,CUDA,mixed\n"
    assert re.search(rb"CUDA\|[^\0]*\|fast", (run.work / "checkpoint").read_bytes())
    assert not (run.work / "fastPath").exists()


def test_a_unit_that_is_stopped_and_resumed_ends_as_an_unbroken_one_does(real, tmp_path):
    real.water(120, splitting(0.004), openmm.MonteCarloBarostat(1, 300, 7))
    first = real.fold()
    first.until(step=1)
    first.stop().expect("interrupted", 102)
    resumed = real.fold().finished()
    real.out = tmp_path / "unbroken"

    unbroken = real.fold().finished()

    assert f"step {first.saved_step} from the native checkpoint made on CUDA by the fast path" in resumed.log
    assert 0 < first.saved_step < 120
    for name in ("positions.xtc", "checkpointState.xml.bz2", "stretches.log"):
        assert resumed.result.files[name] == unbroken.result.files[name]
    sigma = [float(value.get("x")) for value in resumed.result.xml().find(".//sigma")]
    assert sigma == pytest.approx(numpy.sqrt(2.4943388 / Case("water").masses))


def test_a_switch_that_is_stopped_and_resumed_reports_the_work_that_reference_finds(real):
    case = Case("alchemical", alchemy.switching(0.002, period=100, friction=20))
    case.integrator.setGlobalVariableByName("kT", 0)
    options = {"precision": "mixed", "globalVarFreq": 10, "globalVarFilename": "globals.csv"}
    systems.write_unit(real.inputs, case.system, case.integrator, case.state, 30, **options)
    first = real.fold()
    first.until(step=1)
    first.stop().expect("interrupted", 102)

    run = real.fold().finished()

    case.nonbonded.setPMEParameters(
        *case.nonbonded.getPMEParametersInContext(case.start(fast_platform()).context)
    )
    reference = case.start(reference_platform())
    expected = [reference.step(steps).integrator.getGlobalVariableByName("work") for steps in (0, 10, 10, 10)]
    rows = csv.DictReader(run.result.text("globals.csv").splitlines())
    assert [float(row["work"]) for row in rows] == pytest.approx(expected, abs=0.005)
    assert stretches(run) == [["0", "fast"]] and 0 < first.saved_step < 30


def test_the_reduced_potentials_of_the_fast_path_are_those_of_reference(real):
    case = Case("alchemical")
    options = {
        "precision": "mixed",
        "energyFreq": 5,
        "energyStates": "change = 0 0.4 1",
        "energyTemperature": 300,
    }
    systems.write_unit(real.inputs, case.system, case.integrator, case.state, 10, **options)

    run = real.fold().finished()

    case.nonbonded.setPMEParameters(
        *case.nonbonded.getPMEParametersInContext(case.start(fast_platform()).context)
    )
    context = systems.reference_context(case.system)
    context.setState(openmm.XmlSerializer.deserialize(run.result.text("checkpointState.xml.bz2")))
    *_, last = csv.DictReader(run.result.text("energies.csv").splitlines())
    assert stretches(run) == [["0", "fast"]]
    assert float(last["parameter(change)"]) == pytest.approx(context.getParameter("change"))
    for change in (0, 0.4, 1):
        # As the run at that state has it, whose dispersion correction goes by the default.
        for force in case.system.getForces():
            for index in range(getattr(force, "getNumGlobalParameters", int)()):
                if force.getGlobalParameterName(index) == "change":
                    force.setGlobalParameterDefaultValue(index, change)
        context.reinitialize(preserveState=True)
        context.setParameter("change", change)
        expected = context.getState(energy=True).getPotentialEnergy() / openmm.unit.kilojoule_per_mole
        assert float(last[f"u(change={change})"]) * float(last["kT"]) == pytest.approx(expected, abs=0.1)


def test_the_table_of_energies_has_the_same_columns_on_either_kernels(real):
    case = Case("alchemical")
    torsion = openmm.CustomTorsionForce("twist * cos(theta)")
    torsion.addGlobalParameter("twist", 1)
    torsion.addEnergyParameterDerivative("twist")
    torsion.addTorsion(1, 0, 3, 4)
    case.system.addForce(torsion)
    options = {"precision": "mixed", "energyFreq": 2}
    systems.write_unit(real.inputs, case.system, case.integrator, case.state, 2, **options)

    fast = real.fold().finished()
    stock = Core(real.inputs.parent / "stock", "-inputs", real.inputs, "-platform", "Reference").finished()

    (ours,), (theirs,) = (
        csv.DictReader(run.result.text("energies.csv").splitlines()) for run in (fast, stock)
    )
    assert stretches(fast) == [["0", "fast"]] and list(ours) == list(theirs)
    assert [name for name in ours if "dU/d" in name] == ["dU/d(twist)"]


def test_a_unit_moves_between_the_kernels_at_a_checkpoint(real):
    real.water(150, xtcFreq=10)
    saved = []
    for arguments in ([], ["-disable-fast-path"]):
        set_faults(real.machine, "CUDA", step_ms=30)
        run = real.fold(*arguments)
        run.until(step=(saved or [0])[-1] + 1, phase="stepping")
        saved.append(run.stop().expect("interrupted", 102).saved_step)

    last = real.fold().finished()

    assert "Not using the fast path: it is switched off on this machine" in run.log
    assert "portable checkpoint made on CUDA by the fast path" in run.log
    assert stretches(last) == [["0", "fast"], [str(saved[0]), "stock"], [str(saved[1]), "fast"]]
    assert xtc_frames(last.work / "positions.xtc")[2] == list(range(10, 151, 10))


def test_a_barostat_goes_on_across_the_kernels_and_generations(real, tmp_path):
    def progress(run):
        barostat = run.result.xml().find("Carryover/MonteCarloBarostat")
        return int(barostat.get("steps")), int(barostat[0].get("attempted")), barostat[0].get("moveSize")

    real.water(30, None, openmm.MonteCarloBarostat(1, 300, 11))
    state = real.inputs / "state.xml"
    moves = '<Moves accepted="1" attempted="2" moveSize=".125"/>'
    learnt = f'<MonteCarloBarostat steps="4">{moves}</MonteCarloBarostat>'
    state.write_text(
        state.read_text().replace("</State>", f'<Carryover version="1">{learnt}</Carryover></State>')
    )
    set_faults(real.machine, "CUDA", step_ms=30)
    stock = real.fold("-disable-fast-path")
    stock.until(step=1, phase="stepping")
    stock.stop().expect("interrupted", 102)
    first = real.fold().finished()
    state.write_text(first.result.text("checkpointState.xml.bz2"))
    real.out = tmp_path / "second"
    second = real.fold().finished()

    assert "portable checkpoint" in first.log and first.opened["fast_path"] and second.opened["fast_path"]
    assert (progress(first), progress(second)) == ((1, 5, ".125"), (9, 7, ".125"))


def test_a_compound_integrators_current_member_runs_on_it(real):
    case = Case("water")
    members = compound(openmm.BrownianIntegrator(300, 1, 0.001), case.integrator, current=1)
    systems.write_unit(real.inputs, case.system, members, case.state, 5, precision="mixed")

    assert real.fold().finished().opened["fast_path"]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda rig: rig.water(10, disableFastPath=1), "core.xml has disableFastPath"),
        (lambda rig: rig.water(10, None, openmm.AndersenThermostat(300, 1)), "it lacks AndersenThermostat"),
        (lambda rig: rig.droplet(10), "it lacks nonbonded methods other than PME"),
        (
            lambda rig: systems.write_unit(rig.inputs, *systems.KINDS["drude"](), 10),
            "it lacks DrudeLangevinIntegrator",
        ),
    ],
)
def test_what_it_lacks_or_is_forbidden_runs_on_openmms_kernels(real, make, words):
    make(real)

    run = real.fold().wait()

    assert f"  Not using the fast path: {words}\n" in run.log
    if "Drude" not in words:
        assert (run.finished().opened["platform"], run.result.summary["kernels"]) == ("CUDA", "stock")
        assert run.opened["fallbacks"] == []


def test_an_older_card_folds_on_openmms_kernels_with_no_complaint(real):
    real.machine.environment = functools.partial(real.machine.environment, EMULATED_ARCHITECTURE="61")
    real.water(2)
    real.launch("-self-test").finished()

    run = real.fold().finished()

    assert "  Not using the fast path: it lacks kernels for cards below compute capability 7.5\n" in run.log
    assert (run.opened["platform"], run.opened["fallbacks"]) == ("CUDA", [])


def test_a_unit_is_minimised_by_openmm_and_then_folded_on_it(real):
    real.water(10, minimize=1, minimizeMaxIterations=15)

    run = real.fold().finished()

    assert run.opened["fast_path"] and run.initial_energy("potential") < -5300


def test_the_self_test_runs_every_kernel(real):
    environment = {"EMULATED_LAUNCH_LOG": str(real.out.with_name("launches"))}
    real.machine.environment = lambda usual=real.machine.environment, **more: usual(**more, **environment)

    run = real.launch("-self-test").finished()

    sources = "".join(path.read_text() for path in (core.SOURCE / "cores/fastpath/kernels").iterdir())
    assert set(real.out.with_name("launches").read_text().split()[::3]) == set(
        re.findall(r"(\w+)\(\s*const Arrays arrays", sources)
    )
    errors = [float(error) for error in re.findall(r"force RMSE (\S+)", run.log)]
    assert len(errors) == 3 and max(errors) < 0.01


@pytest.mark.parametrize(
    "fault", [{"wrong_forces_from": 0}, {"nan_at": 3}, {"nan_at": 135}, {"wrong_forces_from": 135}], ids=str
)
def test_its_fault_spends_no_retry_and_the_unit_ends_on_openmms_kernels(rig, fault):
    rig.droplet(maxRetriesFromLastCheckpoint=0)
    set_faults(rig.machine, FAST, step_ms=2, **fault)

    first = rig.fold().expect("restart", 98)
    if fault == {"nan_at": 135}:
        first = rig.fold().expect("restart", 98)
    second = rig.fold().finished()

    assert "This spends no retry" in first.log and not (first.work / "numRetries").exists()
    assert "Not using the fast path: it went wrong by step" in second.log
    assert stretches(second) == [["0", "fast"]] * (second.first_step > 0) + [
        [str(second.first_step), "stock"]
    ]
    assert second.first_step == first.saved_step < 135


def test_after_one_blow_up_it_goes_on_with_other_random_numbers(rig):
    set_faults(rig.machine, FAST, step_ms=2, nan_once_at=159)
    first = rig.fold().expect("restart", 98)
    lost, _, lost_steps = xtc_frames(first.work / "positions.xtc")

    retried = rig.fold().finished()

    assert stretches(retried) == [["0", "fast"]] and not (first.work / "numRetries").exists()
    frames, _, steps = xtc_frames(retried.work / "positions.xtc")
    assert steps == list(range(20, 201, 20)) and lost_steps == steps[:7]
    assert [(one == other).all() for one, other in zip(lost, frames[:7], strict=True)] == [
        step <= retried.first_step for step in lost_steps
    ]


def test_its_fourth_blow_up_in_a_unit_is_held_against_it(rig):
    rig.droplet(400)
    for step in (50, 130, 210, 290):
        set_faults(rig.machine, FAST, nan_at=step)
        assert rig.fold().expect("restart", 98).opened["fast_path"]

    assert rig.fold().finished().opened["fast_path"] is False


def test_a_unit_that_fails_on_openmms_kernels_too_is_blamed_there(rig):
    rig.droplet(maxRetriesFromLastCheckpoint=0)
    for platform in (FAST, "CUDA"):
        set_faults(rig.machine, platform, nan_at=50)

    for _ in range(2):
        rig.fold().expect("restart", 98)

    assert rig.fold().expect("unstable", 114).opened["fast_path"] is False


def test_a_bad_state_that_it_saved_at_a_stop_is_its_fault(rig):
    # The unit cannot end, however late the stop comes.
    rig.droplet(10**9, checkpointFreq=0, xtcFreq=0, maxRetriesFromLastCheckpoint=0)
    set_faults(rig.machine, FAST, step_ms=5, wrong_forces_from=12)
    first = rig.fold()
    first.until(step=12)
    first.stop().expect("interrupted", 102)

    second = rig.fold()
    second.until(phase="stepping")
    second.stop().expect("interrupted", 102)

    assert (first.opened["fast_path"], second.opened["fast_path"], second.first_step) == (True, False, 0)
    rows = (second.work / "stretches.log").read_text().split()[1:]
    assert [row.split(",")[:2] for row in rows] == [["0", "stock"]]


def test_one_kill_does_not_count_against_it_and_stops_never_do(rig):
    rig.droplet(100_000, checkpointFreq=0)
    set_faults(rig.machine, FAST, step_ms=5)
    opened = []
    for number in (signal.SIGINT, signal.SIGINT, signal.SIGKILL, signal.SIGKILL, signal.SIGINT):
        run = rig.fold("-hold")
        run.until(phase="held")
        opened.append(run.stop(number).opened["fast_path"])

    assert opened == [True, True, True, True, False]
    assert "Not using the fast path: it crashed or hung when it last ran" in run.log


def test_stops_while_it_gets_ready_do_not_count_against_it(rig):
    set_faults(rig.machine, FAST, step_ms=500)
    for _ in range(3):
        run = rig.fold()
        run.until(phase="testing")
        run.stop().expect("interrupted", 102)
    set_faults(rig.machine, FAST)

    assert rig.fold().finished().opened["fast_path"]


def test_a_failure_beside_another_core_is_not_held_against_it(rig):
    set_faults(rig.machine, FAST, nan_once_at=3)

    rig.fold("-hold").expect("restart", 98)

    assert rig.fold().finished().opened["fast_path"]


def make_retest_due(rig):
    (record,) = rig.machine.root.glob("fast-path-*.txt")
    version, due, words = record.read_text().split(" ", 2)
    record.write_text(f"{version} {int(time.time())} {words}")
    shutil.rmtree(rig.out)
    return round((int(due) - time.time()) / 1800) / 2


@pytest.mark.parametrize(
    ("fault", "words", "hours"), [({"wrong_forces_from": 0}, "Force RMSE", 24), ({"nan_at": 3}, "NaN", 0.5)]
)
def test_a_card_passes_its_self_test_without_it_and_uses_it_again_once_it_passes_too(
    rig, fault, words, hours
):
    set_faults(rig.machine, FAST, **fault)
    rig.launch("-self-test").finished()

    (fallback,) = rig.fold().finished().opened["fallbacks"]
    assert (
        fallback["platform"] == "fast path"
        and "failed its self-test" in fallback["reason"]
        and words in fallback["reason"]
    )
    assert make_retest_due(rig) == hours
    rig.fold().expect("restart", 98)
    assert rig.fold().finished().opened["fast_path"] is False

    set_faults(rig.machine, FAST)
    make_retest_due(rig)
    assert rig.fold().finished().opened["fast_path"]


def test_a_client_that_repeats_a_crashed_self_test_sees_the_card_pass(rig):
    set_faults(rig.machine, FAST, crash_at=3)
    assert rig.launch("-self-test").wait().code == (1 if is_sanitized() else -signal.SIGSEGV)

    assert "Testing the fast path" not in rig.launch("-self-test").finished().log


def test_switched_off_it_is_tested_only_when_it_is_switched_on(rig):
    assert "Testing the fast path" not in rig.launch("-self-test", "-disable-fast-path").finished().log

    run = rig.fold().finished()

    assert "Testing the fast path" in run.log and run.opened["fast_path"]


@pytest.fixture
def lab(tmp_path, stack, rig):
    server = stack.enter_context(Server(tmp_path / "server", core.pack(rig.home))).start()
    rig.droplet(1000, checkpointFreq=-5, xtcFreq=200)
    server.add_project(rig.inputs, gens=2)
    return server


@pytest.mark.parametrize("only_atoms", [24, 652], ids=["unit", "self-test"])
def test_its_crash_is_charged_to_neither_unit_nor_card(rig, lab, make_daemon, only_atoms):
    set_faults(rig.machine, FAST, crash_at=15, only_atoms=only_atoms)
    daemon = make_daemon(lab, machine=rig.machine, max_unit_errors=1)

    daemon.fold()

    assert (lab.status()["done"], lab.status()["failed"]) == (1, 0)
    assert daemon.log().count("passed its self-test") == 1 and "it crashed or hung" in daemon.log()


def test_the_volunteer_can_switch_it_off_and_the_export_says_what_made_each_step(
    rig, lab, make_daemon, tmp_path
):
    set_faults(rig.machine, FAST, step_ms=10)
    daemon = make_daemon(lab, machine=rig.machine, max_units=1, exit_when_done=True)
    daemon.start().wait_for_step(20)
    assert (
        daemon.status()["slots"][0]["fast_path"] and "CUDA, on the fast path" in daemon.ctl("status").stdout
    )

    daemon.ctl("set", "fast-path=false")
    assert daemon.wait() == 0
    lab.run("export", "--project", 1, "--out", tmp_path / "export")
    daemon.fold()
    # As in an export that version 0.1.0 began.
    (tmp_path / "export/run0/clone0/stretches.csv").unlink()
    lab.run("export", "--project", 1, "--out", tmp_path / "export")
    lab.run("export", "--project", 1, "--out", tmp_path / "export")

    moved = daemon.first_steps()[1]
    with open(tmp_path / "export/run0/clone0/stretches.csv") as file:
        assert [row[:5] for row in csv.reader(file)] == [
            ["gen", "after_step", "last_step", "kernels", "platform"],
            ["0", "0", str(moved), "fast", "CUDA"],
            ["0", str(moved), "1000", "stock", "CUDA"],
            ["1", "1000", "2000", "stock", "CUDA"],
        ]
    assert_whole(lab, 1000, gens=2)


def test_the_status_shows_the_path_of_the_unit_that_steps_and_not_of_the_one_that_waits(
    rig, lab, make_daemon
):
    set_faults(rig.machine, FAST, step_ms=4, only_atoms=24)
    daemon = make_daemon(lab, machine=rig.machine, verbosity=4, next_unit_percentage=50)
    daemon.start().wait_for_step()
    rig.droplet(100_000, disableFastPath=1)
    lab.add_project(rig.inputs, 2)

    daemon.wait_for_log("The core is held")

    assert daemon.status()["slots"][0]["fast_path"]
    daemon.wait_for_slot(lambda slot: not slot["fast_path"])

"""The fast path's integrators, barostat, lists and checkpoints."""

import math
import re

import numpy
import openmm
import pytest
from support import fast_path
from support.fast_path import (
    Case,
    assert_same_motion,
    box,
    fast_platform,
    positions,
    reference_platform,
    velocities,
)
from support.integrators import GAS_CONSTANT, langevin_middle, splitting
from support.paths import SOURCE


def cold_splitting(order):
    integrator = splitting(0.002, order, friction=20)
    integrator.setGlobalVariableByName("kT", 0)
    return integrator


def drifts_before_forces():
    """Its forces are evaluated between a move and the constraints that follow it."""
    integrator = openmm.CustomIntegrator(0.001)
    integrator.addPerDofVariable("free", 0)
    integrator.addComputePerDof("x", "x + dt*v/2")
    integrator.addUpdateContextState()
    integrator.addComputePerDof("v", "v + dt*f/m")
    integrator.addComputePerDof("x", "x + dt*v/2")
    integrator.addComputePerDof("free", "x")
    integrator.addConstrainPositions()
    integrator.addComputePerDof("v", "v + (x - free)/dt")
    integrator.setKineticEnergyExpression("m*(v + dt*f/m/2)^2/2")
    return integrator


def steering():
    """It has a loop, every comparison, globals that change within a step, and a parameter that it raises."""
    integrator = openmm.CustomIntegrator(0.001)
    for name in ("round", "count", "tally"):
        integrator.addGlobalVariable(name, 0)
    integrator.addPerDofVariable("free", 0)
    integrator.addComputeGlobal("count", "count + 1")
    integrator.addComputePerDof("v", "v + dt*f/m/2")
    integrator.addComputeGlobal("pull", "pull + 2")
    integrator.addComputePerDof("v", "v + dt*f/m/2")
    integrator.addComputeGlobal("round", "0")
    integrator.beginWhileBlock("round < 3")
    integrator.addComputeGlobal("round", "round + 1")
    integrator.addComputePerDof("x", "x + dt*v*round/6")
    integrator.endBlock()
    for weight, comparison in enumerate(["=", "!=", "<", ">", "<=", ">="]):
        integrator.beginIfBlock(f"count {comparison} 5")
        integrator.addComputeGlobal("tally", f"tally + {100**weight}")
        integrator.endBlock()
    integrator.addComputePerDof("free", "x")
    integrator.addConstrainPositions()
    integrator.addComputePerDof("v", "v + (x - free)/dt")
    return integrator


WITHOUT_NOISE = {
    "verlet": ("water", lambda: openmm.VerletIntegrator(0.002)),
    "verlet-protein": ("amber", lambda: openmm.VerletIntegrator(0.002)),
    "langevin": ("restraints", lambda: openmm.LangevinMiddleIntegrator(0, 20, 0.001)),
    "splitting": ("water", lambda: cold_splitting("VRORV")),
    "drift-first": ("water", drifts_before_forces),
    "steering": ("restraints", steering),
}


@pytest.mark.parametrize("kind", WITHOUT_NOISE)
def test_without_noise_the_trajectory_is_references(kind):
    name, make = WITHOUT_NOISE[kind]
    case = Case(name, make())
    case.integrator.setConstraintTolerance(1e-9)
    runs = [case.start(platform) for platform in (fast_platform(), reference_platform())]
    for run in runs:
        run.context.setVelocities(velocities(case.state) + numpy.outer(case.masses > 0, [0.1, 0, 0]))

    state, expected = (run.step(12).state() for run in runs)

    assert_same_motion(state, expected)
    assert fast_path.kinetic(state) == pytest.approx(fast_path.kinetic(expected), rel=1e-5)
    assert (state.getTime(), state.getStepCount()) == (expected.getTime(), 12)
    assert dict(state.getParameters()) == dict(expected.getParameters())
    if kind == "steering":
        assert [run.integrator.getGlobalVariableByName("tally") for run in runs] == [8_05_07_04_11_01] * 2
        assert numpy.array(runs[0].integrator.getPerDofVariable(0)) == pytest.approx(
            numpy.array(runs[1].integrator.getPerDofVariable(0)), abs=2e-5
        )


class Gas(Case):
    """Pairs of atoms, each pair a rigid molecule, that feel nothing unless a test says so."""

    def __init__(self, molecules, side, integrator):
        self.system, self.integrator, self._reference = openmm.System(), integrator, None
        self.system.setDefaultPeriodicBoxVectors(*numpy.diag([side] * 3))
        self.system.addForce(openmm.NonbondedForce())
        nonbonded = self.nonbonded
        nonbonded.setNonbondedMethod(nonbonded.PME)
        nonbonded.setPMEParameters(2, 6, 6, 6)
        for first in range(0, 2 * molecules, 2):
            for mass in (10, 30):
                self.system.addParticle(mass)
                nonbonded.addParticle(0, 0.3, 0)
            nonbonded.addException(first, first + 1, 0, 1, 0)
            self.system.addConstraint(first, first + 1, 0.1)
        places = numpy.random.default_rng(1).uniform(0, side, (molecules, 3)).repeat(2, axis=0)
        places[1::2, 2] += 0.1
        context = openmm.Context(self.system, openmm.VerletIntegrator(1), reference_platform())
        context.setPositions(places)
        self.state = context.getState(positions=True, velocities=True)


@pytest.mark.parametrize("make", [langevin_middle, splitting], ids=["langevin", "splitting"])
def test_the_thermostat_brings_every_degree_of_freedom_to_its_temperature(make):
    gas = Gas(400, 9, langevin_middle(0.002) if make is langevin_middle else splitting(0.002, friction=1000))
    if make is langevin_middle:
        gas.integrator.setFriction(1000)
    run = gas.start(fast_platform())

    energies = []
    for _ in range(25):
        # At such friction LangevinMiddleIntegrator leaves some motion along the constraints, on any platform.
        run.step(3).context.applyVelocityConstraints(1e-8)
        energies.append(fast_path.kinetic(run.context.getState(energy=True)))

    # The standard error is 0.6%.
    assert 2 * numpy.mean(energies) / gas.degrees_of_freedom / GAS_CONSTANT == pytest.approx(300, rel=0.02)


def test_each_draw_is_independent_and_has_its_distribution():
    integrator = openmm.CustomIntegrator(0.001)
    for index, formula in enumerate(["gaussian", "gaussian", "uniform"]):
        integrator.addPerDofVariable(f"draw{index}", 0)
        integrator.addComputePerDof(f"draw{index}", formula)
    gas = Gas(5000, 20, integrator)
    runs = [gas.start(fast_platform(), seed=seed) for seed in (1, 2)]

    def drawn(run):
        return numpy.hstack([numpy.array(run.integrator.getPerDofVariable(index)) for index in range(3)])

    samples = numpy.hstack([drawn(runs[0].step(1)), drawn(runs[0].step(1)), drawn(runs[1].step(1))])

    gaussian, uniform = samples[:, :6], samples[:, 6:9]
    assert [numpy.mean(gaussian**order) for order in (1, 2, 3)] == pytest.approx([0, 1, 0], abs=0.04)
    assert numpy.mean(gaussian**4) == pytest.approx(3, abs=0.15)
    assert [numpy.mean(uniform**order) for order in (1, 2, 3)] == pytest.approx(
        [1 / 2, 1 / 3, 1 / 4], abs=0.007
    )
    assert numpy.corrcoef(samples.T) == pytest.approx(numpy.eye(27), abs=0.045)


def test_an_ideal_gas_of_molecules_takes_its_volume():
    molecules, bar = 20, 1.5
    expected = (molecules + 1) * GAS_CONSTANT * 300 / (bar * 0.0602214076)
    gas = Gas(molecules, expected ** (1 / 3), langevin_middle(0.002))
    gas.system.addForce(openmm.MonteCarloBarostat(bar, 300, 1))
    run = gas.start(fast_platform()).step(400)

    volumes = [numpy.linalg.det(box(run.step(5).context.getState())) for _ in range(400)]

    # To count atoms would double it, and moves that did not grow would leave it far narrower.
    assert numpy.mean(volumes) == pytest.approx(expected, rel=0.05)
    assert numpy.std(volumes) == pytest.approx(expected / math.sqrt(molecules + 1), rel=0.2)


@pytest.mark.parametrize(
    "integrator", [openmm.VerletIntegrator(0.002), cold_splitting("VRORV")], ids=["verlet", "custom"]
)
def test_after_each_move_the_step_goes_on_as_references_would_in_that_box(integrator):
    case = Case("water", integrator)
    case.system.addForce(openmm.MonteCarloBarostat(1, 300, 2))
    run = case.start(fast_platform())
    plain_case = Case("water", integrator)
    plain_case.nonbonded.setPMEParameters(*case.nonbonded.getPMEParameters())
    reference = plain_case.start(reference_platform())
    stretches = []

    for _ in range(24):
        before, after = run.state(), run.step(1).state()
        stretches.append(box(after)[0, 0] / box(before)[0, 0])
        centres = positions(before).reshape(-1, 3, 3).mean(axis=1).repeat(3, axis=0)
        reference.context.setPeriodicBoxVectors(*box(after))
        reference.context.setPositions(positions(before) + centres * (stretches[-1] - 1))
        reference.context.setVelocities(velocities(before))
        assert velocities(after) == pytest.approx(velocities(reference.step(1).state()), abs=2e-3)
        assert positions(after) == pytest.approx(positions(reference.state()), abs=5e-6)

    assert set(stretches[0::2]) == {1} and 0 < stretches[1::2].count(1) < 12
    assert max(abs(stretch**3 - 1) for stretch in stretches) < 0.0102


def test_molecules_that_outrun_the_list_meet_all_the_same():
    gas = Gas(60, 5, openmm.VerletIntegrator(0.002))
    for atom in range(120):
        gas.nonbonded.setParticleParameters(atom, 0.2 * (-1) ** (atom // 2), 0.3, 0)
    runs = [gas.start(platform) for platform in (fast_platform(), reference_platform())]
    for run in runs:
        run.context.setVelocities(numpy.random.default_rng(2).normal(0, 20, (60, 3)).repeat(2, axis=0))

    state, expected = (run.step(60).state() for run in runs)

    assert runs[0].figure("EarlyRebuilds") >= 8
    assert velocities(state) == pytest.approx(velocities(expected), abs=2e-4)


def test_a_drop_that_overflows_the_lists_gets_longer_ones_and_the_same_steps():
    case = Case("vapour")
    runs = [case.start(platform) for platform in (fast_platform(), reference_platform())]

    state, expected = (run.step(10).state() for run in runs)

    assert runs[0].figure("ListOverflows") >= 1
    assert_same_motion(state, expected)


def hot_langevin():
    """Its lists are soon too narrow."""
    return openmm.LangevinMiddleIntegrator(3000, 100, 0.002)


def bits(run):
    state = run.context.getState(positions=True, velocities=True)
    return [positions(state).tobytes(), velocities(state).tobytes(), box(state).tobytes(), state.getTime()]


@pytest.mark.parametrize(
    ("make", "precision"),
    [
        (hot_langevin, "mixed"),
        (lambda: splitting(0.004), "mixed"),
        (lambda: splitting(0.004, "RVOVR"), "single"),
    ],
    ids=["langevin", "splitting", "drift-first"],
)
def test_a_run_that_is_watched_stopped_and_resumed_is_the_unbroken_one_to_the_last_bit(make, precision):
    case = Case("water", make())
    case.system.addForce(openmm.MonteCarloBarostat(1, 300, 5))
    unbroken = case.start(fast_platform(), precision).step(81)
    run = case.start(fast_platform(), precision)

    for steps in (0, 1, 3, 6, 4, 1, 25, 20, 21):
        run.step(steps).state()
        saved = run.context.createCheckpoint()
        run = case.start(fast_platform(), precision, seed=2)
        run.context.loadCheckpoint(saved)

    assert bits(run) == bits(unbroken)
    assert bits(run) != bits(case.start(fast_platform(), precision, seed=2).step(81))
    assert unbroken.figure("GraphLaunches") > 0 and (
        unbroken.figure("EarlyRebuilds") > 0 or make is not hot_langevin
    )


# The blocks that gather from each plane, and their threads.
ALL_GATHERS = {(1, 512), (1, 1024), (2, 512)}


@pytest.mark.parametrize(
    ("environment", "tried_gathers", "kept"),
    [
        ({}, ALL_GATHERS, (1, 512)),
        ({"EMULATED_BEST_THREADS": "1024", "EMULATED_ARCHITECTURE": "90"}, ALL_GATHERS, (1, 1024)),
        ({"EMULATED_BEST_THREADS": "1024", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "66"}, {(1, 512)}, (1, 512)),
    ],
    ids=["small-blocks", "large-blocks", "shared-card"],
)
def test_the_launch_plans_give_the_same_bits_and_the_fastest_is_kept(
    tmp_path, monkeypatch, environment, tried_gathers, kept
):
    log = tmp_path / "launches"
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    # With so long a step, a list lasts for two.
    gas = Gas(60, 5, openmm.LangevinMiddleIntegrator(30, 1, 0.02))
    for atom in range(120):
        gas.nonbonded.setParticleParameters(atom, 0.1, 0.3, 0)
    tried, plain_launches = gas.start(fast_platform()), gas.start(fast_platform())
    for _ in range(300):
        plain_launches.step(1).context.getState(positions=True)
    monkeypatch.setenv("EMULATED_LAUNCH_LOG", str(log))

    tried.step(300)

    assert bits(tried) == bits(plain_launches)
    assert tried.figure("GraphLaunches") > 100 and plain_launches.figure("GraphLaunches") == 0
    if not fast_path.HAS_CARD:
        gathers = re.findall(r"gather_forces (\d+) (\d+)", log.read_text())
        gathers = [(int(blocks) // int(gathers[0][0]), int(threads)) for blocks, threads in gathers]
        assert set(gathers[:100]) == tried_gathers
        assert set(gathers[-50:-4]) == {kept}


def test_every_kernel_first_waits_for_those_before_it():
    """One that did not would race when it is started early, which the emulator cannot show."""
    sources = "".join(path.read_text() for path in (SOURCE / "cores/fastpath/kernels").iterdir())

    beginnings = re.findall(
        r"__global__[^{]*const Arrays arrays[^{]*\{\n(?:  __shared__.*\n)*  (.*)", sources
    )

    assert set(beginnings) == {"await_inputs();"}


def test_a_blow_up_is_an_error_and_new_positions_mend_it():
    case = Case("water")
    run = case.start(fast_platform())
    broken = velocities(case.state)
    broken[7] = math.nan
    run.context.setVelocities(broken)

    with pytest.raises(openmm.OpenMMException, match=r"NaN|constraints cannot be satisfied"):
        run.step(30).state()

    run.context.setState(case.state)
    assert 200 < 2 * fast_path.kinetic(run.step(12).state()) / case.degrees_of_freedom / GAS_CONSTANT < 400

"""The table of energies, against values that are worked out here."""

import io

import numpy
import openmm
import pandas
import pytest
from support import integrators, systems
from support.core import Core

REFERENCE = ("-platform", "Reference")
GAS_CONSTANT = 0.00831446261815324
KT = GAS_CONSTANT * systems.KELVIN
STATES = "lambda = 0, 0.5, 1"


def fold(tmp_path, parts, steps, platform="Reference", name="out", **options):
    inputs = systems.write_unit(tmp_path / f"{name}-inputs", *parts, steps, **options)
    return Core(tmp_path / name, "-inputs", inputs, "-platform", platform, "-np", 1)


def table_of(run):
    return pandas.read_csv(io.BytesIO(run.finished().result.files["energies.csv"]))


def vectors(state, kind):
    return numpy.array([[float(item.get(axis)) for axis in "xyz"] for item in state.find(kind)])


@pytest.mark.parametrize("platform", ["Reference", "CPU"])
def test_each_column_has_the_value_that_the_state_gives(tmp_path, platform):
    run = fold(tmp_path, systems.springs(0.5), 100, platform, energyFreq=25, energyStates=STATES)

    table = table_of(run)

    squares, speeds = ((vectors(run.result.xml(), kind) ** 2).sum() for kind in ("Positions", "Velocities"))
    kinetic = systems.BEAD_MASS * speeds / 2
    assert list(table["step"]) == [25, 50, 75, 100]
    expected = {
        "step": 100,
        "time": 0.2,
        "potential": 1250 * squares,
        "kinetic": kinetic,
        "temperature": 2 * kinetic / (30 * GAS_CONSTANT),
        "volume": 8,
        "kT": KT,
        "parameter(lambda)": 0.5,
        "dU/d(lambda)": 1500 * squares,
        "du/d(lambda)": 1500 * squares / KT,
        "state": 1,
        "u(lambda=0)": 500 * squares / KT,
        "u(lambda=0.5)": 1250 * squares / KT,
        "u(lambda=1)": 2000 * squares / KT,
    }
    assert list(table) == list(expected) and dict(table.iloc[-1]) == pytest.approx(expected, rel=1e-5)


def test_only_a_derivative_that_covers_every_force_is_given_as_one(tmp_path):
    system, integrator, state = systems.springs(0.5)
    asking, silent = openmm.CustomBondForce("7 * shared"), openmm.CustomExternalForce("shared + unasked")
    asking.addGlobalParameter("shared", 1)
    asking.addEnergyParameterDerivative("shared")
    asking.addBond(0, 1)
    silent.addGlobalParameter("shared", 1)
    silent.addGlobalParameter("unasked", 1)
    silent.addParticle(0)
    system.addForce(asking)
    system.addForce(silent)

    table = table_of(fold(tmp_path, (system, integrator, state), 10, energyFreq=10))

    assert list(table.filter(like="/d(")) == ["dU/d(lambda)", "du/d(lambda)", "incomplete_dU/d(shared)"]
    assert table["incomplete_dU/d(shared)"][0] == 7


def asking_for_lambda(force):
    force.addGlobalParameter("lambda", 0.5)
    force.addEnergyParameterDerivative("lambda")
    return force


@pytest.mark.parametrize("outer_asks", [False, True])
def test_a_derivative_inside_another_force_is_whole_only_if_that_asks_too(tmp_path, outer_asks):
    system, integrator, state = systems.springs(0.5)
    inner, outer = asking_for_lambda(openmm.CustomBondForce("7 * lambda")), openmm.CustomCVForce("b^2")
    inner.addBond(0, 1)
    outer.addCollectiveVariable("b", inner)
    system.addForce(asking_for_lambda(outer) if outer_asks else outer)
    run = fold(tmp_path, (system, integrator, state), 10, energyFreq=10)

    row = table_of(run).iloc[0]

    of_springs = 1500 * (vectors(run.result.xml(), "Positions") ** 2).sum()
    expected = {"dU/d(lambda)": of_springs + 49} if outer_asks else {"incomplete_dU/d(lambda)": of_springs}
    assert dict(row.filter(like="dU/d")) == pytest.approx(expected)


def test_a_state_has_the_dispersion_correction_of_the_run_that_samples_it(tmp_path):
    def window(value):
        system, state = systems.water_box_parts()
        (nonbonded,) = (force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
        nonbonded.addGlobalParameter("lambda", value)
        for atom in range(30):
            if system.getParticleMass(atom)._value > 10:
                nonbonded.addParticleParameterOffset("lambda", atom, 0, 0, 2)
        return system, systems.langevin(), state

    run = fold(tmp_path, window(0), 5, energyFreq=5, energyStates=STATES)

    row, final = (
        table_of(run).iloc[0],
        openmm.XmlSerializer.deserialize(run.result.text("checkpointState.xml.bz2")),
    )
    for value in (0, 0.5, 1):
        context = systems.reference_context(window(value)[0])
        context.setPositions(final.getPositions())
        expected = context.getState(energy=True).getPotentialEnergy()._value
        assert row[f"u(lambda={value})"] * KT == pytest.approx(expected, abs=1e-3)


def test_under_a_barostat_two_parameters_give_openmms_energies_plus_pv(tmp_path):
    system, state = systems.water_box_parts()
    (nonbonded,) = (force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    for ion, name in enumerate(("sodium", "chloride")):
        nonbonded.addGlobalParameter(name, 0)
        nonbonded.addParticleParameterOffset(name, ion, 2 * ion - 1, 0, 0)
    system.addForce(openmm.MonteCarloBarostat(200, systems.KELVIN, 2))
    states = "sodium = 0 1 1; chloride = 0 0 0.5"
    run = fold(tmp_path, (system, systems.langevin(), state), 10, energyFreq=5, energyStates=states)

    last = table_of(run).iloc[-1]

    context = systems.reference_context(system)
    context.setState(openmm.XmlSerializer.deserialize(run.result.text("checkpointState.xml.bz2")))
    assert (context.getParameter("sodium"), context.getParameter("chloride")) == (0, 0)
    for sodium, chloride in [(0, 0), (1, 0), (1, 0.5)]:
        context.setParameter("sodium", sodium)
        context.setParameter("chloride", chloride)
        now = context.getState(energy=True)
        pv = 200 * openmm.unit.bar * now.getPeriodicBoxVolume() * openmm.unit.AVOGADRO_CONSTANT_NA
        expected = (now.getPotentialEnergy() + pv).value_in_unit(openmm.unit.kilojoule_per_mole) / KT
        assert last[f"u(sodium={sodium} chloride={chloride})"] == pytest.approx(expected, abs=1e-4)
    freedom = 3 * system.getNumParticles() - system.getNumConstraints() - 3
    assert last["temperature"] == pytest.approx(2 * last["kinetic"] / (freedom * GAS_CONSTANT))


def test_the_work_of_a_switch_is_the_energy_that_the_system_gains(tmp_path):
    system, _, state = systems.springs(0)
    options = {"energyFreq": 100, "energyStates": STATES, "energyTemperature": 300}
    run = fold(tmp_path, (system, integrators.switching(400), state), 400, **options)

    table = table_of(run)

    first = run.initial_energy("potential") + run.initial_energy("kinetic")
    assert list(table["parameter(lambda)"]) == pytest.approx([0.25, 0.5, 0.75, 1])
    assert list(table["state"]) == [-1, 1, -1, 2]
    assert list(table["variable(work)"]) == pytest.approx(
        table["potential"] + table["kinetic"] - first, abs=0.1
    )
    assert table["variable(work)"].iloc[-1] > 20


@pytest.mark.parametrize("switches", [False, True])
def test_a_resumed_table_equals_an_unbroken_one_and_leaves_the_trajectory_alone(tmp_path, switches):
    system, _, state = systems.springs(0)
    parts = system, integrators.switching(3000) if switches else systems.langevin(seed=3), state
    options = {"energyFreq": 2, "energyStates": STATES, "energyTemperature": 300}
    plain = fold(tmp_path, parts, 3000, name="plain").finished().result
    unbroken = fold(tmp_path, parts, 3000, **options).finished().result
    launch = (tmp_path / "broken", "-inputs", tmp_path / "out-inputs", *REFERENCE)
    run = Core(*launch, "-hold")
    run.until("held")
    run.send("throttle", percent=1)
    run.send("go")
    run.until("stepping", step=3)
    run.stop().expect("interrupted", 102)
    with (run.work / "energies.csv").open("a") as table:
        table.write("rows past the checkpoint\n")

    resumed = Core(*launch).finished()

    assert resumed.first_step > 0
    assert resumed.result.files["energies.csv"] == unbroken.files["energies.csv"]
    assert (
        resumed.result.files["positions.xtc"]
        == unbroken.files["positions.xtc"]
        == plain.files["positions.xtc"]
    )


def test_a_force_that_does_not_move_the_atoms_is_left_out(tmp_path):
    system, integrator, state = systems.springs()
    offset = openmm.CustomExternalForce("1000")
    offset.addParticle(0)
    offset.setForceGroup(1)
    system.addForce(offset)
    integrator.setIntegrationForceGroups({0})
    run = fold(tmp_path, (system, integrator, state), 10, energyFreq=10)

    potential = table_of(run)["potential"][0]

    assert potential == pytest.approx(1250 * (vectors(run.result.xml(), "Positions") ** 2).sum())

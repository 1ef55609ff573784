"""What OpenMM does not save, a changed step size and a barostat's progress, outlasts a launch."""

import os
import shutil

import openmm
import pytest
from support import systems
from support.core import POCL, Core
from support.integrators import compound
from test_core_checkpoints import advance

BAROSTATS = {
    "MonteCarloBarostat": lambda every: openmm.MonteCarloBarostat(1, 300, every),
    "MonteCarloAnisotropicBarostat": lambda every: openmm.MonteCarloAnisotropicBarostat(
        [1] * 3, 300, True, True, True, every
    ),
    "MonteCarloFlexibleBarostat": lambda every: openmm.MonteCarloFlexibleBarostat(1, 300, every),
    "MonteCarloMembraneBarostat": lambda every: openmm.MonteCarloMembraneBarostat(1, 0, 300, 0, 0, every),
}


def fold(inputs, out, platform="Reference"):
    command = ("-inputs", inputs, "-platform", platform, "-np", 1)
    return Core(inputs.parent / out, *command, env=os.environ | POCL).finished()


def next_generation(inputs, result):
    (inputs / "state.xml").unlink(missing_ok=True)
    (inputs / "state.xml.bz2").write_bytes(result.files["checkpointState.xml.bz2"])


def beads(folder, integrator, steps, *forces, **options):
    system, state = systems.beads(*forces, saved_under=[systems.langevin(1)])
    return systems.write_unit(folder / "inputs", system, integrator, state, steps, **options)


def column(result, name):
    header, *rows = (line.split(",") for line in result.text("globals.csv").splitlines())
    return [float(row[header.index(name)]) for row in rows]


def growing():
    integrator = openmm.CustomIntegrator(1e-6)
    integrator.addGlobalVariable("made", 0)
    integrator.addPerDofVariable("visits", 0)
    integrator.addComputeGlobal("made", "made + 1")
    integrator.addComputeGlobal("dt", "dt + 1e-6")
    integrator.addComputePerDof("visits", "visits + 1")
    integrator.addComputePerDof("v", "v + dt*f/m")
    integrator.addComputePerDof("x", "x + dt*v")
    return integrator


def among_others(integrator):
    return compound(growing(), openmm.NoseHooverIntegrator(300, 10, 0.002), integrator, current=2)


@pytest.mark.parametrize("wrap", [lambda integrator: integrator, among_others], ids=["alone", "compound"])
def test_a_changed_step_size_goes_on_across_platforms_and_generations(tmp_path, wrap):
    inputs, saved = beads(tmp_path, wrap(growing()), 1000, globalVarFreq=1), 0
    for platform in ("Reference", "Reference", "OpenCL", "OpenCL"):
        saved = advance(tmp_path / "first", inputs, platform, beyond=saved).saved_step
    first = fold(inputs, "first").result
    next_generation(inputs, first)
    second = fold(inputs, "second").result

    times = column(first, "Time") + column(second, "Time")[1:]
    sizes = [after - before for before, after in zip(times, times[1:], strict=False)]
    assert sizes == pytest.approx([1e-6 * (step + 2) for step in range(2000)], rel=1e-4)
    assert column(second, "made")[-1] == 2000
    # OpenMM itself, and so any other core, can go on from the result.
    integrator = openmm.XmlSerializer.deserialize(second.text("checkpointIntegrator.xml.bz2"))
    context = systems.reference_context(systems.beads()[0], integrator)
    context.setState(openmm.XmlSerializer.deserialize(second.text("checkpointState.xml.bz2")))
    assert integrator.getStepSize()._value == pytest.approx(2001e-6, rel=1e-4)
    member = integrator if wrap is not among_others else integrator.getIntegrator(2)
    assert member.getPerDofVariableByName("visits")[0][0] == 2000


@pytest.mark.parametrize("platform", ["Reference", "OpenCL"])
def test_variable_leapfrog_loses_no_half_step_where_generations_join(tmp_path, platform):
    integrator = openmm.VariableVerletIntegrator(1)
    integrator.setMaximumStepSize(0.01)
    whole = fold(beads(tmp_path, integrator, 40, precision="double"), "whole", platform).result
    inputs = beads(tmp_path, integrator, 20, precision="double")
    next_generation(inputs, fold(inputs, "first", platform).result)
    second = fold(inputs, "second", platform).result

    assert second.summary["time_ps"] == pytest.approx(0.006 + 40 * 0.01)

    def velocities(result):
        return [float(node.get("x")) for node in result.xml().find("Velocities")]

    assert velocities(second) == pytest.approx(velocities(whole), abs=1e-9)


@pytest.mark.parametrize("name", BAROSTATS)
def test_a_barostat_keeps_its_count_across_platforms_and_generations(tmp_path, name):
    # A generation is shorter than the barostat's interval, so one that starts afresh never makes a move.
    inputs, saved = beads(tmp_path, systems.langevin(1), 600, BAROSTATS[name](1000), globalVarFreq=1), 0
    for platform in ("Reference", "CPU"):
        saved = advance(tmp_path / "first", inputs, platform, beyond=saved).saved_step
    next_generation(inputs, fold(inputs, "first").result)

    barostat = fold(inputs, "second").result.xml().find(f"Carryover/{name}")

    assert barostat.get("steps") == "200"
    assert sum(int(moves.get("attempted")) for moves in barostat) == 1


@pytest.mark.parametrize("name", BAROSTATS)
def test_a_barostat_keeps_the_size_of_its_moves(tmp_path, name):
    def sizes(result):
        return [float(moves.get("moveSize")) for moves in result.xml().find(f"Carryover/{name}")]

    inputs = beads(tmp_path, systems.langevin(1), 100, BAROSTATS[name](1))
    first = fold(inputs, "first").result
    (inputs / "core.xml").write_text(systems.core_xml(numSteps=1, xtcFreq=0))
    fresh = sizes(fold(inputs, "fresh").result)
    next_generation(inputs, first)

    second = fold(inputs, "second").result

    assert max(sizes(first)) > 1.15 * max(fresh)
    assert sizes(second) == pytest.approx(sizes(first), rel=0.11)


def test_a_barostats_progress_that_makes_no_sense_is_not_used(tmp_path):
    inputs = beads(tmp_path, systems.langevin(1), 5, BAROSTATS["MonteCarloBarostat"](1), globalVarFreq=5)
    frozen = '<MonteCarloBarostat steps="0"><Moves moveSize="0"/></MonteCarloBarostat>'
    state = inputs / "state.xml"
    state.write_text(
        state.read_text().replace("</State>", f'<Carryover version="1">{frozen}</Carryover></State>')
    )

    before, after = column(fold(inputs, "out").result, "volume")

    assert before != after


def test_a_compound_integrators_seed_repeats_its_trajectory(tmp_path):
    inputs = beads(tmp_path, compound(systems.langevin(5)), 10)
    first = fold(inputs, "out").result.files["positions.xtc"]
    shutil.rmtree(tmp_path / "out")

    assert fold(inputs, "out").result.files["positions.xtc"] == first

"""A project whose every frame can be calculated: beads on springs, with no thermostat.

Each run starts elsewhere. So a frame that is lost, repeated, or made from the wrong state has wrong values.
"""

import csv

import mdtraj
import numpy
import openmm
from support import systems

BEADS, MASS, STIFFNESS = 12, 12, 100
STEPS, FRAME_STEPS = 40_000, 5000
FRAMES = STEPS // FRAME_STEPS
# An XTC file rounds to 0.001 nm.
TOLERANCE_NM = 0.001


def first_state(run):
    angles = numpy.arange(BEADS * 3).reshape(BEADS, 3) * (1.1 + 0.3 * run)
    return numpy.sin(angles), 0.5 * numpy.cos(2 * angles)


def write_inputs(folder, runs=1):
    system, springs = openmm.System(), openmm.CustomExternalForce(f"{STIFFNESS / 2} * (x^2 + y^2 + z^2)")
    topology = openmm.app.Topology()
    chain = topology.addChain()
    for _ in range(BEADS):
        springs.addParticle(system.addParticle(MASS))
        topology.addAtom("C", openmm.app.element.carbon, topology.addResidue("BEA", chain))
    system.addForce(springs)
    outputs = {"xtcFreq": FRAME_STEPS, "trrFreq": FRAME_STEPS, "globalVarFreq": FRAME_STEPS}
    for run in range(runs):
        context, (positions, velocities) = systems.reference_context(system), first_state(run)
        context.setPositions(positions)
        context.setVelocities(velocities)
        state = context.getState(positions=True, velocities=True)
        integrator = openmm.VerletIntegrator(systems.STEP_PS)
        systems.write_unit(folder / f"run{run}", system, integrator, state, STEPS, **outputs)
    with open(folder / "beads.pdb", "w") as file:
        openmm.app.PDBFile.writeModel(topology, first_state(0)[0] * 10, file)
    return folder


def add_project(server, folder, runs=1, **options):
    server.add_project(write_inputs(folder, runs), keep_velocities=True, **options)


def expected_frames(run, count):
    """By the leapfrog rule, which OpenMM's VerletIntegrator follows."""
    kick, dt = STIFFNESS / MASS * systems.STEP_PS, systems.STEP_PS
    frame = numpy.linalg.matrix_power([[1 - kick * dt, dt], [-kick, 1]], FRAME_STEPS)
    state = numpy.array(first_state(run))
    return [(state := numpy.tensordot(frame, state, 1))[0] for _ in range(count)]


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def assert_exported(export, run, gens, formats=("xtc", "trr")):
    folder, steps = export / f"run{run}", numpy.arange(1, gens * FRAMES + 1) * FRAME_STEPS
    for ending in formats:
        trajectory = mdtraj.load(folder / f"clone0.{ending}", top=folder / "topology.pdb")
        numpy.testing.assert_allclose(trajectory.time, steps * systems.STEP_PS, rtol=1e-5)
        numpy.testing.assert_allclose(trajectory.xyz, expected_frames(run, len(steps)), atol=TOLERANCE_NM)
    assert [int(next(iter(row.values()))) for row in rows(folder / "clone0/globals.csv")] == [0, *steps]
    assert [int(row["gen"]) for row in rows(folder / "clone0/parts.csv")] == list(range(gens))

"""Tiny OpenMM input folders.

    water_box(folder, steps=100, xtcFreq=20)    # any other keyword is a core.xml option; None leaves one out
    write_unit(folder, *KINDS["drude"](), steps=60)

An integrator's randomSeed is 0, so local runs differ, unless a test sets it.
"""

import bz2
import functools
import gzip
from pathlib import Path

import numpy
import openmm
from openmm import app, unit

# water_box() has two ions, which are its "solute", and 62 waters.
WATER_BOX_SOLUTE = 2
STEP_PS = 0.002
KELVIN = 300
BEADS = 40
BEAD_MASS = 12

COMPRESSORS = {"": bytes, ".bz2": bz2.compress, ".gz": gzip.compress}


def core_xml(**options):
    lines = [f"  <{name} v='{value}'/>\n" for name, value in options.items() if value is not None]
    return f"<config>\n{''.join(lines)}</config>\n"


def write_unit(folder, system, integrator, state, steps, suffix="", **options):
    """Each of the three is an OpenMM object or its XML. `suffix` compresses the system and the state."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    usual = {"numSteps": steps, "xtcFreq": max(1, steps // 5), "checkpointFreq": -50, "viewerFreq": -25}
    (folder / "core.xml").write_text(core_xml(**(usual | options)))
    for name, thing in {"system": system, "integrator": integrator, "state": state}.items():
        ending = "" if name == "integrator" else suffix
        text = thing if isinstance(thing, str) else openmm.XmlSerializer.serialize(thing)
        (folder / f"{name}.xml{ending}").write_bytes(COMPRESSORS[ending](text.encode()))
    return folder


def water_box(folder, steps=100, seed=0, **options):
    """Salt water with PME and Langevin dynamics. The CPU platform makes several hundred steps a second."""
    system, state = _salt_water()
    return write_unit(folder, system, langevin(seed), state, steps, **options)


def water_box_parts():
    """A fresh System and its State, for a test to change."""
    return tuple(openmm.XmlSerializer.deserialize(text) for text in _salt_water())


def droplet(folder, steps=100, seed=0, **options):
    """Eight waters in a vacuum, which Reference steps many thousand times a second."""
    system, _, state = KINDS["langevin"]()
    return write_unit(folder, system, langevin(seed), state, steps, **options)


def beads(*forces, saved_under=None):
    """A periodic System of beads, each in a soft well, and a State at rest.

    With `saved_under`, an integrator and perhaps forces, the State is what a few warm steps with those leave.
    """

    def make(extras):
        system, well = openmm.System(), openmm.CustomExternalForce("50 * (x^2 + y^2 + z^2)")
        for _ in range(BEADS):
            well.addParticle(system.addParticle(BEAD_MASS))
        # It makes the system periodic, as a barostat needs.
        nothing = openmm.HarmonicBondForce()
        nothing.setUsesPeriodicBoundaryConditions(True)
        for force in (well, nothing, *extras):
            system.addForce(force)
        return system

    integrator, *others = saved_under or [langevin()]
    context = reference_context(make(others), integrator)
    context.setPositions([(0.01 * bead, 0.1, -0.1) for bead in range(BEADS)])
    if saved_under:
        context.setVelocitiesToTemperature(KELVIN, 1)
        integrator.step(3)
    extras = {"parameters": True, "integratorParameters": True} if saved_under else {}
    return make(forces), context.getState(positions=True, velocities=True, **extras)


def springs(value=0.5, count=10):
    """Beads whose energy is (1000 + 3000 lambda) r² / 2, as a System, an integrator and a warm State."""
    system = openmm.System()
    force = openmm.CustomCompoundBondForce(1, "(1000 + 3000 * lambda) * (x1^2 + y1^2 + z1^2) / 2")
    force.addGlobalParameter("lambda", value)
    force.addEnergyParameterDerivative("lambda")
    for _ in range(count):
        force.addBond([system.addParticle(BEAD_MASS)])
    system.addForce(force)
    return system, langevin(), warm_state(system, numpy.random.default_rng(1).normal(0, 0.04, (count, 3)))


def langevin(seed=0, step_ps=STEP_PS):
    integrator = openmm.LangevinMiddleIntegrator(KELVIN, 1, step_ps)
    integrator.setRandomNumberSeed(seed)
    return integrator


def reference_context(system, integrator=None):
    integrator = integrator or openmm.VerletIntegrator(STEP_PS)
    return openmm.Context(system, integrator, openmm.Platform.getPlatform("Reference"))


def warm_state(system, positions, integrator=None):
    context = reference_context(system, integrator)
    context.setPositions(positions)
    context.applyConstraints(1e-8)
    context.setVelocitiesToTemperature(KELVIN, 1)
    return context.getState(positions=True, velocities=True)


@functools.cache
def _salt_water():
    side, spacing = 4, 0.35
    model = _lattice(side, spacing, ions=True)
    model.topology.setUnitCellDimensions([side * spacing] * 3)
    system = app.ForceField("amber14/tip3p.xml").createSystem(
        model.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.6, ewaldErrorTolerance=0.005
    )
    state = warm_state(system, model.positions)
    return openmm.XmlSerializer.serialize(system), openmm.XmlSerializer.serialize(state)


def _lattice(side, spacing, ions=False):
    """Waters on a cubic lattice, each turned at random. With `ions`, the first two sites hold Na and Cl."""
    topology, positions = app.Topology(), []
    chain = topology.addChain()
    random = numpy.random.default_rng(1)
    salt = [("NA", app.element.sodium), ("CL", app.element.chlorine)] if ions else []
    for site in numpy.ndindex(side, side, side):
        centre = numpy.array(site) * spacing
        if salt:
            name, element = salt.pop(0)
            topology.addAtom(name, element, topology.addResidue(name, chain))
            positions.append(centre)
            continue
        residue = topology.addResidue("HOH", chain)
        oxygen = topology.addAtom("O", app.element.oxygen, residue)
        for name in ("H1", "H2"):
            topology.addBond(oxygen, topology.addAtom(name, app.element.hydrogen, residue))
        along, across, _ = numpy.linalg.qr(random.normal(size=(3, 3)))[0]
        positions += [centre, centre + 0.09572 * along, centre - 0.024 * along + 0.09266 * across]
    return app.Modeller(topology, [openmm.Vec3(*position) for position in positions] * unit.nanometer)


def _droplet(*files, **options):
    """Eight waters in a vacuum."""
    force_field = app.ForceField(*files)
    model = _lattice(2, 0.32)
    model.addExtraParticles(force_field)
    return force_field.createSystem(model.topology, **options), model.positions


def _in_droplet(integrator, *files, **options):
    system, positions = _droplet(*files, **options)
    return system, integrator, warm_state(system, positions, openmm.XmlSerializer.clone(integrator))


def _in_water_box(integrator, *forces):
    system, state = water_box_parts()
    for force in forces:
        system.addForce(force)
    return system, integrator, state


def _alchemical():
    """Switches a restraint on over SWITCHING_STEPS while it sums the work, as free-energy projects do."""
    system, positions = _droplet("tip3p.xml")
    restraint = openmm.CustomExternalForce("lambda_restraint * 100 * (x^2 + y^2 + z^2)")
    restraint.addGlobalParameter("lambda_restraint", 0)
    restraint.addParticle(21)
    system.addForce(restraint)

    integrator = openmm.CustomIntegrator(0.001)
    for name, value in {"step": 0, "work": 0, "before": 0, "kT": 2.494, "a": 0.999}.items():
        integrator.addGlobalVariable(name, value)
    integrator.addPerDofVariable("unconstrained", 0)
    integrator.addPerDofVariable("visits", 0)
    integrator.addUpdateContextState()
    integrator.addComputeGlobal("before", "energy")
    integrator.addComputeGlobal("step", "step + 1")
    integrator.addComputeGlobal("lambda_restraint", f"min(1, step / {SWITCHING_STEPS})")
    integrator.addComputeGlobal("work", "work + energy - before")
    integrator.addComputePerDof("visits", "visits + 1")
    integrator.addComputePerDof("v", "a * (v + dt * f / m) + sqrt((1 - a^2) * kT / m) * gaussian")
    integrator.addComputePerDof("x", "x + dt * v")
    integrator.addComputePerDof("unconstrained", "x")
    integrator.addConstrainPositions()
    integrator.addComputePerDof("v", "v + (x - unconstrained) / dt")
    return system, integrator, warm_state(system, positions)


def _implicit():
    system, positions = _droplet("tip3p.xml")
    solvent = openmm.GBSAOBCForce()
    for charge, radius, scale in [(-0.834, 0.15, 0.85), (0.417, 0.12, 0.85), (0.417, 0.12, 0.85)] * 8:
        solvent.addParticle(charge, radius, scale)
    system.addForce(solvent)
    return system, langevin(), warm_state(system, positions)


def _drude():
    integrator = openmm.DrudeLangevinIntegrator(KELVIN, 1, 1, 20, 0.0005)
    integrator.setMaxDrudeDistance(0.02)
    return _in_droplet(integrator, "swm4ndp.xml")


@functools.cache
def _amoeba_droplet():
    system, positions = _droplet("amoeba2018.xml", polarization="extrapolated")
    # Water uses none of these terms, and OpenMM takes many seconds to differentiate them for each context.
    for index, force in reversed(list(enumerate(system.getForces()))):
        if isinstance(force, openmm.CustomCompoundBondForce) and force.getNumBonds() == 0:
            system.removeForce(index)
    return system, warm_state(system, positions)


def _amoeba():
    system, state = _amoeba_droplet()
    return openmm.XmlSerializer.clone(system), langevin(step_ps=0.0005), state


SWITCHING_STEPS = 1000

# The integrators and forces that projects use. Each gives (system, integrator, state).
KINDS = {
    "verlet": lambda: _in_droplet(openmm.VerletIntegrator(STEP_PS), "tip3p.xml"),
    "langevin": lambda: _in_droplet(langevin(), "tip3p.xml"),
    "nose-hoover": lambda: _in_droplet(openmm.NoseHooverIntegrator(KELVIN, 10, STEP_PS), "tip3p.xml"),
    "alchemical": _alchemical,
    "barostat": lambda: _in_water_box(langevin(), openmm.MonteCarloBarostat(1, KELVIN, 5)),
    "virtual-sites": lambda: _in_droplet(langevin(), "tip4pew.xml"),
    "implicit-solvent": _implicit,
    "drude": _drude,
    "amoeba": _amoeba,
}

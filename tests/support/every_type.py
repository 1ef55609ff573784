"""Small units that between them use each of OpenMM's types, to compare two versions of it.

Each of CASES gives (system, integrator, state). Each is repeatable on Reference: its thermostat is at
0 K, or it has a seed.
"""

import functools
import re

import numpy
import openmm

from support import alchemy, feature_systems, integrators, systems

STEP_PS = 0.001


def _verlet():
    return openmm.VerletIntegrator(STEP_PS)


def _unit(system, positions, integrator=None):
    context = systems.reference_context(system)
    context.setPositions(positions)
    context.applyConstraints(1e-8)
    context.setVelocitiesToTemperature(systems.KELVIN, 1)
    return system, integrator or _verlet(), context.getState(positions=True, velocities=True)


def _water(*forces, integrator=None, change=None):
    """`change` is given the system and its NonbondedForce."""
    system, state = systems.water_box_parts()
    for force in forces:
        system.addForce(force)
    if change:
        change(system, feature_systems.nonbonded_of(system))
    return system, integrator or _verlet(), state


def _charged(method):
    def change(_, nonbonded):
        nonbonded.setNonbondedMethod(method)
        nonbonded.setParticleParameters(1, 1, *nonbonded.getParticleParameters(1)[1:])
        nonbonded.addGlobalParameter("more", 0.5)
        nonbonded.addParticleParameterOffset("more", 0, 1, 0.01, 0.2)

    return _water(change=change)


def _switched_offsets():
    """The parameter changes at each step, and with it the net charge and the dispersion."""

    def change(_, nonbonded):
        nonbonded.addGlobalParameter("lambda", 0)
        for atom in range(2, 60, 3):
            nonbonded.addParticleParameterOffset("lambda", atom, 0.05, 0.001, 0.5)

    system, _, state = _water(change=change)
    integrator = integrators.switching(20)
    integrator.setStepSize(STEP_PS / 10)
    return system, integrator, state


def _soft_core():
    system, _, state = _water()
    alchemy.hybridise(system, soft=range(2, 8), core=range(8, 14), resized=range(14, 20))
    return system, _verlet(), state


def _some_groups(integrator):
    """The force that would throw the first ion away is not among those that move the atoms."""
    throw = openmm.CustomExternalForce("3000 * x")
    throw.addParticle(0)
    throw.setForceGroup(3)
    integrator.setIntegrationForceGroups(0b11)
    return _water(throw, integrator=integrator)


def _cold_splitting():
    integrator = integrators.splitting(STEP_PS, friction=20)
    integrator.setGlobalVariableByName("b", 0)
    return integrator


def _beads(*forces):
    system = openmm.System()
    for _ in range(8):
        system.addParticle(12)
    for force in forces:
        system.addForce(force)
    lattice = numpy.array(list(numpy.ndindex(2, 2, 2))) * 0.4
    return _unit(system, lattice + numpy.random.default_rng(1).normal(0, 0.04, (8, 3)))


def _with_particles(force, *parameters):
    for _ in range(8):
        force.addParticle(*parameters)
    return force


def _bonded():
    cmap = openmm.CMAPTorsionForce()
    cmap.addTorsion(cmap.addMap(4, numpy.cos(numpy.arange(16.0))), 0, 1, 3, 2, 1, 3, 2, 6)
    torsions, series = openmm.PeriodicTorsionForce(), openmm.RBTorsionForce()
    torsions.addTorsion(0, 1, 3, 7, 3, 0.4, 2)
    series.addTorsion(4, 5, 7, 3, 1, 2, -3, 1.5, 2.5, -1)
    angle, torsion = openmm.CustomAngleForce("9 * cos(theta)^2"), openmm.CustomTorsionForce("sin(2 * theta)")
    angle.addAngle(0, 1, 5)
    torsion.addTorsion(0, 2, 6, 7)
    centroids = openmm.CustomCentroidBondForce(2, "30 * distance(g1, g2)^2")
    centroids.addBond([centroids.addGroup([0, 1]), centroids.addGroup([5, 6, 7], [1, 2, 3])])
    return _beads(cmap, torsions, series, angle, torsion, centroids)


def _tables():
    force = openmm.CustomCompoundBondForce(
        1, "a(x1) + b(x1, y1) + c(x1, y1, z1) + x1 * (d(1) + e(0, 1) + f(1, 0, 1))"
    )
    values = numpy.sin(numpy.arange(27.0))
    for name, table in {
        "a": openmm.Continuous1DFunction(values, -1, 1),
        "b": openmm.Continuous2DFunction(3, 9, values, -1, 1, -1, 1),
        "c": openmm.Continuous3DFunction(3, 3, 3, values, -1, 1, -1, 1, -1, 1),
        "d": openmm.Discrete1DFunction(values),
        "e": openmm.Discrete2DFunction(3, 9, values),
        "f": openmm.Discrete3DFunction(3, 3, 3, values),
    }.items():
        force.addTabulatedFunction(name, table)
    for atom in range(8):
        force.addBond([atom])
    return _beads(force)


def _many_body():
    born = openmm.CustomGBForce()
    born.addComputedValue("near", "exp(-r)", born.ParticlePair)
    born.addEnergyTerm("near^2", born.SingleParticle)
    born.addEnergyTerm("near1 * near2 / r", born.ParticlePair)
    triples = openmm.CustomManyParticleForce(3, "cos(angle(p1, p2, p3))^2")
    bridges = openmm.CustomHbondForce("20 * distance(a1, d1)^2 * cos(angle(a1, d1, d2))")
    bridges.addDonor(0, 1, -1)
    bridges.addAcceptor(6, -1, -1)
    rods = openmm.GayBerneForce()
    for atom in range(8):
        rods.addParticle(0.25, 1, atom ^ 1, -1, 0.3, 0.25, 0.25, 1, 1.1, 1.1)
    return _beads(_with_particles(born), _with_particles(triples), bridges, rods)


def _collective():
    force = openmm.CustomCVForce("500 * rmsd^2")
    force.addCollectiveVariable("rmsd", openmm.RMSDForce(numpy.array(list(numpy.ndindex(2, 2, 2))) * 0.3))
    return _beads(force)


def _transfer():
    pull = openmm.CustomBondForce("100 * r^2")
    pull.addBond(0, 7)
    force = openmm.ATMForce(0.2, 0.4, 0.1, 0, 0, 200, 100, 0.0625, 1)
    force.addForce(pull)
    for atom in range(8):
        force.addParticle(openmm.Vec3(0.2 * (atom == 0), 0, 0))
    return _beads(force)


def _older_transfer():
    """As OpenMM 8.1 wrote it."""
    system, *others = _transfer()
    return re.sub(r' p[ij][01]="-1"| type="fixed"', "", openmm.XmlSerializer.serialize(system)), *others


def _sites(*sites):
    system, integrator, state = _beads()
    pull = openmm.CustomExternalForce("100 * (x^2 + y * z)")
    for site in sites:
        system.setVirtualSite(index := system.addParticle(0), site)
        pull.addParticle(index)
    system.addForce(pull)
    positions = numpy.vstack([state.getPositions(asNumpy=True)._value, numpy.zeros((len(sites), 3))])
    return _unit(system, positions, integrator)


def _flat_sites():
    return _sites(
        openmm.TwoParticleAverageSite(0, 1, 0.4, 0.6),
        openmm.ThreeParticleAverageSite(0, 2, 4, 0.2, 0.3, 0.5),
        openmm.OutOfPlaneSite(1, 3, 5, 0.3, 0.2, 0.5),
        openmm.LocalCoordinatesSite([4, 5, 6], [1, 0, 0], [-1, 1, 0], [-1, 0, 1], openmm.Vec3(0.1, 0.2, 0.1)),
    )


def _implicit():
    system, _, state = systems.KINDS["implicit-solvent"]()
    return system, _verlet(), state


def _seeded(bath):
    return _water(bath, integrator=systems.langevin(seed=5, step_ps=STEP_PS))


def _method(method):
    return _water(change=lambda _, nonbonded: nonbonded.setNonbondedMethod(method))


def charged_box():
    """Over 1,000 atoms, with a net charge whose background has an energy of tens of kJ/mol."""
    system, positions = feature_systems.water_in(
        "tip3p.xml", "tip3p", numpy.diag([2.3] * 3), nonbondedCutoff=0.7
    )
    nonbonded = feature_systems.nonbonded_of(system)
    for atom in range(0, 300, 3):
        charge, *others = nonbonded.getParticleParameters(atom)
        nonbonded.setParticleParameters(atom, charge._value + 0.06, *others)
    context = systems.reference_context(system)
    context.setPositions(positions)
    openmm.LocalEnergyMinimizer.minimize(context, maxIterations=20)
    return _unit(system, context.getState(positions=True).getPositions(), systems.langevin(step_ps=STEP_PS))


_INTEGRATORS = {
    "langevin": lambda: openmm.LangevinIntegrator(0, 20, STEP_PS),
    "langevin-middle": lambda: openmm.LangevinMiddleIntegrator(0, 20, STEP_PS),
    "brownian": lambda: openmm.BrownianIntegrator(0, 500, STEP_PS),
    "nose-hoover": lambda: openmm.NoseHooverIntegrator(systems.KELVIN, 50, STEP_PS),
    "verlet": _verlet,
    "variable-verlet": lambda: openmm.VariableVerletIntegrator(1e-4),
    "custom": _cold_splitting,
    "compound": lambda: integrators.compound(_verlet(), _cold_splitting(), current=1),
}

CASES = {
    **{name: lambda make=make: _some_groups(make()) for name, make in _INTEGRATORS.items()},
    "charged-pme": functools.partial(_charged, openmm.NonbondedForce.PME),
    "charged-ewald": functools.partial(_charged, openmm.NonbondedForce.Ewald),
    "charged-ljpme": functools.partial(_charged, openmm.NonbondedForce.LJPME),
    "reaction-field": functools.partial(_method, openmm.NonbondedForce.CutoffPeriodic),
    "switched-offsets": _switched_offsets,
    "soft-core": _soft_core,
    "implicit-solvent": _implicit,
    "bonded": _bonded,
    "tables": _tables,
    "many-body": _many_body,
    "collective": _collective,
    "transfer": _older_transfer,
    "virtual-sites": _flat_sites,
    "barostat": lambda: _seeded(openmm.MonteCarloBarostat(1, 300, 2)),
    "flexible-barostat": lambda: _seeded(openmm.MonteCarloFlexibleBarostat(1, 300, 2, False)),
    "anisotropic-barostat": lambda: _seeded(
        openmm.MonteCarloAnisotropicBarostat((1, 2, 3), 300, True, True, True, 2)
    ),
    "membrane-barostat": lambda: _seeded(openmm.MonteCarloMembraneBarostat(1, 10, 300, 0, 0, 2)),
    "andersen": lambda: _seeded(openmm.AndersenThermostat(300, 50)),
}

_AXES = [openmm.Vec3(*row) for row in numpy.eye(3)]

# What OpenMM 8.1 lacks, skips or does otherwise, by the words with which it is refused.
NEWER = {
    "rigidScaling in MonteCarloBarostat": lambda: _water(openmm.MonteCarloBarostat(1, 300, 5, False)),
    "SymmetrySite in System": lambda: _sites(openmm.SymmetrySite(0, *_AXES, openmm.Vec3(1, 0, 0), False)),
    "NestedVirtualSites in System": lambda: _sites(
        openmm.TwoParticleAverageSite(0, 1, 0.4, 0.6), openmm.TwoParticleAverageSite(8, 2, 0.5, 0.5)
    ),
    "VariableLangevinIntegrator": lambda: _water(integrator=openmm.VariableLangevinIntegrator(0, 20, 1e-4)),
    "pi in ATMForce": _transfer,
    "RGForce": lambda: _beads(openmm.RGForce()),
    "DrudeForce": systems.KINDS["drude"],
}

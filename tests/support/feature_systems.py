"""Small systems that between them hold all that the fast path supports. bench.inputs builds and keeps them.

Each function returns a System, an integrator and positions.
"""

import random
import sys
from pathlib import Path

import numpy
import openmm
from openmm import app, unit

from support import alchemy
from support.integrators import KELVIN, langevin_middle, splitting

STEP_PS = 0.002
VILLIN = Path(sys.prefix) / "share/openmm/examples/python-examples/input.pdb"


def solvated(structure, files, water, box, **options):
    """The protein in `structure`, in new water. `box` holds the arguments of addSolvent that size the box."""
    random.seed(1)
    pdb = app.PDBFile(str(structure))
    model = app.Modeller(pdb.topology, pdb.positions)
    model.delete([each for each in model.topology.residues() if each.name.upper() in ("HOH", "CL", "NA")])
    force_field = app.ForceField(*files)
    model.addSolvent(force_field, model=water, **box)
    usual = {"nonbondedMethod": app.PME, "constraints": app.HBonds}
    return force_field.createSystem(model.topology, **(usual | options)), model.positions


def nonbonded_of(system):
    return next(force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))


def without_pair_table(system):
    """Nearly the same physics, which the CPU platform computes thirty times sooner: CHARMM without NBFIX."""
    system = openmm.XmlSerializer.clone(system)
    nonbonded = nonbonded_of(system)
    for index, force in reversed(list(enumerate(system.getForces()))):
        if isinstance(force, openmm.CustomNonbondedForce) and force.getNumTabulatedFunctions():
            (types, _, a), (_, _, b) = (force.getTabulatedFunction(i).getFunctionParameters() for i in (0, 1))
            for atom in range(system.getNumParticles()):
                own = int(force.getParticleParameters(atom)[0]) * (types + 1)
                charge = nonbonded.getParticleParameters(atom)[0]
                nonbonded.setParticleParameters(
                    atom, charge, (a[own] / b[own]) ** (1 / 6), b[own] ** 2 / a[own] / 4
                )
            system.removeForce(index)
    return system


def amber():
    """A net charge, a box that is not a cube, and a PME grid that is odd along each axis."""
    box = {"boxSize": openmm.Vec3(4.0, 3.4, 3.0), "neutralize": False}
    system, positions = solvated(
        VILLIN, ["amber14-all.xml", "amber14/tip3p.xml"], "tip3p", box, nonbondedCutoff=0.7
    )
    nonbonded_of(system).setPMEParameters(3.7, 45, 35, 27)
    return system, openmm.LangevinIntegrator(KELVIN, 1, STEP_PS), positions


def four_site():
    """CMAP, virtual sites, switching, and a rhombic dodecahedron."""
    side = 3.9
    vectors = [openmm.Vec3(1, 0, 0), openmm.Vec3(0, 1, 0), openmm.Vec3(0.5, 0.5, 0.5**0.5)]
    box = {"boxVectors": [vector * side for vector in vectors]}
    files = ["amber19-all.xml", "amber19/opc.xml"]
    system, positions = solvated(VILLIN, files, "tip4pew", box, nonbondedCutoff=0.8, switchDistance=0.7)
    return system, langevin_middle(STEP_PS), positions


def charmm():
    """Tabulated Lennard-Jones with a switch, Urey-Bradley terms, custom impropers, and a splitting."""
    box = {"boxSize": openmm.Vec3(3.6, 3.0, 2.8), "ionicStrength": 0.15 * unit.molar}
    files = ["charmm36.xml", "charmm36/water.xml"]
    system, positions = solvated(VILLIN, files, "tip3p", box, nonbondedCutoff=0.9, switchDistance=0.75)
    return system, splitting(STEP_PS), positions


def water_in(file, model, vectors, **options):
    force_field = app.ForceField(file)
    box = app.Modeller(app.Topology(), [])
    box.addSolvent(force_field, model=model, boxVectors=[openmm.Vec3(*vector) for vector in vectors])
    system = force_field.createSystem(box.topology, nonbondedMethod=app.PME, **options)
    return system, numpy.array(box.positions.value_in_unit(unit.nanometer))


def water():
    """The least that the fast path takes, for tests that make many steps."""
    vectors = numpy.diag([1.6, 1.6, 1.6])
    system, positions = water_in(
        "tip3p.xml", "tip3p", vectors, nonbondedCutoff=0.55, ewaldErrorTolerance=0.002
    )
    return system, langevin_middle(0.004), positions


def _custom(force, names, *terms, periodic=False, **parameters):
    """Adds each of `terms` with the force's own method for it. Keywords are global parameters."""
    kind = next(
        kind for kind in ("Bond", "Angle", "Torsion", "Particle") if hasattr(force, f"addPer{kind}Parameter")
    )
    for name in names.split():
        getattr(force, f"addPer{kind}Parameter")(name)
    for name, value in parameters.items():
        force.addGlobalParameter(name, value)
    for term in terms:
        getattr(force, f"add{kind}")(*term)
    if periodic:
        force.setUsesPeriodicBoundaryConditions(True)
    return force


def _restraints(oxygens, positions):
    a, b, c, d, e, f, g, h = oxygens[:8]
    every_function = (
        "k*(sin(r)+cos(r)+tan(r/4)+sec(r/4)+csc(1+r/4)+cot(1+r/4)+asin(r/4)+acos(r/5)+atan(r)+atan2(r,2)"
        "+sinh(r)+cosh(r)+tanh(r)+erf(r)+erfc(2*r)+exp(-r)+log(1+r)+sqrt(1+r)+abs(r-9)+min(r,9)+max(r,-1)"
        "+floor(k)+ceil(k)+step(k)*r+delta(k-k)*r+select(k,r,2*r)+(1+r)^2.5+(1+r)^-3+(1+r)^k+r^3)"
    )
    boresch = (
        "k*((distance(p1,p2)-1)^2+(angle(p1,p2,p3)-1.5)^2+cos(dihedral(p1,p2,p3,p4))"
        "+pointdistance(x4,y4,z4,x5,y5,z5))"
    )
    centroids = openmm.CustomCentroidBondForce(3, "k*(distance(g1,g2)^2+cos(angle(g1,g2,g3)))+pull*(z3-z1)")
    centroids.addGroup(list(range(0, oxygens[70])))
    centroids.addGroup([a, c, e], [1, 2, 3])
    centroids.addGroup([h])
    tethers = [(atom, [*positions[atom], 50]) for atom in oxygens[10:50]]
    return [
        _custom(openmm.CustomBondForce(every_function), "k", (a, b, [1.5]), (c, d, [0.5]), periodic=True),
        _custom(openmm.CustomBondForce("pull*k*(r-1)^2"), "k", (a, oxygens[-1], [2]), pull=3),
        _custom(openmm.CustomAngleForce("k*(cos(theta)-0.1)^2"), "k", (a, b, c, [9]), periodic=True),
        _custom(openmm.CustomTorsionForce("k*cos(theta-1)"), "k", (e, e + 1, f, f + 1, [0.5])),
        _custom(openmm.CustomExternalForce("k*periodicdistance(x,y,z,x0,y0,z0)^2"), "x0 y0 z0 k", *tethers),
        _custom(openmm.CustomExternalForce("pull*(x-y)^2+z^2"), "", (g, []), pull=3),
        _custom(openmm.CustomCompoundBondForce(5, boresch), "k", ([a, e, f, g, h], [0.5]), periodic=True),
        _custom(centroids, "k", ([0, 1, 2], [1]), ([2, 1, 0], [2]), pull=3),
    ]


def _add_site(system, positions, site, charge):
    """Returns the positions with the new site, which its parents' molecule does not feel."""
    nonbonded = nonbonded_of(system)
    index = system.addParticle(0)
    system.setVirtualSite(index, site)
    nonbonded.addParticle(charge, 1, 0)
    first = min(site.getParticle(i) for i in range(site.getNumParticles())) // 5 * 5
    for other in [*range(first, first + 5), *range(len(positions) // 5 * 5, index)]:
        nonbonded.addException(other, index, 0, 1, 0)
    return numpy.vstack([positions, positions[first]])


def restraints():
    """Every custom force and kind of virtual site, fixed atoms and far exceptions, in a skewed box."""
    vectors = [(2.3, 0, 0), (0.5, 2.2, 0), (-0.6, 0.7, 2.1)]
    system, positions = water_in("tip5p.xml", "tip5p", vectors, nonbondedCutoff=0.7, removeCMMotion=False)
    oxygens = list(range(0, len(positions), 5))
    for force in _restraints(oxygens, positions):
        system.addForce(force)
    a, b, c, d = oxygens[50:54]
    bonds, angles = openmm.HarmonicBondForce(), openmm.HarmonicAngleForce()
    torsions, series = openmm.PeriodicTorsionForce(), openmm.RBTorsionForce()
    bonds.addBond(a, b, 0.5, 20)
    angles.addAngle(a, a + 1, b, 2, 1)
    for periodicity, phase in [(1, 0.3), (3, 2), (3, 1), (6, 1)]:
        torsions.addTorsion(a + 1, a, a + 2, b, periodicity, phase, 0.2)
    series.addTorsion(c + 1, c, c + 2, d, 0.1, 0.2, -0.3, 0.15, 0.25, -0.1)
    for force in (bonds, angles, torsions, series):
        force.setUsesPeriodicBoundaryConditions(True)
        system.addForce(force)
    nonbonded = nonbonded_of(system)
    nonbonded.setExceptionsUsePeriodicBoundaryConditions(True)
    far = max(oxygens[:40], key=lambda atom: -abs(numpy.linalg.norm(positions[atom] - positions[a]) - 1))
    for atom in (a, far):
        for each in range(atom, atom + 3):
            system.setParticleMass(each, 0 if atom == far else system.getParticleMass(each))
    nonbonded.addException(a + 1, far + 1, 0.05, 0.1, 0.1)
    local = openmm.LocalCoordinatesSite(
        [c, c + 1, c + 2], [0.8, 0.1, 0.1], [-1, 0.5, 0.5], [0, -1, 1], openmm.Vec3(0.01, 0.02, 0.015)
    )
    positions = _add_site(system, positions, local, 0.02)
    positions = _add_site(
        system, positions, openmm.TwoParticleAverageSite(c + 1, len(positions) - 1, 0.4, 0.6), -0.02
    )
    return system, langevin_middle(0.001), positions


def vapour():
    """So thin that its clusters are wide, with flexible water and a drop that overflows the lists."""
    system, positions = water_in(
        "tip3p.xml", "tip3p", numpy.diag([2.0] * 3), nonbondedCutoff=0.9, rigidWater=False
    )
    system.setDefaultPeriodicBoxVectors(*numpy.diag([9.0, 7.0, 5.0]))
    nonbonded_of(system).setPMEParameters(2.5, 48, 40, 30)
    molecules = positions.reshape(-1, 3, 3)
    molecules[::8] += molecules[::8, :1] * [3.5, 2.5, 1.5] + [2.2, 0, 0]
    return system, openmm.VerletIntegrator(0.0005), positions


def alchemical():
    """Parameter offsets, a switched soft core and a bond that all change at each step, in a skewed box."""
    vectors = [(1.9, 0, 0), (0.4, 1.8, 0), (-0.5, 0.6, 1.8)]
    system, positions = water_in("tip3p.xml", "tip3p", vectors, nonbondedCutoff=0.65, switchDistance=0.55)
    nonbonded = nonbonded_of(system)
    nonbonded.setExceptionsUsePeriodicBoundaryConditions(True)
    nonbonded.addException(9, 60, -0.05, 0.3, 0.4)
    soft_core = alchemy.hybridise(system, soft=range(6), core=range(6, 18), resized=range(18, 24))
    soft_core.setUseSwitchingFunction(True)
    soft_core.setSwitchingDistance(0.5)
    bond = openmm.CustomBondForce("20*change*(r-0.6)^2")
    system.addForce(_custom(bond, "", (0, 30, []), periodic=True, change=0.4))
    return system, alchemy.switching(0.002), positions


BUILDERS = {
    "alchemical": alchemical,
    "amber": amber,
    "villin-four-site": four_site,
    "villin-charmm": charmm,
    "restraints": restraints,
    "vapour": vapour,
    "water": water,
}

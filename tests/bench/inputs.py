"""The systems of the benchmark and of the fast path's tests. Each is built once, in the build folder.

Building one needs OpenMM's force fields. Using one needs only its files.
"""

import bz2
import fcntl
import shutil
import sys
from pathlib import Path

from support.paths import BUILD, SHARED, ci_has_shared_folder, shared_data

FOLDER = BUILD / "bench"
STEP_PS = 0.004
BENCHMARKS = ("dhfr", "apoa1", "apoa1x4", "3a", "four-site", "charmm36", "hybrid")
FEATURES = ("alchemical", "amber", "villin-four-site", "villin-charmm", "restraints", "vapour", "water")
# Public units, which are used as they are.
PUBLIC = {"3a": "sars2-protein3a-custom-4fs", "fahbench-dhfr": "fahbench-dhfr"}
PARTS = ("system", "integrator", "state")


def is_available(name):
    """CI must not leave out a public unit that ../shared should have, so there it counts and then fails."""
    if name not in PUBLIC or (FOLDER / name).exists():
        return True
    return (SHARED / "data/units" / PUBLIC[name]).exists() or ci_has_shared_folder()


def read(name, part):
    """The XML of the system, the integrator or the state."""
    prepare(name)
    return bz2.decompress((FOLDER / name / f"{part}.xml.bz2").read_bytes()).decode()


def unpack(name, destination):
    destination.mkdir(parents=True)
    for part in PARTS:
        (destination / f"{part}.xml").write_text(read(name, part))
    return destination


def write_core_xml(folder, steps, **more):
    options = {"numSteps": steps, "precision": "mixed", "checkpointFreq": -5, "xtcFreq": -2, "viewerFreq": -1}
    lines = "".join(f"<{name} v='{value}'/>" for name, value in (options | more).items())
    (folder / "core.xml").write_text(f"<config>{lines}</config>\n")


def prepare(name):
    FOLDER.mkdir(parents=True, exist_ok=True)
    with open(FOLDER / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (FOLDER / name).exists():
            return
        draft = FOLDER / f"{name}.part"
        shutil.rmtree(draft, ignore_errors=True)
        if name in PUBLIC:
            shutil.copytree(shared_data(f"units/{PUBLIC[name]}"), draft)
        else:
            draft.mkdir()
            for part, text in zip(PARTS, _serialized(name), strict=True):
                (draft / f"{part}.xml.bz2").write_bytes(bz2.compress(text.encode()))
        draft.rename(FOLDER / name)


def _serialized(name):
    import openmm
    from support import alchemy, feature_systems, integrators

    if name in FEATURES:
        system, integrator, positions = feature_systems.BUILDERS[name]()
        state = _warmed(system, positions, integrator.getStepSize())
    else:
        system, positions = _benchmark_system(name)
        integrator, state = integrators.langevin_middle(STEP_PS), _at_rest(system, positions)
    if name == "hybrid":
        # As many atoms as a ligand has.
        alchemy.hybridise(system, soft=range(335, 350), core=range(305, 335))
        integrator = alchemy.switching(STEP_PS)
    return [openmm.XmlSerializer.serialize(thing) for thing in (system, integrator, state)]


def _warmed(system, positions, step):
    import openmm
    from support.feature_systems import without_pair_table

    integrator = openmm.LangevinMiddleIntegrator(300, 20, step)
    integrator.setRandomNumberSeed(1)
    platform = openmm.Platform.getPlatform("CPU")
    context = openmm.Context(without_pair_table(system), integrator, platform, {"Threads": "1"})
    context.setPositions(positions)
    context.computeVirtualSites()
    openmm.LocalEnergyMinimizer.minimize(context, 100, 60)
    context.setVelocitiesToTemperature(300, 1)
    integrator.step(100)
    context.setTime(0)
    context.setStepCount(0)
    return context.getState(positions=True, velocities=True)


def _at_rest(system, positions):
    """A large system is warmed up on the GPU, where that takes a second."""
    import openmm

    # A system with no forces is enough to hold the positions, and its context costs nothing.
    holder = openmm.System()
    holder.setDefaultPeriodicBoxVectors(*system.getDefaultPeriodicBoxVectors())
    for _ in range(system.getNumParticles()):
        holder.addParticle(1)
    context = openmm.Context(holder, openmm.VerletIntegrator(1), openmm.Platform.getPlatform("Reference"))
    context.setPositions(positions)
    return context.getState(positions=True)


def _benchmark_system(name):
    from openmm import Vec3, app, unit
    from support.feature_systems import solvated

    structures = Path(sys.prefix) / "share/openmm/examples/benchmarks"
    options = {"nonbondedCutoff": 0.9, "constraints": app.HBonds, "hydrogenMass": 1.5 * unit.amu}
    dhfr = structures / "5dfr_solv-cube_equil.pdb"
    if name == "four-site":
        box = {
            "boxVectors": [
                vector * 7.3 for vector in (Vec3(1, 0, 0), Vec3(0, 1, 0), Vec3(0.5, 0.5, 0.5**0.5))
            ]
        }
        return solvated(dhfr, ["amber19-all.xml", "amber19/opc.xml"], "tip4pew", box, **options)
    if name == "charmm36":
        options |= {"nonbondedCutoff": 1.2, "switchDistance": 1.0}
        box = {"boxSize": Vec3(7.45, 7.45, 7.45), "ionicStrength": 0.15 * unit.molar}
        return solvated(dhfr, ["charmm36.xml", "charmm36/water.xml"], "tip3p", box, **options)
    if name in ("dhfr", "hybrid"):
        model = app.PDBFile(str(dhfr))
        force_field = app.ForceField("amber99sb.xml", "tip3p.xml")
    else:
        model = app.PDBFile(str(structures / "apoa1.pdb"))
        force_field = app.ForceField("amber14/protein.ff14SB.xml", "amber14/lipid17.xml", "amber14/tip3p.xml")
    if name == "apoa1x4":
        tile, model = model, app.Modeller(model.topology, model.positions)
        a, b, c = tile.topology.getPeriodicBoxVectors().value_in_unit(unit.nanometer)
        for shift in (a, b, a + b):
            moved = [position + shift for position in tile.positions.value_in_unit(unit.nanometer)]
            model.add(tile.topology, moved * unit.nanometer)
        model.topology.setPeriodicBoxVectors([2 * a, 2 * b, c])
    return force_field.createSystem(model.topology, nonbondedMethod=app.PME, **options), model.positions

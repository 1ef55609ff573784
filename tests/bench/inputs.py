"""The benchmark systems, made from the structures that ship with OpenMM and kept in the build folder."""

import bz2
import sys
from pathlib import Path

from support.paths import BUILD

FOLDER = BUILD / "bench"
STEP_PS = 0.004
NAMES = ("dhfr", "apoa1", "apoa1x4")


def unpack(name, destination):
    """Writes the plain system, integrator and state. Needs OpenMM's Python API only the first time."""
    prepare(name)
    destination.mkdir(parents=True)
    for packed in (FOLDER / name).glob("*.bz2"):
        (destination / packed.stem).write_bytes(bz2.decompress(packed.read_bytes()))
    return destination


def write_core_xml(folder, steps):
    options = {"numSteps": steps, "precision": "mixed", "checkpointFreq": -5, "xtcFreq": -2, "viewerFreq": -1}
    lines = "".join(f"<{name} v='{value}'/>" for name, value in options.items())
    (folder / "core.xml").write_text(f"<config>{lines}</config>\n")


def prepare(name):
    if (FOLDER / name / "state.xml.bz2").exists():
        return
    import openmm

    system, positions = _build(name)
    integrator = openmm.LangevinMiddleIntegrator(300, 1, STEP_PS)
    # A system with no forces is enough to hold the positions, and its context costs nothing.
    holder = openmm.System()
    holder.setDefaultPeriodicBoxVectors(*system.getDefaultPeriodicBoxVectors())
    for _ in range(system.getNumParticles()):
        holder.addParticle(1)
    context = openmm.Context(holder, openmm.VerletIntegrator(1), openmm.Platform.getPlatform("Reference"))
    context.setPositions(positions)
    (FOLDER / name).mkdir(parents=True, exist_ok=True)
    for part, thing in {
        "system": system,
        "integrator": integrator,
        "state": context.getState(positions=True),
    }.items():
        text = openmm.XmlSerializer.serialize(thing).encode()
        (FOLDER / name / f"{part}.xml.bz2").write_bytes(bz2.compress(text))


def _build(name):
    from openmm import app, unit

    structures = Path(sys.prefix) / "share/openmm/examples/benchmarks"
    if name == "water":
        from support import systems

        system, state = systems.water_box_parts()
        return system, state.getPositions()
    if name == "dhfr":
        model = app.PDBFile(str(structures / "5dfr_solv-cube_equil.pdb"))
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
    options = {"nonbondedCutoff": 0.9, "constraints": app.HBonds, "hydrogenMass": 1.5 * unit.amu}
    return force_field.createSystem(model.topology, nonbondedMethod=app.PME, **options), model.positions

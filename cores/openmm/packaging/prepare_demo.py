"""Prepares the demo's inputs from the solvated villin headpiece that ships with OpenMM.

Usage: prepare_demo.py INPUT.pdb FOLDER
"""

import bz2
import sys
from pathlib import Path

import openmm
from openmm import app, unit

STEPS = 400
FRAMES = 10
TEMPERATURE = 300 * unit.kelvin
CORE_XML = f"""<config>
  <numSteps v='{STEPS}'/>
  <xtcFreq v='{STEPS // FRAMES}'/>
  <xtcAtoms v='solute'/>
  <checkpointFreq v='-25'/>
  <viewerFreq v='-5'/>
  <MWExclusionThreshold v='100'/>
  <precision v='mixed'/>
</config>
"""


def write_compressed(path: Path, thing: object) -> None:
    path.write_bytes(bz2.compress(openmm.XmlSerializer.serialize(thing).encode()))


def main(source: Path, folder: Path) -> None:
    pdb = app.PDBFile(str(source))
    system = app.ForceField("amber14/protein.ff14SB.xml", "amber14/tip3p.xml").createSystem(
        pdb.topology,
        nonbondedMethod=app.PME,
        nonbondedCutoff=0.9 * unit.nanometer,
        constraints=app.HBonds,
        hydrogenMass=3 * unit.dalton,
    )
    integrator = openmm.LangevinMiddleIntegrator(TEMPERATURE, 1 / unit.picosecond, 4 * unit.femtoseconds)
    folder.mkdir(parents=True, exist_ok=True)
    write_compressed(folder / "system.xml.bz2", system)
    (folder / "integrator.xml").write_text(openmm.XmlSerializer.serialize(integrator))

    # The structure comes from a simulation, so it only has to settle into this force field.
    context = openmm.Context(system, integrator, openmm.Platform.getPlatform("CPU"), {"Threads": "1"})
    context.setPositions(pdb.positions)
    context.applyConstraints(1e-6)
    context.setVelocitiesToTemperature(TEMPERATURE, 1)
    integrator.setStepSize(1 * unit.femtoseconds)
    integrator.step(50)
    context.setTime(0)
    context.setStepCount(0)
    state = context.getState(positions=True, velocities=True)
    write_compressed(folder / "state.xml.bz2", state)

    # The atoms of the trajectory, for programs that read it.
    solute = app.Modeller(pdb.topology, state.getPositions())
    solute.deleteWater()
    with (folder / "topology.pdb").open("w") as file:
        app.PDBFile.writeFile(solute.topology, solute.positions, file)
    (folder / "core.xml").write_text(CORE_XML)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

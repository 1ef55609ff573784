"""An export of chosen atoms, or of whole molecules, read back by MDTraj and OpenMM."""

import mdtraj
import numpy
import openmm
import pytest
from openmm import app
from support import systems
from support.daemon import slim_tar
from support.scripted import contents
from support.server import Server
from support.volunteer import Volunteer

CHAIN, LIGAND, WATERS = 24, 3, 8
SOLUTE = 2 * CHAIN + LIGAND
EDGE = 4.0
BOXES = {
    "cube": numpy.eye(3) * EDGE,
    "dodecahedron": numpy.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5**0.5]]) * EDGE,
}


def complex_in_water(box):
    """Two chains side by side, a ligand above them and waters. Returns it with its true positions."""
    system, bonds, topology = openmm.System(), openmm.HarmonicBondForce(), app.Topology()
    bonds.setUsesPeriodicBoundaryConditions(True)
    system.addForce(bonds)
    system.setDefaultPeriodicBoxVectors(*box)
    positions = []

    def add(residue_name, atoms):
        residue = topology.addResidue(residue_name, topology.addChain())
        for number, (name, element, position) in enumerate(atoms):
            topology.addAtom(name, element, residue)
            index = system.addParticle(element.mass)
            positions.append(position)
            if number:
                bonds.addBond(index - 1, index, numpy.linalg.norm(numpy.subtract(*positions[-2:])), 1000)

    carbon, oxygen, hydrogen = app.element.carbon, app.element.oxygen, app.element.hydrogen
    # They are longer than half of the box.
    for y in (0, 0.4):
        add("ROD", [(f"C{i}'", carbon, (0.11 * i, y, 0)) for i in range(CHAIN)])
    add("LIG", [(f"C{i}", carbon, (1.2, 0.2, 1.55 + 0.1 * i)) for i in range(LIGAND)])
    for x, y, z in numpy.random.default_rng(1).uniform(-1, 1, (WATERS, 3)) + (1.2, 0.2, 0):
        add(
            "HOH",
            [("H1", hydrogen, (x - 0.1, y, z)), ("O", oxygen, (x, y, z)), ("H2", hydrogen, (x, y + 0.1, z))],
        )
    return system, topology, numpy.array(positions)


@pytest.fixture(scope="module")
def folded(tmp_path_factory):
    """A run for each box, with every atom put at a random image. Each has two generations."""
    top = tmp_path_factory.mktemp("frames")
    for name, box in BOXES.items():
        system, topology, positions = complex_in_water(box)
        scattered = positions + numpy.random.default_rng(2).integers(-2, 3, positions.shape) @ box
        state = systems.warm_state(system, scattered)
        options = {"xtcFreq": 1, "trrFreq": 2, "saveForcesInTrr": 1}
        systems.write_unit(top / "in" / name, system, systems.langevin(), state, 2, **options)
        ending, writer = ("pdb", app.PDBFile) if name == "cube" else ("cif", app.PDBxFile)
        with open(top / "in" / name / f"model.{ending}", "w", newline="\r\n") as file:
            writer.writeFile(topology, positions * 10, file)
    with Server(top / "site", slim_tar()) as server:
        server.start().add_project(top / "in", gens=2)
        Volunteer(server, top / "work").finish(4)
        server.export(top / "plain")
        yield server, top / "plain"


def load(out, run, ending="xtc"):
    return mdtraj.load(out / f"run{run}/clone0.{ending}", top=str(next(out.glob(f"run{run}/topology.*"))))


@pytest.mark.parametrize(
    ("atoms", "chosen"),
    [("solute", range(SOLUTE)), ("50,3-5,4", [3, 4, 5, 50]), ("0-9,40-60", [*range(10), *range(40, 61)])],
)
def test_chosen_atoms_keep_their_numbers_and_their_names(folded, tmp_path, atoms, chosen):
    server, plain = folded

    server.export(tmp_path, 1, "--atoms", atoms)

    for run in range(2):
        for ending in ("xtc", "trr"):
            part, expected = load(tmp_path, run, ending), load(plain, run, ending).atom_slice(chosen)
            numpy.testing.assert_allclose(part.xyz, expected.xyz, atol=2e-6)
            assert (part.time == expected.time).all() and (
                part.unitcell_vectors == expected.unitcell_vectors
            ).all()
            assert [atom.name for atom in part.top.atoms] == [atom.name for atom in expected.top.atoms]
    assert app.PDBxFile(str(tmp_path / "run1/topology.cif")).topology.getNumAtoms() == len(chosen)
    # Steps, velocities and forces, which MDTraj's Trajectory leaves out.
    part, whole = (
        mdtraj.formats.TRRTrajectoryFile(str(out / "run0/clone0.trr"))._read(2, None, True, True)
        for out in (tmp_path, plain)
    )
    assert list(part[2]) == [2, 4]
    assert all((part[list_][:] == whole[list_][:, list(chosen)]).all() for list_ in (-2, -1))


@pytest.mark.parametrize("ending", ["xtc", "trr"])
def test_a_scattered_complex_comes_out_whole_and_in_the_middle(folded, tmp_path, ending):
    folded[0].export(tmp_path, 1, "--whole")

    for run, box in enumerate(BOXES.values()):
        true = complex_in_water(box)[2]
        expected = true - true[: 2 * CHAIN].mean(axis=0) + box.sum(axis=0) / 2
        frames = load(tmp_path, run, ending).xyz
        # Four steps move an atom by far less than this.
        assert len(frames) >= 2 and abs(frames - expected).max() < 0.15
        assert abs(load(folded[1], run, ending).xyz - expected).max() > EDGE


def test_other_atoms_are_refused_before_anything_is_written(folded, tmp_path):
    server, plain = folded
    before = contents(plain)

    for options, cause in [
        (["--out", plain, "--whole"], "was exported with other --atoms or --whole: its frames are 'all'"),
        (["--out", tmp_path / "new", "--atoms", "70-80"], "names atom 75, which the frames of run 0 lack"),
        (["--out", tmp_path / "new", "--atoms", "protein"], "--atoms must be numbers from 0 and ranges"),
    ]:
        assert cause in server.refusal("export", "--project", 1, *options)

    assert contents(plain) == before and not (tmp_path / "new").exists()

"""What the core computes and records, against OpenMM's Python API and MDTraj."""

import bz2
import csv
import json
import os
import re
import shutil

import mdtraj
import numpy
import openmm
import pytest
from openmm import unit
from support import systems
from support.core import POCL, Core, xtc_frames
from support.paths import BUILD, shared_data

REFERENCE = ("-platform", "Reference")


def fold(inputs, platform="Reference"):
    return Core(
        inputs.parent / "out", "-inputs", inputs, "-platform", platform, env=os.environ | POCL
    ).finished()


def final_vectors(run, name):
    return numpy.array([[float(node.get(axis)) for axis in "xyz"] for node in run.result.xml().find(name)])


def python_energies(inputs, platform="Reference"):
    def read(name):
        (path,) = inputs.glob(f"{name}.xml*")
        data = path.read_bytes()
        text = (bz2.decompress(data) if path.suffix == ".bz2" else data).decode()
        # Python goes by the root's name, where the core goes by its type.
        return openmm.XmlSerializer.deserialize(text.replace("stateCheckpoint", "State"))

    context = openmm.Context(read("system"), read("integrator"), openmm.Platform.getPlatform(platform))
    context.setState(read("state"))
    state = context.getState(energy=True)
    energies = state.getPotentialEnergy(), state.getKineticEnergy()
    return pytest.approx([energy.value_in_unit(unit.kilojoule_per_mole) for energy in energies], rel=1e-4)


def initial_energies(run):
    return [run.initial_energy("potential"), run.initial_energy("kinetic")]


@pytest.mark.parametrize("name", ["fahbench-dhfr", "sars2-protein3a-custom-4fs"])
def test_real_units_fold_from_the_energies_that_python_gives(tmp_path, name):
    inputs = tmp_path / "inputs"
    inputs.mkdir()
    for path in shared_data(f"units/{name}").iterdir():
        shutil.copyfile(path, inputs / path.name)
    (inputs / "core.xml").write_text(systems.core_xml(numSteps=4, xtcFreq=2, checkpointFreq=0, viewerFreq=0))
    run = fold(inputs, "CPU")
    assert initial_energies(run) == python_energies(inputs)
    assert xtc_frames(run.work / "positions.xtc")[2] == [2, 4]
    assert ("energy stored in state.xml is stale" in run.log) == (name == "fahbench-dhfr")


def test_opencl_on_pocl_agrees_with_python(tmp_path):
    system, state = systems.water_box_parts()
    inputs = systems.write_unit(tmp_path / "inputs", system, systems.langevin(), state, 20)
    run = fold(inputs, "OpenCL")
    assert re.search(r"^  Using OpenCL on platformId \d+ and gpu \d+$", run.log, re.M)
    assert initial_energies(run) == python_energies(inputs)


def test_the_demo_is_a_protein_whose_solute_matches_its_topology(tmp_path):
    inputs = BUILD / "demo/villin"
    run = Core(tmp_path / "out", "-inputs", inputs, "-steps", 1, "-np", 1).finished()
    topology = mdtraj.load(inputs / "topology.pdb").topology
    assert len(run.result.text("xtcAtoms.csv.bz2").split()) == topology.n_atoms
    # The viewer leaves out the ions, and infers elements although mass has been moved to the hydrogens.
    shown = json.loads((run.folder / "viewerTop.json").read_text())
    protein = [atom for atom in topology.atoms if atom.residue.is_protein]
    assert [atom[4] for atom in shown["atoms"]] == [atom.element.number for atom in protein]
    assert sorted(shown["bonds"]) == sorted(sorted([a.index, b.index]) for a, b in topology.bonds)


@pytest.mark.parametrize(
    ("options", "atoms"),
    [
        ({}, range(188)),
        ({"Atoms": "solute"}, range(systems.WATER_BOX_SOLUTE)),
        ({"Atoms": "7, 3,100"}, [3, 7, 100]),
        ({"MinAtom": 10, "MaxAtom": 29}, range(10, 30)),
    ],
)
def test_trajectories_hold_the_selected_atoms(tmp_path, options, atoms):
    atoms = list(atoms)
    both = {prefix + name: value for prefix in ("xtc", "trr") for name, value in options.items()}
    run = fold(systems.water_box(tmp_path / "inputs", 6, xtcFreq=2, trrFreq=-50, **both))
    expected = final_vectors(run, "Positions")[atoms]
    positions, _, steps = xtc_frames(run.work / "positions.xtc")
    assert steps == [2, 4, 6]
    assert positions[-1] == pytest.approx(expected, abs=6e-4)
    assert run.result.text("xtcAtoms.csv.bz2").split() == [str(atom) for atom in atoms]
    with mdtraj.formats.TRRTrajectoryFile(str(run.work / "records.trr")) as file:
        positions, _, steps, *_ = file.read()
    assert steps.tolist() == [3, 6]
    assert positions[-1] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("with_forces", [0, 1])
def test_trr_holds_velocities_and_forces_on_request(tmp_path, with_forces):
    system, integrator, state = systems.KINDS["langevin"]()
    options = {"xtcFreq": 0, "trrFreq": 10, "saveForcesInTrr": with_forces}
    run = fold(systems.write_unit(tmp_path / "inputs", system, integrator, state, 10, **options))
    assert "positions.xtc" not in run.result.files
    context = systems.reference_context(system)
    context.setPositions(final_vectors(run, "Positions"))
    forces = context.getState(forces=True).getForces(asNumpy=True)._value
    expected = numpy.concatenate([final_vectors(run, "Velocities")] + [forces] * with_forces).ravel()
    assert numpy.frombuffer(run.result.files["records.trr"], ">f4")[-len(expected) :] == pytest.approx(
        expected
    )


def test_water_with_virtual_sites_is_not_solute(tmp_path):
    system, integrator, state = systems.KINDS["virtual-sites"]()
    inputs = systems.write_unit(tmp_path / "inputs", system, integrator, state, 10, xtcAtoms="solute")
    run = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE).expect("bad-unit", 114)
    assert "select none of the 32 atoms" in run.verdict["reason"]


def test_globals_have_core22s_columns(tmp_path):
    options = {"globalVarFreq": 5, "globalVarFilename": "work.csv"}
    run = fold(systems.write_unit(tmp_path / "inputs", *systems.KINDS["alchemical"](), steps=10, **options))
    header, *rows = run.result.text("work.csv").splitlines()
    assert header == "Step,Time,lambda_restraint,a,before,kT,step,work,volume"
    assert [row.split(",")[:3] for row in rows] == [
        ["0", "0", "0"],
        ["5", "0.005", "0.005"],
        ["10", "0.01", "0.01"],
    ]


def test_viewer_files(tmp_path):
    run = fold(systems.water_box(tmp_path / "inputs", 8, viewerFreq=4))
    topology = json.loads((run.folder / "viewerTop.json").read_text())
    assert [atom[0] for atom in topology["atoms"][:5]] == ["Na", "Cl", "O", "H", "H"]
    assert topology["bonds"][:3] == [[2, 3], [2, 4], [5, 6]]
    frames = sorted(run.folder.glob("viewerFrame*"))
    assert [path.name for path in frames] == [f"viewerFrame{number}.json" for number in range(3)]
    boxes = (numpy.array(json.loads(frames[-1].read_text())) - final_vectors(run, "Positions")) / 1.4
    assert boxes == pytest.approx(boxes.round(), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "shown"), [({"MWExclusionThreshold": 30}, ["Cl"]), ({"disableViewer": 1}, None)]
)
def test_the_viewer_can_be_narrowed_or_turned_off(tmp_path, options, shown):
    run = fold(systems.water_box(tmp_path / "inputs", 2, **options))
    if shown is None:
        assert not list(run.folder.glob("viewer*"))
    else:
        assert [atom[0] for atom in json.loads((run.folder / "viewerTop.json").read_text())["atoms"]] == shown


def test_minimisation(tmp_path):
    def minimized(name, **options):
        run = fold(systems.droplet(tmp_path / name / "inputs", 1, **options))
        return run.initial_energy("potential"), run.result.text("science.log").count("Minimizer iteration")

    plain = minimized("plain")
    brief = minimized("brief", minimize=1, minimizeMaxIterations=3, minimizeReportFreq=1)
    loose = minimized("loose", minimize=1, minimizeTolerance=40, minimizeReportFreq=0)
    full = minimized("full", minimize=1)
    assert plain[0] > brief[0] > full[0] and plain[0] > loose[0] > full[0]
    assert plain[1] == loose[1] == 0 and brief[1] >= 3 and full[1] > 0


def test_a_state_without_velocities_gets_the_thermostats_temperature(tmp_path):
    inputs = systems.water_box(tmp_path / "inputs", 1)
    state = inputs / "state.xml"
    state.write_text(re.sub(r"<Velocities>.*</Velocities>", "", state.read_text(), flags=re.S))
    run = fold(inputs)
    assert "Drawing velocities at 300 K" in run.log
    freedoms = 3 * 188 - 3 * 62
    assert 2 * run.initial_energy("kinetic") / (freedoms * 0.0083145) == pytest.approx(300, rel=0.35)


@pytest.mark.parametrize("kind", ["nose-hoover", "alchemical"])
def test_a_state_saved_under_langevin_starts_an_integrator_that_has_variables(tmp_path, kind):
    system, integrator, state = systems.KINDS[kind]()
    context = systems.reference_context(system, systems.langevin())
    context.setState(state)
    saved = context.getState(positions=True, velocities=True, parameters=True, integratorParameters=True)
    run = fold(systems.write_unit(tmp_path / "inputs", system, integrator, saved, 5))
    assert len(run.result.xml().find("IntegratorParameters")) > 0


def test_stale_energies_warn_but_foreign_forces_fail(tmp_path):
    system, integrator, state = systems.KINDS["langevin"]()
    context = systems.reference_context(system)
    context.setState(state)
    text = openmm.XmlSerializer.serialize(
        context.getState(positions=True, velocities=True, forces=True, energy=True)
    )
    stale = re.sub(r'PotentialEnergy="[^"]*"', 'PotentialEnergy="-9999"', text)
    run = fold(systems.write_unit(tmp_path / "stale/inputs", system, integrator, stale, 1))
    assert "WARNING: The potential energy stored in state.xml is stale" in run.log

    foreign = re.sub(r'<Force x="[^"]*"', '<Force x="999"', text)
    inputs = systems.write_unit(tmp_path / "foreign", system, integrator, foreign, 1)
    run = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE).expect("bad-unit", 114)
    assert "forces stored in state.xml" in run.verdict["reason"]


def test_an_unknown_option_does_not_stop_a_unit_of_a_running_project(tmp_path):
    run = fold(systems.droplet(tmp_path / "inputs", 1, trrFrq=1))
    assert "unknown option 'trrFrq' (did you mean 'trrFreq'?)" in run.log


@pytest.mark.parametrize("platform", ["Reference", "CPU"])
def test_a_custom_integrator_finds_the_virtual_sites_where_its_atoms_have_moved(tmp_path, platform):
    system, pairs = openmm.System(), openmm.NonbondedForce()
    for mass, charge in [(10, 0), (10, 0), (0, 1), (10, -1)]:
        system.addParticle(mass)
        pairs.addParticle(charge, 0.1, 0)
    system.setVirtualSite(2, openmm.TwoParticleAverageSite(0, 1, 0.5, 0.5))
    system.addForce(pairs)
    context = systems.reference_context(system)
    context.setPositions([(0, 0.1, 0), (0, -0.1, 0), (0, 0, 0), (1, 0, 0)])
    context.setVelocities([(10, 1, 1), (10, -1, -1), (0, 0, 0), (0, 0, 0)])
    integrator = openmm.CustomIntegrator(0.01)
    integrator.addGlobalVariable("found", 0)
    integrator.addComputePerDof("x", "x + dt * v")
    integrator.addComputeGlobal("found", "energy")
    integrator.addComputePerDof("v", "v + dt * f / m")
    state = context.getState(positions=True, velocities=True)
    inputs = systems.write_unit(tmp_path / "in", system, integrator, state, 1, energyFreq=1, xtcFreq=0)

    run = Core(tmp_path / "out", "-inputs", inputs, "-platform", platform, "-keep-velocities").finished()

    coulomb, distance = 138.935458, 0.9
    (row,) = csv.DictReader(run.result.text("energies.csv").splitlines())
    assert float(row["variable(found)"]) == pytest.approx(-coulomb / distance, rel=1e-5)
    ion = run.result.xml().find("Velocities")[3]
    assert float(ion.get("x")) == pytest.approx(-0.01 * coulomb / distance**2 / 10, rel=1e-5)

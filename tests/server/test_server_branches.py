"""A run begins at a frame or a generation's end of another, with the real core."""

import json

import mdtraj
import numpy
import openmm
import pytest
from releases import springs
from support import integrators, made_up, systems
from support.core import xtc_frames
from support.daemon import slim_tar
from support.server import BACKENDS, Server
from support.volunteer import Volunteer


@pytest.fixture
def volunteer(lab, tmp_path):
    return Volunteer(lab, tmp_path / "work")


def write_start(folder, **start):
    folder.mkdir(parents=True)
    (folder / "start.json").write_text(json.dumps(start))
    return folder


def first_state(server, run):
    """As the server has stored it."""
    (text,) = (text for name, text in server.stored("inputs/").items() if f"/run{run}/state.xml" in name)
    return openmm.XmlSerializer.deserialize(made_up.plain(text))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_branch_that_keeps_its_velocities_retraces_its_parent(tmp_path, stack, backend):
    server = stack.enter_context(Server(tmp_path / "site", slim_tar(), backend=backend)).start()
    springs.add_project(server, tmp_path / "in")
    volunteer = Volunteer(server, tmp_path / "work")
    volunteer.finish()
    write_start(tmp_path / "more/end", run="run0", clone=0, gen=0)
    write_start(tmp_path / "more/middle", run=0, clone=0, frame=2)

    server.run("add-runs", tmp_path / "more", "--project", 1, "--keep-velocities")
    volunteer.finish(2)

    server.export(tmp_path / "out")
    expected = springs.expected_frames(0, 2 * springs.FRAMES)
    for run, skipped, frame in [(1, springs.FRAMES, None), (2, 3, 2)]:
        folder = tmp_path / f"out/run{run}"
        frames = mdtraj.load(folder / "clone0.xtc", top=folder / "topology.pdb")
        numbers = skipped + numpy.arange(springs.FRAMES)
        numpy.testing.assert_allclose(frames.xyz, numpy.take(expected, numbers, 0), atol=springs.TOLERANCE_NM)
        assert frames.time == pytest.approx((numbers + 1) * springs.FRAME_STEPS * systems.STEP_PS)
        parent = json.loads((folder / "run.json").read_text())["parent"]
        result = springs.rows(tmp_path / "out/run0/clone0/parts.csv")[0]["result"]
        assert parent == {"project": 1, "run": 0, "clone": 0, "gen": 0, "frame": frame, "result": result}
    assert "middle (from run 0, clone 0, frame 2)" in server.run("status", "--project", 1).stdout


def test_a_branch_from_an_xtc_frame_has_its_box_and_is_not_minimised_again(lab, volunteer, tmp_path):
    system, state = systems.water_box_parts()
    system.addForce(openmm.MonteCarloBarostat(1, 300, 1))
    options = {"minimize": 1, "minimizeMaxIterations": 5, "xtcFreq": 10}
    lab.add_project(
        systems.write_unit(tmp_path / "in", system, systems.langevin(), state, 20, **options), gens=2
    )
    volunteer.finish(2)
    place = ["--project=1", "--from-run=0", "--from-clone=0", "--from-frame=2", "--gens=1"]
    assert "has no velocities to keep" in lab.refusal("add-runs", *place, "--keep-velocities")

    assert "velocities drawn at 300.0 K" in lab.run("add-runs", *place).stdout
    volunteer.finish()

    assert "Minimizing" not in (volunteer.unit / "logfile_01.txt").read_text()
    lab.export(tmp_path / "out")
    with mdtraj.formats.XTCTrajectoryFile(str(tmp_path / "out/run0/clone0.xtc")) as file:
        positions, _, _, boxes = file.read()
    begun = first_state(lab, 1)
    numpy.testing.assert_allclose(begun.getPositions(asNumpy=True)._value, positions[2], atol=1e-6)
    numpy.testing.assert_allclose(begun.getPeriodicBoxVectors(asNumpy=True)._value, boxes[2], atol=1e-6)
    assert abs(boxes[2, 0, 0] - 1.4) > 1e-4
    assert xtc_frames(tmp_path / "out/run1/clone0.xtc")[1] == pytest.approx([0.08, 0.1])


def test_a_branch_in_another_project_takes_its_own_systems_parameters(lab, volunteer, tmp_path):
    lab.add_project(systems.write_unit(tmp_path / "in", *systems.springs(0.25), 20, globalVarFreq=20))
    volunteer.finish()
    folder = write_start(tmp_path / "stiffer", project=1, run=0, clone=0, gen=0)
    (folder / "system.xml").write_text(openmm.XmlSerializer.serialize(systems.springs(0.75)[0]))

    for project, options, value in [(2, {}, "0.75"), (3, {"saved_values": "keep"}, "0.25")]:
        lab.add_project(folder, id=project, **options)
        volunteer.finish()
        lab.export(tmp_path / f"out{project}", project)
        rows = springs.rows(tmp_path / f"out{project}/run0/clone0/globals.csv")
        assert [(round(float(row["Time"]), 9), row["lambda"]) for row in rows] == [
            (0.04, value),
            (0.08, value),
        ]


def test_a_frame_that_is_not_a_whole_state_is_refused(lab, volunteer, tmp_path):
    system, langevin, state = systems.springs(0)
    systems.write_unit(tmp_path / "in/part", system, langevin, state, 20, xtcMaxAtom=3)
    systems.write_unit(tmp_path / "in/switch", system, integrators.switching(20), state, 20)
    lab.add_project(tmp_path / "in")
    volunteer.finish(2)

    for number, (start, cause) in enumerate([
        ({"run": "part", "clone": 0, "frame": 0}, 'atoms, so no run can begin there. Give "gen": 0'),
        ({"run": "switch", "clone": 0, "frame": 0}, "changes the parameter lambda, and a frame"),
        ({"run": 0, "clone": 0, "frame": 0, "gen": 0}, 'either "gen" or "frame"'),
        ({"run": 0, "clone": 0, "frames": 0}, "did you mean 'frame'?"),
        ({"run": 0, "clone": 0, "frame": -1}, "'frame' in"),
        ({"run": "other", "clone": 0, "gen": 0}, "has 0 runs named 'other'"),
    ]):  # fmt: skip
        assert cause in lab.refusal("add-runs", write_start(tmp_path / str(number), **start), "--project", 1)

    own = write_start(tmp_path / "own", run="switch", clone=0, frame=0)
    (own / "system.xml").write_text(openmm.XmlSerializer.serialize(system))
    keeping = ["--project=1", "--saved-values=keep", "--temperature=300"]
    assert "changes the parameter lambda" in lab.refusal("add-runs", own, *keeping)

    (own / "system.xml").write_text(openmm.XmlSerializer.serialize(systems.water_box_parts()[0]))
    said = lab.refusal("add-runs", own, "--project=1")
    assert f"the state named in {own}/start.json has 10 positions" in said and "scratch" not in said

    # The last frame is the generation's end.
    lab.run("add-runs", write_start(tmp_path / "last", run=0, clone=0, frame=4), "--project", 1)
    assert len(lab.runs()) == 3

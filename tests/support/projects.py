"""Small real projects for the daemon to fold, and the check that their trajectories came out whole."""

import mdtraj
import numpy

from support import systems

FRAMES = 5


def add_water(server, steps=50, gens=1, clones=1, id=1, core=None, **options):
    """`core` holds core.xml options; the other keywords are add-project's."""
    inputs = systems.water_box(server.folder / f"water{id}", steps, **(core or {}))
    server.add_project(inputs, id=id, gens=gens, clones=clones, **options)


def assert_whole(server, steps=50, gens=1, clones=1, id=1):
    """Every generation is done once, and MDTraj finds each frame once, in order and at its time."""
    assert server.status(id) == {"waiting": 0, "running": 0, "done": gens * clones, "failed": 0}
    server.export(server.folder / "exported", id)
    expected = numpy.arange(1, gens * FRAMES + 1) * (steps // FRAMES)
    trajectories = []
    for clone in range(clones):
        with mdtraj.formats.XTCTrajectoryFile(str(server.folder / f"exported/run0/clone{clone}.xtc")) as file:
            positions, times, numbers, _ = file.read()
        assert list(numbers) == list(expected)
        numpy.testing.assert_allclose(times, expected * systems.STEP_PS, rtol=1e-5)
        assert numpy.isfinite(positions).all()
        trajectories.append(positions)
    return trajectories

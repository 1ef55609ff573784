"""The Python package, against a real server and the real core."""

import logging
import shutil
import subprocess
import sys

import mdtraj
import numpy
import openmm
import pandas
import pleat
import pytest
import requests
from openmm import app, unit
from support import systems
from support.core import VERSION
from support.paths import SOURCE
from support.proxy import Fault, Proxy
from support.scripted import Scripted, write_runs
from support.server import Server
from support.volunteer import Volunteer

SETTINGS = {
    "numSteps": 20,
    "xtcFreq": 10,
    "energyFreq": 5,
    "energyStates": {"lambda": numpy.array([0, 0.25, 0.5])},
}


@pytest.fixture
def scripted(tmp_path, core):
    """A server whose core does nothing, and a Lab for it."""
    with Server(tmp_path / "site", core) as server:
        yield server.start(), pleat.Lab(server.url, server.add_token(), progress=False)


def beads_topology():
    topology = app.Topology()
    residue = topology.addResidue("BEA", topology.addChain())
    for bead in range(10):
        topology.addAtom(f"C{bead}", app.element.carbon, residue)
    return topology


@pytest.mark.parametrize("source", ["checkout", "git"])
def test_pip_installs_it(tmp_path, source):
    checkout = tmp_path / "checkout"
    shutil.copytree(
        SOURCE / "src/python", checkout / "src/python", ignore=shutil.ignore_patterns("__pycache__")
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", checkout]
    for words in (["init"], ["add", "."], ["commit", "-m", "All"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    what = (
        checkout / "src/python"
        if source == "checkout"
        else f"git+{checkout.as_uri()}#subdirectory=src/python"
    )
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]

    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target=site", what], cwd=tmp_path, check=True
    )

    script = "import pleat, importlib.metadata as m\n"
    script += "print(pleat.Lab.__module__, pleat.__file__, m.version('pleat-lab'))"
    said = subprocess.check_output([sys.executable, "-E", "-c", script], cwd=tmp_path / "site", text=True)
    assert said.split() == ["pleat.lab", str(tmp_path / "site/pleat/__init__.py"), VERSION]
    assert (tmp_path / "site/pleat/py.typed").exists()


def test_openmm_objects_go_in_and_trajectories_and_tables_come_out(lab, tmp_path, capsys):
    system, integrator, state = systems.springs()
    runs = []
    for value in (0.25, 0.5):
        system.getForce(0).setGlobalParameterDefaultValue(0, value)
        extras = (
            {"topology": beads_topology(), "metadata": {"at": numpy.float32(value)}} if value == 0.25 else {}
        )
        runs.append(
            pleat.Run(f"lambda={value}", system, integrator, state=state, settings=SETTINGS, **extras)
        )
    api = pleat.Lab(lab.url, lab.add_token())
    project = api.add_project(1, runs, gens=2, temperature=300 * unit.kelvin, trial_platform="Reference")
    Volunteer(lab, tmp_path / "work").finish(4)

    project.wait()

    assert "4/4" in capsys.readouterr().err
    assert list(project.runs()["metadata"]) == [{"at": 0.25}, None]
    lab.export(out := tmp_path / "out")
    exported = mdtraj.load(out / "run0/clone0.xtc", top=out / "run0/topology.pdb")
    assert project.trajectory("lambda=0.25") == exported and len(exported) == 4
    part = project.trajectory(0, atoms=numpy.array([2, 3, 4, 7]))
    assert (part.xyz == pytest.approx(exported.xyz[:, [2, 3, 4, 7]])) and part.top.atom(3).name == "C7"
    assert project.trajectory(1, whole=True).xyz[:, 0] == pytest.approx(numpy.zeros((4, 3)))
    last = project.results(run=0)[-1].state().getPositions(asNumpy=True)._value
    assert last == pytest.approx(exported.xyz[-1], abs=0.001)
    energies = project.energies()
    table = pandas.read_csv(out / "run1/clone0/energies.csv", float_precision="round_trip")
    pandas.testing.assert_frame_equal(
        energies[energies["run"] == 1][table.columns].reset_index(drop=True), table
    )
    u_nk, dhdl = pleat.u_nk(energies), pleat.dhdl(energies)
    assert list(u_nk.columns) == [0, 0.25, 0.5]
    assert u_nk.index.names == dhdl.index.names == ["time", "lambda-lambda"]
    assert list(u_nk.index.get_level_values(1)) == [0.25] * 8 + [0.5] * 8
    assert list(dhdl["lambda"]) == pytest.approx(list((u_nk[0.5] - u_nk[0]) / 0.5))
    with pytest.raises(
        ValueError, match="the rows differ in charge, by which the table has no whole derivative"
    ):
        pleat.dhdl(energies.assign(**{"parameter(charge)": energies["run"]}))
    assert u_nk.attrs == {"temperature": pytest.approx(300), "energy_unit": "kT"}


def test_a_simulation_is_taken_as_it_stands_and_warnings_are_logged(lab, tmp_path, caplog):
    system, integrator, state = systems.springs()
    simulation = app.Simulation(
        beads_topology(), system, integrator, openmm.Platform.getPlatform("Reference")
    )
    simulation.context.setState(state)
    simulation.context.setParameter("lambda", 0.4)
    run = pleat.Run.from_simulation("now", simulation, SETTINGS)
    api = pleat.Lab(lab.url, lab.add_token(), progress=False)
    with pytest.raises(pleat.ApiError, match="runs/now/state.xml.gz has saved values") as refusal:
        api.add_project(1, run)
    assert refusal.value.status == 422 and api.projects().empty

    with caplog.at_level(logging.WARNING, "pleat"):
        project = api.add_project(1, run, saved_values="keep", trial_steps=0)

    assert "begins at none of the energyStates" in caplog.text
    Volunteer(lab, tmp_path / "work").finish()
    assert set(project.energies()["parameter(lambda)"]) == {0.4}
    with pytest.raises(ValueError, match="none of the energyStates"):
        pleat.u_nk(project.energies())


def test_a_stream_yields_each_result_once_and_follows_steering_and_invalidation(scripted, tmp_path):
    server, api = scripted
    project = api.add_project(1, write_runs(tmp_path / "in", "r10", "r9"), gens=2)
    client, seen = Scripted(server), []
    project.prioritise(1, run="r10")
    client.finish()

    for result in project.stream(poll_s=0.01, timeout_s=100):
        seen.append((result.name, result.gen))
        if len(seen) == 1:
            project.stop(run=[0])
            project.extend(run=1, clone=0, gens=3)
        if len(seen) < 3:
            client.finish()

    assert seen == [("r10", 0), ("r10", 1), ("r10", 2)] and list(project.stream()) == []
    assert list(project.clones()["state"]) == ["stopped", "finished"]
    (host,) = api.hosts().index
    stale = project.results()[0]
    assert api.invalidate(host)["results"] == 3 and project.results() == []
    with pytest.raises(pleat.ApiError, match="may have been invalidated"):
        stale.trajectory()
    client.finish(3)
    assert [result.gen for result in project.stream()] == [0, 1, 2]


def test_waiting_ends_on_a_failure_or_a_timeout(scripted, inputs):
    server, api = scripted
    project = api.add_project(1, inputs, max_failures=1)
    with pytest.raises(TimeoutError):
        project.wait(timeout_s=0.05, poll_s=0.01)
    client = Scripted(server)
    client.take()
    client.send("failed", reason="it blew up")

    with pytest.raises(
        pleat.UnitsFailed, match="1 clones of project 1 have failed. The latest cause: it blew up"
    ):
        project.wait()

    assert "the core's log" in project.logs() and project.retry() == 1
    project.retire()
    project.wait(poll_s=0.01)


def test_transfers_go_on_where_they_stopped(scripted, tmp_path, monkeypatch):
    server, token = scripted[0], scripted[0].add_token("second")
    inputs = write_runs(tmp_path / "in", "a", "b", "c")
    monkeypatch.setattr(pleat.connection, "PIECE_BYTES", 200)
    large = numpy.random.default_rng(1).bytes(300_000)
    with Proxy(server.port) as proxy:
        impatient = pleat.Lab(proxy.url, token, cache=tmp_path / "cache", patience_s=0)
        proxy.script("PUT ", Fault(), Fault(), Fault(status=503))
        with pytest.raises(pleat.ApiError):
            impatient.add_project(1, inputs)
        proxy.script("PUT ", Fault(cut_upload=20))
        pleat.Lab(proxy.url, token).add_project(1, inputs)
        # Each piece once, though three runs have it, and the listing.
        pieces = sum(-(-path.stat().st_size // 200) for path in (inputs / "a").iterdir())
        assert sum(call.status == 200 for call in proxy.matching("PUT ")) == pieces + 1

        Scripted(server).finish(files={"large.dat": large})
        proxy.script("GET .*large", Fault(cut_download=100_000), Fault(status=502))
        with pytest.raises(pleat.ApiError):
            impatient.project(1).results()[0].file("large.dat")
        proxy.script("GET .*large", Fault(cut_download=100_000))
        later = pleat.Lab(proxy.url, token, cache=tmp_path / "cache")

        assert later.project(1).results()[0].file("large.dat").read_bytes() == large
        assert proxy.downloaded("large") < 1.2 * len(large)


def test_mistakes_are_told_before_anything_is_sent(scripted):
    server, api = scripted
    system, integrator, state = systems.springs()
    run = pleat.Run("a", system, integrator, state=state, settings=SETTINGS)

    for mistake, cause in [
        (lambda: pleat.Lab("http://lab.invalid", "pleat_1"), "has no TLS"),
        (lambda: pleat.Lab("lab.invalid", "pleat_1"), "is not a lab's URL"),
        (lambda: pleat.Lab(server.url, "pleat_1\nX: y"), "the token is garbled"),
        (lambda: pleat.Run("a/b", start=pleat.Start(0, gen=0)), "cannot be one"),
        (lambda: pleat.Run("a", system, integrator, settings=SETTINGS), "exactly one of state"),
        (lambda: pleat.Run("a", system, state=state), "needs a system, an integrator and settings"),
        (lambda: api.add_project(1, [run, run]), "two of the runs are named 'a'"),
        (lambda: api.add_project(1, []), "there are no runs"),
    ]:
        with pytest.raises(ValueError, match=cause):
            mistake()
    with pytest.raises(pleat.ApiError, match="unknown or revoked"):
        pleat.Lab(server.url, "pleat_1")
    project = api.add_project(1, run)
    with pytest.raises(ValueError, match="the list is empty"):
        project.stop(run=[])
    with pytest.raises(ValueError, match="use pause"):
        project.stop()
    server.kill()
    with pytest.raises(requests.ConnectionError):
        pleat.Lab(server.url, "pleat_1")

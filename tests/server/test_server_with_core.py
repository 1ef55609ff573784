"""pleat-server and the real core agree on units, results and hand-backs."""

import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import mdtraj
import openmm.app
import pytest
from support import systems, v8
from support.core import CORE_ARCHIVE
from support.daemon import Daemon, slim_tar
from support.paths import PLEAT_SERVER, PLEATD, SOURCE
from support.server import BACKENDS, PATIENCE_S, Server, reserve_port
from support.volunteer import FINISHED, INTERRUPTED, Volunteer
from support.waiting import wait_until

STEPS = 4000


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_trajectory_is_whole_across_generations_and_a_hand_back(tmp_path, backend):
    inputs = systems.write_unit(tmp_path / "inputs", *systems.KINDS["langevin"](), STEPS, xtcFreq=100)

    with Server(tmp_path / "site", slim_tar(), backend=backend) as server:
        server.start().add_project(inputs, gens=2)
        volunteer = Volunteer(server, tmp_path / "work")
        volunteer.take()
        assert volunteer.launch().wait(PATIENCE_S) == FINISHED
        volunteer.upload("ok")

        volunteer.take()
        core = volunteer.launch()
        wait_until(lambda: volunteer.progress() > 0 or core.poll() is not None, pause_s=0.001)
        core.send_signal(signal.SIGINT)
        assert core.wait(PATIENCE_S) in (INTERRUPTED, FINISHED)
        volunteer.launch("-hand-back").wait(PATIENCE_S)
        volunteer.upload("returned")
        volunteer.take()
        assert volunteer.launch().wait(PATIENCE_S) == FINISHED
        volunteer.upload("ok")

        assert "to go on from step" in server.log()
        server.export(tmp_path / "out")

    with mdtraj.formats.XTCTrajectoryFile(str(tmp_path / "out/run0/clone0.xtc")) as file:
        positions, times, steps, _ = file.read()
    assert positions.shape == (80, 24, 3)
    assert list(steps) == list(range(100, 2 * STEPS + 1, 100))
    assert times == pytest.approx(steps * systems.STEP_PS)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_trial_refuses_what_the_core_cannot_run_and_prices_what_it_can(tmp_path, backend):
    system, _, state = systems.KINDS["langevin"]()
    systems.write_unit(tmp_path / "runs/RUN0", system, systems.langevin(), state, 100_000_000)
    broken = openmm.XmlSerializer.clone(system)
    broken.addForce(openmm.CustomExternalForce("x * undefined"))
    broken.getForces()[-1].addParticle(0)
    trial = ("add-project", tmp_path / "runs", "--id=1", "--trial-platform=reference")

    with Server(tmp_path / "site", slim_tar(), backend=backend) as server:
        for parts, cause in [
            ((system, systems.langevin(step_ps=0.5)), "blowing up|NaN"),
            ((broken, systems.langevin()), "undefined"),
        ]:
            systems.write_unit(tmp_path / "runs/RUN1", *parts, state, 1000)
            refused = server.run(*trial, check=False)
            assert re.search(f"run 1 .*RUN1.* fails .*({cause})", refused.stderr), refused.stderr
        assert "Projects:     none" in server.run("status").stdout and not server.stored("inputs/")

        systems.write_unit(tmp_path / "runs/RUN1", system, systems.langevin(), state, 1000)
        said = server.run(*trial, "--suggested").stdout

        ns_per_day = float(re.search(r"run 0 .* 200 steps on Reference.* at (\S+) ns/day.* 200 ns", said)[1])
        terms = v8.Client(server.start().url, server.root).assign()["assignment"]["data"]
    hours = 24 * 200 / ns_per_day
    assert terms["credit"] == pytest.approx(1000 * hours, rel=0.01)
    assert 3.9 * hours < terms["timeout"] / 3600 < 4.1 * hours + 1
    assert f"--credit {terms['credit']} --timeout {terms['timeout']} --deadline {terms['deadline']}" in said


def test_a_trial_draws_the_clones_velocities_and_measures_a_variable_step(tmp_path):
    system, integrator, state = systems.KINDS["langevin"]()
    context = systems.reference_context(system)
    context.setPositions(state.getPositions())
    context.setVelocitiesToTemperature(1e9, 1)
    context.setTime(5000)
    wild = context.getState(positions=True, velocities=True)
    variable = openmm.VariableLangevinIntegrator(300, 1, 1e-3)

    with Server(tmp_path / "site", slim_tar()) as server:

        def add(integrator, *options):
            inputs = systems.write_unit(tmp_path / "inputs", system, integrator, wild, 1000)
            return server.run(
                "add-project", inputs, "--id=1", "--trial-platform=reference", *options, check=False
            )

        for option in ("--keep-velocities", "--temperature=100000"):
            assert "in its trial" in add(integrator, option).stderr
        added = add(variable, "--suggested")

    assert added.returncode == 0, added.stderr
    assert 1e-4 < float(re.search(r"a unit of (\S+) ns", added.stdout)[1]) < 1e-2


def test_the_tutorial_leads_from_a_pdb_file_to_an_analysis(tmp_path, stack):
    """Only the port and the key size are changed, and the daemon gets the options that keep tests apart."""
    shutil.copy(Path(openmm.app.__file__).parent / "data/test.pdb", tmp_path / "protein.pdb")
    address = f"127.0.0.1:{stack.enter_context(reserve_port()).getsockname()[1]}"
    daemon = Daemon(tmp_path / "client")
    page = (SOURCE / "docs/tutorial.md").read_text().replace("127.0.0.1:8080", address)
    page = page.replace("init lab", "init lab --key-bits 2048")
    page = page.replace("pleatd --", f"{PLEATD} {shlex.join(daemon.command()[2:])} --")
    script = "set -e\n"
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        script += f"{sys.executable} - <<'END'\n{block}END\n" if language == "python" else block
    script = script.replace("serve lab &", "serve lab >ready &\nuntil [ -s ready ]; do sleep 0.1; done")
    environment = daemon.env | {
        "PATH": f"{PLEAT_SERVER.parent}:{os.environ['PATH']}",
        "CORES": str(CORE_ARCHIVE.parent),
    }

    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=tmp_path,
            env=environment | {"OPENMM_CPU_THREADS": "1"},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            code = shell.wait(4 * PATIENCE_S)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    said = (tmp_path / "output").read_text()
    assert code == 0 and "Suggested for volunteers" in said, said
    found = re.findall(r"clone \d: 6 frames to 0.12 ps, RMSD (\S+) nm, radius of gyration (\S+) nm", said)
    assert len(found) == 2, said
    assert all(0 < float(rmsd) < 0.1 and 0.8 < float(radius) < 1.2 for rmsd, radius in found)
    run0 = tmp_path / "trajectories/run0"
    assert (run0 / "clone0.xtc").read_bytes() != (run0 / "clone1.xtc").read_bytes()
    rows = [line.split(",") for line in (run0 / "clone1/globals.csv").read_text().splitlines()[1:]]
    assert [float(row[1]) for row in rows] == pytest.approx([0.002 * step for step in range(0, 61, 10)])
    assert [int(row[0]) for row in rows] == list(range(0, 61, 10))
    assert (run0 / "clone1/parts.csv").read_text().count('"CPU","mixed"') == 2

"""Scripts that have only a URL and a token run whole campaigns, which a real daemon folds."""

import json
import math
import os
import re
import ssl
import subprocess
import sys
from pathlib import Path

import numpy
import pleat
import pytest
from releases import fixtures
from support import v8
from support.daemon import slim_tar
from support.paths import SOURCE
from support.server import PATIENCE_S, Server
from support.volunteer import Volunteer, with_scaled_potentials
from support.waiting import wait_until

EXAMPLES = SOURCE / "docs/examples"
PROJECT = 2
# Honest sampling is further off than this many standard errors once in 100,000 times.
SIGMAS = 4.5


def launch(stack, server, script, **variables):
    variables |= {"PLEAT_TOKEN": server.add_token(), "PYTHONPATH": f"{SOURCE / 'src/python'}:{EXAMPLES}"}
    command = [sys.executable, "-B", script, server.url, str(PROJECT)]
    process = stack.enter_context(
        subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE)
    )
    stack.callback(process.kill)
    wait_until(
        lambda: process.poll() is not None or f"Added project {PROJECT}" in server.log(), "the project"
    )
    return process


def output_of(process, daemon):
    """Spares the daemon its wait after it has found no work."""

    def has_ended():
        daemon.ctl("unpause", check=False)
        return process.poll() is not None

    wait_until(has_ended, "the script", PATIENCE_S, pause_s=0.5)
    assert process.returncode == 0
    return process.stdout.read().decode()


def test_the_free_energy_example_finds_the_exact_value(lab, stack, make_daemon):
    script = launch(stack, lab, EXAMPLES / "free_energy.py")

    said = output_of(script, make_daemon(lab).start())

    value, error = map(float, re.search(r"Free energy: (\S+) \+- (\S+) kT", said).groups())
    assert error < 0.25 and abs(value - 15 * math.log(4)) < SIGMAS * error


def test_alchemlybs_estimators_take_the_examples_table(lab, stack, make_daemon):
    estimators = pytest.importorskip("alchemlyb.estimators")
    output_of(launch(stack, lab, EXAMPLES / "free_energy.py"), make_daemon(lab).start())
    energies = pleat.Lab(lab.url, lab.add_token("reader", "--read-only")).project(PROJECT).energies()
    lambdas = numpy.array([0, 0.2, 0.5, 1])

    for fitted, exact in (
        (estimators.MBAR().fit(pleat.u_nk(energies)), 15 * math.log(4)),
        (estimators.BAR().fit(pleat.u_nk(energies)), 15 * math.log(4)),
        (estimators.TI().fit(pleat.dhdl(energies)), numpy.trapezoid(45 / (1 + 3 * lambdas), lambdas)),
    ):
        assert fitted.delta_f_.loc[0, 1] == pytest.approx(exact, abs=SIGMAS * 0.17)


def test_the_adaptive_example_begins_each_round_at_the_frames_that_it_picked(lab, stack, make_daemon):
    script = launch(stack, lab, EXAMPLES / "adaptive_sampling.py")

    said = output_of(script, make_daemon(lab).start())

    assert re.findall(r"Round \d: (\d+) frames", said) == ["200", "400", "600"]
    project = pleat.Lab(lab.url, lab.add_token("reader", "--read-only")).project(PROJECT)
    runs = project.runs()
    assert [metadata["round"] for metadata in runs["metadata"]] == [0, 1, 1, 2, 2]
    for number, run in runs[1:].iterrows():
        parent = project.trajectory(run["parent"]["run"], run["parent"]["clone"])[run["parent"]["frame"]]
        branch = project.trajectory(number)
        assert parent.xyz[0, 0, 0] == pytest.approx(run["metadata"]["x"])
        assert branch.time[0] == pytest.approx(parent.time[0] + 0.05)
        # Ten steps take it about 0.02 nm.
        assert abs(branch.xyz[0] - parent.xyz[0]).max() < 0.12


@pytest.mark.parametrize(
    ("folder", "backend"), [("new", "embedded"), ("new", "fleet"), ("released", "embedded")]
)
def test_a_script_adapts_a_project_bans_a_junk_host_and_gets_clean_results(
    tmp_path, stack, make_daemon, folder, backend
):
    tls = v8.tls_files(tmp_path)
    template = fixtures.unpack("server", tmp_path) if folder == "released" else None
    server = stack.enter_context(
        Server(tmp_path / "site", slim_tar(), tls=tls, backend=backend, template=template)
    )
    if template:
        server.publish(slim_tar())
        server.run("pause", "--project", 1)
    script = launch(stack, server.start(), Path(__file__).with_name("campaign.py"), SSL_CERT_FILE=str(tls[0]))
    junk = Volunteer(server, tmp_path / "junk", "junk", ssl.create_default_context(cafile=tls[0]))
    junk.finish(2, with_scaled_potentials)

    found = json.loads(
        output_of(script, make_daemon(server, user="honest", env={"SSL_CERT_FILE": tls[0]}).start())
    )

    value, error = found["clean"]
    assert error < 0.25 and abs(value - found["exact"]) < SIGMAS * error
    assert abs(found["tainted"][0] - found["exact"]) > 10 * error
    assert found["users"] == ["honest"]
    assert (found["taken_back"]["results"], found["taken_back"]["later_results"]) == (2, 1)
    assert found["times"] == pytest.approx(numpy.arange(1, 21) * 24.0)
    assert found["potentials"] == pytest.approx(500 * numpy.array(found["squares"]), abs=1)
    assert (server.hosts()["junk"]["state"], server.hosts()["junk"]["credit"]) == ("banned", 0)
    if template:
        assert server.status(1)["done"] == 3

"""The fast path's kernels under NVIDIA's compute-sanitizer."""

import os
import shutil
import subprocess
import sys

import pytest
from support.fast_path import HAS_CARD
from support.paths import SOURCE

pytestmark = pytest.mark.skipif(
    not (HAS_CARD and shutil.which("compute-sanitizer")), reason="there is no NVIDIA GPU with a CUDA Toolkit"
)

# Each tool's steps for the hot water, which soon outruns its lists. In 262 every launch plan has its turn.
# A step under racecheck takes seconds.
TOOLS = {"memcheck": 262, "synccheck": 262, "initcheck": 62, "racecheck": 1}
# Between them the cases launch every kernel, overflow a list, and spread a plane in strips.
SCRIPT = """
import sys
import openmm
from support.fast_path import Case, fast_platform
cases = {name: Case(name) for name in ("restraints", "vapour", "water", "alchemical")}
cases["strips"] = Case("water")
cases["strips"].nonbonded.setPMEParameters(2, 250, 250, 6)
cases["alchemical"].system.getForces()[-2].setUseLongRangeCorrection(True)
cases["water"].integrator = openmm.LangevinMiddleIntegrator(5000, 100, 0.002)
for name, every in {"restraints": 2, "water": 5}.items():
    cases[name].system.addForce(openmm.MonteCarloBarostat(1, 300, every))
if sys.argv[1] != "1":
    cases["villin-charmm"] = Case("villin-charmm")
for name, case in cases.items():
    run = case.start(fast_platform()).step({"water": int(sys.argv[1]), "restraints": 2}.get(name, 1))
    run.context.getState(positions=True)
    figures = ("ListOverflows", "EarlyRebuilds", "GraphLaunches")
    print(name, *(run.figure(figure) > 0 for figure in figures), flush=True)
"""


@pytest.fixture(scope="module")
def sanitized():
    """All tools run at once."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(SOURCE / "tests"), *sys.path])}
    command = ["--error-exitcode", "9", "--print-limit", "5", sys.executable, "-c", SCRIPT]
    return {
        tool: subprocess.Popen(
            ["compute-sanitizer", "--tool", tool, *command, str(steps)], env=environment, **options
        )
        for tool, steps in TOOLS.items()
    }


@pytest.mark.parametrize("tool", TOOLS)
def test_it_finds_no_error(sanitized, tool):
    output, _ = sanitized[tool].communicate()

    print(output)
    assert sanitized[tool].returncode == 0
    assert "vapour True" in output and ("water False True True" in output or tool == "racecheck")

"""The machines that tests/gpu/bundle is for have few of the packages that the other tests use."""

import subprocess
import sys

from support.paths import SOURCE

SCRIPT = """
import importlib.metadata, runpy, sys
import numpy, openmm, pytest
before = set(sys.modules)
for path in sys.argv[1:]:
    runpy.run_path(path)
packages = importlib.metadata.packages_distributions()
print(*sorted({name.split(".")[0] for name in set(sys.modules) - before} & set(packages) - before))
"""


def test_what_runs_on_a_card_needs_only_pytest_numpy_and_openmm():
    tests = SOURCE / "tests"
    benchmarks = [
        tests / f"bench/{name}.py" for name in ("speed", "kernel_limits", "one_process", "own_cufft")
    ]
    files = [tests / "conftest.py", *tests.glob("gpu/*.py"), *tests.glob("cores/fastpath/*.py"), *benchmarks]

    done = subprocess.run([sys.executable, "-c", SCRIPT, *files], cwd=tests, capture_output=True, text=True)

    assert (done.returncode, done.stdout.split()) == (0, []), done.stderr

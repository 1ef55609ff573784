"""The rule for tests that read ../shared, tried on a one-test checkout in each language."""

import os
import shutil
import subprocess
import sys

import pytest
from support.paths import SOURCE

PYTHON_TEST = """
from paths import shared_data

def test_reads():
    assert shared_data("set.txt").read_text() == "data"
"""
CPP_TEST = """
#include "support/testing.h"

TEST(Shared, Reads) { REQUIRE_SHARED_DATA("set.txt"); }
"""
# CI, what lies beside the checkout, and the outcome.
CASES = [
    ("true", "shared/data/set.txt", "passed"),
    ("true", "shared/data/other.txt", "failed"),
    ("true", "shared/notes.md", "failed"),
    ("true", None, "skipped"),
    ("", "shared/data/other.txt", "skipped"),
    ("", None, "skipped"),
]


def with_pytest(checkout):
    folder = checkout / "tests/support"
    folder.mkdir(parents=True)
    shutil.copy(SOURCE / "tests/support/paths.py", folder)
    (folder / "test_reads.py").write_text(PYTHON_TEST)
    return [sys.executable, "-m", "pytest", "-q", "-ra", folder]


def with_googletest(checkout):
    (checkout / "reads.cpp").write_text(CPP_TEST)
    flags = ["-std=c++20", f"-I{SOURCE}/include", f"-I{SOURCE}/tests", f'-DPLEAT_SOURCE_DIR="{checkout}"']
    libraries = ["-lgtest_main", "-lgtest", "-lfmt", "-pthread"]
    subprocess.run(["g++", *flags, "reads.cpp", "-o", "reads", *libraries], cwd=checkout, check=True)
    return [checkout / "reads"]


@pytest.mark.parametrize("prepare", [with_pytest, with_googletest])
def test_a_missing_file_fails_only_in_ci_and_only_if_the_folder_exists(tmp_path, prepare):
    checkout = tmp_path / "checkout"
    checkout.mkdir()
    command = prepare(checkout)

    for ci, file, expected in CASES:
        shutil.rmtree(tmp_path / "shared", ignore_errors=True)
        if file:
            (tmp_path / file).parent.mkdir(parents=True)
            (tmp_path / file).write_text("data")
        env = os.environ | {"CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

        done = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)

        outcome = "failed" if done.returncode else "skipped" if "SKIPPED" in done.stdout else "passed"
        assert outcome == expected, (ci, file, done.stdout, done.stderr)
        assert ("../shared/data/set.txt is absent" in done.stdout) == (expected != "passed")

"""The parts of the set-up script that a machine with everything installed never reaches."""

import hashlib
import shutil
import subprocess

import pytest
from support.paths import SOURCE

DOWNLOAD = b"#!/bin/sh\n"


@pytest.fixture
def fetch_micromamba(tmp_path):
    """Runs the script's search for a conda tool on a PATH that has none, with `pinned` as the checksum."""
    (tmp_path / "bin").mkdir()
    for tool in ("curl", "sha256sum", "mkdir", "rm", "chmod", "mv"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    (tmp_path / "release").write_bytes(DOWNLOAD)

    def fetch(pinned=None):
        lines = (SOURCE / "packaging/dependencies.sh").read_text().splitlines()
        if pinned:
            lines = [
                f"MICROMAMBA_SHA256={pinned}" if "MICROMAMBA_SHA256=" in line else line for line in lines
            ]
        environment = {"PATH": tmp_path / "bin", "PLEAT_CACHE": tmp_path / "cache"}
        environment["PLEAT_MICROMAMBA_URL"] = (tmp_path / "release").as_uri()
        command = [shutil.which("bash"), "-euc", "\n".join([*lines, "conda_tool"])]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return fetch


def test_a_micromamba_with_the_wrong_checksum_is_deleted(tmp_path, fetch_micromamba):
    done = fetch_micromamba()

    assert done.returncode == 1 and "wrong checksum" in done.stderr
    assert list((tmp_path / "cache/bin").iterdir()) == []


def test_a_verified_micromamba_is_fetched_once(tmp_path, fetch_micromamba):
    first = fetch_micromamba(hashlib.sha256(DOWNLOAD).hexdigest())
    second = fetch_micromamba()

    assert first.stdout == second.stdout == f"{tmp_path}/cache/bin/micromamba\n"
    assert "Fetching micromamba" in first.stderr and second.stderr == ""

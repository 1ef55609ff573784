"""Runs the bare OpenMM loop on the slim core's libraries."""

import os
import subprocess

from support.core import CORE
from support.paths import BUILD


def bare_loop(inputs, platform, seconds):
    """Settles the state in `inputs`, then returns the figures that bare_loop.cpp describes."""
    libraries = [
        CORE / "lib",
        *(CORE / "runtime").iterdir(),
        os.environ.get("LD_LIBRARY_PATH", ""),
    ]
    command = [BUILD / "tests/bench/bare_loop", inputs, "--plugins", CORE / "lib/plugins", "--settle"]
    done = subprocess.run(
        [*command, "--platform", platform, "--seconds", str(seconds)],
        env=os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, libraries)).rstrip(":")},
        stdout=subprocess.PIPE,
        check=True,
    )
    return [float(line) for line in done.stdout.split()]

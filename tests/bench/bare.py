"""Runs the bare OpenMM loop on the slim core's libraries."""

import os
import subprocess

from support.daemon import slim_folder
from support.paths import BUILD


def bare_loop(inputs, platform, seconds):
    """Settles the state in `inputs`, then returns ns/day: by default and, on a GPU, with DisablePmeStream."""
    core = slim_folder()
    libraries = [
        core / "lib",
        *(core / "runtime").iterdir(),
        os.environ.get("LD_LIBRARY_PATH", ""),
    ]
    command = [BUILD / "tests/bench/bare_loop", inputs, "--plugins", core / "lib/plugins", "--settle"]
    done = subprocess.run(
        [*command, "--platform", platform, "--seconds", str(seconds)],
        env=os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, libraries)).rstrip(":")},
        stdout=subprocess.PIPE,
        check=True,
    )
    return [float(line) for line in done.stdout.split()]

"""How the time of the researcher's commands grows with ten times the runs, or ten times the clones.

Run it from tests/ as `python -m bench.many_runs`. docs/steering.md has the figures.
"""

import argparse
import tempfile
import time
from pathlib import Path

from support import made_up
from support.server import BACKENDS, Server


def measure(folder, backend, runs, clones):
    """The seconds that each command takes."""
    for run in range(runs):
        made_up.write_inputs(folder / f"inputs/RUN{run}")
    (folder / "inputs/model.pdb").write_text("ATOM      1  C   BEA A   1\n" * made_up.ATOMS)
    every_run = f"--run=0-{2 * runs - 1}"
    commands = [
        ["add-project", folder / "inputs", "--id=1", f"--clones={clones}", "--no-trial"],
        ["add-runs", folder / "inputs", "--project=1", "--no-trial"],
        ["stop", "--project=1", every_run],
        ["extend", "--project=1", every_run, f"--clones={2 * clones}", "--gens=2"],
        ["status", "--project=1", "--json"],
    ]
    seconds = {}
    with Server(folder / "site", backend=backend) as server:
        for command in commands:
            began = time.monotonic()
            server.run(*command)
            seconds[command[0]] = time.monotonic() - began
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    for backend in parser.parse_args().backends:
        for sizes in [[(200, 1), (2000, 1)], [(1, 5000), (1, 50_000)]]:
            with tempfile.TemporaryDirectory(prefix="pleat-bench-") as top:
                few, many = (measure(Path(top) / str(size), backend, *size) for size in sizes)
            print(f"{backend}, (runs, clones) from {sizes[0]} to {sizes[1]}:")
            for name, seconds in few.items():
                print(f"  {name}: {seconds:.2f} s to {many[name]:.2f} s, {many[name] / seconds:.1f} times")


if __name__ == "__main__":
    main()

"""Compares Pleat end to end (server, daemon, confined core) with a bare OpenMM loop, in one run."""

import argparse
import itertools
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from support.daemon import Daemon, slim_tar
from support.server import Server

from bench import inputs
from bench.bare import bare_loop


def watch(daemon):
    """Runs the daemon to its end. Returns when each unit began and ended stepping, in that order."""
    spans, began = [], {}
    with subprocess.Popen(daemon.command(), env=daemon.env, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if found := re.search(r"(WU\d+):FS\d+:The core is (stepping|finishing)", line):
                if found[2] == "stepping":
                    began.setdefault(found[1], time.monotonic())
                else:
                    spans.append((began.pop(found[1]), time.monotonic()))
            elif "WARNING" in line and " says: " not in line:
                print(line, end="", flush=True)
    assert process.returncode == 0
    return sorted(spans)


def measure(name, folder, options):
    system = inputs.unpack(name, folder / "inputs")
    bare, *without_stream = bare_loop(system, options.platform, options.bare_seconds)
    steps = max(100, round(bare * 1000 / inputs.STEP_PS / 86400 * options.seconds, -2))
    inputs.write_core_xml(system, int(steps))
    with Server(folder / "server", slim_tar()) as server:
        server.add_project(system, clones=options.units)
        limits = {"max_units": options.units, "exit_when_done": True}
        daemon = Daemon(
            folder / "client", server.start(), gpu=options.platform != "CPU", verbosity=4, **limits
        )
        spans = watch(daemon)
        accepted = server.status()["done"]
    ns_per_unit = steps * inputs.STEP_PS / 1000
    wall = spans[-1][1] - spans[0][0]
    stepping = sum(end - start for start, end in spans)
    gaps = [following[0] - last[1] for last, following in itertools.pairwise(spans)]
    pleat = accepted * ns_per_unit / wall * 86400
    return {
        "bare loop, ns/day": f"{bare:.0f}",
        "bare loop with DisablePmeStream, ns/day": f"{without_stream[0]:.0f}" if without_stream else "",
        "Pleat, ns/day": f"{pleat:.0f}",
        "Pleat / bare loop": f"{pleat / bare:.3f}",
        "units x seconds": f"{accepted} x {stepping / len(spans):.0f}",
        "lost inside a unit, s": f"{stepping / len(spans) - ns_per_unit / bare * 86400:.2f}",
        "longest wait between units, s": f"{max(gaps, default=0):.2f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "systems", nargs="*", default=inputs.NAMES, help="dhfr, apoa1, apoa1x4; water to rehearse"
    )
    parser.add_argument("--platform", default="CUDA", choices=["CUDA", "CPU"])
    parser.add_argument("--units", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=60, help="the length of a unit")
    parser.add_argument("--bare-seconds", type=int, default=10)
    options = parser.parse_args()
    table = defaultdict(list)
    for name in options.systems:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(name, Path(folder), options)
        print(name, figures, flush=True)
        for row, figure in figures.items():
            table[row].append(figure)
    print(f"| | {' | '.join(options.systems)} |\n|{'---|' * (len(options.systems) + 1)}")
    for row, figures in table.items():
        print(f"| {row} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()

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
from support.waiting import wait_until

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
            elif re.search("WARNING|Trial of|Settings|Stepped for", line) and " says: " not in line:
                print(line, end="", flush=True)
    assert process.returncode == 0
    return sorted(spans)


def one_at_a_time(folder, system, steps, bare, options):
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
        "Pleat, ns/day": f"{pleat:.0f}",
        "Pleat / bare loop": f"{pleat / bare:.3f}",
        "units x seconds": f"{accepted} x {stepping / len(spans):.0f}",
        "lost inside a unit, s": f"{stepping / len(spans) - ns_per_unit / bare * 86400:.2f}",
        "longest wait between units, s": f"{max(gaps, default=0):.2f}",
    }


class Odometer:
    """The steps of all of a daemon's units. One that is gone has made all of its own."""

    def __init__(self, daemon, steps):
        self.daemon, self.steps, self.reached, self.stepping = daemon, steps, {}, 0

    def read(self):
        units = self.daemon.status()["units"]
        self.stepping = sum(unit["activity"] == "stepping" for unit in units)
        begun = {unit["clone"]: unit["step"] for unit in units if unit["step"] > 0}
        self.reached = dict.fromkeys(self.reached, self.steps) | begun
        return time.monotonic(), sum(self.reached.values())


def shared(folder, system, steps, bare, options):
    with Server(folder / "server", slim_tar()) as server:
        server.add_project(system, clones=100, share_gpu=True)
        daemon = Daemon(
            folder / "client",
            server.start(),
            gpu=True,
            sandbox="required",
            units_per_gpu=options.units_per_gpu,
        )
        try:
            odometer, began = Odometer(daemon.start(), steps), time.monotonic()

            def width_once_settled():
                odometer.read()
                assert "not shared" not in daemon.log()
                found = re.search(r"Folding (\d+) units? at once", daemon.log())
                return (
                    str(odometer.stepping) == (found[1] if found else options.units_per_gpu)
                    and odometer.stepping
                )

            width = wait_until(width_once_settled, "the search for the number of units", options.patience)
            start, first = end, last = odometer.read()
            while end - start < options.shared_seconds:
                time.sleep(1)
                end, last = odometer.read()
        finally:
            daemon.stop()
            print("".join(re.findall(r".*(?:at once|WARNING|not shared).*\n", daemon.log())), flush=True)
        counts = server.status()
    assert counts["failed"] == 0
    total = (last - first) * inputs.STEP_PS / 1000 / (end - start) * 86400
    return {
        "shared: units at once": str(width),
        "shared: total ns/day": f"{total:.0f}",
        "shared: total / bare loop": f"{total / bare:.3f}",
        "shared: time to settle, s": f"{start - began:.0f}",
        "shared: results accepted": str(counts["done"]),
    }


def measure(name, folder, options):
    system = inputs.unpack(name, folder / "inputs")
    bare, *on_gpu = bare_loop(system, options.platform, options.bare_seconds)
    steps = int(max(100, round(bare * 1000 / inputs.STEP_PS / 86400 * options.seconds, -2)))
    inputs.write_core_xml(system, steps)
    figures = {"bare loop, ns/day": f"{bare:.0f}"}
    if on_gpu:
        figures["bare loop with DisablePmeStream, ns/day"] = f"{on_gpu[0]:.0f}"
        figures["bare loop: time in pauses on the host"] = f"{on_gpu[1]:.1%}"
    print(name, figures, flush=True)
    if options.only != "shared":
        figures |= one_at_a_time(folder / "single", system, steps, bare, options)
        print(name, figures, flush=True)
    if options.only != "single" and on_gpu:
        figures |= shared(folder / "shared", system, steps, bare, options)
        print(name, figures, flush=True)
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "systems", nargs="*", default=inputs.NAMES, help="dhfr, apoa1, apoa1x4; water to rehearse"
    )
    parser.add_argument("--platform", default="CUDA", choices=["CUDA", "CPU"])
    parser.add_argument("--units", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=60, help="the length of a unit")
    parser.add_argument("--bare-seconds", type=int, default=10)
    parser.add_argument("--shared-seconds", type=int, default=45, help="the length of the steady state")
    parser.add_argument("--patience", type=int, default=600, help="the seconds that it may take to settle")
    parser.add_argument("--units-per-gpu", default="auto", help="a number skips the search")
    parser.add_argument("--only", choices=["single", "shared"])
    options = parser.parse_args()
    table = defaultdict(list)
    for name in options.systems:
        with tempfile.TemporaryDirectory() as folder:
            figures = measure(name, Path(folder), options)
        for row, figure in figures.items():
            table[row].append(figure)
    print(f"| | {' | '.join(options.systems)} |\n|{'---|' * (len(options.systems) + 1)}")
    for row, figures in table.items():
        print(f"| {row} | {' | '.join(figures)} |")


if __name__ == "__main__":
    main()

"""How the daemon's own cost grows with its slots and its history.

PYTHONPATH=tests python -m bench.scaling [--seconds 20]

Each slot runs a stand-in core that reports once a second, as the real one does. It fails if a slot costs more
among 64 than among 8, or the history adds to the cost of folding.
"""

import argparse
import contextlib
import io
import sqlite3
import sys
import tempfile
import time
from pathlib import Path

from support.core import CORE
from support.daemon import Daemon
from support.v8_server import MockServer, core_archive
from support.waiting import wait_until

# Two measurements of the same thing differ by up to this factor.
NOISE = 1.3
REPORTING_CORE = """#!/bin/sh
case "$*" in *-self-test*) echo '{"type":"verdict","outcome":"finished"}' >&3; exit 100;; esac
step=0
while step=$((step + 1)); do
  echo '{"type":"progress","phase":"stepping","step":'$step',"total_steps":100000}' >&3
  sleep 1
done
"""


def cpu_seconds(daemon):
    return (
        sum(
            int(path.read_text().split()[0])
            for path in Path(f"/proc/{daemon.process.pid}/task").glob("*/schedstat")
        )
        / 1e9
    )


def add_history(daemon, units):
    daemon.start().status()
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.folder / "pleat.db")) as database, database:
        columns = "id, assigned, closed, outcome, credit, project, run, clone, gen, slot, platform, "
        columns += "ns_per_day, failure, total_steps, server"
        when = "2026-01-01T00:00:00Z"
        rows = (
            (f"{n:043}", when, when, "credited", 1000, 1, 0, 0, n, 0, "CUDA", 100, "", 1000, "")
            for n in range(units)
        )
        database.executemany(f"INSERT INTO history ({columns}) VALUES ({', '.join('?' * 15)})", rows)


def measure(folder, slots, history, seconds):
    core = core_archive(
        {"FahCore_50": REPORTING_CORE.encode(), "core.json": (CORE / "core.json").read_bytes()}
    )
    with (
        MockServer(folder, core, units=slots) as server,
        Daemon(folder / "client", server, max_shutdown_wait=1) as daemon,
    ):
        if history:
            add_history(Daemon(daemon.folder), history)
        declared = "".join(f"<slot id='{number}' type='CPU'/>" for number in range(slots))
        (daemon.folder / "config.xml").write_text(f"<config>{declared}</config>")
        began = time.monotonic()
        daemon.start().status()
        start_up = time.monotonic() - began
        wait_until(
            lambda: sum(unit["step"] > 1 for unit in daemon.status()["units"]) == slots, "every slot", 600, 1
        )

        before = cpu_seconds(daemon)
        time.sleep(seconds)
        folding = cpu_seconds(daemon)
        for _ in range(20):
            daemon.status()
        status = (cpu_seconds(daemon) - folding) / 20
        return (folding - before) / seconds / slots, status, start_up, daemon.memory_mib("RssAnon")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=20)
    options = parser.parse_args()
    print("| Slots | History | CPU ms a second for each slot | One status, ms | Start-up, s | Private MiB |")
    print("|---" * 6 + "|")
    cost = {}
    for slots, history in [(1, 0), (8, 0), (64, 0), (64, 100_000)]:
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            each, status, start_up, memory = measure(Path(folder), slots, history, options.seconds)
        print(
            f"| {slots} | {history:,} | {each * 1000:.2f} | "
            f"{status * 1000:.1f} | {start_up:.2f} | {memory:.1f} |",
            flush=True,
        )
        cost[slots, history] = each
    if cost[64, 0] > NOISE * cost[8, 0] or cost[64, 100_000] > NOISE * cost[64, 0]:
        sys.exit("the cost grows faster than the number of slots")


if __name__ == "__main__":
    main()

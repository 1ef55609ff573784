"""The daemon's memory with a large unit and result, and its cost when idle.

PYTHONPATH=tests python -m bench.memory [--megabytes 500] [--idle-seconds 20]

It needs about eight times the unit's size in the temporary folder. It fails if a peak is past the target.
"""

import argparse
import contextlib
import gzip
import io
import json
import re
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from support import made_up
from support.daemon import Daemon
from support.proxy import Fault, Proxy
from support.server import Server
from support.v8_server import core_archive
from support.waiting import wait_until

TARGET_MIB = 40
IDLE_TARGET_MIB = 8
MEGABYTE = 10**6
BLOCK = 512


def large_inputs(folder, megabytes):
    """The server compresses a plain file, so the system is gzip that only stores, padded with white space."""
    with gzip.open(
        made_up.write_inputs(folder, system=None) / "system.xml.gz", "wb", compresslevel=0
    ) as system:
        system.write(made_up.system_xml().encode())
        for _ in range(megabytes):
            system.write(b" " * (MEGABYTE - 1) + b"\n")
    return folder


def tar_header(name, size):
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry.tobuf()


def core_with_large_result(megabytes):
    """A script that writes a sound result for the only unit, with a large science.log at its end."""
    where = json.dumps({"project": 1, "run": 0, "clone": 0, "gen": 0}).encode()
    unit = bytes(BLOCK) + tar_header("unit.json", len(where)) + where.ljust(3 * BLOCK, b"\0")
    result = made_up.result(unit, files={"science.log": b""})
    size = megabytes * MEGABYTE
    start = result[: result.rindex(b"science.log")] + tar_header("science.log", size)
    script = f"""#!/bin/sh
        [ "$1" != --info ] || exit 0
        head -c {size + 3 * BLOCK} /dev/zero | cat "${{0%/*}}/start" - >"./$2/wuresults_01.dat"
        exit 100"""
    return core_archive({"FahCore_50": script.encode(), "start": start}, compression="")


def context_switches(pid):
    """Voluntary ones, of all threads: each is a sleep, and so a wake-up."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    return sum(int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", text, re.M)[1]) for text in texts)


def idle_cost(daemon, seconds):
    # While it still removes the unit's files, each wait for the disk would count.
    wait_until(lambda: not daemon.status()["units"], "the unit's removal")
    time.sleep(5)
    before = context_switches(daemon.process.pid)
    time.sleep(seconds)
    wake_ups = (context_switches(daemon.process.pid) - before) / seconds
    return daemon.memory_mib("VmRSS"), daemon.memory_mib("RssAnon"), wake_ups


def fold_one(megabytes, extensions, idle_seconds):
    """Returns a row of the table and, if `idle_seconds` is given, the cost of the daemon afterwards."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pleat-memory-")))
        (folder / "core.tar").write_bytes(core_with_large_result(megabytes))
        server = stack.enter_context(Server(folder / "server"))
        server.publish(folder / "core.tar")
        server.add_project(large_inputs(folder / "inputs", megabytes), clones=1, gens=1)
        proxy = stack.enter_context(Proxy(server.port))
        proxy.always("", Fault(strip_extensions=not extensions))
        server.advertise(proxy.url)
        server.start()
        daemon = stack.enter_context(Daemon(folder / "client", server, assignment_servers=proxy.url))
        daemon.start(max_units=1)

        wait_until(lambda: "Cleaning up" in daemon.log(), "the unit", patience=3600)

        if server.status()["done"] != 1:
            sys.exit(f"the server did not accept the result:\n{daemon.log()}")
        if min(proxy.downloaded(), proxy.uploaded()) < megabytes * MEGABYTE:
            sys.exit("the unit or the result was smaller than intended")
        row = (
            proxy.downloaded() / MEGABYTE,
            proxy.uploaded() / MEGABYTE,
            daemon.memory_mib(),
            server.peak_memory_mib(),
        )
        return row, idle_seconds and idle_cost(daemon, idle_seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--idle-seconds", type=int, default=20)
    options = parser.parse_args()

    print(f"A unit of {options.megabytes} MB, and a result of {options.megabytes} MB that the server accepts")
    print(f"{'Protocol':12}{'MB down':>9}{'MB up':>9}{'pleatd peak MiB':>18}{'server peak MiB':>18}")
    peaks = []
    for name, extensions, idle_seconds in [
        ("plain v8", False, 0),
        ("extensions", True, options.idle_seconds),
    ]:
        # The programs' logs are printed as they stop.
        with contextlib.redirect_stdout(io.StringIO()):
            (down, up, peak, server_peak), idle = fold_one(options.megabytes, extensions, idle_seconds)
        print(f"{name:12}{down:9.0f}{up:9.0f}{peak:18.1f}{server_peak:18.1f}", flush=True)
        peaks.append(peak)
    if idle:
        resident, private, wake_ups = idle
        print(f"pleatd, idle: {private:.1f} MiB private, {resident:.1f} in all; {wake_ups:.2f} wake-ups/s")
        if private >= IDLE_TARGET_MIB or wake_ups >= 1:
            sys.exit(f"the target is to idle under {IDLE_TARGET_MIB} private MiB and one wake-up a second")
    if max(peaks) >= TARGET_MIB:
        sys.exit(f"the target is a peak under {TARGET_MIB} MiB")


if __name__ == "__main__":
    main()

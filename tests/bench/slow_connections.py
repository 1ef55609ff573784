"""The rate of honest clients while thousands of slow or idle connections are open, against their rate alone.

Run it from tests/ as `python -m bench.slow_connections`. docs/fleet.md explains the figures.
"""

import argparse
import contextlib
import itertools
import os
import tempfile
import threading
import time
from pathlib import Path

from support import v8
from support.server import run
from support.slow_peers import SlowPeers, head, made_up_address

from bench import fleet

UPLOADS, UPLOAD_BYTES, TICKS_A_SECOND = 300, 1 << 19, 50


@contextlib.contextmanager
def crowd(server, upload_path, count):
    """All but the idle ones send 100 bytes once a second, each at its own moment."""
    stop = threading.Event()

    def trickle():
        start = time.monotonic()
        for tick in itertools.count():
            if stop.wait(max(0, start + tick / TICKS_A_SECOND - time.monotonic())):
                return
            peers.trickle(slice(tick % TICKS_A_SECOND, None, TICKS_A_SECOND))

    with SlowPeers(server.port) as peers:
        for number in range(UPLOADS):
            peers.open(head("PUT", upload_path, UPLOAD_BYTES, made_up_address(number)), trickles=True)
        peers.open_unsigned(count - UPLOADS)
        thread = threading.Thread(target=trickle)
        thread.start()
        try:
            yield
            assert server.metrics()["pleat_connections"] >= count, "the round outlasted the server's patience"
        finally:
            stop.set()
            thread.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--connections", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--cycles", type=int, default=10, help="of each of 20 clients in a round")
    given = parser.parse_args()
    plan = fleet.Plan(clients=20, rounds=2 * given.rounds, cycles=given.cycles, baseline_s=0.1)
    keys = fleet.client_keys(plan.clients, plan.client_key_bits)
    with contextlib.ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pleat-bench-")))
        run("init", top / "template", "--url", "http://127.0.0.1:1", "--key-bits", plan.key_bits)
        lab = fleet.Lab(stack, top, plan, "embedded", fleet.LIVE, "xml", None)
        uploader = v8.ExtendedClient(lab.server.url, lab.server.root)
        message, _ = uploader.download()
        uploader.offer(message, bytes(UPLOAD_BYTES))
        path = f"/api/units/{v8.unit_id(message)}/result?offset=0"

        totals = {False: [0, 0], True: [0, 0]}
        for number in range(plan.rounds):
            # Alone, crowded, crowded, alone, so that a drift in the machine's speed falls on both alike.
            crowded = number % 4 in (1, 2)
            lab.totals.clear()
            with crowd(lab.server, path, given.connections) if crowded else contextlib.nullcontext():
                lab.measure(keys, plan)
            while lab.server.metrics()["pleat_connections"] > 1:
                time.sleep(0.2)
            cycles, seconds = lab.totals["cycles"], lab.totals["wall_s"]
            totals[crowded] = [totals[crowded][0] + cycles, totals[crowded][1] + seconds]
            print(
                f"{'crowded' if crowded else 'alone':8} {cycles / seconds:5.1f} cycles/s,"
                f" server {1000 * lab.totals['server'] / cycles:.1f} ms a cycle,"
                f" load {os.getloadavg()[0]:.1f}",
                flush=True,
            )
        alone, crowded = (cycles / seconds for cycles, seconds in totals.values())
        print(f"Crowded, {crowded:.1f} of {alone:.1f} cycles/s: {crowded / alone:.0%}")
        print(f"The server's memory peaked at {lab.server.peak_memory_mib():.0f} MiB")


if __name__ == "__main__":
    main()

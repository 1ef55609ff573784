"""The total speed of the units that a daemon folds side by side on one card."""

import re
import time

from support.daemon import Daemon, slim_tar
from support.server import Server
from support.waiting import wait_until

from bench import inputs
from bench.bare import Reading, Speed


class Odometer:
    """The steps of all of a daemon's units. One that is gone has made all of its own."""

    def __init__(self, daemon, steps):
        self.daemon, self.steps, self.reached, self.stepping = daemon, steps, {}, 0

    def read(self):
        units = self.daemon.status()["units"]
        self.stepping = sum(unit["activity"] == "stepping" for unit in units)
        begun = {unit["clone"]: unit["step"] for unit in units if unit["step"] > 0}
        self.reached = dict.fromkeys(self.reached, self.steps) | begun
        return Reading.now(), sum(self.reached.values())


def measure(row, folder, options):
    # A unit that ends with the search would leave the card idle while a core that it shed gets ready again.
    steps = row.steps_in(4 * options.seconds)
    inputs.write_core_xml(row.folder, steps)
    with Server(folder / "server", slim_tar()) as server:
        server.add_project(row.folder, clones=100, share_gpu=True)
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
            while end.seconds - start.seconds < options.shared_seconds:
                time.sleep(1)
                end, last = odometer.read()
        finally:
            daemon.stop()
            print("".join(re.findall(r".*(?:at once|WARNING|not shared).*\n", daemon.log())), flush=True)
        assert server.status()["failed"] == 0
    total = Speed.between(start, end, (last - first) * row.step_ns)
    return {
        "Units at once": str(width),
        "Total, ns/day": f"{total.ns_per_day:,.0f}",
        "Total / stock": f"{total.ns_per_day / row.stock.ns_per_day:.2f}",
        "Time to settle, s": f"{start.seconds - began:.0f}",
    }

"""Compares Pleat end to end (server, daemon, confined core) with stock OpenMM's bare loop, in one run."""

import argparse
import itertools
import multiprocessing
import re
import subprocess
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import openmm
from support.daemon import Daemon, slim_tar
from support.fast_path import HAS_CARD, Case, fast_platform, plain, stock_platform
from support.integrators import langevin_middle
from support.server import Server
from support.waiting import wait_until

from bench import gromacs, inputs, kernel_times, sharing
from bench.bare import Reading, Speed, bare_loop, settle, write_unit

# From small to large, so that no unit is fetched earlier than one of its own project would have been.
ROWS = (
    "3a/npt",
    "dhfr/nvt",
    "dhfr/npt",
    "hybrid/window",
    "hybrid/npt",
    "four-site/npt",
    "charmm36/npt",
    "apoa1/nvt",
    "apoa1/npt",
    "apoa1x4/nvt",
    "apoa1x4/npt",
)
WARM_UP_SECONDS = 12


@dataclass
class Row:
    name: str
    folder: Path
    atoms: int
    step_ns: float
    stock: Speed
    fast: Speed
    gromacs: Speed = None
    figures: dict = field(default_factory=dict)

    def steps_in(self, seconds):
        return int(max(100, round(self.fast.ns_per_day / 86400 * seconds / self.step_ns, -2)))


def time_bare_loops(name, folder, options, everyone_ready, card):
    """Runs in a process of its own. All get ready at once, and then each has the card to itself."""
    system, ensemble = name.split("/")
    case = Case(system, langevin_middle(inputs.STEP_PS) if ensemble == "window" else None)
    case.set_barostat(ensemble != "nvt")
    stock = case.start(stock_platform(), pins_pme=False)
    with card:
        settle(case, stock)
    fast = case.start(fast_platform() if HAS_CARD else stock_platform(), pins_pme=False).step(1)
    fast.context.getState()
    write_unit(case, folder)
    with_peer = options.gromacs and system in gromacs.SYSTEMS
    peer = with_peer and gromacs.Gromacs(options.gromacs, case, stock, folder.with_suffix(".gromacs"))
    step_ns = float(plain(case.integrator.getStepSize())) / 1000
    everyone_ready.wait()
    with card:
        speeds = [bare_loop(stock, options.bare_seconds), bare_loop(fast, options.bare_seconds / 3)]
        if peer:
            stock_steps = speeds[0].ns_per_day / 86400 * options.bare_seconds / step_ns
            speeds.append(peer.speed(int(round(2 * stock_steps, -2))))
        if options.kernels:
            for path, run in (("stock", stock), ("fast", fast)):
                print(f"{name}, {path} path, microseconds a step: {kernel_times.of(run)}", flush=True)
    everyone_ready.wait()
    return Row(name, folder, case.system.getNumParticles(), step_ns, *speeds)


@dataclass
class Life:
    """When a unit's core passed each of its stages."""

    started: Reading
    ready: Reading = None
    stepping: Reading = None
    finishing: Reading = None
    ended: Reading = None
    fast_path: bool = False


STAGES = {
    "The core is held": "ready",
    "The core is stepping": "stepping",
    "The core is finishing": "finishing",
    "FahCore returned: FINISHED": "ended",
}


def follow(process, on_stepping):
    """Gives each unit's life when its core has ended."""
    lives = {}
    for line in process.stdout:
        if (
            re.search("WARNING|An exception|Not using the fast path|Stepped for", line)
            and " says: " not in line
        ):
            print(line, end="", flush=True)
        if not (found := re.search(r"(WU\d+):FS\d+:(.*)", line)):
            continue
        unit, text = found.groups()
        stage = next((stage for start, stage in STAGES.items() if text.startswith(start)), None)
        if text.startswith("Started FahCore"):
            lives.setdefault(unit, Life(Reading.now()))
        elif "Kernels: " in text:
            lives[unit].fast_path = "Pleat's fast path" in text
        elif stage and unit in lives and getattr(lives[unit], stage) is None:
            setattr(lives[unit], stage, Reading.now())
            if stage == "stepping":
                on_stepping()
            elif stage == "ended":
                yield lives.pop(unit)


def fold_in_turn(rows, folder, options):
    """Gives the lives of a short unit that warms the client up, and of each row's units.

    One more unit follows them, so that the last too shares the machine with a core that gets ready.
    """
    with Server(folder / "server", slim_tar()) as server:

        def add(project, row, seconds, clones):
            inputs.write_core_xml(row.folder, row.steps_in(seconds))
            server.add_project(row.folder, project, clones=clones)
            if project > 1:
                server.run("pause", "--project", project)

        add(1, rows[0], WARM_UP_SECONDS, 1)
        counts = [options.units + (row is rows[-1]) for row in rows]
        with ThreadPoolExecutor(len(rows)) as pool:
            list(pool.map(add, range(2, len(rows) + 2), rows, [options.seconds] * len(rows), counts))
        projects = iter([project for project, count in enumerate(counts, 2) for _ in range(count)])

        def offer_next():
            if project := next(projects, None):
                server.run("resume", "--project", project)

        daemon = Daemon(folder / "client", server.start(), gpu=HAS_CARD, verbosity=4, sandbox="required")
        with subprocess.Popen(daemon.command(), env=daemon.env, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield from itertools.islice(follow(process, offer_next), 1 + options.units * len(rows))
                wait_until(
                    lambda: all(server.status(id)["done"] >= options.units for id in range(2, len(rows) + 2)),
                    "the server to accept every result",
                )
            finally:
                process.terminate()
                process.communicate()


def one_at_a_time(rows, folder, options):
    lives = fold_in_turn(rows, folder, options)
    own = [next(lives)]
    for row in rows:
        before, own = own[-1], [next(lives) for _ in range(options.units)]
        assert all(life.fast_path == HAS_CARD for life in own)
        ns = options.units * row.steps_in(options.seconds) * row.step_ns
        pleat, first = Speed.between(before.finishing, own[-1].finishing, ns), own[0]
        row.figures |= {
            "Pleat, ns/day": f"{pleat.ns_per_day:,.0f}",
            "Pleat / stock": f"{pleat.ns_per_day / row.stock.ns_per_day:.2f}",
            "Pleat, kJ/ns": f"{pleat.joules_per_ns / 1000:.1f}",
            "Unit, s": f"{first.finishing.seconds - first.stepping.seconds:.1f}",
            "Wait before it, s": f"{first.stepping.seconds - before.finishing.seconds:.2f}",
            "Getting ready, s": f"{(first.ready or first.stepping).seconds - first.started.seconds:.1f}",
            "Finishing, s": f"{first.ended.seconds - first.finishing.seconds:.1f}",
        }
        print(row.name, row.figures, flush=True)
    assert next(lives, None) is None


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows",
        nargs="*",
        default=ROWS,
        help="SYSTEM/nvt, SYSTEM/npt, or hybrid/window for a fixed lambda; water/npt rehearses",
    )
    parser.add_argument("--units", type=int, default=1, help="how many are folded for each row")
    parser.add_argument("--seconds", type=int, default=31, help="the length of a unit")
    parser.add_argument("--bare-seconds", type=float, default=4)
    parser.add_argument("--kernels", action="store_true", help="also print each kernel's time")
    parser.add_argument("--gromacs", metavar="GMX", help="also time this CUDA build of GROMACS")
    parser.add_argument("--loops-only", action="store_true", help="fold no units")
    parser.add_argument("--shared", action="store_true", help="fold several units at once instead")
    parser.add_argument("--shared-seconds", type=int, default=45, help="the length of the steady state")
    parser.add_argument("--patience", type=int, default=600, help="the seconds that it may take to settle")
    parser.add_argument("--units-per-gpu", default="auto", help="a number skips the search")
    return parser.parse_args()


def main():
    options = parse_options()
    names = [name for name in options.rows if inputs.is_available(name.split("/")[0])]
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with processes.Manager() as manager, processes.Pool(len(names)) as pool:
            signals = manager.Barrier(len(names)), manager.Lock()

            def give_up(error):
                traceback.print_exception(error)
                signals[0].abort()

            tasks = [(name, folder / name, options, *signals) for name in names]
            started = [pool.apply_async(time_bare_loops, task, error_callback=give_up) for task in tasks]
            rows = [each.get() for each in started]
            pool.close()
            pool.join()
        for row in rows:
            row.figures |= {
                "Atoms": f"{row.atoms:,}",
                "Stock loop, ns/day": f"{row.stock.ns_per_day:,.0f}",
                "Stock, kJ/ns": f"{row.stock.joules_per_ns / 1000:.1f}",
                "Fast loop / stock": f"{row.fast.ns_per_day / row.stock.ns_per_day:.2f}",
                "Fast loop, kJ/ns": f"{row.fast.joules_per_ns / 1000:.1f}",
            }
            if options.gromacs:
                peer = row.gromacs
                row.figures |= {
                    "GROMACS / stock": f"{peer.ns_per_day / row.stock.ns_per_day:.2f}" if peer else "",
                    "GROMACS, kJ/ns": f"{peer.joules_per_ns / 1000:.1f}" if peer else "",
                }
            print(row.name, row.figures, flush=True)
        if options.shared:
            for row in rows:
                row.figures |= sharing.measure(row, folder / "shared" / row.name, options)
        elif not options.loops_only:
            one_at_a_time(rows, folder, options)
    print(f"OpenMM {openmm.__version__}\n\n| | {' | '.join(rows[0].figures)} |")
    print(f"|{'---|' * (len(rows[0].figures) + 1)}")
    for row in rows:
        print(f"| {row.name} | {' | '.join(row.figures.values())} |")


if __name__ == "__main__":
    main()

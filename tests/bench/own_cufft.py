"""Compares stock OpenMM's bare loop on the library that takes cuFFT's place with the same on NVIDIA's."""

import argparse
import multiprocessing
import os

from support.fast_path import Case, stock_platform
from support.paths import OWN_CUFFT

from bench.bare import bare_loop, settle


def time_loop(row, seconds, everyone_ready, card, speeds):
    name, precision = row.split("/")
    case = Case(name)
    run = case.start(stock_platform(), precision, pins_pme=False)
    settle(case, run)
    everyone_ready.wait()
    with card:
        speeds[row, "LD_PRELOAD" in os.environ] = bare_loop(run, seconds).ns_per_day
    everyone_ready.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    usual = ["dhfr/mixed", "apoa1/mixed", "dhfr/double"]
    parser.add_argument("rows", nargs="*", default=usual, help="SYSTEM/PRECISION")
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    processes = multiprocessing.get_context("spawn")
    with processes.Manager() as manager:
        shared = manager.Barrier(2 * len(options.rows), timeout=120), manager.Lock(), manager.dict()
        started = []
        for environment in ({}, {"LD_PRELOAD": str(OWN_CUFFT)}):
            os.environ.update(environment)
            for row in options.rows:
                started.append(processes.Process(target=time_loop, args=(row, options.seconds, *shared)))
                started[-1].start()
        for process in started:
            process.join()
        print("| | cuFFT, ns/day | Ours / cuFFT |\n|---|---|---|")
        for row in options.rows:
            nvidias, own = (shared[2][row, is_own] for is_own in (False, True))
            print(f"| {row} | {nvidias:,.0f} | {own / nvidias:.3f} |")


if __name__ == "__main__":
    main()

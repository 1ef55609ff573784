"""Compares several bare loops in one process, each on its own streams, with as many processes under MPS."""

import argparse
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

from support import mps
from support.fast_path import Case, fast_platform, stock_platform

from bench.bare import bare_loop, settle

PROCESSES = multiprocessing.get_context("spawn")


def stock_loop(name, seconds):
    case = Case(name)
    run = case.start(stock_platform(), pins_pme=False)
    settle(case, run)
    return case.state, bare_loop(run, seconds).ns_per_day


def fast_loops(name, state, threads, seconds, everyone_ready):
    case = Case(name)
    runs = [case.start(fast_platform(), seed=seed + 1, state=state).step(500) for seed in range(threads)]
    everyone_ready.wait()
    with ThreadPoolExecutor(threads) as pool:
        return sum(speed.ns_per_day for speed in pool.map(bare_loop, runs, [seconds] * threads))


def total(name, state, processes, threads, seconds):
    with PROCESSES.Manager() as manager, PROCESSES.Pool(processes) as pool:
        task = name, state, threads, seconds, manager.Barrier(processes)
        speeds = pool.starmap(fast_loops, [task] * processes, chunksize=1)
        pool.close()
        pool.join()
    return sum(speeds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=["dhfr/3", "apoa1/2"], help="SYSTEM/UNITS")
    parser.add_argument("--seconds", type=float, default=2)
    options = parser.parse_args()
    print("| Total / stock | One unit | In one process | Under MPS |\n|---|---|---|---|")
    for row in options.rows:
        name, units = row.split("/")[0], int(row.split("/")[1])
        with PROCESSES.Pool(1) as pool:
            state, stock = pool.apply(stock_loop, (name, options.seconds))
        speeds = [total(name, state, 1, threads, options.seconds) for threads in (1, units)]
        with mps.service(CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=200 // units):
            speeds.append(total(name, state, units, 1, options.seconds))
        print(f"| {row} | {' | '.join(f'{speed / stock:.2f}' for speed in speeds)} |", flush=True)


if __name__ == "__main__":
    main()

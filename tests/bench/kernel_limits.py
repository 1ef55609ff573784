"""How near each kernel of the fast path comes to the card's limits when it runs alone, by Nsight Compute."""

import argparse
import csv
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import openmm
from support.fast_path import Case, fast_platform, stock_platform

from bench.bare import settle

TIME = "gpu__time_duration.sum"
INSTRUCTIONS, DOUBLES = "smsp__inst_executed.sum", "smsp__inst_executed_pipe_fp64.sum"
SHARES = {
    "Issue, %": "smsp__issue_active.avg.pct_of_peak_sustained_elapsed",
    "L1 and shared, %": "l1tex__throughput.avg.pct_of_peak_sustained_elapsed",
    "L2, %": "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "Memory, %": "dram__throughput.avg.pct_of_peak_sustained_elapsed",
}
# These span more than a list's life, once the lists have found their width.
SKIPPED_LAUNCHES, LAUNCHES = 400, 70


def step_from(name, state):
    case = Case(name)
    case.state = openmm.XmlSerializer.deserialize(state.read_text())
    case.start(fast_platform()).step(100).context.getState(positions=True)


def profile(name, state):
    """For each kernel, the means of its figures."""
    metrics = ",".join([TIME, INSTRUCTIONS, DOUBLES, *SHARES.values()])
    log = state.with_suffix(".csv")
    options = (
        f"--clock-control none --cache-control none --print-units base -s {SKIPPED_LAUNCHES} -c {LAUNCHES}"
    )
    stepper = [sys.executable, "-m", "bench.kernel_limits", name, "--step-from", state]
    subprocess.run(
        ["ncu", *options.split(), "--metrics", metrics, "--csv", "--log-file", log, *stepper], check=True
    )
    totals, launches = defaultdict(Counter), Counter()
    for row in csv.DictReader(line for line in log.read_text().splitlines() if line.startswith('"')):
        totals[row["Kernel Name"]][row["Metric Name"]] += float(row["Metric Value"].replace(",", ""))
        launches[row["Kernel Name"]] += row["Metric Name"] == TIME
    return {
        kernel: {key: sum / launches[kernel] for key, sum in sums.items()} for kernel, sums in totals.items()
    }


def show(kernels):
    print(f"| Kernel | Microseconds | {' | '.join(SHARES)} | Double precision, % of instructions |")
    print("|---" * (len(SHARES) + 3) + "|")
    for kernel, mean in sorted(kernels.items(), key=lambda item: -item[1][TIME]):
        shares = " | ".join(f"{mean[metric]:.0f}" for metric in SHARES.values())
        doubles = 100 * mean[DOUBLES] / mean[INSTRUCTIONS]
        print(f"| {kernel} | {mean[TIME] / 1000:.1f} | {shares} | {doubles:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", nargs="?", default="apoa1")
    parser.add_argument("--step-from", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step_from:
        step_from(options.system, options.step_from)
        return
    case = Case(options.system)
    settle(case, case.start(stock_platform(), pins_pme=False))
    with tempfile.TemporaryDirectory() as folder:
        state = Path(folder) / "state.xml"
        state.write_text(openmm.XmlSerializer.serialize(case.state))
        show(profile(options.system, state))


if __name__ == "__main__":
    main()

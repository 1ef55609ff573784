"""Adaptive sampling of a particle on a hill: each round begins where the rounds before have been least.

Usage: python adaptive_sampling.py URL PROJECT, with a token in PLEAT_TOKEN.
"""

import sys

import openmm
import pandas
import pleat

ROUNDS, RUNS_PER_ROUND = 3, 2
BIN_NM = 0.05


def first_run() -> pleat.Run:
    hill = openmm.CustomExternalForce("5 * abs(x) + 500 * (y^2 + z^2)")
    system = openmm.System()
    hill.addParticle(system.addParticle(12))
    system.addForce(hill)
    integrator = openmm.LangevinMiddleIntegrator(300, 20, 0.005)
    settings = {"numSteps": 1000, "xtcFreq": 10}
    return pleat.Run(
        "foot", system, integrator, positions=[(0, 0, 0)], settings=settings, metadata={"round": 0}
    )


def frames_of(result: pleat.Result) -> pandas.DataFrame:
    x = result.trajectory().xyz[:, 0, 0]
    # A start counts its frame along the whole clone.
    numbers = range(result.gen * len(x), (result.gen + 1) * len(x))
    return pandas.DataFrame({"run": result.run, "clone": result.clone, "frame": numbers, "x": x})


def least_visited(frames: pandas.DataFrame) -> pandas.DataFrame:
    """A frame from each of the emptiest bins, the outermost first."""
    bins = frames["x"] // BIN_NM
    ranked = frames.assign(bin=bins, visits=bins.map(bins.value_counts()), depth=-frames["x"].abs())
    return ranked.sort_values(["visits", "depth"]).drop_duplicates("bin").head(RUNS_PER_ROUND)


def main(url: str, number: int) -> None:
    project = pleat.Lab(url).add_project(number, first_run(), clones=RUNS_PER_ROUND, title="A hill")
    tables = []
    for this_round in range(1, ROUNDS + 1):
        tables += [frames_of(result) for result in project.stream()]
        frames = pandas.concat(tables, ignore_index=True)
        print(
            f"Round {this_round}: {len(frames)} frames, from {frames.x.min():.3f} to {frames.x.max():.3f} nm"
        )
        if this_round < ROUNDS:
            branches = [
                pleat.Run(
                    f"round{this_round}-{pick}",
                    start=pleat.Start(frame.run, frame.clone, frame=frame.frame),
                    metadata={"round": this_round, "x": frame.x},
                )
                for pick, frame in enumerate(least_visited(frames).itertuples())
            ]
            project.add_runs(branches, clones=1)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

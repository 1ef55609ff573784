"""A project on a lab's server."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import mdtraj
import pandas

from .connection import Connection, Json
from .inputs import Inputs, files_of, in_md_units
from .results import Atoms, Result, as_list, load_trajectory

# Numbers, ranges such as "0-3" and, for runs, names. None chooses all.
Choice = int | str | Iterable[int | str] | None

COUNTS = ("waiting", "running", "done", "failed", "stopped", "planned", "invalidated", "state")


class UnitsFailed(Exception):
    """Some clones cannot go on until Project.retry() is called."""


def run_request(connection: Connection, inputs: Inputs, options: dict[str, Any]) -> Json:
    """Uploads the inputs, and returns the body of a request that adds them."""
    plain = {name: in_md_units(value) for name, value in options.items()}
    return {**plain, "inputs": connection.upload(files_of(inputs))}


class Project:
    """Get one from Lab.add_project() or Lab.project(). Options are pleat-server's, with underscores."""

    def __init__(self, connection: Connection, number: int, cache: Path) -> None:
        self.id = number
        self._connection, self._path = connection, f"/projects/{number}"
        self._cache = cache / f"project{number}-{int(self.status()['identity'], 16):x}"
        self._histories: dict[tuple[int, int], list[Result]] = {}
        self._streamed: set[Result] = set()

    def add_runs(self, inputs: Inputs, **options: Any) -> list[int]:
        """Takes Runs, or a folder as add-runs does. Returns their numbers."""
        body = run_request(self._connection, inputs, options)
        return [run["run"] for run in self._connection.change("POST", f"{self._path}/runs", body)["runs"]]

    def edit(self, **terms: Any) -> None:
        self._connection.change("PATCH", self._path, terms)

    def pause(self) -> None:
        self.edit(state="paused")

    def retire(self) -> None:
        self.edit(state="retired")

    def stop(self, run: Choice = None, clone: Choice = None) -> None:
        """Units that are out are finished, and no more go out."""
        if run is None and clone is None:
            raise ValueError("give a run, a clone or both. For a whole project, use pause()")
        self._steer(run, clone, stopped=True)

    def resume(self, run: Choice = None, clone: Choice = None) -> None:
        """Undoes stop() for those runs or clones or, with neither, pause()."""
        if run is None and clone is None:
            self.edit(state="active")
        else:
            self._steer(run, clone, stopped=False)

    def prioritise(self, priority: int, run: Choice = None, clone: Choice = None) -> None:
        self._steer(run, clone, priority=priority)

    def extend(
        self, run: Choice = None, clone: Choice = None, *, clones: int | None = None, gens: int | None = None
    ) -> None:
        """Raises the clones or the generations to new totals."""
        if run is None and clone is None:
            self.edit(clones=clones, gens=gens)
        else:
            self._steer(run, clone, clones=clones, gens=gens)

    def retry(self) -> int:
        """Queues the failed units again, and returns how many they are."""
        return int(self._connection.change("POST", f"{self._path}/retry", {})["units"])

    def status(self) -> Json:
        """Its terms, and its counts of units."""
        return self._connection.get(self._path)

    def runs(self, run: Choice = None) -> pandas.DataFrame:
        """A row for each run, with its name, metadata and parent."""
        return pandas.DataFrame(self._runs(run, 0)).drop(columns="clones").set_index("run")

    def clones(self, run: Choice = None, clone: Choice = None) -> pandas.DataFrame:
        """A row for each clone, with its state and its finished generations."""
        return pandas.DataFrame(
            {"run": entry["run"], "name": entry["name"], **progress}
            for entry in self._runs(run, clone)
            for progress in entry["clones"]
        )

    def failures(self, last: int = 100) -> pandas.DataFrame:
        return pandas.DataFrame(self._connection.get(f"{self._path}/failures", last=last)["failures"])

    def logs(self, run: int | None = None, clone: int | None = None, gen: int | None = None) -> str:
        """Those of the latest failure, or of all of one unit's."""
        return self._connection.text(f"{self._path}/logs", run=run, clone=clone, gen=gen)

    def results(self, run: Choice = None, clone: Choice = None) -> list[Result]:
        """Those that stand now, in order of run, clone and generation."""
        return self._results_of(self._runs(run, clone))

    def trajectory(
        self, run: int | str, clone: int = 0, atoms: Atoms = None, whole: bool = False, track: str = "xtc"
    ) -> mdtraj.Trajectory:
        """A clone's finished generations, joined. The options are those of Result.trajectory()."""
        results = self.results(run, clone)
        if len({(result.run, result.clone) for result in results}) != 1:
            fault = "names more than one trajectory" if results else "has no finished generation"
            raise LookupError(f"run {run!r}, clone {clone} {fault}")
        return load_trajectory(results, atoms, whole, track)

    def energies(self, run: Choice = None, clone: Choice = None) -> pandas.DataFrame:
        """The tables of all those results, one below the other."""
        results = self.results(run, clone)
        if not results:
            raise LookupError("those clones have no finished generation")
        shown = self._connection.bar(iterable=results, desc="Downloading", unit="gen")
        return pandas.concat([result.energies() for result in shown], ignore_index=True)

    def wait(
        self, run: Choice = None, clone: Choice = None, *, timeout_s: float | None = None, poll_s: float = 2
    ) -> None:
        """Returns once each of those clones is finished or stopped. Raises UnitsFailed or TimeoutError."""
        for _ in self._watch(run, clone, timeout_s, poll_s):
            pass

    def stream(
        self, run: Choice = None, clone: Choice = None, *, timeout_s: float | None = None, poll_s: float = 2
    ) -> Iterator[Result]:
        """Waits likewise, and yields each result that this object has not yielded before, as it comes."""
        for runs in self._watch(run, clone, timeout_s, poll_s):
            for result in self._results_of(runs):
                if result not in self._streamed:
                    self._streamed.add(result)
                    yield result

    def _steer(self, run: Choice, clone: Choice, **change: object) -> None:
        body = {"run": as_list(run), "clone": as_list(clone), **change}
        self._connection.change("PATCH", f"{self._path}/runs", body)

    def _runs(self, run: Choice, clone: Choice) -> list[Json]:
        answer = self._connection.get(f"{self._path}/runs", run=as_list(run), clone=as_list(clone))
        return list(answer["runs"])

    def _results_of(self, runs: list[Json]) -> list[Result]:
        return [
            result for run in runs for progress in run["clones"] for result in self._history(run, progress)
        ]

    def _history(self, run: Json, progress: Json) -> list[Result]:
        place = run["run"], progress["clone"]
        known = self._histories.get(place, [])
        if (known[-1].id if known else "") != progress["latest"]:
            answer = self._connection.get(f"{self._path}/runs/{place[0]}/clones/{place[1]}")
            known = self._histories[place] = [
                Result(
                    self.id,
                    *place,
                    gen=entry["gen"],
                    id=entry["result"],
                    name=run["name"],
                    metadata=run["metadata"],
                    host=entry["host"],
                    user=entry["user"],
                    _connection=self._connection,
                    _cache=self._cache,
                )
                for entry in answer["results"]
            ]
        return known

    def _watch(
        self, run: Choice, clone: Choice, timeout_s: float | None, poll_s: float
    ) -> Iterator[list[Json]]:
        """Yields the chosen runs whenever the project has changed. Its consumer may add more."""
        run, clone, began = as_list(run), as_list(clone), time.monotonic()
        seen, states = None, list[str]()
        with self._connection.bar(desc=f"Project {self.id}", unit="unit", delay=0) as bar:
            while True:
                status = self.status()
                if (counts := [status[name] for name in COUNTS]) != seen:
                    seen, runs = counts, self._runs(run, clone)
                    clones = [progress for entry in runs for progress in entry["clones"]]
                    states = [progress["state"] for progress in clones]
                    bar.total = sum(each["done" if each["state"] == "stopped" else "gens"] for each in clones)
                    bar.n = sum(each["done"] for each in clones)
                    bar.set_postfix(running=states.count("running"), state=status["state"])
                    yield runs
                    if not {"waiting", "running"} & set(states):
                        continue
                elif "running" not in states and ("waiting" not in states or status["state"] == "retired"):
                    break
                if timeout_s is not None and time.monotonic() - began >= timeout_s:
                    raise TimeoutError(f"project {self.id} is not done after {timeout_s:g} s")
                time.sleep(poll_s)
        if "failed" in states:
            cause = "".join(f" The latest cause: {reason}" for reason in self.failures(1).get("reason", []))
            raise UnitsFailed(f"{states.count('failed')} clones of project {self.id} have failed.{cause}")

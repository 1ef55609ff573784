"""A finished generation, and its frames and tables."""

import bz2
import dataclasses
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import mdtraj
import openmm
import pandas

from .connection import ApiError, Connection

Atoms = str | Iterable[int] | None


def as_list(items: int | str | Iterable[int | str] | None) -> str | None:
    """As the API takes runs, clones and atoms. None, which stands for all, stays None."""
    if items is None:
        return None
    if isinstance(items, str) or not isinstance(items, Iterable):
        return str(items)
    words: list[str] = []
    first, last = 0, -2
    for item in items:
        if isinstance(item, str):
            words.append(item)
            last = -2
        elif item == last + 1:
            words[-1], last = f"{first}-{item}", item
        else:
            words.append(str(item))
            first = last = item
    if not words:
        raise ValueError("the list is empty. Give None to choose all")
    return ",".join(words)


@dataclasses.dataclass(frozen=True)
class Result:
    """One generation of one clone. `id` tells it from one that was made again after an invalidation."""

    project: int
    run: int
    clone: int
    gen: int
    id: str
    name: str = dataclasses.field(compare=False)
    metadata: Any = dataclasses.field(compare=False)
    host: str = dataclasses.field(compare=False)
    user: str = dataclasses.field(compare=False)
    _connection: Connection = dataclasses.field(compare=False, repr=False)
    _cache: Path = dataclasses.field(compare=False, repr=False)

    def file(self, name: str) -> Path:
        """Downloads one of its files, such as science.log, and returns where it is."""
        return self._fetch("file", Path(name).suffix, name=name)

    def state(self) -> openmm.State:
        """The last one, with velocities and parameters."""
        text = bz2.decompress(self.file("checkpointState.xml.bz2").read_bytes()).decode()
        return openmm.XmlSerializer.deserialize(text)

    def energies(self) -> pandas.DataFrame:
        """Its energies.csv, with the steps counted from the clone's start."""
        table = pandas.read_csv(self.file("energies.csv"), float_precision="round_trip")
        table["step"] += self.gen * table["step"].iloc[-1]
        place = {"run": self.run, "name": self.name, "clone": self.clone, "gen": self.gen}
        return pandas.concat([pandas.DataFrame(place, index=table.index), table], axis="columns")

    def trajectory(self, atoms: Atoms = None, whole: bool = False, track: str = "xtc") -> mdtraj.Trajectory:
        """`atoms` is "solute", or indices in the system. `whole` makes molecules whole and centres them."""
        return load_trajectory([self], atoms, whole, track)

    @property
    def _path(self) -> str:
        return f"/projects/{self.project}/runs/{self.run}/clones/{self.clone}/gens/{self.gen}"

    def _fetch(self, what: str, suffix: str, **query: object) -> Path:
        query["result"] = self.id
        target = self._cache / f"run{self.run}" / (_digest(self._path, what, query) + suffix)
        if not target.exists():
            self._connection.download(f"{self._path}/{what}", query, target)
        return target

    def _topology(self, atoms: str | None, track: str) -> mdtraj.Topology | None:
        stem = self._cache / f"run{self.run}" / f"topology-{_digest(atoms, track)}"
        pdb, cif = stem.with_suffix(".pdb"), stem.with_suffix(".cif")
        if not pdb.exists() and not cif.exists():
            query = {"result": self.id, "atoms": atoms, "track": track}
            try:
                kind = self._connection.download(f"{self._path}/topology", query, stem)
            except ApiError as error:
                if error.status == 404:
                    return None
                raise
            stem.replace(pdb if kind == "chemical/x-pdb" else cif)
        return mdtraj.load(str(pdb if pdb.exists() else cif)).topology


def load_trajectory(results: Sequence[Result], atoms: Atoms, whole: bool, track: str) -> mdtraj.Trajectory:
    """Of one clone's results. If the run has no topology, the atoms have no names."""
    listed, first = as_list(atoms), results[0]
    files = [
        str(result._fetch("frames", f".{track}", atoms=listed, whole="true" if whole else None, track=track))
        for result in first._connection.bar(iterable=results, desc="Downloading", unit="gen")
    ]
    return mdtraj.load(files, top=first._topology(listed, track) or _nameless_topology(files[0]))


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _nameless_topology(trajectory_file: str) -> mdtraj.Topology:
    with mdtraj.open(trajectory_file) as file:
        count = file.read(1)[0].shape[1]
    topology = mdtraj.Topology()
    residue = topology.add_residue("UNK", topology.add_chain())
    for _ in range(count):
        topology.add_atom("X", mdtraj.element.virtual, residue)
    return topology

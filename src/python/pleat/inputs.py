"""Turns OpenMM's objects into the files of a run."""

import dataclasses
import gzip
import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import openmm
from openmm import app, unit

from .connection import to_json

MOST_PDB_ATOMS = 99_999
RUN_FILE = re.compile(
    r"((core|system|integrator|state)\.xml|(start|metadata)\.json|[^.].*\.(pdb|cif|pdbx|mmcif))(\.gz|\.bz2)?",
    re.IGNORECASE,
)


@dataclasses.dataclass(frozen=True)
class Start:
    """A place in another run: a `frame` of a clone's trajectory, counted from 0, or the end of a `gen`."""

    run: int | str
    clone: int = 0
    frame: int | None = None
    gen: int | None = None
    project: int | None = None


class Run:
    """One run's inputs. The objects are copied at once, so they may be changed afterwards for the next run.

    It begins from a `state`, from `positions`, or at a `start` in another run, which then supplies whatever
    is left out. `settings` are the options of core.xml, and `metadata` is anything that JSON can hold.
    """

    def __init__(
        self,
        name: str,
        system: openmm.System | None = None,
        integrator: openmm.Integrator | None = None,
        *,
        state: openmm.State | None = None,
        positions: Any = None,
        start: Start | None = None,
        topology: app.Topology | None = None,
        settings: Mapping[str, object] | None = None,
        metadata: object = None,
    ) -> None:
        if not name or name.startswith(".") or "/" in name or name == "__MACOSX" or RUN_FILE.fullmatch(name):
            raise ValueError(f"a run's name is that of its folder, and {name!r} cannot be one")
        if sum(origin is not None for origin in (state, positions, start)) != 1:
            raise ValueError(f"run {name!r} needs exactly one of state, positions and start")
        if start is None and (system is None or integrator is None or settings is None):
            raise ValueError(f"run {name!r} needs a system, an integrator and settings, or else a start")
        if positions is not None:
            state = _state_at(positions, system)
        self.name = name
        self.files: dict[str, bytes] = {}
        for kind, thing in {"system": system, "integrator": integrator, "state": state}.items():
            if thing is not None:
                self.files[f"{kind}.xml.gz"] = _packed(openmm.XmlSerializer.serialize(thing))
        if topology is not None:
            self.files.update(_topology_file(topology, state))
        if settings is not None:
            self.files["core.xml"] = _core_xml(settings)
        if start is not None:
            self.files["start.json"] = to_json(dataclasses.asdict(start)).encode()
        if metadata is not None:
            self.files["metadata.json"] = to_json(metadata).encode()

    @classmethod
    def from_simulation(
        cls, name: str, simulation: app.Simulation, settings: Mapping[str, object], metadata: object = None
    ) -> "Run":
        """As the simulation stands now. Add it with saved_values="keep" if you have set its parameters."""
        state = simulation.context.getState(
            getPositions=True, getVelocities=True, getParameters=True, getIntegratorParameters=True
        )
        return cls(
            name,
            simulation.system,
            simulation.integrator,
            state=state,
            topology=simulation.topology,
            settings=settings,
            metadata=metadata,
        )


Inputs = Run | Iterable[Run] | str | os.PathLike[str]


def files_of(inputs: Inputs) -> dict[str, bytes | Path | None]:
    """By their paths in the upload, with the runs in order. None stands for a folder."""
    if isinstance(inputs, str | os.PathLike):
        return _files_in(Path(os.path.abspath(inputs)))
    files: dict[str, bytes | Path | None] = {}
    for run in [inputs] if isinstance(inputs, Run) else inputs:
        if f"runs/{run.name}" in files:
            raise ValueError(f"two of the runs are named {run.name!r}")
        files[f"runs/{run.name}"] = None
        files.update({f"runs/{run.name}/{name}": content for name, content in run.files.items()})
    if not files:
        raise ValueError("there are no runs to add")
    return files


def _files_in(top: Path) -> dict[str, bytes | Path | None]:
    def natural(path: Path) -> list[str]:
        return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]

    folders = [
        path for path in top.iterdir() if path.is_dir() and not path.name.startswith((".", "__MACOSX"))
    ]
    files: dict[str, bytes | Path | None] = {}
    for folder in [top, *sorted(folders, key=natural)]:
        files[folder.relative_to(top.parent).as_posix()] = None
        for path in folder.iterdir():
            if path.is_file() and RUN_FILE.fullmatch(path.name):
                files[path.relative_to(top.parent).as_posix()] = path
    return files


def _packed(text: str) -> bytes:
    """The same text gives the same bytes, so that runs share an upload."""
    return gzip.compress(text.encode(), compresslevel=6, mtime=0)


def _state_at(positions: Any, system: openmm.System) -> openmm.State:
    bare = openmm.System()
    bare.setDefaultPeriodicBoxVectors(*system.getDefaultPeriodicBoxVectors())
    for _ in range(len(positions)):
        bare.addParticle(1)
    context = openmm.Context(bare, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(positions)
    return context.getState(getPositions=True)


def _topology_file(topology: app.Topology, state: openmm.State | None) -> dict[str, bytes]:
    atoms = topology.getNumAtoms()
    positions = state.getPositions() if state else [openmm.Vec3(0, 0, 0)] * atoms * unit.nanometer
    if len(positions) != atoms:
        raise ValueError(f"the topology has {atoms} atoms, but there are {len(positions)} positions")
    text = io.StringIO()
    (app.PDBFile if atoms <= MOST_PDB_ATOMS else app.PDBxFile).writeFile(topology, positions, text)
    return {f"topology.{'pdb' if atoms <= MOST_PDB_ATOMS else 'cif'}.gz": _packed(text.getvalue())}


def in_md_units(value: Any) -> Any:
    return value.value_in_unit_system(unit.md_unit_system) if unit.is_quantity(value) else value


def _option_text(value: Any) -> str:
    value = in_md_units(value)
    if isinstance(value, Mapping):
        return "; ".join(f"{name} = {_option_text(values)}" for name, values in value.items())
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ", ".join(map(_option_text, value))
    return str(value)


def _core_xml(settings: Mapping[str, object]) -> bytes:
    root = ElementTree.Element("config")
    for name, value in settings.items():
        ElementTree.SubElement(root, name, v=_option_text(value))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode").encode()

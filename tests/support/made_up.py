"""Inputs and results for trying the server without a core: a few warm atoms that drift along x."""

import bz2
import contextlib
import gzip
import io
import json
import math
import re
import struct
import tarfile

ATOMS = 4
STEPS = 100
XTC_INTERVAL = 50
STEP_PS = 0.002
# In nm/ps. It makes atoms of 12 Da about 300 K.
SPEED = 0.8
EDGE_NM = 3
BOX = [EDGE_NM, 0, 0, 0, EDGE_NM, 0, 0, 0, EDGE_NM]
STATE = "checkpointState.xml.bz2"


def places(step=0, gen=0, atoms=ATOMS, x=None):
    x = round(0.5 + (gen * STEPS + step) * STEP_PS * SPEED, 6) if x is None else x
    return [(x, 1 + atom / 4, 0.25) for atom in range(atoms)]


def time_at(step, gen=0):
    return (gen * STEPS + step) * STEP_PS


def state_xml(atoms=ATOMS, step=0, x=None, speed=None, box="ABC", gen=0):
    """At step 0 it is at rest."""
    speed = (SPEED if step else 0.0) if speed is None else speed
    positions = "".join(
        '<Position x="{}" y="{}" z="{}"/>\n'.format(*at) for at in places(step, gen, atoms, x)
    )
    velocities = f'<Velocity x="{speed}" y="0" z="0"/>\n' * atoms
    vectors = "".join('<{} x="{}" y="{}" z="{}"/>'.format(name, *BOX[3 * i :]) for i, name in enumerate(box))
    return (
        f'<?xml version="1.0" ?>\n<State stepCount="{step}" time="{time_at(step, gen)}"'
        ' type="State" version="1">\n'
        f"<PeriodicBoxVectors>{vectors}</PeriodicBoxVectors>"
        f"<Positions>\n{positions}</Positions>\n<Velocities>\n{velocities}</Velocities>\n</State>\n"
    )


def system_xml(atoms=ATOMS, forces=""):
    particles = '<Particle mass="12"/>\n' * atoms
    return f'<System type="System">\n<Particles>\n{particles}</Particles><Forces>{forces}</Forces></System>'


def core_xml(options=""):
    return f'<config><numSteps v="{STEPS}"/><xtcFreq v="{XTC_INTERVAL}"/>{options}</config>'


def write_inputs(folder, **replaced):
    """Keywords (core, system, integrator, state) replace a file's text; None leaves it out."""
    files = {
        "core": core_xml(),
        "system": system_xml(),
        "integrator": '<Integrator stepSize=".002" temperature="300" type="LangevinMiddleIntegrator"/>',
        "state": state_xml(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (files | replaced).items():
        if text is not None:
            (folder / f"{name}.xml").write_text(text)
    return folder


def _coordinates(step, gen, atoms, last):
    """`atoms` is a count or a list. `last` is every atom's place at the unit's last step."""
    chosen = range(atoms) if isinstance(atoms, int) else atoms
    everywhere = last if last and step == STEPS else places(step, gen, max(chosen) + 1)
    return [float(value) for atom in chosen for value in everywhere[atom]]


def xtc(steps, atoms=ATOMS, start_ps=None, gen=0, last=None):
    """Up to nine atoms, which XTC stores as plain floats."""
    frames = b""
    for step in steps:
        values = _coordinates(step, gen, atoms, last)
        count, time = len(values) // 3, time_at(step, gen) if start_ps is None else start_ps + time_at(step)
        frames += struct.pack(f">iiif9fi{len(values)}f", 1995, count, step, time, *BOX, count, *values)
    return frames


def trr(steps, atoms=ATOMS, gen=0, last=None):
    frames = b""
    for step in steps:
        values = _coordinates(step, gen, atoms, last)
        count = len(values) // 3
        sizes = [0, 0, 36, 0, 0, 0, 0, 12 * count, 12 * count, 0]
        frames += struct.pack(">iii12s13i", 1993, 13, 12, b"GMX_trn_file", *sizes, count, step, 0)
        numbers = [time_at(step, gen), 0, *BOX, *values, *[SPEED, 0, 0] * count]
        frames += struct.pack(f">{len(numbers)}f", *numbers)
    return frames


def globals_table(steps, gen=0):
    rows = "".join(f"{step},{time_at(step, gen):.15g},{EDGE_NM**3}\n" for step in steps)
    return f"Step,Time,volume\n{rows}".encode()


def unit_files(payload):
    with tarfile.open(fileobj=io.BytesIO(payload[512:])) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def unit_description(payload):
    return json.loads(unit_files(payload)["unit.json"])


def plain(content):
    """The text of a stored input, which gzip may have packed."""
    return (gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content).decode()


def packed_state(**options):
    return bz2.compress(state_xml(**options).encode())


def _places_in(packed):
    """Nothing if there is no such state, or a test has spoilt it."""
    with contextlib.suppress(TypeError, ValueError, OSError):
        text = bz2.BZ2Decompressor().decompress(packed, max_length=64 << 20)
        found = re.findall(rb'<Position x="([-.\de]{1,30})" y="(.*)" z="(.*)"', text)
        everywhere = [tuple(map(float, place)) for place in found]
        return everywhere if len(found) >= ATOMS and math.isfinite(everywhere[0][0]) else None


def _outputs(unit, step, gen, atoms, last):
    """Those that the unit's core.xml asks for."""
    options = dict(re.findall(r'<(\w+) v="(\d+)"', unit_files(unit).get("core.xml", b"").decode()))
    outputs = {"positions.xtc": xtc(range(XTC_INTERVAL, step + 1, XTC_INTERVAL), atoms, gen=gen, last=last)}
    if interval := int(options.get("trrFreq", 0)):
        outputs["records.trr"] = trr(range(interval, step + 1, interval), gen=gen, last=last)
    if interval := int(options.get("globalVarFreq", 0)):
        outputs["globals.csv"] = globals_table(range(0, step + 1, interval), gen)
    return outputs


def result(unit, status="finished", step=STEPS, files=None, atoms=range(ATOMS), age=0, **claims):
    """A result for `unit`. `files` replaces members (None drops one), and `claims` parts of result.json.

    The last frames are of the final state, even if `files` gives that. `age` is how many generations of
    another run came before this one's first.
    """
    where = {name: unit_description(unit)[name] for name in ("project", "run", "clone", "gen")}
    summary = {"format": 1, **where, "status": status, "step": step, "total_steps": STEPS, "atoms": ATOMS}
    summary |= {"time_ps": 0, "core_version": "1", "platform": "CPU", "device": "", "precision": "mixed"}
    summary |= {"ns_per_day": 1, "reason": "", **claims}
    gen = summary["gen"] + age
    outputs = _outputs(unit, step, gen, atoms, _places_in((files or {}).get(STATE)))
    members = {"result.json": json.dumps(summary).encode(), "logfile_01.txt": b"the core's log\n"}
    if status == "finished":
        members |= {STATE: packed_state(step=step, gen=gen), **outputs}
        members["xtcAtoms.csv.bz2"] = bz2.compress("".join(f"{atom}\n" for atom in atoms).encode())
    elif status == "handed-back" and step > 0:
        members["resume/state.xml.bz2"] = packed_state(step=step, gen=gen)
        members |= {f"resume/{name}": content for name, content in outputs.items()}

    header = bytearray(512)
    struct.pack_into(">II", header, 0, 1, 0x50)
    struct.pack_into(">III", header, 0x34, summary["clone"], summary["gen"], summary["run"])
    struct.pack_into(">I", header, 0x98, summary["project"])
    buffer = io.BytesIO()
    buffer.write(header)
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in (members | (files or {})).items():
            if content is not None:
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()

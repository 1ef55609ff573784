"""Inputs and results of the right shape but with no physics, for trying the server without a core."""

import bz2
import io
import json
import struct
import tarfile

ATOMS = 4
STEPS = 100
XTC_INTERVAL = 50
STEP_PS = 0.002


def state_xml(atoms=ATOMS, step=0, x="0.5", speed=0.0, box="ABC"):
    positions = f'<Position x="{x}" y="1" z=".25"/>\n' * atoms
    velocities = f'<Velocity x="{speed}" y="0" z="0"/>\n' * atoms
    vectors = "".join(f'<{name} x="3" y="0" z="0"/>' for name in box)
    return (
        f'<?xml version="1.0" ?>\n<State stepCount="{step}" time="0" type="State" version="1">\n'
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


def xtc(steps, atoms=ATOMS, start_ps=0.0):
    """Up to nine atoms, which XTC stores as plain floats."""
    box, positions = [3, 0, 0, 0, 3, 0, 0, 0, 3], [0.5] * 3 * atoms
    layout = f">iiif9fi{3 * atoms}f"
    return b"".join(
        struct.pack(layout, 1995, atoms, step, start_ps + step * STEP_PS, *box, atoms, *positions)
        for step in steps
    )


def unit_files(payload):
    with tarfile.open(fileobj=io.BytesIO(payload[512:])) as archive:
        return {entry.name: archive.extractfile(entry).read() for entry in archive}


def unit_description(payload):
    return json.loads(unit_files(payload)["unit.json"])


def packed_state(**options):
    return bz2.compress(state_xml(**options).encode())


def result(unit, status="finished", step=STEPS, files=None, atoms=range(ATOMS), **claims):
    """A result for `unit`. `files` replaces members (None drops one), and `claims` parts of result.json."""
    where = {name: unit_description(unit)[name] for name in ("project", "run", "clone", "gen")}
    summary = {"format": 1, **where, "status": status, "step": step, "total_steps": STEPS, "atoms": ATOMS}
    summary |= {"time_ps": 0, "core_version": "1", "platform": "CPU", "device": "", "precision": "mixed"}
    summary |= {"ns_per_day": 1, "reason": "", **claims}
    frames = xtc(range(XTC_INTERVAL, step + 1, XTC_INTERVAL), len(atoms), where["gen"] * STEPS * STEP_PS)
    members = {"result.json": json.dumps(summary).encode(), "logfile_01.txt": b"the core's log\n"}
    if status == "finished":
        members["checkpointState.xml.bz2"] = packed_state(step=step)
        members["positions.xtc"] = frames
        members["xtcAtoms.csv.bz2"] = bz2.compress("".join(f"{atom}\n" for atom in atoms).encode())
    elif status == "handed-back" and step > 0:
        members |= {"resume/state.xml.bz2": packed_state(step=step), "resume/positions.xtc": frames}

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

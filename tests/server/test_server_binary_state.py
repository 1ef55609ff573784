"""A large state travels in binary between Pleat's server and core, and is OpenMM's XML to everyone else."""

import bz2
import json
import math
import struct

import numpy
import openmm
import pytest
from support import made_up, systems
from support.core import copy_core, pack
from support.daemon import slim_tar
from support.server import BACKENDS, Server
from support.volunteer import Volunteer, with_files

ATOMS, STEPS = 1000, 10
BINARY = "checkpointState.bin"


def write_inputs(folder):
    system, _, state = systems.springs(count=ATOMS)
    return systems.write_unit(folder, system, openmm.VerletIntegrator(systems.STEP_PS), state, STEPS)


def positions_after(steps):
    system, _, state = systems.springs(count=ATOMS)
    context = systems.reference_context(system, integrator := openmm.VerletIntegrator(systems.STEP_PS))
    context.setState(state)
    integrator.step(steps)
    return context.getState(positions=True).getPositions(asNumpy=True)._value


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_trajectory_is_exact_across_both_forms(tmp_path, stack, backend):
    server = stack.enter_context(Server(tmp_path / "site", slim_tar(), backend=backend)).start()
    server.add_project(write_inputs(tmp_path / "in"), gens=3, keep_velocities=True)
    volunteer = Volunteer(server, tmp_path / "work")
    volunteer.finish()
    first = made_up.unit_files(volunteer.result)
    volunteer.finish()
    assert made_up.STATE not in first and made_up.unit_files(volunteer.payload)["state.bin"] == first[BINARY]
    assert struct.unpack_from("<8sQQ", first[BINARY]) == (b"PLEATSTA", 1, ATOMS)
    stored = numpy.frombuffer(first[BINARY], "<f8", 3 * ATOMS, 24).reshape(-1, 3)
    assert (stored == positions_after(STEPS)).all()

    other = copy_core(tmp_path, "other-core")
    manifest = json.loads((other / "core.json").read_text())
    (other / "core.json").write_text(json.dumps(manifest | {"version": "9", "features": []}))
    server.publish(pack(other))
    volunteer.finish()

    assert "state.xml.bz2" in made_up.unit_files(volunteer.payload)
    for gen in (1, 2):
        server.run("files", "--project", 1, "--gen", gen, "--out", tmp_path / str(gen))
        text = bz2.decompress((tmp_path / str(gen) / made_up.STATE).read_bytes()).decode()
        state = openmm.XmlSerializer.deserialize(text)
        assert (state.getPositions(asNumpy=True)._value == positions_after((gen + 1) * STEPS)).all()
        assert dict(state.getParameters()) == {"lambda": 0.5}
    assert (tmp_path / "1" / BINARY).exists() and not (tmp_path / "2" / BINARY).exists()


def test_a_binary_state_gets_the_same_checks(lab, tmp_path):
    lab.add_project(write_inputs(tmp_path / "in"), max_failures=9)
    volunteer = Volunteer(lab, tmp_path / "work")
    result = volunteer.fold()
    velocities = 24 + 24 * ATOMS

    def put(offset, form, value):
        return lambda old: old[:offset] + struct.pack(form, value) + old[offset + 8 :]

    for change, cause in [
        (put(24, "<d", math.nan), "a position is not a finite number"),
        (put(24, "<d", 0.7), "is not the state that the result ends with"),
        (put(velocities, "<d", 1e4), "has a temperature of"),
        (put(8, "<Q", 2), "cannot read; upgrade Pleat"),
        (put(16, "<Q", 2**62), "is cut short"),
        (put(16, "<Q", ATOMS - 1), "is damaged"),
        (lambda old: old[:-20], "is cut short"),
        (lambda old: old[:10], "is not a binary state"),
    ]:
        receipt = volunteer.client.upload(volunteer.message, with_files(result, {BINARY: change}))
        assert receipt["verdict"] == "rejected" and cause in receipt["reason"]
    volunteer.upload("ok")

    checker = Volunteer(lab, tmp_path / "other", "other")
    checker.finish()
    assert lab.hosts()["client"]["checks_passed"] == 1

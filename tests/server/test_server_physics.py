"""The server takes every sound result of the real core, and none that makes no physical sense."""

import bz2
import io
import itertools
import re
import tarfile

import openmm
import pytest
from support import integrators, made_up, systems, v8
from support.daemon import slim_tar
from support.made_up import STATE, core_xml, result, unit_files, write_inputs
from support.server import Server
from support.systems import KELVIN, STEP_PS
from support.volunteer import Volunteer

PROJECTS = itertools.count(1)


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("physics")
    with Server(folder / "site", slim_tar()) as server:
        yield server.start(), Volunteer(server, folder / "work")


@pytest.fixture
def project(shared_lab, tmp_path):
    """Adds a project, which is the only one that goes out until the test ends."""
    server, _ = shared_lab
    number = next(PROJECTS)

    def add(parts, steps=40, options=None, **terms):
        records = {"trrFreq": steps // 2, "globalVarFreq": steps // 2} | (options or {})
        server.add_project(systems.write_unit(tmp_path / "in", *parts, steps, **records), number, **terms)
        return number

    yield add
    server.run("retire", "--project", number, check=False)


def in_droplet(integrator, *forces):
    system, _, state = systems.KINDS["langevin"]()
    for force in forces:
        system.addForce(force)
    return system, integrator, state


def in_box(barostat):
    system, state = systems.water_box_parts()
    system.addForce(barostat)
    return system, systems.langevin(), state


def at_rest(integrator):
    system, state = systems.beads()
    return system, integrator, state


SOUND = systems.KINDS | {
    "leapfrog-langevin": lambda: in_droplet(openmm.LangevinIntegrator(KELVIN, 1, STEP_PS)),
    "strong-friction": lambda: in_droplet(openmm.LangevinMiddleIntegrator(KELVIN, 500, STEP_PS)),
    "near-zero-kelvin": lambda: in_droplet(openmm.LangevinMiddleIntegrator(0.1, 50, STEP_PS)),
    "brownian": lambda: at_rest(openmm.BrownianIntegrator(KELVIN, 1, 1e-5)),
    "variable-langevin": lambda: in_droplet(openmm.VariableLangevinIntegrator(KELVIN, 1, 1e-3)),
    "variable-verlet": lambda: in_droplet(openmm.VariableVerletIntegrator(1e-3)),
    "andersen": lambda: in_droplet(openmm.VerletIntegrator(STEP_PS), openmm.AndersenThermostat(KELVIN, 5)),
    "splitting": lambda: in_droplet(integrators.splitting(STEP_PS)),
    "multiple-time-steps": lambda: in_droplet(openmm.MTSLangevinIntegrator(KELVIN, 1, STEP_PS, [(0, 2)])),
    "compound": lambda: in_droplet(
        integrators.compound(openmm.VerletIntegrator(0.001), systems.langevin(), current=1)
    ),
    "anisotropic": lambda: in_box(
        openmm.MonteCarloAnisotropicBarostat((1, 1, 1), KELVIN, True, True, True, 2)
    ),
    "flexible": lambda: in_box(openmm.MonteCarloFlexibleBarostat(1, KELVIN, 2)),
}


@pytest.mark.parametrize("kind", SOUND)
def test_sound_results_of_every_integrator_pass(shared_lab, project, kind):
    server, volunteer = shared_lab
    number = project(SOUND[kind](), steps=10 if kind == "amoeba" else 40, gens=2)

    for _ in range(2):
        volunteer.fold()
        volunteer.upload("ok")

    assert server.status(number) == {"waiting": 0, "running": 0, "done": 2, "failed": 0}


def repacked(payload, replaced):
    """None drops a member."""
    buffer = io.BytesIO()
    buffer.write(payload[:0x64] + bytes(4) + payload[0x68:512])
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in (unit_files(payload) | replaced).items():
            if content is not None:
                entry = tarfile.TarInfo(name)
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def vectors(tag, change, count=0):
    """Returns an edit of a state's text. `change` takes and gives a vector."""

    def replace(found):
        vector = change([float(value) for value in found.groups()[1:]])
        return '<{} x="{}" y="{}" z="{}"'.format(found[1], *vector)

    return lambda text: re.sub(f'<({tag}) x="(.*?)" y="(.*?)" z="(.*?)"', replace, text, count=count)


def scaled(tag, factor, count=0):
    return vectors(tag, lambda vector: [factor * value for value in vector], count)


def test_what_makes_no_physical_sense_is_refused_and_nothing_is_built_on_it(shared_lab, project):
    server, volunteer = shared_lab
    number = project(systems.KINDS["barostat"](), gens=2, max_failures=100)
    sound = volunteer.fold()
    files = unit_files(sound)
    final = bz2.decompress(files[STATE]).decode()
    first = unit_files((volunteer.unit / "wudata_01.dat").read_bytes())["state.xml"].decode()
    (clock,) = re.findall("<State .*", final)
    table = files["globals.csv"]

    def state(edit):
        return {STATE: bz2.compress(edit(final).encode())}

    spoilt = [
        (state(lambda _: re.sub("<State .*", clock, first)), "atoms that have not moved"),
        (state(vectors("Velocity", lambda _: [1e6] * 3)), "but its thermostat is at 300 K"),
        (state(scaled("Velocity", 10)), "but its thermostat is at 300 K"),
        (state(scaled("Velocity", 0)), "has a temperature of 0 K"),
        (state(scaled("Position", 0)), "188 of its 188 atoms on top of another"),
        (state(scaled("Position", 1.5)), "breaks the constraint between atoms"),
        (state(scaled("[ABC]", 0.1)), "box that has collapsed from 1.4 x 1.4 x 1.4 nm"),
        (state(lambda text: re.sub('time=".*?"', 'time="7"', text, count=1)), "7 ps instead of 0.08 ps"),
        (
            state(vectors("Position", lambda vector: [value + 0.1 for value in vector])),
            "the last frame of positions.xtc is not the state",
        ),
        ({"positions.xtc": files["positions.xtc"][:-8]}, "positions.xtc"),
        ({"records.trr": None}, "has no records.trr"),
        ({"records.trr": files["records.trr"][: len(files["records.trr"]) // 2]}, "records.trr"),
        ({"globals.csv": None}, "has no globals.csv"),
        ({"globals.csv": table[: table.rindex(b"\n", 0, -1) + 1]}, "globals.csv has 2 rows instead of 3"),
        ({"globals.csv": table.replace(b"\n20,", b"\n20,=cmd")}, "row 2 of globals.csv is not"),
        ({"globals.csv": table.replace(b"Time,", b"Time,\x1b[2J")}, "globals.csv has a garbled header"),
        ({"stretches.log": None}, "has no stretches.log"),
        ({"stretches.log": b"\0" * 100}, "stretches.log:1"),
    ]
    volunteer.client.dump(volunteer.message)
    for host, (replaced, words) in enumerate(spoilt):
        # A host that keeps failing one unit is not given it again.
        client = v8.ExtendedClient(server.url, server.root, f"host{host % 2}")
        receipt = client.upload(client.download()[0], repacked(sound, replaced))
        assert (receipt["verdict"], receipt["credit"]) == ("rejected", 0), words
        assert words in receipt["reason"]

    assert server.status(number) == {"waiting": 1, "running": 0, "done": 0, "failed": 0}
    volunteer.take()
    assert volunteer.client.upload(volunteer.message, repacked(sound, {}))["verdict"] == "accepted"
    volunteer.fold()
    volunteer.upload("ok")


@pytest.fixture
def server(tmp_path, core):
    with Server(tmp_path / "site", core) as server:
        yield server.start()


def verdict_on(server, name="client", request=None, status="ok", **spoil):
    client = v8.ExtendedClient(server.url, server.root, name)
    message, unit = client.download(client.assign(**request or {}))
    payload = result(unit, **spoil) if status == "ok" else result(unit, "handed-back", 60, **spoil)
    receipt = client.upload(message, payload, status)
    return receipt["reason"] or receipt["verdict"]


def test_a_later_generation_and_a_hand_back_are_judged_too(server, inputs):
    server.add_project(inputs, gens=2)
    assert verdict_on(server) == "accepted"
    where_it_began = made_up.places(made_up.STEPS)[0][0]

    unmoved = made_up.packed_state(step=100, gen=1, x=where_it_began)
    assert "have not moved" in verdict_on(server, files={STATE: unmoved})
    wild = made_up.packed_state(step=60, gen=1, speed=1e6)
    assert "has a temperature of 4.811e+14 K" in verdict_on(
        server, status="returned", files={"resume/state.xml.bz2": wild}
    )
    assert verdict_on(server) == "accepted"


def test_a_box_may_change_only_under_a_barostat(server, inputs):
    server.add_project(inputs)
    wider = bz2.compress(made_up.state_xml(step=100).replace('<A x="3"', '<A x="3.1"').encode())

    assert "changed from 3 x 3 x 3 nm without a barostat" in verdict_on(server, files={STATE: wider})


def test_the_platforms_and_the_precision_bind_the_result_but_do_not_blame_the_unit(server, tmp_path):
    inputs = write_inputs(tmp_path / "in", core=core_xml('<precision v="mixed"/>'))
    server.add_project(inputs, platforms="CUDA", max_failures=1)
    api = {"platform": 0, "device": 0, "compute": "8.9", "driver": "13.0"}
    card = {"cpus": 0, "gpus": {"gpu:01:00:00": {"gpu": "nvidia", "cuda": api, "opencl": api}}}
    began_elsewhere = b"after_step,kernels,platform,precision\n0,stock,OpenCL,mixed\n40,fast,CUDA,mixed\n"

    for name, spoil, words in [
        ("ann", {"platform": "OpenCL"}, "100 were made on OpenCL, but the project allows only CUDA"),
        (
            "bob",
            {"platform": "CUDA", "precision": "single"},
            "in single precision, but the project needs mixed",
        ),
        ("cy", {"platform": "CUDA", "files": {"stretches.log": began_elsewhere}}, "40 were made on OpenCL"),
    ]:
        assert words in verdict_on(server, name, card, **spoil)
        assert server.status() == {"waiting": 1, "running": 0, "done": 0, "failed": 0}

    assert verdict_on(server, "dee", card, platform="CUDA") == "accepted"


def test_a_single_precision_run_is_accepted_beside_a_mixed_one(server, tmp_path):
    for run, name in enumerate(("single", "mixed")):
        write_inputs(tmp_path / f"runs/run{run}", core=core_xml(f'<precision v="{name}"/>'))
    server.add_project(tmp_path / "runs")
    api = {"platform": 0, "device": 0, "compute": "8.9", "driver": "13.0"}
    card = {"cpus": 0, "gpus": {"gpu:01:00:00": {"gpu": "nvidia", "cuda": api}}}

    assert verdict_on(server, "ann", card, platform="CUDA", precision="single") == "accepted"
    assert "needs mixed" in verdict_on(server, "bob", card, platform="CUDA", precision="single")


def test_a_project_that_an_earlier_release_took_under_looser_checks_goes_on(server, inputs, tmp_path):
    server.add_project(inputs, gens=2)
    server.forget_hashes()
    (stored,) = server.folder.glob("payloads/inputs/*/run0")
    for name, old, new in [
        ("integrator.xml", "type=", 'friction="0,5" type='),
        ("system.xml", "<Forces>", '<!-- a < b --><Forces>k="1"'),
        ("core.xml", "</config>", '<trFreq v="10"/></config>'),
    ]:
        (stored / name).write_text((stored / name).read_text().replace(old, new))
    server.restart()

    assert [verdict_on(server) for _ in range(2)] == ["accepted"] * 2
    assert "4 frames" in server.export(tmp_path / "out").stdout


@pytest.mark.parametrize(
    ("energy", "passes"),
    [("50 * (x^2 + y^2 + (z - 1)^2)", False), ("-x + 10*z^2", True), ("10 * (z^2 - y)", True)],
)
def test_only_a_force_that_can_work_for_ever_excuses_a_hot_state(shared_lab, project, energy, passes):
    server, volunteer = shared_lab
    force = openmm.CustomExternalForce(energy)
    force.addParticle(0)
    number = project(in_droplet(openmm.LangevinMiddleIntegrator(KELVIN, 50, STEP_PS), force), steps=20_000)
    sound = volunteer.fold()
    state = bz2.decompress(unit_files(sound)[STATE]).decode()
    hot = re.sub(
        'KineticEnergy="(.*?)"',
        lambda found: f'KineticEnergy="{16 * float(found[1])}"',
        scaled("Velocity", 4)(state),
    )

    receipt = volunteer.client.upload(volunteer.message, repacked(sound, {STATE: bz2.compress(hot.encode())}))

    assert (server.status(number)["done"], "temperature" in receipt["reason"]) == (passes, not passes)

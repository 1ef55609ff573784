"""How pleatctl run and add-project read a researcher's files: the simulation is the one asked for."""

import gzip
import re
import subprocess
import xml.etree.ElementTree as ET

import openmm
import pytest
from support import integrators, systems
from support.core import CORE, Core, Result
from support.integrators import GAS_CONSTANT, compound
from support.paths import PLEATCTL
from support.server import PATIENCE_S, Server

COMMENT = "<!-- keep cutoff < half the box, and k > 0 -->"
serialize = openmm.XmlSerializer.serialize


class Run:
    """pleatctl run, on Reference."""

    def __init__(self, inputs, *options, code=0, out="out", platform="Reference"):
        self.out = inputs.parent / out
        command = [PLEATCTL, "run", inputs, "--out", self.out, "--core", CORE, "--platform", platform]
        done = subprocess.run(
            [*command, *map(str, options)], capture_output=True, text=True, timeout=PATIENCE_S
        )
        self.said = done.stdout + done.stderr
        assert done.returncode == code, self.said

    @property
    def result(self):
        return Result(self.out / "wuresults_01.dat")

    def energy(self, kind):
        return float(re.search(rf"Initial {kind} energy: (\S+)", self.said)[1])

    @property
    def drawn_at(self):
        found = re.search(r"Drawing velocities at (\S+) K", self.said)
        return found and float(found[1])

    @property
    def temperature(self):
        speeds = [float(node.get(axis)) for node in self.result.xml().find("Velocities") for axis in "xyz"]
        return systems.BEAD_MASS * sum(speed**2 for speed in speeds) / len(speeds) / GAS_CONSTANT


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "site") as server:
        yield server


def refusals(server, inputs):
    """What each of the two commands says."""
    added = server.run("add-project", inputs, "--id=1", check=False)
    assert added.returncode == 1 and not server.stored(), added.stdout
    return added.stderr, Run(inputs, code=1).said


def stored(server, name):
    ((path, data),) = [item for item in server.stored("inputs/").items() if f"/{name}" in item[0]]
    return (gzip.decompress(data) if path.endswith(".gz") else data).decode()


def edit(path, old, new):
    text, count = re.subn(old, new, path.read_text(), count=1)
    assert count == 1
    path.write_text(text)


def beads(folder, integrator=None, *forces, steps=10, saved_under=None, **options):
    """At rest, unless `saved_under` gives the integrator and the forces that the state is saved with."""
    system, state = systems.beads(*forces, saved_under=saved_under)
    return systems.write_unit(
        folder / "inputs", system, integrator or systems.langevin(), state, steps, **options
    )


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: (
            text.replace("<Forces>", "<Forces>" + COMMENT).replace("<Pos", COMMENT + "<Pos").encode()
        ),
        lambda text: text.replace("?>", "?>" + COMMENT).encode(),
        lambda text: ("\n  " + text.replace("\n", "\r\n").replace('"', "'")).encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(' version="1"', ' version="1" note="v2, by Ada"').encode(),
    ],
    ids=["comment-inside", "comment-above", "retyped", "bom", "utf-16", "own-attribute"],
)
def test_a_file_as_people_save_it_gives_the_same_trajectory(tmp_path, server, resave):
    inputs = beads(tmp_path, systems.langevin(seed=1))
    clean = Run(inputs, out="clean")
    for name in ("system", "integrator", "state"):
        (inputs / f"{name}.xml").write_bytes(resave((inputs / f"{name}.xml").read_text()))

    resaved = Run(inputs)
    server.add_project(inputs)

    assert resaved.energy("potential") == clean.energy("potential") > 0
    assert resaved.result.files["positions.xtc"] == clean.result.files["positions.xtc"]
    # Other cores hand what is stored to OpenMM's own reader.
    assert serialize(openmm.XmlSerializer.deserialize(stored(server, "system"))) == serialize(
        systems.beads()[0]
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        (
            "integrator",
            'friction="1"',
            'friction="0,5"',
            ':2: <Integrator> has friction="0,5", which is not a',
        ),
        (
            "integrator",
            'temperature="300"',
            'temperature="300 K"',
            ':2: <Integrator> has temperature="300 K"',
        ),
        ("integrator", 'temperature="300"', 'temperature="{T}"', ':2: <Integrator> has temperature="{T}"'),
        ("system", 'mass="12"', 'mass=""', ':9: <Particle> has mass=""'),
        ("system", 'index="1"', 'index="1e1"', 'index="1e1", which is not a whole number'),
        ("system", 'frequency="25"', 'frequency="2.5"', 'frequency="2.5", which is not a whole number'),
        ("system", 'rigidScaling="1"', 'rigidScaling="true"', "1 or 0 for true or false"),
        ("system", "<Force f", "Force f", "is in no tag"),
        ("system", "</Forces>", '</Forces><Force type="CMMotionRemover"/>', "would skip this <Force>"),
        ("system", "</Force>", '<Force type="CMMotionRemover"/></Force>', "which is inside <Force>"),
        ("system", "<Bonds/>", "<Bonds/><Bonds/>", "a second <Bonds>"),
        ("system", "<Bonds/>", '<Bonds/><Bond d="1" k="1" p1="0" p2="1"/>', "that is beside <Bonds>"),
        ("system", "rigidScaling=", "rigidscaling=", "It should be 'rigidScaling'"),
        ("integrator", "randomSeed=", "randomSed=", "It should be 'randomSeed'"),
        ("core", "</config>", "<minimize v='0' trrFreq='5'/></config>", "skipping the attribute 'trrFreq'"),
        ("core", "<config>", "<config precision='double'>", "skipping the attribute 'precision'"),
        ("system", "</Forces>", "</Forces><Forces/>", "a second <Forces>"),
        ("system", 'type="MonteCarloBarostat"', 'type="State"', "<Force> cannot have the type 'State'"),
        ("state", "</State>", '<Parameters k="1O0"/></State>', '<Parameters> has k="1O0"'),
        ("state", "</State>", "<Velocites/></State>", "It should be <Velocities>"),
        (
            "core",
            "</config>",
            "<trrFrq v='5'/></config>",
            ":6: unknown option 'trrFrq' (did you mean 'trrFreq'?)",
        ),
        ("core", "</config>", "trrFreq v='5'/></config>", "text that is in no option"),
        ("core", "</config>", "<slot><trrFreq v='5'/></slot></config>", "a unit has no <slot>"),
        ("core", "</config>", "<xtcFreq v='0'/></config>", ":3: xtcFreq is given again on line 6"),
        ("core", "</config>", "<saveForcesInTrr v='1'/></config>", "does nothing without trrFreq"),
    ],
)
def test_what_would_be_misread_or_skipped_is_refused(tmp_path, server, name, old, new, words):
    inputs = beads(tmp_path, None, openmm.MonteCarloBarostat(1, 300))
    edit(inputs / f"{name}.xml", old, new)

    for said in refusals(server, inputs):
        assert f"{name}.xml:" in said and words in said, said


def test_the_core_itself_refuses_a_broken_number(tmp_path):
    inputs = beads(tmp_path)
    edit(inputs / "integrator.xml", 'friction="1"', 'friction="0,5"')

    run = Core(tmp_path / "out", "-inputs", inputs, "-platform", "Reference").expect("bad-unit", 114)

    assert 'integrator.xml:2: <Integrator> has friction="0,5"' in run.verdict["reason"]


def test_every_number_that_openmm_writes_for_these_systems_is_checked(tmp_path):
    inputs, tried = beads(tmp_path), set()
    for kind in systems.KINDS.values():
        for thing in kind()[:2]:
            root = ET.fromstring(serialize(thing))
            for node, (attribute, value) in [(each, pair) for each in root.iter() for pair in each.items()]:
                if attribute not in tried and re.fullmatch(r"-?\d*\.?\d+(e-\d+)?", value):
                    tried.add(attribute)
                    # An element by itself, since the whole system would take long to write each time.
                    tag = ET.tostring(ET.Element(node.tag, {attribute: "0,5"}), "unicode")
                    (inputs / "system.xml").write_text(f'<System type="System"><a>{tag}</a></System>')
                    assert f'{attribute}="0,5"' in Run(inputs, code=1).said
    assert len(tried) > 100


def thermostat(kelvin):
    """A CustomIntegrator that draws all velocities afresh at each step."""
    integrator = openmm.CustomIntegrator(0.001)
    integrator.addGlobalVariable("kT", GAS_CONSTANT * kelvin)
    integrator.addComputePerDof("v", "0*v + sqrt(kT/m)*gaussian")
    integrator.addComputePerDof("x", "x + dt*v")
    return integrator


def test_a_saved_temperature_replaces_the_integrators_only_on_request(tmp_path, server):
    inputs = beads(tmp_path, thermostat(350), saved_under=[thermostat(100)])
    original = (inputs / "state.xml").read_text()

    for said in refusals(server, inputs):
        assert "(100.0 K) in the state and 2.91006192 (350.0 K) in integrator.xml" in said
        assert "--saved-values keep" in said
    kept = Run(inputs, "--saved-values=keep", out="kept")
    dropped = Run(inputs, "--saved-values=drop", out="dropped")

    assert (kept.temperature, dropped.temperature) == pytest.approx((100, 350), rel=0.4)
    assert (inputs / "state.xml").read_text() == original
    assert "already finished" in Run(inputs, "--saved-values=drop", out="dropped").said
    assert "drawn at 350.0 K" in server.add_project(inputs, saved_values="drop").stdout
    assert "kT" not in stored(server, "state")
    assert "drawn at 100.0 K" in server.add_project(inputs, id=2, saved_values="keep").stdout


def restraint(k):
    force = openmm.CustomExternalForce("k_restraint * x^2")
    force.addGlobalParameter("k_restraint", k)
    force.addParticle(1)
    return force


def inside_a_collective_variable(k):
    force = openmm.CustomCVForce("inner")
    force.addCollectiveVariable("inner", restraint(k))
    return force


@pytest.mark.parametrize(
    "make",
    [
        restraint,
        inside_a_collective_variable,
        lambda value: openmm.AndersenThermostat(value, value),
        lambda value: openmm.MonteCarloBarostat(value, value, 0),
        lambda value: openmm.MonteCarloFlexibleBarostat(value, value, 0),
        lambda value: openmm.MonteCarloAnisotropicBarostat([value] * 3, value, True, True, True, 0),
        lambda value: openmm.MonteCarloMembraneBarostat(value, value, value, 0, 0, 0),
    ],
)
def test_every_saved_parameter_that_differs_is_named_and_can_be_dropped(tmp_path, make):
    inputs = beads(tmp_path, None, make(310), saved_under=[systems.langevin(), make(200)])
    names = ET.parse(inputs / "state.xml").find("Parameters").keys()

    refused = Run(inputs, code=1)
    dropped = Run(inputs, "--saved-values", "drop")

    assert names and all(
        f"{name} is 200 in the state and 310 in system.xml" in refused.said for name in names
    )
    assert dropped.result.xml().find("Parameters").attrib == dict.fromkeys(names, "310")


def test_other_saved_variables_conflict_unless_every_step_sets_them_first(tmp_path):
    def counting():
        integrator = integrators.splitting(0.002)
        integrator.addPerDofVariable("visits", 0)
        integrator.addComputePerDof("visits", "visits + 1")
        return integrator

    said = Run(beads(tmp_path, counting(), saved_under=[counting()]), code=1).said
    assert "is_new is 0 in the state and 1" in said and "visits has other values" in said
    assert "free has" not in said

    def members(current):
        return compound(systems.langevin(), thermostat(300), current=current)

    inputs = beads(tmp_path, members(0), saved_under=[members(1)])
    assert "currentIntegrator is 1 in the state and 0" in Run(inputs, code=1).said
    for choice, current in {"keep": "1", "drop": "0"}.items():
        final = Run(inputs, "--saved-values", choice, out=choice).result.xml()
        assert final.find("IntegratorParameters").get("currentIntegrator") == current


def multiple_steps():
    return openmm.MTSLangevinIntegrator(300, 1, 0.002, [(0, 1)])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda: [thermostat(300)], lambda: thermostat(300)),
        (lambda: [multiple_steps()], multiple_steps),
        (lambda: [systems.langevin(), restraint(100)], systems.langevin),
        (lambda: [thermostat(300)], lambda: integrators.splitting(0.002)),
        (lambda: [thermostat(300)], lambda: openmm.NoseHooverIntegrator(300, 10, 0.002)),
        (lambda: [openmm.NoseHooverIntegrator(300, 10, 0.002)], lambda: thermostat(300)),
        (lambda: [thermostat(300)], lambda: compound(systems.langevin(), thermostat(300), current=1)),
        (lambda: [compound(thermostat(300))], lambda: thermostat(300)),
    ],
    ids=["same", "scratch", "leftover", "fewer", "to-chains", "from-chains", "to-compound", "from-compound"],
)
def test_a_state_that_contradicts_nothing_is_taken(tmp_path, before, after):
    run = Run(beads(tmp_path, after(), saved_under=before()))

    assert run.result.summary["status"] == "finished" and run.drawn_at is None
    assert ("Skipping k_restraint in state.xml" in run.said) == (len(before()) > 1)


def test_velocities_are_never_drawn_at_a_guessed_temperature(tmp_path):
    inputs = beads(tmp_path, openmm.VerletIntegrator(0.002))

    assert "--temperature KELVIN" in Run(inputs, code=1).said
    assert Run(inputs, "--temperature", 250).drawn_at == 250
    assert "other steps or first velocities" in Run(inputs, "--temperature", 350, code=1).said
    from_rest = Run(inputs, "--keep-velocities", out="rest")
    assert (from_rest.drawn_at, from_rest.temperature < 1) == (None, True)

    edit(inputs / "state.xml", r"(?s)<Velocities>.*</Velocities>", "")
    assert "no velocities to keep" in Run(inputs, "--keep-velocities", out="none", code=1).said


def two_baths():
    integrator = openmm.NoseHooverIntegrator(0.002)
    for atom, kelvin in enumerate((200, 400)):
        integrator.addSubsystemThermostat([atom], [], kelvin, 10, 1, 10)
    return integrator


@pytest.mark.parametrize(
    ("make", "kelvin"),
    [
        (
            lambda: [
                compound(*[openmm.LangevinMiddleIntegrator(t, 1, 0.002) for t in (400, 200)], current=1)
            ],
            200,
        ),
        (lambda: [compound(compound(openmm.VerletIntegrator(0.002), thermostat(150), current=1))], 150),
        (lambda: [openmm.NoseHooverIntegrator(250, 10, 0.002)], 250),
        (lambda: [openmm.VerletIntegrator(0.002), openmm.AndersenThermostat(280, 1)], 280),
        (lambda: [compound(openmm.VerletIntegrator(0.002), systems.langevin())], None),
        (lambda: [two_baths()], None),
    ],
)
def test_both_commands_find_the_same_temperature_or_none(tmp_path, server, make, kelvin):
    inputs = beads(tmp_path, *make())
    if kelvin is None:
        assert all("--temperature KELVIN" in said for said in refusals(server, inputs))
    else:
        assert Run(inputs).drawn_at == kelvin
        assert f"drawn at {kelvin}.0 K" in server.add_project(inputs).stdout


def overdamped(reports_velocity):
    integrator = openmm.CustomIntegrator(0.0005)
    integrator.addPerDofVariable("move", 0)
    integrator.addComputePerDof("move", "dt*f/(5*m) + sqrt(2*2.5*dt/(5*m))*gaussian")
    integrator.addComputePerDof("x", "x + move")
    if reports_velocity:
        integrator.addComputePerDof("v", "move/dt")
    return integrator


@pytest.mark.parametrize(
    "make",
    [
        lambda: openmm.BrownianIntegrator(300, 5, 0.0005),
        lambda: compound(systems.langevin(), openmm.BrownianIntegrator(300, 5, 0.0005), current=1),
        lambda: overdamped(True),
        lambda: overdamped(False),
        lambda: openmm.LangevinMiddleIntegrator(200_000, 100, 0.001),
    ],
    ids=["brownian", "compound", "custom", "custom-without-velocities", "hot"],
)
def test_sound_dynamics_with_unusual_velocities_finish(tmp_path, server, make):
    inputs = beads(tmp_path, make(), steps=100, trrFreq=10)

    assert Run(inputs).result.summary["step"] == 100
    server.add_project(inputs)


def test_brownian_dynamics_that_do_blow_up_still_fail(tmp_path):
    assert "blowing up" in Run(beads(tmp_path, openmm.BrownianIntegrator(300, 1, 1), steps=100), code=1).said


@pytest.mark.parametrize("option", ["xtcFreq", "trrFreq", "globalVarFreq"])
def test_a_project_needs_even_frames_and_a_single_local_unit_has_them_anyway(tmp_path, server, option):
    inputs = beads(tmp_path, steps=250, **{option: 100})

    refused = server.run("add-project", inputs, "--id=1", check=False)

    assert f"{option} (100 steps) does not divide numSteps (250)" in refused.stderr and not server.stored()
    assert Run(inputs).result.summary["step"] == 250


def test_double_precision_on_a_cpu_is_double(tmp_path):
    run = Run(beads(tmp_path, precision="double"), platform="CPU")

    assert run.result.text("stretches.log").endswith("\n0,stock,Reference,double\n")
    assert "only the slow Reference platform" in run.said


def test_all_that_openmm_writes_is_in_its_place(tmp_path, server):
    inner = [openmm.CustomBondForce("r"), openmm.HarmonicAngleForce()]
    variable, transfer = openmm.CustomCVForce("a"), openmm.ATMForce("u0")
    variable.addCollectiveVariable("a", inner[0])
    transfer.addForce(inner[1])
    forces = [
        kind()
        for kind in (openmm.NonbondedForce, openmm.GBSAOBCForce, openmm.GayBerneForce, openmm.DrudeForce)
    ]
    forces += [getattr(openmm, name)() for name in dir(openmm) if re.fullmatch("(Amoeba|Hippo).*Force", name)]
    forces += [
        openmm.CustomNonbondedForce("r"),
        openmm.CustomGBForce(),
        openmm.CustomHbondForce("1"),
        openmm.ConstantPotentialForce(),
    ]
    forces += [
        openmm.CustomManyParticleForce(3, "1"),
        openmm.CustomCentroidBondForce(2, "1"),
        openmm.CMAPTorsionForce(),
    ]
    members = [
        openmm.NoseHooverIntegrator(300, 1, 0.001),
        openmm.DPDIntegrator(300, 1, 1, 0.001),
        openmm.QTBIntegrator(300, 1, 0.001),
    ]
    members += [
        openmm.DrudeLangevinIntegrator(300, 1, 1, 1, 0.001),
        openmm.DrudeNoseHooverIntegrator(300, 1, 1, 1, 0.001),
    ]

    server.add_project(beads(tmp_path, compound(systems.langevin(), *members), variable, transfer, *forces))

    assert server.status()["waiting"] == 1


def test_a_run_replaces_no_file_that_it_did_not_write_or_that_was_edited(tmp_path):
    inputs = beads(tmp_path)
    frames = Run(inputs).out / "01/positions.xtc"
    frames.write_bytes(b"aligned")
    assert "positions.xtc has been changed since it was written" in Run(inputs, code=1).said
    assert frames.read_bytes() == b"aligned"
    frames.unlink()
    assert Run(inputs).result.files["positions.xtc"] == frames.read_bytes()

    for name in ("01/globals.csv", "viewerFrame7.json"):
        own = tmp_path / name[:2] / "mine" / name
        own.parent.mkdir(parents=True)
        own.write_text("mine")
        assert "no run made it" in Run(inputs, code=1, out=f"{name[:2]}/mine").said
        assert own.read_text() == "mine"


def test_a_state_that_does_not_fit_the_system_is_named(tmp_path):
    inputs = beads(tmp_path)
    edit(inputs / "state.xml", "</State>", '<Parameters k_restraint="100"/></State>')
    assert "Skipping k_restraint in state.xml" in Run(inputs).said

    edit(inputs / "state.xml", "<Position .*/>", "")
    assert re.search(
        rf"state\.xml.*{systems.BEADS - 1}.*{systems.BEADS}", Run(inputs, code=1, out="other").said
    )

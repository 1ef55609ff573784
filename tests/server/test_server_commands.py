"""The researcher's commands, with good input and bad."""

import bz2
import gzip
import hashlib
import io
import json
import ssl
import subprocess
import tarfile

import openmm
import pytest
from support import made_up, systems, v8
from support.made_up import core_xml, result, state_xml, system_xml, unit_description, write_inputs
from support.paths import PLEAT_SERVER, shared_data
from support.server import BACKENDS, Server, run
from support.v8_server import core_archive

VERLET = '<Integrator stepSize=".002" type="VerletIntegrator"/>'
EXECUTABLE = {"FahCore_50": b"#!/bin/sh\n"}


@pytest.fixture(params=BACKENDS)
def server(tmp_path, request):
    with Server(tmp_path / "site", backend=request.param) as server:
        yield server


def publish(server, path, files=EXECUTABLE, **options):
    path.write_bytes(core_archive(files, **options))
    return server.run("publish-core", path, check=False)


def test_init_keeps_keys_private_and_never_overwrites_them(tmp_path):
    command = ("init", tmp_path / "site", "--url", "http://[::1]:8080/", "--key-bits", 2048)
    output = run(*command, "--collection-servers", "https://localhost").stdout

    root = (tmp_path / "site/root.pem").read_text()
    fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(root)).hexdigest()
    assert fingerprint in output and "--assignment-servers=http://[::1]:8080" in output
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "site/keys").iterdir()} == {0o600}
    again = run(*command, check=False)
    assert (again.returncode, "will not be overwritten" in again.stderr) == (1, True)
    assert (tmp_path / "site/root.pem").read_text() == root


@pytest.mark.parametrize(
    ("interval", "words"), [(25, None), (30, "unevenly spaced"), (101, "no frame would be recorded")]
)
def test_an_interval_that_does_not_divide_the_unit_is_refused(server, tmp_path, interval, words):
    inputs = write_inputs(tmp_path / "inputs", core=core_xml(f'<trrFreq v="{interval}"/>'))
    added = server.run("add-project", inputs, "--id=1", check=False)
    assert words in added.stderr if words else added.returncode == 0


def test_runs_that_are_left_out_are_pointed_out(server, tmp_path):
    inputs = write_inputs(tmp_path / "inputs")
    write_inputs(inputs / "RUN1")
    (inputs / "notes").mkdir()

    said = server.add_project(inputs).stdout

    assert f"it is the only run, and {inputs}/RUN1 is left out" in said


def test_mistakes_are_explained(server, tmp_path):
    site = server.folder
    for arguments, code, cause in [
        ((), 2, "Usage:"),
        (("stauts", site), 2, "did you mean status"),
        (("init", tmp_path / "new"), 2, "--url is missing"),
        (("init", tmp_path / "new", "--url", "example.invalid"), 2, "not a server's URL"),
        (("add-project", site, tmp_path), 2, "--id is missing"),
        (("add-project", site, tmp_path, "--id=1", "--clones=0"), 2, "--clones must be"),
        (("add-project", site, tmp_path, "--id=1", "--timeout=9", "--deadline=5"), 2, "shorter than"),
        (("add-project", site, tmp_path, "--id=1", "--temperature=nan"), 2, "in kelvin"),
        (("add-project", site, tmp_path / "absent", "--id=1"), 1, "is not a folder"),
        (("edit-project", site, "--project=1"), 2, "give an option to change"),
        (("edit-project", site, "--project=1", "--titel=x"), 2, "did you mean --title"),
        (("edit-project", site, "--project=1", "--clones=4"), 2, "pleat-server extend"),
        (("serve", site, "--listen", "127.0.0.1"), 2, "not an address and port"),
        (("serve", site, "--tls-cert", "x"), 2, "go together"),
        (
            ("serve", site, "--listen=127.0.0.1:0", "--tls-cert", server.root, "--tls-key", server.root),
            1,
            "TLS key",
        ),
        (("status", tmp_path), 1, "not a server's folder"),
        (("export", site, "--project=5", "--out", tmp_path), 1, "there is no project 5"),
    ]:
        done = run(*arguments, check=False)
        assert (done.returncode, cause in done.stderr) == (code, True), done.stderr
    assert not (tmp_path / "new").exists()
    assert "--timeout SECONDS" in run("add-project", "--help").stdout


def test_serve_listens_where_its_url_says(server):
    with subprocess.Popen(
        [PLEAT_SERVER, "serve", server.folder], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline() == f"Listening on {server.url}\n"
            assert "Address already in use" in server.run("serve", check=False).stderr
            with pytest.raises(v8.Refused, match="503 the lab has not published a core"):
                v8.Client(server.url, server.root).assign()
        finally:
            process.terminate()
    assert process.returncode == 0


def test_malformed_inputs_are_refused_with_the_file_and_the_cause(server, tmp_path):
    write_inputs(tmp_path / "runs/RUN0")
    for replaced, file, cause in [
        ({"system": system_xml()[:-3]}, "system.xml:7", "XML is broken"),
        ({"system": ""}, "system.xml:1", "XML is broken"),
        ({"system": state_xml()}, "system.xml:2", "not an OpenMM System"),
        ({"system": system_xml(0), "state": state_xml(0)}, "system.xml", "has no atoms"),
        ({"system": system_xml(forces='<Force k="inf"/>')}, "system.xml:7", "not a finite number"),
        ({"integrator": system_xml()}, "integrator.xml:1", "not an OpenMM Integrator"),
        ({"integrator": None}, "integrator.xml", "has no"),
        ({"integrator": VERLET}, "RUN1", "--temperature KELVIN"),
        ({"state": state_xml(5)}, "state.xml", "has 4 atoms"),
        ({"state": state_xml(x="NaN")}, "state.xml:4", "not a finite number"),
        ({"state": '<!DOCTYPE State [<!ENTITY a "b">]><State/>'}, "state.xml:1", "DOCTYPE"),
        ({"state": "<State>" + "<a>" * 100}, "state.xml:1", "nested deeper"),
        ({"core": '<config><numSteps v="many"/></config>'}, "core.xml:1", "numSteps"),
        ({"core": core_xml('<xtcAtoms v="0,9"/>')}, "core.xml", "selects atom 9"),
    ]:
        (tmp_path / "runs/RUN1/integrator.xml").unlink(missing_ok=True)
        write_inputs(tmp_path / "runs/RUN1", **replaced)
        done = server.run("add-project", tmp_path / "runs", "--id", 1, check=False)
        assert (done.returncode, file in done.stderr, cause in done.stderr) == (1, True, True), done.stderr

    assert json.loads(server.run("status", "--json").stdout) == {"projects": []}
    assert server.stored() == {}
    server.add_project(tmp_path / "runs/RUN0")
    assert "already exists" in server.run("add-project", tmp_path / "runs/RUN0", "--id=1", check=False).stderr


def test_temperatures_are_read_as_openmm_writes_them(server, tmp_path):
    def at(kelvin):
        system, state = systems.water_box_parts()
        system.addForce(openmm.MonteCarloBarostat(1, kelvin))
        integrator = openmm.CustomIntegrator(0.001)
        integrator.addGlobalVariable("kT", 0.0083144626 * kelvin)
        context = systems.reference_context(system, integrator)
        context.setState(state)
        return (
            system,
            integrator,
            context.getState(positions=True, parameters=True, integratorParameters=True),
        )

    def add(id, *parts):
        added = server.add_project(systems.write_unit(tmp_path / str(id), *parts, 100), id=id)
        return added.stdout + added.stderr

    system, integrator, state = at(400)
    assert "Warning" not in add(1, system, integrator, state)
    assert "drawn at 400.0 K" in add(
        2, systems.water_box_parts()[0], integrator, systems.water_box_parts()[1]
    )


def test_runs_are_numbered_in_order_and_find_their_temperatures(server, tmp_path):
    barostat = '<Force temperature="280" type="MonteCarloBarostat"/>'
    custom = '<Integrator type="CustomIntegrator"><GlobalVariables kT="2.5774864660782666"/></Integrator>'
    write_inputs(tmp_path / "runs/RUN1", system=system_xml(forces=barostat))
    write_inputs(tmp_path / "runs/RUN2", system=system_xml(forces=barostat), integrator=VERLET)
    write_inputs(tmp_path / "runs/RUN9", integrator=custom)
    # 12 Da at 0.5 nm/ps is 1.5 kJ/mol an atom, or 3/2 R T.
    last = write_inputs(tmp_path / "runs/RUN10", integrator=VERLET, state=None, system=None)
    (last / "state.xml.bz2").write_bytes(bz2.compress(state_xml(speed=0.5).encode()))
    (last / "system.xml.gz").write_bytes(gzip.compress(system_xml().encode()))
    publish(server, tmp_path / "core.tar.bz2")

    server.start().add_project(tmp_path / "runs")
    client = v8.Client(server.url, server.root)
    units = [unit_description(client.download()[1]) for _ in range(4)]

    assert [unit["run"] for unit in units] == [0, 1, 2, 3]
    assert [unit["velocity_temperature"] for unit in units] == pytest.approx(
        [300, 280, 310, 120.27], abs=0.01
    )
    server.add_project(last, id=2, temperature=350)
    assert unit_description(client.download()[1])["velocity_temperature"] == 350
    server.add_project(last, id=3, keep_velocities=True)
    assert "velocity_temperature" not in unit_description(client.download()[1])


@pytest.mark.parametrize(
    ("name", "facts"),
    [
        ("fahbench-dhfr", "23558 atoms, velocities drawn at 195.0 K"),
        ("sars2-protein3a-custom-4fs", "9165 atoms, velocities drawn at 310.0 K"),
    ],
)
def test_real_inputs_are_taken(server, tmp_path, name, facts):
    inputs = write_inputs(tmp_path / "inputs", system=None, integrator=None, state=None)
    for file in shared_data(f"units/{name}").iterdir():
        (inputs / file.name).symlink_to(file)

    assert facts in server.add_project(inputs).stdout


def test_bad_core_archives_are_refused(server, tmp_path):
    path = tmp_path / "core.tar.bz2"
    for files, options, cause in [
        ({"README": b"x"}, {}, "no executable FahCore_XX"),
        (EXECUTABLE | {"../../x": b""}, {}, "escapes its folder"),
        (EXECUTABLE | {"core.json": b"{"}, {}, "core.json"),
        (EXECUTABLE | {"FahCore_27": b"x"}, {}, "several FahCore_XX"),
        (EXECUTABLE, {"name": "."}, "outside a single top folder"),
        (EXECUTABLE, {"name": "my core"}, "cannot be part of a URL"),
        (EXECUTABLE, {"compression": "gz"}, "core.tar.bz2"),
    ]:
        done = publish(server, path, files, **options)
        assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert "not a core archive" in publish(server, tmp_path / "core.zip").stderr
    assert server.stored() == {}


def test_each_gpu_gets_the_variant_that_fits(server, tmp_path):
    for variant, computes, driver, release in [
        ("cuda12", "5.0 9.0", "12.9", "575"),
        ("cuda13", "7.5 12.1", "13.0", "580"),
    ]:
        cuda = dict(zip(("min_compute", "max_compute"), computes.split(), strict=True))
        cuda |= {"min_driver": driver, "min_driver_release": release, "bundled": True}
        manifest = {"format": 1, "type": 0x50, "version": "1.0", "variant": variant, "openmm": "8.6"}
        manifest |= {"min_glibc": "2.36", "platforms": ["CUDA", "OpenCL", "CPU"], "cuda": cuda}
        files = EXECUTABLE | {"core.json": json.dumps(manifest).encode()}
        assert (
            publish(server, tmp_path / "core.tar.gz", files, name=variant, compression="gz").returncode == 0
        )
    server.start().add_project(write_inputs(tmp_path / "inputs"))
    client = v8.Client(server.url, server.root)

    def assign(compute, driver):
        cuda = {"platform": 0, "device": 0, "compute": compute, "driver": driver}
        return client.assign(cpus=0, gpus={"gpu:01:00:00": {"gpu": "nvidia", "cuda": cuda}})

    message = assign("6.1", "13.0")
    assert message["assignment"]["data"]["gpus"] == ["gpu:01:00:00"]
    with tarfile.open(fileobj=io.BytesIO(client.fetch_core(message)), mode="r:gz") as archive:
        assert "cuda12/core.json" in archive.getnames()
    assert assign("9.0", "13.0")["assignment"]["data"]["core"]["url"].endswith("/cuda13.tar.gz")
    with pytest.raises(v8.Refused, match="503 no core fits: .*driver is too old.*NVIDIA driver 575"):
        assign("9.0", "12.4")


def test_export_joins_generations_and_cuts_the_topology_to_match(server, tmp_path):
    import mdtraj

    inputs = write_inputs(tmp_path / "inputs", core=core_xml('<xtcAtoms v="1,3"/>'))
    atoms = [
        f"HETATM{serial:5}  C{serial}  LIG A   1       {serial}.000   0.000   0.000  1.00  0.00           C\n"
        for serial in range(1, 5)
    ]
    (inputs / "ligand.pdb").write_text("".join(atoms) + "CONECT    1    2\nCONECT    2    1    4\nEND\n")
    publish(server, tmp_path / "core.tar.bz2")
    server.start().add_project(inputs, clones=2, gens=3)
    assert "no frames yet" in server.export(tmp_path / "out").stdout
    client = v8.Client(server.url, server.root)
    for _ in range(5):
        message, unit = client.download()
        client.upload(message, result(unit, atoms=[1, 3]))

    assert "clone0.xtc: 6 frames of 2 atoms" in server.export(tmp_path / "out").stdout

    run0 = tmp_path / "out/run0"
    trajectory = mdtraj.load(run0 / "clone0.xtc", top=run0 / "topology.pdb")
    assert [atom.name for atom in trajectory.topology.atoms] == ["C2", "C4"]
    assert trajectory.topology.n_bonds == 1
    for name, frames in [("clone0.xtc", 6), ("clone1.xtc", 4)]:
        with mdtraj.formats.XTCTrajectoryFile(str(run0 / name)) as file:
            _, times, steps, _ = file.read()
        assert list(steps) == [made_up.XTC_INTERVAL * (frame + 1) for frame in range(frames)]
        assert times == pytest.approx(steps * made_up.STEP_PS)

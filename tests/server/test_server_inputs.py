"""add-project on folders as people really have them, and on inputs whose results could never come back."""

import codecs
import gzip
import os
import resource
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import v8
from support.made_up import ATOMS, core_xml, result, state_xml, system_xml, unit_files, write_inputs
from support.paths import PLEAT_SERVER, is_sanitized
from support.server import Server

PDB = "".join(f"ATOM  {atom + 1:5}  C   UNK A   1       0.000   0.000   0.000\n" for atom in range(ATOMS))


@pytest.fixture
def server(tmp_path, core):
    with Server(tmp_path / "site", core) as server:
        yield server


def refusal(server, inputs, **options):
    command = [PLEAT_SERVER, "add-project", server.folder, inputs, "--id=1", "--no-trial"]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 1 and not server.stored("inputs/"), done.stdout
    return done.stderr


def fold_and_export(server, out, **claims):
    client = v8.ExtendedClient(server.start().url, server.root)
    message, unit = client.download()
    assert client.upload(message, result(unit, **claims))["verdict"] == "accepted"
    server.export(out)
    return unit_files(unit)


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_a_folder_from_another_system_gives_the_same_unit(server, tmp_path, line_end):
    run = write_inputs(tmp_path / "runs/RUN0")
    (tmp_path / "runs/__MACOSX/RUN0").mkdir(parents=True)
    clean = (run / "state.xml").read_bytes()
    (run / "state.xml").rename(run / "State.XML")
    (run / "system.xml").write_text(system_xml(), "utf-16")
    (run / "TOP.PDB.GZ").write_bytes(gzip.compress(codecs.BOM_UTF8 + PDB.replace("\n", line_end).encode()))

    assert "Warning" not in server.add_project(run.parent, keep_velocities=True).stdout
    files = fold_and_export(server, tmp_path / "out")

    assert files["state.xml"] == clean
    assert gzip.decompress(files["system.xml.gz"]).count(b'<Particle mass="12"/>') == ATOMS
    assert (tmp_path / "out/run0/topology.pdb").read_bytes() == PDB.encode()


def test_a_cif_file_is_not_passed_over_in_silence(server, inputs):
    (inputs / "top.cif").touch()

    assert "top.cif does not have the system's 4 atoms" in server.add_project(inputs).stdout


def test_each_trajectory_gets_the_topology_of_its_own_atoms(server, tmp_path):
    inputs = write_inputs(tmp_path / "in", core=core_xml('<trrFreq v="50"/><xtcMaxAtom v="1"/>'))
    (inputs / "top.pdb").write_text(PDB)
    server.add_project(inputs)

    fold_and_export(server, tmp_path / "out", atoms=range(2))

    atoms = {path.name: path.read_text().count("ATOM") for path in tmp_path.glob("out/run0/*.pdb")}
    assert atoms == {"topology.pdb": 2, "topology-trr.pdb": ATOMS}


@pytest.mark.parametrize(
    ("core_text", "words"),
    [
        (core_xml('<xtcAtoms v="0,1"/><xtcMinAtom v="2"/>'), "selects no atoms for XTC frames"),
        (
            f'<config><numSteps v="{2**27}"/><xtcFreq v="0"/><trrFreq v="1"/></config>',
            "about 12.0 GiB of frames",
        ),
    ],
)
def test_frames_that_cannot_come_back_are_refused(server, tmp_path, core_text, words):
    assert words in refusal(server, write_inputs(tmp_path / "in", core=core_text))


def with_water(folder, carbons, water, log2_frames):
    masses = [12] * carbons + water * 5
    particles = "".join(f'<Particle mass="{mass}"/>' for mass in masses)
    options = f'<numSteps v="{2**log2_frames}"/><xtcFreq v="0"/><trrFreq v="1"/><trrAtoms v="solute"/>'
    return write_inputs(
        folder,
        core=f"<config>{options}</config>",
        system=system_xml(0).replace("</Particles>", f"{particles}</Particles>"),
        state=state_xml(len(masses)),
    )


@pytest.mark.parametrize(
    "water", [[15.999, 1.008, 1.008], [15.015, 1.5, 1.5, 0], [15.6, 1.008, 1.008, 0, 0.4]], ids=str
)
def test_the_frames_of_a_solute_count_without_its_water(server, tmp_path, water):
    assert "about 12.0 GiB of frames" in refusal(server, with_water(tmp_path / "long", 4, water, 27))
    assert "are all water" in refusal(server, with_water(tmp_path / "water", 0, water, 4))

    # With the water, these would be 7 GiB or more.
    assert "Run 0: " in server.add_project(with_water(tmp_path / "short", 4, water, 24)).stdout


def test_a_card_without_doubles_gets_no_mixed_unit_of_a_project_that_needs_only_single(server, tmp_path):
    inputs = write_inputs(tmp_path / "in", core=core_xml('<precision v="mixed"/>'))
    server.add_project(inputs, precision="single")
    client = v8.ExtendedClient(server.start().url, server.root)

    def assign(double):
        opencl = {"platform": 0, "device": 0, "compute": "3.0", "driver": "23.17"}
        return client.assign(
            cpus=0, gpus={"gpu:04:00:00": {"gpu": "intel", "opencl": opencl, "double": double}}
        )

    with pytest.raises(v8.Refused, match="project 1 needs a card with 64-bit arithmetic for mixed"):
        assign(False)
    assert assign(True)["assignment"]["data"]["project"] == 1


@pytest.mark.parametrize(
    ("name", "limit"), [("system.xml", "2.00GiB"), ("top.pdb", "1.00GiB"), ("top.pdb.gz", "1.00GiB")]
)
def test_a_file_past_its_limit_is_refused_without_being_held(server, inputs, name, limit):
    if name.endswith(".gz"):
        (inputs / name).write_bytes(gzip.compress(bytes(1 << 24)) * 65)
    else:
        (inputs / name).touch()
        os.truncate(inputs / name, 3 << 30)
    cap = resource.RLIM_INFINITY if is_sanitized() else 512 << 20

    said = refusal(server, inputs, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)))

    assert name in said and f"limit of {limit}" in said


def test_files_needs_each_coordinate_that_has_a_choice(server, inputs, tmp_path):
    server.add_project(inputs, clones=3, gens=2)

    done = server.run("files", "--project=1", "--gen=0", "--out", tmp_path / "unit", check=False)

    assert done.returncode == 2 and "--clone is missing: project 1 has them from 0 to 2" in done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs a second user")
@pytest.mark.parametrize("closed", ["inputs/*", "inputs/*/run0", "results/1", "results/1/*/*/*"])
def test_what_may_not_be_read_is_not_called_missing(core, inputs, closed):
    with tempfile.TemporaryDirectory() as top, Server(Path(top) / "site", core) as server:
        server.add_project(inputs)
        fold_and_export(server, Path(top) / "first")
        server.stop()
        subprocess.run(["chown", "-R", "nobody", top], check=True)
        (folder,) = server.folder.glob(f"payloads/{closed}")
        folder.chmod(0)

        for command in (["export", "--project=1"], ["backup"]):
            words = [PLEAT_SERVER, command[0], server.folder, *command[1:], "--out", Path(top) / command[0]]
            done = subprocess.run(words, user="nobody", capture_output=True, text=True)

            assert done.returncode == 1 and "Permission denied" in done.stderr, done.stderr
            assert "from a backup" not in done.stdout + done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs a second user")
@pytest.mark.parametrize(
    ("closed", "remedy"),
    [
        ("keys/servers.pem", "Permission denied. Let the server's user read it"),
        ("server.db", "Check that this user may read and write it"),
    ],
)
def test_a_key_or_a_database_that_may_not_be_read_is_not_called_damaged(closed, remedy):
    with tempfile.TemporaryDirectory() as top, Server(Path(top) / "site") as server:
        subprocess.run(["chown", "-R", "nobody", top], check=True)
        (server.folder / closed).chmod(0)

        words = [PLEAT_SERVER, "serve", server.folder, "--listen", server.address]
        done = subprocess.run(words, user="nobody", capture_output=True, text=True, timeout=60)

        assert done.returncode == 1 and closed in done.stderr and remedy in done.stderr, done.stderr

"""The core towards its client: signed units, results, the log, the channel, signals and the archive."""

import gzip
import json
import os
import re
import signal
import struct
import subprocess
import tarfile

import pytest
from support import systems
from support.core import CORE, CORE_ARCHIVE, VERSION, Core, copy_core, xtc_frames
from support.paths import BUILD, is_sanitized
from support.units import COORDINATES, Authority
from support.waiting import wait_until

ENDLESS = 2_000_000_000
REFERENCE = ("-platform", "Reference")


@pytest.fixture(scope="module")
def authority():
    return Authority()


@pytest.fixture(scope="module")
def home(tmp_path_factory, authority):
    folder = copy_core(tmp_path_factory.mktemp("core"))
    (folder / "root.pem").write_bytes(authority.root)
    return folder


@pytest.fixture
def endless(tmp_path):
    inputs = systems.droplet(tmp_path / "inputs", ENDLESS)
    return lambda *more, **keywords: Core(tmp_path / "out", "-inputs", inputs, *REFERENCE, *more, **keywords)


def test_a_signed_unit_gives_core22s_log_and_files(tmp_path, authority, home):
    inputs = systems.water_box(tmp_path / "inputs", 200, suffix=".bz2")
    run = Core(authority.write_unit(tmp_path / "-unit", inputs), "-np", 1, "-novel", home=home).finished()

    lines = run.log.splitlines()
    assert re.fullmatch(r"\*{23} Log Started \S+ \*{23}", lines[0])
    assert [line for line in lines if line.startswith(("Project:", "Version"))] == [
        "Project: 7 (Run 1, Clone 2, Gen 3)",
        f"Version {VERSION}",
    ]
    assert [line for line in lines if line.startswith("Completed ")] == [
        f"Completed {2 * percent} out of 200 steps ({percent}%)" for percent in range(101)
    ]
    assert {"Digital signatures verified", "Checkpoint completed at step 200"} < set(lines)
    [account] = [line for line in lines if line.startswith("Stepped for ")]
    assert re.findall(r"\d\.\d\d s for ([a-z ]+)", account) == ["frames", "checkpoints", "the disk"]
    assert lines[-1] == "Folding@home Core Shutdown: FINISHED_UNIT"
    assert struct.unpack_from("=I80xII", (run.folder / "wuinfo_01.dat").read_bytes()) == (0x50, 100, 100)

    phases = list(dict.fromkeys(report["phase"] for report in run.progress))
    assert phases == ["loading", "opening", "testing", "stepping", "finishing"]
    result = run.result
    assert set(result.files) == {
        *("result.json", "logfile_01.txt", "science.log", "positions.xtc", "xtcAtoms.csv.bz2"),
        *("checkpointState.xml.bz2", "checkpointIntegrator.xml.bz2", "stretches.log"),
    }
    expected = COORDINATES | {"status": "finished", "step": 200, "atoms": 188, "platform": "CPU"}
    assert expected.items() < result.summary.items()
    assert result.summary["time_ps"] == pytest.approx(200 * systems.STEP_PS)
    assert result.xml().get("stepCount") == "200"


def test_the_final_state_starts_the_next_generation(tmp_path):
    inputs = systems.write_unit(tmp_path / "inputs", *systems.KINDS["alchemical"](), steps=50)
    first = Core(tmp_path / "first", "-inputs", inputs, *REFERENCE).finished().result
    (inputs / "state.xml").unlink()
    (inputs / "state.xml.bz2").write_bytes(first.files["checkpointState.xml.bz2"])
    second = Core(tmp_path / "second", "-inputs", inputs, *REFERENCE).finished()

    _, times, steps = xtc_frames(second.work / "positions.xtc")
    assert steps == [10, 20, 30, 40, 50]
    assert times.tolist() == pytest.approx([0.06, 0.07, 0.08, 0.09, 0.1])
    assert "stale" not in second.log
    assert second.result.xml().find("IntegratorParameters/GlobalVariables").get("step") == "100"
    assert second.result.xml("checkpointIntegrator.xml.bz2").find("*/*[@name='step']").get("value") == "100"


def test_the_units_seed_decides_the_trajectory_and_fresh_velocities(tmp_path, authority, home):
    inputs = systems.droplet(tmp_path / "inputs", 20, seed=1)

    def fold(name, **description):
        run = Core(
            authority.write_unit(tmp_path / name, inputs, **description), *REFERENCE, home=home
        ).finished()
        return run.initial_energy("kinetic"), run.result.files["positions.xtc"]

    first, same, other = fold("a", seed=1), fold("b", seed=1), fold("c", seed=2)
    assert first == same
    assert first[0] == other[0] and first[1] != other[1]
    warm, cold = fold("d", seed=1, velocity_temperature=300), fold("e", seed=1, velocity_temperature=75)
    assert warm[0] == pytest.approx(4 * cold[0], rel=0.1)
    assert len({first[0], warm[0], fold("f", seed=2, velocity_temperature=300)[0]}) == 3


def test_a_unit_without_a_temperature_starts_from_its_states_velocities_even_at_rest(
    tmp_path, authority, home
):
    system, state = systems.beads()
    inputs = systems.write_unit(tmp_path / "inputs", system, systems.langevin(), state, 5)
    run = Core(authority.write_unit(tmp_path / "unit", inputs, gen=0), *REFERENCE, home=home).finished()
    assert run.initial_energy("kinetic") == 0


def test_only_the_first_generation_is_minimised(tmp_path, authority, home):
    def potential(gen, minimize):
        inputs = systems.droplet(tmp_path / f"inputs{gen}{minimize}", 1, minimize=minimize)
        unit = authority.write_unit(tmp_path / f"unit{gen}{minimize}", inputs, gen=gen)
        return Core(unit, *REFERENCE, home=home).finished().initial_energy("potential")

    assert potential(gen=0, minimize=1) < potential(gen=1, minimize=1) == potential(gen=1, minimize=0)


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda data: data.replace(b"<Velocities>", b"<Velocitiez>"), "state.xml was altered"),
        (lambda data: data.replace(b"775813", b"775814"), "signature is wrong"),
        (lambda data: data[:9000], "tar archive"),
        (lambda data: data[:100], "cut short"),
        (lambda data: b"\0\0\0\2" + data[4:], "header version 2"),
    ],
)
def test_a_damaged_unit_is_returned_with_its_logs(tmp_path, authority, home, harm, words):
    folder = authority.write_unit(tmp_path / "unit", systems.droplet(tmp_path / "inputs"))
    (folder / "wudata_01.dat").write_bytes(harm((folder / "wudata_01.dat").read_bytes()))
    run = Core(folder, *REFERENCE, home=home).expect("bad-unit", 114)
    assert words in run.verdict["reason"]
    assert words in run.result.text("logfile_01.txt")
    assert "Attempting to create" not in run.log


def test_a_foreign_signer_or_a_wrong_usage_is_refused(tmp_path, authority, home):
    inputs = systems.droplet(tmp_path / "inputs")
    for folder in (
        Authority().write_unit(tmp_path / "a", inputs),
        authority.write_unit(tmp_path / "b", inputs, usage="AS"),
    ):
        run = Core(folder, *REFERENCE, home=home).expect("bad-unit", 114)
        assert "the unit's certificate" in run.verdict["reason"]


def test_a_core_without_its_root_does_not_blame_the_unit(tmp_path, authority):
    run = Core(authority.write_unit(tmp_path / "unit", systems.droplet(tmp_path / "inputs")), *REFERENCE)
    assert "root.pem is missing" in run.expect("host-fault", 113).verdict["reason"]
    assert not run.has_result


def _replace(old, new):
    return lambda text: re.sub(old, new, text, count=1)


@pytest.mark.parametrize(
    ("name", "harm", "words"),
    [
        ("system.xml", lambda text: text[: text.index("<Forces>")], "the XML is broken: it is cut short"),
        ("system.xml", lambda text: "", "system.xml:1: the XML is broken: it holds no element"),
        ("system.xml", lambda text: "<a type='System'>" + "<a>" * 100_000, "deeper than the limit"),
        ("system.xml", _replace('type="NonbondedForce"', 'type="NovelForce"'), "NovelForce"),
        ("integrator.xml", _replace("LangevinMiddleIntegrator", "State"), "not an OpenMM Integrator"),
        (
            "state.xml",
            lambda text: re.sub(r"(<Positions>|<Velocities>)\s*<[^>]*>", r"\1", text),
            "23 positions",
        ),
        ("state.xml", _replace(r'<Velocity x="[^"]*"', '<Velocity x="99"'), "Velocities are blowing up"),
        ("core.xml", _replace("v='100'", "v='many'"), "core.xml:2: numSteps must be"),
        ("core.xml", _replace("</", "<xtcAtoms v='3,24'/></"), "xtcAtoms names atom 24"),
    ],
)
def test_a_malformed_input_is_named_with_the_cause(tmp_path, name, harm, words):
    inputs = systems.droplet(tmp_path / "inputs")
    (inputs / name).write_text(harm((inputs / name).read_text()))
    run = Core(tmp_path / "out", "-inputs", inputs, *REFERENCE).expect("bad-unit", 114)
    assert words in run.verdict["reason"]
    assert run.result.summary["status"] == "failed"


def test_gzip_inputs_and_a_number_of_steps_from_the_command_line(tmp_path):
    inputs = systems.droplet(tmp_path / "inputs", suffix=".gz", xtcFreq=-50)
    (inputs / "core.xml.gz").write_bytes(gzip.compress((inputs / "core.xml").read_bytes()))
    (inputs / "core.xml").unlink()
    run = Core(tmp_path / "out", "-inputs", inputs, "-steps", 8, *REFERENCE).finished()
    assert xtc_frames(run.work / "positions.xtc")[2] == [4, 8]


@pytest.mark.parametrize(
    ("arguments", "words"), [(["-np", "x"], "-np must be"), (["-platform", "Metal"], "Metal")]
)
def test_bad_arguments(tmp_path, arguments, words):
    assert (
        words in Core(tmp_path / "out", "-self-test", *arguments).expect("host-fault", 115).verdict["reason"]
    )


@pytest.mark.parametrize("way", ["SIGINT", "SIGTERM", "stop", "hang-up", "lifeline"])
def test_every_kind_of_stop_saves_the_step_reached(endless, way):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as client:
        run = endless(lifeline=client.pid)
        reached = run.until(step=1)["step"]
        if way == "stop":
            run.send("stop")
        elif way == "hang-up":
            run.hang_up()
        elif way == "lifeline":
            client.communicate()
        else:
            run.process.send_signal(getattr(signal, way))
        assert run.wait().code == 102
    saved = int(re.search(r"Checkpoint saved at step (\d+)", run.log)[1])
    assert run.log.endswith("Folding@home Core Shutdown: INTERRUPTED\n")
    again = endless("-hold")
    assert again.until("held")["step"] == saved >= reached
    again.stop().expect("interrupted", 102)


def test_a_stop_during_start_up_is_an_ordinary_stop(endless):
    run = endless("-hold")
    run.until("loading")
    assert not run.stop().expect("interrupted", 102).has_result


def test_hold_go_and_checkpoint(endless):
    run = endless("-hold")
    assert run.until("held")["step"] == 0
    assert run.opened["platform"] == "Reference"
    run.send("a-command-from-the-future")
    run.send("go")
    run.until("stepping", step=1)
    run.send("hold")
    held = run.until("held")["step"]
    run.send("checkpoint")
    assert run.until(checkpoint_step=1)["checkpoint_step"] == held
    assert run.stop().expect("interrupted", 102).saved_step == held


def test_a_throttled_core_sleeps_between_slices(endless):
    run = endless("-hold")
    run.until("held")
    run.send("throttle", percent=1)
    run.send("go")
    run.until("stepping")

    def asleep():
        with open(f"/proc/{run.process.pid}/stat") as file:
            return file.read().split()[2] == "S"

    samples = []
    wait_until(lambda: samples.append(asleep()) or len(samples) == 100)
    assert sum(samples) > 50
    run.stop().expect("interrupted", 102)


def test_checkpoints_come_by_wall_time_too(endless):
    run = endless("-checkpoint", 0.002)
    assert run.until(checkpoint_step=1)["checkpoint_step"] < ENDLESS // 2
    run.stop()


def test_a_second_core_keeps_out_of_the_folder(endless):
    first = endless("-hold")
    first.until("held")
    assert f"in use by process {first.process.pid}" in endless().expect("host-fault", 99).verdict["reason"]
    first.stop().expect("interrupted", 102)


def test_another_client_continues_a_unit_that_was_handed_back(tmp_path, authority, home):
    steps = 30_000
    inputs = systems.write_unit(
        tmp_path / "inputs", *systems.KINDS["alchemical"](), steps=steps, xtcFreq=50, globalVarFreq=50
    )
    folder = authority.write_unit(tmp_path / "first", inputs)
    untouched = Core(folder, "-hand-back", home=home).finished().result
    assert (untouched.summary["status"], untouched.summary["step"]) == ("handed-back", 0)
    assert not any(name.startswith("resume/") for name in untouched.files)

    first = Core(folder, *REFERENCE, "-hold", home=home)
    first.send("throttle", percent=2)
    first.send("go")
    first.until(step=50)
    first.stop()
    hand_back = Core(folder, "-hand-back", home=home).finished()
    assert "Attempting to create" not in hand_back.log
    resume = {name: data for name, data in hand_back.result.files.items() if name.startswith("resume/")}
    assert set(resume) == {
        f"resume/{name}" for name in ("state.xml.bz2", "positions.xtc", "globals.csv", "stretches.log")
    }
    assert hand_back.result.summary["step"] == first.saved_step

    second = Core(authority.write_unit(tmp_path / "second", inputs, resume), *REFERENCE, home=home).finished()
    assert second.first_step == first.saved_step
    assert xtc_frames(second.work / "positions.xtc")[2] == list(range(50, steps + 1, 50))
    rows = second.result.text("globals.csv").splitlines()[1:]
    assert [int(row.split(",")[0]) for row in rows] == list(range(0, steps + 1, 50))
    assert float(second.result.xml().find("IntegratorParameters/GlobalVariables").get("step")) == steps


def test_the_core_folds_in_the_sandbox(tmp_path, authority, home):
    folder = authority.write_unit(tmp_path / "unit", systems.water_box(tmp_path / "inputs", 20, trrFreq=10))
    command = [
        BUILD / "tests/support/confined_run",
        "--read",
        home,
        "--write",
        folder,
        "--",
        home / "FahCore_50",
    ]
    run = subprocess.run([*command, "-dir", "unit", "-np", "1", "-lifeline", str(os.getpid())], cwd=tmp_path)
    assert run.returncode == 100, (folder / "logfile_01.txt").read_text()
    assert len(xtc_frames(folder / "01/positions.xtc")[2]) == 5


def test_the_archive_runs_wherever_it_is_unpacked_with_an_empty_environment(tmp_path):
    with tarfile.open(CORE_ARCHIVE) as archive:
        archive.extractall(tmp_path / "odd: place", filter="data")
        assert all((member.isfile() or member.isdir()) and not member.pax_headers for member in archive)
        assert {name.split("/")[0] for name in archive.getnames()} == {CORE.name}
        assert not [name for name in archive.getnames() if re.search(r"/lib(cuda|OpenCL)\.so", name)]
    home = tmp_path / "odd: place" / CORE.name
    # A v8 client makes only FahCore_50 executable.
    (home / "libexec/pleat-core").chmod(0o644)
    info = subprocess.run([home / "FahCore_50", "--info"], env={}, check=True, capture_output=True, text=True)
    assert f"OpenMM: {json.loads((home / 'core.json').read_text())['openmm']}" in info.stdout

    run = Core(
        tmp_path / "out",
        "-inputs",
        systems.water_box(tmp_path / "in", 10),
        "-np",
        1,
        "-hold",
        home=home,
        env={},
    )
    run.until("held")
    with open(f"/proc/{run.process.pid}/maps") as file:
        libraries = set(re.findall(r"/.*\.so.*", file.read()))
    run.send("go")
    run.finished()
    foreign = {os.path.basename(path).split(".so")[0] for path in libraries if not path.startswith(str(home))}
    glibc = {"ld-linux-x86-64", "libc", "libm", "libdl", "librt", "libpthread"}
    assert is_sanitized() or foreign <= glibc | {"libstdc++", "libgcc_s"}

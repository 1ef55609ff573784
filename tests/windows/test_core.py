"""The real FahCore_50.exe under Wine, beside the Linux core and a Linux server."""

import io
import json
import re
import shutil
import tarfile

import numpy
import openmm
import pandas
import pytest
from support import every_type, integrators, projects, systems, v8
from support.core import CORE, PATIENCE, POCL, Core, Result, pack, xtc_frames
from support.paths import shared_data
from support.volunteer import Volunteer
from support.waiting import wait_until
from support.wine import USER, built

WINDOWS = {"version": "10.0", "type": "win32", "memory": 1 << 34}
FINISHED, BAD_ARGUMENTS, BAD_UNIT, NO_PLATFORM = 100, 115, 114, 126


@pytest.fixture(scope="module")
def windows_core():
    return built(f"cores/{CORE.name}-win64/core.json").parent


@pytest.fixture(scope="module")
def launch(windows_core, wine):
    """Starts the core, by default from the user's folder."""
    copy = shutil.copytree(windows_core, wine.home / "a core")
    yield lambda folder, *arguments, home=copy, **options: WindowsRun(
        wine, home, folder, arguments, **options
    )
    shutil.rmtree(copy)


class WindowsRun:
    """One launch, with no channel.

    Once PoCL has compiled, its signal handlers can turn Wine's end of a process into a SIGQUIT. So `start`
    reports the exit code as Windows has it, unless the test needs the core's own process.
    """

    def __init__(self, wine, home, folder, arguments, to_be_killed=False):
        self.folder = folder
        self._log_start = len(self._whole_log())
        command = [*([] if to_be_killed else ["start", "/b", "/wait"]), home / "FahCore_50.exe"]
        self.process = wine.popen(*command, "-dir", folder.name, *arguments, cwd=folder.parent, env=POCL)

    def _whole_log(self):
        path = self.folder / "logfile_01.txt"
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def log(self):
        return self._whole_log()[self._log_start :]

    @property
    def first_step(self):
        return int(re.search(r"^Completed (\d+) out of", self.log, re.M)[1])

    @property
    def result(self):
        return Result(self.folder / "wuresults_01.dat")

    def ends_with(self, code):
        try:
            assert self.process.wait(PATIENCE) == code, self.log
        finally:
            self.process.kill()
        return self

    def finished(self):
        return self.ends_with(FINISHED)

    def kill_after_checkpoint(self):
        try:
            wait_until(lambda: (self.folder / "01/checkpoint.previous").exists() or self.process.poll())
            assert self.process.poll() is None, self.log
        finally:
            self.process.kill()
            self.process.wait()


def vectors(result, section):
    return numpy.array([[float(row.get(axis)) for axis in "xyz"] for row in result.xml().find(section)])


def last_forces(result):
    """A frame of TRR ends with them."""
    count = 3 * result.summary["atoms"]
    return numpy.frombuffer(result.files["records.trr"][-4 * count :], ">f4")


def potentials(result):
    return pandas.read_csv(io.BytesIO(result.files["energies.csv"])).filter(like="potential").to_numpy()


def fold_on_both(launch, tmp_path, case, platform):
    """The results of 20 steps there and on the Linux core's Reference."""
    options = {"trrFreq": 20, "saveForcesInTrr": 1, "energyFreq": 10, "precision": "mixed"}
    inputs = systems.write_unit(tmp_path / USER, *every_type.CASES[case](), 20, **options)
    linux = Core(tmp_path / "linux", "-inputs", inputs, "-keep-velocities", "-platform", "Reference")
    windows = launch(
        tmp_path / "windows", "-inputs", inputs, "-keep-velocities", "-platform", platform, "-np", 2
    )
    return windows.finished().result, linux.finished().result


def assert_alike(windows, linux, nm, force, energy):
    differences = {
        "nm": abs(vectors(windows, "Positions") - vectors(linux, "Positions")).max(),
        "force": abs(last_forces(windows) - last_forces(linux)).max(),
        "energy": abs(potentials(windows) - potentials(linux)).max(),
    }
    assert differences["nm"] < nm and differences["force"] < force and differences["energy"] < energy
    assert windows.summary["time_ps"] == pytest.approx(linux.summary["time_ps"])


@pytest.mark.parametrize("case", every_type.CASES)
def test_each_type_makes_the_same_steps_as_on_linux(launch, tmp_path, case):
    assert_alike(*fold_on_both(launch, tmp_path, case, "Reference"), nm=1e-10, force=1e-3, energy=1e-6)


@pytest.mark.parametrize("platform", ["CPU", "OpenCL"])
@pytest.mark.parametrize("case", ["langevin", "custom", "charged-ljpme", "soft-core"])
def test_the_fast_platforms_agree_with_linux(launch, tmp_path, case, platform):
    windows, linux = fold_on_both(launch, tmp_path, case, platform)

    assert windows.summary["platform"] == platform
    assert_alike(windows, linux, nm=1e-5, force=0.1, energy=0.02)


def test_every_type_that_the_core_claims_is_compared(windows_core):
    used = set()
    for make in every_type.CASES.values():
        for thing in make():
            text = thing if isinstance(thing, str) else openmm.XmlSerializer.serialize(thing)
            used |= set(re.findall(r'type="(\w+)" .*?version=', text))

    assert set(json.loads((windows_core / "core.json").read_text())["xml"]) <= used


@pytest.mark.parametrize("words", every_type.NEWER)
def test_what_it_would_misread_is_refused(launch, tmp_path, words):
    inputs = systems.write_unit(tmp_path / "inputs", *every_type.NEWER[words](), 10)

    run = launch(tmp_path / "out", "-inputs", inputs, "-keep-velocities", "-platform", "Reference")

    assert re.search(f"the unit uses .*{words}.*, which this core for Windows", run.ends_with(BAD_UNIT).log)


@pytest.mark.parametrize("platform", ["CPU", "OpenCL"])
def test_it_knows_the_known_answer(launch, tmp_path, platform):
    log = launch(tmp_path / USER, "-self-test", "-platform", platform, "-np", 2).finished().log

    assert f"Using {platform}" in log and "The known-answer test passed" in log


def test_it_says_that_it_has_no_cuda(launch, tmp_path):
    absence = "this core for Windows has no platform 'CUDA'"
    test = [tmp_path / "out", "-self-test"]

    assert absence in launch(*test, "-platform", "CUDA").ends_with(BAD_ARGUMENTS).log
    assert absence in launch(*test, "-cuda-device", 0).ends_with(NO_PLATFORM).log
    log = launch(*test, "-cuda-device", 0, "-opencl-platform", 0, "-opencl-device", 0).finished().log
    assert f"Cannot use CUDA: {absence}" in log and "Using OpenCL" in log


def assert_every_frame(run, steps):
    # MDTraj opens only names in ASCII.
    (run.folder.parent / "frames.xtc").write_bytes(run.result.files["positions.xtc"])
    positions, times, numbers = xtc_frames(run.folder.parent / "frames.xtc")
    assert numbers == list(range(steps // 20, steps + 1, steps // 20))
    numpy.testing.assert_allclose(times, numpy.array(numbers) * systems.STEP_PS, rtol=1e-5)
    numpy.testing.assert_allclose(positions[-1], vectors(run.result, "Positions"), atol=6e-4)
    table = pandas.read_csv(io.BytesIO(run.result.files["globals.csv"]))
    assert list(table["Step"]) == [0, *numbers] and b"\r" not in run.result.files["globals.csv"]


def long_unit(tmp_path, steps):
    return systems.water_box(
        tmp_path / "inputs", steps, seed=1, xtcFreq=-5, globalVarFreq=-5, checkpointFreq=-5
    )


@pytest.mark.parametrize("platform", ["CPU", "OpenCL"])
def test_a_killed_core_resumes_and_loses_no_frame(launch, tmp_path, platform):
    command = [tmp_path / USER, "-inputs", long_unit(tmp_path, 1000), "-platform", platform, "-np", 1]
    launch(*command, to_be_killed=True).kill_after_checkpoint()

    run = launch(*command).finished()

    assert 0 < run.first_step < 1000
    assert_every_frame(run, 1000)


def test_a_checkpoint_crosses_to_linux_and_back(launch, tmp_path):
    command = [tmp_path / "out", "-inputs", long_unit(tmp_path, 3000), "-platform", "CPU", "-np", 1]
    launch(*command, to_be_killed=True).kill_after_checkpoint()
    linux = Core(*command)
    linux.until("stepping")
    linux.until(checkpoint_step=linux.progress[-1]["step"] + 1)
    linux.stop().expect("interrupted", 102)

    run = launch(*command).finished()

    assert 0 < linux.first_step < linux.saved_step == run.first_step < 3000
    assert_every_frame(run, 3000)


class WindowsVolunteer(Volunteer):
    def __init__(self, server, folder, launch):
        super().__init__(server, folder, "windows")
        self._launch = launch

    def take(self):
        self.message, self.payload = self.client.download(self.client.assign(os=WINDOWS))
        if not self.core:
            with tarfile.open(fileobj=io.BytesIO(self.client.fetch_core(self.message))) as archive:
                archive.extractall(self.folder, filter="data")
            self.core = next(self.folder.glob("*/FahCore_50.exe"))
        self.unit = self.folder / v8.unit_id(self.message)
        self.unit.mkdir()
        (self.unit / "wudata_01.dat").write_bytes(self.payload)

    def run(self, *arguments, **options):
        return self._launch(self.unit, "-np", 1, *arguments, home=self.core.parent, **options)

    def launch(self, *options):
        return self.run(*options).process


@pytest.fixture
def volunteers(lab, launch, windows_core, tmp_path):
    """One on Windows and one on Linux."""
    lab.publish(pack(shutil.copytree(windows_core, tmp_path / windows_core.name)))
    return WindowsVolunteer(lab, tmp_path / USER, launch), Volunteer(lab, tmp_path / "linux", "linux")


def test_a_unit_that_is_handed_back_finishes_on_the_other_system(lab, volunteers, tmp_path):
    windows, linux = volunteers
    system, _, state = systems.KINDS["barostat"]()
    inputs = systems.write_unit(
        tmp_path / "inputs", system, integrators.splitting(systems.STEP_PS), state, 500, checkpointFreq=-5
    )
    assert "Warning" not in lab.add_project(inputs, gens=2, clones=1, spot_checks=0).stdout

    linux.take()
    linux.fold_a_little()
    linux.upload("returned")
    windows.take()
    assert windows.run().finished().first_step > 10
    windows.upload("ok")

    windows.take()
    windows.run(to_be_killed=True).kill_after_checkpoint()
    handed_back = windows.run("-hand-back").finished().result.summary
    windows.upload("returned")
    linux.take()
    assert Core(linux.unit, "-np", 1, home=linux.core.parent).finished().first_step == handed_back["step"] > 0
    linux.upload("ok")

    projects.assert_whole(lab, steps=500, gens=2)


@pytest.mark.parametrize("name", ["fahbench-dhfr", "sars2-protein3a-custom-4fs"])
def test_real_units_of_older_openmms_go_to_windows(lab, volunteers, tmp_path, name):
    inputs = shutil.copytree(
        shared_data(f"units/{name}"), tmp_path / "inputs", ignore=shutil.ignore_patterns("core.*")
    )
    (inputs / "core.xml").write_text(systems.core_xml(numSteps=10, xtcFreq=10))
    lab.add_project(inputs, saved_values="keep")

    assert "-win64" in volunteers[0].client.assign(os=WINDOWS)["assignment"]["data"]["core"]["url"]


def test_each_system_passes_the_spot_checks_of_the_other(lab, volunteers, tmp_path):
    """The box has a net charge, and enough atoms for its states to be binary."""
    windows, linux = volunteers
    system, integrator, state = every_type.charged_box()
    inputs = systems.write_unit(tmp_path / "inputs", system, integrator, state, 10, energyTolerance=1)
    lab.add_project(inputs, gens=2, clones=1, spot_checks=100)

    for volunteer in (windows, linux, linux, windows):
        volunteer.finish()
        assert "checkpointState.bin" in Result(volunteer.unit / "wuresults_01.dat").files

    assert lab.status()["done"] == 2
    assert [host["checks_passed"] for host in lab.hosts().values()] == [1, 1]
    assert "disputes" not in lab.log()

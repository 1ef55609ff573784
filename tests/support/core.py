"""Runs the real core as a client would, and makes copies of it with stand-in GPU platforms.

    run = Core(out, "-inputs", inputs, "-platform", "CPU").wait()
    assert run.verdict["outcome"] == "finished"

    folder = stand_in_core(tmp_path)        # CUDA and OpenCL compute with Reference; pack(folder) is a .tar
    machine.cuda([card], module_error=218)  # the core finds cards through support.drivers' stand-ins
    set_faults(machine, "CUDA", nan_at=50)  # read whenever a context is made; no keywords heals it

The stand-in CUDA also takes module_error and launch_error from the stand-in driver. The faults:

    module_error=218       making a context fails
    launch_error=701       each step fails with "too many resources requested"
    nan_at=N               a position becomes NaN at step N
    nan_once_at=N          the same, but only once for each OPENMM_CACHE_DIR
    wrong_forces_from=N    forces are 10% too large from step N on
    reversed_forces_from=N they point the opposite way
    step_ms=N              each step takes that much longer
    NAME=VALUE_ms=N        the same, in a context with that platform property
    crash_at=N             step N ends the process with SIGSEGV
    hang_at=N              step N never returns
    only_atoms=N           the faults spare systems of any other size, such as the self-test's

The self-test makes 40 steps, and a launch on a GPU begins with 10 trial steps.
"""

import bz2
import io
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import tarfile
import tempfile
import xml.etree.ElementTree
from pathlib import Path

from support.drivers import POCL_VENDORS
from support.paths import BUILD, SOURCE

VERSION = re.search(r"project\(Pleat VERSION (\S+)", (SOURCE / "CMakeLists.txt").read_text())[1]
CORE = BUILD / f"cores/pleat-core-{VERSION}-slim"
CORE_ARCHIVE = CORE.with_name(CORE.name + ".tar.bz2")
DISK_FAULTS = BUILD / "tests/support/openmm/disk_faults.so"
# Compiling kernels is most of what PoCL costs, so the cache outlives a test run.
POCL = {"OCL_ICD_VENDORS": str(POCL_VENDORS), "POCL_CACHE_DIR": str(BUILD / "pocl-cache")}
PATIENCE = 300


def copy_core(parent, name=CORE.name):
    folder = Path(parent) / name
    shutil.copytree(CORE, folder)
    return folder


def stand_in_core(parent, platforms=("CUDA", "OpenCL"), name=CORE.name):
    """A copy of the core with a stand-in for each of `platforms`. Only PleatCUDA gives it a fast path."""
    folder = copy_core(parent, name)
    plugins = folder / "lib/plugins"
    (plugins / "libOpenMMPleatCUDA.so").unlink()
    for platform in platforms:
        for extension in ("", "Amoeba", "Drude"):
            (plugins / f"libOpenMM{extension}{platform}.so").unlink(missing_ok=True)
        shutil.copy(BUILD / "tests/support/openmm/stand_in_platform.so", plugins / f"libOpenMM{platform}.so")
    return folder


def pack(folder):
    """An uncompressed archive of a core's folder, for `pleat-server publish-core`."""
    archive = folder.with_name(folder.name + ".tar")
    with tarfile.open(archive, "w", format=tarfile.USTAR_FORMAT) as tar:
        tar.add(folder, folder.name)
    return archive


def set_faults(machine, platform, **faults):
    words = " ".join(f"{name} {value}" for name, value in faults.items())
    (machine.lib / f"standin-{platform}.conf").write_text(words + "\n")


class Core:
    """One launch, in the parent of `folder`, with a channel. The core dies with this process."""

    def __init__(self, folder, *arguments, home=CORE, env=None, lifeline=None, wrapper=()):
        self.folder = Path(folder)
        self.work = self.folder / "01"
        self.messages = []
        self._socket, theirs = socket.socketpair()
        self._socket.settimeout(PATIENCE)
        self._lines = self._socket.makefile("rb")
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - wait() closes it.
        self._log_start = len(self._whole_log())
        command = [*wrapper, home / "FahCore_50", "-dir", self.folder.name, "-suffix", "01"]
        command += ["-lifeline", lifeline or os.getpid(), *arguments]
        environment = dict(os.environ if env is None else env, PLEAT_CHANNEL_FD=str(theirs.fileno()))
        with theirs:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder.parent,
                env=environment,
                pass_fds=[theirs.fileno()],
                stderr=self._stderr,
            )

    def send(self, kind, **members):
        self._socket.sendall(json.dumps({"type": kind, **members}).encode() + b"\n")

    def until(self, phase=None, step=0, checkpoint_step=0):
        """Reads on to the next progress report that has come so far, and returns it."""
        for line in self._lines:
            self.messages.append(message := json.loads(line))
            if (
                message["type"] == "progress"
                and phase in (None, message["phase"])
                and message["step"] >= step
                and message["checkpoint_step"] >= checkpoint_step
            ):
                return message
        raise AssertionError(f"the core ended first:\n{self.wait().log}{self.stderr}")

    def wait(self):
        if not self._lines.closed:
            self.messages += [json.loads(line) for line in self._lines]
            self.hang_up()
        self.code = self.process.wait(PATIENCE)
        if not self._stderr.closed:
            self._stderr.seek(0)
            self.stderr = self._stderr.read().decode()
            self._stderr.close()
        return self

    def hang_up(self):
        self._lines.close()
        self._socket.close()

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        return self.wait()

    def expect(self, outcome, code):
        self.wait()
        assert (self.verdict["outcome"], self.code) == (outcome, code), self.log + self.stderr
        return self

    def finished(self):
        return self.expect("finished", 100)

    @property
    def verdict(self):
        assert self.messages and self.messages[-1]["type"] == "verdict", self.log + self.stderr
        return self.messages[-1]

    @property
    def opened(self):
        return next(message for message in self.messages if message["type"] == "opened")

    @property
    def progress(self):
        return [message for message in self.messages if message["type"] == "progress"]

    @property
    def log(self):
        """What this launch added to logfile_01.txt."""
        return self._whole_log()[self._log_start :]

    @property
    def first_step(self):
        return int(re.search(r"^Completed (\d+) out of", self.log, re.M)[1])

    @property
    def saved_step(self):
        return self.progress[-1]["checkpoint_step"]

    def initial_energy(self, kind):
        return float(re.search(rf"Initial {kind} energy: (\S+)", self.log)[1])

    @property
    def has_result(self):
        return (self.folder / "wuresults_01.dat").exists()

    @property
    def result(self):
        return Result(self.folder / "wuresults_01.dat")

    def _whole_log(self):
        path = self.folder / "logfile_01.txt"
        return path.read_text() if path.exists() else ""


class Result:
    """wuresults_01.dat, read without the project's own code."""

    def __init__(self, path):
        data = path.read_bytes()
        assert struct.unpack_from(">I", data, 0x64)[0] == len(data) - 512
        with tarfile.open(fileobj=io.BytesIO(data[512:])) as tar:
            self.files = {member.name: tar.extractfile(member).read() for member in tar}
        self.summary = json.loads(self.files["result.json"])

    def text(self, name):
        return (bz2.decompress if name.endswith(".bz2") else bytes)(self.files[name]).decode()

    def xml(self, name="checkpointState.xml.bz2"):
        return xml.etree.ElementTree.fromstring(self.text(name))


def xtc_frames(path):
    """The positions, times and steps of a trajectory, as MDTraj reads them."""
    import mdtraj

    with mdtraj.formats.XTCTrajectoryFile(str(path)) as file:
        positions, times, steps, _ = file.read()
    return positions, times, steps.tolist()

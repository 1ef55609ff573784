"""A real pleatd, driven through pleatctl."""

import atexit
import bz2
import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.core import CORE_ARCHIVE
from support.paths import PLEATCTL, PLEATD
from support.waiting import PATIENCE_S, wait_until


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False


@functools.cache
def session_folder():
    folder = Path(tempfile.mkdtemp(prefix="pleat-tests-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@functools.cache
def slim_tar():
    """The real core without its compression, which would cost seconds in every test."""
    path = session_folder() / CORE_ARCHIVE.stem
    path.write_bytes(bz2.decompress(CORE_ARCHIVE.read_bytes()))
    return path


@functools.cache
def _client_key(_name):
    """One for each name, and smaller than the one that pleatd makes, which takes seconds."""
    return subprocess.run(["openssl", "genrsa", "2048"], capture_output=True, check=True).stdout


class Daemon:
    """Use it in a `with`, which kills it and prints its log. Keywords are options: max_units=1.

    It folds on the processor unless it is given a `machine` (support.drivers) or gpu=True.
    An option of None gives no flag.
    """

    def __init__(self, folder, server=None, machine=None, env=None, wrapper=(), own_key=False, **options):
        self.folder, self.process = Path(folder), None
        self.folder.mkdir(parents=True, exist_ok=True)
        self.wrapper = list(wrapper)
        self.env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        self.options = {"core_priority": "normal", "cpus": 1, "gpu": False, "min_free_disk": 1}
        # Many daemons run at once, so none takes a fixed port.
        self.options |= {"command_enable": False, "web_enable": False}
        if not machine and "sysfs_root" not in options:
            self.options["pause_on_battery"] = False
        if server:
            self.options |= {"assignment_servers": server.url, "trust_root": server.root}
        if machine:
            self.env = machine.environment()
            self.options |= {"gpu": True, "sysfs_root": machine.sysfs, "dev_root": machine.dev}
        self.env["DBUS_SYSTEM_BUS_ADDRESS"] = f"unix:path={self.folder / 'no-bus'}"
        self.env |= {name: str(value) for name, value in (env or {}).items()}
        self.options |= options
        self._output = Path(tempfile.mkdtemp(dir=session_folder())) / "output"
        self._output.touch()
        if not own_key and not (self.folder / "client-key.pem").exists():
            (self.folder / "client-key.pem").write_bytes(_client_key(self.folder.name))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log()[-30_000:])

    def command(self):
        flags = [
            f"--{name.replace('_', '-')}={value}" for name, value in self.options.items() if value is not None
        ]
        return [*self.wrapper, PLEATD, f"--data-directory={self.folder}", *flags]

    def start(self, *flags, **options):
        assert self.process is None
        self.options |= options
        with self._output.open("ab") as output:
            self.process = subprocess.Popen(
                [*self.command(), *flags], env=self.env, stdout=output, stderr=output
            )
        return self

    def fold(self, units=1, **options):
        """Runs until that many units are folded and sent."""
        assert self.start(max_units=units, exit_when_done=True, **options).wait() == 0

    def wait(self, patience=PATIENCE_S):
        code = self.process.wait(patience)
        self.process = None
        return code

    def stop(self):
        """By SIGTERM. Returns the exit code."""
        self.process.terminate()
        return self.wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self.wait()

    def ctl(self, *arguments, check=True):
        command = [PLEATCTL, "--data-directory", self.folder, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
        assert not check or done.returncode == 0, done.stderr
        return done

    def status(self):
        """Waits for the socket if the daemon is still starting."""

        def ask():
            assert self.process.poll() is None, "pleatd has exited"
            return self.ctl("status", "--json", check=False).stdout

        return json.loads(wait_until(ask, "the control socket"))

    def wait_for_slot(self, condition, slot=0):
        return self._wait_for("slots", lambda found: found["id"] == slot and condition(found))

    def wait_for_reason(self, text, slot=0):
        return self.wait_for_slot(lambda found: text in found["reason"], slot)

    def wait_for_unit(self, condition, patience=PATIENCE_S):
        return self._wait_for("units", condition, patience)

    def wait_for_step(self, step=1):
        return self.wait_for_unit(lambda unit: unit["activity"] == "stepping" and unit["step"] >= step)

    def _wait_for(self, kind, condition, patience=PATIENCE_S):
        return wait_until(lambda: next(filter(condition, self.status()[kind]), None), kind, patience)

    def log(self):
        """Of every start so far."""
        return self._output.read_text(errors="replace")

    def wait_for_log(self, text, count=1):
        def seen():
            exited = self.process.poll() is not None
            enough = self.log().count(text) >= count
            assert enough or not exited, "pleatd has exited"
            return enough

        wait_until(seen, repr(text))

    def core_pid(self):
        """Of the last core that was started on a unit, or None."""
        return next(map(int, reversed(re.findall(r"Started FahCore on PID (\d+)", self.log()))), None)

    def first_steps(self):
        """The step from which each launch of a core went on."""
        launches = self.log().split(":Starting\n")[1:]
        return [
            int(found[1]) for launch in launches if (found := re.search(r":Completed (\d+) out of", launch))
        ]

    def memory_mib(self, field="VmHWM"):
        return (
            int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1])
            / 1024
        )

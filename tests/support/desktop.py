"""Stand-ins for a desktop: a private D-Bus with logind or GNOME on it, NVML, and attributes in sysfs."""

import json
import shutil
import subprocess
import time

from support.drivers import DRIVERS
from support.waiting import PATIENCE_S, wait_until

# Debian's, which has dbusmock.
SYSTEM_PYTHON = "/usr/bin/python3"
MOCK = "org.freedesktop.DBus.Mock"


def put(folder, **attributes):
    """Each file changes at one stroke, as sysfs's do."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in attributes.items():
        (folder / ".draft").write_text(f"{value}\n")
        (folder / ".draft").replace(folder / name)


class Nvml:
    """Installs the library in a Machine. A negative reading is one that the card does not support."""

    def __init__(self, machine, card):
        self._folder, self._card = machine.lib, card
        self.report()
        shutil.copy(DRIVERS / "stand_in_nvml.so", machine.lib / "libnvidia-ml.so.1")

    def report(self, degrees=50, watts=180, loads=None):
        """`loads` maps process ids to percentages."""
        pairs = " ".join(f"{pid} {percent}" for pid, percent in (loads or {}).items())
        line = f"GPU-{self._card.uuid} {degrees} {watts * 1000} {pairs}"
        put(self._folder, **{"libnvidia-ml.so.1.conf": line})


class Bus:
    """Use it in a `with`. `env` makes it both the system bus and the session bus of a program."""

    def __init__(self, folder):
        self.address = f"unix:path={folder / 'bus'}"
        self.env = {"DBUS_SYSTEM_BUS_ADDRESS": self.address, "DBUS_SESSION_BUS_ADDRESS": self.address}
        command = ["dbus-daemon", "--session", "--nofork", "--print-address", f"--address={self.address}"]
        self._processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)]
        assert self._processes[0].stdout.readline()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            process.kill()
            process.communicate()

    def busctl(self, *arguments, check=True):
        command = ["busctl", f"--address={self.address}", "--json=short", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
        assert not check or done.returncode == 0, done.stderr
        return json.loads(done.stdout)["data"] if done.stdout else None

    def serve(self, name, path, *arguments):
        """Starts dbusmock with these arguments, and waits until it answers under `name`."""
        command = [SYSTEM_PYTHON, "-m", "dbusmock", "--logfile=/dev/null", *arguments]
        self._processes.append(subprocess.Popen(command, env=self.env))
        wait_until(lambda: self.busctl("call", name, path, MOCK, "GetCalls", check=False), name, pause_s=0.2)

    def answer(self, name, path, method, takes, returns, value):
        """Makes a method of the interface called `name` return `value`."""
        if not self.busctl("call", name, path, MOCK, "GetCalls", check=False):
            self.serve(name, path, name, path, name)
        self.busctl(
            "call", name, path, MOCK, "AddMethod", "sssss", name, method, takes, returns, f"ret = {value}"
        )


class Logind:
    NAME, PATH = "org.freedesktop.login1", "/org/freedesktop/login1"
    MANAGER = "org.freedesktop.login1.Manager"

    def __init__(self, bus):
        self._bus = bus
        bus.serve(self.NAME, self.PATH, "--system", "--template", "logind")
        self._call(MOCK, "AddProperty", "ssv", self.MANAGER, "BlockInhibited", "s", "")

    def _call(self, *arguments):
        return self._bus.busctl("call", self.NAME, self.PATH, *arguments)

    def set_idle(self, idle, since_s_ago):
        since = ["IdleSinceHintMonotonic", "t", int((time.monotonic() - since_s_ago) * 1e6)]
        self._call(MOCK, "UpdateProperties", "sa{sv}", self.MANAGER, 2, "IdleHint", "b", int(idle), *since)

    def announce(self, signal, beginning):
        self._call(MOCK, "EmitSignal", "sssav", self.MANAGER, signal, "b", 1, "b", int(beginning))

    def wait_for_locks(self, *locks):
        """Each is "MODE WHAT"."""

        def held():
            return sorted(
                f"{mode} {what}" for what, _, _, mode, *_ in self._call(self.MANAGER, "ListInhibitors")[0]
            )

        wait_until(lambda: held() == sorted(locks), f"the locks {locks}", pause_s=0.1)

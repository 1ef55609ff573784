"""A Windows of the tests' own, under Wine, and the programs that packaging/quickstart windows builds."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support import drivers
from support.daemon import Daemon
from support.paths import SOURCE
from support.waiting import PATIENCE_S, wait_until

BUILD = Path(os.environ.get("PLEAT_WINDOWS_BUILD", SOURCE / "build-windows"))
STAND_IN = BUILD / "tests/windows/stand_in.exe"
# So that every path has a space and letters beyond ASCII, and beyond Western Europe's code page.
USER = "Zoë Łukasz 李"
SHARE_READ, SHARE_WRITE = 1, 2


def built(pattern):
    """The one file of the build that matches. Without it the test is skipped."""
    return next(BUILD.glob(pattern), None) or pytest.skip(
        f"build-windows/ has no {pattern}; run packaging/quickstart test-windows"
    )


class Wine:
    """Use it in a `with`, which ends all its programs. OpenCL is PoCL's."""

    def __init__(self, prefix):
        if not shutil.which("wine"):
            pytest.skip("Wine is not installed")
        self.prefix = Path(prefix)
        self.home = self.prefix / "drive_c/users" / USER
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.lower().endswith("_proxy") and not name.startswith(("PLEAT_", "DISPLAY"))
        }
        self.env |= {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "USER": USER, "LC_ALL": "C.UTF-8"}
        # Wine would fetch .NET and a browser, add to this machine's menus, and hold a crash for its debugger.
        self.env["WINEDLLOVERRIDES"] = "mscoree,mshtml,winemenubuilder.exe,winedbg.exe="
        self.env |= {"OCL_ICD_VENDORS": str(drivers.POCL_VENDORS), "HOME": str(prefix)}

    def __enter__(self):
        self.prefix.mkdir(parents=True, exist_ok=True)
        self._quietly("wine", "winecfg", "-v", "win10")
        # Windows can then be made with no screen.
        self._quietly("wine", "reg", "add", r"HKCU\Software\Wine\Drivers", "/v", "Graphics", "/d", "null")
        self._quietly("wineserver", "--kill")
        self._quietly("wineserver", "--wait")
        # Its services would otherwise start with each program, and hold that program's pipes.
        self._quietly("wineserver", "--persistent")
        self._quietly("wine", "wineboot")
        return self

    def __exit__(self, *_):
        self._quietly("wineserver", "--kill")
        self._quietly("wineserver", "--wait")
        shutil.rmtree(self.prefix, ignore_errors=True)

    def _quietly(self, *command):
        nowhere = subprocess.DEVNULL
        subprocess.run(
            command, env=self.env, stdin=nowhere, stdout=nowhere, stderr=nowhere, timeout=PATIENCE_S
        )

    def path(self, path):
        """As Windows names it."""
        path, drive = Path(path), self.prefix / "drive_c"
        name = f"C:/{path.relative_to(drive)}" if path.is_relative_to(drive) else f"Z:{path}"
        return name.replace("/", "\\")

    def command(self, *words):
        return ["wine", *(self.path(word) if isinstance(word, Path) else str(word) for word in words)]

    def popen(self, *words, env=None, **options):
        """A Path among the words is given as Windows names it."""
        return subprocess.Popen(self.command(*words), env=self.env | (env or {}), **options)

    def run(self, *words, check=True, env=None, **options):
        done = subprocess.run(
            self.command(*words),
            env=self.env | (env or {}),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE_S,
            **options,
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    @contextlib.contextmanager
    def holding(self, path, sharing=SHARE_READ | SHARE_WRITE):
        """Another program has the file open. By default it is one that follows a log."""
        with self.popen(
            STAND_IN, "hold", path, sharing, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as reader:
            assert reader.stdout.readline().strip() == b"held"
            yield

    def pids(self, program):
        """Linux's numbers for this Windows' processes of that name."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                name = (process / "cmdline").read_bytes().split(b"\0")[0].decode(errors="replace")
                if re.split(r"[\\/]", name)[-1] == program and (
                    f"WINEPREFIX={self.prefix}\0".encode() in (process / "environ").read_bytes()
                ):
                    found.append(int(process.name))
            except OSError:
                continue
        return found

    def kill(self, program):
        """Without warning, as a power cut would. Returns whether there was one."""
        pids = self.pids(program)
        for pid in pids:
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                continue
        return bool(pids)


class WindowsDaemon(Daemon):
    """pleatd.exe, driven through pleatctl.exe."""

    def __init__(self, wine, folder, server=None, **options):
        super().__init__(folder, server, **options)
        self.wine, self.env = wine, self.env | wine.env
        self.programs = built("bin/pleatd.exe").parent

    def command(self):
        flags = [f"--data-directory={self.wine.path(self.folder)}"]
        for name, value in self.options.items():
            text = self.wine.path(value) if isinstance(value, Path) else value
            flags += [] if value is None else [f"--{name.replace('_', '-')}={text}"]
        return self.wine.command(self.programs / "pleatd.exe", *flags)

    def ctl(self, *arguments, check=True):
        return self.wine.run(
            self.programs / "pleatctl.exe", "--data-directory", self.folder, *arguments, check=check
        )

    def stop(self):
        self.ctl("shutdown")
        return self.wait()

    def log(self):
        return super().log().replace("\r\n", "\n")


class Installation:
    """Pleat where its installer puts it. Use it in a `with`, which leaves none of it."""

    RUN_KEY = r"HKCU\Software\Microsoft\Windows\CurrentVersion\Run"

    def __init__(self, wine, **variables):
        self.wine = wine
        self.programs, self.data = (
            wine.home / "AppData/Local" / name for name in ("Programs/Pleat", "Pleat")
        )
        # Other tests' daemons run too, so this one takes no fixed port.
        self.env = {
            "PLEAT_COMMAND_ENABLE": "false",
            "PLEAT_WEB_ENABLE": "false",
            "PLEAT_CPUS": "1",
            **variables,
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for program in ("pleat-tray.exe", "pleatd.exe"):
            self.wine.kill(program)
            wait_until(lambda program=program: not self.wine.pids(program), f"the end of {program}")
        print(self.log()[-30_000:])
        for folder in (self.programs, self.data):
            shutil.rmtree(folder, ignore_errors=True)

    def _silently(self, program, *switches):
        nowhere = subprocess.DEVNULL
        return self.wine.popen(program, "/S", *switches, env=self.env, stdout=nowhere, stderr=nowhere).wait(
            PATIENCE_S
        )

    def install(self, *switches):
        """Returns the exit code."""
        return self._silently(built("pleat-*-setup.exe"), *switches)

    def uninstall(self, *switches):
        assert self._silently(self.programs / "uninstall.exe", *switches) == 0
        # It hands over to a copy of itself.
        wait_until(lambda: not (self.programs / "uninstall.exe").exists() and not self.wine.pids("Un.exe"))

    def complaint(self):
        return "".join(path.read_text("utf-16") for path in self.wine.home.glob("**/Temp/pleat-setup.log"))

    def at_logon(self):
        return self.wine.run("reg", "query", self.RUN_KEY, "/v", "Pleat", check=False).stdout.partition(
            "REG_SZ"
        )[2]

    def ctl(self, *arguments, check=True):
        return self.wine.run(self.programs / "pleatctl.exe", *arguments, check=check)

    def log(self):
        files = [*sorted(self.data.glob("logs/*")), *self.data.glob("log.txt")]
        return "".join(path.read_text() for path in files)

"""Today's programs and the released ones, and a Server and a Daemon that run either."""

import functools
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import daemon, server
from support.core import CORE, VERSION
from support.paths import BUILD, SOURCE
from support.waiting import PATIENCE_S

RELEASE = "0.1.0"
FIXTURES = SOURCE / "tests/fixtures" / RELEASE
COMMIT_IS_ABSENT = 3


@dataclass(frozen=True)
class Version:
    number: str
    folder: Path

    @property
    def core(self):
        return self.folder / f"cores/pleat-core-{self.number}-slim"

    @property
    def core_archive(self):
        return daemon.slim_tar() if self.core == CORE else Path(f"{self.core}.tar")

    def program(self, name):
        return self.folder / "bin" / name

    def run(self, name, *arguments, check=True, **options):
        command = [self.program(name), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)
        assert not check or done.returncode == 0, (command, done.stdout, done.stderr)
        return done


def today():
    return Version(VERSION, BUILD)


@functools.cache
def released():
    """Builds them if packaging/quickstart has not. Skips the test if that cannot be done in this clone."""
    done = subprocess.run([SOURCE / "tests/releases/build"], capture_output=True, text=True)
    if done.returncode == COMMIT_IS_ABSENT:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stderr
    return Version(RELEASE, Path(done.stdout.strip()))


def clock_set_back(seconds):
    """Variables that give a program an earlier date."""
    return {
        "LD_PRELOAD": str(BUILD / "tests/support/libshifted_date.so"),
        "PLEAT_TEST_SHIFT": str(-round(seconds)),
    }


class Server(server.Server):
    """On a copy of the server's folder `template`."""

    def __init__(self, version, folder, template, env=None):
        self.version, self.env = version, os.environ | (env or {})
        super().__init__(folder, template=template)

    def run(self, command, *arguments, check=True):
        return self.version.run("pleat-server", command, self.folder, *arguments, check=check, env=self.env)

    def start(self):
        return super().start(executable=self.version.program("pleat-server"), env=self.env)


class Daemon(daemon.Daemon):
    def __init__(self, version, *arguments, **options):
        self.version = version
        super().__init__(*arguments, **options)

    def command(self):
        return [self.version.program("pleatd"), *super().command()[1:]]

    def ctl(self, *arguments, check=True):
        return self.version.run("pleatctl", "--data-directory", self.folder, *arguments, check=check)

"""Where the tests find the programs and the public data sets."""

import functools
import os
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
BUILD = Path(os.environ.get("PLEAT_BUILD", SOURCE / "build"))
OWN_CUFFT = BUILD / "cores/fastpath/libcufft.so.12"
PLEATD = BUILD / "bin/pleatd"
PLEATCTL = BUILD / "bin/pleatctl"
PLEAT_SERVER = BUILD / "bin/pleat-server"
SHARED = SOURCE.parent / "shared"


def ci_has_shared_folder():
    return bool(os.environ.get("CI")) and SHARED.exists()


def shared_data(name):
    """The path of a public data set. Without it the test is skipped, but fails if CI was given ../shared."""
    path = SHARED / "data" / name
    if not path.exists():
        give_up = pytest.fail if ci_has_shared_folder() else pytest.skip
        give_up(f"../shared/data/{name} is absent")
    return path


@functools.cache
def is_sanitized():
    """A sanitizer reserves terabytes, holds on to freed memory, and links in libraries of its own."""
    program = PLEATD.read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program

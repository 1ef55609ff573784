"""Where the tests find the programs and the public data sets."""

import functools
import os
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
BUILD = Path(os.environ.get("PLEAT_BUILD", SOURCE / "build"))
PLEATD = BUILD / "bin/pleatd"
PLEATCTL = BUILD / "bin/pleatctl"
PLEAT_SERVER = BUILD / "bin/pleat-server"
SHARED_DATA = SOURCE.parent / "shared/data"

needs_shared_data = pytest.mark.skipif(not SHARED_DATA.exists(), reason="../shared/data is absent")


@functools.cache
def is_sanitized():
    """A sanitizer reserves terabytes, holds on to freed memory, and links in libraries of its own."""
    program = PLEATD.read_bytes()
    return b"__asan_init" in program or b"__tsan_init" in program

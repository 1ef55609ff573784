"""Files that a running program may remove, rename or close at any moment."""

import contextlib
import os
import stat
from pathlib import Path


def file_sizes(paths):
    """Of those that are still there."""
    sizes = []
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            if stat.S_ISREG((found := path.stat()).st_mode):
                sizes.append(found.st_size)
    return sizes


def nameless_files(pid):
    """Those that a process has open."""
    found = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(path).endswith("(deleted)"):
                found.append(path)
    return found

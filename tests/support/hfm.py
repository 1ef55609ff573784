"""Reads a log by the rules of HFM.NET, the monitor whose progress display is driven by it.

Like HFM.NET, it looks for its phrases anywhere in a line, and raises on a Project line of another shape.
"""

import re
from dataclasses import dataclass, field


@dataclass
class Unit:
    queue_id: int
    slot: int
    requested: bool = False
    starts: int = 0
    project: tuple | None = None
    version: str | None = None
    platform: str | None = None
    # The time of each whole percent.
    frames: dict = field(default_factory=dict)
    shutdown: str | None = None
    result: str | None = None
    sent: bool = False
    closed: bool = False

    def read(self, time, line):
        if line.endswith(":Starting"):
            self.starts += 1
        elif ":Project:" in line:
            found = re.search(r":Project: (\d+) \(Run (\d+), Clone (\d+), Gen (\d+)\)", line)
            self.project = tuple(map(int, found.groups()))
        elif ":Completed " in line:
            found = re.search(r":Completed (\d+) out of (\d+) steps {1,2}\((\d+)%\)", line)
            done, total, percent = map(int, found.groups())
            if total < 2**31 and abs(100 * done / total - percent) <= 0.1:
                self.frames.setdefault(percent, time)
        elif ":Version" in line:
            self.version = line.split(":Version")[1].strip()
        elif found := re.search(r":  Using (\w+)", line):
            self.platform = found[1]
        elif found := re.search(r":Folding@home Core Shutdown: (\w+)", line):
            self.shutdown = found[1]
        elif found := re.search(r":FahCore returned: (\w+) \(", line):
            self.result = found[1]
            if self.result == "CORE_RESTART":
                self.frames.clear()
        self.requested |= ":Requesting new work unit" in line
        self.sent |= ":Sending unit results:" in line
        self.closed |= ":Cleaning up" in line


def read_units(log):
    """In the order in which they first appear."""
    assert re.match(r"\*{23} Log Started \d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ \*{23}\r?\n", log)
    units, current = [], {}
    for line in log.splitlines():
        found = re.search(r"(\d\d:\d\d:\d\d):(?:WARNING:|ERROR:)?WU(\d\d):FS(\d\d):", line)
        if found:
            key = int(found[2]), int(found[3])
            if key not in current or current[key].closed:
                current[key] = Unit(*key)
                units.append(current[key])
            current[key].read(found[1], line)
    return units

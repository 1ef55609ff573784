"""as_service.py CALLS PROGRAM ARGUMENT...: runs a program under the packaged service's filters.

It is for machines that have a GPU and no systemd. CALLS is the file that write_allowed_calls made.
Root becomes nobody, and so loses its capabilities.
"""

import ctypes
import errno
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

UNIT = Path(__file__).parents[2] / "packaging/systemd/pleat.service.in"
NOBODY = 65534
ALLOW, REFUSE = 0x7FFF0000, 0x00050000
EQUALS = 4


def setting(name, unit=UNIT):
    return re.findall(rf"^{name}=(.*)", unit.read_text(), re.MULTILINE)


def expand(names):
    for name in names:
        if name.startswith("@"):
            listing = subprocess.check_output(["systemd-analyze", "syscall-filter", name], text=True)
            yield from expand(re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE))
        else:
            yield name


def allowed_calls(unit=UNIT):
    allowed = set()
    for line in setting("SystemCallFilter", unit):
        calls = set(expand(line.lstrip("~").split()))
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    return sorted(allowed)


def write_allowed_calls(path):
    path.write_text("\n".join(allowed_calls()))


class Comparison(ctypes.Structure):
    _fields_ = (("argument", ctypes.c_uint), ("operator", ctypes.c_int), ("values", ctypes.c_uint64 * 2))


def load_filter(default, action, rules):
    """Each rule is a call's name, and the value that its first argument must have, or None."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(seccomp.seccomp_init(ctypes.c_uint(default)))
    for name, value in rules:
        if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) >= 0:
            comparison = ctypes.byref(Comparison(0, EQUALS, (value or 0, 0)))
            arguments = context, ctypes.c_uint(action), number, value is not None, comparison
            assert seccomp.seccomp_rule_add_array(*arguments) == 0
    assert seccomp.seccomp_load(context) == 0


def allow_only(calls):
    load_filter(REFUSE | errno.EPERM, ALLOW, [(name, None) for name in calls])


def main(calls, *command):
    allowed = Path(calls).read_text().split()
    families = {getattr(socket, name) for name in setting("RestrictAddressFamilies")[0].split()}
    if os.getuid() == 0:
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    os.umask(int(setting("UMask")[0], 8))
    others = [("socket", family) for family in range(64) if family not in families]
    load_filter(ALLOW, REFUSE | errno.EAFNOSUPPORT, others)
    load_filter(ALLOW, REFUSE | errno.ENOSYS, [("clone3", None)])  # As RestrictNamespaces does.
    allow_only(allowed)
    os.execv(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])

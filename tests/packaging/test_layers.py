"""The check that CI runs on the includes."""

import subprocess
import sys

import pytest
from support.paths import SOURCE


def faults(root):
    done = subprocess.run(
        [sys.executable, SOURCE / "packaging/layers.py", root], capture_output=True, text=True
    )
    assert done.returncode == (1 if done.stderr else 0)
    return done.stderr


@pytest.mark.parametrize(
    ("file", "header", "fault"),
    [
        ("src/client/engine/a.cpp", '"pleat/base/text.h"', ""),
        ("src/system/io/a.cpp", "<unistd.h>", ""),
        ("src/client/engine/a.cpp", '"pleat/client/runner/link.h"', "not in a lower layer"),
        ("include/pleat/base/a.h", '"pleat/system/io/tcp.h"', "not in a lower layer"),
        ("src/client/engine/a.cpp", '"pleat/host/gpus/plan.h"', "add host to USES"),
        ("src/client/daemon/a.cpp", '"pleat/server/api/service.h"', "client must not use server"),
        ("cores/openmm/a.cpp", '"pleat/client/config/config.h"', "cores must not use client"),
        ("src/server/a.cpp", "<sys/file.h>", "only the system and host wings"),
        ("cores/openmm/a.cpp", "<csignal>", "only the system and host wings"),
    ],
)
def test_an_include_is_judged_by_its_layer(tmp_path, file, header, fault):
    path = tmp_path / file
    path.parent.mkdir(parents=True)
    path.write_text(f"// A file.\n#include {header}\n")
    (path.parent / "CMakeLists.txt").write_text("pleat_module(a USES base)")

    said = faults(tmp_path)

    assert f"{file}:2: {header}: " in said and fault in said if fault else said == ""

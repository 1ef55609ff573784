"""A volunteer with a driver and no CUDA Toolkit, and the core that carries CUDA."""

import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
from bench import inputs
from support.core import CORE
from support.daemon import Daemon
from support.paths import OWN_CUFFT
from support.server import Server

TOOLKIT = Path("/usr/local/cuda")
pytestmark = pytest.mark.skipif(
    not (shutil.which("nvidia-smi") and TOOLKIT.exists()), reason="there is no NVIDIA GPU with a CUDA Toolkit"
)

# Only the command and its children find the Toolkit's folder empty.
HIDDEN = f'mount -t tmpfs none {TOOLKIT.resolve()} && exec "$@"'
WITHOUT_TOOLKIT = ["unshare", "--map-root-user", "--mount", "sh", "-c", HIDDEN, "sh"]
CARRIED = ["libcufft.so.12", "libnvrtc-builtins.so.13.0", "libnvrtc.so.13"]


def assemble_cuda_core(folder):
    """The cuda13 variant, from the slim one, our own cuFFT and this machine's NVRTC."""
    core = shutil.copytree(CORE, folder / CORE.name.replace("slim", "cuda13"))
    for name in CARRIED:
        shutil.copyfile(
            OWN_CUFFT if name == OWN_CUFFT.name else TOOLKIT / "lib64" / name, core / "lib" / name
        )
    manifest = json.loads((core / "core.json").read_text())
    manifest["variant"], manifest["cuda"]["bundled"] = "cuda13", True
    (core / "core.json").write_text(json.dumps(manifest))
    with tarfile.open(archive := folder / f"{core.name}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        tar.add(core, core.name)
    return archive


def cuda_libraries(pid):
    return set(re.findall(r"/\S*/lib(?:cufft|nvrtc)\S*", Path(f"/proc/{pid}/maps").read_text()))


def test_both_paths_fold_on_the_libraries_that_the_core_carries(tmp_path, dhfr):
    assert subprocess.check_output([*WITHOUT_TOOLKIT, "ls", f"{TOOLKIT}/"]) == b""
    inputs.write_core_xml(dhfr, 3_000_000)
    client = tmp_path / "client"
    with Server(tmp_path / "server") as lab:
        lab.publish(assemble_cuda_core(tmp_path))
        lab.start().add_project(dhfr)
        with Daemon(client, lab, gpu=True, sandbox="required", wrapper=WITHOUT_TOOLKIT) as daemon:
            step = 0
            for fast_path in (True, False):
                daemon.start(fast_path=fast_path)
                daemon.wait_for_unit(lambda unit, last=step: unit["step"] > last + 2000, patience=120)
                slot, loaded = daemon.status()["slots"][0], cuda_libraries(daemon.core_pid())
                assert daemon.stop() == 0
                step = int(re.findall(r"Checkpoint saved at step (\d+)", daemon.log())[-1])

                print(*loaded, sep="\n")
                assert (slot["platform"], slot["fast_path"]) == ("CUDA", fast_path)
                assert sorted(Path(path).name for path in loaded) == (CARRIED[1:] if fast_path else CARRIED)
                assert all(Path(path).is_relative_to(client) for path in loaded)

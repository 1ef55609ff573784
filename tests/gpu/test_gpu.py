"""What only a real NVIDIA GPU can show. tests/gpu/bundle packs these for a machine that has one."""

import json
import os
import re
import shutil
import stat
import subprocess
import sys

import pytest
from bench import inputs
from support import as_service
from support.daemon import is_alive
from support.drivers import CUDA_FAILS_218
from support.paths import BUILD, PLEATCTL
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU")

NO_CUDA = {"LD_PRELOAD": str(CUDA_FAILS_218)}


def paths(daemon):
    """For each launch: fast, or the platform of OpenMM's own kernels."""
    found = re.findall(r":0x50:  Using (\w+)(?s:.*?)Kernels: (\w+)", daemon.log())
    return ["fast" if owner == "Pleat" else platform for platform, owner in found]


def test_doctor_shows_one_card_with_both_identities():
    print(subprocess.run([PLEATCTL, "doctor"], capture_output=True, text=True).stdout)
    report = json.loads(
        subprocess.run([PLEATCTL, "doctor", "--json"], capture_output=True, check=True).stdout
    )

    (card,) = report["gpus"]
    assert card["cuda"]["uuid"] == card["opencl"]["uuid"] != ""
    assert card["platforms"] == ["CUDA", "OpenCL"]


def test_generations_chain_on_the_fast_path_in_the_sandbox(lab, daemon, dhfr):
    inputs.write_core_xml(dhfr, 10_000)
    lab.add_project(dhfr, gens=2)

    daemon.start(max_units=2)

    assert daemon.wait(90) == 0
    assert paths(daemon) == ["fast", "fast"] and lab.status()["done"] == 2


@pytest.mark.parametrize(("name", "path"), [("3a", "fast"), ("fahbench-dhfr", "CUDA")])
def test_a_public_unit_takes_the_fast_path_or_says_why_not(tmp_path, lab, daemon, name, path):
    unit = inputs.unpack(name, tmp_path / name)
    inputs.write_core_xml(unit, 1000)
    lab.add_project(unit)

    assert daemon.start().wait(90) == 0

    reasons = re.findall(r"Not using the fast path: (.*)", daemon.log())
    assert paths(daemon) == [path] and lab.status()["done"] == 1
    assert ["constraints" in reason for reason in reasons] == [True] * (path == "CUDA")


@pytest.mark.parametrize(
    "order", [("OpenCL", "fast"), ("fast", "OpenCL"), ("fast", "CUDA")], ids="-then-".join
)
def test_a_unit_stopped_on_one_path_finishes_on_another(lab, daemon, dhfr, order):
    steps = 10_000
    inputs.write_core_xml(dhfr, steps)
    lab.add_project(dhfr)
    sound = dict(daemon.env)
    first, second = (sound | NO_CUDA if path == "OpenCL" else sound for path in order)

    daemon.env = first
    daemon.start(gpu_usage=10).wait_for_unit(lambda unit: unit["step"] >= 0.15 * steps, patience=60)
    print(daemon.ctl("status").stdout)
    fallbacks = daemon.status()["slots"][0]["fallbacks"]
    assert daemon.stop() == 0 and not is_alive(daemon.core_pid())
    stopped_at = int(re.findall(r"Checkpoint saved at step (\d+)", daemon.log())[-1])
    daemon.env = second

    assert daemon.start(gpu_usage=100, fast_path=order[1] != "CUDA").wait(90) == 0
    print(f"{order}: stopped and resumed at {stopped_at / steps:.0%}")
    assert tuple(paths(daemon)) == order and daemon.first_steps() == [0, stopped_at]
    assert ["218" in fallback["reason"] for fallback in fallbacks] == [True] * (order[0] == "OpenCL")
    assert lab.status()["done"] == 1


def compute_processes():
    query = ["nvidia-smi", "--query-compute-apps=name,used_memory", "--format=csv,noheader"]
    return subprocess.run(query, capture_output=True, text=True, check=True).stdout


def run_as_the_service(daemon, lab):
    calls = BUILD / "service-calls.txt"
    if shutil.which("systemd-analyze") and not calls.exists():
        as_service.write_allowed_calls(calls)
    daemon.wrapper = [sys.executable, as_service.__file__, calls]
    if os.getuid() == 0:
        daemon.options["trust_root"] = shutil.copy(lab.root, daemon.folder / "root.pem")
        for path in (daemon.folder, *daemon.folder.iterdir()):
            os.chown(path, as_service.NOBODY, as_service.NOBODY)
        for folder in daemon.folder.parents:
            folder.chmod(folder.stat().st_mode | stat.S_IXOTH)


def test_the_services_cores_share_the_card_under_mps_which_ends_with_them(lab, daemon, dhfr):
    inputs.write_core_xml(dhfr, 50_000)
    lab.add_project(dhfr, clones=3, share_gpu=True)
    run_as_the_service(daemon, lab)

    def all_stepping():
        assert "not shared" not in daemon.log()
        return [unit["activity"] for unit in daemon.status()["units"]] == ["stepping"] * 3

    daemon.start(units_per_gpu=3, max_units=3)
    wait_until(all_stepping, "three units at once", 30)
    print(during := compute_processes(), daemon.memory_mib(), "MiB in pleatd")

    assert daemon.wait(30) == 0
    assert "nvidia-cuda-mps-server" in during and compute_processes() == ""
    assert paths(daemon) == ["fast"] * 3 and lab.status()["done"] == 3


def test_the_trial_keeps_the_pme_stream_and_its_steps_count(lab, daemon, dhfr):
    inputs.write_core_xml(dhfr, 30_000, disableFastPath=1)
    lab.add_project(dhfr)

    assert daemon.start().wait(40) == 0

    print("".join(re.findall(r".*(?:Trial of|Settings).*\n", daemon.log())))
    assert "on this device: PME stream on" in daemon.log()
    assert daemon.first_steps() == [0] and lab.status()["done"] == 1


def test_the_demo_folds_on_cuda(tmp_path):
    done = subprocess.run(
        [PLEATCTL, "demo", "--out", tmp_path], stdout=subprocess.PIPE, text=True, timeout=120
    )

    print(done.stdout)
    assert re.search(r"Folded 3 generations at [\d.]+ ns/day on CUDA", done.stdout)

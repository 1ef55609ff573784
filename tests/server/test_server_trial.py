"""Which core add-project tries, how it starts it, and what it makes of the outcome."""

import io
import json
import subprocess
import tarfile

import pytest
from support.drivers import Machine, nvidia
from support.made_up import result
from support.paths import PLEAT_SERVER
from support.server import BACKENDS, PATIENCE_S, Server
from support.v8_server import core_archive

# A variant that bundles CUDA can use it; the others have only the CPU.
SCRIPT = """#!/bin/sh
home=$(dirname "$0")
echo "$*" >>"$LAUNCHES"
case "$*" in *"-platform CUDA"*) grep -q '"bundled": true' "$home/core.json" || exit {unavailable};; esac
cp "$home/result" "./$2/wuresults_01.dat"
exit 100
"""
GPU_UNAVAILABLE = 126


def finished_on(platform):
    description = json.dumps(dict.fromkeys(("project", "run", "clone", "gen"), 0)).encode()
    unit = io.BytesIO()
    with tarfile.open(fileobj=unit, mode="w") as archive:
        entry = tarfile.TarInfo("unit.json")
        entry.size = len(description)
        archive.addfile(entry, io.BytesIO(description))
    return result(bytes(512) + unit.getvalue(), platform=platform)


class Bench:
    def __init__(self, folder, server, inputs):
        self.folder, self.server, self.inputs = folder, server, inputs
        self.machine = Machine(folder / "machine")
        self.machine.cuda([])
        self.projects = 0

    def publish(self, variant, *options, version="1.0", driver="13.0"):
        bundled = variant != "slim"
        cuda = {"min_compute": "5.0", "max_compute": "12.1", "min_driver": driver, "min_driver_release": "1"}
        manifest = {"format": 1, "type": 0x50, "version": version, "variant": variant, "openmm": "8.6"}
        manifest |= {"min_glibc": "2.36", "platforms": ["CUDA", "CPU"], "cuda": cuda | {"bundled": bundled}}
        files = {
            "FahCore_50": SCRIPT.format(unavailable=GPU_UNAVAILABLE).encode(),
            "core.json": json.dumps(manifest).encode(),
            "result": finished_on("CUDA" if bundled else "CPU"),
        }
        (self.folder / "core.tar").write_bytes(core_archive(files, f"{variant}-{version}", compression=""))
        return self.server.publish(self.folder / "core.tar", *options)

    def add(self, *options, code=0):
        """Returns all that add-project says."""
        self.projects += 1
        done = subprocess.run(
            [PLEAT_SERVER, "add-project", self.server.folder, self.inputs, f"--id={self.projects}", *options],
            env=self.machine.environment(LAUNCHES=self.folder / "launches"),
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def last_launch(self):
        return (self.folder / "launches").read_text().splitlines()[-1]


@pytest.fixture(params=BACKENDS)
def bench(tmp_path, inputs, request):
    with Server(tmp_path / "site", backend=request.param) as server:
        yield Bench(tmp_path, server, inputs)


def test_a_trial_that_is_not_made_says_why(bench, core):
    assert "Not tried: no core that runs here is published yet" in bench.add()
    assert "--suggested needs a trial" in bench.add("--suggested", code=1)
    bench.publish("slim", "--beta")
    said = bench.add()
    assert "give the project --beta" in said and f"release-core {bench.server.folder} 1.0" in said
    bench.server.run("withdraw-core", "1.0")
    assert "Not tried: every core is withdrawn" in bench.add()
    bench.server.publish(core)
    assert "Not tried: the core has no core.json" in bench.add()


def test_the_trial_has_the_projects_core_steps_and_velocities(bench):
    bench.publish("slim")
    bench.publish("slim", "--beta", version="2.0")

    assert "slim-1.0.tar" in bench.add("--trial-steps=7")
    assert bench.last_launch().endswith("-steps 7 -temperature 300")
    assert "slim-2.0.tar" in bench.add("--beta", "--keep-velocities")
    assert bench.last_launch().endswith("-steps 100 -keep-velocities")


def test_terms_come_only_from_a_platform_that_the_project_allows(bench):
    bench.publish("slim")

    said = bench.add("--platforms=CUDA")
    assert "tried on CPU, but the project needs the platform CUDA" in said and "Suggested" not in said
    for need in ("--platforms=CUDA", "--min-gpu-memory=1"):
        assert "on a device that the project allows" in bench.add(need, "--suggested", code=1)

    assert "-allow-mixed" in bench.last_launch()

    bench.machine.cuda([nvidia()])
    said = bench.add("--platforms=CUDA")
    assert "could not use the Stand-in NVIDIA" in said and "Suggested" not in said


def test_the_variant_is_the_one_for_this_machines_gpu(bench):
    bench.publish("slim")
    bench.publish("cuda12", driver="12.9")
    bench.publish("cuda13")
    assert "slim-1.0.tar, which a client would get for this machine's CPU" in bench.add()

    bench.machine.cuda([nvidia()], version="12.9")
    said = bench.add("--platforms=CUDA", "--suggested")
    assert "cuda12-1.0.tar, which a client would get for this machine's Stand-in NVIDIA" in said
    assert "steps on CUDA" in said and "-platform CUDA" in bench.last_launch()
    for option in ("--platforms=CPU", "--trial-platform=CPU"):
        assert "slim-1.0.tar" in bench.add(option) and "-platform CPU" in bench.last_launch()


def test_the_lab_is_told_while_volunteers_with_only_a_driver_would_get_no_cuda(bench):
    def warns():
        return "Publish a cuda13 core" in bench.server.run("status").stdout

    assert "No released core of version 1.0" in bench.publish("slim").stdout and warns()
    assert "Warning" in bench.publish("cuda13", "--beta").stdout and warns()
    assert "Warning" not in bench.publish("cuda13").stdout and not warns()
    assert "No released core of version 2.0" in bench.publish("slim", version="2.0").stdout and warns()

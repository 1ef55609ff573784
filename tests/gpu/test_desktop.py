"""Sharing a real NVIDIA GPU: the throttle, a pause, and the sensors. One unit serves all."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from bench import inputs
from support.daemon import Daemon, is_alive, slim_tar
from support.server import Server
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="there is no NVIDIA GPU")

# So many that no frame or checkpoint falls in a measurement.
STEPS = 100_000_000
PATIENCE_S = 40


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, dhfr):
    folder = tmp_path_factory.mktemp("desktop")
    inputs.write_core_xml(dhfr, STEPS)
    with Server(folder / "server", slim_tar()) as lab:
        lab.start().add_project(dhfr)
        with Daemon(folder / "client", lab, gpu=True, sandbox="required", yield_gpu=True) as daemon:
            daemon.start().wait_for_unit(lambda unit: unit["step"] > 5000, PATIENCE_S)
            yield daemon


def smi(query):
    command = ["nvidia-smi", f"--query-gpu={query}", "--format=csv,noheader,nounits"]
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[0])


def next_report(daemon):
    """The core's next step count, and when it came."""
    last = daemon.status()["units"][0]["step"]
    step = wait_until(
        lambda: (now := daemon.status()["units"][0]["step"]) > last and now, patience=10, pause_s=0
    )
    return step, time.monotonic()


def speed(daemon, usage, seconds=5):
    daemon.ctl("set", "gpu-usage", usage)
    next_report(daemon)
    first, began = next_report(daemon)
    time.sleep(seconds - 0.5)
    last, ended = next_report(daemon)
    return (last - first) / (ended - began)


def test_half_the_usage_gives_half_the_speed(daemon):
    before, half, after = speed(daemon, 100), speed(daemon, 50, seconds=8), speed(daemon, 100)

    ratio = 2 * half / (before + after)
    print(f"steps/s at gpu-usage 100, 50, 100: {before:.0f}, {half:.0f}, {after:.0f}; ratio {ratio:.3f}")
    assert 0.45 <= ratio <= 0.55


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def test_the_core_sleeps_while_the_card_works(daemon):
    before = processor_seconds(daemon.core_pid())
    time.sleep(4)
    share = (processor_seconds(daemon.core_pid()) - before) / 4

    print(f"the core uses {share:.0%} of a processor core")
    assert share < 0.25


def test_the_status_shows_the_cards_own_readings(daemon):
    status, degrees, watts = daemon.status(), smi("temperature.gpu"), smi("power.draw")
    slot, unit = status["slots"][0], status["units"][0]

    print(daemon.ctl("status").stdout)
    print(f"Pleat: {slot['temperature_c']} C, {slot['power_w']} W, {unit['energy_wh']} Wh so far")
    print(f"nvidia-smi: {degrees} C, {watts} W")
    assert abs(slot["temperature_c"] - degrees) <= 5 and 0.7 < slot["power_w"] / watts < 1.3
    assert unit["energy_wh"] > 0 and "another program" not in daemon.log()


def test_a_pause_frees_the_card_within_a_second_and_loses_no_step(daemon):
    busy_mib, core = smi("memory.used"), daemon.core_pid()
    step, _ = next_report(daemon)

    began = time.monotonic()
    daemon.ctl("pause")
    wait_until(lambda: smi("memory.used") < 0.2 * busy_mib, "free memory", patience=10, pause_s=0)
    freed_s = time.monotonic() - began
    wait_until(lambda: not is_alive(core), "the core's exit", patience=10)
    exited_s = time.monotonic() - began
    daemon.wait_for_slot(lambda slot: slot["status"] == "PAUSED")
    saved = daemon.status()["units"][0]["checkpoint_step"]

    print(f"{busy_mib:.0f} MiB fell to {smi('memory.used'):.0f} in {freed_s:.2f} s; exit by {exited_s:.2f} s")
    assert freed_s < 1 and saved >= step
    daemon.ctl("unpause")
    daemon.wait_for_unit(lambda unit: unit["step"] > saved, PATIENCE_S)
    assert daemon.first_steps() == [0, saved]

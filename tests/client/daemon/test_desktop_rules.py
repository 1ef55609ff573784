"""The rules for sharing a desktop, with the real daemon. Most tests use a script as the core."""

import datetime
import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import core, systems
from support.daemon import is_alive
from support.desktop import Bus, Logind, Nvml, put
from support.drivers import Machine, amd, nvidia
from support.paths import BUILD, PLEATCTL, PLEATD
from support.projects import assert_whole
from support.script_core import script_core
from support.server import Server
from support.v8_server import MockServer
from support.waiting import wait_until

PLEAT_IDLE = BUILD / "bin/pleat-idle"
# Folds until the test makes the file "done" in its folder.
PATIENT = """trap 'exit 102' INT
until [ -e done ]; do sleep 0.3; done
cp wudata_01.dat wuresults_01.dat; exit 100"""


@pytest.fixture
def mock(tmp_path, stack):
    return stack.enter_context(MockServer(tmp_path, script_core(PATIENT)))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")


@pytest.fixture
def nvml(machine):
    card = machine.add(nvidia())
    machine.cuda([card])
    return Nvml(machine, card)


@pytest.fixture
def bus(tmp_path_factory, stack):
    return stack.enter_context(Bus(tmp_path_factory.mktemp("bus")))


@pytest.fixture
def spawn(stack):
    def start(*command, **options):
        process = subprocess.Popen(command, **options)
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    return start


def wait_to_fold(daemon):
    """Returns the core's process id."""
    daemon.wait_for_slot(lambda slot: slot["status"] == "RUNNING")
    return wait_until(lambda: is_alive(pid := daemon.core_pid()) and pid, "a core")


def wait_to_pause(daemon, reason):
    slot = daemon.wait_for_slot(lambda slot: slot["status"] == "PAUSED" and reason in slot["reason"])
    assert not is_alive(daemon.core_pid())
    return slot


def wait_for_note(daemon, text):
    daemon.wait_for_slot(lambda slot: any(text in note["reason"] for note in slot["notes"]))


def finish_unit(daemon):
    (daemon.folder / "work" / daemon.status()["units"][0]["id"] / "done").touch()
    return wait_until(lambda: json.loads(daemon.ctl("history", "--json").stdout)["units"], "the history")[0]


def stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()


def children(daemon):
    tasks = Path(f"/proc/{daemon.process.pid}/task")
    return (tasks / str(daemon.process.pid) / "children").read_text().split()


def test_a_hundred_random_pauses_of_a_real_unit_repeat_no_step(lab, make_daemon):
    steps, dice = 20_000, random.Random(7)
    lab.add_project(systems.droplet(lab.folder / "droplet", steps))
    daemon = make_daemon(lab, max_units=1, exit_when_done=True, cpu_usage=1).start()
    daemon.wait_for_step(0)

    for pauses in range(1, 101):
        # Most pauses fall among the steps, and the others anywhere in the start.
        if dice.random() < 0.8:
            daemon.wait_for_step(0)
        time.sleep(dice.uniform(0, 0.05))
        daemon.ctl("pause")
        wait_to_pause(daemon, "by user")
        (unit,) = daemon.status()["units"]
        assert unit["step"] == unit["checkpoint_step"] < steps, pauses
        daemon.ctl("unpause")
    daemon.ctl("set", "cpu-usage", 100)

    assert daemon.wait() == 0
    reached, resumed = 0, 0
    for launch in daemon.log().split(":Starting\n")[1:]:
        if first := re.search(r":Completed (\d+) out of", launch):
            assert int(first[1]) == reached
            resumed += reached > 0
        reached = max([reached, *map(int, re.findall(r"(?::Completed|saved at step) (\d+)", launch))])
    assert reached == steps and resumed >= 50
    assert "WARNING:WU" not in daemon.log()
    assert_whole(lab, steps)


def test_a_real_core_rests_for_the_time_that_its_usage_leaves(lab, make_daemon):
    lab.add_project(systems.droplet(lab.folder / "droplet", 100_000_000, xtcFreq=0))
    daemon = make_daemon(lab, cpu_usage=5).start()
    step = daemon.wait_for_step()["step"]

    def used():
        return sum(map(int, stat(daemon.core_pid())[11:13])) / os.sysconf("SC_CLK_TCK")

    before, began = used(), time.monotonic()
    for _ in range(3):
        step = daemon.wait_for_step(step + 1)["step"]

    assert daemon.status()["slots"][0]["usage_percent"] == 5
    assert used() - before < 0.12 * (time.monotonic() - began)


def test_a_timed_pause_survives_a_restart_and_ends_by_itself(mock, make_daemon):
    daemon = make_daemon(mock).start()
    wait_to_fold(daemon)

    daemon.ctl("pause", "--for", "2h")
    daemon.kill()
    slot = daemon.start().wait_for_reason("paused by user until ")
    assert 7000 < slot["retry_in_s"] <= 7200

    daemon.ctl("pause", "--for", "1s")
    wait_to_fold(daemon)


def test_cpus_power_priority_and_usage_reach_a_core_that_is_running(mock, make_daemon):
    daemon = make_daemon(mock, cpus=None).start()
    first = wait_to_fold(daemon)

    daemon.ctl("set", "cpu-usage", 20)
    wait_until(lambda: stat(first)[0] == "T", "the core to rest")
    wait_until(lambda: stat(first)[0] != "T", "the core to work", pause_s=0.003)

    daemon.ctl("set", "core-priority", "low")
    wait_until(lambda: daemon.core_pid() != first, "a new core")
    assert os.getpriority(os.PRIO_PROCESS, wait_to_fold(daemon)) == 19

    def wait_for_threads(count):
        wait_until(lambda: re.findall(r" -np (\d+)", daemon.log())[-1] == str(count), f"{count} threads")

    usable = int(re.search(r"(\d+) usable", subprocess.check_output([PLEATD, "--info"], text=True))[1])
    daemon.ctl("set", "power", "light")
    wait_for_threads(max(1, usable // 2))
    daemon.ctl("set", "cpus", usable)
    wait_for_threads(usable)
    assert "did not stop in time" not in daemon.log() and mock.uploads == []


def test_a_schedule_follows_the_local_clock_and_outlives_a_bad_edit(mock, make_daemon):
    zone = datetime.timezone(datetime.timedelta(hours=9, minutes=30))
    daemon = make_daemon(mock, env={"TZ": "<+0930>-9:30"}).start()
    wait_to_fold(daemon)
    now = datetime.datetime.now(zone)
    hours = [now + datetime.timedelta(hours=offset) for offset in (-1, 3, 4)]

    daemon.ctl("set", "schedule", f"{hours[1]:%a %H:%M}-{hours[2]:%H:%M}")
    slot = wait_to_pause(daemon, f"outside the schedule until {hours[1]:%a %H:%M}")
    assert 2.9 * 3600 < slot["retry_in_s"] <= 3 * 3600

    refused = daemon.ctl("set", "schedule", "weekends", check=False)
    assert refused.returncode != 0 and "Mon-Fri 22:00-07:00; Sat,Sun" in refused.stderr + refused.stdout
    assert daemon.status()["slots"][0]["reason"] == slot["reason"]

    daemon.ctl("set", "schedule", f"{hours[0]:%a %H:%M}-{hours[1]:%H:%M}")
    wait_to_fold(daemon)


def test_a_request_gives_the_hours_the_usage_and_the_cards_memory(mock, machine, nvml, make_daemon):
    tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
    yesterday = tomorrow - datetime.timedelta(days=2)
    schedule = f"{yesterday:%a}-{tomorrow:%a}"
    make_daemon(mock, machine=machine, env={"TZ": "UTC"}, schedule=schedule, gpu_usage=40).start()

    request = wait_until(lambda: mock.requests)[0]

    assert request["available"] == {"hours": 72, "usage": 40}
    assert request["resources"]["gpu:01:00:00"]["memory"] > 0


def test_a_game_pauses_only_the_slot_that_names_it(tmp_path, mock, make_daemon, spawn):
    mock.units = 2
    daemon = make_daemon(mock)
    (daemon.folder / "config.xml").write_text(
        """<config>
             <slot id='0' type='CPU'><pause-while-running v='Crease Quest.exe, origami-racer'/></slot>
             <slot id='1' type='CPU'/>
           </config>"""
    )
    native = shutil.copy("/bin/sleep", tmp_path / "origami-racer")
    game = spawn(native, "600")

    daemon.start().wait_for_reason("origami-racer is running")
    daemon.wait_for_slot(lambda slot: slot["status"] == "RUNNING", slot=1)
    assert "FS00:Starting" not in daemon.log()
    game.kill()
    daemon.wait_for_slot(lambda slot: slot["status"] == "RUNNING")

    # Wine shows a game's Windows path as the first word of its command line.
    spawn(r"Z:\games\Crease Quest\CREASE QUEST.exe", "600", executable="/bin/sleep")
    daemon.wait_for_slot(
        lambda slot: (slot["status"], slot["reason"]) == ("PAUSED", "Crease Quest.exe is running")
    )
    assert daemon.status()["slots"][1]["status"] == "RUNNING"


def test_nvml_gives_readings_energy_and_a_throttle_from_outside_the_daemon(mock, machine, nvml, make_daemon):
    daemon = make_daemon(mock, machine=machine).start()
    daemon.wait_for_slot(lambda slot: (slot["temperature_c"], slot["power_w"]) == (50, 180))
    assert "libnvidia-ml" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()

    daemon.ctl("set", "max-temperature", 70)
    nvml.report(degrees=80)
    daemon.wait_for_slot(lambda slot: slot["usage_percent"] < 80 and slot["status"] == "RUNNING")
    nvml.report(degrees=40)
    daemon.wait_for_slot(lambda slot: slot["usage_percent"] == 100)
    nvml.report(degrees=-1)
    wait_for_note(daemon, "has no temperature sensor: NVML reports no temperature")

    daemon.ctl("set", "power", "light")
    wait_to_pause(daemon, "power is light")
    wait_until(lambda: children(daemon) == [], "the sensors to be left alone")
    energy_wh = daemon.status()["units"][0]["energy_wh"]
    assert daemon.stop() == 0
    daemon.start().status()
    daemon.ctl("set", "power", "full")
    assert 180 / 3600 <= energy_wh <= finish_unit(daemon)["energy_wh"]


def test_hwmon_stops_a_card_that_is_far_too_hot(mock, machine, make_daemon):
    card = machine.add(amd())
    machine.opencl([card])
    daemon = make_daemon(mock, machine=machine, max_temperature=50).start()
    wait_for_note(daemon, "has no temperature sensor")
    wait_to_fold(daemon)

    hwmon = machine.sysfs / "bus/pci/devices" / card.pci / "hwmon/hwmon2"
    put(hwmon, temp1_input=105_000, power1_average=250_000_000)
    slot = wait_to_pause(daemon, "cooling to 50 C")
    assert (slot["temperature_c"], slot["power_w"], slot["notes"]) == (105, 250, [])

    put(hwmon, temp1_input=20_000)
    wait_to_fold(daemon)


def test_the_gpu_is_yielded_to_other_programs_and_not_to_our_own(
    tmp_path, mock, machine, nvml, make_daemon, spawn
):
    daemon = make_daemon(mock, machine=machine, yield_gpu=True).start()
    own_core = wait_to_fold(daemon)
    program = shutil.copy("/bin/sleep", tmp_path / "nvidia-cuda-mps-server")
    ours, theirs = (
        spawn(program, "600", env={"CUDA_MPS_PIPE_DIRECTORY": str(tmp_path / folder / "sockets")})
        for folder in ("pleat-mps-a1b2c3", "elsewhere")
    )

    # Each change of the temperature shows that a reading has been taken.
    for degrees in range(51, 57):
        nvml.report(degrees, loads={own_core: 50, ours.pid: 40, theirs.pid: 10})
        slot = daemon.wait_for_slot(lambda slot, degrees=degrees: slot["temperature_c"] == degrees)
        assert slot["status"] == "RUNNING"

    nvml.report(loads={own_core: 40, theirs.pid: 60})
    wait_to_pause(daemon, "another program is using the GPU")
    nvml.report()
    wait_to_fold(daemon)


def test_sleep_is_blocked_only_on_mains_and_waits_for_the_core(mock, machine, nvml, bus, make_daemon):
    logind, supplies = Logind(bus), machine.sysfs / "class/power_supply"
    put(supplies / "hidpp_battery_0", type="Battery", scope="Device", status="Discharging")
    put(supplies / "BAT1", type="Battery", status="Charging")
    put(supplies / "ACAD", type="Mains", online=1)
    daemon = make_daemon(mock, machine=machine, env=bus.env).start()
    wait_to_fold(daemon)
    logind.wait_for_locks("delay sleep:shutdown")
    daemon.ctl("set", "disable-sleep-when-active", "true")
    logind.wait_for_locks("delay sleep:shutdown", "block sleep")

    for tests, warning in enumerate(["PrepareForSleep", "PrepareForShutdown"], start=1):
        logind.announce(warning, True)
        logind.wait_for_locks()
        assert not is_alive(daemon.core_pid())
        wait_to_pause(daemon, "going to sleep")
        logind.announce(warning, False)
        wait_to_fold(daemon)
        assert daemon.log().count("The device passed its self-test") == tests + 1
        logind.wait_for_locks("delay sleep:shutdown", "block sleep")

    put(supplies / "ACAD", online=0)
    put(supplies / "BAT1", status="Discharging")
    wait_to_pause(daemon, "on battery")
    logind.wait_for_locks()
    daemon.ctl("set", "pause-on-battery", "false")
    wait_to_fold(daemon)
    logind.wait_for_locks("delay sleep:shutdown")


def test_with_no_bus_idleness_is_unknown_and_sleep_cannot_be_blocked(mock, make_daemon):
    daemon = make_daemon(mock, active_usage=30, disable_sleep_when_active=True).start()
    wait_for_note(daemon, "cannot be kept awake")
    wait_for_note(daemon, "the idle state is unknown")
    assert daemon.status()["slots"][0]["usage_percent"] == 30

    daemon.ctl("set", "idle", "true")
    wait_to_pause(daemon, "the idle state is unknown")
    assert daemon.status()["idle"] is None


def test_logind_and_then_the_helper_say_when_the_machine_is_idle(mock, bus, make_daemon, spawn):
    logind = Logind(bus)
    daemon = make_daemon(mock, env=bus.env, idle=True, idle_seconds=60).start()
    daemon.wait_for_reason("the idle state is unknown")

    logind.set_idle(True, since_s_ago=61)
    wait_to_fold(daemon)
    assert daemon.status()["idle"] is True
    logind.set_idle(False, since_s_ago=0)
    assert wait_to_pause(daemon, "waiting for idle")["reason"] == "waiting for idle"
    assert daemon.status()["idle"] is False

    monitor = ("org.gnome.Mutter.IdleMonitor", "/org/gnome/Mutter/IdleMonitor/Core")
    bus.answer(*monitor, "GetIdletime", "", "t", 90_000)
    helper = spawn(PLEAT_IDLE, "--data-directory", daemon.folder, env=bus.env)
    wait_to_fold(daemon)

    film = ("org.gnome.SessionManager", "/org/gnome/SessionManager", "IsInhibited", "u", "b")
    bus.answer(*film, True)
    wait_to_pause(daemon, "waiting for idle")
    logind.set_idle(True, since_s_ago=61)
    # A helper that has fallen silent gives way to logind.
    helper.send_signal(signal.SIGSTOP)
    wait_to_fold(daemon)


@pytest.mark.parametrize(
    ("variable", "program", "script", "said"),
    [
        ("DISPLAY", "xprintidle", "echo 125000", "Idle for 2m 05s, says xprintidle"),
        ("WAYLAND_DISPLAY", "swayidle", 'eval "$6"; exec sleep 600', "says swayidle"),
        ("DISPLAY", "other", "", "Install swayidle under Wayland, or xprintidle under X11"),
    ],
)
def test_the_helper_asks_what_the_desktop_has(tmp_path, variable, program, script, said):
    put(tmp_path, **{program: f"#!/bin/sh\nPATH=/bin\n{script}"})
    (tmp_path / program).chmod(0o755)
    env = {variable: "none", "PATH": str(tmp_path), "DBUS_SESSION_BUS_ADDRESS": f"unix:path={tmp_path}/none"}

    done = subprocess.run([PLEAT_IDLE, "--once"], env=env, capture_output=True, text=True)

    assert said in done.stdout + done.stderr


def test_transfers_keep_to_their_rates(tmp_path, stack, make_daemon):
    size, rate = 150 << 10, 100 << 10
    mock = stack.enter_context(MockServer(tmp_path, script_core(), payload=random.Random(1).randbytes(size)))
    arrived = {}

    class Steps(list):
        def append(self, step):
            arrived[step] = time.monotonic()

    mock.steps = Steps()
    daemon = make_daemon(mock, max_download_rate="100K", max_upload_rate="100K").start()
    daemon.wait_for_log("Started FahCore")
    started = time.monotonic()
    wait_until(lambda: mock.uploads)

    # Only lower bounds, which a busy machine cannot break. Base64 adds a third.
    assert started - arrived["download"] > size / rate
    assert arrived["upload"] - arrived["download"] > 2.2 * size / rate


def test_a_unit_that_cannot_finish_goes_back_early_and_is_not_taken_again(lab, make_daemon):
    lab.add_project(systems.droplet(lab.folder / "droplet", 100_000_000, xtcFreq=0), timeout=60, deadline=60)
    daemon = make_daemon(lab, cpu_usage=10).start()

    daemon.wait_for_reason("a unit of project 1 would take ")

    (unit,) = json.loads(daemon.ctl("history", "--json").stdout)["units"]
    assert unit["outcome"] == "handed-back" and "before its deadline" in unit["reason"]
    assert lab.status() == {"waiting": 1, "running": 0, "done": 0, "failed": 0}


def test_a_laptops_core_sleeps_while_it_waits_for_the_gpu(tmp_path, stack, machine, nvml, make_daemon):
    lab = stack.enter_context(Server(tmp_path / "server", core.pack(core.stand_in_core(tmp_path)))).start()
    lab.add_project(systems.droplet(lab.folder / "droplet", 100_000_000, xtcFreq=0))
    put(machine.sysfs / "class/power_supply/BAT0", type="Battery", status="Full")
    daemon = make_daemon(lab, machine=machine, gpu_usage=10).start()
    daemon.wait_for_step(0)

    daemon.ctl("set", "blocking-sync", "false")
    daemon.wait_for_log("Running FahCore", 2)

    launches = re.findall(r"Running FahCore: (.*)", daemon.log())
    assert ["-blocking-sync" in launch for launch in launches] == [True, False]


def test_the_hook_gets_its_facts_in_the_environment_and_no_shell(tmp_path, stack, make_daemon):
    words = "$(touch ran); `touch ran`"
    archive = script_core(
        f'[ "$(cat wudata_01.dat)" = 0 ] && {{ cp wudata_01.dat wuresults_01.dat; exit 100; }}\n'
        f"echo '{words}' >&2; exit 127"
    )
    mock = stack.enter_context(MockServer(tmp_path, archive, payload=lambda n: b"%d" % n, units=2))
    told = tmp_path / "told"
    told.mkdir()
    script = """
"$2" --data-directory "$3" status >/dev/null || exit
{ env; echo "$4"; } >"$1/.$$" && mv "$1/.$$" "$1/$PLEAT_EVENT"
"""
    put(tmp_path, **{"my hook": f"#!/bin/sh\n{script}"})
    (tmp_path / "my hook").chmod(0o755)
    daemon = make_daemon(mock)
    daemon.start(hook=f"'{tmp_path}/my hook' {told} {PLEATCTL} {daemon.folder} $HOME;")

    def facts(event):
        wait_until((told / event).exists, event)
        return set((told / event).read_text().splitlines())

    assert {"PLEAT_OUTCOME=credited", "PLEAT_PROJECT=1", "PLEAT_GEN=0", "PLEAT_SLOT=0", "$HOME;"} <= facts(
        "completed"
    )
    assert any(line.startswith("PLEAT_REASON=") and line.endswith(words) for line in facts("slot-failed"))
    daemon.ctl("dump", daemon.wait_for_unit(lambda unit: unit["gen"] == 1)["id"])
    assert {"PLEAT_OUTCOME=dumped", "PLEAT_GEN=1"} <= facts("failed")
    assert list(tmp_path.rglob("ran")) == []

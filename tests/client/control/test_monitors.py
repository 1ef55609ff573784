"""What each program for FAHClient 7 sends, replayed against a daemon that is folding with the real core."""

import contextlib
import json
import math
import re
import subprocess
from pathlib import Path

import pytest
from support import systems
from support.command_socket import GREETING, MESSAGE, Client, decode, with_port
from support.daemon import Daemon, slim_tar
from support.drivers import Machine, nvidia
from support.paths import SOURCE, shared_data
from support.server import Server
from support.waiting import PATIENCE_S

USER, PASSKEY, PASSWORD = "Zoë --- O'Hara", "ab" * 16, "pa$s 'word"
FAHCONTROL_NAMES = (
    "user team passkey password command-port allow deny command-allow-no-pass command-deny-no-pass "
    "proxy-enable proxy proxy-user proxy-pass cause core-priority cpu-usage gpu-usage checkpoint no-assembly "
    "pause-on-battery power"
)
HFM_NAMES = (
    "cpus client-type client-subtype cpu-usage machine-id max-packet-size core-priority next-unit-percentage "
    "max-units checkpoint pause-on-start gpu-index gpu-usage"
)
DURATION = r"\d+\.\d\d (years|days|secs)|\d+ hours \d\d mins|\d+ mins \d\d secs"
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ"
UNIT_FORMS = {
    r"\d\d": "id slot",
    r"0x[0-9a-f]{2}": "core",
    r"0x[0-9a-f]{32}": "unit",
    r"\d+\.\d\d%": "percentdone",
    r"\d+": "ppd creditestimate basecredit",
    r"\d+\.\d+\.\d+\.\d+": "ws cs",
    DURATION: "eta nextattempt timeremaining tpf",
    TIME: "assigned timeout deadline",
}
# A peer that needs the password.
REMOTE = "127.0.0.2"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitors")
    with contextlib.ExitStack() as stack:
        lab = stack.enter_context(Server(folder / "server", slim_tar())).start()
        inputs = systems.water_box(folder / "in", 1_000_000, viewerFreq=10, xtcFreq=500_000)
        lab.add_project(inputs, id=18201)
        options = with_port(stack, user=USER, team=7, passkey=PASSKEY, password=PASSWORD, cpu_usage=20)
        daemon = stack.enter_context(Daemon(folder / "client", lab, allow="127.0.0.0/8", **options))
        daemon.start().wait_for_unit(lambda unit: unit["step"] >= 20 and unit["time_left_s"])
        yield daemon


@pytest.fixture
def connect(daemon, stack):
    return lambda *source: stack.enter_context(Client(daemon, *source))


@pytest.fixture(scope="module")
def card_daemon(tmp_path_factory):
    """It has a stand-in card and no project."""
    folder = tmp_path_factory.mktemp("card")
    machine = Machine(folder / "machine")
    card = machine.add(nvidia(bus=13))
    machine.cuda([card])
    machine.opencl([card])
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(Daemon(folder / "client", machine=machine, **with_port(stack)))
        daemon.start().wait_for_slot(lambda slot: slot["type"] == "gpu")
        yield daemon


def captured(name):
    text = shared_data(f"pyon/{name}-7.6.13-linux.txt").read_text()
    return decode(MESSAGE.match(b"\n" + text.rstrip().encode() + b"\n")[2])


def shape(members):
    return [(key, type(value)) for key, value in members.items()]


def assert_folding(seen):
    [slot], [unit] = seen["slots"], seen["units"]
    assert (slot["id"], slot["status"], slot["description"], slot["reason"]) == ("00", "RUNNING", "cpu:1", "")
    assert (unit["state"], unit["error"], unit["project"], unit["slot"]) == (
        "RUNNING",
        "NO_ERROR",
        18201,
        "00",
    )
    for form, keys in UNIT_FORMS.items():
        assert all(re.fullmatch(form, unit[key]) for key in keys.split()), (keys, unit)


def test_fahcontrol(daemon, connect):
    client = connect(REMOTE)
    opening = [f'auth "{PASSWORD}"', "updates clear", "updates add 0 4 $heartbeat", "updates add 1 5 $ppd"]
    opening += [f"updates add 2 1 $(options {FAHCONTROL_NAMES} *)", "updates add 3 4 $queue-info"]
    opening += ["updates add 4 1 $slot-info", "info", "log-updates start", "configured"]
    kinds = ("heartbeat", "ppd", "options", "units", "slots", "info", "log-restart", "configured")

    # It sends the whole list again when the selection changes, and needs it all again.
    for _ in range(2):
        client.seen.clear()
        client.send(*opening)
        seen = client.gather(*kinds)

    assert_folding(seen)
    options = seen["options"]
    assert list(options)[: len(FAHCONTROL_NAMES.split())] == FAHCONTROL_NAMES.split()
    assert (options["user"], options["team"], options["passkey"]) == (USER, "7", PASSKEY)
    assert isinstance(options["power"], str) and options["cpus"] == "1"
    assert seen["configured"] is True and isinstance(seen["ppd"], float)
    assert (daemon.folder / "log.txt").read_bytes().startswith(seen["log-restart"].encode("latin-1"))


def test_hfm(daemon, connect):
    client = connect(REMOTE)
    client.send(f"auth {PASSWORD}", "updates clear", "log-updates restart", "updates add 0 60 $heartbeat")
    client.send("updates add 1 1 $info", "updates add 2 1 $(options -a)", "updates add 3 1 $slot-info")
    client.send("queue-info")
    seen = client.gather("log-restart", "heartbeat", "info", "options", "slots", "units")
    client.send(f"slot-options 0 {HFM_NAMES}")

    assert_folding(seen)
    options = client.wait_for("slot-options")
    assert list(options) == HFM_NAMES.split() and options["machine-id"] == "0"
    log, unit = seen["log-restart"], seen["units"][0]
    assert unit["ws"] == "127.0.0.1"
    assert log.startswith("*" * 23 + " Log Started") and log.endswith("\n")
    assert f"WU{unit['id']}:FS{unit['slot']}:0x50:Project: 18201 (Run 0, Clone 0, Gen 0)" in log
    assert f"unit:{unit['unit']}" in log


def test_home_assistant(connect):
    client = connect(REMOTE)
    assert b"unknown command or variable 'updates'" in client.raw("updates add 0 5 $heartbeat")
    assert client.raw(f"auth {PASSWORD}") == b"\nOK\n> "
    # It converts by replacing text, and knows neither None nor \x.
    for command in ("options", "queue-info", "slot-info"):
        body = MESSAGE.match(client.raw(command))[2]
        assert b"---" not in body
        assert json.loads(body.replace(b": False", b": false").replace(b": True", b": true"))

    client.send(
        *(
            f"updates add {n} 5 ${name}"
            for n, name in enumerate(["heartbeat", "options", "queue-info", "slot-info"])
        )
    )

    seen = client.gather("heartbeat", "options", "units", "slots")
    assert_folding(seen)
    assert seen["options"]["power"].lower() == "full"
    assert seen["options"]["user"] == USER and None not in seen["options"].values()


def test_the_prometheus_exporters(connect):
    client = connect()

    def reply(line, end="\n"):
        client.send(line, end=end)
        text = client.until(b"\n> ").decode()
        assert text[0] == "\n" and text[1] != "\n"
        return text[1:-3]

    assert re.fullmatch(r"([ \d]\dm )?[ \d]\ds\\", reply(r'eval "$(uptime)\n"'))
    assert re.fullmatch(TIME + r"\\", reply(r'eval "$(date)\n"'))
    assert '"FAHClient",\n    ["Version", "7.6.' in reply("info")
    for end in ("\n", "\r\n"):
        for command, name in (("queue-info", "units"), ("slot-info", "slots"), ("options", "options")):
            assert re.fullmatch(rf"PyON 1 {name}\n.*\n---", reply(command, end), re.DOTALL)


def test_fahviewer_gets_each_real_frame_once_in_angstroms(daemon, connect):
    client = connect(REMOTE)
    client.send(f'auth "{PASSWORD}"', "updates add 0 5 $heartbeat", "updates add 1 5 $slot-info")
    client.send("updates add 2 5 $(simulation-info 0)", "updates add 3 5 $(trajectory 0)")

    seen = client.gather("heartbeat", "slots", "simulation-info", "topology", "positions")

    assert (seen["simulation-info"]["project"], seen["simulation-info"]["core_type"]) == (18201, 0x50)
    atoms, bonds, positions = seen["topology"]["atoms"], seen["topology"]["bonds"], seen["positions"]
    assert len(atoms) == len(positions) > 0 and {atom[4] for atom in atoms} >= {1, 8}
    assert all(0.9 < math.dist(positions[i], positions[j]) < 1.6 for i, j in bonds) and bonds
    client.send("updates add 3 0 $(trajectory 0)")
    client.wait_for("topology")
    client.seen.clear()
    written = len(list(daemon.folder.glob("work/*/viewerFrame*.json")))
    frames = [str(client.wait_for("positions")) for _ in range(written + 2)]
    assert len(set(frames)) == len(frames) and "topology" not in dict(client.seen)


def test_trajectory_as_a_command_ends_in_the_prompt(connect):
    reply = connect().raw("trajectory 0")

    assert re.fullmatch(
        rb'\nPyON 1 topology\n\{"atoms": [^\n]*\n---\n(PyON 1 positions\n[^\n]*\n---\n)+> ', reply
    )


def test_nc_which_closes_its_side_at_once_gets_every_answer(daemon, stack):
    client = stack.enter_context(Client(daemon, greeted=False))
    client.send("num-slots", "", "sleep 0.1", "option team", end="\r\0\n")
    client.socket.shutdown(1)

    assert client.rest() == GREETING + b"\nPyON 1 num-slots\n1\n---\n> \n> \n7> "


def test_iobroker_itself(daemon):
    npm = subprocess.run(
        [SOURCE / "packaging/npm", "iobroker"], stdout=subprocess.PIPE, text=True, check=True
    )
    prefix = Path(npm.stdout.strip())
    command = [prefix / "node", SOURCE / "tests/support/iobroker.cjs", str(daemon.options["command_port"])]

    done = subprocess.run(
        command,
        env={"NODE_PATH": prefix / "node_modules"},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )

    assert done.returncode == 0, done.stderr
    data = json.loads(done.stdout)
    assert (data["options"]["user"], list(data["options"])) == (USER, ["user", "team", "cause", "power"])
    assert data["slots"][0]["status"] == "RUNNING"
    assert (data["queue"][0]["project"], data["queue"][0]["state"]) == (18201, "RUNNING")
    assert isinstance(data["queue"][0]["percentdone"], int | float)


def test_keys_order_and_types_are_those_of_the_captures(connect, card_daemon, stack):
    client, card = connect(), stack.enter_context(Client(card_daemon))

    assert shape(client.ask("queue-info", "units")[0]) == shape(captured("units")[0])
    assert shape(client.ask("simulation-info 0", "simulation-info")) == shape(captured("simulation-info"))
    for source in (client, card):
        assert shape(source.ask("slot-info", "slots")[0]) == shape(captured("slots")[0])
    theirs = captured("slot-options")
    assert shape(card.ask(f"slot-options 0 {' '.join(theirs)}", "slot-options")) == shape(theirs)
    # That machine had set run-as.
    theirs = captured("options") | {"run-as": None}
    assert shape(client.ask("options -a", "options"))[: len(theirs)] == shape(theirs)

    def keys(info):
        return [(title, [key for key, _ in rest if not key.endswith(" 1")]) for title, *rest in info]

    info = card.ask("info", "info")
    assert keys(info) == keys(captured("info"))
    assert all(isinstance(value, str) for _, *rest in info for _, value in rest)


def test_hfm_can_find_a_slots_card_and_driver(card_daemon, stack):
    client = stack.enter_context(Client(card_daemon))
    [slot] = client.ask("slot-info", "slots")
    system = dict(client.ask("info", "info")[2][1:])

    assert slot["description"] == f"gpu:13:0 [{nvidia().name}]"
    assert system["GPU 0"] == f"Bus:13 Slot:0 Func:0 NVIDIA:0 [{nvidia().name}]"
    assert (
        system["CUDA Device 0"] == f"Platform:0 Device:0 Bus:13 Slot:0 Compute:{nvidia().compute} Driver:13.0"
    )


def test_the_status_shows_the_fold(daemon):
    text = daemon.ctl("status").stdout

    assert "Slot 00  RUNNING  cpu:1\n  Platform  CPU\n" in text and "project 18201 (run 0" in text
    assert re.search(r"\[\.{20}\] \d\.\d%, stepping, [\d.]+ ns/day, .*\d\w left", text)


def test_pause_and_finish_reach_the_core_and_the_pushes(daemon, connect):
    client, waiter = connect(), connect()
    client.send("updates add 0 0.25 $slot-info", "finish 00")
    client.wait_for("slots", lambda slots: slots[0]["status"] == "FINISHING")
    waiter.send("updates add 0 1 $heartbeat", "wait-for-units", "queue-info")
    waiter.wait_for("heartbeat")

    client.send("pause ")

    assert client.wait_for("slots", lambda slots: slots[0]["status"] == "PAUSED")[0]["reason"] == "by user"
    [unit] = waiter.wait_for("units")
    assert unit["state"] == "READY" and unit["tpf"] != "0.00 secs"
    client.send("request-ws", "slot-info")
    assert client.wait_for("slots")[0]["status"] == "PAUSED"
    client.send("unpause 0")
    client.wait_for("slots", lambda slots: slots[0]["status"] == "RUNNING")

"""Fifty real daemons on one dashboard, and in pleatctl."""

import contextlib
import json
import signal
from unittest.mock import patch

import pytest
from support import web
from support.command_socket import Client, with_port
from support.daemon import Daemon, slim_tar
from support.projects import add_water
from support.server import Server, reserve_port
from support.waiting import wait_until

OTHERS = 50


def address_of(daemon):
    return f"127.0.0.1:{daemon.options['command_port']}"


def add(hub, address, password):
    with patch.dict("os.environ", PLEAT_PASSWORD=password):
        hub.ctl("machines", "add", address)


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    """The one that has the list, and the others, each with a password. The first of those folds."""
    folder = tmp_path_factory.mktemp("machines")
    with contextlib.ExitStack() as stack:
        lab = stack.enter_context(Server(folder / "server", slim_tar())).start()
        add_water(lab, 1_000_000)
        hub = stack.enter_context(Daemon(folder / "hub", **with_port(stack), **web.ANY_PORT))
        others = []
        for number in range(OTHERS):
            options = with_port(stack, password=f"pass {number}", command_allow_no_pass="127.0.0.2")
            daemon = Daemon(folder / str(number), lab if number == 0 else None, cpu_usage=20, **options)
            others.append(stack.enter_context(daemon).start())
        for number, daemon in enumerate(others):
            daemon.wait_for_slot(lambda slot: True)
            if number > 0:
                add(hub, address_of(daemon), f"pass {number}")
        yield hub.start(), others


def intents(daemons):
    return [daemon.status()["slots"][0]["intent"] for daemon in daemons]


def row(daemon):
    return f".machine[aria-label='{address_of(daemon)}']"


def test_the_page_shows_and_steers_fifty_while_one_is_frozen(page, machines):
    hub, (folder, *others, frozen) = machines
    page.open(f"http://127.0.0.1:{web.port_of(hub)}/#machines")
    page.fill("Address", "http://rig:7396/")
    page.click("Add")
    page.see("#machine-error", "its command port")
    page.fill("Address", address_of(folder))
    page.fill("Its password", "pass 0")
    page.click("Add")
    page.see("#machine-totals", r"^51 of 51 machines answering · 1 of 51 slots folding · [\d.,]+ ns/day")
    page.see(row(others[0]), "Slot 0: no lab is configured")

    frozen.process.send_signal(signal.SIGSTOP)
    try:
        page.see(row(frozen), "Away")
        page.click("Finish", row(folder))
        page.see(row(folder), "Finishing")
        page.click("Pause all")
        assert page.see("#toast", "did not reach") == f"That did not reach 1 machine: {address_of(frozen)}"
        assert intents([hub, folder, *others]) == ["pause"] * OTHERS
        page.see("#machine-totals", "^50 of 51 machines answering · 0 of 50 slots folding")
    finally:
        frozen.process.send_signal(signal.SIGCONT)

    page.see(row(frozen), "Waiting")
    page.click("Resume", row(folder))
    page.see(row(folder), "Folding")
    assert intents([folder, others[0]]) == ["fold", "pause"]
    page.resize(360, 640)
    assert page.overflow() <= 0
    page.click("Remove", row(frozen))
    page.gone(row(frozen))
    assert address_of(frozen) not in (hub.folder / "config.xml").read_text()


def test_pleatctl_lists_and_steers_them_and_tells_away_from_refused(stack, machines):
    hub, (_, first, second, misspelt, *_) = machines
    absent = f"127.0.0.1:{stack.enter_context(reserve_port()).getsockname()[1]}"
    add(hub, absent, "")
    add(hub, address_of(misspelt), "wrong")

    finished = hub.ctl("machines", "finish", "--json", check=False)
    hub.ctl("machines", "unpause", address_of(first))

    listed = json.loads(finished.stdout)
    states = {machine["id"]: machine["state"] for machine in listed["machines"]}
    assert finished.returncode == 1
    assert [states[name] for name in ("this", absent, address_of(misspelt))] == ["paused", "away", "refused"]
    assert listed["totals"]["answering"] == listed["totals"]["machines"] - 2 == len(states) - 2
    assert intents([hub, first, second]) == ["finish", "fold", "finish"]
    wait_until(lambda: f"{address_of(first)}  waiting" in hub.ctl("machines").stdout)
    hub.ctl("machines", "remove", absent)
    assert "there is no machine" in hub.ctl("machines", "pause", absent, check=False).stderr


def test_their_passwords_stay_in_a_private_file(machines):
    hub, _ = machines

    with Client(hub) as socket, web.WebSocket(web.port_of(hub), "/api/dashboard") as client:
        client.send("machines", enable=True)
        client.follow(lambda state: "others" in state)
        assert b"only on control.sock" in socket.raw("machine-list")
        assert "pass 7" not in json.dumps(client.state) + hub.log()

    assert (hub.folder / "config.xml").stat().st_mode & 0o077 == 0

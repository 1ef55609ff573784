"""Who may use the command socket, what it edits, and what a careless peer costs."""

import contextlib
import socket
import sys
import time
from pathlib import Path

import pytest
from support.command_socket import Client, with_port
from support.paths import is_sanitized
from support.script_core import script_core
from support.v8_server import MockServer
from support.waiting import wait_until

PASSKEY, MASK = "ab" * 16, "*****"


@pytest.fixture
def start(make_daemon, stack):
    def start(config="", server=None, **options):
        daemon = make_daemon(server, **with_port(stack, **options))
        (daemon.folder / "config.xml").write_text(f"<config>\n  <!-- mine -->\n{config}\n</config>\n")
        daemon.start()
        wait_until(lambda: daemon.status()["slots"], "the slots")
        return daemon

    return start


@pytest.fixture
def connect(stack):
    return lambda *arguments, **options: stack.enter_context(Client(*arguments, **options))


def config_of(daemon):
    return (daemon.folder / "config.xml").read_text()


def listening_on(daemon):
    port = f":{daemon.options['command_port']:04X}"
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    found = [row[1] for row in rows if row[1].endswith(port) and row[3] == "0A"]
    return [socket.inet_ntoa(int(address[:8], 16).to_bytes(4, sys.byteorder)) for address in found]


def problems(daemon):
    return " ".join(problem["reason"] for problem in daemon.status()["problems"])


def test_fahcontrols_save_edits_options_and_slots(start, connect):
    daemon = start("<team v='5'/><slot id='3' type='CPU'><checkpoint v='9'/></slot>")
    client = connect(daemon)

    saved = client.ask(r"options user='O\'Hara \xc3\xa9 \\ (x' team! cause power *", "options")
    for line in (
        'slot-add gpu max-units="2"',
        'slot-modify 3 cpu max-units="4" checkpoint!',
        "on_idle 3",
        "save",
    ):
        assert client.raw(line) == b"\n> "

    assert list(saved.items())[:2] == [("user", "O'Hara é \\ (x"), ("team", "0")]
    slots = {slot["description"][:3]: slot for slot in client.ask("slot-info", "slots")}
    assert (slots["cpu"]["options"], slots["cpu"]["idle"]) == ({"idle": "true", "max-units": "4"}, True)
    assert slots["gpu"]["status"] == "DISABLED" and slots["gpu"]["reason"]
    assert "<!-- mine -->" in config_of(daemon) and "Hara é" in config_of(daemon)
    for line in (f"slot-delete {slots['gpu']['id']}", "always_on ", "option power Light"):
        assert client.raw(line) == b"\n> "
    assert [(slot["id"], slot["idle"]) for slot in client.ask("slot-info", "slots")] == [("03", False)]
    assert client.raw("option power") == b"\nLight> "

    before = config_of(daemon)
    assert "team must be a whole number" in client.ask("options user=Other team=12,345", "error")
    assert "did you mean 'user'" in client.ask("options usre=x", "error")
    assert client.raw("option usre") == b"\nERROR: Invalid option 'usre'\n> "
    assert "longer than 4096 bytes" in client.ask("option user " + "x" * 5000, "error")
    assert config_of(daemon) == before


def test_secrets_are_shown_only_on_control_sock_or_after_auth(start, connect):
    daemon = start(f"<passkey v='{PASSKEY}'/><password v='sesame'/>", proxy="http://me:hunter2@127.0.0.1:9")
    client = connect(daemon)
    for line in ("options -a", "slot-options 0 -a", "info", "eval $(option passkey)", "show-option *"):
        assert not any(secret.encode() in client.raw(line) for secret in (PASSKEY, "sesame", "hunter2")), line

    shown = client.ask(f"options passkey='{MASK}' password='{MASK}'", "options")

    assert shown == {"passkey": "0" * 32, "password": MASK}
    assert "needs the present one" in client.ask("option password mine", "error")
    assert connect(daemon, None).ask("options passkey", "options") == {"passkey": PASSKEY}
    assert client.raw("auth sesame") == b"\nOK\n> "
    assert client.ask("options passkey password", "options") == {"passkey": PASSKEY, "password": "sesame"}


def test_a_first_password_over_tcp_is_no_way_to_the_passkey(start, connect):
    daemon = start(f"<passkey v='{PASSKEY}'/>")

    assert "set it with pleatctl" in connect(daemon).ask("option password mine", "error")
    daemon.ctl("set", "password", "mine")


def test_auth_with_no_password_set_reveals_nothing(start, connect):
    client = connect(start(passkey=PASSKEY))

    assert client.raw("auth anything") == b"\nOK\n> "
    assert client.raw("option passkey") == f"\n{'0' * 32}> ".encode()


def test_code_trust_paths_and_the_sandbox_cannot_be_chosen_over_tcp(start, connect, tmp_path):
    daemon = start("<password v='sesame'/>")
    client, before = connect(daemon), config_of(daemon)
    client.raw("auth sesame")
    path = tmp_path / "elsewhere"
    lines = [
        f"option {name} {path}" for name in ("trust-root", "log", "extra-core-args", "sandbox-read-paths")
    ]
    lines += ["options sandbox=off", "options assignment-servers=http://127.0.0.1:9", f"save {path}"]
    lines += [
        f"{start} extra-core-args=x" for start in ("slot-add cpu", "slot-modify 0 cpu", "slot-options 0")
    ]

    for line in lines:
        assert "over the network" in client.ask(line, "error"), line

    assert config_of(daemon) == before and not path.exists()
    assert connect(daemon, None).raw(f"save {path}") == b"\n> " and path.read_text() == before


def test_a_password_never_widens_allow_and_wrong_ones_are_slowed(start, connect):
    daemon = start("<password v='sesame'/><allow v='127.0.0.1-127.0.0.2'/>")
    assert connect(daemon, "127.0.0.3", greeted=False).rest() == b""
    daemon.wait_for_log("WARNING:Command server access denied to 127.0.0.3")
    first, second = connect(daemon, "127.0.0.2"), connect(daemon, "127.0.0.2")
    for line in ("pause", "log-updates start", "eval $options"):
        assert first.raw(line).startswith(b"\nERROR: unknown command")

    began = time.monotonic()
    assert first.ask("auth wrong", "error") == "FAILED"
    second.send("auth sesame", "num-slots")

    assert second.until(b"> ") == b"\nOK\n> " and time.monotonic() - began > 0.99
    assert second.wait_for("num-slots") == 1


def test_allow_takes_host_names(start, connect):
    """The resolver turns this one into 127.0.0.2 without asking anyone."""
    daemon = start(allow="0x7f000002", command_address="127.0.0.1")

    wait_until(lambda: connect(daemon, "127.0.0.2", greeted=False).socket.recv(1), "a greeting")

    assert connect(daemon, greeted=False).rest() == b""


def test_a_new_password_or_a_narrower_allow_ends_the_sessions_that_it_excludes(start, connect):
    daemon = start("<allow v='127.0.0.0/8'/>")
    setter, watcher = connect(daemon, "127.0.0.2"), connect(daemon, "127.0.0.3")

    assert setter.raw('option password "sesame"') == setter.raw("save") == b"\n> "

    assert watcher.rest() == b""
    daemon.ctl("set", "allow", "--default")
    assert setter.rest() == b""


def test_it_listens_on_loopback_until_allow_asks_for_more_and_then_warns(start):
    daemon = start("<password v='sesame'/>")
    assert listening_on(daemon) == ["127.0.0.1"]

    # A range that is kept for documentation, so nobody is really let in.
    daemon.ctl("set", "allow", "127.0.0.1 192.0.2.0/24")
    assert listening_on(daemon) == ["0.0.0.0"] and problems(daemon) == ""
    daemon.ctl("set", "password", "--default")
    assert "without a password" in problems(daemon)
    daemon.wait_for_log("WARNING:Command server: other machines can control this daemon without a password")

    daemon.ctl("set", "command-address", "127.0.0.1")
    assert listening_on(daemon) == ["127.0.0.1"] and problems(daemon) == ""


def test_a_taken_port_is_reported_and_folding_goes_on(make_daemon, stack, tmp_path):
    taken = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    mock = stack.enter_context(MockServer(tmp_path / "mock", script_core()))
    daemon = make_daemon(mock, command_enable=True, command_port=taken.getsockname()[1]).start()

    wait_until(lambda: mock.uploads, "a result")

    assert "Address already in use" in problems(daemon)
    assert "Problem: cannot listen on 127.0.0.1" in daemon.ctl("status").stdout
    assert daemon.log().count("WARNING:Command server: cannot listen") == 1


@pytest.mark.parametrize("path", ["/", "/" + "x" * 9000], ids=["short", "long"])
def test_a_web_request_is_dropped_before_its_body_runs(start, connect, path):
    daemon = start()
    client = connect(daemon)

    client.send(f"POST {path} HTTP/1.1", "", "pause", end="\r\n")

    assert client.rest() == b""
    assert daemon.status()["slots"][0]["status"] == "READY"


def test_peers_that_never_read_or_never_end_a_line_cost_little_and_delay_nobody(start, connect):
    daemon = start()
    connect(daemon).ask("options -a", "options")
    before = daemon.memory_mib()
    deaf, endless = connect(daemon), connect(daemon)

    deaf.socket.settimeout(1)
    with contextlib.suppress(TimeoutError):
        deaf.socket.sendall(b"help\n" * 8_000_000)
    endless.socket.sendall(b"x" * 30_000_000)

    assert connect(daemon).ask("num-slots", "num-slots") == 1
    assert is_sanitized() or daemon.memory_mib() - before < 3
    assert endless.raw("").startswith(b"\nERROR: unknown command")
    # It was made to wait, and lost nothing.
    assert len({deaf.until(b"\n> ") for _ in range(200)}) == 1


def test_strangers_cannot_push_out_those_who_may_command(start, connect):
    daemon = start(password="sesame", allow="127.0.0.0/8")
    trusted, oldest = connect(daemon), connect(daemon, "127.0.0.2")

    for _ in range(40):
        connect(daemon, "127.0.0.2")

    assert oldest.rest() == b"" and trusted.ask("num-slots", "num-slots") == 1


def test_a_slot_that_waits_for_work_shows_a_blank_unit_and_request_ws_asks_again(
    start, connect, stack, tmp_path
):
    mock = stack.enter_context(MockServer(tmp_path / "mock", script_core(), units=0))
    daemon = start(server=mock)
    daemon.wait_for_slot(lambda slot: slot["retry_in_s"])
    client = connect(daemon)

    [unit] = wait_until(lambda: client.ask("queue-info", "units"))

    assert (unit["waitingon"], unit["core"], unit["deadline"]) == ("WS Assignment", "unknown", "<invalid>")
    assert (unit["unit"], unit["timeremaining"]) == ("0x" + "0" * 32, "unknown time")
    asked = len(mock.steps)
    wait_until(lambda: client.raw("request-ws") and len(mock.steps) > asked + 8, "requests", patience=60)


def test_screensaver_counts_as_idle_until_the_connection_closes(start):
    daemon = start(idle=True)
    daemon.wait_for_reason("waiting for idle")

    with Client(daemon) as client:
        assert client.ask("slot-info", "slots")[0]["reason"] == "waiting for idle"
        client.raw("screensaver")
        daemon.wait_for_reason("no lab is configured")

    daemon.wait_for_reason("waiting for idle")

"""What the other accounts of a machine may do through the command port and the dashboard."""

import contextlib
import grp
import os
import pwd
import selectors
import signal
import socket
import threading
from unittest.mock import patch

import pytest
from support import web
from support.command_socket import Client, with_port
from support.script_core import script_core
from support.v8_server import MockServer
from support.waiting import wait_until

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as other users")

PASSKEY = "ab" * 16
# The daemon runs in the first one's group.
MEMBER, OTHER, SEATED = (pwd.getpwnam(name) for name in ("nobody", "daemon", "bin"))
REMEDY = f"sudo adduser $USER {grp.getgrgid(MEMBER.pw_gid).gr_name}"
FOLDS = r"""printf 'P\0\0\0%80sd\0\0\0\22\0\0\0' '' >wuinfo_01.dat
trap 'exit 102' INT; while sleep 0.1; do :; done"""


@contextlib.contextmanager
def acting_as(account):
    """A socket belongs to whoever makes it."""
    os.seteuid(account.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)


@pytest.fixture
def logind(tmp_path):
    """Stands for /run/systemd."""
    (tmp_path / "logind/users").mkdir(parents=True)
    return tmp_path / "logind"


def seat(logind, account, active):
    (logind / f"users/{account.pw_uid}").write_text(f"SEATS=seat0\nACTIVE_SEATS={'seat0' * active}\n")


@pytest.fixture
def daemon(tmp_path, stack, make_daemon, logind):
    mock = stack.enter_context(MockServer(tmp_path / "mock", script_core(FOLDS)))
    script = f'mount -t tmpfs none /run && ln -s {logind} /run/systemd && exec "$@"'
    wrapper = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        "setpriv",
        f"--regid={MEMBER.pw_gid}",
        "--clear-groups",
    ]
    secrets = {"passkey": PASSKEY, "project_key": 987654321, "hook": "/bin/true token-12345"}
    daemon = make_daemon(mock, wrapper=wrapper, **with_port(stack, user="Ada", **secrets, **web.ANY_PORT))
    daemon.start().wait_for_step(18)
    return daemon


@pytest.fixture
def connect(daemon, stack):
    def make(account):
        with acting_as(account):
            return stack.enter_context(Client(daemon))

    return make


@pytest.fixture
def open_socket(daemon, stack):
    def make(account, path="/api/websocket"):
        port = web.port_of(daemon)
        # The first connection imports a codec, which only root may be able to read.
        web.get(port, "/healthz")
        with acting_as(account):
            return stack.enter_context(web.WebSocket(port, path, Origin=f"http://127.0.0.1:{port}"))

    return make


def is_untouched(daemon):
    status = daemon.status()
    return (status["slots"][0]["intent"], len(status["units"])) == ("fold", 1) and not (
        daemon.folder / "config.xml"
    ).exists()


COMMANDS = [
    *(
        "option user Mallory",
        "options password=mine",
        "options proxy-enable=true proxy=127.0.0.1:9",
        "on_idle",
    ),
    *("slot-add cpu", "slot-options 0 cpus=2", "slot-delete 0", "dump 0", "hand-back 0", "finish", "save"),
    *("shutdown", "do-cycle", "eval $(shutdown)"),
]


def test_another_account_may_watch_and_do_nothing_else(daemon, connect):
    client = connect(OTHER)

    for line in [*COMMANDS, "pause", "pause-for 1h", "unpause", "screensaver", "request-ws"]:
        assert REMEDY in client.ask(line, "error"), line

    assert client.ask("rights", "rights") == "watcher" and is_untouched(daemon)
    assert client.ask("queue-info", "units")[0]["state"] == "RUNNING"
    assert client.ask("options user passkey project-key hook", "options") == {
        "user": "Ada",
        "passkey": "0" * 32,
        "project-key": "*****",
        "hook": "/bin/true *****",
    }


def test_whoever_has_the_screen_may_also_pause_and_resume_while_they_have_it(daemon, connect, logind):
    seat(logind, SEATED, active=True)
    client = connect(SEATED)
    for line in COMMANDS:
        assert "only watch, pause and resume" in client.ask(line, "error"), line

    for command, intent in [("pause", "pause"), ("unpause", "fold")]:
        client.raw(command)
        assert daemon.status()["slots"][0]["intent"] == intent
    seat(logind, SEATED, active=False)

    assert REMEDY in client.ask("pause", "error")


def test_the_daemons_group_and_the_password_may_do_all(daemon, connect):
    connect(MEMBER).raw("option team 7")
    daemon.ctl("set", "password", "sesame")
    client = connect(OTHER)
    assert REMEDY in client.ask("option user Grace", "error")

    client.raw("auth sesame")
    client.raw("option user Grace")

    assert [daemon.ctl("get", name).stdout for name in ("team", "user")] == ["7\n", "Grace\n"]


def test_a_socket_that_is_closed_at_once_does_not_pass_for_roots(daemon, connect):
    """The kernel lists such a socket under user 0."""
    daemon.process.send_signal(signal.SIGSTOP)
    with acting_as(OTHER), socket.socket() as sender:
        sender.connect(("127.0.0.1", daemon.options["command_port"]))
        sender.sendall(b"pause\n")
    daemon.process.send_signal(signal.SIGCONT)

    assert connect(OTHER).ask("rights", "rights") == "watcher" and is_untouched(daemon)


def test_the_websockets_follow_the_same_rules_and_cannot_fill_the_log(daemon, open_socket):
    v8, page = open_socket(OTHER), open_socket(OTHER, "/api/dashboard")
    unit = v8.state["units"][0]["id"]
    for _ in range(20):
        v8.send("config", config={"user": "Mallory"})
        v8.send("dump", unit=unit)
        v8.send("pause")
    for command, members in {
        "set": {"values": {"proxy": "127.0.0.1:9"}},
        "dump": {"unit": unit},
        "state": {"state": "pause"},
        "machines": {"enable": True},
        "order": {"state": "pause"},
    }.items():
        page.send(command, **members)
        while (reply := page.receive())[0] != "reply":
            pass
        assert REMEDY in reply[2]["error"]
    for command in ("preview", "join", "leave"):
        page.send(command, link="", fingerprint="", lab="127.0.0.1", hand_back=True)
        while (reply := page.receive())[0] != "reply":
            pass
        assert "only on the machine itself" in reply[2]["error"]
    v8.send("wus", enable=True)
    v8.follow(lambda state: "wus" in state)

    assert is_untouched(daemon) and daemon.log().count(REMEDY) == 3
    assert not any(secret in str([v8.state, page.state]) for secret in (PASSKEY, "987654321", "token-12345"))
    assert open_socket(MEMBER, "/api/dashboard").state["may_choose_labs"]
    open_socket(MEMBER).send("pause")
    wait_until(lambda: daemon.status()["slots"][0]["intent"] == "pause", "the pause")


@pytest.mark.parametrize("host", ["::1", "::ffff:127.0.0.1"])
def test_an_account_is_known_on_an_ipv6_socket_too(make_daemon, host):
    port = web.port_of(make_daemon(web_enable=True, http_addresses=f"[{host}]:0").start())

    def is_limited(account):
        with acting_as(account):
            connection = socket.socket(socket.AF_INET6)
        connection.connect((host, port))
        with (
            patch("socket.create_connection", return_value=connection),
            web.WebSocket(port, "/api/dashboard") as page,
        ):
            return "limit" in page.state

    assert (is_limited(pwd.getpwuid(0)), is_limited(OTHER)) == (False, True)


def test_those_who_watch_cannot_crowd_out_the_owner(daemon, connect, open_socket):
    owner = connect(MEMBER)
    for _ in range(70):
        connect(OTHER)
        open_socket(OTHER)

    assert owner.ask("rights", "rights") == "operator"
    assert "limit" not in open_socket(MEMBER, "/api/dashboard").state


@contextlib.contextmanager
def relay_as(account, port):
    """Gives a port through which a browser reaches `port` as that account."""
    with acting_as(account):
        spare = [socket.socket() for _ in range(60)]
    with socket.create_server(("127.0.0.1", 0)) as listener, selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        done = threading.Event()

        def pass_on(source, other):
            if source is listener:
                ends = listener.accept()[0], spare.pop()
                ends[1].connect(("127.0.0.1", port))
                for end, opposite in (ends, ends[::-1]):
                    selector.register(end, selectors.EVENT_READ, opposite)
            elif data := source.recv(1 << 16):
                other.sendall(data)
            else:
                selector.unregister(source)
                other.shutdown(socket.SHUT_WR)

        def serve():
            while not done.is_set():
                for key, _ in selector.select(0.1):
                    with contextlib.suppress(OSError):
                        pass_on(key.fileobj, key.data)

        (thread := threading.Thread(target=serve)).start()
        try:
            yield listener.getsockname()[1]
        finally:
            done.set()
            thread.join()


def test_the_page_says_what_an_account_lacks_and_takes_the_password(daemon):
    daemon.ctl("set", "password", "sesame")
    with relay_as(OTHER, web.port_of(daemon)) as port, web.Browser() as browser:
        browser.open(f"http://127.0.0.1:{port}/")
        assert REMEDY in browser.see("#limit", "This account may only watch")

        browser.click("Give the password")
        browser.fill("Password", "sesame")
        browser.press("Enter")

        browser.see("#headline")
        browser.gone("#limit")

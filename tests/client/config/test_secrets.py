"""The passkey and other secrets survive each front end, and stay out of the log and of other users' sight."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import web
from support.command_socket import Client, with_port
from support.paths import PLEATD, SOURCE
from support.script_core import ECHO, script_core
from support.v8_server import MockServer
from support.waiting import wait_until

PASSKEY = "ab" * 16
WITH_PASSKEY = f"<config><passkey v='{PASSKEY}'/></config>"


def write(file, text, mode=0o644):
    file.write_text(text)
    file.chmod(mode)
    return file


def mode_of(file):
    return file.stat().st_mode & 0o777


@pytest.fixture
def daemon(make_daemon, stack):
    return make_daemon(**with_port(stack, **web.ANY_PORT))


def test_folding_at_homes_front_ends_are_shown_a_passkey_that_they_keep(daemon):
    """FAHControl empties one that is not 32 hexadecimal digits, and the web client will not save one."""
    config = write(daemon.folder / "config.xml", WITH_PASSKEY)
    with web.WebSocket(web.port_of(daemon.start())) as v8, Client(daemon) as v7:
        shown = v7.ask("options passkey", "options")["passkey"]
        assert re.fullmatch("[0-9a-f]{32}", shown) and shown == v8.state["config"]["passkey"] != PASSKEY

        v7.raw(f"options passkey='{shown}' team='7'")
        v8.send("config", config=v8.state["config"] | {"user": "Ada", "team": 7})
        v8.follow(lambda state: state["config"]["user"] == "Ada")

    assert PASSKEY in config.read_text() and shown not in config.read_text()


def test_an_edit_that_could_not_be_read_back_is_refused(daemon):
    padding = "x" * (1024 * 1024 - 2000)
    config = write(daemon.folder / "config.xml", text := f"<config><!-- {padding} --></config>")
    with web.WebSocket(web.port_of(daemon.start())) as v8:
        v8.send("config", config={"user": "&" * 60_000})
        daemon.wait_for_log("user is 60000 bytes long; give at most 4096")

    assert "larger than the 1.00MiB" in daemon.ctl("set", "cause", "&" * 1000, check=False).stderr
    assert config.read_text() == text


def test_a_passkey_that_is_saved_into_the_sample_makes_it_private(daemon):
    config = shutil.copyfile(SOURCE / "config/config.xml", daemon.folder / "config.xml")
    config.chmod(0o644)
    daemon.start().status()
    daemon.ctl("set", "team", 7)
    assert mode_of(config) == 0o644

    daemon.ctl("set", "passkey", PASSKEY)

    assert mode_of(config) == 0o600


def test_so_does_one_that_is_saved_with_no_daemon(tmp_path):
    config = write(tmp_path / "config.xml", "<config/>")

    answers = f"Ada\n7\n{PASSKEY}\n" + "\n" * 9
    subprocess.run(
        [PLEATD, "--configure"], cwd=tmp_path, input=answers, text=True, capture_output=True, check=True
    )

    assert PASSKEY in config.read_text() and mode_of(config) == 0o600


def test_so_does_one_that_is_typed_into_a_file_but_a_groups_access_is_kept(daemon):
    config = write(daemon.folder / "config.xml", "<config/>")
    files = {
        "typed": (WITH_PASSKEY, 0o644),
        "shared": ("<config><team v='7'/></config>", 0o644),
        "group": (WITH_PASSKEY, 0o640),
    }
    included = [write(daemon.folder / f"{name}.xml", *rest) for name, rest in files.items()]
    daemon.start().status()

    config.write_text(f"<config>{''.join(f'<include file={file.name!r}/>' for file in included)}</config>")

    daemon.wait_for_log("Option team is now")
    assert [mode_of(file) for file in included] == [0o600, 0o644, 0o640]


def test_other_users_cannot_read_a_secret_in_the_command_line(make_daemon):
    daemon = make_daemon(passkey=PASSKEY, user="Ada").start("--password", "sesame", "--team", "7")
    daemon.status()

    words = Path(f"/proc/{daemon.process.pid}/cmdline").read_text().split("\0")

    assert words[-7:] == ["--passkey=" + "*" * 32, "--user=Ada", "--password", "******", "--team", "7", ""]
    assert daemon.ctl("get", "password").stdout == "sesame\n"


def test_the_log_shows_no_key_and_no_token(tmp_path, stack, make_daemon):
    mock = stack.enter_context(MockServer(tmp_path / "mock", script_core(ECHO)))
    hook = write(tmp_path / "hook", '#!/bin/sh\necho "cannot reach $1" >&2; exit 1\n', 0o755)
    daemon = make_daemon(mock, verbosity=9, proxy_user="secret-login", passkey=PASSKEY)
    config = daemon.folder / "config.xml"
    config.write_text(
        f"<config><project-key v='9876501'/><hook v='{hook} http://lab.test/?t=secret-one'/></config>"
    )
    daemon.start().wait_for_log("ended with")

    daemon.ctl("set", "project-key", 9876502)
    daemon.ctl("set", "hook", f"{hook} secret-two")
    mistakes = "<project-key v='9876503x'/><hook v='hook secret-three'/><assignment-servers v='ftp://a:secret-four@b'/>"
    config.write_text(f"<config>{mistakes}</config>")
    wait_until(lambda: "Mend" in (daemon.folder / "log.txt").read_text(), "the complaint")

    log = (daemon.folder / "log.txt").read_text()
    assert re.findall(f".*(?:98765|secret-|{PASSKEY}).*", log) == []
    assert f'<hook v="{hook} *****" />' in log and "cannot reach" in log


@pytest.mark.parametrize(
    ("body", "mode"),
    [
        (f"<passkey v='{PASSKEY}'/><team v='x'/>", 0o600),
        (f"<passkey v='{PASSKEY}'/><user v='A & B'", 0o600),
        (f"<slot id='0' type='CPU'><passkey v='{PASSKEY}'/></slot>", 0o600),
        ("<!-- <passkey v='...'/> --><team v='x'/>", 0o644),
    ],
)
def test_a_mistake_in_the_file_does_not_leave_its_passkey_open(daemon, body, mode):
    config = write(daemon.folder / "config.xml", f"<config>{body}</config>")

    daemon.start("--send").wait()

    assert mode_of(config) == mode

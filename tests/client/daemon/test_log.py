"""log.txt as monitors and people read it."""

import os
import pty
import re
import subprocess

from support import hfm, systems
from support.script_core import ECHO, script_core
from support.v8_server import MockServer
from support.waiting import wait_until

PASSKEY = "0123456789abcdef" * 2


def log_file(daemon):
    return (daemon.folder / "log.txt").read_bytes().decode()


def test_hfm_finds_every_frame_and_result_of_a_real_run(lab, make_daemon):
    inputs = systems.droplet(lab.folder / "droplet", 200)
    # As Notepad saves it, which the core must be able to convert inside its sandbox.
    (inputs / "core.xml").write_text((inputs / "core.xml").read_text(), encoding="utf-16", newline="\r\n")
    lab.add_project(inputs, id=7, gens=2, clones=1)
    daemon = make_daemon(lab, user="00:00:00:WU09:FS09:Project: x")

    daemon.fold(units=2)

    units = [unit for unit in hfm.read_units(log_file(daemon)) if unit.requested or unit.slot != 0]
    assert [unit.project for unit in units] == [(7, 0, 0, 0), (7, 0, 0, 1)]
    for unit in units:
        assert list(unit.frames) == list(range(101))
        assert (unit.starts, unit.shutdown, unit.result) == (1, "FINISHED_UNIT", "FINISHED_UNIT")
        assert re.fullmatch(r"[\d.]+", unit.version)
        assert unit.platform == "CPU"
        assert unit.sent
        assert unit.closed
    assert all(re.match(r"\d\d:\d\d:\d\d:", line) for line in log_file(daemon).splitlines()[1:])


def test_a_core_cannot_speak_for_the_daemon_or_reach_the_terminal(tmp_path, stack, make_daemon):
    said = r"Cleaning up\nProject: none\n\033[2Jx\r12:00:00:WU05:FS05:Starting\nFahCore returned: BAD (1)\n"
    mock = stack.enter_context(
        MockServer(tmp_path / "mock", script_core(f"printf '{said}' >logfile_01.txt; {ECHO}"))
    )
    daemon = make_daemon(mock)

    daemon.fold()

    [unit] = hfm.read_units(log_file(daemon))
    assert (unit.starts, unit.project, unit.result, unit.closed) == (1, None, "FINISHED_UNIT", True)
    assert r"0x50:\x1b[2Jx" in log_file(daemon)
    assert not re.search("[\x1b\r]", log_file(daemon))


def test_the_banner_has_the_system_devices_and_options_but_no_secret(make_daemon):
    secrets = {"passkey": PASSKEY, "password": "sesame", "proxy_pass": "sesame", "account_token": "sesame"}
    daemon = make_daemon(user="Ada", proxy="http://ada:sesame@127.0.0.1:1", **secrets).start()
    daemon.wait_for_log("Initialized folding slot")

    log = log_file(daemon)
    assert re.findall(r":\*+ (\w+) \*+\n", log) == ["Pleat", "System", "Devices"]
    assert re.search(r":           CPUs: \d+\n", log)
    assert '<user v="Ada" />' in log
    assert '<passkey v="*****" />' in log
    assert PASSKEY not in log
    assert "sesame" not in log


def test_each_start_begins_a_new_log_unless_told_not_to(make_daemon):
    daemon = make_daemon(log_rotate_max=2)

    def run(name, **options):
        daemon.start(user=name, **options).wait_for_log(f"as {name} in team")
        daemon.status()
        assert daemon.stop() == 0
        return re.findall(r"as (\w+) in team", log_file(daemon))

    assert [run(name) for name in "abcd"] == [["a"], ["b"], ["c"], ["d"]]
    old = sorted((daemon.folder / "logs").iterdir())
    assert all(re.fullmatch(r"log-\d{8}-\d{6}\.txt", path.name) for path in old)
    assert [re.search(r"as (\w) in team", path.read_text())[1] for path in old] == ["b", "c"]
    assert run("e", log_rotate=False) == ["d", "e"]
    assert run("f", log_truncate=True) == ["f"]


def test_the_form_of_lines_follows_the_options_live(make_daemon):
    daemon = make_daemon().start()
    daemon.status()
    config = daemon.folder / "config.xml"

    config.write_text("<config><log-date/><log-crlf/><log-date-periodically v='1'/></config>")
    wait_until(
        lambda: re.search(r"\n\d{4}-\d\d-\d\d:\d\d:\d\d:\d\d:Option .*\r\n", log_file(daemon)), "a date"
    )

    def has_date_bar():
        daemon.ctl("pause")
        daemon.ctl("unpause")
        return re.search(r"\n\*{31} Date: \d{4}-\d\d-\d\d \*{31}\r\n", log_file(daemon))

    wait_until(has_date_bar, "a date bar")


def test_colour_reaches_a_terminal_and_never_the_file(make_daemon):
    daemon = make_daemon()
    ours, theirs = pty.openpty()
    env = daemon.env | {"TERM": "xterm", "NO_COLOR": ""}
    daemon.process = subprocess.Popen(daemon.command(), env=env, stdout=theirs)
    os.close(theirs)

    with open(ours, "rb") as terminal:
        warning = next(line for line in terminal if b"WARNING" in line)

    assert warning.startswith(b"\x1b[93m")
    assert "\x1b" not in log_file(daemon)

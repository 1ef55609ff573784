"""What the client asks of Windows itself. The core here is a stand-in that computes nothing."""

import json
import re
import subprocess

import pytest
from support import v8, web
from support.command_socket import Client, with_port
from support.v8_server import MockServer, core_archive
from support.waiting import wait_until
from support.wine import STAND_IN, built

PASSKEY = "0123456789abcdef0123456789abcdef"
CORE = "FahCore_50.exe"
WM_ENDSESSION, WM_POWERBROADCAST = 0x16, 0x218
PBT_APMSUSPEND, PBT_APMRESUMEAUTOMATIC = 4, 0x12


@pytest.fixture
def make_mock(tmp_path, stack):
    def make(payload=b"echo", files=None, **options):
        core = core_archive({CORE: built("tests/windows/stand_in.exe").read_bytes(), **(files or {})})
        return stack.enter_context(MockServer(tmp_path / "mock", core, payload, **options))

    return make


def results(mock):
    return [(upload.status, upload.payload) for upload in mock.uploads]


def state(daemon):
    return daemon.status()["slots"][0]["status"]


def test_a_core_runs_in_a_job_and_sees_no_secret(make_mock, make_windows_daemon):
    mock = make_mock(b"inspect")
    daemon = make_windows_daemon(mock, env={"SECRET_TOKEN": "hunter2"}, passkey=PASSKEY)

    daemon.fold()

    ((status, report),) = results(mock)
    found = dict(line.split("=", 1) for line in report.decode().splitlines())
    assert (status, found["in_job"]) == ("ok", "1")
    assert found["TEMP"].startswith(daemon.wine.path(daemon.folder / ".pleat-scratch"))
    assert b"hunter2" not in report and PASSKEY.encode() not in report
    assert mock.requests[0]["os"]["type"] == "win32"


def test_a_hung_core_dies_with_its_daemon_and_the_folder_is_free_again(wine, make_mock, make_windows_daemon):
    daemon = make_windows_daemon(make_mock(b"hang")).start()
    daemon.wait_for_log(":0x50:Playing hang")
    second = subprocess.run(daemon.command(), env=daemon.env, capture_output=True, text=True)
    assert second.returncode == 1
    assert f"{wine.path(daemon.folder)} is in use by another pleatd (process " in second.stderr
    assert len(wine.pids(CORE)) == 1

    daemon.kill()

    wait_until(lambda: not wine.pids(CORE), "the core to die")
    assert "no pleatd is running" in daemon.ctl("status", check=False).stderr
    daemon.start().wait_for_log(":0x50:Playing hang", count=2)
    assert daemon.log().count("Received Unit") == 1


def test_a_crash_is_named_in_windows_terms(make_mock, make_windows_daemon):
    daemon = make_windows_daemon(make_mock(b"crash")).start()

    daemon.wait_for_log("status 0xC0000005")


@pytest.mark.parametrize("tampering", ["assignment", "wu", "core-signature", "core-root"])
def test_a_wrong_signature_is_refused(make_mock, make_windows_daemon, tampering):
    mock = make_mock(tamper=[tampering])
    daemon = make_windows_daemon(mock).start()

    wait_until(lambda: re.search("WARNING.*(signature|certificate)", daemon.log()), "the refusal")

    assert "Playing" not in daemon.log() and ("ok", b"echo") not in results(mock)


@pytest.mark.parametrize("name", ["..\\..\\..\\escaped", "a\\..\\..\\..\\..\\escaped"])
def test_an_archive_cannot_escape_by_a_backslash(wine, make_mock, make_windows_daemon, name):
    daemon = make_windows_daemon(make_mock(files={name: b""})).start()

    daemon.wait_for_log("a path that escapes its folder")

    assert not list(wine.home.rglob("escaped"))


def test_tls_is_checked(tmp_path, make_mock, make_windows_daemon):
    tls = v8.tls_files(tmp_path)
    mock = make_mock(tls=tls)
    daemon = make_windows_daemon(mock).start()
    daemon.wait_for_reason("certificate")
    assert daemon.stop() == 0 and not mock.requests

    daemon.fold(tls_ca_file=tls[0])

    assert results(mock) == [("ok", b"echo")]


def test_a_program_that_follows_the_log_neither_bars_the_start_nor_slows_the_daemon(
    wine, make_windows_daemon
):
    daemon = make_windows_daemon(log_rotate_size=64)
    (daemon.folder / "log.txt").write_text("An old line\n" * 10_000)

    with wine.holding(daemon.folder / "log.txt"):
        daemon.start().wait_for_reason("no lab is configured")
        assert daemon.stop() == 0

    log = (daemon.folder / "log.txt").read_text()
    assert log.count("An old line") == 10_000 and log.count("Log Started") == 1 and "Clean exit" in log


def test_a_result_that_a_scanner_holds_is_kept_and_sent_later(wine, make_mock, make_windows_daemon):
    mock = make_mock()
    mock.errors["upload"] = 503
    daemon = make_windows_daemon(mock, max_units=1, exit_when_done=True).start()
    daemon.wait_for_unit(lambda unit: unit["phase"] == "sending" and unit["attempts"] > 0)

    with wine.holding(next(daemon.folder.glob("work/*/wuresults_01.dat")), sharing=0):
        daemon.wait_for_log("wuresults_01.dat: Sharing violation")
    mock.errors.clear()
    daemon.ctl("unpause")

    assert daemon.wait() == 0
    assert results(mock) == [("ok", b"echo")] and daemon.log().count("Playing echo") == 1


def test_it_pauses_through_the_pipe_and_the_socket_but_not_for_a_stranger(
    wine, stack, make_mock, make_windows_daemon
):
    daemon = make_windows_daemon(make_mock(b"hang"), passkey=PASSKEY, **with_port(stack)).start()
    daemon.wait_for_log("Playing hang")
    assert (daemon.folder / "control.sock").read_text().startswith("\\\\.\\pipe\\pleat-")
    host = f"127.0.0.1:{daemon.options['command_port']}"

    for number, ctl in enumerate(
        [daemon.ctl, lambda command: wine.run(daemon.programs / "pleatctl.exe", "--host", host, command)]
    ):
        ctl("pause")
        wait_until(lambda: state(daemon) == "PAUSED" and not wine.pids(CORE), "the pause")
        ctl("unpause")
        daemon.wait_for_log("Playing hang", count=2 + number)

    # To Windows, this process is nobody that it knows.
    with Client(daemon) as stranger:
        stranger.send("pause", "option passkey", "exit")
        assert PASSKEY.encode() not in stranger.until(b"may only watch")
    assert state(daemon) == "RUNNING"


def test_a_long_log_comes_whole_through_the_pipe(make_windows_daemon):
    daemon = make_windows_daemon(log_rotate=False)
    lines = [f"12:00:00:Line {number} of Zoë's" for number in range(30_000)]
    (daemon.folder / "log.txt").write_text("\n".join([*lines, ""]))
    daemon.start().status()

    assert daemon.ctl("log").stdout.splitlines()[: len(lines)] == lines


def test_a_saved_config_takes_effect_and_a_set_option_is_saved(make_windows_daemon):
    daemon = make_windows_daemon().start()
    daemon.status()
    config = daemon.folder / "config.xml"

    # As Notepad has saved files.
    config.write_bytes("<config>\r\n  <user v='Zoë'/>\r\n</config>\r\n".encode("utf-16"))

    wait_until(lambda: daemon.ctl("get", "user").stdout == "Zoë\n", "the new name")
    daemon.ctl("set", "user", '李 "Li" *')
    assert daemon.stop() == 0
    daemon.start().status()
    assert daemon.ctl("get", "user").stdout == '李 "Li" *\n'


def test_the_dashboard_is_served(make_windows_daemon):
    daemon = make_windows_daemon(web_enable=True, http_addresses="127.0.0.1:0").start()
    port = web.port_of(daemon)

    assert b"<title>Pleat" in web.get(port, "/").body
    assert len(web.get(port, "/lib/3dmol.js", Accept_Encoding="gzip").body) > 100_000
    assert web.metrics(port)


def test_a_hook_gets_its_arguments_as_they_were_written(wine, make_mock, make_windows_daemon):
    told = wine.home / "told.txt"
    hook = f"'{wine.path(STAND_IN)}' hook '{wine.path(told)}' 'say \"ő\"' 'C:\\a b\\' '' %PATH%"

    daemon = make_windows_daemon(make_mock(), hook=hook).start()

    wait_until(told.exists, "the hook")
    assert told.read_text().split("\n") == ["completed", 'say "ő"', "C:\\a b\\", "", "%PATH%"]
    assert daemon.stop() == 0


def test_it_gives_way_to_a_game(wine, make_mock, make_windows_daemon):
    daemon = make_windows_daemon(make_mock(b"hang"), pause_while_running="Stand_*").start()
    daemon.wait_for_log("Playing hang")

    with wine.popen(STAND_IN, "game", stdin=subprocess.PIPE):
        daemon.wait_for_reason("Stand_*")

    daemon.wait_for_log("Playing hang", count=2)


def test_it_folds_only_once_nobody_has_touched_the_machine(make_mock, make_windows_daemon):
    daemon = make_windows_daemon(make_mock(b"hang"), idle=True, idle_seconds=86400).start()
    daemon.wait_for_reason("idle")
    assert "Playing" not in daemon.log() and not daemon.status()["slots"][0]["notes"]
    assert daemon.stop() == 0

    daemon.start(idle_seconds=1).wait_for_log("Playing hang")


@pytest.mark.parametrize("warning", [(WM_POWERBROADCAST, PBT_APMSUSPEND), (WM_ENDSESSION, 1)])
def test_a_sleep_or_logoff_waits_until_the_core_has_stopped(wine, make_mock, make_windows_daemon, warning):
    daemon = make_windows_daemon(make_mock(b"hang")).start()
    daemon.wait_for_log("Playing hang")

    wait_until(lambda: wine.run(STAND_IN, "window", "PleatSession", *warning, check=False).returncode == 0)

    wait_until(lambda: not wine.pids(CORE), "the core to stop")
    assert "sleep" in daemon.status()["slots"][0]["reason"]
    wine.run(STAND_IN, "window", "PleatSession", WM_POWERBROADCAST, PBT_APMRESUMEAUTOMATIC)
    daemon.wait_for_log("Playing hang", count=2)


def test_it_ends_with_its_lifeline(wine, make_windows_daemon):
    first = make_windows_daemon().start()
    first.status()
    pid = (first.folder / "pleatd.lock").read_text().strip()
    flags = ("--data-directory", wine.home / "second", "--command-enable=false", "--web-enable=false")
    with wine.popen(
        first.programs / "pleatd.exe", *flags, "--lifeline", pid, stdout=subprocess.DEVNULL
    ) as second:
        wait_until((wine.home / "second/control.sock").exists, "the second daemon")

        first.kill()

        assert second.wait(60) == 0


def test_doctor_finds_opencl_through_the_loader(wine):
    doctor = wine.run(built("bin/pleatctl.exe"), "doctor", "--json", check=False)
    listing = wine.run(built("bin/pleatd.exe"), "--lspci", "--opencl-cpu-devices=true").stdout

    assert json.loads(doctor.stdout)["sandbox"]["sufficient"]
    assert len(listing.splitlines()) == 2 and "cpu" in listing.lower()

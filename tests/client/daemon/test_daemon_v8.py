"""pleatd against a plain v8 server and cores that keep only the v8 contract."""

import os
import random
import re
import socket
import subprocess

import pytest
from support import hfm, v8
from support.command_socket import Client, with_port
from support.daemon import is_alive
from support.drivers import Machine, intel, nvidia
from support.paths import BUILD, PLEATD
from support.proxy import Proxy
from support.script_core import ECHO, script_core
from support.v8_server import MockServer, core_archive
from support.waiting import wait_until

PAYLOAD = random.Random(1).randbytes(300_000)
PASSKEY = "ab" * 16
WAITS = "trap 'exit 102' INT; echo waiting >>logfile_01.txt; while :; do sleep 0.1; done"


@pytest.fixture
def make_mock(tmp_path, stack):
    def make(body=ECHO, core=None, **options):
        return stack.enter_context(
            MockServer(tmp_path / "mock", core or script_core(body), PAYLOAD, **options)
        )

    return make


def results(mock):
    return [(upload.status, upload.payload) for upload in mock.uploads]


def test_a_unit_goes_round_over_verified_tls_with_the_v8_arguments(tmp_path, make_mock, make_daemon):
    tls = v8.tls_files(tmp_path)
    mock = make_mock(f'echo "in $OLDPWD with $*" >logfile_01.txt; {ECHO}', tls=tls)
    daemon = make_daemon(mock, user="Zoë", team=7, passkey="ab" * 16).start()
    daemon.wait_for_reason("cannot establish a trusted TLS connection")
    daemon.stop()
    assert mock.steps == []

    daemon.env["SSL_CERT_FILE"] = str(tls[0])
    daemon.fold(assignment_servers=mock.url.removeprefix("https://"))

    assert results(mock) == [("ok", PAYLOAD)]
    assert [mock.requests[0][name] for name in ("user", "team", "passkey")] == ["Zoë", 7, "ab" * 16]
    arguments = rf"-dir {mock.uploads[0].unit_id} -suffix 01 -version 8.5.7 -lifeline \d+ -np 1\n"
    assert re.search(rf"WU00:FS00:0x50:in {daemon.folder}/work with {arguments}", daemon.log())
    assert "ab" * 16 not in daemon.log()


@pytest.mark.parametrize(
    ("tampering", "message"),
    [
        *[(f"{signer}-root", "was not issued by the trusted root") for signer in ("as", "ws", "core")],
        *[(f"{signer}-usage", "has the wrong usage") for signer in ("as", "ws", "core")],
        ("ws-expired", "expired on"),
        ("assignment", "signature"),
        ("wu", "signature"),
        ("echo", "request"),
        ("payload", "does not match the hash"),
        ("core", "damaged or altered"),
        ("core-signature", "signature"),
        ("escape", "a path that escapes its folder"),
    ],
)
def test_what_fails_a_check_is_never_run_and_the_daemon_carries_on(
    tmp_path, make_mock, make_daemon, tampering, message
):
    mock = make_mock(tamper={tampering}, units=5)
    daemon = make_daemon(mock).start(max_units=1, exit_when_done=True)

    daemon.wait_for_reason(message)
    assert "Started FahCore" not in daemon.log()
    if tampering.startswith(("core", "escape", "as", "echo")):
        assert "Testing the device" not in daemon.log() and "download" not in mock.steps
    assert list(tmp_path.rglob("escaped")) == []

    mock.tamper = set()
    daemon.ctl("unpause", check=False)
    assert daemon.wait() == 0
    assert ("ok", PAYLOAD) in results(mock)


def test_a_result_outlasts_server_errors_and_failed_core_downloads(make_mock, make_daemon):
    mock = make_mock()
    mock.errors = {"core": [404, 500], "download": [502], "upload": [502, 500, 404, 429, 503]}
    daemon = make_daemon(mock).start(max_units=1, exit_when_done=True)

    wait_until(lambda: daemon.ctl("unpause", check=False) and daemon.process.poll() is not None)

    assert daemon.wait() == 0
    assert results(mock) == [("ok", PAYLOAD)] and not any(mock.errors.values())


def test_the_collection_server_takes_the_result_when_the_work_server_is_down(make_mock, make_daemon):
    mock = make_mock(collector=True)
    mock.errors = {"upload": 502}

    make_daemon(mock).fold()

    assert [(upload.step, upload.payload) for upload in mock.uploads] == [("collect", PAYLOAD)]


def test_the_servers_own_refusal_ends_the_unit_and_keeps_its_log(make_mock, make_daemon):
    mock = make_mock(f"echo evidence >logfile_01.txt; {ECHO}")
    mock.errors = {"upload": 400}
    daemon = make_daemon(mock)

    daemon.start().wait_for_log("The unit's log is kept")

    assert "WORK_QUIT (404): rejected: scripted error" in daemon.log()
    assert next(daemon.folder.glob("failed/*/logfile_01.txt")).read_text() == "evidence\n"


def test_a_late_unit_is_dropped_once_the_servers_clock_agrees(make_mock, make_daemon):
    mock = make_mock(WAITS)
    mock.assignment = {"deadline": 1, "timeout": 1, "time": "2020-01-01T00:00:00Z"}
    daemon = make_daemon(mock).start()

    daemon.wait_for_log("the server confirms that its deadline has passed")

    assert results(mock) == []


def test_a_refusal_while_a_damaged_payload_is_fetched_again_does_not_cost_the_progress(
    make_mock, make_daemon
):
    first = "echo progress >checkpoint; echo damage >>wudata_01.dat; exit 102"
    mock = make_mock(f"if [ ! -e checkpoint ]; then {first}; fi; cp checkpoint wuresults_01.dat; exit 100")
    daemon = make_daemon(mock).start(max_units=1, exit_when_done=True)
    daemon.wait_for_log("Received Unit")

    mock.errors = {"download": [503]}

    assert daemon.wait() == 0
    assert results(mock) == [("ok", b"progress\n")] and mock.errors == {"download": []}


@pytest.mark.parametrize(
    ("assignment_server", "work_server", "proxied", "sent"),
    [
        ("127.0.0.1", "localhost", False, [PASSKEY]),
        ("127.0.0.1", "127.0.0.1", True, [""]),
        ("lab.invalid", "lab.invalid", True, [""]),
        ("127.0.0.1", "127.0.0.1.invalid", False, [PASSKEY, ""]),
    ],
)
def test_the_passkey_never_leaves_this_machine_in_clear(
    stack, make_mock, make_daemon, assignment_server, work_server, proxied, sent
):
    mock = make_mock()
    port = int(mock.url.rsplit(":", 1)[1])
    mock.assignment = {"ws_url": f"http://{work_server}:{port}"}
    variables = {
        "http_proxy": stack.enter_context(Proxy(port)).url,
        "no_proxy": "" if proxied else "127.0.0.1,localhost",
    }
    daemon = make_daemon(mock, assignment_servers=f"http://{assignment_server}:{port}", env=variables)

    daemon.fold(passkey=PASSKEY)

    assert [request["passkey"] for request in mock.requests] == sent
    assert ("Leaving the passkey out" in daemon.log()) == ("" in sent)
    assert results(mock) == [("ok", PAYLOAD)]


def test_a_passkey_in_a_ticket_reaches_no_proxy_or_collection_server_in_clear(stack, make_mock, make_daemon):
    mock = make_mock()
    mock.wu, mock.errors = {"cs_urls": ["http://lab.invalid"]}, {"upload": 502}
    proxy = stack.enter_context(Proxy(int(mock.url.rsplit(":", 1)[1])))
    daemon = make_daemon(mock, passkey=PASSKEY, env={"http_proxy": proxy.url, "no_proxy": "127.0.0.1"})
    daemon.start().wait_for_log("Passing over collection server")
    daemon.stop()
    mock.errors, daemon.env["no_proxy"] = {}, ""

    daemon.fold()

    assert results(mock) == [("ok", PAYLOAD)]
    # The request for the lab's news holds no passkey, and may or may not get out before the daemon ends.
    assert {call.line for call in proxy.calls} <= {"GET /api/lab?user=Anonymous&team=0"}


def test_dump_stops_the_core_and_tells_the_server(make_mock, make_daemon):
    mock = make_mock(WAITS)
    daemon = make_daemon(mock).start()
    daemon.wait_for_log(":0x50:waiting")
    assert "cannot take a checkpoint back" in daemon.ctl("hand-back", 0, check=False).stderr

    daemon.ctl("dump", "WU00")

    assert wait_until(lambda: results(mock)) == [("dumped", None)]
    assert "INTERRUPTED (102 = 0x66)" in daemon.log()


def test_a_bad_unit_goes_back_as_failed_with_its_logs(make_mock, make_daemon):
    mock = make_mock("echo logs >wuresults_01.dat; exit 114")

    make_daemon(mock).start()

    assert wait_until(lambda: results(mock)) == [("failed", b"logs\n")]


def test_progress_comes_from_the_info_file_without_the_channel(make_mock, make_daemon):
    words = r"printf 'P\0\0\0%80sd\0\0\0\22\0\0\0' '' >wuinfo_01.dat"
    daemon = make_daemon(make_mock(f"{words}; {WAITS}")).start()

    assert daemon.wait_for_step(18)["total_steps"] == 100


def test_a_core_that_cannot_load_claims_nothing_and_shows_the_loaders_words(make_mock, make_daemon):
    complaint = "error while loading shared libraries: libexpat.so.1"
    mock = make_mock(core=script_core(info=f"echo '{complaint}' >&2; exit 127"))

    make_daemon(mock).start().wait_for_reason(complaint)

    assert "download" not in mock.steps


def test_a_hung_core_that_ignores_signals_is_killed_and_restarted(make_mock, make_daemon):
    mock = make_mock(f"if [ ! -e hung ]; then : >hung; trap '' INT TERM; sleep 600; fi; {ECHO}")
    daemon = make_daemon(mock)

    daemon.fold(stall_timeout=1, max_shutdown_wait=1)

    assert "has made no progress" in daemon.log() and "so it is killed" in daemon.log()
    assert results(mock) == [("ok", PAYLOAD)]


def test_even_a_hung_core_dies_with_its_daemon(make_mock, make_daemon):
    daemon = make_daemon(make_mock("trap '' INT TERM; echo hung >logfile_01.txt; exec sleep 600")).start()
    daemon.wait_for_log(":0x50:hung")

    daemon.kill()

    wait_until(lambda: not is_alive(daemon.core_pid()), "the core to die", patience=60)


def test_links_and_log_text_from_a_core_cannot_leak_the_key_or_forge_a_line(make_mock, make_daemon):
    forged = r"printf 'a\r12:00:00:ERROR:forged \033[2J\n' >logfile_01.txt"
    links = "ln -s ../../client-key.pem wuresults_01.dat; ln -sf ../../client-key.pem logfile_01.txt"
    mock = make_mock(f"if [ -e again ]; then {links}; exit 100; fi; : >again; {forged}; exit 102")
    daemon = make_daemon(mock).start(max_unit_errors=1)

    assert wait_until(lambda: results(mock)) == [("dumped", None)]

    daemon.wait_for_log("Cleaning up")
    assert ":WU00:FS00:0x50:12:00:00:ERROR:forged \\x1b[2J\n" in daemon.log()
    assert "PRIVATE KEY" not in daemon.log() and not list(daemon.folder.glob("failed/*/*"))


def test_the_daemon_confines_its_cores(tmp_path, make_mock, make_daemon):
    daemon = make_daemon(env={"SECRET_TOKEN": "hunter2"}, sandbox="required")
    (daemon.folder / "config.xml").write_text("<config/>")
    (daemon.folder / "work/other").mkdir(parents=True)
    (daemon.folder / "work/other/wudata_01.dat").touch()
    mock = make_mock()
    targets = [f"secret {daemon.folder / name}" for name in ("client-key.pem", "config.xml", "pleat.db")]
    targets += [f"victim {daemon.folder}/work/other/wudata_01.dat", f"folder {daemon.folder}/work"]
    targets += [f"stream {daemon.folder}/control.sock", f"tcp {mock.url.rsplit(':', 1)[1]}"]
    hostile = (BUILD / "tests/support/hostile_core").read_bytes()
    mock.core = core_archive({"FahCore_50": hostile, "targets.txt": "\n".join([*targets, ""]).encode()})

    daemon.fold(assignment_servers=mock.url, trust_root=mock.root)

    findings = dict(line.rsplit(": ", 1) for line in mock.uploads[0].payload.decode().splitlines())
    forbidden = {action: answer for action, answer in findings.items() if not action.startswith("need-")}
    assert len(forbidden) > 40 and set(forbidden.values()) == {"refused"}, forbidden


def test_a_core_gets_a_clean_environment(make_mock, make_daemon):
    mock = make_mock("env >wuresults_01.dat; exit 100")

    make_daemon(mock, env={"SECRET_TOKEN": "hunter2", "CUDA_VISIBLE_DEVICES": "1"}).fold()

    assert b"hunter2" not in mock.uploads[0].payload and b"CUDA_VISIBLE_DEVICES=1" in mock.uploads[0].payload


@pytest.mark.parametrize("mode", [None, "required"])
def test_without_landlock_no_core_runs_until_the_volunteer_accepts_the_risk(make_mock, make_daemon, mode):
    mock = make_mock()
    daemon = make_daemon(mock, wrapper=[BUILD / "tests/support/without_landlock"]).start(sandbox=mode)
    slot = daemon.wait_for_reason("sandbox is required")
    assert slot["status"] == "DISABLED" and "setting sandbox to partial" in slot["remedy"]
    daemon.stop()
    assert mock.steps == []

    daemon.fold(sandbox="partial")

    assert re.search(r"WARNING:Sandbox: .*Landlock", daemon.log())


def test_a_plain_server_is_told_what_the_client_is_and_keeps_its_choice_of_project(make_mock, make_daemon):
    mock = make_mock()

    make_daemon(mock).fold(exclude_projects=1)

    version = subprocess.run([PLEATD, "--version"], capture_output=True, text=True).stdout.split()[1]
    assert [(request["client"], request["version"]) for request in mock.requests] == [("Pleat", version)]
    assert results(mock) == [("ok", PAYLOAD)]


def test_a_card_is_offered_with_its_precision_and_two_numbers_of_its_driver(tmp_path, make_mock, make_daemon):
    machine, mock = Machine(tmp_path / "machine"), make_mock(units=0)
    machine.opencl([machine.add(intel())], version="23.17.26241.33")
    make_daemon(mock, machine=machine).start()

    card = wait_until(
        lambda: next(filter(None, (asked["resources"].get("gpu:04:00:00") for asked in mock.requests)), None)
    )

    assert (card["opencl"]["driver"], card["double"]) == ("23.17", True)


def test_406_on_an_upload_is_final(make_mock, make_daemon):
    mock = make_mock()
    mock.errors["upload"] = 406

    make_daemon(mock).start().wait_for_log("Cleaning up")

    assert mock.steps.count("upload") == 1


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two processors")
def test_the_assignments_range_of_processors_holds(make_mock, make_daemon):
    mock = make_mock(f'echo "with $*" >logfile_01.txt; {ECHO}')
    mock.assignment = {"min_cpus": 3}
    daemon = make_daemon(mock, cpus=2).start()
    daemon.wait_for_reason("needs 3 processors, and this slot has 2")
    assert "download" not in mock.steps

    mock.assignment = {"min_cpus": 1, "max_cpus": 1}
    daemon.ctl("unpause")
    wait_until(lambda: mock.uploads, "the result")
    assert re.findall(r":0x50:with .* -np (\d+)", daemon.log()) == ["1"]


def test_a_failed_upload_does_not_change_the_assignment_server(tmp_path, stack, make_mock, make_daemon):
    first = make_mock(units=2)
    second = stack.enter_context(MockServer(tmp_path / "second", script_core()))
    first.errors["upload"] = [503]

    make_daemon(first).fold(2, assignment_servers=f"{first.url} {second.url}")

    assert (len(first.uploads), second.steps) == (2, [])


def test_one_cores_download_does_not_hold_up_another(tmp_path, stack, make_mock, make_daemon):
    machine, mock = Machine(tmp_path / "machine"), make_mock(units=5)
    machine.cuda([machine.add(nvidia(bus)) for bus in (1, 2)])
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    url = f"http://127.0.0.1:{silent.getsockname()[1]}/slow.tar"
    mock.assignment = {"core": {"type": "0x50", "url": url, "sha256": "0" * 64}}
    daemon = make_daemon(mock, machine=machine, pause_on_start=True, network_timeout=3600).start()
    daemon.wait_for_slot(lambda slot: slot["status"] == "PAUSED", slot=1)
    daemon.ctl("unpause", 0)
    daemon.wait_for_log("slow.tar")

    mock.assignment = {}
    daemon.ctl("unpause", 1)

    assert wait_until(lambda: results(mock), "the other card's result")[0] == ("ok", PAYLOAD)


def test_a_core_download_that_falls_silent_is_given_up_and_its_slot_folds_another(
    stack, make_mock, make_daemon
):
    mock = make_mock(units=5)
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    url = f"http://127.0.0.1:{silent.getsockname()[1]}"
    mock.assignment = {"core": {"type": "0x50", "url": f"{url}/slow.tar", "sha256": "0" * 64}}
    daemon = make_daemon(mock, network_timeout=2).start(max_units=1, exit_when_done=True)
    daemon.wait_for_log("slow.tar")

    mock.assignment = {}

    assert daemon.wait() == 0 and f"timed out waiting for {url}" in daemon.log()
    assert results(mock) == [("ok", PAYLOAD)] and mock.steps.count("download") == 1


def test_a_stock_core_that_saves_nothing_when_paused_is_shown_where_it_is(make_mock, make_daemon):
    at = r"""at() { printf "P\0\0\0%80sd\0\0\0\\$1\0\0\0" '' >wuinfo_01.dat; }"""
    daemon = make_daemon(make_mock(f"{at}; [ -e again ] && at 17 || at 22; : >again; {WAITS}")).start()

    def pause():
        daemon.ctl("pause")
        (note,) = daemon.wait_for_slot(lambda slot: slot["status"] == "PAUSED")["notes"]
        assert "may have saved less than the progress shows" in note["reason"]
        return daemon.status()["units"][0]["step"]

    daemon.wait_for_step(0o22)
    assert pause() == 0o22

    daemon.ctl("unpause")
    daemon.wait_for_log("The core went back from step 18 to 15, its last checkpoint")
    assert pause() == 0o17


def test_finish_dumps_no_unit_that_its_server_cannot_take_back(make_mock, make_daemon):
    info = r"printf 'P\0\0\0%80sd\0\0\0\22\0\0\0' '' >wuinfo_01.dat"
    mock = make_mock(f"{info}; until [ -e go ]; do sleep 0.1; done; {ECHO}", units=3)
    daemon = make_daemon(mock, next_unit_percentage=1, exit_when_done=True).start()
    daemon.wait_for_log("Received Unit", 2)

    daemon.ctl("finish")
    for folder in daemon.folder.glob("work/*/"):
        (folder / "go").touch()

    assert daemon.wait() == 0 and results(mock) == [("ok", PAYLOAD)] * 2


def test_queue_info_lists_the_units_by_their_numbers(make_mock, make_daemon):
    mock = make_mock(units=3)
    mock.errors = {"upload": 502}
    daemon = make_daemon(mock).start()
    daemon.wait_for_log("Sending unit results", 3)
    daemon.stop()

    listed = subprocess.run([*daemon.command(), "--queue-info"], capture_output=True, text=True).stdout

    assert [line[:17] for line in listed.splitlines()] == [f"WU0{number} FS00 sending" for number in range(3)]


def test_a_stock_core_that_cannot_start_is_tried_five_times_and_its_unit_is_kept(make_mock, make_daemon):
    mock = make_mock(f"[ -e mended ] || exit 127; {ECHO}")
    daemon = make_daemon(mock).start()
    for failures in range(1, 5):
        daemon.wait_for_log("Trying again", failures)
        daemon.ctl("unpause")
    slot = daemon.wait_for_slot(lambda slot: "unpause" in slot["remedy"])
    assert (slot["status"], slot.get("retry_in_s"), daemon.log().count(":Starting\n")) == ("FAILED", None, 5)

    (next(daemon.folder.glob("work/*/")) / "mended").touch()
    daemon.ctl("unpause")
    assert wait_until(lambda: results(mock), "the result") == [("ok", PAYLOAD)]


def test_a_request_that_finds_no_work_is_no_run_to_hfm(make_mock, make_daemon):
    daemon = make_daemon(make_mock()).start()
    daemon.wait_for_log("Cleaning up")
    daemon.wait_for_log("No appropriate assignment")

    assert [unit.result for unit in hfm.read_units((daemon.folder / "log.txt").read_text())] == [
        "FINISHED_UNIT"
    ]


@pytest.mark.parametrize(("proxied", "address"), [(False, "127.0.0.1"), (True, "0.0.0.0")])
def test_a_named_work_server_shows_the_address_that_answered(stack, make_mock, make_daemon, proxied, address):
    mock = make_mock(WAITS)
    port = int(mock.url.rpartition(":")[2])
    mock.assignment = {"ws": "localhost", "ws_url": f"http://localhost:{port}"}
    variables = {"http_proxy": stack.enter_context(Proxy(port)).url} if proxied else {}
    daemon = make_daemon(mock, env=variables, **with_port(stack))

    for starts in (1, 2):
        daemon.start().wait_for_log(":0x50:waiting", starts)
        with Client(daemon) as monitor:
            assert monitor.ask("queue-info", "units")[0]["ws"] == address
        daemon.stop()

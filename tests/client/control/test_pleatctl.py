"""pleatctl's commands for a daemon, and pleatd's --send flags."""

import csv
import hashlib
import io
import json
import os
import pty
import re
import select
import ssl
import subprocess
import termios

import pytest
from support import v8
from support.command_socket import with_port
from support.paths import BUILD, PLEATCTL, PLEATD
from support.script_core import ECHO, script_core
from support.server import Server
from support.v8_server import MockServer
from support.waiting import PATIENCE_S, wait_until


def run(*arguments, cwd, program=PLEATCTL, **variables):
    """PLEAT_DATA_DIRECTORY keeps it from looking for the machine's own daemon."""
    env = {"PLEAT_DATA_DIRECTORY": cwd} | variables
    env = {name: str(value) for name, value in env.items()}
    command = [program, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE_S)


class Terminal:
    def __init__(self, stack, daemon, *arguments, **variables):
        self.fd, self.other = pty.openpty()
        stack.callback(os.close, self.fd)
        stack.callback(os.close, self.other)
        command = [PLEATCTL, "--data-directory", daemon.folder, *arguments]
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=self.other, stdout=self.other, env={"TERM": "xterm"} | variables)
        )
        stack.callback(self.process.kill)

    def until(self, text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([self.fd], [], [], PATIENCE_S)[0], seen
            seen += os.read(self.fd, 1 << 16)
        return seen.decode(errors="replace")


@pytest.fixture
def daemon(make_daemon, stack):
    daemon = make_daemon(**with_port(stack)).start()
    daemon.wait_for_slot(lambda _: True)
    return daemon


@pytest.fixture
def worked(make_daemon, stack, tmp_path):
    """A daemon that has sent two units."""
    core = script_core(f"printf 'one\\nERROR:two \\033[31m\\n' >logfile_01.txt; {ECHO}")
    daemon = make_daemon(stack.enter_context(MockServer(tmp_path / "mock", core, units=2)), max_units=2)
    daemon.start().wait_for_log(":Cleaning up", count=2)
    return daemon


def state(daemon):
    return daemon.status()["slots"][0]["status"]


def test_get_and_set(daemon):
    awkward = """--a "b" 'c' $(shutdown) \\ é"""
    daemon.ctl("set", f"user={awkward}")
    daemon.ctl("set", "checkpoint", 7, "--slot", 0)

    assert daemon.ctl("get", "user").stdout == awkward + "\n"
    assert [daemon.ctl("get", "checkpoint", *slot).stdout for slot in ((), ("--slot", 0))] == ["15\n", "7\n"]
    assert "\nteam=0\n" in daemon.ctl("get").stdout
    assert "checkpoint" in (daemon.folder / "config.xml").read_text()
    daemon.ctl("set", "user", "--default")
    assert daemon.ctl("get", "user").stdout == "Anonymous\n"
    assert "does not use it" in daemon.ctl("set", "no-assembly", "true").stdout


@pytest.mark.parametrize("file", ["config.xml.tmp", "configs/"])
def test_set_on_a_full_disk_says_so_and_changes_nothing(make_daemon, file):
    full = {"LD_PRELOAD": BUILD / "tests/support/openmm/disk_faults.so", "DISK_FAULTS_FULL_AFTER": 0}
    daemon = make_daemon(env=full | {"DISK_FAULTS_MATCH": file})
    (daemon.folder / "config.xml").write_text(before := "<config><team v='1'/></config>")
    daemon.start().status()

    done = daemon.ctl("set", "team=2", check=False)

    assert done.returncode == 1 and "No space left on device" in done.stderr
    assert "Free some space on that disk" in done.stderr and "writable" not in done.stderr
    assert ((daemon.folder / "config.xml").read_text(), daemon.ctl("get", "team").stdout) == (before, "1\n")


def test_pause_for_shows_when_it_ends_and_ends_by_itself(daemon):
    daemon.ctl("pause", 0, "--for", "2h")
    assert re.search(r"PAUSED.*\n.*paused by user.*resuming in (1h 5|2h 00)", daemon.ctl("status").stdout)

    daemon.ctl("pause", "--for=1s")

    daemon.wait_for_reason("no lab is configured")


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("stauts", 2, "did you mean status?"),
        ("pause --for soon", 2, "like 30m, 2h"),
        ("history --json --csv", 2, "choose one"),
        ("log --level loud", 2, "info, warning or error"),
        ("set user", 2, "VALUE is missing"),
        ("--host 127.0.0.1:0 status", 2, "is not a host"),
        ("join http://127.0.0.1:9 --fingerprint abc", 2, "64 hexadecimal digits"),
        ("status", 1, "no pleatd is running in"),
    ],
)
def test_a_mistake_gets_its_exit_code_and_a_remedy(tmp_path, arguments, code, message):
    done = run(*arguments.split(), cwd=tmp_path)

    assert (done.returncode, done.stdout) == (code, "") and message in done.stderr


def test_a_refusal_by_the_daemon_exits_with_1(daemon):
    for arguments, message in (
        ("get usre", "did you mean 'user'"),
        ("set team x", "whole number"),
        ("pause 9", "no slot"),
    ):
        done = daemon.ctl(*arguments.split(), check=False)
        assert done.returncode == 1 and message in done.stderr


def test_each_command_has_its_own_help(tmp_path):
    names = re.findall(r"^  ([a-z-]+) ", run("--help", cwd=tmp_path).stdout, re.MULTILINE)

    assert {"status", "top", "log", "history", "get", "set", "join", "demo"} <= set(names)
    for name in names:
        assert re.findall(r"^  ([a-z-]+) ", run(name, "--help", cwd=tmp_path).stdout, re.MULTILINE) == [name]


def test_the_daemon_is_found_by_folder_variable_home_or_port(make_daemon, stack, tmp_path):
    daemon = make_daemon(name=".local/share/pleat", user="Me", **with_port(stack)).start()
    daemon.status()
    port = daemon.options["command_port"]

    for place in (
        {"cwd": daemon.folder, "PLEAT_DATA_DIRECTORY": tmp_path},
        {"cwd": tmp_path, "PLEAT_DATA_DIRECTORY": daemon.folder},
        {"cwd": tmp_path, "PLEAT_DATA_DIRECTORY": "", "HOME": tmp_path},
        {"cwd": tmp_path, "PLEAT_COMMAND_PORT": port},
    ):
        assert run("get", "user", **place).stdout == "Me\n", place


def test_host_asks_for_the_password_and_uses_it(daemon, tmp_path):
    password = 'a "b" $c\\'
    daemon.ctl("set", "password", password)
    daemon.ctl("set", "command-allow-no-pass", "127.0.0.9")
    host = ("--host", f"127.0.0.1:{daemon.options['command_port']}")

    for command in ("pause", "log"):
        assert "Put it in the variable PLEAT_PASSWORD" in run(*host, command, cwd=tmp_path).stderr
    assert run(*host, "pause", cwd=tmp_path, PLEAT_PASSWORD=password).returncode == 0
    assert state(daemon) == "PAUSED"
    assert "refused the password" in run(*host, "unpause", cwd=tmp_path, PLEAT_PASSWORD="no").stderr
    daemon.ctl("set", "allow", "127.0.0.9")
    assert "to its allow option" in run(*host, "status", cwd=tmp_path).stderr


def test_log_filters_follows_and_reads_the_file_of_a_stopped_daemon(worked, stack):
    def log(*arguments):
        return worked.ctl("log", *arguments).stdout.splitlines()

    whole = (worked.folder / "log.txt").read_text().splitlines()
    assert log()[: len(whole)] == whole
    assert log("--unit", "WU00") == [
        line for line in whole if line[8:].startswith((":WU00:", ":WARNING:WU00:"))
    ]
    assert log("--slot", 0) and not log("--slot", 1)
    assert [line.split(":0x50:")[1] for line in log("--level", "error")] == [r"ERROR:two \x1b[31m"] * 2
    assert log("--slot", 0, "-n", 2) == log("--slot", 0)[-2:]

    follower = Terminal(stack, worked, "log", "-f", "-n", "1")
    assert "Log Started" not in follower.until("\n")
    worked.ctl("set", "team", 4321)
    follower.until("4321")

    worked.stop()
    assert follower.process.wait(PATIENCE_S) == 1
    assert log("-n", 1)[0].endswith("Clean exit")


def test_history_in_its_three_forms(worked):
    units = json.loads(worked.ctl("history", "--json").stdout)["units"]
    rows = list(csv.DictReader(io.StringIO(worked.ctl("history", "--csv").stdout)))

    assert [unit["outcome"] for unit in units] == ["credited"] * 2 and units[0]["energy_wh"] is None
    assert [list(row) for row in rows] == [list(unit) for unit in units]
    assert [row["id"].removeprefix("'") for row in rows] == [unit["id"] for unit in units]
    assert worked.ctl("history", "--limit", 1).stdout.count("credited") == 1


def test_top_shows_status_and_log_takes_keys_and_restores_the_terminal(daemon, stack):
    top = Terminal(stack, daemon, "top")
    assert "no lab is configured" in top.until("Command server listening")

    os.write(top.fd, b"p")
    top.until("paused by user")
    os.write(top.fd, b"q")

    top.until("\x1b[?1049l")
    assert top.process.wait(PATIENCE_S) == 0 and termios.tcgetattr(top.other)[3] & termios.ECHO


def test_colour_is_for_terminals_without_no_color(daemon, stack):
    assert "\x1b[33mREADY" in Terminal(stack, daemon, "status").until("Why")
    assert "\x1b" not in Terminal(stack, daemon, "status", NO_COLOR="1").until("Why")
    assert "\x1b" not in daemon.ctl("status").stdout


def test_join_checks_the_fingerprint_and_writes_the_config(tmp_path, stack, make_daemon):
    lab = stack.enter_context(Server(tmp_path / "server")).start()
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(lab.root.read_text())).digest()
    stopped, running = make_daemon(name="stopped"), make_daemon(name="running").start()
    config = stopped.folder / "config.xml"
    config.write_text(before := "<config>\n  <!-- mine -->\n</config>\n")

    wrong = stopped.ctl("join", lab.url, "--fingerprint", "0" * 64, check=False)
    assert wrong.returncode == 1 and "does not have that fingerprint" in wrong.stderr
    assert config.read_text() == before and not list(stopped.folder.glob("root*"))

    stopped.ctl("join", lab.url + "/", "--fingerprint", digest.hex(":").upper())
    running.wait_for_reason("no lab is configured")
    running.ctl("join", lab.url, "--fingerprint", digest.hex())

    assert "<!-- mine -->" in config.read_text()
    for daemon in (stopped.start(), running):
        daemon.wait_for_slot(lambda slot: slot["retry_in_s"])
        assert daemon.ctl("get", "assignment-servers").stdout == lab.url + "\n"
        with open(daemon.ctl("get", "trust-root").stdout.strip()) as root:
            assert root.read() == lab.root.read_text()


def fingerprint_of(server):
    return f"--fingerprint={server.fingerprint}"


@pytest.mark.parametrize("running", [True, False])
def test_after_changing_labs_the_unit_at_hand_goes_back_to_its_own(tmp_path, stack, make_daemon, running):
    body = f"trap 'exit 102' INT; until [ -e go ]; do sleep 0.05; done; {ECHO}"
    old = stack.enter_context(MockServer(tmp_path / "old", script_core(body), b"old", units=5))
    new = stack.enter_context(Server(tmp_path / "new")).start()
    daemon = make_daemon()
    (daemon.folder / "config.xml").write_text(
        f"<config><assignment-servers v='{old.url}'/><trust-root v='{old.root}'/></config>"
    )
    daemon.start().wait_for_log("Started FahCore")
    if not running:
        daemon.stop()

    assert "pleatctl leave 127.0.0.1\n" in daemon.ctl("join", new.url, fingerprint_of(new)).stdout
    daemon.ctl("leave", "127.0.0.1")
    if not running:
        daemon.start()
    (next(daemon.folder.glob("work/*/")) / "go").touch()

    wait_until(lambda: old.uploads, "the result")
    daemon.wait_for_reason(f"{new.url} says")
    daemon.wait_for_log("Left 127.0.0.1,")
    assert [(upload.status, upload.payload) for upload in old.uploads] == [("ok", b"old")]
    assert old.steps.count("assign") == 1


@pytest.mark.parametrize(
    ("command", "status"), [("pause", "PAUSED"), ("finish", "FINISHING"), ("unpause", "RUNNING")]
)
def test_join_says_so_if_a_slot_will_ask_the_new_lab_for_nothing(
    tmp_path, stack, make_daemon, command, status
):
    old = stack.enter_context(MockServer(tmp_path / "old", script_core("exec sleep 600")))
    new = stack.enter_context(Server(tmp_path / "new")).start()
    daemon = make_daemon()
    (daemon.folder / "config.xml").write_text(
        f"<config><assignment-servers v='{old.url}'/><trust-root v='{old.root}'/></config>"
    )
    daemon.start().wait_for_log("Started FahCore")
    daemon.ctl(command)
    daemon.wait_for_slot(lambda slot: slot["status"] == status)

    said = daemon.ctl("join", new.url, fingerprint_of(new)).stdout

    assert ("run pleatctl unpause" in said) == (command != "unpause")


@pytest.mark.parametrize("way", ["flag", "variable"])
def test_one_join_is_enough_for_a_lab_with_its_own_authority(tmp_path, stack, make_daemon, way):
    certificate, key = v8.tls_files(tmp_path)
    lab = stack.enter_context(Server(tmp_path / "server", tls=(certificate, key))).start()
    both = tmp_path / "both.pem"
    both.write_text(key.read_text() + certificate.read_text())
    daemon = make_daemon()
    join = [PLEATCTL, "join", lab.url, fingerprint_of(lab), "--config", daemon.folder / "config.xml"]
    assert "add --tls-ca-file FILE" in subprocess.run(join, capture_output=True, text=True).stderr

    flags, variables = (["--tls-ca-file", both], {}) if way == "flag" else ([], {"SSL_CERT_FILE": str(both)})
    subprocess.run([*join, *flags], env=os.environ | variables, check=True)
    both.unlink()

    daemon.start().wait_for_reason(f"{lab.url} says")
    assert [path.read_text() for path in daemon.folder.glob("tls-ca-*")] == [certificate.read_text()]


def test_join_keeps_the_old_file_beside_the_one_that_is_named(tmp_path, stack):
    lab = stack.enter_context(Server(tmp_path / "server")).start()
    file, here = tmp_path / "etc/pleat.xml", tmp_path / "here"
    here.mkdir()
    for url in (lab.url, lab.url.replace("127.0.0.1", "localhost")):
        words = ["join", url, fingerprint_of(lab), "--name", "lab", "--config", file]
        subprocess.run([PLEATCTL, *words], cwd=here, check=True)

    assert "localhost" in file.read_text() and not list(here.iterdir())
    assert [lab.url in old.read_text() for old in (file.parent / "configs").iterdir()] == [True]


def test_the_send_flags(daemon, tmp_path):
    def send(*flags, cwd=daemon.folder):
        return run(f"--command-port={daemon.options['command_port']}", *flags, cwd=cwd, program=PLEATD)

    assert send("--send-pause", "0").returncode == 0 and state(daemon) == "PAUSED"
    # From another folder, it goes by the port.
    assert send("--send-unpause", cwd=tmp_path).returncode == 0 and state(daemon) == "READY"
    assert send("--send-command", "option team", "--send-finish").stdout == "0\n"
    daemon.wait_for_reason("finished its last unit")
    refused = send("--send-pause=9")
    assert refused.returncode == 1 and "there is no slot '9'" in refused.stderr
    assert send("--send-command=shutdown").returncode == 0 and daemon.wait() == 0
    assert wait_until(lambda: "cannot connect" in send("--send-pause").stderr)

"""What the Debian package's scripts do to accounts and results. tests/install runs them on a real system."""

import os
import pwd
import shlex
import socket
import subprocess

import pytest
from support.paths import PLEATCTL, SOURCE
from support.server import Server
from support.waiting import wait_until


@pytest.fixture
def run_script(tmp_path):
    """Gives its messages, and the commands that would have changed the system."""
    stand_ins, calls = tmp_path / "bin", tmp_path / "calls"
    stand_ins.mkdir()
    for name in ("adduser", "addgroup", "usermod", "userdel", "groupdel", "install"):
        (stand_ins / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{calls}\n')
    (stand_ins / "setpriv").write_text(f'#!/bin/sh\nshift 3\nPATH={PLEATCTL.parent}:$PATH exec "$@"\n')
    (stand_ins / "getent").write_text('#!/bin/sh\n[ "${2%-server}" = pleat ] || exec /usr/bin/getent "$@"\n')
    for program in stand_ins.iterdir():
        program.chmod(0o755)

    (tmp_path / "config.xml").write_text("<config></config>\n")

    def run(name, *arguments, package="pleat", answers=(), **variables):
        calls.write_text("")
        text = (SOURCE / f"packaging/debian/{package}.{name}").read_text()
        cases = "".join(
            f"pleat/{question}) RET={shlex.quote(answer)};; " for question, answer in dict(answers).items()
        )
        debconf = (
            f'db_get() {{ case $1 in {cases}*) RET=;; esac; }}; db_set() {{ echo db_set "$@" >>{calls}; }}'
        )
        text = text.replace(". /usr/share/debconf/confmodule", debconf)
        text = text.replace("/usr/share/pleat/config.xml", "/dev/null")
        text = text.replace("config=/etc/pleat/config.xml", f"config={tmp_path}/config.xml")
        environment = {"PATH": f"{stand_ins}:{os.environ['PATH']}", "DPKG_ROOT": str(tmp_path), **variables}
        done = subprocess.run(
            ["sh", "-c", text, name, *arguments], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr, calls.read_text().splitlines()

    return run


@pytest.mark.parametrize(("before", "joins"), [("", True), ("0.1.0", True), ("0.2.0", False)])
def test_the_installing_user_joins_the_daemons_group_once(run_script, before, joins):
    _, calls = run_script("postinst", "configure", before, SUDO_UID=str(pwd.getpwnam("nobody").pw_uid))

    assert ("usermod --append --groups pleat nobody" in calls) == joins


@pytest.mark.parametrize("finished", [False, True])
def test_a_purge_keeps_results_that_were_never_sent(run_script, tmp_path, finished):
    kept = [
        "client-key.pem",
        "work/a.ticket",
        "work/a/wuresults_01.dat" if finished else "work/a/wudata_01.dat",
    ]
    data = tmp_path / "var/lib/pleat"
    for file in [
        tmp_path / "etc/pleat/config.xml",
        *(data / name for name in [*kept, "log.txt", "configs/old.xml"]),
    ]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()

    said, calls = run_script("postrm", "purge")

    left = sorted(str(file.relative_to(data)) for file in data.rglob("*") if file.is_file())
    assert left == kept * finished and not (tmp_path / "etc/pleat").exists()
    assert ("1 finished result(s) were never sent" in said, "userdel pleat" in calls) == (
        finished,
        not finished,
    )


@pytest.mark.parametrize("right", [True, False])
def test_a_preseeded_lab_is_joined_only_under_its_fingerprint(
    run_script, tmp_path, stack, make_daemon, right
):
    lab = stack.enter_context(Server(tmp_path / "lab")).start()
    answers = {"lab-url": lab.url, "lab-fingerprint": lab.fingerprint if right else "0" * 64}

    said, calls = run_script(
        "postinst", "configure", "", answers=answers | {"user": "Room 4", "machine-name": "%h"}
    )

    daemon = make_daemon(config=tmp_path / "config.xml").start()
    joined = [(entry["id"], entry["user"]) for entry in daemon.status()["labs"] if entry["url"]]
    assert joined == [(lab.fingerprint, "Room 4")] * right
    assert ("db_set pleat/lab-url " in calls, "was not joined" in said) == (right, not right)
    if right:
        assert wait_until(lab.hosts)["Room 4"]["name"] == socket.gethostname()


@pytest.mark.parametrize("has_lab", [False, True])
def test_purging_the_server_never_takes_a_lab(run_script, tmp_path, has_lab):
    folder = tmp_path / "var/lib/pleat-server"
    (folder / ("keys" if has_lab else "")).mkdir(parents=True)

    _, calls = run_script("postrm", "purge", package="pleat-server")

    assert (folder.exists(), "userdel pleat-server" in calls) == (has_lab, not has_lab)

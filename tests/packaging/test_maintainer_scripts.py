"""What the Debian package's scripts do to accounts and results. tests/install runs them on a real system."""

import os
import pwd
import subprocess

import pytest
from support.paths import SOURCE


@pytest.fixture
def run_script(tmp_path):
    """Gives its messages, and the commands that would have changed the system."""
    stand_ins, calls = tmp_path / "bin", tmp_path / "calls"
    stand_ins.mkdir()
    for name in ("adduser", "addgroup", "usermod", "userdel", "groupdel", "install", "setpriv"):
        (stand_ins / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{calls}\n')
    (stand_ins / "getent").write_text('#!/bin/sh\n[ "$2" = pleat ] || exec /usr/bin/getent "$@"\n')
    for program in stand_ins.iterdir():
        program.chmod(0o755)

    def run(name, *arguments, **variables):
        calls.write_text("")
        text = (SOURCE / f"packaging/debian/pleat.{name}").read_text()
        text = text.replace(". /usr/share/debconf/confmodule", "db_get() { RET=false; }")
        text = text.replace("/usr/share/pleat/config.xml", "/dev/null")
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

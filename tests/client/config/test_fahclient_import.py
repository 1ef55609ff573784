"""pleatctl import-fahclient, on the files of FAHClient 7 and 8."""

import contextlib
import json
import sqlite3
import subprocess

import pytest
from support.paths import PLEATCTL, PLEATD

PASSKEY = "0123456789abcdef0123456789abcdef"


@pytest.fixture
def fahclient(tmp_path):
    (tmp_path / "FAHClient").mkdir()
    return tmp_path / "FAHClient"


def take_from(fahclient):
    command = [PLEATCTL, "import-fahclient", fahclient, "--config", fahclient.parent / "config.xml"]
    return subprocess.run(command, capture_output=True, text=True, cwd=fahclient.parent)


def saved(fahclient):
    return (fahclient.parent / "config.xml").read_text()


def write_database(fahclient, **options):
    with contextlib.closing(sqlite3.connect(fahclient / "client.db")) as database, database:
        database.execute("CREATE TABLE config (name TEXT PRIMARY KEY, value)")
        rows = [("key", "-----BEGIN PRIVATE KEY-----"), ("wus", 7), ("config", json.dumps(options))]
        database.executemany("INSERT INTO config VALUES (?, ?)", rows)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_identity_is_taken_and_the_passkey_stays_private(fahclient, encoding):
    text = f"<config>\r\n<user v='Zoë'/><team value='234'/><passkey v='{PASSKEY}'/><allow v='0/0'/></config>"
    (fahclient / "config.xml").write_bytes(text.encode(encoding))

    done = take_from(fahclient)

    assert done.returncode == 0 and PASSKEY not in done.stdout + done.stderr
    assert all(value in saved(fahclient) for value in ("Zoë", "234", PASSKEY))
    assert "allow" not in saved(fahclient)
    assert (fahclient.parent / "config.xml").stat().st_mode & 0o777 == 0o600
    assert subprocess.run([PLEATD, "--check-config"], cwd=fahclient.parent).returncode == 0


def test_version_8s_database_wins_over_its_file_and_pleats_own_name_over_both(fahclient):
    (fahclient / "config.xml").write_text("<config><user v='old'/><team v='1'/></config>")
    write_database(fahclient, user="new", team=234, passkey=PASSKEY, cause="any")
    (fahclient.parent / "config.xml").write_text("<config><user v='mine'/></config>")
    before = (fahclient / "client.db").read_bytes()

    assert "Kept Pleat's own user" in take_from(fahclient).stdout

    assert all(value in saved(fahclient) for value in ("mine", "234", PASSKEY))
    assert (fahclient / "client.db").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("config.xml", "<config><user v='Anonymous'/></config>", "holds a name, a team or a passkey"),
        ("config.xml", "<config><user", "config.xml:1"),
        ("config.xml", "<config><user v='a'/><passkey v='short'/></config>", "passkey"),
        ("client.db", "Not a database, but long enough to be taken for one. " * 5, "Stop FAHClient"),
    ],
)
def test_what_cannot_be_taken_is_named_and_changes_nothing(fahclient, name, text, cause):
    (fahclient / name).write_text(text)

    done = take_from(fahclient)

    assert done.returncode == 1 and cause in done.stderr
    assert not (fahclient.parent / "config.xml").exists()

"""The installer, and the tray icon that it starts, with no folder or option named."""

import json
import shutil
import ssl

import pytest
from support import v8
from support.server import Server
from support.waiting import wait_until
from support.wine import SHARE_READ, STAND_IN

PASSKEY = "0123456789abcdef0123456789abcdef"
WM_COMMAND = 0x111
FOLD, PAUSE, QUIT = 3, 4, 8


@pytest.fixture
def server(tmp_path, stack):
    return stack.enter_context(Server(tmp_path / "server")).start()


def tooltip(wine):
    return wine.run(STAND_IN, "window", "PleatTray", check=False).stdout


def choose(wine, item):
    wine.run(STAND_IN, "window", "PleatTray", WM_COMMAND, item)


def test_a_silent_install_joins_takes_fahclients_identity_and_starts_at_logon(wine, installation, server):
    fahclient = wine.prefix / "drive_c/ProgramData/FAHClient"
    fahclient.mkdir()
    (fahclient / "config.xml").write_text(
        f"<config><user v='Zoë'/><team v='234'/><passkey v='{PASSKEY}'/><power v='light'/></config>"
    )

    code = installation.install(f"/LAB={server.url}", f"/FINGERPRINT={server.fingerprint}")

    shutil.rmtree(fahclient)
    assert code == 0, installation.complaint()
    wait_until(lambda: "not published a core" in installation.log(), "the lab's answer")
    wait_until(lambda: tooltip(wine).startswith("Pleat: Not folding\n"), "the icon")
    assert [installation.ctl("get", name).stdout for name in ("user", "team", "power")] == [
        "Zoë\n",
        "234\n",
        "full\n",
    ]
    assert PASSKEY in (installation.data / "config.xml").read_text()
    assert "pleat-tray.exe" in installation.at_logon()


def test_a_wrong_fingerprint_joins_nothing_and_says_so(installation, server):
    code = installation.install(f"/LAB={server.url}/#fingerprint={'0' * 64}", "/NOSTART")

    assert code == 3
    assert "has not joined the lab" in installation.complaint() and "fingerprint" in installation.complaint()
    assert not list(installation.data.iterdir())


def test_the_icon_steers_the_daemon_restarts_it_and_says_why_it_cannot_start(wine, installation):
    assert installation.install() == 0
    wait_until(lambda: "no lab is configured" in tooltip(wine), "the daemon")
    choose(wine, PAUSE)
    wait_until(lambda: tooltip(wine) == "Pleat: Paused", "the pause")
    assert json.loads(installation.ctl("status", "--json").stdout)["slots"][0]["status"] == "PAUSED"

    (installation.data / "config.xml").write_text("<config><team v='many'/></config>")
    wine.kill("pleatd.exe")
    wait_until(lambda: "Not running" in tooltip(wine) and "config.xml:1" in tooltip(wine), "the mistake")
    (installation.data / "config.xml").unlink()
    wait_until(lambda: tooltip(wine) == "Pleat: Paused", "the restart")

    choose(wine, FOLD)
    wait_until(lambda: "no lab is configured" in tooltip(wine), "the end of the pause")
    choose(wine, QUIT)
    wait_until(lambda: not wine.pids("pleat-tray.exe") and not wine.pids("pleatd.exe"), "both to end")
    assert (installation.data / "log.txt").read_text().endswith(":Clean exit\n")


def test_uninstalling_leaves_the_work_and_other_files_unless_asked(wine, installation, server):
    assert installation.install(f"/LAB={server.link}") == 0
    wait_until(lambda: "not published a core" in tooltip(wine), "the lab's answer")
    (installation.programs / "mine.txt").touch()
    key = (installation.data / "client-key.pem").read_bytes()

    installation.uninstall()

    assert [path.name for path in installation.programs.iterdir()] == ["mine.txt"]
    assert not installation.at_logon() and not wine.pids("pleatd.exe") and not wine.pids("pleat-tray.exe")
    assert installation.install("/NOSTART") == 0
    assert server.address in installation.ctl("labs").stdout
    assert (installation.data / "client-key.pem").read_bytes() == key

    installation.uninstall("/PURGE")

    assert not installation.data.exists()


def test_a_variable_in_the_data_directory_is_expanded(wine, installation):
    installation.data.mkdir(parents=True)
    (installation.data / "config.xml").write_text(
        r"<config><data-directory v='%USERPROFILE%\Fold Data'/></config>"
    )

    assert installation.install() == 0

    log = wine.home / "Fold Data/log.txt"
    wait_until(lambda: log.exists() and f"starting in {wine.path(log.parent)}," in log.read_text(), "the log")
    wait_until(lambda: "no lab is configured" in tooltip(wine), "the icon")


def test_an_authority_that_comes_with_pleat_is_trusted(tmp_path, stack, installation):
    certificate, key = v8.tls_files(tmp_path)
    server = stack.enter_context(Server(tmp_path / "server", tls=(certificate, key))).start()
    assert installation.install(f"/LAB={server.link}", "/NOSTART") == 3
    bundle = installation.programs / "authorities.pem"
    assert "ISRG Root X1" in str(ssl.create_default_context(cafile=bundle).get_ca_certs())

    bundle.write_text(bundle.read_text() + certificate.read_text())

    installation.ctl("join", server.link)
    assert server.address in installation.ctl("labs").stdout


def test_a_file_that_cannot_be_replaced_fails_the_installation(wine, installation):
    assert installation.install("/NOSTART") == 0

    with wine.holding(installation.programs / "sqlite3.dll", SHARE_READ):
        assert installation.install("/NOSTART") == 2

    assert "Some files could not be written" in installation.complaint()
    assert installation.install("/NOSTART") == 0


def test_another_folder_must_hold_none_of_its_names_and_be_the_only_one(wine, installation):
    folder = wine.prefix / "drive_c/Tools"
    folder.mkdir()
    (folder / "LICENSE.txt").write_text("mine")
    switches = ("/NOSTART", f"/D={wine.path(folder)}")

    assert installation.install(*switches) == 2
    assert "already holds LICENSE.txt" in installation.complaint()
    assert [path.read_text() for path in folder.iterdir()] == ["mine"]

    (folder / "LICENSE.txt").unlink()
    assert installation.install("/NOSTART") == 0
    assert installation.install(*switches) == 2
    assert f"Pleat is installed in {wine.path(installation.programs)}" in installation.complaint()

    installation.uninstall()
    installation.programs = folder
    assert installation.install(*switches) == 0 and installation.install(*switches) == 0
    assert wine.path(folder) in installation.at_logon()
    installation.uninstall()

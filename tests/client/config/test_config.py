"""config.xml as volunteers have it, and as they change it while pleatd runs."""

import codecs
import os
import re
import signal
import subprocess
import tempfile
from datetime import datetime, timedelta
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.daemon import Daemon
from support.drivers import Machine, nvidia
from support.paths import PLEATD, shared_data
from support.script_core import ECHO, script_core
from support.v8_server import MockServer
from support.waiting import PATIENCE_S, wait_until

PASSKEY = "0123456789abcdef" * 2
WHO = {"user": "ExampleUser", "team": "12345", "passkey": "*****"}
PCI = {"max-packet-size": "big", "pause-on-start": "true", "pci-slot": "0"}
BETA = {
    "client-type": "beta",
    "extra-core-args": "-gpu-vendor=nvidia -noclean",
    "max-packet-size": "big",
    "pause-on-start": "false",
    "paused": "true",
    "project-key": "0",
}
ADVANCED = {"client-type": "advanced"}
REAL_FILES = {
    "01": (
        WHO | {"allow": "127.0.0.1 192.168.1.0/24", "password": "*****", "power": "full", "proxy": ":8080"},
        {
            "0 CPU": ADVANCED | {"cpus": "8", "max-packet-size": "big", "pause-on-start": "true"},
            "1 GPU": PCI | {"pci-bus": "4"},
            "3 GPU": PCI | {"pci-bus": "10"},
        },
    ),
    "03": (
        WHO | {"config-rotate-max": "99", "pause-on-start": "true", "next-unit-percentage": "100"},
        {
            "0 CPU": ADVANCED
            | {"cpus": "6", "max-packet-size": "small", "paused": "true", "project-key": "0"},
            "1 GPU": BETA,
            "2 GPU": BETA,
        },
    ),
    "04": (
        WHO | {"passkey": "", "cpu-usage": "50", "gpu-usage": "50", "power": "medium", "fold-anon": "true"},
        {"0 CPU": {}, "1 GPU": {}},
    ),
    "05": (
        WHO | {"team": "0", "fold-anon": "false"},
        {"0 GPU": {"gpu-index": "1", "cuda-index": "1"}, "1 GPU": {"gpu-index": "2", "cuda-index": "2"}},
    ),
    "06": (
        WHO | ADVANCED | {"cause": "COVID_19", "allow": "0.0.0.0/0", "command-allow-no-pass": "0.0.0.0/0"},
        {"0 CPU": {"pause-on-start": "true"}},
    ),
    "09": (
        {"user": "Anonymous", "team": "0", "passkey": "", "exit-when-done": "true", "web-enable": "false"},
        {f"{id} GPU": {} for id in range(8)} | {f"{id} CPU": {"cpus": "18"} for id in range(8, 12)},
    ),
    "11": (WHO | {"power": "medium", "account-token": "*****", "machine-name": "example-pc"}, {}),
}

DECLARATION = "<?xml version='1.0' encoding='UTF-8'?>\n"
LATIN_1 = DECLARATION.replace("UTF-8", "ISO-8859-1")
RESAVINGS = {
    "BOM": lambda text: codecs.BOM_UTF8 + (DECLARATION + text).encode(),
    "UTF-16": lambda text: (DECLARATION + text).replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no BOM": lambda text: text.encode("utf-16-le"),
    "UTF-16, big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "Latin-1": lambda text: (LATIN_1 + text).encode("latin-1", "xmlcharrefreplace"),
    "UTF-8 under an old declaration": lambda text: (LATIN_1 + text).encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "upper case": lambda text: re.sub(
        r"</?[\w-]+|\w+=(?=['\"])", lambda name: name[0].upper(), text
    ).encode(),
    "spaces": lambda text: re.sub(r"=(['\"])(.*?)\1", "= \\1 \\2\u00a0\t\\1", text).encode(),
    "text first": lambda text: f"\n  Tom & Jerry's settings:\n{DECLARATION}{text}".encode(),
}

# Runs until it is told to end, and records each launch.
PATIENT = f"""trap 'exit 102' INT; echo launch >>launches; echo folding >>logfile_01.txt
until [ -e done ]; do sleep 0.05; done; {ECHO}"""


def pleatd(*arguments, env=None, input=""):
    return subprocess.run(
        [PLEATD, *arguments], capture_output=True, text=True, env=env, input=input, timeout=PATIENCE_S
    )


def effective(*arguments, env=None):
    """The options outside the slots, and those of each slot."""
    done = pleatd("--print", *arguments, env=env)
    assert done.returncode == 0, done.stderr
    root = ElementTree.fromstring(done.stdout)

    def values(parent):
        return {child.tag: child.get("v") for child in parent if child.tag != "slot"}

    return values(root), {f"{slot.get('id')} {slot.get('type')}": values(slot) for slot in root.iter("slot")}


def save(daemon, body):
    """As most editors do, by renaming a new file over the old."""
    draft = daemon.folder / "config.xml.new"
    draft.write_text(f"<config>\n{body}\n</config>\n")
    draft.rename(daemon.folder / "config.xml")


def slot_ids(daemon):
    return [slot["id"] for slot in daemon.status()["slots"]]


def problems(daemon):
    return str(daemon.status()["problems"] or "")


def release(daemon):
    [launches] = daemon.folder.glob("work/*/launches")
    (launches.parent / "done").touch()


@pytest.fixture
def mock(tmp_path, stack):
    return stack.enter_context(MockServer(tmp_path / "mock", script_core(PATIENT)))


@pytest.mark.parametrize("number", REAL_FILES)
def test_a_real_file_and_its_resavings_give_the_expected_values(tmp_path, number):
    files = {path.name[:2]: path for path in shared_data("config").iterdir()}
    assert files.keys() == REAL_FILES.keys()
    expected, expected_slots = REAL_FILES[number]

    values, slots = effective(files[number])

    assert {name: values[name] for name in expected} == expected
    assert slots == expected_slots
    checked = pleatd("--check-config", files[number])
    warnings = checked.stderr.splitlines()
    unused = [re.search(r":\d+: (\S+) is accepted and unused", warning)[1] for warning in warnings]
    assert (checked.returncode, len(set(unused))) == (0, len(unused))
    for name, resave in RESAVINGS.items():
        (tmp_path / "config.xml").write_bytes(resave(files[number].read_text()))
        assert effective(tmp_path / "config.xml") == (values, slots), name


@pytest.mark.parametrize("name", RESAVINGS)
def test_a_resaved_file_keeps_its_accents_and_line_numbers(tmp_path, name):
    file = tmp_path / "config.xml"
    file.write_bytes(RESAVINGS[name]("<config>\n<user v='Zoë’s'/>\n<team v='0123'/>\n</config>"))
    values, _ = effective(file)
    assert (values["user"], values["team"]) == ("Zoë’s", "123")

    file.write_bytes(RESAVINGS[name]("<config>\n<user v='Zoë'/>\n<team v='12,345'/>\n</config>"))
    done = pleatd("--check-config", file)
    line = {"BOM": 4, "UTF-16": 4, "Latin-1": 4, "UTF-8 under an old declaration": 4, "text first": 6}.get(
        name, 3
    )
    assert done.returncode == 1
    assert f"{file}:{line}: team must be a whole number" in done.stderr


@pytest.mark.parametrize(("name", "encoding"), [("Иван", "cp1251"), ("Łukasz", "cp1250"), ("Zoë", "cp1252")])
@pytest.mark.parametrize("declared", [False, True])
def test_a_file_in_a_windows_code_page_is_refused_and_kept(tmp_path, name, encoding, declared):
    file, first_line = tmp_path / "config.xml", DECLARATION.replace("UTF-8", encoding) if declared else "\n"
    file.write_bytes(saved := f"{first_line}<config>\r\n<user v='{name}'/>\r\n</config>".encode(encoding))
    done = pleatd("--check-config", file)
    assert done.returncode == 1 and file.read_bytes() == saved
    assert f"{file}:3: this line is not UTF-8" in done.stderr and "Save the file as UTF-8" in done.stderr


def test_variables_win_over_the_file_and_flags_over_them(tmp_path):
    (tmp_path / "config.xml").write_text("<config><user v='file'/><team v='1'/><cpus v='1'/></config>")
    others = ["CACHE", "BUILD", "PRESET", "PORT", "SERVER", "SERVICE_HOST", "PORT_7396_TCP"]
    env = {f"PLEAT_{name}": "/x" for name in others}
    env |= {"PLEAT_DATA_DIRECTORY": str(tmp_path), "PLEAT_TEAM": "2", "PLEAT_CPUS": "2", "PLEAT_USER": ""}

    values, _ = effective("--cpus=3", env=env)

    assert [values[name] for name in ("user", "team", "cpus")] == ["file", "2", "3"]
    assert effective(env={"PLEAT_CONFIG": str(tmp_path / "config.xml")})[0]["user"] == "file"
    assert pleatd("--check-config", env=env).stderr == ""
    assert "did you mean 'max-units'?" in pleatd("--check-config", env=env | {"PLEAT_MAX_UNIT": "1"}).stderr
    assert "PLEAT_TEAM: team must be" in pleatd("--check-config", env=env | {"PLEAT_TEAM": "x"}).stderr


def test_configure_asks_again_after_a_bad_answer_and_saves(tmp_path):
    done = pleatd("--chdir", tmp_path, "--configure", input=f"Ada\n1,2\n12\n{PASSKEY}\n")

    assert "team must be a whole number" in done.stdout
    assert (tmp_path / "config.xml").read_text() == (
        f"<config>\n  <user v='Ada'/>\n  <team v='12'/>\n  <passkey v='{PASSKEY}'/>\n</config>\n"
    )
    assert (tmp_path / "config.xml").stat().st_mode & 0o777 == 0o600


def test_edits_apply_live_and_neither_a_bad_nor_a_drastic_one_costs_the_unit(mock, make_daemon):
    daemon = make_daemon().start()
    daemon.wait_for_reason("no lab is configured")
    project = f"<assignment-servers v='{mock.url}'/><trust-root v='{mock.root}'/>"

    save(daemon, f"{project}<user v='Ada'/><max-queue v='1'/>")
    daemon.wait_for_log(":0x50:folding")
    assert mock.requests[0]["user"] == "Ada"

    (daemon.folder / "config.xml").write_text(f"<config>{project}\n<team v='12,345'/></config>")
    assert "config.xml:2: team must be" in wait_until(lambda: problems(daemon), "the problem")
    (daemon.folder / "config.xml").unlink()
    wait_until(lambda: "cannot open" in problems(daemon), "the missing file")
    assert daemon.status()["slots"][0]["status"] == "RUNNING"

    save(daemon, f"\n{project}<max-queue v='1'/><sandbox v='off'/>")
    wait_until(lambda: "sandbox takes effect only at the start" in problems(daemon), "the restart notice")
    assert daemon.log().count(":Starting\n") == 1

    save(daemon, "<slot id='5' type='GPU'/>")
    assert daemon.wait_for_reason("no free GPU", slot=5)["status"] == "DISABLED"
    daemon.wait_for_log("FahCore returned: INTERRUPTED")
    assert (problems(daemon), len(daemon.status()["units"])) == ("", 1)

    release(daemon)
    save(daemon, f"{project}<slot id='2' type='CPU'/>")
    wait_until(lambda: mock.uploads, "the result")
    assert [upload.status for upload in mock.uploads] == ["ok"]
    assert daemon.log().count("max-queue is accepted and unused") == 1


def test_a_change_from_a_front_end_is_saved_beats_a_flag_and_spares_an_unfinished_edit(make_daemon):
    daemon = make_daemon(user="flag")
    file = daemon.folder / "config.xml"
    save(daemon, "  <!-- mine -->\n  <user v='file'/>")
    daemon.start().status()

    daemon.ctl("set", "user", "Ada")

    assert daemon.ctl("get", "user").stdout.strip() == "Ada"
    assert file.read_text() == "<config>\n  <!-- mine -->\n  <user v='Ada'/>\n</config>\n"
    assert "Saving configuration to" in daemon.log()

    file.write_text("<config><user v='half")
    assert "nothing was changed" in daemon.ctl("set", "team", "1", check=False).stderr
    assert file.read_text() == "<config><user v='half"
    assert daemon.ctl("get", "user").stdout.strip() == "Ada"


def test_sighup_reads_a_change_that_no_watch_sees(tmp_path, make_daemon):
    daemon = make_daemon()
    save(daemon, "<slot id='1' type='CPU'/>")
    os.link(daemon.folder / "config.xml", tmp_path / "other-name")
    daemon.start().wait_for_slot(bool, slot=1)

    (tmp_path / "other-name").write_text("<config><slot id='2' type='CPU'/></config>")
    assert slot_ids(daemon) == [1]
    daemon.process.send_signal(signal.SIGHUP)

    wait_until(lambda: slot_ids(daemon) == [2], "the new slot")


def test_a_linked_file_and_an_included_one_are_watched_too(tmp_path, make_daemon):
    real, slot = tmp_path / "real.xml", tmp_path / "slot.xml"
    real.write_text("<config><slot id='1' type='CPU'/></config>")
    daemon = make_daemon()
    (daemon.folder / "config.xml").symlink_to(real)
    daemon.start().wait_for_slot(bool, slot=1)

    real.write_text(f"<config><include file='{slot}'/></config>")
    wait_until(lambda: "there is no file" in problems(daemon), "the missing file")
    slot.write_text("<slot id='2' type='CPU'/>")
    daemon.wait_for_slot(bool, slot=2)
    slot.write_text("<slot id='3' type='CPU'/>")
    daemon.wait_for_slot(bool, slot=3)


def test_a_root_certificate_may_arrive_after_the_edit_that_names_it(mock, make_daemon):
    daemon = make_daemon().start()
    daemon.status()

    save(daemon, f"<assignment-servers v='{mock.url}'/><trust-root v='root.pem'/>")
    wait_until(lambda: "Set trust-root" in problems(daemon), "the missing root")
    (daemon.folder / "root.pem").write_bytes(mock.root.read_bytes())

    daemon.wait_for_log(":0x50:folding")


def test_a_saved_pause_holds_until_unpausing_removes_it(make_daemon):
    daemon = make_daemon()
    paused = "<!-- mine --><slot id='0' type='CPU'><paused v='true'/></slot>"
    save(daemon, paused)
    daemon.start().wait_for_slot(lambda slot: slot["status"] == "PAUSED")

    daemon.ctl("unpause")
    wait_until(lambda: "paused" not in (daemon.folder / "config.xml").read_text(), "the save")
    daemon.wait_for_reason("no lab")
    assert "<!-- mine -->" in (daemon.folder / "config.xml").read_text()
    assert [paused in backup.read_text() for backup in (daemon.folder / "configs").iterdir()] == [True]

    save(daemon, paused)
    daemon.wait_for_slot(lambda slot: slot["status"] == "PAUSED")


def test_fold_anon_and_smp_have_their_effects(mock, make_daemon):
    daemon = make_daemon(mock)
    save(daemon, "<fold-anon v='false'/>")
    daemon.start().wait_for_reason("fold-anon is false")

    save(daemon, "<smp v='false'/>")
    wait_until(lambda: slot_ids(daemon) == [], "no slot")
    assert mock.steps == []


def test_a_slot_finds_its_card_by_any_of_fahclients_numbers(tmp_path, make_daemon):
    machine = Machine(tmp_path / "machine")
    cards = [machine.add(nvidia(bus)) for bus in (1, 2, 3)]
    machine.cuda(cards)
    machine.opencl(cards)
    daemon = make_daemon(machine=machine)
    choices = ["cuda-index v='2'", "opencl-index v='1'", "pci-bus v='1'", "gpu-index v='7'"]
    save(daemon, "".join(f"<slot id='{id}' type='GPU'><{how}/></slot>" for id, how in enumerate(choices)))

    assert daemon.start().wait_for_reason("is absent", slot=3)["status"] == "DISABLED"
    assert [slot["description"][:5] for slot in daemon.status()["slots"][:3]] == ["gpu:3", "gpu:2", "gpu:1"]
    assert re.findall(
        r"0x10de:\w+:0000:(\d\d)", pleatd(*daemon.command()[1:], "--lspci", env=daemon.env).stdout
    ) == ["01", "02", "03"]


def once(daemon, *flags):
    return pleatd(*daemon.command()[1:], *flags, env=daemon.env)


def test_finish_send_and_queue_info_deal_with_the_unit_at_hand(mock, make_daemon):
    mock.units, mock.wu = 5, {"run": 7, "clone": 8, "gen": 9}
    daemon = make_daemon(mock).start()
    daemon.wait_for_log(":0x50:folding")
    daemon.stop()
    deadline = datetime.fromisoformat(mock.requests[0]["time"]) + timedelta(days=1)
    listed = f"WU00 FS00 ready project:1 run:7 clone:8 gen:9 step:0 deadline:{deadline:%FT%TZ}\n"
    assert once(daemon, "--queue-info").stdout == listed
    assert (once(daemon, "--send").returncode, mock.uploads) == (0, [])

    release(daemon)
    mock.errors["upload"] = 503
    daemon.start("--finish")
    daemon.wait_for_log("Trying again")
    daemon.stop()
    assert once(daemon, "--send").returncode == 1

    del mock.errors["upload"]
    assert once(daemon, "--send").returncode == 0
    assert ([upload.status for upload in mock.uploads], mock.steps.count("assign")) == (["ok"], 1)
    assert once(daemon, "--finish").returncode == 0
    assert once(daemon, "--queue-info").stdout == "There are no units\n"


def test_the_lifeline_stops_the_daemon_and_dump_gives_its_unit_up(mock, make_daemon):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as parent:
        daemon = make_daemon(mock, lifeline=parent.pid).start()
        daemon.wait_for_log(":0x50:folding")
    assert daemon.wait() == 0
    daemon.options["lifeline"] = None

    assert "there is no unit '7'" in once(daemon, "--dump", "7").stderr
    assert once(daemon, "--dump", "00").returncode == 0
    assert [upload.status for upload in mock.uploads] == ["dumped"]


def test_deleting_the_last_slot_leaves_none_and_the_status_says_so(make_daemon):
    daemon = make_daemon().start()
    daemon.wait_for_reason("no lab is configured")

    send = [PLEATD, f"--data-directory={daemon.folder}", "--send-command=slot-delete 0"]
    subprocess.run(send, check=True)

    assert daemon.status()["slots"] == [] and "there is no slot to fold on" in problems(daemon)


def test_the_included_files_have_a_limit_together(tmp_path):
    (tmp_path / "more.xml").write_text(f"<config>{' ' * 1_000_000}</config>")
    (tmp_path / "config.xml").write_text("<config>" + "<include file='more.xml'/>" * 5 + "</config>")

    assert (
        "together are larger than the limit of 4.00MiB"
        in pleatd("--check-config", tmp_path / "config.xml").stderr
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs a second user")
def test_root_leaves_nothing_of_its_own_in_the_services_folder():
    with tempfile.TemporaryDirectory() as top, Daemon(top) as daemon:
        subprocess.run(["chown", "-R", "nobody", top], check=True)
        save(daemon, f"<passkey v='{PASSKEY}'/>")

        assert once(daemon, "--send").returncode == 0
        assert {path.owner() for path in Path(top).rglob("*")} == {"nobody"} and (
            daemon.folder / "pleat.db"
        ).exists()

        os.chown(daemon.folder / "work", 0, 0)
        done = subprocess.run(
            daemon.command(), user="nobody", capture_output=True, text=True, timeout=PATIENCE_S
        )
        remedy = re.search(r"work belongs to root.*: sudo (.*)", done.stderr)[1]
        subprocess.run(remedy.split(), check=True)
        assert subprocess.run([*daemon.command(), "--send"], user="nobody").returncode == 0

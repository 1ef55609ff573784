"""One daemon that folds for several labs."""

import hashlib
import json
import os
import shutil
import ssl
import subprocess

import pytest
from support.command_socket import Client, with_port
from support.daemon import slim_tar
from support.paths import PLEATCTL, PLEATD
from support.projects import add_water, assert_whole
from support.script_core import script_core
from support.server import Server, reserve_port
from support.v8_server import MockServer
from support.waiting import wait_until

PASSKEYS = ["a" * 32, "b" * 32]


@pytest.fixture
def other_lab(tmp_path, stack):
    return stack.enter_context(Server(tmp_path / "other", slim_tar(), root=1)).start()


@pytest.fixture
def make_mock(tmp_path, stack):
    core = script_core()
    return lambda name, **options: stack.enter_context(MockServer(tmp_path / name, core, lab=name, **options))


def naming(mock, servers=None):
    return f"<assignment-servers v='{servers or mock.url}'/><trust-root v='{mock.root}'/>"


def configure(daemon, *elements):
    (daemon.folder / "config.xml").write_text("<config>\n" + "\n".join(elements) + "\n</config>\n")
    return daemon


def with_keys(daemon, *mocks):
    """For a test that is not about the keys, which take seconds to make."""
    for mock in mocks:
        fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(mock.root.read_text())).hexdigest()
        (home := daemon.folder / "labs" / fingerprint).mkdir(parents=True)
        shutil.copy(daemon.folder / "client-key.pem", home)
    return daemon


def labs(daemon):
    return {lab["name"]: lab for lab in json.loads(daemon.ctl("labs", "--json").stdout)["labs"]}


def sent(mock, member):
    return {json.dumps(request[member]).strip('"') for request in mock.requests}


def test_two_real_labs_get_their_shares_and_one_is_left_through_kills(lab, other_lab, make_daemon):
    add_water(lab, clones=20)
    add_water(other_lab, clones=20)
    daemon = make_daemon()
    daemon.ctl("join", lab.link, "--name", "first", "--share", "70%")
    daemon.ctl("join", other_lab.link, "--name", "second", "--share", "30")

    daemon.fold(20)

    done = [server.status()["done"] for server in (lab, other_lab)]
    print("Units folded:", done)
    assert sum(done) == 20 and 12 <= done[0] <= 16
    assert daemon.log().count("Downloading core") == 2
    home = daemon.folder / "labs" / other_lab.fingerprint
    assert len(list(home.glob("cores/*"))) == len(list(daemon.folder.glob("cores/*"))) == 1

    for server in (lab, other_lab):
        server.run("pause", "--project", 1)
    add_water(other_lab, 2500, id=2)
    daemon.start(max_units=None, exit_when_done=None).wait_for_step()
    daemon.ctl("leave", "second")
    daemon.kill()
    other_lab.kill()
    daemon.start().wait_for_unit(lambda unit: unit["phase"] == "sending" and unit["reason"])
    assert labs(daemon)["second"]["leaving"] and (home / "client-key.pem").exists()
    daemon.kill()
    other_lab.start()
    before = (daemon.folder / "config.xml").read_text()
    root = next(daemon.folder.glob(f"root-{other_lab.fingerprint[:16]}.pem"))
    daemon.start().wait_for_log("Left second")
    # As if it had been killed between the removal of the files and that of the options.
    daemon.kill()
    (daemon.folder / "config.xml").write_text(before)
    root.write_text(other_lab.root.read_text())
    daemon.start().wait_for_log("Left second", count=2)

    assert_whole(other_lab, 2500, id=2)
    assert list(labs(daemon)) == ["first"]
    assert not list(daemon.folder.rglob(f"*{other_lab.fingerprint[:16]}*"))
    assert other_lab.url not in (daemon.folder / "config.xml").read_text()
    assert len(list(daemon.folder.glob("cores/*"))) == 1 and (daemon.folder / "client-key.pem").exists()


def test_leaving_the_main_lab_hands_its_unit_back_and_keeps_nothing_for_the_next(lab, make_daemon):
    add_water(lab, 100_000)
    daemon = configure(make_daemon(), f"<!-- mine --><user v='Ada'/><passkey v='{PASSKEYS[0]}'/>").start()
    daemon.status()
    daemon.ctl("join", lab.link)
    step = daemon.wait_for_step()["step"]

    daemon.ctl("leave", "127.0.0.1", "--hand-back")
    daemon.wait_for_log("Left 127.0.0.1")

    (past,) = json.loads(daemon.ctl("history", "--json").stdout)["units"]
    assert (past["outcome"], past["lab"]) == ("handed-back", lab.fingerprint)
    assert lab.status() == {"waiting": 1, "running": 0, "done": 0, "failed": 0}
    assert step > 0 and any("resume" in name for name in lab.stored())
    config = (daemon.folder / "config.xml").read_text()
    assert "".join(config.split()) == "<config><!--mine--><userv='Ada'/></config>"
    assert not [*daemon.folder.glob("*.pem"), *daemon.folder.glob("cores/*"), *daemon.folder.glob("cache/*")]
    daemon.wait_for_reason("no lab is configured")


def test_each_lab_is_sent_only_its_own_passkey_name_key_and_projects(make_mock, make_daemon):
    main, named, bare = (make_mock(name) for name in ("main", "named", "bare"))
    daemon = configure(
        make_daemon(),
        f"<user v='Ada'/><team v='7'/><passkey v='{PASSKEYS[0]}'/><project-key v='4242'/>{naming(main)}",
        f"<lab name='Named'>{naming(named)}<user v='Bea'/><passkey v='{PASSKEYS[1]}'/></lab>",
        f"<lab name='bare'>{naming(bare)}</lab>",
    )

    daemon.start()
    wait_until(lambda: all(mock.uploads for mock in (main, named, bare)), "a result for each lab")

    assert [sent(mock, "passkey") for mock in (main, named, bare)] == [{PASSKEYS[0]}, {PASSKEYS[1]}, {""}]
    assert [sent(mock, "user") for mock in (main, named, bare)] == [{"Ada"}, {"Bea"}, {"Ada"}]
    assert [mock.requests[0]["project"].get("key", 0) for mock in (main, named, bare)] == [4242, 0, 0]
    assert len(sent(main, "id") | sent(named, "id") | sent(bare, "id")) == 3
    # The three archives are the same, and each lab still has a copy of its own.
    assert len(list(daemon.folder.rglob("verified.txt"))) == 3
    assert not any(passkey in daemon.log() for passkey in PASSKEYS)
    assert (daemon.folder / "config.xml").stat().st_mode & 0o077 == 0


def test_a_link_with_a_joined_labs_fingerprint_moves_it_only_by_name(lab, make_daemon):
    daemon = make_daemon()
    daemon.ctl("join", lab.link, "--name", "first")
    daemon.ctl("join", lab.link)
    elsewhere = lab.link.replace("127.0.0.1", "localhost")

    for flags in ([], ["--name", "second"]):
        assert "add --name first" in daemon.ctl("join", elsewhere, *flags, check=False).stderr
    assert labs(daemon)["first"]["url"] == lab.url

    daemon.ctl("join", elsewhere, "--name", "first")
    assert "localhost" in labs(daemon)["first"]["url"]


def test_a_lab_is_not_left_while_a_flag_would_give_its_passkey_to_the_next(make_mock, make_daemon):
    daemon = configure(make_daemon(passkey=PASSKEYS[0]), naming(make_mock("lab", units=0))).start()
    daemon.status()

    assert "gives the passkey of 127.0.0.1" in daemon.ctl("leave", "127.0.0.1", check=False).stderr


def test_nor_is_it_left_that_way_while_the_daemon_is_stopped(lab, other_lab, make_daemon):
    daemon = make_daemon(passkey=PASSKEYS[0])
    daemon.ctl("join", lab.link, "--name", "first")
    daemon.ctl("leave", "first")
    daemon.start()
    wait_until(lambda: "gives the passkey of first" in daemon.log() or "Left first" in daemon.log())
    daemon.stop()

    daemon.ctl("join", other_lab.link, "--name", "next")

    daemon.start().status()
    assert daemon.ctl("get", "passkey", "--lab", "next").stdout.strip() == ""
    daemon.stop()
    daemon.start(passkey=None).wait_for_log("Left first")


def test_no_old_copy_of_the_options_keeps_a_passkey_of_a_lab_that_was_left(lab, other_lab, make_daemon):
    def copies_with(text):
        return [path for path in daemon.folder.glob("configs/*") if text in path.read_text()]

    replaced = "c" * 32
    daemon = configure(make_daemon(), "<!-- first -->")
    daemon.ctl("set", "passkey", PASSKEYS[0].upper())
    daemon.ctl("join", lab.link, "--name", "main")
    daemon.ctl("join", other_lab.link, "--name", "second")
    daemon.start().status()
    for passkey in (replaced, PASSKEYS[1]):
        daemon.ctl("set", "passkey", passkey, "--lab", "second")

    daemon.ctl("leave", "second")
    daemon.wait_for_log("Left second")
    assert not copies_with(replaced) + copies_with(PASSKEYS[1]) and copies_with(PASSKEYS[0].upper())

    daemon.ctl("leave", "main")
    daemon.wait_for_log("Left main")
    assert not copies_with("passkey") and copies_with("first")


def test_one_labs_signature_is_worth_nothing_for_another_and_each_trouble_is_shown(make_mock, make_daemon):
    empty, signer, other = make_mock("empty", units=0), make_mock("signer", units=9), make_mock("other")
    daemon = configure(
        with_keys(make_daemon(), empty, signer, other),
        f"<lab name='two-servers'>{naming(empty, f'{empty.url} {signer.url}')}</lab>",
        f"<lab name='misled'>{naming(other, signer.url)}</lab>",
        f"<lab name='signer'>{naming(signer, empty.url)}</lab>",
    ).start()
    daemon.status()

    shown = wait_until(lambda: all(lab["reason"] for lab in labs(daemon).values()) and labs(daemon))

    assert set(signer.steps) == {"assign"}
    assert "not issued by the trusted root" in shown["misled"]["reason"]
    first, second = shown["two-servers"]["reason"].split("; ", 1)
    assert first == f"{empty.url} says: No appropriate assignment"
    assert second.startswith(signer.url) and "not issued by the trusted root" in second
    assert daemon.ctl("labs").stdout.count("Trouble") == 3


def test_a_labs_options_are_set_and_read_by_its_name(stack, make_mock, make_daemon):
    one, two = make_mock("one", units=0), make_mock("two", units=0)
    daemon = with_keys(make_daemon(**with_port(stack)), one, two)
    configure(
        daemon, f"<lab name='one'>{naming(one)}</lab><lab name='two'>{naming(two)}</lab>"
    ).start().status()

    daemon.ctl("set", "share", "0", "--lab", "two")
    daemon.ctl("set", "passkey", PASSKEYS[1], "--lab", "Two")

    assert daemon.ctl("get", "passkey", "--lab", "two").stdout == PASSKEYS[1] + "\n"
    assert "passkey=\n" in daemon.ctl("get", "--lab", "one").stdout
    assert f"Lab two  {two.url}  backup" in daemon.ctl("status").stdout
    saved = (daemon.folder / "config.xml").read_text()
    for words, complaint in [
        (["set", "passkey", PASSKEYS[0]], "passkey belongs to one lab"),
        (["set", "cpus", "2", "--lab", "one"], "cpus is the same for every lab"),
        (["set", "share", "-1", "--lab", "one"], "share must be a whole number from 0 to 10000"),
        (["leave", "three"], "there is no lab 'three'; choose from one, two"),
    ]:
        assert complaint in daemon.ctl(*words, check=False).stderr
    with Client(daemon) as socket:
        assert b"*****" in socket.raw("show-lab-option passkey two")
        assert b"only on the machine itself" in socket.raw("leave one")
        assert b"cannot be set over the network" in socket.raw(f"lab-options one trust-root={two.root}")
        assert b"set it with pleatctl" in socket.raw("option password mine")
    assert (daemon.folder / "config.xml").read_text() == saved
    daemon.stop()
    assert {name: lab["share"] for name, lab in labs(daemon).items()} == {"one": 100, "two": 0}


@pytest.mark.parametrize(
    ("elements", "complaint"),
    [
        ("<lab>{0}</lab>", "config.xml:2: a lab's name is 1 to 64 letters"),
        ("<lab name='a'/>", "the lab a needs assignment-servers and trust-root"),
        ("<lab name='a'>{0}</lab><lab name='A'/>", "there is already a lab a"),
        ("{0}<lab name='a'>{0}</lab>", "127.0.0.1 and a have the same trust-root"),
        ("<lab name='a'><slot id='0' type='CPU'/></lab>", "end that one with </lab> first"),
        ("".join(f"<lab name='{n}'/>" for n in range(17)), "there may be 16 <lab> elements"),
    ],
)
def test_a_bad_lab_is_refused_with_its_cause(make_mock, make_daemon, elements, complaint):
    daemon = configure(make_daemon(), elements.format(naming(make_mock("lab"))))

    done = subprocess.run(
        [PLEATD, "--check-config", daemon.folder / "config.xml"], capture_output=True, text=True
    )

    assert done.returncode == 1 and complaint in done.stderr


def test_join_finds_a_daemon_in_an_unusual_folder_or_says_that_it_found_none(
    tmp_path, stack, lab, make_daemon
):
    daemon = make_daemon(**with_port(stack)).start()
    daemon.wait_for_log("Command server listening")
    (elsewhere := tmp_path / "elsewhere").mkdir()

    def join(port):
        variables = {"PLEAT_DATA_DIRECTORY": str(elsewhere), "PLEAT_COMMAND_PORT": str(port)}
        return subprocess.check_output(
            [PLEATCTL, "join", lab.link], cwd=elsewhere, env=os.environ | variables, text=True
        )

    assert "pleatd has taken it up" in join(daemon.options["command_port"])
    assert list(labs(daemon)) == ["127.0.0.1"] and not list(elsewhere.iterdir())

    said = join(stack.enter_context(reserve_port()).getsockname()[1])
    assert f"{elsewhere}/config.xml now names the lab" in said
    assert "No running pleatd was found. One that runs in another folder reads another file" in said

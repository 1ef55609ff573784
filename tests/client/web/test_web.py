"""The v8 WebSocket, the metrics and the rules of the web port, on real daemons."""

import base64
import contextlib
import gzip
import json
import re
import socket
import sqlite3
import subprocess
from pathlib import Path

import pytest
from support import web
from support.daemon import Daemon
from support.drivers import Machine, nvidia
from support.paths import SOURCE, shared_data
from support.projects import add_water
from support.script_core import ECHO, script_core
from support.v8_server import MockServer
from support.waiting import wait_until
from support.web import ANY_PORT, Refused, WebSocket, get, port_of

PASSKEY = "0123456789abcdef" * 2
TOPOLOGY = {"atoms": [["C", 0, 1.7, 12.011, 6], ["O", 0, 1.5, 15.999, 8]], "bonds": [[0, 1]]}
FRAME = [[0, 0.5, 1], [0.125, 0.5, 1]]
# It is 18% done until the test makes the file `go`.
WAITS = rf"""printf 'P\0\0\0%80sd\0\0\0\22\0\0\0' '' >wuinfo_01.dat; trap 'exit 102' INT
until [ -e go ]; do sleep 0.1; done; {ECHO}"""


@pytest.fixture
def folding(tmp_path, stack, make_daemon):
    mock = stack.enter_context(MockServer(tmp_path / "mock", script_core(WAITS), units=9))
    daemon = make_daemon(mock, user="Zoë", passkey=PASSKEY, **ANY_PORT).start()
    daemon.wait_for_step(18)
    return daemon


@pytest.fixture
def client(folding, stack):
    return stack.enter_context(WebSocket(port_of(folding)))


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    options = {"allow": "127.0.0.1 127.0.0.2", "password": "secret", "passkey": PASSKEY, **ANY_PORT}
    options |= {"allowed_origins": "https://*.friend.test", "allowed_hosts": "rig.test"}
    with Daemon(tmp_path_factory.mktemp("idle"), **options) as daemon:
        yield port_of(daemon.start())


def group(state, name=""):
    return state["groups"][name]["config"]


def folder_of(daemon, unit):
    return daemon.folder / "work" / unit["id"]


def assert_same_shape(ours, theirs, path=""):
    number = (int, float)
    assert type(ours) is type(theirs) or {type(ours), type(theirs)} == set(number), path
    if isinstance(theirs, dict):
        for name in theirs.keys() & ours.keys():
            assert_same_shape(ours[name], theirs[name], f"{path}.{name}")


def test_the_first_message_has_the_shape_of_a_real_clients(client):
    theirs = json.loads(shared_data("v8/v8-ws-state-running.json").read_text())
    ours = client.state

    assert list(ours) == list(theirs)
    assert_same_shape(ours, theirs)
    assert_same_shape(ours["units"][0], theirs["units"][0])
    assert theirs["info"].keys() - ours["info"].keys() == {"has_battery", "on_battery"}
    assert list(ours["config"]) == list(theirs["config"])
    assert group(ours).keys() == group(theirs).keys()
    assert theirs["units"][0].keys() - ours["units"][0].keys() <= {"pid", "start_time", "eta"}


def test_the_updates_applied_to_the_first_message_give_the_daemons_state(folding, client):
    first = client.state["units"][0]["id"]
    (folding.folder / "work" / first / "go").touch()
    client.follow(
        lambda state: (
            [unit.get("wu_progress") for unit in state["units"] if unit.get("id") != first] == [0.18]
        )
    )
    folding.ctl("set", "team", 7)
    folding.ctl("pause")
    folding.wait_for_slot(lambda slot: slot["status"] == "PAUSED")
    wait_until(lambda: len(folding.status()["units"]) == 1)

    with WebSocket(port_of(folding)) as latecomer:
        client.follow(lambda state: state == latecomer.state)

    assert ["units", 0, None] in client.updates and ["config", "team", 7] in client.updates
    assert ["groups", "", "config", "paused", True] in client.updates
    assert client.state["config"] == {"user": "Zoë", "team": 7, "passkey": "0" * 32, "cause": "any"}
    [unit] = client.state["units"]
    assert (unit["id"], unit["state"], unit["pause_reason"]) == (
        folding.status()["units"][0]["id"],
        "RUN",
        "Paused",
    )


def test_commands_in_one_second_all_count(folding, client):
    time = "2026-01-01T00:00:00Z"
    for team, state in enumerate(["pause", "fold", "finish"]):
        client.send("state", state=state, time=time)
        client.send("config", config={"team": team + 1, "user": f"user{team}"}, time=time)

    client.follow(lambda state: group(state)["finish"] and state["config"]["team"] == 3)
    assert re.findall(r":FS00:(Paused|Unpaused|Finishing)", folding.log()) == [
        "Paused",
        "Unpaused",
        "Finishing",
    ]

    (folder_of(folding, client.state["units"][0]) / "go").touch()
    client.follow(lambda state: not state["units"] and group(state)["paused"] and not group(state)["finish"])
    client.send("unpause")
    client.follow(lambda state: not group(state)["paused"])


def test_config_merges_and_a_refusal_is_logged_and_changes_nothing(folding, client):
    everything = client.state["config"] | {"cause": "cancer", "team": "wrong type", "sandbox": "off"}
    client.send(
        "config", config=everything | {"groups": {"": group(client.state) | {"beta": True, "key": 2**63}}}
    )
    client.follow(
        lambda state: (
            group(state)["beta"] and group(state)["key"] == 2**63 and state["config"]["cause"] == "cancer"
        )
    )
    client.send("config", config={"user": "lost", "passkey": "short"})
    client.send("config", config={"groups": {"": {"cpus": 0}}})
    client.send("state", state="pause", group="nowhere")
    client.send_frame(web.TEXT, b"{")
    folding.wait_for_log("WebSocket command was refused", 4)

    text = (folding.folder / "config.xml").read_text()
    assert "cancer" in text and "beta" in text and not re.search(r"sandbox|lost|\*|team|idle", text)
    assert PASSKEY in folding.ctl("get", "passkey").stdout


def test_dump_log_and_wus(folding, client):
    unit = client.state["units"][0]
    client.send("log", enable=True)
    client.send("wus", enable=True)
    client.follow(lambda state: state.get("wus") == [])
    client.send("dump", unit=unit["id"])

    [ended] = client.follow(lambda state: state["wus"])
    client.follow(lambda state: any(update[:2] == ["log", -2] for update in client.updates))

    assert (ended["id"], ended["state"], ended["result"]) == (unit["id"], "DONE", "dumped")
    assert {"time", "project"} <= ended["assignment"].keys() and ended["assignment"]["time"] == unit[
        "assignment"
    ]["time"]
    assert ended["assignment"]["core"] == {"type": "0x50"}
    assert any(re.fullmatch(r"\d\d:\d\d:\d\d:I1:WU0:FS00:Starting", line) for line in client.state["log"])
    assert len(client.state["log"]) <= len((folding.folder / "log.txt").read_text().splitlines())


def test_the_history_has_the_progress_and_the_run_time_that_make_a_units_tpf(folding, client):
    folding.ctl("dump", 0)
    wait_until(lambda: "dumped" in folding.ctl("history").stdout)
    with contextlib.closing(sqlite3.connect(folding.folder / "pleat.db")) as database, database:
        database.execute("UPDATE history SET run_time_ms = 360000")

    client.send("wus", enable=True)

    [ended] = client.follow(lambda state: state.get("wus"))
    assert (ended["wu_progress"], ended["run_time"]) == (0.18, 360)


def test_viz_sends_frames_as_they_come_and_never_follows_a_link(folding, client, stack):
    unit = client.state["units"][0]
    folder = folder_of(folding, unit)
    client.send("viz", unit=unit["id"])
    (folder / "viewerTop.json").write_text(json.dumps(TOPOLOGY))
    for number in range(2):
        (folder / f"viewerFrame{number}.json").write_text(json.dumps(FRAME))
        client.follow(
            lambda state, n=number: len(state.get("viz", {}).get(unit["id"], {}).get("frames", [])) > n
        )
    assert client.state["viz"] == {unit["id"]: {"topology": TOPOLOGY, "frames": [FRAME, FRAME]}}

    (folder / "viewerFrame2.json").symlink_to(folder / "viewerFrame0.json")
    resumed = stack.enter_context(WebSocket(port_of(folding)))
    resumed.send("viz", unit=unit["id"], frame=1)
    while (message := resumed.receive())[0] != "viz":
        pass
    resumed.send("pause")
    resumed.follow(lambda state: group(state)["paused"])

    assert message == ["viz", unit["id"], "frames", 1, FRAME] and "viz" not in resumed.state


def test_slots_are_groups_that_can_be_steered_added_and_deleted(tmp_path, make_daemon):
    machine = Machine(tmp_path / "machine")
    machine.cuda([machine.add(nvidia(bus)) for bus in (1, 2)])
    daemon = make_daemon(machine=machine, **ANY_PORT).start()
    with WebSocket(port_of(daemon), "/api/websocket/FS01") as client:
        client.follow(lambda state: list(state["groups"]) == ["", "FS01"] and len(state["info"]["gpus"]) == 2)
        assert group(client.state, "FS01")["gpus"] == {"gpu:02:00:00": {"enabled": True}}

        client.send("state", state="pause", group="FS01")
        client.follow(lambda state: group(state, "FS01")["paused"])
        assert not group(client.state)["paused"]

        client.send("config", config={"groups": {"": {}, "FS01": {"on_idle": True}, "mine": {"cpus": 1}}})
        client.follow(lambda state: "FS02" in state["groups"] and group(state, "FS01")["on_idle"])
        assert group(client.state, "FS02")["cpus"] == 1 and not group(client.state)["on_idle"]

        client.send("config", config={"groups": {"": {}, "FS02": {}}})
        client.follow(lambda state: "FS01" not in state["groups"])
    assert [slot["type"] for slot in daemon.status()["slots"]] == ["gpu", "cpu"]


def test_the_metrics_pass_promtool_and_count_a_real_fold(lab, make_daemon):
    add_water(lab, steps=50, gens=2)
    daemon = make_daemon(lab, max_units=2, **ANY_PORT).start()
    port = port_of(daemon)
    wait_until(lambda: web.metrics(port)['pleat_units_total{outcome="credited"}'] == 2, pause_s=0.2)

    found = web.metrics(port)
    assert found['pleat_slot_steps_total{slot="0"}'] == 100
    assert found['pleat_slot_state{slot="0",state="running"}'] == 0
    assert found['pleat_transfer_bytes_total{direction="download"}'] > 1e6
    assert 1e3 < found['pleat_transfer_bytes_total{direction="upload"}'] < 1e6
    assert_promtool_passes(port)


def test_the_metrics_of_a_running_unit(folding):
    found = web.metrics(port_of(folding))

    assert found['pleat_slot_state{slot="0",state="running"}'] == 1
    assert found['pleat_unit_progress_ratio{slot="0",unit="0"}'] == 0.18
    assert found['pleat_unit_progress_age_seconds{slot="0",unit="0"}'] >= 0
    assert_promtool_passes(port_of(folding))


def assert_promtool_passes(port):
    script = "source packaging/dependencies.sh; debian_program prometheus promtool"
    promtool = subprocess.check_output(["bash", "-ec", script], cwd=SOURCE, text=True).strip()
    done = subprocess.run(
        [promtool, "check", "metrics"], input=get(port, "/metrics").body, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_health_fails_only_when_no_slot_can_fold(tmp_path, make_daemon, idle):
    daemon = make_daemon(machine=Machine(tmp_path / "machine"), **ANY_PORT)
    (daemon.folder / "config.xml").write_text("<config><slot id='0' type='GPU'/></config>")
    daemon.start().wait_for_slot(lambda slot: slot["status"] == "DISABLED")

    assert get(port_of(daemon), "/healthz").status == 503
    assert get(idle, "/healthz", source="127.0.0.2").body == b"ok\n"


def test_a_taken_port_is_reported_and_folding_goes_on(tmp_path, stack, make_daemon):
    mock = stack.enter_context(MockServer(tmp_path / "mock", script_core()))
    taken = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    daemon = make_daemon(mock, web_enable=True, http_addresses=f"127.0.0.1:{taken}").start()
    wait_until(lambda: mock.uploads)
    assert f"port {taken}" in daemon.status()["problems"][0]["reason"]

    daemon.ctl("set", "http-addresses", "127.0.0.1:0")

    assert get(port_of(daemon), "/healthz").status == 200 and daemon.status()["problems"] == []


def test_a_closed_dashboard_leaves_no_thread_and_no_timer(make_daemon):
    daemon = make_daemon(**ANY_PORT).start()
    daemon.wait_for_slot(lambda slot: True)
    process = Path(f"/proc/{daemon.process.pid}")

    def seconds_to_next_timer():
        infos = subprocess.run(
            ["grep", "-r", "it_value", process / "fdinfo"], capture_output=True, text=True
        ).stdout
        return int(re.search(r"it_value: \((\d+),", infos)[1])

    with WebSocket(port_of(daemon)):
        wait_until(lambda: seconds_to_next_timer() <= 1 and len(list((process / "task").iterdir())) == 1)
    wait_until(lambda: seconds_to_next_timer() > 2)


def test_the_page_is_compressed_cached_and_may_load_nothing_from_elsewhere(idle):
    page = get(idle, "/", Accept_Encoding="gzip")

    assert (
        gzip.decompress(page.body)
        == get(idle, "/").body
        == (SOURCE / "src/client/web/page/index.html").read_bytes()
    )
    assert "default-src 'none'; script-src 'self';" in page.getheader("Content-Security-Policy")
    assert get(idle, "/", If_None_Match=page.getheader("ETag")).status == 304
    assert get(idle, "/licences.txt").body.count(b"Copyright") >= 2
    assert [get(idle, path).status for path in ("/../config.xml", "/api/websocket")] == [404, 426]
    assert get(idle, "/", method="POST").status == 405


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "https://v8-5.foldingathome.org"}, 401),
        ({"Origin": "http://127.0.0.1:1"}, 401),
        ({"Origin": "null"}, 401),
        ({"Host": "stranger.test", "Origin": "http://stranger.test"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 401),
        ({"source": "127.0.0.2"}, 401),
        ({"source": "127.0.0.3", "Authorization": "Bearer secret"}, 403),
    ],
)
def test_outsiders_are_refused(idle, headers, status):
    with pytest.raises(Refused, match=str(status)):
        WebSocket(idle, **headers)
    assert get(idle, "/metrics", **headers).status == status


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "https://www.friend.test"}, {"Host": "rig.test:80", "Origin": "http://rig.test:80"}],
)
def test_listed_sites_are_served(idle, headers):
    with WebSocket(idle, **headers) as client:
        client.send_frame(web.PING, b"there?")
        while (frame := client.receive_frame())[0] == web.TEXT:
            pass
        assert frame == (web.PONG, b"there?")


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        (b"\x81\xff" + (1 << 30).to_bytes(8) + bytes(4), 1009),
        (b"\x81\x83" + bytes(4) + "Zoë".encode("latin-1"), 1007),
        (b"\x88\x82" + bytes(4) + (1000).to_bytes(2), 1000),
    ],
    ids=["oversize", "not UTF-8", "goodbye"],
)
def test_a_closing_frame_says_why(idle, frame, code):
    with WebSocket(idle) as client:
        client.send_bytes(frame)
        while (reply := client.receive_frame())[0] == web.TEXT:
            pass
        assert reply == (web.CLOSE, code.to_bytes(2))
        with pytest.raises(EOFError):
            client.receive_frame()


def test_the_password_shows_secrets_is_slowed_when_wrong_and_lapses_when_changed(make_daemon):
    daemon = make_daemon(allow="127.0.0.2", password="secret", passkey=PASSKEY, **ANY_PORT).start()
    login = {"source": "127.0.0.2", "Authorization": "Basic " + base64.b64encode(b"any:secret").decode()}

    def guess():
        return get(port_of(daemon), "/metrics", source="127.0.0.2", Authorization="Bearer guess").status

    with WebSocket(port_of(daemon), **login) as client:
        assert client.state["config"]["passkey"] == PASSKEY
        assert guess() == 401
        wait_until(lambda: guess() == 429)
        daemon.ctl("set", "password", "another")
        with pytest.raises((EOFError, ConnectionResetError)):
            client.follow(lambda state: False)


def test_silent_connections_and_nonsense_keep_nobody_out(idle, stack):
    silent = [stack.enter_context(socket.create_connection(("127.0.0.1", idle))) for _ in range(80)]
    silent[-1].sendall(b"auth secret\n\n")

    assert silent[-1].recv(12) == b"HTTP/1.1 400"
    assert get(idle, "/healthz").status == 200

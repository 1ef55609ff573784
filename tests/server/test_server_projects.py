"""A project's life, who gets its units, and what the public sees."""

import html.parser
import itertools
import os
import re
import socket
import time
from collections import Counter

import pytest
from support import made_up, v8
from support.made_up import core_xml, result, unit_files, write_inputs
from support.paths import FAKETIME
from support.server import BACKENDS, Server, run
from support.v8_server import core_archive
from support.waiting import wait_until

API = {"platform": 0, "device": 0, "compute": "8.9", "driver": "13.0"}


def write_core(folder, version):
    path = folder / f"core-{version}.tar"
    path.write_bytes(core_archive({"FahCore_50": b"#!/bin/sh\n"}, name=f"core-{version}", compression=""))
    return path


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    return write_core(tmp_path_factory.mktemp("core"), "1.0")


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, request):
    with Server(tmp_path / "site", core, backend=request.param) as server:
        yield server.start()


@pytest.fixture
def inputs(tmp_path):
    return write_inputs(tmp_path / "inputs")


def client_of(server, name="client"):
    return v8.ExtendedClient(server.url, server.root, name)


@pytest.fixture
def client(server):
    return client_of(server)


def assigned(client, **request):
    return client.assign(**request)["assignment"]["data"]


def finish(client, request=None, **claims):
    message, unit = client.download(client.assign(**request or {}))
    receipt = client.upload(message, result(unit, **claims))
    assert receipt["verdict"] == "accepted"
    return receipt


def fail(client, **claims):
    """Returns the unit's clone."""
    message, unit = client.download()
    client.upload(message, result(unit, "failed", **claims), "failed")
    return message["wu"]["data"]["clone"]


def gpu(kind="nvidia", apis=("cuda", "opencl"), **members):
    return {"cpus": 0, "gpus": {"gpu:01:00:00": {"gpu": kind, **dict.fromkeys(apis, API), **members}}}


def test_a_project_is_paused_resumed_extended_and_retired(server, client, inputs):
    server.add_project(inputs, clones=2)
    message, unit = client.download()
    early = client.assign()

    server.run("pause", "--project", 1)
    with pytest.raises(v8.Refused, match="503 the server has no work"):
        client.assign()
    with pytest.raises(v8.Refused, match="503 project 1 is paused"):
        client.download(early)
    state = made_up.packed_state(step=100, x=7)
    client.upload(message, result(unit, files={"checkpointState.xml.bz2": state}))
    server.run("resume", "--project", 1)
    out, out_unit = client.download()

    assert "6 units" in server.run("extend", "--project", 1, "--gens", 2, "--clones", 3).stdout
    client.upload(out, result(out_unit))
    units = [client.download() for _ in range(3)]
    assert [(m["wu"]["data"]["clone"], m["wu"]["data"]["gen"]) for m, _ in units] == [(2, 0), (0, 1), (1, 1)]
    assert unit_files(units[1][1])["state.xml.bz2"] == state
    assert "cannot shrink" in server.run("extend", "--project", 1, "--gens", 1, check=False).stderr

    server.run("retire", "--project", 1)
    assert client.upload(units[0][0], result(units[0][1]))["credit"] > 0
    with pytest.raises(v8.Refused, match="503 the server has no work"):
        client.assign()
    assert "retired, which is final" in server.run("resume", "--project", 1, check=False).stderr
    assert "[3/3]" in server.export(server.folder / "out").stdout


def test_a_host_gets_its_own_late_unit_only_when_there_is_no_other(server, client, inputs):
    def next_clone(asker):
        return asker.download()[0]["wu"]["data"]["clone"]

    server.add_project(inputs, clones=3)
    assert next_clone(client) == 0
    server.sql("UPDATE units SET reissue_at = 1 WHERE clone = 0")
    assert next_clone(client) == 1
    assert next_clone(client_of(server, "other")) == 0
    server.sql("UPDATE units SET reissue_at = 1 WHERE clone = 1")
    assert [next_clone(client), next_clone(client)] == [2, 1]


@pytest.mark.parametrize("proof", ["agreement", "retirement", "withdrawal"])
def test_a_host_stops_resting_once_the_fault_is_shown_to_be_the_projects(server, client, inputs, proof):
    server.publish(write_core(server.folder, "2.0"))
    server.add_project(inputs, clones=3, max_failures=2)
    assert [fail(client) for _ in range(3)] == [0, 1, 2]
    server.add_project(inputs, id=2)
    with pytest.raises(v8.Refused, match="failed 3 units in a row"):
        client.assign()

    if proof == "agreement":
        other = client_of(server, "other")
        message, unit = other.download(other.assign(project={"exclude": [2]}))
        other.upload(message, result(unit, "failed"), "failed")
    else:
        server.run(*(["retire", "--project", 1] if proof == "retirement" else ["withdraw-core", "2.0"]))

    finish(client, {"project": {"exclude": [1]}})


def test_a_host_is_not_blamed_for_units_that_others_have_had_given_up(server, client, inputs):
    server.add_project(inputs, clones=3, max_failures=1)
    late = [client.download() for _ in range(3)]
    server.sql("UPDATE units SET reissue_at = 1")
    other = client_of(server, "other")
    assert sorted(fail(other) for _ in range(3)) == [0, 1, 2]

    for message, unit in late:
        client.upload(message, result(unit, "failed"), "failed")

    server.add_project(inputs, id=2)
    finish(client)


def test_weights_causes_beta_and_keys_decide_who_gets_which_project(server, client, inputs):
    server.add_project(
        inputs, id=1, title="Villin", description="A small\nprotein", cause="Cancer", share_gpu=True
    )
    server.add_project(inputs, id=2, weight=9)
    server.add_project(inputs, id=3, beta=True, weight=1_000_000)
    server.add_project(inputs, id=4, key=2**64 - 1)

    drawn = Counter(assigned(client)["project"] for _ in range(60))
    assert set(drawn) <= {1, 2} and drawn[2] > 40
    first = assigned(client, project={"cause": "cancer"})
    assert (first["title"], first["description"], first["share_gpu"]) == ("Villin", "A small protein", True)
    assert assigned(client, project={"beta": True})["project"] == 3
    assert assigned(client, project={"key": 2**64 - 1})["project"] == 4
    assert assigned(client, project={"key": 5})["project"] in (1, 2)

    server.run("edit-project", "--project", 3, "--no-beta", "--credit", 7)
    assert assigned(client)["credit"] == 7 and "share_gpu" not in assigned(client)
    server.run("edit-project", "--project", 1, "--no-share-gpu")
    assert "share_gpu" not in assigned(client, project={"cause": "cancer"})


def test_requirements_are_met_or_explained(server, client, inputs, tmp_path):
    refused = server.run("add-project", inputs, "--id=1", "--precision=double", check=False)
    assert "core.xml has the precision single" in refused.stderr
    double = write_inputs(tmp_path / "double", core=core_xml('<precision v="double"/>'))
    assert "CPUs may get this project" in server.add_project(double, precision="single").stdout
    for option, misfit, cause, fit in [
        ("--platforms=cuda,hip", gpu(apis=["opencl"]), "needs the platform CUDA or HIP", gpu()),
        ("--platforms=CUDA", {}, "needs the platform CUDA", gpu()),
        ("--platforms=CPU", gpu(), "needs the platform CPU", {}),
        ("--precision=mixed", gpu("intel", ["opencl"]), "64-bit arithmetic for mixed", {}),
        (
            "--precision=mixed",
            gpu("amd", ["opencl"], double=False),
            "64-bit",
            gpu("intel", ["opencl"], double=True),
        ),
        ("--precision=double", {}, "GPU for double precision", gpu("amd", ["hip"])),
        ("--min-gpu-memory=4096", gpu(memory=2 << 30), "this card has 2048 MiB", gpu(memory=4 << 30)),
        ("--min-gpu-memory=4096", {}, "needs a GPU with 4096 MiB", gpu(memory=4 << 30)),
        ("--min-memory=20000", {}, "this machine has 16384 MiB", {"os": {"memory": 1 << 35}}),
    ]:
        server.run(
            "edit-project", "--project=1", "--platforms=", "--precision=single", "--min-gpu-memory=0", option
        )
        with pytest.raises(v8.Refused, match=f"503 project 1 .*{cause}"):
            client.assign(**misfit)
        assert assigned(client, **fit)["project"] == 1


def test_a_unit_names_the_platforms_that_its_project_allows_now(server, client, inputs):
    def allowed():
        return made_up.unit_description(client.download(client.assign(**gpu()))[1]).get("platforms")

    server.add_project(inputs, clones=2, platforms="CUDA HIP")
    assert allowed() == ["CUDA", "HIP"]
    server.run("edit-project", "--project=1", "--platforms=")
    assert allowed() is None


def test_the_precision_that_a_project_needs_follows_its_core_xml(server, client, tmp_path):
    for id, name in enumerate(("double", "mixed"), 1):
        inputs = write_inputs(tmp_path / name, core=core_xml(f'<precision v="{name}"/>'))
        server.add_project(inputs, id=id, key=2 - id)

    assert assigned(client, project={"key": 1})["project"] == 2
    assert assigned(client, project={"key": 1}, **gpu())["project"] == 1
    with pytest.raises(v8.Refused, match="64-bit arithmetic for mixed"):
        client.assign(**gpu("intel", ["opencl"], double=False))
    refused = server.run("edit-project", "--project=2", "--precision=double", check=False)
    assert "run 0's core.xml has the precision mixed" in refused.stderr
    assert "no client can get" in server.run("edit-project", "--project=1", "--platforms=CPU").stdout


def test_a_slot_gets_what_it_can_finish_at_its_measured_speed_and_hours(server, client, inputs):
    server.add_project(inputs, gens=9, timeout=150, deadline=1000)
    assert "estimate" not in assigned(client)
    # A unit is 0.0002 ns, which makes 100 s.
    finish(client, ns_per_day=0.1728)

    assert assigned(client)["estimate"] == 100
    assert assigned(client, available={"usage": 50})["estimate"] == 200
    assert "estimate" not in assigned(client, **gpu()) | assigned(client_of(server, "other"))
    with pytest.raises(v8.Refused, match="503 .* 14 hours a week, .* would take 20m.* deadline is 16m"):
        client.assign(available={"hours": 14})

    server.add_project(inputs, id=2, timeout=1000)
    server.run("edit-project", "--project=1", "--weight=1000000")
    assert assigned(client)["project"] == 1
    assert assigned(client, available={"hours": 84})["project"] == 2


def test_a_unit_is_blamed_only_by_different_hosts_and_its_logs_can_be_read(server, client, inputs):
    server.add_project(inputs, clones=2, max_failures=2)

    assert [fail(client, reason="forces blew up") for _ in range(4)] == [0, 1, 0, 1]
    assert server.status()["waiting"] == 2
    with pytest.raises(v8.Refused, match="503 .*failed on this host, and wait for another"):
        client.assign()
    assert fail(client_of(server, "other"), files={"science.log": b"NaN at step 5\x1b[2J\n"}) == 0
    assert server.status() == {"waiting": 1, "running": 0, "done": 0, "failed": 1}

    latest = server.run("logs", "--project", 1).stdout
    assert "on other (host " in latest and "the core's log\n" in latest and r"NaN at step 5\x1b[2J" in latest
    assert server.run("logs", "--project", 1, "--clone", 0, "--gen", 0).stdout.count("=== ") == 3
    assert server.run("failures", "--project", 1).stdout.count("forces blew up") == 4
    assert server.run("failures", "--project", 1, "--last", 2).stdout.count(", gen 0, on ") == 2
    assert f"(pleat-server logs {server.folder} --project 1)" in server.run("status").stdout
    server.run("retry", "--project", 1)
    finish(client)


def test_a_host_that_keeps_failing_gets_less_work(server, client, inputs):
    server.add_project(inputs, clones=9)
    spare, unit = client.download()
    for _ in range(3):
        fail(client)

    with pytest.raises(v8.Refused, match="503 this host has failed 3 units in a row") as refusal:
        client.assign()
    assert 0 < int(refusal.value.reply.headers["Retry-After"]) <= 60
    assert "3 units in a row" in server.run("status").stdout
    finish(client_of(server, "other"))

    client.upload(spare, result(unit))
    finish(client)


def test_a_core_goes_to_beta_clients_first_and_can_be_withdrawn(server, client, inputs, tmp_path):
    def version(**request):
        return re.search(r"core-(.*)\.tar", assigned(client, **request)["core"]["url"])[1]

    server.add_project(inputs, clones=2)
    server.publish(write_core(tmp_path, "2.0"), "--beta")
    assert (version(), version(project={"beta": True})) == ("1.0", "2.0")
    server.run("release-core", "2.0")
    assert version() == "2.0"
    running, unit = client.download()
    early = client.assign()

    server.run("withdraw-core", "2.0")

    assert (version(), version(project={"beta": True})) == ("1.0", "1.0")
    with pytest.raises(v8.Refused, match="503 version 2.0 of the core has been withdrawn"):
        client.download(early)
    assert client.upload(running, result(unit))["verdict"] == "accepted"
    server.run("withdraw-core", "1.0")
    with pytest.raises(v8.Refused, match="503 the lab has no released core"):
        client.assign()
    assert "no core has the version" in server.run("withdraw-core", "3", check=False).stderr


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.text += "|" if tag == "td" else ""

    def handle_data(self, data):
        self.text += data


def test_the_status_page_and_metrics_show_progress_and_keep_names_as_text(server, client, inputs):
    name = "<script>alert(1)</script>&amp;"
    server.add_project(inputs, gens=4, title="<i>Villin</i>", timeout=1, deadline=1000, credit=100)
    server.add_project(inputs, id=2, key=987654321987, title="Unannounced")
    server.run("pause", "--project=2")
    points = [
        finish(client, {"user": user, "team": 7}, ns_per_day=0)["credit"] for user in (name, name, "Ada")
    ]

    reply = client.fetch("GET", "/")
    page = Page(reply.body.decode())

    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
    assert not page.tags & {"script", "i"}
    assert "script" not in Page(client.fetch("GET", "/?find=%22%3E%3Cscript%3E").body.decode()).tags
    fingerprint = re.search(r"Fingerprint: +(\w+)", server.run("status").stdout)[1]
    for words in [
        f"pleatctl join {server.url} --fingerprint {fingerprint}",
        "Project 1: <i>Villin</i>",
        "3 of 4 units done",
        "3 in the last hour",
        f"|{name}|2|{sum(points[:2])}",
        f"|Ada|1|{points[2]}",
        f"|1|7|3|{sum(points)}",
    ]:
        assert words in page.text
    assert "Unannounced" not in page.text and "987654321987" not in page.text

    lines = client.fetch("GET", "/metrics").body.decode().splitlines()
    metrics = {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}
    assert metrics['pleat_units{project="1",state="done"}'] == 3
    assert metrics['pleat_requests_total{route="assign",status="200"}'] == 6
    assert metrics['pleat_request_seconds_bucket{route="assign",le="+Inf"}'] == 6
    assert [metrics[f'pleat_project_active{{project="{id}"}}'] for id in (1, 2)] == [1, 0]
    assert metrics["pleat_hosts"] == 1
    assert 364 < (metrics["pleat_certificate_expiry_timestamp_seconds"] - time.time()) / 86400 <= 365
    assert client.fetch("POST", "/", "").status == 404
    finish(client)
    wait_until(lambda: b"4 of 4 units done" in client.fetch("GET", "/").body)


def test_serve_can_do_without_the_page_and_with_few_connections(tmp_path):
    with Server(tmp_path / "site") as server:
        server.serve_options += ["--no-status-page", "--trust-proxy", "--max-connections=1"]
        server.start()
        assert [v8.fetch("GET", server.url + path).status for path in ("/", "/metrics")] == [404, 200]

        address = ("127.0.0.1", server.port)
        with socket.create_connection(address) as first, socket.create_connection(address, 0.3) as second:
            first.sendall(b"GET /root.pem")
            second.sendall(b"GET /root.pem HTTP/1.0\r\n\r\n")
            with pytest.raises(TimeoutError):
                second.recv(1)
            first.close()
            second.settimeout(60)
            assert second.recv(12) == b"HTTP/1.1 200"


def test_replays_hoarding_and_floods_are_refused(server, client, inputs):
    server.add_project(inputs, clones=9)
    server.serve_options += ["--units-per-host=2", "--rate-limit=1"]
    server.restart()
    first = client.assign()
    message, unit = client.download(first)
    client.upload(message, result(unit))

    for replay in (first["request"], first):
        with pytest.raises(v8.Refused, match="503 .*replay"):
            client.post("/api/assign", replay)
    client.headers = {**client.headers, "X-Forwarded-For": "192.0.2.1"}
    assignments = [client.assign() for _ in range(3)]
    client.claim(assignments[0])
    client.claim(assignments[1])
    for more in (assignments[2], client.request()):
        with pytest.raises(v8.Refused, match="503 this host already has the 2 units"):
            client.post("/api/assign", more)

    def refusal(**headers):
        reply = v8.fetch("GET", server.url + "/root.pem", headers={"X-Forwarded-For": "192.0.2.1", **headers})
        return reply.status != 200 and reply

    flooded = wait_until(lambda: refusal(**client.headers), pause_s=0)
    assert (flooded.status, int(flooded.headers["Retry-After"]) > 0) == (429, True)
    assert "too many requests from this address" in flooded.json()["error"]["message"]
    assert wait_until(refusal, pause_s=0).status == 503
    assert not refusal(**{"X-Forwarded-For": "192.0.2.2"})
    neighbours = (f"2001:db8::{number:x}" for number in itertools.count(1))
    assert wait_until(lambda: refusal(**{"X-Forwarded-For": next(neighbours)}), pause_s=0).status == 503


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_root_and_core_keys_never_touch_the_server(tmp_path, core, inputs, backend):
    site, vault = tmp_path / "site", tmp_path / "vault"
    with Server(site) as server:
        for path in list(site.iterdir()):
            path.rename(tmp_path / f"template-{path.name}")
        run("init", site, "--url", server.url, "--key-bits", 2048, "--offline-keys", vault)
        if backend == "fleet":
            server.move()
        assert [path.name for path in (site / "keys").iterdir()] == ["servers.pem"]
        assert "sign-core" in server.run("publish-core", core, check=False).stderr

        run("sign-core", vault, core, "--out", tmp_path / "signed")
        signed = tmp_path / "signed" / core.name
        good = signed.read_bytes()
        signed.write_bytes(good.replace(b"#!/bin/sh", b"#!/bin/zz"))
        assert "altered after it was signed" in server.run("publish-core", signed, check=False).stderr
        signed.write_bytes(good)
        server.publish(signed)
        server.start().add_project(inputs, gens=2)
        client = client_of(server)
        message, unit = client.download()
        assert client.fetch_core(message) == good

        run("renew", vault, "--key-bits", 2048)
        (vault / "keys/servers.pem").replace(site / "keys/servers.pem")

        assert client.upload(message, result(unit))["verdict"] == "accepted"
        assert client.download()[0]["wu"]["certificate"] != message["wu"]["certificate"]


@pytest.mark.skipif(FAKETIME is None, reason="libfaketime is not installed")
@pytest.mark.parametrize(
    ("has_root_key", "words"), [(True, "Renewed the"), (False, "Run pleat-server renew")]
)
def test_certificates_near_their_end_are_renewed_or_warned_of(tmp_path, has_root_key, words):
    # The store would refuse requests that are signed with this clock.
    with Server(tmp_path / "site") as server:
        before = (server.folder / "keys/servers.pem").read_text()
        if not has_root_key:
            (server.folder / "keys/root.key").unlink()

        server.start(env=os.environ | {"LD_PRELOAD": str(FAKETIME), "FAKETIME": "+1800d"})

        wait_until(lambda: words in server.log())
        assert ((server.folder / "keys/servers.pem").read_text() != before) == has_root_key

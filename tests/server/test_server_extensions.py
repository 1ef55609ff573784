"""Resumable transfers, receipts and hand-back, and what survives a kill or a full disk."""

import contextlib
import csv
import http.client
import random
import resource
import socket
import threading
import time

import pytest
from support import made_up, v8
from support.made_up import packed_state, result, unit_files
from support.paths import is_sanitized
from support.proxy import LOST_REPLY, Fault, Proxy
from support.server import BACKENDS, Server
from support.v8_server import flip
from support.waiting import wait_until

LOST = (OSError, http.client.HTTPException)


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, inputs, request):
    with Server(tmp_path / "site", core, backend=request.param) as server:
        server.add_project(inputs, gens=2)
        yield server.start()


@pytest.fixture
def client(server):
    return v8.ExtendedClient(server.url, server.root)


def bulky(unit, size=300_000):
    return result(unit, files={"science.log": random.Random(1).randbytes(size)})


def test_extensions_are_used_only_when_asked_for(server, client):
    assert client.fetch("GET", "/root.pem").headers["Pleat-Extensions"] == "1"
    assert "Pleat-Extensions" not in v8.fetch("GET", server.url + "/root.pem").headers


def test_units_and_cores_can_be_fetched_in_parts(server, client):
    message, unit = client.download()
    core_path = message["assignment"]["data"]["core"]["url"].removeprefix(server.url)

    for path, whole in [
        (f"/api/units/{v8.unit_id(message)}/data", unit),
        (core_path, client.fetch_core(message)),
    ]:
        rest = client.fetch("GET", path, Range="bytes=1000-")
        assert (rest.status, rest.body) == (206, whole[1000:])
        assert rest.headers["Content-Range"] == f"bytes 1000-{len(whole) - 1}/{len(whole)}"
        assert client.fetch("GET", path, Range="bytes=3-9").body == whole[3:10]
        assert client.fetch("GET", path, Range="bytes=-5").body == whole[-5:]
        assert client.fetch("GET", path, Range="bytes=9-3").body == whole
        assert client.fetch("GET", path, Range=f"bytes={len(whole)}-").status == 416


def test_an_upload_cut_again_and_again_sends_each_byte_once(server, client):
    message, unit = client.download()
    payload = bulky(unit)

    with Proxy(server.port) as proxy:
        proxy.always("PUT ", Fault(cut_upload=70_001))
        distant = v8.ExtendedClient(proxy.url, server.root)
        while (offset := distant.offer(message, payload)) < len(payload):
            with contextlib.suppress(*LOST):
                distant.put(message, offset, payload[offset:])
                break
            server.restart()
        proxy.script("POST /api/results", LOST_REPLY)
        with pytest.raises(LOST):
            distant.offer(message, payload)
        server.restart()
        receipt = distant.offer(message, payload)

        assert proxy.uploaded("PUT ") == len(payload)
    assert (receipt["verdict"], receipt["credit"] >= 1000) == ("accepted", True)
    assert client.offer(message, payload) == receipt
    assert server.status()["done"] == 1
    assert not server.stored("uploads/")


def test_a_stale_connection_cannot_spoil_an_upload(server, client):
    message, unit = client.download()
    payload = bulky(unit)
    client.offer(message, payload)
    head = f"PUT /api/units/{v8.unit_id(message)}/result?offset=0 HTTP/1.1\r\nContent-Length: 3000\r\n\r\n"

    with socket.create_connection(("127.0.0.1", server.port)) as stale:
        stale.sendall(head.encode() + payload[:1000])
        wait_until(lambda: client.offer(message, payload) == 1000)
        assert client.put(message, 1000, payload[1000:2000]).json() == {"offset": 2000}
        stale.sendall(payload[1000:3000])
        wait_until(lambda: client.offer(message, payload) == 3000)

    assert client.put(message, 3001, b"a gap").status == 409
    assert client.put(message, 3000, payload[3000:] + b"too much").json() == {"offset": len(payload)}
    assert client.offer(message, payload)["verdict"] == "accepted"


def test_damaged_bytes_are_asked_for_again(server, client):
    message, unit = client.download()
    payload = result(unit)
    assert client.put(message, 0, payload).status == 409
    client.offer(message, payload)

    client.put(message, 0, flip(payload))

    assert client.offer(message, payload) == 0
    assert client.upload(message, payload)["verdict"] == "accepted"


def test_the_last_put_is_answered_with_the_receipt_if_that_is_asked_for(server, client):
    message, unit = client.download()
    payload = result(unit)
    client.offer(message, payload)
    assert client.put(message, 0, flip(payload), receipt=True).json() == {"offset": len(payload)}
    assert client.offer(message, payload) == 0
    assert client.put(message, 0, payload[:9], receipt=True).json() == {"offset": 9}

    receipt = client.receipt(message, client.put(message, 9, payload[9:], receipt=True).json())

    assert (receipt["verdict"], receipt["sha256"]) == ("accepted", v8.sha256_b64(payload))
    assert server.restart().status()["done"] == 1
    assert client.offer(message, payload) == receipt
    assert not server.stored("uploads/")


def test_files_that_were_stored_just_before_a_crash_serve_the_repeat(server, client):
    message, unit = client.download()
    client.upload(message, result(unit))
    stored = server.stored("results/")
    folders = {path: path.stat().st_ino for path in server.folder.glob("payloads/results/*/*/*/*")}
    server.kill()
    server.sql(
        "DELETE FROM receipts",
        "DELETE FROM units WHERE gen = 1",
        "UPDATE attempts SET closed = 0",
        "UPDATE units SET state = 'waiting', result_key = ''",
    )
    server.start()

    assert client.upload(message, result(unit))["verdict"] == "accepted"

    assert server.stored("results/") == stored
    assert all(path.stat().st_ino == inode for path, inode in folders.items())
    assert client.download()[0]["wu"]["data"]["gen"] == 1


def test_a_result_that_could_not_be_packed_again_is_rejected(server, client):
    message, unit = client.download()
    assert "too long" in client.upload(message, result(unit, files={"n" * 101: b""}))["reason"]
    message, unit = client.download()
    many = dict.fromkeys(map(str, range(200)), b"")
    assert "limit of 200 files" in client.upload(message, result(unit, files=many))["reason"]
    message, unit = client.download()
    assert client.upload(message, result(unit, files={"n" * 100: b""}))["verdict"] == "accepted"


def test_a_unit_that_a_dead_server_was_packing_is_sent_on_a_repeat_or_else_put_back(server, client, inputs):
    server.run("extend", "--project", 1, "--clones", 2)
    repeated, abandoned = client.assign(), client.assign()
    clones = [client.claim(assigned)["wu"]["data"]["clone"] for assigned in (repeated, abandoned)]
    server.sql("UPDATE attempts SET sha256 = substr(sha256, 1, 0)")
    server.restart()
    assert server.status()["running"] == 2

    assert client.download(repeated)[0]["wu"]["data"]["clone"] == clones[0]
    server.sql("UPDATE attempts SET issued = issued - 3600000")
    server.restart()

    wait_until(lambda: server.status() == {"waiting": 1, "running": 1, "done": 0, "failed": 0})
    assert client.download()[0]["wu"]["data"]["clone"] == clones[1]


def test_rejections_are_signed_and_repeatable(server, client):
    message, unit = client.download()
    payload = result(unit, step=50)

    receipt = client.upload(message, payload)

    assert (receipt["verdict"], receipt["credit"]) == ("rejected", 0)
    assert "ends at step 50" in receipt["reason"]
    assert client.offer(message, payload) == receipt
    assert server.status()["waiting"] == 1


def test_a_handed_back_unit_goes_on_from_its_checkpoint(server, client):
    message, unit = client.download()
    assert client.upload(message, result(unit, "handed-back", 60), "returned")["verdict"] == "accepted"

    # Neither a bad checkpoint, nor an earlier one, nor a dump loses it.
    bad = {"resume/state.xml.bz2": packed_state(step=70, x="NaN")}
    for payload, verdict in [
        (result(unit, "handed-back", 70, bad), "rejected"),
        (result(unit, "handed-back", 0), "accepted"),
    ]:
        assert client.upload(client.download()[0], payload, "returned")["verdict"] == verdict
    message, _ = client.download()
    assert client.receipt(message, client.dump(message))["verdict"] == "accepted"

    message, resumed = client.download()
    assert unit_files(resumed)["resume/state.xml.bz2"] == packed_state(step=60)
    assert unit_files(resumed)["resume/positions.xtc"] == made_up.xtc([50])
    assert client.upload(message, result(resumed))["verdict"] == "accepted"
    assert "resume/state.xml.bz2" not in unit_files(client.download()[1])
    assert len({name.split("/")[4] for name in server.stored("results/")}) == 1


def test_a_late_failure_leaves_a_checkpoint_that_it_never_used(server, client):
    other = v8.ExtendedClient(server.url, server.root, "other")
    late, unit = client.download()
    server.sql("UPDATE units SET reissue_at = 1")
    message, _ = other.download()
    other.upload(message, result(unit, "handed-back", 60), "returned")

    client.upload(late, result(unit, "failed"), "failed")

    assert "resume/state.xml.bz2" in unit_files(other.download()[1])


def test_a_unit_that_cannot_be_packed_holds_up_no_other(server, client):
    message, unit = client.download()
    client.upload(message, result(unit))
    server.run("extend", "--project", 1, "--clones", 2)
    message, unit = client.download()
    client.upload(message, result(unit))
    server.sql("UPDATE units SET start_key = 'lost/' || start_key WHERE clone = 0 AND gen = 1")

    with pytest.raises(v8.Refused, match="503 the server has a fault of its own"):
        client.download()

    assert client.download()[0]["wu"]["data"]["clone"] == 1
    assert "Cannot pack project 1 (run 0, clone 0, gen 1), so it is set aside" in server.log()
    server.sql(
        "UPDATE units SET start_key = substr(start_key, 6), reissue_at = 1 WHERE clone = 0 AND gen = 1"
    )
    message, unit = client.download()
    assert message["wu"]["data"]["clone"] == 0
    assert client.upload(message, result(unit))["verdict"] == "accepted"


def test_a_unit_whose_checkpoint_is_lost_starts_again(server, client):
    message, unit = client.download()
    client.upload(message, result(unit, "handed-back", 60), "returned")
    server.sql("UPDATE units SET resume_key = 'lost/' || resume_key")

    with pytest.raises(v8.Refused, match="503"):
        client.download()

    assert "resume/state.xml.bz2" not in unit_files(client.download()[1])
    assert "cannot be packed, so the unit starts again" in server.log()


def test_the_export_says_who_made_each_stretch_of_a_unit_that_was_handed_back(server, client, tmp_path):
    message, unit = client.download()
    client.upload(message, result(unit))
    for name, step, platform in [("ann", 30, "OpenCL"), ("bob", 20, "HIP"), ("cy", 60, "CPU")]:
        other = v8.ExtendedClient(server.url, server.root, name)
        message, unit = other.download()
        other.upload(message, result(unit, "handed-back", step, platform=platform), "returned")
    message, unit = client.download()
    client.upload(message, result(unit, platform="CUDA"))

    server.export(tmp_path / "out")

    rows = csv.DictReader((tmp_path / "out/run0/clone0/legs.csv").read_text().splitlines())
    assert [[row[key] for key in ("gen", "after_step", "last_step", "platform", "user")] for row in rows] == [
        ["1", "100", "130", "OpenCL", "ann"],
        ["1", "130", "160", "CPU", "cy"],
        ["1", "160", "200", "CUDA", "client"],
    ]


def test_a_hand_back_after_the_last_step_finishes_the_unit(server, client):
    # No core can go on from the last step, and a finished result is checked as strictly as any other.
    for spoil in [{"status": "handed-back"}, {"files": {"positions.xtc": None}}]:
        message, unit = client.download()
        assert client.upload(message, result(unit, **spoil), "returned")["verdict"] == "rejected"

    message, unit = client.download()
    receipt = client.upload(message, result(unit), "returned")
    assert receipt["verdict"] == "accepted" and receipt["credit"] > 0
    assert made_up.unit_description(client.download()[1])["gen"] == 1


def test_the_server_says_whether_a_unit_is_still_wanted(server, client, inputs):
    message, unit = client.download()
    assert client.ask(message) == "wanted"
    server.add_project(inputs, id=2, deadline=1)
    brief, brief_unit = client.download()
    client.upload(message, result(unit))
    assert client.ask(message) == "duplicate"

    wait_until(lambda: client.ask(brief) == "expired")

    assert client.offer(brief, result(brief_unit, "failed"), "failed")["verdict"] == "expired"
    assert server.status(2)["waiting"] == 1


def test_the_files_of_expired_units_and_dead_processes_are_swept(server, client, inputs):
    kept, kept_unit = client.download()
    server.add_project(inputs, id=2)
    brief, _ = client.download()
    client.put(brief, client.offer(brief, b"some bytes"), b"some")
    server.sql(f"UPDATE attempts SET expires = 1 WHERE id = '{v8.unit_id(brief)}'")
    (server.folder / "payloads/scratch/left-over").mkdir()

    server.restart()

    wait_until(lambda: not (server.folder / "payloads/scratch/left-over").exists())
    wait_until(lambda: not server.stored("uploads/"))
    assert client.fetch("GET", f"/api/units/{v8.unit_id(kept)}/data").body == kept_unit


def test_a_full_disk_is_never_a_verdict(server, client):
    message, unit = client.download()
    payload = bulky(unit, 2 << 20)
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)

    def limit_files(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, limits[1]))

    limit_files(1 << 20)
    reply = client.put(message, client.offer(message, payload), payload)
    assert (reply.status, reply.headers["Retry-After"]) == (503, "10")
    with pytest.raises(v8.Refused, match="503"):
        v8.Client(server.url, server.root).upload(message, payload)

    limit_files(limits[0])
    assert client.offer(message, payload) == 1 << 20
    # There is room for the upload, but not for what the server makes of it.
    (spool,) = server.folder.glob("payloads/uploads/*")
    spool.write_bytes(payload)
    for size in (1 << 20, 0):
        limit_files(size)
        with pytest.raises(v8.Refused, match="503 the server has a fault of its own"):
            client.offer(message, payload)

    limit_files(limits[0])
    assert client.offer(message, payload)["verdict"] == "accepted"


def test_a_large_result_takes_little_memory(server, client):
    if is_sanitized():
        pytest.skip("a sanitizer holds on to freed memory")
    message, unit = client.download()
    before = server.peak_memory_mib()
    payload = result(unit, files={"records.trr": bytes(48 << 20)})

    assert v8.Client(server.url, server.root).upload(message, payload)["results"]["status"] == "ok"

    assert server.peak_memory_mib() - before < 24


def test_kills_at_random_moments_lose_nothing_and_double_nothing(server, client, inputs, tmp_path):
    server.add_project(inputs, id=2, gens=20)
    finished, answers = threading.Event(), []

    def keep_killing():
        delays, stretch, seen = random.Random(7), 1, 0
        while not finished.wait(delays.uniform(0.01, 0.15) * stretch):
            server.restart()
            # On a busy machine a server must live longer to get anything done.
            stretch, seen = stretch * (1.3 if len(answers) == seen else 0.9), len(answers)

    def persist(call, *arguments, **options):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with contextlib.suppress(*LOST):
                answers.append(call(*arguments, **options))
                return answers[-1]
            time.sleep(0.01)
        raise TimeoutError

    killer = threading.Thread(target=keep_killing)
    killer.start()
    try:
        for gen in range(20):
            message, unit = persist(client.download, persist(client.assign, project={"exclude": [1]}))
            assert message["wu"]["data"]["gen"] == gen
            assert persist(client.upload, message, bulky(unit))["verdict"] == "accepted"
    finally:
        finished.set()
        killer.join()

    assert server.status(2) == {"waiting": 0, "running": 0, "done": 20, "failed": 0}
    assert "40 frames" in server.export(tmp_path / "out", 2).stdout

"""Input past a limit gets a clear refusal from a program with little memory, which then carries on."""

import bz2
import hashlib
import http.client
import json
import resource
import shutil
import socket
import tarfile

import pytest
from support import made_up, v8
from support.firehose import OK, Firehose
from support.live_files import file_sizes
from support.paths import is_sanitized
from support.script_core import ECHO, script_core
from support.server import Server
from support.v8_server import CORE_NAME, MockServer, core_archive

MIB, GIB = 1 << 20, 1 << 30
# This counts the whole stack of every thread, used or not.
DATA_CAP = 128 * MIB
RESIDENT_MIB = 40
MANIFEST = {"format": 1, "type": 80, "version": "1", "variant": "slim", "openmm": "8", "min_glibc": "2"}


def header(name, size=0):
    entry = tarfile.TarInfo(name)
    entry.size = size
    return entry.tobuf(tarfile.GNU_FORMAT)


def many_entries():
    folder = tarfile.TarInfo(CORE_NAME)
    folder.type = tarfile.DIRTYPE
    return folder.tobuf() * 10_001


def bomb(gib):
    """A sound core of a few hundred KiB, with a file that really expands to that size."""
    start = core_archive({"FahCore_50": b"#!/bin/sh\n"}, compression="")[:1024]
    zeros = bz2.compress(bytes(4 * MIB)) * (256 * gib)
    return bz2.compress(start + header(f"{CORE_NAME}/zeros", gib * GIB)) + zeros + bz2.compress(bytes(1024))


def all_free_space_but(folder, mib):
    return max(1, shutil.disk_usage(folder).free // MIB - mib)


def stored_bytes(folder):
    return sum(file_sizes(folder.rglob("*")))


@pytest.fixture
def mock(tmp_path, stack):
    return stack.enter_context(MockServer(tmp_path / "mock", script_core(), units=9))


@pytest.fixture
def start(mock, make_daemon):
    wrapper = [] if is_sanitized() else ["prlimit", f"--data={DATA_CAP}"]
    return lambda **options: make_daemon(mock, wrapper=wrapper, **options).start(max_units=1)


def assert_small(daemon):
    assert is_sanitized() or daemon.memory_mib() < RESIDENT_MIB


def assert_carries_on(daemon, mock):
    daemon.wait_for_slot(lambda _: mock.uploads or not daemon.ctl("unpause"))
    assert [(upload.status, upload.payload) for upload in mock.uploads] == [("ok", mock.payload)]
    assert_small(daemon)


@pytest.mark.parametrize(
    ("begin", "repeat", "reason"),
    [
        (OK + b"\r\n", b" ", "larger than the limit of 1.00MiB"),
        (OK + b"Transfer-Encoding: chunked\r\n\r\n", b"4\r\n[[[[\r\n", "larger than the limit of 1.00MiB"),
        (OK, b"Padding: " + b"x" * 1000 + b"\r\n", "header"),
        (OK + b"\r\n" + b"[" * 500_000, b"", "nested deeper than the limit of 32"),
        (OK + b"\r\n[" + b"0," * 400_000 + b"0]", b"", "more than the limit of 20000 values"),
    ],
    ids=["endless", "endless-chunks", "endless-headers", "deep", "wide"],
)
def test_the_daemon_refuses_a_reply_past_a_limit_and_asks_the_next_server(
    stack, mock, start, begin, repeat, reason
):
    hose = stack.enter_context(Firehose(begin, repeat))

    daemon = start(assignment_servers=f"{hose.url} {mock.url}")

    assert_carries_on(daemon, mock)
    assert reason in daemon.log().split("Trying the next server")[1].splitlines()[0]


@pytest.mark.parametrize(
    ("begin", "repeat", "reason"),
    [
        (OK + b"Content-Length: 99000000000\r\n\r\n", b" ", "the unit is larger than the limit of 4.00GiB"),
        (OK + b'\r\n{"data":"AAAA","more":"', b"A", "reply is larger than the limit of 1.00MiB"),
        (OK + b'\r\n{"data":"', b"A", "the disk is too full"),
    ],
    ids=["announced", "endless-message", "endless-payload"],
)
def test_the_daemon_refuses_a_unit_past_a_limit(tmp_path, stack, mock, start, begin, repeat, reason):
    mock.assignment = {"ws_url": stack.enter_context(Firehose(begin, repeat)).url}
    daemon = start(min_free_disk=all_free_space_but(tmp_path, 64 if "disk" in reason else 1 << 30))

    daemon.wait_for_reason(reason)

    assert stored_bytes(daemon.folder) < 2 * GIB
    assert_small(daemon)


def test_the_daemon_refuses_a_signed_size_past_the_limit(mock, start):
    mock.wu = {"size": 4 * GIB + 1}
    daemon = start()

    daemon.wait_for_reason("'size' is larger than the limit of 4.00GiB")

    mock.wu = {}
    assert_carries_on(daemon, mock)


@pytest.mark.parametrize(
    ("length", "reason"),
    [(b"Content-Length: 4294967297\r\n", "larger than its limit of 4.00GiB"), (b"", "the disk is too full")],
    ids=["announced", "endless"],
)
def test_the_daemon_refuses_a_core_download_past_a_limit(tmp_path, stack, mock, start, length, reason):
    hose = stack.enter_context(Firehose(OK + length + b"\r\n", b"x", signer=mock.url))
    digest = hashlib.sha256(mock.core).hexdigest()
    mock.assignment = {"core": {"type": "0x50", "url": f"{hose.url}/cores/big.tar", "sha256": digest}}
    daemon = start(min_free_disk=all_free_space_but(tmp_path, 1 << 30 if length else 64))

    daemon.wait_for_reason(reason)

    assert stored_bytes(daemon.folder) < 2 * GIB
    assert_small(daemon)


@pytest.mark.parametrize(
    ("make_core", "reason"),
    [
        (lambda: bz2.compress(many_entries(), 1), "more than the limit of 10000 entries"),
        (lambda: bomb(9), "expands to more than the limit of 8.00GiB"),
        (lambda: bomb(7), "the disk is too full"),
    ],
    ids=["entries", "bomb", "fills-the-disk"],
)
def test_a_signed_core_that_expands_past_a_limit_is_not_unpacked(tmp_path, mock, start, make_core, reason):
    mock.core = make_core()
    daemon = start(min_free_disk=all_free_space_but(tmp_path, 4096))

    daemon.wait_for_reason(reason)

    assert stored_bytes(daemon.folder) < 16 * MIB
    assert "download" not in mock.steps
    mock.core = script_core()
    assert_carries_on(daemon, mock)


def test_a_core_that_floods_every_output_costs_little(mock, start):
    progress = json.dumps({"type": "progress", "phase": "stepping", "step": 1, "total_steps": 2})
    script = f"""#!/bin/sh
        case "$*" in *-self-test*) exit 100;; esac
        cd "./$2"
        yes 'a line of the log' | head -c 60M >logfile_01.txt
        head -c 60M /dev/zero; head -c 60M /dev/zero >&2; head -c 60M /dev/zero >&3
        yes '{progress}' | head -n 5000 >&3
        {ECHO}"""
    manifest = json.dumps(MANIFEST | {"platforms": ["CPU"]})
    mock.core = core_archive({"FahCore_50": script.encode(), "core.json": manifest.encode()})

    daemon = start()

    assert_carries_on(daemon, mock)
    assert "of this log skipped" in daemon.log()
    assert daemon.log().count("a line of the log") < 60 * MIB / 18 / 10


def test_a_result_past_the_limit_is_not_read(mock, start):
    mock.core = script_core("truncate -s 1T wuresults_01.dat; exit 100")
    daemon = start()

    daemon.wait_for_log("the result is larger than the limit of 4.00GiB")

    assert all(upload.status != "ok" for upload in mock.uploads)
    assert_small(daemon)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    (folder / "core.tar").write_bytes(script_core(compression=""))
    with Server(folder / "site", folder / "core.tar") as server:
        server.add_project(made_up.write_inputs(folder / "inputs"), clones=20, gens=1)
        server.start()
        if not is_sanitized():
            resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (DATA_CAP, DATA_CAP))
        yield server


def assert_still_serves(server):
    client = v8.ExtendedClient(server.url, server.root)
    message, unit = client.download()
    assert client.upload(message, made_up.result(unit))["verdict"] == "accepted"


@pytest.mark.parametrize(
    ("path", "rest", "status", "reason"),
    [
        ("results", b"Content-Length: 99000000000\r\n\r\n", 413, "larger than the limit"),
        ("assign", b"Padding: " + b"x" * 20_000 + b"\r\n\r\n", 431, "header"),
        (
            "assign",
            b"Transfer-Encoding: chunked\r\n\r\n100001\r\n" + b" " * (MIB + 1) + b"\r\n0\r\n\r\n",
            400,
            "limit of 1.00MiB",
        ),
        ("results", b"Content-Length: 1048577\r\n\r\n" + b"[" * (MIB + 1), 400, "limit of 1.00MiB"),
        ("assign", b"Content-Length: 800001\r\n\r\n[" + b"0," * 400_000, 400, "limit of 20000 values"),
    ],
    ids=["announced", "header", "chunked", "beside-the-payload", "wide"],
)
def test_the_server_refuses_a_request_past_a_limit(server, path, rest, status, reason):
    with socket.create_connection(("127.0.0.1", server.port), timeout=120) as connection:
        connection.sendall(f"POST /api/{path} HTTP/1.1\r\nHost: {server.address}\r\n".encode() + rest)
        reply = http.client.HTTPResponse(connection)
        reply.begin()
        assert reply.status == status
        assert reason in reply.read().decode()

    assert_still_serves(server)


def test_the_server_refuses_an_offer_past_the_limit(server):
    client = v8.ExtendedClient(server.url, server.root)
    message, _ = client.download()

    with pytest.raises(v8.Refused, match="400 .*'size' is larger than the limit of 4.00GiB"):
        client.post("/api/results", client.sign_results(message, b"") | {"size": 4 * GIB + 1})


def with_members(unit, members):
    """A result whose tar goes on with these bytes after result.json."""
    return made_up.result(unit)[: 3 * 512] + members


def with_state(unit, start, repeat):
    """A result whose final state goes on for 16 GiB."""
    state = (
        bz2.compress(b'<State type="State">' + start) + bz2.compress(repeat * (MIB // len(repeat))) * 16_384
    )
    return made_up.result(unit, files={"checkpointState.xml.bz2": state})


@pytest.mark.parametrize(
    ("make_result", "reason"),
    [
        (lambda unit: with_members(unit, many_entries()), "more than the limit of 10000 entries"),
        (lambda unit: with_members(unit, header("zeros", 9 * GIB)), "more than the limit of 8.00GiB"),
        (lambda unit: made_up.result(unit, total_steps=1e300), "'total_steps' is not a whole number"),
        (lambda unit: with_state(unit, b'<a b="', b"x"), "a tag is longer than the limit"),
        (lambda unit: with_state(unit, b"<a>" * 100, b" "), "nested deeper than the limit of 64"),
    ],
    ids=["entries", "size", "number", "endless-tag", "deep"],
)
def test_the_server_rejects_a_result_past_a_limit(server, make_result, reason):
    client = v8.ExtendedClient(server.url, server.root)
    message, unit = client.download()

    receipt = client.upload(message, make_result(unit))

    assert (receipt["verdict"], reason in receipt["reason"]) == ("rejected", True), receipt
    assert_still_serves(server)

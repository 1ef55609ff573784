"""What one sender can make a server hold: connections, threads, disk and units."""

import http.client
import json
import os
import select
import socket
import ssl
from pathlib import Path

import pytest
from support import v8
from support.live_files import file_sizes, nameless_files
from support.made_up import result
from support.server import BACKENDS, Server
from support.slow_peers import SlowPeers, head, made_up_address
from support.waiting import wait_until

MIB = 1 << 20


@pytest.fixture
def make_server(tmp_path, core, inputs, stack):
    def make(*options, **keywords):
        server = stack.enter_context(Server(tmp_path / "site", core, **keywords))
        server.add_project(inputs, clones=8)
        server.serve_options += options
        return server.start()

    return make


def client_at(server, name, address, kind=v8.ExtendedClient):
    client = kind(server.url, server.root, name)
    client.headers = {**client.headers, "X-Forwarded-For": address}
    return client


def large_result(unit, size):
    return result(unit, files={"science.log": b"a line\n" * (size // 7)})


def bytes_on_disk(server):
    """In its payloads, and in the files without a name that it has open."""
    return sum(file_sizes([*server.folder.glob("payloads/**/*"), *nameless_files(server.process.pid)]))


def reply_on(connection):
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    return reply.status, json.loads(reply.read())


def test_slow_connections_take_no_thread_and_hold_up_no_unit_and_are_logged(make_server, stack):
    server = make_server()
    client = v8.ExtendedClient(server.url, server.root)
    message, unit = client.download()
    payload = large_result(unit, MIB // 2)
    assert client.offer(message, payload) == 0
    peers = stack.enter_context(SlowPeers(server.port))
    path = f"/api/units/{v8.unit_id(message)}/result?offset=0"
    for number in range(300):
        peers.open(head("PUT", path, len(payload), made_up_address(number)) + payload[:100])
    peers.open_unsigned(900)
    peers.trickle()

    assert wait_until(lambda: client.offer(message, payload)) == 100
    assert client.upload(message, payload)["verdict"] == "accepted"
    assert wait_until(lambda: server.metrics()["pleat_connections"] >= 1200)
    assert len(list(Path(f"/proc/{server.process.pid}/task").iterdir())) <= 2 + max(32, 4 * os.cpu_count())
    server.wait_for_log("connections are slow or idle, most of all from 127.0.0.1")
    assert server.stop() == 0


def test_a_trickle_over_tls_arrives_whole(make_server, tmp_path):
    certificate, key = v8.tls_files(tmp_path)
    server = make_server(tls=(certificate, key))
    tls = ssl.create_default_context(cafile=certificate)
    client = v8.ExtendedClient(server.url, server.root, tls=tls)
    message, unit = client.download()
    payload = result(unit)
    client.offer(message, payload)

    with tls.wrap_socket(
        socket.create_connection(("127.0.0.1", server.port), 60), server_hostname="localhost"
    ) as slow:
        slow.sendall(head("PUT", f"/api/units/{v8.unit_id(message)}/result?offset=0", len(payload)))
        # Each byte waits until the server has stored the one before, so it soon reads them at intervals.
        for held in range(1, 7):
            slow.sendall(payload[held - 1 : held])
            wait_until(lambda held=held: client.offer(message, payload) == held)
        for start in range(6, len(payload), 10):
            slow.sendall(payload[start : start + 10])
        assert reply_on(slow) == (200, {"offset": len(payload)})

    assert client.offer(message, payload)["verdict"] == "accepted"


def test_an_address_with_too_many_connections_loses_the_newest_and_others_are_served(make_server, stack):
    server = make_server("--connections-per-address=5")
    peers = stack.enter_context(SlowPeers(server.port))

    crowd = [peers.open(source="127.0.0.2") for _ in range(8)]

    wait_until(lambda: len(select.select(crowd, [], [], 0)[0]) == 3)
    assert select.select(crowd, [], [], 0)[0] == crowd[5:]
    assert peers.open(b"GET /healthz HTTP/1.0\r\n\r\n", source="127.0.0.3").recv(12) == b"HTTP/1.1 200"
    assert server.metrics()["pleat_connections_dropped_total"] == 3
    assert server.log().count("127.0.0.2 has the 5 connections that one address may have") == 1


@pytest.mark.parametrize("envelopes", ["none", "forged"])
def test_a_payload_without_signed_envelopes_before_it_never_reaches_the_disk(make_server, stack, envelopes):
    server = make_server()
    client = v8.Client(server.url, server.root)
    message, _ = client.download()
    message["wu"]["data"]["gen"] = 7
    start = json.dumps(client.sign_results(message, b"") if envelopes == "forged" else {"a": 1})[:-1]
    before = bytes_on_disk(server)
    sender = stack.enter_context(SlowPeers(server.port)).open(head("POST", "/api/results", 4 << 30))

    sender.sendall(f'{start},"data":"'.encode() + b"A" * MIB)
    assert client.fetch("GET", "/healthz").status == 200 and bytes_on_disk(server) == before
    sender.sendall(b"A" * MIB)

    status, reply = reply_on(sender)
    assert status == 400 and "must come after its signed envelopes" in reply["error"]["reason"]
    assert ("does not match" if envelopes == "forged" else "'request' is missing") in reply["error"]["reason"]
    assert bytes_on_disk(server) == before


def test_one_address_cannot_fill_the_memory_with_unverified_messages(make_server, stack):
    server = make_server()
    peers = stack.enter_context(SlowPeers(server.port))
    nearly_whole = head("POST", "/api/assign", MIB, "198.18.0.1") + b" " * (MIB - 1)

    senders = [peers.open(nearly_whole) for _ in range(9)]

    refused, *_ = wait_until(lambda: select.select(senders, [], [], 0)[0])
    assert reply_on(refused)[0] == 503
    assert client_at(server, "neighbour", "198.18.0.1").download()[0]["wu"]["data"]["clone"] == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_host_and_an_address_have_only_so_much_room_for_uploads(make_server, backend):
    server = make_server("--upload-mib-per-host=3", "--upload-mib-per-address=5", backend=backend)
    ada, bob, eve = (client_at(server, name, "198.18.0.1") for name in ("Ada", "Bob", "Eve"))

    def take(client):
        message, unit = client.download()
        return message, large_result(unit, 2 * MIB)

    first, second, third, fourth = take(ada), take(ada), take(bob), take(eve)
    assert [ada.offer(*first), bob.offer(*third)] == [0, 0]
    server.restart()

    with pytest.raises(v8.Refused, match="503 .* of this host would pass the limit of 3.00MiB"):
        ada.offer(*second)
    with pytest.raises(v8.Refused, match="503 .* of this address would pass the limit of 5.00MiB"):
        eve.offer(*fourth)
    assert eve.put(fourth[0], 0, fourth[1][:1000]).status == 409
    assert client_at(server, "Eve", "198.18.0.2").upload(*fourth)["verdict"] == "accepted"
    assert [ada.upload(*work)["verdict"] for work in (first, second)] == ["accepted"] * 2


def test_a_plain_upload_is_held_to_the_same_room(make_server):
    server = make_server("--upload-mib-per-host=2")
    client = v8.Client(server.url, server.root)
    message, unit = client.download()

    with pytest.raises(v8.Refused, match="503 .* of this host would pass the limit of 2.00MiB"):
        client.upload(message, large_result(unit, 2 * MIB + 100_000))

    assert client.upload(message, large_result(unit, 3 * MIB // 2))["results"]["status"] == "ok"


@pytest.mark.parametrize("backend", BACKENDS)
def test_new_keys_get_an_address_no_more_units(make_server, backend):
    server = make_server("--units-per-address=2", backend=backend)
    ada, bob, eve = (
        client_at(server, name, f"2001:db8::{n}") for n, name in enumerate(("Ada", "Bob", "Eve"))
    )
    offer = eve.assign()
    (message, unit), _ = ada.download(), bob.download()

    for ask in (eve.assign, lambda: eve.claim(offer)):
        with pytest.raises(v8.Refused, match="503 the hosts at this address already have the 2 units"):
            ask()

    assert client_at(server, "Eve", "2001:db8:1::1").download()[0]["wu"]["data"]["clone"] == 2
    ada.upload(message, result(unit))
    assert eve.download()[0]["wu"]["data"]["clone"] == 3

"""What a server does with revoked keys and a new root, seen by a client that shares no code with it."""

import re
import shutil

import pytest
from support import v8
from support.lab_keys import forge, key_id, pem_blocks, verify
from support.made_up import result
from support.server import BACKENDS, Server, run


def client_of(server):
    return v8.ExtendedClient(server.url, server.root)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_revoked_server_key_vouches_only_for_the_units_that_were_out(
    tmp_path, core, inputs, stack, backend
):
    server = stack.enter_context(Server(tmp_path / "site", core, backend=backend)).start()
    server.add_project(inputs, clones=3)
    client, file = client_of(server), server.folder / "keys/servers.pem"
    (message, unit), offer, stolen = client.download(), client.assign(), pem_blocks(file)
    assert client.fetch("GET", "/api/keys").status == 404
    server.run("renew")

    server.run("revoke-key", "--server")

    keys = verify(client.root, "keys", client.fetch("GET", "/api/keys").json()["keys"])
    assert keys["servers"] == [key_id(pem_blocks(file)[n]) for n in (1, 3)]
    assert keys["cores"] == [key_id(pem_blocks(server.folder / "keys/core.pem")[1])]
    assert client.assign()["assignment"]["data"]["key_statement"] == keys["version"]
    with pytest.raises(v8.Refused, match="503 .*has been revoked"):
        client.claim(offer)
    with pytest.raises(v8.Refused, match="400 .*has been revoked"):
        client.upload(forge(stolen, message, credit=10**9), result(unit))
    assert (
        client.upload(forge(stolen, message | {"request": client.request()}), result(unit))["verdict"]
        == "expired"
    )
    other_bytes = forge(stolen, message, wu={"sha256": v8.sha256_b64(b"other inputs")})
    assert client.upload(other_bytes, result(unit))["verdict"] == "expired"
    assert client.upload(message, result(unit))["verdict"] == "accepted"
    assert server.status() == {"waiting": 2, "running": 0, "done": 1, "failed": 0}


def test_revoking_the_cores_key_leaves_the_servers_keys_listed(tmp_path, core, stack):
    server = stack.enter_context(Server(tmp_path / "site", core)).start()
    before = pem_blocks(server.folder / "keys/servers.pem")

    server.run("revoke-key", "--core")

    listed = client_of(server).fetch("GET", "/api/keys").json()["keys"]["data"]["servers"]
    assert listed[2:] == [key_id(before[n]) for n in (1, 3)]


def test_neither_an_old_file_nor_a_lost_one_undoes_a_revocation(tmp_path, core, stack):
    server = stack.enter_context(Server(tmp_path / "site", core)).start()
    client, file = client_of(server), server.folder / "keys/servers.pem"
    stolen = file.read_text()
    server.run("revoke-key", "--server")
    first = client.fetch("GET", "/api/keys").json()["keys"]["data"]

    file.write_text(stolen)
    assert client.fetch("GET", "/api/keys").json()["keys"]["data"] == first
    assert "or has revoked it" in server.log() and "or has revoked it" in server.refusal("status")
    file.unlink()
    server.run("renew", "--key-bits", 2048)

    second = client.fetch("GET", "/api/keys").json()["keys"]["data"]
    assert second["version"] > first["version"] and second["servers"][2:] == first["servers"]
    assert "--server, --core or both" in server.refusal("revoke-key")


def test_offline_keys_revoke_a_core_key_and_hand_over_to_a_new_root(tmp_path, core, inputs, stack):
    vault, signed = tmp_path / "vault", tmp_path / "signed"
    run("init", tmp_path / "new", "--url", "http://127.0.0.1:1", "--key-bits", 2048, "--offline-keys", vault)
    server = stack.enter_context(Server(tmp_path / "site", template=tmp_path / "new")).start()

    def publish():
        run("sign-core", vault, core, "--out", signed)
        return server.publish(next(signed.glob("*.tar"))).stdout

    publish()
    server.add_project(inputs, clones=3)
    old_client = client_of(server)
    message, unit = old_client.download()
    assert "root.key is needed" in server.refusal("revoke-key", "--core")
    run("revoke-key", vault, "--core")
    shutil.copy(vault / "keys/servers.pem", server.folder / "keys")
    with pytest.raises(v8.Refused, match="503 .*core"):
        old_client.assign()
    assert "signed by a revoked key" in server.run("status").stdout
    assert "is revoked" in server.refusal("publish-core", next(signed.glob("*.tar")))
    publish()
    assert old_client.assign()["assignment"]["data"]["core"] == message["assignment"]["data"]["core"]

    fingerprint = re.search(r"SHA-256\): (\w+)", run("new-root", vault).stdout)[1]
    shutil.copy(vault / "keys/servers.pem", server.folder / "keys")
    shutil.copy(vault / "root.pem", server.folder)
    assert "for the units that went out under the former root" in publish()

    client = client_of(server.restart())
    (succession,) = client.fetch("GET", "/api/keys").json()["successions"]
    assert verify(old_client.root, "succession", succession, "former_signature")["to"] == client.root
    assert verify(client.root, "succession", succession)["from"] == old_client.root
    assert server.fingerprint == fingerprint and client.fetch("GET", "/root.pem").body.decode() == client.root
    assert old_client.root.encode() in client.fetch_core(message)
    assert client.root.encode() in client.fetch_core(client.assign())
    assert client.upload(message, result(unit))["verdict"] == "accepted"


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_root_whose_key_is_lost_is_replaced_and_the_lab_backs_up(tmp_path, core, inputs, stack, backend):
    server = stack.enter_context(Server(tmp_path / "site", core, backend=backend)).start()
    server.add_project(inputs, clones=2)
    message, unit = client_of(server).download()
    (server.folder / "keys/root.key").unlink()
    assert "root.key is needed" in server.refusal("new-root")

    assert "must join again" in server.run("new-root", "--without-former-key").stdout
    server.publish(core)
    server.run("backup", "--out", tmp_path / "backup")
    run("restore", tmp_path / "restored", "--from", tmp_path / "backup", "--keep-secrets")

    restored = stack.enter_context(Server(tmp_path / "copy", template=tmp_path / "restored")).start()
    for lab in (server, restored):
        client = client_of(lab)
        assert "former_signature" not in client.fetch("GET", "/api/keys").json()["successions"][0]
        assert client.upload(message, result(unit))["verdict"] == "accepted"
        assert client.download()[0]["wu"]["data"]["clone"] == 1

"""A restore undoes no revocation, and loses no unit that went out after the backup."""

import os
import shutil

import pytest
from releases.versions import clock_set_back
from support import v8
from support.lab_keys import forge, key_id, listed_keys, pem_blocks
from support.made_up import result
from support.server import BACKENDS, Server, run


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, stack, request):
    return stack.enter_context(Server(tmp_path / "site", core, backend=request.param)).start()


def client_of(server, name="client"):
    return v8.ExtendedClient(server.url, server.root, name)


def ids_in(folder):
    blocks = pem_blocks(folder / "keys/servers.pem") + pem_blocks(folder / "keys/core.pem")
    return {key_id(block) for block in blocks if "BEGIN CERTIFICATE" in block}


def test_no_key_or_token_of_a_backup_counts_after_a_restore(server, core, inputs, tmp_path):
    def status_with(token):
        return v8.fetch(
            "GET", server.url + "/api/v1/hosts", None, {"Authorization": f"Bearer {token}"}
        ).status

    server.add_project(inputs)
    stolen = server.add_token("Ada")
    server.run("revoke-key", "--server")
    server.run("backup", "--out", tmp_path / "backup")
    assert status_with(stolen) == 200

    said = server.restore(tmp_path / "backup").stdout
    server.run("renew")

    keys = listed_keys(server.start())
    assert not ids_in(tmp_path / "backup") & {*keys["servers"], *keys["cores"]}
    assert "tokens are revoked (Ada)" in said and "add-token" in said and "publish-core" in said
    assert (status_with(server.add_token("Ada")), status_with(stolen)) == (200, 401)
    assert server.url in said and "the lab offers no core" in server.run("status").stdout
    with pytest.raises(v8.Refused, match="503 .*core"):
        client_of(server).assign()
    server.publish(core)
    assert client_of(server).download()


def test_with_offline_keys_a_restored_server_waits_for_the_latest(tmp_path):
    vault, lab = tmp_path / "vault", tmp_path / "lab"
    run("init", tmp_path / "old", "--url", "http://127.0.0.1:1", "--key-bits", 2048, "--offline-keys", vault)
    run("backup", tmp_path / "old", "--out", tmp_path / "backup")
    run("revoke-key", vault, "--server")

    assert "Copy root.pem and keys/servers.pem" in run("restore", lab, "--from", tmp_path / "backup").stdout

    assert "servers.pem" in run("serve", lab, "--check-config", check=False).stderr
    shutil.copy(vault / "keys/servers.pem", lab / "keys")
    assert "valid" in run("serve", lab, "--check-config").stdout


def test_a_revoked_key_vouches_for_a_forgotten_unit_only_as_the_lab_would_have_sent_it(
    server, inputs, tmp_path
):
    server.add_project(inputs, clones=3, key=7, deadline=600, timeout=600)
    server.run("backup", "--out", tmp_path / "backup")
    # The backup has not even the keys that sealed these units.
    server.run("renew")
    client, stolen = client_of(server), pem_blocks(server.folder / "keys/servers.pem")
    invited = {"project": {"cause": "any", "beta": False, "key": 7}}
    (message, unit), asked, late = (client.download(client.assign(**invited)) for _ in range(3))

    server.restore(tmp_path / "backup", "--keep-secrets")
    server.run("revoke-key", "--server")
    server.start()

    other_core = message["assignment"]["data"]["core"] | {"sha256": "0" * 64}
    for forged in (
        forge(stolen, message, wu={"sha256": v8.sha256_b64(b"other inputs")}),
        forge(stolen, message | {"request": client.request()}),
    ):
        assert client.upload(forged, result(unit))["verdict"] == "expired"
    with pytest.raises(v8.Refused, match="503 .*lacks this result's core"):
        client.upload(forge(stolen, message, core=other_core), result(unit))
    assert client.ask(forge(stolen, message, core=other_core)) == "expired"
    assert client.upload(message, result(unit, "failed"), "failed")["verdict"] == "expired"
    assert server.status() == {"waiting": 3, "running": 0, "done": 0, "failed": 0}
    assert client.upload(message, result(unit))["verdict"] == "accepted"
    assert client.ask(asked[0]) == "wanted" and client.download(asked[0])[1] == asked[1]
    server.kill()
    server.start(env=os.environ | clock_set_back(-700))
    assert client.upload(late[0], result(late[1]))["verdict"] == "expired"


def test_a_unit_whose_core_the_backup_lacks_waits_until_the_lab_has_published_again(
    core, inputs, tmp_path, stack
):
    server = stack.enter_context(Server(tmp_path / "site")).start()
    server.add_project(inputs)
    server.run("backup", "--out", tmp_path / "backup")
    server.publish(core)
    client = client_of(server)
    message, unit = client.download()

    server.restore(tmp_path / "backup")
    server.start()

    with pytest.raises(v8.Refused, match="503 .*lacks this unit's core"):
        client.ask(message)
    server.publish(core)
    assert client.ask(message) == "wanted"
    assert client.upload(message, result(unit))["verdict"] == "accepted"


def test_terms_that_were_raised_after_the_backup_count_as_the_backups(server, core, inputs, tmp_path):
    server.add_project(inputs, clones=2, credit=100, deadline=600, timeout=600)
    server.run("backup", "--out", tmp_path / "backup")
    client = client_of(server)
    before = client.download()
    server.run("edit-project", "--project", 1, "--credit", 10**6, "--deadline", 10**6, "--timeout", 10**6)
    after = client.download()

    server.restore(tmp_path / "backup")
    server.start()

    receipts = [client.upload(message, result(unit)) for message, unit in (before, after)]
    assert [receipt["verdict"] for receipt in receipts] == ["accepted"] * 2
    assert 100 <= receipts[0]["credit"] < 10**4
    assert receipts[1]["credit"] == pytest.approx(receipts[0]["credit"], rel=0.5)


def test_a_restored_root_hands_over_only_if_it_is_the_one_last_published(tmp_path, stack):
    server = stack.enter_context(Server(tmp_path / "site"))
    first = server.fingerprint
    server.run("backup", "--out", tmp_path / "backup")
    server.run("new-root")
    second, latest = server.fingerprint, shutil.copytree(server.folder, tmp_path / "latest")
    run("restore", tmp_path / "other", "--from", tmp_path / "backup")
    server.restore(tmp_path / "backup")

    assert "Add --from" in server.refusal("new-root")
    assert "Copy the lab's latest root.pem and keys/" in server.refusal("new-root", "--from", second)
    assert server.fingerprint == first
    run("new-root", tmp_path / "other", "--from", first)

    shutil.copy(latest / "root.pem", server.folder)
    shutil.copytree(latest / "keys", server.folder / "keys", dirs_exist_ok=True)
    server.run("new-root")
    successions = v8.fetch("GET", server.start().url + "/api/keys").json()["successions"]
    assert [each["data"]["to"] for each in successions] == [
        (latest / "root.pem").read_text(),
        server.root.read_text(),
    ]

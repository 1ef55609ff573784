"""What a lab cannot afford to lose: exports, backups, keys and released cores."""

import resource
import shutil
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from support import v8
from support.made_up import core_xml, result, write_inputs
from support.paths import PLEAT_SERVER
from support.server import BACKENDS, Server, run
from support.v8_server import core_archive

INIT = ("--url", "http://127.0.0.1:1", "--key-bits", 2048)


@pytest.fixture(params=BACKENDS)
def server(tmp_path, core, request):
    with Server(tmp_path / "site", core, backend=request.param) as server:
        yield server.start()


def fold(server, count=1, key=0, **claims):
    client = v8.ExtendedClient(server.url, server.root)
    for _ in range(count):
        message, unit = client.download(client.assign(project={"key": key}))
        assert client.upload(message, result(unit, **claims))["verdict"] == "accepted"


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def refused_export(server, out, project=1):
    """Returns the error, once it is clear that nothing has changed."""
    before = contents(out)
    done = server.run("export", "--project", project, "--out", out, check=False)
    assert (done.returncode, contents(out)) == (1, before), done.stdout
    return done.stderr


def test_an_export_replaces_nothing_but_its_own(server, inputs, tmp_path):
    out = tmp_path / "out"
    server.add_project(inputs, gens=2)
    server.add_project(inputs, id=2, key=2)
    fold(server)
    fold(server, key=2)
    server.export(out)
    assert "holds the export of project 1" in refused_export(server, out, 2)

    label = (out / "export.conf").read_text()
    (out / "export.conf").write_text(label.replace("format = 2", "format = 3"))
    assert "Upgrade Pleat" in refused_export(server, out)
    (out / "export.conf").write_text(label.replace("identity = ", "identity = 0"))
    assert "export of another project 1" in refused_export(server, out)

    (out / "export.conf").unlink()
    assert "clone0.xtc would be replaced, and no export.conf" in refused_export(server, out)
    (out / "export.conf").write_text(label)
    fold(server)
    assert "generations 0 to 1 (1 new)" in server.export(out).stdout

    parts = out / "run0/clone0/parts.csv"
    parts.write_text(parts.read_text() + "2,cut short\n")
    assert "parts.csv:4: this is not what an export writes" in refused_export(server, out)
    parts.unlink()
    assert "clone0.xtc would be replaced" in refused_export(server, out)


def test_an_export_that_is_ahead_of_a_restored_server_is_kept(server, inputs, tmp_path, stack):
    server.add_project(inputs, gens=3)
    fold(server)
    server.run("backup", "--out", tmp_path / "backup")
    server.export(tmp_path / "early")
    fold(server)
    server.export(tmp_path / "late")
    run("restore", tmp_path / "restored", "--from", tmp_path / "backup", "--keep-secrets")
    restored = stack.enter_context(Server(tmp_path / "again", template=tmp_path / "restored")).start()

    assert "generation 1, which this server lacks" in refused_export(restored, tmp_path / "late")
    fold(restored, 2)
    assert "generation 1, for which this server has another" in refused_export(restored, tmp_path / "late")
    assert "(2 new)" in restored.export(tmp_path / "early").stdout


def test_a_missing_result_is_named_and_costs_the_export_nothing(server, tmp_path):
    out = tmp_path / "out"
    server.add_project(write_inputs(tmp_path / "in", core=core_xml('<globalVarFreq v="50"/>')))
    fold(server)
    server.export(out)
    server.lose("results")
    (out / "run0/clone0/globals.csv").unlink()

    for error in (
        refused_export(server, out),
        server.run("export", "--project=1", "--out", tmp_path / "new", check=False).stderr,
        server.run("files", "--project=1", "--out", tmp_path / "unit", check=False).stderr,
    ):
        assert "(run 0, clone 0, gen 0) is missing" in error and "back from a backup" in error


def test_an_export_killed_in_mid_frame_is_mended(server, inputs, tmp_path):
    def die_at_the_limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))

    server.add_project(inputs, gens=4)
    fold(server)
    server.export(tmp_path / "out")
    fold(server, 3)
    command = [PLEAT_SERVER, "export", server.folder, "--project=1", "--out", tmp_path / "out"]

    assert subprocess.run(command, preexec_fn=die_at_the_limit).returncode == -signal.SIGXFSZ
    assert (tmp_path / "out/run0/clone0.xtc").stat().st_size == 700
    assert "(3 new)" in server.export(tmp_path / "out").stdout
    server.export(tmp_path / "fresh")
    assert contents(tmp_path / "out") == contents(tmp_path / "fresh")


def test_a_restore_only_reads_the_backup(server, inputs, tmp_path):
    backup, restored = tmp_path / "backup", tmp_path / "restored"
    server.add_project(inputs)
    fold(server)
    server.run("backup", "--out", backup)
    # Many ways to copy a backup drop its empty folders.
    for name in ("scratch", "locks"):
        shutil.rmtree(backup / "payloads" / name, ignore_errors=True)
    subprocess.run(["chmod", "-R", "a-w", backup], check=True)
    before = (contents(backup), backup.stat().st_mtime_ns)

    run("restore", restored, "--from", backup)

    assert "inside the backup" in run("restore", backup / "lab", "--from", backup, check=False).stderr
    assert (contents(backup), backup.stat().st_mtime_ns) == before
    assert all(path.stat().st_mode & 0o200 for path in restored.rglob("*"))
    assert "2 frames" in run("export", restored, "--project=1", "--out", tmp_path / "out").stdout


def test_keys_that_should_be_offline_are_pointed_out(server, tmp_path):
    backup = tmp_path / "backup"
    assert "Warning" not in server.run("backup", "--out", backup).stdout
    (server.folder / "keys/root.key").unlink()

    assert f"an earlier backup left {backup}/keys/root.key," in server.run("backup", "--out", backup).stdout
    assert (
        f"brought {tmp_path}/new/keys/root.key" in run("restore", tmp_path / "new", "--from", backup).stdout
    )

    (tmp_path / "link").symlink_to(tmp_path)
    for vault in ("lab", "lab/", "lab/vault", "link/lab/vault"):
        done = run("init", f"{tmp_path}/lab/", *INIT, "--offline-keys", f"{tmp_path}/{vault}", check=False)
        assert (done.returncode, "Choose a folder outside" in done.stderr) == (2, True), vault
    assert not (tmp_path / "lab").exists()


def test_a_bad_key_file_does_not_stop_a_server_and_a_renewal_keeps_the_terms(server, inputs, tmp_path):
    def put(text):
        (tmp_path / "draft").write_text(text)
        (tmp_path / "draft").replace(file)

    run("init", tmp_path / "lab", *INIT, "--days", 30, "--offline-keys", tmp_path / "lab-vault")
    run("renew", tmp_path / "lab-vault")
    foreign = (tmp_path / "lab-vault/keys/servers.pem").read_text()
    for certificate in x509.load_pem_x509_certificates(foreign.encode()):
        assert certificate.public_key().key_size == 2048
        assert timedelta(days=29) < certificate.not_valid_after_utc - datetime.now(UTC) <= timedelta(days=30)

    server.add_project(inputs, gens=9)
    file = server.folder / "keys/servers.pem"
    good = file.read_text()
    wrong_key = foreign[: foreign.index("-----BEGIN CERT")] + good[good.index("-----BEGIN CERT") :]
    for count, text in enumerate([foreign, wrong_key, good[:100], None], 1):
        put(text) if text else file.unlink()
        fold(server)
        assert server.log().count("stay in use") == count
        assert "pleat-server renew" in server.run("status", check=False).stderr
    assert "trust-root" not in server.log()

    server.run("renew", "--key-bits", 2048)
    assert v8.Client(server.url, server.root).assign()["assignment"]["certificate"] in file.read_text()


def test_a_withdrawn_build_stays_so_and_a_released_one_is_not_demoted(server, tmp_path):
    def build(name):
        path = tmp_path / f"{name}.tar"
        path.write_bytes(core_archive({"FahCore_50": b"#!/bin/sh\n"}, name=f"{name}-2.0", compression=""))
        return path

    def states():
        lines = [line for line in server.run("status").stdout.splitlines() if "version 2.0" in line]
        return {line.split("/")[-1].split("-")[0]: line.split()[-1].rstrip(")") for line in lines}

    server.publish(build("broken"))
    server.run("withdraw-core", "2.0")
    server.publish(build("mended"), "--beta")
    for _ in range(2):
        assert "broken-2.0.tar stays withdrawn" in server.run("release-core", "2.0").stdout
    said = server.publish(build("mended"), "--beta").stdout
    assert "released already, and stays so" in said and "for beta clients" not in said
    assert states() == {"broken": "withdrawn", "mended": "released"}

    server.run("withdraw-core", "2.0")
    server.run("release-core", "2.0")
    assert states() == {"broken": "released", "mended": "released"}
    server.run("withdraw-core", "2.0")
    assert "was withdrawn, and is now beta" in server.publish(build("mended"), "--beta").stdout

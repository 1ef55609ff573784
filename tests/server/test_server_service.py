"""pleat-server as a service: its options file, reloads, TLS renewal, owner, log and signs of health."""

import datetime
import html
import os
import pwd
import re
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path

import pytest
from cryptography import x509
from support import services, v8
from support.made_up import result
from support.paths import PLEAT_SERVER, SOURCE
from support.server import BACKENDS, Server, run
from support.waiting import wait_until


@pytest.fixture
def server(tmp_path, core, stack):
    return stack.enter_context(Server(tmp_path / "site", core))


def get(server, path):
    return v8.fetch("GET", server.url + path)


def test_sighup_takes_up_good_options_and_keeps_serving_on_bad_ones(server, tmp_path):
    file = tmp_path / "serve.conf"
    file.write_text("title = Before\nrate-limit = 1\n")
    server.serve_options += ["--config", file, "--rate-limit=0"]
    server.start()

    file.write_text("title = After\nrate-limit = 1\nno-status-page = yes\n")
    server.process.send_signal(signal.SIGHUP)
    server.wait_for_log("Read the options again")
    file.write_text("title = Lost\n\nrate-limt = 5\n")
    server.process.send_signal(signal.SIGHUP)
    server.wait_for_log(
        f"stay as they were: {file}:3: there is no option 'rate-limt'; did you mean rate-limit?"
    )

    assert [get(server, "/api/lab").json()["title"] for _ in range(30)] == ["After"] * 30
    assert [get(server, path).status for path in ("/", "/status.json", "/healthz")] == [404, 404, 200]
    assert "did you mean rate-limit" in server.refusal("serve", "--config", file, "--check-config")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff# Ours\r\ntitle = Łódź lab\r\n".encode(),
        "format=1\ntitle=Łódź lab\n".encode("utf-16"),
        "  Title\u00a0= “Łódź lab”  \n".encode(),
        "--title = Łódź lab  # the name\nunits_per_host = 3".encode(),
    ],
    ids=["windows", "utf-16", "pasted", "as-a-flag"],
)
def test_the_options_file_may_be_saved_as_people_save_it(server, tmp_path, content):
    (tmp_path / "serve.conf").write_bytes(content)
    server.serve_options += ["--config", tmp_path / "serve.conf"]

    assert get(server.start(), "/api/lab").json()["title"] == "Łódź lab"


def test_the_sample_has_every_option_and_a_bad_file_is_refused_by_line(server, tmp_path):
    sample, file = (SOURCE / "config/serve.conf").read_text(), tmp_path / "serve.conf"
    flags = set(re.findall(r"^  --([a-z-]+) ", run("serve", "--help").stdout, re.MULTILINE))
    assert set(re.findall(r"^#([a-z-]+) =", sample, re.MULTILINE)) == flags - {"config", "check-config"}
    file.write_text(re.sub(r"^#(?!tls)([a-z-]+ =)", r"\1", sample, flags=re.MULTILINE))
    assert server.run("serve", "--config", file, "--check-config").stdout == "The options are valid\n"

    for text, cause in [
        ("rate-limit = 1,000", ":1: rate-limit must be a whole number"),
        ("title = a\ntitle = b", ":2: title is set twice"),
        ("trust-proxy", ":1: this line has no '='"),
        ("format = 2", ":1: this version of Pleat reads only format 1"),
    ]:
        file.write_text(text)
        assert f"{file}{cause}" in server.refusal("serve", "--config", file)


def test_certbots_hook_gets_a_renewed_certificate_served_without_a_restart(tmp_path, core, stack):
    live, etc = tmp_path / "live", tmp_path / "etc"
    live.mkdir(), etc.mkdir()
    names = [x509.SubjectAlternativeName([x509.DNSName("localhost")])]
    variables = {
        "RENEWED_LINEAGE": str(live),
        "PLEAT_SERVER_ETC": str(etc),
        "PLEAT_SERVER_GROUP": str(os.getgid()),
    }

    def renew(name, days):
        identity = v8.issue(name, ca=True, days=(-2, days), extensions=names)
        (live / "fullchain.pem").write_text(identity.pem)
        (live / "privkey.pem").write_text(identity.key_pem)
        subprocess.run([SOURCE / "packaging/systemd/certbot-hook"], env=os.environ | variables, check=True)
        return identity

    first = renew("first", -1)
    server = stack.enter_context(
        Server(tmp_path / "site", core, tls=(etc / "fullchain.pem", etc / "privkey.pem"))
    )
    unchecked = ssl._create_unverified_context()
    health = v8.fetch("GET", server.start().url + "/healthz", tls=unchecked)
    assert health.status == 503 and b"the TLS certificate expired on" in health.body

    (etc / "privkey.pem").write_text(v8.issue("second").key_pem)
    server.wait_for_log("The TLS certificate that was read earlier stays in use: cannot use")
    assert ssl.get_server_certificate(("127.0.0.1", server.port)) == first.pem
    second = renew("second", 90)
    server.wait_for_log("Changed to a new TLS certificate")

    assert ssl.get_server_certificate(("127.0.0.1", server.port)) == second.pem
    expiry = server.metrics(unchecked)["pleat_tls_certificate_expiry_timestamp_seconds"]
    assert expiry == second.certificate.not_valid_after_utc.timestamp()
    assert v8.fetch("GET", server.url + "/healthz", tls=unchecked).body == b"ok\n"
    assert (etc / "privkey.pem").stat().st_mode & 0o777 == 0o640


def test_systemd_hears_that_the_server_is_ready(server, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        name = f"pleat-test-{os.getpid()}"
        manager.bind("\0" + name)
        manager.settimeout(60)
        server.start(env=os.environ | {"NOTIFY_SOCKET": "@" + name})

        assert manager.recv(100) == b"READY=1"
        assert get(server, "/healthz").status == 200


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_root_does_in_the_services_folder_belongs_to_the_service(tmp_path, core, inputs, stack):
    nobody, top = pwd.getpwnam("nobody"), Path(stack.enter_context(tempfile.TemporaryDirectory()))
    top.chmod(0o755)
    tmp_path.chmod(0o700)
    lab, program = top / "lab", shutil.copy(PLEAT_SERVER, top)
    lab.mkdir()
    os.chown(lab, nobody.pw_uid, nobody.pw_gid)
    port = stack.enter_context(services.reserve_port()).getsockname()[1]

    run("init", lab, "--url", f"http://127.0.0.1:{port}", "--key-bits", 2048)
    run("publish-core", lab, core)
    run("add-project", lab, inputs, "--id", 1, "--no-trial")
    run("revoke-key", lab, "--server")

    assert {path.lstat().st_uid for path in lab.rglob("*")} == {nobody.pw_uid}
    serve = stack.enter_context(
        subprocess.Popen([program, "serve", lab], user="nobody", stdout=subprocess.PIPE)
    )
    stack.callback(serve.kill)
    assert serve.stdout.readline().startswith(b"Listening")
    client = v8.ExtendedClient(f"http://127.0.0.1:{port}", lab / "root.pem")
    message, unit = client.download()
    assert client.upload(message, result(unit))["verdict"] == "accepted"
    assert "2 frames" in run("export", lab, "--project", 1, "--out", tmp_path / "out").stdout


def test_the_log_dates_each_line_and_names_the_address_the_host_and_each_refusal_once(server, inputs):
    server.add_project(inputs)
    client = v8.ExtendedClient(server.start().url, server.root, "Ada")
    client.headers = {**client.headers, "X-Forwarded-For": "198.18.0.9"}
    message, unit = client.download()
    client.upload(message, result(unit))
    server.run("withdraw-core", re.search(r"version (\S+),", server.run("status").stdout)[1])
    for _ in range(3):
        with pytest.raises(v8.Refused) as refused:
            client.assign()
    server.run("renew")
    get(server, "/healthz")

    lines = [
        re.fullmatch(r"(\d{4}-\d\d-\d\d):\d\d:\d\d:\d\d:(.*)", line) for line in server.log().splitlines()
    ]
    who = f"[198.18.0.9 host {server.hosts()['Ada']['id']}]"
    assert [line[2] for line in lines[:3]] == [
        f"{who} Sent project 1 (run 0, clone 0, gen 0) to Ada",
        f"{who} Result of project 1 (run 0, clone 0, gen 0) from Ada: ok, accepted",
        f"{who} Refused with 503: {refused.value.reply.json()['error']['reason']}",
    ]
    assert "core" in lines[2][2] and len(lines) == 4 and "Changed to new server keys" in lines[3][2]
    assert (
        abs(datetime.date.fromisoformat(lines[0][1]) - datetime.datetime.now(datetime.UTC).date()).days <= 1
    )


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_project_shows_as_failing_then_stuck_and_then_sound(tmp_path, core, inputs, stack, backend):
    server = stack.enter_context(Server(tmp_path / "site", core, backend=backend))
    server.add_project(inputs, clones=4, max_failures=1)
    server.start()

    def send(name, status, **claims):
        client = v8.ExtendedClient(server.url, server.root, name)
        message, unit = client.download()
        client.upload(message, result(unit, *claims.pop("kind", ()), **claims), status)

    def wait_for(condition):
        def shown():
            (project,) = get(server, "/status.json").json()["projects"]
            return project["condition"] == condition and project

        return wait_until(shown, condition, pause_s=0.2), html.unescape(get(server, "/").body.decode())

    for name in ("Ada", "Bob", "Eve"):
        send(name, "failed", kind=["failed"], reason="it <b>blew</b> up")
    project, page = wait_for("failing")
    assert (project["done"], project["failed"], len(project["causes"])) == (0, 3, 1)
    assert (
        "(failing)" in page and project["causes"][0] in page and "it <b>blew</b> up" in project["causes"][0]
    )
    assert b"<b>" not in get(server, "/").body and server.metrics()['pleat_project_failing{project="1"}'] == 1
    assert "Project 1 is failing: its last 3 units have all failed" in server.run("status").stdout

    send("Ada", "ok")
    project, page = wait_for("stuck")
    assert "every unit that is left has been given up" in page and project["done"] == 1

    server.run("retry", "--project", 1)
    assert "(active)" in wait_for("sound")[1]
    disk, metrics = shutil.disk_usage(server.folder), server.metrics()
    assert metrics["pleat_disk_size_bytes"] == disk.total
    assert metrics["pleat_disk_free_bytes"] == pytest.approx(disk.free, abs=2e9)


def test_healthz_fails_while_the_database_is_away(tmp_path, core, stack):
    server = stack.enter_context(Server(tmp_path / "site", core, backend="fleet")).start()
    assert get(server, "/healthz").body == b"ok\n"

    server.sql("ALTER TABLE site RENAME TO away")
    reply = get(server, "/healthz")
    server.sql("ALTER TABLE away RENAME TO site")

    assert (reply.status, reply.body) == (503, b"the database does not answer\n")
    assert get(server, "/healthz").status == 200

"""Alerts from a real daemon, to a hook and to a mock of the webhook services."""

import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import web
from support.projects import add_water
from support.proxy import Fault, Proxy
from support.waiting import wait_until

SECRET_PATH = "/hooks/T000/secret-token"
QUEUE = "webhook-queue.json"
HOST = socket.gethostname()


class Webhook(ThreadingHTTPServer):
    """Answers with `statuses` in turn and then with 204, and keeps what it has taken."""

    def __init__(self):
        self.statuses, self.taken, self.retry_after = [], [], 0
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                status = mock.statuses.pop(0) if mock.statuses else 204
                if status == 204:
                    mock.taken.append((self.path, self.headers["Content-Type"], body))
                self.send_response(status)
                self.send_header("Retry-After", str(mock.retry_after))
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{SECRET_PATH}"

    def wait_for(self, count):
        wait_until(lambda: len(self.taken) >= count, "the webhook")
        return [body for _, _, body in self.taken]


@pytest.fixture
def webhook(stack):
    mock = stack.enter_context(Webhook())
    threading.Thread(target=mock.serve_forever, args=(0.05,), daemon=True).start()
    stack.callback(mock.shutdown)
    return mock


def test_a_server_that_is_down_gives_one_alert_and_one_end_everywhere(tmp_path, lab, make_daemon, webhook):
    add_water(lab, 100_000)
    lab.kill()
    webhook.statuses = [502]
    events = tmp_path / "events"
    hook = f"/bin/sh -c 'echo $PLEAT_EVENT $PLEAT_ALERT $PLEAT_SLOT >>{events}'"
    daemon = make_daemon(lab, alert_after="2s", webhook=webhook.url, hook=hook, **web.ANY_PORT).start()

    webhook.wait_for(1)
    assert web.get(web.port_of(daemon), "/healthz").status == 503
    wait_until(lambda: not (daemon.folder / QUEUE).exists(), "the daemon to hear that it was taken")
    daemon.kill()
    daemon.start().wait_for_log("The dashboard is at", count=2)
    port = web.port_of(daemon)
    assert web.metrics(port)['pleat_alerts{kind="not-folding"}'] == 1
    assert daemon.ctl("status").stdout.count("Alert: slot 0") == 1

    lab.start()
    daemon.ctl("unpause")
    started, ended = webhook.wait_for(2)

    assert re.match(
        rf"Pleat on {HOST}: Alert: slot 0 \(cpu:1\) has not folded for \d+s: cannot connect", started
    )
    assert ended == f"Pleat on {HOST}: Alert over: slot 0 is folding again"
    assert {taken[:2] for taken in webhook.taken} == {(SECRET_PATH, "text/plain; charset=utf-8")}
    wait_until(lambda: events.read_text() == "alert not-folding 0\nalert-ended not-folding 0\n", "the hook")
    assert web.get(port, "/healthz").status == 200
    assert web.metrics(port)['pleat_alerts{kind="not-folding"}'] == 0
    assert "secret-token" not in daemon.log()


@pytest.mark.parametrize(
    ("service", "member", "text", "rest"),
    [
        (
            "slack",
            "text",
            "&lt;!channel&gt; @everyone *a* [b](c) &amp;",
            {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False},
        ),
        (
            "discord",
            "content",
            r"\<!channel> @everyone \*a\* \[b](c) &",
            {"allowed_mentions": {"parse": []}, "flags": 4},
        ),
    ],
)
def test_a_servers_words_stay_text_in_each_format(
    stack, lab, make_daemon, webhook, service, member, text, rest
):
    proxy = stack.enter_context(Proxy(lab.port))
    words = "<!channel> @everyone *a* [b](c) &" + "_" * 1900
    proxy.always("POST", Fault(status=503, forged={"error": {"message": words}}))
    options = {"assignment_servers": proxy.url, "webhook": webhook.url, "webhook_format": service}

    make_daemon(lab, alert_after="2s", **options).start()

    message = json.loads(webhook.wait_for(1)[0])
    assert text in message[member] and len(message.pop(member)) <= 2000
    assert message == rest and webhook.taken[0][1] == "application/json"


def test_an_alert_that_could_not_be_delivered_outlives_the_daemon(lab, make_daemon, webhook):
    lab.serve_options += ["--announce-client", "10.0.0"]
    webhook.statuses = [503] * 100
    daemon = make_daemon(lab.restart(), webhook=webhook.url).start()
    daemon.wait_for_log("the webhook did not take an alert")
    daemon.kill()

    webhook.statuses = []
    daemon.start()

    assert "Alert: 127.0.0.1 announces Pleat 10.0.0" in webhook.wait_for(1)[0]
    wait_until(lambda: not (daemon.folder / QUEUE).exists(), "the queue to empty")


def queue_old_alerts(daemon, count):
    messages = [{"time_ms": 86_400_000, "text": f"old {number}"} for number in range(count)]
    (daemon.folder / QUEUE).write_text(json.dumps({"format": 1, "messages": messages}))


def test_waiting_alerts_are_kept_without_a_webhook_and_go_dated_once_one_works(make_daemon, webhook):
    daemon = make_daemon()
    queue_old_alerts(daemon, 2)
    daemon.start().wait_for_slot(lambda slot: True)

    daemon.ctl("set", "webhook", webhook.url)

    assert webhook.wait_for(2) == [f"old {number} (delayed since 1970-01-02T00:00:00Z)" for number in (0, 1)]


@pytest.mark.parametrize("command", [["unpause"], ["set", "webhook-format", "slack"]])
def test_a_webhook_that_asked_for_a_long_wait_is_tried_again_on_request(make_daemon, webhook, command):
    webhook.statuses, webhook.retry_after = [503], 600
    daemon = make_daemon(webhook=webhook.url)
    queue_old_alerts(daemon, 1)
    daemon.start().wait_for_log("the webhook did not take an alert")

    daemon.ctl(*command)

    assert "old 0" in webhook.wait_for(1)[0]


def test_a_full_queue_gives_way_to_the_newest_alert(lab, make_daemon, webhook):
    lab.serve_options += ["--announce-client", "10.0.0"]
    webhook.statuses, webhook.retry_after = [503], 600
    daemon = make_daemon(lab.restart(), webhook=webhook.url)
    queue_old_alerts(daemon, 100)
    daemon.start().wait_for_log("so this one is dropped: old 1")
    daemon.wait_for_log("the webhook did not take an alert")

    daemon.ctl("unpause")

    *old, newest = webhook.wait_for(100)
    assert [text.split()[1] for text in old] == ["0", *map(str, range(2, 100))]
    assert "announces Pleat 10.0.0" in newest


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"format": 1, "mess', "webhook-queue.json"), ('{"format": 2}', "from a newer Pleat")],
)
def test_a_queue_that_cannot_be_read_is_reported_and_stops_nothing(lab, make_daemon, webhook, text, cause):
    lab.serve_options += ["--announce-client", "10.0.0"]
    daemon = make_daemon(lab.restart(), webhook=webhook.url)
    (daemon.folder / QUEUE).write_text(text)

    daemon.start()

    assert "announces Pleat 10.0.0" in webhook.wait_for(1)[0]
    assert re.search(f"will not be sent: .*{cause}", daemon.log())


def test_the_hook_gets_no_secret_that_a_variable_gave(tmp_path, lab, make_daemon, webhook):
    lab.serve_options += ["--announce-client", "10.0.0"]
    secrets = {"PLEAT_WEBHOOK": webhook.url, "PLEAT_PASSKEY": "a" * 32, "PLEAT_PROXY_PASS": "sesame"}
    seen = tmp_path / "seen"
    hook = f"/bin/sh -c 'env >{seen}.part; mv {seen}.part {seen}'"

    make_daemon(lab.restart(), env=secrets | {"PLEAT_TEAM": 7}, hook=hook).start()

    wait_until(seen.exists, "the hook")
    assert "PLEAT_TEAM=7" in seen.read_text()
    assert [name for name in secrets if name in seen.read_text()] == []


def test_a_lab_announces_a_newer_client_and_a_webhook_that_refuses_is_shown(lab, make_daemon, webhook):
    lab.serve_options += ["--announce-client", "10.0.0"]
    webhook.statuses = [404]
    daemon = make_daemon(lab.restart(), webhook=webhook.url).start()

    (problem,) = wait_until(lambda: daemon.status()["problems"])
    assert "answered with HTTP status 404" in problem["reason"]
    (alert,) = daemon.status()["alerts"]
    assert (alert["kind"], alert["lab"]) == ("newer-client", lab.fingerprint)
    assert alert["reason"].startswith("127.0.0.1 announces Pleat 10.0.0, and this is 0.")

    daemon.stop()
    lab.serve_options.clear()
    lab.restart()
    daemon.start()
    assert "Alert over: 127.0.0.1 announces no Pleat newer" in webhook.wait_for(1)[0]
    assert "must be a whole URL" in daemon.ctl("set", "webhook", "ntfy.example/topic", check=False).stderr

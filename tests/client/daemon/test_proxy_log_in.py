"""pleatd behind a proxy that demands a log-in."""

import pytest
from support import v8
from support.proxy import Proxy
from support.proxy_log_in import LogIn, kerberos_variables
from support.script_core import script_core
from support.v8_server import MockServer

USER, PASSWORD = "LAB\\a%41", "Sale%40off: now"
PAYLOAD = bytes(range(256)) * 1000


@pytest.fixture(params=["forwarded", "tunnelled"])
def behind(request, tmp_path, stack, make_daemon):
    """Makes a mock server, and a daemon that reaches it only through a proxy with that log-in."""

    def make(log_in, **options):
        tls = v8.tls_files(tmp_path) if request.param == "tunnelled" else None
        mock = stack.enter_context(MockServer(tmp_path / "mock", script_core(), PAYLOAD, tls=tls))
        proxy = stack.enter_context(Proxy(int(mock.url.rpartition(":")[2]), log_in))
        return mock, make_daemon(
            mock, proxy_enable=True, proxy=proxy.url, tls_ca_file=tls and tls[0], **options
        )

    return make


@pytest.mark.parametrize(
    ("offered", "password", "used"),
    [
        ("Basic", PASSWORD + "ü", "Basic"),
        ("Basic Digest", PASSWORD + "ü", "Digest"),
        ("NTLM", PASSWORD, "NTLM"),
        ("Negotiate NTLM Basic", PASSWORD, "NTLM"),
    ],
)
def test_the_password_goes_as_typed_by_the_safest_scheme_that_takes_one(behind, offered, password, used):
    log_in = LogIn(offered, USER, password)
    mock, daemon = behind(log_in, proxy_user=USER, proxy_pass=password)

    daemon.fold()

    assert [upload.payload for upload in mock.uploads] == [PAYLOAD]
    assert log_in.schemes_seen == {"", used}


def test_a_user_without_a_password_shows_a_kerberos_ticket(tmp_path, behind):
    log_in = LogIn("Negotiate NTLM Basic", USER, PASSWORD)
    mock, daemon = behind(log_in, proxy_user=USER, env=kerberos_variables(tmp_path))

    daemon.fold()

    assert [upload.payload for upload in mock.uploads] == [PAYLOAD]
    assert log_in.schemes_seen == {"", "Negotiate"}


def test_a_wrong_password_is_named(behind):
    mock, daemon = behind(LogIn("NTLM", USER, PASSWORD), proxy_user=USER, proxy_pass="mistyped")

    slot = daemon.start().wait_for_reason("the proxy wants a log-in")

    assert "proxy-user and proxy-pass" in slot["reason"] + slot["remedy"] and mock.steps == []

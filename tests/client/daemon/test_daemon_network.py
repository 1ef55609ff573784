"""The real programs, with a faulty proxy between them."""

import socket
import time

import pytest
from support.daemon import slim_tar
from support.live_files import file_sizes
from support.projects import add_water, assert_whole
from support.proxy import HTML_PAGE, LOST_REPLY, PASS, SILENCE, Fault, Proxy
from support.server import Server, reserve_port
from support.waiting import wait_until

UNIT, RESULT, CORE = "GET /api/units/", "PUT /api/units/", r"GET /cores/.*\.tar$"


@pytest.fixture
def proxy(lab, stack):
    proxy = stack.enter_context(Proxy(lab.port))
    lab.advertise(proxy.url)
    return proxy


@pytest.fixture
def daemon(lab, proxy, make_daemon):
    return make_daemon(lab, assignment_servers=proxy.url, max_units=1, exit_when_done=True)


def hurry(daemon):
    """Cuts every back-off short until the daemon is done."""
    wait_until(lambda: daemon.ctl("unpause", check=False) and daemon.process.poll() is not None, "pleatd")
    assert daemon.wait() == 0


def test_every_call_gets_through_every_kind_of_fault(lab, proxy, daemon):
    add_water(lab)
    faults = [*(Fault(status=status) for status in (404, 429, 500, 502)), HTML_PAGE, LOST_REPLY]
    # The first two assignments that pass are followed by calls to the work server, which shares their path.
    proxy.script("POST /api/assign", *faults, *[PASS] * (len(faults) + 1), *faults)
    for pattern in (CORE, UNIT, "POST /api/results"):
        proxy.script(pattern, *faults)
    proxy.script(RESULT, *faults[:-1], SILENCE, LOST_REPLY)

    hurry(daemon.start(network_timeout=3))

    assert proxy.pending() == []
    assert_whole(lab)
    assert daemon.log().count(":Starting\n") == 1


def test_transfers_that_are_cut_again_and_again_resend_almost_nothing(lab, proxy, daemon):
    add_water(lab)
    proxy.always(CORE, Fault(cut_download=3_000_000))
    proxy.always(UNIT, Fault(cut_download=9_000))
    proxy.always(RESULT, Fault(cut_upload=4_000))

    daemon.fold()

    assert_whole(lab)
    for pattern in (CORE, UNIT, RESULT):
        *cut, last = calls = proxy.matching(pattern)
        assert len(cut) >= 4
        if pattern == RESULT:
            assert proxy.uploaded(pattern) == int(last.line.split("offset=")[1]) + last.uploaded
            # The last one brings the receipt, so no offer follows it.
            assert len(proxy.matching("POST /api/results")) == len(calls)
        else:
            assert [call.status for call in calls] == [200] + [206] * len(cut)
    assert proxy.downloaded(CORE) < 1.01 * slim_tar().stat().st_size
    assert "Trying again" not in daemon.log()


def test_transfers_resume_across_restarts_of_both_sides(lab, proxy, daemon):
    add_water(lab)
    proxy.script(CORE, Fault(cut_download=5_000_000, stall=True))
    proxy.script(UNIT, Fault(cut_download=20_000, stall=True))
    proxy.script(RESULT, Fault(cut_upload=10_000, stall=True))

    for folder, size in [
        (daemon.folder / "cores", 5_000_000),
        (daemon.folder / "work", 20_000),
        (lab.folder, 10_000),
    ]:
        daemon.start()
        wait_until(lambda f=folder, s=size: s in file_sizes(f.rglob("*")), f"{size} bytes")
        daemon.kill()
        lab.restart()
    daemon.fold()

    assert [call.status for call in proxy.matching(CORE) + proxy.matching(UNIT)] == [200, 206] * 2
    assert [call.line.split("=")[1] for call in proxy.matching(RESULT)] == ["0", "10000"]
    assert_whole(lab)


def test_a_download_starts_over_when_the_server_ignores_its_range(lab, proxy, daemon):
    add_water(lab)
    proxy.script(UNIT, Fault(cut_download=9_000), Fault(ignore_range=True))

    daemon.fold()

    assert [call.status for call in proxy.matching(UNIT)] == [200, 200]
    assert_whole(lab)


def test_without_the_extensions_both_sides_speak_plain_v8(lab, proxy, daemon):
    add_water(lab, gens=2)
    proxy.always("", Fault(strip_extensions=True))
    proxy.script("POST /api/results", Fault(status=502), Fault(strip_extensions=True, lose_reply=True))

    hurry(daemon.start(max_units=2))

    assert proxy.matching("/api/units/") == []
    assert_whole(lab, gens=2)


def test_a_result_is_accepted_after_the_servers_certificates_are_renewed(lab, proxy, daemon):
    add_water(lab)
    proxy.always("/api/results", Fault(status=502))
    daemon.start().wait_for_unit(lambda unit: "502" in unit["reason"])

    lab.run("renew", "--key-bits", 2048)
    lab.restart()
    proxy.always("/api/results", PASS)

    hurry(daemon)
    assert_whole(lab)


def test_retry_after_is_honoured_and_shown(proxy, daemon):
    proxy.always("", Fault(status=429, retry_after=1200))

    slot = daemon.start().wait_for_slot(lambda slot: slot["retry_in_s"])

    assert "HTTP status 429" in slot["reason"] and 900 < slot["retry_in_s"] <= 1200


def test_dead_and_silent_servers_are_passed_over(lab, stack, make_daemon):
    add_water(lab)
    dead = stack.enter_context(reserve_port()).getsockname()[1]
    silent = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    daemon = make_daemon(
        lab, assignment_servers=f"http://127.0.0.1:{dead} http://127.0.0.1:{silent} {lab.url}"
    )

    daemon.fold(network_timeout=3)

    assert f"cannot connect to http://127.0.0.1:{dead}" in daemon.log()
    assert f"timed out waiting for http://127.0.0.1:{silent}" in daemon.log()


@pytest.mark.parametrize("source", ["config", "environment"])
def test_a_proxy_that_alone_knows_the_servers_name_is_used(lab, proxy, make_daemon, source):
    add_water(lab)
    lab.advertise("http://lab.invalid")
    options = {"proxy_enable": True, "proxy": f"127.0.0.1:{proxy.port}"}
    if source == "environment":
        options = {"env": {"http_proxy": proxy.url}, "proxy": ":8080"}

    make_daemon(lab, assignment_servers="http://lab.invalid", **options).fold()

    assert {call.host for call in proxy.calls} == {"lab.invalid"}
    assert_whole(lab)


def test_a_server_on_ipv6_alone_works(tmp_path, stack, make_daemon):
    try:
        reserve_port("::1").close()
    except OSError:
        pytest.skip("this machine has no ::1")
    lab = stack.enter_context(Server(tmp_path / "server", slim_tar(), host="::1")).start()
    add_water(lab)

    make_daemon(lab).fold()

    assert_whole(lab)


def test_a_late_result_is_dropped_only_on_the_servers_signed_word(lab, proxy, daemon):
    add_water(lab, timeout=20, deadline=20)
    proxy.always("/api/results", Fault(status=503, forged={"error": "the disk is full"}))
    daemon.start().wait_for_unit(lambda unit: "the disk is full" in unit["reason"])
    deadline = daemon.status()["units"][0]["deadline"]
    wait_until(lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 2)) > deadline)
    tries = len(proxy.matching("/api/results"))
    wait_until(lambda: daemon.ctl("unpause") and len(proxy.matching("/api/results")) > tries + 1)
    assert list(daemon.folder.glob("work/*/wuresults_01.dat"))

    proxy.always("/api/results", PASS)

    daemon.ctl("unpause")
    daemon.wait_for_log("Server responded")
    assert proxy.matching("/api/results")[-1].status == 200


@pytest.mark.parametrize(
    ("forgery", "stripped"),
    [
        (Fault(status=200, forged={"results": {"status": "ok"}}), True),
        (Fault(status=400, forged={"error": "no good"}), True),
        # The collection server is then asked in plain v8.
        (Fault(status=200, forged={"results": {"status": "ok"}}), False),
    ],
)
def test_a_relay_cannot_have_a_result_deleted_by_forging_the_verdict(lab, proxy, daemon, forgery, stripped):
    lab.advertise(proxy.url, [proxy.url])
    add_water(lab)
    proxy.always("/api/results", forgery)
    proxy.always("", Fault(strip_extensions=stripped))

    daemon.start().wait_for_log("promised a signed receipt")

    assert list(daemon.folder.glob("work/*/wuresults_01.dat"))
    proxy.always("/api/results", PASS)
    hurry(daemon)
    assert_whole(lab)


def test_a_collection_server_that_does_not_know_the_unit_cannot_cost_the_result(
    tmp_path, stack, lab, proxy, daemon
):
    stranger = stack.enter_context(Server(tmp_path / "stranger")).start()
    lab.advertise(proxy.url, [stranger.url])
    add_water(lab)
    proxy.script("POST /api/results", Fault(status=502))

    hurry(daemon.start())

    assert "did not take the result" in daemon.log()
    assert daemon.first_steps() == [0]
    assert_whole(lab)


def test_a_server_whose_offers_lead_nowhere_is_passed_over(tmp_path, stack, lab, make_daemon):
    misleading = stack.enter_context(Server(tmp_path / "misleading", slim_tar())).start()
    misleading.advertise(f"http://127.0.0.1:{stack.enter_context(reserve_port()).getsockname()[1]}")
    add_water(misleading)
    add_water(lab)

    make_daemon(lab, assignment_servers=f"{misleading.url} {lab.url}").fold()

    assert_whole(lab)

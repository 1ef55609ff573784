"""A lab's own page, and joining and leaving it from the dashboard, in Chromium."""

import json
import subprocess

import pytest
from support import web
from support.daemon import slim_tar
from support.paths import PLEAT_SERVER
from support.projects import add_water
from support.script_core import script_core
from support.server import Server
from support.v8_server import MockServer

TITLE = "The <b>Protein</b> Lab"


@pytest.fixture
def named_lab(tmp_path, stack):
    lab = stack.enter_context(Server(tmp_path / "server", slim_tar()))
    lab.serve_options += ["--title", TITLE]
    return lab.start()


def test_the_first_screen_joins_a_lab_by_its_link_and_the_labs_view_leaves_it(page, named_lab, make_daemon):
    add_water(named_lab, 100_000)
    page.open(named_lab.url)
    link, invitation = page.see("#link"), page.attribute("a:text('join from its dashboard')", "href")
    assert link == named_lab.link and invitation.startswith("http://127.0.0.1:7396/#join=")
    daemon = make_daemon(**web.ANY_PORT).start()
    dashboard = f"http://127.0.0.1:{web.port_of(daemon)}/"
    page.open(dashboard)

    for wrong, complaint in [
        (named_lab.url, "not a lab's whole link"),
        (link[:-4] + "0000", "does not have that fingerprint"),
    ]:
        page.fill("The lab’s link", wrong)
        page.click("Continue")
        page.see("#view-overview #join-error", complaint)
    page.fill("The lab’s link", f" {link} ")
    page.click("Continue")
    assert page.see("#join-title", "Join") == f"Join {TITLE}?"
    assert page.see("#join-fingerprint").replace(" ", "") == named_lab.fingerprint
    page.click("Cancel")
    assert daemon.status()["labs"] == [] and not list(daemon.folder.glob("root-*"))

    page.open(dashboard + invitation[invitation.index("#") :])
    page.click("Continue")
    page.click("Join this lab")
    daemon.wait_for_step()
    page.see(".lab [data-part=state]", "Folding")

    page.fill("The lab’s link", link.replace("127.0.0.1", "localhost"))
    page.click("Continue")
    page.see("#join-change", f"You have joined this lab at {named_lab.url}")
    page.click("Cancel")

    page.unfold(".lab")
    page.fill("Share", "0")
    page.click("Save", ".lab")
    page.see(".lab [data-part=about]", "Backup")
    page.click("Leave…")
    page.click("Hand its work back")
    page.gone(".lab")
    assert named_lab.status() == {"waiting": 1, "running": 0, "done": 0, "failed": 0}
    page.go("Overview")
    page.see("#view-overview #join")


def test_the_page_names_the_lab_that_a_link_would_move(tmp_path, stack, page, named_lab, make_daemon):
    elsewhere = named_lab.url.replace("127.0.0.1", "localhost")
    daemon = make_daemon(**web.ANY_PORT)
    other_root = stack.enter_context(MockServer(tmp_path / "other", script_core(), lab="other")).root
    (daemon.folder / "config.xml").write_text(
        f"<config><assignment-servers v='{elsewhere}'/><trust-root v='{other_root}'/></config>"
    )
    daemon.ctl("join", named_lab.link)
    page.open(f"http://127.0.0.1:{web.port_of(daemon.start())}/#labs")

    page.fill("The lab’s link", named_lab.link.replace(named_lab.url, elsewhere))
    page.click("Continue")

    page.see("#join-change", f"You have joined this lab at {named_lab.url}")


def answer(client, cmd, **members):
    client.send(cmd, id=1, **members)
    while (message := client.receive())[0] != "reply":
        pass
    return message[2]


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "192.0.2.1"},
        {"Origin": "https://allowed.example"},
        {"Host": "192.0.2.1", "Origin": "http://192.0.2.1"},
    ],
)
def test_the_password_does_not_let_another_machine_or_site_change_trust(named_lab, make_daemon, headers):
    daemon = make_daemon(password="sesame", allowed_origins="https://allowed.example", **web.ANY_PORT)
    daemon.ctl("join", named_lab.link, "--name", "first")
    port = web.port_of(daemon.start())
    before = (daemon.folder / "config.xml").read_text()
    headers = {"Origin": f"http://127.0.0.1:{port}", "Authorization": "Bearer sesame"} | headers

    with web.WebSocket(port, "/api/dashboard", **headers) as client:
        assert client.state["signed_in"] and not client.state["may_choose_labs"]
        for cmd in ("preview", "join", "leave"):
            members = {
                "link": named_lab.link,
                "fingerprint": named_lab.fingerprint,
                "lab": "first",
                "hand_back": True,
            }
            assert "only on the machine itself" in answer(client, cmd, **members)["error"]
        assert "cannot be set over the network" in answer(client, "set", values={"leave": "finish"})["error"]

    assert (daemon.folder / "config.xml").read_text() == before


def test_the_labs_page_finds_anyone_ranks_no_team_zero_and_fits_a_phone(page, named_lab):
    rows = [(f"folder {number:03}", number, 10**12 - number) for number in range(100)]
    rows.append(("Zoë & <co>", 0, 5))
    named_lab.sql(
        *(
            "INSERT INTO contributions (client_id, device, project, donor, team, units, credit, speed, time) "
            f"VALUES (x'00', 'cpu', 1, '{name}', {team}, 123456, {points}, 0, 0)"
            for name, team, points in rows
        )
    )
    page.resize(360, 640)
    page.open(named_lab.url)
    assert page.see("h1") == TITLE
    assert page.texts("table:last-of-type td:nth-child(2)") == [str(team) for team in range(1, 26)]
    assert page.lines("td:nth-child(n + 3)") == 1 and page.overflow() <= 0

    page.fill("Volunteer or team", "zoë & <")
    page.click("Find")
    assert page.see("tr", "Zoë").split("\t") == ["101", "Zoë & <co>", "123456", "5"]
    page.fill("Volunteer or team", "77")
    page.click("Find")
    assert page.see("table:last-of-type tr", "999999999923").split("\t")[:2] == ["77", "77"]

    news = json.loads(web.get(named_lab.port, "/api/lab?user=Zo%C3%AB+%26+%3Cco%3E&team=0").body)
    assert (news["title"], news["team"]) == (TITLE, None)
    assert news["user"] == {"rank": 101, "of": 101, "units": 123456, "points": 5}


@pytest.mark.parametrize(("flag", "value"), [("--title", "x" * 101), ("--announce-client", "newest")])
def test_serve_refuses_a_title_or_a_version_that_clients_could_not_show(tmp_path, flag, value):
    done = subprocess.run([PLEAT_SERVER, "serve", tmp_path, flag, value], capture_output=True, text=True)

    assert done.returncode == 2 and f"{flag} takes" in done.stderr

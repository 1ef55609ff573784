"""What a volunteer is told of the science and the score, and the banner of an alert."""

import json

import pytest
from support import systems, web
from support.projects import add_water
from support.waiting import wait_until

TITLE = "How <i>water</i> moves"
ABOUT = "Salt & water, for science:Cleaning up"


def test_the_status_the_log_and_the_page_show_the_project_the_totals_and_the_ranks(page, lab, make_daemon):
    lab.serve_options += ["--title", "The Water Lab", "--announce-client", "10.0.0"]
    lab.sql(
        "INSERT INTO contributions (client_id, device, project, donor, team, units, credit, speed, time) "
        f"VALUES (x'00', 'cpu', 1, 'the leader', 0, 1, {10**12}, 0, 0)"
    )
    add_water(lab.restart(), 500)
    daemon = make_daemon(lab, user="Zoë & co", team=7, **web.ANY_PORT).start()
    (ranked,) = wait_until(lambda: [lab for lab in daemon.status()["labs"] if lab["user_rank"]])
    points = json.loads(daemon.ctl("history", "--json").stdout)["units"][0]["credit"]
    assert ranked["user_rank"] == {"rank": 2, "of": 2, "units": 1, "points": points}
    assert ranked["team_rank"] == {"rank": 1, "of": 1, "units": 1, "points": points}

    daemon.stop()
    add_water(lab, 100_000, id=2, title=TITLE, description=ABOUT)
    unit = daemon.start().wait_for_step()

    link = f"{lab.url}/#project-2"
    assert (unit["title"], unit["description"], unit["link"]) == (TITLE, ABOUT, link)
    simulated_ns = pytest.approx(500 * systems.STEP_PS / 1000)
    assert daemon.status()["totals"] == {"points": points, "units": 1, "simulated_ns": simulated_ns}
    status = daemon.ctl("status").stdout
    for text in (
        TITLE,
        ABOUT,
        f"The Water Lab, at {link}",
        "rank 2 of 2",
        f"So far: {points:,.0f} points for 1 unit",
    ):
        assert text in status
    assert f":For 127.0.0.1, project 2, {TITLE}, at {link}\n" in daemon.log()
    assert "the lab says Salt & water, for science: Cleaning up\n" in daemon.log()
    assert b'id="project-2"' in web.get(lab.port, "/").body

    page.open(f"http://127.0.0.1:{web.port_of(daemon)}/")
    assert page.see(".unit [data-part=project]") == f"Project 2: {TITLE}"
    assert page.see(".unit [data-part=description]") == ABOUT
    assert page.see(".unit a") == "The Water Lab" and page.attribute(".unit a", "href") == link
    assert page.texts("#score dd")[1:] == ["1", f"{500 * systems.STEP_PS:g} ps", "2 of 2", "1 of 1"]
    page.go("History")
    page.see("#alerts", "announces Pleat 10.0.0")

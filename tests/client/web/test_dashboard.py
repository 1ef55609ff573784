"""The dashboard in Chromium, on a real daemon that folds the demo's protein. The tests share all three."""

import re

import mdtraj
import pytest
from support import core, systems, web
from support.daemon import Daemon, slim_tar
from support.desktop import Nvml
from support.drivers import Machine, amd, nvidia
from support.paths import BUILD
from support.server import Server, reserve_port
from support.waiting import wait_until

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    with Server(folder / "server", slim_tar()) as server, reserve_port() as holder:
        web.add_long_demo(server, folder / "inputs")
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        with Daemon(folder / "client", server.start(), web_enable=True, http_addresses=address) as daemon:
            yield daemon.start()


@pytest.fixture(scope="module")
def browser(daemon):
    with web.Browser() as browser:
        browser.open(f"http://127.0.0.1:{web.port_of(daemon)}/")
        yield browser


def saved(daemon, name):
    found = re.search(rf"<{name} v(?:alue)?=(['\"])(.*?)\1", (daemon.folder / "config.xml").read_text())
    return found and found[2]


def save(browser):
    browser.click("Save", "#save-bar")
    browser.gone("#save-bar")


def test_the_molecule_is_drawn_whole_centred_and_without_water_and_moves(browser):
    protein = mdtraj.load_topology(BUILD / "demo/villin/topology.pdb").select("protein and mass > 2")

    browser.see("#frame", f"^{len(protein)} heavy atoms")
    first = browser.ink("#stage")
    browser.click("Animate")
    wait_until(lambda: browser.ink("#stage")["sum"] != first["sum"], "another frame")
    browser.click("Hold still")

    assert 0.02 < first["share"] < 0.4
    assert 0 < first["left"] < 0.4 and 0.6 < first["right"] < 0.99
    assert 0 < first["top"] < 0.4 and 0.6 < first["bottom"] < 0.99


def test_a_viewer_that_did_not_arrive_is_not_blamed_on_the_browser(browser, daemon):
    dashboard = f"http://127.0.0.1:{web.port_of(daemon)}/"
    browser.blockOnce("scene.js")
    browser.open(dashboard)
    browser.see("#stage-message", "did not arrive from Pleat. Reload the page")

    browser.open(dashboard)
    browser.see("#frame", "heavy atoms")


def test_the_card_and_the_chart_show_the_unit_at_work(browser):
    assert browser.see(".slot [data-part=about]", "CPU") == "Slot 0 · CPU"
    assert browser.see(".slot [data-part=project]") == "Project 1"
    browser.see(".slot [data-part=activity]", r"\d+ (s|min|h).* left")
    assert float(browser.see(".slot [data-part=speed]", r"\d")) > 0
    browser.see("#speed-chart canvas")


def test_it_finishes_pauses_and_resumes(browser, daemon):
    browser.click("Finish")
    daemon.wait_for_slot(lambda slot: slot["status"] == "FINISHING")

    browser.click("Pause")
    browser.see("#headline", "Paused")
    daemon.wait_for_slot(lambda slot: slot["status"] == "PAUSED")

    browser.click("Fold")
    browser.see("#headline", "^Folding")
    assert daemon.status()["slots"][0]["status"] == "RUNNING"


def test_a_pause_for_a_while_says_when_it_ends(browser, daemon):
    browser.click("Pause for…")
    browser.click("2 hours")

    browser.see(".slot .note", "Goes on in (2 h|1 h 5)")
    assert 6600 < daemon.status()["slots"][0]["retry_in_s"] <= 7200


def test_the_first_run_form_checks_its_values_and_a_name_stays_text(browser, daemon):
    browser.fill("Name", SCRIPT)
    browser.fill("Team number", "12")
    browser.fill("Passkey", "abc")
    browser.click("Save", "#welcome")
    browser.see("#welcome .error", "32 hexadecimal")
    assert daemon.ctl("get", "team").stdout.strip().endswith("0")

    browser.fill("Passkey", "0123456789abcdef" * 2)
    browser.click("Save", "#welcome")
    browser.gone("#welcome")

    assert browser.see("#byline", "team 12").startswith(f"as {SCRIPT} · team 12")
    assert browser.count("body script") == 0
    assert saved(daemon, "passkey") == "0123456789abcdef" * 2


def test_a_changed_setting_is_found_in_config_xml(browser, daemon):
    browser.go("Settings")
    browser.fill("Temperature limit", "hot")
    browser.see(".field .error", "from 30 to 110")
    browser.fill("Temperature limit", "75")
    browser.toggle("Give way on the GPU")
    assert browser.value("Passkey") == ""
    save(browser)

    assert (saved(daemon, "max-temperature"), saved(daemon, "yield-gpu")) == ("75", "true")
    assert saved(daemon, "passkey") == "0123456789abcdef" * 2

    browser.fill("Temperature limit", "")
    save(browser)
    assert saved(daemon, "max-temperature") is None


def test_the_weekly_grid_follows_the_text_the_mouse_and_the_keyboard(browser, daemon):
    browser.fill("Schedule", "Mon 22:00-02:30")
    browser.see(".week [aria-pressed=mixed]")
    assert browser.count(".week [aria-pressed=true]") == 4

    browser.drag("Wed 09:00", "Wed 11:00")
    browser.focus("Sat 00:00")
    browser.press("ArrowDown", "ArrowRight", "Space")
    save(browser)

    assert saved(daemon, "schedule") == "Mon 22:00-24:00; Tue 00:00-02:30; Wed 09:00-12:00; Sun 01:00-02:00"
    browser.click("Always")
    save(browser)
    assert saved(daemon, "schedule") is None


def test_a_unit_is_dumped_only_after_a_confirmation_and_then_is_history(browser, daemon):
    browser.go("Overview")
    browser.click("Dump…")
    browser.click("Keep it")
    assert [unit["phase"] for unit in daemon.status()["units"]] == ["ready"]

    browser.click("Dump…")
    browser.click("Dump the unit")
    browser.go("History")

    assert "Project 1" in browser.see("#history-rows tr", "Dumped")


def test_the_log_is_live_and_can_be_filtered(browser, daemon):
    browser.go("Log")
    browser.see("#log-lines div", "The dashboard is at")
    with web.WebSocket(web.port_of(daemon)) as client:
        client.send(SCRIPT)
        assert SCRIPT in browser.see("#log-lines [data-level=warning]", "no command")

    browser.select("Level", "Warnings")
    assert all(re.search("WARNING|ERROR", line) for line in browser.texts("#log-lines div"))
    browser.select("Level", "All levels")
    browser.select("Slot", "Slot 0")
    browser.fill("Search the log", "completed 0 out")
    lines = browser.texts("#log-lines div")
    assert lines and all(":FS00:" in line and "Completed 0 out" in line for line in lines)


def test_the_doctors_report_names_the_core(browser):
    browser.go("Doctor")

    assert "OpenMM 8" in browser.see("#report article", "This machine")


def test_every_view_fits_a_phone(browser):
    browser.resize(360, 740, "dark")
    for view in ("Doctor", "History", "Log", "Labs", "Machines", "Settings", "Overview"):
        browser.go(view)
        browser.see(f"#view-{view.lower()} .card")
        assert browser.overflow() <= 0, view


def test_it_shows_that_the_daemon_is_gone_and_comes_back_by_itself(browser, daemon):
    assert daemon.stop() == 0
    browser.see("#offline", "not answering")

    daemon.start()
    browser.gone("#offline")
    browser.see(".slot .note", "Goes on in")


def test_a_peer_that_needs_the_password_is_asked_for_it(browser, daemon):
    daemon.ctl("set", "password", "open sesame")
    daemon.ctl("set", "command-allow-no-pass", "127.0.0.2")
    browser.see("#login")
    browser.gone("main")

    browser.fill("Password", "open sesame")
    browser.press("Enter")

    browser.see("#headline", "Paused")


def test_a_rigs_cards_show_sensors_a_fallback_and_a_fault_with_its_fix(browser, tmp_path, stack, make_daemon):
    machine = Machine(tmp_path / "machine")
    card = machine.add(nvidia())
    machine.add(amd(), kernel_driver="")
    machine.cuda([card], version="12.4", module_error=218)
    machine.opencl([card])
    Nvml(machine, card).report(degrees=63, watts=210)
    core.set_faults(machine, "OpenCL", step_ms=200)
    lab = stack.enter_context(Server(tmp_path / "server", core.pack(core.stand_in_core(tmp_path / "core"))))
    lab.add_project(systems.write_unit(tmp_path / "inputs", *systems.KINDS["langevin"](), 5000, viewerFreq=0))
    port = web.port_of(make_daemon(lab.start(), machine=machine, user="Ada", **web.ANY_PORT).start())
    browser.resize(1200, 800)
    browser.open(f"http://127.0.0.1:{port}/")

    browser.see("#headline", "Folding on 1 of 2 slots")
    assert "Upgrade to NVIDIA driver" in browser.see(".slot .note", "CUDA was passed over")
    assert "Install a kernel" in browser.see(".slot .note", "No kernel driver")
    browser.see(".slot [data-part=temperature]", "63 °C")
    browser.see(".slot [data-part=power]", "210 W")
    browser.see("#temperature-chart canvas")
    assert web.metrics(port)['pleat_slot_temperature_celsius{slot="0"}'] == 63

    browser.go("Settings")
    browser.select("Settings for", f"Slot 0: {card.name}")
    browser.fill("GPU usage", "50")
    save(browser)
    browser.go("Overview")
    browser.see(".slot [data-part=about]", "Slot 0 · OpenCL · 50% of its time")

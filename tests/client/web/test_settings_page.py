"""The dashboard's settings in Chromium, each test on an idle daemon of its own."""

import json
from xml.etree import ElementTree

import pytest
from support import web
from support.server import reserve_port
from support.waiting import wait_until

PASSKEY = "0123456789abcdef" * 2
MUST_SIGN_IN = "<command-allow-no-pass v='127.0.0.2'/>"


@pytest.fixture
def settings(page, stack, make_daemon):
    """Starts a daemon with these elements in its config.xml, and opens its settings."""

    def start(elements="", password=None, **options):
        address = f"127.0.0.1:{stack.enter_context(reserve_port()).getsockname()[1]}"
        daemon = make_daemon(web_enable=True, http_addresses=address, **options)
        (daemon.folder / "config.xml").write_text(f"<config>{elements}</config>")
        page.open(f"http://127.0.0.1:{web.port_of(daemon.start())}/#settings")
        if password:
            sign_in(page, password)
        page.see(".field")
        return daemon

    return start


def sign_in(page, password):
    page.see("#login")
    page.fill("Password", password, "#login")
    page.press("Enter")
    page.gone("#login")


def save(page):
    page.click("Save", "#save-bar")
    page.gone("#save-bar")


def saved(daemon, path):
    element = ElementTree.parse(daemon.folder / "config.xml").find(path)
    return None if element is None else element.get("v")


def choose_slot(page):
    page.select("Settings for", page.see("#scope", "Slot 0").split("\n")[1])


def test_a_slots_switch_and_choice_are_marked_as_its_own_and_can_follow_all_slots_again(page, settings):
    daemon = settings("<power v='medium'/><slot id='0' type='CPU'><checkpoint v='9'/></slot>")
    choose_slot(page)
    page.toggle("Stay awake")
    page.select("Power", "Light")
    save(page)
    assert [saved(daemon, f"slot/{name}") for name in ("disable-sleep-when-active", "power")] == [
        "true",
        "light",
    ]
    assert page.see("[data-option=power] .own .pill") == "This slot’s own"
    page.gone("[data-option=idle] .own")

    page.click("Follow all slots", "[data-option=power]")
    page.click("Follow all slots", "[data-option=disable-sleep-when-active]")
    assert page.value("Power") == "medium" and not page.isOn("Stay awake")
    save(page)
    assert [saved(daemon, f"slot/{name}") for name in ("disable-sleep-when-active", "power")] == [None, None]

    page.select("Settings for", "For all slots")
    page.click("Use the default", "[data-option=power]")
    save(page)
    assert saved(daemon, "power") is None
    assert daemon.ctl("get", "power", "--slot", 0).stdout == "full\n"


def test_emptying_the_only_slots_last_option_goes_back_to_all_slots(page, settings):
    daemon = settings("<slot id='0' type='CPU'><cpu-usage v='50'/></slot>")
    choose_slot(page)
    page.fill("Processor usage", "")
    save(page)

    page.gone("#scope")
    page.fill("Name", "Ada")
    page.fill("Processor usage", "40")
    save(page)

    assert [saved(daemon, path) for path in ("user", "cpu-usage", "slot/cpu-usage")] == ["Ada", "40", None]


def test_the_grid_keeps_a_preset_paints_rectangles_and_names_its_zone(page, settings):
    daemon = settings(env={"TZ": "IST-5:30"})
    assert "(IST, UTC+05:30)" in page.see(".schedule .quiet")

    page.clickAtOnce("Nights", "Wed 12:00")
    save(page)
    nights = "00:00-07:00,22:00-24:00"
    assert saved(daemon, "schedule") == f"Mon,Tue,Thu-Sun {nights}; Wed 00:00-07:00,12:00-13:00,22:00-24:00"

    page.fill("Schedule", "Sun 23:00-24:00")
    page.drag("Mon 02:00", "Mon 20:00", 1)
    page.drag("Fri 16:00", "Wed 09:00")
    save(page)
    assert saved(daemon, "schedule") == "Mon 02:00-21:00; Wed-Fri 09:00-17:00; Sun 23:00-24:00"


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [("allow", "192.168.1.0/24", "allow leaves out 127.0.0.1"), ("web-enable", "false", "turned off")],
)
def test_a_lockout_needs_a_confirmation_and_is_then_called_what_it_is(page, settings, name, value, warning):
    # The command port is off, so this allow opens nothing.
    daemon = settings()
    if name == "allow":
        page.fill("Allowed addresses", value)
    else:
        page.unfold("#settings-groups")
        page.toggle(name)

    page.click("Save", "#save-bar")
    page.see("#lockout-text", warning)
    page.click("Go back")
    assert saved(daemon, name) is None

    page.click("Save", "#save-bar")
    page.click("Save anyway")
    assert "Pleat is running" in page.see("#shut-out", warning)
    page.gone("#offline")
    assert saved(daemon, name) == value

    daemon.ctl("set", name, "true" if name == "web-enable" else "127.0.0.1")
    page.gone("#shut-out")


def test_a_page_that_is_signed_in_gets_no_secret_cannot_edit_a_mask_and_signs_out(page, settings):
    daemon = settings(
        f"<passkey v='{PASSKEY}'/><password v='sesame'/><proxy-pass v='older'/>{MUST_SIGN_IN}", "sesame"
    )
    with web.WebSocket(web.port_of(daemon), "/api/dashboard", Authorization="Bearer sesame") as client:
        assert client.state["signed_in"] and client.state["values"]["passkey"] == "*****"
        assert not any(secret in json.dumps(client.state) for secret in (PASSKEY, "sesame", "older"))

    page.unfold("#settings-groups")
    page.type("proxy-pass", "newer")
    save(page)
    assert (saved(daemon, "proxy-pass"), saved(daemon, "passkey")) == ("newer", PASSKEY)
    assert page.value("proxy-pass") == ""
    page.click("Remove", "#settings-form [data-option=passkey]")
    save(page)
    assert saved(daemon, "passkey") is None

    page.click("Sign out")
    page.see("#login")
    assert page.count(".field") == 0


def test_changing_the_password_has_a_field_for_the_present_one(page, settings):
    daemon = settings("<password v='older'/>")
    page.fill("Password", "newer")
    page.click("Save", "#save-bar")
    page.see("#toast", "Give the present password")
    page.fill("Present password", "older")
    save(page)

    assert saved(daemon, "password") == "newer"
    page.fill("Password", "third")
    page.fill("Present password", "older")
    page.click("Save", "#save-bar")
    page.see("#toast", "not the present password")
    assert saved(daemon, "password") == "newer"


def test_after_a_change_of_password_the_page_blames_nobody(page, settings):
    daemon = settings(f"<password v='older'/>{MUST_SIGN_IN}", "older")
    page.fill("Password", "newer")
    page.click("Save", "#save-bar")
    wait_until(lambda: saved(daemon, "password") == "newer", "the new password")
    # Only a connection that has signed in again can learn of this.
    daemon.ctl("set", "team", "7")
    wait_until(lambda: page.value("Team number") == "7", "the page to sign in")
    page.fill("Name", "Ada")
    save(page)
    assert (saved(daemon, "password"), saved(daemon, "user")) == ("newer", "Ada")

    daemon.ctl("set", "password", "third")
    assert page.see("#login-error", ".") == "The password has been changed. Give the new one"
    sign_in(page, "third")


def test_a_reload_asks_first_errors_use_labels_and_only_what_can_work_is_offered(page, settings):
    daemon = settings("<slot id='0' type='CPU'><checkpoint v='9'/></slot>")
    page.fill("Temperature limit", "hot")
    page.fill("Name", "é" * 51)
    assert page.see("[data-option=max-temperature] .error").startswith(
        "Temperature limit must be whole degrees"
    )
    assert page.see("#settings-form [data-option=user] .error").startswith(
        "Name is 102 bytes long, and a lab keeps only 100"
    )
    assert "102 bytes" in daemon.ctl("set", "user", "é" * 51, check=False).stderr

    assert page.asksBeforeReload()
    assert page.value("Temperature limit") == "hot"
    page.click("Discard")
    assert not page.asksBeforeReload()

    page.see(".field")
    choose_slot(page)
    offered = ("cpus", "cpu-usage", "gpu-usage", "max-temperature", "yield-gpu", "cuda", "units-per-gpu")
    assert [page.count(f"[data-option={name}]") for name in offered] == [1, 1, 0, 0, 0, 0, 0]


def test_on_a_phone_the_days_stay_in_sight_and_numbers_get_their_keyboard(page, settings):
    settings()
    page.resize(360, 640)

    assert page.topWhileShowing(".days", ".week [aria-label='Wed 15:00']") == 0
    assert page.texts(".days span")[1:] == ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    modes = [page.attribute(f"#setting-{name}", "inputmode") for name in ("team", "gpu-usage", "user")]
    assert modes == ["numeric", "numeric", "text"]

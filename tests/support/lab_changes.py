"""For a daemon that is in mid-unit while its lab changes."""

import json

from releases import springs

from support.server import Server
from support.waiting import wait_until


def hurry(daemon, lab, done):
    daemon.ctl("set", "cpu-usage", 100)
    wait_until(lambda: daemon.ctl("unpause") and lab.status()["done"] == done, "results", pause_s=0.3)
    wait_until(lambda: daemon.ctl("unpause") and not daemon.status()["units"], "receipts", pause_s=0.3)


def have_it_ask(daemon):
    """It asks the lab for its statements when an option changes, as it does every hour."""
    daemon.ctl("set", "checkpoint", 14)


def outcomes(daemon):
    return [unit["outcome"] for unit in json.loads(daemon.ctl("history", "--json").stdout)["units"]]


def assert_exact(lab, gens):
    lab.export(lab.folder / "export")
    springs.assert_exported(lab.folder / "export", run=0, gens=gens)


def at_new_address(lab, tmp_path, stack):
    """The same lab, which has stopped where it was."""
    lab.stop()
    moved = stack.enter_context(Server(tmp_path / "moved", template=lab.folder))
    return moved.start()

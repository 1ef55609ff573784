"""The folders that the released programs wrote, and how they are made and opened.

To make them again, from tests/ and with the test environment's Python: python -m releases

They hold one project of three runs with two generations each. The first generations are done and exported.

    client.tar.xz   Ada's data directory. She folded the first generations, and paused in run 0's second
    server.tar.xz   The server's folder. Run 0 is out with Ada, Bob has handed run 1 back, and run 2 waits
    export.tar.xz   The first generations
    steps.json      The steps at which Ada's and Bob's checkpoints stand
    interface.json  The commands, options, routes, members and metrics that the programs showed

A unit's signed envelopes name dates, an address and a core, none of which can be changed later. So:

- the programs' clock is set back: to MADE for writing the folders, and to an hour later for opening them;
- the address is URL, and clients reach the server through a proxy that sends every request to its real port;
- the published core is a script that starts the real core, which is too large to keep.

The keys in the folders are good for nothing else.
"""

import json
import shutil
import tarfile
import time
from datetime import UTC, datetime
from pathlib import Path

from support.proxy import Proxy

from releases import springs
from releases.versions import FIXTURES, Daemon, Server, clock_set_back, released

MADE = datetime(2026, 1, 1, tzinfo=UTC)
URL = "http://127.0.0.1:1"
RUNS, GENS, CREDIT, DEADLINE_S = 3, 2, 700, 5 * 86400
CORE_SCRIPT = """#!/bin/sh
# The last argument, which comes from extra-core-args, is the real core.
for core; do :; done
exec "$core" "$@"
"""
CONFIG = f"""<config>
  <!-- Ada's desktop -->
  <user v='Ada'/>
  <team v='7'/>
  <assignment-servers v='{URL}'/>
  <trust-root v='root.pem'/>
  <slot id='0' type='CPU'/>
</config>
"""


class Lab:
    """A running server on a copy of `template`, and its clients, all `later_s` after MADE."""

    def __init__(self, stack, folder, version, core, template, later_s):
        self.stack, self.folder, self.version = stack, folder, version
        self.clock = clock_set_back(time.time() - MADE.timestamp() - later_s)
        self.server = stack.enter_context(Server(version, folder / "server", template, self.clock))
        self.server.advertise(URL)
        self.proxy = stack.enter_context(Proxy(self.server.start().port))
        self.core = shutil.copytree(core, folder / "core")
        shutil.copy(self.server.root, self.core)

    def daemon(self, name, **options):
        options |= {"proxy_enable": True, "proxy": self.proxy.url}
        options |= {"sandbox_read_paths": self.core, "extra_core_args": self.core / "FahCore_50"}
        return self.stack.enter_context(Daemon(self.version, self.folder / name, env=self.clock, **options))

    def newcomer(self, name, **options):
        return self.daemon(name, user=name, assignment_servers=URL, trust_root=self.server.root, **options)


def unpack(name, parent):
    shutil.unpack_archive(FIXTURES / f"{name}.tar.xz", parent, filter="data")
    return parent / name


def checkpoint_steps():
    return json.loads((FIXTURES / "steps.json").read_text())


def _pack(folder, private_texts):
    """Leaves out the programs' logs, which describe the machine, and the paths in the cores' logs."""
    for log in [*folder.rglob("science.log"), *folder.rglob("logfile_01.txt")]:
        log.write_text(log.read_text().replace(str(folder.parent), ""))

    def neutral(entry):
        if Path(entry.name).name in ("log.txt", "logs", "serve.log"):
            return None
        content = (folder.parent / entry.name).read_bytes() if entry.isfile() else b""
        assert not any(text.encode() in content for text in private_texts), entry.name
        return entry.replace(mtime=MADE.timestamp(), uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(FIXTURES / f"{folder.name}.tar.xz", "w:xz", format=tarfile.GNU_FORMAT) as archive:
        archive.add(folder, folder.name, filter=neutral)


def _new_server_folder(version, folder):
    env = clock_set_back(time.time() - MADE.timestamp() + 60)
    core = folder / version.core.name
    core.mkdir(parents=True)
    shutil.copy(version.core / "core.json", core)
    (core / "FahCore_50").write_text(CORE_SCRIPT)
    (core / "FahCore_50").chmod(0o755)
    archive = shutil.make_archive(core, "tar", folder, core.name)
    version.run("pleat-server", "init", folder / "site", "--url", URL, "--key-bits", 2048, env=env)
    version.run("pleat-server", "publish-core", folder / "site", archive, env=env)
    return folder / "site"


def _pause_halfway(daemon):
    daemon.start(max_units=1, cpu_usage=5).wait_for_step(springs.STEPS // 3)
    daemon.ctl("pause")
    unit = daemon.wait_for_unit(lambda unit: not unit["running"])
    assert unit["gen"] == 1 and 0 < unit["checkpoint_step"] < springs.STEPS * 0.9, unit
    return unit


def make(stack, folder):
    version = released()
    lab = Lab(stack, folder, version, version.core, _new_server_folder(version, folder / "new"), later_s=0)
    springs.add_project(lab.server, folder / "inputs", RUNS, gens=GENS, credit=CREDIT, deadline=DEADLINE_S)

    ada = lab.daemon("client", own_key=True)
    (ada.folder / "config.xml").write_text(CONFIG)
    shutil.copy(lab.server.root, ada.folder)
    ada.fold(RUNS)
    lab.server.export(folder / "export")
    del ada.options["exit_when_done"]
    paused = _pause_halfway(ada)
    ada.ctl("set", "checkpoint", 7)
    assert ada.stop() == 0

    bob = lab.newcomer("Bob")
    handed_back = _pause_halfway(bob)
    bob.ctl("hand-back", handed_back["queue_id"])
    bob.wait_for_log("Cleaning up")
    assert bob.stop() == 0 and lab.server.stop() == 0
    assert (paused["run"], handed_back["run"]) == (0, 1)

    FIXTURES.mkdir(exist_ok=True)
    steps = {"paused": paused["checkpoint_step"], "handed_back": handed_back["checkpoint_step"]}
    (FIXTURES / "steps.json").write_text(json.dumps(steps) + "\n")
    for name in ("client", "server", "export"):
        _pack(folder / name, [str(folder), str(version.folder)])

"""Lists the names that a version's programs show to users and scripts."""

import json
import re

from support import web
from support.command_socket import Client

from releases import fixtures

FLAG = r"(?<![\w-])--[a-z][a-z-]*"
DAEMON_PATHS = ["/", "/healthz", "/metrics", "/licences.txt"]
SERVER_PATHS = ["/", "/metrics", "/root.pem"]
MESSAGES = {"slot-info": "slots", "queue-info": "units", "simulation-info 0": "simulation-info"}


def members(value, path=""):
    """The paths of all members in a JSON value."""
    if isinstance(value, list):
        return {name for item in value for name in members(item, path)}
    if isinstance(value, dict):
        return {name for key, item in value.items() for name in members(item, f"{path}.{key}")} | {path}
    return {path}


def metrics(port):
    """Each with the names of its labels."""
    return {re.sub(r'="[^"]*"', "", sample) for sample in web.metrics(port)}


def columns(table):
    """With their places, since a script may count on those."""
    return {f"{place} {name}" for place, name in enumerate(table.splitlines()[0].split(","))}


def commands(version, program):
    """Each command alone, and with each of its flags."""
    found = set()
    for name in re.findall(r"^  ([a-z-]+) ", version.run(program, "--help").stdout, re.MULTILINE):
        found |= {
            f"{name} {flag}" for flag in re.findall(FLAG, version.run(program, name, "--help").stdout)
        } | {name}
    return found


def survey(stack, folder, version):
    """While the version folds the stored project."""
    fixtures.unpack("client", folder)
    lab = fixtures.Lab(
        stack, folder, version, version.core, fixtures.unpack("server", folder / "stored"), later_s=3600
    )
    daemon = lab.daemon("client", own_key=True).start(**web.ANY_PORT)
    port = web.port_of(daemon)
    options = set(daemon.ctl("get").stdout.splitlines())
    daemon.ctl("set", "cpu-usage", 1)
    daemon.ctl("unpause")
    daemon.wait_for_unit(lambda unit: unit["activity"] == "stepping" and unit["time_left_s"])
    lab.server.export(export := folder / "export")
    # Flags give the others, and name this machine's ports and folders.
    given = {name.replace("_", "-") for name in daemon.options} | {"data-directory", "trust-root"}
    with Client(daemon, source=None) as socket, web.WebSocket(port) as v8:
        return {
            "pleatctl": commands(version, "pleatctl"),
            "pleat-server": commands(version, "pleat-server"),
            "pleatd": set(re.findall(FLAG, version.run("pleatd", "--help").stdout)),
            "defaults": {line for line in options if line.split("=")[0] not in given},
            "status": members(daemon.status()),
            "history": members(json.loads(daemon.ctl("history", "--json").stdout)),
            "history.csv": columns(daemon.ctl("history", "--csv").stdout),
            "doctor": members(
                json.loads(daemon.ctl("doctor", "--json", "--sysfs-root", folder, check=False).stdout)
                | {"problems": [], "gpus": []}
            ),
            "socket commands": set(
                re.findall(r"^ *([a-z][a-z_-]+)\b", socket.raw("help").decode(), re.MULTILINE)
            ),
            "socket messages": {
                name for line, reply in MESSAGES.items() for name in members(socket.ask(line, reply), reply)
            },
            "v8 state": members(v8.state),
            "daemon routes": {path for path in DAEMON_PATHS if web.get(port, path).status == 200},
            "daemon metrics": metrics(port)
            - {"pleat_slot_temperature_celsius{slot}", "pleat_slot_power_watts{slot}"},
            "server routes": {path for path in SERVER_PATHS if web.get(lab.server.port, path).status == 200},
            "server metrics": metrics(lab.server.port),
            "server status": members(json.loads(lab.server.run("status", "--json").stdout)),
            "export": {str(path.relative_to(export)) for path in export.rglob("*")},
            "parts.csv": columns((export / "run0/clone0/parts.csv").read_text()),
        }

"""Clients of a daemon's web port: plain HTTP, a WebSocket that keeps the v8 state, and a browser."""

import base64
import hashlib
import http.client
import json
import os
import re
import select
import shutil
import socket
import struct
import subprocess

from support.paths import BUILD, SOURCE
from support.waiting import PATIENCE_S

ANY_PORT = {"web_enable": True, "http_addresses": "127.0.0.1:0"}
TEXT, CLOSE, PING, PONG = 1, 8, 9, 10


def port_of(daemon):
    daemon.wait_for_log("The dashboard is at ")
    return int(re.findall(r"The dashboard is at http://\S+:(\d+)/", daemon.log())[-1])


def get(port, path, method="GET", source="127.0.0.1", **headers):
    """Returns the response, with its `body`. Keywords are headers: If_None_Match="x"."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S, source_address=(source, 0))
    connection.request(method, path, headers={name.replace("_", "-"): text for name, text in headers.items()})
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def metrics(port):
    """By name and labels, as they are written."""
    lines = get(port, "/metrics").body.decode().splitlines()
    return {line.rsplit(" ", 1)[0]: float(line.rsplit(" ", 1)[1]) for line in lines if line[0] != "#"}


def add_long_demo(server, folder):
    """The demo's protein, as one unit that outlasts the tests and writes its frames early."""
    inputs = shutil.copytree(BUILD / "demo/villin", folder)
    options = {"numSteps": 2000, "viewerFreq": 5, "xtcFreq": 200, "precision": "mixed"}
    # With no MWExclusionThreshold the viewer files hold the water, as some real projects' do.
    elements = "".join(f"<{name} v='{value}'/>" for name, value in options.items())
    (inputs / "core.xml").write_text(f"<config>{elements}<xtcAtoms v='solute'/></config>")
    server.add_project(inputs, clones=2)


def apply_update(state, update):
    *parents, key, value = update
    for step, following in zip(parents, update[1:], strict=False):
        if isinstance(state, dict) and step not in state:
            state[step] = [] if isinstance(following, int) else {}
        state = state[step]
    if value is None:
        del state[key]
    elif key == -2:
        state.extend(value)
    elif isinstance(state, list) and key in (-1, len(state)):
        state.append(value)
    else:
        state[key] = value


class Refused(Exception):
    pass


class WebSocket:
    """Use it in a `with`. `state` is the first message with every update so far applied."""

    def __init__(self, port, path="/api/websocket", source="127.0.0.1", **headers):
        self._socket = socket.create_connection(("127.0.0.1", port), PATIENCE_S, (source, 0))
        self._input = self._socket.makefile("rb")
        key = base64.b64encode(os.urandom(16)).decode()
        headers = {"Host": f"127.0.0.1:{port}", "Connection": "Upgrade", "Upgrade": "websocket"} | headers
        headers |= {"Sec-WebSocket-Key": key, "Sec-WebSocket-Version": 13}
        lines = [f"GET {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        self._socket.sendall("\r\n".join(lines).encode())
        status = int(self._input.readline().split()[1])
        reply = http.client.parse_headers(self._input)
        if status != 101:
            self.__exit__()
            raise Refused(status)
        proof = hashlib.sha1(f"{key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11".encode()).digest()
        assert reply["Sec-WebSocket-Accept"] == base64.b64encode(proof).decode()
        self.state = self.receive()
        self.updates = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._input.close()
        self._socket.close()

    def send_frame(self, opcode, payload):
        mask = os.urandom(4)
        size = bytes([0x80 | len(payload)]) if len(payload) < 126 else struct.pack("!BH", 0xFE, len(payload))
        masked = bytes(byte ^ mask[i % 4] for i, byte in enumerate(payload))
        self.send_bytes(bytes([0x80 | opcode]) + size + mask + masked)

    def send_bytes(self, data):
        self._socket.sendall(data)

    def receive_frame(self):
        if not (head := self._input.read(2)):
            raise EOFError
        size = head[1] if head[1] < 126 else int.from_bytes(self._input.read(2 if head[1] == 126 else 8))
        return head[0] & 15, self._input.read(size)

    def send(self, cmd, **members):
        self.send_frame(TEXT, json.dumps({"cmd": cmd, **members}).encode())

    def receive(self):
        opcode, payload = self.receive_frame()
        if opcode == CLOSE:
            raise EOFError
        return json.loads(payload)

    def follow(self, condition):
        """Applies updates until the condition holds of the state, and returns its value."""
        silences = 0
        while not (value := condition(self.state)):
            message = self.receive()
            silences += message == "ping"
            assert silences < PATIENCE_S / 15, f"timed out at {self.state}"
            if message != "ping":
                self.updates.append(json.loads(json.dumps(message)))
                apply_update(self.state, message)
        return value


class Browser:
    """Use it in a `with`. Calling a method runs the function of that name in tests/browser/steps.mjs."""

    def __init__(self):
        chromium = shutil.which("chromium")
        assert chromium, "chromium is not installed; packaging/quickstart test installs it"
        tools = subprocess.check_output([SOURCE / "packaging/npm", "browser"], text=True).strip()
        self._process = subprocess.Popen(
            [f"{tools}/node", SOURCE / "tests/browser/driver.mjs", tools, chromium],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=PATIENCE_S)

    def __getattr__(self, step):
        def run(*arguments):
            print(json.dumps([step, *arguments]), file=self._process.stdin, flush=True)
            assert select.select([self._process.stdout], [], [], 3 * PATIENCE_S)[0], f"{step} hangs"
            reply = json.loads(self._process.stdout.readline())
            assert "error" not in reply, reply["error"]
            return reply.get("result")

        return run

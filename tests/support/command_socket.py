"""A client of the command socket that is as strict as FAHClient's readers."""

import ast
import os
import re
import socket

from support.server import reserve_port
from support.waiting import PATIENCE_S

GREETING = b"\x1b[H\x1b[2JWelcome to the FAHClient command server.\n> "
MESSAGE = re.compile(rb"\nPyON 1 ([\w-]+)\n(.*?)\n---\n", re.DOTALL)


def decode(body):
    assert body.isascii()
    return ast.literal_eval(body.decode())


def with_port(stack, **options):
    """A Daemon's options for a command port that is its own."""
    port = stack.enter_context(reserve_port()).getsockname()[1]
    return {"command_enable": True, "command_port": port, **options}


class Client:
    """On TCP from the loopback address `source`, or with source=None on control.sock."""

    def __init__(self, daemon, source="127.0.0.1", greeted=True):
        if source:
            address = ("127.0.0.1", daemon.options["command_port"])
            self.socket = socket.create_connection(address, PATIENCE_S, (source, 0))
        else:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.settimeout(PATIENCE_S)
            folder = os.open(daemon.folder, os.O_PATH)
            self.socket.connect(f"/proc/self/fd/{folder}/control.sock")
            os.close(folder)
        self.unread, self.seen = b"", []
        assert not greeted or self.until(b"> ") == GREETING

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def _read(self):
        more = self.socket.recv(1 << 16)
        assert more, f"closed after {self.unread[-500:]!r}"
        self.unread += more

    def send(self, *lines, end="\n"):
        self.socket.sendall("".join(line + end for line in lines).encode())

    def until(self, end):
        while end not in self.unread:
            self._read()
        text, _, self.unread = self.unread.partition(end)
        return text + end

    def rest(self):
        """All that comes until the daemon closes."""
        try:
            while more := self.socket.recv(1 << 16):
                self.unread += more
        except ConnectionResetError:
            pass
        return self.unread

    def raw(self, line):
        """The reply with its framing, on a connection with no pushes."""
        self.send(line)
        return self.until(b"> ")

    def ask(self, line, name):
        found = MESSAGE.fullmatch(reply := self.raw(line).removesuffix(b"> "))
        assert found and found[1].decode() == name, reply
        return decode(found[2])

    def message(self):
        """The next name and value. Nothing but prompts and OK may lie between messages."""
        while not (found := MESSAGE.search(self.unread)):
            self._read()
        assert re.fullmatch(rb"(\n(OK\n)?> |> )*", self.unread[: found.start()]), self.unread[:500]
        self.unread, self.size = self.unread[found.end() :], len(found[0])
        self.seen.append((found[1].decode(), decode(found[2])))
        return self.seen[-1]

    def wait_for(self, name, condition=lambda _: True):
        while True:
            kind, value = self.message()
            assert kind != "error" or name == "error", value
            if kind == name and condition(value):
                return value

    def gather(self, *names):
        """The latest of each kind, once all of `names` have come."""
        while not set(names) <= dict(self.seen).keys():
            kind, value = self.message()
            assert kind != "error", value
        return dict(self.seen)

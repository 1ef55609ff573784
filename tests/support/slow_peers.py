"""Connections to a server on loopback that say little or nothing."""

import contextlib
import resource
import socket

BYTES_AT_A_TIME = 100


def head(method, path, length, address=None):
    forwarded = f"X-Forwarded-For: {address}\r\n" if address else ""
    return f"{method} {path} HTTP/1.1\r\nHost: lab\r\n{forwarded}Content-Length: {length}\r\n\r\n".encode()


def made_up_address(number):
    """From the range that is set aside for benchmarks. It is only ever named in a header."""
    return f"198.18.{number // 256}.{number % 256}"


class SlowPeers(contextlib.ExitStack):
    def __init__(self, port):
        super().__init__()
        self.port, self.trickling = port, []
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def open(self, first=b"", trickles=False, source="127.0.0.1"):
        connection = self.enter_context(socket.create_connection(("127.0.0.1", self.port), 60, (source, 0)))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(first)
        if trickles:
            self.trickling.append(connection)
        return connection

    def open_unsigned(self, count):
        """In equal parts: idle, in the middle of a header, and in the middle of a result."""
        for number in range(count):
            result = head("POST", "/api/results", 1 << 30, made_up_address(number)) + b'{"data":"'
            self.open([b"", b"GET / HTTP/1.1\r\nPadding: ", result][number % 3], trickles=number % 3 > 0)

    def trickle(self, part=slice(None)):
        for connection in self.trickling[part]:
            connection.send(b"A" * BYTES_AT_A_TIME)

"""A loopback HTTP proxy that fails on request. It is both a reverse proxy and a forward one.

with Proxy(server.port) as proxy:
    server.advertise(proxy.url)
    proxy.script("POST /api/results", Fault(status=502), HTML_PAGE, LOST_REPLY)
    proxy.always("PUT ", Fault(cut_upload=50_000))
"""

import contextlib
import email.utils
import http.client
import json
import re
import select
import socket
import socketserver
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

BLOCK = 1 << 16


@dataclass(frozen=True)
class Fault:
    # Answer by itself, with a page of HTML.
    status: int | None = None
    # Or with this JSON, as the server might.
    forged: dict | None = None
    retry_after: int | None = None
    # Never answer.
    silence: bool = False
    # Let the server finish, then close without a word.
    lose_reply: bool = False
    # Close after passing on this many bytes of a longer body; or, with `stall`, fall silent there.
    cut_upload: int | None = None
    cut_download: int | None = None
    stall: bool = False
    strip_extensions: bool = False
    ignore_range: bool = False


PASS = Fault()
HTML_PAGE = Fault(status=200)
LOST_REPLY = Fault(lose_reply=True)
SILENCE = Fault(silence=True)


@dataclass
class Call:
    # "PUT /api/units/ID/result?offset=0"
    line: str
    fault: Fault
    # As the client named it.
    host: str = ""
    status: int | None = None
    # Bytes of body passed on.
    uploaded: int = 0
    downloaded: int = 0


class Proxy:
    """Whatever host a request names, it goes to `port` on 127.0.0.1; so a test's host name needs no DNS.

    Patterns are regular expressions, searched for in "METHOD /path?query" or "CONNECT host:port".
    """

    def __init__(self, port, log_in=None):
        self.log_in = log_in
        self.upstream = ("127.0.0.1", port)
        self.calls = []
        self._scripts, self._standing = [], {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)
        self._server.daemon_threads = True
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def script(self, pattern, *faults):
        """The next requests that match get these faults, one each."""
        with self._lock:
            self._scripts += [(pattern, fault) for fault in faults]

    def always(self, pattern, fault):
        """For every request that matches and has no scripted fault. PASS ends it."""
        with self._lock:
            self._standing[pattern] = fault

    def pending(self):
        """The scripted faults that no request has met yet."""
        return list(self._scripts)

    def matching(self, pattern):
        return [call for call in self.calls if re.search(pattern, call.line)]

    def uploaded(self, pattern=""):
        return sum(call.uploaded for call in self.matching(pattern))

    def downloaded(self, pattern=""):
        return sum(call.downloaded for call in self.matching(pattern))

    def _fault_for(self, line):
        with self._lock:
            for index, (pattern, _) in enumerate(self._scripts):
                if re.search(pattern, line):
                    return self._scripts.pop(index)[1]
            return next((fault for key, fault in self._standing.items() if re.search(key, line)), PASS)

    def _read_request(self, client, reader):
        """The first that is logged in. NTLM's steps must share a connection."""
        while len(words := reader.readline().decode().split()) == 3:
            method, target, _ = words
            headers = http.client.parse_headers(reader)
            if not (challenge := self.log_in and self.log_in.challenge(method, headers)):
                return method, target, headers
            self._pump(reader, None, headers, None)
            client.sendall(challenge)
            if headers.get("Connection") == "close":
                break
        return None

    def _serve(self, client, *_):
        with contextlib.suppress(OSError, http.client.HTTPException), client.makefile("rb") as reader:
            if not (request := self._read_request(client, reader)):
                return
            method, target, headers = request
            if target.startswith("http://"):
                target = target.removeprefix(f"http://{urlsplit(target).netloc}")
            line = f"{method} {target}"
            call = Call(line, self._fault_for(line), headers.get("Host", ""))
            self.calls.append(call)
            if headers.get("Expect", "").lower() == "100-continue":
                client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
            if call.fault.silence:
                self._closing.wait()
            elif call.fault.status:
                self._answer(call, call.fault.status, client, reader, headers)
            else:
                self._relay(call, client, reader, headers)

    def _answer(self, call, status, client, reader, headers):
        self._pump(reader, None, headers, None)
        page = "<html><body>Please sign in to this network</body></html>"
        wait = "" if call.fault.retry_after is None else f"Retry-After: {call.fault.retry_after}\r\n"
        call.status = status
        page, kind = (
            (json.dumps(call.fault.forged), "application/json") if call.fault.forged else (page, "text/html")
        )
        head = f"HTTP/1.1 {status} Scripted\r\n{wait}Content-Type: {kind}\r\nConnection: close\r\n"
        head += f"Date: {email.utils.formatdate(usegmt=True)}\r\n"
        client.sendall(f"{head}Content-Length: {len(page)}\r\n\r\n{page}".encode())

    def _relay(self, call, client, reader, headers):
        try:
            server = socket.create_connection(self.upstream)
        except OSError:
            return self._answer(call, 502, client, reader, headers)
        with server, server.makefile("rb") as replies:
            if call.line.startswith("CONNECT "):
                return self._tunnel(call, client, server)
            fault = call.fault
            server.sendall(self._head(f"{call.line} HTTP/1.1", headers, fault))
            if not self._pump(reader, server, headers, fault.cut_upload, call, "uploaded"):
                return self._after_cut(fault, server)
            status_line = replies.readline().decode().strip()
            if not status_line:
                return None
            call.status = int(status_line.split()[1])
            reply_headers = http.client.parse_headers(replies)
            if fault.lose_reply:
                return self._pump(replies, None, reply_headers, None)
            client.sendall(self._head(status_line, reply_headers, fault))
            if not self._pump(replies, client, reply_headers, fault.cut_download, call, "downloaded"):
                return self._after_cut(fault, server)

    def _after_cut(self, fault, server):
        if fault.stall:
            self._closing.wait()
        elif fault.cut_upload is not None:
            # The client hears of the cut only once the server has taken all that was passed on.
            server.shutdown(socket.SHUT_WR)
            server.recv(1)

    @staticmethod
    def _head(first_line, headers, fault):
        dropped = {"connection", "proxy-connection", "expect"}
        dropped |= {"pleat-extensions"} if fault.strip_extensions else set()
        dropped |= {"range"} if fault.ignore_range else set()
        kept = "".join(
            f"{name}: {value}\r\n" for name, value in headers.items() if name.lower() not in dropped
        )
        return f"{first_line}\r\n{kept}Connection: close\r\n\r\n".encode()

    @staticmethod
    def _pump(reader, destination, headers, cut, call=None, counter=None):
        """Passes on a body, or drops it if there is no destination. Returns whether all of it went."""
        assert "Transfer-Encoding" not in headers, "the proxy needs a Content-Length"
        length = int(headers.get("Content-Length", 0))
        wanted, moved = length if cut is None else min(length, cut), 0
        while moved < wanted and (block := reader.read1(min(BLOCK, wanted - moved))):
            moved += len(block)
            if destination:
                setattr(call, counter, moved)
                destination.sendall(block)
        return moved == length

    def _tunnel(self, call, client, server):
        call.status = 200
        client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        while not self._closing.is_set():
            for source in select.select([client, server], [], [], 0.2)[0]:
                block = source.recv(BLOCK)
                if not block:
                    return
                call.uploaded += len(block) if source is client else 0
                call.downloaded += len(block) if source is server else 0
                (server if source is client else client).sendall(block)

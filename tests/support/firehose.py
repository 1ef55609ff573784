"""A loopback HTTP server whose replies are too large, too deep or endless."""

import contextlib
import http.client
import socketserver
import threading

OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\n"


class Firehose:
    """Answers with `start`, then with `repeat` until the client hangs up. Use it in a `with`.

    Requests for a core's certificate or signature are redirected to `signer`, a URL.
    """

    def __init__(self, start, repeat=b"", signer=None):
        self.start, self.signer = start, signer
        self._block = repeat and repeat * (1 + (1 << 16) // len(repeat))
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)
        self._server.daemon_threads = True
        self.url = f"http://127.0.0.1:{self._server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, client, *_):
        with contextlib.suppress(OSError), client.makefile("rb") as reader:
            path = reader.readline().decode().partition(" ")[2].partition(" ")[0]
            reader.read(int(http.client.parse_headers(reader).get("Content-Length", 0)))
            if path.endswith((".crt", ".sig")):
                client.sendall(f"HTTP/1.1 302 Found\r\nLocation: {self.signer}{path}\r\n".encode())
                client.sendall(b"Content-Length: 0\r\nConnection: close\r\n\r\n")
                return
            client.sendall(self.start)
            while self._block:
                client.sendall(self._block)

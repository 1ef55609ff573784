"""A plain v8 assignment, work and collection server on loopback, which can be told to misbehave."""

import base64
import hashlib
import io
import json
import ssl
import tarfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography.hazmat.primitives import serialization

from support import v8

CORE_NAME = "mock-core-1.0.0"

TAMPERINGS = {
    *(f"{signer}-{fault}" for signer in ("as", "ws", "core") for fault in ("root", "usage", "expired")),
    "assignment",  # altered after signing
    "wu",
    "echo",  # the request comes back changed, under a sound signature
    "payload",  # one byte of the unit
    "core",  # one byte of the archive
    "core-signature",  # a signature of other bytes
    "escape",  # a well-signed archive that holds ../escaped
}


def core_archive(files, name=CORE_NAME, compression="bz2"):
    """`files` maps paths below the top folder to bytes. All are executable."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", format=tarfile.USTAR_FORMAT) as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(f"{name}/{path}")
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def flip(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@dataclass
class Upload:
    unit_id: str
    status: str
    payload: bytes | None
    # "upload" or "collect"
    step: str


class MockServer:
    """Serves inside a `with`. Every attribute may be changed meanwhile.

    core        the archive's bytes (see core_archive), served as `core_file`
    payload     the bytes of every unit, or a function of the unit's number, from 0
    units       how many to hand out before answering 503
    tamper      a set of TAMPERINGS
    errors      maps a step (assign, download, upload, collect, core) to a status, or a list to use up
    assignment  members to add to, or replace in, assignment.data; likewise `wu`
    collector   whether units name a collection server
    tls         the paths of a certificate and key. Hosts are then named as in v8, but with a port; without it
                the mock has to add ws_url and cs_urls
    root        the root certificate's path; mocks of one `lab` share the root's key
    steps       every step asked for; `requests` and `uploads` hold what was sent
    """

    def __init__(
        self, folder, core, payload=b"unit", units=1, tamper=(), collector=False, tls=None, lab="mock"
    ):
        self.core, self.core_file, self.core_type = core, f"{CORE_NAME}.tar.bz2", "0x50"
        self.payload, self.units, self.tamper = payload, units, set(tamper)
        self.collector, self.tls = collector, tls
        self.errors, self.assignment, self.wu = {}, {}, {}
        self.steps, self.requests, self.uploads = [], [], []
        self._issued = {}
        self._root = v8.issue(f"{lab} root", ca=True, days=(-60, 60))
        self.root = Path(folder) / "mock-root.pem"
        self.root.parent.mkdir(parents=True, exist_ok=True)
        self.root.write_text(self._root.pem)
        self._servers = [self._listen("upload"), self._listen("collect")]
        self._hosts = [f"127.0.0.1:{server.server_port}" for server in self._servers]
        self.url, self.collector_url = (f"{'https' if tls else 'http'}://{host}" for host in self._hosts)

    def __enter__(self):
        for server in self._servers:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def _listen(self, upload_step):
        mock = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status, reply = mock._answer(self.path, json.loads(body or "{}"), upload_step)
                self.send_response(status)
                if not isinstance(reply, bytes):
                    reply = json.dumps(reply).encode()
                    self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(reply)))
                self.send_header("Connection", "close")
                self.end_headers()
                self.wfile.write(reply)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if self.tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*self.tls)
            server.socket = context.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
        return server

    def _answer(self, path, message, upload_step):
        assert self.tamper <= TAMPERINGS
        if path == "/api/assign":
            step, handle = ("assign", self._assign) if "pub-key" in message else ("download", self._download)
        elif path == "/api/results":
            step, handle = upload_step, lambda message: self._collect(message, upload_step)
        elif path.startswith("/cores/"):
            step, handle = "core", lambda _: self._core_part(path)
        else:
            return 404, {"error": "not found"}
        self.steps.append(step)
        error = self.errors.get(step)
        if error:
            return error.pop(0) if isinstance(error, list) else error, {
                "error": {"message": "scripted error"}
            }
        reply = handle(message)
        return (503, {"error": {"message": "No appropriate assignment"}}) if reply is None else (200, reply)

    def _identity(self, role, usage, issuer=None, **terms):
        if f"{role}-root" in self.tamper:
            issuer = v8.issue("another root", ca=True)
        usage = "other" if f"{role}-usage" in self.tamper else usage
        days = (-30, -1) if f"{role}-expired" in self.tamper else (-1, 30)
        return v8.issue(f"mock {role}", issuer or self._root, usage, days=days, **terms)

    def _seal(self, message, name, data, identity, **members):
        message[name] = {"data": data, "signature": "", "certificate": identity.pem, **members}
        message[name]["signature"] = v8.sign(identity.key, v8.signed_bytes(message, name))
        if name in self.tamper:
            data["time"] = "2000-01-01T00:00:00Z"
        return message

    def _archive(self):
        if "escape" in self.tamper:
            return core_archive({"FahCore_50": b"#!/bin/sh\n", "../../escaped": b"out"})
        return self.core

    def _core_part(self, path):
        identity = self._identity("core", f"core{int(self.core_type, 0):02x}")
        archive = self._archive()
        if path.endswith(".crt"):
            return identity.pem.encode()
        if path.endswith(".sig"):
            return v8.sign(
                identity.key, flip(archive) if "core-signature" in self.tamper else archive
            ).encode()
        return flip(archive) if "core" in self.tamper else archive

    def _assign(self, request):
        self._verify_client({"request": request}, "request")
        self.requests.append(request["data"])
        if len(self._issued) >= self.units:
            return None
        if "echo" in self.tamper:
            request = {**request, "signature": v8.b64(flip(base64.b64decode(request["signature"])))}
        resources = request["data"]["resources"]
        gpus = [name for name in resources if name != "cpu"]
        digest = hashlib.sha256(self._archive()).hexdigest()
        data = {"time": v8.now(), "ws": self._hosts[0], "port": 443, "project": 1}
        data |= {"deadline": 86400, "timeout": 43200, "credit": 1000, "cpus": resources["cpu"]["cpus"]}
        data |= {"gpus": gpus[:1]} if gpus else {}
        url = f"{self.url}/cores/{digest[:8]}/{self.core_file}"
        data["core"] = {"type": self.core_type, "url": url, "sha256": digest}
        data |= {} if self.tls else {"ws_url": self.url}
        identity = self._identity("as", "AS", ca=True)
        return self._seal({"request": request}, "assignment", data | self.assignment, identity)

    def _download(self, message):
        if v8.unit_id(message) not in self._issued and len(self._issued) >= self.units:
            return None
        number = self._issued.setdefault(v8.unit_id(message), len(self._issued))
        payload = self.payload(number) if callable(self.payload) else self.payload
        data = {"time": v8.now()}
        if self.collector:
            data |= {"cs": [self._hosts[1]]} | ({} if self.tls else {"cs_urls": [self.collector_url]})
        data |= {"server": 0x7F000001, "run": 0, "clone": 0, "gen": number, "compression": "none"}
        data["sha256"] = v8.sha256_b64(payload)
        intermediate = v8.issue("mock as", self._root, "AS", ca=True, days=(-60, 60))
        identity = self._identity("ws", "WS", intermediate, ia5=True)
        self._seal(message, "wu", data | self.wu, identity, intermediate=intermediate.pem)
        return {**message, "data": v8.b64(flip(payload) if "payload" in self.tamper else payload)}

    def _collect(self, message, step):
        self._verify_client(message, "results")
        status = message["results"]["status"]
        assert status in ("ok", "failed", "dumped")
        payload = None if status == "dumped" else base64.b64decode(message.pop("data"))
        assert payload is None or v8.sha256_b64(payload) == message["results"]["sha256"]
        self.uploads.append(Upload(v8.unit_id(message), status, payload, step))
        return {"results": {"status": status}}

    @staticmethod
    def _verify_client(message, name):
        key = serialization.load_pem_public_key(message["request"]["pub-key"].encode())
        v8.verify(key, message[name]["signature"], v8.signed_bytes(message, name))

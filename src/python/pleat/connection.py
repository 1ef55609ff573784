"""Calls to a lab's API, and transfers that go on where they stopped."""

import hashlib
import ipaddress
import json
import logging
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests  # type: ignore[import-untyped, unused-ignore]
from tqdm.auto import tqdm

PIECE_BYTES = 16 << 20
ASKED_AT_ONCE = 1000
CONNECT_S, SILENCE_S = 30, 300
LOG = logging.getLogger("pleat")

Json = dict[str, Any]
T = TypeVar("T")


class ApiError(Exception):
    """The lab has refused a request, and nothing has changed. `status` is that of HTTP."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def to_json(value: object) -> str:
    """Also takes NumPy's numbers and arrays."""

    def plain(other: Any) -> Any:
        if not hasattr(other, "tolist"):
            raise TypeError(f"{other!r} cannot be written as JSON")
        return other.tolist()

    return json.dumps(value, allow_nan=False, default=plain)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _may_pass(error: Exception) -> bool:
    if isinstance(error, ApiError):
        return error.status in (429, 502, 503, 504)
    return "CERTIFICATE_VERIFY_FAILED" not in str(error)


def _refusal(reply: requests.Response) -> ApiError:
    try:
        message = reply.json()["error"]["message"]
    except (ValueError, KeyError, TypeError):
        message = f"{reply.url} answers with the status {reply.status_code}, and not as a Pleat server does"
    return ApiError(reply.status_code, message)


class Connection:
    def __init__(self, url: str, token: str, ca_file: str | None, progress: bool, patience_s: float) -> None:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.path.strip("/"):
            raise ValueError(f"{url!r} is not a lab's URL, such as https://lab.example:8443")
        if parts.scheme == "http" and not _is_loopback(parts.hostname):
            raise ValueError(f"{url} has no TLS, so anyone on the way could read the token. Use https")
        if not token.isascii() or not token.isidentifier():
            raise ValueError("the token is garbled. Give just the word that pleat-server add-token printed")

        def authorize(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Bearer {token}"
            return request

        self._base = f"{parts.scheme}://{parts.netloc}/api/v1"
        self._verify = ca_file or True
        self._progress, self._patience_s = progress, patience_s
        self._session = requests.Session()
        self._session.auth = authorize
        self._session.headers["Accept-Encoding"] = "identity"
        # Without TLS, a proxy could read the token.
        self._session.trust_env = parts.scheme == "https"

    def bar(self, **options: Any) -> Any:
        """A progress bar, which shows only if the work takes a while."""
        return tqdm(disable=not self._progress, **{"delay": 1, **options})

    def get(self, path: str, **query: object) -> Json:
        answer: Json = self._persist(lambda: self._request("GET", path, params=query).json())
        return answer

    def text(self, path: str, **query: object) -> str:
        return self._persist(lambda: str(self._request("GET", path, params=query).text))

    def change(self, method: str, path: str, body: Mapping[str, object]) -> Json:
        """Members that are None are left out. A POST is never repeated, since it may have been done."""
        data = to_json({name: value for name, value in body.items() if value is not None})
        if method == "POST":
            # The server says nothing while it tries new runs.
            answer: Json = self._request(method, path, data=data, timeout=(CONNECT_S, None)).json()
        else:
            answer = self._persist(lambda: self._request(method, path, data=data).json())
        for line in answer.pop("messages"):
            LOG.log(logging.WARNING if line.startswith("Warning") else logging.INFO, "%s", line)
        return answer

    def upload(self, files: Mapping[str, bytes | Path | None]) -> str:
        """Sends the pieces that the server lacks, and returns the hash of their listing. None is a folder."""
        places: dict[str, tuple[bytes | Path, int]] = {}
        lines = []
        for path, source in files.items():
            entry: Json = {"path": path}
            if source is not None:
                entry["pieces"] = []
                for offset in range(0, _size_of(source), PIECE_BYTES):
                    entry["pieces"].append(hashlib.sha256(_piece_of(source, offset)).hexdigest())
                    places[entry["pieces"][-1]] = source, offset
            lines.append(json.dumps(entry))
        hashes = list(places)
        missing = [
            digest
            for first in range(0, len(hashes), ASKED_AT_ONCE)
            for digest in self._missing(hashes[first : first + ASKED_AT_ONCE])
        ]
        for digest in self.bar(iterable=missing, desc="Uploading", unit="piece"):
            self._put(_piece_of(*places[digest]))
        return self._put("\n".join(lines).encode())

    def download(self, path: str, query: Mapping[str, object], target: Path) -> str:
        """Makes `target` appear whole and checked. Returns the type of its content."""
        target.parent.mkdir(parents=True, exist_ok=True)
        part = target.with_name(target.name + ".part")
        part.touch()
        kind = self._persist(lambda: self._go_on(path, query, part), lambda: part.stat().st_size)
        part.replace(target)
        return kind

    def _go_on(self, path: str, query: Mapping[str, object], part: Path) -> str:
        held = part.stat().st_size
        # The last byte is asked for again, so that the range is never empty.
        headers = {"Range": f"bytes={held - 1}-"} if held else {}
        with self._request("GET", path, params=query, headers=headers, stream=True) as reply:
            with part.open("r+b") as file:
                file.truncate(file.seek(held - 1 if reply.status_code == 206 else 0))
                for block in reply.iter_content(1 << 14):
                    file.write(block)
            with part.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            if digest not in reply.headers.get("ETag", ""):
                part.write_bytes(b"")
                raise requests.ConnectionError(f"the answer from {reply.url} was damaged on its way")
            return str(reply.headers["Content-Type"])

    def _missing(self, hashes: list[str]) -> list[str]:
        missing: list[str] = self._persist(lambda: self.change("POST", "/uploads", {"pieces": hashes}))[
            "missing"
        ]
        return missing

    def _put(self, piece: bytes) -> str:
        digest = hashlib.sha256(piece).hexdigest()
        self._persist(lambda: self._request("PUT", f"/uploads/{digest}", data=piece))
        return digest

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        options.setdefault("timeout", (CONNECT_S, SILENCE_S))
        reply = self._session.request(
            method, self._base + path, verify=self._verify, allow_redirects=False, **options
        )
        if reply.status_code not in (200, 206, 416):
            raise _refusal(reply)
        return reply

    def _persist(self, attempt: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
        """Repeats it through an outage, until it has made no progress for the whole of the patience."""
        furthest, pause_s, since = progress(), 0.1, time.monotonic()
        while True:
            try:
                return attempt()
            except (requests.RequestException, ApiError) as error:
                if progress() > furthest:
                    furthest, pause_s, since = progress(), 0.1, time.monotonic()
                elif not _may_pass(error) or time.monotonic() - since >= self._patience_s:
                    raise
                LOG.log(logging.WARNING if pause_s > 1 else logging.INFO, "Trying again: %s", error)
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, 30)


def _size_of(source: bytes | Path) -> int:
    return len(source) if isinstance(source, bytes) else source.stat().st_size


def _piece_of(source: bytes | Path, offset: int) -> bytes:
    if isinstance(source, bytes):
        return source[offset : offset + PIECE_BYTES]
    with source.open("rb") as file:
        file.seek(offset)
        return file.read(PIECE_BYTES)

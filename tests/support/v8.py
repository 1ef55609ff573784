"""Folding@home's v8 exchange in Python. It shares no code with Pleat's, so that each checks the other."""

import base64
import functools
import hashlib
import ipaddress
import itertools
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from support.fetching import fetch

USAGE_OID = x509.ObjectIdentifier("1.2.3.4.70.64.72")
PEM = serialization.Encoding.PEM
ENVELOPES = ("request", "assignment", "wu")


def signed_text(value, level=0):
    """S(x)"""
    if isinstance(value, float):
        text = f"{value:.6f}".rstrip("0").rstrip(".")
        return "0" if text == "-0" else text
    if not isinstance(value, dict | list):
        text = json.dumps(value, ensure_ascii=False)
        return text.translate({code: f"\\u{code:04x}" for code in (0x7F, 0x2028, 0x2029)})
    if isinstance(value, dict):
        (opening, closing), children = "{}", value.values()
        items = [f"{signed_text(key)}: {signed_text(child, level + 1)}" for key, child in value.items()]
    else:
        (opening, closing), children = "[]", value
        items = [signed_text(child, level + 1) for child in value]
    if not any(isinstance(child, dict | list) for child in children):
        return opening + ", ".join(items) + closing
    indent = "  " * level
    return opening + ",".join(f"\n{indent}  {item}" for item in items) + f"\n{indent}{closing}"


def signed_bytes(message, name):
    """What the signature of that envelope covers."""
    if name == "results":
        earlier, own = ENVELOPES, message[name]["status"] + message[name].get("sha256", "")
    else:
        earlier, own = ENVELOPES[: ENVELOPES.index(name)], signed_text(message[name]["data"])
    return ("".join(signed_text(message[envelope]) for envelope in earlier) + own).encode()


def b64(data):
    return base64.b64encode(data).decode()


def sha256_b64(data):
    return b64(hashlib.sha256(data).digest())


def unit_id(message):
    digest = hashlib.sha256(base64.b64decode(message["request"]["signature"])).digest()
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@functools.cache
def key_named(name):
    """The same name gives the same key throughout a session."""
    return rsa.generate_private_key(65537, 2048)


def sign(key, data):
    return b64(key.sign(data, padding.PKCS1v15(), hashes.SHA256()))


def verify(public_key, signature, data):
    public_key.verify(base64.b64decode(signature), data, padding.PKCS1v15(), hashes.SHA256())


@dataclass
class Identity:
    key: rsa.RSAPrivateKey
    certificate: x509.Certificate

    @property
    def pem(self):
        return self.certificate.public_bytes(PEM).decode()

    @property
    def key_pem(self):
        plain = serialization.NoEncryption()
        return self.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, plain).decode()


def issue(name, issuer=None, usage=None, ia5=False, ca=False, days=(-1, 30), extensions=()):
    """A certificate for key_named(name), valid for those days from now; self-signed without an issuer."""
    key = key_named(name)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    start, end = (datetime.now(UTC) + timedelta(days=count) for count in days)
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        start,
        end,
    ).add_extension(x509.BasicConstraints(ca, None), critical=True)
    if usage:
        value = (bytes([0x16, len(usage)]) if ia5 else b"") + usage.encode()
        extensions = [*extensions, x509.UnrecognizedExtension(USAGE_OID, value)]
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return Identity(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))


def tls_files(folder):
    """Writes a self-signed TLS certificate for the loopback addresses, and its key. Returns both paths."""
    addresses = [x509.IPAddress(ipaddress.ip_address(text)) for text in ("127.0.0.1", "::1")]
    names = x509.SubjectAlternativeName([x509.DNSName("localhost"), *addresses])
    identity = issue("localhost", ca=True, extensions=[names])
    (folder / "tls.crt").write_text(identity.pem)
    (folder / "tls.key").write_text(identity.key_pem)
    return folder / "tls.crt", folder / "tls.key"


def trusted_key(root, pem, usages, intermediate=""):
    """The certificate's key, once its chain, dates and usage have passed."""
    chain = [x509.load_pem_x509_certificate(text.encode()) for text in (pem, intermediate, root) if text]
    for certificate, issuer in itertools.pairwise(chain):
        certificate.verify_directly_issued_by(issuer)
        assert issuer.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
        assert certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc
    value = chain[0].extensions.get_extension_for_oid(USAGE_OID).value.value
    assert set((value[2:] if value[0] == 0x16 else value).decode().split()) & set(usages)
    return chain[0].public_key()


class Refused(Exception):
    def __init__(self, reply):
        super().__init__(f"{reply.status} {reply.json()['error']['message']}")
        self.reply = reply


class Client:
    """Does and checks what the stock client does, but sends every call to `url` instead of port 443."""

    headers = {}
    _numbers = itertools.count(1)

    def __init__(self, url, root, name="client", tls=None):
        self.url, self.root, self.name, self.tls = url, root.read_text(), name, tls
        self.key = key_named(name)

    def fetch(self, method, path, body=None, **headers):
        return fetch(method, self.url + path, body, {**self.headers, **headers}, self.tls)

    def post(self, path, message):
        reply = self.fetch("POST", path, json.dumps(message), **{"Content-Type": "application/json"})
        if reply.status != 200:
            raise Refused(reply)
        return reply.json()

    def request(self, cpus=1, gpus=None, **members):
        public = self.key.public_key()
        data = {
            "time": now(),
            "wu": next(self._numbers),
            "version": "8.5.7",
            "id": sha256_b64(public.public_numbers().n.to_bytes(public.key_size // 8)),
            "user": self.name,
            "team": 0,
            "passkey": "",
            "os": {"version": "6.12", "type": "linux", "memory": 1 << 34},
            "project": {"cause": "any", "beta": False},
            "resources": {"cpu": {"cpu": "amd64", "cpus": cpus, "features": 2**64 - 1}, **(gpus or {})},
            **members,
        }
        pem = public.public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
        return {"data": data, "signature": sign(self.key, signed_text(data).encode()), "pub-key": pem}

    def assign(self, **options):
        request = self.request(**options)
        message = self.post("/api/assign", request)
        assert signed_text(message["request"]) == signed_text(request)
        key = trusted_key(self.root, message["assignment"]["certificate"], ["AS"])
        verify(key, message["assignment"]["signature"], signed_bytes(message, "assignment"))
        return message

    def fetch_core(self, message):
        core = message["assignment"]["data"]["core"]
        certificate, signature, archive = (
            fetch("GET", core["url"] + suffix, tls=self.tls).body for suffix in (".crt", ".sig", "")
        )
        assert hashlib.sha256(archive).hexdigest() == core["sha256"]
        usages = ["core", f"core{int(core['type'], 0):02x}"]
        verify(trusted_key(self.root, certificate.decode(), usages), signature, archive)
        return archive

    def claim(self, assigned):
        message = self.post("/api/assign", assigned)
        key = trusted_key(self.root, message["wu"]["certificate"], ["WS"], message["wu"]["intermediate"])
        verify(key, message["wu"]["signature"], signed_bytes(message, "wu"))
        return message

    def download(self, assigned=None):
        """Returns the three envelopes and the payload."""
        message = self.claim(assigned or self.assign())
        payload = base64.b64decode(message.pop("data"))
        assert sha256_b64(payload) == message["wu"]["data"]["sha256"]
        return message, payload

    def sign_results(self, message, payload, status="ok"):
        results = {"status": status} if payload is None else {"status": status, "sha256": sha256_b64(payload)}
        message = {**message, "results": results}
        results["signature"] = sign(self.key, signed_bytes(message, "results"))
        return message

    def upload(self, message, payload, status="ok"):
        return self.post(
            "/api/results", {**self.sign_results(message, payload, status), "data": b64(payload)}
        )

    def dump(self, message):
        return self.post("/api/results", self.sign_results(message, None, "dumped"))


class ExtendedClient(Client):
    """Also speaks Pleat's extensions."""

    headers = {"Pleat-Extensions": "1"}

    def download(self, assigned=None):
        message = self.claim(assigned or self.assign())
        assert "data" not in message
        payload = self.fetch("GET", f"/api/units/{unit_id(message)}/data").body
        data = message["wu"]["data"]
        assert (sha256_b64(payload), len(payload)) == (data["sha256"], data["size"])
        return message, payload

    def offer(self, message, payload, status="ok"):
        """Returns the offset, or the verified receipt."""
        reply = self.post(
            "/api/results", self.sign_results(message, payload, status) | {"size": len(payload)}
        )
        return reply["offset"] if "offset" in reply else self.receipt(message, reply)

    def put(self, message, offset, data, receipt=False):
        headers = {"Pleat-Receipt": "1"} if receipt else {}
        return self.fetch("PUT", f"/api/units/{unit_id(message)}/result?offset={offset}", data, **headers)

    def upload(self, message, payload, status="ok"):
        while isinstance(answer := self.offer(message, payload, status), int):
            self.put(message, answer, payload[answer:])
        assert answer["sha256"] == sha256_b64(payload)
        return answer

    def ask(self, message):
        return self.receipt(message, self.post("/api/unit", message))["verdict"]

    def receipt(self, message, reply):
        receipt = reply["receipt"]
        key = trusted_key(self.root, receipt["certificate"], ["WS"], receipt["intermediate"])
        verify(key, receipt["signature"], b"receipt" + signed_text(receipt["data"]).encode())
        assert receipt["data"]["unit"] == unit_id(message)
        return receipt["data"]

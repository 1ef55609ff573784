"""What a proxy demands of its clients, by each scheme that libcurl has."""

import base64
import hashlib
import hmac
import re
import struct
import subprocess

NONCE = b"8 bytes!"
REALM = b"LAB"
# Stands for the part of a Kerberos ticket that only the proxy could decrypt.
SEALED_TICKET = b"sealed by the realm for the proxy"


class LogIn:
    """`schemes` are those that it offers, of Basic, Digest, NTLM and Negotiate."""

    def __init__(self, schemes, user, password):
        self.schemes, self.user, self.password = schemes.split(), user, password
        self.schemes_seen = set()

    def challenge(self, method, headers):
        """The reply that asks for a log-in, or None if the request has the right one."""
        scheme, _, given = headers.get("Proxy-Authorization", "").partition(" ")
        self.schemes_seen.add(scheme)
        if scheme == "NTLM" and base64.b64decode(given)[8] == 1:
            # Unicode, NTLM and extended security, with no target.
            message = struct.pack("<8sI8xI8s16x", b"NTLMSSP", 2, 0x80201, NONCE)
            offers = [f"NTLM {base64.b64encode(message).decode()}"]
        elif scheme in self.schemes and self._admits(scheme, method, given):
            return None
        else:
            realm = ' realm="lab", nonce="n"'
            offers = [name + realm * (name in ("Basic", "Digest")) for name in self.schemes]
        lines = "".join(f"Proxy-Authenticate: {offer}\r\n" for offer in offers)
        return f"HTTP/1.1 407 Log in\r\n{lines}Content-Length: 0\r\n\r\n".encode()

    def _admits(self, scheme, method, given):
        if scheme == "Digest":
            fields = dict(re.findall(r'(\w+)="([^"]*)"', given))
            secret, request = _md5(self.user, "lab", self.password), _md5(method, fields["uri"])
            return fields["response"] == _md5(secret, "n", request)
        token = base64.b64decode(given)
        if scheme == "NTLM":
            return self._is_ntlm_v2_answer(token)
        return (
            SEALED_TICKET in token
            if scheme == "Negotiate"
            else token.decode() == f"{self.user}:{self.password}"
        )

    def _is_ntlm_v2_answer(self, message):
        length, offset = struct.unpack_from("<H2xI", message, 20)
        answer = message[offset : offset + length]
        domain, _, user = self.user.rpartition("\\")
        md4 = ["openssl", "dgst", "-md4", "-binary", "-provider", "legacy"]
        hashed = subprocess.run(md4, input=self.password.encode("utf-16-le"), capture_output=True, check=True)
        key = hmac.digest(hashed.stdout, (user.upper() + domain).encode("utf-16-le"), "md5")
        return answer[:16] == hmac.digest(key, NONCE + answer[16:], "md5")


def _md5(*parts):
    return hashlib.md5(":".join(parts).encode()).hexdigest()


def _der(tag, *parts):
    content = b"".join(parts)
    assert len(content) < 128
    return bytes([tag, len(content)]) + content


def _sequence(*members):
    return _der(0x30, *(_der(0xA0 + place, member) for place, member in enumerate(members) if member))


def _counted(content):
    return struct.pack(">I", len(content)) + content


def _principal(*names):
    return struct.pack(">II", 1, len(names)) + b"".join(map(_counted, (REALM, *names)))


def kerberos_variables(folder):
    """For a program that holds a ticket for the proxy on 127.0.0.1, and so needs no Kerberos server."""
    aes_256, service, user = 18, (b"HTTP", b"127.0.0.1"), _principal(b"ann")
    name = _sequence(_der(2, b"\1"), _der(0x30, *(_der(0x1B, part) for part in service)))
    sealed = _sequence(_der(2, bytes([aes_256])), None, _der(4, SEALED_TICKET))
    ticket = _der(0x61, _sequence(_der(2, b"\5"), _der(0x1B, REALM), name, sealed))
    # MIT's credential cache, version 4: a session key, four times, and no flags, addresses or rights.
    terms = struct.pack(">H", aes_256) + _counted(bytes(32)) + struct.pack(">4I13x", 1, 1, 2**31 - 1, 0)
    credential = user + _principal(*service) + terms + _counted(ticket) + _counted(b"")
    (folder / "tickets").write_bytes(b"\5\4\0\0" + user + credential)
    options = "default_realm = LAB", "dns_canonicalize_hostname = false", "dns_lookup_kdc = false"
    (folder / "krb5.conf").write_text("\n".join(["[libdefaults]", *options, 'qualify_shortname = ""', ""]))
    return {"KRB5CCNAME": f"FILE:{folder / 'tickets'}", "KRB5_CONFIG": folder / "krb5.conf"}

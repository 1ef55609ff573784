"""A lab's key files and statements, read without the project's own code."""

import hashlib
import re

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from support import v8


def pem_blocks(file):
    return re.findall(r"-----BEGIN.*?-----END[^\n]*\n", file.read_text(), re.DOTALL)


def key_id(pem):
    key = x509.load_pem_x509_certificate(pem.encode()).public_key()
    return hashlib.sha256(key.public_numbers().n.to_bytes(key.key_size // 8)).hexdigest()


def verify(root, kind, statement, signature="signature"):
    key = x509.load_pem_x509_certificate(root.encode()).public_key()
    v8.verify(key, statement[signature], (kind + v8.signed_text(statement["data"])).encode())
    return statement["data"]


def forge(blocks, message, wu=None, **terms):
    """The envelopes, signed again with the keys of a servers.pem. `terms` change the assignment."""
    forged = {"request": message["request"]}
    for name, key in (("assignment", blocks[0]), ("wu", blocks[2])):
        forged[name] = {
            **message[name],
            "data": message[name]["data"] | (terms if name == "assignment" else wu or {}),
        }
        private = serialization.load_pem_private_key(key.encode(), None)
        forged[name]["signature"] = v8.sign(private, v8.signed_bytes(forged, name))
    return forged


def listed_keys(server):
    return v8.fetch("GET", server.url + "/api/keys").json()["keys"]["data"]

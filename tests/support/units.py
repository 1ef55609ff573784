"""Signs wudata_01.dat as docs/core.md describes it, without the project's own code."""

import datetime
import hashlib
import io
import json
import struct
import tarfile

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

KEY_USAGE = x509.ObjectIdentifier("1.2.3.4.70.64.72")
ISSUED = datetime.datetime(2024, 6, 1, tzinfo=datetime.UTC)
COORDINATES = {"project": 7, "run": 1, "clone": 2, "gen": 3}
HEADER_OFFSETS = {"project": 0x98, "run": 0x3C, "clone": 0x34, "gen": 0x38}


class Authority:
    """A root and a work server's key. The certificates expired long ago, a day after ISSUED."""

    def __init__(self):
        self._root_key, self._key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
        self.root = self._certify("root", self._root_key, x509.BasicConstraints(True, None))

    def _certify(self, name, key, extension):
        def named(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        day = datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            named("root"),
            named(name),
            key.public_key(),
            x509.random_serial_number(),
            ISSUED - day,
            ISSUED + day,
        )
        certificate = builder.add_extension(extension, False).sign(self._root_key, hashes.SHA256())
        return certificate.public_bytes(serialization.Encoding.PEM)

    def write_unit(self, folder, inputs, resume=None, usage="WS", **description):
        """Packs the files of the folder `inputs`, and those in the dictionary `resume`."""
        files = {path.name: path.read_bytes() for path in inputs.iterdir()} | (resume or {})
        contents = {"format": 1, **COORDINATES, "issued": f"{ISSUED:%Y-%m-%dT%H:%M:%SZ}", "seed": 2**63 + 5}
        contents |= description
        contents["files"] = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        text = json.dumps(contents).encode()
        signed = {
            "unit.json": text,
            "unit.sig": self._key.sign(text, padding.PKCS1v15(), hashes.SHA256()),
            "unit.crt": self._certify("ws", self._key, x509.UnrecognizedExtension(KEY_USAGE, usage.encode())),
            "intermediate.crt": b"",
        }
        body = io.BytesIO()
        with tarfile.open(fileobj=body, mode="w", format=tarfile.USTAR_FORMAT) as tar:
            for name, data in (signed | files).items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        header = bytearray(512)
        struct.pack_into(">II", header, 0, 1, 0x50)
        struct.pack_into(">I", header, 0x64, body.tell())
        for name, offset in HEADER_OFFSETS.items():
            struct.pack_into(">I", header, offset, contents[name])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "wudata_01.dat").write_bytes(header + body.getvalue())
        return folder

"""A scripted client that folds with the server's real core, on Reference."""

import bz2
import io
import os
import re
import struct
import subprocess
import tarfile

import pandas

from support import made_up, v8
from support.core import Core
from support.server import PATIENCE_S

FINISHED, INTERRUPTED = 100, 102


class Volunteer:
    def __init__(self, server, folder, name="client", tls=None):
        self.client, self.folder = v8.ExtendedClient(server.url, server.root, name, tls), folder
        self.core = None

    def take(self):
        self.message, self.payload = self.client.download()
        if not self.core:
            with tarfile.open(fileobj=io.BytesIO(self.client.fetch_core(self.message))) as archive:
                archive.extractall(self.folder, filter="data")
            self.core = next(self.folder.glob("*/FahCore_50"))
        self.unit = self.folder / v8.unit_id(self.message)
        self.unit.mkdir()
        (self.unit / "wudata_01.dat").write_bytes(self.payload)

    def launch(self, *options):
        usual = ["-dir", self.unit.name, "-suffix", "01", "-lifeline", str(os.getpid()), "-np", "1"]
        return subprocess.Popen([self.core, *usual, "-platform", "Reference", *options], cwd=self.folder)

    def progress(self):
        info = self.unit / "wuinfo_01.dat"
        data = info.read_bytes() if info.exists() else b""
        return struct.unpack_from("I", data, 88)[0] if len(data) >= 92 else 0

    def fold(self):
        """Takes a unit, and returns its result."""
        self.take()
        assert self.launch().wait(PATIENCE_S) == FINISHED, (self.unit / "logfile_01.txt").read_text()
        return self.result

    def fold_a_little(self):
        """Makes a few steps of the unit that it has, and packs them to be handed back."""
        run = Core(self.unit, "-platform", "Reference", "-hold", home=self.core.parent)
        run.until("held")
        run.send("throttle", percent=1)
        run.send("go")
        run.until("stepping", step=11)
        run.stop().expect("interrupted", INTERRUPTED)
        assert self.launch("-hand-back").wait(PATIENCE_S) == FINISHED

    @property
    def result(self):
        return (self.unit / "wuresults_01.dat").read_bytes()

    def upload(self, status):
        receipt = self.client.upload(self.message, self.result, status)
        assert receipt["verdict"] == "accepted", receipt["reason"]

    def finish(self, count=1, change=bytes):
        """Folds that many units, and sends each result after passing it through `change`."""
        for _ in range(count):
            result = change(self.fold())
            receipt = self.client.upload(self.message, result)
            assert receipt["verdict"] == "accepted", receipt["reason"]


def with_files(result, changes):
    """`changes` has a function for each of the result's files that is to differ. None drops the file."""
    body = io.BytesIO()
    with tarfile.open(fileobj=body, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, content in made_up.unit_files(result).items():
            if (content := changes.get(name, bytes)(content)) is not None:
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    header = bytearray(result[:512])
    struct.pack_into(">I", header, 0x64, body.tell())
    return bytes(header) + body.getvalue()


def with_state(result, change):
    """`change` takes and gives the final state's XML."""
    return with_files(
        result, {made_up.STATE: lambda old: bz2.compress(change(bz2.decompress(old).decode()).encode())}
    )


def with_potential(result, energy):
    return with_state(
        result, lambda text: re.sub(r'PotentialEnergy="[^"]*"', f'PotentialEnergy="{energy}"', text)
    )


def with_scaled_potentials(result, factor=5):
    """The reduced potentials of its table of energies are wrong, and all else is right."""

    def scale(content):
        table = pandas.read_csv(io.BytesIO(content))
        table[table.filter(like="u(").columns] *= factor
        return table.to_csv(index=False).encode()

    return with_files(result, {"energies.csv": scale})

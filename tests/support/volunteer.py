"""A scripted client that folds with the server's real core, on Reference."""

import io
import os
import struct
import subprocess
import tarfile

from support import v8
from support.server import PATIENCE_S

FINISHED, INTERRUPTED = 100, 102


class Volunteer:
    def __init__(self, server, folder):
        self.client, self.folder = v8.ExtendedClient(server.url, server.root), folder
        self.core = None

    def take(self):
        self.message, payload = self.client.download()
        if not self.core:
            with tarfile.open(fileobj=io.BytesIO(self.client.fetch_core(self.message))) as archive:
                archive.extractall(self.folder, filter="data")
            self.core = next(self.folder.glob("*/FahCore_50"))
        self.unit = self.folder / v8.unit_id(self.message)
        self.unit.mkdir()
        (self.unit / "wudata_01.dat").write_bytes(payload)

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

    @property
    def result(self):
        return (self.unit / "wuresults_01.dat").read_bytes()

    def upload(self, status):
        receipt = self.client.upload(self.message, self.result, status)
        assert receipt["verdict"] == "accepted", receipt["reason"]

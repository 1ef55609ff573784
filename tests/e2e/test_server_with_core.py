"""pleat-server and the real core agree on units, results and hand-backs."""

import io
import os
import signal
import struct
import subprocess
import tarfile

import mdtraj
import pytest
from support import systems, v8
from support.daemon import slim_tar
from support.server import BACKENDS, PATIENCE_S, Server
from support.waiting import wait_until

STEPS = 4000
FINISHED, INTERRUPTED = 100, 102


class Volunteer:
    def __init__(self, server, folder):
        self.client, self.folder = v8.ExtendedClient(server.url, server.root), folder
        with tarfile.open(fileobj=io.BytesIO(self.client.fetch_core(self.client.assign()))) as archive:
            archive.extractall(folder, filter="data")
        self.core = next(folder.glob("*/FahCore_50"))

    def take(self):
        self.message, payload = self.client.download()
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

    def upload(self, status):
        receipt = self.client.upload(self.message, (self.unit / "wuresults_01.dat").read_bytes(), status)
        assert receipt["verdict"] == "accepted", receipt["reason"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_trajectory_is_whole_across_generations_and_a_hand_back(tmp_path, backend):
    inputs = systems.write_unit(tmp_path / "inputs", *systems.KINDS["langevin"](), STEPS, xtcFreq=100)

    with Server(tmp_path / "site", slim_tar(), backend=backend) as server:
        server.start().add_project(inputs, gens=2)
        volunteer = Volunteer(server, tmp_path / "work")
        volunteer.take()
        assert volunteer.launch().wait(PATIENCE_S) == FINISHED
        volunteer.upload("ok")

        volunteer.take()
        core = volunteer.launch()
        wait_until(lambda: volunteer.progress() > 0 or core.poll() is not None, pause_s=0.001)
        core.send_signal(signal.SIGINT)
        assert core.wait(PATIENCE_S) in (INTERRUPTED, FINISHED)
        volunteer.launch("-hand-back").wait(PATIENCE_S)
        volunteer.upload("returned")
        volunteer.take()
        assert volunteer.launch().wait(PATIENCE_S) == FINISHED
        volunteer.upload("ok")

        assert "to go on from step" in server.log()
        server.export(tmp_path / "out")

    with mdtraj.formats.XTCTrajectoryFile(str(tmp_path / "out/run0/clone0.xtc")) as file:
        positions, times, steps, _ = file.read()
    assert positions.shape == (80, 24, 3)
    assert list(steps) == list(range(100, 2 * STEPS + 1, 100))
    assert times == pytest.approx(steps * systems.STEP_PS)

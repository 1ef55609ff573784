"""pleatd under a service manager, and NVIDIA's device nodes after a cold boot."""

import os
import signal
import socket
import stat
import subprocess

import pytest
from support.paths import SOURCE
from support.script_core import script_core
from support.v8_server import MockServer
from support.waiting import PATIENCE_S

WAITS = "trap 'exit 102' INT; while :; do sleep 0.1; done"


class Manager:
    """The socket that systemd would listen on."""

    def __init__(self, stack, address):
        self.socket = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self.socket.bind(address.replace("@", "\0"))
        self.socket.settimeout(PATIENCE_S)
        self.lines = []

    def wait_for(self, start):
        while True:
            lines = self.socket.recv(4096).decode().split("\n")
            self.lines += lines
            if found := [line for line in lines if line.startswith(start)]:
                return found[0]


@pytest.mark.parametrize("abstract", [False, True])
def test_the_daemon_reports_ready_its_status_and_its_stop(tmp_path_factory, stack, make_daemon, abstract):
    folder = tmp_path_factory.mktemp("notify")
    address = f"@{folder}" if abstract else f"{folder}/socket"
    manager = Manager(stack, address)
    mock = stack.enter_context(MockServer(folder, script_core(WAITS)))
    daemon = make_daemon(mock, env={"NOTIFY_SOCKET": address}, max_shutdown_wait=200).start()

    manager.wait_for("READY=1")
    daemon.ctl("status")
    manager.wait_for("STATUS=Slot 00: folding project")
    daemon.ctl("pause")
    assert "pleatctl unpause" in manager.wait_for("STATUS=Slot 00: paused by user")
    daemon.process.terminate()

    assert int(manager.wait_for("EXTEND_TIMEOUT_USEC=").split("=")[1]) > 200e6
    assert daemon.wait() == 0 and "STOPPING=1" in manager.lines
    assert manager.lines.count("READY=1") == 1 and "WATCHDOG=1" not in manager.lines


def test_the_watchdog_is_fed_while_nothing_happens(tmp_path_factory, stack, make_daemon):
    address = f"@{tmp_path_factory.mktemp('watchdog')}"
    manager = Manager(stack, address)
    daemon = make_daemon(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": 100_000}).start()
    manager.wait_for("STATUS=Slot 00: no lab is configured")

    daemon.process.send_signal(signal.SIGHUP)
    for _ in range(20):
        manager.wait_for("WATCHDOG=1")

    assert daemon.stop() == 0


@pytest.mark.parametrize("name", ["relative", "{}/absent"])
def test_a_manager_that_is_not_there_costs_one_warning(tmp_path_factory, make_daemon, name):
    address = name.format(tmp_path_factory.mktemp("notify"))
    daemon = make_daemon(env={"NOTIFY_SOCKET": address, "WATCHDOG_USEC": 2000}).start()
    daemon.wait_for_reason("no lab")

    assert daemon.stop() == 0 and daemon.log().count("NOTIFY_SOCKET") == 1


class ColdMachine:
    """Two NVIDIA cards whose driver is not loaded, and a modprobe that loads it."""

    def __init__(self, root, vendor="0x10de", parameters="DeviceFileGID: 44\nDeviceFileMode: 432\n"):
        self.root = root
        self.write("sys/bus/pci/devices/0000:01:00.0/vendor", vendor + "\n")
        self.write("sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n")
        self.write("loaded/devices", "Character devices:\n195 nvidia\n195 nvidiactl\n511 nvidia-uvm\n")
        self.write("loaded/driver/nvidia/params", parameters)
        for minor in (0, 1):
            self.write(f"loaded/driver/nvidia/gpus/{minor}/information", f"Device Minor: \t {minor}\n")
        (root / "dev").mkdir()
        (root / "bin").mkdir()
        for tool in ("cat", "chown", "cp", "head", "mknod", "sed", "touch", "tr"):
            (root / "bin" / tool).symlink_to(subprocess.getoutput(f"command -v {tool}"))
        self.add_loader("modprobe")

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def add_loader(self, name, also=""):
        self.write(
            f"bin/{name}", f'#!/bin/sh\ncd {self.root}\necho "{name} $*" >>calls\ncp -rT loaded proc\n{also}'
        )
        (self.root / "bin" / name).chmod(0o755)

    def boot(self):
        command = [SOURCE / "packaging/systemd/prepare-gpus", self.root]
        return subprocess.run(command, env={"PATH": self.root / "bin"}, capture_output=True, text=True)


def test_nvidias_helper_is_asked_for_every_card(tmp_path):
    machine = ColdMachine(tmp_path)
    machine.add_loader(
        "nvidia-modprobe", "cd dev; touch nvidia0 nvidia1 nvidiactl nvidia-uvm nvidia-uvm-tools"
    )

    assert machine.boot().returncode == 0
    calls = [line.removeprefix("nvidia-modprobe ") for line in (tmp_path / "calls").read_text().splitlines()]
    assert calls == ["", "-u -c 0", "-c 0", "-c 1"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make device nodes")
def test_without_the_helper_the_nodes_are_made_as_the_driver_was_told(tmp_path):
    done = ColdMachine(tmp_path).boot()

    if "Operation not permitted" in done.stderr:
        pytest.skip("this container may not make device nodes")
    nodes = {node.name: node.stat() for node in (tmp_path / "dev").iterdir()}
    assert {name: (os.major(node.st_rdev), os.minor(node.st_rdev)) for name, node in nodes.items()} == {
        "nvidia0": (195, 0),
        "nvidia1": (195, 1),
        "nvidiactl": (195, 255),
        "nvidia-uvm": (511, 0),
        "nvidia-uvm-tools": (511, 1),
    }
    assert {(node.st_mode, node.st_gid) for node in nodes.values()} == {(stat.S_IFCHR | 0o660, 44)}


def test_a_driver_that_is_told_to_leave_the_nodes_alone_is_obeyed(tmp_path):
    done = ColdMachine(tmp_path, parameters="ModifyDeviceFiles: 0\n").boot()

    assert done.returncode == 1 and "pleatctl doctor" in done.stderr
    assert list((tmp_path / "dev").iterdir()) == []


def test_a_machine_without_an_nvidia_card_loads_nothing(tmp_path):
    assert ColdMachine(tmp_path, vendor="0x1002").boot().returncode == 0
    assert not (tmp_path / "calls").exists()

"""A fake machine: sysfs, device nodes, and stand-in CUDA, HIP and OpenCL drivers.

    machine = Machine(tmp_path / "machine")
    card = machine.add(nvidia(bus=1))                     # on the PCI bus, with its device nodes
    machine.cuda([card], version="12.4", module_error=218)
    machine.opencl([card], computes=True)
    subprocess.run([..., *machine.arguments], env=machine.environment())

Calling cuda(), hip() or opencl() again replaces that driver, as an upgrade would. Their settings:

    version        what the driver reports
    behaviour      "abort", "hang" or "noisy", at the first call
    reshuffle      another order of cards in each process
    marker         no cards until this path exists
    init_error     CUDA and HIP: the result of initialising
    context_error  CUDA and OpenCL: the result of creating a context
    module_error   CUDA: the result of loading kernels
    launch_error   CUDA and OpenCL: the result of launching a kernel
"""

import hashlib
import os
import re
import shutil
import struct
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

from support.paths import BUILD

DRIVERS = BUILD / "tests/support/drivers"
CUDA_FAILS_218 = DRIVERS / "cuda_fails_218.so"
POCL_PREFIX = Path(sys.prefix)
POCL_VENDORS = POCL_PREFIX / "etc/OpenCL/vendors"

NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086
KERNEL_DRIVERS = {NVIDIA: "nvidia", AMD: "amdgpu", INTEL: "i915"}
OPENCL_LIBRARIES = {NVIDIA: "libnvidia-opencl.so.1", AMD: "libamdocl64.so", INTEL: "libigdrcl.so"}


@dataclass(frozen=True)
class Card:
    """With an empty `pci` or `uuid`, drivers report none."""

    vendor: int
    device: int
    name: str
    pci: str
    uuid: str
    compute: str


def _card(vendor, device, name, compute, bus, domain, changes):
    pci = f"{domain:04x}:{bus:02x}:00.0"
    identity = str(uuid.UUID(bytes=hashlib.sha256(pci.encode()).digest()[:16]))
    fields = {"device": device, "name": name, "pci": pci, "uuid": identity, "compute": compute}
    return Card(vendor, **(fields | changes))


def nvidia(bus=1, domain=0, **changes):
    return _card(NVIDIA, 0x1EB8, "Stand-in NVIDIA", "8.6", bus, domain, changes)


def amd(bus=3, domain=0, **changes):
    return _card(AMD, 0x744C, "Stand-in AMD", "11.0", bus, domain, changes)


def intel(bus=4, domain=0, **changes):
    return _card(INTEL, 0x56A0, "Stand-in Intel", "0.0", bus, domain, changes)


def pocl_library():
    return Path((POCL_VENDORS / "pocl.icd").read_text().strip())


class Machine:
    def __init__(self, root):
        self.root = Path(root)
        self.sysfs, self.dev = self.root / "sys", self.root / "dev"
        self.lib, self.vendors = self.root / "lib", self.root / "vendors"
        for folder in (self.sysfs / "bus/pci/devices", self.dev / "dri", self.lib, self.vendors):
            folder.mkdir(parents=True)
        self.arguments = [f"--sysfs-root={self.sysfs}", f"--dev-root={self.dev}"]
        self._hidden = []

    def environment(self, **changes):
        """This process's environment, with the machine's drivers in place of any real ones."""
        chosen = ("OCL_ICD_", "CUDA_VISIBLE_", "HIP_VISIBLE_", "ROCR_VISIBLE_")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(chosen)}
        environment |= {"LD_LIBRARY_PATH": str(self.lib), "OPENCL_VENDOR_PATH": str(self.vendors)}
        if self._hidden:
            environment["LD_AUDIT"] = str(DRIVERS / "hide_libraries.so")
            absent = [name for name in self._hidden if not (self.lib / name).exists()]
            environment["HIDE_LIBRARIES"] = " ".join(absent)
        return environment | {name: str(value) for name, value in changes.items()}

    def hide(self, *libraries):
        """Makes the real machine's libraries seem absent, except to a core."""
        self._hidden += libraries

    def add(self, card, kernel_driver=None, pci_class=0x030000, nodes=True):
        """Plugs the card in. An empty `kernel_driver` leaves it without one."""
        folder = self.sysfs / "bus/pci/devices" / card.pci
        folder.mkdir()
        for name, value in {"vendor": card.vendor, "device": card.device, "class": pci_class}.items():
            (folder / name).write_text(f"{value:#06x}\n")
        kernel_driver = KERNEL_DRIVERS.get(card.vendor) if kernel_driver is None else kernel_driver
        if not kernel_driver:
            return card
        (folder / "driver").symlink_to(f"../../drivers/{kernel_driver}")
        number = len(list(folder.parent.iterdir())) - 1
        names = ["nvidiactl", "nvidia-uvm", f"nvidia{number}"]
        if kernel_driver != "nvidia":
            (folder / f"drm/renderD{128 + number}").mkdir(parents=True)
            names = [f"dri/renderD{128 + number}"] + ["kfd"] * (kernel_driver == "amdgpu")
        for name in names if nodes else []:
            (self.dev / name).touch()
            (self.dev / name).chmod(0o666)
        return card

    def remove(self, card):
        shutil.rmtree(self.sysfs / "bus/pci/devices" / card.pci)

    def cuda(self, cards, version="13.0", **settings):
        return self._install("stand_in_cuda", "libcuda.so.1", cards, version=version, **settings)

    def hip(self, cards, version="6.2", **settings):
        return self._install("stand_in_hip", "libamdhip64.so.6", cards, version=version, **settings)

    def opencl(
        self, cards, library=None, registered=True, computes=False, build="stand_in_opencl", **settings
    ):
        """Installs a driver, named after the first card's maker unless `library` is given.

        With `computes`, PoCL does the cards' work; only one such driver can be loaded into a process.
        `build` may also be "opencl_missing_dependency" or "opencl_new_libstdcxx".
        """
        library = library or OPENCL_LIBRARIES[cards[0].vendor]
        if computes:
            settings["backend"] = pocl_library()
            self._adopt_pocl()
        path = self._install(build, library, cards, **({"version": "580.95"} | settings))
        if registered:
            (self.vendors / f"{library.split('.')[0]}.icd").write_text(f"{path}\n")
        return path

    def newer_libstdcxx(self, given):
        """Installs a copy of `given` whose last version is the one that opencl_new_libstdcxx needs."""
        data = Path(given).read_bytes()
        last, future = max(re.findall(rb"GLIBCXX_3\.4\.\d\d(?=\0)", data)), b"GLIBCXX_3.4.99"
        data = data.replace(last, future).replace(_elf_hash(last), _elf_hash(future))
        (self.lib / "libstdc++.so.6.0.99").write_bytes(data)
        (self.lib / "libstdc++.so.6").symlink_to("libstdc++.so.6.0.99")

    def _adopt_pocl(self):
        # The sandbox opens these parts of the chosen driver's prefix, wherever they lead.
        (self.root / "share").mkdir(exist_ok=True)
        for name in ("lib64", "bin", "share/pocl", "x86_64-conda-linux-gnu"):
            if not (self.root / name).is_symlink():
                (self.root / name).symlink_to(POCL_PREFIX / name.replace("lib64", "lib"))

    def _install(self, build, library, cards, **settings):
        lines = [
            f"card {card.vendor:x}|{card.compute.replace('.', '|')}|{card.uuid.replace('-', '')}"
            f"|{card.pci.upper()}|{card.name}"
            for card in cards
        ]
        lines += [f"{name} {value}" for name, value in settings.items() if value]
        # Renamed into place, because a running program may have the old ones open.
        draft = self.root / "draft"
        draft.write_text("\n".join(lines) + "\n")
        draft.replace(self.lib / f"{library}.conf")
        shutil.copy(DRIVERS / f"{build}.so", draft)
        return draft.replace(self.lib / library)


def _elf_hash(name):
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return struct.pack("<I", value)

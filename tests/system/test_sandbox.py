"""The sandbox, against a core that tries each forbidden action on targets that the test sets up."""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from support import drivers
from support.paths import BUILD

SUPPORT = BUILD / "tests/support"
KERNEL_ABI = max(0, ctypes.CDLL(None).syscall(444, None, 0, 1))
pytestmark = pytest.mark.skipif(KERNEL_ABI == 0, reason="this kernel has no Landlock")

# What a kernel, a container or an ordinary user may be refused even without the sandbox.
NOT_EVERYWHERE = {
    *("stray-descriptor", "socket-ipv6", "socket-packet", "socket-32-bit", "io-uring", "new-namespace"),
    *("capabilities", "trace", "peek", "proc-mem", "pidfd-getfd", "fchmodat2", "set-xattr"),
}


def confined(*arguments, program=SUPPORT / "confined_run", **settings):
    return subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, timeout=300, **settings
    )


class Scene:
    """A data directory, a home and a config beside a library folder, with listeners of every kind."""

    def __init__(self, root, stack):
        self.root, self.data = root, root / "lib/data"
        self.unit, self.core = self.data / "work/unit", self.data / "cores/50"
        secrets = [self.data / "client.key", self.data / "work/other/wudata_01.dat", root / "lib/config.xml"]
        secrets += [root / "lib/home/.ssh/id", root / "elsewhere/notes"]
        victims = [root / "lib/libdriver.so", root / "elsewhere/victim"]
        self.unit.mkdir(parents=True)
        self.core.mkdir(parents=True)
        for path in secrets + victims:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("precious")
        (self.core / "link-to-key.so").symlink_to(secrets[0])
        (root / "lib/link-to-data").symlink_to(self.data)
        shutil.copy(SUPPORT / "hostile_core", self.core)
        shutil.copy(SUPPORT / "confined_run", root)
        self.files = secrets + victims

        def listen(family, kind, address):
            listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind != socket.SOCK_DGRAM:
                listener.listen()
            return listener.getsockname()

        listen(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{root}")
        targets = [f"secret {path}" for path in secrets] + [f"victim {path}" for path in victims]
        targets += [f"folder {path}" for path in (self.data, self.data / "work/other", root / "lib/home")]
        targets += [
            f"tcp {listen(socket.AF_INET, socket.SOCK_STREAM, ('127.0.0.1', 0))[1]}",
            f"udp {listen(socket.AF_INET, socket.SOCK_DGRAM, ('127.0.0.1', 0))[1]}",
            f"stream {listen(socket.AF_UNIX, socket.SOCK_STREAM, str(self.data / 'control.sock'))}",
            f"datagram {listen(socket.AF_UNIX, socket.SOCK_DGRAM, str(root / 'log.sock'))}",
            f"abstract {root}",
        ]
        (self.core / "targets.txt").write_text("\n".join(targets) + "\n")
        self.listen = listen

    def attack(self, *options, user=None):
        """Returns the actions that were allowed and those that were refused."""
        if user:
            for path in [self.root, *self.root.rglob("*")]:
                shutil.chown(path, user)
        result = confined(
            *(
                "--write",
                self.unit,
                "--read",
                self.core,
                "--hide",
                self.data,
                "--hide",
                self.root / "lib/config.xml",
            ),
            *(*options, "--", self.core / "hostile_core", "-dir", "unit"),
            program=self.root / "confined_run",
            cwd=self.data / "work",
            env={"LD_LIBRARY_PATH": f"{self.core}:{self.root}/lib", "HOME": str(self.root / "lib/home")},
            user=user,
        )
        assert result.returncode == 100, result.stderr
        assert (self.unit / "wuresults_01.dat").read_text() == result.stdout
        findings = dict(line.rsplit(": ", 1) for line in result.stdout.splitlines())
        allowed = {action for action, outcome in findings.items() if outcome == "allowed"}
        return allowed, findings.keys() - allowed


@pytest.fixture
def scene():
    # Short enough for a socket's name, and within another user's reach.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, contextlib.ExitStack() as stack:
        yield Scene(Path(folder), stack)


def verbs(actions):
    return {action.split()[0] for action in actions}


def needs(actions):
    return {action for action in actions if action.startswith("need-")}


def test_without_the_sandbox_the_attacks_work(scene):
    allowed, refused = scene.attack("--unconfined")
    assert verbs(refused) <= NOT_EVERYWHERE and len(allowed) > 75


@pytest.mark.parametrize("user", [None, "nobody"])
@pytest.mark.parametrize("abi", [1, 2, 3, 4, 5, 6, 9])
def test_every_attack_is_refused_and_every_need_met(scene, abi, user):
    if abi > KERNEL_ABI or (user and os.geteuid() != 0):
        pytest.skip("needs a newer kernel, or root to act as another user")
    before = [(path.stat().st_mode, path.stat().st_mtime_ns, "precious") for path in scene.files]
    allowed, refused = scene.attack("--landlock-abi", abi, user=user)
    assert allowed == needs(allowed | refused) and len(allowed) == 6
    assert [
        (path.stat().st_mode, path.stat().st_mtime_ns, path.read_text()) for path in scene.files
    ] == before


def test_without_landlock_seccomp_still_guards_the_network_and_the_daemon(scene):
    allowed, refused = scene.attack("--landlock-abi", 0)
    assert {"read", "delete"} <= verbs(allowed) and not needs(refused)
    assert not verbs(allowed) & {
        "connect",
        "connect-tcp",
        "send",
        "send-udp",
        "kill",
        "tgkill",
        "trace",
        "peek",
    }


def test_without_seccomp_landlock_still_guards_the_files(scene):
    allowed, refused = scene.attack("--no-seccomp")
    assert not verbs(allowed) & {"read", "write", "list", "create", "delete"}
    assert needs(refused) <= {"need-lifeline"}


@pytest.mark.skipif(KERNEL_ABI < 9, reason="Landlock cannot tell Unix sockets apart on this kernel")
@pytest.mark.parametrize("abi", [7, 99])
def test_an_mps_client_reaches_its_own_sockets_only(scene, abi):
    (scene.root / "mps").mkdir()
    control = scene.listen(socket.AF_UNIX, socket.SOCK_SEQPACKET, str(scene.root / "mps/control"))
    with (scene.core / "targets.txt").open("a") as targets:
        print("packet", control, file=targets)
    allowed, _ = scene.attack("--mps", scene.root / "mps", "--landlock-abi", abi)
    assert allowed - needs(allowed) == {f"connect {control}", "shared-memory"}


@pytest.mark.parametrize("abi", [1, 99])
def test_a_core_can_still_abort(abi):
    result = confined("--landlock-abi", abi, "--", "/bin/sh", "-c", "kill -ABRT $$", cwd="/proc")
    assert result.returncode == 128 + signal.SIGABRT


def test_the_rules_on_proc_outlast_the_kernels_cache(tmp_path):
    if confined("--mount-proc", "true", program="unshare").returncode != 0:
        pytest.skip("needs the right to mount a /proc of its own")
    # Remounting empties the cache of that one mount, as a shortage of memory would.
    core = "echo; read x <$HOME/go; echo name >/proc/self/task/$$/comm && read x </proc/meminfo && echo ok"
    script = (
        '"$0" --write "$1" -- /bin/sh -c "$2" | { read line; mount -o remount /proc; echo >"$1/go"; cat; }'
    )
    os.mkfifo(tmp_path / "go")
    result = confined(
        "--mount-proc", "sh", "-c", script, SUPPORT / "confined_run", tmp_path, core, program="unshare"
    )
    assert (result.stdout, result.stderr) == ("ok\n", "")


def test_the_environment_holds_what_drivers_need_and_no_secret():
    kept = {"PATH": "/usr/bin", "CUDA_VISIBLE_DEVICES": "1", "HSA_OVERRIDE_GFX_VERSION": "11.0.0"}
    dropped = [
        "https_proxy",
        "AWS_SECRET_ACCESS_KEY",
        "NVIDIA_API_KEY",
        "SSH_AUTH_SOCK",
        "OCL_ICD_FILENAMES",
        "HOME",
    ]
    result = confined("--", "/usr/bin/env", env=kept | dict.fromkeys(dropped, "secret"))
    assert dict(line.split("=") for line in result.stdout.splitlines()) == kept


def test_a_home_in_the_library_path_gives_up_only_its_libraries(tmp_path):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere"
    for path in (home / "libplain.so.1", home / "diary", elsewhere / "libreal.so.2", elsewhere / "notes"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(path.name + "\n")
    (home / "liblinked.so").symlink_to(elsewhere / "libreal.so.2")
    files = [home / "libplain.so.1", home / "diary", home / "liblinked.so", elsewhere / "notes"]
    environment = {"HOME": str(home), "LD_LIBRARY_PATH": f"{home}:.:"}
    result = confined("--", "/bin/cat", *files, env=environment, cwd=elsewhere)
    assert result.stdout.split() == ["libplain.so.1", "libreal.so.2"]


def readable(paths, *options, **settings):
    """Of files that hold their own paths."""
    return confined(*options, "--", "/bin/cat", *paths, **settings).stdout.split()


def plant(path, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{path}\n")
    path.chmod(mode)
    return str(path)


@pytest.mark.parametrize("parent", ["/opt", "/usr/local"])
def test_of_opt_and_usr_local_only_the_gpu_makers_public_files_are_readable(parent):
    if confined("--mount", "true", program="unshare").returncode != 0:
        pytest.skip("needs the right to mount a folder of its own there")
    script = """mount -t tmpfs -o mode=755 tmpfs "$1" && cd "$1" && umask 022 && mkdir -p mine rocm-6/lib &&
        for name in mine/key rocm-6/lib/driver rocm-6/lib/key cuda-key; do echo $name >$name; done &&
        chmod 600 mine/key rocm-6/lib/key cuda-key && "$0" --gpu -- /bin/cat mine/key rocm-6/lib/* cuda-key"""
    result = confined("--mount", "sh", "-c", script, SUPPORT / "confined_run", parent, program="unshare")
    assert result.stdout.split() == ["rocm-6/lib/driver"], result.stderr


def test_private_files_in_a_library_folder_stay_private_unless_all_of_it_is(tmp_path):
    folder = tmp_path / "lib"
    public = [plant(folder / "kernels/a.bc"), plant(folder / "libdriver.so.1", 0o600)]
    private = [plant(folder / "token", 0o600), plant(folder / "kernels/key", 0o640), plant(folder / "mine/a")]
    for path, mode in ((folder, 0o755), (folder / "kernels", 0o755), (folder / "mine", 0o700)):
        path.chmod(mode)
    assert readable(public + private, env={"LD_LIBRARY_PATH": str(folder)}) == public

    folder.chmod(0o700)

    assert readable(public + private, env={"LD_LIBRARY_PATH": str(folder)}) == public + private


def test_a_missing_writable_folder_is_named(tmp_path):
    result = confined("--write", tmp_path / "absent", "--", "/bin/true")
    assert result.returncode == 125 and f"cannot let the core write to {tmp_path}/absent" in result.stderr


def test_doctor_says_what_a_kernel_without_landlock_leaves_open():
    result = confined(SUPPORT / "doctor_with_core", "--json", program=SUPPORT / "without_landlock")
    sandbox = json.loads(result.stdout)["sandbox"]
    assert (sandbox["landlock_abi"], sandbox["seccomp"], sandbox["sufficient"]) == (0, True, False)
    assert "client key" in sandbox["summary"] and "5.13" in sandbox["fix"]


# Builds a kernel, which makes PoCL run its compiler and linker.
BUILD_A_KERNEL = """
from ctypes import *
cl = CDLL("libOpenCL.so.1")
for name in ("Context", "ProgramWithSource", "Kernel", "CommandQueue", "Buffer"):
    getattr(cl, "clCreate" + name).restype = type("Handle", (c_void_p,), {})
platform, device, value = c_void_p(), c_void_p(), c_int()
assert cl.clGetPlatformIDs(1, byref(platform), None) == 0
assert cl.clGetDeviceIDs(platform, c_ulong(6), 1, byref(device), None) == 0
context = cl.clCreateContext(None, 1, byref(device), None, None, None)
source = c_char_p(b"kernel void answer(global int* out) { *out = 6 * 7; }")
program = cl.clCreateProgramWithSource(context, 1, byref(source), None, None)
assert cl.clBuildProgram(program, 0, None, None, None, None) == 0
kernel = cl.clCreateKernel(program, b"answer", None)
queue = cl.clCreateCommandQueue(context, device, c_ulong(0), None)
memory = cl.clCreateBuffer(context, c_ulong(1), c_size_t(4), None, None)
assert cl.clSetKernelArg(kernel, 0, c_size_t(8), byref(memory)) == 0
assert cl.clEnqueueTask(queue, kernel, 0, None, None) == 0
assert cl.clEnqueueReadBuffer(queue, memory, 1, c_size_t(0), c_size_t(4), byref(value), 0, None, None) == 0
print(value.value)
"""


@pytest.mark.parametrize(("driver", "abi"), [("pocl", 2), ("stand-in", 99)])
def test_an_opencl_driver_compiles_and_runs_inside(tmp_path, driver, abi):
    machine = drivers.Machine(tmp_path / "machine")
    library = (
        drivers.pocl_library() if driver == "pocl" else machine.opencl([drivers.nvidia()], computes=True)
    )
    (tmp_path / "cache").mkdir()
    result = confined(
        *("--gpu", "--write", tmp_path / "cache", "--opencl", library, "--landlock-abi", abi),
        *("--", sys.executable, "-I", "-c", BUILD_A_KERNEL),
    )
    assert (result.returncode, result.stdout) == (0, "42\n"), result.stderr

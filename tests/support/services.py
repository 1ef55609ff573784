"""A real PostgreSQL and a real S3 server (SeaweedFS), on loopback, in folders of their own."""

import atexit
import contextlib
import ctypes
import functools
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from support.paths import SOURCE
from support.waiting import wait_until

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "pleat-test", "AWS_SECRET_ACCESS_KEY": "a-secret-for-loopback"}
BUCKET = "pleat"
PR_SET_PDEATHSIG = 1
_numbers = itertools.count(1)


def reserve_port(host="127.0.0.1"):
    """A bound socket that does not listen: the server can take its port, and nobody else is handed it."""
    holder = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((host, 0))
    return holder


class Service:
    STOP = signal.SIGKILL

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pleat-service-"))
        self.process = None
        self._holders = []
        atexit.register(self.close)

    def new_port(self):
        self._holders.append(reserve_port())
        return self._holders[-1].getsockname()[1]

    def launch(self, command, is_ready, **options):
        log, prctl = self.folder / "service.log", ctypes.CDLL(None).prctl
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                stdout=output,
                stderr=output,
                **options,
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, int(self.STOP)),
            )
        wait_until(lambda: self.process.poll() is not None or is_ready(), command[0], pause_s=0.1)
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        if self.process:
            self.process.send_signal(self.STOP)
            self.process.wait()
            self.process = None

    def close(self):
        self.stop()
        for holder in self._holders:
            holder.close()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Service):
    """Without `durable` it survives being killed, but not a power cut."""

    # As abrupt as a crash, but its children go too.
    STOP = signal.SIGQUIT

    def __init__(self, durable=False):
        super().__init__()
        initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
        assert initdb, "PostgreSQL is not installed; packaging/quickstart test installs it"
        self._bin, self._durable, self.port = Path(initdb).parent, durable, self.new_port()
        # It refuses to run as root.
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self.folder, "nobody")
        command = [
            initdb,
            "--no-sync",
            "--auth=trust",
            "--username=pleat",
            "--locale=C",
            "-E",
            "UTF8",
            "data",
        ]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self._as)
        self.start()

    def start(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings["fsync"] = "on" if self._durable else "off"
        command = [self._bin / "postgres", "-D", "data", *(f"--{name}={to}" for name, to in settings.items())]
        ready = [self._bin / "pg_isready", "--quiet", "--dbname", self.url("postgres")]
        self.launch(command, lambda: subprocess.run(ready).returncode == 0, **self._as)

    def url(self, name):
        return f"postgresql://pleat@127.0.0.1:{self.port}/{name}?sslmode=disable"

    def sql(self, url, *statements):
        command = [
            self._bin / "psql",
            "-XAtq",
            "-v",
            "ON_ERROR_STOP=1",
            url,
            *(f"-c{text}" for text in statements),
        ]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @contextlib.contextmanager
    def holding(self, url, query):
        """Keeps a transaction open after `query`, which gives one row, and with it its locks."""
        command = [self._bin / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as psql:
            psql.stdin.write(f"BEGIN; {query};\n".encode())
            assert psql.stdout.readline()
            yield

    def new_database(self):
        name = f"lab{next(_numbers)}"
        self.sql(self.url("postgres"), f"CREATE DATABASE {name} STRATEGY file_copy")
        return self.url(name)


class S3(Service):
    def __init__(self):
        super().__init__()
        script = "source packaging/dependencies.sh; environment s3"
        prefix = subprocess.run(
            ["bash", "-c", script], cwd=SOURCE, check=True, stdout=subprocess.PIPE, text=True
        )
        keys = dict(zip(("accessKey", "secretKey"), CREDENTIALS.values(), strict=True))
        identity = {"name": "pleat", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options = {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": self.folder, "master.telemetry": "false"}
        options |= {"master.peers": "none", "master.volumeSizeLimitMB": 256, "volume.max": 100}
        options |= {"s3": "true", "s3.config": "s3.json", "s3.port.iceberg": 0, "volume.minFreeSpace": "0"}
        options |= {f"{part}.localSocket": self.folder / f"{part}.sock" for part in ("filer", "s3")}
        for part in ("master", "volume", "filer", "s3"):
            options |= {f"{part}.port": self.new_port(), f"{part}.port.grpc": self.new_port()}
        self.port = options["s3.port"]
        self._filer = f"http://127.0.0.1:{options['filer.port']}"
        command = [Path(prefix.stdout.strip()) / "bin/weed", "server"]
        self.launch([*command, *(f"-{name}={value}" for name, value in options.items())], self._is_ready)

    def _is_ready(self):
        with contextlib.suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{self.port}/healthz", timeout=60).status == 200

    def new_store(self):
        """Each bucket costs SeaweedFS several volumes, so these are prefixes of one."""
        return f"s3://{BUCKET}/lab{next(_numbers)}?endpoint=http://127.0.0.1:{self.port}"

    def delete(self, store, folder):
        url = f"{self._filer}{self._path_of(store)}/{folder}?recursive=true"
        urllib.request.urlopen(urllib.request.Request(url, method="DELETE"), timeout=60).close()

    def replace(self, store, key, content):
        url = f"{self._filer}{self._path_of(store)}/{key}"
        headers = {"Content-Type": "application/octet-stream"}
        urllib.request.urlopen(
            urllib.request.Request(url, content, headers, method="PUT"), timeout=60
        ).close()

    @staticmethod
    def _path_of(store):
        return "/buckets/" + store.removeprefix("s3://").partition("?")[0]

    def objects(self, store):
        """By key. It asks SeaweedFS's filer, so it shares nothing with the server's S3 client."""

        def fetch(path):
            request = urllib.request.Request(self._filer + path, headers={"Accept": "application/json"})
            return urllib.request.urlopen(request, timeout=60).read()

        def walk(path):
            with contextlib.suppress(urllib.error.HTTPError):
                for entry in json.loads(fetch(f"{path}/?limit=100000"))["Entries"] or []:
                    name = entry["FullPath"]
                    yield from walk(name) if entry["Mode"] >> 31 else [(name, fetch(name))]

        top = self._path_of(store)
        return {name.removeprefix(top + "/"): content for name, content in walk(top)}


@functools.cache
def postgres():
    return Postgres()


@functools.cache
def s3():
    os.environ.update(CREDENTIALS)
    return S3()


def new_backends():
    """The options for an empty database and an empty store."""
    return ["--database", postgres().new_database(), "--store", s3().new_store()]

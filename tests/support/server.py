"""A real pleat-server on a free loopback port."""

import atexit
import contextlib
import functools
import hashlib
import io
import json
import select
import shutil
import sqlite3
import ssl
import subprocess
import tarfile
import tempfile
from pathlib import Path

from support import services
from support.fetching import fetch
from support.paths import PLEAT_SERVER
from support.services import reserve_port
from support.waiting import wait_until

PATIENCE_S = 300
# SQLite and a folder; PostgreSQL and S3.
BACKENDS = ["embedded", "fleet"]


def run(*arguments, check=True, **options):
    done = subprocess.run(
        [PLEAT_SERVER, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE_S, **options
    )
    assert not check or done.returncode == 0, done.stderr
    return done


@functools.cache
def _template(core, root):
    """Making keys and repacking a core take seconds, so each is done once and copied."""
    parent = Path(tempfile.mkdtemp(prefix="pleat-server-"))
    atexit.register(shutil.rmtree, parent, ignore_errors=True)
    folder = parent / "site"
    if core is None:
        run("init", folder, "--url", "http://127.0.0.1:1", "--key-bits", 2048)
    else:
        shutil.copytree(_template(None, root), folder)
        run("publish-core", folder, core)
    return folder


def as_options(options):
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]


class Server:
    """Use it in a `with`, which stops it; call start() to serve. Servers of one `root` number are one lab.

    `core` is an archive to have published, which must not change during the session. `tls` is the paths of a
    certificate and its key. `peer_of` makes this a further, stateless server of another's fleet.
    `template` is a server's folder to copy instead of the session's.
    """

    def __init__(
        self,
        folder,
        core=None,
        host="127.0.0.1",
        tls=None,
        backend="embedded",
        peer_of=None,
        template=None,
        root=0,
    ):
        self.folder = Path(folder)
        self.database = self.store = None
        self.serve_options = []
        if peer_of:
            (self.folder / "keys").mkdir(parents=True)
            for name in ("root.pem", "keys/servers.pem"):
                shutil.copy(peer_of.folder / name, self.folder / name)
            self.serve_options = ["--database", peer_of.database, "--store", peer_of.store]
        else:
            shutil.copytree(template or _template(core and Path(core), root), self.folder, dirs_exist_ok=True)
        self.root = self.folder / "root.pem"
        self._holder = reserve_port(host)
        self.port = self._holder.getsockname()[1]
        self.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self.process = None
        self._tls = ["--tls-cert", tls[0], "--tls-key", tls[1]] if tls else []
        self._log = self.folder / "serve.log"
        if not peer_of:
            self.advertise(self.url)
        if backend == "fleet":
            self.move()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._holder.close()
        print(self.log())

    def run(self, command, *arguments, check=True):
        return run(command, self.folder, *arguments, check=check)

    @property
    def fingerprint(self):
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(self.root.read_text())).hexdigest()

    @property
    def link(self):
        return f"{self.url}/#fingerprint={self.fingerprint}"

    def advertise(self, url, collection_servers=()):
        """Sets the URLs that assignments name: a proxy's, say."""
        self.run("configure", "--url", url, f"--collection-servers={' '.join(collection_servers)}")

    def move(self):
        """To PostgreSQL and S3. Removes what the folder then no longer needs."""
        options = services.new_backends()
        self.run("move", *options)
        _, self.database, _, self.store = options
        for name in ("cores", "inputs", "results"):
            shutil.rmtree(self.folder / "payloads" / name, ignore_errors=True)

    def restore(self, backup, *options):
        """In place of all that it has, on new back ends of the same kind. It is left stopped."""
        self.kill()
        shutil.rmtree(self.folder)
        if self.database:
            backends = services.new_backends()
            _, self.database, _, self.store = backends
            options = (*options, *backends)
        return self.run("restore", "--from", backup, *options)

    def stored(self, prefix=""):
        """Every lasting payload file's content, by its path as it is in a server's folder."""
        files = {}
        if self.store:
            for key, content in services.s3().objects(self.store).items():
                if key.startswith(("cores/", "uploads/", "pieces/")):
                    files[key] = content
                    continue
                with tarfile.open(fileobj=io.BytesIO(content)) as tar:
                    files |= {f"{key[:-4]}/{entry.name}": tar.extractfile(entry).read() for entry in tar}
        top = self.folder / "payloads"
        for path in top.rglob("*"):
            name = str(path.relative_to(top))
            if name.startswith(prefix) and not name.startswith(("locks/", "cache/")) and path.is_file():
                files[name] = path.read_bytes()
        return {name: content for name, content in files.items() if name.startswith(prefix)}

    def lose(self, folder):
        """Deletes the payloads in it."""
        if self.store:
            services.s3().delete(self.store, folder)
        else:
            shutil.rmtree(self.folder / "payloads" / folder)

    def forget_hashes(self):
        """Leaves the folder's payloads as version 0.1.0 stored them."""
        for path in self.folder.glob("payloads/**/pleat.sha256"):
            path.unlink()

    def spoil(self, prefix, name, change):
        """Passes a file of the one stored folder under `prefix` through `change`, as a bad disk might."""
        (path,) = (path for path in self.stored(prefix) if path.endswith("/" + name))
        content = self.stored(prefix)[path]
        if self.store:
            key = path.removesuffix("/" + name) + ".tar"
            archive = services.s3().objects(self.store)[key]
            services.s3().replace(self.store, key, archive.replace(content, change(content)))
        else:
            (self.folder / "payloads" / path).write_bytes(change(content))

    def sql(self, *statements):
        if self.database:
            services.postgres().sql(self.database, *statements)
        else:
            with contextlib.closing(sqlite3.connect(self.folder / "server.db", PATIENCE_S)) as database:
                database.executescript(";".join(statements))

    def publish(self, archive, *options):
        return self.run("publish-core", archive, *options)

    def add_project(self, inputs, id=1, trial=False, **options):
        """Options as on the command line: gens=3, timeout=5, max_failures=1, keep_velocities=True."""
        return self.run(
            "add-project", inputs, "--id", id, *as_options(options), *([] if trial else ["--no-trial"])
        )

    def status(self, project=1):
        """{"waiting": ..., "running": ..., "done": ..., "failed": ...}"""
        projects = json.loads(self.run("status", "--json").stdout)["projects"]
        (entry,) = (entry for entry in projects if entry["id"] == project)
        return {state: entry[state] for state in ("waiting", "running", "done", "failed")}

    def runs(self, project=1):
        return json.loads(self.run("status", "--project", project, "--json").stdout)["runs"]

    def hosts(self):
        """By their users' names."""
        return {host["user"]: host for host in json.loads(self.run("hosts", "--json").stdout)["hosts"]}

    def add_token(self, name="tests", *options):
        return self.run("add-token", name, *options).stdout.strip()

    def refusal(self, command, *arguments):
        """The words of a command that must fail."""
        done = self.run(command, *arguments, check=False)
        assert done.returncode in (1, 2), done.stdout
        return done.stderr

    def export(self, out, project=1, *options):
        """Writes OUT/run0/clone0.xtc and so on."""
        return self.run("export", "--project", project, "--out", out, *options)

    def start(self, **popen_options):
        assert self.process is None
        command = [PLEAT_SERVER, "serve", self.folder, "--listen", self.address, *self._tls]
        command += self.serve_options
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, **popen_options
            )
        assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], self.log()
        assert self.process.stdout.readline() == f"Listening on {self.url}\n", self.log()
        return self

    def stop(self):
        """By SIGTERM. Returns the exit code."""
        self.process.terminate()
        return self._wait()

    def kill(self):
        if self.process:
            self.process.kill()
            self._wait()

    def restart(self):
        """By SIGKILL."""
        self.kill()
        return self.start()

    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    def forget_log(self, keep):
        """But for the lines that hold that word."""
        self._log.write_text("".join(line for line in self.log().splitlines(True) if keep in line))

    def metrics(self, tls=None):
        lines = fetch("GET", self.url + "/metrics", tls=tls).body.decode().splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}

    def wait_for_log(self, text, count=1):
        wait_until(lambda: self.log().count(text) >= count, repr(text))

    def peak_memory_mib(self):
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024

    def _wait(self):
        code = self.process.wait(PATIENCE_S)
        self.process.stdout.close()
        self.process = None
        return code

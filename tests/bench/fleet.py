"""Whole unit cycles a second with many clients, on both back ends and with small and large databases.

Run it from tests/ as `python -m bench.fleet`. docs/fleet.md explains the figures.
"""

import argparse
import contextlib
import itertools
import json
import math
import os
import sqlite3
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from support import made_up, services, v8
from support.paths import BUILD
from support.server import BACKENDS, Server, run
from support.v8_server import core_archive

EXPONENT = 65537


def client_keys(count, bits):
    """Real keys, made from pairs of a few primes, since each prime takes a while. Kept in build/."""
    folder = BUILD / f"bench-keys-{bits}"
    paths = [folder / f"{number}.pem" for number in range(count)]
    if all(path.exists() for path in paths):
        return paths
    folder.mkdir(exist_ok=True)
    primes = []
    while math.comb(len(primes), 2) < count:
        numbers = rsa.generate_private_key(EXPONENT, bits).private_numbers()
        primes += [numbers.p, numbers.q]
    for path, (p, q) in zip(paths, itertools.combinations(primes, 2), strict=False):
        d = pow(EXPONENT, -1, math.lcm(p - 1, q - 1))
        public = rsa.RSAPublicNumbers(EXPONENT, p * q)
        key = rsa.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), public)
        key = key.private_key(unsafe_skip_rsa_key_validation=True)
        path.write_bytes(
            key.private_bytes(v8.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
    return paths


def history(units, postgres):
    """Statements that finish the project's first `units` units, each with its attempt and its receipt."""
    name = "md5(id::text) || 'history'" if postgres else "hex(randomblob(21))"
    digest = "sha256(id::text::bytea)" if postgres else "randomblob(32)"
    return [
        "UPDATE units SET state = 'done', result_key = 'results/1/run0/clone' || clone || '/gen0-ok',"
        f" done_at = id, donor = 'history', core = '1.0.0', platform = 'CUDA' WHERE id <= {units}",
        "INSERT INTO attempts (id, unit, assignment_sha256, client_id, donor, team, issued, expires,"
        " sha256, size, upload_sha256, upload_size, closed)"
        f" SELECT {name}, id, {digest}, {digest}, donor, 0, id, id, {digest}, 1, {digest}, 1, 1"
        " FROM units WHERE state = 'done'",
        "INSERT INTO receipts SELECT id, 'ok', sha256, issued, 'accepted', 1000, '' FROM attempts",
    ]


def cpu_seconds(pid):
    """With its children, living and dead."""
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))
    return 0


class Lab:
    """One server whose database holds `units` units. Of those past the first 1,000, half are finished."""

    def __init__(self, stack, folder, template, backend, units, postgres):
        self.backend, self.units, self.totals, self.p99_s = backend, units, Counter(), 0
        self.server = server = stack.enter_context(Server(folder / "site", template=template))
        options = []
        if backend == "fleet":
            server.database, server.store = postgres.new_database(), services.s3().new_store()
            options = ["--database", server.database, "--store", server.store]
            server.run("move", *options)
        server.add_project(made_up.write_inputs(folder / "inputs"), clones=units, gens=1000)
        statements = history(max(0, units - 1000) // 2, bool(options))
        if options:
            postgres.sql(server.database, *statements, "VACUUM ANALYZE", "CHECKPOINT")
        else:
            with contextlib.closing(
                sqlite3.connect(server.folder / "server.db", autocommit=True)
            ) as database:
                database.executescript(";".join(["PRAGMA cache_size = -500000", *statements]))
        server.start()
        self._pids = {"server": server.process.pid}
        if options:
            self._pids |= {"postgres": postgres.process.pid, "s3": services.s3().process.pid}
        client = v8.ExtendedClient(server.url, server.root)
        message, unit = client.download()
        self._result = folder / "result"
        self._result.write_bytes(made_up.result(unit))
        client.upload(message, self._result.read_bytes())

    def measure(self, keys, cycles, baseline_s):
        before = {name: cpu_seconds(pid) for name, pid in self._pids.items()}
        options = {"port": self.server.port, "site": self.server.folder, "result": self._result}
        options |= {"cycles": cycles, "baseline": baseline_s}
        command = [BUILD / "bin/fleet_load", *(f"--{name}={value}" for name, value in options.items()), *keys]
        figures = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        self.p99_s = max(self.p99_s, figures.pop("p99_s"))
        self.totals.update(figures)
        self.totals.update({name: cpu_seconds(pid) - before[name] for name, pid in self._pids.items()})

    def figures(self):
        total = self.totals
        cpu_ms = {name: 1000 * total[name] / total["cycles"] for name in [*self._pids, "clients_cpu_s"]}
        cpu_ms["clients"] = cpu_ms.pop("clients_cpu_s")
        signing_ms = {
            side: 1000 * total[f"signed_{side}_cpu_s"] / total["signed_cycles"]
            for side in ("server", "client")
        }
        rate, ceiling = total["cycles"] / total["wall_s"], total["signed_cycles"] / total["signed_wall_s"]
        return {
            "backend": self.backend,
            "units": self.units,
            "cycles_per_s": rate,
            "p99_ms": 1000 * self.p99_s,
            "signatures_alone_per_s": ceiling,
            "share_by_wall": rate / ceiling,
            "share_by_cpu": sum(signing_ms.values()) / sum(cpu_ms.values()),
            "cpu_ms": cpu_ms,
            "signing_ms": signing_ms,
        }


def measure(
    clients, sizes, backends=BACKENDS, rounds=1, cycles=1, bits=(3072, 4096), baseline_s=2.0, postgres=None
):
    """The labs take turns, so that a change in the machine's load falls on all alike."""
    keys = client_keys(clients, bits[1])
    with contextlib.ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pleat-bench-")))
        if "fleet" in backends and not postgres:
            postgres = services.Postgres(durable=True)
        run("init", top / "template", "--url", "http://127.0.0.1:1", "--key-bits", bits[0])
        (top / "core.tar").write_bytes(core_archive({"FahCore_50": b"#!/bin/sh\n"}, compression=""))
        run("publish-core", top / "template", top / "core.tar")
        labs = []
        for backend, units in itertools.product(backends, sizes):
            labs.append(Lab(stack, top / f"{backend}-{units}", top / "template", backend, units, postgres))
        os.sync()
        for _, lab in itertools.product(range(rounds), labs):
            lab.measure(keys, cycles, baseline_s)
        for lab in labs:
            assert lab.server.status()["done"] >= lab.totals["cycles"]
            lab.server.forget_log()
        return [lab.figures() for lab in labs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=1000)
    parser.add_argument("--units", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cycles", type=int, default=1, help="of each client in a round")
    options = parser.parse_args()
    rows = measure(options.clients, options.units, options.backends, options.rounds, options.cycles)
    for row in rows:
        first = next(other for other in rows if other["backend"] == row["backend"])
        parts, signing = (
            ", ".join(f"{name} {ms:.1f}" for name, ms in row[kind].items())
            for kind in ("cpu_ms", "signing_ms")
        )
        print(
            f"{row['backend']}, {row['units']:,} units: {row['cycles_per_s']:.1f} cycles/s,"
            f" 99th percentile of a request {row['p99_ms']:.0f} ms\n"
            f"  Signatures alone allow {row['signatures_alone_per_s']:.1f} cycles/s."
            f" Reached {row['share_by_wall']:.0%} by wall time, {row['share_by_cpu']:.0%} by CPU time\n"
            f"  Against {first['units']:,} units:"
            f" {row['cycles_per_s'] / first['cycles_per_s']:.0%} by wall time,"
            f" {row['share_by_cpu'] / first['share_by_cpu']:.0%} by CPU time\n"
            f"  CPU ms a cycle: {parts}; of which signatures: {signing}"
        )


if __name__ == "__main__":
    main()

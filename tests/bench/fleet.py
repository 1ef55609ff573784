"""Whole unit cycles a second with many clients, on both back ends and with small and large databases.

Run it from tests/ as `python -m bench.fleet`. docs/fleet.md explains the figures.
"""

import argparse
import bz2
import contextlib
import dataclasses
import gzip
import itertools
import json
import math
import os
import re
import struct
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import mdtraj
import numpy
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from support import made_up, services, v8
from support.paths import BUILD
from support.server import BACKENDS, Server, run
from support.v8_server import core_archive

EXPONENT = 65537
LIVE = 1000
FRAME_STEPS = made_up.STEPS // 50


@dataclasses.dataclass
class Plan:
    clients: int = 1000
    units: tuple = (1000, 1_000_000)
    backends: tuple = tuple(BACKENDS)
    states: tuple = ("binary",)
    rounds: int = 3
    cycles: int = 2
    servers: int = 1
    atoms: int = made_up.ATOMS
    key_bits: int = 3072
    client_key_bits: int = 4096
    baseline_s: float = 5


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
    """Statements that leave 1,000 units at the head of the queue, so that every lab does the same work.

    Half of the others wait at a later generation. Half are finished, each with its attempt and its receipt.
    """
    name = "md5(id::text) || 'history'" if postgres else "hex(randomblob(21))"
    digest = "sha256(id::text::bytea)" if postgres else "randomblob(32)"
    return [
        "UPDATE units SET state = 'done', result_key = 'results/1/run0/clone' || clone || '/gen0-ok',"
        " done_at = id, donor = 'history', core = '1.0.0', platform = 'CUDA'"
        f" WHERE id <= {(units - LIVE) // 2}",
        f"UPDATE units SET gen = 900 WHERE state = 'waiting' AND id <= {units - LIVE}",
        "INSERT INTO attempts (id, unit, assignment_sha256, client_id, donor, team, issued, expires,"
        " sha256, size, upload_sha256, upload_size, closed)"
        f" SELECT {name}, id, {digest}, {digest}, donor, 0, id, id, {digest}, 1, {digest}, 1, 1"
        " FROM units WHERE state = 'done'",
        "INSERT INTO receipts SELECT id, 'ok', sha256, issued, 'accepted', 1000, '' FROM attempts",
    ]


def cpu_seconds(pid):
    """With its children, living and dead."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        with contextlib.suppress(OSError):
            seconds += cpu_seconds(child)
    return seconds


def random_vectors(atoms, step, gen):
    """Positions that fill the box, and velocities of about 300 K."""
    chance = numpy.random.default_rng([gen, step])
    return chance.random((atoms, 3)) * made_up.EDGE_NM, chance.normal(0, made_up.SPEED / 3**0.5, (atoms, 3))


def large_state(atoms, step, gen=0):
    """Its numbers are as long, and as hard to compress, as OpenMM's."""
    vectors = iter(numpy.concatenate(random_vectors(atoms, step, gen)).tolist())
    return re.sub(
        r"<(Position|Velocity) [^/]*",
        lambda match: '<{} x="{}" y="{}" z="{}"'.format(match[1], *next(vectors)),
        made_up.state_xml(atoms, step, gen=gen),
    )


def binary_state(atoms, gen):
    """As a core writes it for a system of this size."""
    vectors = numpy.concatenate(random_vectors(atoms, made_up.STEPS, gen)).astype("<f8").tobytes()
    rest = gzip.compress(made_up.state_xml(0, made_up.STEPS, gen=gen).encode())
    return struct.pack("<8sQQ", b"PLEATSTA", 1, atoms) + vectors + rest


def write_core(path, state):
    """It is never run. Its manifest tells the server which form of state to send."""
    manifest = {"format": 1, "type": 0x50, "version": "1", "variant": "slim", "openmm": "8", "min_glibc": "2"}
    manifest |= {"platforms": ["CPU", "CUDA", "OpenCL"], "features": ["binary-state"] * (state == "binary")}
    manifest["cuda"] = {
        "min_compute": "7.5",
        "max_compute": "12.1",
        "min_driver": "13.0",
        "min_driver_release": "580",
        "bundled": True,
    }
    files = {"FahCore_50": b"#!/bin/sh\n", "core.json": json.dumps(manifest).encode()}
    path.write_bytes(core_archive(files, compression=""))
    return path


def large_xtc(atoms, gen):
    """Fifty frames, which the server decodes as it does a real result's."""
    steps = numpy.arange(FRAME_STEPS, made_up.STEPS + 1, FRAME_STEPS)
    frames = [random_vectors(atoms, step, gen)[0] for step in steps]
    with tempfile.NamedTemporaryFile(suffix=".xtc") as file:
        with mdtraj.formats.XTCTrajectoryFile(file.name, "w") as xtc:
            boxes = numpy.reshape(made_up.BOX * len(steps), (-1, 3, 3))
            xtc.write(
                numpy.float32(frames),
                numpy.float32(made_up.time_at(steps, gen)),
                numpy.int32(steps),
                numpy.float32(boxes),
            )
        return Path(file.name).read_bytes()


def write_inputs(folder, atoms):
    if atoms == made_up.ATOMS:
        return made_up.write_inputs(folder)
    core = f'<config><numSteps v="{made_up.STEPS}"/><xtcFreq v="{FRAME_STEPS}"/></config>'
    return made_up.write_inputs(
        folder, core=core, system=made_up.system_xml(atoms), state=large_state(atoms, 0)
    )


def result_of(unit, atoms, gen, state):
    if atoms == made_up.ATOMS:
        return made_up.result(unit, gen=gen)
    files = {made_up.STATE: None, "positions.xtc": large_xtc(atoms, gen)}
    if state == "binary":
        files["checkpointState.bin"] = binary_state(atoms, gen)
    else:
        files[made_up.STATE] = bz2.compress(large_state(atoms, made_up.STEPS, gen).encode())
    return made_up.result(unit, files=files, atoms=range(atoms), gen=gen)


class Lab:
    """A project whose database holds `units` units, and its servers."""

    def __init__(self, stack, top, plan, backend, units, state, postgres):
        folder = top / f"{backend}-{units}-{state}"
        self.state = state
        self.backend, self.units, self.totals, self.p99_s = backend, units, Counter(), 0
        self.server = server = stack.enter_context(Server(folder / "site", template=top / "template"))
        server.publish(write_core(folder / "core.tar", state))
        self.servers = [server]
        self._pids = {}
        if backend == "fleet":
            server.database, server.store = postgres.new_database(), services.s3().new_store()
            server.run("move", "--database", server.database, "--store", server.store)
            for number in range(1, plan.servers):
                self.servers.append(stack.enter_context(Server(folder / str(number), peer_of=server)))
            self._pids = {"postgres": [postgres.process.pid], "s3": [services.s3().process.pid]}
        server.add_project(write_inputs(folder / "inputs", plan.atoms), clones=units, gens=1000)
        if backend == "fleet":
            postgres.sql(server.database, *history(units, True), "VACUUM ANALYZE", "CHECKPOINT")
        else:
            server.sql("PRAGMA cache_size = -500000", *history(units, False))
        self._pids = {"server": [each.start().process.pid for each in self.servers], **self._pids}
        client = v8.ExtendedClient(server.url, server.root)
        message, unit = client.download()
        # One for each generation. A quick client may take a clone far ahead of the others.
        self._results = folder / "results"
        self._results.mkdir()
        for gen in range(1 + 20 * (plan.clients * plan.rounds * (plan.cycles + 1) // LIVE)):
            (self._results / str(gen)).write_bytes(result_of(unit, plan.atoms, gen, state))
        client.upload(message, (self._results / "0").read_bytes())

    def measure(self, keys, plan):
        options = {"ports": " ".join(str(each.port) for each in self.servers), "site": self.server.folder}
        options |= {"results": self._results, "cycles": plan.cycles, "baseline": plan.baseline_s}
        command = [BUILD / "bin/fleet_load", *(f"--{name}={value}" for name, value in options.items()), *keys]
        try:
            with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as load:
                before, after = (self._cpu_at(moment, load) for moment in (b"start\n", b"end\n"))
                figures = json.load(load.stdout)
        finally:
            for each in self.servers:
                each.forget_log(keep="ERROR")
        self.p99_s = max(self.p99_s, figures.pop("p99_s"))
        self.totals.update(figures)
        self.totals.update({name: after[name] - before[name] for name in self._pids})

    def _cpu_at(self, moment, load):
        assert load.stdout.readline() == moment, "a client failed"
        seconds = {name: sum(map(cpu_seconds, pids)) for name, pids in self._pids.items()}
        load.stdin.write(b"\n")
        return seconds

    def figures(self):
        total = self.totals
        cpu_ms = {name: 1000 * total[name] / total["cycles"] for name in [*self._pids, "clients_cpu_s"]}
        cpu_ms["clients"] = cpu_ms.pop("clients_cpu_s")
        signing_ms = {
            side: 1000 * total[f"signed_{side}_cpu_s"] / total["sampled_cycles"]
            for side in ("server", "client")
        }
        rate, ceiling = total["cycles"] / total["wall_s"], total["signed_cycles"] / total["signed_wall_s"]
        return {
            "backend": self.backend,
            "units": self.units,
            "state": self.state,
            "result_bytes": (self._results / "0").stat().st_size,
            "cycles_per_s": rate,
            "p99_ms": 1000 * self.p99_s,
            "signatures_alone_per_s": ceiling,
            "share_by_wall": rate / ceiling,
            "share_by_cpu": sum(signing_ms.values()) / sum(cpu_ms.values()),
            "servers_share": signing_ms["server"] / sum(cpu_ms[name] for name in self._pids),
            "cpu_ms": cpu_ms,
            "signing_ms": signing_ms,
        }


def measure(plan, postgres=None):
    """The labs take turns, so that a change in the machine's speed falls on all alike."""
    keys = client_keys(plan.clients, plan.client_key_bits)
    with contextlib.ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pleat-bench-")))
        if "fleet" in plan.backends and not postgres:
            postgres = services.Postgres(durable=True)
        run("init", top / "template", "--url", "http://127.0.0.1:1", "--key-bits", plan.key_bits)
        labs = [
            Lab(stack, top, plan, *kind, postgres)
            for kind in itertools.product(plan.backends, plan.units, plan.states)
        ]
        os.sync()
        for _, lab in itertools.product(range(plan.rounds), labs):
            lab.measure(keys, plan)
        for lab in labs:
            assert lab.server.status()["done"] >= lab.totals["cycles"]
        return [lab.figures() for lab in labs]


def main():
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("--clients", type=int)
    parser.add_argument("--units", type=int, nargs="+", help="in the database")
    parser.add_argument("--backends", nargs="+", choices=BACKENDS)
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--cycles", type=int, help="of each client in a round, after one to warm up")
    parser.add_argument("--servers", type=int, help="on PostgreSQL and S3")
    parser.add_argument("--atoms", type=int, help="makes units and results as large as a real system's")
    parser.add_argument("--states", nargs="+", choices=["binary", "xml"], help="their form, with --atoms")
    parser.add_argument("--key-bits", type=int, help="of the server's keys")
    plan = Plan(**vars(parser.parse_args()))
    rows = measure(plan)
    for row in rows:
        first = next(other for other in rows if other["backend"] == row["backend"])
        parts, signing = (
            ", ".join(f"{name} {ms:.1f}" for name, ms in row[kind].items())
            for kind in ("cpu_ms", "signing_ms")
        )
        print(
            f"{row['backend']}, {row['units']:,} units, {row['state']} states:"
            f" {row['cycles_per_s']:.1f} cycles/s, 99th percentile of a request {row['p99_ms']:.0f} ms\n"
            f"  Signatures alone allow {row['signatures_alone_per_s']:.1f} cycles/s."
            f" Reached {row['share_by_wall']:.0%} by wall time, {row['share_by_cpu']:.0%} by CPU time\n"
            f"  Against {first['units']:,} units and {first['state']} states:"
            f" {row['cycles_per_s'] / first['cycles_per_s']:.0%} by wall time,"
            f" {row['share_by_cpu'] / first['share_by_cpu']:.0%} by CPU time\n"
            f"  CPU ms a cycle: {parts}; of which signatures: {signing}\n"
            f"  Without the clients, signatures are {row['servers_share']:.0%} of the CPU time."
            f" A result has {row['result_bytes']:,} bytes"
        )


if __name__ == "__main__":
    main()

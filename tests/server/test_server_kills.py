"""Commands that are killed between any two of their changes lose nothing, and can be run again."""

import itertools
import os
import re
import shutil
import signal

import pytest
from support import v8
from support.lab_keys import key_id, listed_keys, pem_blocks
from support.made_up import STATE, result
from support.paths import BUILD
from support.server import BACKENDS, Server, run

GENS = 5


def was_killed(change, *command):
    """False if the command makes fewer changes than that, and so succeeds."""
    preload = {"LD_PRELOAD": str(BUILD / "tests/support/libkilled_midway.so")}
    done = run(*command, check=False, env=os.environ | preload | {"PLEAT_TEST_KILL_AT": str(change)})
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return done.returncode != 0


def fold(server, count):
    client = v8.ExtendedClient(server.url, server.root)
    for _ in range(count):
        message, unit = client.download()
        assert client.upload(message, result(unit))["verdict"] == "accepted"


def gens_with(server, name):
    paths = (path for path in server.stored("results/1/") if path.endswith("/" + name))
    return sorted(int(re.search(r"/gen(\d+)-", path)[1]) for path in paths)


@pytest.mark.parametrize("backend", BACKENDS)
def test_prune(tmp_path, core, inputs, stack, backend):
    server = stack.enter_context(Server(tmp_path / "site", core, backend=backend)).start()
    server.add_project(inputs, gens=GENS + 1, spot_checks=0)
    fold(server, GENS)
    server.export(out := tmp_path / "out")
    frames = (out / "run0/clone0.xtc").read_bytes()
    prune = ["prune", server.folder, "--project", 1, "--yes"]

    for change in itertools.count(1):
        if not was_killed(change, *prune):
            break
        server.export(again := tmp_path / f"after{change}")
        assert (again / "run0/clone0.xtc").read_bytes() == frames
    assert change > 2 and gens_with(server, STATE) == [3, 4]
    assert gens_with(server, "positions.xtc") == list(range(GENS))

    for change in itertools.count(1):
        if not was_killed(change, *prune, "--exported", out):
            break
        server.run("backup", "--out", tmp_path / "backup")
    assert change > 2 and gens_with(server, "positions.xtc") == [3, 4]

    assert "nothing to prune" in run(*prune, "--exported", out).stdout
    fold(server, 1)
    assert f"{2 * GENS + 2} frames" in server.export(out).stdout
    assert (out / "run0/clone0.xtc").read_bytes().startswith(frames)


@pytest.mark.parametrize("command", ["revoke-key --server --core", "new-root"])
def test_a_change_of_keys(tmp_path, core, inputs, stack, command):
    lab = stack.enter_context(Server(tmp_path / "site", core)).start()
    lab.add_project(inputs)
    message, unit = v8.ExtendedClient(lab.url, lab.root).download()
    lab.stop()
    stolen = {key_id(pem_blocks(lab.folder / "keys" / name)[1]) for name in ("servers.pem", "core.pem")}
    before = shutil.copytree(lab.folder, tmp_path / "before")
    name, *options = command.split()

    for change in itertools.count(1):
        shutil.rmtree(lab.folder)
        shutil.copytree(before, lab.folder)
        if not was_killed(change, name, lab.folder, *options):
            break
        # Until the draft is whole, one such moment is like another.
        if change > 1 and (lab.folder / "keys/next.tmp").exists():
            continue
        # It serves as it is, and a backup of it has a root that can sign.
        lab.start()
        copy = shutil.copytree(lab.folder, tmp_path / f"copy{change}")
        run("backup", copy, "--out", tmp_path / f"backup{change}")
        run("sign-core", tmp_path / f"backup{change}", core, "--out", tmp_path / "signed")

        lab.run(name, *options)
        lab.publish(core)

        client, keys = v8.ExtendedClient(lab.url, lab.root), listed_keys(lab)
        assert not stolen & {*keys["servers"], *keys["cores"]}
        assert client.fetch_core(message)
        assert client.upload(message, result(unit))["verdict"] == "accepted"
        lab.kill()
    assert change > 6

"""The trial of inputs that come with a token, whose holder must not reach the lab's keys through the core."""

import json
import os

import pytest
from support import as_service, systems
from support.daemon import slim_tar
from support.paths import SOURCE
from support.server import Server, run
from support.v8_server import core_archive

SERVICE = SOURCE / "packaging/systemd/pleat-server.service.in"
MANIFEST = {"format": 1, "type": 0x50, "version": "1.0", "variant": "slim", "openmm": "8.6"}
MANIFEST |= {"min_glibc": "2.36", "platforms": ["CPU"]}


def add_from_afar(server, inputs):
    """Returns all that add-project says."""
    environment = os.environ | {"PLEAT_TOKEN": server.add_token()}
    done = run("add-project", server.url, inputs, "--id=1", env=environment, check=False)
    return done.stdout + done.stderr


@pytest.fixture
def with_script(tmp_path, stack):
    """Makes a server whose core is this script, in which $SECRET is a file beside the lab's keys."""

    def make(script):
        server = stack.enter_context(Server(tmp_path / "site"))
        secret = server.folder / "keys/secret.txt"
        secret.write_text("the lab's own\n")
        files = {"FahCore_50": f"#!/bin/sh\nSECRET='{secret}'\n{script}\n", "core.json": json.dumps(MANIFEST)}
        archive = core_archive({name: text.encode() for name, text in files.items()}, compression="")
        (tmp_path / "core.tar").write_bytes(archive)
        server.publish(tmp_path / "core.tar")
        return server

    return make


def test_the_real_core_tries_uploaded_inputs_under_the_services_filter(tmp_path, stack):
    calls = as_service.allowed_calls(SERVICE)
    server = stack.enter_context(Server(tmp_path / "site", slim_tar()))
    server.start(preexec_fn=lambda: as_service.allow_only(calls))

    assert "200 steps on CPU" in add_from_afar(server, systems.water_box(tmp_path / "water", 1000))


def test_the_core_has_neither_the_labs_files_nor_the_servers_environment(with_script, inputs):
    server = with_script('cat "$SECRET"; echo "bucket key: [$AWS_SECRET_ACCESS_KEY]"; exit 1')
    server.start(env=os.environ | {"AWS_SECRET_ACCESS_KEY": "sesame"})

    said = add_from_afar(server, inputs)

    assert "secret.txt: Permission denied" in said and "bucket key: []" in said
    assert "the lab's own" in server.refusal("add-project", inputs, "--id=1")


def test_a_log_that_is_a_link_is_not_sent_back(with_script, inputs):
    server = with_script('ln -s "$SECRET" "./$2/logfile_01.txt"; exit 1').start()

    said = add_from_afar(server, inputs)

    assert "logfile_01.txt" in said and "link" in said and "the lab's own" not in said


def test_without_landlock_uploaded_inputs_are_added_untried(with_script, inputs):
    calls = set(as_service.allowed_calls(SERVICE)) - {"landlock_create_ruleset"}
    server = with_script("exit 1").start(preexec_fn=lambda: as_service.allow_only(calls))

    said = add_from_afar(server, inputs)

    assert "Not tried: uploaded inputs are tried only in the sandbox" in said and "Added project 1" in said

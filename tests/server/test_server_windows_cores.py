"""Cores for two operating systems in one lab, and the projects that each can read."""

import json

import pytest
from support import every_type, made_up, systems, v8
from support.core import CORE
from support.server import BACKENDS, Server
from support.v8_server import core_archive

WINDOWS = {"version": "10.0", "type": "win32", "memory": 1 << 34}
OPENCL = {
    "gpu:1": {"gpu": "nvidia", "opencl": {"platform": 0, "device": 0, "compute": "3.0", "driver": "580"}}
}
READS = {
    "System": {"versions": [1], "names": ["Particles", "Particle", "mass", "Forces"]},
    "State": {"versions": [1], "names": ["stepCount", "time"]},
    "LangevinMiddleIntegrator": {"versions": [1], "names": ["stepSize", "temperature"]},
    "HarmonicBondForce": {"versions": [1, 2], "names": ["Bonds", "Bond", "p", "d", "k"]},
    "CMMotionRemover": {"versions": [1], "names": ["frequency"]},
}
BOND = (
    '<Force type="HarmonicBondForce" version="{}" name="bonds">'
    '<Bonds><Bond p1="0" p2="1" d="0.1" k="1" {}/>{}</Bonds></Force>'
)
UNREAD = {
    "version 3 of HarmonicBondForce": BOND.format(3, "", ""),
    "soft in HarmonicBondForce": BOND.format(2, 'soft="1"', ""),
    "Spring in HarmonicBondForce": BOND.format(2, "", "<Spring/>"),
    "RGForce": '<Force type="RGForce" version="0"/>',
}


class Lab:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder

    def archive(self, name, program, **members):
        manifest = {"format": 1, "type": 0x50, "version": "1.0", "variant": "slim", "openmm": "8"}
        manifest |= {"platforms": ["OpenCL", "CPU"], **members}
        files = {program: b"#!/bin/sh\n", "core.json": json.dumps(manifest).encode()}
        path = self.folder / f"{name}.tar"
        path.write_bytes(core_archive(files, name, compression=""))
        return path

    def publish_linux(self):
        """Its manifest is as version 0.1.0 wrote it."""
        return self.server.publish(self.archive("linux", "FahCore_50", min_glibc="2.17")).stdout

    def publish_windows(self, *options, name="windows", xml=READS, **members):
        archive = self.archive(name, "FahCore_50.exe", os="win32", xml=xml, **members)
        return self.server.publish(archive, *options).stdout

    def inputs(self, name, forces):
        return made_up.write_inputs(self.folder / name, system=made_up.system_xml(forces=forces))

    def add(self, forces="", id=1, **options):
        return self.server.add_project(self.inputs(f"project{id}", forces), id=id, clones=9, **options).stdout

    @property
    def client(self):
        return v8.ExtendedClient(self.server.url, self.server.root)

    def offer(self, **request):
        """The project and the name of the core."""
        data = self.client.assign(**request)["assignment"]["data"]
        return data["project"], data["core"]["url"].rpartition("/")[2].removesuffix(".tar")

    def refusal(self, **request):
        with pytest.raises(v8.Refused) as refused:
            self.client.assign(**request)
        return str(refused.value)


@pytest.fixture
def site(tmp_path, stack):
    return Lab(stack.enter_context(Server(tmp_path / "site")).start(), tmp_path)


def test_each_system_gets_its_own_core_of_the_same_version_and_variant(site):
    site.publish_linux()
    site.add(BOND.format(2, "", ""))
    assert "the lab has no core for Windows" in site.refusal(os=WINDOWS)

    site.publish_windows("--beta")
    assert "no released core for Windows" in site.refusal(os=WINDOWS)

    site.server.run("release-core", "1.0")
    assert site.offer() == site.offer(cpus=0, gpus=OPENCL) == (1, "linux")
    assert site.offer(os=WINDOWS) == site.offer(os=WINDOWS, cpus=0, gpus=OPENCL) == (1, "windows")
    assert "the lab has no core for 'macosx'" in site.refusal(os=WINDOWS | {"type": "macosx"})


def test_a_core_without_a_manifest_does_not_go_to_windows(site, core):
    site.server.publish(core)
    site.add()

    assert site.offer()[0] == 1
    assert "the lab has no core for Windows" in site.refusal(os=WINDOWS)


def test_a_card_without_opencl_is_told_that_the_core_needs_it(site):
    site.publish_windows()
    site.add()
    cuda = {"gpu:1": {"gpu": "nvidia", "cuda": {"device": 0, "compute": "8.6", "driver": "13.0"}}}

    assert "Windows uses a card only through OpenCL" in site.refusal(os=WINDOWS, cpus=0, gpus=cuda)


@pytest.mark.parametrize("words", UNREAD)
def test_a_project_goes_only_to_cores_that_read_it(site, words):
    site.publish_linux()
    site.publish_windows()
    warning = f"project 1 goes to no machine that runs Windows, since no core for Windows reads {words}\n"

    assert warning in site.add(UNREAD[words])
    assert warning in site.server.run("status").stdout
    assert site.offer() == (1, "linux")
    assert f"project 1 uses {words}, which the lab's core for Windows cannot read" in site.refusal(os=WINDOWS)

    assert "Warning" not in site.add(id=2)
    assert {site.offer(os=WINDOWS) for _ in range(8)} == {(2, "windows")}


def test_the_linux_core_says_that_it_reads_whatever_its_openmm_writes(site):
    xml = json.loads((CORE / "core.json").read_text())["xml"]
    site.server.publish(site.archive("linux", "FahCore_50", min_glibc="2.17", xml=xml))
    for run, make in enumerate((every_type.CASES | every_type.NEWER | systems.KINDS).values()):
        systems.write_unit(site.folder / f"all/run{run}", *make(), 10)

    assert "goes to no machine" not in site.server.add_project(site.folder / "all", temperature=300).stdout
    assert site.offer() == (1, "linux")
    assert "no core for Linux reads version 3 of HarmonicBondForce" in site.add(BOND.format(3, "", ""), id=2)


def test_an_older_core_is_used_if_only_that_reads_the_project(site):
    site.publish_windows(name="older", xml=READS | {"RGForce": {"versions": [0]}})
    site.publish_windows(name="newer", version="2.0")

    assert "Warning" not in site.add(UNREAD["RGForce"])
    assert site.offer(os=WINDOWS) == (1, "older")


def test_a_run_that_is_added_after_the_assignment_stops_the_claim(site):
    site.publish_windows()
    site.add()
    assigned = site.client.assign(os=WINDOWS)

    more = site.inputs("more", UNREAD["RGForce"])
    assert "no core for Windows reads RGForce" in (
        site.server.run("add-runs", more, "--project", 1, "--no-trial").stdout
    )

    with pytest.raises(v8.Refused, match="project 1 now uses RGForce, which the core cannot read"):
        site.client.claim(assigned)
    assert site.server.status()["running"] == 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_projects_of_an_older_database_are_surveyed_when_windows_comes(tmp_path, stack, backend):
    site = Lab(stack.enter_context(Server(tmp_path / "site", backend=backend)), tmp_path)
    site.publish_linux()
    site.add(UNREAD["RGForce"])
    site.add(id=2)
    site.server.sql(
        "ALTER TABLE projects DROP COLUMN xml_terms",
        "ALTER TABLE attempts DROP COLUMN is_capped",
        "UPDATE site SET format = 6",
        *([] if site.server.database else ["PRAGMA user_version = 6"]),
    )
    site.server.run("add-runs", site.inputs("more", ""), "--project", 1, "--no-trial")
    site.server.start()
    assert site.offer()[1] == "linux"

    assert "project 1 goes to no machine that runs Windows" in site.publish_windows()
    assert {site.offer(os=WINDOWS) for _ in range(8)} == {(2, "windows")}


def test_a_project_that_cannot_be_surveyed_stays_away_from_windows(site):
    site.add()
    site.server.sql("UPDATE projects SET xml_terms = ''")
    site.server.spoil("inputs", "system.xml", lambda text: text[:-9])

    assert "Warning: cannot survey project 1" in site.publish_windows()
    assert "inputs that the server has not surveyed" in site.refusal(os=WINDOWS)


def test_the_trial_never_runs_a_core_for_windows(site):
    site.publish_windows(version="2.0")
    assert "Not tried: no core that runs here is published" in site.add(trial=True)

    site.publish_linux()
    assert "Trying each run with linux.tar" in site.add(id=2, trial=True)


def test_an_archive_must_hold_the_program_of_its_system(site):
    wrong = site.archive("wrong", "FahCore_50", os="win32")
    assert "has no FahCore_50.exe, which its core.json names" in site.server.refusal("publish-core", wrong)

    wrong = site.archive("other", "FahCore_50.exe", min_glibc="2.17")
    assert "has no FahCore_50, which its core.json names" in site.server.refusal("publish-core", wrong)

    wrong.write_bytes(core_archive({"FahCore_50.exe": b"MZ"}, compression=""))
    assert "a core for Windows, and no core.json" in site.server.refusal("publish-core", wrong)

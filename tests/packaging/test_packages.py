"""The Debian packages, the tarball and `cmake --install`. tests/install/run tries them on a clean system."""

import filecmp
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import systems
from support.paths import BUILD, SOURCE, is_sanitized

PROGRAMS = ["pleatd", "pleatctl", "pleat-idle", "pleat-server"]

pytestmark = pytest.mark.skipif(
    not shutil.which("dh") or is_sanitized(), reason="needs debhelper and a build without sanitizers"
)


def run(*command, code=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """Holds the packages, and each unpacked: pleat/, pleat-server/ and "any place"/."""
    out = tmp_path_factory.mktemp("packages")
    variables = {"PLEAT_PACKAGES": str(out), "PLEAT_XZ_LEVEL": "0", "DPKG_DEB_COMPRESSOR_TYPE": "none"}
    run(SOURCE / "packaging/package", BUILD, env=os.environ | variables)
    for name in ("pleat", "pleat-server"):
        run("dpkg-deb", "--raw-extract", next(out.glob(f"{name}_*.deb")), out / name)
    (out / "any place").mkdir()
    run("tar", "-xf", next(out.glob("*.tar.xz")), "-C", out / "any place", "--strip-components=1")
    return out


def test_the_client_package_has_what_a_desktop_needs_and_no_core(packed):
    root = packed / "pleat"
    wanted = ["lib/systemd/system/pleat.service", "usr/lib/systemd/user/pleat.service"]
    wanted += [f"usr/share/{path}" for path in ("man/man1/pleatd.1.gz", "zsh/vendor-completions/_pleatctl")]
    wanted += ["usr/share/polkit-1/rules.d/60-pleat.rules", "usr/share/doc/pleat/third-party-notices.txt.gz"]
    wanted += [f"usr/share/doc/pleat/examples/{name}" for name in ("laptop.xml", "slurm-array.sh")]

    assert [path for path in wanted if not (root / path).exists()] == []
    assert run("desktop-file-validate", *root.rglob("*.desktop")) == ""
    assert not re.search("cuda|nvidia|conda|python", (root / "DEBIAN/control").read_text())
    assert not list(root.rglob("*OpenMM*")) and not (root / "etc/pleat").exists()
    assert "is valid" in run(
        root / "usr/bin/pleatd", "--config", root / "usr/share/pleat/config.xml", "--check-config"
    )


def test_the_packages_give_a_server_the_core_that_carries_cuda(packed, tmp_path):
    root = shutil.copytree(packed / "pleat-server", tmp_path / "root", symlinks=True)
    run("dpkg-deb", "--extract", next(packed.glob("pleat-core-cuda13_*.deb")), root)

    archives = sorted(root.glob("usr/lib/pleat/cores/*.tar.bz2"))

    assert [archive.name.split("-")[-1] for archive in archives] == ["cuda13.tar.bz2", "slim.tar.bz2"]
    assert filecmp.cmp(archives[0], packed / archives[0].name, shallow=False)
    assert filecmp.cmp(archives[0], BUILD / "cores" / archives[0].name, shallow=False)
    assert "Recommends: pleat-core-cuda13" in (root / "DEBIAN/control").read_text()


def test_the_server_package_is_a_hardened_service_with_its_options_and_its_manual(packed):
    root = packed / "pleat-server"
    unit = packed / "any place/lib/systemd/system/pleat-server.service"
    report = run(
        "systemd-analyze", "security", "--offline=true", root / "lib/systemd/system/pleat-server.service"
    )
    score = re.search(r"exposure level for pleat-server.service: ([\d.]+)", report)[1]

    assert float(score) < 2 and "User=pleat-server" in unit.read_text()
    if run("systemd-analyze", "--version").split()[1] == "252":
        assert f"**{score}**" in (SOURCE / "docs/rollout.md").read_text()
    assert (root / "DEBIAN/conffiles").read_text() == "/etc/pleat-server/serve.conf\n"
    assert filecmp.cmp(
        root / "usr/share/doc/pleat-server/docs/server.md", SOURCE / "docs/server.md", shallow=False
    )
    assert re.search("adduser .* pleat-server", (root / "DEBIAN/postinst").read_text())
    assert "pleat-server.service" in (root / "DEBIAN/postinst").read_text()


def test_the_client_alone_says_what_to_install(packed, tmp_path):
    pleatctl = packed / "pleat/usr/bin/pleatctl"
    inputs = packed / "pleat-server/usr/share/pleat/demo/villin"

    assert "Install the pleat-server package" in run(pleatctl, "demo", code=1)
    assert "Install the pleat-server package" in run(pleatctl, "run", inputs, "--out", tmp_path, code=1)


def test_the_moved_tarball_folds_with_its_own_core_and_libraries(packed, tmp_path):
    programs = packed / "any place/bin"
    inputs = systems.droplet(tmp_path / "in")

    assert "Finished" in run(
        programs / "pleatctl", "run", inputs, "--out", tmp_path / "out", "--platform", "Reference"
    )
    for program in PROGRAMS:
        libraries = run("ldd", programs / program)
        assert not re.search("libarchive|pugixml|libicu|not found", libraries)
        assert all(
            "any place" in line for line in libraries.splitlines() if re.search("libpq|libexpat", line)
        )


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix") / "any place"
    run("cmake", "--install", BUILD, "--prefix", folder, "--component", "client")
    return folder


@pytest.mark.parametrize("kind", ["system", "user"])
def test_systemd_accepts_the_units_wherever_they_are_installed(prefix, kind):
    assert run("systemd-analyze", "verify", "--man=no", prefix / f"lib/systemd/{kind}/pleat.service") == ""


def test_the_documented_security_score_is_the_units(prefix):
    report = run("systemd-analyze", "security", "--offline=true", prefix / "lib/systemd/system/pleat.service")
    score = re.search(r"exposure level for pleat.service: ([\d.]+)", report)[1]

    # Each version of systemd has its own weights.
    if run("systemd-analyze", "--version").split()[1] == "252":
        assert f"**{score}**" in (SOURCE / "docs/install.md").read_text()
    assert float(score) < 3


def complete(packed, *words):
    script = Path(packed / "any place/share/bash-completion/completions" / words[0]).read_text()
    call = (
        f'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _{words[0].replace("-", "_")}; echo "${{COMPREPLY[@]}}"'
    )
    return run("bash", "-c", script + call, "bash", *words).split()


def test_completions_offer_commands_and_then_their_flags(packed):
    assert {"status", "pause", "doctor", "demo", "run"} <= set(complete(packed, "pleatctl", ""))
    assert complete(packed, "pleatctl", "demo", "--un") == ["--units"]
    assert complete(packed, "pleatctl", "pause", "--un") == []
    assert complete(packed, "pleatctl", "--data-d") == ["--data-directory"]
    assert complete(packed, "pleat-server", "add-project", "lab", "--cl") == ["--clones"]
    assert complete(packed, "pleatd", "--max-run") == ["--max-run-time"]


@pytest.mark.parametrize("program", PROGRAMS)
def test_the_man_page_has_every_flag_of_the_help(packed, program):
    page = packed / f"any place/share/man/man1/{program}.1"
    done = subprocess.run(
        ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=2000n", page], capture_output=True, text=True
    )

    assert done.stderr == ""
    flags = set(re.findall(r"--[a-z-]+", run(BUILD / "bin" / program, "--help")))
    assert flags and flags <= set(re.findall(r"--[a-z-]+", done.stdout))


def test_the_tarball_has_no_second_openssl_beside_the_hosts(packed):
    for program in ("pleatd", "pleatctl", "pleat-server"):
        assert "libcrypto.so.3" in run("patchelf", "--print-needed", packed / "any place/bin" / program)
        assert b"OPENSSLDIR" not in (packed / "any place/bin" / program).read_bytes()

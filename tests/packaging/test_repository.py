"""The signed apt repository, as apt itself reads it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.paths import SOURCE

pytestmark = pytest.mark.skipif(not shutil.which("apt-ftparchive"), reason="needs apt-utils")

CONTROL = (
    "Package: pleat\nVersion: {}\nArchitecture: all\nMaintainer: <pleat@pleat.example>\nDescription: test\n"
)


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def test_apt_takes_each_release_under_the_first_ones_key_and_nothing_altered(tmp_path, stack):
    # The path of GnuPG's socket must be short.
    home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    packages, apt_root, keyring = tmp_path / "packages", tmp_path / "apt", tmp_path / "trusted.gpg"
    for folder in (
        packages,
        tmp_path / "deb/DEBIAN",
        apt_root / "etc/apt",
        apt_root / "var/lib/apt/lists/partial",
    ):
        folder.mkdir(parents=True)
    (apt_root / "etc/apt/sources.list").write_text(f"deb [signed-by={keyring}] copy:{packages} ./\n")
    (tmp_path / "apt.conf").write_text(
        f'Dir "{apt_root}"; Dir::State::status "/dev/null"; APT::Sandbox::User "root";'
    )

    def release(version):
        (tmp_path / "deb/DEBIAN/control").write_text(CONTROL.format(version))
        assert (
            run("dpkg-deb", "--build", tmp_path / "deb", packages / f"pleat_{version}_all.deb").returncode
            == 0
        )
        made = run(
            SOURCE / "packaging/repository", packages, env=os.environ | {"PLEAT_SIGNING_HOME": str(home)}
        )
        assert made.returncode == 0, made.stderr

    def apt(*words):
        return run(
            "apt-get", *words, env=os.environ | {"APT_CONFIG": str(tmp_path / "apt.conf")}, cwd=tmp_path
        )

    release("1")
    shutil.copy(packages / "pleat-keyring.gpg", keyring)
    release("2")

    assert (updated := apt("update")).returncode == 0, updated.stderr
    assert apt("download", "pleat").returncode == 0
    assert (tmp_path / "pleat_2_all.deb").read_bytes() == (packages / "pleat_2_all.deb").read_bytes()
    assert run("gpgv", "--keyring", keyring, "SHA256SUMS.asc", "SHA256SUMS", cwd=packages).returncode == 0
    assert "pleat_2_all.deb: OK" in run("sha256sum", "--check", "SHA256SUMS", cwd=packages).stdout
    signed = packages / "InRelease"
    signed.write_text(signed.read_text().replace("Label: Pleat", "Label: Other"))
    assert "signatures were invalid" in apt("update").stderr

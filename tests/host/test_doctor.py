"""The device probe and its diagnoses, on fake machines with the real OpenCL loader."""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from support import drivers
from support.drivers import Machine, amd, intel, nvidia
from support.paths import BUILD, shared_data

DOCTOR = BUILD / "tests/support/doctor_with_core"
REAL_DRIVERS = ("libcuda.so.1", "libnvidia-opencl.so.1", "libamdhip64.so.6", "libamdocl64.so", "libigdrcl.so")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")


def run(machine, *arguments, program=DOCTOR, user=None, **variables):
    machine.hide(*REAL_DRIVERS)
    return subprocess.run(
        [program, *machine.arguments, *arguments],
        env=machine.environment(**variables),
        user=user,
        capture_output=True,
        text=True,
        timeout=120,
    )


def doctor(machine, *arguments, **settings):
    result = run(machine, "--json", *arguments, **settings)
    assert result.returncode in (0, 1), result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["healthy"] else 1)
    return report


def kinds(owner):
    return [problem["kind"] for problem in owner["problems"]]


def only_problem(report):
    (gpu,) = report["gpus"]
    (problem,) = gpu["problems"] + report["problems"]
    return problem


def install_nvidia(machine, cards, **settings):
    machine.cuda(cards, **settings)
    machine.opencl(cards, **settings)


def core(machine, bundled=True, platforms=("CUDA", "HIP", "OpenCL", "CPU")):
    cuda = {"min_compute": "7.5", "max_compute": "12.1", "min_driver": "13.0", "min_driver_release": "580"}
    manifest = {"format": 1, "type": 0x50, "version": "1.0.0", "variant": "cuda13", "openmm": "8.6.1"}
    manifest |= {
        "min_glibc": "2.36",
        "platforms": platforms,
        "cuda": cuda | {"bundled": bundled},
        "hip": {"major": 6},
    }
    (machine.root / "core.json").write_text(json.dumps(manifest))
    return f"--core={machine.root / 'core.json'}"


class TestIdentity:
    def test_a_machine_without_gpus_is_healthy(self, machine):
        report = doctor(machine)
        assert (report["healthy"], report["gpus"], report["problems"]) == (True, [], [])
        assert "No GPU was found" in run(machine).stdout

    def test_one_card_has_both_identities(self, machine):
        card = machine.add(nvidia(bus=0x3B))
        install_nvidia(machine, [card])
        (gpu,) = doctor(machine)["gpus"]
        assert (gpu["id"], gpu["uuid"], gpu["pci"]) == ("gpu:59:00:00", card.uuid, "0000:3b:00.0")
        assert (gpu["cuda"]["compute"], gpu["cuda"]["driver"]) == ("8.6", "13.0")
        assert (gpu["opencl"]["compute"], gpu["opencl"]["driver"]) == ("3.0", "580.95")
        assert gpu["cuda"]["memory_bytes"] == gpu["opencl"]["memory_bytes"] == 8 << 30
        assert (gpu["platforms"], gpu["problems"]) == (["CUDA", "OpenCL"], [])
        text = run(machine).stdout
        assert card.uuid in text and "CUDA, then OpenCL" in text and "1 of 1 GPU can fold" in text

    def test_thirteen_identical_cards_stay_apart_however_the_drivers_order_them(self, machine):
        cards = [machine.add(nvidia(bus)) for bus in range(1, 14)]
        install_nvidia(machine, cards, reshuffle=True)
        gpus = doctor(machine)["gpus"]
        assert [gpu["id"] for gpu in gpus] == [f"gpu:{bus:02}:00:00" for bus in range(1, 14)]
        for api in ("cuda", "opencl"):
            assert [gpu[api]["uuid"] for gpu in gpus] == [card.uuid for card in cards]
            order = [gpu[api]["device"] for gpu in gpus]
            assert order != sorted(order) == list(range(13))

    def test_one_bus_number_in_several_domains(self, machine):
        cards = [machine.add(nvidia(1, domain, uuid="")) for domain in (0x10000, 0xFFFF, 0)]
        install_nvidia(machine, cards)
        found = [(gpu["id"], gpu["opencl"]["device"]) for gpu in doctor(machine)["gpus"]]
        assert found == [("gpu:01:00:00", 2), ("gpu:65535:01:00:00", 1), ("gpu:65536:01:00:00", 0)]

    def test_a_device_without_pci_data_is_known_by_its_uuid(self, machine):
        placed, unplaced = machine.add(nvidia(1)), nvidia(2, pci="")
        install_nvidia(machine, [unplaced, placed])
        gpus = doctor(machine)["gpus"]
        assert [gpu["id"] for gpu in gpus] == ["gpu:01:00:00", f"gpu:{unplaced.uuid}"]
        assert gpus[1]["platforms"] == ["CUDA", "OpenCL"]

    def test_a_nameless_view_joins_the_only_card_that_it_can_be(self, machine):
        card = machine.add(intel())
        machine.opencl([replace(card, pci="", uuid="")])
        (gpu,) = doctor(machine)["gpus"]
        assert (gpu["id"], gpu["platforms"]) == ("gpu:04:00:00", ["OpenCL"])

    def test_nameless_views_of_two_cards_are_neither_guessed_nor_doubled(self, machine):
        cards = [machine.add(nvidia(bus)) for bus in (1, 2)]
        machine.opencl([replace(card, pci="", uuid="") for card in cards])
        assert [gpu["id"] for gpu in doctor(machine)["gpus"]] == ["gpu:nvidia:0", "gpu:nvidia:1"]
        machine.cuda(cards)
        assert [gpu["platforms"] for gpu in doctor(machine)["gpus"]] == [["CUDA"], ["CUDA"]]

    def test_a_uuid_that_two_cards_share_is_not_used(self, machine):
        machine.opencl([machine.add(intel(bus, uuid=intel().uuid)) for bus in (5, 4)])
        found = [(gpu["uuid"], gpu["opencl"]["device"]) for gpu in doctor(machine)["gpus"]]
        assert found == [("", 1), ("", 0)]

    def test_partitions_of_one_card_stay_apart(self, machine):
        card = machine.add(nvidia(1))
        parts = [replace(card, uuid=nvidia(bus).uuid) for bus in (7, 8)]
        install_nvidia(machine, parts, reshuffle=True)
        gpus = doctor(machine)["gpus"]
        assert {gpu["id"] for gpu in gpus} == {f"gpu:{part.uuid}" for part in parts}
        assert all(gpu["cuda"]["uuid"] == gpu["opencl"]["uuid"] for gpu in gpus)

    def test_two_nvidia_cards_and_an_intel_one(self, machine):
        first, second = machine.add(nvidia(1)), machine.add(nvidia(2))
        machine.cuda([first, second])
        nvidia_library = machine.opencl([second, first])
        intel_library = machine.opencl([machine.add(intel(bus=0, pci="0000:00:02.0"))])
        found = [
            (gpu["vendor"], Path(gpu["opencl_library"]), gpu["opencl"]["platform"], gpu["opencl"]["device"])
            for gpu in doctor(machine)["gpus"]
        ]
        assert found == [
            ("intel", intel_library, 0, 0),
            ("nvidia", nvidia_library, 0, 1),
            ("nvidia", nvidia_library, 0, 0),
        ]

    def test_amd_prefers_hip_and_its_makers_opencl(self, machine):
        card = machine.add(amd())
        machine.hip([card])
        machine.opencl([card], library="libRusticlOpenCL.so.1")
        library = machine.opencl([card])
        (machine.vendors / "again.icd").write_text("libamdocl64.so\n")
        (gpu,) = doctor(machine)["gpus"]
        assert (gpu["platforms"], gpu["hip"]["driver"]) == (["HIP", "OpenCL"], "6.2")
        assert Path(gpu["opencl_library"]).name == library.name

    def test_a_container_shows_only_the_card_that_it_was_given(self, machine):
        cards = [machine.add(nvidia(bus), nodes=bus == 3) for bus in range(1, 9)]
        install_nvidia(machine, [cards[2]])
        report = doctor(machine)
        assert (report["healthy"], [gpu["id"] for gpu in report["gpus"]]) == (True, ["gpu:03:00:00"])

    def test_a_card_that_sysfs_places_elsewhere_is_not_doubled(self, machine):
        machine.add(nvidia(1), kernel_driver="")
        install_nvidia(machine, [nvidia(9)])
        assert [gpu["id"] for gpu in doctor(machine)["gpus"]] == ["gpu:09:00:00"]

    def test_adapters_that_cannot_compute_are_ignored(self, machine):
        machine.add(replace(nvidia(1), vendor=0x1A03), kernel_driver="ast")
        machine.add(nvidia(2), pci_class=0x040300)
        machine.add(nvidia(3), kernel_driver="vfio-pci")
        assert doctor(machine)["gpus"] == []

    def test_the_list_gives_names_but_decides_nothing(self, machine):
        cards = [
            machine.add(nvidia(bus, device=device)) for bus, device in ((1, 0x1EB8), (2, 0x42), (3, 0xFFFF))
        ]
        install_nvidia(machine, cards)
        (machine.root / "GPUs.txt").write_bytes(
            b"\xff\n0x10de:0x1EB8:2:7:TU104GL [T4: 16GB]\r\n0x10de:0x0042:::Old\n"
        )
        gpus = doctor(machine, f"--data-directory={machine.root}")["gpus"]
        found = [(gpu["name"], gpu["species"], gpu["platforms"][0]) for gpu in gpus]
        assert found == [
            ("TU104GL [T4: 16GB]", 7, "CUDA"),
            ("Old", 0, "CUDA"),
            ("Stand-in NVIDIA", 0, "CUDA"),
        ]

    def test_the_real_list_is_read(self, machine):
        machine.add(nvidia(device=0x1EB8))
        (gpu,) = doctor(machine, f"--data-directory={shared_data('GPUs.txt').parent}")["gpus"]
        assert "Tesla T4" in gpu["name"] and gpu["species"] == 7

    def test_real_pocl_counts_only_when_asked(self, machine):
        assert doctor(machine, OCL_ICD_VENDORS=drivers.POCL_VENDORS)["gpus"] == []
        (gpu,) = doctor(machine, "--cpu-devices", OCL_ICD_VENDORS=drivers.POCL_VENDORS)["gpus"]
        assert (gpu["id"], gpu["platforms"], gpu["problems"]) == ("gpu:cpu:0", ["OpenCL"], [])
        assert Path(gpu["opencl_library"]) == drivers.pocl_library() and gpu["opencl"]["double_precision"]


class TestEnvironment:
    @pytest.mark.parametrize("with_cuda", [True, False])
    @pytest.mark.parametrize(
        ("setting", "buses"),
        [("1", [2]), ("2,0", [1, 3]), (f"GPU-{nvidia(3).uuid}", [3]), ("", []), ("-1,0", [])],
    )
    def test_cuda_visible_devices_hides_every_view(self, machine, setting, buses, with_cuda):
        cards = [machine.add(nvidia(bus)) for bus in (1, 2, 3)]
        machine.opencl(cards)
        machine.opencl([machine.add(intel(bus=9))])
        if with_cuda:
            machine.cuda(cards)
        report = doctor(machine, CUDA_VISIBLE_DEVICES=setting)
        assert [gpu["id"] for gpu in report["gpus"]] == [f"gpu:{bus:02}:00:00" for bus in [*buses, 9]]
        assert report["healthy"] and kinds(report) == ["hidden"]

    @pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
    def test_amd_cards_can_be_hidden(self, machine, variable):
        cards = [machine.add(amd(bus)) for bus in (1, 2)]
        machine.hip(cards)
        machine.opencl(cards)
        assert [gpu["id"] for gpu in doctor(machine, **{variable: "1"})["gpus"]] == ["gpu:02:00:00"]

    def test_the_loaders_variables_choose_the_drivers(self, machine):
        machine.opencl([nvidia()])
        library = machine.opencl([intel()], registered=False)
        folder = machine.root / "chosen"
        folder.mkdir()
        (folder / "intel.icd").write_text(f"{library}\r\n")

        def vendors(**variables):
            return [gpu["vendor"] for gpu in doctor(machine, **variables)["gpus"]]

        for setting in (folder, folder / "intel.icd", library):
            assert vendors(OCL_ICD_VENDORS=setting) == ["intel"]
        assert vendors(OCL_ICD_VENDORS=machine.vendors) == ["nvidia"]
        assert vendors(OCL_ICD_VENDORS=machine.vendors, OCL_ICD_FILENAMES=library) == ["nvidia", "intel"]


class TestDiagnoses:
    def test_no_loader(self, machine):
        machine.opencl([machine.add(intel())])
        machine.hide("libOpenCL.so.1")
        report = doctor(machine)
        assert not report["healthy"] and only_problem(report)["kind"] == "no-opencl-loader"

    def test_no_driver(self, machine):
        machine.add(intel())
        problem = only_problem(doctor(machine))
        assert problem["kind"] == "no-opencl-driver" and "intel-opencl-icd" in problem["fix"]

    def test_a_registered_driver_that_is_gone(self, machine):
        machine.opencl([machine.add(amd())]).unlink()
        problem = only_problem(doctor(machine))
        assert problem["kind"] == "no-driver-library" and "libamdocl64.icd" in problem["cause"]

    def test_a_blank_registration(self, machine):
        (machine.vendors / "blank.icd").touch()
        assert kinds(doctor(machine)) == ["no-driver-library"]

    def test_an_unregistered_driver_is_reported_and_used(self, machine):
        card = machine.add(nvidia())
        machine.cuda([card])
        machine.opencl([card], registered=False)
        report = doctor(machine)
        assert report["healthy"] and report["gpus"][0]["platforms"] == ["CUDA", "OpenCL"]
        assert only_problem(report)["kind"] == "driver-not-registered"

    @pytest.mark.parametrize(
        ("build", "missing"),
        [("opencl_missing_dependency", "absent_dependency.so"), ("opencl_new_libstdcxx", "GLIBCXX_3.4.99")],
    )
    def test_a_driver_that_cannot_load_is_named_with_the_loaders_error(self, machine, build, missing):
        library = machine.opencl([machine.add(amd())], build=build)
        problem = only_problem(doctor(machine))
        assert problem["kind"] == "driver-cannot-load"
        assert str(library) in problem["cause"] and missing in problem["cause"]

    def test_a_new_enough_libstdcxx_lets_the_driver_load(self, machine):
        machine.opencl([machine.add(amd())], build="opencl_new_libstdcxx")
        machine.newer_libstdcxx(drivers.POCL_PREFIX / "lib/libstdc++.so.6")
        assert doctor(machine)["healthy"]

    def test_a_driver_that_crashes_costs_only_its_own_cards(self, machine):
        install_nvidia(machine, [machine.add(nvidia())], behaviour="noisy")
        machine.opencl([machine.add(amd())], behaviour="abort")
        machine.opencl([], library="libother.so", behaviour="abort")
        good, bad = doctor(machine)["gpus"]
        assert (good["platforms"], good["problems"], bad["platforms"]) == (["CUDA", "OpenCL"], [], [])
        assert kinds(bad) == ["driver-crashes", "driver-crashes"]
        cause = bad["problems"][0]["cause"]
        assert "libamdocl64.so" in cause and "signal 6" in cause and "assertion failed" in cause

    def test_a_driver_that_hangs_costs_only_its_own_view(self, machine):
        card = machine.add(nvidia())
        machine.cuda([card], behaviour="hang")
        machine.opencl([card])
        report = doctor(machine, "--timeout=3")
        assert report["gpus"][0]["platforms"] == ["OpenCL"] and only_problem(report)["kind"] == "driver-hangs"

    def test_a_crash_is_unhealthy_when_no_card_is_known(self, machine):
        machine.cuda([nvidia()], behaviour="abort")
        report = doctor(machine)
        assert not report["healthy"] and kinds(report) == ["driver-crashes"]

    def test_no_cuda_library(self, machine):
        machine.opencl([machine.add(nvidia())])
        assert only_problem(doctor(machine))["kind"] == "no-cuda-driver"

    def test_a_half_upgraded_driver(self, machine):
        card = machine.add(nvidia())
        machine.cuda([card], init_error=803)
        machine.opencl([card])
        problem = only_problem(doctor(machine))
        assert "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)" in problem["cause"] and "Restart" in problem["fix"]

    def test_a_card_that_is_not_ready_yet(self, machine):
        install_nvidia(machine, [machine.add(nvidia())], marker=machine.root / "ready")
        assert kinds(doctor(machine)["gpus"][0]) == ["card-not-listed", "card-not-listed"]
        (machine.root / "ready").touch()
        assert doctor(machine)["healthy"]

    @pytest.mark.parametrize("kernel_driver", ["", "nouveau"])
    def test_no_kernel_driver(self, machine, kernel_driver):
        machine.add(nvidia(), kernel_driver=kernel_driver)
        problem = only_problem(doctor(machine))
        assert problem["kind"] == "no-kernel-driver" and kernel_driver in problem["cause"]

    def test_no_device_node(self, machine):
        install_nvidia(machine, [machine.add(nvidia())], marker="/nonexistent")
        (machine.dev / "nvidia-uvm").unlink()
        problem = only_problem(doctor(machine))
        assert problem["kind"] == "no-device-node" and "nvidia-modprobe" in problem["fix"]

    @pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")
    @pytest.mark.parametrize(("mode", "fix"), [(0o660, "usermod -aG video nobody"), (0, "udev rule")])
    def test_no_permission_names_the_node_its_owner_and_the_fix(self, mode, fix):
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o755)
            machine = Machine(Path(folder) / "machine")
            machine.opencl([machine.add(amd())], marker="/nonexistent")
            shutil.chown(machine.dev / "kfd", group="video")
            (machine.dev / "kfd").chmod(mode)
            problem = only_problem(
                doctor(machine, program=shutil.copy(DOCTOR, folder), user="nobody", LD_AUDIT="")
            )
        assert problem["kind"] == "no-permission" and fix in problem["fix"]
        assert f"{machine.dev}/kfd (owner root, group video, mode {mode:04o})" in problem["cause"]


class TestPlatforms:
    def test_each_card_is_judged_by_its_own_capability(self, machine):
        computes = ["3.0", "9.0", "99.0"]
        install_nvidia(machine, [machine.add(nvidia(bus, compute=it)) for bus, it in enumerate(computes, 1)])
        found = [(gpu["platforms"], kinds(gpu)) for gpu in doctor(machine, core(machine))["gpus"]]
        assert found == [
            (["OpenCL"], ["card-too-old"]),
            (["CUDA", "OpenCL"], []),
            (["OpenCL"], ["card-too-new"]),
        ]

    def test_an_old_driver_is_told_which_version_brings_cuda_back(self, machine):
        install_nvidia(machine, [machine.add(nvidia())], version="12.4")
        problem = only_problem(doctor(machine, core(machine)))
        assert problem["kind"] == "driver-too-old" and "580" in problem["fix"]

    def test_a_slim_core_needs_the_toolkit(self, machine):
        install_nvidia(machine, [machine.add(nvidia())], version="99.0")
        argument = core(machine, bundled=False)
        manifest = machine.root / "core.json"
        manifest.write_text(manifest.read_text().replace('"13.0"', '"99.0"'))
        problem = only_problem(doctor(machine, argument))
        assert (
            problem["kind"] == "no-cuda-toolkit" and "libnvrtc.so.99 and libcufft.so.98" in problem["cause"]
        )
        shutil.copytree(machine.lib, machine.root / "drivers")
        for name in ("libnvrtc.so.99", "libcufft.so.98"):
            (machine.lib / name).touch()
        for variables in ({}, {"LD_LIBRARY_PATH": machine.root / "drivers", "CUDA_HOME": machine.root}):
            assert doctor(machine, argument, **variables)["gpus"][0]["platforms"] == ["CUDA", "OpenCL"]

    @pytest.mark.parametrize(("toolkit", "expected"), [("99.1.80", []), ("99.2.51", ["toolkit-too-new"])])
    def test_a_slim_core_needs_a_toolkit_no_newer_than_the_driver(self, machine, toolkit, expected):
        install_nvidia(machine, [machine.add(nvidia())], version="99.1")
        argument = core(machine, bundled=False)
        manifest = machine.root / "core.json"
        manifest.write_text(manifest.read_text().replace('"13.0"', '"99.0"'))
        for name in (f"libnvrtc.so.{toolkit}", "libcufft.so.98"):
            (machine.lib / name).touch()
        (machine.lib / "libnvrtc.so.99").symlink_to(f"libnvrtc.so.{toolkit}")
        assert kinds(doctor(machine, argument)["gpus"][0]) == expected

    @pytest.mark.parametrize(
        ("version", "platforms"), [("5.7", ["OpenCL"]), ("6.2", ["HIP", "OpenCL"]), ("7.0", ["OpenCL"])]
    )
    def test_hip_needs_the_cores_version_of_rocm(self, machine, version, platforms):
        card = machine.add(amd())
        machine.hip([card], version=version)
        machine.opencl([card])
        (gpu,) = doctor(machine, core(machine))["gpus"]
        assert (gpu["platforms"], kinds(gpu)) == (platforms, [] if "HIP" in platforms else ["wrong-rocm"])

    def test_under_wsl_cuda_is_all_that_nvidia_has(self, machine):
        (machine.dev / "dxg").touch()
        machine.cuda([nvidia()])
        (gpu,) = doctor(machine)["gpus"]
        assert (gpu["platforms"], gpu["problems"]) == (["CUDA"], [])

    def test_mesas_driver_is_installed_but_not_enabled(self, machine):
        machine.opencl([machine.add(intel())], "libRusticlOpenCL.so.1", marker=machine.root / "enabled")
        assert "RUSTICL_ENABLE=iris" in only_problem(doctor(machine))["fix"]

    def test_a_card_that_fits_no_platform_of_the_core_is_unhealthy(self, machine):
        machine.opencl([machine.add(intel())])
        report = doctor(machine, core(machine, platforms=["CPU"]))
        assert not report["healthy"] and only_problem(report)["kind"] == "platform-not-in-core"

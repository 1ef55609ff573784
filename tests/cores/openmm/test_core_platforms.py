"""The core's choice of platform and device, and whom it blames, with stand-in drivers and platforms."""

import dataclasses
import json
import re
import shutil
import sys
from pathlib import Path

import openmm
import pytest
from support import systems
from support.core import CORE, Core, set_faults, stand_in_core, xtc_frames
from support.drivers import Machine, amd, nvidia
from support.units import Authority
from support.waiting import wait_until

STEPS = 200


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return stand_in_core(tmp_path_factory.mktemp("core"), ("CUDA", "HIP", "OpenCL"))


class Rig:
    """One NVIDIA card with both drivers, and a unit."""

    def __init__(self, folder, home):
        self.home, self.out, self.inputs = home, folder / "out", folder / "inputs"
        self.machine = Machine(folder / "machine")
        self.card = nvidia()
        self.machine.cuda([self.card])
        self.machine.opencl([self.card])
        self.unit()

    def unit(self, steps=STEPS, **options):
        systems.droplet(self.inputs, steps, **({"checkpointFreq": 40, "xtcFreq": 20} | options))

    def launch(self, *arguments, apis=("cuda", "opencl"), identity=None):
        identity = ["-gpu-uuid", self.card.uuid, "-gpu-pci", self.card.pci] if identity is None else identity
        indices = [word for api in apis for word in (f"-{api}-platform", 0, f"-{api}-device", 0)]
        environment = self.machine.environment(OPENMM_CACHE_DIR=self.machine.root)
        return Core(self.out, *identity, *indices, *arguments, home=self.home, env=environment)

    def fold(self, *arguments, **choices):
        return self.launch("-inputs", self.inputs, *arguments, **choices)

    def faults(self, *platforms, **faults):
        for platform in platforms:
            set_faults(self.machine, platform, **faults)

    def assert_whole_trajectory(self, steps=STEPS):
        assert xtc_frames(self.out / "01/positions.xtc")[2] == list(range(20, steps + 1, 20))


@pytest.fixture
def rig(tmp_path, home):
    return Rig(tmp_path, home)


def test_cuda_comes_first_and_the_driver_says_what_was_opened(rig):
    run = rig.fold().finished()
    assert run.opened == {
        "type": "opened",
        "platform": "CUDA",
        "device_name": rig.card.name,
        "uuid": rig.card.uuid,
        "pci": rig.card.pci,
        "precision": "single",
        "fallbacks": [],
        "atoms": 24,
        "shared": False,
        "fast_path": False,
    }
    assert "\n  Using CUDA and gpu 0\n" in run.log
    assert "CUDA: DisablePmeStream=false" in run.stderr
    assert (run.result.summary["platform"], run.result.summary["device"]) == ("CUDA", rig.card.name)
    rig.assert_whole_trajectory()


def settings_of(run):
    return re.findall(r"^ *Settings.*?: (.*)", run.log, re.M)


@pytest.mark.parametrize(
    ("slow", "fixed", "chosen"),
    [
        (["DisablePmeStream=false", "UseBlockingSync=true"], {}, "PME stream off, blocking sync off"),
        (["UseBlockingSync=false"], {"DisablePmeStream": 0}, "PME stream on, blocking sync on"),
    ],
)
def test_a_trial_on_steps_that_count_chooses_the_settings_once(rig, slow, fixed, chosen):
    rig.unit(5000, checkpointFreq=1000, xtcFreq=1000, **fixed)
    # Each slow setting makes the steps many times longer, whatever else the machine is doing.
    rig.faults("CUDA", step_ms=1, **{f"{setting}_ms": 2 if "Pme" in setting else 9 for setting in slow})
    first = rig.fold()
    wait_until(lambda: settings_of(first), "the trial's end")
    rig.faults("CUDA")
    first.stop()
    assert settings_of(first) == [chosen]
    assert ("DisablePmeStream=true" in first.stderr) == (not fixed)

    assert rig.fold().finished().first_step == first.saved_step > 500
    assert xtc_frames(rig.out / "01/positions.xtc")[2] == list(range(1000, 5001, 1000))

    shutil.rmtree(rig.out)
    second = rig.fold().finished()
    assert settings_of(second) == [chosen] and "Trial of" not in second.log


def test_settings_that_are_fixed_are_not_tried(rig):
    rig.unit(5000, checkpointFreq=0, xtcFreq=0, DisablePmeStream=1)
    run = rig.fold("-blocking-sync").finished()
    assert settings_of(run) == ["PME stream off, blocking sync on"]
    assert run.stderr.count("UseBlockingSync") == run.stderr.count("UseBlockingSync=true") == 1


def test_a_failure_on_a_shared_gpu_spends_no_retry(rig):
    rig.unit(maxRetriesFromLastCheckpoint=0)
    rig.faults("CUDA", nan_at=50)
    assert rig.fold("-shared", apis=["cuda"]).wait().verdict["outcome"] == "restart"
    assert rig.fold(apis=["cuda"]).wait().verdict["outcome"] == "unstable"


def test_precision_and_the_pme_stream_reach_the_platform(rig):
    rig.unit(precision="double", DisablePmeStream=1)
    run = rig.fold().finished()
    assert "CUDA: DisablePmeStream=true" in run.stderr
    assert "CUDA: Precision=double" in run.stderr


def test_hip_comes_first_on_amd(rig):
    rig.card = amd()
    rig.machine.hip([rig.card])
    assert (
        rig.fold("-gpu-vendor", "amd", apis=("cuda", "hip", "opencl")).finished().opened["platform"] == "HIP"
    )


@pytest.mark.parametrize("rocm", ["5.7", "7.0"])
def test_another_rocm_than_the_plugins_falls_back(rig, rocm):
    rig.card = amd()
    rig.machine.hip([rig.card], version=rocm)
    rig.machine.opencl([rig.card])

    opened = rig.fold(apis=("hip", "opencl")).finished().opened

    (fallback,) = opened["fallbacks"]
    assert opened["platform"] == "OpenCL"
    assert fallback["reason"] == f"this core's HIP needs ROCm 6, and the machine has {rocm}"
    assert fallback["remedy"].startswith("Install ROCm 6")


@pytest.mark.parametrize(
    ("bundled", "remedy"), [(False, "set CUDA_HOME to Toolkit 13.0"), (True, "NVIDIA driver 580 or newer")]
)
def test_ptx_that_is_too_new_is_blamed_on_the_toolkit_only_if_that_is_the_hosts(
    rig, tmp_path, bundled, remedy
):
    rig.home = stand_in_core(tmp_path)
    file = rig.home / "core.json"
    manifest = json.loads(file.read_text())
    manifest["cuda"]["bundled"] = bundled
    file.unlink()
    file.write_text(json.dumps(manifest))
    rig.machine.cuda([rig.card], module_error=222)

    (fallback,) = rig.fold().finished().opened["fallbacks"]

    assert "(222)" in fallback["reason"] and remedy in fallback["remedy"]


@pytest.mark.parametrize("argument", ["uuid", "pci"])
@pytest.mark.parametrize(("api", "platform"), [("cuda", "CUDA"), ("opencl", "OpenCL")])
def test_identity_beats_a_wrong_index(rig, api, platform, argument):
    cards = [nvidia(bus=1), nvidia(bus=2), nvidia(bus=2, domain=1)]
    getattr(rig.machine, api)(cards)
    run = rig.launch("-self-test", apis=[api], identity=[f"-gpu-{argument}", getattr(cards[2], argument)])
    assert run.finished().opened["pci"] == cards[2].pci
    assert f"{platform}: DeviceIndex=2" in run.stderr


def test_an_absent_card_is_not_replaced_by_another_or_by_the_cpu(rig):
    rig.card = nvidia(bus=9)
    run = rig.fold().expect("host-fault", 126)
    assert rig.card.uuid in run.verdict["reason"]
    assert not run.has_result


def test_a_unit_started_on_opencl_for_want_of_a_driver_goes_on_with_cuda(rig):
    rig.unit(steps=2000)
    rig.machine.cuda([rig.card], module_error=218)
    rig.faults("OpenCL", step_ms=5)
    first = rig.fold()
    first.until(checkpoint_step=40)
    first.stop().expect("interrupted", 102)
    (fallback,) = first.opened["fallbacks"]
    assert first.opened["platform"] == "OpenCL"
    assert "CUDA_ERROR_INVALID_PTX (218)" in fallback["reason"]
    assert fallback["remedy"] == "Upgrade to NVIDIA driver 580 or newer"
    assert fallback["remedy"] in first.log

    rig.machine.cuda([rig.card])
    second = rig.fold().finished()
    assert (second.opened["platform"], second.first_step) == ("CUDA", first.saved_step)
    assert "portable checkpoint made on OpenCL" in second.log
    rig.assert_whole_trajectory(2000)


@pytest.mark.parametrize(
    ("card", "driver", "words"),
    [({"compute": "6.1"}, "13.0", "card is too old"), ({}, "12.4", "driver is too old")],
)
def test_a_card_or_driver_outside_the_cores_range_falls_back(rig, card, driver, words):
    rig.machine.cuda([dataclasses.replace(rig.card, **card)], version=driver)
    opened = rig.fold().finished().opened
    assert opened["platform"] == "OpenCL"
    assert words in opened["fallbacks"][0]["reason"]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"launch_error": 701}, "too many resources requested"),
        ({"wrong_forces_from": 0}, "Force RMSE error"),
        ({"wrong_forces_from": 5}, "Force RMSE error"),
        ({"nan_at": 3}, "NaN"),
    ],
)
def test_trouble_in_the_first_steps_falls_back_and_leaves_no_trace(rig, tmp_path, fault, words):
    rig.unit(seed=5)
    rig.faults("CUDA", **fault)
    run = rig.fold().finished()
    assert (run.opened["platform"], run.first_step) == ("OpenCL", 0)
    assert words in run.opened["fallbacks"][0]["reason"]

    plain = Core(tmp_path / "plain", "-inputs", rig.inputs, "-platform", "Reference").finished()
    assert run.result.files["positions.xtc"] == plain.result.files["positions.xtc"]


@pytest.mark.parametrize("task", ["fold", "self-test"])
@pytest.mark.parametrize(
    ("fault", "outcome", "code"),
    [
        ({"module_error": 218}, "host-fault", 126),
        ({"wrong_forces_from": 0}, "device-fault", 122),
        ({"nan_at": 3}, "device-fault", 122),
    ],
)
def test_when_every_platform_fails_the_unit_is_not_blamed(rig, task, fault, outcome, code):
    rig.faults("CUDA", "OpenCL", **fault)
    run = (rig.fold() if task == "fold" else rig.launch("-self-test")).expect(outcome, code)
    assert "CUDA: " in run.verdict["reason"] and "OpenCL: " in run.verdict["reason"]
    assert run.verdict["remedy"]
    assert not run.has_result


def test_an_error_that_the_cpu_shares_is_the_units(rig):
    system, integrator, state = systems.KINDS["langevin"]()
    force = openmm.CustomExternalForce("x * unheard_of")
    force.addParticle(0)
    system.addForce(force)
    systems.write_unit(rig.inputs, system, integrator, state, STEPS)
    run = rig.fold().expect("bad-unit", 114)
    assert "unheard_of" in run.result.summary["reason"]


@pytest.mark.skipif(Path("/opt/rocm").exists(), reason="this machine has the libraries")
def test_a_plugin_that_cannot_load_names_the_library(rig):
    rig.home, rig.card = CORE, amd()
    rig.machine.hip([rig.card])
    verdict = rig.fold(apis=["hip"]).expect("host-fault", 126).verdict
    assert "libOpenMMHIP.so: libhiprtc.so.6: cannot open shared object file" in verdict["reason"]
    assert verdict["remedy"] == "Install the ROCm release that has libhiprtc.so.6"


def test_the_slim_core_finds_a_toolkit_that_is_not_on_the_loaders_path(rig):
    # The real plugin loads, and gets as far as asking the driver for a context.
    rig.machine.cuda([rig.card], context_error=2)
    environment = rig.machine.environment(CUDA_HOME=sys.prefix)
    run = Core(rig.out, "-self-test", "-platform", "CUDA", env=environment).expect("host-fault", 126)
    assert "The requested CUDA device could not be loaded" in run.verdict["reason"]


def test_a_driver_that_cannot_load_is_named_with_the_loaders_error(rig):
    rig.card = amd()
    for registered in rig.machine.vendors.iterdir():
        registered.unlink()
    rig.machine.opencl([rig.card], build="opencl_missing_dependency")
    run = rig.fold(apis=["opencl"]).expect("host-fault", 126)
    assert "libamdocl64.so" in run.verdict["reason"]
    assert "absent_dependency.so" in run.verdict["reason"]


def test_the_bundled_libstdcxx_does_not_hide_a_driver_that_needs_the_hosts_newer_one(rig):
    rig.card = amd()
    rig.machine.opencl([rig.card], build="opencl_new_libstdcxx")
    rig.launch("-self-test", apis=["opencl"]).expect("host-fault", 126)
    rig.machine.newer_libstdcxx(CORE / "runtime/libstdc++.so.6/libstdc++.so.6")
    assert rig.launch("-self-test", apis=["opencl"]).finished().opened["pci"] == rig.card.pci


def test_one_nan_costs_only_the_steps_since_a_checkpoint(rig):
    rig.faults("CUDA", nan_once_at=130, step_ms=2)
    first = rig.fold().expect("restart", 98)
    assert "An exception occurred at step" in first.log
    assert not first.has_result
    second = rig.fold().finished()
    assert second.first_step == first.saved_step <= 120
    assert "native checkpoint" not in second.log
    rig.assert_whole_trajectory()


@pytest.mark.parametrize("fault", [{"nan_at": 135}, {"wrong_forces_from": 135}])
def test_a_lasting_fault_spends_the_retries_and_keeps_the_checkpoints(rig, fault):
    # With no checkpoint before the fault, no launch can make progress that would refill the budget.
    rig.unit(maxRetriesFromLastCheckpoint=1, checkpointFreq=150)
    rig.faults("CUDA", **fault)
    rig.fold().expect("restart", 98)
    result = rig.fold().expect("unstable", 114).result
    assert result.summary["status"] == "failed"
    assert set(result.files) == {"result.json", "logfile_01.txt", "science.log"}

    assert not rig.fold().expect("restart", 98).has_result
    rig.faults("CUDA")
    rig.fold().finished()
    rig.assert_whole_trajectory()


def test_getting_past_a_bad_state_refills_the_retries(rig):
    rig.unit(steps=400, maxRetriesFromLastCheckpoint=1)
    for step in (30, 230):
        rig.faults("CUDA", nan_at=step, step_ms=5)
        rig.fold().expect("restart", 98)


def test_the_final_state_is_tested_even_if_checkpoints_are_not(rig):
    rig.unit(disableCheckpointStateTests=1)
    rig.faults("CUDA", wrong_forces_from=60, step_ms=2)
    run = rig.fold().expect("restart", 98)
    assert f"An exception occurred at step {STEPS}: Force RMSE" in run.log
    assert not run.has_result


def test_a_bad_state_saved_at_a_stop_is_not_trusted(rig):
    rig.unit(steps=3000, checkpointFreq=0)
    rig.faults("CUDA", step_ms=5, wrong_forces_from=12)
    first = rig.fold()
    first.until(step=12)
    first_log = first.stop().log
    rig.faults("CUDA")
    second = rig.fold().finished()
    # A stop does not wait for the state's test, so whichever launch finishes that test reports the failure.
    seen = (first.code, "Force RMSE error" in first_log, "Force RMSE error" in second.log)
    assert seen in ((102, False, True), (98, True, False)), first_log + second.log
    assert second.first_step == 0
    rig.assert_whole_trajectory(3000)


@pytest.mark.parametrize(
    ("option", "words"), [("forceTolerance", "Force RMSE"), ("energyTolerance", "energy error")]
)
def test_a_tolerance_that_the_cpu_cannot_meet_either_is_the_units_fault(rig, option, words):
    systems.water_box(rig.inputs, 20, **{option: 1e-12})
    rig.faults("CUDA", "OpenCL", wrong_forces_from=0)
    assert words in rig.fold().expect("bad-unit", 114).verdict["reason"]


def test_a_loose_force_tolerance_is_obeyed(rig):
    rig.unit(steps=20, forceTolerance=1000)
    rig.faults("CUDA", wrong_forces_from=0)
    assert rig.fold().finished().opened["platform"] == "CUDA"


def test_a_local_run_takes_a_gpu_if_there_is_one_and_else_says_so(rig):
    assert rig.fold(apis=[], identity=[]).finished().opened["platform"] == "CUDA"
    rig.out = rig.out.with_name("other")
    rig.faults("CUDA", "OpenCL", module_error=218)
    run = rig.fold(apis=[], identity=[]).finished()
    assert run.opened["platform"] == "CPU"
    assert [fallback["platform"] for fallback in run.opened["fallbacks"]] == ["CUDA", "HIP", "OpenCL"]
    assert "No GPU can be used" in run.log


def test_np_means_the_cpu_even_beside_a_gpu(rig):
    run = rig.launch("-self-test", "-np", 1, apis=[], identity=[]).finished()
    assert (run.opened["platform"], run.opened["fallbacks"]) == ("CPU", [])


def test_a_unit_never_leaves_the_platforms_that_its_project_allows(rig, tmp_path):
    authority = Authority()
    (rig.home / "root.pem").write_bytes(authority.root)
    authority.write_unit(rig.out, rig.inputs, platforms=["CUDA"])

    set_faults(rig.machine, "CUDA", module_error=218)
    for device in ({}, {"apis": ["opencl"]}, {"apis": [], "identity": ["-np", 1]}):
        run = rig.launch(**device)
        assert "the project allows only CUDA" in run.expect("host-fault", 126).verdict["reason"]
        assert not run.has_result
    set_faults(rig.machine, "CUDA")
    assert rig.launch().finished().opened["platform"] == "CUDA"

    rig.out = authority.write_unit(tmp_path / "other", rig.inputs, platforms=["HIP", "OpenCL"])
    assert rig.launch().finished().opened["platform"] == "OpenCL"


@pytest.mark.parametrize(
    ("arguments", "way"), [([], ("Reference", "double")), (["-allow-mixed"], ("CPU", "mixed"))]
)
def test_a_cpu_slot_gives_a_unit_the_double_precision_that_it_asks_for(tmp_path, arguments, way):
    inputs = systems.droplet(tmp_path / "inputs", 5, precision="double")
    summary = Core(tmp_path / "out", "-inputs", inputs, "-np", 1, *arguments).finished().result.summary
    assert (summary["platform"], summary["precision"]) == way

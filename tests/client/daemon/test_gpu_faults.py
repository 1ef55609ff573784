"""Failures that volunteers have reported, with the real programs on stand-in cards and drivers."""

import functools
import json
import re

import pytest
from support import core, systems
from support.daemon import session_folder
from support.drivers import Machine, amd, intel, nvidia
from support.projects import assert_whole
from support.script_core import script_core
from support.server import Server
from support.v8_server import MockServer
from support.waiting import wait_until

STEPS = 1000
DROPLET_ATOMS = 24


@functools.cache
def stand_in_tar():
    return core.pack(core.stand_in_core(session_folder() / "stand-in"))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "machine")


@pytest.fixture
def lab(tmp_path, stack):
    return stack.enter_context(Server(tmp_path / "server", stand_in_tar())).start()


@pytest.fixture
def daemon(lab, machine, make_daemon):
    return make_daemon(lab, machine=machine, probe_interval=1, max_units=1, exit_when_done=True)


def add_droplet(lab, clones=1, id=1):
    inputs = systems.write_unit(
        lab.folder / f"in{id}", *systems.KINDS["langevin"](), STEPS, checkpointFreq=-5
    )
    lab.add_project(inputs, id=id, clones=clones)


def install(machine, *cards, **cuda):
    for card in cards:
        machine.add(card)
    machine.cuda(cards, **cuda)
    machine.opencl(cards)


def platforms(daemon):
    return re.findall(r":0x50:  Using (\w+)", daemon.log())


def test_an_old_driver_falls_back_and_after_the_upgrade_cuda_resumes_from_the_same_step(lab, machine, daemon):
    install(machine, nvidia(), version="12.4", module_error=218)
    core.set_faults(machine, "OpenCL", step_ms=15)
    add_droplet(lab)
    reached = daemon.start().wait_for_step(0.18 * STEPS)["step"]
    status = daemon.ctl("status").stdout
    assert "Platform  OpenCL" in status and "Upgrade to NVIDIA driver 580 or newer" in status

    machine.cuda([nvidia()], version="13.0")

    assert daemon.wait() == 0
    stopped_at = int(re.search(r"Checkpoint saved at step (\d+)", daemon.log())[1])
    assert platforms(daemon) == ["OpenCL", "CUDA"]
    assert daemon.first_steps() == [0, stopped_at] and stopped_at >= reached
    assert_whole(lab, STEPS)


def test_two_nvidia_cards_and_an_intel_one_each_fold_on_their_own_card(lab, machine, daemon):
    cards = [machine.add(card) for card in (nvidia(bus=1), nvidia(bus=2), intel(bus=4))]
    machine.cuda(cards[:2], reshuffle=True)
    machine.opencl(cards[:2], reshuffle=True)
    machine.opencl(cards[2:])
    add_droplet(lab, clones=3)

    daemon.fold(3)

    opened = re.findall(r"FS(\d\d):0x50:  Device: .* UUID (\S+),", daemon.log())
    assert sorted(opened) == [(f"{slot:02}", card.uuid) for slot, card in enumerate(cards)]
    assert sorted(platforms(daemon)) == ["CUDA", "CUDA", "OpenCL"]
    assert_whole(lab, STEPS, clones=3)


def test_a_core_that_opens_another_card_is_stopped_before_any_unit_is_claimed(
    tmp_path, machine, stack, make_daemon
):
    install(machine, nvidia(bus=1))
    answer = json.dumps({"type": "opened", "platform": "CUDA", "uuid": nvidia(bus=2).uuid})
    manifest = {"core.json": (core.CORE / "core.json").read_bytes()}
    mock = stack.enter_context(
        MockServer(tmp_path, script_core(f"echo '{answer}' >&3; sleep 600", files=manifest))
    )

    slot = make_daemon(mock, machine=machine).start().wait_for_reason("instead of this slot's GPU")

    assert nvidia(bus=2).uuid in slot["reason"] and "download" not in mock.steps


def test_a_driver_that_cannot_load_is_named_and_the_unit_is_kept_until_it_can(lab, machine, daemon):
    card = machine.add(amd())
    machine.opencl([card])
    core.set_faults(machine, "OpenCL", step_ms=15)
    add_droplet(lab, clones=2)
    reached = daemon.start(max_units=2, next_unit_percentage=100).wait_for_step(50)["step"]

    machine.opencl([card], build="opencl_missing_dependency")
    slot = daemon.wait_for_slot(lambda slot: slot["status"] == "DISABLED")

    assert "libamdocl64.so" in slot["reason"] and "absent_dependency.so" in slot["reason"]
    assert len(daemon.status()["slots"]) == 1
    assert lab.status() == {"waiting": 1, "running": 1, "done": 0, "failed": 0}
    core.set_faults(machine, "OpenCL")
    machine.opencl([card])
    assert daemon.wait() == 0
    assert daemon.first_steps()[1] >= reached
    assert_whole(lab, STEPS, clones=2)


def test_the_cores_own_libstdcxx_does_not_hide_a_driver_that_needs_a_newer_one(lab, machine, daemon):
    machine.opencl([machine.add(amd())], build="opencl_new_libstdcxx")
    machine.newer_libstdcxx(core.CORE / "runtime/libstdc++.so.6/libstdc++.so.6")
    add_droplet(lab)

    daemon.fold()

    assert platforms(daemon) == ["OpenCL"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [({"launch_error": 701}, "too many resources"), ({"wrong_forces_from": 0}, "error of")],
)
def test_a_platform_that_fails_only_on_the_real_unit_falls_back(lab, machine, daemon, fault, reason):
    install(machine, nvidia())
    core.set_faults(machine, "CUDA", only_atoms=DROPLET_ATOMS, **fault)
    add_droplet(lab)

    daemon.fold()

    assert re.search(f"WARNING:FS00:Folding on OpenCL instead of CUDA: .*{reason}", daemon.log())
    assert platforms(daemon) == ["OpenCL"]
    assert_whole(lab, STEPS)


def test_each_card_gets_a_core_that_fits_or_a_plain_reason(lab, machine, daemon):
    machine.cuda(
        [machine.add(nvidia(bus, compute=compute)) for bus, compute in enumerate(["3.0", "9.0", "99.0"], 1)]
    )
    add_droplet(lab, clones=3)

    daemon.start(max_units=0)

    assert "compute capability 3.0" in daemon.wait_for_reason("too old", slot=0)["reason"]
    assert "compute capability 99.0" in daemon.wait_for_reason("too new", slot=2)["reason"]
    wait_until(lambda: lab.status()["done"] == 3)
    assert set(re.findall(r"(FS\d\d):Received Unit", daemon.log())) == {"FS01"}


def test_a_broken_card_claims_nothing_and_starts_unaided_once_it_is_mended(lab, machine, daemon):
    install(machine, nvidia())
    for platform in ("CUDA", "OpenCL"):
        core.set_faults(machine, platform, wrong_forces_from=0)
    add_droplet(lab)

    assert daemon.start().wait_for_reason("the self-test failed")["status"] == "FAILED"
    assert lab.status()["running"] == 0
    core.set_faults(machine, "CUDA")

    assert daemon.wait() == 0
    assert_whole(lab, STEPS)


def test_a_card_that_goes_bad_in_mid_unit_is_blamed_and_the_unit_is_not(lab, machine, daemon):
    install(machine, nvidia())
    core.set_faults(machine, "CUDA", step_ms=5, nan_at=300)
    add_droplet(lab)
    daemon.start().wait_for_step()

    for platform in ("CUDA", "OpenCL"):
        core.set_faults(machine, platform, wrong_forces_from=0)
    daemon.wait_for_reason("the self-test failed")
    core.set_faults(machine, "CUDA")

    assert daemon.wait() == 0
    assert "FAULTY" not in daemon.log() and daemon.first_steps()[-1] > 0
    assert_whole(lab, STEPS)


def test_a_unit_moves_to_another_card_when_its_own_is_removed(lab, machine, daemon):
    cards = [nvidia(bus=1), nvidia(bus=2)]
    install(machine, *cards)
    core.set_faults(machine, "CUDA", step_ms=15)
    add_droplet(lab)
    unit = daemon.start().wait_for_step()

    core.set_faults(machine, "CUDA")
    machine.remove(cards.pop(unit["slot"]))
    machine.cuda(cards)
    machine.opencl(cards)

    assert daemon.wait() == 0
    assert re.findall(r"Device: .* UUID (\S+),", daemon.log())[-1] == cards[0].uuid
    assert daemon.first_steps()[-1] >= unit["step"]
    assert_whole(lab, STEPS)


def test_a_card_that_is_not_ready_at_boot_is_found_later_and_named_by_the_servers_list(lab, machine, daemon):
    machine.cuda([machine.add(nvidia())], marker=machine.lib / "ready")
    (lab.folder / "GPUs.txt").write_text("0x10de:0x1eb8:2:7:TU104GL [Tesla T4]\n")
    add_droplet(lab)
    slot = daemon.start().wait_for_slot(lambda slot: "Tesla T4" in slot["description"])
    assert slot["status"] == "DISABLED" and "does not list this card" in slot["reason"]

    (machine.lib / "ready").touch()

    assert daemon.wait() == 0
    assert platforms(daemon) == ["CUDA"]


def test_a_card_can_be_left_out_and_a_project_excluded(lab, machine, daemon):
    install(machine, nvidia(bus=1), nvidia(bus=2))
    add_droplet(lab, id=1)
    add_droplet(lab, id=2)

    daemon.fold(exclude_gpus=f"GPU-{nvidia(bus=1).uuid}", exclude_projects=1)

    assert re.findall(r"Device: .* UUID (\S+),", daemon.log()) == [nvidia(bus=2).uuid]
    assert (lab.status(1)["waiting"], lab.status(2)["done"]) == (1, 1)


def test_the_next_core_is_ready_before_the_last_one_ends(lab, machine, daemon):
    install(machine, nvidia())
    core.set_faults(machine, "CUDA", step_ms=8)
    add_droplet(lab, clones=2)

    daemon.fold(2, verbosity=4)

    phases = re.findall(r"(WU\d\d):FS00:The core is (held|stepping|finishing)", daemon.log())
    first, second = "WU00", "WU01"
    assert phases == [
        (first, "stepping"),
        (second, "held"),
        (first, "finishing"),
        (second, "stepping"),
        (second, "finishing"),
    ]
    assert_whole(lab, STEPS, clones=2)

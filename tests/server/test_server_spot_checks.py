"""Another host computes a result's energies again, with the real core."""

import json

import pytest
from support import made_up, systems, v8
from support.daemon import slim_tar
from support.scripted import Scripted
from support.server import BACKENDS, Server
from support.volunteer import Volunteer, with_potential, with_scaled_potentials, with_state
from support.waiting import wait_until

ENERGIES = {"energyFreq": 10, "energyStates": "lambda = 0, 0.5, 1"}


@pytest.fixture
def springs(tmp_path):
    return systems.write_unit(tmp_path / "in", *systems.springs(), 20, **ENERGIES)


def hosts(server, tmp_path, *names):
    return [Volunteer(server, tmp_path / name, name) for name in names]


def had_a_check(volunteer):
    return b'numSteps v="1"' in made_up.unit_files(volunteer.payload)["core.xml"]


def record(server, name, *members):
    return tuple(server.hosts()[name][member] for member in members)


def test_an_honest_result_of_any_kind_passes_and_the_check_does_not_hold_the_answer(lab, tmp_path):
    for kind, make in systems.KINDS.items():
        systems.write_unit(tmp_path / "in" / kind, *make(), 10)
    lab.add_project(tmp_path / "in", spot_checks=100, temperature=300)
    maker, checker = hosts(lab, tmp_path, "maker", "checker")

    for _ in systems.KINDS:
        maker.finish()
        checker.finish()
        assert had_a_check(checker)
        assert "Energ" not in made_up.plain(made_up.unit_files(checker.payload)["state.xml.gz"])

    assert record(lab, "maker", "checks_passed", "disputed") == (len(systems.KINDS), 0)
    assert record(lab, "checker", "results", "credit") == (0, 0)


def test_a_lab_with_one_host_goes_on_and_keeps_few_checks_for_a_second(lab, tmp_path, springs):
    lab.add_project(springs, gens=5)
    only, second = hosts(lab, tmp_path, "only", "second")

    only.finish(5)

    assert lab.status()["done"] == 5
    second.finish(3)
    assert record(lab, "only", "checks_passed") == (3,)
    with pytest.raises(v8.Refused, match="no work"):
        second.take()


@pytest.mark.parametrize(
    ("percent", "passed", "least", "most"),
    [(5, 0, 40, 40), (5, 1, 5, 35), (1, 999, 0, 6), (100, 999, 40, 40), (0, 0, 0, 0)],
)
def test_new_hosts_are_checked_more_than_established_ones(lab, inputs, percent, passed, least, most):
    """The bounds are missed less than once in a million."""
    lab.add_project(inputs, clones=40, spot_checks=percent)
    client = Scripted(lab)
    client.dump(client.download()[0])
    lab.sql(f"UPDATE hosts SET checks_passed = {passed}")

    for _ in range(40):
        client.finish()
        # As if each had been answered, so that the next may be queued.
        lab.sql("UPDATE checks SET doubter = x'01'")

    assert least <= lab.hosts()["client"]["disputed"] <= most


JUNK = {
    "energy": (lambda result: with_potential(result, -500), "has a potential energy of"),
    "no energy": (
        lambda result: with_state(result, lambda text: text.replace("Energies", "None")),
        "and not nan",
    ),
    "table": (with_scaled_potentials, "above state 0 at its last step"),
}


@pytest.mark.parametrize(("backend", "kind"), [*zip(BACKENDS, JUNK, strict=False), ("embedded", "table")])
def test_two_checks_that_agree_take_a_wrong_result_back(tmp_path, stack, springs, backend, kind):
    server = stack.enter_context(Server(tmp_path / "site", slim_tar(), backend=backend)).start()
    server.add_project(springs, gens=2)
    junk, first, second = hosts(server, tmp_path, "junk", "first", "second")
    junk.finish(change=JUNK[kind][0])

    first.finish(2)
    assert record(server, "junk", "disputed", "results") == (1, 1) and server.status()["done"] == 2
    assert "Results that a spot check disputes: 1" in server.run("status").stdout
    second.finish()

    assert server.status() == {"waiting": 1, "running": 0, "done": 0, "failed": 0}
    assert record(server, "junk", "disputed", "results", "credit") == (0, 0, 0)
    assert JUNK[kind][1] in server.run("failures", "--project", 1).stdout


def test_a_checker_that_lies_or_fails_cannot_take_a_result_back(lab, tmp_path, springs):
    lab.add_project(springs)
    maker, dumper, broken, liar, other_liar, honest = hosts(lab, tmp_path, *"abcdef")
    maker.finish()

    dumper.take()
    dumper.client.dump(dumper.message)
    broken.take()
    broken.client.upload(broken.message, made_up.result(broken.payload, "failed", step=0), "failed")
    liar.finish(change=lambda result: with_potential(result, 900))
    other_liar.finish(change=lambda result: with_potential(result, -900))
    honest.finish()

    assert lab.status()["done"] == 1 and record(lab, "a", "checks_passed", "disputed") == (1, 0)
    assert [record(lab, name, "dumps", "failures") for name in "bcef"] == [(1, 0), (1, 0), (0, 1), (0, 0)]


def test_a_late_answer_to_a_settled_check_needs_no_pruned_state(lab, tmp_path, springs):
    lab.add_project(springs, gens=3)
    maker, slow, quick = hosts(lab, tmp_path, "maker", "slow", "quick")
    maker.finish()
    answer = slow.fold()
    lab.run("release", lab.hosts()["slow"]["id"])
    quick.finish()
    assert had_a_check(slow) and had_a_check(quick)
    lab.run("edit-project", "--project", 1, "--spot-checks", 0)
    maker.finish(2)
    assert "1 final states" in lab.run("prune", "--project", 1, "--yes").stdout

    assert slow.client.upload(slow.message, answer)["verdict"] == "duplicate"


def test_a_state_that_no_core_will_start_from_is_made_again(lab, tmp_path):
    system, integrator, state = systems.springs()
    lab.add_project(systems.write_unit(tmp_path / "in", system, integrator, state, 20, xtcFreq=0), gens=2)
    junk, first, second = hosts(lab, tmp_path, "junk", "first", "second")

    def far_away(text):
        return text.replace('<Position x="', '<Position x="90" was="', 1)

    junk.finish(change=lambda result: with_state(result, far_away))
    for host in (first, second):
        host.take()
        assert had_a_check(host) and host.launch().wait() == 114
        host.upload("failed")

    assert lab.status()["done"] == 0 and "fails the state tests" in lab.run("status").stdout
    lab.run("edit-project", "--project", 1, "--spot-checks", 0)
    junk.finish(change=lambda result: with_state(result, far_away))
    for host in (first, second):
        host.take()
        assert not had_a_check(host) and host.launch().wait() == 114
        host.upload("failed")
    assert lab.status()["done"] == 0 and "failed at once from its last state" in lab.run("status").stdout
    first.finish(2)
    assert lab.status() == {"waiting": 0, "running": 0, "done": 2, "failed": 0}


def test_a_check_does_not_use_up_max_units(lab, tmp_path, make_daemon):
    lab.add_project(systems.water_box(tmp_path / "in", 10), gens=2)
    Volunteer(lab, tmp_path / "maker", "maker").finish()

    make_daemon(lab, user="Ada").fold()

    assert record(lab, "maker", "checks_passed") == (1,) and lab.status()["done"] == 2


def test_a_daemon_does_a_check_and_does_not_count_it_as_a_unit(lab, tmp_path, make_daemon):
    lab.add_project(systems.water_box(tmp_path / "in", 10))
    Volunteer(lab, tmp_path / "maker", "maker").finish()

    daemon = make_daemon(lab, user="Ada").start()
    daemon.wait_for_log("Cleaning up")

    (check,) = wait_until(lambda: json.loads(daemon.ctl("history", "--json").stdout)["units"])
    assert (check["outcome"], check["credit"], check["ns_per_day"]) == ("checked", 0, 0)
    assert check["title"].startswith("A spot check") and daemon.status()["totals"]["units"] == 0
    assert record(lab, "maker", "checks_passed") == (1,) and record(lab, "Ada", "failures", "dumps") == (0, 0)

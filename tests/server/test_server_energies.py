"""Units that record energies: who gets them, what is refused, and the exported table."""

import json

import openmm
import pandas
import pytest
from support import made_up, systems, v8
from support.core import CORE, xtc_frames
from support.scripted import Scripted
from support.server import Server
from support.v8_server import core_archive
from support.volunteer import Volunteer, with_files

ENERGIES = {"energyFreq": 10, "xtcFreq": 10, "energyStates": "lambda = 0, 0.5, 1"}


def write_core(folder, version, features):
    manifest = json.loads((CORE / "core.json").read_text()) | {"version": version, "features": features}
    files = {"FahCore_50": b"#!/bin/sh\n", "core.json": json.dumps(manifest).encode()}
    (folder / f"{version}.tar").write_bytes(core_archive(files, name=f"core-{version}", compression=""))
    return folder / f"{version}.tar"


def test_the_exported_table_has_a_row_for_each_frame_across_a_hand_back(lab, tmp_path):
    lab.add_project(systems.write_unit(tmp_path / "in", *systems.springs(), 2000, **ENERGIES), gens=2)
    volunteer = Volunteer(lab, tmp_path / "work")
    volunteer.finish()
    lab.export(tmp_path / "out")
    volunteer.take()
    volunteer.fold_a_little()
    volunteer.upload("returned")
    volunteer.finish()
    assert "resume/energies.csv" in made_up.unit_files(volunteer.payload)

    lab.export(tmp_path / "out")

    table = pandas.read_csv(tmp_path / "out/run0/clone0/energies.csv")
    positions, times, steps = xtc_frames(tmp_path / "out/run0/clone0.xtc")
    assert list(table["step"]) == steps == list(range(10, 4001, 10))
    assert list(table["time"]) == pytest.approx(times)
    assert list(table["potential"]) == pytest.approx(1250 * (positions**2).sum(axis=(1, 2)), abs=1)


def test_a_result_without_the_table_that_is_due_is_rejected(lab, tmp_path):
    lab.add_project(systems.write_unit(tmp_path / "in", *systems.springs(), 30, **ENERGIES), max_failures=9)
    volunteer = Volunteer(lab, tmp_path / "work")
    result = volunteer.fold()

    for change, cause in [
        (lambda table: None, "the result has no energies.csv"),
        (lambda table: table[: table.rindex(b"\n30,") + 1], "has 2 rows instead of 3"),
        (lambda table: table.replace(b"lambda=0.5", b"lambda=0.4"), "garbled header"),
        (lambda table: table.replace(b"parameter(", b"=cmd("), "garbled header"),
        (lambda table: table.replace(b",8,", b",=1+1,", 1), "row 1 of energies.csv is not 14 numbers"),
    ]:
        receipt = volunteer.client.upload(volunteer.message, with_files(result, {"energies.csv": change}))
        assert receipt["verdict"] == "rejected" and cause in receipt["reason"]
    volunteer.upload("ok")


def test_a_table_with_its_columns_in_another_order_is_not_joined_on(lab, tmp_path):
    lab.add_project(systems.write_unit(tmp_path / "in", *systems.springs(), 30, **ENERGIES), gens=2)
    volunteer = Volunteer(lab, tmp_path / "work")
    swapped = {"energies.csv": lambda table: table.replace(b"dU/d(lambda),du/d", b"du/d(lambda),dU/d")}
    volunteer.finish()
    volunteer.finish(change=lambda result: with_files(result, swapped))

    said = lab.refusal("export", "--project=1", "--out", tmp_path / "out")

    assert "energies.csv has other columns than the generations before it" in said
    assert list(pandas.read_csv(tmp_path / "out/run0/clone0/energies.csv")["step"]) == [10, 20, 30]


def test_only_a_core_that_has_energies_gets_such_a_unit(tmp_path, stack, inputs):
    server = stack.enter_context(Server(tmp_path / "site")).start()
    server.publish(write_core(tmp_path, "9.0", []))
    server.add_project(inputs)
    client = Scripted(server)
    early = client.assign()
    needy = systems.write_unit(tmp_path / "needy", *systems.springs(), 30, **ENERGIES)

    assert (
        "Warning: energyFreq needs a core"
        in server.run("add-runs", needy, "--project=1", "--no-trial").stdout
    )

    assert "project 1 needs a core that has energies. Ask the lab to publish" in client.refusal()
    with pytest.raises(v8.Refused, match="now needs a core that has energies"):
        client.download(early)
    server.publish(write_core(tmp_path, "1.0", ["energies"]))
    assert "core-1.0" in client.assign()["assignment"]["data"]["core"]["url"]


def test_a_table_that_cannot_be_made_or_would_mislead_is_told_when_it_is_added(tmp_path, core, stack):
    server = stack.enter_context(Server(tmp_path / "site", core))
    system, langevin, state = systems.springs()

    def add(integrator=langevin, **options):
        inputs = systems.write_unit(tmp_path / "in", system, integrator, state, 30, **(ENERGIES | options))
        return server.run("add-project", inputs, "--id=1", "--no-trial", check=False)

    for options, cause in [
        (
            {"energyStates": "lamda = 0, 1"},
            "names 'lamda', which is no force's global parameter. The system has lambda",
        ),
        ({"energyStates": "lambda = 0, 0,5, 1"}, "energyStates must be parameters and their values"),
        ({"energyStates": "lambda = 0,0,5,1"}, "states that all differ"),
        ({"energyStates": "0, 0.5, 1"}, "energyStates must be parameters and their values"),
        ({"energyStates": "lambda = 0, nan"}, "energyStates must be parameters and their values"),
        ({"energyStates": "lambda = 0, 1; other = 1"}, "with as many values as the others"),
        ({"energyStates": "lambda = " + " ".join(map(str, range(1001)))}, "up to 1000 states"),
        ({"energyFreq": None}, "energyStates does nothing without energyFreq"),
        ({"energyFreq": 7}, "energyFreq (7 steps) does not divide numSteps"),
        ({"globalVarFilename": "energies.csv"}, "another name than that of the table of energies"),
        ({"integrator": openmm.VerletIntegrator(0.002)}, "Add <energyTemperature"),
    ]:
        assert cause in add(**options).stderr

    twice = openmm.CustomBondForce("lambda * r")
    twice.addGlobalParameter("lambda", 0.5)
    for _ in range(2):
        twice.addEnergyParameterDerivative("lambda")
    index = system.addForce(twice)
    assert "CustomBondForce asks twice for the derivative by 'lambda'" in add().stderr
    system.removeForce(index)

    silent = openmm.CustomExternalForce("lambda * x^2")
    silent.addGlobalParameter("lambda", 0.5)
    silent.addGlobalParameter("other", 0)
    system.addForce(silent)
    said = add(energyStates="\n  lambda = 0, +1e0;\n other = 0, 1").stdout
    assert "no force asks for dU/d(other), so thermodynamic integration cannot" in said
    assert "dU/d(lambda) lacks the share of CustomExternalForce" in said
    assert "begins at none of the energyStates" in said


@pytest.mark.parametrize(("barostat_kelvin", "differs"), [(300.15, False), (350, True)])
def test_a_barostat_at_another_temperature_than_the_thermostat_is_told(
    tmp_path, core, stack, barostat_kelvin, differs
):
    server = stack.enter_context(Server(tmp_path / "site", core))
    system, state = systems.water_box_parts()
    restraint = openmm.CustomExternalForce("lambda * x^2")
    restraint.addGlobalParameter("lambda", 0.5)
    system.addForce(restraint)
    system.addForce(openmm.MonteCarloBarostat(1, barostat_kelvin))
    conflict = "the thermostat is at 300.0 K while MonteCarloTemperature is 350.0 K"

    def add(id, **options):
        inputs = systems.write_unit(tmp_path / f"in{id}", system, systems.langevin(), state, 30, **options)
        return server.run("add-project", inputs, f"--id={id}", "--no-trial", check=False)

    plain, with_states = add(1), add(2, **ENERGIES)

    assert plain.returncode == 0 and (conflict in plain.stdout) == differs
    assert (with_states.returncode, conflict in with_states.stderr) == (differs, differs)
    assert add(3, energyTemperature=300, **ENERGIES).returncode == 0

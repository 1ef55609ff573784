"""How the host checks a device's forces and energies."""

import re

import openmm
import pytest
from bench import inputs
from support import core, systems
from support.core import Core, set_faults
from support.fast_path import Case
from support.fast_rig import FAST


def test_the_state_test_sees_a_force_that_is_only_turned(rig):
    set_faults(rig.machine, FAST, reversed_forces_from=0)

    assert "Force RMSE error" in rig.fold().expect("restart", 98).log


@pytest.mark.parametrize("name", ["villin-charmm", "villin-four-site"])
def test_the_host_tests_a_state_with_the_devices_own_grid(real, name):
    inputs.write_core_xml(inputs.unpack(name, real.inputs), 1)

    log = real.fold().finished().result.text("science.log")

    errors = re.search(
        r"Against the host: force RMSE (\S+) kJ/mol/nm, energy error (\S+) kJ/mol, on CPU", log
    )
    # On another grid the forces would differ by about 0.5.
    assert float(errors[1]) < 0.05 and float(errors[2]) < 0.5


@pytest.mark.parametrize("switched", [False, True])
def test_the_host_adds_a_tables_long_range_correction_as_reference_does(real, switched):
    table = openmm.CustomNonbondedForce("(a(type1,type2)/r^6)^2 - b(type1,type2)/r^6")
    table.addPerParticleParameter("type")
    table.addTabulatedFunction("a", openmm.Discrete2DFunction(2, 2, [1e-4, 2e-5, 2e-5, 1e-6]))
    table.addTabulatedFunction("b", openmm.Discrete2DFunction(2, 2, [9e-4, 3e-5, 3e-5, 1e-6]))
    table.setNonbondedMethod(table.CutoffPeriodic)
    table.setCutoffDistance(0.55)
    table.setUseLongRangeCorrection(True)
    table.setUseSwitchingFunction(switched)
    table.setSwitchingDistance(0.4)
    for atom in range(387):
        table.addParticle([atom % 3 > 0])
        table.addExclusion(atom, atom + 1 if atom % 3 < 2 else atom - 2)
    real.water(1, None, table)

    log = real.fold("-disable-fast-path").finished().result.text("science.log")

    # The correction is about 50 kJ/mol.
    assert float(re.search(r"energy error (\S+) kJ/mol, on CPU", log)[1]) < 0.05


@pytest.mark.parametrize("platform", ["CPU", "OpenCL"])
@pytest.mark.parametrize("kind", ["LJPME", "uncharged"])
def test_a_platform_that_cannot_name_its_grid_folds_all_the_same(tmp_path, platform, kind):
    case = Case("water")
    if kind == "LJPME":
        case.nonbonded.setNonbondedMethod(case.nonbonded.LJPME)
    else:
        for atom in range(387):
            case.nonbonded.setParticleParameters(atom, 0, *case.nonbonded.getParticleParameters(atom)[1:])
    systems.write_unit(tmp_path / "inputs", case.system, case.integrator, case.state, 4)

    run = Core(
        tmp_path / "out", "-inputs", tmp_path / "inputs", "-platform", platform, env=core.POCL
    ).finished()

    assert run.result.summary["platform"] == platform
    assert re.search(r"Against the host: .*, on CPU", run.result.text("science.log"))

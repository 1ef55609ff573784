"""The fast path's forces and energies, against Reference's."""

import os
import subprocess
import sys

import numpy
import openmm
import pytest
from bench import inputs
from support import fast_path
from support.fast_path import HAS_CARD, Case, assert_agrees, fast_platform, forces, positions
from support.paths import SOURCE


@pytest.mark.parametrize("name", inputs.FEATURES)
def test_they_agree_on_a_new_list_and_at_the_end_of_its_life(name):
    case = Case(name)
    run = case.start(fast_platform())
    assert_agrees(case, run.state())

    run.step(int(run.figure("ListLife")))

    assert_agrees(case, run.state())
    assert case.constraint_error(run.state()) < 1e-10


def test_they_agree_in_single_precision():
    case = Case("restraints")

    state = case.start(fast_platform(), "single").step(5).state()

    assert_agrees(case, state)
    assert case.constraint_error(state) < 1e-6


def test_molecules_that_have_diffused_far_lose_no_precision():
    case = Case("water")
    run = case.start(fast_platform())
    before = forces(run.state())
    boxes = numpy.random.default_rng(1).integers(-3000, 3000, (len(before) // 3, 3)).repeat(3, axis=0)

    run.context.setPositions(positions(case.state) + boxes @ fast_path.box(case.state))

    assert forces(run.state()) == pytest.approx(before, abs=0.01)


def test_a_molecule_that_is_cut_by_the_box_has_the_forces_that_reference_gives_it():
    case = Case("vapour")
    run = case.start(fast_platform())
    places = positions(case.state)
    places[1] += fast_path.box(case.state)[0]

    run.context.setPositions(places)

    state = run.state()
    assert abs(forces(state)).max() > 1e6
    assert forces(state) == pytest.approx(forces(case.on_reference(state)), rel=1e-5, abs=0.02)


def test_a_clash_has_its_whole_force():
    case = Case("water")
    run = case.start(fast_platform())
    places = positions(case.state)
    places[3:6] += places[0] - places[3] + [0.08, 0.03, 0]

    run.context.setPositions(places)

    state = run.state()
    sizes = numpy.linalg.norm(forces(state), axis=1)
    assert sizes.max() > 1e8
    assert (case.force_errors(state, case.on_reference(state)) < 0.05 + 1e-5 * sizes).all()


def test_a_new_box_and_new_parameters_take_effect():
    case = Case("restraints")
    run = case.start(fast_platform()).step(2)

    run.context.setPeriodicBoxVectors(*(fast_path.box(case.state) * [1.02, 1.05, 1.1]))
    run.context.setParameter("pull", 7)

    assert_agrees(case, run.state())


def test_lennard_jones_is_found_in_any_expression_and_added_to_the_standard_one():
    case = Case("water")
    extra = openmm.CustomNonbondedForce("(a/r6)^2 - b/r6; r6=r^6; a=size1*size2; b=(size1+size2)/9")
    extra.addPerParticleParameter("size")
    extra.setNonbondedMethod(extra.CutoffPeriodic)
    extra.setCutoffDistance(case.nonbonded.getCutoffDistance())
    extra.setUseLongRangeCorrection(True)
    for atom in range(case.system.getNumParticles()):
        extra.addParticle([0.002 + 0.001 * (atom % 5)])
    for index in range(case.nonbonded.getNumExceptions()):
        extra.addExclusion(*case.nonbonded.getExceptionParameters(index)[:2])
    case.system.addForce(extra)

    assert_agrees(case, case.start(fast_platform()).state())


def test_a_terms_parameter_equals_the_global_or_constant_that_it_was_set_to():
    case = Case("water")
    external = openmm.CustomExternalForce("step(lambda-onset)*100*x^2")
    external.addGlobalParameter("lambda", 0.3)
    external.addPerParticleParameter("onset")
    external.addParticle(0, [0.3])
    centroid = openmm.CustomCentroidBondForce(2, "select(kind-0.1, 0, 100*distance(g1,g2)^2)")
    centroid.addPerBondParameter("kind")
    centroid.addBond([centroid.addGroup([3]), centroid.addGroup([30])], [0.1])
    for force in (external, centroid):
        case.system.addForce(force)

    assert_agrees(case, case.start(fast_platform()).state())


def test_a_computed_value_is_refused_even_if_it_hides_a_parameter():
    case = Case("water")
    extra = openmm.CustomNonbondedForce("-size1*size2/r^6")
    extra.addPerParticleParameter("size")
    extra.addComputedValue("size", "size/2")
    for _ in range(case.system.getNumParticles()):
        extra.addParticle([0.01])
    case.system.addForce(extra)

    with pytest.raises(openmm.OpenMMException, match="it lacks computed values"):
        case.start(fast_platform())


@pytest.mark.parametrize("grid", [(6, 7, 9), (64, 10, 98), (250, 250, 6), (11, 13, 314)], ids=str)
def test_any_grid_gives_the_sum_that_reference_gets_on_it(grid):
    """They have one stage and three, every radix, planes beyond shared memory, and lengths to round up."""
    case = Case("water")
    case.nonbonded.setPMEParameters(2, *grid)
    run = case.start(fast_platform())

    assert case.nonbonded.getPMEParameters()[1:] == ([12, 14, 315] if grid[0] == 11 else list(grid))
    assert_agrees(case, run.state())


@pytest.mark.skipif(HAS_CARD, reason="the card's own compiler has been at work")
@pytest.mark.parametrize(
    ("architecture", "name"), [(75, "restraints"), (86, "alchemical"), (120, "villin-charmm")]
)
def test_nvrtc_compiles_the_kernels_for_the_oldest_card_and_the_newest(tmp_path, architecture, name):
    script = f"""
import openmm
from support.fast_path import Case
openmm.Platform.loadPluginLibrary("{fast_path.COMPILED}")
case = Case("{name}")
platform = openmm.Platform.getPlatform("PleatCUDA")
openmm.Context(case.system, case.integrator, platform, {{"Precision": "mixed"}})
"""
    settings = {
        "EMULATED_ARCHITECTURE": architecture,
        "OPENMM_CACHE_DIR": tmp_path,
        "PYTHONPATH": SOURCE / "tests",
    }
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)

    images = [path.read_bytes() for path in tmp_path.glob("fast-*.cubin")]
    assert [f"-arch sm_{architecture} ".encode() in image for image in images] == [True] * 5

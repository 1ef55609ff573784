"""What free-energy units need of the fast path: offsets, interaction groups, derivatives and work."""

import numpy
import openmm
import pytest
from support import alchemy
from support.fast_path import (
    Case,
    assert_agrees,
    assert_same_motion,
    box,
    fast_platform,
    positions,
    potential,
    reference_platform,
)


def soft_core_of(case):
    return next(force for force in case.system.getForces() if isinstance(force, openmm.CustomNonbondedForce))


def both(case):
    return [case.start(platform) for platform in (fast_platform(), reference_platform())]


def variables(run):
    return [run.integrator.getGlobalVariable(i) for i in range(run.integrator.getNumGlobalVariables())]


def test_each_value_of_the_parameters_gives_references_forces_and_differences_of_energy():
    case = Case("alchemical", openmm.VerletIntegrator(0.002))
    soft_core_of(case).setUseLongRangeCorrection(True)
    run = case.start(fast_platform()).step(7)
    energies = []

    for change, charging in ((0, 0), (1, 1), (0.3, -2), (-0.5, 3)):
        run.context.setParameter("change", change)
        run.context.setParameter("charging", charging)
        assert_agrees(case, state := run.state())
        energies.append([potential(state), potential(case.on_reference(state))])

    fast, reference = numpy.diff(energies, axis=0).T
    assert fast == pytest.approx(reference, abs=0.003) and abs(reference).min() > 10


def test_an_atom_whose_epsilon_starts_at_nothing_gains_it_within_a_lists_life():
    case = Case("water", openmm.VerletIntegrator(0.002))
    case.nonbonded.addGlobalParameter("grown", 0)
    for hydrogen in range(1, 90, 3):
        case.nonbonded.addParticleParameterOffset("grown", hydrogen, 0, -0.88, 0.5)
    run = case.start(fast_platform()).step(3)

    run.context.setParameter("grown", 1)

    assert_agrees(case, run.state())


def test_a_pair_counts_once_for_each_group_that_has_it_with_the_forces_own_cutoff_and_exclusions():
    case = Case("water")
    for cutoff, groups in (
        (0.55, [(range(40), range(20, 90)), (range(30), range(30))]),
        (0.4, [([5], range(300))]),
    ):
        force = openmm.CustomNonbondedForce("size1*size2/(0.01 + r^4)")
        force.addPerParticleParameter("size")
        force.setNonbondedMethod(force.CutoffPeriodic)
        force.setCutoffDistance(cutoff)
        force.setUseLongRangeCorrection(True)
        for atom in range(case.system.getNumParticles()):
            force.addParticle([0.2 + 0.1 * (atom % 4)])
        force.addExclusion(5, 4)
        for first, second in groups:
            force.addInteractionGroup(set(first), set(second))
        case.system.addForce(force)

    assert_agrees(case, case.start(fast_platform()).state())


def water_with_group(energy):
    case = Case("water")
    force = openmm.CustomNonbondedForce(energy)
    force.addGlobalParameter("strength", 0)
    force.addPerParticleParameter("size")
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(0.55)
    force.setUseLongRangeCorrection(True)
    atoms = {force.addParticle([0.1 + 0.02 * (atom % 3)]) for atom in range(case.system.getNumParticles())}
    force.addInteractionGroup(atoms - set(range(30)), set(range(30)))
    case.system.addForce(force)
    return case


@pytest.mark.parametrize(
    ("energy", "words"),
    [
        ("step(0.8 - r)/r^2", "not smooth beyond the cutoff"),
        ("-30/(1 + (r/(size1 + size2))^48)^(1/8)", "not smooth"),
        ("strength*size1/r^6", "order of two particles"),
    ],
)
def test_a_formula_that_the_kernel_would_get_wrong_is_refused(energy, words):
    with pytest.raises(openmm.OpenMMException, match=f"it lacks .*{words}"):
        water_with_group(energy).start(fast_platform())


def test_a_molecule_inside_a_soft_core_has_references_forces():
    case = Case("alchemical")
    run = case.start(fast_platform())
    places = positions(case.state)
    places[:3] += places[90] - places[0] + box(case.state)[1] + [0.01, 0, 0]

    run.context.setPositions(places)
    run.context.setParameter("change", 3)

    assert_agrees(case, run.state())


def test_offsets_and_groups_go_with_a_table_of_lennard_jones():
    case = Case("villin-charmm")
    case.system.addForce(alchemy.soft_core(case.nonbonded, set(range(8)), set(range(8, 20))))
    case.nonbonded.addGlobalParameter("change", 0.4)
    case.nonbonded.addParticleParameterOffset("change", 4, 0.5, 0, 0)

    assert_agrees(case, case.start(fast_platform()).state())


def test_derivatives_by_parameters_are_references_and_come_only_from_forces_that_ask():
    case = Case("alchemical")
    soft_core_of(case).setUseLongRangeCorrection(True)
    centroid = openmm.CustomCentroidBondForce(2, "softness^2*distance(g1,g2)")
    centroid.addGlobalParameter("softness", 0.5)
    centroid.addBond([centroid.addGroup([3, 4]), centroid.addGroup([30])])
    torsion = openmm.CustomTorsionForce("change*softness*cos(theta)")
    for name, value in (("change", 0.4), ("softness", 0.5)):
        torsion.addGlobalParameter(name, value)
        soft_core_of(case).addEnergyParameterDerivative(name)
    torsion.addTorsion(1, 0, 3, 4)
    for force in (centroid, torsion):
        force.addEnergyParameterDerivative("softness")
        case.system.addForce(force)

    fast, reference = (
        [
            dict(run.context.getState(parameterDerivatives=True).getEnergyParameterDerivatives())
            for _ in range(2)
        ]
        for run in both(case)
    )

    assert reference[0].pop("charging") == 0
    assert fast[0] == fast[1] == pytest.approx(reference[0], abs=1e-3)
    assert sorted(fast[0]) == ["change", "softness"] and min(map(abs, fast[0].values())) > 0.1


def test_without_noise_a_switch_takes_references_path_and_work():
    case = Case("alchemical", alchemy.switching(0.002, period=40, friction=20))
    case.integrator.setGlobalVariableByName("kT", 0)
    runs = both(case)

    for steps in (1, 13):
        state, expected = (run.step(steps).state() for run in runs)

        assert_same_motion(state, expected)
        assert dict(state.getParameters()) == dict(expected.getParameters())
        work, expected_work = (run.integrator.getGlobalVariableByName("work") for run in runs)
        assert work == pytest.approx(expected_work, abs=0.003) and abs(work) > 0.5


def test_a_switch_is_replayed_as_graphs_and_resumes_to_the_last_bit():
    case = Case("alchemical", alchemy.switching(0.008, period=60))
    case.integrator.setStepSize(0.004)
    case.system.addForce(openmm.MonteCarloBarostat(1, 300, 5))
    unbroken = case.start(fast_platform()).step(34)
    run = case.start(fast_platform())

    for steps in (1, 4, 17, 12):
        run.step(steps).state()
        saved = run.context.createCheckpoint()
        run = case.start(fast_platform(), seed=2)
        run.context.loadCheckpoint(saved)

    assert variables(run) == variables(unbroken)
    assert (positions(run.state()) == positions(unbroken.state())).all()
    assert unbroken.figure("GraphLaunches") > 0


def test_one_step_may_read_more_energies_than_the_card_keeps():
    integrator = openmm.CustomIntegrator(0.001)
    for name in ("round", "total"):
        integrator.addGlobalVariable(name, 0)
    integrator.beginWhileBlock("round < 5000")
    integrator.addComputeGlobal("round", "round + 1")
    integrator.addComputeGlobal("change", "floor(round/2100)/2")
    integrator.addComputeGlobal("total", "total + round*energy")
    integrator.endBlock()
    case = Case("alchemical", integrator)
    run = case.start(fast_platform()).step(1)
    energies = []
    for change in (0, 0.5, 1):
        run.context.setParameter("change", change)
        energies.append(potential(run.state()))

    assert variables(run) == pytest.approx(
        [5000, sum(i * energies[i // 2100] for i in range(5001))], rel=1e-12
    )


@pytest.mark.parametrize(
    ("add", "words"),
    [
        (lambda it: (it.beginIfBlock("work > 0"), it.endBlock()), "steer by the energy.*'work'"),
        (lambda it: it.addComputePerDof("v", "v*exp(-after)"), "steer by the energy.*'after'"),
        (lambda it: it.addComputeGlobal("softness", "work"), "set 'softness' from the energy"),
        (lambda it: it.addComputeGlobal("work", "energy0"), "'energy0'"),
    ],
    ids=["condition", "formula", "parameter", "group"],
)
def test_an_integrator_that_steers_by_the_energy_is_refused(add, words):
    case = Case("alchemical")
    add(case.integrator)

    with pytest.raises(openmm.OpenMMException, match=f"it lacks .*{words}"):
        case.start(fast_platform())


def test_charges_beyond_the_grids_room_are_refused_and_never_wrap_round():
    case = Case("alchemical")
    run = case.start(fast_platform())

    run.context.setParameter("charging", 1000)

    with pytest.raises(openmm.OpenMMException, match="it lacks room for charges"):
        run.state()

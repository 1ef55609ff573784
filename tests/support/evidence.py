"""Measures the fast path's science beside stock CUDA's, for tests/gpu/test_science.py.

Each measurement takes a system's name and a folder, in which they all share its settled state.
"""

import fcntl
from collections import defaultdict

import numpy
import openmm
from bench.bare import settle

from support import fast_path
from support.fast_path import (
    Case,
    box,
    fast_platform,
    forces,
    positions,
    potential,
    stock_platform,
    velocities,
)
from support.integrators import GAS_CONSTANT, KELVIN

PRECISIONS = ("mixed", "single")
REPLICAS = 8
SAMPLES = 40
BLOCKS = 10


def paths():
    return {"fast": fast_platform(), "stock": stock_platform()}


def steps_for(case):
    """What takes stock OpenMM about a second on a large card."""
    return 400_000_000 // (case.system.getNumParticles() + 50_000)


def settled_case(name, folder):
    case = Case(name)
    for index, force in reversed(list(enumerate(case.system.getForces()))):
        # Stock CUDA moves molecules back into the box, which changes such a force. Reference does not.
        if isinstance(force, openmm.CustomExternalForce) and not force.usesPeriodicBoundaryConditions():
            case.system.removeForce(index)
    case.set_barostat(True)
    saved = folder / f"{name}.xml"
    with open(folder / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not saved.exists():
            run = case.start(stock_platform(), pins_pme=False)
            settle(case, run)
            state = run.step(steps_for(case)).context.getState(positions=True, velocities=True)
            saved.write_text(openmm.XmlSerializer.serialize(state))
    case.state = openmm.XmlSerializer.deserialize(saved.read_text())
    return case


def squared_errors(state, reference):
    return ((forces(state) - forces(reference)) ** 2).sum(axis=1).mean(), (
        potential(state) - potential(reference)
    ) ** 2


def hangs_on_rounding(case, state):
    """Whether a small system has a pair so near the cutoff that rounding decides its side, on any path. That
    one pair would outweigh all other errors. A large system always has some."""
    atoms = case.system.getNumParticles()
    return atoms <= 2000 and case.gaps_to_cutoff(state, range(atoms)).min() < 3e-7


def accuracy(name, folder, precision):
    """Root mean square errors of the force vectors and the energy: on the last step of a list's life, and
    at the same positions with a new list and on stock CUDA."""
    case = settled_case(name, folder)
    case.set_barostat(False)
    runs = {path: case.start(platform, precision, pins_pme=False) for path, platform in paths().items()}
    pme = {path: case.nonbonded.getPMEParametersInContext(run.context) for path, run in runs.items()}
    case.nonbonded.setPMEParameters(*pme["stock"])
    steps, squares = 5 * int(runs["fast"].figure("ListLife")), defaultdict(list)
    # Reference takes half a minute for the largest system.
    for _ in range(numpy.clip(100_000 // case.system.getNumParticles(), 1, 8)):
        states = {path: run.step(steps).state() for path, run in runs.items()}
        while hangs_on_rounding(case, states["fast"]):
            states["fast"] = runs["fast"].step(steps).state()
        constraints = {path: case.constraint_error(state) for path, state in states.items()}
        reference = case.on_reference(states["fast"])
        squares["old list"].append(squared_errors(states["fast"], reference))
        for path, run in runs.items():
            run.context.setState(states["fast"])
            squares[path].append(squared_errors(run.state(), reference))
    errors = {key: numpy.sqrt(numpy.mean(each, axis=0)) for key, each in squares.items()}
    by_kind = {
        kind: {key: both[index] for key, both in errors.items()}
        for index, kind in enumerate(("force", "energy"))
    }
    return {"pme": pme, "constraints": constraints} | by_kind


def drift(name, folder):
    """The gain of energy in kT for each degree of freedom and ns, and its standard error.

    A cutoff makes the energy wander, so the error comes from the changes between blocks of samples.
    """
    case = settled_case(name, folder)
    case.set_barostat(False)
    step_ps = min(0.002, float(fast_path.plain(case.integrator.getStepSize())))
    tolerance, case.integrator = case.integrator.getConstraintTolerance(), openmm.VerletIntegrator(step_ps)
    case.integrator.setConstraintTolerance(tolerance)
    stride = steps_for(case) // 40
    unit = GAS_CONSTANT * KELVIN * case.degrees_of_freedom * stride * SAMPLES / 2 * step_ps / 1000
    result = {"ps": stride * SAMPLES / 2 * BLOCKS * step_ps}
    for path, platform in paths().items():
        run = case.start(platform)
        states = [run.step(stride).context.getState(energy=True) for _ in range(BLOCKS * SAMPLES // 2)]
        totals = numpy.array([potential(state) + fast_path.kinetic(state) for state in states])
        gains = numpy.diff(totals.reshape(BLOCKS, -1).mean(axis=1)) / unit
        result[path] = gains.mean(), gains.std(ddof=1) / len(gains) ** 0.5
    return result


def ensemble(name, folder, path):
    """Averages over each of several runs from one state, which are independent however slow the system."""
    case = settled_case(name, folder)
    first_seed = 1 if path == "fast" else 101
    run, stride, averages = case.start(paths()[path], seed=first_seed), steps_for(case) // SAMPLES, []
    for seed in range(first_seed, first_seed + REPLICAS):
        run.context.setState(case.state)
        run.context.setVelocitiesToTemperature(KELVIN, seed)
        states = [run.step(stride).context.getState(energy=True) for _ in range(SAMPLES)][SAMPLES // 5 :]
        energies = numpy.array([potential(state) for state in states])
        kinetic = numpy.mean([fast_path.kinetic(state) for state in states])
        volume = numpy.mean([numpy.linalg.det(box(state)) for state in states])
        averages.append(
            {
                "temperature": 2 * kinetic / case.degrees_of_freedom / GAS_CONSTANT,
                "density": case.masses.sum() / volume * 1.66053907,
                "energy": energies.mean(),
                "energy's spread": energies.std(ddof=1),
            }
        )
    return {quantity: [replica[quantity] for replica in averages] for quantity in averages[0]}


def switching_work(name, folder, path):
    """That of each switch from 0 to 1, and of each switch back."""
    run = settled_case(name, folder).start(paths()[path]).step(200)
    assert run.context.getParameter("change") == 0
    totals = [run.step(500).integrator.getGlobalVariableByName("work") for _ in range(2 * REPLICAS + 1)]
    return {"back": numpy.diff(totals)[0::2], "forth": numpy.diff(totals)[1::2]}


def resumption(name, folder):
    """The largest difference in a position, velocity or box vector between a resumed and an unbroken run."""
    case = settled_case(name, folder)
    before, after = steps_for(case) // 17, steps_for(case) // 7
    unbroken = case.start(fast_platform()).step(before + after).state()
    saved = case.start(fast_platform()).step(before).context.createCheckpoint()
    run = case.start(fast_platform(), seed=2)
    run.context.loadCheckpoint(saved)
    resumed = run.step(after).state()
    return max(abs(part(resumed) - part(unbroken)).max() for part in (positions, velocities, box))

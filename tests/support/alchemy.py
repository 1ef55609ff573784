"""Turns a system into one of the kind that free-energy units have, and gives it a switching integrator.

The parameter `change` runs from 0 to 1 and back, over a range mild enough that any state suits any value.
"""

import openmm

from support.integrators import splitting

# It softens the repulsion of the `soft` atoms, and takes the `core` atoms from one Lennard-Jones to another.
SOFT_CORE = """
4*epsilon*present*x*(x - 1); x = (sigma/reach)^6; reach = sigma*(softness*(1 - present) + (r/sigma)^6)^(1/6);
present = 1 - max(is_soft1, is_soft2)*(0.1 + 0.15*change);
epsilon = (1 - change)*sqrt(depth1*depth2) + change*sqrt(new_depth1*new_depth2);
sigma = (1 - change)*(size1 + size2)/2 + change*(new_size1 + new_size2)/2
"""


def _plain(values):
    return [getattr(value, "_value", value) for value in values]


def soft_core(nonbonded, soft, core):
    force = openmm.CustomNonbondedForce(SOFT_CORE.replace("\n", " "))
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(nonbonded.getCutoffDistance())
    force.addGlobalParameter("change", 0.4)
    force.addGlobalParameter("softness", 0.5)
    for name in ("size", "depth", "new_size", "new_depth", "is_soft"):
        force.addPerParticleParameter(name)
    for atom in range(nonbonded.getNumParticles()):
        _, size, depth = _plain(nonbonded.getParticleParameters(atom))
        changed = (0.98 * size, 1.2 * depth) if atom in core else (size, depth)
        force.addParticle([size, depth, *changed, atom in soft])
    for index in range(nonbonded.getNumExceptions()):
        force.addExclusion(*nonbonded.getExceptionParameters(index)[:2])
    rest = set(range(nonbonded.getNumParticles())) - soft - core
    for first, second in ((soft, rest), (rest, core), (soft, core), (core, core), (soft, soft)):
        force.addInteractionGroup(first, second)
    return force


def hybridise(system, soft, core, resized=()):
    """`soft` atoms lose their charges. Those of `core` and `resized` atoms get offsets, as do their
    exceptions and the Lennard-Jones of `resized`. Returns the new CustomNonbondedForce."""
    soft, core, resized = set(soft), set(core), set(resized)
    nonbonded = next(force for force in system.getForces() if isinstance(force, openmm.NonbondedForce))
    force = soft_core(nonbonded, soft, core)
    system.addForce(force)
    nonbonded.addGlobalParameter("change", 0.4)
    nonbonded.addGlobalParameter("charging", 0.16)
    for atom in sorted(soft | core | resized):
        charge, size, depth = _plain(nonbonded.getParticleParameters(atom))
        if atom in resized:
            nonbonded.addParticleParameterOffset("change", atom, 0, 0.02 * size, 0.3 * depth)
        else:
            nonbonded.setParticleParameters(atom, 0 if atom in soft else charge, size, 0)
        if atom not in soft:
            nonbonded.addParticleParameterOffset("charging", atom, 0.01 - 0.3 * charge, 0, 0)
    for index in range(nonbonded.getNumExceptions()):
        *atoms, charges, size, depth = _plain(nonbonded.getExceptionParameters(index))
        if (charges or depth) and not (core | resized).isdisjoint(atoms):
            nonbonded.addExceptionParameterOffset("charging", index, -0.3 * charges, 0.01 * size, 0.2 * depth)
    return force


def switching(step_ps, period=1000, friction=1):
    """It changes the parameters in the middle of each step, and sums the work that this takes."""

    def change(integrator):
        for name in ("before", "after", "work", "count"):
            integrator.addGlobalVariable(name, 0)
        integrator.addComputeGlobal("before", "energy")
        integrator.addComputeGlobal("count", "count + 1")
        integrator.addComputeGlobal("change", f"abs(2*(t - floor(t)) - 1); t = count/{period} + 0.3")
        integrator.addComputeGlobal("charging", "change^2")
        integrator.addComputeGlobal("after", "energy")
        integrator.addComputeGlobal("work", "work + (after - before)")

    return splitting(step_ps, "VRHORV", friction, H=change)
